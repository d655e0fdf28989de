"""The one reader behind `check`, `whatif`, `fix` and `verify`: any paths to one snapshot."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.file_names import is_source
from poolwarden.inventory.folders import Opener, files_under, read_tree
from poolwarden.inventory.model import Controller, Pool, Snapshot, Source, Unread
from poolwarden.inventory.objects.collector import Collector
from poolwarden.inventory.objects.controller import agreed
from poolwarden.inventory.reader import OWNER_KEYS, read_file, read_values
from poolwarden.karpenter.gates import GATE_PATHS
from poolwarden.rules.wording import count
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.deployables import deployables, shared_once
from poolwarden.sources.files import is_under
from poolwarden.sources.helm.charts import Chart
from poolwarden.sources.helm.karpenter_release import (
    CHART,
    controller_of,
    karpenter_release,
    unreadable_gates,
)
from poolwarden.sources.helm.releases import of_chart
from poolwarden.sources.local.exclusions import Exclusions
from poolwarden.sources.local.files import LARGE_FILE, TooMuch
from poolwarden.sources.local.objects import TreeObjects
from poolwarden.sources.local.trees import Tree, open_tree
from poolwarden.sources.roots import Progress, silently
from poolwarden.sources.survey import GUESSED
from poolwarden.sources.yaml.parts import with_sources

_LINK = "It is a symbolic link, which is not followed. Name the path that it leads to."


class Reader:
    def __init__(
        self,
        exclusions: Exclusions,
        progress: Progress = silently,
        *,
        workloads: Collection[str] = (),
        is_strict: bool = False,
    ) -> None:
        """`workloads` are the names of those that must be seen as they render.

        A strict reader sees what a commit would deploy: it follows no link, and reads even a
        single file as part of its repository.
        """
        self._exclusions, self._progress = exclusions, progress
        self._workloads, self._is_strict = workloads, is_strict
        self.collector = Collector(OWNER_KEYS)
        self.trees: list[Tree] = []
        self._controllers: list[Controller] = []
        self._unread: list[Unread] = []
        self._hides_gates = False

    def read(self, paths: Sequence[str], values: Sequence[str]) -> Snapshot:
        """Beside a chart, `values` are that chart's. Otherwise they are Karpenter's."""
        kept = [x for x in paths if not (Path(x).is_file() and self._exclusions.match(x))]
        trees = [path for path in kept if self._is_tree(path)]
        charts = [x for x in trees if Path(x.removesuffix("Chart.yaml"), "Chart.yaml").is_file()]
        for path in kept:
            if path not in trees:
                read_file(path, self.collector)
        for path in trees:
            try:
                own = values if path in charts else ()
                tree = open_tree(path, own, self._exclusions, loads_dumps=False)
            except TooMuch as error:
                if self._is_strict:
                    raise
                self.collector.losses.add(f"Nothing was rendered. {error}")
                self._stream([path])
            else:
                self.add(tree)
        return self.snapshot(() if charts else values)

    def _is_tree(self, path: str) -> bool:
        file = Path(path)
        if path == "-" or not file.is_file():
            return path != "-" and file.is_dir()
        is_dump = path.endswith(".gz") or file.stat().st_size > LARGE_FILE
        return is_source(file.name) or (self._is_strict and not is_dump)

    def add(self, tree: Tree) -> None:
        self._progress("Finding roots", 0, 0)
        self.trees.append(tree)
        survey = tree.checkout.survey
        survey.place.progress = self._progress
        pools = [_as_shown(pool, tree.shown) for pool in shared_once(deployables(survey))]
        self.collector.add_pools(pools, read_from=map(tree.shown, tree.files))
        gates = list(unreadable_gates(tree.repository, tree.place))
        self._hides_gates |= bool(gates)
        self._unread += [replace(x, file=tree.shown(x.file)) for x in (*survey.unread, *gates)]
        self._controllers += _controllers(tree)
        TreeObjects(tree, self.collector, self._workloads).add(self._progress)
        for path in survey.unlisted:
            self.collector.losses.add(
                f"{tree.shown(path)} defines a NodePool that its kustomization does not list, so "
                "it was not checked."
            )
        for path in survey.guessed_for:
            self.collector.losses.add(f"{tree.shown(path)} {GUESSED}")
        if left_out := [x for x in tree.files if is_under(x, tree.place) and tree.is_excluded(x)]:
            self.collector.losses.add(f"--exclude left out {count(len(left_out), 'file')}.")
        streamed = [path for path in tree.unloaded if not tree.is_excluded(path)]
        if self._is_strict:
            self._unread += [Unread(file=tree.shown(x), reason=_LINK) for x in tree.outward_links]
            streamed = [path for path in streamed if (tree.root / path).is_file()]
        else:
            streamed += tree.outward_links
        self._stream([tree.shown(path) for path in streamed])

    def _stream(self, paths: list[str]) -> None:
        files: dict[str, Opener] = {x: opener for path in paths for x, opener in files_under(path)}
        kept = {name: files[name] for name in files if not self._exclusions.match(name)}
        read_tree(kept, self.collector)

    def snapshot(self, values: Sequence[str] = ()) -> Snapshot:
        """`values` are files of values for Karpenter's chart, which win over what was found."""
        stated = read_values(values)
        if self._hides_gates and not stated:
            known = agreed(self._controllers) or Controller()
            self._controllers = [replace(known, gates=dict.fromkeys(GATE_PATHS))]
        self.collector.add_controllers(self._controllers)
        for entry in self._unread:
            self.collector.unread.append(InputError(entry.reason, file=entry.file))
        return self.collector.snapshot(values=stated)


def _controllers(tree: Tree) -> Iterator[Controller]:
    place, found = tree.checkout.survey.place, []
    if isinstance(place, Chart):
        with suppress(Unsafe):  # The pools report it.
            found = [x for x in [of_chart(tree.repository, place.release, CHART)] if x]
    else:
        for path in tree.installations:
            with suppress(Unsafe):
                found.append(karpenter_release(tree.repository, path))
    for controller in map(controller_of, found):
        source = controller.source
        yield replace(controller, source=source and replace(source, file=tree.shown(source.file)))


def _as_shown(pool: Pool, shown: Callable[[str], str]) -> Pool:
    def moved(source: Source | None) -> Source:
        return replace(source, file=shown(source.file)) if source else Source(file="")

    return replace(with_sources(pool, moved), roots=tuple(map(shown, pool.roots)))
