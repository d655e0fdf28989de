"""A YAML file cut at its `---` lines, so that an edit reads only its own document again."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import yaml
from msgspec.structs import replace

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.formats.yaml_nodes import compose_documents, plain_value
from poolwarden.inventory.model import Pool, Snapshot, Source, Unread
from poolwarden.inventory.reader import read_files
from poolwarden.sources.yaml.spans import comment_ranges

_DOCUMENT_START = re.compile(r"(?<=\n)(?=---(?:\s|\Z))")
_ANCHOR = re.compile(r"[\s\[{,]&[^\s&]")
_SHORT = 8_000  # Characters.
_recent_nodes = lru_cache(maxsize=64)(compose_documents)


class Part:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.count("\n")
        self.error: InputError | None = None
        self.documents: list[tuple[int, Any]] = []  # Where each starts, and its data.
        try:
            self.documents = [(node.start_mark.index, plain_value(node)) for node in self.nodes]
        except InputError as error:
            self.error = error.with_traceback(None)

    @property
    def nodes(self) -> list[yaml.Node]:
        """They take many times the memory of the data, so a short text is parsed again for them."""
        return _recent_nodes(self.text) if len(self.text) <= _SHORT else self._kept_nodes

    @cached_property
    def _kept_nodes(self) -> list[yaml.Node]:
        return compose_documents(self.text)

    @cached_property
    def comments(self) -> list[str]:
        ranges = comment_ranges(self.text) if "#" in self.text else []
        return [self.text[start:end] for start, end in ranges]

    @cached_property
    def snapshot(self) -> Snapshot:
        return pools_in("part.yaml", self.text.encode())

    def pools_at(self, file: str, lines_above: int) -> list[Pool]:
        def moved(source: Source | None) -> Source:
            line = source.line if source else None
            return Source(file=file, line=line and line + lines_above)

        return [with_sources(pool, moved) for pool in self.snapshot.pools]


def pools_in(name: str, content: bytes) -> Snapshot:
    """The pools that the inventory finds in one file, and what it cannot read of it."""
    try:
        whole = read_files({name: content})
    except InputError as error:
        return Snapshot(unread=(Unread(file=name, reason=error.cause),))
    return Snapshot(pools=whole.pools, unread=whole.unread)


def with_sources(pool: Pool, moved: Callable[[Source | None], Source]) -> Pool:
    return replace(
        pool,
        source=moved(pool.source),
        budgets=pool.budgets and tuple(replace(b, source=moved(b.source)) for b in pool.budgets),
        defects=tuple(replace(defect, source=moved(defect.source)) for defect in pool.defects),
    )


def split_into_parts(text: str, earlier: Mapping[str, Part]) -> list[Part]:
    """A text that has an error, or that cannot be cut, is one part."""
    pieces = _DOCUMENT_START.split(text)
    # The limit on expanded aliases holds for a whole file.
    if len(pieces) > 1 and not earlier and _ANCHOR.search(text) and (whole := Part(text)).error:
        return [whole]
    parts = [earlier.get(piece) or Part(piece) for piece in pieces]
    return [Part(text)] if len(parts) > 1 and any(part.error for part in parts) else parts
