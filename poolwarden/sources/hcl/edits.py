"""Edit a value where it is written, and prove the edit by evaluating everything again."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.edits import Alike, FieldEdit, Path, Put, Remove, dotted, edited, value_at
from poolwarden.sources.files import SourceFile
from poolwarden.sources.hcl.deployments import deployments_of
from poolwarden.sources.hcl.editor import edit_hcl
from poolwarden.sources.hcl.evaluation import Evaluation
from poolwarden.sources.hcl.language.nodes import Collection, Constant
from poolwarden.sources.hcl.language.values import Decoded, Traced, Written
from poolwarden.sources.hcl.modules import Block
from poolwarden.sources.hcl.objects import Found, objects_in
from poolwarden.sources.hcl.text_edits import edit_decoded
from poolwarden.sources.repository import Repository

Attempt = tuple[Written | Decoded, FieldEdit]  # The edit's path starts at the place.

_MOST_ATTEMPTS = 12
_DEPLOYED_ARGUMENTS = re.compile(r"\b(all|values|set|manifest|yaml_body|content)\b")


class _NoEffect(Unsafe):
    """Says less than any other reason why an edit was refused."""


def write_evaluated(
    repository: Repository,
    before: Evaluation,
    path: Path,
    edits: list[FieldEdit],
    alike: Alike | None = None,
) -> Repository:
    """Edit what lies at a path of the decoded blocks. Pools that are `alike` may change with it."""
    if refusal := ignores_changes(before.blocks[int(path[0])]):
        raise refusal
    before = before.with_files(repository.files)
    pools = (each for each in objects_in(before) if each.kind == "NodePool" and each.path != path)
    others = list(pools)
    sharing = [
        each.path for each in others if each.block.is_dormant or (alike and alike(each.name))
    ]
    try:
        return _Writer(repository, before, path, sharing).write(edits)
    except Unsafe:
        if not sharing:
            raise
    return _Writer(repository, before, path, []).write(edits)


def ignores_changes(block: Block) -> Unsafe | None:
    file = block.declared.file
    for lifecycle in block.declared.block.blocks("lifecycle"):
        node = lifecycle.get("ignore_changes")
        if node and _DEPLOYED_ARGUMENTS.search(file.text[node.start : node.end]):
            reason = "Terraform is told to ignore changes here, so an edit may never be applied."
            return _refusal(Written(file, node), reason)
    return None


class _Writer:
    def __init__(
        self, repository: Repository, before: Evaluation, path: Path, sharing: list[Path]
    ) -> None:
        self.repository, self.before, self.current = repository, before, before
        self.path, self.sharing = path, sharing
        self.place: Written | Decoded | None = None  # Of the latest attempt.

    def write(self, edits: list[FieldEdit]) -> Repository:
        made = [self._carry_out(edit) for edit in edits]
        self._require_only(made, self.before, self.current)
        if len(self.current.conflicts) > len(self.before.conflicts):
            raise _refusal(
                self.current.conflicts[-1],
                "The edit was not made, because Terraform needs these values to have one type, "
                "and they would no longer have one.",
            )
        for call in self.current.unfollowed:
            if call not in self.before.unfollowed:
                raise self._failure(f"changed what {call[0]}() is given, to an unknown effect")
        earlier, later = self.before.other_blocks, self.current.other_blocks
        for old, new in zip(earlier, later, strict=False):
            if len(earlier) != len(later) or old.body.plain() != new.body.plain():
                raise self._failure(f"changed {new.type}.{new.name} as well")
        if len(earlier) != len(later):
            raise self._failure("added or removed a resource")
        deployments_of(self.repository).keep(self.current)
        return self.repository

    def _carry_out(self, edit: FieldEdit) -> FieldEdit:
        """The edit as it came out, since a variable's type may turn a number into text."""
        target = self.current.decoded.trail(self.path)[-1]
        outcomes = [edit]
        if isinstance(edit, Put) and type(edit.value) is int:
            outcomes.append(replace(edit, value=str(edit.value)))
        refusals = []
        for self.place, local in islice(_attempts(target, edit), _MOST_ATTEMPTS):
            try:
                repository = self.repository.with_file(_edited_file(self.place, local))
                after = self.current.with_files(repository.files)
                reached = _without_nulls(after.decoded.trail(self.path)[-1].plain())
                wanted = [x for x in outcomes if _edited(target.plain(), [x]) == reached] or [edit]
                _require_nothing_dropped(self.current, after)
                self._require_only(wanted[:1], self.current, after)
            except Unsafe as refusal:
                refusals.append(refusal)
                continue
            self.repository, self.current = repository, after
            return wanted[0]
        telling = [each for each in refusals if not isinstance(each, _NoEffect)]
        reason = f"Terraform computes {dotted(edit.path)}, so it is not written in any one place."
        placed = [each.origin for each in target.trail(edit.path) if each.origin]
        raise next(iter(telling or refusals), _refusal(placed[-1] if placed else None, reason))

    def _require_only(self, edits: list[FieldEdit], before: Evaluation, after: Evaluation) -> None:
        old, new = (_without_nulls(each.decoded.plain()) for each in (before, after))
        if old == new:
            raise self._failure("had no effect: nothing passes that value on", _NoEffect)
        expected = old
        for path in (self.path, *self.sharing):
            if path == self.path or value_at(old, *path) != value_at(new, *path):
                with suppress(TypeError, LookupError, AttributeError):
                    moved = [replace(edit, path=(*path, *edit.path)) for edit in edits]
                    expected = _edited(expected, moved)
        if expected == new:
            return
        changed = [
            x for x in objects_in(before) if value_at(expected, *x.path) != value_at(new, *x.path)
        ]
        others: list[Found] = [each for each in changed if each.path != self.path]
        if others:
            raise self._failure(f"changed {others[0].kind} {others[0].name} as well")
        raise self._failure("changed more than was asked, or something else")

    def _failure(self, what: str, kind: type[Unsafe] = Unsafe) -> Unsafe:
        reason = f"The edit was not made, because evaluating again shows that it would have {what}."
        return _refusal(self.place, reason, kind)


