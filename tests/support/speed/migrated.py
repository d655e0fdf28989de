"""Databases that are copied, because migrating each would take seconds."""

import fcntl
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

SQLITE_FILE = "poolwarden.sqlite3"
# Names a folder that all the processes of one run share.
RUN_FOLDER = "POOLWARDEN_TEST_RUN_FOLDER"


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="poolwarden-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ[RUN_FOLDER] = folder.name


def copy_sqlite_to(data):
    """Unless this data folder has a database already."""
    if not (data / SQLITE_FILE).exists():
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(data / SQLITE_FILE)) as copy:
            fill_sqlite(copy)


def fill_sqlite(connection):
    with closing(sqlite3.connect(_sqlite_template())) as template:
        template.backup(connection)


def new_postgres_database(server):
    """Its DATABASE_URL."""
    return server.new_database(copy_of=_postgres_template(server))


def _sqlite_template():
    """The first process that needs it makes it."""
    run = Path(os.environ[RUN_FOLDER])
    with (run / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (run / "migrated").exists():
            _migrate(str(run / "migrating"))
            (run / "migrating").rename(run / "migrated")
    return run / "migrated" / SQLITE_FILE


@cache
def _postgres_template(server):
    with tempfile.TemporaryDirectory() as folder:
        _migrate(folder, DATABASE_URL=server.new_database("migrated"))
    return "migrated"


def _migrate(folder, **settings):
    ran = subprocess.run(
        [sys.executable, "-c", "from portal.cli.online import start_django; start_django()"],
        env=os.environ | {"POOLWARDEN_DATA_DIR": folder} | settings,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
