"""Which base or patch wrote each field of an object that Kustomize renders.

This follows Kustomize only far enough to choose where to edit. Rendering judges the choice.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from poolwarden.inventory.model import Source
from poolwarden.sources.edits import Append, FieldEdit, Path, Put, Remove, pointed_at, pointer_to
from poolwarden.sources.files import Manifest, SourceFile, resolved
from poolwarden.sources.kustomize.patches import selects
from poolwarden.sources.repository import Repository
from poolwarden.sources.yaml.excerpts import embedded_in

_MOST_KUSTOMIZATIONS = 2_000
_LABEL_TERM = re.compile(r"(!?)\s*([\w./-]+)\s*(?:(!=|==?|notin\b|in\b)\s*(\([^)]*\)|[\w.-]*))?")


class Field:
    def __init__(self, origin: Manifest) -> None:
        self.origins = [origin]  # Each place that wrote it. Only a mapping has several.
        self.operation: Manifest | None = (
            None  # The JSON patch operation that added it to its list.
        )

    @cached_property
    def children(self) -> dict[str, "Field"] | list["Field"] | None:
        origin = self.origins[0]
        if isinstance(origin.data, dict):
            return {key: Field(origin.child(key)) for key in origin.data}
        return list(map(Field, origin.children())) if isinstance(origin.data, list) else None

    @property
    def data(self) -> Any:
        if isinstance(self.children, dict):
            return {key: each.data for key, each in self.children.items()}
        return self.origins[-1].data if self.children is None else [x.data for x in self.children]

    def child(self, step: str | int) -> "Field | None":
        if isinstance(self.children, dict):
            return self.children.get(str(step))
        if self.children and str(step).isdecimal() and int(step) < len(self.children):
            return self.children[int(step)]
        return None

    def deepest(self, path: Path) -> tuple["Field", Path]:
        """The last field on a path that is there, and the rest of the path."""
        if path and (child := self.child(path[0])):
            return child.deepest(path[1:])
        return self, path

    def word(self, *path: str) -> str:
        found, rest = self.deepest(path)
        return "" if rest else found.origins[-1].word()

    def merge(self, patch: Manifest) -> None:
        if not isinstance(self.children, dict) or patch.get("$patch") == "replace":
            self.origins, self.children = [], {}
        self.origins.append(patch)
        for key, value in patch.data.items():
            if value is None or patch.get(key, "$patch") == "delete":
                self.children.pop(key, None)
            elif isinstance(value, dict) and key in self.children:
                self.children[key].merge(patch.child(key))
            else:
                self.children[key] = Field(patch.child(key))

    def operate(self, operation: Manifest) -> None:
        verb, path = operation.word("op"), pointed_at(operation.word("path"))
        parent, rest = self.deepest(path[:-1])
        if rest or not path or verb not in ("add", "replace", "remove"):
            return
        new = [] if verb == "remove" else [Field(operation.child("value"))]
        if isinstance(parent.children, dict):
            parent.children.pop(path[-1], None)
            parent.children.update(dict.fromkeys(path[-1:], new[0]) if new else {})
        elif isinstance(parent.children, list):
            index = int(path[-1]) if path[-1].isdecimal() else len(parent.children)
            parent.children[index : index + (verb != "add")] = new
            if verb == "add":
                new[0].operation = operation


@dataclass(eq=False, slots=True)
class TracedObject:
    defined: Manifest
    _root: Field
    name: str
    namespace: str
    earlier_names: set[str] = field(default_factory=set)
    unmerged: list[Manifest] = field(default_factory=list)

    @property
    def root(self) -> Field:
        """Patches are merged only when asked for, since an edit is about one object of hundreds."""
        while self.unmerged:
            self._root.merge(self.unmerged.pop(0))
        return self._root

    def rename(self, name: str) -> None:
        self.earlier_names.add(self.name)
        self.name = name

    def is_selected_by(self, target: Manifest) -> bool:
        return (
            selects(target.kind, self.defined.kind)
            and selects(target.word("group"), self.defined.group)
            and any(selects(target.word("name"), name) for name in (self.name, *self.earlier_names))
            and any(
                selects(target.word("namespace"), namespace)
                for namespace in (self.namespace, self.defined.word("metadata", "namespace"))
            )
            and self._has(target.word("labelSelector"), "labels")
            and self._has(target.word("annotationSelector"), "annotations")
        )

    def _has(self, selector: str, section: str) -> bool:
        for negated, key, operator, values in _LABEL_TERM.findall(selector):
            value = self.root.word("metadata", section, key)
            holds = value in re.findall(r"[\w.-]+", values) if operator else bool(value)
            if holds == bool(negated or operator in ("!=", "notin")):
                return False
        return True


class Tracer:
    def __init__(
        self,
        repository: Repository,
        folder: str,
        inputs: Container[str],
        deployer: Manifest | None = None,
    ) -> None:
        """`deployer` holds the settings that Flux or Argo CD applies on top."""
        self._inputs, self._deployer = inputs, deployer
        self._repository = repository
        self._folder = folder
        self._by_kind: dict[str, dict[str, list[TracedObject]]] = {}  # Then by name.
        self._visits = 0

    def find(self, rendered: Manifest) -> TracedObject | None:
        kind = rendered.kind
        if kind not in self._by_kind:
            self._visits = 0
            objects = self._build(self._folder, kind, [])
            if self._deployer:
                self._transform(self._deployer, objects)
            self._by_kind[kind] = {}
            for each in objects:
                self._by_kind[kind].setdefault(each.name, []).append(each)
        found = self._by_kind[kind].get(rendered.name, [])
        if len(found) > 1:
            found = [x for x in found if x.namespace == rendered.word("metadata", "namespace")]
        return found[0] if len(found) == 1 else None

    def _build(self, path: str, kind: str, objects: list[TracedObject]) -> list[TracedObject]:
        """`objects` are those that a component is applied to."""
        if file := self._repository.files.get(path):
            manifests = file.manifests if path in self._inputs and kind in file.text else ()
            return [
                TracedObject(each, Field(each), each.name, each.word("metadata", "namespace"))
                for each in manifests
                if each.kind == kind
            ]
        kustomization = self._repository.overlays.kustomizations.get(path)
        if not kustomization or kustomization.path not in self._inputs:
            return objects
        self._visits += 1
        if self._visits > _MOST_KUSTOMIZATIONS:
            return objects
        for settings in kustomization.manifests:
            for entry in (*settings.children("resources"), *settings.children("bases")):
                objects = objects + self._build(resolved(path, entry.word()), kind, [])
            for entry in settings.children("components"):
                objects = self._build(resolved(path, entry.word()), kind, objects)
            self._transform(settings, objects)
        return objects

    def _transform(self, settings: Manifest, objects: list[TracedObject]) -> None:
        """In the order of Kustomize's built-in transformers."""
        for entry in (*settings.children("patchesStrategicMerge"), *settings.children("patches")):
            self._patch(entry, objects)
        for each in objects:
            each.namespace = settings.word("namespace") or each.namespace
            each.rename(settings.word("namePrefix") + each.name + settings.word("nameSuffix"))
        for entry in settings.children("patchesJson6902"):
            self._patch(entry, objects)
        for entry in settings.children("replicas"):
            for each in objects:
                is_named = entry.word("name") in (each.name, *each.earlier_names)
                if (
                    is_named
                    and each.defined.kind != "NodePool"
                    and (spec := each.root.child("spec"))
                ):
                    _set(spec, "replicas", Field(entry.child("count")))

    def _patch(self, entry: Manifest, objects: list[TracedObject]) -> None:
        if not objects or (body := self._body(entry)) is None:
            return
        has_target = bool(entry.get("target"))
        selected = [each for each in objects if each.is_selected_by(entry.child("target"))]
        for part in body.manifests:
            for each in selected if has_target else list(_named_by(part, objects)):
                if part.word("op"):
                    each.root.operate(part)
                    if part.word("path") == "/metadata/name":
                        each.rename(part.word("value"))
                elif part.get("$patch") != "delete":
                    each.unmerged.append(part)
                elif each in objects:
                    objects.remove(each)

    def _body(self, entry: Manifest) -> SourceFile | None:
        if entry.word("patch"):
            return embedded_in(entry.child("patch"))
        if "\n" in entry.word():
            return embedded_in(entry)
        return self._repository.files.get(
            resolved(entry.file.folder, entry.word("path") or entry.word())
        )


