"""Nothing counts as live, or releases a stage, on less than a recent read of it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.dashboard.overview import Overview
from apps.fleet.models import Cluster
from apps.reviews.services.signatures import withdraw_signature
from tests.imports.connected import live, live_page, notices
from tests.support import dumps
from tests.support.dumps import Dump

HELD = {"nodes": "0", "reasons": ["Unhealthy"]}


def stages(world):
    return {it.stage.name: it.progress for it in Overview(world.cluster).stages}


def two_days_pass():
    then = timezone.now() - timedelta(days=2)
    Cluster.objects.update(read_at=then, workloads_read_at=then)


def test_a_dump_that_leaves_a_pool_out_does_not_renew_its_hold(world):
    hold = world.approve_everything(search=dumps.HOLD)["search"]
    whole = Dump().with_budgets("search", HELD).with_budgets("vision-gpu", HELD | {"nodes": "1"})
    world.upload(whole)
    assert (world.reread(hold).is_live, stages(world)["enable-repair"]) == (True, "ready")
    two_days_pass()
    world.upload(Dump([whole.find("NodePool", "web"), whole.find("Deployment", "karpenter")]))
    assert (world.reread(hold).is_live, stages(world)["enable-repair"]) == (False, "waiting")


def test_a_dump_without_workloads_does_not_renew_their_protection(world):
    decision = world.approve(dumps.MAILER, {"protection": "add-replica"})
    world.upload(Dump().with_app("shop", "receipt-mailer", "web", nodes=(0, 1)))
    assert world.reread(decision).is_live
    two_days_pass()
    world.upload(Dump().without("Pod"))
    assert not world.reread(decision).is_live


def test_a_gate_is_not_seen_off_while_pods_that_have_it_on_remain(world):
    world.upload(Dump().with_karpenter(nodeRepair=True, terminateFirstRepair=True))
    closed = Dump().with_karpenter(nodeRepair=True)
    for updated in (1, 1, 2):
        closed.find("Deployment", "karpenter")["status"] = {
            "replicas": 2,
            "updatedReplicas": updated,
        }
        world.upload(closed)
        assert bool(live(world)["gates_to_close"]) == (updated == 1)


def applied(**gates):
    dump = Dump().with_karpenter(nodeRepair=True, **gates)
    for pool in ("web", "builds", "search", "vision-gpu"):
        dump.with_budgets(pool, HELD | {"nodes": "1"})
    return dump


@pytest.mark.parametrize(
    "spoil", [two_days_pass, lambda: Cluster.objects.update(read_from_git=True)], ids=["old", "git"]
)
def test_no_stage_is_in_place_on_an_old_read_or_one_from_git(world, spoil, all_approved):
    world.upload(applied(terminateFirstRepair=True))
    assert list(stages(world).values()) == ["not-needed", *["live"] * 4]
    spoil()
    assert list(stages(world).values()) == ["not-needed", *["waiting"] * 4]


def test_a_stage_is_not_in_place_while_legacy_repair_ignores_its_hold(world):
    world.approve_everything(search=dumps.HOLD)
    world.upload(applied(legacyNodeRepair=True).with_budgets("search", HELD))
    assert stages(world)["repair-budgets"] == "waiting"


@pytest.mark.parametrize(
    "change",
    [{"nodeRepair": False}, {"legacyNodeRepair": True}, {"version": "1.14.1"}, {"version": "main"}],
    ids=str,
)
def test_terminate_first_is_not_in_place_without_the_repair_that_it_needs(
    world, change, all_approved
):
    world.upload(applied(terminateFirstRepair=True).with_karpenter(**change))
    assert stages(world)["terminate-first"] == "waiting"


def test_repair_on_an_unknown_version_could_be_hiding_drift(world):
    world.upload(Dump().with_karpenter("main"))
    assert live(world)["unknowns"] == []
    world.upload(applied().with_karpenter("main"))
    assert "does not show Karpenter's version" in live(world)["unknowns"][0]


def test_a_workload_that_is_back_is_not_said_to_be_gone(world):
    decision = world.approve(dumps.PHOTO_SEARCH, {"protection": "accept-outage"})
    world.upload(Dump().without_app("photo-search"))
    world.upload()
    assert (world.reread(decision).state, live(world)["drift"]) == ("approved", [])


def test_repair_before_1_15_is_called_legacy(world):
    world.upload(applied().with_karpenter("1.14.1"))
    assert "in legacy mode" in world.browser("platform").get("/clusters/prod-eu/").text


def test_repair_is_not_in_place_until_its_reboots_are(world):
    world.approve_everything(**{"vision-gpu": dumps.TERMINATE_FIRST | {"reboot": True}})
    world.approve("", dumps.REPAIR_ON, {"reboot_permission": True})
    for on, progress in ((False, "ready"), (True, "live")):
        world.upload(applied(rebootForRepair=on))
        assert stages(world)["enable-repair"] == progress


def test_gates_that_a_read_does_not_show_are_unknown_and_not_closed(world):
    assert live(world)["unknowns"] == []
    dump = Dump()
    [container] = dump.find("Deployment", "karpenter")["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": "FEATURE_GATES", "valueFrom": {"configMapKeyRef": {"key": "a"}}}]
    world.upload(dump)
    assert "terminateFirstRepair" in live(world)["unknowns"][0]
    assert "Drift could be hiding" in live_page(world)
    assert stages(world)["close-gates"] == "waiting"


def test_a_hold_is_still_watched_after_its_decision_lapses(world):
    hold, held = world.approve("search", dumps.HOLD), Dump().with_budgets("search", HELD)
    world.upload(held)
    withdraw_signature(actor=world.actors["storefront"], decision=hold, reason="Ask me again.")
    world.upload(held)
    assert (live(world)["drift"], notices("drift")) == ([], [])
    for _ in range(2):
        world.upload()
    assert "hold is gone" in live(world)["drift"][0]["reason"]
    assert [it.teams for it in notices("drift")] == [["capacity", "storefront"]]
    report = world.api("auditor").read("clusters/prod-eu/evidence/")
    details = {it["kind"]: it["detail"] for it in report["exceptions"]}
    assert ("not seen in the cluster" in details["hold"], "drift" in details) == (True, True)
    world.upload(held)
    assert live(world)["drift"] == []


@pytest.mark.parametrize(
    ("gate", "pools", "words"),
    [
        ("terminateFirstDrift", ["search", "vision-gpu"], "no room"),
        ("rebootForRepair", ["vision-gpu"], "accelerators"),
    ],
)
def test_owners_are_asked_under_every_open_gate(world, gate, pools, words):
    world.upload(Dump().with_karpenter(nodeRepair=True, **{gate: True}))
    asked = notices("your-turn")
    assert [it.title for it in asked] == [f"Please decide on {it} in prod-eu" for it in pools]
    assert words in asked[0].body
