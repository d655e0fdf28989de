import time
from collections import Counter
from collections.abc import Callable

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.accounts.access import platform_only
from apps.accounts.actors import SYSTEM, Actor, job_actor
from apps.audit import services as audit
from apps.common.errors import Conflict, Refused
from apps.exports import automatic, turns
from apps.exports.branches import deliveries, overlaps, polling, pull_requests
from apps.exports.branches.publishing import Branch
from apps.exports.drafts.draft import Draft
from apps.exports.drafts.group_workspace import GroupWorkspace
from apps.exports.drafts.inputs import inputs_of
from apps.exports.drafts.planning import draft_in
from apps.exports.drafts.workspace import CloneOf, clones
from apps.exports.groups import Group, lock_all
from apps.exports.manual_tasks import note_tasks
from apps.exports.models import Export, Watch
from apps.exports.progress import note_plan
from apps.exports.selectors import exports_of
from apps.fleet.models import Cluster
from apps.fleet.selectors import locked_for_change, refuse_archived
from apps.fleet.waves.selectors import wave_named
from apps.jobs import services as jobs
from apps.jobs.kinds import TryLater
from apps.jobs.models import Job
from apps.notifications.services import Audience, notify
from apps.repositories.forges.connect import forge_of
from poolwarden.rules.wording import count

REPORT_EVERY_SECONDS = 0.5


def request_export(
    *,
    actor: Actor,
    cluster: Cluster | None = None,
    wave: str = "",
    preview: bool = False,
    confirms: Export | None = None,
) -> Export:
    """Of one cluster, or else of the wave with this name."""
    about = audit.About(cluster.name) if cluster else audit.NOTHING
    with platform_only(actor, "export.refused", "export", about), transaction.atomic():
        group = Group.alone(locked_for_change(cluster)) if cluster else _wave_to_export(wave)
        if cluster and not group.clusters[0].snapshot_digest:
            raise Conflict(f"Nothing is known about {group} yet. Import it first.")
        if confirms and (
            (confirms.cluster, confirms.wave) != (cluster, group.wave)
            or confirms.job.state != Job.State.SUCCEEDED
        ):
            raise Refused(f"{confirms} is not a finished preview of {group}.", "confirms")
        return _create_export(actor, group, preview=preview, confirms=confirms)


def export_due_waves() -> None:
    """Part of the sweep. What is due is tried once, so a pull request that is closed stays so."""
    for wave, mark in automatic.due_waves():
        with transaction.atomic():
            audit.locked_head()  # Two sweeps take turns here.
            earlier = Export.objects.filter(wave=wave).exclude(due_mark="")
            if earlier.values_list("due_mark", flat=True).first() != mark:
                _create_export(SYSTEM, Group.of_wave(wave), due_mark=mark)


def _wave_to_export(name: str) -> Group:
    group = Group.of_wave(wave_named(name).name)
    if not any(it.snapshot_digest for it in group.clusters):
        lack = "None of its clusters has been imported" if group.clusters else "It has no clusters"
        raise Conflict(f"The wave {name} cannot be exported. {lack}.")
    return group


def _create_export(actor: Actor, group: Group, **fields: object) -> Export:
    job = jobs.enqueue(turns.EXPORT, key=group.job_key)
    export = Export.objects.create(job=job, requested_by=actor.name, **group.owner, **fields)
    export.clusters.add(*group.clusters)
    summary = f"Asked for {export} of {group}."
    audit.record("export.requested", summary, actor=actor, about=group.about)
    return export


def request_look(*, actor: Actor, cluster: Cluster) -> None:
    """Has the next sweep look at the cluster's repositories, whatever it was waiting for."""
    about = audit.About(cluster.name)
    with platform_only(actor, "export.refused", "check the repository", about):
        refuse_archived(cluster)
        Watch.objects.filter(cluster=cluster).update(look_at=timezone.now(), compared_at=None)


def run_export(job: Job) -> None:
    export = Export.objects.select_related("cluster__repository").get(job=job)
    group = Group.of_export(export)
    with clones() as clone_of:
        jobs.report_step(job, "Reading the repository")
        held = overlaps.held_elsewhere(group, clone_of) if group.wave else {}
        workspace = GroupWorkspace(group, clone_of, held)
        jobs.report_step(job, "Making and proving the edits")
        draft = draft_in(workspace, report=_reporter(job))
        if draft.members and draft.targets:
            export.base_commit = draft.members[0].workspace.holding("pools").clone.base
        if export.confirms and bytes(export.confirms.diff) != draft.diff:
            raise Refused(
                "The decisions or the repository changed after the preview, so this was not "
                "pushed. Preview it again."
            )
        if export.due_mark and (reason := automatic.reason_not_to_push(draft)):
            export.preview, export.left_out = True, [f"Nothing was pushed. {reason}"]
        if draft.targets and not export.preview:
            _publish(job, export, draft, clone_of)
        _finish(job, export, draft)


