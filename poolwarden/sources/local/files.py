"""Files on local disk, for the command line."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from poolwarden.inventory.errors import InputError, unreadable
from poolwarden.inventory.file_names import HCL_SUFFIXES, KUSTOMIZATIONS, MARKERS
from poolwarden.inventory.folders import SKIPPED_FOLDERS
from poolwarden.sources.files import SourceFile, is_configuration
from poolwarden.sources.kustomize.reach import paths_named_in

MOST_FILES = 100_000
MOST_BYTES = 512 * 1024 * 1024
LARGE_FILE = 2 * 1024 * 1024

_UPWARD_PATH = re.compile(rb"(?:\.\./)+\w[\w./-]*")


class TooMuch(InputError):
    """There is more than can be held in memory."""


@dataclass(slots=True)
class Listing:
    """Every path in it is from `root`."""

    root: Path
    place: str
    files: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # Where each leads. None is followed.
    unloaded: list[str] = field(default_factory=list)  # At the place: dumps, and other work trees.


def read_tree(path: str, *, loads_dumps: bool = True) -> Listing:
    """Everything at the path, and what may bear on it. Raises InputError.

    That is the configuration files in the rest of its Git work tree or, outside one, what its
    kustomizations and Terraform reach. A kustomization or a Chart.yaml stands for its folder.
    """
    try:
        target = Path(path).resolve(strict=True)
        folder = target if target.is_dir() else target.parent
        target = folder if target.name in MARKERS else target
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
        found = _Found(str(target), loads_dumps=loads_dumps)
        found.add_all(str(top or target))
        if top != target or found.unloaded:
            found.add_reached(top)
        if top is None:
            found.add_modules()
        root = top or Path(os.path.commonpath([folder, *map(posixpath.dirname, found.sizes)]))
        if sum(found.sizes.values()) > MOST_BYTES:
            raise TooMuch(f"There is more than {MOST_BYTES >> 20} MiB to read here.", file=path)
        start = len(os.path.join(root, ""))  # noqa: PTH118
        return Listing(
            root,
            target.relative_to(root).as_posix(),
            {each[start:]: _content(each) for each in sorted(found.sizes)},
            {each[start:]: _target_of(Path(each), root) for each in found.links},
            [each[start:] for each in found.unloaded if each not in found.sizes],
        )
    except OSError as error:
        raise unreadable(error, error.filename or path) from None


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
        return stream.readall()


def _target_of(link: Path, root: Path) -> str:
    return os.path.relpath(link.parent / link.readlink(), root)


class _Found:
    """Absolute paths, as text: `Path` objects would cost more than reading the files."""

    def __init__(self, target: str, *, loads_dumps: bool) -> None:
        self._target, self._loads_dumps = target, loads_dumps
        self._inside = target.removesuffix("/") + "/"
        self.sizes: dict[str, int] = {}
        self.links: list[str] = []
        self.unloaded: list[str] = []

    def _is_at_target(self, path: str) -> bool:
        return path == self._target or path.startswith(self._inside)

    def add_all(self, top: str) -> None:
        if Path(self._target).is_file():
            self.sizes[self._target] = Path(self._target).stat().st_size
        for count, entry in enumerate(self._walk(top) if Path(top).is_dir() else (), 1):
            if count > MOST_FILES:
                raise TooMuch(f"There are more than {MOST_FILES:,} files here.", file=top)
            is_here = self._is_at_target(entry.path)
            if not (is_here or is_configuration(entry.name)):
                continue
            size = entry.stat().st_size
            is_dump = size > LARGE_FILE or entry.name.endswith(".gz")
            if not is_dump or (is_here and self._loads_dumps):
                self.sizes[entry.path] = size
            elif is_here:
                self.unloaded.append(entry.path)

    def _walk(self, top: str) -> Iterator[os.DirEntry[str]]:
        pending = [top]
        while pending:
            with os.scandir(folder := pending.pop()) as scan:
                entries = list(scan)
            if folder != top and any(entry.name == ".git" for entry in entries):
                # Another work tree, such as a submodule, is no part of this one.
                self.unloaded += [folder] if self._is_at_target(folder) else []
                continue
            for entry in entries:
                if entry.name in SKIPPED_FOLDERS and not self._inside.startswith(f"{entry.path}/"):
                    continue
                if entry.is_symlink():
                    self.links.append(entry.path)
                elif entry.is_file():
                    yield entry
                elif entry.is_dir():
                    pending.append(entry.path)

    def add_reached(self, top: Path | None) -> None:
        """The inputs of the target's kustomizations that lie outside it, or are large."""
        pending = [x for x in self.sizes if x.endswith(KUSTOMIZATIONS) and self._is_at_target(x)]
        seen = set(pending)
        for kustomization in map(Path, filter(self._may_need_more, pending)):
            content = kustomization.read_bytes()
            for reference in paths_named_in(SourceFile(kustomization.name, content)):
                named = Path(os.path.normpath(kustomization.parent / reference))
                for file in (named, *(named / name for name in KUSTOMIZATIONS)):
                    is_new = str(file) not in seen and (top is None or file.is_relative_to(top))
                    if is_new and file.is_file() and file.resolve() == file:
                        seen.add(str(file))
                        self.sizes[str(file)] = file.stat().st_size
                        pending += [str(file)] if file.name in KUSTOMIZATIONS else []

    def _may_need_more(self, kustomization: str) -> bool:
        """Saves parsing the many that name only what was found already."""
        if not self._is_at_target(kustomization):
            return True
        content, depth = _content(kustomization), kustomization[len(self._inside) :].count("/")
        leaves = b"../" * depth + b".." in content
        return leaves or any(posixpath.basename(x).encode() in content for x in self.unloaded)

    def add_modules(self) -> None:
        """Outside Git: the modules and files above the target that its Terraform names."""
        pending = [path for path in self.sizes if path.endswith(HCL_SUFFIXES)]
        for file in map(Path, pending):
            named = (os.fsdecode(each) for each in _UPWARD_PATH.findall(file.read_bytes()))
            for each in (Path(os.path.normpath(file.parent / path)) for path in (".", *named)):
                is_module = each.is_dir() and any(each.glob("*.tf"))
                for reached in (*each.glob("*"), *each.glob("*/*")) if is_module else [each]:
                    is_new = str(reached) not in self.sizes and is_configuration(str(reached))
                    if is_new and reached.is_file() and reached.resolve() == reached:
                        self.sizes[str(reached)] = reached.stat().st_size
                        is_called = reached.parent == each and reached.name.endswith(HCL_SUFFIXES)
                        pending += [str(reached)] if is_called else []
