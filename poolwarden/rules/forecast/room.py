"""Whether a replacement can be launched first, and what Karpenter does when it cannot."""

from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.model import Node, Reservation
from poolwarden.karpenter.gates import RESERVED_CAPACITY, STATIC_CAPACITY, TERMINATE_FIRST_REPAIR
from poolwarden.rules import capacity
from poolwarden.rules.fit import resources
from poolwarden.rules.fit.elsewhere import UNSEEN, Fit, fit_elsewhere, rival_for_slot
from poolwarden.rules.forecast.admission import Admitted
from poolwarden.rules.forecast.scenario import NodeTrace
from poolwarden.rules.forecast.values import NO_TIME, Minutes, RepairOutcome
from poolwarden.rules.wording import count, short_name

NO_ROOM_ELSEWHERE = "The pods fit on no other node and in no other pool."
MAY_MISS_PODS = "The input may not show every pod. One that stays would change the outcome."
_EXPIRY_NOTICE = timedelta(minutes=40)  # A Capacity Block stops taking nodes this long before.


class RepairMethod(Struct, frozen=True):
    outcome: RepairOutcome
    cause: str  # A clause, such as "the reservation is full".
    at_once: int
    assumed: bool = False
    fit: Fit = UNSEEN  # Of the pods elsewhere, if the pool has no room for them.


def choose_move(trace: NodeTrace, admitted: Admitted) -> RepairMethod:
    move = _within_the_pool(trace, admitted)
    # A static pool replaces the machine, wherever its pods could go.
    is_dynamic = trace.scenario.pool.pool.replicas is None
    if not is_dynamic or move.outcome not in ("terminate-first", "blocked-capacity"):
        return move
    fit = fit_of(trace)
    if fit.fits:
        return RepairMethod("replace-first", fit.why, admitted.at_once, fit=fit)
    if fit.verdict == "unseen":
        trace.assume(NO_ROOM_ELSEWHERE)
    if move.outcome == "terminate-first" and fit.stranded:
        occupancy, node = trace.scenario.cluster.occupancy, trace.failed_node.node
        if rival := rival_for_slot(occupancy, node, fit.stranded, larger_only=True):
            cause = (
                f"a larger Pending pod of {short_name(rival.workload)} would take the freed slot"
            )
            move = replace(move, outcome="blocked-capacity", cause=f"{move.cause} and {cause}")
    return replace(move, fit=fit)


def fit_of(trace: NodeTrace) -> Fit:
    """Whether the node's pods fit elsewhere today. It is asked only of a pool with no room."""
    scenario, node = trace.scenario, trace.failed_node.node
    if not (scenario.facts.counts_on_room and node.allocatable):
        return UNSEEN
    if trace.fit is None:
        trace.fit = fit_elsewhere(
            scenario.cluster.occupancy,
            node,
            also_failed=_also_failed(trace),
            dead=scenario.fault.kills_node,
        )
        if trace.fit.fits:
            trace.assume(f"There is still room when it is needed: today, {trace.fit.why}.")
        if trace.fit.fits and not scenario.cluster.snapshot.workloads_known:
            trace.assume("The input may not show every pod. Others could be using that room.")
    return trace.fit


def wait_for_room(trace: NodeTrace) -> Minutes | None:
    """How long a pod that has lost its node is Pending. None if it may need the freed slot."""
    if grows_for_pending_pods(trace) or fit_of(trace).verdict == "pool":
        return Minutes(0, trace.launch().high)
    return NO_TIME if fit_of(trace).fits else None


def _also_failed(trace: NodeTrace) -> list[Node]:
    scenario, occupancy = trace.scenario, trace.scenario.cluster.occupancy
    if scenario.failed <= 1:
        return []
    trace.assume("The other failed nodes are those with the most room.")
    others = [
        node
        for node in scenario.pool.members
        if node.name != trace.failed_node.node.name and not scenario.is_unhealthy(node)
    ]
    others.sort(key=lambda node: occupancy.free_on(node).get("cpu", 0), reverse=True)
    return others[: scenario.failed - 1]


