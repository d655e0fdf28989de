import argparse
import time

from django.core.management import call_command
from django.db import connection

from portal.cli import online

LOCK = 0x706F6F6C6D696772  # Any number that no other advisory lock uses.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It is safe to repeat, and to run twice at once."


def run(options: argparse.Namespace) -> int:
    return online.reporting_errors(_migrate, interrupted=online.CUT_SHORT)


def _migrate() -> None:
    online.start_separately()
    # To wait inside a query would deadlock with an index that is built concurrently.
    while not _take_lock():
        time.sleep(0.5)
    call_command("migrate", interactive=False)


def _take_lock() -> bool:
    """It is held until this process ends."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [LOCK])
        return bool(cursor.fetchone()[0])
