"""NodePools in the values of a chart that is not rendered here: whole ones, and signs of others."""

import re
from collections.abc import Iterator, Set
from typing import Any

from poolwarden.inventory.objects.unread_pools import DUMP_ADVICE
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.edits import value_at
from poolwarden.sources.files import Manifest, SourceFile
from poolwarden.sources.hcl.releases import terraform_releases
from poolwarden.sources.helm.add_ons import add_ons_in
from poolwarden.sources.helm.helmfile import helmfile_releases, is_helmfile, view_of
from poolwarden.sources.helm.releases import RELEASE_KINDS, releases_installing, releases_of
from poolwarden.sources.helm.values import Release, Tree
from poolwarden.sources.repository import Repository

VALUE_HOLDERS = ("", *RELEASE_KINDS)

# Under these keys, charts take a list of objects to install as they are.
_OBJECT_LISTS = ("resources", "manifests", "extraObjects", "extraManifests", "extraDeploy")
_POOL_KEY = re.compile(r"node_?pools?", re.IGNORECASE)
_POOL_SETTING = re.compile(rb"""node(?<!/node)_?pools?["']?\s*:|budgets["']?\s*:""")
_CHART_OF_POOLS = re.compile(r"karpenter[\w-]*(?:pool|node|resource|config)|node-?pool")
_NAMES_CHART = re.compile(rf"(?:chart|path|url)\W*[:=].*(?:{_CHART_OF_POOLS.pattern})".encode())
_REMOTE = "The chart {} may make NodePools, and is not in the repository. " + DUMP_ADVICE
_CONFIGURE = "To have them read, configure the chart's folder as the path to the pools."


def listed_pools(holder: Manifest) -> Iterator[Manifest]:
    for key, value in holder.data.items() if isinstance(holder.data, dict) else ():
        items = holder.children(key) if isinstance(value, list) else []
        if key in _OBJECT_LISTS:
            yield from (x for x in items if (x.group, x.kind) == ("karpenter.sh", "NodePool"))
        for inner in items if key in ("releases", "values", "sources") else []:
            yield from listed_pools(inner)
        if isinstance(value, dict):
            yield from listed_pools(holder.child(key))


def unrendered_pools(
    repository: Repository, paths: Set[str], rendered: Set[str]
) -> Iterator[Unsafe]:
    """Those of the files that may give pools to a chart that is not among the rendered ones."""
    for file in (x for x in repository.containing(_suggests_pools, ".") if x.path in paths):
        if is_helmfile(file):
            yield from _in_helmfile(repository, file, rendered)
            continue
        if file.name == "Chart.yaml":
            yield from _in_dependencies(file) if file.folder not in rendered else ()
            continue
        view = view_of(file) if file.is_go_template else file
        is_unreadable = file.is_go_template and view.fault is not None
        loose = [_unrendered(repository, x, rendered) for x in view.manifests if not x.kind]
        is_patch = file.path in repository.overlays.patch_files
        if not is_patch and (is_unreadable or _sets_pools(loose)):
            advice = _CONFIGURE
            if len(rendered) == 1:
                advice = f"If they are for {min(rendered)}, name that chart and pass --values."
            yield file.refusal(f"It holds Helm values for NodePools. {advice}")
        for holder in (each for each in view.manifests if each.kind in RELEASE_KINDS):
            yield from _in_releases(holder, list(releases_of(repository, holder)), rendered)


def _unrendered(repository: Repository, values: Manifest, rendered: Set[str]) -> Any:
    """Without the add-ons that it lists and that were rendered."""
    if not add_ons_in(values):
        return values.data
    uses = (x for chart in rendered for x in releases_installing(repository, chart))
    read = {x.declared.prefix for x in uses if x.declared and x.file.path == values.file.path}
    return {name: entry for name, entry in values.data.items() if (name,) not in read}


def remote_charts_in_terraform(
    repository: Repository, place: str, paths: Set[str]
) -> Iterator[Unsafe]:
    """Those that these files install, and that are named for pools."""
    if not paths.isdisjoint(repository.paths_containing(_names_chart_in_hcl, ".")):
        for release in filter(_is_named_for_pools, terraform_releases(repository, place)):
            if release.file.path in paths:
                yield release.refusal(_REMOTE.format(release.chart))


def _names_chart_in_hcl(file: SourceFile) -> bool:
    return file.is_hcl and _NAMES_CHART.search(file.content) is not None


def _in_helmfile(repository: Repository, file: SourceFile, rendered: Set[str]) -> Iterator[Unsafe]:
    if fault := view_of(file).fault:
        yield file.refusal(f"{fault} So this Helmfile's releases are unknown. {DUMP_ADVICE}")
    for release in helmfile_releases(repository, file.path):
        if release.declared:
            yield from _in_releases(release.declared, [release], rendered)


def _in_dependencies(described: SourceFile) -> Iterator[Unsafe]:
    for each in (x for chart in described.manifests for x in chart.children("dependencies")):
        is_remote = re.match(r"oci:|https?:|@|alias:", each.word("repository"))
        if is_remote and _CHART_OF_POOLS.search(each.word("name")):
            yield each.refusal(_REMOTE.format(each.word("name")))


def _in_releases(
    declared: Manifest, releases: list[Release], rendered: Set[str]
) -> Iterator[Unsafe]:
    releases = [instance for each in releases for instance in each.expanded]
    if not rendered.isdisjoint(each.folder for each in releases):
        return
    trees = (layer for each in releases for layer in each.layers if isinstance(layer, Tree))
    inline = [tree.data for tree in trees if tree.file.path == declared.file.path]
    if _sets_pools([declared.data, *inline]):
        yield declared.file.refusal(f"It holds Helm values for NodePools. {_CONFIGURE}")
    for release in filter(_is_named_for_pools, releases):
        yield release.refusal(_REMOTE.format(release.chart))


def _suggests_pools(file: SourceFile) -> bool:
    if not (file.is_plain or file.is_go_template):
        return False
    content = file.content.lower()
    if not any(word in content for word in (b"karpenter", b"pool", b"budgets")):
        return False
    is_named = file.name == "Chart.yaml" or (b"karpenter" in content and is_helmfile(file))
    return is_named or any(each.search(content) for each in (_POOL_SETTING, _NAMES_CHART))


def _sets_pools(data: Any) -> bool:
    """Whether values describe pools, or their budgets, in a chart's own shape."""
    if isinstance(data, list):
        return any(map(_sets_pools, data))
    if not isinstance(data, dict) or data.get("kind") == "NodePool":
        return False
    return any(
        (_POOL_KEY.fullmatch(str(key)) and isinstance(value, dict | list) and value)
        or (str(key).lower().endswith("budgets") and value_at(value, 0, "nodes") is not None)
        or _sets_pools(value)
        for key, value in data.items()
    )


def _is_named_for_pools(release: Release) -> bool:
    """Such a chart may make pools from its defaults alone."""
    return release.folder is None and _CHART_OF_POOLS.search(release.chart) is not None
