"""A workload's minimum, set through the values of the Helm release that installs it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from poolwarden.inventory.formats.fields import whole_number
from poolwarden.inventory.model import Source
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.edits import FieldEdit, Path, Put, dotted, value_at
from poolwarden.sources.files import Manifest, resolved
from poolwarden.sources.helm.installed import set_value
from poolwarden.sources.helm.releases import all_releases
from poolwarden.sources.helm.values import Release, Tree
from poolwarden.sources.helm.workload_releases import Released
from poolwarden.sources.repository import Repository
from poolwarden.sources.yaml.proof import prove_rendering

MOST_ATTEMPTS = 6

_REPLICAS = (("replicaCount",), ("replicas",))
_AUTOSCALERS = (("autoscaling",), ("hpa",), ("keda",), ("autoscaling", "keda"))
_MINIMUMS = ("minReplicas", "minReplicaCount")


def set_rendered(found: Released, target: Manifest, edits: list[FieldEdit]) -> Repository:
    """Templates can do anything with a value, so each likely one is tried and rendered."""
    edit, refusals = edits[0], []
    assert isinstance(edit, Put)
    before = found.objects or ()
    for path in islice(dict.fromkeys(_likely_values(found, target, edit.path)), MOST_ATTEMPTS):
        try:
            after = put_own(found, path, edit.value)
            objects = found.in_files_of(after).objects or ()
            if [each.data for each in objects] != [each.data for each in before]:
                prove_rendering(before, objects, target, edits, _place_of(found, path))
                return after
        except Unsafe as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    raise target.file.refusal(
        f"No value was found that sets {dotted(edit.path)} of {target.kind} {target.name} alone. "
        "Change the template, or give it such a value."
    )


def raise_written(found: Released, count: int, *, is_autoscaled: bool) -> Repository:
    """With no chart to render, only a number that the release already sets is known to count."""
    release, path = found.release, written_minimum(found)
    if path is None or is_autoscaled != (path[-1] in _MINIMUMS):
        what = "its autoscaler's minimum" if is_autoscaled else "its replicas"
        raise Unsafe(
            f"The chart `{release.chart}` is not in the repository, so Poolwarden cannot tell "
            f"which value sets {what}. Look it up in the chart, and set it to {count} for the "
            f"release in {release.file.path}."
        )
    if obstacle := release.obstacle(path):
        raise obstacle
    current = whole_number(value_at(release.values, *path))
    if current is None:
        raise release.refusal(f"{dotted(path)} is not a whole number.", path)
    if current >= count:
        return found.place.repository
    if current == 0 and not is_autoscaled:
        reason = "It is scaled to zero here, perhaps on purpose, and the edit would start it again."
        raise release.refusal(reason, path)
    limit = (*path[:-1], str(path[-1]).replace("min", "max"))
    if is_autoscaled and 0 < (whole_number(value_at(release.values, *limit)) or 0) < count:
        raise release.refusal(f"{dotted(limit)} must first be raised to {count} or more.", limit)
    return put_read_again(found, path, count)


def written_minimum(found: Released) -> Path | None:
    """An autoscaler that the values switch on overrules their number of replicas."""
    values = found.values
    scalers = [path for path in _AUTOSCALERS if value_at(values, *path, "enabled") is True]
    paths = [(*path, key) for path in scalers for key in _MINIMUMS] if scalers else _REPLICAS
    written = [path for path in paths if value_at(values, *path) is not None]
    return (*found.section, *written[0]) if len(written) == 1 else None


def put_own(found: Released, path: Path, value: Any) -> Repository:
    repository = found.place.repository
    return _narrowed(repository, found.release, path).put(repository, path, value)


def put_read_again(found: Released, path: Path, value: Any) -> Repository:
    def release_in(repository: Repository) -> Release:
        return _narrowed(repository, found.in_files_of(repository).release, path)

    return set_value(found.place.repository, release_in, path, value)


def mappings_about(found: Released) -> list[Path]:
    """The mappings among the values, first those whose key is in the workload's name."""
    name = _plain(found.workload.rpartition("/")[2])

    def likeness(path: Path) -> tuple[int, int]:
        return -sum(len(word) for step in path if (word := _plain(step)) in name), len(path)

    return sorted(_mappings(found.release.values, ()), key=likeness)


def _narrowed(repository: Repository, release: Release, path: Path) -> Release:
    """A value that other releases may share is overridden in this one's own values."""
    winner, defaults = release.winner(path), resolved(release.folder or "/", "values.yaml")
    if winner is None or winner.file.path == release.file.path:
        return release
    above = release.layers[release.layers.index(winner) + 1 :]
    own = [layer for layer in above if isinstance(layer, Tree)]
    is_shared = sum(winner.file.path in each.paths for each in all_releases(repository)) > 1
    if own and (is_shared or winner.file.path == defaults):
        return replace(release, home=own[-1])
    return replace(release, layers=above) if is_shared and release.create else release


def _likely_values(found: Released, target: Manifest, field: Path) -> Iterator[Path]:
    lines = re.findall(rf"^\s*{re.escape(str(field[-1]))}:.*", target.file.text, re.MULTILINE)
    for reference in re.findall(r"\.Values\.([\w.]+)", "\n".join(lines)):
        yield tuple(reference.split("."))
    # A template may take the value from a variable, a loop or a helper.
    used = re.findall(r"\.(\w+)\b(?!\.)", "\n".join(lines))
    usual = ("replicaCount", "replicas") if field[-1] == "replicas" else (field[-1], *_MINIMUMS)
    mappings, values = mappings_about(found), found.release.values
    for path in mappings:
        for key in (*used, *usual):
            if whole_number(value_at(values, *path, key)) is not None:
                yield (*path, key)
    yield from ((*path, key) for path in mappings[:2] for key in used)


def _mappings(data: dict[str, Any], path: Path) -> Iterator[Path]:
    yield path
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _mappings(value, (*path, key))


def _plain(word: str | int) -> str:
    return re.sub(r"[-_]", "", str(word)).lower()


def _place_of(found: Released, path: Path) -> Source:
    refusal = found.release.refusal("", path)
    return Source(file=refusal.file or found.release.file.path, line=refusal.line)
