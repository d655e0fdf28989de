"""Splits a unified diff into files and numbered lines for a page."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from poolwarden.sources.changes import GENERATED_MARK

REPOSITORY_HEADING = "# Repository "
_MARK = GENERATED_MARK.decode() + ". "
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class Line(NamedTuple):
    kind: str
    number: int | None  # In the new file.
    text: str


@dataclass(slots=True)
class FileDiff:
    path: str
    repository: str = ""  # Named only when the export has several.
    lines: list[Line] = field(default_factory=list)

    @property
    def is_record(self) -> bool:
        return self.path.startswith(".poolwarden/")

    @property
    def is_generated(self) -> bool:
        """A file that is written whole, such as the alert rules, would bury the edits."""
        return self.is_record or any(it.text.startswith(_MARK) for it in self.lines[:1])

    @property
    def added(self) -> int:
        return sum(line.kind == "added" for line in self.lines)

    @property
    def removed(self) -> int:
        return sum(line.kind == "removed" for line in self.lines)


def split_diff(diff: bytes) -> list[FileDiff]:
    files: list[FileDiff] = []
    number: int | None = None  # None until a file's first hunk.
    repository = ""
    for text in diff.decode(errors="replace").split("\n"):
        if text.startswith(REPOSITORY_HEADING):
            repository = text.removeprefix(REPOSITORY_HEADING)
        elif text.startswith("diff --git "):
            number = None
        elif hunk := _HUNK.match(text):
            if number is not None:
                files[-1].lines.append(Line("gap", None, ""))
            number = int(hunk[1])
        elif number is None:
            if text.startswith("+++ b/"):
                files.append(FileDiff(text.removeprefix("+++ b/").rstrip("\t"), repository))
        elif kind := _KINDS.get(text[:1]):
            files[-1].lines.append(Line(kind, None if kind == "removed" else number, text[1:]))
            number += kind != "removed"
    return sorted(files, key=lambda file: file.is_record)
