"""Whether a read of the cluster shows that a manual step was taken."""

from poolwarden.decisions.budgets import budgets_of, scope_freezes
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.terms import Terms
from poolwarden.karpenter.gates import GATE_PATHS
from poolwarden.rollout.live import takes_effect
from poolwarden.rollout.parts import parts_of
from poolwarden.rollout.stages import CLOSE_GATES, SCOPE_FREEZES
from poolwarden.rollout.steps import StepOutcome
from poolwarden.rollout.workloads.pdbs import is_removal
from poolwarden.rules.versions import live_gates


def can_be_seen(step: StepOutcome) -> bool:
    """No import holds the alert rules."""
    return step.kind != "cluster" or step.subject in GATE_PATHS


def is_seen_done(context: ClusterContext, step: StepOutcome, terms: Terms | None) -> bool:
    """`terms` are those of the step's decision. A gate that follows from consent has none."""
    view = context.view
    if not can_be_seen(step):
        return False
    if terms is None:
        return live_gates(view.snapshot)[step.subject] is (step.stage != CLOSE_GATES.number)
    if step.kind == "workload":
        if step.subject not in view.workloads:
            return view.snapshot.workloads_known
        if is_removal(step):
            return view.snapshot.workloads_known and not view.workloads[step.subject].blocking_pdbs
    elif step.kind == "pool":
        if step.subject not in view.pools:
            return True
        budgets = view.pools[step.subject].pool.budgets
        if step.stage == SCOPE_FREEZES.number and budgets is not None:
            return budgets_of(scope_freezes(budgets)) == budgets
    return takes_effect(context, step.subject, terms)


def obstacle_to(context: ClusterContext, step: StepOutcome, terms: Terms) -> str:
    """What keeps a workload's protection from working, though its settings are in place."""
    if step.kind != "workload" or step.subject not in context.view.workloads:
        return ""
    return parts_of(context, step.subject, terms)[0].obstacle
