from collections.abc import Iterable

from django.db.models import Q, QuerySet

from apps.exports.models import Drift, Export, PullRequest, Watch
from apps.fleet.models import Cluster
from apps.reviews.models import Decision
from apps.reviews.selectors import in_force

_LARGE = ("diff", "bundle", "stored_outcomes")


def exports_of(cluster: Cluster) -> QuerySet[Export]:
    """Its own, and those of its wave."""
    return cluster.exports.select_related("job", "cluster").defer(*_LARGE)


def exports_of_wave(wave: str) -> QuerySet[Export]:
    return Export.objects.filter(wave=wave).select_related("job").defer(*_LARGE)


def open_pull_requests(cluster: Cluster) -> list[PullRequest]:
    """Oldest first. A bare branch is among them, with no `number` and no `url`."""
    still_open = cluster.pull_requests.filter(state=PullRequest.State.OPEN)
    return list(still_open.exclude(commit="").order_by("pk"))


def pull_requests_affecting(cluster: Cluster) -> list[PullRequest]:
    """Its open ones, and those of other clusters that change it through a shared file."""
    own = Q(pk__in=cluster.pull_requests.values("pk"))
    # As text, because SQLite cannot look into a JSON list.
    named = Q(affected_names__contains=f'"{cluster.name}"')
    return list(pushed_and_open().filter(own | named).order_by("pk"))


def pushed_and_open() -> QuerySet[PullRequest]:
    return PullRequest.objects.filter(state=PullRequest.State.OPEN).exclude(commit="")


def open_pull_requests_by_cluster(clusters: Iterable[Cluster]) -> dict[int, list[PullRequest]]:
    """The same for many clusters, with each pull request loaded once."""
    found: dict[int, list[PullRequest]] = {it.pk: [] for it in clusters}
    links = PullRequest.clusters.through.objects.filter(
        cluster__in=list(found), pullrequest__state=PullRequest.State.OPEN
    ).exclude(pullrequest__commit="")
    pairs = list(links.order_by("pullrequest").values_list("cluster", "pullrequest"))
    pulls = PullRequest.objects.in_bulk({pull for _, pull in pairs})
    for cluster, pull in pairs:
        if pull in pulls:
            found[cluster].append(pulls[pull])
    return found


def repository_drift(cluster: Cluster) -> list[tuple[Decision, str]]:
    """The merged decisions that the base branch no longer matches, each with the reason."""
    found = Drift.objects.filter(decision__in=in_force(cluster)).order_by("decision")
    return [(it.decision, it.reason) for it in found.select_related("decision__cluster")]


def watch_problem(cluster: Cluster) -> str:
    """Why the sweep cannot see the cluster's repositories just now, if it cannot."""
    return Watch.objects.filter(cluster=cluster).values_list("problem", flat=True).first() or ""
