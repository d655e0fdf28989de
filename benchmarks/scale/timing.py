"""Times every page at both sizes, against the empty page of the same server."""

import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median, quantiles
from typing import Any

from benchmarks.scale.results import Result
from benchmarks.scale.site import Browser, Site
from tests.scale.pages import FIRST_OF_HISTORY, LAST_OF_HISTORY, OVERVIEW, Page

EMPTY = Page("/empty/", queries=0)
WARM_UP = 3
FLEET_EVERY = 10  # Turns. Such a page can take seconds.
AGAINST_EMPTY, AGAINST_TENTH, LAST_AGAINST_FIRST = 25, 2, 1.5

_Times = dict[tuple[str, Page], list[float]]


def measure(full: Site, tenth: Site, pages: Sequence[Page], samples: int) -> Iterator[Result]:
    with full.running("web --processes 1"), tenth.running("web --processes 1"):
        first_visits = {site.size: _visit_every_cluster(site) for site in (full, tenth)}["full"]
        times = _sample((full, tenth), [EMPTY, *pages], samples)
    p95 = {key: quantiles(values, n=20)[-1] for key, values in times.items()}
    empty = p95["full", EMPTY]
    growth = {page: p95["full", page] / p95["tenth", page] for page in (EMPTY, *pages)}
    print(f"\n{'ms':64}{'median':>8}{'p95':>8}{'× empty':>9}{'× tenth':>9}")
    for page in sorted(growth, key=lambda it: p95["full", it]):
        own, note = p95["full", page], "" if page.kind == "page" else f"  {page.kind}"
        figures = f"{median(times['full', page]):8.1f}{own:8.1f}{own / empty:9.1f}"
        print(f"{page.label:64}{figures}{growth[page]:9.2f}{note}")
    first, label = quantiles(first_visits, n=20)[-1], f"{OVERVIEW.label}, its first visit"
    print(f"{label:64}{median(first_visits):8.1f}{first:8.1f}{first / empty:9.1f}")

    held = [page for page in pages if page.kind == "page"]
    slowest, steepest = max(held, key=lambda it: p95["full", it]), max(held, key=growth.get)
    yield Result(f"× the empty page: {slowest.label}", p95["full", slowest] / empty, AGAINST_EMPTY)
    yield Result(f"× the empty page: {label}", first / empty, AGAINST_EMPTY)
    yield Result(f"× a tenth: {steepest.label}", growth[steepest], AGAINST_TENTH)
    if {FIRST_OF_HISTORY, LAST_OF_HISTORY} <= growth.keys():
        ratio = p95["full", LAST_OF_HISTORY] / p95["full", FIRST_OF_HISTORY]
        yield Result("The history's last page, × its first", ratio, LAST_AGAINST_FIRST)


def _visit_every_cluster(site: Site) -> list[float]:
    """A process decodes a snapshot once after each import, and then keeps it."""
    browser = Browser(site)
    return [_time(browser, OVERVIEW, places) for places in site.visitors["places"]]


def _sample(sites: Sequence[Site], pages: Sequence[Page], samples: int) -> _Times:
    """Shuffled, so that a busy spell slows all alike, and each on any cluster."""
    chance, times = random.Random(1), defaultdict(list)
    visits = [
        (site, browser, page) for site in sites for browser in [Browser(site)] for page in pages
    ]
    for turn in range(-WARM_UP, samples):
        chance.shuffle(visits)
        for site, browser, page in visits:
            if page.kind == "fleet" and turn > 0 and turn % FLEET_EVERY and turn < samples - 1:
                continue
            milliseconds = _time(browser, page, chance.choice(site.visitors["places"]))
            if turn >= 0:
                times[site.size, page].append(milliseconds)
    return times


def _time(browser: Browser, page: Page, places: dict[str, Any]) -> float:
    address, started = page.address.format_map(places), time.perf_counter()
    answer = browser.get(address, places[page.viewer])
    milliseconds = (time.perf_counter() - started) * 1000
    if answer.status != 200:
        sys.exit(f"{address} answered {answer.status}: {answer.body[:300]!r}")
    return milliseconds
