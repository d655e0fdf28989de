"""The manual steps of a cluster's latest plan, kept in an inbox until an import shows them done."""

from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce

from apps.accounts.actors import Actor
from apps.exports.drafts.draft import ClusterDraft
from apps.exports.models import ManualTask
from apps.fleet.models import Cluster, Pool, Workload
from apps.fleet.selectors import context_of
from apps.notifications.services import Audience, notify
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import derive_gates
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.rollout.by_hand import can_be_seen, is_seen_done, obstacle_to
from poolwarden.rollout.stages import stage_waits


@dataclass(frozen=True, slots=True)
class TaskNow:
    task: ManualTask
    waits_for: list[str]  # What has made it unsafe since the plan.
    obstacle: str  # Why an import that shows the setting does not show it done.


def open_tasks() -> QuerySet[Any]:
    """Each with its `team`: today's owner of its subject, or "" for the platform team."""
    here = Q(cluster=OuterRef("cluster"))
    pool = Pool.objects.filter(here, name=OuterRef("pool")).values("owner")
    workload = Workload.objects.filter(here, key=OuterRef("workload")).values("owner")
    in_force = Decision.objects.filter(
        pk=OuterRef("decision"), state=Decision.State.APPROVED, review_by__gte=today()
    )
    team = Coalesce(Subquery(pool[:1]), Subquery(workload[:1]), Value(""), output_field=TextField())
    tasks = ManualTask.objects.filter(
        Q(decision=None) | Exists(in_force), is_done=False, cluster__archived_at=None
    )
    return tasks.annotate(team=team).select_related("cluster")


def tasks_for(actor: Actor) -> QuerySet[ManualTask]:
    return open_tasks().filter(team__in=[*actor.teams, *([""] if actor.is_platform else [])])


def tasks_now(cluster: Cluster) -> list[TaskNow]:
    tasks = list(open_tasks().filter(cluster=cluster).select_related("decision"))
    if not tasks:
        return []
    context, approvals = context_of(cluster), approvals_of(cluster)
    gates = derive_gates(context, approvals)
    return [
        TaskNow(
            it,
            stage_waits(it.outcome.stage, it.outcome.subject, context, approvals, gates),
            obstacle_to(context, it.outcome, it.decision.terms) if it.decision else "",
        )
        for it in tasks
    ]


def note_tasks(cluster: Cluster, draft: ClusterDraft) -> None:
    """The caller holds the cluster's lock. A step that the plan no longer has is dropped."""
    context = context_of(cluster)
    decisions = {(it.kind, it.subject or NODE_REPAIR): it for it in draft.inputs.decisions}
    known = {it.outcome.step: it for it in cluster.manual_tasks.all()}
    kept, new = [], []
    for outcome in draft.plan.outcomes:
        task = known.get(outcome.step)
        if outcome.status == "manual":
            task = task or ManualTask(cluster=cluster)
            task.stored_outcome = msgspec.to_builtins(outcome)
        elif not (task and outcome.status == "in-place" and can_be_seen(outcome)):
            continue
        task.pool = outcome.subject if outcome.kind == "pool" else ""
        task.workload = outcome.subject if outcome.kind == "workload" else ""
        task.decision = decisions.get((outcome.kind, outcome.subject))
        task.is_merged = outcome.status == "in-place"
        task.is_done = _is_done(task, context)
        is_new = task.pk is None
        task.save()
        kept.append(task.pk)
        new += [task.pk] if is_new else []
    cluster.manual_tasks.exclude(pk__in=kept).delete()
    for task in open_tasks().filter(pk__in=new):
        _tell(task, task.team)


def settle_tasks(cluster: Cluster) -> None:
    """After an import. A step that was done and has been undone is open again."""
    for task in cluster.manual_tasks.select_related("decision"):
        if (is_done := _is_done(task, context_of(cluster))) != task.is_done:
            task.is_done = is_done
            task.save(update_fields=["is_done"])


def _is_done(task: ManualTask, context: ClusterContext) -> bool:
    if context.from_git and task.is_merged:
        return True  # Such a cluster's imports never show more than its repository.
    return is_seen_done(context, task.outcome, task.decision.terms if task.decision else None)


def _tell(task: ManualTask, team: str) -> None:
    outcome = task.outcome
    named = " in ".join(filter(None, (task.pool or task.workload, task.cluster.name)))
    notify(
        kind="by-hand",
        title=f"A change to {named} needs a person",
        body=f"{outcome.summary}. {outcome.manual.reason if outcome.manual else ''}",
        path=task.get_absolute_url(),
        to=Audience(teams=[team] if team else [], platform=not team),
        once=f"by-hand:{task.cluster_id}:{task.decision_id}:{outcome.step}",
    )
