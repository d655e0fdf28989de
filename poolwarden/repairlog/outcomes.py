"""How a node went, judged by the first read that does not show it."""

from datetime import timedelta
from typing import NamedTuple

from poolwarden.inventory.model import Node
from poolwarden.repairlog.model import Consent, Outcome, Repair
from poolwarden.repairlog.moves import order_of
from poolwarden.repairlog.outages import are_homeless
from poolwarden.repairlog.reads import Read
from poolwarden.rules import budgets, capacity, versions
from poolwarden.rules.budget_values import UNHEALTHY
from poolwarden.rules.cluster import PoolView

_ORDERS = {
    "replace-first": "Its pods were created anew just after its replacement was ready.",
    "terminate-first": "Its pods were created anew before its replacement, and waited for it.",
}


class Verdict(NamedTuple):
    outcome: Outcome
    explanation: str
    inferred: bool = False


def verdict_on_removal(repair: Repair, read: Read) -> Verdict:
    pool, trail = read.view.pools[repair.pool], repair.trail
    if pool.pool.deleting:
        return Verdict("unknown", "Its pool is being deleted.")
    if trail.was_empty:
        return Verdict("delete-empty", "No pod on it needed a new home.")
    if trail.empties_at and trail.empties_at <= read.at:
        why = "It went between two reads, by when Kubernetes had had time to evict its pods."
        return Verdict("delete-empty", why, inferred=True)
    if trail.drained_first:
        return Verdict("terminate-first", "A read showed its pods evicted, with nowhere to go.")
    if trail.replaced_beside:
        return Verdict("replace-first", "A read showed it beside its replacement.")
    if replacement := read.nodes.get(repair.replacement or ""):
        if trail.was_full and _took_its_slot(replacement, pool):
            why = "It was replaced between two reads, in a pool with no slot for another node."
            return Verdict("terminate-first", why, inferred=True)
        if order := order_of(repair, read):
            return Verdict(order, _ORDERS[order], inferred=True)
        return Verdict("unknown", "It was removed and replaced between two reads, in either order.")
    if is_missed(repair, read):
        return Verdict("terminate-first", "A read showed it gone, with no replacement yet.")
    if pool.pool.replicas is None and repair.affected and not trail.was_dead:
        workloads = (read.workloads.get(it.workload) for it in repair.affected)
        if all(it and any(pod.ready for pod in it.pods) for it in workloads):
            return Verdict("replace-first", "Its workloads run on other nodes.", inferred=True)
    return Verdict("unknown", "It went between two reads, and nothing needed a replacement.")


def consent_to_removal(repair: Repair, read: Read) -> Consent:
    """Only repair needs consent, and what the node last waited for may have kept repair from it."""
    consent = read.consent_at_removal(repair.pool, repair.consent)
    if consent not in ("missing", "unknown"):
        return consent
    pool = read.view.pools[repair.pool]
    waits = {it.cause: it for it in repair.waits if it.span.end is None}
    not_over = {cause for cause, it in waits.items() if it.until and it.until > read.at}
    opens = budgets.next_opening(pool.pool.budgets, UNHEALTHY, nodes=len(pool.members), at=read.at)
    is_held = "hold" in waits and opens is None and read.context.repair != "legacy"
    # In a longer gap, a second fault could have come and fallen due.
    shortest = min((it.wait for it in versions.live_policies(read.view.snapshot)), default=0)
    is_brief = read.at - read.since(repair.opened_at).earliest < timedelta(minutes=shortest)
    if pool.pool.deleting or is_held or ("toleration" in not_over and is_brief):
        return "not-needed"
    return "unknown" if not_over or "breaker" in waits else consent


def is_missed(repair: Repair, read: Read) -> bool:
    """Whether the pool needs another node in its place."""
    pool = read.view.pools[repair.pool]
    if pool.pool.replicas is None:
        return are_homeless(repair, read)
    return sum(not it.instance_terminating for it in pool.members) < pool.pool.replicas


def _took_its_slot(replacement: Node, pool: PoolView) -> bool:
    """Otherwise someone has given the pool room since the node was last seen."""
    if capacity.spare_slots(pool.pool) == 0:
        return True
    return replacement.capacity_type == "reserved" and capacity.launches_only_reserved(pool.pool)
