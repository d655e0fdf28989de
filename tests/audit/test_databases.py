"""The triggers and the chain on each real database, written to by several processes at once."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from apps.audit.services import MOST_PER_HOUR
from poolwarden.record.attestation import open_envelope
from portal.cli import main
from portal.demo.fleet import GITOPS
from tests.audit.writer import EVENTS
from tests.journeys.test_api import Company
from tests.support import dumps
from tests.support.git import Remote
from tests.support.running import Portal

WRITERS = 3
TOTAL = 1 + WRITERS * EVENTS + MOST_PER_HOUR


class Database:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.portal = Portal(folder, DATABASE_URL=url)

    def sql(self, statement):
        if self.url:
            connection = psycopg.connect(self.url, autocommit=True)
        else:
            path = self.portal.data / "poolwarden.sqlite3"
            connection = sqlite3.connect(path, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def write_at_once(self):
        environment = self.portal.environment | {"DJANGO_SETTINGS_MODULE": "portal.settings"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        writers = [
            subprocess.Popen([sys.executable, "-m", "tests.audit.writer"], env=environment, **pipes)
            for _ in range(WRITERS)
        ]
        ready = [writer.stdout.readline() for writer in writers]
        for writer in writers:
            writer.stdin.close()
            writer.stdout.close()
        assert [writer.wait(120) for writer in writers] == [0] * WRITERS, ready


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request, tmp_path_factory):
    on_sqlite = request.param == "sqlite"
    url = "" if on_sqlite else request.getfixturevalue("postgres").new_database("history")
    database = Database(tmp_path_factory.mktemp(request.param), url)
    if on_sqlite:
        database.portal.skip_migrating()
    added = database.portal.command("adduser", "auditor", "--role", "auditor")
    assert added.returncode == 0, added.stderr
    database.write_at_once()
    return database


def test_writers_at_once_make_one_chain_whose_hashes_survive_the_round_trip(database, capsys):
    file = database.folder / "history.jsonl"
    exported = database.portal.command("audit", "export", str(file))
    assert exported.returncode == 0, exported.stderr
    events = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert [event["sequence"] for event in events] == list(range(1, TOTAL + 1))
    assert events[1]["after"]["integers"][:2] == [2**53 + 1, 10**30]
    assert main(["audit", "verify", str(file)]) == 0, capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "key"), [("audit_event", "sequence"), ("audit_checkpoint", "id")]
)
def test_the_database_refuses_every_way_to_change_a_row(database, table, key):
    rows = f"SELECT * FROM {table} WHERE true"
    statements = [
        f"UPDATE {table} SET hash = 'x' WHERE {key} = 1",
        f"DELETE FROM {table} WHERE {key} = 1",
        f"DELETE FROM {table}",
        f"INSERT INTO {table} {rows} ON CONFLICT ({key}) DO UPDATE SET hash = 'x'",
    ]
    if database.url:
        merge = f"MERGE INTO {table} USING (SELECT 1 AS n) AS s ON {key} = n"
        statements += [f"TRUNCATE {table}", f"{merge} WHEN MATCHED THEN DELETE"]
    else:
        statements.append(f"REPLACE INTO {table} {rows}")
        if key == "sequence":  # Its rowid is a second, hidden key.
            columns = ", ".join(row[1] for row in database.sql(f"PRAGMA table_info({table})"))
            moved = columns.replace("sequence", "sequence + 9999")
            statements.append(
                f"REPLACE INTO {table} (rowid, {columns}) SELECT rowid, {moved} FROM {table}"
            )
    before = database.sql(f"{rows} ORDER BY {key}")
    for statement in statements:
        with pytest.raises((sqlite3.Error, psycopg.Error), match="append-only"):
            database.sql(statement)
    assert before
    assert database.sql(f"{rows} ORDER BY {key}") == before


def test_an_edit_by_whoever_can_drop_the_triggers_is_found_in_the_database(database):
    if database.url:
        off = "ALTER TABLE audit_event DISABLE TRIGGER USER"
        on = off.replace("DISABLE", "ENABLE")
    else:
        off = "DROP TRIGGER audit_event_no_update"
        [[on]] = database.sql("SELECT sql FROM sqlite_master WHERE name = 'audit_event_no_update'")
    database.sql(off)
    database.sql(f"UPDATE audit_event SET route = 'page' WHERE sequence = {TOTAL}")
    verified = database.portal.command("audit", "verify")
    database.sql(f"UPDATE audit_event SET route = 'job' WHERE sequence = {TOTAL}")
    database.sql(on)
    assert verified.returncode == 1
    assert f"Event {TOTAL} was altered" in verified.stdout


def test_on_postgresql_an_auditor_checks_the_history_against_the_record_in_git(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database("portal")
    remote, owners = Remote(GITOPS, tmp_path / "gitops.git"), ["capacity", "storefront"]
    with Portal(tmp_path, DATABASE_URL=url).running() as portal:
        company = Company(portal)
        assert company.add("prod-eu", remote, dumps.Dump().content())["state"] == "succeeded"
        company.approve("prod-eu/pools/vision-gpu", dumps.WAIT, dumps.EXCLUSIVE, owners)
        branch = company.export("prod-eu")["branch"]

        def get(path, **query):
            return company.platform.get(path, params=query).raise_for_status()

        def actions(**query):
            return {it["action"] for it in get("audit/", **query).json()["results"]}

        # These filters look inside JSON, which each database does in its own way.
        assert "signoff.approved" in actions(workload=dumps.PHOTO_SEARCH)
        assert actions(person="capacity-member") >= {"user.created", "token.created"}
        [position] = get("clusters/prod-eu/evidence/").json()["in_force"]
        assert "decision.approved" in actions(q=position["digest"])
        files = {"history": get("audit/events.jsonl").content, "key": get("audit/keys.pem").content}

    folder = ".poolwarden/prod-eu"
    record, files["record"] = (
        remote.read(branch, f"{folder}/{name}") for name in ("record.json", "record.dsse.json")
    )
    statement = open_envelope(files["record"], files["key"])
    assert statement.covers(record)
    files["cut"] = b"".join(
        files["history"].splitlines(True)[: statement.predicate.head.sequence - 1]
    )
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    options = [f"--{name}={tmp_path / name}" for name in ("key", "record")]
    assert main(["audit", "verify", str(tmp_path / "history"), *options]) == 0
    assert main(["audit", "verify", str(tmp_path / "cut"), *options]) == 1
