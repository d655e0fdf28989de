"""Launches and starts, as the objects of a dump record them."""

import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from poolwarden.inventory.live import read_pages
from poolwarden.inventory.model import Sample
from poolwarden.inventory.samples import SAMPLES_KEPT, newest
from poolwarden.inventory.service_parts import with_service_labels
from tests.inventory.builders import (
    MORNING,
    as_yaml,
    holding,
    launched,
    listed,
    node,
    pod,
    pool,
    read,
    stamp,
    started,
)

HOUR = 3600
WEB = pod("web-a", "StatefulSet/web")


def starts(*items):
    (workload,) = read([pool(), *items]).workloads
    return workload.starts


def later(minutes):
    return MORNING + timedelta(minutes=minutes)


def test_every_way_in_gives_the_same_samples():
    items = [pool(), launched("general-x", 95), started(WEB, 40)]
    live = read_pages([json.dumps(listed(items)).encode()], owner_keys=()).snapshot
    unquoted = as_yaml(items).replace(b"'2026", b"2026").replace(b"Z'", b"Z")
    for snapshot in (read(items), read(unquoted), live):
        assert snapshot.launches == {"general": (Sample(name="general-x", at=MORNING, seconds=95),)}
        assert snapshot.workloads[0].starts == (Sample(name="web-a", at=MORNING, seconds=40),)


@pytest.mark.parametrize(("seconds", "more"), [
    (1, {}),
    (HOUR + 1, {}),  # A model that loads for an hour.
    (2 * HOUR, {"running": HOUR}),
    (320, {"ContainersReady": 20}),  # A load balancer's readiness gate.
    (40, {"running": 100}),
    (40, {"restarts": "0"}),
])  # fmt: skip
def test_a_slow_start_is_a_start(seconds, more):
    assert [it.seconds for it in starts(started(WEB, seconds, **more))] == [seconds]


@pytest.mark.parametrize(("seconds", "more"), [
    (0, {}),
    (-5, {}),
    (40, {"restarts": 1}),
    (40, {"restarts": "1"}),
    (HOUR + 2, {}),  # Its probe failed and recovered.
    (2 * HOUR + 1, {"running": 2 * HOUR}),  # Its node lost the count of restarts.
    (321, {"ContainersReady": 20}),  # Its node stopped answering for a while.
    (40, {"running": 101}),
])  # fmt: skip
def test_a_start_that_was_reset_is_left_out(seconds, more):
    assert starts(started(WEB, seconds, **more)) == ()


def test_a_restarted_init_container_resets_a_start():
    item = started(WEB, 40)
    item["status"]["initContainerStatuses"] = [{"restartCount": 2}]
    assert starts(item) == ()


def test_the_last_container_to_run_begins_the_warm_up():
    item = started(WEB, HOUR + 600, running=900)
    item["status"]["containerStatuses"] += [{"state": {"running": {"startedAt": stamp(5)}}}, {}]
    assert len(starts(item)) == 1


@pytest.mark.parametrize("change", [
    {"status": "False"}, {"lastTransitionTime": None}, {"lastTransitionTime": "soon"},
    {"lastTransitionTime": "9999-12-31T23:59:59-23:00"},
])  # fmt: skip
@pytest.mark.parametrize("kind", ["PodScheduled", "Ready"])
def test_a_start_needs_both_of_its_ends(kind, change):
    item = started(WEB, 40)
    next(it for it in item["status"]["conditions"] if it["type"] == kind).update(change)
    assert starts(item) == ()


@pytest.mark.parametrize(("ready", "kept"), [(0, 1), (1, 0), (590, 0), (660, 0), (661, 1)])
def test_a_start_that_waited_for_its_node_is_left_out(ready, kept):
    flapped = node(status={"conditions": holding(Ready=ready)})
    assert len(starts(started(WEB, 600), flapped)) == kept


@pytest.mark.parametrize(("claim", "kept"), [
    (launched("a", 1), True),
    (launched("a", HOUR, Ready=9 * HOUR), True),
    (launched("a", 0), False),
    (launched("a", HOUR + 1), False),
    (launched("a", 600, Rebooting=500), False),
    (launched("a", 60, pool=""), False),
    (launched("a", 60) | {"status": {"conditions": holding(Registered=30)}}, False),
])  # fmt: skip
def test_which_launches_count(claim, kept):
    assert bool(read([pool(), claim]).launches) == kept


def test_only_the_newest_are_kept_in_whichever_order_they_are_read():
    minutes = range(SAMPLES_KEPT + 5)
    items = [started(pod(f"w-{n}", "StatefulSet/web"), 30, at=later(n)) for n in minutes]
    items += [launched(f"c-{n}", 90, at=later(n)) for n in minutes]
    for snapshot in (read([pool(), *items]), read([pool(), *items[::-1], *items])):
        for samples in (snapshot.workloads[0].starts, snapshot.launches["general"]):
            assert [it.at for it in samples] == [later(n) for n in minutes[5:]]


def test_a_start_that_two_reads_show_counts_once_as_it_was_first_seen():
    first = Sample(name="web-0", at=MORNING, seconds=30)
    twin, successor = replace(first, name="web-1"), replace(first, at=later(5))
    assert newest([first, successor, replace(first, seconds=900), twin]) == (first, twin, successor)


def test_many_quick_workers_do_not_crowd_out_a_slow_head():
    def member(name, role):
        labels = {"ray.io/cluster": "ray", "ray.io/node-type": role, "ray.io/group": role}
        return pod(name, "RayCluster/ray", labels=labels)

    workers = [started(member(f"w-{n}", "worker"), 9, at=later(1)) for n in range(30)]
    head, *rest = starts(started(member("h", "head"), 700), *workers)
    assert (head.part, head.seconds, len(rest)) == ("head", 700, SAMPLES_KEPT)


def test_a_service_that_a_label_names_has_the_starts_of_its_members():
    items = [started(pod(name, labels={"service": "db"}), 30) for name in "ab"]
    (service,) = with_service_labels(read([pool(), *items]), ["service"]).workloads
    assert [(it.name, it.part) for it in service.starts] == [("a", "pods"), ("b", "pods")]
