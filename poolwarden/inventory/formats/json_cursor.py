"""A position in a stream of JSON, holding only a window of it in memory."""

import re
from collections.abc import Iterator

import msgspec

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.formats import limits

_SPACE = re.compile(rb"[ \t\r\n]*")
_MALFORMED = re.compile(r"JSON is malformed: (.*) \(byte ([0-9]+)\)")
_skip = msgspec.json.Decoder(msgspec.Raw).decode

TRUNCATED = "The JSON ends in the middle of the data: the file is truncated."


class Cursor:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.window = b""
        self.index = 0  # Into the window.
        self.keep_from: int | None = None  # An offset that must stay in the window.
        self._dropped = 0
        self._counted = 0  # The index up to which lines have been counted.
        self._line = 1
        self._last_line = 1  # At the end of the window.

    @property
    def offset(self) -> int:
        return self._dropped + self.index

    @property
    def _held(self) -> int:
        """How much of the window is still needed."""
        start = self.index if self.keep_from is None else self.keep_from - self._dropped
        return len(self.window) - start

    def since(self, offset: int) -> bytes:
        return self.window[offset - self._dropped : self.index]

    def line(self) -> int:
        self._line += self.window.count(b"\n", self._counted, self.index)
        self._counted = self.index
        return self._line

    def extend(self) -> bool:
        """Reads one more chunk. False at the end of the input."""
        if self._held > limits.OBJECT_BYTES:
            raise self.error(limits.OBJECT_TOO_LARGE)
        chunk = next(self._chunks, None)
        if chunk is None:
            return False
        self._line = self._last_line - self.window.count(b"\n", self.index)
        self._counted = self.index
        # `count` looks at one byte at a time, and takes up to twice as long over a whole dump.
        self._last_line += len(chunk) - len(chunk.replace(b"\n", b""))
        start = len(self.window) - self._held
        self.window = self.window[start:] + chunk
        self._dropped += start
        self.index -= start
        self._counted -= start
        return True

    def look_ahead(self, size: int) -> None:
        while len(self.window) - self.index < size and self.extend():
            pass

    def peek(self) -> bytes:
        """The next byte that is not white space, or none at the end of the input."""
        while True:
            self.index = _SPACE.match(self.window, self.index).end()  # type: ignore[union-attr]
            if self.index < len(self.window) or not self.extend():
                return self.window[self.index : self.index + 1]

    def take(self, *expected: bytes) -> bytes:
        found = self.peek()
        if found not in expected:
            wanted = " or ".join(f"`{mark.decode()}`" for mark in expected)
            raise self.error(f"This is not valid JSON: expected {wanted}." if found else TRUNCATED)
        self.index += 1
        return found

    def value(self) -> bytes:
        """The next value, checked but not decoded."""
        self.peek()
        while (length := self._value_length()) is None:
            # Each try starts over, so a large value gets twice the text each time.
            wanted = min(2 * self._held, limits.OBJECT_BYTES)
            if not self.extend():
                # Every value that is read sits inside brackets, so something has to follow it.
                self.index = len(self.window)
                raise self.error(TRUNCATED)
            while self._held < wanted and self.extend():
                pass
        self.index += length
        return self.window[self.index - length : self.index]

    def _value_length(self) -> int | None:
        """msgspec has no call to decode a prefix, but its error says where the prefix ended."""
        rest = memoryview(self.window)[self.index :]
        try:
            _skip(rest)
        except RecursionError:
            raise self.error(limits.TOO_DEEP) from None
        except msgspec.DecodeError as error:
            malformed = _MALFORMED.fullmatch(str(error))
            if malformed is None:
                return None
            problem, at = malformed[1], int(malformed[2])
            if problem == "trailing characters":
                return at - 1
            if at < len(rest):  # At the very end it may be a number that the next chunk finishes.
                self.index += at
                raise self.error(f"This is not valid JSON: {problem}.") from None
        return None

    def members(self) -> Iterator[str]:
        """Steps through an object's keys. The caller consumes each value."""
        self.take(b"{")
        if self.peek() == b"}":
            self.index += 1
            return
        while True:
            if self.peek() == b"}":
                raise self.error("This is not valid JSON: trailing comma in object.")
            if self.peek() not in (b'"', b""):
                raise self.error("This is not valid JSON: expected a key in double quotes.")
            key: str = msgspec.json.decode(self.value().decode(errors="replace"))
            self.take(b":")
            yield key
            if self.take(b",", b"}") == b"}":
                return

    def entries(self) -> Iterator[None]:
        """Steps through an array. The caller consumes one or more entries each time."""
        self.take(b"[")
        if self.peek() == b"]":
            self.index += 1
            return
        while True:
            self.peek()
            yield None
            if self.take(b",", b"]") == b"]":
                return

    def error(self, cause: str) -> InputError:
        line_start = self.window.rfind(b"\n", 0, self.index) + 1
        if line_start or not self._dropped:
            column = len(self.window[line_start : self.index].decode(errors="replace")) + 1
            return InputError(cause, line=self.line(), column=column)
        return InputError(cause, line=self.line(), byte=self.offset + 1)
