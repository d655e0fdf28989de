from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from django.db import transaction

from apps.accounts.access import platform_only
from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.common.errors import Conflict, Refused
from apps.fleet.models import Cluster, Wave
from apps.fleet.onboarding.selectors import (
    USUAL_WAVES,
    ConnectedRepository,
    Suggestion,
    Use,
    repository_numbered,
    wave_choices,
)
from apps.fleet.services.clusters import create_cluster, update_cluster
from apps.fleet.waves.selectors import all_waves, cluster_names_by_wave
from apps.fleet.waves.services import WaveSettings, lock_waves, set_waves
from apps.repositories import services as repositories
from apps.repositories.connection_tests import start_connection_test
from apps.repositories.discovery import start_discovery
from apps.repositories.models import Repository
from apps.repositories.services import PATH_FIELDS, RepositorySettings, settings_of
from apps.repositories.sharing import with_access_of, without_unchanged
from poolwarden.rules.wording import count, quoted

MOST_ADDED = 100


@contextmanager
def _changing(actor: Actor, attempt: str) -> Iterator[None]:
    with platform_only(actor, "repository.refused", attempt), transaction.atomic():
        lock_waves()  # Any cluster may change, and their locks come before the history's.
        yield


def connect_repository(*, actor: Actor, settings: RepositorySettings) -> ConnectedRepository:
    """Stores it, tests it and searches it for clusters."""
    with _changing(actor, "connect a repository"):
        stored = repositories.store(Repository(is_for_fleet=True), settings)
        _require_single(stored)
        start_connection_test(stored)
        start_discovery(stored)
        after = repositories.described(stored)
        audit.record("repository.connected", f"Connected {stored.name}.", actor=actor, after=after)
    return repository_numbered(stored.pk)


def change_repository(
    *, actor: Actor, pk: int, changes: Mapping[str, Any], for_all: bool = False
) -> ConnectedRepository:
    """Every cluster that had the same address and credentials gets the new ones.

    `changes` are fields of `RepositorySettings`. With `for_all`, so do those that had their own.
    """
    with _changing(actor, "change a repository"):
        connected = repository_numbered(pk)
        uses = connected.uses if for_all else connected.sharing
        before, was_at = repositories.described(connected.settings), connected.settings.key
        given = replace(settings_of(connected.settings), **changes)
        # On a copy: a cluster that lends its row must still see what it had, for its history.
        source = repositories.changed(Repository.objects.get(pk=connected.settings.pk), given)
        if source.is_for_fleet:
            source.save()
            _require_single(source)
            start_connection_test(source)
            if source.key != was_at or (connected.search and connected.search.job.error):
                start_discovery(source)
        for use in uses:
            _pass_on(actor, source, use)
        names = sorted({it.cluster.name for it in uses})
        secrets = "".join(f" The {it} is new." for it in given.new_secrets)
        audit.record(
            "repository.changed",
            f"Saved the settings of {source.name} for {count(len(names), 'cluster')}.{secrets}",
            actor=actor,
            before=before,
            after={**(repositories.described(source) or {}), "clusters": names},
        )
    return repository_numbered(pk)


def _pass_on(actor: Actor, source: Repository, use: Use) -> None:
    settings = with_access_of(source, settings_of(use.repository))
    if use.cluster.archived_at:
        repositories.store(use.repository, settings)  # So that it works when it is restored.
    else:
        changes: dict[str, Any] = {use.field: without_unchanged(use.repository, settings)}
        update_cluster(actor=actor, cluster=use.cluster, **changes)


def search_repository(*, actor: Actor, pk: int) -> ConnectedRepository:
    with _changing(actor, "search a repository"):
        settings = repository_numbered(pk).settings
        start_discovery(settings)
        audit.record("repository.searched", f"Searched {settings.name} for clusters.", actor=actor)
    return repository_numbered(pk)


def disconnect_repository(*, actor: Actor, pk: int) -> None:
    with _changing(actor, "disconnect a repository"):
        connected = repository_numbered(pk)
        if obstacle := connected.obstacle_to_disconnecting:
            raise Conflict(obstacle)
        settings = connected.settings
        summary, before = f"Disconnected {settings.name}.", repositories.described(settings)
        settings.delete()
        audit.record("repository.disconnected", summary, actor=actor, before=before)


