import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolwarden.inventory.model import Budget, Pod, Sighting, Toleration, WebhookScope
from poolwarden.rules.forecast.faults import FAULTS
from poolwarden.rules.forecast.values import Range
from tests.rules.builders import (
    FREEZE,
    HOLD,
    MONDAY,
    SOUND,
    WEB,
    cluster,
    node,
    nodes,
    only,
    pdb,
    pool,
    reserved,
    static,
    what_if,
    workload,
)
from tests.support.speed.examples import examples

FIRST = {"terminateFirstRepair": True}
STATED = {"relaunch_minutes": 8, "startup_minutes": {WEB: 2}}
SEEN_HERE = Sighting(pool="main", last_seen=MONDAY)
COVERED = {"graceful_drain": frozenset({WEB})}


def outage(view, fault="kernel", **options):
    [key] = view.workloads
    stated = {**STATED, "follow": key, "startup_minutes": {key: 2}}
    [found] = what_if(view, fault, **{**stated, **options}).outages
    return found.impact, found.min_minutes, found.max_minutes


def on(subject, *others, gates=None, **fields):
    return cluster(subject, *nodes(10), workload(**fields), *others, gates=gates)


def test_a_drain_costs_a_single_replica_its_startup():
    assert outage(on(pool())) == ("down", 2, 2)


def test_a_dead_node_costs_detection_toleration_a_launch_and_startup():
    assert outage(on(pool()), "not-ready") == ("down", 7.8, 15.8)


@pytest.mark.parametrize(("kubelet", "seconds"), [("v1.31.4-eks", 40), ("v1.32.0", 50), ("", 50)])
def test_the_outage_starts_at_the_last_heartbeat(kubelet, seconds):
    prediction = what_if(cluster(pool(), node(kubelet_version=kubelet), workload()), "not-ready")
    assert (MONDAY - prediction.outages[0].starts).total_seconds() == seconds
    assert prediction.timeline[0].at == prediction.outages[0].starts


def test_a_short_toleration_shortens_it_and_a_disk_lengthens_it():
    quick = (Toleration(key="node.kubernetes.io/unreachable", operator="Exists", seconds=60),)
    assert outage(on(pool(), tolerations=quick), "not-ready")[1] == 3.8
    assert outage(on(pool(), single_node_volume=True), "not-ready")[1] == 13.8


def test_a_statefulset_on_a_dead_node_waits_out_the_freeze():
    view = on(pool(budgets=(FREEZE,)), kind="StatefulSet")
    assert outage(view, "not-ready") == ("down", 490.8, 500.8)
    assert outage(on(pool(budgets=(HOLD,)), kind="StatefulSet"), "not-ready")[2] is None


def test_a_hold_does_not_keep_a_deployment_down_in_an_elastic_pool():
    assert outage(on(pool(budgets=(HOLD,))), "not-ready") == ("down", 7.8, 15.8)


def test_a_static_pool_does_not_grow_for_a_pod_that_lost_its_node():
    assert outage(on(static(10, 11)), "not-ready") == ("down", 7.8, 40.8)
    assert outage(on(static(10, 10)), "not-ready") == ("down", 7.8, None)


@pytest.mark.parametrize(("exclusive", "longest"), [(True, 10.5), (False, None), (None, None)])
def test_terminating_first_is_bounded_only_in_an_exclusive_reservation(exclusive, longest):
    view = on(reserved(), gates=FIRST)
    assert outage(view, reservation_exclusive=exclusive) == ("down", 10, longest)
    assert bool(what_if(view, reservation_exclusive=exclusive).slot_risk) == (not exclusive)


def test_a_neighbour_that_refuses_eviction_keeps_the_slot_from_everyone():
    view = on(static(10, 10), workload("stubborn", do_not_disrupt=True), gates=FIRST)
    outages = {o.workload: o for o in what_if(view, **STATED).outages}
    assert (outages[WEB].min_minutes, outages[WEB].max_minutes) == (19.5, 20)


def test_nothing_refills_a_static_pool_without_its_gate():
    assert outage(on(static(10, 10), gates={**FIRST, "staticCapacity": False}))[2] is None


def test_idle_cost_runs_from_the_fault_until_the_slot_works_again():
    facts = {**STATED, "hourly_cost": 120, "reservation_exclusive": True}
    repaired = what_if(on(reserved(), gates=FIRST), "xid:79", **facts)
    assert (repaired.idle_minutes, repaired.idle_cost) == (Range(18, 18.5), Range(36, 37))
    assert what_if(on(reserved()), "xid:79", **facts).idle_cost.high is None
    assert what_if(on(pool()), "xid:79", **facts).idle_cost is None


@pytest.mark.parametrize(
    ("fields", "failed", "impact"),
    [
        ({"on": ("n0", "n1")}, 1, "degraded"),
        ({"on": ("n0", "n1")}, 2, "down"),
        ({"on": ("n0", "n0")}, 1, "down"),
        ({"replicas": 2, "pods": (Pod(node="n0", ready=True), Pod())}, 1, "down"),
        ({"replicas": 2}, 1, "degraded"),
        ({"kind": "Job"}, 1, "degraded"),
    ],
)
def test_a_workload_is_down_only_when_no_other_replica_serves(fields, failed, impact):
    assert outage(on(pool(), **fields), failed=failed)[0] == impact