def _within_the_pool(trace: NodeTrace, admitted: Admitted) -> RepairMethod:
    scenario, at_once = trace.scenario, admitted.at_once
    pool = scenario.pool.pool
    if scenario.pool.capacity == "unknown":
        return RepairMethod("unknown", "a placeholder hides whether the pool has room", at_once)
    if pool.replicas is None and _is_empty(trace, admitted.starts):
        return RepairMethod("delete-empty", "no pod on it needs a new home", at_once)
    if pool.replicas is not None and scenario.live_nodes > pool.replicas:
        return RepairMethod(
            "blocked-capacity", "the pool has more nodes than its fixed size", at_once
        )
    if obstacle := launch_obstacle(trace):
        return RepairMethod("blocked-capacity", obstacle, at_once)
    free, cause, slot_returns = _spare_slots(trace), "the pool is at its node limit", True
    assumed = False
    # At its limit a static pool terminates first without a look at its reservation.
    if free != 0 and needs_reservation(trace):
        reserved = _free_reserved_slots(trace)
        if free is None or reserved < free:
            free, cause = reserved, "the reservation is full"
            assumed = not _fullness_is_stated(trace)
            slot_returns = _holds_usable_slot(trace, admitted.starts)
    if free is None or free >= at_once:
        return RepairMethod("replace-first", "there is room for a replacement", at_once)
    gate = scenario.gates[TERMINATE_FIRST_REPAIR]
    if gate is None:
        return RepairMethod(
            "unknown", f"{cause} and the input does not show terminateFirstRepair", at_once
        )
    if gate and slot_returns:
        if free:
            trace.assume(f"Other repairs take the {count(free, 'spare slot')} before this one.")
        return RepairMethod("terminate-first", cause, at_once, assumed)
    if free:
        return RepairMethod("replace-first", "there is room for a replacement", free)
    why = "terminateFirstRepair is off" if slot_returns else "removing this node frees no slot"
    return RepairMethod("blocked-capacity", f"{cause} and {why}", at_once, assumed)


def needs_reservation(trace: NodeTrace) -> bool:
    """A static pool's replacement follows its template; a dynamic one follows the pods too."""
    scenario = trace.scenario
    if scenario.reserved_only or scenario.pool.capacity != "reserved":
        return scenario.reserved_only
    return scenario.pool.pool.replicas is None and any(
        capacity.demands_reserved(occupant.view.workload)
        for occupant in trace.failed_node.occupants
    )


def grows_for_pending_pods(trace: NodeTrace) -> bool:
    """Whether a pod that has lost its node gets a new one without waiting for repair."""
    pool = trace.scenario.pool
    if pool.pool.replicas is not None or pool.capacity == "unknown" or launch_obstacle(trace):
        return False
    new_nodes = [trace.failed_node.node] * max(1, trace.scenario.failed)
    if resources.exceeded(resources.after_launch(trace.scenario.headroom, *new_nodes)):
        return False
    return not needs_reservation(trace) or _free_reserved_slots(trace) >= trace.scenario.failed


def launch_obstacle(trace: NodeTrace) -> str | None:
    """Why the pool can launch nothing at all, even into a freed slot."""
    scenario = trace.scenario
    pool = scenario.pool.pool
    if pool.deleting:
        return "the pool is being deleted"
    if pool.ready is False:
        return "the pool is not Ready"
    if scenario.gates[RESERVED_CAPACITY] is False and needs_reservation(trace):
        return "reservedCapacity is off"
    if pool.replicas is None and (limit := resources.exceeded(scenario.headroom)):
        return f"the pool is above its {'node' if limit == 'nodes' else limit} limit"
    return None


