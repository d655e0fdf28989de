"""The options, input and output that the commands with no database share."""

import argparse
import io
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from poolwarden.inventory.errors import NoPools, naming
from poolwarden.inventory.file_names import is_source
from poolwarden.inventory.model import Snapshot
from poolwarden.inventory.reader import read_paths, require_pools
from poolwarden.inventory.service_parts import with_service_labels
from poolwarden.karpenter import releases
from poolwarden.karpenter.gates import GATES
from poolwarden.reports.terminal import Page
from poolwarden.rules import versions
from poolwarden.rules.cluster import ASSUMED_NODES, ClusterView, assess
from poolwarden.rules.wording import printable, quoted
from portal.cli.collector import few_collections
from portal.cli.progress import progress_line

CLEAN, FAILED, UNUSABLE = 0, 1, 2
PATH_HELP = "a JSON or YAML file (gzip too), -, or any folder or file of a repository"
_WIDEST = 100


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    add_exclude(parser)
    overrides = add_overrides(parser)
    overrides.add_argument(
        "--service-label",
        action="append",
        default=[],
        dest="service_labels",
        metavar="LABEL",
        help="a pod label that names the service, for an operator that Poolwarden does not know",
    )
    overrides.add_argument(
        "--nodes",
        type=whole_number(1),
        default=ASSUMED_NODES,
        metavar="N",
        help="the size of a dynamic pool when the input shows no nodes (default %(default)s)",
    )


def add_exclude(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="GLOB",
        help="leave out these files or folders, such as examples or 'clusters/lab-*'",
    )


def add_overrides(
    parser: argparse.ArgumentParser, *, set_help: str = f"one of {', '.join(GATES)}"
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("what the input does not show, or shows otherwise")
    group.add_argument(
        "--values",
        action="append",
        default=[],
        metavar="FILE",
        help="values of the chart at PATH if it is one, else of Karpenter's; later files win",
    )
    group.add_argument("--karpenter", type=_version, metavar="VERSION", help="such as 1.15.1")
    group.add_argument(
        "--set",
        action="append",
        default=[],
        type=_gate,
        dest="gates",
        metavar="GATE=true|false",
        help=set_help,
    )
    return group


def read_cluster(options: argparse.Namespace, *, for_forecasts: bool) -> ClusterView:
    """Raises InputError when the input cannot be used."""
    paths = list(dict.fromkeys(options.paths))
    snapshot = _read(paths, options.values, options.exclude, for_forecasts=for_forecasts)
    stated = versions.with_controller(
        snapshot, version=options.karpenter, gates=dict(options.gates)
    )
    return assess(with_service_labels(stated, options.service_labels), assumed_nodes=options.nodes)


def _read(
    paths: list[str], values: list[str], exclude: list[str], *, for_forecasts: bool
) -> Snapshot:
    if not (exclude or any(Path(it).is_dir() or is_source(Path(it).name) for it in paths)):
        return read_paths(paths, values=values, for_forecasts=for_forecasts)
    # Loading this takes longer than checking a small file does.
    from poolwarden.sources.local.exclusions import Exclusions
    from poolwarden.sources.local.reading import Reader

    with repository_work() as progress:
        reader = Reader(Exclusions(exclude), progress)
        snapshot = reader.read(paths, values)
    with naming(name := ", ".join(paths)):
        return require_pools(reader.collector, snapshot, name)


@contextmanager
def repository_work() -> Iterator[Callable[[str, int, int], None]]:
    """Gives the function that shows progress."""
    with few_collections(), progress_line() as progress:
        yield progress


def with_pools(snapshot: Snapshot, paths: list[str]) -> Snapshot:
    if snapshot.pools:
        return snapshot
    lines = [f"Could not read {entry.file}: {entry.reason}" for entry in snapshot.unread]
    cause = "\n".join(["There is no Karpenter NodePool here.", *lines])
    raise NoPools(cause, file=", ".join(paths))


def new_page(stream: TextIO | None = None) -> Page:
    width = min(_WIDEST, shutil.get_terminal_size((_WIDEST, 24)).columns)
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return Page(width=width, colour=(stream or sys.stdout).isatty() and not plain)


def show(text: str | bytes) -> None:
    """Bytes go out as they are, since a patch must match its files exactly."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if isinstance(text, bytes):
            sys.stdout.buffer.write(text)
        else:
            sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        # `| head` has seen enough. Python flushes again on exit, so give that somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(message: str) -> None:
    print("poolwarden:", "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)


def refuse(error: Exception) -> int:
    warn(str(error))
    return UNUSABLE


def iso_time(text: str) -> datetime:
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is not an ISO 8601 time such as 2026-12-21T10:00:00Z"
        ) from None
    if not 1970 <= at.year < 3000:
        raise argparse.ArgumentTypeError("the year must be from 1970 to 2999")
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is neither true nor false")
    return text.lower() == "true"


def whole_number(lowest: int, highest: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 10 and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(
                f"{quoted(text)} is not a whole number from {lowest} to {highest:,}"
            )
        return int(text)

    return parse


def amount(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e12:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number from zero up")
    return number


def _version(text: str) -> str:
    if releases.parse(text) is None:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a version such as 1.15.1")
    return text.removeprefix("v")


def _gate(text: str) -> tuple[str, bool]:
    name, equals, value = text.partition("=")
    # The controller's spelling (NodeRepair) and Helm's full path are easy to paste by habit.
    wanted = name.rpartition(".")[2].lower()
    gate = next((gate for gate in GATES if gate.lower() == wanted), None)
    if gate is None:
        raise argparse.ArgumentTypeError(
            f"{quoted(name)} is not a gate; choose from {', '.join(GATES)}"
        )
    if not equals:
        raise argparse.ArgumentTypeError(f"write {gate}=true or {gate}=false")
    return gate, boolean(value)
