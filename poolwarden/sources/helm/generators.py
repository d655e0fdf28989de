"""The arguments that an ApplicationSet's generators give, as far as the repository tells."""

import json
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import Requirement
from poolwarden.rules.selectors import admits
from poolwarden.sources.files import Manifest, folders_above
from poolwarden.sources.helm.picking import Arguments, filled
from poolwarden.sources.repository import Repository

_SECRET_TYPE = "argocd.argoproj.io/secret-type"


def generated_by(repository: Repository, generators: list[Manifest]) -> list[Arguments]:
    """A generator that asks the cluster or a forge also gives a set without what it asks for."""
    return [row for generator in generators for row in _rows(repository, generator)]


def _rows(repository: Repository, generator: Manifest) -> list[Arguments]:
    if elements := generator.children("list", "elements"):
        return [dict(flattened(each.data)) for each in elements]
    if factors := generator.children("matrix", "generators"):
        pairs = product(*(_rows(repository, each) for each in factors[:2]))
        return [{key: row[key] for row in pair for key in row} for pair in pairs]
    if merged := generator.children("merge", "generators"):
        keys = [each.word() for each in generator.children("merge", "mergeKeys")]
        later = generated_by(repository, merged[1:])
        return [_merged(row, later, keys) for row in _rows(repository, merged[0])]
    settings = generator.child("git" if generator.get("git") else "clusters")
    if generator.get("clusters") is None:
        rows = list(_from_git(repository, settings)) or [{}]
    else:
        rows = [*_from_secrets(repository, settings.child("selector")), {}]
    values = dict(flattened(settings.get("values"), "values."))
    return [{**row, **{key: filled(x, row) for key, x in values.items()}} for row in rows]


def _merged(row: Arguments, later: list[Arguments], keys: list[str]) -> Arguments:
    for other in later:
        if all(key in row and row[key] == other.get(key) for key in keys):
            row = {**row, **other}
    return row


def _from_secrets(repository: Repository, selector: Manifest) -> Iterator[Arguments]:
    """The clusters that are registered in Git. Only a Secret's name and metadata are read."""
    for file in repository.containing(_SECRET_TYPE, "."):
        for secret in file.manifests if file.is_plain and not repository.chart_of(file) else ():
            labels = dict(flattened(secret.get("metadata", "labels")))
            is_cluster = secret.kind == "Secret" and labels.get(_SECRET_TYPE) == "cluster"
            if is_cluster and all(admits(x, labels.get(x.key)) for x in _requirements(selector)):
                name = secret.word("stringData", "name")
                named = dict.fromkeys(("name", "nameNormalized"), name) if name else {}
                yield dict(flattened(secret.get("metadata"), "metadata.")) | named


def _requirements(selector: Manifest) -> Iterator[Requirement]:
    for key, value in flattened(selector.get("matchLabels")):
        yield Requirement(key=key, operator="In", values=(value,))
    for each in selector.children("matchExpressions"):
        values = tuple(as_text(x.data) for x in each.children("values"))
        yield Requirement(key=each.word("key"), operator=each.word("operator"), values=values)


def _from_git(repository: Repository, git: Manifest) -> Iterator[Arguments]:
    prefix = git.word("pathParamPrefix")
    if entries := git.children("directories"):
        folders = {x for path in repository.files for x in folders_above(path)} - {"."}
        for folder in sorted(folders):
            # Here a `*` stays within one folder's name.
            as_deep = [x for x in entries if x.word("path").count("/") == folder.count("/")]
            if _selects(as_deep, folder):
                yield _of_folder(folder, prefix)
    if entries := git.children("files"):
        for path, file in repository.files.items():
            if file.is_plain and _selects(entries, path):
                for each in file.manifests:
                    yield {**dict(flattened(each.data)), **_of_folder(file.folder, prefix)}


def _selects(entries: list[Manifest], path: str) -> bool:
    matching = [each for each in entries if fnmatchcase(path, each.word("path"))]
    return bool(matching) and not any(each.get("exclude") for each in matching)


def _of_folder(folder: str, prefix: str) -> Arguments:
    steps = {f"path[{index}]": step for index, step in enumerate(folder.split("/"))}
    name = posixpath.basename(folder)
    found = {"path": folder, "path.path": folder, "path.basename": name, **steps}
    return {f"{prefix}.{key}".lstrip("."): value for key, value in found.items()}


def flattened(data: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in data.items() if isinstance(data, dict) else ():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.dumps(value) if isinstance(value, list) else as_text(value)
