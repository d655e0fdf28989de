"""Carries a cluster's repairs from one read to the next."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from poolwarden.inventory.model import Condition, Node
from poolwarden.repairlog import outages
from poolwarden.repairlog.model import Between, Predicted, Repair, Trail
from poolwarden.repairlog.outcomes import consent_to_removal, is_missed, verdict_on_removal
from poolwarden.repairlog.reads import Read
from poolwarden.repairlog.waits import with_waits, without_waits
from poolwarden.rules.repairs import RepairStatus

# After this, a replacement or a service that is still missing is no longer this repair's.
AFTERMATH = timedelta(days=1)


def is_out_of_order(read: Read, known: Sequence[Repair]) -> bool:
    """`known` holds the open repairs, and the last one of each node that is broken now."""
    if any(read.at < it.trail.changed_at for it in known):
        return True
    if not read.is_upload:
        return False
    unlogged = read.broken.keys() - {it.node for it in known}
    return any(_predates(read, it) for it in known) or any(_is_past(read, it) for it in unlogged)


def passed_over(repair: Repair, read: Read) -> Repair:
    """A read that is out of order must not narrow the ranges of the next one."""
    until = repair.trail.followed_until or read.last_whole_at or repair.opened_at
    return replace(repair, trail=replace(repair.trail, followed_until=until))


def last_followed(
    open_repairs: Sequence[Repair], last_whole_at: datetime | None
) -> datetime | None:
    passed = (it.trail.followed_until for it in open_repairs)
    return min(filter(None, passed), default=last_whole_at)


def follow(read: Read, open_repairs: Sequence[Repair]) -> list[Repair]:
    """Those repairs as this read leaves them, in order, and then any that it opens."""
    followed = {it.node for it in open_repairs if not it.removed and _node_of(it, read)}
    new = [
        _opened(read, status)
        for name, status in read.broken.items()
        if name not in followed and _is_a_repair(read.nodes[name], status, read.at)
    ]
    repairs = _with_replacements([_see_node(it, read) for it in (*open_repairs, *new)], read)
    repairs = [_settle(it, read) for it in repairs]
    if read.is_whole:
        repairs = [replace(it, trail=replace(it.trail, followed_until=None)) for it in repairs]
    unchanged = {it.key: it for it in open_repairs}
    return [it if it == unchanged.get(it.key) else _stamped(it, read) for it in repairs]


def abandoned(repair: Repair, why: str, *, at: datetime) -> Repair:
    """Ends a repair that no read will show again. What lasted at `at` keeps no upper bound."""
    if repair.outcome is None:
        repair = replace(repair, outcome="unknown", explanation=why)
    return replace(repair, ended_at=max(at, repair.opened_at))


def _predates(read: Read, repair: Repair) -> bool:
    """Whether an upload shows the node as it was before, and nothing newer than the log."""
    if not (read.clock and repair.trail.clock and read.clock <= repair.trail.clock):
        return False
    node = _node_of(repair, read)
    if node is None:
        is_unborn = repair.trail.created and read.clock < repair.trail.created
        if repair.removed or not (is_unborn and read.is_whole and repair.pool in read.view.pools):
            return False
        # Removing the newest node turns the clock back too, but leaves its place empty.
        return not is_missed(repair, read)
    if repair.removed or repair.ended_at:
        return True
    since = _dated(node, repair.fault)
    return bool(since and repair.fault and repair.fault.since and since < repair.fault.since)


def _is_past(read: Read, name: str) -> bool:
    """Whether the read before it showed this broken node later: healthy again, or gone."""
    previous, fault = read.previous, read.broken[name].condition
    if not (previous and previous.clock and read.clock and read.clock < previous.clock):
        return False
    if name not in previous.nodes:
        return previous.is_whole
    since = _dated(previous.nodes[name], fault)
    return bool(since and fault and fault.since and fault.since < since)


def _dated(node: Node, fault: Condition | None) -> datetime | None:
    """When the condition that was the fault last changed."""
    kind = fault.type if fault else "Ready"
    return next((it.since for it in node.conditions if it.type == kind), None)


def _node_of(repair: Repair, read: Read) -> Node | None:
    """A node whose machine is shutting down is as good as gone."""
    node, created = read.nodes.get(repair.node), repair.trail.created
    if node is None or node.instance_terminating:
        return None
    return None if created and node.created and created != node.created else node


def _is_a_repair(node: Node, status: RepairStatus, at: datetime) -> bool:
    """Every node is NotReady for a while as it starts and as it shuts down."""
    if node.instance_terminating:
        return False
    is_overdue = status.tolerated_until is not None and status.tolerated_until <= at
    return is_overdue or node.rebooting or (node.initialized and not node.deleting)


def _opened(read: Read, status: RepairStatus) -> Repair:
    node, pool, fault = read.nodes[status.node], read.view.pools[status.pool], status.condition
    if since := status.unhealthy_since:
        began = Between.exactly(min(read.at, max(since, node.created or since)))
    else:
        began = read.since(node.created or read.last_whole_at or read.at)
    repair = Repair(
        node=node.name,
        pool=pool.name,
        owner=read.context.pool_owner(pool),
        fault=fault,
        began=began,
        opened_at=read.at,
        trail=Trail(changed_at=read.at, created=node.created, newest_peer=(began.earliest, "")),
    )
    if status.fault is None or status.state == "in-progress":
        return repair
    found = outages.forecast(read, node, status.fault, began)
    return replace(
        repair,
        predicted=Predicted(
            outcome=found.outcome,
            summary=found.summary,
            idle_minutes=found.idle_minutes,
            idle_cost=found.idle_cost,
        ),
        affected=tuple(outages.as_predicted(read, node.name, found)),
        trail=replace(
            repair.trail,
            empties_at=found.repair_starts if found.outcome == "delete-empty" else None,
        ),
    )


def _see_node(repair: Repair, read: Read) -> Repair:
    if repair.pool not in read.view.pools:
        why = "Its pool is no longer in the cluster."
        last_seen = read.last_whole_at or repair.opened_at
        return abandoned(repair, why, at=last_seen) if read.is_whole else repair
    if repair.removed:
        return repair
    node = _node_of(repair, read)
    if node is None:
        return _removed(repair, read) if _is_gone(repair, read) else repair
    if node.name in read.broken:
        return _still_broken(repair, node, read)
    # A read that leaves the condition out does not show that it has cleared.
    kinds = {it.type for it in node.conditions}
    is_shown = (repair.fault.type if repair.fault else "Ready") in kinds
    if repair.outcome or node.deleting or node.pool != repair.pool or not is_shown:
        return repair
    return _recovered(repair, node, read)


def _is_gone(repair: Repair, read: Read) -> bool:
    if repair.node in read.nodes:
        return read.is_whole
    # Ready pods give away a node that the input merely leaves out.
    pods = (pod for pods in read.pods_on(repair.node).values() for pod in pods)
    return read.is_whole and not any(pod.ready and not pod.terminating for pod in pods)


def _removed(repair: Repair, read: Read) -> Repair:
    removed, consent = read.since(repair.opened_at), consent_to_removal(repair, read)
    repair = without_waits(repair, removed)
    return replace(repair, removed=removed, consent=consent, outcome=None, restored=None)


def _recovered(repair: Repair, node: Node, read: Read) -> Repair:
    since = _dated(node, repair.fault)
    if since and repair.began.latest < since <= read.at:
        restored = Between.exactly(since)
    else:
        restored = read.since(repair.opened_at)
    rebooted = repair.rebooted or bool(node.last_reboot and node.last_reboot > repair.began.latest)
    return replace(
        without_waits(repair, restored),
        outcome="recovered",
        explanation=f"It is healthy again{', after a reboot' if rebooted else ''}.",
        rebooted=rebooted,
        restored=restored,
        replacement=None,
    )


def _still_broken(repair: Repair, node: Node, read: Read) -> Repair:
    status, pool = read.broken[node.name], read.view.pools[repair.pool]
    trail = replace(repair.trail, was_dead=read.is_dead(node.name))
    if read.is_whole:
        trail = replace(trail, was_full=status.surely_full)
    if read.is_whole and not node.deleting:  # A drain empties any node.
        is_empty = pool.pool.replicas is None and not status.workloads
        trail = replace(trail, was_empty=is_empty)
    if status.state != "in-progress" and status.outcome != "delete-empty":
        trail = replace(trail, empties_at=None)
    if status.waits:
        # Whatever was launched while it waited is not its replacement.
        peers = ((it.created, it.name) for it in pool.members if it.created)
        trail = replace(trail, newest_peer=max([trail.newest_peer, *peers]), replaced_beside=False)
    repair = replace(
        repair,
        holds_slot=pool.capacity in ("reserved", "static"),
        hourly_cost=read.facts[pool.name].hourly_cost or repair.hourly_cost,
        rebooted=repair.rebooted or node.rebooting,
        replacement=None if status.waits else repair.replacement,
        restored=None,
        outcome=None,
        explanation="",
        consent=read.consent(pool.name) if read.is_whole else repair.consent,
        trail=trail,
    )
    return outages.with_arrivals(with_waits(repair, status, read), read)


def _with_replacements(repairs: list[Repair], read: Read) -> list[Repair]:
    """Nothing links a node to its replacement, so new nodes go to the repairs that are furthest."""
    if not read.is_whole:
        return repairs
    found = list(repairs)
    seekers = [n for n, it in enumerate(found) if _seeks_replacement(it, read)]
    for position in sorted(seekers, key=lambda n: _furthest_first(found[n], read)):
        repair = found[position]
        newcomers = (
            (it.created, it.name)
            for it in read.view.pools[repair.pool].members
            if it.created and not it.deleting and it.created != repair.trail.created
        )
        first = min((it for it in newcomers if it > repair.trail.newest_peer), default=None)
        if first is None:
            continue
        trail = replace(repair.trail, replaced_beside=not repair.removed)
        found[position] = replace(repair, replacement=first[1], trail=trail)
        for n, it in enumerate(found):
            if it.pool == repair.pool and it.trail.newest_peer < first:
                found[n] = replace(it, trail=replace(it.trail, newest_peer=first))
    return found


def _seeks_replacement(repair: Repair, read: Read) -> bool:
    if repair.ended_at or repair.restored or repair.replacement in read.nodes:
        return False
    status = read.broken.get(repair.node)
    is_under_way = status and not status.waits and not read.nodes[repair.node].rebooting
    return bool(repair.removed or is_under_way)


def _furthest_first(repair: Repair, read: Read) -> tuple[bool, bool, datetime]:
    is_leaving = repair.removed or read.nodes[repair.node].deleting
    return not repair.removed, not is_leaving, repair.began.latest


def _settle(repair: Repair, read: Read) -> Repair:
    if repair.ended_at:
        return repair
    repair = outages.with_outages(repair, read)
    if _is_drained_first(repair, read):
        repair = replace(repair, trail=replace(repair.trail, drained_first=True))
    if repair.removed and repair.outcome is None:
        outcome, explanation, inferred = verdict_on_removal(repair, read)
        repair = replace(repair, outcome=outcome, explanation=explanation, inferred=inferred)
    if repair.removed and not repair.restored and read.is_whole:
        repair = replace(repair, restored=_restored(repair, repair.removed, read))
    left = repair.removed or repair.restored
    if left is None or not (read.is_whole or repair.outcome == "recovered"):
        return repair
    is_over = repair.restored and not any(it.is_down for it in repair.affected)
    is_given_up = read.is_whole and read.at - left.latest >= AFTERMATH
    return replace(repair, ended_at=read.at) if is_over or is_given_up else repair


def _is_drained_first(repair: Repair, read: Read) -> bool:
    node = None if repair.removed else _node_of(repair, read)
    if not (read.is_whole and node and node.deleting) or repair.trail.was_dead:
        return False
    has_left = any(
        all(pod.terminating for pod in read.pods_on(node.name).get(it.workload, ()))
        for it in repair.affected
    )
    replacement = read.nodes.get(repair.replacement or "")
    is_replaced = replacement is not None and replacement.initialized
    return has_left and not is_replaced and outages.are_homeless(repair, read)


def _restored(repair: Repair, removed: Between, read: Read) -> Between | None:
    node = read.nodes.get(repair.replacement or "")
    if node is None:
        return None if is_missed(repair, read) else read.since(removed.earliest)
    if not node.initialized or node.name in read.broken:
        return None
    # Its accelerators are of no use until it is initialized, which can be minutes after Ready.
    ready = node.initialized_at or _dated(node, None)
    if ready and node.created and node.created <= ready <= read.at:
        return Between.exactly(ready)
    return read.since(node.created or removed.earliest)


def _stamped(repair: Repair, read: Read) -> Repair:
    clock = max(filter(None, (repair.trail.clock, read.clock)), default=None)
    return replace(repair, trail=replace(repair.trail, changed_at=read.at, clock=clock))
