"""A Helm release's values as layers: what they come to, and which layer to edit."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.objects.controller import layered
from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.karpenter.gates import CONSENT_GATES, GATE_PATHS
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.editing.recipes import written
from poolwarden.sources.editing.writing import write_first, write_under
from poolwarden.sources.edits import (
    Append,
    FieldEdit,
    Path,
    Put,
    Quoted,
    dotted,
    overlap,
    value_at,
    with_value,
)
from poolwarden.sources.files import Manifest, SourceFile
from poolwarden.sources.helm.own_values import with_mark
from poolwarden.sources.repository import Repository
from poolwarden.sources.text import line_number
from poolwarden.sources.yaml.go_templates import GoTemplateText

APPLICATION_SET, ADD_ON = "Argo CD ApplicationSet", "Argo CD add-on"

_CONSENT_PATHS = {GATE_PATHS[gate] for gate in CONSENT_GATES}
_STEP = re.compile(r"\[(\d{1,3})\]|((?:\\\.|[^.\[])+)")


@dataclass(frozen=True, slots=True, eq=False)
class Tree:
    """A mapping of values. Without `root` it is a file that is still empty."""

    file: SourceFile
    root: Manifest | None

    @property
    def data(self) -> dict[str, Any]:
        return (self.root and self.root.data) or {}

    def edit(self, repository: Repository, edits: list[FieldEdit]) -> Repository:
        if self.root is None:
            return write_first(repository, self.file, edits)
        return write_under(repository, self.root, edits)

    def put(self, repository: Repository, path: Path, value: Any) -> Repository:
        if self.root:
            written(self.root, path, (str, int, float))
        return self.edit(repository, [Put(path, value)])


@dataclass(frozen=True, slots=True, eq=False)
class Parameters:
    """A list of `name` and `value`, each read as `helm --set` reads it."""

    entries: Manifest

    @property
    def file(self) -> SourceFile:
        return self.entries.file

    @property
    def data(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for entry in self.entries.children():
            data = _with_parameter(data, parameter_path(entry.word("name")), _typed(entry))
        return data

    def put(self, repository: Repository, path: Path, value: Any) -> Repository:
        text = Quoted(as_text(value).replace(",", r"\,") if self.file.is_hcl else as_text(value))
        for entry in reversed(self.entries.children()):
            if parameter_path(entry.word("name")) == path:
                old = written(entry, ("value",), (str, int, float))
                keeps_type = type(old) is type(value) and not isinstance(value, str)
                return write_under(
                    repository, entry, [Put(("value",), value if keeps_type else text)]
                )
        name = ".".join(str(step).replace(".", r"\.") for step in path)
        return write_under(repository, self.entries, [Append((), {"name": name, "value": text})])


@dataclass(frozen=True, slots=True, eq=False)
class UnreadValues:
    """Values that cannot be read. They may be known to set only `paths`, or keys in `text`."""

    refusal: Unsafe
    text: str | None = None
    paths: tuple[Path, ...] = ()
    data: dict[str, Any] = field(default_factory=dict)

    def obstacle_to(self, path: Path, key: str | int) -> Unsafe | None:
        if self.paths:
            return self.refusal if any(overlap(each, path) for each in self.paths) else None
        if self.text is None:
            return self.refusal
        if match := re.search(rf"^[^#\n]*?\b{re.escape(str(key))}\b", self.text, re.MULTILINE):
            line = self.refusal.line or line_number(self.text, match.end())
            reason = f"{key} may also be set here. {self.refusal.reason}"
            return Unsafe(reason, file=self.refusal.file, line=line)
        return None


Layer = Tree | Parameters | UnreadValues


@dataclass(frozen=True, slots=True, eq=False)
class Release:
    """One installation of a chart."""

    chart: str
    form: str  # In words.
    file: SourceFile
    layers: tuple[Layer, ...]  # Each overrides those before it.
    declared: Manifest | None = None
    name: str = ""
    namespace: str = ""
    version: str = ""
    folder: str | None = None  # Of the chart, when the repository holds it.
    prefix: Path = ()  # Where an umbrella chart keeps this chart's values.
    value_files: tuple[str, ...] = ()
    home: Layer | None = None  # The configured file. Nothing below it is edited.
    create: Callable[[Path, Any], Repository] | None = None  # Adds a first layer of its own.
    # If it stands for several, as in a Helmfile with environments: each, with its own paths.
    instances: Callable[[], list["Release"]] | None = None
    is_guessed: bool = False  # Its chart or its values files were picked by their names.

    @property
    def expanded(self) -> list["Release"]:
        return (self.instances and self.instances()) or [self]

    @property
    def paths(self) -> set[str]:
        """The files that it draws on."""
        paths = {self.file.path, *self.value_files}
        return paths | {
            layer.file.path for layer in self.layers if not isinstance(layer, UnreadValues)
        }

    @property
    def values(self) -> dict[str, Any]:
        """What the layers that can be read come to."""
        merged = reduce(layered, (layer.data for layer in self.layers), dict[str, Any]())
        values = value_at(merged, *self.prefix)
        return values if isinstance(values, dict) else {}

    @property
    def is_generated(self) -> bool:
        """Whether Argo CD makes one for each cluster, filling in its inline values' parameters."""
        return self.form in (APPLICATION_SET, ADD_ON)

    @property
    def narrowest(self) -> Tree | None:
        """Where a new value reaches the fewest clusters. An ApplicationSet's own serve them all."""
        trees = [layer for layer in self.layers if isinstance(layer, Tree)]
        own = [x for x in trees if not (self.is_generated and x.file.path == self.file.path)]
        return (own or trees)[-1] if trees else None

    def winner(self, path: Path) -> Tree | Parameters | None:
        for layer in reversed(self.layers):
            if not isinstance(layer, UnreadValues) and _decides(layer.data, (*self.prefix, *path)):
                return layer
        return None

    def obstacle(self, path: Path, key: str | None = None) -> Unsafe | None:
        """Why the value at a path is not known, if it is not."""
        winner = self.winner(path)
        if self.prefix and winner and isinstance(value_at(winner.data, *self.prefix), str):
            return self.refusal(f"A placeholder hides the values under {dotted(self.prefix)}.")
        return self._obstacle_above(winner, path, key)

    def put(self, repository: Repository, path: Path, value: Any) -> Repository:
        whole = (*self.prefix, *path)
        layers = [each for each in self._places_for(path) if not self._obstacle_above(each, path)]
        if layers and not repository.avoided:
            return layers[0].put(repository, whole, value)
        for layer in sorted(layers, key=self.layers.index, reverse=True):  # The narrowest first.
            with suppress(Unsafe):
                after = layer.put(repository, whole, value)
                # Consent is each cluster's own, so such a gate stays unless it overrides another.
                is_for_good = path in _CONSENT_PATHS and self.winner(path) is None
                is_new = not _decides(layer.data, whole) and layer.file.path in after.edited
                return (
                    with_mark(after, layer.file.path, whole)
                    if is_new and not is_for_good
                    else after
                )
        if self.create:
            return self.create(whole, value)
        raise self.obstacle(path) or self.refusal(
            f"This release has no values of its own that {dotted(whole)} could be added to."
        )

    def refusal(self, reason: str, path: Path = ()) -> Unsafe:
        if path and isinstance(winner := self.winner(path), Tree) and winner.root:
            return winner.root.refusal(reason, *self.prefix, *path)
        return self.declared.refusal(reason) if self.declared else self.file.refusal(reason)

    def _obstacle_above(
        self, floor: Layer | None, path: Path, key: str | None = None
    ) -> Unsafe | None:
        whole = (*self.prefix, *path)
        for layer in reversed(self.layers):
            if layer is floor:
                break
            if isinstance(layer, UnreadValues) and (
                obstacle := layer.obstacle_to(whole, key or path[-1])
            ):
                return obstacle
        return None

    def _places_for(self, path: Path) -> Iterator[Tree | Parameters]:
        """The layers in which a value would win, the most fitting first."""
        winner = self.winner(path)
        floor = max(self.layers.index(each) if each else 0 for each in (winner, self.home))
        layers = [layer for layer in self.layers[floor:] if not isinstance(layer, UnreadValues)]
        yield from (layer for layer in layers if layer in (winner, self.home))
        whole = (*self.prefix, *path)

        def fitness(layer: Tree | Parameters) -> tuple[bool, int, bool]:
            # A chart's own values.yaml serves every release of that chart.
            is_own = layer.file.path in self.value_files or layer.file.folder != self.folder
            siblings = sum(value_at(layer.data, *whole[:n]) is not None for n in range(len(whole)))
            return is_own, siblings, isinstance(layer, Tree)

        yield from sorted(layers, key=fitness)[::-1]  # Later layers win ties.


