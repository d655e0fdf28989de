"""Splits a unified diff into files and numbered lines for a page."""

import re
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

REPOSITORY_HEADING = "# Repository "
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_SIGNS = {"added": "+", "removed": "−", "same": ""}


class Line(NamedTuple):
    kind: str
    number: int | None  # In the new file.
    text: str

    @property
    def html(self) -> str:
        if self.kind == "gap":
            return '<div class="diff-gap"></div>'
        return (
            f'<div class="diff-line diff-{self.kind}">'
            f'<span aria-hidden="true">{self.number or ""}</span>'
            f"<span>{_SIGNS[self.kind]}</span><span>{escape(self.text)}</span></div>"
        )


@dataclass(slots=True)
class FileDiff:
    path: str
    repository: str = ""  # Named only when the export has several.
    lines: list[Line] = field(default_factory=list)

    @property
    def is_record(self) -> bool:
        return self.path.startswith(".poolwarden/")

    @property
    def html(self) -> SafeString:
        """Not from a template, which is far slower over a record's thousands of lines."""
        return SafeString("".join(line.html for line in self.lines))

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
