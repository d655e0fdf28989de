"""Where a cluster's rollout stands: its latest read, its latest plan and its open branches."""

from collections import defaultdict
from collections.abc import Collection
from typing import cast

import msgspec
from msgspec.structs import replace

from apps.exports.drafts.draft import ClusterDraft
from apps.exports.manual_tasks import note_tasks
from apps.exports.models import LatestPlan, PullRequest
from apps.exports.selectors import pull_requests_affecting
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.reviews.approvals import approvals_among
from apps.reviews.models import Decision
from apps.reviews.selectors import has_subject, unsuperseded
from poolwarden.decisions.gates import derive_gates, live_without_consent
from poolwarden.decisions.terms import Kind
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.rollout import stages
from poolwarden.rollout.budget_steps import unreported_freezes
from poolwarden.rollout.next_steps import (
    DecisionProgress,
    InGit,
    PartProgress,
    Pushed,
    Rollout,
    StepKey,
)
from poolwarden.rollout.steps import StepOutcome

_STAGE_OF = {
    Decision.Kind.WORKLOAD.value: stages.SCOPE_FREEZES.number,
    Decision.Kind.POOL.value: stages.REPAIR_BUDGETS.number,
    Decision.Kind.CLUSTER.value: stages.ENABLE_REPAIR.number,
}


def rollout_of(cluster: Cluster) -> Rollout:
    context, decisions = context_of(cluster), unsuperseded(cluster)
    approvals = approvals_among(decisions)
    gates, pulls = derive_gates(context, approvals), pull_requests_affecting(cluster)
    return Rollout(context, approvals, gates, in_git(cluster, decisions, pulls))


def progress_of(rollout: Rollout, decision: Decision) -> DecisionProgress:
    if not (decision.is_in_force and has_subject(rollout.context, decision.kind, decision.subject)):
        return DecisionProgress(())
    progress = rollout.of_decision(
        decision.subject, decision.terms, fresh=decision.was_read_recently
    )
    if decision.is_live:
        # A partial read does not take back what a recent whole one showed.
        return DecisionProgress(tuple(PartProgress(it.title, True, None) for it in progress.parts))
    return progress


def in_git(cluster: Cluster, decisions: list[Decision], pulls: list[PullRequest]) -> InGit:
    """`pulls` is what `pull_requests_affecting` gives."""
    if cluster.repository_id is None:
        return InGit()
    current = {it.subject or NODE_REPAIR: it for it in decisions if it.is_in_force}
    pushed: dict[StepKey, Pushed] = {}
    for pull in pulls:
        contents = pull.contents.for_cluster(cluster)
        place = Pushed(str(pull), tuple(pull.warnings))
        for step in pull.contents.taken_along.get(cluster.name, ()):
            pushed.setdefault(step, place)
        for outcome in contents.outcomes:
            if _is_current(outcome, current, contents.decisions):
                pushed[outcome.stage, outcome.subject] = place
    return InGit(connected=True, pushed=pushed, planned=_planned(cluster, current))


def note_plan(cluster: Cluster, draft: ClusterDraft) -> None:
    """Keeps what only the repository showed. What the cluster shows is judged afresh each time."""
    context, approvals = draft.inputs.context, draft.inputs.approvals
    gates = derive_gates(context, approvals)
    to_close = {gate.name for gate in live_without_consent(context, gates)}
    kept = list(unreported_freezes(draft.plan.outcomes))
    for outcome in draft.plan.outcomes:
        if outcome.status != "waiting":
            kept.append(outcome)
        elif outcome.stage == stages.CLOSE_GATES.number:
            if outcome.subject in to_close:  # It waits only because the values have it off.
                kept.append(replace(outcome, status="in-place", waits_for=()))
        elif not stages.stage_waits(outcome.stage, outcome.subject, context, approvals, gates):
            kept.append(outcome)
    stored = {
        "decisions": [it.pk for it in draft.inputs.decisions],
        "stored_outcomes": msgspec.to_builtins(kept),
    }
    LatestPlan.objects.update_or_create(cluster=cluster, defaults=stored)
    note_tasks(cluster, draft)


def _planned(cluster: Cluster, current: dict[str, Decision]) -> dict[StepKey, list[StepOutcome]]:
    plan = LatestPlan.objects.filter(cluster=cluster).first()
    if plan is None:
        # An earlier release kept no plan, and noted only which decisions were merged.
        merged = (it for it in current.items() if it[1].delivery == Decision.Delivery.MERGED)
        return {(_STAGE_OF[it.kind], name): [_in_place(it, name)] for name, it in merged}
    # Any new decision may have settled what a step waited for.
    same_decisions = set(plan.decisions) == {it.pk for it in current.values()}
    planned = defaultdict(list)
    for outcome in plan.outcomes:
        may_be_settled = outcome.status == "waiting" and not same_decisions
        if _is_current(outcome, current, plan.decisions) and not may_be_settled:
            planned[outcome.stage, outcome.subject].append(outcome)
    return dict(planned)


def _is_current(
    outcome: StepOutcome, current: dict[str, Decision], made_for: Collection[int]
) -> bool:
    """A derived gate has no decision of its own."""
    decision = current.get(outcome.subject)
    return decision.pk in made_for if decision else outcome.kind == "cluster"


def _in_place(decision: Decision, subject: str) -> StepOutcome:
    stage, kind = _STAGE_OF[decision.kind], cast(Kind, decision.kind)
    return StepOutcome(stage=stage, kind=kind, subject=subject, summary="", status="in-place")
