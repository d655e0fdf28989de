"""The pools that a repository defines, and every file that may hide or change one."""

import json
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from msgspec.structs import replace

from poolwarden.inventory.model import Pool, Snapshot, Source, Unread
from poolwarden.inventory.objects.budgets import BudgetReading
from poolwarden.inventory.objects.pools import NodeClasses, read_node_class, with_node_class
from poolwarden.inventory.objects.unread_pools import (
    PATCH_REASON,
    PATCHES_POOL,
    buried_pool_reason,
    may_hold_pool,
)
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.editing.recipes import BUDGETS
from poolwarden.sources.editing.writing import rendered_by
from poolwarden.sources.edits import Path
from poolwarden.sources.files import Manifest, SourceFile, is_under
from poolwarden.sources.folders import ChartRoot, spells_pool
from poolwarden.sources.helm.charts import Chart
from poolwarden.sources.helm.pools_in_values import remote_charts_in_terraform, unrendered_pools
from poolwarden.sources.kustomize.patches import Patch
from poolwarden.sources.kustomize.unfollowed import unfollowed_pools
from poolwarden.sources.places import Place, patches_over
from poolwarden.sources.roots import Reading, Root
from poolwarden.sources.yaml.excerpts import as_yaml
from poolwarden.sources.yaml.parts import pools_in, with_sources

GUESSED = (
    "takes parameters from each cluster, so its chart and values files were matched by their "
    "paths. A value that a cluster supplies is unknown."
)

_REPAIR_FIELDS: tuple[Path, ...] = (
    BUDGETS,
    ("spec", "replicas"),
    ("spec", "limits", "nodes"),
    ("spec", "template", "spec", "nodeClassRef"),
)
_POOL_KIND = re.compile(
    r"""^(?![ \t]*(?:#|//)).*\bkind\\?["']?\s*[:=]\s*\\?["']?NodePool\b""", re.M
)


