"""The ways in: an upload, paths on the command line, or files from Git."""

import io
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from poolwarden.inventory.content import Content
from poolwarden.inventory.errors import InputError, NoPools, naming, unreadable
from poolwarden.inventory.folders import SKIPPED_FOLDERS, Opener, files_under, read_tree
from poolwarden.inventory.formats.records import Found
from poolwarden.inventory.formats.streams import Read
from poolwarden.inventory.model import Controller, Snapshot, Source
from poolwarden.inventory.objects import controller, unread_pools
from poolwarden.inventory.objects.collector import Collector

OWNER_KEYS = ("team", "owner")
STANDARD_INPUT = "<stdin>"
_CODE = (".tf", ".tofu", ".hcl", ".py", ".ts", ".js", ".go", ".sh", ".jsonnet", ".cue")


def read_stream(stream: BinaryIO, *, name: str, owner_keys: Sequence[str] = OWNER_KEYS) -> Snapshot:
    """Reads one file, calling only `stream.read(n)`. It has to hold a NodePool."""
    collector = Collector(owner_keys)
    _read_named(stream.read, name, collector)
    return snapshot_of(collector, name)


def snapshot_of(collector: Collector, name: str) -> Snapshot:
    with naming(name):
        return require_pools(collector, collector.snapshot(), name)


def read_paths(
    paths: Sequence[str],
    *,
    values: Sequence[str] = (),
    owner_keys: Sequence[str] = OWNER_KEYS,
    for_forecasts: bool = True,
) -> Snapshot:
    """Reads files, folders and `-`. `values` are files of values for Karpenter's chart."""
    collector = Collector(owner_keys, for_forecasts=for_forecasts)
    stated = read_values(values)
    tree: dict[str, Opener] = {}
    names = []
    for path in dict.fromkeys(paths):
        names.append(STANDARD_INPUT if path == "-" else path)
        if path != "-" and Path(path).is_dir():
            tree.update(files_under(path))
        else:
            read_file(path, collector)
    already_read = {Path(path).resolve() for path in (*paths, *values)}
    read_tree({n: tree[n] for n in tree if Path(n).resolve() not in already_read}, collector)
    with naming(name := ", ".join(names)):
        return require_pools(collector, collector.snapshot(values=stated), name)


def read_files(files: Mapping[str, bytes], *, owner_keys: Sequence[str] = OWNER_KEYS) -> Snapshot:
    """Reads a folder that is held in memory. It need not hold a NodePool."""
    collector = Collector(owner_keys)
    tree: dict[str, Opener] = {
        name: partial(io.BytesIO, data)
        for name, data in files.items()
        if SKIPPED_FOLDERS.isdisjoint(name.split("/"))
    }
    read_tree(tree, collector)
    return collector.snapshot()


def read_file(path: str, collector: Collector) -> None:
    with _opened(path) as read:
        _read_named(read, STANDARD_INPUT if path == "-" else path, collector)


@contextmanager
def _opened(path: str) -> Iterator[Read]:
    try:
        if path == "-":
            yield sys.stdin.buffer.read
        else:
            with Path(path).open("rb") as stream:
                yield stream.read
    except OSError as error:
        raise unreadable(error, path) from None


def _read_named(read: Read, name: str, collector: Collector) -> None:
    """A file that was asked for by name is never passed over in silence."""
    with naming(name):
        content = Content(read)
        if content.is_small and not content.start.strip():
            raise InputError("It is empty. If a command wrote it, that command may have failed.")
        if name.endswith(_CODE) and content.is_small and content.may_hold_pool():
            collector.add_unread(name, InputError(unread_pools.code_reason(name)))
            return
        try:
            collector.add(content.records(), file=name)
        except InputError as error:
            if not (content.is_small and content.may_hold_pool()):
                raise
            collector.add_unread(name, error)


def read_values(paths: Sequence[str]) -> Controller | None:
    """Files of values for Karpenter's chart, of which later ones win."""
    merged: dict[str, Any] = {}
    for path in paths:
        with _opened(path) as read, naming(path):
            records = list(Content(read).records())
            for record in records:
                if isinstance(record, Found) and record.object.kind:
                    raise InputError("It is a manifest, not a chart's values.", line=record.line)
                if isinstance(record, Found) and record.document:
                    value = record.document.value
                    merged = controller.layered(merged, controller.karpenter_values(value) or value)
    return controller.from_values(merged, Source(file=paths[-1])) if paths else None


def require_pools(collector: Collector, snapshot: Snapshot, name: str) -> Snapshot:
    if snapshot.pools:
        return snapshot
    if [entry.file for entry in snapshot.unread] == [name]:
        raise collector.unread[0]
    counts = [f"{count:,} {kind}" for kind, count in Counter(collector.kinds).most_common(6)]
    found = "No Kubernetes objects were found."
    if counts:
        found = f"Found instead: {', '.join(counts)}{', ...' if len(collector.kinds) > 6 else '.'}"
    lines = [f"There is no Karpenter NodePool here. {found}"]
    if "Provisioner" in collector.kinds:
        lines.append("Provisioners came before NodePools. Upgrade Karpenter first.")
    lines += sorted(collector.losses)[:5]
    lines += [f"Could not read {entry.file}: {entry.reason}" for entry in snapshot.unread]
    raise NoPools("\n".join(lines))
