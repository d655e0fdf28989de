"""Runs the services of docker-compose.yml as processes, with no container engine.

Commands, health checks, variables and secrets are the file's own, and the Dockerfile's. Only paths
and addresses are changed: each service gets its own /tmp and /run/secrets, and a loopback port.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from portal.supervisor import free_port
from tests import ROOT
from tests.programs import program


def make_secrets(folder):
    subprocess.run([ROOT / "deploy/make-secrets"], cwd=folder, check=True, capture_output=True)
    return folder / "secrets"


def compose_config(folder):
    """The file as Compose reads it, with the folder's .env and secrets."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    read = subprocess.run(
        [program("docker-compose"), "config", "--format", "json"],
        cwd=folder,
        env={"HOME": str(folder)},
        capture_output=True,
        text=True,
    )
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)


def last_stage():
    return (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]


class Container:
    def __init__(self, config, service, folder, addresses):
        self.spec, self.folder, self.port = config["services"][service], folder, free_port(0)
        self.scratch, self._log, self.process = folder / "tmp", folder / "log", None
        self.scratch.mkdir(parents=True)
        (folder / "secrets").mkdir()
        self._changes = {
            "/run/secrets": str(folder / "secrets"),
            "/tmp": str(self.scratch),
            "0.0.0.0": "127.0.0.1",
            "8000": str(self.port),
            "$$": "$",
        }
        for secret in self.spec["secrets"]:
            content = Path(config["secrets"][secret["source"]]["file"]).read_text()
            Path(self._local(secret["target"])).write_text(_replace(content, addresses))
        image = dict(re.findall(r"^ENV (\w+)=(.*)$", last_stage(), re.MULTILINE))
        variables = (image if "build" in self.spec else {}) | self.spec.get("environment", {})
        self.environment = {name: self._local(value) for name, value in variables.items()} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch),
        }

    def start(self, *more):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*map(self._local, self.spec["command"]), *more],
                env=self.environment,
                cwd=self.scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def run(self, *command):
        options = {"env": self.environment, "cwd": self.scratch, "timeout": 120}
        return subprocess.run(command, capture_output=True, text=True, **options)

    def is_healthy(self):
        kind, *test = map(self._local, self.spec["healthcheck"]["test"])
        return not self.run(*{"CMD": [], "CMD-SHELL": ["sh", "-c"]}[kind], *test).returncode

    def is_up(self):
        assert self.process.poll() is None, self.output
        return self.is_healthy()

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def output(self):
        return self._log.read_text()

    def lines(self, **fields):
        """Fails on a line that is not JSON."""
        lines = self.output.split("\n")[:-1]
        return [it for it in map(json.loads, lines) if it.items() >= fields.items()]

    def _local(self, text):
        return _replace(text, self._changes)


def _replace(text, changes):
    pattern = "|".join(map(re.escape, changes))
    return re.sub(pattern, lambda found: changes[found[0]], text)
