"""Which fields of which objects a set of Kustomize settings may change.

Nothing is rendered, so every doubt counts as "may".
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from poolwarden.inventory.formats.fields import list_at
from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.sources.edits import Path, overlap, pointed_at, value_at
from poolwarden.sources.files import Manifest, SourceFile, resolved

_EVERYTHING: tuple[Path, ...] = ((),)
_IDENTITY: tuple[Path, ...] = (("apiVersion",), ("kind",), ("metadata", "name"))
_PATCH_KEYS = ("patches", "patchesStrategicMerge", "patchesJson6902")
_NAMING = frozenset({"group", "version", "kind", "name", "namespace"})
_HARMLESS_TRANSFORMERS = ("LabelTransformer", "AnnotationsTransformer", "ImageTagTransformer")


@dataclass(frozen=True, slots=True)
class Patch:
    declared: Manifest  # The entry that declares it.
    fields: tuple[Path, ...] = _EVERYTHING
    kind: str = ""  # Regular expressions, as in Kustomize; an empty one selects everything.
    name: str = ""
    file: str | None = None  # Where its body is, unless that is inline.
    only_ignores: bool = False  # It keeps the fields from being deployed, and changes none.
    is_traced: bool = False  # It only writes fields, in a way that `tracing` follows exactly.

    def may_change(self, target: Manifest, path: Path) -> bool:
        return (
            selects(self.kind, target.kind)
            and selects(self.name, target.name)
            and any(overlap(field, each) for field in self.fields for each in (path, *_IDENTITY))
        )


def patch_files_in(settings: Manifest, folder: str) -> Iterator[str]:
    for key in settings.data.keys() & _PATCH_KEYS if isinstance(settings.data, dict) else ():
        yield from filter(None, (_file_of(entry, folder) for entry in settings.children(key)))


def patches_in(settings: Manifest, folder: str, files: Mapping[str, SourceFile]) -> Iterator[Patch]:
    for key in _PATCH_KEYS:
        for entry in settings.children(key):
            yield from _declared_patches(entry, *_body(entry, folder, files))
    for entry in settings.children("replicas"):
        kind, name = "(?!NodePool$).*", entry.word("name")
        yield Patch(entry, (("spec", "replicas"),), kind, name, is_traced=True)
    for entry in settings.children("replacements"):
        yield from _replacements(entry, folder, files)
    for entry in settings.children("transformers"):
        body, _ = _body(entry, folder, files)
        kinds = {each.kind for each in body.manifests} if body else set()
        if not kinds or not kinds.issubset(_HARMLESS_TRANSFORMERS):
            yield Patch(entry)
    for key in ("namePrefix", "nameSuffix"):
        if settings.word(key):
            yield Patch(settings.child(key))


def ignored_by_argo(application: Manifest) -> Iterator[Patch]:
    for entry in application.children("ignoreDifferences"):
        pointers = [str(each) for each in list_at(entry.data, "jsonPointers")]
        queries = list_at(entry.data, "jqPathExpressions")
        pointers += [str(each).partition("[")[0].replace(".", "/") for each in queries]
        fields = tuple(map(pointed_at, pointers))
        yield Patch(entry, fields, entry.word("kind"), entry.word("name"), only_ignores=True)


def _file_of(entry: Manifest, folder: str) -> str | None:
    reference = entry.word("path") or ("" if ":" in entry.word() else entry.word())
    return resolved(folder, reference) if reference else None


def _body(
    entry: Manifest, folder: str, files: Mapping[str, SourceFile]
) -> tuple[SourceFile | None, str | None]:
    """A patch's text, and the path that it came from."""
    if path := _file_of(entry, folder):
        return files.get(path), path
    inline = entry.word("patch") or entry.word()
    return (SourceFile(entry.file.path, inline.encode()) if inline else None), None


def _declared_patches(
    entry: Manifest, body: SourceFile | None, file: str | None
) -> Iterator[Patch]:
    kind, name = entry.word("target", "kind"), entry.word("target", "name")
    if body is None or body.fault:
        yield Patch(entry, _EVERYTHING, kind, name, file)
        return
    selectors = entry.get("target") if isinstance(entry.get("target"), dict) else {}
    is_named = selectors.keys() <= _NAMING and not entry.get("options")
    for part in body.manifests:
        if part.word("op"):
            pointers = filter(None, (part.word("path") or "/", part.word("from")))
            fields = tuple(map(pointed_at, pointers))
            is_traced = is_named and part.word("op") in ("add", "replace", "remove")
            yield Patch(entry, fields, kind, name, file, is_traced=is_traced)
            continue
        merged = tuple(leaf for leaf in _leaves(part.data, ()) if leaf not in _IDENTITY)
        selected = (kind, name) if entry.get("target") else (part.kind, part.name)
        yield Patch(entry, merged, *selected, file, is_traced=is_named and () not in merged)


def _replacements(entry: Manifest, folder: str, files: Mapping[str, SourceFile]) -> Iterator[Patch]:
    body, file = _body(entry, folder, files)
    if file and (body is None or body.fault):
        yield Patch(entry)
    for replacement in body.manifests if body else [entry]:
        for target in replacement.children("targets"):
            paths = list_at(target.data, "fieldPaths") or ["metadata.name"]
            fields = tuple(tuple(str(path).partition(".*")[0].split(".")) for path in paths)
            yield Patch(entry, fields, target.word("select", "kind"), target.word("select", "name"))


def _leaves(data: Any, path: Path) -> Iterator[Path]:
    if not isinstance(data, dict) or value_at(data, "$patch") in ("delete", "replace"):
        yield path
        return
    for key, value in data.items():
        yield from _leaves(value, (*path, key))


def selects(pattern: str, word: str) -> bool:
    if not pattern or has_placeholder(pattern):
        return True
    try:
        return re.fullmatch(pattern, word) is not None
    except re.error:
        return True
