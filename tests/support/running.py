"""The real web server and Celery worker, started as a user starts them."""

import base64
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support.speed import migrated
from tests.support.waiting import wait_for


class Portal:
    def __init__(self, folder, **settings):
        self.data, self.log = folder / "data", folder / "portal.log"
        self.program, self.folder = [sys.executable, "-m", "portal"], None
        inherited = {k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"}
        self.environment = inherited | {
            "POOLWARDEN_DATA_DIR": str(self.data),
            "POOLWARDEN_ALLOW_LOCAL_REPOSITORIES": "true",
            **settings,
        }

    def skip_migrating(self):
        if "DATABASE_URL" not in self.environment:
            migrated.copy_sqlite_to(self.data)
        return self

    def command(self, *arguments):
        return subprocess.run(
            [*self.program, *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    @contextmanager
    def running(self, command="serve", *, from_nothing=False):
        if not from_nothing:
            self.skip_migrating()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.program, command, "--port", "0"],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_for(lambda: "Ctrl-C" in self.output or self.process.poll() is not None)
            assert self.process.poll() is None, self.output
            self.url = re.search(r"is at (http://127\.0\.0\.1:\d+)", self.output)[1]
            yield self
        finally:
            self.press_ctrl_c()

    @property
    def output(self):
        return self.log.read_text()

    def press_ctrl_c(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(90)

    def assert_nothing_is_left(self):
        def group_is_empty():
            try:
                os.killpg(self.process.pid, 0)
            except ProcessLookupError:
                return True
            return False

        wait_for(group_is_empty)

    def client(self, name, *options):
        added = self.command("adduser", name, *options, "--token")
        assert added.returncode == 0, added.stderr
        headers = {"Authorization": f"Bearer {added.stdout.strip()}"}
        base = f"{self.url}/api/v1/"
        return httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=60)


def new_keys():
    """What `web`, `worker`, `beat` and `migrate` need beside a database, a broker and a URL."""
    sizes = {"SECRET_KEY": 48, "ENCRYPTION_KEYS": 32, "SIGNING_KEY": 32}
    return {
        f"POOLWARDEN_{name}": base64.urlsafe_b64encode(os.urandom(size)).decode()
        for name, size in sizes.items()
    }


def finished(client, response, kind):
    assert response.status_code == 202, response.text

    def ended():
        job = client.get(f"{kind}/{response.json()['id']}/").json()
        return job if job["state"] in ("succeeded", "failed") else None

    return wait_for(ended)


@pytest.fixture
def demo(tmp_path):
    with Portal(tmp_path).running("demo") as portal:
        yield portal