class Survey:
    def __init__(self, place: Place) -> None:
        self.place = place

    @property
    def pools(self) -> tuple[Pool, ...]:
        """A name is there once for each root or file that defines it."""
        return tuple(pool for pools in self.by_root.values() for pool in pools)

    @cached_property
    def by_root(self) -> dict[Root | None, tuple[Pool, ...]]:
        """Only the roots that have a pool. None stands for the files that are in no root."""
        classes = [each for each in self._reading.objects if each.kind != "NodePool"]
        everywhere, found = _node_classes(classes), {}
        for root, snapshots in self._snapshots.items():
            # Another cluster's class of the same name says nothing of this one's.
            own = _node_classes([x for x in classes if self._reading.roots.get(x) is root])
            pools = (pool for each in snapshots for pool in each.pools)
            found[root] = tuple(with_node_class(pool, everywhere | own) for pool in pools)
        return {root: pools for root, pools in found.items() if pools}

    @property
    def guessed_for(self) -> list[str]:
        """The files whose releases of pools were pieced together from the names of others."""
        charts = (root for root in self.by_root if isinstance(root, ChartRoot))
        return sorted({path for root in charts if (path := root.guessed_for)})

    @cached_property
    def unread(self) -> tuple[Unread, ...]:
        place, manifests = self.place, self._manifests
        unread = [x for found in self._snapshots.values() for each in found for x in each.unread]
        others = [file for file in self._suspects if file.path not in self._as_written]
        refusals = [
            *self._reading.failures,
            *(refusal for file in others for refusal in _missed_in(file, manifests)),
            *_changed_pools(place, manifests),
            *_hidden_by_overlays(place),
            *_hidden_by_charts(place),
            *remote_charts_in_terraform(place.repository, place.path, self._poolless_terraform),
            *self._left_out_by_values(),
        ]
        # The patches in the file that declares a root have been applied.
        applied = {build.name for build in place.builds}
        unread = [x for x in unread if not (x.file in applied and PATCHES_POOL in x.reason)]
        refusals = [x for x in refusals if not (x.file in applied and PATCHES_POOL in x.reason)]
        reported = {entry.file for entry in unread}
        for refusal in refusals:
            if (path := refusal.file or place.path) not in reported:
                reported.add(path)
                line = f"Line {refusal.line}: " if refusal.line else ""
                unread.append(Unread(file=path, reason=line + refusal.reason))
        return tuple(sorted(dict.fromkeys(unread), key=lambda entry: entry.file))

    @property
    def unlisted(self) -> list[str]:
        """The files of pools that lie in the overlay that was asked for, and are no part of it."""
        beside = self.place.repository.containing(spells_pool, self.place.path)
        inputs = self.place.inputs.keys() | self.place.repository.overlays.patch_files
        is_overlay = any(build.folder == self.place.path for build in self.place.builds)
        return [file.path for file in beside if is_overlay and file.path not in inputs]

    @cached_property
    def _reading(self) -> Reading:
        return self.place.read(("NodePool", "EC2NodeClass")) if self.place.path else Reading()

    @property
    def _manifests(self) -> list[Manifest]:
        return [each for each in self._reading.objects if each.kind == "NodePool"]

    @property
    def _poolless_terraform(self) -> set[str]:
        """The Terraform files that feed no root with a pool."""
        giving = {path for root in self.by_root if root for path in root.inputs}
        return {path for path, file in self.place.inputs.items() if file.is_hcl} - giving

    @cached_property
    def _suspects(self) -> list[SourceFile]:
        """The files in no root that could hold a pool, even a misspelt or compressed one."""
        return [
            file
            for file in self.place.files
            if file.names_any(("NodePool", "karpenter.sh/v1", "group: karpenter.sh"))
            or b"\0" in file.content[:64]
        ]

    @cached_property
    def _as_written(self) -> dict[str, SourceFile]:
        files = filter(_is_for_the_inventory, self._suspects)
        return {x.path: x for x in files if not (x.is_plain and self.place.pools_listed_in(x))}

    @cached_property
    def _snapshots(self) -> dict[Root | None, list[Snapshot]]:
        found: dict[Root | None, list[Snapshot]] = {}
        found[None] = [file.snapshot for file in self._as_written.values()]
        for manifest in self._manifests:
            if rendered_by(manifest) or manifest.file.path not in self._as_written:
                found.setdefault(self._reading.roots.get(manifest), []).append(_read(manifest))
        return found

    def _left_out_by_values(self) -> Iterator[Unsafe]:
        """A chart that gives no pool with any of its values here has been checked for nothing."""
        charts = [root.chart for root in self.place.roots if isinstance(root, ChartRoot)]
        giving = {rendered_by(each) for each in self._manifests}
        for chart in [self.place] if isinstance(self.place, Chart) else charts:
            if chart.path in giving:
                continue
            failures = chart.read(("NodePool",)).failures
            yield from failures or (
                file.refusal(
                    f"It defines a NodePool that the values of {chart.path} leave out. Name that "
                    "chart, and pass a cluster's values with --values."
                    if chart is not self.place
                    else "It defines a NodePool that these values leave out. Pass a cluster's own "
                    "with --values."
                )
                for file in filter(spells_pool, chart.inputs.values())
            )


def _is_for_the_inventory(file: SourceFile) -> bool:
    return as_yaml(file) is file if file.is_plain else not (file.is_hcl or file.is_template)


def _read(manifest: Manifest) -> Snapshot:
    """The inventory's reading of a pool that is no plain file, placed where it is written."""
    read = _pools_of(json.dumps(manifest.data))
    source = manifest.source_of(*BUDGETS) if rendered_by(manifest) else manifest.source_of()
    paths: list[Path] = [(*BUDGETS, n) for n, _ in enumerate(manifest.child(*BUDGETS).children())]
    pools = []
    for pool in read.pools:
        # `with_sources` asks for the pool's place first, and then for each budget's in turn.
        sources = iter([source, *(manifest.source_of(*path) for path in paths)])

        def placed(_: Source | None, sources: Iterator[Source] = sources) -> Source:
            return next(sources, source)

        if manifest.file.has_directives and "spec.template" not in pool.hidden:
            pool = replace(pool, hidden=(*pool.hidden, "spec.template"))
        pool = with_sources(pool, placed)
        if pool.defects:
            defects = BudgetReading(manifest.data, lambda path: manifest.source_of(*path)).defects
            pool = replace(pool, defects=tuple(defects))
        pools.append(pool)
    start = manifest.source_of() if read.unread else source
    line = f"Line {start.line}: " if start.line else ""
    reasons = (line + each.reason.removeprefix("Line 1: ") for each in read.unread)
    unread = (Unread(file=start.file, reason=reason) for reason in reasons)
    return Snapshot(pools=tuple(pools), unread=tuple(unread))


