"""Releases whose source a template writes: from a list of add-ons, or in a `templatePatch`.

No template is run. The chart, the values files and the inline values are taken as they are written.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from poolwarden.sources.files import Manifest, SourceFile, resolved
from poolwarden.sources.helm.chart_files import chart_folder, defaults_of, last_word, values_in
from poolwarden.sources.helm.generators import generated_by
from poolwarden.sources.helm.picking import Arguments, filled, is_fillable, picks
from poolwarden.sources.helm.values import (
    ADD_ON,
    APPLICATION_SET,
    Layer,
    Release,
    UnreadValues,
    layer_of_mapping,
)
from poolwarden.sources.repository import Repository

_ENTRY_KEYS = re.compile(rb"^ +(chartName|defaultVersion|valuesObject):", re.MULTILINE)
_CHART_PATH = re.compile(r"^[ -]*path: *(['\"]?)(.+)\1 *$", re.MULTILINE)
_VALUE_FILES = re.compile(r"^( *)valueFiles: *\n((?:\1 *- .*\n?| *(?:\{\{|#).*\n)+)", re.MULTILINE)
_ITEM = re.compile(r"^ *- +(['\"]?)(.+)\1 *$", re.MULTILINE)
_GIVING = ("values", "parameters")
_BEARS_ON_POOLS = re.compile(r"budgets|disruption|node_?pools?\W*[:.]", re.IGNORECASE)


def add_on_releases(repository: Repository) -> list[Release]:
    """The entries, in the values of a chart of ApplicationSets, that name a chart's folder."""
    return [
        _of_entry(repository, document, name)
        for file in repository.containing(_may_list_add_ons, ".")
        for document in file.manifests
        for name in add_ons_in(document)
    ]


def add_ons_in(document: Manifest) -> list[str]:
    if document.kind or document.prefix:
        return []
    return [
        name
        for name, entry in document.data.items()
        if isinstance(entry, dict) and document.word(name, "path")
        if entry.keys() & {"chartName", "defaultVersion", "valuesObject"}
    ]


def patched_in(repository: Repository, manifest: Manifest) -> Iterator[Release]:
    """The release of an ApplicationSet whose `templatePatch` holds its whole source."""
    patch = manifest.word("spec", "templatePatch")
    charts, lists = _CHART_PATH.findall(patch), _VALUE_FILES.findall(patch)
    if len(charts) != 1 or len(lists) > 1:
        return
    chart, names = charts[0][1], [name for _, x in lists for _, name in _ITEM.findall(x)]
    paths = [re.sub(r"^(\$[\w-]+/|/)|^", lambda x: "" if x[1] else f"{chart}/", x) for x in names]
    release = Release(last_word(chart), APPLICATION_SET, manifest.file, (), manifest)

    def inline(arguments: Arguments) -> list[Layer]:
        given = [f"{key}: {value}" for key, value in arguments.items() if key.startswith(_GIVING)]
        if not _BEARS_ON_POOLS.search("\n".join([_VALUE_FILES.sub("", patch), *given])):
            return []
        reason = "This patch may set values for the pools."
        return [UnreadValues(manifest.refusal(reason, "spec", "templatePatch"))]

    def instances() -> list[Release]:
        generated = generated_by(repository, manifest.children("spec", "generators"))
        return _uses(repository, release, generated, chart, paths, inline)

    yield replace(release, instances=instances)


def _may_list_add_ons(file: SourceFile) -> bool:
    content = file.content
    is_values = file.is_plain and b"apiVersion:" not in content[:200] and b" path:" in content
    return is_values and _ENTRY_KEYS.search(content) is not None


def _of_entry(repository: Repository, document: Manifest, name: str) -> Release:
    entry = document.child(name)
    chart, own = entry.word("path"), entry.word("valuesFileName") or "values.yaml"
    folders = [each.word() for each in document.children("valueFiles")]
    paths = [f"{{{{basepath}}}}{folder}/{name}/{own}" for folder in folders]
    inline = [layer_of_mapping(entry.child("valuesObject"))] if entry.get("valuesObject") else []
    release = Release(
        chart=last_word(chart),
        form=ADD_ON,
        file=entry.file,
        layers=(),
        declared=entry,
        name=entry.word("releaseName") or name,
        namespace=entry.word("namespace"),
    )
    uses = partial(_uses, repository, release, [{}], chart, paths, lambda _: inline)
    return replace(release, instances=uses)


def _uses(
    repository: Repository,
    release: Release,
    generated: list[Arguments],
    chart: str,
    paths: Sequence[str],
    inline: Callable[[Arguments], Sequence[Layer]],
) -> list[Release]:
    """Such templates list every file that a cluster may have, and ignore those that are missing."""

    def paths_for(arguments: Arguments) -> list[str]:
        return [resolved(".", filled(path, arguments)) for path in paths]

    found = []
    for arguments, _ in picks(repository, generated, chart, paths_for, may_be_missing=True):
        folder = chart_folder(repository, ".", filled(chart, arguments))
        # Of a file that is listed twice, the later place counts.
        latest = dict.fromkeys(x for x in paths_for(arguments)[::-1] if x in repository.files)
        files = tuple(latest)[::-1]
        layers = [
            *defaults_of(repository, folder),
            *(values_in(repository.files[x]) for x in files),
        ]
        layers += inline(arguments)
        for path in (x for x in paths_for(arguments) if not is_fillable(x)):
            layers.append(
                UnreadValues(release.refusal(f"A template picks the values file {path}."))
            )
        found.append(
            replace(
                release, layers=tuple(layers), folder=folder, value_files=files, is_guessed=True
            )
        )
    return found
