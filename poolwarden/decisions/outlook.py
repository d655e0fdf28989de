"""What a fault would do to a service once a decision is in force."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import usual_budget
from poolwarden.decisions.proposed import as_proposed
from poolwarden.decisions.terms import ClusterTerms, PoolChoices, PoolTerms, Terms, WorkloadTerms
from poolwarden.inventory.model import (
    DisruptionBudget,
    Node,
    Requirement,
    Snapshot,
    Toleration,
    Workload,
)
from poolwarden.karpenter import gates, releases
from poolwarden.rules import versions
from poolwarden.rules.cluster import ClusterView, PoolView, assess
from poolwarden.rules.forecast.values import Prediction, StatedFacts
from poolwarden.rules.protected import FAILOVER_TAINTS
from poolwarden.rules.redundancy import with_second_replicas
from poolwarden.rules.whatif import predict


@dataclass(frozen=True, slots=True)
class ProjectedCluster:
    """A cluster as it would be, ready to be asked about faults in one pool."""

    view: ClusterView
    pool: str
    facts: StatedFacts
    assumptions: tuple[str, ...] = ()

    def predict(
        self, fault: str, *, at: datetime, failed: int = 1, follow: str | None = None
    ) -> Prediction:
        found = predict(
            self.view, self.pool, at=at, fault=fault, failed=failed, facts=self.facts, follow=follow
        )
        return replace(found, assumptions=(*self.assumptions, *found.assumptions))


def as_it_runs(context: ClusterContext, approvals: Approvals, pool: str) -> ProjectedCluster:
    approved = approvals.pools.get(pool)
    terms = approved.terms if approved else _undecided(context.view.pools[pool])
    return ProjectedCluster(
        context.view, pool, _stated(terms, approvals.workloads, approvals.cluster)
    )


def as_decided(
    context: ClusterContext,
    approvals: Approvals,
    subject: str,
    terms: Terms,
    *,
    mended: bool = False,
) -> ProjectedCluster:
    """With `terms` applied. Other workloads stay as they are: a signature is not yet a replica.

    `mended` leaves today's faults out, so that the one asked about is the pool's only one.
    """
    pool = context.view.pools[pool_in_focus(context, subject, terms)]
    pool_terms, about_pool = _assumed_terms(pool, approvals)
    snapshot = context.view.snapshot
    version = versions.live_version(snapshot)
    if not releases.has_budgeted_repair(version):
        version = releases.ASSUMED.name
    about_repair = f"Repair is on for the cluster, with Karpenter {version}."
    cluster, repair, workloads = approvals.cluster, "on", dict(approvals.workloads)
    match terms:
        case PoolTerms():
            pool_terms, assumptions = terms, [about_repair]
        case WorkloadTerms():
            workloads[subject], assumptions = terms, [about_pool, about_repair]
            snapshot = _protected(snapshot, subject, terms)
        case ClusterTerms():
            cluster, repair, assumptions = terms, terms.choices.repair, [about_pool]
    consented = pool_terms.choices.consents if repair == "on" else {}
    if gates.TERMINATE_FIRST_REPAIR in consented:
        assumptions.append("Every other full pool consents too, or is held.")
    if mended and pool.unhealthy:
        snapshot = _mended(snapshot, pool)
        assumptions.append("The pool's nodes that are unhealthy today have been repaired by then.")

    snapshot = versions.with_controller(
        replace(
            snapshot,
            pools=tuple(
                as_proposed(it, pool_terms) if it.name == pool.name else it for it in snapshot.pools
            ),
        ),
        version=version,
        gates={
            gates.NODE_REPAIR: repair != "off",
            gates.LEGACY_REPAIR: repair == "legacy",
            **{gate: gate in consented for gate in gates.REPAIR_GATES},
        },
    )
    # A signature outlasts whatever room other nodes and pools have today.
    facts = replace(_stated(pool_terms, workloads, cluster), counts_on_room=False)
    if gates.TERMINATE_FIRST_REPAIR in consented:
        facts = replace(facts, counts_on_free_slots=False)
    if terms.option_key == "graceful-drain":
        facts = replace(facts, graceful_drain=frozenset([subject]))
    view = assess(snapshot, had_accelerators=context.past_accelerator_pools, like=context.view)
    return ProjectedCluster(view, pool.name, facts, tuple(assumptions))


def pool_in_focus(context: ClusterContext, subject: str, terms: Terms) -> str:
    """The pool where the decision matters most."""
    pools = context.view.pools
    match terms:
        case PoolTerms():
            return subject
        case WorkloadTerms():
            view = context.view.workloads[subject]
            return max(view.weak_pools or view.pools, key=lambda it: pools[it].constrained)
        case ClusterTerms():
            return max(pools.values(), key=lambda it: (not it.auto_mode, len(it.residents))).name


def _assumed_terms(pool: PoolView, approvals: Approvals) -> tuple[PoolTerms, str]:
    if approved := approvals.pools.get(pool.name):
        return approved.terms, f"The approved decision for the pool {pool.name} is in force."
    how = "removing a broken node first" if pool.constrained else "one node at a time"
    return _undecided(pool), f"The pool {pool.name} has no decision yet. It is repaired, {how}."


def _undecided(pool: PoolView) -> PoolTerms:
    return PoolTerms(
        choices=PoolChoices(
            unhealthy_budget=usual_budget(pool),
            when_full="terminate-first" if pool.constrained else None,
        )
    )


def _stated(
    pool: PoolTerms, workloads: Mapping[str, WorkloadTerms], cluster: ClusterTerms | None
) -> StatedFacts:
    return StatedFacts(
        reservation_size=pool.facts.reservation_size,
        reservation_exclusive=pool.facts.reservation_exclusive,
        hourly_cost=pool.facts.hourly_cost,
        relaunch_minutes=pool.facts.relaunch_minutes,
        reboot_permission=cluster.facts.reboot_permission if cluster else None,
        startup_minutes={
            key: terms.facts.startup_minutes
            for key, terms in workloads.items()
            if terms.facts.startup_minutes is not None
        },
    )


def _mended(snapshot: Snapshot, pool: PoolView) -> Snapshot:
    def healthy(node: Node) -> Node:
        conditions = tuple(replace(it, status="True", reason="") for it in node.conditions)
        vetoed = pool.pool.veto_in_template  # A veto on the node alone goes with the node.
        return replace(node, conditions=conditions, initialized=True, vetoed=vetoed)

    nodes = (healthy(it) if it.name in pool.unhealthy_nodes else it for it in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))


def _protected(snapshot: Snapshot, key: str, terms: WorkloadTerms) -> Snapshot:
    workload = next(it for it in snapshot.workloads if it.key == key)
    changed, pdbs = _with_failover(workload, terms.choices.failover_seconds), snapshot.pdbs
    if terms.choices.protection == "add-replica":
        changed = with_second_replicas(changed)
    elif terms.choices.protection == "pdb":
        selector = tuple(
            Requirement(key=label, operator="In", values=(value,))
            for label, value in workload.pod_labels.items()
        )
        new = DisruptionBudget(
            namespace=workload.namespace, name=workload.name, selector=selector, max_unavailable="1"
        )
        pdbs = (*(it for it in pdbs if (it.namespace, it.name) != (new.namespace, new.name)), new)
    workloads = tuple(changed if it is workload else it for it in snapshot.workloads)
    return replace(snapshot, workloads=workloads, pdbs=pdbs)


def _with_failover(workload: Workload, seconds: int | None) -> Workload:
    if seconds is None:
        return workload
    kept = (it for it in workload.tolerations if it.key not in FAILOVER_TAINTS)
    added = (
        Toleration(key=key, operator="Exists", effect="NoExecute", seconds=seconds)
        for key in FAILOVER_TAINTS
    )
    return replace(workload, tolerations=(*kept, *added))
