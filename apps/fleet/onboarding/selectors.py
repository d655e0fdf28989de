from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import QuerySet, prefetch_related_objects
from django.urls import reverse

from apps.common.errors import NotFound
from apps.fleet.models import REPOSITORY_FIELDS, Cluster, Wave
from apps.fleet.waves.selectors import all_waves, default_wave
from apps.repositories.models import Discovery, Repository
from apps.repositories.services import PATH_FIELDS
from apps.repositories.sharing import same_access
from poolwarden.rules.wording import listing
from poolwarden.sources.files import folders_above
from poolwarden.sources.found_clusters import (
    DEV,
    PRODUCTION,
    STAGING,
    FoundCluster,
    clusters_in,
    tier_of,
)

# Those that adding clusters creates when they are asked for, in order.
USUAL_WAVES = (DEV, Cluster.Environment.NON_PRODUCTION.value, STAGING, PRODUCTION)


@dataclass(frozen=True, slots=True)
class Use:
    cluster: Cluster
    field: str
    repository: Repository


@dataclass(frozen=True, slots=True)
class Suggestion:
    found: FoundCluster
    environment: str
    wave: str
    added_as: str | None
    # For new manifests, if a person confirms it: without the Prometheus Operator's CRDs, alert
    # rules would stop the folder's sync.
    own_folder: str

    @property
    def is_ready(self) -> bool:
        return bool(self.found.name and self.found.pools_path) and not self.added_as

    @property
    def entry(self) -> dict[str, Any]:
        """As `add_clusters` takes it."""
        found = {name: getattr(self.found, name) for name in ("name", *PATH_FIELDS, "chart_values")}
        return {"environment": self.environment, "wave": self.wave, **found}


@dataclass
class ConnectedRepository:
    """A branch of a repository. Each cluster there has a row of its own, for its paths."""

    # The row that was connected for the fleet, or else the first cluster's.
    settings: Repository
    uses: list[Use] = field(default_factory=list)

    def get_absolute_url(self) -> str:
        return reverse("repository", args=[self.settings.pk])

    @property
    def clusters(self) -> list[str]:
        return _names(self.uses)

    @property
    def archived_clusters(self) -> list[str]:
        return sorted({it.cluster.name for it in self.uses if it.cluster.archived_at})

    @property
    def obstacle_to_disconnecting(self) -> str | None:
        if self.clusters:
            return f"It is used by {listing(self.clusters, most=8)}."
        if not self.settings.is_for_fleet:
            return "Only archived clusters use it, and they keep their settings."
        return None

    @cached_property
    def sharing(self) -> list[Use]:
        return [it for it in self.uses if same_access(it.repository, self.settings)]

    @property
    def with_own_credentials(self) -> list[str]:
        sharing = {it.repository.pk for it in self.sharing}
        return _names([it for it in self.uses if it.repository.pk not in sharing])

    @cached_property
    def search(self) -> Discovery | None:
        return self.settings.discoveries.select_related("job", "repository").first()

    @cached_property
    def suggestions(self) -> list[Suggestion]:
        if self.search is None or not self.search.commit:
            return []
        waves = all_waves()
        taken = {name.lower(): name for name in Cluster.objects.values_list("name", flat=True)}
        by_paths = {_paths(it.repository): it.cluster.name for it in self.uses}
        suggestions = []
        clusters = clusters_in(self.search.found)
        applied = {it.path for it in self.search.found.manifests}
        for found, own in zip(clusters, _own_folders(clusters, applied), strict=True):
            # It may have been added under another name.
            same_paths = by_paths.get(_paths(found)) if found.pools_path else None
            added_as = taken.get(found.name.lower()) or same_paths
            wave = _suggested_wave(found.tier, waves)
            suggestions.append(Suggestion(found, _environment(found.tier), wave, added_as, own))
        return suggestions


def connected_repositories() -> list[ConnectedRepository]:
    return sorted(_grouped(Repository.objects.all()), key=lambda it: it.settings.key)


def repository_numbered(pk: int) -> ConnectedRepository:
    """The number of any of its rows will do, so a link outlives the cluster that came first."""
    row = Repository.objects.filter(pk=pk).first()
    if row is None:
        raise NotFound(f"There is no repository {pk}.")
    return _grouped(Repository.objects.filter(location=row.location, branch=row.branch))[0]


def wave_choices() -> list[str]:
    names = [it.name for it in all_waves()]
    return list(USUAL_WAVES) if set(names) <= set(USUAL_WAVES) else names


def _grouped(rows: QuerySet[Repository]) -> list[ConnectedRepository]:
    clusters = Cluster.objects.only("name", "archived_at", *REPOSITORY_FIELDS.values())
    holders = {
        pk: (cluster, name)
        for cluster in clusters.exclude(repository=None)
        for name in REPOSITORY_FIELDS.values()
        if (pk := getattr(cluster, f"{name}_id"))
    }

    def precedence(row: Repository) -> tuple[bool, bool, int]:
        is_archived = row.pk in holders and holders[row.pk][0].archived_at is not None
        return not row.is_for_fleet, is_archived, row.pk

    groups: dict[str, ConnectedRepository] = {}
    for row in sorted(rows, key=precedence):
        group = groups.setdefault(row.key, ConnectedRepository(row))
        if row.pk in holders:
            group.uses.append(Use(*holders[row.pk], row))
    prefetch_related_objects([it.settings for it in groups.values()], "connection_test")
    return list(groups.values())


def _own_folders(clusters: list[FoundCluster], applied: set[str]) -> list[str]:
    """For each, a folder that is applied, and that no other cluster's paths hold."""
    paths = [(it.pools_path, it.workloads_path) for it in clusters]
    users = Counter(path for own in paths for path in set(own) if path)

    def is_own(folder: str, own: tuple[str, str]) -> bool:
        around = {folder, *folders_above(folder)}
        return folder in applied and all(users[it] == (it in own) for it in around)

    return [next((it for it in own if is_own(it, own)), "") for own in paths]


def _names(uses: list[Use]) -> list[str]:
    return sorted({it.cluster.name for it in uses if not it.cluster.archived_at})


def _paths(holder: Repository | FoundCluster) -> tuple[str, ...]:
    return (holder.pools_path, holder.values_path, *holder.chart_values)


def _environment(tier: str) -> str:
    environments = Cluster.Environment
    return (environments.PRODUCTION if tier == PRODUCTION else environments.NON_PRODUCTION).value


def _suggested_wave(tier: str, waves: list[Wave]) -> str:
    """Waves that someone has named are not added to."""
    if {it.name for it in waves} <= set(USUAL_WAVES):
        return tier
    alike = [it.name for it in waves if tier_of(it.name) == tier]
    return alike[-1] if alike else default_wave(_environment(tier), waves)
