"""A filled database: backed up and restored by the documented commands, and swept twice at once."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests import ROOT
from tests.programs import program
from tests.support.running import Portal, new_keys

STEPS = """
import json, pathlib, sys
from portal.cli.online import start_django
start_django()
from tests.deploy import records
folder, *steps = sys.argv[1:]
print(json.dumps([getattr(records, step)(pathlib.Path(folder)) for step in steps]))
"""
STILL_WORKS = ["approved", "The audit history is append-only."]


def portal_in(folder, **settings):
    portal = Portal(folder, POOLWARDEN_PRIVATE_HOSTS="127.0.0.1", **settings)
    portal.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return portal


def run(portal, command, folder):
    done = subprocess.run(
        command, env=portal.environment, cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_portal(portal, folder, *steps):
    return json.loads(run(portal, [sys.executable, "-c", STEPS, folder, *steps], ROOT))


def documented(heading, portal, folder):
    """Runs the first block of commands under that heading."""
    section = (ROOT / "docs/deployment.md").read_text().partition(f"\n### {heading}\n")[2]
    return run(portal, ["sh", "-euc", re.search(r"```sh\n(.*?)```", section, re.S)[1]], folder)


def assert_restored(portal, folder, before):
    verified = documented("Check a restore", portal, folder)
    assert f"ends at event {len(before['history'])}, hash {before['history'][-1]}" in verified
    assert "record.dsse.json matches" in verified
    assert in_portal(portal, folder, "read", "carry_on") == [before, STILL_WORKS]
    assert before["secrets"] == ["forge-token", "reader", "https://127.0.0.1:1/key"]
    signers = [[it["signed_by"] for it in decision["signers"]] for decision in before["decisions"]]
    assert signers == [["platform"], ["capacity", "storefront"], [None]]


@pytest.fixture(scope="module")
def filled(postgres, redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    settings = new_keys() | {
        "POOLWARDEN_URL": "http://localhost",
        "REDIS_URL": redis.new_database(),
        "DATABASE_URL": postgres.new_database("filled"),
    }
    _, before = in_portal(portal_in(folder, **settings), folder, "fill", "read")
    return folder, settings, before


def test_postgresql_is_restored_for_another_user_with_no_privileges(filled, postgres, tmp_path):
    program("pg_dump"), program("pg_restore")
    folder, settings, before = filled
    documented("Back up PostgreSQL", portal_in(folder, **settings), folder)
    assert (folder / "poolwarden.dump").stat().st_mode & 0o077 == 0
    with postgres.connect() as server:
        server.execute("CREATE USER heir")
        server.execute("CREATE DATABASE restored OWNER heir")
    url = f"postgres://heir@127.0.0.1:{postgres.port}/restored"
    restored = portal_in(tmp_path, **settings | {"DATABASE_URL": url})

    documented("Restore PostgreSQL", restored, folder)

    assert_restored(restored, folder, before)
    with pytest.raises(AssertionError, match="already exists"):
        documented("Restore PostgreSQL", restored, folder)


def test_the_embedded_database_is_restored_from_a_copy_made_while_it_is_open(tmp_path):
    program("sqlite3")
    old, new = portal_in(tmp_path / "old"), portal_in(tmp_path / "new")
    old.skip_migrating()
    database = old.data / "poolwarden.sqlite3"
    # As under a running server, the newest rows are still in the write-ahead log.
    with closing(sqlite3.connect(database)) as server:
        server.executescript("PRAGMA journal_mode=WAL; SELECT * FROM sqlite_master")
        _, before = in_portal(old, tmp_path, "fill", "read")
        assert Path(f"{database}-wal").stat().st_size
        documented("Back up SQLite", old, tmp_path)
    old.data.rename(tmp_path / "lost")
    (tmp_path / "new").mkdir()

    documented("Restore SQLite", new, tmp_path)

    assert_restored(new, tmp_path, before)
    with pytest.raises(AssertionError, match="File exists"):
        documented("Restore SQLite", new, tmp_path)
    (new.data / "encryption.key").write_text(new_keys()["POOLWARDEN_ENCRYPTION_KEYS"])
    (keyless,) = in_portal(new, tmp_path, "read")
    assert "not in POOLWARDEN_ENCRYPTION_KEYS" in keyless["secrets"]


def test_two_schedulers_have_each_thing_done_once(filled, postgres):
    folder, settings, _ = filled
    own = settings | {"DATABASE_URL": postgres.new_database(copy_of="filled")}
    (done,) = in_portal(portal_in(folder, **own), folder, "run_periodic_tasks_in_pairs")
    assert set(done.values()) == {1}, done
