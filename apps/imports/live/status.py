"""What the latest read says of a cluster's signed decisions and its broken nodes."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
from django.db.models import Max

from apps.exports.progress import progress_of, rollout_of
from apps.exports.selectors import repository_drift, watch_problem
from apps.fleet.models import Cluster
from apps.fleet.selectors import SOAK, soaked_clusters
from apps.imports.live.connections import connection_of
from apps.imports.models import Connection
from apps.repairs.records import Record, soak_weeks
from apps.reviews.models import Decision
from apps.reviews.selectors import absence_of, has_subject, in_force, lost_limit_of
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import Gate, live_without_consent
from poolwarden.inventory.live import BlockedEvent
from poolwarden.karpenter.gates import EXPORTED_GATES, NODE_REPAIR
from poolwarden.karpenter.releases import release_of
from poolwarden.rollout.live import takes_effect, unchecked_gates, unseen_gates
from poolwarden.rollout.next_steps import DecisionProgress
from poolwarden.rules.forecast.values import StatedFacts
from poolwarden.rules.repairs import RepairStatus, repairs
from poolwarden.rules.versions import live_gates, live_version

_EVENTS_SHOWN = 4
_BLOCKERS_FIRST = ("blocked", "unknown", "waiting", "due", "in-progress")


@dataclass(frozen=True, slots=True)
class Drift:
    decision: Decision
    where: str  # "cluster" or "repository"
    reason: str


@dataclass(frozen=True, slots=True)
class DecisionStatus:
    decision: Decision
    progress: DecisionProgress


@dataclass(frozen=True, slots=True)
class Soak:
    since: datetime
    counted: timedelta  # Up to the latest read, never up to now.
    needed_days: int = SOAK.days

    @property
    def days(self) -> int:
        return self.counted.days

    @property
    def done(self) -> bool:
        return self.counted >= SOAK

    @property
    def ends(self) -> datetime:
        return self.since + SOAK


@dataclass(frozen=True, slots=True)
class BrokenNode:
    repair: RepairStatus
    events: list[BlockedEvent]  # Its own, then its pool's.


@dataclass(frozen=True, slots=True)
class Watch:
    cluster: Cluster
    connection: Connection | None
    decisions: list[DecisionStatus] = field(default_factory=list)
    drift: list[Drift] = field(default_factory=list)
    repository_problem: str = ""
    unknowns: list[str] = field(default_factory=list)
    gates_to_close: list[Gate] = field(default_factory=list)
    soak: Soak | None = None
    fleet_has_soaked: bool = False
    soak_repairs: Record | None = None
    nodes: list[BrokenNode] | None = None  # None when the read shows no nodes at all.
    events_known: bool = False


def watch_of(cluster: Cluster) -> Watch:
    connection = connection_of(cluster)
    if cluster.read_at is None:
        return Watch(cluster, connection)
    rollout = rollout_of(cluster)
    context, approvals = rollout.context, rollout.approvals
    decisions = list(in_force(cluster).order_by("kind", "subject"))
    decisions.sort(key=lambda it: it.is_live)
    since = cluster.repair_live_since
    events = msgspec.convert(connection and connection.events, list[BlockedEvent] | None)
    return Watch(
        cluster,
        connection,
        decisions=[DecisionStatus(it, progress_of(rollout, it)) for it in decisions],
        drift=[
            *cluster_drift(cluster, context, decisions),
            *(Drift(it, "repository", reason) for it, reason in repository_drift(cluster)),
        ],
        repository_problem=watch_problem(cluster),
        unknowns=[*unchecked_gates(context, rollout.gates), *unknowns_of(context)],
        gates_to_close=live_without_consent(context, rollout.gates),
        soak=Soak(since, cluster.read_at - since) if since else None,
        fleet_has_soaked=context.soaked,
        soak_repairs=_soak_repairs(cluster, context),
        nodes=_broken_nodes(context, approvals, cluster.read_at, events or []),
        events_known=events is not None,
    )


def _soak_repairs(cluster: Cluster, context: ClusterContext) -> Record | None:
    """Its own week. For production, until it repairs, the weeks that allow it to."""
    since = cluster.repair_live_since
    if not cluster.is_production:
        return soak_weeks({cluster.pk: since}).together() if since else None
    if since or not context.soaked:
        return None
    starts = soaked_clusters().values_list("pk", "repair_live_since")
    return soak_weeks({pk: start for pk, start in starts if start}).together()


def unknowns_of(context: ClusterContext) -> list[str]:
    """Where the latest read could be hiding drift, or a gate that is on without consent."""
    found = [*context.unread, *unseen_gates(context, EXPORTED_GATES)]
    snapshot = context.view.snapshot
    if live_gates(snapshot)[NODE_REPAIR] and release_of(live_version(snapshot)) is None:
        found.append(
            "Repair is on, and the latest read does not show Karpenter's version. Before 1.15 "
            "repair ignores budgets and holds, and from 1.16 it ignores those without reasons."
        )
    if not snapshot.workloads_known:
        found.append("The latest read does not show every workload, or what protects it.")
    return found


def cluster_drift(
    cluster: Cluster, context: ClusterContext, current: list[Decision]
) -> list[Drift]:
    drift = [
        Drift(it, "cluster", reason) for it in current if (reason := _drift_in_force(context, it))
    ]
    # A decision that has lapsed stays here until another is approved, or its subject is gone.
    once_approved = cluster.decisions.exclude(approved_at=None)
    last = once_approved.order_by().values("kind", "subject").annotate(last=Max("pk"))
    lapsed = cluster.decisions.filter(pk__in=last.values("last")).exclude(first_seen_live_at=None)
    return drift + [
        Drift(it, "cluster", " ".join(reasons))
        for it in lapsed.exclude(pk__in=[it.pk for it in current]).order_by("pk")
        if has_subject(context, it.kind, it.subject) and (reasons := _lapsed_drift(context, it))
    ]


def _drift_in_force(context: ClusterContext, decision: Decision) -> str | None:
    if decision.has_drifted:
        return "It was seen live, and the cluster no longer shows it."
    return lost_limit_of(decision, context)


def _lapsed_drift(context: ClusterContext, decision: Decision) -> list[str]:
    # A change to something that was never signed makes a decision stale.
    reasons = decision.state_reasons if decision.state == Decision.State.STALE else []
    # Only a decision whose subject is there is looked at.
    reasons = [it for it in reasons if it != absence_of(decision.kind)]
    terms = decision.terms
    if terms.holds and not takes_effect(context, decision.subject, terms, was_live=True):
        return ["Its signed hold is gone, and only a new decision can lift one.", *reasons]
    return reasons


def _broken_nodes(
    context: ClusterContext, approvals: Approvals, at: datetime, events: list[BlockedEvent]
) -> list[BrokenNode] | None:
    if not context.view.snapshot.nodes:
        return None
    may_reboot = approvals.cluster.facts.reboot_permission if approvals.cluster else None
    facts = {name: StatedFacts(reboot_permission=may_reboot) for name in context.view.pools}
    for name, approved in approvals.pools.items():
        facts[name] = StatedFacts(
            reservation_size=approved.terms.facts.reservation_size,
            reservation_exclusive=approved.terms.facts.reservation_exclusive,
            reboot_permission=may_reboot,
        )
    about = defaultdict(list)
    for event in events:
        about[event.kind, event.name].append(event)
    found = repairs(context.view, at=at, facts=facts)
    return [
        BrokenNode(it, (about["Node", it.node] + about["NodePool", it.pool])[:_EVENTS_SHOWN])
        for it in sorted(found, key=lambda it: _BLOCKERS_FIRST.index(it.state))
    ]
