"""Any byte stream as text: decompressed, decoded and held to the size limits."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from gzip import BadGzipFile
from typing import Any

from isal import isal_zlib
from xopen import xopen

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.formats import limits

Read = Callable[[int], bytes]

_STEP_BYTES = 8192  # Small, so that what was read stays close to what was decompressed.
_GZIP = b"\x1f\x8b"
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh": "compressed with bzip2",
}


class _Counted(io.RawIOBase):
    """Can be looked into, however little a pipe hands over at a time, and counts what is read."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._ahead = b""
        self._has_ended = False
        self.count = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        parts, missing = [self._ahead] if self._ahead else [], size - len(self._ahead)
        while missing > 0 and not self._has_ended:
            parts.append(part := self._read(missing))
            missing -= len(part)
            self._has_ended = not part
        self._ahead = b"".join(parts)
        return self._ahead[:size]

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        self._ahead = self._ahead[size:]
        self.count += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.take(min(len(buffer), _STEP_BYTES))
        buffer[: len(data)] = data
        return len(data)


def text_chunks(read: Read) -> Iterator[bytes]:
    """As UTF-8, cut anywhere. Invalid UTF-8 comes through as it is, for the parser to judge."""
    with _opened(read) as (packed, unpacked):
        for number, chunk in enumerate(_as_utf8(unpacked)):
            _check_size(packed.count, unpacked.count)
            if number == 0 and b"\0" in chunk[:256]:
                raise InputError("It is binary data, not JSON or YAML.", byte=chunk.index(0) + 1)
            yield chunk


def text_lines(read: Read) -> Iterator[bytes]:
    """As UTF-8, with no limit on size. Damage to the text spoils only its own line."""
    with _opened(read) as (_, unpacked):
        yield from map(str.encode, _as_text(unpacked, errors="backslashreplace"))


def _as_utf8(data: _Counted) -> Iterator[bytes]:
    # Decoding and encoding again would only slow a large dump down.
    if json.detect_encoding(data.peek(4)) == "utf-8":
        yield from iter(partial(data.take, limits.CHUNK_BYTES), b"")
        return
    text = _as_text(data, errors="surrogateescape")
    while chunk := text.read(limits.CHUNK_BYTES):
        yield chunk.encode(errors="surrogateescape")


def _as_text(data: Any, *, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), errors, newline="\n")


@contextmanager
def _opened(read: Read) -> Iterator[tuple[_Counted, _Counted]]:
    """The stream as it is stored, and decompressed. Without gzip, they are the same."""
    packed: Any = _Counted(read)
    unpacked = packed
    _refuse_archive(packed.peek(512))
    try:
        opened = xopen(packed, "rb", threads=0)
        if opened is not packed:
            unpacked = _Counted(opened.read)
            _refuse_archive(unpacked.peek(512), {**_ARCHIVES, _GZIP: "compressed twice"})
        yield packed, unpacked
    except (EOFError, BadGzipFile, isal_zlib.error):  # type: ignore[misc]
        raise InputError("The gzip data is damaged or truncated.", byte=packed.count) from None
    except UnicodeDecodeError as error:
        cause = f"The {error.encoding[:6].upper()} text is damaged or truncated."
        raise InputError(cause, byte=unpacked.count - len(error.object) + error.start) from None


def _refuse_archive(start: bytes, archives: dict[bytes, str] = _ARCHIVES) -> None:
    for magic, what in archives.items():
        if start.startswith(magic):
            raise InputError(f"It is {what}. Give JSON or YAML, plain or gzipped once.")
    if start[257:262] == b"ustar" and b"\0" in start[:257]:
        raise InputError("It is a tar archive. Unpack it first.")


def _check_size(packed: int, unpacked: int) -> None:
    if max(packed, unpacked) > limits.INPUT_BYTES:
        raise InputError(f"It is larger than {limits.INPUT_BYTES // limits.MIB:,} MiB.")
    if unpacked > max(limits.GZIP_RATIO_FROM_BYTES, packed * limits.GZIP_RATIO):
        raise InputError(
            f"The gzip data expands more than {limits.GZIP_RATIO} times. No cluster dump does.",
            byte=packed,
        )
