"""Repair as it happens: each node that is unhealthy now, and what it is waiting for."""

import re
import shlex
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.model import Condition, Node
from poolwarden.inventory.objects.pools import VETO
from poolwarden.karpenter import releases
from poolwarden.karpenter.policies import Policies, Policy, watches
from poolwarden.rules import breaker, budgets, capacity, versions
from poolwarden.rules.budget_values import UNHEALTHY
from poolwarden.rules.cluster import ClusterView, PoolView
from poolwarden.rules.forecast import consolidation, room
from poolwarden.rules.forecast.admission import Admitted, admit
from poolwarden.rules.forecast.faults import Fault
from poolwarden.rules.forecast.node_forecast import NodeForecast, follow_node
from poolwarden.rules.forecast.scenario import FailedNode, NodeTrace, Scenario
from poolwarden.rules.forecast.values import RepairOutcome, StatedFacts
from poolwarden.rules.wording import count, length, listing, moment, short_name

Cause = Literal["toleration", "veto", "breaker", "budget", "capacity", "off", "unknown"]

_CAUSES: dict[RepairOutcome, Cause] = {
    "vetoed": "veto",
    "blocked-breaker": "breaker",
    "held": "budget",
    "blocked-capacity": "capacity",
    "off": "off",
    "unknown": "unknown",
}
_ACTIONS: dict[RepairOutcome, str] = {
    "replace-first": "Karpenter launches a replacement, then drains and removes the node.",
    "terminate-first": "Karpenter removes the node before a replacement exists.",
    "reboot": "Karpenter drains and reboots the node.",
    "delete-empty": "Karpenter deletes the node, which is empty by then.",
    "legacy-delete": "Karpenter deletes the node with no drain and no replacement first.",
}
_NEXT_OBSTACLES: dict[RepairOutcome, str] = {
    "blocked-breaker": "the breaker",
    "held": "a hold",
    "blocked-capacity": "the full pool",
}
_NODE_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_XID = re.compile(r"XID([0-9]{1,4})")


class Wait(Struct, frozen=True):
    cause: Cause
    message: str
    until: datetime | None = None  # None when no time can be named.


class Remedy(Struct, frozen=True):
    """What a person can do for a node that repair leaves alone."""

    advice: str
    command: str
    removes_first: bool = True  # Its pods stop before a replacement exists.


class RepairStatus(Struct, frozen=True, kw_only=True):
    node: str
    pool: str
    condition: Condition | None  # The one that is acted on. None once a reboot has cleared it.
    state: Literal["waiting", "blocked", "unknown", "due", "in-progress"]
    waits: tuple[Wait, ...] = ()
    outcome: RepairOutcome | None = None
    action: str | None = None  # What happens once nothing is waited for.
    assumptions: tuple[str, ...] = ()
    workloads: tuple[str, ...] = ()
    vetoed: bool = False
    # Sets the veto, or lifts it. None where Karpenter would ignore it.
    veto_command: str | None = None
    remedy: Remedy | None = None
    fault: Fault | None = None
    # These two are of all its faults, and not only of the one that is acted on.
    unhealthy_since: datetime | None = None
    is_dead: bool = False
    tolerated_until: datetime | None = None  # Past or to come. None if the fault has no time.
    # The pool's limit or its stated reservation leaves no slot. Nothing about it is assumed.
    surely_full: bool = False


def repairs(
    view: ClusterView, *, at: datetime, facts: Mapping[str, StatedFacts]
) -> list[RepairStatus]:
    """`at` is when the snapshot was taken, and `facts` are by pool."""
    return [
        repair
        for pool in view.pools.values()
        for repair in repairs_in(view, pool, at, facts.get(pool.name, StatedFacts()))
    ]


def has_broken_nodes(view: ClusterView) -> bool:
    return any(_broken_in(view, pool) for pool in view.pools.values())


def _broken_in(view: ClusterView, pool: PoolView) -> tuple[Node, ...]:
    policies = _telling_policies(view)
    return tuple(it for it in pool.members if it.rebooting or breaker.is_unhealthy(it, policies))


def _telling_policies(view: ClusterView) -> Policies:
    """A dead node is worth listing even where the release has no policy to repair it."""
    return versions.live_policies(view.snapshot) + releases.ASSUMED.policies


def repairs_in(
    view: ClusterView, pool: PoolView, at: datetime, facts: StatedFacts
) -> Iterator[RepairStatus]:
    nodes = _broken_in(view, pool)
    if not nodes:
        return
    any_fault = Fault("", "Ready")
    scenario = Scenario(
        view, replace(pool, members=nodes), at=at, fault=any_fault, failed=0, facts=facts
    )
    candidates = {failed_node.node.name: failed_node for failed_node in scenario.candidates(None)}
    for node in nodes:
        # One that is left out carries no pod that the snapshot shows.
        empty = FailedNode(node, (), unseen_pods=not view.snapshot.workloads_known)
        yield _repair(scenario, pool, candidates.get(node.name, empty))


