"""The patches that Poolwarden keeps in an overlay until its base has the same change.

They are written inside the kustomization, so that removing them leaves it as it was.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from typing import Any

from poolwarden.sources.changes import GENERATED_MARK
from poolwarden.sources.editing.recipes import written
from poolwarden.sources.edits import (
    Append,
    FieldEdit,
    Put,
    edited,
    up_to_list,
    value_at,
    with_value,
)
from poolwarden.sources.files import Manifest, SourceFile, YamlDocument
from poolwarden.sources.text import column, line_end, spliced
from poolwarden.sources.yaml.editor import edit_document, without_entry
from poolwarden.sources.yaml.proof import prove
from poolwarden.sources.yaml.spans import read_spans
from poolwarden.sources.yaml.style import indented, learn_style

_HEADING = f"{GENERATED_MARK.decode()}, which removes it once the base has this change."
# A patch replaces a list whole. Any other list would hide its images or settings from the base.
_LISTS_TO_COPY = ("budgets", "tolerations")
_BUDGET_KEYS = ("nodes", "reasons", "schedule", "duration")


def with_patch(
    kustomization: SourceFile, defined: Manifest, rendered: Manifest, edits: list[FieldEdit]
) -> SourceFile:
    """With a patch that makes these edits of a rendered object. Rendering has yet to prove it."""
    settings = kustomization.manifests[0]
    document = settings.document
    assert isinstance(document, YamlDocument)
    style = replace(learn_style(kustomization.text, is_json=False), words_on_one_line=True)
    lines = [_HEADING, *style.block(_body(kustomization, defined, rendered, edits))]
    target = {"kind": defined.kind, "name": defined.name}
    if namespace := defined.word("metadata", "namespace"):
        target["namespace"] = namespace

    def adding(patch: str) -> list[FieldEdit]:
        entry = {"patch": patch, "target": target}
        if written(settings, ("patches",), list) is None:
            return [Put(("patches",), [entry])]
        return [Append(("patches",), entry)]

    text = edit_document(document, adding("unwritten")).text
    patches = read_spans(text)[0].named("patches")[0].value
    entry = patches.entries[-1].value
    if patches.flow or entry.flow:
        raise settings.refusal("A patch is added only to a list in block style.", "patches")
    patch = entry.named("patch")[0]
    block = style.newline.join(["|-", *indented(lines, column(text, patch.start) + style.indent)])
    after = kustomization.with_text(
        spliced(text, patch.value.start, line_end(text, patch.end), block)
    )
    prove(kustomization, after, document, adding("\n".join(lines)))
    return after


def _body(
    file: SourceFile, defined: Manifest, rendered: Manifest, edits: list[FieldEdit]
) -> dict[str, Any]:
    wanted = reduce(edited, edits, rendered.data)
    body = {
        "apiVersion": defined.word("apiVersion"),
        "kind": defined.kind,
        "metadata": {"name": defined.name},
    }
    for path in map(up_to_list, edits):
        value = value_at(wanted, *path)
        is_text = isinstance(value, str) and re.search(r"[\r\n]", value)
        if is_text or (isinstance(value, list) and path[-1] not in _LISTS_TO_COPY):
            raise file.refusal(f"A patch here would have to repeat all of `{path[-1]}`.")
        if path[-1] == "budgets":  # Kustomize sorts their keys.
            value = [dict.fromkeys(x for x in _BUDGET_KEYS if x in each) | each for each in value]
        body = with_value(body, path, value)
    return body


def own_patches(kustomization: SourceFile) -> list[Manifest]:
    """Its entries that Poolwarden wrote."""
    if GENERATED_MARK not in kustomization.content:
        return []
    entries = (entry for each in kustomization.manifests for entry in each.children("patches"))
    return [each for each in entries if each.word("patch").startswith(GENERATED_MARK.decode())]


def without_patches(kustomization: SourceFile, patches: Collection[Manifest]) -> SourceFile:
    for path in sorted((each.prefix for each in patches), reverse=True):
        kustomization = without_entry(kustomization, path)
    return kustomization
