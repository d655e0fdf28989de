"""What the loss of its pods on one node does to a workload."""

from poolwarden.inventory.model import Part
from poolwarden.karpenter import releases
from poolwarden.rules.forecast.scenario import NodeTrace, Occupant
from poolwarden.rules.forecast.values import Impact
from poolwarden.rules.redundancy import after_worst_losses, copies_of, parts_of, rule_of
from poolwarden.rules.wording import count

WORST_FIRST: tuple[Impact, ...] = ("down", "unknown", "degraded", "none")


def detection_minutes(trace: NodeTrace) -> float:
    """From the last heartbeat until the node is marked NotReady."""
    kubernetes = releases.parse(trace.failed_node.node.kubelet_version)
    return (40 if kubernetes and kubernetes < (1, 32) else 50) / 60


def impact_on(trace: NodeTrace, occupant: Occupant) -> tuple[Impact, str]:
    """The impact, and a sentence on the workload's other pods."""
    workload = occupant.view.workload
    if workload.failure == "rerun":
        return "degraded", "Its run on this node is lost, and starts again if it has retries left."
    here = {pod.part for pod in workload.pods if pod.node == trace.failed_node.node.name}
    # When its place on this node is only supposed, any part may be the one here.
    parts = [part for part in parts_of(workload) if part.name in here or not here]
    impacts = [_on_part(trace, occupant, part) for part in parts]
    nothing_needed: tuple[Impact, str] = ("degraded", "None of its pods that serve is here.")
    return min(impacts, key=lambda it: WORST_FIRST.index(it[0]), default=nothing_needed)


def _on_part(trace: NodeTrace, occupant: Occupant, part: Part) -> tuple[Impact, str]:
    workload = occupant.view.workload
    if not part.needed:
        return "degraded", f"It loses its {part.name}, and serves on without it."
    if part.shape == "singleton":
        return "down", f"It cannot serve without its {part.name}, and has only one."
    impact, note = _by_count(trace, occupant, part)
    is_unfamiliar = part.failure == "unknown" or (workload.operator and not workload.operator.known)
    if is_unfamiliar and impact == "degraded":
        return "unknown", "Poolwarden does not know its operator, so it may need every pod."
    if impact == "degraded" and (caveat := rule_of(workload, part).caveat):
        note += f" {caveat}"
    return impact, note


def _by_count(trace: NodeTrace, occupant: Occupant, part: Part) -> tuple[Impact, str]:
    workload, scenario = occupant.view.workload, trace.scenario
    copies, here = copies_of(part, workload.pods), trace.failed_node.node.name
    lost = 1 if workload.parts else occupant.pods
    others = [copy for copy in copies.serving if here not in copy]
    # When its place on this node is supposed, one of the listed pods has to be the one here.
    others = others[: max(0, copies.listed - lost)]
    unlisted = max(0, (part.minimum or 0) - max(copies.listed, lost))
    if unlisted:
        trace.assume("Replicas that the input does not list are Ready on other nodes.")
    noun = "group" if part.shape == "groups" else rule_of(workload, part).noun
    whose = f" of its {part.name}" if len(workload.parts) > 1 and noun == "replica" else ""
    if not others and not unlisted:
        is_whole = copies.listed and scenario.cluster.snapshot.workloads_known
        if part.minimum is None and not is_whole:
            return "unknown", "The input does not show whether it has other replicas."
        together = f"Its {part.group_size} pods fail together. " if part.group_size > 1 else ""
        return "down", f"{together}No other {noun}{whose} is serving."
    if len(others) + unlisted < copies.needs:
        return "down", f"Its {part.name} need a majority, and too few are left."
    elsewhere = [frozenset({f"unlisted {n}"}) for n in range(min(unlisted, scenario.failed * 2))]
    left = len(after_worst_losses(others + elsewhere, scenario.failed - 1))
    if left + unlisted - len(elsewhere) < copies.needs:
        trace.assume("The other failed nodes are those that hurt each workload most.")
        return "down", f"Its other {noun}s may all be on the other failed nodes."
    serving = f"It has {count(len(others) + unlisted, f'other {noun}')}{whose} still serving"
    if part.autoscaled and part.minimum is not None and part.minimum <= 1:
        serving += ", but would be down if its autoscaler had shrunk it to one"
    if not scenario.fault.kills_node:
        return "degraded", f"{serving}."
    dead = max(lost, sum(here in copy for copy in copies.serving))
    return "degraded", f"{serving}. {_traffic(trace, dead, len(others) + unlisted)}"


def _traffic(trace: NodeTrace, dead: int, survivors: int) -> str:
    return (
        f"For the {detection_minutes(trace) * 60:.0f} seconds until the node is marked NotReady, "
        f"{dead / (dead + survivors):.0%} of its traffic still reaches the dead "
        f"{'pod' if dead == 1 else 'pods'}. Then {'the' if survivors == 1 else 'each'} survivor "
        f"must take {1 / survivors:.0%} of the load, {dead / survivors:.0%} more than before."
    )