def _repair(now: Scenario, pool: PoolView, failed_node: FailedNode) -> RepairStatus:
    node = failed_node.node
    symptoms = list(_symptoms(node, now))
    symptom = min(symptoms, key=lambda it: it.precedence, default=None)
    repair = RepairStatus(
        node=node.name,
        pool=pool.name,
        condition=symptom.condition if symptom else None,
        state="in-progress",
        workloads=tuple(occupant.view.key for occupant in failed_node.occupants),
        vetoed=node.vetoed,
        fault=symptom.fault if symptom else None,
        unhealthy_since=min(filter(None, (it.condition.since for it in symptoms)), default=None),
        is_dead=any(it.fault.kills_node for it in symptoms),
        tolerated_until=symptom.tolerated_until if symptom else None,
        surely_full=_is_surely_full(now),
    )
    if symptom is None or node.deleting or node.rebooting:
        action = "The node is being removed." if node.deleting else "The node is rebooting."
        return replace(repair, action=action)

    # An overdue node meets the budget as it is now, so its fault is dated to fall due now.
    began = symptom.due - timedelta(minutes=symptom.wait)
    fault = symptom.fault
    if symptom.due == now.at:
        fault = _Overdue(fault.label, fault.condition, fault.xid, fault.status, fault.reason)
    scenario = Scenario(now.cluster, pool, at=began, fault=fault, failed=0, facts=now.facts)
    # The count leaves out uninitialized nodes.
    scenario.awaiting_repair = max(1, scenario.awaiting_repair)
    failed_node = replace(failed_node, node=replace(node, last_reboot=None))  # Already in `due`.
    admitted, trace = admit(NodeTrace(scenario, failed_node)), NodeTrace(scenario, failed_node)
    forecast = follow_node(trace)
    if forecast.by_consolidation:
        assumptions, action = tuple(trace.assumptions), forecast.summary
        return replace(
            repair, state="due", outcome=forecast.outcome, action=action, assumptions=assumptions
        )
    waits = []
    if symptom.due > now.at and forecast.outcome not in ("off", "unknown"):
        message = f"Karpenter gives this fault {length(symptom.wait)} to clear by itself."
        waits.append(Wait("toleration", message, symptom.due))
    if isinstance(admitted, Admitted) and not admitted.legacy and node.initialized:
        waits += _budget_waits(scenario, symptom.due)
    if forecast.outcome in _CAUSES:
        wait = _obstacle(scenario, forecast)
        if repair.is_dead and wait.cause != "unknown":
            wait = replace(wait, message=_consolidation(now, pool, failed_node) or wait.message)
        waits.append(wait)
    repair = replace(
        repair,
        state="waiting" if waits else "due",
        waits=tuple(waits),
        outcome=forecast.outcome,
        action=_ACTIONS.get(forecast.outcome),
        assumptions=tuple(trace.assumptions),
    )
    if forecast.outcome in _CAUSES:
        repair = replace(repair, state="unknown" if forecast.outcome == "unknown" else "blocked")
    if now.release.repair == "budgeted" and not now.legacy and not pool.auto_mode:
        change = f"{VETO}-" if node.vetoed else f"{VETO}=true --overwrite"
        command = f"kubectl annotate {shlex.quote(f'node/{node.name}')} {change}"
        repair = replace(repair, veto_command=command)
    return replace(repair, remedy=_remedy(trace, repair, symptom.wait))


def _consolidation(now: Scenario, pool: PoolView, failed_node: FailedNode) -> str | None:
    """A dead node that repair leaves alone still goes, if it is empty."""
    if failed_node.occupants:
        return None
    dead = Scenario(now.cluster, pool, at=now.at, fault=now.fault, failed=0, facts=now.facts)
    minutes = consolidation.deleted_after(NodeTrace(dead, failed_node))
    if minutes is None:
        return None
    return (
        "Repair leaves it alone, but it is empty, so consolidation may delete it from "
        f"{moment(dead.time(minutes))}, whatever the gate, hold or veto."
    )


def _is_surely_full(scenario: Scenario) -> bool:
    size = scenario.facts.reservation_size
    fills_reservation = scenario.reserved_only and size is not None and size <= scenario.held_slots
    return fills_reservation or capacity.spare_slots(scenario.pool.pool) == 0


