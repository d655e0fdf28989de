"""Launch and start times: which figure wins, and how samples gather from read to read."""

from datetime import timedelta

import pytest

from poolwarden.inventory.carry_forward import remember
from poolwarden.inventory.model import Part, Sample
from poolwarden.rules.forecast.timings import Timing, startup_time
from poolwarden.rules.forecast.values import StatedFacts
from tests.rules.builders import MONDAY, WEB, cluster, node, pool, reserved, what_if, workload


def took(*minutes, day=0, part=""):
    at = MONDAY + timedelta(days=day)
    return tuple(
        Sample(name=f"{part}{day}-{n}", at=at + timedelta(hours=n), seconds=it * 60, part=part)
        for n, it in enumerate(minutes)
    )


def read(starts=(), launches=()):
    launched = {"main": launches} if launches else {}
    return cluster(pool(), node(), workload(starts=starts), launches=launched).snapshot


def after(first, *later):
    for snapshot in later:
        first = remember(first, snapshot, previous_at=MONDAY, now=MONDAY)
    return first


def minutes(samples):
    return [it.seconds / 60 for it in samples]


@pytest.mark.parametrize(
    ("starts", "stated", "expected"),
    [
        ((), None, Timing(1, 5, 0, "default")),
        (took(12), None, Timing(12, 12, 1, "measured")),
        (took(9, 30, 7), None, Timing(7, 30, 3, "measured")),
        (took(1, 8, 90, 11, *[9] * 16), None, Timing(8, 11, 20, "measured")),
        (took(*[9] * 19, 90), None, Timing(9, 90, 20, "measured")),
        (took(9, 30), 4, Timing(4, 4, 0, "stated")),
        (took(9, 30), 0, Timing(0, 0, 0, "stated")),
    ],
)
def test_a_stated_time_wins_then_a_measured_one(starts, stated, expected):
    facts = StatedFacts(startup_minutes={} if stated is None else {WEB: stated})
    assert startup_time(workload(starts=starts), facts) == expected


def test_a_service_starts_as_slowly_as_its_slowest_needed_part():
    parts = (Part(name="model"), Part(name="proxy"), Part(name="explainer", needed=False))
    quick, slow = took(1, 2, 1, part="proxy"), took(20, 25, part="model")

    def timing(starts):
        return startup_time(workload(parts=parts, starts=starts), StatedFacts())

    assert timing(quick + slow + took(90, part="explainer")) == Timing(20, 25, 2, "measured")
    assert timing(quick).source == "default"


def test_an_outage_follows_the_measured_times_and_still_waits_for_the_slot():
    view = cluster(
        reserved(),
        node(capacity_type="reserved"),
        workload(starts=took(20, 24)),
        launches={"main": took(30, 40)},
        gates={"terminateFirstRepair": True},
    )
    [outage] = what_if(view, reservation_size=1, reservation_exclusive=True).outages
    assert outage.min_minutes == 1 + 30 + 20
    assert outage.max_minutes == pytest.approx(5 + 40 + 24, abs=0.5)


def test_samples_gather_and_none_counts_twice():
    reads = [read(took(it, day=it), took(it + 10, day=it)) for it in (1, 1, 2, 3, 3)]
    stored = after(*reads, read())
    assert minutes(stored.workloads[0].starts) == [1, 2, 3]
    assert minutes(stored.launches["main"]) == [11, 12, 13]
    assert after(stored, reads[-1]) == stored


def test_a_pod_whose_time_a_flap_has_stretched_keeps_its_first():
    assert minutes(after(read(took(2)), read(took(50))).workloads[0].starts) == [2]


def test_only_the_newest_samples_are_remembered():
    stored = after(*(read(took(it, day=it)) for it in range(1, 31)))
    assert minutes(stored.workloads[0].starts) == list(range(11, 31))
    stored = after(stored, read(took(99, day=119)))
    assert minutes(stored.workloads[0].starts) == [29, 30, 99]
