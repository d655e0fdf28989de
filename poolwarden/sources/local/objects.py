"""Everything but the pools that a tree deploys, at a cost that suits a whole monorepo."""

import io
import re
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from typing import Any

from poolwarden.inventory.folders import Opener, read_tree
from poolwarden.inventory.formats import records, wire
from poolwarden.inventory.objects.collector import Collector
from poolwarden.inventory.objects.coverage import some
from poolwarden.inventory.objects.unread_pools import may_hold_workload
from poolwarden.sources.editing.locate import namespaces_of
from poolwarden.sources.editing.recipes import REPLICAS
from poolwarden.sources.files import Manifest, SourceFile
from poolwarden.sources.helm.charts import Chart
from poolwarden.sources.kustomize.customizations import Overlay
from poolwarden.sources.kustomize.overlay import Build
from poolwarden.sources.kustomize.patches import Patch
from poolwarden.sources.local.trees import Tree
from poolwarden.sources.places import Place
from poolwarden.sources.roots import Progress, Root

# Kustomize takes far longer over a large overlay than reading its files does.
MOST_RENDERED_INPUTS = 200

_KIND = re.compile(rb"""kind["']?\s*:\s*["']?(\w+)""")
_API_VERSION = re.compile(rb"""apiVersion["']?\s*:\s*["']?([\w./-]+)""")
_ONLY_IF_KARPENTERS = (b"Application", b"HelmRelease", b"CustomResourceDefinition")
_ONLY_IF_PLACED = {b"Deployment", b"StatefulSet", b"DaemonSet", b"Job", b"CronJob"}
_PLACING_WORDS = ("nodeSelector", "nodeAffinity", "tolerations", "karpenter", "graceful-drain")
_UNKNOWN = "${patched}"


