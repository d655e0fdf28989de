"""A scratch copy of a repository. It is bare, so no file of theirs is ever written to disk."""

import hashlib
import io
import posixpath
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from django.conf import settings

from apps.common.errors import Refused
from apps.repositories.committing import Committer
from apps.repositories.forges.connect import git_token
from apps.repositories.git import Git
from apps.repositories.models import Repository
from apps.repositories.validation import check_branch, clean_path, parse_remote
from poolwarden.inventory.file_names import KUSTOMIZATIONS
from poolwarden.inventory.model import Unread
from poolwarden.sources.files import SourceFile, is_configuration, paths_under, resolved
from poolwarden.sources.kustomize.reach import paths_named_in
from poolwarden.sources.programs.scratch import scratch_folder

HISTORY_DEPTH = 200
MAX_FILES = 20_000
MAX_FILE_BYTES = 8 * 2**20
MAX_CHART_FILE_BYTES = 2**20
MAX_TOTAL_BYTES = 256 * 2**20

_MOST_COMPARED = 20
_FILE_MODES = ("100644", "100755")
_LINK_MODE = "120000"
_LONGEST_LINK = 4096
_NOT_FOLLOWED = {_LINK_MODE: "a symbolic link", "160000": "a submodule"}


@dataclass(frozen=True, slots=True)
class Entry:
    mode: str
    oid: str
    size: int


@contextmanager
def cloned(repository: Repository) -> Iterator["Clone"]:
    with _scratch(repository) as git:
        git.run("init", "--quiet", "--bare", "--template=")
        yield Clone(git, repository)


def heads(repository: Repository, branches: Iterable[str]) -> dict[str, str]:
    """The newest commit of each of these branches that exists. Nothing is fetched."""
    with _scratch(repository) as git:
        return _heads(git, branches)


def rehearse_push(repository: Repository, branch: str) -> None:
    """Asks the server whether we may push, and sends nothing. Branch rules are not consulted."""
    with _scratch(repository) as git:
        git.run("init", "--quiet", "--bare", "--template=")
        target = f":refs/heads/{check_branch(branch)}"
        git.run("push", "--dry-run", "--quiet", "--end-of-options", git.remote.url, target)


@contextmanager
def _scratch(repository: Repository) -> Iterator[Git]:
    remote = parse_remote(repository.clone_url)
    with scratch_folder() as folder:
        if remote.scheme == "ssh":
            yield Git(folder, remote, ssh=repository.ssh_access())
        else:
            user, token = git_token(repository)
            yield Git(folder, remote, user=user, token=token)


def _heads(git: Git, branches: Iterable[str]) -> dict[str, str]:
    names = {f"refs/heads/{check_branch(branch)}": branch for branch in branches}
    listed = git.text("ls-remote", "--heads", "--end-of-options", git.remote.url, *names)
    pairs = (line.split("\t") for line in listed.splitlines())
    return {names[ref]: commit for commit, ref in pairs if ref in names}


