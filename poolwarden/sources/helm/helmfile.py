"""The releases of a Helmfile. Its Go templates are never run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product

from poolwarden.sources.files import Manifest, SourceFile, resolved
from poolwarden.sources.helm.chart_files import chart_folder, defaults_of, file_layer, last_word
from poolwarden.sources.helm.generators import flattened
from poolwarden.sources.helm.picking import Arguments, filled, guessed_from_files
from poolwarden.sources.helm.values import (
    Layer,
    Release,
    UnreadValues,
    layer_of_mapping,
    layer_of_parameters,
)
from poolwarden.sources.repository import Repository
from poolwarden.sources.yaml.go_templates import GoTemplateText

_ENVIRONMENT = "Environment.Name"
_VALUES = ("Values.", "StateValues.", "Environment.Values.")
_NAME = re.compile(r"(^|/)(helmfile[^/]*|helmfiles?(\.d)?/.+)\.(ya?ml|gotmpl)$")
_RELEASES = re.compile(rb"^releases:", re.MULTILINE)
_DEFERRED = re.compile(r"\{\{\s*`(.*?)`\s*\}\}")
_UNFOLLOWED = (
    *("inherit", "valuesTemplate", "setTemplate", "setString", "secrets"),
    *("jsonPatches", "strategicMergePatches", "transformers", "postRenderer"),
)


def is_helmfile(file: SourceFile) -> bool:
    if b"releases:" not in file.content or not _RELEASES.search(file.content):
        return False
    is_yaml = file.is_plain or file.is_go_template
    return is_yaml and (_NAME.search(file.path) is not None or b" chart:" in file.content)


@lru_cache(maxsize=256)
def view_of(file: SourceFile) -> GoTemplateText:
    return GoTemplateText(file)


def helmfile_releases(repository: Repository, path: str) -> list[Release]:
    return [
        _release(repository, view, entry, {})
        for view in map(view_of, repository.containing(is_helmfile, path))
        for document in view.manifests
        for entry in document.children("releases")
        if entry.get("installed") is not False and (entry.word("chart") or entry.get("inherit"))
    ]


def _release(
    repository: Repository, view: GoTemplateText, entry: Manifest, arguments: Arguments
) -> Release:
    own = {"Release.Name": entry.word("name"), "Release.Namespace": entry.word("namespace")}

    def text_of(holder: Manifest) -> str:
        return filled(_DEFERRED.sub(r"\1", view.unmasked(holder.word())), {**own, **arguments})

    chart = text_of(entry.child("chart"))
    folder = chart_folder(repository, view.folder, chart)
    layers, paths = defaults_of(repository, folder), []
    for each in entry.children("values"):
        if not isinstance(each.data, str):
            layers.append(layer_of_mapping(each))
            continue
        paths.append(path := resolved(view.folder, text_of(each)))
        is_optional = entry.word("missingFileHandler") in ("Warn", "Info", "Debug")
        if path in repository.files or "{{" in path or not is_optional:
            layers.append(file_layer(repository, path, each, text_of(each)))
    layers += _settings(entry)
    for key in filter(entry.get, _UNFOLLOWED):
        refusal = entry.refusal(f"`{key}` may change this release, and is not followed.", key)
        layers.append(UnreadValues(refusal))
    if line := view.action_within(entry):
        reason = "A template action decides part of this release."
        layers.append(UnreadValues(view.refusal(reason, line)))
    release = Release(
        chart=last_word(chart),
        form="Helmfile release",
        file=repository.files[view.path],
        layers=tuple(layers),
        declared=entry,
        name=entry.word("name"),
        namespace=entry.word("namespace"),
        version=_version(repository, view, entry),
        folder=folder,
        value_files=tuple(path for path in paths if path in repository.files),
    )
    is_picked = any("{{" in path for path in (chart, *paths))
    if arguments or not (is_picked or len(_environments_in(view)) > 1):
        return release
    return replace(release, instances=partial(_by_environment, repository, view, entry, paths))


def _settings(entry: Manifest) -> Iterator[Layer]:
    settings = entry.child("set")
    if any(each.get("file") or each.get("values") for each in settings.children()):
        yield UnreadValues(settings.refusal("One of these settings comes from a file or a list."))
    elif settings.data:
        yield layer_of_parameters(settings)


def _by_environment(
    repository: Repository, view: GoTemplateText, entry: Manifest, paths: list[str]
) -> list[Release]:
    """The environments may be declared in a base that is not followed."""
    found = _environments(repository, view) or guessed_from_files(repository, paths)
    return [_release(repository, view, entry, arguments) for arguments in found]


def _environments(repository: Repository, view: GoTemplateText) -> list[Arguments]:
    """Each one's name and single values. One with values that cannot be read has only its name."""
    found: list[Arguments] = []
    for name, declared in _environments_in(view).items():
        found.append(arguments := {_ENVIRONMENT: name})
        layers = [
            file_layer(repository, resolved(view.folder, each.word()), each)
            if isinstance(each.data, str)
            else layer_of_mapping(each)
            for each in declared.children("values")
        ]
        if not any(isinstance(layer, UnreadValues) for layer in layers):
            for layer, prefix in product(layers, _VALUES):
                arguments.update(flattened(layer.data, prefix))
    return found


def _environments_in(view: GoTemplateText) -> dict[str, Manifest]:
    declared = (each.child("environments") for each in view.manifests)
    return {
        str(x): each.child(x) for each in declared if isinstance(each.data, dict) for x in each.data
    }


def _version(repository: Repository, view: GoTemplateText, entry: Manifest) -> str:
    """One that the environments set is known only if they agree."""
    written = view.unmasked(entry.word("version"))
    if "{{" not in written:
        return written
    versions = {filled(written, each) for each in _environments(repository, view)}
    return versions.pop() if len(versions) == 1 else ""