def test_a_replica_that_is_not_listed_is_marked_as_assumed():
    assert any("does not list" in text for text in what_if(on(pool(), replicas=2)).assumptions)


def test_an_unknown_replica_count_is_not_called_safe():
    view = cluster(
        pool(labels={"a": "b"}), workload(on=(), replicas=None, node_selector={"a": "b"})
    )
    assert outage(view)[0] == "unknown"


def test_a_single_replica_that_runs_elsewhere_today_is_not_its_own_backup():
    view = on(pool(), node("away", pool=None), on=("away",), remembered=(SEEN_HERE,))
    assert outage(view)[0] == "down"


def test_a_terminating_pod_keeps_a_node_busy_only_for_a_statefulset():
    leaving = (Pod(node="n0", terminating=True),)
    assert what_if(on(pool(), pods=leaving)).outcome == "delete-empty"
    assert what_if(on(pool(), pods=leaving, kind="StatefulSet")).outcome == "replace-first"


def test_a_bare_pod_never_comes_back():
    assert what_if(on(pool(), kind="Pod")).outages[0].max_minutes is None


def test_graceful_drain_closes_the_gap_of_a_drain():
    assert outage(on(pool()), **COVERED) == ("none", 0, 0)


@pytest.mark.parametrize(
    ("view", "fault", "startup"),
    [
        (on(pool()), "not-ready", 2),
        (on(pool()), "xid:79", 6),
        (on(pool(), readiness="none"), "kernel", 2),
        (on(pool(), single_node_volume=True), "kernel", 2),
        (on(static(10, 10), gates=FIRST), "kernel", 2),
        (on(pool(), gates={"legacyNodeRepair": True}), "kernel", 2),
    ],
)
def test_graceful_drain_is_not_credited_where_it_cannot_work(view, fault, startup):
    assert outage(view, fault, startup_minutes={WEB: startup}, **COVERED)[0] == "down"


@pytest.mark.parametrize(("webhook", "impact"), [(True, "none"), (False, "down")])
def test_opting_in_counts_only_once_the_webhook_is_seen(webhook, impact):
    seen = {"drain_webhook": True, "drain_scopes": (WebhookScope(),)} if webhook else {}
    view = cluster(pool(), node(), workload(drain_opt_in=True), **seen)
    assert outage(view)[0] == impact


@pytest.mark.parametrize("subject", [pool(), reserved()])
def test_the_node_with_the_last_replica_fares_worst(subject):
    view = cluster(subject, *nodes(4), workload("api", on=("n0", "n1")), workload(on=("n2",)))
    assert what_if(view).node == "n2"
    assert what_if(view, follow="shop/Deployment/api").node == "n0"


pools = st.builds(
    lambda shape, written, kind: static(*shape, budgets=written, requirements=only(kind)),
    st.sampled_from([(None, None), (None, 10), (10, 10), (10, 11), (10, None)]),
    st.sampled_from([SOUND, None, (), (HOLD,), (FREEZE, Budget(nodes="2"))]),
    st.sampled_from(["on-demand", "reserved"]),
)
workloads = st.builds(
    workload,
    on=st.sampled_from([("n0",), ("n0", "n1")]),
    kind=st.sampled_from(["Deployment", "StatefulSet", "Job", "Pod"]),
    grace_seconds=st.sampled_from([0, 30, 900]),
    single_node_volume=st.sampled_from([True, False, None]),
    do_not_disrupt=st.booleans(),
    tolerations=st.sampled_from(
        [(), *((Toleration(operator="Exists", seconds=s),) for s in (None, 0, 1900))]
    ),
)
GATES = ("terminateFirstRepair", "rebootForRepair", "legacyNodeRepair", "nodeRepair")
gates = st.dictionaries(st.sampled_from(GATES), st.booleans())
questions = st.fixed_dictionaries(
    {"fault": st.sampled_from(list(FAULTS)), "failed": st.integers(1, 3)},
    optional={
        "reservation_size": st.integers(9, 12),
        "reservation_exclusive": st.booleans(),
        "relaunch_minutes": st.integers(0, 60),
        "reboot_permission": st.booleans(),
        "graceful_drain": st.just(frozenset({WEB})),
    },
)


@settings(max_examples=examples(500))
@given(pools, workloads, gates, questions)
def test_every_prediction_is_consistent(subject, guest, switches, question):
    view = cluster(subject, *nodes(10), guest, pdb(max_unavailable="1"), gates=switches)
    prediction = what_if(view, **question)
    acts = prediction.outcome.endswith(("-first", "reboot", "delete", "empty"))
    assert (prediction.repair_starts is not None) == acts
    times = [step.at for step in prediction.timeline]
    assert times == sorted(times)
    assert all(step.latest is None or step.latest >= step.at for step in prediction.timeline)
    for each in prediction.outages:
        assert each.min_minutes >= 0
        assert each.max_minutes is None or each.max_minutes >= each.min_minutes
        assert each.impact != "none" or question["fault"] != "not-ready"
    if prediction.outcome == "terminate-first" and question.get("reboot_permission") is not False:
        assert switches["terminateFirstRepair"]
        assert view.pools["main"].constrained
