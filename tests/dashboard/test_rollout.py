"""The Fleet grid, its API, and the next action that a cluster's page leads with."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.dashboard.models import RolloutStatus
from apps.dashboard.rollout.status import refresh_outdated
from apps.exports.progress import rollout_of
from apps.fleet import selectors
from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster
from poolwarden.rollout.next_action import NextAction, leading_action
from tests.exports.helpers import exported, sweep, withdraw
from tests.exports.test_progress import apply_main
from tests.exports.test_shared_files import twin_of
from tests.exports.test_waves import WAVE, export_wave, sibling_of
from tests.support.driver import BRANCH
from tests.support.dumps import MAILER, ONE, WAIT, Dump

CLUSTER = "/clusters/prod-eu/"


def section(world, wave="production"):
    sections = world.browser("auditor").get("/clusters/").context["sections"]
    return next(it for it in sections if it.wave.name == wave)


def cells(world):
    return [it.label for it in section(world).rows[0].progress.cells]


def rollout(world):
    return next(
        it for it in world.api("auditor").read("rollout/")["results"] if it["cluster"] == "prod-eu"
    )


def action(world):
    """Which the grid, its API and the cluster's own page must agree on, as on the stages."""
    shown = rollout(world)
    assert shown["stages"] == world.api("auditor").read("clusters/prod-eu/")["stages"]
    on_page = world.browser("auditor").get(CLUSTER).context["progress"].next_action
    found = [it and it.action for it in (on_page, section(world).action)]
    assert found == [shown["next_action"] and shown["next_action"]["action"]] * 2
    return found[0]


def add_staging(world):
    return create_cluster(actor=world.actors["platform"], name="test", environment="non-production")


def test_the_grid_follows_a_rollout_and_is_green_only_at_its_end(world, connected):
    assert action(world) == "decide"
    world.approve_everything()
    assert (action(world), cells(world)) == ("export", ["To export"] * 4)
    exported(world)
    assert (action(world), cells(world)) == ("merge", ["To merge"] * 4)
    assert [it["number"] for it in rollout(world)["pull_requests"]] == [None]
    world.remote.merge(BRANCH)
    sweep()
    assert (action(world), cells(world)) == ("apply", ["To apply"] * 4)
    assert "cell-live" not in world.browser("auditor").get("/clusters/").text
    assert section(world).repairing == 0
    apply_main(world)
    assert cells(world)[1:] == ["Live"] * 3
    assert section(world).repairing == 1

    Cluster.objects.update(read_at=timezone.now() - timedelta(days=60))
    for _before_and_after_the_sweep in range(2):
        assert "cell-live" not in world.browser("auditor").get("/clusters/").text
        assert (cells(world)[1:], section(world).repairing) == (["Not seen lately"] * 3, 0)
        refresh_outdated()


def test_a_pull_request_that_lost_its_approval_comes_first(world):
    remote, decision = world.remote, world.approve("web", ONE)
    exported(world)
    remote.commit({"notes.txt": "mine"}, branch=BRANCH)
    withdraw(world, decision)
    sweep()
    refresh_outdated()
    assert action(world) == "do-not-merge"


@pytest.mark.parametrize(
    ("reasons", "label"), [(["Unhealthy"], "Not needed"), (["Drifted", "Empty"], "Live")]
)
def test_freezes_are_green_only_where_there_is_one(world, reasons, label):
    dump = Dump()
    for pool in ("builds", "search", "vision-gpu"):
        dump = dump.with_budgets(pool, {"nodes": "1"})
    world.upload(dump.with_budgets("web", {"nodes": "0", "reasons": reasons}))
    world.approve_everything()
    assert cells(world)[0] == label


def test_the_inbox_offers_an_export_only_while_it_would_hold_something(world):
    def offered():
        return [it.name for it in world.browser("platform").get("/").context["to_export"]]

    assert world.remote
    world.approve("", {"repair": "on"})  # It waits for every pool's decision.
    assert offered() == []
    world.approve("web", ONE)
    assert offered() == ["prod-eu"]
    exported(world)
    assert offered() == []


def test_a_wave_points_to_the_pull_request_that_scopes_its_shared_freeze(world):
    def later_wave():
        refresh_outdated()
        found = section(world, "non-production")
        return found.action.action, found.rows[0].progress.cells[0].label, found.pull_request

    twin = twin_of(world)
    Cluster.objects.filter(name="prod-us").update(wave="non-production")
    for each in (world, twin):
        each.upload(Dump().with_karpenter("1.14.1").without("CustomResourceDefinition"))
        each.approve("web", ONE)
    assert later_wave() == ("export", "To export", None)

    [pull] = export_wave(world).pushed
    action, label, shown = later_wave()
    assert (action, label, shown.url) == ("merge", "To merge", pull.get_absolute_url())
    assert f"Merge {pull}." in world.browser("auditor").get("/clusters/prod-us/").text
    assert not world.browser("platform").get("/").context["to_export"]

    world.remote.merge(WAVE)
    sweep()
    assert later_wave() == ("apply", "To apply", None)


