"""One seeded installation, run with the commands that a deployment runs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import psycopg

from portal.supervisor import HOST, free_port, is_ready
from tests import ROOT
from tests.support.postgres import Postgres
from tests.support.running import new_keys
from tests.support.waiting import wait_for

# Django only compares the cookie with the header.
_CSRF = "c" * 32


class Answer(NamedTuple):
    status: int
    body: bytes


class Site:
    def __init__(
        self, size: str, clusters: int, folder: Path, postgres: Postgres, redis_url: str
    ) -> None:
        self.size, self.clusters = size, clusters
        self.folder, self.port = folder / size, free_port(0)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._postgres = postgres
        self.folder.mkdir(exist_ok=True)
        if not (keys := self.folder / "keys.json").exists():
            keys.write_text(json.dumps(new_keys()))
        self.environment = os.environ | json.loads(keys.read_text())
        self.environment |= {
            "DATABASE_URL": f"{postgres.base}/{size}",
            "POOLWARDEN_ALLOW_LOCAL_REPOSITORIES": "true",
            "POOLWARDEN_DATA_DIR": str(self.folder / "data"),
            "POOLWARDEN_SEPARATE_PROCESSES": "true",
            "POOLWARDEN_URL": f"http://{HOST}:{self.port}",
            "REDIS_URL": redis_url,
        }

    def prepare(self) -> None:
        """Seeds unless an earlier run has. Each run then works on a copy of what was seeded."""
        repositories, kept = self.folder / "repositories", self.folder / "repositories-seed"
        shutil.rmtree(repositories, ignore_errors=True)
        seeded = self.folder / "seeded"
        if not (seeded.exists() and seeded.read_text() == str(self.clusters)):
            seeded.unlink(missing_ok=True)
            print(f"Seeding the {self.size} database", flush=True)
            url = self._replace_database(f"{self.size}_seed")
            self._python("-m", "portal", "migrate", DATABASE_URL=url)
            seeding = ("benchmarks.scale.inside", "seed", str(self.clusters), str(repositories))
            hurried = "-c synchronous_commit=off -c maintenance_work_mem=256MB"
            report = self._python("-m", *seeding, DATABASE_URL=url, PGOPTIONS=hurried)
            print(report.decode(), end="", flush=True)
            shutil.rmtree(kept, ignore_errors=True)
            repositories.rename(kept)
            seeded.write_text(str(self.clusters))
        shutil.copytree(kept, repositories)
        self._replace_database(self.size, copy_of=f"{self.size}_seed")
        self._python("-m", "portal", "migrate")
        with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
            connection.execute("ANALYZE")
            connection.execute("CHECKPOINT")  # Or the copy is written out under the measurements.

    @cached_property
    def visitors(self) -> dict[str, Any]:
        return json.loads(self._python("-m", "benchmarks.scale.inside", "visitors"))

    def count(self, rows: str) -> int:
        with psycopg.connect(self.environment["DATABASE_URL"]) as connection:
            return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def cpu_seconds(self, part: str) -> float:
        """Spent since it started, with its children's."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = stat.read_text().rpartition(")")[2].split()
                if int(fields[2]) == self.processes[part].pid:  # The process group.
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def command(self, *arguments: str) -> str:
        return self._python("-m", "portal", *arguments).decode()

    @contextmanager
    def running(self, *parts: str) -> Iterator[None]:
        """Each part is a command line, such as `web --processes 1`."""
        try:
            for part in parts:
                name, *options = part.split()
                options += ["--port", str(self.port)] if name == "web" else []
                # The worker gives way, as `cpu_shares` in docker-compose.yml has it do.
                python = ["nice", "-n10" if name == "worker" else "-n0", sys.executable]
                with (self.folder / f"{name}.log").open("w") as log:
                    self.processes[name] = subprocess.Popen(
                        [*python, "-m", "benchmarks.scale.command", name, *options],
                        env=self.environment,
                        cwd=ROOT,
                        stdout=log,
                        stderr=log,
                        process_group=0,
                    )
            wait_for(lambda: is_ready(self.port))
            yield
        finally:
            while self.processes:
                _, process = self.processes.popitem()
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _replace_database(self, name: str, copy_of: str = "template1") -> str:
        with self._postgres.connect() as connection:
            connection.execute(f'DROP DATABASE IF EXISTS "{name}" WITH (FORCE)')
        return self._postgres.new_database(name, copy_of=copy_of)

    def _python(self, *arguments: str, **changed: str) -> bytes:
        command, environment = [sys.executable, *arguments], self.environment | changed
        done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr.decode()[-4000:]}")
        return done.stdout


class Browser:
    """http.client, whose own cost is small: a heavier client would flatter every ratio."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._connection = HTTPConnection(HOST, site.port, timeout=60)

    def headers(self, person: str) -> dict[str, str]:
        session = self._site.visitors["sessions"][person]
        return {"Cookie": f"sessionid={session}; csrftoken={_CSRF}", "X-CSRFToken": _CSRF}

    def get(self, address: str, person: str) -> Answer:
        return self._ask("GET", address, None, self.headers(person))

    def post(self, address: str, person: str, form: dict[str, str]) -> Answer:
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        return self._ask("POST", address, urlencode(form), self.headers(person) | kind)

    def _ask(self, method: str, address: str, body: str | None, headers: dict[str, str]) -> Answer:
        try:
            self._connection.request(method, address, body, headers)
            response = self._connection.getresponse()
            return Answer(response.status, response.read())
        except OSError:
            self._connection.close()
            raise
