"""Fifty people at once, each making a request a second, and signing what waits for them."""

import random
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.scale.clusters import FULL_SIZE
from benchmarks.scale.results import Result
from benchmarks.scale.site import Browser, Site
from tests.scale.pages import Page

PEOPLE, SECONDS = 50, 120
SIGNS_EVERY = 30
_UNFINISHED = "jobs_job WHERE ended_at IS NULL AND not_before <= now()"
_BACKLOG_SECONDS = 600
# Falling behind is an error too, or a slow server would pass by being asked less.
MOST_SECONDS_BEHIND = 10


class Request(NamedTuple):
    is_signature: bool
    error: str
    seconds: float  # From when it was due, not from when it was sent.


def measure(site: Site, pages: Sequence[Page]) -> Iterator[Result]:
    open_to_all = [it for it in pages if it.for_all]
    wanted = min(PEOPLE, site.clusters)
    people = list(site.visitors["signers"])[:wanted]
    stored = ("reviews_signoff", "audit_event WHERE action = 'signoff.approved'")
    before = [site.count(rows) for rows in stored]
    with site.running("web", "worker", "beat"), ThreadPoolExecutor(len(people)) as threads:
        start = time.monotonic() + 1
        visits = [
            threads.submit(_visit, site, person, open_to_all, start + number / len(people))
            for number, person in enumerate(people)
        ]
        requests = [request for visit in visits for request in visit.result()]
        spent = ", ".join(f"{name} {site.cpu_seconds(name):.0f}" for name in site.processes)
        left, ended = site.count(_UNFINISHED), time.monotonic()
        while (stuck := site.count(_UNFINISHED)) and time.monotonic() < ended + _BACKLOG_SECONDS:
            time.sleep(1)
        backlog = f"{left} jobs were left, and {stuck} after {time.monotonic() - ended:.0f} s more"
    errors = [it.error for it in requests if it.error]
    signed = sum(it.is_signature and not it.error for it in requests)
    added = [site.count(rows) - count for rows, count in zip(stored, before, strict=True)]
    seconds = [it.seconds for it in requests]
    print(
        f"\n{len(people)} people made {len(requests)} requests, with {signed} signatures. "
        f"Median {median(seconds) * 1000:.0f} ms, p95 {quantiles(seconds, n=20)[-1] * 1000:.0f} ms."
    )
    print(f"Seconds of CPU: {spent}. {backlog}.")
    print(*sorted(set(errors))[:20], sep="\n", end="")
    if len(people) < wanted or not signed:
        sys.exit("The seeded company has too few people with something to sign.")
    yield Result("Errors in the crowd", len(errors), 0)
    yield Result("Its longest wait, in seconds", max(seconds), MOST_SECONDS_BEHIND)
    yield Result("Its signatures without a row or an event", max(abs(signed - n) for n in added), 0)


def _visit(site: Site, person: str, pages: Sequence[Page], start: float) -> list[Request]:
    chance, browser, requests = random.Random(person), Browser(site), []
    waiting, offset = list(site.visitors["signers"][person]), chance.randrange(SIGNS_EVERY)
    for second in range(max(SIGNS_EVERY, SECONDS * site.clusters // FULL_SIZE)):
        time.sleep(max(0, start + second - time.monotonic()))
        signs = bool(waiting) and second % SIGNS_EVERY == offset
        try:
            if signs:
                decision = waiting.pop()
                address = f"/decisions/{decision['pk']}/"
                form = {"verdict": "approve", "digest": decision["digest"]}
                status = browser.post(address, person, form).status
            else:
                places = chance.choice(site.visitors["places"])
                address = chance.choice(pages).address.format_map(places)
                status = browser.get(address, person).status
            error = "" if status == (302 if signs else 200) else f"{status} from {address}"
        except OSError as failure:
            error = repr(failure)
        requests.append(Request(signs, error, time.monotonic() - start - second))
    return requests
