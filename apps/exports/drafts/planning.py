"""Gives the planner the decisions in force, the repositories, and the clusters that share them."""

from collections.abc import Callable, Iterator

from apps.common.errors import Conflict
from apps.exports.contents import ClusterContents, Contents
from apps.exports.drafts.draft import ClusterDraft, Draft
from apps.exports.drafts.group_workspace import GroupWorkspace
from apps.exports.drafts.inputs import ExportInputs, inputs_of, narrowed
from apps.exports.drafts.neighbours import cluster_inputs, neighbours_of
from apps.exports.models import PullRequest
from apps.exports.selectors import open_pull_requests_by_cluster
from apps.fleet.models import Cluster
from apps.reviews.selectors import recorded
from poolwarden.decisions.gates import awaiting_newcomers, derive_gates
from poolwarden.record.decisions import FORMAT, Awaited, Record
from poolwarden.rollout.checkouts import Checkouts, Previewed
from poolwarden.rollout.fleet.waves import plan_wave
from poolwarden.rollout.handover.commits import changes_in
from poolwarden.rollout.plan import Plan, plan_export
from poolwarden.sources.checkout import Checkout, Layout

_MOST_REASONS = 3


def draft_in(
    workspace: GroupWorkspace,
    *,
    held: Contents | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> Draft:
    """`held` makes it a rebuild of that commit, which adds nothing to it."""
    group, members = workspace.group, dict(workspace.members)
    inputs = {name: inputs_of(it.cluster) for name, it in members.items()}
    if not (group.wave or workspace.parts):
        return _without_repository(workspace, inputs[group.clusters[0].name])
    bounds: dict[str, Previewed] = {}
    if held:
        pulls = open_pull_requests_by_cluster(group.clusters)
        for name, cluster in ((name, it.cluster) for name, it in members.items()):
            bounds[name] = _bounds(
                cluster, inputs[name], held.for_cluster(cluster), pulls[cluster.pk]
            )
            inputs[name] = narrowed(inputs[name], held.for_cluster(cluster).decisions)
    neighbours = neighbours_of(workspace, report)
    planned = plan_wave(
        [
            cluster_inputs(it, inputs[name], bounds.get(name), report)
            for name, it in members.items()
        ],
        neighbours,
        lambda key: workspace.parts[key].clone.links,
        alone=not group.wave,
    )
    drafts = list(_cluster_drafts(workspace, inputs, planned.plans))
    with_records = [(it.plan, it.record) for it in drafts]
    lenders = (it for it in neighbours if it.name in planned.borrowed)
    return Draft(
        group=group,
        members=drafts,
        left_out=_left_out(workspace, drafts, held) if group.wave else {},
        targets=workspace.targets,
        by_repository={
            key: changes_in(
                key, with_records, edited=planned.changed[key], original=planned.original[key]
            )
            for key in workspace.targets
        },
        affected=planned.affects,
        folded=planned.folded,
        taken_along=planned.taken_along,
        borrowed=tuple(sorted(decision.pk for it in lenders for decision in it.inputs.decisions)),
    )


def _without_repository(workspace: GroupWorkspace, inputs: ExportInputs) -> Draft:
    [name], nothing = workspace.members, Checkouts.of(Checkout({}, Layout("", "", "")))
    plan = plan_export(inputs.context, inputs.approvals, nothing, cluster=name)
    return Draft(workspace.group, list(_cluster_drafts(workspace, {name: inputs}, {name: plan})))


def _bounds(
    cluster: Cluster, inputs: ExportInputs, contents: ClusterContents, pulls: list[PullRequest]
) -> Previewed:
    edits = {edit for it in pulls for edit in it.contents.for_cluster(cluster).edits}
    # A decision made since the preview adds nothing, but it can take a gate's consent away.
    gates = derive_gates(inputs.context, inputs.approvals)
    consented = [name for name in contents.consented_gates if not gates[name].lacks_consent]
    return Previewed(edits, consented, contents.withheld_gates)


def _cluster_drafts(
    workspace: GroupWorkspace, inputs: dict[str, ExportInputs], plans: dict[str, Plan]
) -> Iterator[ClusterDraft]:
    for name, plan in plans.items():
        member, own = workspace.members[name], inputs[name]
        if own.altered and not plan.closes_gates:
            workspace.leave_out(name, Conflict(own.altered))
        else:
            yield ClusterDraft(member, own, plan, _record(member.cluster, own, plan))


def _left_out(
    workspace: GroupWorkspace, drafts: list[ClusterDraft], held: Contents | None
) -> dict[str, str]:
    """A cluster that has nothing left to change is done, and is not among them."""
    reasons = (held.left_out if held else {}) | workspace.left_out
    for draft in drafts:
        outcomes = draft.plan.outcomes
        if any(it.status == "included" for it in outcomes):
            continue
        why = [it.manual.reason for it in outcomes if it.manual]
        why += (it.waits_for[0] for it in outcomes if it.status == "waiting" and it.waits_for)
        if why:
            reasons[draft.cluster.name] = " ".join(list(dict.fromkeys(why))[:_MOST_REASONS])
    return dict(sorted(reasons.items()))


def _record(cluster: Cluster, inputs: ExportInputs, plan: Plan) -> Record:
    return Record(
        format=FORMAT,
        cluster=cluster.name,
        gates={name: plan.has_consent(name) for name in plan.gates},
        decisions=recorded(inputs.decisions),
        exported=plan.exported,
        awaited=_awaited(inputs, plan),
    )


def _awaited(inputs: ExportInputs, plan: Plan) -> tuple[Awaited, ...]:
    deadlines = {
        blocker.pool: blocker.awaited_until.date()
        for gate in awaiting_newcomers(plan.gates)
        for blocker in gate.blockers
        if blocker.awaited_until
    }
    decisions = recorded(it for it in inputs.awaited if it.subject in deadlines)
    return tuple(Awaited(decision=it, until=deadlines[it.revision.subject]) for it in decisions)
