"""A repository's files, parsed when first needed and shared between one checkout and the next."""

import copy
import posixpath
import re
from collections.abc import Callable, Mapping, Set
from functools import cached_property

from poolwarden.sources.files import Manifest, SourceFile, is_under, paths_under
from poolwarden.sources.kustomize.customizations import Overlays
from poolwarden.sources.kustomize.expected import Expected

Name = str | re.Pattern[bytes] | Callable[[SourceFile], bool]


class Repository:
    def __init__(self, files: Mapping[str, SourceFile]) -> None:
        self.files = files
        self.edited: frozenset[str] = frozenset()  # The paths that `with_file` has written.
        # What Helm and Kustomize printed, or why not, by a digest of all that they were given.
        self.printed: dict[str, bytes | str] = {}
        # The same, parsed. That is many times larger, so it is not shared between clusters.
        self.renders: dict[str, SourceFile] = {}
        self._contains_name: dict[tuple[Name, str], dict[str, None]] = {}
        self.reaches: dict[object, object] = {}  # What each overlay names. See `kustomize.reach`.
        self.expected: Expected | None = None  # Without it, each edit is proved as it is made.
        self.avoided: frozenset[str] = frozenset()  # Shared files that an edit must leave alone.
        self.terraform: object = None  # What has been evaluated. See `hcl.deployments`.

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Repository":
        return cls({path: SourceFile(path, files[path]) for path in sorted(files)})

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.files)

    @cached_property
    def overlays(self) -> Overlays:
        return Overlays(self.files, self._paths)

    def with_file(self, file: SourceFile) -> "Repository":
        """The repository with one file edited or added. What an edit leaves true is kept."""
        if file.path in self.avoided:
            raise file.refusal("This file is shared.")
        successor = Repository({**self.files, file.path: file})
        successor.printed, successor.renders = self.printed, self.renders
        successor.edited = self.edited | {file.path}
        successor.terraform, successor.expected = self.terraform, self.expected
        successor.avoided = self.avoided
        if file.path in self.files:
            successor._paths = self._paths
            successor.overlays = self.overlays.after_edit(successor.files, file.path)
            successor._contains_name = {
                (name, place): paths
                for (name, place), paths in self._contains_name.items()
                if (file.path in paths) == _contains_name(file, name, place)
            }
        return successor

    def expecting(self, expected: Expected) -> "Repository":
        other = self._twin()
        other.expected = expected
        return other

    def avoiding(self, paths: frozenset[str]) -> "Repository":
        other = self._twin()
        other.avoided = paths
        return other

    def with_own_renders(self) -> "Repository":
        other = self._twin()
        other.renders = {}
        return other

    def _twin(self) -> "Repository":
        twin = copy.copy(self)
        twin._paths, twin.overlays = self._paths, self.overlays  # So that both read them once.
        return twin

    def under(self, place: str) -> list[SourceFile]:
        """The file at a path, or those in the folder. Inert ones are left out."""
        files = (self.files[path] for path in paths_under(self._paths, place))
        return [file for file in files if not file.is_inert]

    def containing(self, name: Name, place: str) -> list[SourceFile]:
        """The files in a place that name something: all that is worth parsing to find it."""
        return [self.files[path] for path in self.paths_containing(name, place)]

    def paths_containing(self, name: Name, place: str) -> Set[str]:
        if (name, place) not in self._contains_name:
            found = (file.path for file in self.under(place) if _has(file, name))
            self._contains_name[name, place] = dict.fromkeys(found)
        return self._contains_name[name, place].keys()

    def manifests_of_kind(self, kind: str, place: str) -> list[Manifest]:
        files = (file for file in self.containing(kind, place) if file.is_plain)
        return [each for file in files for each in file.manifests if each.kind == kind]

    def chart_of(self, file: SourceFile) -> str | None:
        """The folder of the Helm chart that has this file among its templates."""
        for match in re.finditer(r"(^|/)templates/", file.path):
            folder = file.path[: match.start()]
            if posixpath.join(folder, "Chart.yaml") in self.files:
                return folder or "."
        return None


def _contains_name(file: SourceFile, name: Name, place: str) -> bool:
    return not file.is_inert and is_under(file.path, place) and _has(file, name)


def _has(file: SourceFile, name: Name) -> bool:
    if isinstance(name, str):
        return name.encode() in file.content
    return name(file) if callable(name) else name.search(file.content) is not None
