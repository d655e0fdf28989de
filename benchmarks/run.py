"""Measures `poolwarden check` against its targets, and exits 1 if it misses one.

python -m benchmarks.run
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

NODES, PODS, WORKLOADS = 1000, 30_000, 3000
SMALL_FILE = Path(__file__).with_name("small-pool.yaml")
POOLWARDEN = str(Path(sys.executable).with_name("poolwarden"))
JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
YAML_LOAD = "import yaml, sys; yaml.load(open(sys.argv[1]), yaml.CSafeLoader)"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


class Command(NamedTuple):
    arguments: Sequence[str]
    status: int = 0
    is_quiet: bool = False  # Its standard error is dropped too.


class Row(NamedTuple):
    name: str
    ours: float
    theirs: float
    unit: str
    target: float
    cpu_ratio: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def python(*arguments: object) -> Command:
    return Command([sys.executable, *map(str, arguments)])


def check(path: Path) -> Command:
    # Every input has a frozen pool, so a check that did its work exits 1.
    return Command([POOLWARDEN, "check", str(path), "--at", "2026-12-21T10:00:00Z"], status=1)


def whatif(path: Path) -> Command:
    """Unlike `check`, it works out every pod's needs and start time, as an import does."""
    fault = ("--pool", "pool-0", "--fault", "not-ready", "--at", "2026-12-21T10:00:00Z")
    return Command([POOLWARDEN, "whatif", str(path), *fault])


def measure(command: Command) -> Cost:
    started = time.perf_counter()
    errors = subprocess.DEVNULL if command.is_quiet else None
    process = subprocess.Popen(command.arguments, stdout=subprocess.DEVNULL, stderr=errors)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != command.status:
        sys.exit(f"{' '.join(command.arguments)} exited {process.returncode}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def medians(*commands: Command, repeats: int) -> list[Cost]:
    """The commands take turns, so that a busy spell on the machine slows them alike."""
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def verify(path: Path, *, nodes: int, faulty_workloads: int = 0) -> None:
    """A fast wrong answer, or a crash that also exits 1, must not pass. This warms caches too."""
    arguments = [*check(path).arguments, "--format", "json"]
    report = json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=False).stdout)
    codes = {finding["code"] for finding in report["findings"]}
    expected = {"repair-frozen"} if path == SMALL_FILE else {"repair-frozen", "single-replica"}
    counted = sum(pool["nodes"] or 0 for pool in report["pools"])
    faulted = {finding["workload"] for finding in report["findings"]} - {None}
    if counted != nodes or not expected <= codes or len(faulted) < faulty_workloads:
        sys.exit(f"`check` gave the wrong answer for {path.name}")


def generate(path: Path, *, divisor: int, careless: bool = False) -> Path:
    # In its own process, because a child's peak memory starts at its parent's.
    sizes = ("--nodes", NODES // divisor, "--pods", PODS // divisor)
    command = python(
        "-m", "benchmarks.generate", *sizes, *(["--careless"] if careless else []), path
    )
    subprocess.run(command.arguments, check=True, cwd=Path(__file__).parent.parent)
    verify(path, nodes=NODES // divisor, faulty_workloads=WORKLOADS // divisor if careless else 0)
    print(f"{path.name}: {path.stat().st_size / 1e6:.0f} MB", flush=True)
    return path


def timed(name: str, ours: Cost, theirs: Cost, target: float) -> Row:
    cpu_ratio = ours.cpu_seconds / theirs.cpu_seconds
    return Row(name, ours.seconds, theirs.seconds, "s", target, cpu_ratio)


def against_json_load(name: str, ours: Cost, theirs: Cost) -> list[Row]:
    return [
        timed(f"{name}, against json.load", ours, theirs, 0.35),
        Row("The same, peak memory", ours.megabytes, theirs.megabytes, "MB", 0.1),
    ]


def run(folder: Path, *, repeats: int) -> list[Row]:
    dump = generate(folder / "dump.json", divisor=1)
    careless = generate(folder / "careless.json", divisor=1, careless=True)
    tenth = generate(folder / "tenth.json", divisor=10)
    tenth_yaml = generate(folder / "tenth.yaml", divisor=10)
    verify(SMALL_FILE, nodes=0)
    full, loaded, part, forecast = medians(
        check(dump), python("-c", JSON_LOAD, dump), check(tenth), whatif(dump), repeats=repeats
    )
    faulted = medians(check(careless), python("-c", JSON_LOAD, careless), repeats=repeats)
    as_yaml = medians(check(tenth_yaml), python("-c", YAML_LOAD, tenth_yaml), repeats=repeats)
    start_up = medians(check(SMALL_FILE), python("-c", "pass"), repeats=repeats * 7)
    return [
        *against_json_load("JSON dump", full, loaded),
        *against_json_load("Full of findings", *faulted),
        timed("whatif, against json.load", forecast, loaded, 0.5),
        timed("A tenth as YAML, against CSafeLoader", as_yaml[0], as_yaml[1], 0.15),
        timed("The dump, against a tenth of it", full, part, 12),
        timed("A small file, against a bare Python", start_up[0], start_up[1], 15),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure `poolwarden check` against its targets.")
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, medians of {repeats}")
    with tempfile.TemporaryDirectory(prefix="poolwarden-benchmark-") as folder:
        # An installed program starts from cached bytecode, so both sides get a cache.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        rows = run(Path(folder), repeats=repeats)
    print(f"\n{'':38}{'check':>12}{'baseline':>12}{'ratio':>8}{'by CPU':>8}{'target':>8}")
    for row in rows:
        digits = 3 if row.unit == "s" else 0
        costs = "".join(f"{f'{cost:.{digits}f} {row.unit}':>12}" for cost in (row.ours, row.theirs))
        by_cpu = "" if row.cpu_ratio is None else f"{row.cpu_ratio:.2f}"
        verdict = "met" if row.ratio <= row.target else "MISSED"
        print(f"{row.name:38}{costs}{row.ratio:8.2f}{by_cpu:>8}{row.target:8g}  {verdict}")
    return int(any(row.ratio > row.target for row in rows))


if __name__ == "__main__":
    sys.exit(main())
