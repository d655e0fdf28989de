"""What can be proposed across clusters, counted from the indexes."""

from collections import Counter, defaultdict
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts.actors import actor_of
from apps.fleet.models import Cluster, Pool, Workload
from apps.fleet.waves.selectors import all_waves, wave_named
from apps.reviews.models import Decision
from poolwarden.decisions.context import PLATFORM_TEAM

OPEN = Q(state__in=[Decision.State.IN_REVIEW, Decision.State.APPROVED])
SHOWN = 25


def choose(request: HttpRequest) -> HttpResponse:
    actor, clusters = actor_of(request), clusters_asked_for(request)
    pools = Pool.objects.filter(cluster__in=clusters, retired_at=None, auto_mode=False)
    if not actor.is_platform:
        pools = pools.filter(owner__in=actor.teams)
    workloads = Workload.objects.filter(cluster__in=clusters, owner__in=actor.teams)
    by_name = _pools_by_name(pools)
    by_key = _counted(workloads.exclude(single_replica=False), "workload", "key")
    decided = Decision.objects.filter(OPEN, cluster=OuterRef("pk"), kind=Decision.Kind.CLUSTER)
    page = Paginator(by_name, SHOWN)
    context = {
        "waves": [it.name for it in all_waves()],
        "wave": request.GET.get("wave", ""),
        "with_room": sum(it["with_room"] for it in by_name),
        "page": page.get_page(request.GET.get("page")),
        "workloads": by_key.order_by("-undecided", "subject")[:SHOWN],
        "shown": SHOWN,
        "clusters": clusters.aggregate(
            clusters=Count("pk"), undecided=Count("pk", filter=~Exists(decided))
        ),
        "may_decide_clusters": actor.is_platform or PLATFORM_TEAM in actor.teams,
    }
    return render(request, "reviews/across/choose.html", context)


def clusters_asked_for(request: HttpRequest) -> QuerySet[Cluster]:
    """The imported ones, of one wave if the address names it."""
    clusters = Cluster.objects.filter(archived_at=None).exclude(snapshot_digest="")
    if wave := request.GET.get("wave"):
        return clusters.filter(wave=wave_named(wave).name)
    return clusters


def is_decided(kind: str, name_field: str) -> Exists:
    revisions = Decision.objects.filter(
        OPEN, cluster=OuterRef("cluster"), kind=kind, subject=OuterRef(name_field)
    )
    return Exists(revisions)


def _pools_by_name(pools: QuerySet[Pool]) -> list[dict[str, Any]]:
    """The least decided first. One pass over the fleet's pools gives every count."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for it in _counted(pools, "pool", "name", "constrained"):
        own = {"full": it["clusters"]} if it["constrained"] else {"with_room": it["undecided"]}
        counts[it["subject"]].update(own, clusters=it["clusters"], undecided=it["undecided"])
    names = sorted(counts, key=lambda it: (-counts[it]["undecided"], -counts[it]["full"], it))
    return [{"subject": it, "full": 0, "with_room": 0, **counts[it]} for it in names]


def _counted(rows: QuerySet[Any], kind: str, name_field: str, *apart: str) -> QuerySet[Any]:
    counted: QuerySet[Any] = rows.values(*apart, subject=F(name_field)).annotate(
        clusters=Count("pk"), undecided=Count("pk", filter=~is_decided(kind, name_field))
    )
    return counted
