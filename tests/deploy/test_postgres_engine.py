"""What `portal.postgres` changes about a connection, on a server that is not in UTC."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support.running import Portal

MOMENTS = [
    "2026-03-29 01:30:00+00:00",
    "2026-10-25 02:30:00.120000+02:00",  # PostgreSQL drops the trailing zeros.
    "1970-01-01 00:00:00.000001-09:30",
    "2999-12-31 23:59:59.999999+00:00",
]
SESSION = """
import json, os, sys, django
os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
django.setup()
from django.db import connection

def ask(query, *values):
    with connection.cursor() as cursor:
        return cursor.execute(query, values).fetchone()[0]

read = [str(ask("SELECT %s::timestamptz", it)) for it in sys.argv[1:]]
print(json.dumps({"read": read, "idle": ask("SHOW idle_in_transaction_session_timeout")}))
"""


@pytest.fixture(scope="module")
def session(postgres, tmp_path_factory):
    url = postgres.new_database("elsewhere")
    with postgres.connect() as server:
        server.execute("ALTER DATABASE elsewhere SET timezone = 'Asia/Kathmandu'")
    environment = Portal(tmp_path_factory.mktemp("engine"), DATABASE_URL=url).environment
    done = subprocess.run(
        [sys.executable, "-c", SESSION, *MOMENTS], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_moment_is_read_whole_and_in_utc(session):
    assert session["read"] == [str(datetime.fromisoformat(it).astimezone(UTC)) for it in MOMENTS]


def test_the_server_ends_a_transaction_that_was_left_open(session):
    assert session["idle"] == "40s"
