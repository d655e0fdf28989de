"""Joins a snapshot's pools, nodes and workloads into the view that every other rule reads."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.model import Budget, Node, Part, Pool, Snapshot, Workload
from poolwarden.inventory.service_keys import ServiceKeys
from poolwarden.karpenter.policies import Policies
from poolwarden.karpenter.releases import Release
from poolwarden.rules import breaker, budgets, capacity, pdbs, versions, workloads
from poolwarden.rules.capacity import Capacity
from poolwarden.rules.fit.occupancy import Occupancy
from poolwarden.rules.placement import Placement
from poolwarden.rules.redundancy import single_parts
from poolwarden.rules.workloads import WorkloadView

__all__ = ["ASSUMED_NODES", "ClusterView", "PoolView", "Resident", "WorkloadView", "assess"]

ASSUMED_NODES = 10


class Resident(Struct, frozen=True, gc=False):
    workload: WorkloadView
    why: str


class PoolView(Struct, frozen=True, kw_only=True):
    pool: Pool  # Its budgets are as the cluster's release reads them.
    written_budgets: tuple[Budget, ...] | None
    name: str
    capacity: Capacity
    capacity_reason: str
    constrained: bool
    accelerator: bool
    auto_mode: bool
    nodes: int | None  # None when the input shows no nodes at all.
    size: int  # What a percentage budget is taken of: counted, else `replicas`, else assumed.
    unhealthy_nodes: frozenset[str]  # By name: those that count towards the breaker.
    breaker_tolerates: int
    reservation_ids: tuple[str, ...]
    residents: tuple[Resident, ...]
    members: tuple[Node, ...] = ()
    shares_reservation: bool = False  # With another pool, which can take its spare slots.

    @property
    def unhealthy(self) -> int:
        return len(self.unhealthy_nodes)


class ClusterView(Struct, frozen=True, kw_only=True, dict=True):
    snapshot: Snapshot
    pools: dict[str, PoolView]  # The first of each name.
    workloads: dict[str, WorkloadView]  # Only those that run on some pool.
    # A folder that holds two clusters can define a name twice. These keep every definition.
    all_pools: tuple[PoolView, ...] = ()
    all_workloads: tuple[WorkloadView, ...] = ()

    @cached_property
    def keys(self) -> ServiceKeys:
        return ServiceKeys(self.snapshot.workloads)

    @cached_property
    def occupancy(self) -> Occupancy:
        return Occupancy(self.snapshot)


def assess(
    snapshot: Snapshot,
    *,
    assumed_nodes: int = ASSUMED_NODES,
    had_accelerators: Collection[str] = (),
    like: ClusterView | None = None,
) -> ClusterView:
    """`had_accelerators` names pools on which an earlier snapshot showed accelerator nodes.

    `like` changes no result. It saves placing every workload again when none can have moved.
    """
    members: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in snapshot.nodes:
        members[node.pool].append(node)
    residents: Sequence[Sequence[Resident]]
    if like and _what_settles(like.snapshot) == _what_settles(snapshot):
        residents, running = [view.residents for view in like.all_pools], like.all_workloads
    else:
        residents, running = _settle(snapshot)
    release, policies = versions.live_release(snapshot), versions.live_policies(snapshot)
    pools = tuple(
        _pool_view(
            pool,
            tuple(members[pool.name]) if snapshot.nodes else None,
            tuple(sorted(residents[position], key=lambda resident: resident.workload.key)),
            release=release,
            policies=policies,
            assumed_nodes=assumed_nodes,
            had_accelerators=pool.name in had_accelerators,
        )
        for position, pool in enumerate(snapshot.pools)
    )
    users = Counter(id_ for view in pools for id_ in view.reservation_ids)
    pools = tuple(
        replace(view, shares_reservation=any(users[id_] > 1 for id_ in view.reservation_ids))
        for view in pools
    )
    by_name: dict[str, PoolView] = {}
    for view in pools:
        by_name.setdefault(view.name, view)
    by_key: dict[str, WorkloadView] = {}
    for workload in running:
        by_key.setdefault(workload.key, workload)
    return ClusterView(
        snapshot=snapshot, pools=by_name, workloads=by_key, all_pools=pools, all_workloads=running
    )


def _what_settles(snapshot: Snapshot) -> tuple[object, ...]:
    pools = [replace(pool, budgets=None, limits={}) for pool in snapshot.pools]
    return pools, snapshot.nodes, snapshot.workloads, snapshot.pdbs


def _settle(snapshot: Snapshot) -> tuple[list[list[Resident]], tuple[WorkloadView, ...]]:
    """The residents of each pool, in the pools' order, and every workload that has a pool."""
    placement = Placement(snapshot.pools)
    pool_of_node: dict[str | None, str | None] = {node.name: node.pool for node in snapshot.nodes}
    positions: defaultdict[str | None, list[int]] = defaultdict(list)
    for position, pool in enumerate(snapshot.pools):
        positions[pool.name].append(position)
    residents: list[list[Resident]] = [[] for _ in snapshot.pools]
    running = []
    coverages = pdbs.coverage_of(snapshot.workloads, snapshot.pdbs)
    for workload, coverage in zip(snapshot.workloads, coverages, strict=True):
        # Later evidence is stronger and overwrites earlier.
        why = {i: text for name, text in _memories(workload) for i in positions[name]}
        for position, label in placement.pins(workload).items():
            why[position] = f"Its selectors ask for {label}, which this pool provides."
        places = [pool_of_node.get(pod.node) for pod in workload.pods]
        for name in dict.fromkeys(places):
            pods = places.count(name)
            for position in positions[name]:
                why[position] = f"{pods} of its pods {'runs' if pods == 1 else 'run'} here."
        if not why:
            continue
        names = tuple(sorted({snapshot.pools[position].name for position in why}))
        view = workloads.view_of(workload, names, coverage)
        parts_on: dict[str, list[Part]] = {}
        if len(workload.parts) > 1 and len(names) > 1:
            parts_on = _parts_by_pool(view, snapshot, placement, pool_of_node)
            single = single_parts(workload)
            weak = (name for name in names if any(part in single for part in parts_on[name]))
            view = replace(view, weak_pools=tuple(weak))
        running.append(view)
        for position, text in why.items():
            parts = parts_on.get(snapshot.pools[position].name, ())
            here = workloads.as_resident(view, parts) if parts else view
            residents[position].append(Resident(here, text))
    return residents, tuple(running)


