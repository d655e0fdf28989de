"""Any path of a repository with every root below it, Helm charts included."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from poolwarden.sources.changes import Unsafe
from poolwarden.sources.files import SourceFile, folders_above, is_under, resolved
from poolwarden.sources.helm.charts import Chart
from poolwarden.sources.helm.helmfile import is_helmfile
from poolwarden.sources.helm.releases import releases_installing
from poolwarden.sources.helm.values import Release, UnreadValues
from poolwarden.sources.kustomize.deployed import deployed_builds
from poolwarden.sources.kustomize.overlay import Build
from poolwarden.sources.places import FINDERS, Place
from poolwarden.sources.repository import Repository
from poolwarden.sources.roots import Reading, Root
from poolwarden.sources.sharing import value_files_beside

_SPELLED_POOL = re.compile(rb"""^[ \t-]*kind:\s*["']?NodePool\b""", re.MULTILINE)


def place_at(
    repository: Repository, path: str, value_files: tuple[str, ...] = (), *, one_root: bool = False
) -> Place:
    """`value_files` are for a chart at the path. With `one_root`, no other below it is read."""
    if path and resolved(path, "Chart.yaml") in repository.files:
        return Chart(repository, path, value_files)
    return _OneRoot(repository, path) if one_root else Folder(repository, path)


class ChartRoot(Root):
    form = "Helm chart"

    def __init__(
        self,
        repository: Repository,
        path: str,
        value_files: tuple[str, ...],
        *,
        may_be_unused: bool = False,
    ) -> None:
        """A chart that has a values file for each cluster need not render without one."""
        super().__init__(repository, path)
        self.value_files, self._may_be_unused = value_files, may_be_unused
        self.chart = Chart(repository, path, value_files)

    @property
    def name(self) -> str:
        return self.value_files[-1] if self.value_files else self.path

    @cached_property
    def inputs(self) -> dict[str, SourceFile]:
        """Without the file that declares its release, which may hold other objects too."""
        inputs = self.chart.inputs
        with suppress(Unsafe):
            if declared := self.chart.release.declared:
                inputs.pop(declared.file.path, None)
        return inputs

    @property
    def guessed_for(self) -> str | None:
        """The file whose parameters only a cluster can fill in, if this root rests on a guess."""
        with suppress(Unsafe):
            return self.chart.release.file.path if self.chart.release.is_guessed else None
        return None

    def read(self, kinds: tuple[str, ...] | None, word: str = "") -> Reading:
        reading = self.chart.read(kinds, word)
        return Reading(reading.objects) if self._may_be_unused else reading


def spells_pool(file: SourceFile) -> bool:
    """A definition of the kind itself names it too."""
    return (
        b"NodePool" in file.content
        and b"CustomResourceDefinition" not in file.content
        and _SPELLED_POOL.search(file.content) is not None
    )


def charts_under(repository: Repository, path: str) -> list[Root]:
    """Each use of a chart of NodePools that lies under the path, or is installed from there."""
    holders = repository.containing(spells_pool, ".")
    charts = {chart for file in holders if (chart := _chart_around(repository, file))}
    return [root for chart in sorted(charts) for root in _uses_of(repository, chart, path)]


def _chart_around(repository: Repository, file: SourceFile) -> str | None:
    """The chart that is installed, which for a subchart is the one above it."""
    chart = repository.chart_of(file) or (file.folder if "values" in file.name else None)
    if chart is None or not _is_chart(repository, chart):
        return None
    while chart.split("/")[-2:-1] == ["charts"] and _is_chart(repository, folders_above(chart)[1]):
        chart = folders_above(chart)[1]
    return chart


def _is_chart(repository: Repository, folder: str) -> bool:
    file = repository.files.get(resolved(folder, "Chart.yaml"))
    return file is not None and not file.is_inert


def _uses_of(repository: Repository, chart: str, path: str) -> Iterator[ChartRoot]:
    is_here = is_under(chart, path)
    declared = [
        release
        for release in releases_installing(repository, chart)
        if is_here or is_under(release.file.path, path)
    ]
    beside = value_files_beside(repository, chart) if is_here else []
    if beside:  # They stand in for values that a generator or a pipeline picks.
        declared = [x for x in declared if is_helmfile(x.file) or not _has_unread_values(x)]
    defaults = resolved(chart, "values.yaml")
    uses = [tuple(x for x in release.value_files if x != defaults) for release in declared]
    for value_files in dict.fromkeys(uses):
        yield ChartRoot(repository, chart, value_files)
    if is_here and not uses:
        yield ChartRoot(repository, chart, (), may_be_unused=bool(beside))
        yield from (ChartRoot(repository, chart, (each,)) for each in beside)


def _has_unread_values(release: Release) -> bool:
    return any(isinstance(layer, UnreadValues) for layer in release.layers)


class Folder(Place):
    """The charts are found here and not in `Place`, because a chart is read through that."""

    finders = (*FINDERS, charts_under)


class _OneRoot(Place):
    """Its cost does not grow with the applications that lie beside it, or that it includes."""

    def __init__(self, repository: Repository, path: str) -> None:
        super().__init__(repository, path)
        self.builds, self.files = [], []
        if path in repository.overlays.kustomizations:
            self.roots = [Build(repository, path)]
        else:
            finders = (*FINDERS, deployed_builds)
            self.roots = [x for find in finders for x in find(repository, path) if x.name == path]
