"""Stores a read of a cluster. The caller holds the cluster's lock and records the import."""

import hashlib
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.conf import settings
from msgspec.structs import replace

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.common.errors import Refused
from apps.fleet.models import Cluster, Pool, ReservationUse, Snapshot, Workload, is_recent
from apps.fleet.selectors import context_of, reservations_in, view_of
from apps.fleet.services.renamed_owners import move_overrides
from poolwarden.decisions.context import ClusterContext
from poolwarden.inventory import model
from poolwarden.inventory.carry_forward import remember
from poolwarden.inventory.service_parts import with_service_labels
from poolwarden.rollout.live import runs_budgeted_repair
from poolwarden.rules.versions import live_version

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,252}")


@dataclass(frozen=True, slots=True)
class Stored:
    snapshot: model.Snapshot
    changed: bool
    added_pools: list[str]
    retired_pools: list[str]
    # More has changed than nodes and workloads, which come and go all day.
    reconfigured: bool


def store_snapshot(
    *,
    actor: Actor,
    cluster: Cluster,
    snapshot: model.Snapshot,
    read_at: datetime,
    from_git: bool = False,
    replacing: bool = False,
) -> Stored:
    """`replacing` is for another cluster under this name, which inherits nothing."""
    snapshot = with_service_labels(snapshot, settings.SERVICE_LABELS)
    _check_names(snapshot)
    previous = view_of(cluster)
    if previous and cluster.read_at and read_at < cluster.read_at:
        raise Refused("A later import has already finished, so this one was not used.")
    if replacing:
        cluster.repair_live_since = cluster.workloads_read_at = None
    elif previous and cluster.read_at:
        pools_read = len(snapshot.pools)
        snapshot = remember(previous.snapshot, snapshot, previous_at=cluster.read_at, now=read_at)
        if len(snapshot.pools) > pools_read and not from_git:
            # A snapshot is as old as the pools that it keeps, or their holds would pass for live.
            read_at, from_git = cluster.read_at, cluster.read_from_git
    content = msgspec.json.encode(snapshot, order="deterministic")
    if b"\\u0000" in content:
        raise Refused("A name or label in the file holds a NUL character.")
    digest = hashlib.sha256(content).hexdigest()
    changed = digest != cluster.snapshot_digest
    if changed:
        packed = zlib.compress(content)
        Snapshot.objects.update_or_create(cluster=cluster, defaults={"content": packed})
    # Repair may have been off for all of a long gap, so the soak starts again after one.
    if not is_recent(cluster.read_at, at=read_at):
        cluster.repair_live_since = None
    cluster.snapshot_digest, cluster.read_at = digest, read_at
    cluster.read_from_git = from_git
    if snapshot.workloads_known:
        cluster.workloads_read_at = read_at
    cluster.karpenter = live_version(snapshot) or ""
    cluster.save()

    if changed and previous and (view := view_of(cluster)):
        move_overrides(cluster, previous, view)
    context = context_of(cluster)
    repairing = runs_budgeted_repair(context) and not from_git
    cluster.repair_live_since = (cluster.repair_live_since or read_at) if repairing else None
    cluster.save(update_fields=["repair_live_since"])

    before = set(previous.pools) if previous else set()
    retired = sorted(before - context.view.pools.keys())
    cluster.pools.filter(name__in=retired).update(retired_at=read_at)
    for name in retired:
        summary = f"The pool {name} is no longer in the cluster. Its history is kept."
        audit.record("pool.retired", summary, actor=actor, about=audit.About(cluster.name, name))
    if changed:
        index(cluster, context)
    added = sorted(context.view.pools.keys() - before)
    reconfigured = (
        replacing
        or previous is None
        or _configuration(previous.snapshot) != _configuration(snapshot)
    )
    return Stored(snapshot, changed, added, retired, reconfigured)


def _configuration(snapshot: model.Snapshot) -> tuple[object, ...]:
    return (
        [replace(pool, ready=None) for pool in snapshot.pools],
        snapshot.controller,
        snapshot.crd_accepts_unhealthy,
        snapshot.drain_webhook,
        snapshot.drain_scopes,
        snapshot.drain_always_on,
        snapshot.workloads_known,
    )


def index(cluster: Cluster, context: ClusterContext) -> None:
    """Brings the rows that lists are built from in line with the snapshot and the overrides."""
    view = context.view
    Pool.objects.bulk_create(
        [
            Pool(
                cluster=cluster,
                name=pool.name,
                owner=context.pool_owner(pool) or "",
                capacity=pool.capacity,
                constrained=pool.constrained,
                auto_mode=pool.auto_mode,
                had_accelerators=pool.name in context.past_accelerator_pools
                or any(node.accelerators for node in pool.members),
            )
            for pool in view.pools.values()
        ],
        update_conflicts=True,
        unique_fields=["cluster", "name"],
        update_fields=[
            *("owner", "capacity", "constrained", "auto_mode", "had_accelerators", "retired_at")
        ],
    )
    _index_workloads(cluster, context)
    cluster.reservation_uses.all().delete()
    ReservationUse.objects.bulk_create(
        ReservationUse(cluster=cluster, reservation=id_) for id_ in reservations_in(view)
    )


def _index_workloads(cluster: Cluster, context: ClusterContext) -> None:
    fields = ("key", "owner", "single_replica", "on_constrained_pool")
    wanted = {
        (
            workload.key,
            context.workload_owner(workload) or "",
            # The inbox asks about every row that may have one replica.
            workload.single_replica if context.needs_an_answer(workload) else False,
            any(context.view.pools[name].constrained for name in workload.pools),
        )
        for workload in context.view.workloads.values()
    }
    stored = {row[1:]: row[0] for row in cluster.workloads.values_list("pk", *fields)}
    Workload.objects.filter(pk__in=[pk for row, pk in stored.items() if row not in wanted]).delete()
    Workload.objects.bulk_create(
        Workload(cluster=cluster, **dict(zip(fields, row, strict=True)))
        for row in wanted - stored.keys()
    )


def _check_names(snapshot: model.Snapshot) -> None:
    named = [(pool.name, pool.source) for pool in snapshot.pools] + [
        (part, workload.source)
        for workload in snapshot.workloads
        for part in (workload.namespace or "default", workload.kind, workload.name)
    ]
    for name, source in named:
        if not _NAME.fullmatch(name):
            place = f" at line {source.line}" if source and source.line else ""
            raise Refused(
                f"The name {name[:80]!r}{place} is not one that Kubernetes accepts. Upload what "
                "kubectl printed, not a template."
            )
    for name, count in Counter(pool.name for pool in snapshot.pools).items():
        if count > 1:
            raise Refused(f"The file defines the pool {name} {count} times. Upload one cluster.")
