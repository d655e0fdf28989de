"""Measures the portal against its targets, and exits 1 if it misses one.

python -m benchmarks.scale
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.scale import crowd, importing, timing
from benchmarks.scale.clusters import FULL_SIZE
from benchmarks.scale.results import Result
from benchmarks.scale.site import Site
from tests.scale.pages import PAGES
from tests.support.postgres import Postgres
from tests.support.redis import running_redis

PARTS = ("pages", "import", "crowd")
COUNTED = (
    *("fleet_cluster", "fleet_pool", "fleet_workload", "reviews_decision", "reviews_proposal"),
    *("exports_pullrequest", "dashboard_rolloutstatus", "audit_event", "repairs_loggedrepair"),
)


def run(options: argparse.Namespace, stack: ExitStack) -> Iterator[Result]:
    temporary = tempfile.TemporaryDirectory(prefix="poolwarden-scale-")
    folder = (options.keep or Path(stack.enter_context(temporary))).resolve()
    (folder / "postgres").mkdir(parents=True, exist_ok=True)
    folder.chmod(0o711)  # Under root, PostgreSQL runs as another user.
    postgres = Postgres(folder / "postgres", {"fsync": "on"})
    postgres.start()
    stack.callback(postgres.stop)
    redis = stack.enter_context(running_redis())
    full = Site("full", options.clusters, folder, postgres, redis.new_database())
    tenth = Site("tenth", max(2, options.clusters // 10), folder, postgres, redis.new_database())
    with ThreadPoolExecutor() as threads:
        list(threads.map(Site.prepare, (full, tenth)))
    for site in (full, tenth):
        print(f"{site.size}:", ", ".join(f"{site.count(it):,} {it}" for it in COUNTED), flush=True)

    pages = [it for it in PAGES if it.kind != "download" and options.matching in it.label]
    if "pages" in options.only:
        yield from timing.measure(full, tenth, pages, options.samples)
    if "import" in options.only:
        yield from importing.measure(full)
    if "crowd" in options.only:  # Last, because it leaves the worker a backlog.
        yield from crowd.measure(full, pages)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the portal with 200 clusters.")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the seeded data, used again for a day"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--matching", default="", help="only pages whose address holds this")
    parser.add_argument("--samples", type=int, default=200, help="of each page (default 200)")
    parser.add_argument(
        "--clusters", type=int, default=FULL_SIZE, help="fewer, to try the benchmark itself"
    )
    options = parser.parse_args()
    if options.clusters < 4 or options.samples < 2:
        parser.error("it needs at least 4 clusters and 2 samples")
    if missing := [it for it in ("initdb", "postgres", "redis-server") if not shutil.which(it)]:
        parser.error(f"not on PATH: {', '.join(missing)}")
    with ExitStack() as stack:
        results = list(run(options, stack))
    print(f"\n{'':84}{'found':>8}{'most':>8}", *results, sep="\n")
    return int(not all(it.is_met for it in results))


if __name__ == "__main__":
    sys.exit(main())
