"""Who else draws on a file, so that an edit for one cluster never changes another unseen."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from poolwarden.sources.files import is_under, resolved
from poolwarden.sources.hcl.deployments import deployments_of
from poolwarden.sources.hcl.roots import roots_using
from poolwarden.sources.helm.releases import all_releases, releases_installing
from poolwarden.sources.helm.values import Release, Tree
from poolwarden.sources.kustomize.customizations import Overlay
from poolwarden.sources.kustomize.overlay import Build
from poolwarden.sources.repository import Repository


class _User(NamedTuple):
    name: str  # An overlay's folder, or the file that declares a deployment.
    reach: set[str]  # The files and folders on its way to the file.
    is_many: bool = False  # An ApplicationSet stands for any number of clusters.


class _Index:
    """Made once for a repository, since a wave asks about the files of each of its clusters."""

    def __init__(self, repository: Repository) -> None:
        overlays = repository.overlays
        self.releases = [(each, each.paths) for each in all_releases(repository)]
        self.deployments = [each for each in overlays.all if each.deployer]
        self.builds: defaultdict[str, list[Build]] = defaultdict(list)  # By input.
        for folder in overlays.outermost(list(overlays.kustomizations)):
            build = Build(repository, folder)
            for path in build.inputs:
                self.builds[path].append(build)


def _index_of(repository: Repository) -> _Index:
    known = repository.reaches.get(_Index)
    if not isinstance(known, _Index):
        known = repository.reaches[_Index] = _Index(repository)
    return known


def other_users(
    repository: Repository, path: str, places: tuple[str, ...], ours: list[Release]
) -> tuple[str, ...]:
    """`places` and `ours` are the paths and the releases of the cluster that is asking.

    A user outside those paths is that cluster's own only if it alone goes through one of them.
    """
    users = [*_overlays_using(repository, path), *_terraform_using(repository, path)]
    inside = [user for user in users if any(is_under(user.name, place) for place in places)]
    own = []
    for place in places:
        here = [user for user in inside if is_under(user.name, place)]
        through = here or [x for x in users if any(is_under(each, place) for each in x.reach)]
        own += through if len(through) == 1 and not through[0].is_many else []
    names = {user.name for user in users if user not in own}

    known = _index_of(repository).releases
    releases = [each for each, paths in known if path in paths or _is_of_chart(each, path)]
    names.update(_generating_several(repository, path, ours))
    declared = {each.declared.source_of() for each in ours if each.declared}
    for release in releases:
        if release.declared is None:
            continue
        is_many = release.declared.kind == "ApplicationSet" or release.instances is not None
        is_own = release.declared.source_of() in declared or release.file.path == path
        if is_many or not (is_own or (len(releases) == 1 and path in places)):
            names.add(release.file.path)
    for release in ours:
        names.update(_other_value_files(repository, release, path))
    return tuple(sorted(names))


def _generating_several(repository: Repository, path: str, ours: list[Release]) -> Iterator[str]:
    """What picks our chart's values for each cluster, unless it gives the file to one alone."""
    for chart in {each.folder for each in ours if each.folder}:
        uses = [x for x in releases_installing(repository, chart) if x.is_generated]
        users = [x for x in uses if path in x.paths or _is_of_chart(x, path)]
        stacks = {each.value_files for each in users}
        if len(stacks) > 1 or not all(path in stack[-1:] for stack in stacks):
            yield from (each.file.path for each in users)


def links_to(links: Mapping[str, str], path: str) -> list[str]:
    """The symbolic links that lead to a file, or to a folder that holds it and not them."""
    return [
        link
        for link, target in links.items()
        if is_under(path, target) and not is_under(link, target)
    ]


def _overlays_using(repository: Repository, path: str) -> Iterator[_User]:
    index = _index_of(repository)
    builds = index.builds.get(path, [])
    for build in builds:
        deployers = [each for each in index.deployments if each.path == build.folder]
        if len(deployers) > 1 or any(map(_is_many, deployers)):
            yield from (_User(x.file.path, set(build.inputs), _is_many(x)) for x in deployers)
        else:
            yield _User(build.folder, set(build.inputs))
    roots = {build.folder for build in builds}
    for each in (each for each in index.deployments if each.takes(path)):
        is_chart = resolved(each.path, "Chart.yaml") in repository.files
        if not is_chart and each.folders.isdisjoint(roots):
            yield _User(each.file.path, each.resources, _is_many(each))


def _is_many(overlay: Overlay) -> bool:
    """With a templated path, each Application that it makes has a folder of its own."""
    is_set = overlay.deployer is not None and overlay.deployer.kind == "ApplicationSet"
    return is_set and overlay.source is not None and "{{" not in overlay.source.word("path")


def _terraform_using(repository: Repository, path: str) -> Iterator[_User]:
    """Also a folder that names the file or calls its module, where evaluation did not reach it."""
    roots = roots_using(repository, path)
    yield from (_User(root.name, set(root.inputs)) for root in roots)
    followed = {each for root in roots for each in root.inputs}
    by_folder: dict[str, set[str]] = {}
    for file in deployments_of(repository).layout.files_naming(path):
        if file.path not in followed:
            by_folder.setdefault(file.folder, {path}).add(file.path)
    yield from (_User(folder, reach) for folder, reach in by_folder.items())


def _is_of_chart(release: Release, path: str) -> bool:
    folders = [resolved(release.folder, x) for x in ("templates", "charts") if release.folder]
    return any(is_under(path, folder) for folder in folders)


def _other_value_files(repository: Repository, release: Release, path: str) -> Iterator[str]:
    """A pipeline may install a chart with each of the values files that lie beside it."""
    chart = release.folder
    is_own = path in release.value_files or (
        isinstance(release.home, Tree) and release.home.file.path == path
    )
    if chart and is_under(path, chart) and (not is_own or path == resolved(chart, "values.yaml")):
        named = {each for other in all_releases(repository) for each in other.value_files}
        yield from set(value_files_beside(repository, chart)) - release.paths - named - {path}


def value_files_beside(repository: Repository, chart: str) -> list[str]:
    return [
        file.path
        for file in repository.under(chart)
        if file.name.endswith((".yaml", ".yml"))
        and (
            (file.folder == chart and "values" in file.name and file.name != "values.yaml")
            or file.folder == resolved(chart, "values")
        )
    ]