class TreeObjects:
    """Gives a collector the objects of one tree.

    A root is rendered if it is the place itself, has pools, or may hold a wanted workload. Any
    other is read as written, and what it may patch is unknown.
    """

    def __init__(self, tree: Tree, collector: Collector, wanted: Collection[str]) -> None:
        self._tree, self._collector, self._wanted = tree, collector, wanted
        self._survey = tree.checkout.survey
        self._place: Place = self._survey.place
        self._scaling: dict[Overlay, list[Patch]] = {}
        self._added: dict[tuple[str, str, str, str], list[Any]] = {}

    def add(self, progress: Progress) -> None:
        place = self._place
        if isinstance(place, Chart):
            self._add_manifests(place.read(None).objects)
            return
        rendered: set[str] = set()
        chosen = [root for root in place.roots if self._is_worth_rendering(root)]
        for done, root in enumerate(chosen):
            progress("Rendering workloads", done, len(chosen))
            reading = root.read(None)
            self._add_manifests(reading.objects)
            if not (reading.failures and isinstance(root, Build)):
                rendered.update(root.inputs)
            for failure in reading.failures[:1]:
                where = self._tree.shown(failure.file or root.name)
                self._collector.losses.add(f"Workloads may be missing. {where}: {failure.reason}")
        unrendered = [build for build in place.builds if build.file.path not in rendered]
        self._add_written(unrendered, rendered, progress)

    def _is_worth_rendering(self, root: Root) -> bool:
        if root.path == self._place.path:
            return True
        if isinstance(root, Build):
            is_small = len(root.inputs) <= MOST_RENDERED_INPUTS
            has_pools = root in self._survey.by_root
            return (has_pools and is_small) or any(map(root.may_name, self._wanted))
        inputs = root.inputs.values()
        return root in self._survey.by_root or any(x.names_any(self._wanted) for x in inputs)

    def _add_written(self, builds: list[Build], rendered: set[str], progress: Progress) -> None:
        repository, shown = self._place.repository, self._tree.shown
        overlays = repository.overlays
        paths = {path for x in builds for path in overlays.of_folder(x.folder).resources}
        files = [*self._place.files, *(repository.files[path] for path in sorted(paths - rendered))]
        loose: dict[str, Opener] = {}
        charts: set[str] = set()
        in_overlays: list[SourceFile] = []
        for done, file in enumerate(files):
            progress("Reading files", done, len(files))
            if chart := repository.chart_of(file):
                charts.update([shown(chart)] if may_hold_workload(file.content) else [])
            elif file.is_template:
                if may_hold_workload(file.content):
                    self._add_manifests(self._place.written_in(file))
            elif overlays.is_kustomization(file) or not _is_of_use(file):
                continue
            elif file.is_plain and overlays.over(file.path):
                in_overlays.append(file)
            else:
                loose[shown(file.path)] = partial(_opened, file, progress, done, len(files))
        read_tree(loose, self._collector)
        for done, file in enumerate(filter(self._may_matter, in_overlays)):
            progress("Reading workloads", done, len(in_overlays))
            self._add_manifests(list(file.manifests), may_be_patched=True)
            if file.fault and may_hold_workload(file.content):
                self._collector.losses.add(
                    f"Workloads may be missing. {shown(file.path)}: {file.fault}"
                )
        if charts:
            self._collector.losses.add(
                f"Workloads may be missing. Charts that have no NodePool ({some(charts)}) were not "
                "rendered. Name a chart to have it rendered."
            )
        with_workloads = {
            path for path in paths if may_hold_workload(repository.files[path].content)
        }
        if folders := [shown(x.folder) for x in builds if not with_workloads.isdisjoint(x.inputs)]:
            self._collector.losses.add(
                f"The workloads of some overlays ({some(folders)}) were read as written, without "
                "their patches. Name an overlay to have all of it rendered."
            )

    def _may_matter(self, file: SourceFile) -> bool:
        """With no pods to show where it runs, only a workload that picks its nodes has a pool."""
        kinds = set(_KIND.findall(file.content))
        if "Pod" in self._collector.kinds or not kinds <= _ONLY_IF_PLACED:
            return True
        return file.names_any((*_PLACING_WORDS, *self._wanted))

    def _add_manifests(self, manifests: list[Manifest], *, may_be_patched: bool = False) -> None:
        for manifest in manifests:
            if manifest.kind in ("", "NodePool", "Secret") or not isinstance(
                manifest.get("metadata"), dict
            ):
                continue
            data = manifest.data
            if may_be_patched and self._may_be_scaled(manifest):
                data = data | {"spec": data["spec"] | {"replicas": _UNKNOWN}}
            for namespace in sorted(namespaces_of(self._place, manifest)) or [""]:
                self._add(manifest, data, namespace)

    def _may_be_scaled(self, manifest: Manifest) -> bool:
        over = self._place.repository.overlays.over(manifest.file.path)
        patches = (patch for overlay in over for patch in _scaling_patches(overlay, self._scaling))
        has_spec = isinstance(manifest.get("spec"), dict)
        return has_spec and any(patch.may_change(manifest, REPLICAS) for patch in patches)

    def _add(self, manifest: Manifest, data: dict[str, Any], namespace: str) -> None:
        if namespace:
            data = data | {"metadata": data["metadata"] | {"namespace": namespace}}
        source = manifest.source_of()
        earlier = self._added.setdefault((source.file, namespace, manifest.kind, manifest.name), [])
        if data not in earlier:
            earlier.append(data)
            found = records.from_value(data, lambda _: source.line)
            self._collector.add(found, file=self._tree.shown(source.file))


def _scaling_patches(overlay: Overlay, known: dict[Overlay, list[Patch]]) -> list[Patch]:
    if overlay not in known:
        naming = (settings for settings in overlay.settings if settings.names("replicas"))
        known[overlay] = [
            x for settings in naming for x in settings.patches if REPLICAS in x.fields
        ]
    return known[overlay]


def _opened(file: SourceFile, progress: Progress, done: int, total: int) -> io.BytesIO:
    progress("Reading objects", done, total)
    return io.BytesIO(file.content)


def _is_of_use(file: SourceFile) -> bool:
    """False for most of a repository, which is then never parsed."""
    content = file.content
    # A dump, in which an object of any kind may own pods; or text in another encoding.
    if (b"uid" in content and re.search(rb'\buid"?:', content)) or b"\0" in content[:64]:
        return True
    kinds = frozenset(_KIND.findall(content))
    if not kinds:  # Karpenter's values, or kubectl's complaint.
        return b"settings" in content or content[:5].lower() == b"error"
    if b"karpenter" not in content:
        kinds = kinds.difference(_ONLY_IF_KARPENTERS)
    return _any_is_read(kinds, frozenset(_API_VERSION.findall(content)))


@lru_cache(maxsize=1024)
def _any_is_read(kinds: frozenset[bytes], versions: frozenset[bytes]) -> bool:
    def pairs() -> Iterator[wire.Object]:
        for kind in kinds:
            name = kind.decode().removesuffix("List")
            yield from (wire.Object(api_version=x.decode(), kind=name) for x in versions)

    return any(map(records.known_kind, pairs()))