def _parts_by_pool(
    view: WorkloadView,
    snapshot: Snapshot,
    placement: Placement,
    pool_of_node: dict[str | None, str | None],
) -> dict[str, list[Part]]:
    """A part that has no place may run on any of them, and any part where only memory has it."""
    workload = view.workload
    found: dict[str, list[Part]] = {name: [] for name in view.pools}
    for part in workload.parts:
        nodes = (pod.node for pod in workload.pods if pod.part == part.name and pod.node)
        places = {pool_of_node.get(node) for node in nodes}
        places.update(snapshot.pools[position].name for position in placement.pins(part))
        for name in found.keys() & (places or found.keys()):
            found[name].append(part)
    return found | {seen.pool: list(workload.parts) for seen in workload.remembered}


def _memories(workload: Workload) -> list[tuple[str, str]]:
    return [
        (seen.pool, f"Its pods were last seen here on {seen.last_seen.day} {seen.last_seen:%B %Y}.")
        for seen in workload.remembered
    ]


def _pool_view(
    pool: Pool,
    members: tuple[Node, ...] | None,
    residents: tuple[Resident, ...],
    *,
    release: Release,
    policies: Policies,
    assumed_nodes: int,
    had_accelerators: bool,
) -> PoolView:
    written_budgets = pool.budgets
    pool = budgets.pool_as_read(pool, release)
    kind, reason = capacity.classify(pool, (resident.workload.workload for resident in residents))
    if members is None:
        nodes, size = None, assumed_nodes if pool.replicas is None else pool.replicas
    else:
        nodes, size = len(members), len(budgets.counted_nodes(members))
    members = members or ()
    reservations = {node.reservation_id for node in members if node.capacity_type == "reserved"}
    if capacity.may_launch_reserved(pool):
        reservations.update(reservation.id for reservation in pool.reservations or ())
    return PoolView(
        pool=pool,
        written_budgets=written_budgets,
        name=pool.name,
        capacity=kind,
        capacity_reason=reason,
        constrained=capacity.is_constrained(pool, kind),
        accelerator=had_accelerators
        or any(node.accelerators for node in members)
        or capacity.names_accelerators(pool),
        auto_mode=pool.provider == "auto-mode",
        nodes=nodes,
        size=size,
        unhealthy_nodes=frozenset(it.name for it in members if breaker.is_unhealthy(it, policies)),
        breaker_tolerates=breaker.tolerates(size if nodes is None else nodes),
        reservation_ids=tuple(sorted(filter(None, reservations))),
        residents=residents,
        members=members,
    )
