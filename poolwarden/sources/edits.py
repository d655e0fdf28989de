"""Edits of a document's data, with no thought for how it is written.

Each one is carried out twice: on the text by splicing, and here on the data. The proof compares
the two results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Path = tuple[str | int, ...]
# Given another pool's name, whether it is to get the very same edit now.
Alike = Callable[[str], bool]


def is_never_alike(_pool: str) -> bool:
    return False


class Quoted(str):
    """A string that is always written in quotes."""


@dataclass(frozen=True, slots=True)
class Put:
    """Set a key, creating the mappings above it where they are missing or null."""

    path: Path
    value: Any
    after: str | None = None  # A new key follows this one if it is there, else comes last.
    first: bool = False


@dataclass(frozen=True, slots=True)
class Append:
    path: Path
    value: Any


@dataclass(frozen=True, slots=True)
class Remove:
    """Take one entry out of a list."""

    path: Path
    index: int


FieldEdit = Put | Append | Remove


def value_at(data: Any, *path: str | int) -> Any:
    """The value at a path, or None where the path leads nowhere."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def edited(data: Any, edit: FieldEdit) -> Any:
    """The data after an edit. Only the edit's own path is copied, so aliases keep their value."""
    match edit:
        case Put():
            value = edit.value
        case Append():
            value = [*value_at(data, *edit.path), edit.value]
        case Remove():
            value = list(value_at(data, *edit.path))
            del value[edit.index]
    return with_value(data, edit.path, value)


def with_value(data: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    copy = {} if data is None else data.copy()
    copy[path[0]] = with_value(value_at(data, path[0]), path[1:], value)
    return copy


def overlap(one: Path, other: Path) -> bool:
    """Whether one path leads through the other."""
    return all(a == b for a, b in zip(one, other, strict=False))


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "the document"


def pointer_to(path: Path) -> str:
    """As a JSON pointer."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def pointed_at(pointer: str) -> tuple[str, ...]:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/") if step)


def listing(data: Any, path: Path, wanted: list[Any]) -> list[FieldEdit]:
    """The edits that add to a list what it lacks, or create it."""
    present = value_at(data, *path)
    if not isinstance(present, list):
        return [Put(path, wanted)]
    return [Append(path, each) for each in wanted if each not in present]


def up_to_list(edit: FieldEdit) -> Path:
    """The path of the field that it changes, where a list counts as one field."""
    indexes = (depth for depth, step in enumerate(edit.path) if isinstance(step, int))
    return edit.path[: next(indexes, len(edit.path))]
