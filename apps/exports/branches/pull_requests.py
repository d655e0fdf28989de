"""A pull request's row, its history, and what its forge is told. Only a job calls it."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.common.errors import Refused
from apps.exports.branches import wording
from apps.exports.drafts.group_workspace import targets_of_group
from apps.exports.drafts.lapses import lapses_of
from apps.exports.drafts.workspace import Target
from apps.exports.groups import Group, lock_all
from apps.exports.models import PullRequest, Watch
from apps.fleet.models import Cluster
from apps.jobs.kinds import TryLater
from apps.jobs.services import LeaseLost
from apps.notifications.services import Audience, notify
from apps.repositories.forges.base import Forge, ForgePullRequest
from apps.repositories.forges.connect import forge_of
from apps.repositories.transport import Declined

State = PullRequest.State

_MOST_REASONS = 50


def open_in(group: Group, target: Target) -> PullRequest | None:
    still_open = PullRequest.objects.filter(state=State.OPEN, repository_key=target.key)
    return still_open.filter(**group.owner).first()


def open_with(clusters: Iterable[Cluster | int]) -> QuerySet[PullRequest]:
    """Those that any of these clusters is in."""
    links = PullRequest.clusters.through.objects.filter(cluster__in=list(clusters))
    return PullRequest.objects.filter(state=State.OPEN, pk__in=links.values("pullrequest"))


def target_of(pull: PullRequest) -> Target | None:
    """None when the settings of no cluster in it lead to its repository and branch."""
    target = targets_of_group(Group.of_pull(pull)).get(pull.repository_key)
    return target if target and target.branch == pull.branch else None


@transaction.atomic
def admit(
    pull: PullRequest | None, group: Group, target: Target, clusters: Collection[int]
) -> PullRequest:
    """Notes that these clusters are about to be pushed. The row is made if there is none."""
    lock_all(group.clusters)
    there = open_with(clusters).filter(repository_key=target.key)
    if rival := there.exclude(
        **group.owner
    ).first():  # This worker stalled, and another export came in between.
        raise TryLater(f"A cluster of this export is in {rival} already.", after_seconds=0)
    pull = pull or PullRequest.objects.create(
        **group.owner,
        repository_key=target.key,
        repository_name=target.repository.name,
        branch=target.branch,
    )
    pull.clusters.add(*clusters)
    return pull


def release_others(pull: PullRequest) -> None:
    """Frees the clusters that its commit holds nothing for."""
    if pull.wave and (others := list(pull.clusters.exclude(pk__in=list(pull.contents.by_cluster)))):
        pull.clusters.remove(*others)
        _compare_soon(others)


def _compare_soon(clusters: Iterable[Cluster]) -> None:
    """Their decisions are no longer on the branch, which the job at work may not note."""
    Watch.objects.filter(cluster__in=clusters).update(
        bases={}, compared_at=None, look_at=timezone.now()
    )


def forge_pull_of(pull: PullRequest, target: Target) -> ForgePullRequest | None:
    """None when only Git can tell what became of it."""
    if pull.number is None or (forge := forge_of(target.repository)) is None:
        return None
    try:
        return forge.get(pull.number)
    except Declined as refusal:
        # It was deleted, unless the credentials cannot see any: then the search fails too.
        if refusal.answer == 404 and not forge.find(pull.branch, target.repository.branch):
            return ForgePullRequest(pull.number, pull.url, "closed", title="", is_draft=False)
        raise


def state_at_forge(pull: PullRequest, target: Target) -> State | None:
    forge_pull = forge_pull_of(pull, target)
    return State(forge_pull.state) if forge_pull else None


def owes_forge(pull: PullRequest, target: Target) -> bool:
    has_forge = target.repository.forge != target.repository.Forge.NONE
    return has_forge and bool(pull.number is None or pull.pending_comment or not pull.is_described)


def tell_forge(pull: PullRequest, target: Target, actor: Actor) -> None:
    """Opens or describes the pull request, blocks or frees it, and posts its pending comment."""
    is_due = owes_forge(pull, target) or pull.warned_lapses
    if not is_due or (forge := forge_of(target.repository)) is None:
        pull.pending_comment = ""
        pull.save()
        return
    title, body = wording.title_of(pull), pull.contents.description
    if pull.warned_lapses:
        title = f"Do not merge: {title}"
        body = f"{wording.warning(pull.warned_lapses)}\n\n---\n\n{body}"
    if pull.number is None:
        forge_pull = forge.open(pull.branch, target.repository.branch, title, body)
        # Before its number is saved, so that the try after a crash does this too.
        _add_reviewers_and_labels(pull, forge, forge_pull.number, target)
        with transaction.atomic():
            lock_all(pull.clusters.all())
            stored = PullRequest.objects.get(pk=pull.pk)
            if is_ours := stored.number is None and stored.state == State.OPEN:
                pull.number, pull.url, pull.is_described = forge_pull.number, forge_pull.url, True
                save(pull, "opened", f"Opened {pull}.", actor)
                if pull.exports.exclude(due_mark="").exists():
                    why = f"The wave {pull.wave} exports by itself. {title}."
                    _tell_platform(pull, "is ready for review", [why])
        if not is_ours:
            # This worker stalled, and another has done its job. No row would follow this one.
            if not PullRequest.objects.filter(url=forge_pull.url).exists():
                forge.close(forge_pull.number)
            raise LeaseLost
    if pull.number and pull.warned_lapses:
        _block(pull, forge, pull.number)
    post_pending_comment(pull, target)
    if pull.number and not pull.is_described:
        forge.describe(pull.number, title, body)
        if pull.drafted_by_poolwarden and not pull.warned_lapses:
            forge.set_draft(pull.number, is_draft=False)
            pull.drafted_by_poolwarden = False
        pull.is_described = True
        pull.save()


def _add_reviewers_and_labels(pull: PullRequest, forge: Forge, number: int, target: Target) -> None:
    """A failure is only a comment: the pull request is open now, and must be followed."""
    for what, add, names in (
        ("labels", forge.add_labels, target.repository.labels),
        ("reviewers", forge.request_reviews, target.repository.reviewers),
    ):
        try:
            if names:
                add(number, names)
        except (Refused, TryLater) as failure:
            say(pull, wording.not_added(what, str(failure)))


def _block(pull: PullRequest, forge: Forge, number: int) -> None:
    """A title stops nobody, so it becomes a draft, or is closed where that cannot be done."""
    forge_pull = forge.get(number)
    if forge_pull.state != "open":
        return
    if not forge_pull.is_draft:
        pull.drafted_by_poolwarden = True
        pull.save()  # First, so that a crash leaves no draft that nobody lifts.
    if not forge.block(number):
        forge.close(number)
        say(pull, wording.CLOSED_INSTEAD)


def dequeue(pull: PullRequest, target: Target) -> None:
    if pull.number and (forge := forge_of(target.repository)):
        forge.dequeue(pull.number)
        say(pull, wording.DEQUEUED)


def post_pending_comment(pull: PullRequest, target: Target) -> None:
    if pull.pending_comment and pull.number and (forge := forge_of(target.repository)):
        forge.comment(pull.number, pull.pending_comment)
    pull.pending_comment = ""
    pull.save()


def say(pull: PullRequest, comment: str) -> None:
    pull.pending_comment = f"{pull.pending_comment}\n\n{comment}".strip()


def close_at_forge(pull: PullRequest, target: Target, comment: str) -> None:
    if pull.number and (forge := forge_of(target.repository)):
        forge.comment(pull.number, comment)
        forge.close(pull.number)


def end(pull: PullRequest, state: State, *, reasons: Sequence[str] = ()) -> None:
    if state == State.MERGED:
        reasons = lapses_of(pull)
    pull.state, pull.ended_at = state, timezone.now()
    became = "is no longer followed" if state == State.ABANDONED else f"was {state}"
    with transaction.atomic():
        save(pull, state, f"{_named(pull)} {became}.", SYSTEM, reasons)
        _compare_soon(pull.clusters.all())
        if state == State.MERGED and reasons:
            _tell_platform(pull, "was merged with a change that has lost its approval", reasons)
        elif state == State.ABANDONED:
            _tell_platform(pull, "is no longer followed, so close it by hand", reasons)


def warn(pull: PullRequest, lapses: list[str], obstacle: str) -> None:
    """Says, once, that a change is still on the branch when it should not be."""
    if lapses == pull.warned_lapses:
        return
    pull.warned_lapses, pull.is_described = lapses, False
    if not lapses:
        say(pull, wording.APPROVED_AGAIN)
        pull.save()
        return
    say(pull, wording.do_not_merge(lapses, obstacle))
    with transaction.atomic():
        save(pull, "blocked", f"{_named(pull)} must not be merged.", SYSTEM, [*lapses, obstacle])
        _tell_platform(pull, "must not be merged", [*lapses, obstacle])


def strays(group: Group) -> list[PullRequest]:
    """The open ones in a repository, or on a branch, that the settings no longer lead to."""
    return [it for it in open_with(group.clusters) if target_of(it) is None]


def drop_strays(group: Group) -> None:
    reason = "The cluster's repository settings changed."
    for pull in strays(group):
        state, location = State.ABANDONED, pull.repository_key.rpartition("#")[0]
        targets = targets_of_group(Group.of_pull(pull)).values()
        same = (it for it in targets if it.repository.location == location)
        if pull.number and (target := next(same, None)):
            with suppress(Refused, TryLater):
                if (at_forge := state_at_forge(pull, target)) == State.OPEN:
                    close_at_forge(pull, target, wording.emptied([reason]))
                state = State.CLOSED if at_forge == State.OPEN else at_forge or state
        if pull.commit:
            end(pull, state, reasons=[reason])
        else:
            pull.delete()


@transaction.atomic
def save(
    pull: PullRequest, event: str, summary: str, actor: Actor, reasons: Sequence[str] = ()
) -> None:
    """The event goes in the history of each cluster that is in it."""
    clusters = lock_all(pull.clusters.all())
    pull.save()
    after = {"url": pull.url or None, "branch": pull.branch, "commit": pull.commit}
    for cluster in clusters:
        audit.record(
            f"pull-request.{event}",
            summary,
            actor=actor,
            about=audit.About(cluster.name),
            reason=" ".join(reasons[:_MOST_REASONS]),
            after=after | ({"wave": pull.wave} if pull.wave else {}),
        )


def _tell_platform(pull: PullRequest, news: str, reasons: Sequence[str]) -> None:
    notify(
        kind="pull-request",
        title=f"{_named(pull)} {news}",
        body=" ".join(reasons),
        path=pull.get_absolute_url(),
        to=Audience(platform=True),
    )


def _named(pull: PullRequest) -> str:
    name = str(pull)
    return name[0].upper() + name[1:]
