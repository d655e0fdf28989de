"""Parameters in a release's paths, and the arguments that the repository's files leave for them."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from poolwarden.inventory.file_names import MARKERS
from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.sources.helm.chart_files import chart_folder
from poolwarden.sources.repository import Repository

Arguments = Mapping[str, str]

_NAME = r"\.?([\w./\[\]-]*[\w\]])"
_PARAMETER = re.compile(rf"\{{\{{-?\s*{_NAME}\s*-?\}}\}}")
# Longer ways to name one parameter.
_INDEXED = re.compile(rf'\{{\{{-?\s*index\s+{_NAME}\s+"([\w./-]+)"\s*-?\}}\}}')
_DEFAULTED = re.compile(
    rf'\{{\{{-?\s*(?:default\s+"[^"]*"\s+{_NAME}|{_NAME}\s*\|\s*default\s+"[^"]*")\s*-?\}}\}}'
)


class Pick(NamedTuple):
    arguments: Arguments
    is_guessed: bool = False  # The names of files gave an argument that only a cluster knows.


def filled(text: str, arguments: Arguments) -> str:
    """A parameter without an argument stays, as does any other action."""
    text = _DEFAULTED.sub(r"{{\1\2}}", _INDEXED.sub(r"{{\1.\2}}", text))
    return _PARAMETER.sub(lambda found: arguments.get(found[1], found[0]), text)


def is_fillable(path: str) -> bool:
    """Whether it has no placeholder but parameters, so the files that fit it can be found."""
    return not has_placeholder(_PARAMETER.sub("", path))


def picks(
    repository: Repository,
    generated: Iterable[Arguments],
    chart: str,
    paths_for: Callable[[Arguments], list[str]],
    *,
    may_be_missing: bool,
) -> list[Pick]:
    """One for each use of a chart in the repository. `paths_for` gives its values files."""
    located = ((x, _with_chart(repository, chart, x)) for x in generated)
    rows = [(x, row) for x, row in located if row is not None]
    known = [Pick(row, row != x) for x, row in rows if not _is_open(paths_for(row))]
    taken = {(filled(chart, x), path) for x, _ in known for path in paths_for(x)}
    guessed = []
    for row in (row for _, row in rows if _is_open(paths_for(row))):
        folder = filled(chart, row)
        guesses = guessed_from_files(repository, paths_for(row), may_be_missing=may_be_missing)
        for arguments in ({**row, **guess} for guess in guesses or [{}]):
            here = {(folder, path) for path in paths_for(arguments) if path in repository.files}
            # A cluster that the repository describes says which files go together.
            if not (here <= taken and any(each == folder for each, _ in taken)):
                guessed.append(Pick(arguments, is_guessed=True))
    return known + guessed


def guessed_from_files(
    repository: Repository, paths: Sequence[str], *, may_be_missing: bool = False
) -> list[Arguments]:
    """The arguments that pick each file which fits one of the paths.

    A file is left out if nothing says which of several others it overrides.
    """
    owners: dict[str, tuple[int, Arguments]] = {}
    for position, path in enumerate(paths):
        owners |= {file: (position, found) for file, found in _fitting(repository, path)}
    guesses: list[Arguments] = []
    for position, own in sorted(owners.values(), key=lambda each: each[0]):
        guess = _with_earlier(repository, paths[:position], own)
        if guess is None or guess in guesses:
            continue
        if may_be_missing or not _is_open(filled(path, guess) for path in paths):
            guesses.append(guess)
    # A cluster need not have a file of its own, but every one has those under a fixed folder.
    if may_be_missing and not any(all(map(_is_folder, guess)) for guess in guesses):
        guesses.insert(0, {})
    return guesses


def _with_earlier(repository: Repository, paths: Sequence[str], own: Arguments) -> Arguments | None:
    for path in paths:
        fitting = [found for _, found in _fitting(repository, filled(path, own))]
        if len(fitting) > 1:
            return None
        own = {**own, **fitting[0]} if fitting else own
    return own


def _with_chart(repository: Repository, chart: str, known: Arguments) -> Arguments | None:
    """Its folder may start with a path that each cluster is told, if only one chart fits."""
    path = filled(chart, known)
    if chart_folder(repository, ".", path):
        return known
    if not _is_open([path]) or _is_open([posixpath.basename(path.rstrip("/"))]):
        return None
    fitting = list(_fitting(repository, f"{path.rstrip('/')}/Chart.yaml"))
    return {**known, **fitting[0][1]} if len(fitting) == 1 else None


def _fitting(repository: Repository, path: str) -> Iterator[tuple[str, Arguments]]:
    """The files that a path with parameters could name."""
    start, *rest = _PARAMETER.split(path)
    if not rest:
        return
    pattern, groups = re.escape(start), dict[str, int]()
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        if name in groups:
            pattern += rf"(?:\{groups[name]})" + re.escape(text)
            continue
        groups[name] = len(groups) + 1
        if _is_folder(name) and text.startswith("/"):
            pattern += "(?:(.+)/)?" + re.escape(text[1:])
        else:
            pattern += ("((?:.+/)?)" if _is_folder(name) else "([^/]+)") + re.escape(text)
    compiled = re.compile(pattern)
    for file in repository.under(posixpath.dirname(start) or "."):
        is_wanted = file.name not in MARKERS or path.endswith(f"/{file.name}")
        if is_wanted and (match := compiled.fullmatch(file.path)):
            yield file.path, dict(zip(groups, match.groups("."), strict=True))


def _is_folder(parameter: str) -> bool:
    """Such as `addons_repo_basepath`: it may hold several steps of a path, or none."""
    return parameter.lower().endswith("path")


def _is_open(paths: Iterable[str]) -> bool:
    return any("{{" in path for path in paths)
