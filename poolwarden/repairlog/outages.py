"""Who a broken node affects: what was predicted for each workload, and when it was down."""

from collections.abc import Iterator

from msgspec.structs import replace

from poolwarden.inventory.model import Node, Workload
from poolwarden.repairlog.model import Affected, Between, Repair, Span
from poolwarden.repairlog.reads import Read
from poolwarden.rules.forecast.faults import Fault
from poolwarden.rules.forecast.scenario import FailedNode, Occupant, Scenario
from poolwarden.rules.forecast.values import Prediction, Range
from poolwarden.rules.redundancy import is_single, parts_of, standing_of
from poolwarden.rules.whatif import predict_for


def forecast(read: Read, node: Node, fault: Fault, began: Between) -> Prediction:
    """The what-if for this node, asked as if it were still healthy and failed at `began`."""
    pool = read.view.pools[node.pool or ""]
    healthy = replace(node, conditions=tuple(replace(it, status="True") for it in node.conditions))
    pool = replace(
        pool,
        members=tuple(healthy if it is node else it for it in pool.members),
        unhealthy_nodes=pool.unhealthy_nodes - {node.name},
    )
    scenario = Scenario(
        read.view, pool, at=began.latest, fault=fault, failed=1, facts=read.facts[pool.name]
    )
    # Pods that are evicted from a dead node stay listed on it, so these are the ones that it had.
    occupants = tuple(
        Occupant(read.view.workloads[key], len(pods))
        for key, pods in read.pods_on(node.name).items()
    )
    unseen = not (occupants or read.is_whole)
    return predict_for(scenario, FailedNode(healthy, occupants, unseen_pods=unseen))


def as_predicted(read: Read, prediction: Prediction) -> Iterator[Affected]:
    for outage in prediction.outages:
        yield replace(
            _affected(read, outage.workload),
            predicted_impact=outage.impact,
            predicted_minutes=Range(outage.min_minutes, outage.max_minutes),
        )


def with_arrivals(repair: Repair, read: Read) -> Repair:
    """A faulty node that is still Ready goes on taking pods."""
    known = {read.view.keys.current(it.workload) for it in repair.affected}
    new = [_affected(read, key) for key in read.pods_on(repair.node) if key not in known]
    return replace(
        repair,
        affected=(*repair.affected, *new),
        affected_known=repair.affected_known or read.is_whole,
    )


def with_outages(repair: Repair, read: Read) -> Repair:
    if not read.is_whole:
        return repair
    return replace(repair, affected=tuple(_follow(it, repair, read) for it in repair.affected))


def are_homeless(repair: Repair, read: Read) -> bool:
    """Whether a workload of the node has a pod that no node has taken."""
    pending = read.pods_on(None)
    return any(read.view.keys.current(it.workload) in pending for it in repair.affected)


def _affected(read: Read, key: str) -> Affected:
    view = read.view.workloads[key]
    return Affected(
        workload=key,
        owner=read.context.workload_owner(view),
        depends_on_node=bool(is_single(view.workload)),
    )


def _follow(affected: Affected, repair: Repair, read: Read) -> Affected:
    workload = read.workloads.get(read.view.keys.current(affected.workload))
    if workload and workload.failure in ("rerun", "unknown"):
        return affected  # A run does not serve, and an unknown operator may need every pod.
    is_down = workload is not None and not _serves(workload, read)
    needs_node = workload is not None and not is_down and not _serves(workload, read, repair.node)
    outages, lately = affected.outages or (), read.since(repair.began.earliest)
    start = lately
    if affected.outages is None and repair.trail.was_dead and affected.depends_on_node:
        start = repair.began  # Its only pod stopped with the machine.
    if affected.is_down and not is_down:
        ended = read.since(outages[-1].start.latest)
        outages = (*outages[:-1], Span(outages[-1].start, ended))
    elif is_down and not affected.is_down:
        outages = (*outages, Span(start))
    elif workload and affected.depends_on_node and not (is_down or needs_node):
        was_here = affected.outages is not None or repair.trail.was_dead or repair.removed
        if was_here:
            outages = (*outages, Span(start, lately))
    return replace(affected, outages=outages, depends_on_node=needs_node)


def _serves(workload: Workload, read: Read, without: str = "") -> bool:
    """A workload that is scaled to nothing is not down."""
    pods = [pod for pod in workload.pods if pod.node != without and not read.is_dead(pod.node)]
    for part in parts_of(workload):
        is_idle = part.minimum == 0 and not standing_of(part, workload.pods).listed
        standing = standing_of(part, pods)
        if part.needed and not is_idle and len(standing.serving) < standing.needs:
            return False
    return True