def _reporter(job: Job) -> Callable[[str], None]:
    """Of many quick steps of one kind, only some are written."""
    written, written_at = "", 0.0

    def report(step: str) -> None:
        nonlocal written, written_at
        kind = step.partition(":")[0]
        if kind != written or time.monotonic() - written_at >= REPORT_EVERY_SECONDS:
            jobs.report_step(job, step[:200])
            written, written_at = kind, time.monotonic()

    return report


def export_failed(job: Job) -> None:
    export = Export.objects.select_related("cluster").get(job=job)
    summary = f"Could not finish {export} of {export.subject}."
    about = Group.of_export(export).about
    audit.record("export.failed", summary, actor=_actor_of(export), about=about, reason=job.error)
    if export.due_mark:  # Nobody is looking at its page.
        notify(
            kind="pull-request",
            title=f"The wave {export.wave} could not export by itself",
            body=job.error,
            path=export.get_absolute_url(),
            to=Audience(platform=True),
        )


def _actor_of(export: Export) -> Actor:
    return SYSTEM if export.due_mark else job_actor(export.requested_by)


def _publish(job: Job, export: Export, draft: Draft, clone_of: CloneOf) -> None:
    group, actor = draft.group, _actor_of(export)
    jobs.report_step(job, "Checking the branch")
    for member in draft.members:
        polling.note_pushing(member.cluster)
    pull_requests.drop_strays(group)
    branches = [Branch(group, target, clone_of) for target in draft.targets.values()]
    for branch in branches:
        _check(branch, draft)
    if not all(it.inputs.same_as(inputs_of(it.cluster)) for it in draft.members):
        raise TryLater("The decisions changed while the export was being made.", after_seconds=0)
    if not group.wave:
        overlaps.take_over(job, group, clone_of)
    for branch in branches:
        if draft.is_empty_in(branch.key):
            branch.clear(["What it held is merged already, or is no longer approved and safe."])
            continue
        jobs.report_step(job, f"Pushing to {branch.target.repository.name}")
        pull = branch.push(draft, actor)
        export.pull_requests.add(pull)
        if not export.branch or branch is branches[0]:
            export.branch, export.commit = pull.branch, pull.commit
            export.save(update_fields=["branch", "commit"])
        if pull_requests.owes_forge(pull, branch.target):
            jobs.report_step(job, "Writing the pull request")
        pull_requests.tell_forge(pull, branch.target, actor)


def _check(branch: Branch, draft: Draft) -> None:
    """Whatever can be known to fail does so before any repository is pushed to."""
    branch.catch_up()
    if not branch.may_be_overwritten:
        raise Refused(branch.obstacle)
    repository = branch.target.repository
    is_first = not (branch.pull or draft.is_empty_in(branch.key))
    if is_first and (forge := forge_of(repository)):
        forge.find(branch.target.branch, repository.branch)
    branch.require_current_base()


def _finish(job: Job, export: Export, draft: Draft) -> None:
    export.stored_outcomes = msgspec.to_builtins(draft.outcomes)
    export.stored_counts = Counter(it.status for it in export.outcomes)
    export.left_out += draft.omissions
    export.clusters_left_out, export.affects = draft.left_out, draft.affects
    export.diff, export.bundle = draft.diff, draft.signed_bundle()
    actor, group = _actor_of(export), draft.group
    files = [path for changes in draft.by_repository.values() for path in changes.changed]
    decisions = [decision for it in draft.members for decision in it.inputs.decisions]
    with jobs.succeeding(job):
        lock_all(group.clusters)
        export.save()
        export.clusters.set(group.clusters)
        if draft.targets and not export.preview:
            deliveries.note_deliveries(draft, actor=actor, path=export.get_absolute_url())
            polling.note_compared(draft)
        else:
            for member in draft.members:
                (note_plan if draft.targets else note_tasks)(member.cluster, member)
        audit.record(
            "export.previewed" if export.preview else "export.succeeded",
            _summary(export),
            actor=actor,
            about=group.about,
            after={
                "export": export.pk,
                "branch": export.branch or None,
                "commit": export.commit or None,
                "pull_requests": [it.url for it in export.pushed if it.url],
                "affects": export.affects,
                "files": files,
                "decisions": {str(it.pk): it.digest for it in decisions},
            },
        )


def _summary(export: Export) -> str:
    counts = (
        f"{count(len(export.included), 'change')}, {len(export.waiting)} waiting, "
        f"{count(len(export.manual), 'manual step')}"
    )
    if export.preview:
        return f"Previewed an export of {export.subject}: {counts}."
    if export.branch:
        return f"Pushed the branch {export.branch}: {counts}."
    return f"Exported {export.subject} with nothing to push: {counts}."


def retry_failed(*, actor: Actor, cluster: Cluster) -> None:
    """Part of saving a repository. A failed export is previewed again: only a person pushes."""
    polling.end_back_off(cluster)
    for waiting in exports_of(cluster).filter(job__state=Job.State.QUEUED):
        jobs.reschedule(waiting.job_id, timezone.now())
    latest = exports_of(cluster).first()
    if latest and latest.job.state == Job.State.FAILED and latest.wave in ("", cluster.wave):
        _create_export(actor, Group.of_export(latest), preview=True)
