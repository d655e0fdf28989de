"""Measures a preview in a monorepo whose clusters have all approved the same changes.

python -m benchmarks.preview
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.scale.results import Result

FILES, EDITS = 15_000, 3


def step(folder: Path, *arguments: object) -> Any:
    """Each in a new process, so that nothing is cached and peak memory is the preview's own."""
    dropped = ("DATABASE_URL", "DATABASE_URL_FILE", "REDIS_URL", "REDIS_URL_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    environment |= {
        "DJANGO_SETTINGS_MODULE": "portal.settings",
        "POOLWARDEN_DATA_DIR": str(folder),
        "POOLWARDEN_ALLOW_LOCAL_REPOSITORIES": "true",
    }
    command = [sys.executable, "-m", "benchmarks.preview_steps", *map(str, arguments)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout or "null")


def previews(folder: Path, files: int, *edits: int) -> list[dict[str, float]]:
    folder.mkdir()
    step(folder, "prepare", files, max(edits))
    costs = []
    for count in edits:
        step(folder, "approve", count)
        costs.append(cost := step(folder, "preview", count))
        print(
            f"{files:6,} files, {count:2} workloads: {cost['cpu_seconds']:5.1f} CPU-seconds, "
            f"{cost['megabytes']:.0f} MB, {cost['renders']} renders, "
            f"at most {cost['most_renders']} of one root",
            flush=True,
        )
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure a preview against its targets.")
    parser.add_argument("--files", type=int, default=FILES)
    files = parser.parse_args().files
    if not shutil.which("kustomize"):
        parser.error("not on PATH: kustomize")
    with tempfile.TemporaryDirectory(prefix="poolwarden-preview-") as folder:
        [tenth] = previews(Path(folder, "tenth"), files // 10, EDITS)
        few, many = previews(Path(folder, "whole"), files, EDITS, EDITS * 10)
    costs = (tenth, few, many)
    results = [
        Result("Renders of one root, at most", max(it["most_renders"] for it in costs), 2),
        Result("Peak memory in MB", max(it["megabytes"] for it in costs), 500),
        Result("Ten times the files, by CPU", few["cpu_seconds"] / tenth["cpu_seconds"], 12),
        Result("Ten times the workloads, by CPU", many["cpu_seconds"] / few["cpu_seconds"], 12),
    ]
    print(f"\n{'':84}{'found':>8}{'most':>8}", *results, sep="\n")
    return int(not all(result.is_met for result in results))


if __name__ == "__main__":
    sys.exit(main())
