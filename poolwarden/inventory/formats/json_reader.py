"""Records from a stream of JSON: objects, arrays and Lists, one after another."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from poolwarden.inventory.errors import duplicate_key_cause
from poolwarden.inventory.formats import kubectl_noise, limits, wire
from poolwarden.inventory.formats.json_cursor import Cursor
from poolwarden.inventory.formats.json_values import full_value, line_finder
from poolwarden.inventory.formats.records import (
    Found,
    Record,
    check_count,
    decode_object,
    from_value,
    inherit_type,
    list_notes,
    needs_document,
)

_BETWEEN_VALUES = re.compile(rb"\xef\xbb\xbf|---|\x1a|\x1e|(?://|#).*")
_LONGEST_KUBECTL_NOISE = 16 * 1024
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_objects = msgspec.json.Decoder(list[wire.Object]).decode


def read_json(chunks: Iterator[bytes], *, thorough: bool) -> Iterator[Record]:
    """`thorough` gives every object its line and checks all of it for duplicate keys."""
    return _Reader(Cursor(chunks), thorough).records()


class _Reader:
    def __init__(self, cursor: Cursor, thorough: bool) -> None:
        self._cursor = cursor
        self._thorough = thorough
        self._one_by_one_until = 0

    def records(self) -> Iterator[Record]:
        cursor = self._cursor
        while opening := cursor.peek():
            if opening == b"{":
                yield from self._object()
            elif opening == b"[":
                yield from self._entries({}, untyped=None)
            else:
                cursor.look_ahead(_LONGEST_KUBECTL_NOISE)
                if found := kubectl_noise.LINE.match(cursor.window, cursor.index):
                    yield from kubectl_noise.omissions(found)
                elif not (found := _BETWEEN_VALUES.match(cursor.window, cursor.index)):
                    raise cursor.error("There is text here that is not part of the JSON.")
                cursor.index = found.end()

    def _object(self) -> Iterator[Record]:
        """A top-level object. If it has `items`, they are streamed and never held together."""
        cursor = self._cursor
        line = cursor.line()
        start = cursor.keep_from = cursor.offset
        header: dict[str, Any] = {}
        untyped: list[tuple[bytes, int]] = []
        for key in cursor.members():
            if key in header:
                raise cursor.error(duplicate_key_cause(key))
            header[key] = None
            if key == "items" and cursor.peek() == b"[":
                cursor.keep_from = None
                if "kind" in header and "apiVersion" in header:
                    yield from self._entries(header, untyped=None)
                else:
                    yield from self._entries({}, untyped=untyped)
            elif key in ("apiVersion", "kind", "metadata"):
                value_line = cursor.line()
                header[key] = full_value(cursor.value(), line=value_line)
            else:
                cursor.value()
        if cursor.keep_from is not None:
            cursor.keep_from = None
            yield from self._entry(cursor.since(start), line, {})
            return
        yield from list_notes(header)
        for raw, entry_line in untyped:
            yield from self._entry(raw, entry_line, header)

    def _entries(
        self, header: dict[str, Any], *, untyped: list[tuple[bytes, int]] | None
    ) -> Iterator[Record]:
        """Entries without a kind wait in `untyped` when the List has yet to name its own."""
        cursor = self._cursor
        for _ in cursor.entries():
            if batch := self._batch(header):
                yield from map(Found, batch)
                continue
            line = cursor.line()
            yield from self._entry(cursor.value(), line, header, untyped)

    def _batch(self, header: dict[str, Any]) -> list[wire.Object] | None:
        """Decodes every entry in the window in one call, if all are of the ordinary kinds.

        Indentation suggests where the last whole entry ends. A wrong guess cannot mislead: text
        that starts at an entry decodes as an array only if it also stops at the end of one.
        """
        cursor = self._cursor
        if self._thorough or cursor.offset < self._one_by_one_until:
            return None
        window, start = cursor.window, cursor.index
        newline = window.rfind(b"\n", max(0, start - 64), start)
        if newline < 0 or window[newline:start].strip():
            return None
        comma = b",\r" if window[newline - 1 : newline] == b"\r" else b","
        separator = b"}" + comma + window[newline:start] + b"{"
        cursor.look_ahead(limits.CHUNK_BYTES // 2)
        window, start = cursor.window, cursor.index
        end = window.rfind(separator, start) + 1
        if end == 0:
            self._one_by_one_until = cursor.offset + len(window) - start
            return None
        self._one_by_one_until = cursor.offset + end - start
        text = b"".join((b"[", memoryview(window)[start:end], b"]"))
        try:
            batch = _decode_objects(text)
        except _UNDECODABLE:
            return None
        may_hold_pool = cache(lambda: b"NodePool" in text)
        for item in batch:
            if item.kind == "Pod" and item.api_version == "v1":
                continue
            inherit_type(item, header)
            if needs_document(item, may_hold_pool=may_hold_pool):
                return None
        cursor.index = end
        return batch

    def _entry(
        self,
        raw: bytes,
        line: int,
        header: dict[str, Any],
        untyped: list[tuple[bytes, int]] | None = None,
    ) -> Iterator[Record]:
        try:
            item = decode_object(raw)
        except _UNDECODABLE:
            item = None
        if item is not None and not self._thorough:
            inherit_type(item, header)
            if not needs_document(item, may_hold_pool=lambda: b"NodePool" in raw):
                yield Found(item, line)
                return
        value = full_value(raw, line=line)
        if untyped is not None and isinstance(value, dict) and "kind" not in value:
            untyped.append((raw, line))
            check_count(len(untyped))
        else:
            yield from from_value(value, line_finder(raw, line=line), within=header)
