"""What overlays should render after edits that one run of Kustomize will prove together."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from poolwarden.sources.edits import FieldEdit, edited
from poolwarden.sources.files import Document, Manifest, SourceFile


@dataclass(frozen=True, slots=True, eq=False)
class Output:
    """What an overlay renders, or is expected to."""

    objects: tuple[Manifest, ...]
    # Those among them from new files, which the overlay may give its labels or its prefix.
    added: tuple[Manifest, ...] = ()
    # The files alone show that it renders so. See `certainty`.
    is_certain: bool = True

    def with_edits(self, index: int, edits: list[FieldEdit], *, is_certain: bool) -> "Output":
        target = self.objects[index]
        data = json.loads(json.dumps(reduce(edited, edits, target.data)))
        changed = Manifest(Document(target.file, data), (), data)
        objects = (*self.objects[:index], changed, *self.objects[index + 1 :])
        return Output(objects, self.added, self.is_certain and is_certain)

    def with_file(self, old: SourceFile | None, new: SourceFile, *, is_certain: bool) -> "Output":
        gone = [_kind_and_spec(each) for each in old.manifests] if old else []
        kept = (each for each in self.objects if _kind_and_spec(each) not in gone)
        added = self.added + new.manifests
        return Output((*kept, *new.manifests), added, self.is_certain and is_certain)

    def is_met_by(self, rendered: Sequence[Manifest]) -> bool:
        wanted = [_kind_and_spec(each) for each in self.added]
        others = []
        for each in rendered:
            if _kind_and_spec(each) in wanted:
                wanted.remove(_kind_and_spec(each))
            else:
                others.append(each.data)
        added = set(self.added)
        return not wanted and others == [each.data for each in self.objects if each not in added]


@dataclass(frozen=True, slots=True, eq=False)
class Expectation:
    folder: str
    files: Mapping[str, bytes]  # All that Kustomize needs to check it.
    output: Output


@dataclass(frozen=True, slots=True)
class Expected:
    """A repository that has one of these is not proved until its expectations have been met."""

    doubted: frozenset[str] = frozenset()  # The overlays that are rendered after every edit.
    # Both by the digest of an overlay's inputs. `outputs` is shared with every successor.
    pending: Mapping[str, Expectation] = field(default_factory=dict)
    outputs: dict[str, Output] = field(default_factory=dict)

    def with_edit(self, before: str, after: str, expectation: Expectation) -> "Expected":
        """The new one builds on the one before it, so it answers for both."""
        self.outputs[after] = expectation.output
        others = {digest: each for digest, each in self.pending.items() if digest != before}
        return replace(self, pending=others | {after: expectation})


def _kind_and_spec(manifest: Manifest) -> tuple[str, Any]:
    return manifest.kind, manifest.get("spec")
