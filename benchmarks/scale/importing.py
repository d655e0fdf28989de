"""What a very large upload costs the web server, and what an unchanged one stores."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import httpx

from benchmarks.scale.clusters import FULL_SIZE, Described, Size
from benchmarks.scale.results import Result
from benchmarks.scale.site import ROOT, Browser, Site
from tests.support.running import finished

NODES, PODS = 1040, 31_200
MOST_MEGABYTES = 50
_NO_AUTOSCALERS = b"""
{"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscalerList", "items": []}"""
# Numbers given out, since a notice's row is deleted once it is sorted.
_ADDED = """pg_sequences, generate_series(1, last_value)
    WHERE sequencename IN ('reviews_decision_id_seq', 'notifications_notice_id_seq')"""


def measure(site: Site) -> Iterator[Result]:
    dump = site.folder / "large.json"
    nodes, pods = (it * site.clusters // FULL_SIZE for it in (NODES, PODS))
    sizes = ("--nodes", str(nodes), "--pods", str(pods))
    subprocess.run(
        [sys.executable, "-m", "benchmarks.generate", *sizes, dump], check=True, cwd=ROOT
    )
    with site.running("web --processes 1", "worker"), _client(site) as api, dump.open("rb") as file:
        yield from _unchanged(site, api)
        api.post(
            "clusters/", json={"name": "large", "environment": "production"}
        ).raise_for_status()
        pid = site.processes["web"].pid
        [server] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        before = _megabytes(server, "VmRSS")
        result = _send(api, "clusters/large/imports/", file)
        growth = _megabytes(server, "VmHWM") - before
    if result["nodes"] != nodes:
        sys.exit(f"The large import gave {result}")
    megabytes = dump.stat().st_size / 1e6
    dump.unlink()
    yield Result(
        f"MB that a {megabytes:.0f} MB dump adds to the web process", growth, MOST_MEGABYTES
    )


def _unchanged(site: Site, api: httpx.Client) -> Iterator[Result]:
    """A push is a sync that needs no API server."""
    cluster = Described(0, Size.of(site.clusters))
    path, dump = f"clusters/{cluster.name}", cluster.dump() + _NO_AUTOSCALERS
    token = api.put(f"{path}/connection/", json={"kind": "push"}).json()["push_token"]
    for _ in ("first", "unchanged"):
        before = site.count(_ADDED)
        changed = _send(api, f"{path}/pushes/", dump, Authorization=f"Bearer {token}")["changed"]
    added = site.count(_ADDED) - before
    yield Result("Decisions, notices and snapshots from an unchanged sync", added + changed, 0)


def _client(site: Site) -> httpx.Client:
    headers = Browser(site).headers(site.visitors["places"][0]["platform"])
    base = f"{site.environment['POOLWARDEN_URL']}/api/v1/"
    return httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=300)


def _send(api: httpx.Client, path: str, file: bytes | IO[bytes], **headers: str) -> dict[str, Any]:
    response = api.post(path, files={"file": ("dump.json", file)}, headers=headers)
    job = finished(api, response, "imports")
    if job["state"] != "succeeded":
        sys.exit(f"{path} failed: {job}")
    return job["result"]


def _megabytes(pid: str, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6
