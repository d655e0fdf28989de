"""Guess which of a chart's values feed a field of a rendered pool. Rendering judges each guess."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import Source
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.editing.recipes import BUDGETS, NODE_LIMIT
from poolwarden.sources.edits import FieldEdit, Path, Put, edited, value_at
from poolwarden.sources.files import Manifest, SourceFile
from poolwarden.sources.helm.own_values import with_mark
from poolwarden.sources.helm.templates import ACTION, Definition, definitions_of
from poolwarden.sources.helm.values import Parameters, Release, Tree
from poolwarden.sources.repository import Repository
from poolwarden.sources.text import line_number

# Where it edits, and the edit. That gives None if it turns out not to apply.
Attempt = tuple[Source, Callable[[], Repository | None]]

_MOST_GUESSES = 16
_REFERENCE = re.compile(r"(?:\.[A-Za-z_]\w*)+")
_NAMES_FIELD: dict[Path, re.Pattern[str]] = {
    BUDGETS: re.compile(r"\w*[bB]udgets"),
    NODE_LIMIT: re.compile(r"nodes|\w+Nodes|node[sA-Z]\w*Limit|nodeLimit"),
}


@dataclass(frozen=True)
class Origin:
    """What a rendered object was made from."""

    release: Release
    template: SourceFile
    rendered: Manifest
    subchart: Path = ()  # Where the release's values hold those of the template's chart.

    def source_of(self, path: Path) -> Source:
        """The value that a path is copied from, or else the template's nearest line."""
        places = [each.source_of(path) for each in self._definitions[:1]]
        line, is_spelled = places[0] if places else (Source(file=self.template.path), False)
        if path[: len(BUDGETS)] == BUDGETS and self.rendered.get(*BUDGETS) is not None:
            for holder in () if self._is_spelled_out(BUDGETS) else self._holders(BUDGETS):
                if source := self._in_values((*holder, *path[len(BUDGETS) :])):
                    return source
        elif path == BUDGETS:
            homes = (self._in_values(home) for home in self._homes if home)
            return next(filter(None, homes), line) if self._takes_budgets else line
        elif path and not is_spelled and self.rendered.get(*path) is not None:
            copies = (each for each in self._equal_to(path) if each[-1] == path[-1])
            return next(filter(None, map(self._in_values, copies)), line)
        return line

    def attempts(self, repository: Repository, edits: list[FieldEdit]) -> Iterator[Attempt]:
        field = BUDGETS if edits[-1].path[:2] == BUDGETS[:2] else NODE_LIMIT
        if not self._is_spelled_out(field):
            for path in self._holders(field):
                yield from self._in_place(repository, path, field, edits)
            yield from self._as_own_value(repository, field, edits)
        for each in self._definitions[:3]:
            write = partial(each.write, repository, self.rendered, field, edits)
            yield each.source_of(field)[0], write
        if len(edits) == 1 and isinstance(edit := edits[0], Put):
            # One templated value, such as the `nodes` of a budget that is otherwise spelled out.
            named = {step for each in self._references(field) for step in each}
            for path in [each for each in self._equal_to(edit.path) if each[-1] in named][:4]:
                yield from self._in_place(repository, path, edit.path, edits)

    def drops_reasons(self, edits: list[FieldEdit]) -> Unsafe | None:
        """Why no value can help, if the template copies budgets key by key and lacks this one."""
        text = self.template.text
        copied = re.search(r"nodes:.*\{\{.*\.nodes\b", text)
        if edits[-1].path[:2] != BUDGETS[:2] or not copied or "reasons" in text:
            return None
        reason = "This template copies each budget without its `reasons`. Pass them on first."
        return self.template.refusal(reason, line_number(text, copied.start()))

    @cached_property
    def _definitions(self) -> list[Definition]:
        return definitions_of(self.template, self.rendered)

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self.release.values

    @property
    def _takes_budgets(self) -> bool:
        """Whether values could give budgets to a pool that has none."""
        return all(
            each.may_copy(BUDGETS[:2]) or each.source_of(BUDGETS)[1]
            for each in self._definitions[:1]
        )

    def _is_spelled_out(self, field: Path) -> bool:
        """Then equal values are a coincidence, unless the entries are only a default."""
        return any(each.spells_out(field) for each in self._definitions[:1]) and not any(
            _NAMES_FIELD[field].fullmatch(str(each[-1])) for each in self._references(field)
        )

    def _in_values(self, path: Path) -> Source | None:
        layer = self.release.winner(path)
        return _source(layer, path) if isinstance(layer, Tree) else None

    def _in_place(
        self, repository: Repository, path: Path, field: Path, edits: list[FieldEdit]
    ) -> Iterator[Attempt]:
        layer, edit = self.release.winner(path), edits[0]
        moved = [replace(each, path=(*path, *each.path[len(field) :])) for each in edits]
        if isinstance(layer, Tree):
            yield _source(layer, path), partial(layer.edit, repository, moved)
        elif isinstance(layer, Parameters) and isinstance(edit, Put) and field != BUDGETS:
            yield layer.entries.source_of(), partial(layer.put, repository, path, edit.value)
        if layer and layer.file.path in repository.avoided:
            yield from self._overriding(repository, path, moved)

    def _overriding(
        self, repository: Repository, path: Path, edits: list[FieldEdit]
    ) -> Iterator[Attempt]:
        """A later values file repeats a shared value, with the edits. It cannot for a list's."""
        top = self.release.narrowest
        if top and all(isinstance(step, str) for step in path):
            put = Put(path, value_at(reduce(edited, edits, self._values), *path))
            yield (
                _source(top, path),
                lambda: with_mark(top.edit(repository, [put]), top.file.path, path),
            )

    def _as_own_value(
        self, repository: Repository, field: Path, edits: list[FieldEdit]
    ) -> Iterator[Attempt]:
        """The pool gets a value of its own, in place of a default or of one that it shares."""
        if field == BUDGETS and self.rendered.get(*field) is None and not self._takes_budgets:
            return
        wanted = reduce(edited, edits, self.rendered.data)
        block = field[:-1]
        for path in self._likely_paths(field)[:_MOST_GUESSES]:
            layer = self._layer_for(path)
            if layer is None:
                continue
            puts: list[FieldEdit] = [Put(path, value_at(wanted, *field))]
            is_new_block = len(edits) > 1 and not self.rendered.get(*block)
            if is_new_block and path[-2:] == field[-2:]:
                beside = (*path[:-1], "consolidateAfter")
                puts.insert(0, Put(beside, value_at(wanted, *block, "consolidateAfter")))
            yield _source(layer, path), partial(layer.edit, repository, puts)
            if self.rendered.get(*block) and value_at(self._values, *path[:-1]) is None:
                # Its own block would displace a default one, so it must repeat all of that.
                whole: list[FieldEdit] = [Put(path[:-1], value_at(wanted, *block))]
                if path[-2:] == field[-2:]:
                    yield _source(layer, path), partial(layer.edit, repository, whole)

    def _likely_paths(self, field: Path) -> list[Path]:
        """A place that describes the pool, followed by the end of a name that the template uses."""
        endings: list[Path] = []
        for reference in self._references(field):
            endings += [reference[start:] for start in range(len(reference))]
        endings += [each for each in (field[1:], field, field[2:]) if self._may_use(str(each[0]))]
        paths = dict.fromkeys((*home, *ending) for home in self._homes for ending in endings)
        holders = self._holders(field)

        def doubt(path: Path) -> tuple[bool, bool]:
            is_own = any(path[: len(home)] == home for home in self._homes if home != self.subchart)
            return not is_own, value_at(self._values, *path[:-2]) is None

        return sorted((path for path in paths if path not in holders), key=doubt)

    def _may_use(self, key: str) -> bool:
        return key in self.template.text or all(x.copies_spec for x in self._definitions[:1])

    def _references(self, field: Path) -> list[Path]:
        """The values that the template may take the field from, as it names them."""

        def named_in(text: str) -> list[Path]:
            found = _REFERENCE.findall(" ".join(ACTION.findall(text)))
            steps = (tuple(each.removeprefix(".Values").split(".")[1:]) for each in found)
            return list(dict.fromkeys(filter(None, steps)))

        def feeding(path: Path) -> list[Path]:
            return [x for each in self._definitions[:1] for x in named_in(each.feeding(path))]

        everywhere = named_in(self.template.text)
        by_name = [each for each in everywhere if _NAMES_FIELD[field].fullmatch(str(each[-1]))]
        beside = feeding(field)
        above = [] if beside else [(*each, field[-1]) for each in feeding(field[:-1])]
        return list(dict.fromkeys([*by_name, *beside, *above]))

    def _layer_for(self, path: Path) -> Tree | None:
        """Lists are not merged, so a key inside one goes to the layer that holds the list."""
        lists = [depth for depth, step in enumerate(path) if isinstance(step, int)]
        if lists or self.release.winner(path):
            layer = self.release.winner(path[: lists[0]] if lists else path)
            return layer if isinstance(layer, Tree) else None
        return self.release.narrowest

    @cached_property
    def _homes(self) -> list[Path]:
        """The mappings that may describe the pool, the most likely first."""
        name = self.rendered.name

        def likeness(path: Path, data: dict[str, Any]) -> int:
            key = str(path[-1]) if path else ""
            names = (data.get("name"), value_at(data, "metadata", "name"))
            words = {key, *map(as_text, names)} - {""}
            if name in words and key != "metadata":
                return 3
            if any(f"-{word}-" in f"-{name}-" for word in words):
                return 2
            return int(re.fullmatch(r"(?i).*node_?pool", key) is not None)

        mappings = [(path, data) for path, data in _walk(self._values) if isinstance(data, dict)]
        scored = [
            (likeness(path, data), "pool" in str(path).lower(), path) for path, data in mappings
        ]
        ranked = sorted(scored, key=lambda each: each[:2], reverse=True)
        return list(dict.fromkeys([*(path for score, _, path in ranked if score), self.subchart]))

    def _holders(self, field: Path) -> list[Path]:
        """The values that a rendered field may be a copy of: the pool's own first."""
        found = self._equal_to(field)
        if field != BUDGETS or not self.rendered.get(*field):
            word = "budget" if field == BUDGETS else "node"
            found = [path for path in found if word in str(path[-1]).lower()]
        return found[:4]

    def _equal_to(self, field: Path) -> list[Path]:
        rendered = self.rendered.get(*field)
        if rendered is None:
            return []
        found = [path for path, data in _walk(self._values) if path and _gives(data, rendered)]
        homes = [home for home in self._homes if home]

        def rank(path: Path) -> int:
            return next((n for n, x in enumerate(homes) if path[: len(x)] == x), len(homes))

        return sorted(found, key=rank)


def _source(layer: Tree, path: Path) -> Source:
    return layer.root.source_of(*path) if layer.root else Source(file=layer.file.path)


def _walk(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, data
    if isinstance(data, dict | list):
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _walk(value, (*path, step))


def _gives(value: Any, rendered: Any) -> bool:
    """Templates often quote what they copy, and fill in the keys that are left out."""
    if isinstance(rendered, dict):
        stated = {k: v for k, v in value.items() if v} if isinstance(value, dict) else {}
        return bool(stated) and all(_gives(each, rendered.get(key)) for key, each in stated.items())
    if isinstance(rendered, list):
        is_alike = isinstance(value, list) and len(value) == len(rendered)
        return is_alike and all(map(_gives, value, rendered))
    return not isinstance(value, dict | list) and as_text(value) == as_text(rendered)
