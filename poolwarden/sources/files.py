"""One file of a repository, parsed at most once."""

import codecs
import json
import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import yaml

from poolwarden.inventory.file_names import HCL_SUFFIXES, TEMPLATE_SUFFIXES
from poolwarden.inventory.folders import SKIPPED_FOLDERS
from poolwarden.inventory.formats.fields import list_at
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import Pool, Snapshot, Source
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.edits import Path, value_at
from poolwarden.sources.yaml.parts import Part, pools_in, split_into_parts

_PLAIN_SUFFIXES = (".yaml", ".yml", ".json")
# Scripts are never run, but one may give Helm a later values file.
_SCRIPT_SUFFIXES = (".sh", ".bash", ".mk", ".gotmpl", "makefile", "justfile", "jenkinsfile")
_CONFIGURATION_SUFFIXES = (
    *(*_PLAIN_SUFFIXES, *HCL_SUFFIXES, *TEMPLATE_SUFFIXES, *_SCRIPT_SUFFIXES),
    "kustomization",
)
_INERT_SUFFIXES = (".md", ".mdx", ".rst", ".adoc", ".tfstate", ".tfstate.backup")


def is_configuration(path: str) -> bool:
    """Whether a file, wherever it is, could deploy or override a cluster's own."""
    is_cached = not SKIPPED_FOLDERS.isdisjoint(path.split("/"))
    return path.lower().endswith(_CONFIGURATION_SUFFIXES) and not is_cached


def is_under(path: str, place: str) -> bool:
    """Whether a path is this file, or lies in this folder."""
    return place == "." or path == place or path.startswith(f"{place}/")


def folders_above(path: str) -> list[str]:
    """Nearest first, and the root, ".", last."""
    steps = [] if path in ("", ".") else path.split("/")
    return ["/".join(steps[:depth]) or "." for depth in reversed(range(len(steps)))]


@lru_cache(maxsize=1 << 16)
def resolved(folder: str, reference: str) -> str:
    return posixpath.normpath(posixpath.join(folder, reference))


def is_safe_path(path: str) -> bool:
    """Whether a path stays inside the repository, outside Git's own folder, on any system."""
    steps = path.split("/")
    return (
        path.isprintable()
        and "\\" not in path
        and not any(step.lower() in ("", ".", "..", ".git") for step in steps)
    )


def paths_under(paths: Sequence[str], place: str) -> Sequence[str]:
    """Those among sorted paths that `is_under` would pick, without a look at the others."""
    if place == ".":
        return paths
    start = bisect_left(paths, place)
    if start < len(paths) and paths[start] == place:
        return [place]
    # "0" is the character after "/".
    return paths[bisect_left(paths, f"{place}/") : bisect_left(paths, f"{place}0")]