def _remedy(trace: NodeTrace, repair: RepairStatus, minutes: float) -> Remedy | None:
    # A dump can name a node anything, and the command is meant to be pasted.
    if not _NODE_NAME.fullmatch(repair.node):
        return None
    if repair.outcome == "vetoed" and repair.veto_command:
        return _lifting(trace, repair.veto_command)
    match repair.outcome:
        case "blocked-breaker":
            advice = "Rule out a shared cause, then remove one broken node at a time."
        case "held":
            advice = "To keep the hold, remove the node by hand."
        case "blocked-capacity":
            advice = "Unless the pool can be given room, remove the node by hand."
        case _:
            return None
    risk, unbounded = room.slot_risk(trace, minutes)
    advice += " That stops its pods before a replacement exists."
    if unbounded:
        advice += f" {risk}"
    if blockers := _drain_blockers(trace, repair):
        advice += f" The drain will hang until you delete its pods of {listing(blockers, most=2)}."
    return Remedy(advice, f"kubectl delete node/{repair.node} --wait=false")


def _lifting(trace: NodeTrace, command: str) -> Remedy:
    failed_node = replace(trace.failed_node, node=replace(trace.failed_node.node, vetoed=False))
    outcome = follow_node(NodeTrace(trace.scenario, failed_node)).outcome
    advice = "Ask whoever set the veto, then lift it."
    if outcome in _NEXT_OBSTACLES:
        advice += f" That alone does not free it: {_NEXT_OBSTACLES[outcome]} comes next."
    elif outcome == "terminate-first":
        advice += f" Then {_ACTIONS[outcome]}"
    return Remedy(advice, command, removes_first=outcome == "terminate-first")


def _drain_blockers(trace: NodeTrace, repair: RepairStatus) -> list[str]:
    """Unlike a repair, a removal by hand has no deadline but the NodeClaim's own."""
    node, occupants = trace.failed_node.node, trace.failed_node.occupants
    if repair.is_dead or node.termination_grace_seconds is not None:
        return []
    return [short_name(it.view.key) for it in occupants if it.view.resists_eviction]


class _Overdue(Fault, frozen=True):
    """The pods that are on the node by now have not been evicted, so none is expected to leave."""

    @property
    def kills_node(self) -> bool:
        return False


class _Symptom(Struct, frozen=True):
    condition: Condition
    fault: Fault
    policy: Policy | None  # None when nothing repairs it.
    wait: int
    due: datetime  # Never in the past.
    tolerated_until: datetime | None

    @property
    def precedence(self) -> tuple[bool, datetime, bool, int]:
        if self.policy is None:
            return True, self.due, False, 0
        return False, self.due, self.policy.action == "reboot", self.policy.drain


def _symptoms(node: Node, now: Scenario) -> Iterator[_Symptom]:
    for condition in node.conditions:
        if watches(_telling_policies(now.cluster), condition.type, condition.status):
            found = _XID.search(condition.reason)
            xid = int(found[1]) if found else None
            fault = Fault(condition.type, condition.type, xid, condition.status, condition.reason)
            policy = fault.policy_among(now.policies)
            minutes = policy.wait if policy else 0
            wait = timedelta(minutes=minutes)
            # With no time on it, a fault may be overdue. No clock is ahead of the read.
            starts = [it for it in (condition.since, node.created, node.last_reboot) if it]
            due = min(max([*starts, now.at - wait]), now.at) + wait
            until = min(max(starts), now.at) + wait if condition.since else None
            yield _Symptom(condition, fault, policy, minutes, due, until)


def _budget_waits(scenario: Scenario, due: datetime) -> Iterator[Wait]:
    opens = scenario.opening(due) or due
    if opens > due:
        yield Wait("budget", "A budget freezes repair in this pool.", opens)
        return
    pool = scenario.pool
    left = budgets.remaining(pool.pool.budgets, UNHEALTHY, nodes=pool.members, at=opens)
    if left == 0:
        busy = count(scenario.busy_nodes, "node")
        yield Wait("budget", f"The allowance is used up by {busy} being removed or rebooted.")
    elif left is not None and left < scenario.awaiting_repair:
        yield Wait(
            "budget",
            f"{count(scenario.awaiting_repair, 'node')} need repair and {left} can go at a time, "
            "so this one may wait its turn.",
        )


def _obstacle(scenario: Scenario, forecast: NodeForecast) -> Wait:
    message = forecast.summary
    if forecast.outcome == "blocked-breaker":
        message = (
            f"{scenario.unhealthy} of the pool's {scenario.total} nodes are unhealthy. Above "
            f"{scenario.pool.breaker_tolerates}, Karpenter repairs none of them."
        )
    return Wait(_CAUSES[forecast.outcome], message)