def add_clusters(
    *,
    actor: Actor,
    pk: int,
    clusters: Sequence[Mapping[str, Any]] | None = None,
    prometheus_operator: bool = False,
) -> list[Cluster]:
    """All or none. What an entry leaves out is as the search suggests for that name.

    Without `clusters`, it adds each that was found with a name and pools, and is not here yet.
    With `prometheus_operator`, one with no path for new manifests gets its own folder.
    """
    with _changing(actor, "add clusters"):
        connected = repository_numbered(pk)
        found = {it.found.name: it for it in connected.suggestions}
        if clusters is None:
            clusters = [{"name": name} for name in _all_new(connected)]
        if not 0 < len(clusters) <= MOST_ADDED:
            raise Refused(f"Choose between 1 and {MOST_ADDED} clusters.", "clusters")
        entries = [_filled(it, found.get(it["name"])) for it in clusters]
        if prometheus_operator:
            entries = [_with_own_folder(it, connected.suggestions) for it in entries]
        _add_waves(actor, {it["wave"] for it in entries})
        return [_add(actor, connected.settings, at, it) for at, it in enumerate(entries)]


def _all_new(connected: ConnectedRepository) -> list[str]:
    search = connected.search
    if search is None or not search.commit:
        state = search and (search.job.error or "The search has not ended yet.")
        raise Conflict(state or "Search the repository first.")
    names = [it.found.name for it in connected.suggestions if it.is_ready]
    if not names:
        raise Conflict("The search found no new cluster with a name and NodePools.")
    return names


def _filled(given: Mapping[str, Any], suggestion: Suggestion | None) -> dict[str, Any]:
    if suggestion is None:
        if "pools_path" not in given:
            name = quoted(given["name"])
            raise Refused(f"The search found no {name}, so give its pools_path.", "clusters")
        return {"environment": Cluster.Environment.PRODUCTION, "wave": "", **given}
    suggested = suggestion.entry
    # What was suggested for one environment, or for one chart, is wrong for another.
    for name, dependent, empty in (("environment", "wave", ""), ("pools_path", "chart_values", ())):
        if given.get(name, suggested[name]) != suggested[name]:
            suggested[dependent] = empty
    return suggested | dict(given)


def _with_own_folder(entry: dict[str, Any], suggestions: list[Suggestion]) -> dict[str, Any]:
    """By its paths, since a person may have changed its name or any of them."""
    folders = {it.own_folder for it in suggestions}
    paths = (entry.get("pools_path"), entry.get("workloads_path"))
    own = next((it for it in paths if it and it in folders), "")
    return entry | {"manifests_path": entry.get("manifests_path") or own}


def _add_waves(actor: Actor, wanted: set[str]) -> None:
    waves = {it.name: it.auto_export for it in all_waves()}
    missing = (wanted & set(wave_choices())) - waves.keys()
    if not missing:
        return
    unused = Cluster.Environment.NON_PRODUCTION.value
    needed = wanted | cluster_names_by_wave().keys()
    if not Wave.objects.exists() and needed.isdisjoint({unused, ""}):
        del waves[unused]
    names = list(waves)
    for name in sorted(missing, key=USUAL_WAVES.index):
        later = (it for it in names if USUAL_WAVES.index(it) > USUAL_WAVES.index(name))
        names.insert(next(map(names.index, later), len(names)), name)
    set_waves(actor=actor, waves=[WaveSettings(it, waves.get(it, False)) for it in names])


def _add(actor: Actor, source: Repository, position: int, entry: Mapping[str, Any]) -> Cluster:
    paths = {name: entry[name] for name in (*PATH_FIELDS, "chart_values") if name in entry}
    settings = with_access_of(source, RepositorySettings(source.url, **paths))
    try:
        return create_cluster(
            actor=actor,
            name=entry["name"],
            environment=entry["environment"],
            wave=entry["wave"],
            repository=settings,
        )
    except Refused as refusal:
        field = f"clusters.{position}.{refusal.field}"
        raise Refused(f"{quoted(entry['name'])} cannot be added. {refusal}", field) from None


def _require_single(stored: Repository) -> None:
    same = Repository.objects.filter(location=stored.location, branch=stored.branch)
    if same.filter(is_for_fleet=True).exclude(pk=stored.pk).exists():
        raise Refused(f"The branch {stored.branch} of {stored.name} is connected already.", "url")
