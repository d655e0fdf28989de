"""This node fails at this time: then what?"""

import math
from collections import defaultdict
from datetime import UTC, datetime

from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.karpenter.policies import (
    ACCELERATOR_CONDITION,
    AGENT_XIDS,
    STATUS_CHECK_CONDITION,
    policy_for,
)
from poolwarden.rules import breaker
from poolwarden.rules.cluster import ClusterView, PoolView, WorkloadView
from poolwarden.rules.forecast import values
from poolwarden.rules.forecast.faults import parse_fault
from poolwarden.rules.forecast.impact import WORST_FIRST, detection_minutes
from poolwarden.rules.forecast.node_forecast import NodeForecast, follow_node
from poolwarden.rules.forecast.outages import outage_of
from poolwarden.rules.forecast.scenario import FailedNode, NodeTrace, Scenario
from poolwarden.rules.wording import count, length, listing, quoted

NO_FACTS = values.StatedFacts()
_BEST_TO_WORST: tuple[values.RepairOutcome, ...] = (
    "delete-empty",
    "replace-first",
    "reboot",
    "terminate-first",
    "legacy-delete",
    "unknown",
    "off",
    "held",
    "blocked-capacity",
    "blocked-breaker",
    "vetoed",
)


def predict(
    view: ClusterView,
    pool: str,
    *,
    at: datetime,
    fault: str,
    failed: int = 1,
    facts: values.StatedFacts = NO_FACTS,
    follow: str | None = None,
) -> values.Prediction:
    """Follows the node that fares worst, or the worst of those that run the workload `follow`.

    `at` is when the condition appears on `failed` nodes, on top of those already unhealthy.
    """
    if at.tzinfo is None:
        raise ValueError("The time of the fault needs a time zone.")
    if failed < 1:
        raise ValueError("At least one node has to fail.")
    chosen = _find_pool(view, pool)
    scenario = Scenario(
        view, chosen, at=at.astimezone(UTC), fault=parse_fault(fault), failed=failed, facts=facts
    )
    if failed > scenario.total:
        raise ValueError(
            f"{failed} nodes cannot fail in {quoted(pool)}, which has "
            f"{count(scenario.total, 'node')}."
        )
    follow = follow and view.keys.current(follow)
    followed = None if follow is None else _find_resident(chosen, follow)
    predictions = (
        predict_for(scenario, failed_node) for failed_node in scenario.candidates(followed)
    )
    return max(predictions, key=lambda prediction: _harm(prediction, follow))


def _find_pool(view: ClusterView, name: str) -> PoolView:
    matches = [pool for pool in view.all_pools if pool.name == name]
    if not matches:
        known = listing(sorted(view.pools), most=12) or "none"
        raise ValueError(f"There is no pool called {quoted(name)}. The input has {known}.")
    if len(matches) > 1:
        files = listing(match.pool.source.file for match in matches if match.pool.source)
        raise ValueError(
            f"The pool {quoted(name)} is defined more than once ({files}). Give the files of "
            "one cluster only."
        )
    return matches[0]


def _find_resident(pool: PoolView, key: str) -> WorkloadView:
    for resident in pool.residents:
        if resident.workload.key == key:
            return resident.workload
    known = listing(resident.workload.key for resident in pool.residents) or "no known workload"
    raise ValueError(f"{quoted(key)} does not run on {quoted(pool.name)}, which runs {known}.")


def _harm(prediction: values.Prediction, follow: str | None) -> tuple[float, ...]:
    outages = [outage for outage in prediction.outages if follow in (None, outage.workload)]
    down = [outage for outage in outages if outage.impact == "down"]
    return (
        _BEST_TO_WORST.index(prediction.outcome),
        len(down),
        sum(outage.last_replica for outage in outages),
        max(map(_longest, down or outages), default=0),
        len(outages),
    )


def _longest(outage: values.Outage) -> float:
    return math.inf if outage.max_minutes is None else outage.max_minutes