def _set(parent: Field, key: str, child: Field) -> None:
    if isinstance(parent.children, dict):
        parent.children[key] = child


def _named_by(patch: Manifest, objects: list[TracedObject]) -> Iterator[TracedObject]:
    for each in objects:
        namespaces = ("", each.namespace, each.defined.word("metadata", "namespace"))
        if (
            patch.kind == each.defined.kind
            and patch.name in (each.name, *each.earlier_names)
            and patch.word("metadata", "namespace") in namespaces
        ):
            yield each


def origin_of(traced: TracedObject | None, fallback: SourceFile, path: Path) -> Source:
    if traced is None:
        return Source(file=fallback.path)
    return traced.root.deepest(path)[0].origins[-1].source_of()


def translated_edit(
    traced: TracedObject, edit: FieldEdit, *, nearest: bool
) -> tuple[Manifest, FieldEdit]:
    """An edit of the rendered object as an edit of what is written, with the place it starts at."""
    found, rest = traced.root.deepest(edit.path)
    if isinstance(edit, Put) and rest:
        # A mapping that an overlay's patch writes into can take a new key as well as the base's.
        home, rest = _nearest_patch(traced, edit.path) if nearest else (found.origins[0], rest)
        return home, replace(edit, path=rest)
    home = found.origins[-1]
    entries = found.children if isinstance(found.children, list) else []
    if isinstance(edit, Append) and entries and (last := entries[-1].operation):
        # An entry that is added to the list itself would come before this operation's.
        operation: dict[str, Any] = {"op": "add", "path": pointer_to((*edit.path, "-"))}
        return _list_of(last), Append((), operation | {"value": edit.value})
    if isinstance(edit, Remove) and edit.index < len(entries):
        entry = entries[edit.index].operation or entries[edit.index].origins[0]
        if isinstance(index := entry.prefix[-1], int):
            return _list_of(entry), Remove((), index)
    return home, replace(edit, path=())


def _nearest_patch(traced: TracedObject, path: Path) -> tuple[Manifest, Path]:
    found, rest = traced.root.deepest(path)
    patch = traced.root.origins[-1]
    # Merging reaches through mappings alone, and an operation may undo it later.
    by_operation = "value" in found.origins[0].prefix
    if by_operation or patch is traced.defined or not all(isinstance(step, str) for step in path):
        return found.origins[-1], rest
    return patch, path


def _list_of(entry: Manifest) -> Manifest:
    document = entry.document
    return Manifest(document, (), document.data).child(*entry.prefix[:-1])