class SourceFile:
    has_directives = False  # Whether `%{ if }` or `%{ for }` decides part of a template block.
    lines_above = 0  # Not zero for text that is embedded in a file.

    def __init__(self, path: str, content: bytes, earlier: Iterable[Part] = ()) -> None:
        self.path = path
        self.content = content
        self._earlier = {part.text: part for part in earlier}
        self.folder = posixpath.dirname(path) or "."
        self.name = posixpath.basename(path)
        self.is_plain = path.lower().endswith(_PLAIN_SUFFIXES)
        self.is_template = path.endswith(TEMPLATE_SUFFIXES)
        self.is_go_template = path.endswith(".gotmpl")
        self.is_hcl = path.endswith(HCL_SUFFIXES)
        # Prose, state, caches and Poolwarden's own record name settings without deploying them.
        self.is_inert = path.lower().endswith(_INERT_SUFFIXES) or not SKIPPED_FOLDERS.isdisjoint(
            path.split("/")
        )

    @cached_property
    def text(self) -> str:
        """Without a byte order mark, which would shift every position."""
        return self.content.decode("utf-8-sig", errors="replace")

    @property
    def is_utf8(self) -> bool:
        return self.content.removeprefix(codecs.BOM_UTF8) == self.text.encode()

    @cached_property
    def is_json(self) -> bool:
        if self.path.lower().endswith(".json"):
            return True
        try:
            return bool(json.loads(self.text))
        except (ValueError, RecursionError):
            return False

    @cached_property
    def _parts(self) -> list[Part]:
        return split_into_parts(self.text, self._earlier)

    @property
    def fault(self) -> str | None:
        """Why the file cannot be parsed as YAML, if it cannot."""
        if (error := self._parts[0].error) is None:
            return None
        if error.line is None:
            return error.cause
        column = f", column {error.column}" if error.column else ""
        return f"Line {error.line + self.lines_above}{column}: {error.cause}"

    @cached_property
    def documents(self) -> tuple["YamlDocument", ...]:
        documents, start, lines = [], 0, self.lines_above
        for part in self._parts:
            for position, (offset, data) in enumerate(part.documents):
                documents.append(YamlDocument(self, data, part, position, start + offset, lines))
            start, lines = start + len(part.text), lines + part.lines
        return tuple(documents)

    @cached_property
    def manifests(self) -> tuple["Manifest", ...]:
        return tuple(
            manifest
            for document in self.documents
            for manifest in Manifest(document, (), document.data).flattened()
        )

    @cached_property
    def snapshot(self) -> Snapshot:
        """The pools that the inventory finds in this file alone, and what it cannot read."""
        by_parts = self.is_plain and b"NodePool" in self.content and len(self._parts) > 1
        if not by_parts or any(part.snapshot.unread for part in self._parts):
            return pools_in(self.path, self.content)
        pools: list[Pool] = []
        lines = 0
        for part in self._parts:
            pools += part.pools_at(self.path, lines)
            lines += part.lines
        return Snapshot(pools=tuple(sorted(pools, key=lambda pool: pool.name)))

    @cached_property
    def comments(self) -> list[str]:
        return [comment for part in self._parts for comment in part.comments]

    def names_any(self, words: Iterable[str] | None) -> bool:
        """None stands for any word at all."""
        return words is None or any(word.encode() in self.content for word in words)

    def with_text(self, text: str) -> "SourceFile":
        bom = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        return SourceFile(self.path, bom + text.encode(), () if self.is_hcl else self._parts)

    def refusal(self, reason: str, line: int | None = None) -> Unsafe:
        return Unsafe(reason, file=self.path, line=line)


@dataclass(frozen=True, slots=True, eq=False)
class Document:
    """Data that knows where it is written: in YAML, in HCL, or in what it was rendered from."""

    file: SourceFile
    data: Any

    def source_of(self, path: Path) -> Source:
        """The place of a path, or of as much of it as is written."""
        return Source(file=self.file.path)

    def line_of(self, path: Path) -> int | None:
        return self.source_of(path).line


@dataclass(frozen=True, slots=True, eq=False)
class YamlDocument(Document):
    part: Part
    position: int  # Among the part's documents.
    start: int
    lines_above: int  # Of the text that the node's marks count from.

    @property
    def node(self) -> yaml.Node:
        return self.part.nodes[self.position]

    def source_of(self, path: Path) -> Source:
        node = self.node
        line = node.start_mark.line
        for step in path:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == step]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                pairs = [(item, item) for item in node.value[step : step + 1]]
            else:
                break
            if not pairs:
                break
            line, node = pairs[-1][0].start_mark.line, pairs[-1][1]
        return Source(file=self.file.path, line=self.lines_above + line + 1)


@dataclass(frozen=True, slots=True, eq=False)
class Manifest:
    """A Kubernetes object or a set of values, at `prefix` in its document."""

    document: Document
    prefix: Path
    data: Any

    @property
    def file(self) -> SourceFile:
        return self.document.file

    @property
    def kind(self) -> str:
        return self.word("kind")

    @property
    def group(self) -> str:
        return self.word("apiVersion").rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.word("metadata", "name")

    def get(self, *path: str | int) -> Any:
        return value_at(self.data, *path)

    def word(self, *path: str | int) -> str:
        return as_text(self.get(*path))

    def child(self, *path: str | int) -> "Manifest":
        return Manifest(self.document, (*self.prefix, *path), self.get(*path))

    def children(self, *path: str) -> list["Manifest"]:
        return [self.child(*path, index) for index in range(len(list_at(self.data, *path)))]

    def flattened(self) -> list["Manifest"]:
        """Itself, or the objects in it if it is a list."""
        if isinstance(self.data, list):
            items = self.children()
        elif self.kind.endswith("List") and isinstance(self.get("items"), list):
            items = self.children("items")
        else:
            return [self] if isinstance(self.data, dict) else []
        return [manifest for item in items for manifest in item.flattened()]

    def source_of(self, *path: str | int) -> Source:
        return self.document.source_of((*self.prefix, *path))

    def line_of(self, *path: str | int) -> int | None:
        return self.source_of(*path).line

    def refusal(self, reason: str, *path: str | int) -> Unsafe:
        source = self.source_of(*path)
        return Unsafe(reason, file=source.file, line=source.line)