def slot_risk(trace: NodeTrace, starts: float) -> tuple[str | None, bool]:
    """The risk that a slot given up does not come back, and whether that leaves no time bound."""
    scenario = trace.scenario
    if scenario.pool.pool.replicas is not None and scenario.gates[STATIC_CAPACITY] is False:
        return "staticCapacity is off, so nothing refills the pool.", True
    if obstacle := launch_obstacle(trace):
        return f"Nothing can be launched in its place while {obstacle}.", True
    if rival := _pending_rival(trace):
        return f"A Pending pod of {rival} can take the new machine before these pods do.", True
    if not needs_reservation(trace):
        if scenario.pool.pool.replicas is None:
            return None, False
        return "Karpenter does not check that EC2 has another such machine first.", False
    if not _holds_usable_slot(trace, starts):
        return "This node holds no reserved slot that a replacement could use.", True
    reservation = _reservation(trace)
    if reservation and reservation.interruptible:
        return "The reservation's owner can take the slot back at two minutes' notice.", True
    if scenario.facts.reservation_exclusive is None:
        return "Nobody has said whether others use the reservation and could take the slot.", True
    if not scenario.facts.reservation_exclusive:
        return "The reservation is shared, so someone else can take the slot and keep it.", True
    if reservation and reservation.match_criteria == "open":
        return "The reservation is open, so any matching launch in the account can take it.", False
    return None, False


def _pending_rival(trace: NodeTrace) -> str | None:
    occupancy, node = trace.scenario.cluster.occupancy, trace.failed_node.node
    if not occupancy.pending or wait_for_room(trace) is not None:
        return None
    pods = occupancy.movable_on(node)
    rival = rival_for_slot(occupancy, node, pods, larger_only=False)
    # Whichever of a workload's pods gets the machine, it serves as much as before.
    is_its_own = rival and all(pod.workload == rival.workload for pod in pods)
    return short_name(rival.workload) if rival and not is_its_own else None


def _is_empty(trace: NodeTrace, starts: float) -> bool:
    failed_node = trace.failed_node
    if failed_node.unseen_pods:
        trace.assume(
            "The input does not show the node's pods, so it is taken to keep one until repair. "
            "A node with none is simply deleted."
        )
        return False
    if not failed_node.occupants:
        return True
    if not trace.scenario.fault.kills_node:
        return False
    if any(occupant.leaves_dead_node_after >= starts for occupant in failed_node.occupants):
        return False
    if not trace.scenario.cluster.snapshot.workloads_known:
        trace.assume(MAY_MISS_PODS)
    trace.assume(
        "Karpenter sees a dead node as empty once its pods are evicted, and deletes it whatever "
        "terminateFirstRepair says."
    )
    return True


def _spare_slots(trace: NodeTrace) -> int | None:
    pool = trace.scenario.pool.pool
    if pool.replicas is None and pool.limits and not trace.failed_node.node.capacity:
        trace.assume("The pool is not above its limits; one at them may still replace a node.")
    return capacity.spare_slots(pool)


def _free_reserved_slots(trace: NodeTrace) -> int:
    facts = trace.scenario.facts
    free = 0
    if facts.reservation_size is None:
        trace.assume("The reservation is full, since nobody has stated its size.")
    elif facts.reservation_exclusive:
        free = max(0, facts.reservation_size - trace.scenario.held_slots)
        if free and not facts.counts_on_free_slots:
            trace.assume(
                f"The reservation is full by then. It has {count(free, 'free slot')} today."
            )
            return 0
    elif facts.reservation_size > trace.scenario.held_slots:
        trace.assume(
            "Others hold the rest of the reservation, as it is not stated to be exclusive."
        )
    return free


def _fullness_is_stated(trace: NodeTrace) -> bool:
    facts = trace.scenario.facts
    return facts.reservation_size is not None and (
        bool(facts.reservation_exclusive) or facts.reservation_size <= trace.scenario.held_slots
    )


def _reservation(trace: NodeTrace) -> Reservation | None:
    known = trace.scenario.pool.pool.reservations or ()
    held = trace.failed_node.node.reservation_id
    return next((reservation for reservation in known if held in (None, reservation.id)), None)


def _holds_usable_slot(trace: NodeTrace, starts: float) -> bool:
    node, reservation = trace.failed_node.node, _reservation(trace)
    if node.capacity_type not in ("", "reserved"):
        return False
    if reservation is None:
        if trace.scenario.pool.pool.reservations is not None and node.reservation_id:
            return False
        trace.assume("The node's reservation is still active.")
        return True
    ending = reservation.ends and reservation.ends <= trace.scenario.time(starts) + _EXPIRY_NOTICE
    return reservation.state != "expiring" and not ending