@lru_cache(maxsize=1024)
def _pools_of(text: str) -> Snapshot:
    """An edit of one pool renders its neighbours again, as they were."""
    return pools_in("pool.json", text.encode())


def _node_classes(manifests: list[Manifest]) -> NodeClasses:
    """Files are read one by one, so that an edit rereads only its own; this joins them again."""
    classes: NodeClasses = {}
    for manifest in manifests:
        for key, reservations in read_node_class(manifest.data).items():
            classes[key] = reservations if classes.get(key, reservations) == reservations else None
    return classes


def _missed_in(file: SourceFile, pools: list[Manifest]) -> Iterator[Unsafe]:
    """Code and templates can spell more pools than were found in them."""
    found = [each for each in pools if each.file.path == file.path]
    if may_hold_pool(file.content):
        spelled = list(_POOL_KIND.finditer(file.text))
        lines = {each.line_of("kind") for each in found}
        missed = [n for m in spelled if (n := file.text.count("\n", 0, m.start()) + 1) not in lines]
        if len(spelled) > len(found) or not found:
            reason = "A NodePool here is computed, or written in a way that Poolwarden cannot read."
            yield file.refusal(reason, missed[0] if missed else None)


def _changed_pools(place: Place, pools: list[Manifest]) -> Iterator[Unsafe]:
    rendered = {path for build in place.builds for path in build.inputs}
    for pool in pools:
        for patch in patches_over(place.repository, pool, ("spec",)):
            file = patch.declared.file
            # What an overlay here makes of the pool is shown as well.
            is_shown = file.path in rendered and place.repository.overlays.is_kustomization(file)
            if not (is_shown or file.is_inert) and _bears_on_repair(place, patch, pool):
                yield patch.declared.refusal(
                    f"This Kustomize setting may change the NodePool {pool.name}, and lies outside "
                    "what was rendered."
                )


def _bears_on_repair(place: Place, patch: Patch, pool: Manifest) -> bool:
    """Whether it may change the budgets, or take away the room to launch a replacement."""
    if patch.only_ignores:
        return False
    body = place.repository.files.get(patch.file or "")
    text = body.text if body else str(patch.declared.data)
    return "reserved" in text or any(patch.may_change(pool, path) for path in _REPAIR_FIELDS)


def _hidden_by_overlays(place: Place) -> Iterator[Unsafe]:
    repository, overlays, inputs = place.repository, place.repository.overlays, place.inputs
    for build in place.builds:
        is_asked_for = place.path != "." and place.path in (build.folder, build.file.path)
        yield from unfollowed_pools(build, is_asked_for=is_asked_for)
    built = {path for build in place.builds for path in build.inputs}
    for file in repository.containing("NodePool", "."):
        if file.path in overlays.patch_files:
            if file.path not in inputs and is_under(file.path, place.path):
                yield from [file.refusal(PATCH_REASON)] if may_hold_pool(file.content) else []
        elif file.path in built and not overlays.is_kustomization(file):
            # Kustomize does not look inside another object, such as a release's values.
            buried = (buried_pool_reason(x.data) for x in file.manifests if x.kind != "NodePool")
            yield from map(file.refusal, filter(None, buried))
        elif file.path not in inputs and not is_under(file.path, place.path):
            for overlay in overlays.over(file.path):
                if overlay.deployer and overlay.file.path in inputs and file.snapshot.pools:
                    yield file.refusal(
                        f"{overlay.file.path} takes a NodePool from here, outside {place.path}."
                    )


def _hidden_by_charts(place: Place) -> Iterator[Unsafe]:
    charts = [root for root in place.roots if isinstance(root, ChartRoot)]
    paths = {path for build in place.builds for path in build.inputs}
    paths.update(file.path for file in place.files)
    paths.difference_update(path for root in charts for path in root.inputs)
    return unrendered_pools(place.repository, paths, {root.path for root in charts})
