"""Carries forward what an earlier read showed and a later one cannot deny."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from poolwarden.inventory import identity
from poolwarden.inventory.kinds import CONTROLLER_LIST_PATHS
from poolwarden.inventory.model import Controller, Pool, Sample, Sighting, Snapshot, Workload
from poolwarden.inventory.objects.coverage import LIST_PATHS, some
from poolwarden.inventory.samples import newest
from poolwarden.inventory.service_keys import ServiceKeys

SIGHTINGS_LAST = timedelta(days=30)
# Counted back from the newest sample and not from now, so that the same read stores the same.
SAMPLES_LAST = timedelta(days=90)


def remember(
    previous: Snapshot, current: Snapshot, *, previous_at: datetime, now: datetime
) -> Snapshot:
    """`current`, keeping the pools and workloads that a partial read merely left out."""
    pools = {pool.name: pool for pool in previous.pools}
    kept_pools = {
        pool.name: _with_reservations(pool, pools.get(pool.name)) for pool in current.pools
    }
    if signs := tuple(_signs_of_omission(previous, current)):
        current = replace(current, workloads_known=False, gaps=(*signs, *current.gaps))
    gaps = current.gaps
    if not current.workloads_known and (missing := sorted(pools.keys() - kept_pools.keys())):
        kept_pools.update({name: pools[name] for name in missing})
        gaps += (f"Kept from an earlier import, since this one is partial: {', '.join(missing)}.",)
    workloads = _workloads(previous, current, previous_at, now)
    if current.workloads_known:
        unlisted = workloads.keys() - {workload.key for workload in current.workloads}
        gaps += tuple(map(_kept_gap, sorted({workloads[key].kind for key in unlisted})))
    if "HorizontalPodAutoscaler" not in current.kinds and _keep_autoscalers(previous, workloads):
        gaps += (_kept_gap("HorizontalPodAutoscaler"),)
    launches = {
        name: _gathered(previous.launches.get(name, ()), current.launches.get(name, ()))
        for name in sorted(kept_pools)
    }
    return replace(
        current,
        launches=current.launches | {name: it for name, it in launches.items() if it},
        pools=tuple(kept_pools[name] for name in sorted(kept_pools)),
        workloads=tuple(workloads[key] for key in sorted(workloads)),
        controller=_controller(previous.controller, current.controller),
        identity=identity.remembered(previous.identity, current.identity),
        gaps=gaps,
    )


def _signs_of_omission(previous: Snapshot, current: Snapshot) -> Iterator[str]:
    """What shows, only beside an earlier read, that a dump which looks whole may not be."""
    if not current.workloads_known:
        return
    named = {node.pool for node in current.nodes if not node.deleting}
    gone = {pool.name for pool in previous.pools} - {pool.name for pool in current.pools}
    if left_out := gone & named:
        yield f"The input leaves out pools that still have nodes ({some(left_out)})."
    vanished = {it.namespace for it in previous.workloads}
    vanished -= {it.namespace for it in current.workloads}
    if vanished and "Namespace" not in current.kinds:
        yield (
            f"The input has no workloads in {some(vanished)} and no Namespaces to show that they "
            "are gone. Run kubectl with `-A`, and include `namespaces`."
        )


def _kept_gap(kind: str) -> str:
    return (
        f"{kind}s are kept from an earlier import, since this one has none. If they are gone, "
        f"append `kubectl get --raw {(LIST_PATHS | CONTROLLER_LIST_PATHS)[kind]}` to show it."
    )


def _controller(earlier: Controller | None, current: Controller | None) -> Controller | None:
    """Until a rollout ends, the older version may run, and a gate that was on may still be."""
    if not (earlier and current and current.rolling_out):
        return current
    still_on = {gate: True for gate, on in earlier.gates.items() if on}
    versions = filter(None, (earlier.version, current.version))
    older = min(versions, key=lambda it: [int(part) for part in it.split(".")], default=None)
    return replace(current, version=current.version and older, gates=current.gates | still_on)


def _with_reservations(pool: Pool, earlier: Pool | None) -> Pool:
    if pool.reservations is None and earlier and earlier.node_class == pool.node_class:
        return replace(pool, reservations=earlier.reservations)
    return pool


def _workloads(
    previous: Snapshot, current: Snapshot, previous_at: datetime, now: datetime
) -> dict[str, Workload]:
    workloads = {workload.key: workload for workload in current.workloads}
    pool_then = {node.name: node.pool for node in previous.nodes}
    pool_now = {node.name: node.pool for node in current.nodes}
    keys = ServiceKeys(current.workloads)
    for earlier in previous.workloads:
        key = keys.successor(earlier)
        workload = workloads.get(key)
        if workload is None and _is_gone(earlier, current):
            continue
        if workload is None:
            workload = replace(earlier, pods=())
        elif earlier.source and not workload.source and key == earlier.key:
            workload = _with_controller(workload, earlier, current)
        elif workload.owner is None and "Namespace" not in current.kinds:
            workload = replace(workload, owner=earlier.owner, inherits_owner=earlier.inherits_owner)
        remembered = earlier.remembered + workload.remembered
        seen = {sighting.pool: sighting.last_seen for sighting in remembered}
        seen |= dict.fromkeys(_pools_of(earlier, pool_then), previous_at)
        still_there = _pools_of(workload, pool_now)
        sightings = tuple(
            Sighting(pool=pool, last_seen=at)
            for pool, at in sorted(seen.items())
            # Only a whole read can show that a workload has stayed away.
            if pool not in still_there
            and not (current.workloads_known and now - at > SIGHTINGS_LAST)
        )
        # Under another key, its samples belong to no part of the service that it has become.
        starts = _gathered(earlier.starts if key == earlier.key else (), workload.starts)
        workloads[key] = replace(workload, remembered=sightings, starts=starts)
    return workloads


def _gathered(earlier: tuple[Sample, ...], current: tuple[Sample, ...]) -> tuple[Sample, ...]:
    """A pod or a node counts once, as it was first seen: a later flap can only stretch its time."""
    if not earlier or earlier == current:
        return current
    samples = newest((*earlier, *current))
    since, in_view = samples[-1].at - SAMPLES_LAST, {(it.name, it.at) for it in current}
    return tuple(it for it in samples if it.at >= since or (it.name, it.at) in in_view)


def _is_gone(earlier: Workload, current: Snapshot) -> bool:
    # Pods give most workloads away even when their kind is left out. An idle one has none.
    idle = earlier.failure == "rerun" or not earlier.pods
    unasked = earlier.kind in CONTROLLER_LIST_PATHS and earlier.kind not in current.kinds
    return current.workloads_known and not (idle and unasked)


def _with_controller(workload: Workload, earlier: Workload, current: Snapshot) -> Workload:
    """Its pods were read and its controller was not, so only the earlier read knows its owner."""
    # An old count may stand only in a partial read, which opens no gate.
    keeps_count = workload.replicas is None and not current.workloads_known
    return replace(
        workload,
        owner=earlier.owner or workload.owner,
        inherits_owner=(earlier if earlier.owner else workload).inherits_owner,
        catalog_id=earlier.catalog_id,
        replicas=earlier.replicas if keeps_count else workload.replicas,
        strategy=earlier.strategy,
        drain_opt_in=earlier.drain_opt_in,
        source=earlier.source,
    )


def _keep_autoscalers(previous: Snapshot, workloads: dict[str, Workload]) -> bool:
    """Only where forgetting one would make a workload look safer than it was."""
    kept = False
    for earlier in previous.workloads:
        scaler, workload = earlier.autoscaler, workloads.get(earlier.key)
        if workload and workload.autoscaler:  # KEDA's ScaledObject is in this input, and is newer.
            continue
        if scaler and workload and (scaler.min_replicas or 0) < (workload.replicas or 0):
            workloads[earlier.key] = replace(workload, autoscaler=scaler)
            kept = True
    return kept


def _pools_of(workload: Workload, pool_of_node: dict[str, str | None]) -> set[str]:
    return {pool for pod in workload.pods if (pool := pool_of_node.get(pod.node or ""))}
