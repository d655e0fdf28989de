"""Fills the database that the environment names. Django must be set up first."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from django.db import connection

from apps.audit import signing
from apps.audit.models import Event
from benchmarks.scale import history, repairs
from benchmarks.scale.clusters import WAVES, Size
from benchmarks.scale.company import Company, finish_waiting_jobs

_Share = TypeVar("_Share")


def seed(size: Size, folder: Path) -> None:
    company = Company(size, folder)
    with _timed(size, "people and first decisions"):
        company.hire()
        _on_every_core(company.found, size.repositories)
    with _timed(size, "history"):
        history.fill(size.events - Event.objects.count())
        _analyze()
    with _timed(size, "revisions and exports"):
        _on_every_core(company.bring_up_to_date, size.repositories)
        _on_every_core(company.export_wave, WAVES)
    with _timed(size, "repairs"):
        repairs.fill(size)
    with _timed(size, "remaining jobs"):
        finish_waiting_jobs()
        signing.checkpoint()
        _analyze()


@contextmanager
def _timed(size: Size, what: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    print(f"{size.clusters} clusters, {what}: {time.monotonic() - started:.0f} s", flush=True)


def _on_every_core(step: Callable[[_Share], None], shares: Sequence[_Share]) -> None:
    connection.close()  # A forked process must open its own.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as processes:
        list(processes.map(step, shares))


def _analyze() -> None:
    """What autovacuum would have done over the months."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