class Clone:
    def __init__(self, git: Git, repository: Repository) -> None:
        self._git = git
        self._repository = repository
        self._base_branch = repository.branch
        base = self.fetch(repository.branch)
        if base is None:
            raise Refused(f"The repository has no branch named {repository.branch}.")
        self.base = base
        self._entries = self._list(base)
        self._names = sorted(self._entries)
        self._read: set[str] = set()

    def fetch(self, branch: str) -> str | None:
        """The branch's newest commit, or None if the remote has no such branch."""
        head = _heads(self._git, [branch]).get(branch)
        if head is None or self._git.attempt("cat-file", "-e", head)[0] == 0:
            return head
        ref, url = f"refs/heads/{branch}", self._git.remote.url
        depth = f"--depth={HISTORY_DEPTH}"
        self._git.run("fetch", "--quiet", "--no-tags", depth, "--end-of-options", url, ref)
        return self._git.text("rev-parse", "--verify", "FETCH_HEAD^{commit}")

    def is_outdated(self) -> bool:
        """Whether the base branch has moved since, in a way that could change what was read."""
        now = self.fetch(self._base_branch)
        if now is None or now == self.base:
            return now is None
        changed = self._changed(self.base, now)
        return any(name in self._read or is_configuration(name) for name in changed)

    def exists(self, path: str) -> bool:
        return any(paths_under(self._names, path))

    def read(self, paths: Iterable[str]) -> tuple[dict[str, bytes], list[Unread]]:
        """The base commit's files under these paths, and those there that had to be left.

        Configuration elsewhere is read too: a patch or a release there can override them. So is
        the whole of each chart, and whatever a kustomization names, since rendering needs them.
        """
        roots = [path for path in paths if path]
        charts = {
            PurePosixPath(name).parent
            for name in self._entries
            if name.rpartition("/")[2] == "Chart.yaml"
        }
        inside, skipped = self._under(roots)
        wanted = {
            name: entry
            for name, entry in self._entries.items()
            if name in inside
            or (entry.mode in _FILE_MODES and entry.size <= _largest_elsewhere(name, charts))
        }
        _require_bounded(wanted)
        files = self._contents(wanted)
        named = {
            name: found
            for name in _named_by_kustomizations(files) - files.keys()
            if (found := self._entries.get(name))
            and found.mode in _FILE_MODES
            and found.size <= MAX_FILE_BYTES
        }
        _require_bounded(wanted | named)
        files |= self._contents(named)
        self._read |= files.keys()
        return files, skipped

    def read_more(
        self, paths: Iterable[str], known: Container[str]
    ) -> tuple[dict[str, bytes], list[Unread]]:
        """What `read` would add for these paths to the files that it gave for others."""
        inside, skipped = self._under([path for path in paths if path])
        wanted = {name: entry for name, entry in inside.items() if name not in known}
        _require_bounded(wanted)
        self._read |= wanted.keys()
        return self._contents(wanted), skipped

    def _under(self, roots: list[str]) -> tuple[dict[str, Entry], list[Unread]]:
        wanted, skipped = {}, []
        for name in sorted({name for root in roots for name in paths_under(self._names, root)}):
            entry = self._entries[name]
            if what := _NOT_FOLLOWED.get(entry.mode):
                skipped.append(Unread(file=name, reason=f"It is {what}, which is not followed."))
            elif entry.size > MAX_FILE_BYTES:
                skipped.append(Unread(file=name, reason="It is larger than 8 MiB."))
            else:
                wanted[name] = entry
        return wanted, skipped

    @cached_property
    def links(self) -> dict[str, str]:
        """The path that each symbolic link names. None of them is followed."""
        found = {
            name: entry
            for name, entry in self._entries.items()
            if entry.mode == _LINK_MODE and entry.size <= _LONGEST_LINK
        }
        _require_bounded(found)
        return {
            name: resolved(posixpath.dirname(name), target.decode(errors="replace"))
            for name, target in self._contents(found).items()
        }

    def tree_with(self, files: Mapping[str, bytes]) -> str:
        self._git.run("read-tree", self.base)
        lines = []
        for name, content in files.items():
            self._check_writable(name)
            blob = self._git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
            mode = self._entries[name].mode if name in self._entries else _FILE_MODES[0]
            lines.append(f"{mode} {blob}\t{name}\0")
        self._git.run("update-index", "-z", "--index-info", stdin="".join(lines).encode())
        return self._git.text("write-tree")

    def commit(self, tree: str, message: str) -> str:
        return self._committer.commit(self._git, tree=tree, parent=self.base, message=message)

    def can_stand_for(self, commit: str, tree: str) -> bool:
        """Whether a new commit of this tree would add nothing to that one."""
        is_same = self._tree_of(commit) == tree and self.base in self._parents_of(commit)
        return is_same and self._committer.would_keep(self._git, commit)

    def is_in_base(self, commit: str) -> bool:
        return self._git.attempt("merge-base", "--is-ancestor", commit, self.base)[0] == 0

    def has_all_of(self, commit: str) -> bool:
        """Whether the base holds all that a branch changed: merged, squashed or rebased."""
        status, output, _ = self._git.attempt("merge-base", commit, self.base)
        if status != 0:
            return False
        if (fork := output.decode().strip()) == commit:
            return True
        # Commits that cancel out, as a revert does, are nowhere but on the branch.
        its_own = self._changed(fork, commit)
        if not its_own:
            return False
        if not its_own & self._changed(commit, self.base):
            return True
        # The base may have taken it and then changed the same files again.
        since = f"{fork}..{self.base}"
        paths = sorted(its_own)[:_MOST_COMPARED]
        touching = self._git.text("rev-list", "--first-parent", "--reverse", since, "--", *paths)
        candidates = touching.split()[:_MOST_COMPARED]
        return any(self._merged_tree(it, commit) == self._tree_of(it) for it in candidates)

    def before_merge_of_base(self, commit: str) -> str | None:
        """The branch's earlier head, if this commit merges the base in and does nothing else."""
        parents = self._parents_of(commit)
        if len(parents) != 2 or not self._is_from_base(parents[1]):
            return None
        return parents[0] if self._merged_tree(*parents) == self._tree_of(commit) else None

    def written_on_base(self, commit: str) -> dict[str, str]:
        """The SHA-256 of each file that a commit changes. Empty unless it sits on the base."""
        parents = self._parents_of(commit)
        if len(parents) != 1 or not self._is_from_base(parents[0]):
            return {}
        changed = self._changed(parents[0], commit)
        return {name: digest_of(self.file_at(commit, name) or b"") for name in changed}

    def holds(self, digests: Mapping[str, str]) -> bool:
        """Whether the base has these files, by their SHA-256."""
        return all(
            (content := self.file_at(self.base, name)) is not None and digest_of(content) == digest
            for name, digest in digests.items()
        )

    def file_at(self, commit: str, name: str) -> bytes | None:
        status, content, _ = self._git.attempt("cat-file", "blob", f"{commit}:{name}")
        return content if status == 0 else None

    def push(self, branch: str, commit: str | None, *, replacing: str | None) -> None:
        """Moves the branch, or deletes it, only if it is still at `replacing`."""
        ref = f"refs/heads/{check_branch(branch)}"
        lease = f"--force-with-lease={ref}:{replacing or ''}"
        target = f"{commit or ''}:{ref}"
        self._git.run("push", "--quiet", lease, "--end-of-options", self._git.remote.url, target)

    @property
    def _committer(self) -> Committer:
        email = self._repository.commit_email or settings.GIT_AUTHOR_EMAIL
        return Committer(email, self._repository.signing_key())

    def _is_from_base(self, commit: str) -> bool:
        if self.is_in_base(commit):
            return True
        newest = self.fetch(self._base_branch) or self.base  # It may have moved since it was read.
        return self._git.attempt("merge-base", "--is-ancestor", commit, newest)[0] == 0

    def _parents_of(self, commit: str) -> list[str]:
        return self._git.text("rev-parse", f"{commit}^@").split()

    def _tree_of(self, commit: str) -> str:
        return self._git.text("rev-parse", f"{commit}^{{tree}}")

    def _merged_tree(self, ours: str, theirs: str) -> str | None:
        """None if they conflict, or if Git is older than 2.38 and cannot tell."""
        status, output, _ = self._git.attempt("merge-tree", "--write-tree", ours, theirs)
        return output.decode().strip() if status == 0 else None

    def _contents(self, entries: Mapping[str, Entry]) -> dict[str, bytes]:
        request = "".join(f"{entry.oid}\n" for entry in entries.values()).encode()
        stream = io.BytesIO(self._git.run("cat-file", "--batch", stdin=request) if entries else b"")
        contents = {}
        for name, entry in entries.items():
            stream.readline()
            contents[name] = stream.read(entry.size + 1)[:-1]
        return contents

    def _changed(self, before: str, after: str) -> set[str]:
        names = self._git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after)
        return set(names.decode(errors="replace").split("\0")[:-1])

    def _list(self, commit: str) -> dict[str, Entry]:
        entries = {}
        for line in self._git.run("ls-tree", "-r", "-z", "--long", commit).split(b"\0")[:-1]:
            details, name = line.decode(errors="replace").split("\t", 1)
            mode, _, oid, size = details.split()
            entries[name] = Entry(mode, oid, int(size) if size.isdigit() else 0)
        return entries

    def _check_writable(self, name: str) -> None:
        if clean_path(name, "A file's path") != name:
            raise Refused(f"Cannot write {name}: it is not a plain path.")
        entry = self._entries.get(name)
        in_the_way = [str(it) for it in PurePosixPath(name).parents if str(it) in self._entries]
        if in_the_way or "\ufffd" in name or (entry and entry.mode not in _FILE_MODES):
            raise Refused(f"Cannot write {name}: {(in_the_way or [name])[0]} is not a plain path.")
        if entry is None and self.exists(name):
            raise Refused(f"Cannot write {name}: it is a folder.")


def _require_bounded(entries: Mapping[str, Entry]) -> None:
    if len(entries) > MAX_FILES or sum(it.size for it in entries.values()) > MAX_TOTAL_BYTES:
        raise Refused("The repository has over 20,000 files or 256 MiB of configuration.")


def _named_by_kustomizations(files: Mapping[str, bytes]) -> set[str]:
    found = (SourceFile(it, files[it]) for it in files if it.endswith(KUSTOMIZATIONS))
    return {resolved(file.folder, path) for file in found for path in paths_named_in(file)}


def _largest_elsewhere(name: str, charts: set[PurePosixPath]) -> int:
    if is_configuration(name):
        return MAX_FILE_BYTES
    in_chart = charts and not charts.isdisjoint(PurePosixPath(name).parents)
    return MAX_CHART_FILE_BYTES if in_chart else -1


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
