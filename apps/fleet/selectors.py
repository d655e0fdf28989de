import threading
import zlib
from datetime import timedelta
from typing import NamedTuple

import msgspec
from cachetools import LRUCache
from django.conf import settings
from django.db.models import F, QuerySet

from apps.common.errors import Archived, Conflict, NotFound
from apps.fleet.models import AppliedOwnerRules, Cluster, ReservationUse, Snapshot
from poolwarden.decisions.context import ClusterContext
from poolwarden.inventory import model
from poolwarden.owners.rules import NO_SOURCES, AppliedRules, OwnerSources
from poolwarden.rules.cluster import ClusterView, assess

SOAK = timedelta(days=7)
_MEMORY_PER_BYTE_OF_JSON = 3.5


class _CachedView(NamedTuple):
    digest: str
    view: ClusterView
    size: float


# By cluster, so that each import takes the place of the one before.
cached_views: LRUCache[int, _CachedView] = LRUCache(
    settings.CACHE_BYTES, getsizeof=lambda kept: kept.size
)
# By digest, so clusters that have only the patterns share one.
_cached_owner_sources: LRUCache[str, OwnerSources] = LRUCache(32)
_views_lock = threading.Lock()


def cluster_named(name: str) -> Cluster:
    try:
        return Cluster.objects.select_related("repository").get(name=name)
    except Cluster.DoesNotExist:
        raise NotFound(f"There is no cluster named {name}.") from None


def locked(cluster: Cluster) -> Cluster:
    """The cluster as it is now. Signing, importing and planning an export take turns here."""
    return Cluster.objects.select_for_update(no_key=True).get(pk=cluster.pk)


def locked_for_change(cluster: Cluster) -> Cluster:
    cluster = locked(cluster)
    refuse_archived(cluster)
    return cluster


def refuse_archived(cluster: Cluster) -> None:
    if cluster.archived_at:
        raise Archived(f"{cluster.name} is archived. The platform team can restore it.")


def view_of(cluster: Cluster) -> ClusterView | None:
    if not cluster.snapshot_digest:
        return None
    with _views_lock:
        kept = cached_views.get(cluster.pk)
    if kept and kept.digest == cluster.snapshot_digest:
        return kept.view
    # Read together, since an import may have replaced the snapshot since the cluster was read.
    stored = Snapshot.objects.values_list("cluster__snapshot_digest", "content")
    digest, content = stored.get(cluster=cluster)
    text = zlib.decompress(content)
    view = assess(msgspec.json.decode(text, type=model.Snapshot))
    # One that is too large is kept alone: it is the dearest to decode again.
    size = min(len(text) * _MEMORY_PER_BYTE_OF_JSON, cached_views.maxsize)
    with _views_lock:
        cached_views[cluster.pk] = _CachedView(digest, view, size)
    return view


def owner_sources_of(cluster: Cluster) -> OwnerSources:
    if not cluster.owner_rules_digest:
        return NO_SOURCES
    with _views_lock:
        sources = _cached_owner_sources.get(cluster.owner_rules_digest)
    if sources is None:
        stored = AppliedOwnerRules.objects.values_list("cluster__owner_rules_digest", "content")
        digest, content = stored.get(cluster=cluster)
        sources = OwnerSources(msgspec.json.decode(zlib.decompress(content), type=AppliedRules))
        with _views_lock:
            _cached_owner_sources[digest] = sources
    return sources


def current_key(cluster: Cluster, key: str) -> str:
    """A link or a script may name an object that has since become part of a service."""
    view = view_of(cluster)
    return view.keys.current(key) if view else key


def context_of(cluster: Cluster) -> ClusterContext:
    view = view_of(cluster)
    if view is None:
        raise Conflict(f"Nothing is known about {cluster.name} yet. Import it first.")
    overrides = cluster.overrides.values_list("kind", "name", "team")
    accelerated = cluster.pools.filter(had_accelerators=True).values_list("name", flat=True)
    return ClusterContext(
        view=view,
        production=cluster.is_production,
        fresh=cluster.is_fresh,
        from_git=cluster.read_from_git,
        pods_read_at=cluster.workloads_read_at or cluster.read_at,
        workloads_ever_known=cluster.workloads_read_at is not None,
        owner_overrides={(kind, name): team for kind, name, team in overrides},
        owner_sources=owner_sources_of(cluster),
        past_accelerator_pools=frozenset(accelerated),
        reservation_users=reservation_users(cluster),
        soaked=has_soaked(),
    )


def has_soaked() -> bool:
    return soaked_clusters().exists()


def soaked_clusters() -> QuerySet[Cluster]:
    # Only the time that reads have covered counts, not the time since the last one.
    return Cluster.objects.filter(
        archived_at=None,
        environment=Cluster.Environment.NON_PRODUCTION,
        repair_live_since__lte=F("read_at") - SOAK,
    )


def reservation_users(cluster: Cluster) -> dict[str, tuple[str, ...]]:
    """The other clusters that use each of this one's reservations."""
    view = view_of(cluster)
    if view is None or not (own := reservations_in(view)):
        return {}
    uses = ReservationUse.objects.filter(reservation__in=own, cluster__archived_at=None)
    users: dict[str, tuple[str, ...]] = {}
    for name, reservation in sorted(uses.values_list("cluster__name", "reservation")):
        if name != cluster.name:
            users[reservation] = (*users.get(reservation, ()), name)
    return users


def reservations_in(view: ClusterView) -> list[str]:
    return sorted({id_ for pool in view.pools.values() for id_ in pool.reservation_ids})