def predict_for(scenario: Scenario, failed_node: FailedNode) -> values.Prediction:
    trace = NodeTrace(scenario, failed_node)
    _build_scenario(trace)
    forecast = follow_node(trace)
    _tell_evictions(trace, forecast)
    outages = [outage_of(trace, forecast, occupant) for occupant in failed_node.occupants]
    outages.sort(key=lambda o: (WORST_FIRST.index(o.impact), -_longest(o), o.workload))
    idle, cost = _idle(scenario, forecast), scenario.facts.hourly_cost
    if (
        scenario.fault.kills_node
        and forecast.outcome != "unknown"
        and not forecast.by_consolidation
    ):
        trace.assume(f"EC2's own status checks keep passing. {_if_status_checks_fail(scenario)}")
    return values.Prediction(
        outcome=forecast.outcome,
        summary=_if_reported(scenario) + forecast.summary,
        repair_starts=scenario.time(forecast.repair.starts) if forecast.repair else None,
        drain_minutes=forecast.repair.bound if forecast.repair else None,
        timeline=tuple(sorted(trace.steps, key=lambda step: (step.at, step.latest or step.at))),
        outages=tuple(outages),
        idle_minutes=idle.as_range() if idle else None,
        idle_cost=idle.as_range(scale=cost / 60, digits=2) if idle and cost is not None else None,
        slot_risk=forecast.slot_risk,
        assumptions=tuple(trace.assumptions),
        node=failed_node.node.name if failed_node.real else None,
        by_consolidation=forecast.by_consolidation,
    )


def _if_reported(scenario: Scenario) -> str:
    xid = scenario.fault.xid
    if xid is None or xid in AGENT_XIDS:
        return ""
    return (
        f"EKS's monitoring agent sets no condition for XID {xid}, so nothing repairs it there. "
        "If another agent reports it: "
    )


def _if_status_checks_fail(scenario: Scenario) -> str:
    policy = policy_for(scenario.policies, STATUS_CHECK_CONDITION, "False")
    if policy and scenario.gates[NODE_REPAIR]:
        return (
            f"If they fail, the node is due for repair after about {length(policy.wait)}, and "
            "holds, vetoes and a full pool are expected to block that too."
        )
    return (
        "If they fail and Karpenter watches for interruptions, it removes the node sooner, "
        "outside any budget."
    )


def _build_scenario(trace: NodeTrace) -> None:
    scenario, failed_node = trace.scenario, trace.failed_node
    others = f" The same happens on {count(scenario.failed - 1, 'other node')}."
    others = others if scenario.failed > 1 else ""
    if scenario.fault.kills_node:
        trace.tell(-detection_minutes(trace), f"The machine dies and its pods stop.{others}")
        trace.tell(0, "Kubernetes marks the node NotReady and stops sending it traffic.")
    else:
        trace.tell(0, f"{scenario.fault.label}, and the node reports it.{others}")
        if not breaker.is_monitored(failed_node.node):
            trace.assume("A monitoring agent reports this fault. The input shows none on the node.")
    if scenario.fault.condition == ACCELERATOR_CONDITION and not scenario.pool.accelerator:
        trace.assume("The node has an accelerator, although the input shows none in this pool.")
    if not scenario.pool.nodes:
        trace.assume(f"The pool has {count(scenario.total, 'node')}; the input shows none.")
    if failed_node.occupants and not any(
        pod.node == failed_node.node.name for pod in failed_node.occupants[0].view.workload.pods
    ):
        trace.assume("Each workload listed has a pod on this node; the input does not show it.")


def _tell_evictions(trace: NodeTrace, forecast: NodeForecast) -> None:
    if not trace.scenario.fault.kills_node:
        return
    leaving = defaultdict(list)
    for occupant in trace.failed_node.occupants:
        if occupant.tolerated_minutes < (forecast.repair.starts if forecast.repair else math.inf):
            stuck = occupant.leaves_dead_node_after == math.inf
            leaving[occupant.tolerated_minutes, stuck].append(occupant.view.key)
    for (minutes, stuck), keys in leaving.items():
        result = "; a pod with a fixed name is stuck until the node is removed" if stuck else ""
        trace.tell(minutes, f"Kubernetes evicts the pods of {listing(keys, most=3)}{result}.")


def _idle(scenario: Scenario, forecast: NodeForecast) -> values.Minutes | None:
    """How long a reserved or fixed slot is paid for with no healthy machine in it."""
    if scenario.pool.capacity not in ("reserved", "static") or forecast.outcome == "unknown":
        return None
    return forecast.repair.restored if forecast.repair else values.Minutes(0, math.inf)
