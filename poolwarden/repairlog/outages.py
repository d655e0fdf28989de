"""Who a broken node affects: what was predicted for each workload, and when it was down."""

import math
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from poolwarden.inventory.model import Node, Workload
from poolwarden.repairlog import moves
from poolwarden.repairlog.model import Affected, Between, Repair, Span
from poolwarden.repairlog.reads import Read
from poolwarden.rules.forecast.faults import Fault
from poolwarden.rules.forecast.scenario import FailedNode, Occupant, Scenario
from poolwarden.rules.forecast.values import Prediction, Range
from poolwarden.rules.redundancy import copies_of, is_single, parts_of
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


def as_predicted(read: Read, node: str, prediction: Prediction) -> Iterator[Affected]:
    for outage in prediction.outages:
        yield replace(
            _affected(read, outage.workload, node),
            predicted_impact=outage.impact,
            predicted_minutes=Range(outage.min_minutes, outage.max_minutes),
        )


def with_arrivals(repair: Repair, read: Read) -> Repair:
    """A faulty node that is still Ready goes on taking pods."""
    known = {read.view.keys.current(it.workload) for it in repair.affected}
    keys = list(read.pods_on(repair.node))
    is_emptied = read.is_dead(repair.node) or read.broken[repair.node].state == "in-progress"
    if repair.opened_at == read.at and is_emptied and read.previous:
        keys += [it for it in read.previous.pods_on(repair.node) if it in read.view.workloads]
    new = [_affected(read, key, repair.node) for key in dict.fromkeys(keys) if key not in known]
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
    """Whether a pod that left the node is Pending. One that was Pending anyway does not count."""
    return any(_is_homeless(it, read) for it in repair.affected)


def _is_homeless(affected: Affected, read: Read) -> bool:
    key = read.view.keys.current(affected.workload)
    if key not in read.pods_on(None):
        return False
    return affected.placed is None or _placed(read.workloads[key]) < affected.placed


def _placed(workload: Workload) -> int:
    return sum(bool(pod.node) and not pod.terminating for pod in workload.pods)


def _affected(read: Read, key: str, node: str) -> Affected:
    view = read.view.workloads[key]
    earlier = read.previous.workloads.get(key) if read.previous else None
    # Several replicas can all have been on this node, or on nodes that died with it.
    was_up = earlier and read.previous and _serves(earlier, read.previous)
    had_no_other = earlier and was_up and not _serves(earlier, read, node)
    is_all_here = len(read.pods_on(node).get(key, ())) >= (view.workload.replicas or math.inf)
    return Affected(
        workload=key,
        owner=read.context.workload_owner(view),
        depends_on_node=view.workload.failure != "rerun"
        and bool(is_single(view.workload) or had_no_other or is_all_here),
    )


def _follow(affected: Affected, repair: Repair, read: Read) -> Affected:
    key = read.view.keys.current(affected.workload)
    workload, here = read.workloads.get(key), read.pods_on(repair.node).get(key, ())
    stays = bool(here) and not any(pod.terminating for pod in here)
    status = read.broken.get(repair.node)
    if workload and stays and status and status.state != "in-progress":
        affected = replace(affected, placed=_placed(workload))
    if workload and workload.failure in ("rerun", "unknown"):
        return affected  # A run does not serve, and an unknown operator may need every pod.
    is_down = workload is not None and not _serves(workload, read)
    needs_node = workload is not None and not is_down and not _serves(workload, read, repair.node)
    was_here = affected.outages is not None or repair.trail.was_dead or not stays
    outages = affected.outages or ()
    if affected.is_down and not is_down:
        start = outages[-1].start
        outages = (*outages[:-1], Span(start, _end(workload, start.latest, read)))
    elif workload and is_down and not affected.is_down:
        outages = (*outages, Span(_start(affected, workload, repair, read)))
    elif workload and affected.depends_on_node and was_here and not (is_down or needs_node):
        outages = (*outages, _unseen(affected, workload, repair, read))
    return replace(affected, outages=outages, depends_on_node=needs_node)


def _start(affected: Affected, workload: Workload, repair: Repair, read: Read) -> Between:
    if affected.outages is not None or not (repair.trail.was_dead and affected.depends_on_node):
        return read.since(repair.began.earliest)
    # Its last pod stopped with the last of their machines.
    nodes = (read.nodes[pod.node] for pod in workload.pods if pod.node and read.is_dead(pod.node))
    ready = (it for node in nodes for it in node.conditions if it.type == "Ready")
    died = max((it.since for it in ready if it.since and it.status != "True"), default=None)
    return Between.exactly(died) if died and repair.began.latest < died <= read.at else repair.began


def _end(workload: Workload | None, down_at: datetime, read: Read) -> Between:
    seen = read.since(down_at)
    pod = moves.first_ready(workload, down_at, read) if workload else None
    if pod is None:
        return seen
    ready = moves.ready_at(pod)
    # A pod that is newer than the last read may have followed another, which served sooner.
    is_the_first = pod.created is not None and pod.created <= seen.earliest
    return Between(ready if is_the_first else min(seen.earliest, ready), ready)


def _unseen(affected: Affected, workload: Workload, repair: Repair, read: Read) -> Span:
    """It moved between two reads, and may have been down for all of that interval."""
    start = _start(affected, workload, repair, read)
    end = _end(workload, start.earliest, read)
    pod, order = moves.first_ready(workload, start.earliest, read), moves.order_of(repair, read)
    # The graceful-drain controller keeps the old pod until the new one serves.
    if not (order and pod and pod.created) or read.view.snapshot.drain_webhook:
        return Span(Between(start.earliest, min(start.latest, end.latest)), end)
    drained = read.nodes[repair.replacement or ""].initialized_at
    earliest = drained if order == "replace-first" and drained else start.earliest
    return Span(Between(min(earliest, pod.created), pod.created), Between.exactly(end.latest))


def _serves(workload: Workload, read: Read, without: str = "") -> bool:
    """A workload that is scaled to nothing is not down."""
    pods = [pod for pod in workload.pods if pod.node != without and not read.is_dead(pod.node)]
    for part in parts_of(workload):
        is_idle = part.minimum == 0 and not copies_of(part, workload.pods).listed
        copies = copies_of(part, pods)
        if part.needed and not is_idle and len(copies.serving) < copies.needs:
            return False
    return True
