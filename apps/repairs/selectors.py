from collections.abc import Collection
from datetime import datetime

from django.db.models import Max, QuerySet

from apps.fleet.models import Cluster
from apps.repairs.models import LoggedRepair
from poolwarden.repairlog.model import Repair

_NAMES_PER_QUERY = 500


def repairs_of(
    cluster: Cluster, *, pool: str | None = None, since: datetime | None = None
) -> QuerySet[LoggedRepair]:
    """Newest first. `since` keeps those that opened from then on."""
    found = cluster.repairs.all()
    if pool is not None:
        found = found.filter(pool=pool)
    return found if since is None else found.filter(opened_at__gte=since)


def open_repairs(cluster: Cluster) -> QuerySet[LoggedRepair]:
    # Unordered, so that the index of endings serves it.
    return cluster.repairs.filter(ended_at=None).order_by()


def seen_at(cluster: Cluster, repair: Repair) -> datetime:
    """Until when the repair is known to have been as it is stored. Its figures take this."""
    changed_at = repair.trail.changed_at
    return max(changed_at, repair.trail.followed_until or cluster.workloads_read_at or changed_at)


def told_and_ended(cluster: Cluster, *, since: datetime) -> list[Repair]:
    found = cluster.repairs.filter(ended_at__gte=since, was_told=True).order_by("ended_at", "pk")
    return [it.repair for it in found]


def last_repairs_of(cluster: Cluster, nodes: Collection[str]) -> list[Repair]:
    names, found = sorted(nodes), []
    for start in range(0, len(names), _NAMES_PER_QUERY):
        named = cluster.repairs.filter(node__in=names[start : start + _NAMES_PER_QUERY])
        last = named.order_by().values("node").annotate(last=Max("pk")).values("last")
        found += [it.repair for it in LoggedRepair.objects.filter(pk__in=last).order_by()]
    return found