def test_a_pull_request_does_not_scope_the_freeze_of_another_pool_with_the_same_name(world):
    us = sibling_of(world, "prod-us", workloads_path="prod-eu/apps")
    Cluster.objects.filter(name="prod-us").update(wave="non-production")
    for each in (world, us):
        each.approve("web", ONE)
        each.approve(MAILER, {"protection": "add-replica"})

    export = export_wave(world)
    assert export.affects == ["prod-eu", "prod-us"]  # Through the workload, and not the pool.
    assert set(rollout_of(us.cluster).git.pushed) == {(1, MAILER)}
    refresh_outdated()
    found = section(world, "non-production")
    assert found.rows[0].progress.cells[0].label == "To export"


def test_repair_that_was_decided_off_is_not_green(world):
    world.approve("", {"repair": "off"})
    assert cells(world)[2] == "Left off"


def test_it_names_the_teams_that_have_yet_to_sign(world):
    decision = world.propose("search", WAIT)
    assert rollout(world)["awaited"] == ["capacity", "storefront"]
    world.sign(decision, "storefront")
    assert section(world).rows[0].awaited == ["capacity"]


def test_production_stops_waiting_when_another_cluster_has_soaked(world, connected):
    world.approve_everything()
    world.approve("", {"repair": "on"})
    exported(world)
    world.remote.merge(BRANCH)
    apply_main(world)
    staging, now = Cluster.objects.filter(pk=add_staging(world).pk), timezone.now()
    staging.update(read_at=now, repair_live_since=now - timedelta(days=2, hours=1))
    assert str(section(world, "non-production").soak) == "Soak: day 3 of 7"
    assert cells(world)[2] == "Waiting"
    staging.update(repair_live_since=now - timedelta(days=7))
    refresh_outdated()
    assert str(section(world, "non-production").soak) == "Soaked"
    assert (action(world), cells(world)[2]) == ("export", "To export")


def test_a_status_that_is_missing_is_unknown_until_the_sweep(world, django_assert_num_queries):
    RolloutStatus.objects.all().delete()
    assert cells(world) == ["Unknown"] * 4
    assert "Nothing is left" not in world.browser("auditor").get("/clusters/").text
    refresh_outdated()
    assert action(world) == "decide"
    with django_assert_num_queries(3):
        refresh_outdated()


def test_the_grid_decodes_no_snapshot_and_lists_the_waves_in_order(world):
    add_staging(world)
    selectors.cached_views.clear()
    results = world.api("auditor").read("rollout/")["results"]
    assert [(it["cluster"], it["wave"], it["next_action"]["action"]) for it in results] == [
        ("test", "non-production", "import"),
        ("prod-eu", "production", "decide"),
    ]
    assert section(world, "non-production").due_in == ["test"]
    assert not selectors.cached_views
    assert len(world.api("auditor").read("rollout/?wave=production")["results"]) == 1
    assert world.api("auditor").get("/api/v1/rollout/?wave=other").status_code == 404


def test_an_action_that_several_clusters_share_is_done_on_one_page(world):
    def buttons():
        page = world.browser("platform").get("/clusters/?wave=non-production").text
        return re.findall(r'class="btn btn-sm [^"]*" href="([^"]*)"', page)

    add_staging(world)
    assert buttons() == ["/clusters/test/imports/"]
    create_cluster(actor=world.actors["platform"], name="lab", environment="non-production")
    assert buttons() == ["/dumps/"]
    Cluster.objects.update(read_at=timezone.now())
    for cluster in Cluster.objects.filter(wave="non-production"):
        RolloutStatus(cluster=cluster, action="decide", was_fresh=True, stored_progress={}).save()
    assert buttons() == ["/propose/"]


def test_a_wave_does_its_most_pressing_action_first():
    merge = NextAction("merge", "Merge pull request 4 in infra.")
    due = {"a": NextAction.to("upgrade"), "b": merge, "c": merge}
    assert leading_action(due) == (merge, ["b", "c"])
    due["d"] = NextAction("merge", "Merge pull request 5 in infra.")
    assert leading_action(due) == (NextAction.to("merge"), ["b", "c", "d"])
    assert leading_action({}) is None


@pytest.mark.parametrize(
    ("words", "teams", "services"),
    [("STOREF", ["storefront"], []), ("mailer", [], ["shop/Deployment/receipt-mailer"])],
)
def test_search_finds_teams_and_services(world, words, teams, services):
    add_staging(world)
    found = world.browser("auditor").get("/clusters/", {"q": words}).context
    assert (found["found_teams"], list(found["found_services"])) == (teams, services)
    assert [it.name for it in found["page"]] == ["prod-eu"]


def test_the_cluster_page_folds_idle_gates_and_groups_a_repeated_finding(world):
    world.upload(Dump().with_pool_like("web", "api"))
    page = world.browser("auditor").get(CLUSTER)
    groups = [it.findings for it in page.context["findings"] if hasattr(it, "findings")]
    assert ["api", "web"] in [[it.pool for it in group] for group in groups]
    assert '<details class="fold">' in page.text
    world.approve_everything()
    assert '<details class="fold" open>' in world.browser("auditor").get(CLUSTER).text
