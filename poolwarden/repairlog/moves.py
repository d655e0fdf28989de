"""What the times on new pods show of a move that fell between two reads."""

from datetime import datetime, timedelta
from typing import Literal

from poolwarden.inventory.model import Sample, Workload
from poolwarden.repairlog.model import Repair
from poolwarden.repairlog.reads import Read

Order = Literal["replace-first", "terminate-first"]

# A pod that is created later than this after the replacement is ready comes from no repair's drain.
_DRAIN_WITHIN = timedelta(minutes=15)


def ready_at(start: Sample) -> datetime:
    return start.at + timedelta(seconds=start.seconds)


def first_ready(workload: Workload, after: datetime, read: Read) -> Sample | None:
    """The pod that ended an outage. One pod does not show when a service with parts was back."""
    starts = (it for it in workload.starts if after < ready_at(it) <= read.at)
    return None if workload.parts else min(starts, key=ready_at, default=None)


def order_of(repair: Repair, read: Read) -> Order | None:
    """Whether its pods were evicted after the replacement was ready, or had to wait for it."""
    node = read.nodes.get(repair.replacement or "")
    if not (repair.removed and node and node.created) or repair.trail.was_dead:
        return None  # Kubernetes evicts from a dead node by itself.
    since = repair.removed.earliest
    workloads = (read.workloads.get(read.view.keys.current(it.workload)) for it in repair.affected)
    moved = [
        [(it.created, it.at) for it in workload.starts if it.created and it.created > since]
        for workload in workloads
        if workload and workload.failure != "rerun"
    ]
    pods = [pod for pods in moved for pod in pods]
    if not (moved and all(moved)):
        return None
    ready = node.initialized_at
    if ready and all(ready <= created <= ready + _DRAIN_WITHIN for created, _ in pods):
        return "replace-first"
    has_waited = any(scheduled >= node.created for _, scheduled in pods)
    if has_waited and all(created < node.created for created, _ in pods):
        return "terminate-first"
    return None
