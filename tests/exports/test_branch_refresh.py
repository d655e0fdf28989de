"""The sweep, on a bare branch."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.exports.models import Watch
from apps.exports.selectors import open_pull_requests, repository_drift, watch_problem
from apps.exports.tasks import reconcile
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from tests.exports.helpers import (
    BUILDS,
    RECORD,
    SEARCH,
    WEB,
    edited,
    exported,
    gates_on,
    notices,
    recorded,
    squash,
    states,
    sweep,
    withdraw,
)
from tests.rollout.exporting import HELD, with_budgets
from tests.support import dumps
from tests.support.driver import BRANCH
from tests.support.dumps import Dump
from tests.support.git import git
from tests.support.speed.copies import copied


@pytest.fixture
@copied
def pushed(world, connected):
    decisions = [world.approve(pool, dumps.ONE) for pool in ("web", "builds")]
    exported(world)
    # However old a copy is, only the test lets this timer run out.
    Watch.objects.update(look_at=timezone.now() + timedelta(hours=1))
    return decisions


def delete(remote):
    git(remote.path, "branch", "-D", BRANCH)


def test_a_sweep_that_finds_nothing_new_starts_no_job(world, pushed):
    assert sweep(due=False) == []
    assert sweep() == []


def test_an_idle_cluster_costs_a_sweep_no_query(
    world, pushed, monkeypatch, django_assert_num_queries
):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    sweep()
    with django_assert_num_queries(4):
        reconcile()


@pytest.mark.parametrize("way", ["merge", "squash", "squash and delete"])
def test_a_merge_is_seen_and_the_next_export_starts_afresh(world, pushed, way):
    if way == "merge":
        world.remote.merge(BRANCH)
    else:
        squash(world.remote, BRANCH)
    if "delete" in way:
        delete(world.remote)

    sweep()
    assert (states(world), open_pull_requests(world.cluster)) == (["merged"], [])
    assert [world.reread(it).delivery for it in pushed] == ["merged", "merged"]

    world.approve("search", dumps.WAIT)
    exported(world)
    assert (edited(world.remote, BRANCH), states(world)) == ([SEARCH], ["merged", "open"])


def test_a_deleted_branch_is_not_pushed_again_until_someone_exports(world, pushed):
    delete(world.remote)

    sweep()
    assert (world.remote.branches(), states(world)) == (["main"], ["closed"])
    assert world.reread(pushed[0]).delivery == "not-exported"
    assert exported(world).branch == BRANCH


@pytest.mark.parametrize("how", ["was withdrawn", "has expired", "is superseded", "is stale"])
def test_a_lapsed_decision_is_taken_out_and_nothing_newer_put_in(world, pushed, how):
    web = pushed[0]
    world.approve("search", dumps.WAIT)
    if how == "was withdrawn":
        withdraw(world, web)
    elif how == "has expired":
        Decision.objects.filter(pk=web.pk).update(review_by=today() - timedelta(days=1))
    elif how == "is superseded":
        world.approve("web", {"unhealthy_budget": "2"})
    else:
        world.upload(Dump().with_budgets("web", {"nodes": "7"}))

    assert [job.state for job in sweep(due=False)] == ["succeeded"]
    assert (edited(world.remote, BRANCH), recorded(world.remote, BRANCH)) == ([BUILDS], ["builds"])
    assert world.events("pull-request.rebuilt")[0].reason == f"Revision 1 for the pool web {how}."
    assert [world.reread(it).delivery for it in pushed] == ["not-exported", "exported"]
    assert sweep() == []


def test_a_stage_that_has_become_safe_is_not_added_by_a_rebuild(world, connected):
    world.upload(Dump().with_karpenter("1.14.1").without("CustomResourceDefinition"))
    web, builds = (world.approve(pool, dumps.ONE) for pool in ("web", "builds"))
    exported(world)
    stage_one = world.remote.read(BRANCH, WEB)
    world.upload(Dump())
    withdraw(world, builds)

    sweep()
    assert world.remote.read(BRANCH, WEB) == stage_one
    assert b"Unhealthy" not in stage_one
    assert world.reread(web).delivery == "partly-exported"


def test_gates_go_with_the_consent_that_they_rest_on(world, connected, all_approved):
    search = all_approved["search"]
    exported(world)
    assert gates_on(world.remote, BRANCH) == ["nodeRepair", "terminateFirstRepair"]

    withdraw(world, search, by="storefront")
    sweep(due=False)
    assert gates_on(world.remote, BRANCH) == []
    assert SEARCH not in edited(world.remote, BRANCH)
    assert WEB in edited(world.remote, BRANCH)


def test_a_new_full_pool_takes_the_gates_out_though_no_decision_has_lapsed(
    world, connected, all_approved
):
    exported(world)

    world.upload(Dump().with_pool_like("search", "search-two"))
    sweep(due=False)
    assert gates_on(world.remote, BRANCH) == []
    assert (
        "terminateFirstRepair has lost its consent"
        in world.events("pull-request.rebuilt")[0].reason
    )


def test_a_later_decision_can_take_a_consent_out_of_the_record(world, connected):
    world.upload(Dump().with_spec("search", limits={"nodes": 6}))
    world.remote.commit(
        {SEARCH: world.remote.read("main", SEARCH).decode().replace("s: 5  #", "s: 6  #")}
    )
    world.approve(dumps.PHOTO_SEARCH, {"protection": "accept-outage"})
    world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    exported(world)
    assert json.loads(world.remote.read(BRANCH, RECORD))["gates"]["terminateFirstRepair"]

    world.approve("search", {"unhealthy_budget": "3", "when_full": "wait"})
    sweep(due=False)
    assert not json.loads(world.remote.read(BRANCH, RECORD))["gates"]["terminateFirstRepair"]
    assert sweep(due=False) == []


def test_an_old_read_of_the_cluster_does_not_take_the_gates_out(
    world, settings, connected, all_approved
):
    commit = exported(world).commit
    settings.FRESH_FOR = timedelta(0)
    world.remote.commit({"README.md": "Moved on."})

    assert [job.state for job in sweep()] == ["succeeded"]
    assert world.remote.head(BRANCH) == commit


def test_a_branch_that_loses_every_decision_is_removed(world, pushed):
    for decision in pushed:
        withdraw(world, decision)

    sweep(due=False)
    assert (world.remote.branches(), states(world)) == (["main"], ["closed"])


def test_a_base_that_edits_the_same_file_gets_the_branch_rebuilt_on_it(world, pushed):
    world.remote.commit({WEB: world.remote.read("main", WEB).decode().replace("5m", "6m")})

    sweep()
    assert world.remote.head(f"{BRANCH}~1") == world.remote.head("main")
    assert b"6m" in world.remote.read(BRANCH, WEB)
    assert b"Unhealthy" in world.remote.read(BRANCH, WEB)


def test_an_incident_hold_on_the_base_takes_that_pool_out(world, pushed):
    held = world.remote.read("main", WEB).decode() + '      - nodes: "0"\n'
    world.remote.commit({WEB: held})

    sweep()
    assert edited(world.remote, BRANCH) == [BUILDS]


def test_a_lapse_under_a_persons_commit_is_reported_once_and_left(world, pushed):
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    theirs = world.remote.head(BRANCH)
    withdraw(world, pushed[0])

    sweep()
    assert sweep() == []
    assert world.remote.head(BRANCH) == theirs
    assert len(notices("pull-request")) == 1
    page = world.browser("auditor").get("/clusters/prod-eu/exports/").content.decode()
    assert "Do not merge" in page
    assert "Revision 1 for the pool web was withdrawn." in page


def test_a_merge_that_beats_the_sweep_is_reported(world, pushed):
    withdraw(world, pushed[0])
    world.remote.merge(BRANCH)

    sweep()
    assert "merged with a change that has lost its approval" in notices("pull-request")[0]


def test_drift_in_the_base_is_told_once_and_clears_when_it_is_undone(world, pushed):
    before, after = (world.remote.read(it, WEB).decode() for it in ("main", BRANCH))
    world.remote.merge(BRANCH)
    sweep()
    world.remote.commit({WEB: before})
    assert sweep(due=False) == []

    sweep()
    world.remote.commit({"README.md": "Moved on."})
    sweep()
    [(decision, reason)] = repository_drift(world.cluster)
    assert (decision, decision.delivery) == (pushed[0], "not-exported")
    assert "Set the repair budget to 1" in reason
    assert notices("drift") == ["The repository no longer matches the decision on web in prod-eu"]
    assert world.api("auditor").read("clusters/prod-eu/delivery/")["drift"][0]["reason"] == reason

    world.remote.commit({WEB: after})
    sweep()
    assert repository_drift(world.cluster) == []
    assert world.reread(pushed[0]).delivery == "merged"


def test_a_repository_that_cannot_be_read_is_shown_until_it_can(world, pushed):
    away = world.remote.path.rename(world.folder / "away")
    withdraw(world, pushed[0])

    assert [job.state for job in sweep()] == ["failed"]
    assert "No repository was found" in watch_problem(world.cluster)
    assert sweep(due=False) == []

    away.rename(world.remote.path)
    sweep()
    assert (edited(world.remote, BRANCH), watch_problem(world.cluster)) == ([BUILDS], "")
    assert open_pull_requests(world.cluster)[0].warnings == []


def test_disconnecting_the_repository_tells_the_platform_team_what_is_left(world, pushed):
    world.configure(repository=None)

    sweep(due=False)
    assert states(world) == ["abandoned"]
    assert "close it by hand" in notices("pull-request")[0]
    assert world.reread(pushed[0]).delivery == "not-exported"


def test_a_hold_put_back_after_the_merge_is_not_lifted_again(world):
    held = with_budgets(world.remote.files("main"), "web", HELD)[WEB].decode()
    world.remote.commit({WEB: held})
    world.upload(Dump().with_budgets("web", HELD))
    world.approve("web", dumps.ONE)
    world.remote.merge(exported(world).branch)
    world.remote.commit({WEB: held})

    for _ in range(2):  # The first export's own record must not make the second forget.
        export = exported(world)
        assert "incident hold" in export.manual[0].manual.reason
        assert edited(world.remote, export.branch or "main") == []
        world.remote.merge(export.branch or "main")

    world.approve("web", dumps.ONE)
    assert edited(world.remote, exported(world).branch) == [WEB]


@pytest.mark.parametrize("change", ["a gate opens", "the CRD goes back"])
def test_a_budget_is_taken_out_when_the_cluster_stops_being_ready_for_it(world, change):
    frozen = {"nodes": "0"}
    world.remote.commit(
        {SEARCH: with_budgets(world.remote.files("main"), "search", frozen)[SEARCH].decode()}
    )
    dump = Dump().with_budgets("search", frozen)
    world.upload(dump)
    world.approve("search", dumps.WAIT)
    assert edited(world.remote, exported(world).branch) == [SEARCH]

    if change == "a gate opens":
        world.upload(dump.with_karpenter(terminateFirstRepair=True))
    else:
        world.upload(dump.with_karpenter("1.14.1").without("CustomResourceDefinition"))
    sweep(due=False)
    assert edited(world.remote, BRANCH) == []
    assert "no longer safe" in world.events("pull-request.rebuilt")[0].reason
    assert sweep() == []


def test_a_person_who_reverts_the_commit_has_not_merged_it_and_is_not_overwritten(world, pushed):
    world.remote.commit(lambda tree: git(tree, "revert", "--no-commit", "HEAD"), BRANCH)
    theirs = world.remote.head(BRANCH)

    sweep()
    assert states(world) == ["open"]
    assert "did not make" in world.export().job.error
    assert world.remote.head(BRANCH) == theirs


def test_a_branch_that_is_reset_to_the_base_was_closed_and_not_merged(world, pushed):
    git(world.remote.path, "branch", "--force", BRANCH, "main")

    sweep()
    assert (states(world), world.reread(pushed[0]).delivery) == (["closed"], "not-exported")


def test_a_squash_is_seen_although_its_files_have_changed_since(world, pushed):
    squash(world.remote, BRANCH)
    world.remote.commit({WEB: world.remote.read("main", WEB).decode().replace("5m", "6m")})

    sweep()
    assert states(world) == ["merged"]