def _require_nothing_dropped(before: Evaluation, after: Evaluation) -> None:
    gained = Counter(key for key, _ in after.dropped) - Counter(key for key, _ in before.dropped)
    for key, shape in after.dropped:
        if key in gained:
            raise _refusal(
                shape,
                f"This variable's type has no attribute `{key}`, so Terraform would drop it. Add "
                "it there as `optional(...)` first, and see that the module passes it on.",
            )


def _edited(data: Any, edits: list[FieldEdit]) -> Any:
    return _without_nulls(reduce(edited, edits, data))


def _without_nulls(data: Any) -> Any:
    """A variable's type fills each optional attribute that is left out with a null."""
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(each) for each in data] if isinstance(data, list) else data


def _refusal(place: Written | Decoded | None, reason: str, kind: type[Unsafe] = Unsafe) -> Unsafe:
    source = place.source if place else None
    return kind(reason, file=source.file, line=source.line) if source else kind(reason)


def _edited_file(place: Written | Decoded, edit: FieldEdit) -> SourceFile:
    if isinstance(place, Decoded):
        return edit_decoded(place, edit)
    return edit_hcl(place.file, place.node, edit)


def _attempts(target: Traced, edit: FieldEdit) -> Iterator[Attempt]:
    """Where the value is written comes first, and then each place that could override that."""
    trail = target.trail(edit.path)
    value, rest = trail[-1], edit.path[len(trail) - 1 :]
    overriding = _overrides(trail, edit)
    if value.data in (None, [], {}):  # An empty default is better given a value than changed.
        yield from overriding
    if isinstance(edit, Remove):
        for item in value.items[edit.index : edit.index + 1]:
            yield from filter(None, map(_removal, (*_homes(item), item.origin)))
    elif isinstance(value.data, dict | list) and (rest or not isinstance(edit, Put)):
        yield from ((home, replace(edit, path=rest)) for home in _homes(value))
    elif isinstance(edit, Put):
        yield from _replacements(value, replace(edit, path=rest))
    yield from overriding


def _replacements(value: Traced, edit: Put) -> Iterator[Attempt]:
    origin = value.origin
    if isinstance(origin, Decoded):
        yield origin, edit
    elif origin and isinstance(origin.node, Constant | Collection):
        old, text = getattr(origin.node, "value", None), as_text(edit.value)
        # The literal keeps its type where a conversion on the way allows that.
        for same in (text, text == "true", int(text) if text.isdecimal() else None):
            if type(same) is type(old) is not type(edit.value) and as_text(same) == text != "":
                yield origin, replace(edit, value=same)
        yield origin, edit


def _overrides(trail: list[Traced], edit: FieldEdit) -> Iterator[Attempt]:
    for depth, value in reversed(list(enumerate(trail))):
        if value.openings and value.is_known and depth:
            own = _edited(value.plain(), [replace(edit, path=edit.path[depth:])])
            for holder, path in value.openings:
                yield from ((home, Put(path, own)) for home in _homes(holder))


def _homes(value: Traced) -> list[Written | Decoded]:
    """The literals that a mapping or a list is made from, those that win first."""
    is_mapping = isinstance(value.data, dict)
    alike = [each for each in value.layers if isinstance(each.data, dict if is_mapping else list)]
    found = [home for layer in reversed(alike) for home in _homes(layer)]
    origin = value.origin
    if isinstance(origin, Decoded):
        # A template may spell out, field by field, something that is written elsewhere.
        parts = (x for each in value.items for x in ([each.origin] if is_mapping else _homes(each)))
        written = (each for each in parts if isinstance(each, Written))
        holders = (Written(x.file, x.node.parent) for x in written if x.node.parent)
        found += [x for x in holders if _kind(x) == ("object" if is_mapping else "tuple")]
        found.append(origin)
    elif origin and _kind(origin) in (("object", "body") if is_mapping else ("tuple", "blocks")):
        found.append(origin)
    return list({id(x.node) if isinstance(x, Written) else id(x): x for x in found}.values())


def _kind(place: Written) -> str | None:
    return place.node.kind if isinstance(place.node, Collection) else None


def _removal(item: Written | Decoded | None) -> Attempt | None:
    if isinstance(item, Decoded) and item.path and isinstance(index := item.path[-1], int):
        return replace(item, path=item.path[:-1]), Remove((), index)
    if isinstance(item, Written) and (parent := item.node.parent) and parent.kind == "tuple":
        index = [each.value for each in parent.entries].index(item.node)
        return Written(item.file, parent), Remove((), index)
    return None
