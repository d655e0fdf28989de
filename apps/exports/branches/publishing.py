"""A cluster's or a wave's branch in one repository: what became of it, and what is put on it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from django.db import transaction

from apps.accounts.actors import SYSTEM, Actor
from apps.audit.signing import signed_record
from apps.common.errors import Refused
from apps.exports.branches import pull_requests, wording
from apps.exports.branches.own_commits import COMMITS_LOOKED_FOR, origin_of
from apps.exports.contents import Contents
from apps.exports.drafts.draft import Draft
from apps.exports.drafts.workspace import CloneOf, Target
from apps.exports.groups import Group, lock_all
from apps.exports.models import OwnCommit, PullRequest
from apps.jobs.kinds import TryLater
from apps.repositories.clone import digest_of
from poolwarden.record.decisions import Record, encode_record, record_folder
from poolwarden.rollout.handover.commits import signature_path
from poolwarden.rollout.handover.pull_request import description, title

State = PullRequest.State


class Branch:
    def __init__(self, group: Group, target: Target, clone_of: CloneOf) -> None:
        self.group, self.key, self.target = group, target.key, target
        self._clone = clone_of(target.repository)
        self._own_commits = OwnCommit.objects.filter(**group.owner)
        self.head = self._clone.fetch(target.branch)
        self.pull = pull_requests.open_in(group, target)
        origin = origin_of(self._own_commits, self._clone, self.head) if self.head else None
        self._adopt(origin)
        if self.head and origin and origin.commit != self.head:
            self._note_update(origin, self.head)

    @classmethod
    def of_pull(cls, pull: PullRequest, clone_of: CloneOf) -> "Branch":
        target = pull_requests.target_of(pull)
        if target is None:
            raise Refused(f"No cluster's settings lead to {pull} any more.")
        return cls(Group.of_pull(pull), target, clone_of)

    @property
    def may_be_overwritten(self) -> bool:
        return self.head is None or self._is_ours or self._clone.has_all_of(self.head)

    @property
    def obstacle(self) -> str:
        return (
            f"The branch {self.target.branch} in {self.target.repository.name} ends in a commit "
            f"that Poolwarden did not make ({(self.head or '')[:10]}). Delete the branch, or "
            "merge it if all of it is still approved, then export again."
        )

    def catch_up(self) -> None:
        """Ends the pull request if it was merged or closed since the last look."""
        if self.pull is None:
            return
        at_forge = pull_requests.state_at_forge(self.pull, self.target)
        state = at_forge or self._state_in_git(self.pull)
        if state == State.OPEN and self.head is not None:
            return
        self.require_current_base()
        if at_forge == State.OPEN:
            state = State.CLOSED
            comment = wording.emptied(["Its branch was deleted."])
            pull_requests.close_at_forge(self.pull, self.target, comment)
        elif state == State.CLOSED and self._is_ours:
            # Otherwise it could be reopened and merged long after, with nobody watching.
            with suppress(Refused):
                self._delete()
        elif state == State.MERGED and (merged := self._commit_in_base(self.pull)):
            # The branch may have been rebuilt just after an earlier commit was merged.
            self.pull.commit, self.pull.stored_contents = merged.commit, merged.stored_contents
        if self.head and not self._is_ours and self._clone.has_all_of(self.head):
            # The branch may be kept, until the merge is too far back for Git to show it.
            self._own_commits.create(**self.group.owner, commit=self.head)
        pull_requests.end(self.pull, state)
        self.pull = None

    def require_current_base(self) -> None:
        if self._clone.is_outdated():
            repository = self.target.repository
            message = f"{repository.branch} in {repository.name} moved while it was being read."
            raise TryLater(message, after_seconds=0)

    def contents_for(self, draft: Draft) -> Contents:
        changes, proposed = draft.by_repository[self.key], wording.proposed_in(draft, self.key)
        return Contents(
            by_cluster=draft.contents_by_cluster(self.key),
            affects=draft.affected[self.key],
            taken_along={name: tuple(sorted(it)) for name, it in proposed.taken_along.items()},
            left_out=draft.left_out,
            digests={path: digest_of(content) for path, content in changes.changed.items()},
            diff=changes.diff.decode(errors="replace").replace("\0", "\ufffd"),
            title=title(proposed),
            description=description(proposed),
        )

    def push(
        self, draft: Draft, actor: Actor, *, reasons: Sequence[str] = (), comment: str = ""
    ) -> PullRequest:
        """Makes the branch one commit on the base. A repeat pushes nothing."""
        contents, files = self.contents_for(draft), dict(draft.by_repository[self.key].changed)
        for member in draft.members_in(self.key):
            files |= self._signature(member.record)
        tree = self._clone.tree_with(files)
        if self.head and self._is_ours and self._clone.can_stand_for(self.head, tree):
            commit = self.head
        else:
            message = wording.commit_message(contents.title, contents.outcomes)
            commit = self._clone.commit(tree, message)
        # Both rows come before the push, so that after a crash the branch is still followed.
        pull = self.pull = pull_requests.admit(
            self.pull, self.group, self.target, contents.by_cluster
        )
        stored = msgspec.to_builtins(contents, str_keys=True)
        self._own_commits.update_or_create(
            **self.group.owner,
            commit=commit,
            defaults={"pull_request": pull, "stored_contents": stored},
        )
        if commit != self.head:
            self._clone.push(self.target.branch, commit, replacing=self.head)
        self.head = commit
        pull_requests.say(pull, comment)
        self.take(pull, commit, stored, actor, reasons)
        return pull

    def clear(self, reasons: Sequence[str]) -> None:
        """Removes a branch that has nothing left to merge."""
        # The branch goes last because forges close its pull request without a word of why.
        if self.pull:
            try:
                pull_requests.close_at_forge(self.pull, self.target, wording.emptied(reasons))
            except (Refused, TryLater):
                self._delete()
                raise
        self._delete()
        if self.pull:
            pull_requests.end(self.pull, State.CLOSED, reasons=reasons)
            self.pull = None

    @transaction.atomic
    def take(
        self,
        pull: PullRequest,
        commit: str,
        stored: dict[str, object],
        actor: Actor,
        reasons: Sequence[str] = (),
    ) -> None:
        """Notes what the branch now holds."""
        is_new, described = commit != pull.commit, pull.contents.description
        pull.commit, pull.head, pull.stored_contents = commit, commit, stored
        pull.is_described &= pull.contents.description == described and not pull.warned_lapses
        pull.seen_lapses, pull.warned_lapses = [], []
        if is_new:
            where = f"{pull.branch} in {pull.repository_name}"
            summary = f"Rebuilt the branch {where}." if reasons else f"Pushed to {where}."
            pull_requests.save(pull, "rebuilt" if reasons else "pushed", summary, actor, reasons)
        else:
            pull.save()
        pull_requests.release_others(pull)

    @property
    def _is_ours(self) -> bool:
        return self._own_commits.filter(commit=self.head or "").exists()

    def _adopt(self, origin: OwnCommit | None) -> None:
        """The branch, not the row, says which push happened: a worker can die between the two."""
        pull = self.pull
        if pull is None:
            return
        if origin and origin.pull_request_id == pull.pk and origin.commit != pull.commit:
            self.take(pull, origin.commit, origin.stored_contents, SYSTEM)
        elif not pull.commit:
            pull.delete()
            self.pull = None
        else:
            pull.head = self.head or ""
            pull.save()
            pull_requests.release_others(pull)

    @transaction.atomic
    def _note_update(self, origin: OwnCommit, head: str) -> None:
        """Someone pressed "Update branch". The result stands in for the commit that it updated."""
        lock_all(self.group.clusters)
        same = {"pull_request": origin.pull_request, "stored_contents": origin.stored_contents}
        self._own_commits.get_or_create(**self.group.owner, commit=head, defaults=same)
        if (pull := self.pull) and pull.commit == origin.commit:
            pull.commit = pull.head = head
            where = f"{pull.branch} in {pull.repository_name}"
            summary = f"The branch {where} was brought up to date with its base."
            pull_requests.save(pull, "updated", summary, SYSTEM)

    def _state_in_git(self, pull: PullRequest) -> State:
        if self._commit_in_base(pull):
            return State.MERGED
        if self.head is None or self._clone.is_in_base(self.head):
            return State.MERGED if self._clone.is_in_base(pull.commit) else State.CLOSED
        return State.MERGED if self._clone.has_all_of(self.head) else State.OPEN

    def _commit_in_base(self, pull: PullRequest) -> OwnCommit | None:
        """A record that only one commit wrote shows even a squash, and outlasts later edits."""
        for own in pull.own_commits.order_by("-pk")[:COMMITS_LOOKED_FOR]:
            digests = own.contents.digests
            record = {it: digests[it] for it in digests if it.endswith("/record.json")}
            if digests and self._clone.holds(record or digests):
                return own
        return None

    def _delete(self) -> None:
        # Asked again, because a forge may delete the branch of a pull request that it closes.
        if self.head and self._clone.fetch(self.target.branch):
            self._clone.push(self.target.branch, None, replacing=self.head)
        self.head = None

    def _signature(self, record: Record) -> dict[str, bytes]:
        """Every signature differs, so one that covers this very record is kept."""
        folder, content = record_folder(record.cluster), encode_record(record)
        path = signature_path(record.cluster)
        for commit in (self._clone.base, *([self.head] if self.head and self._is_ours else [])):
            same = self._clone.file_at(commit, f"{folder}/record.json") == content
            if same and (signature := self._clone.file_at(commit, path)):
                return {} if commit == self._clone.base else {path: signature}
        return {path: signed_record(content, cluster=record.cluster)}