def _decides(data: Any, path: Path) -> bool:
    """Whether a layer sets a value, or puts something other than a mapping above it."""
    for step in path:
        if not isinstance(data, dict):
            return data is not None
        if step not in data:
            return False
        data = data[step]
    return True


def parameter_path(name: str) -> Path:
    return tuple(
        int(index) if index else key.replace("\\.", ".") for index, key in _STEP.findall(name)
    )


def _typed(entry: Manifest) -> Any:
    text = entry.word("value")
    if entry.get("forceString") or entry.word("type") == "string":
        return text
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text):
        return int(text)
    plain = text.replace(r"\,", ",")
    return {"true": True, "false": False, "null": None}.get(text.lower(), plain)


def _with_parameter(data: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    step = path[0]
    if isinstance(step, int):
        data = data if isinstance(data, list) else []
        data = data + [None] * (step + 1 - len(data))
    elif not isinstance(data, dict):
        data = {}
    return with_value(data, (step,), _with_parameter(value_at(data, step), path[1:], value))


def layer_of_file(file: SourceFile) -> Tree | UnreadValues:
    """A values file, or YAML text that stands for one."""
    if file.fault:
        return UnreadValues(file.refusal(f"The values cannot be read. {file.fault}"))
    if isinstance(file, GoTemplateText) and file.first_action:
        reason = "A template action decides which values this file holds."
        return UnreadValues(file.refusal(reason, file.first_action))
    documents = [document for document in file.documents if document.data not in (None, {})]
    if len(documents) > 1 or not all(isinstance(each.data, dict) for each in documents):
        reason = "A values file holds one mapping, and this one holds something else."
        return UnreadValues(file.refusal(reason, documents[0].line_of(())))
    return Tree(file, Manifest(documents[0], (), documents[0].data) if documents else None)


def layer_of_mapping(holder: Manifest) -> Tree | UnreadValues:
    if isinstance(holder.data, dict) and not any(map(has_placeholder, holder.data)):
        return Tree(holder.file, holder)
    return UnreadValues(holder.refusal("These values are computed, and may override any other."))


def layer_of_parameters(entries: Manifest) -> Parameters | UnreadValues:
    names = [entry.word("name") for entry in entries.children()]
    if isinstance(entries.data, list) and all(
        0 < len(parameter_path(name)) < 20 and name[0] != "[" and not has_placeholder(name)
        for name in names
    ):
        return Parameters(entries)
    return UnreadValues(entries.refusal("These settings are computed, and may override any other."))
