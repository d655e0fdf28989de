from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.dashboard.week import Week
from apps.fleet.services.clusters import create_cluster
from apps.reviews.selectors import today
from poolwarden.inventory.model import Budget
from tests.support.dumps import HOLD, MAILER, ONE, PHOTO_SEARCH, TERMINATE_FIRST, WAIT, Dump
from tests.support.speed.copies import copied

CLUSTER = "/clusters/prod-eu/"


def placeholder_budget():
    return Dump().with_budgets("search", {"nodes": "${BUDGET}"})


def bad_schedule():
    return Dump().with_budgets("search", {"nodes": "0", "schedule": "0 0 * * 7", "duration": "1h"})


def auto_mode():
    dump = Dump()
    dump.spec("search")["template"]["spec"]["nodeClassRef"]["group"] = "eks.amazonaws.com"
    return dump


def empty_pools():
    return Dump().with_pool_like("web", "idle").with_spec("search", replicas=0, limits={"nodes": 0})


def scaled_up():
    return Dump().with_app("shop", "receipt-mailer", "web", nodes=(0, 1))


@pytest.fixture
@copied
def decisions(world):
    return [
        world.approve("search", TERMINATE_FIRST),
        world.propose("search", HOLD),
        world.approve(MAILER, {"protection": "add-replica"}),
        world.propose(PHOTO_SEARCH, {"protection": "accept-outage"}),
        world.propose("", {"repair": "on"}),
    ]


@pytest.mark.parametrize(
    "change",
    [
        Dump,
        lambda: Dump().without("Pod"),
        lambda: Dump().without("Node"),
        lambda: Dump([Dump().find("NodePool", "web")]),
        lambda: Dump().without("Deployment", "ReplicaSet", "StatefulSet"),
        lambda: Dump().with_karpenter("1.14.1", nodeRepair=True),
        lambda: Dump().with_karpenter("1.19.0", nodeRepair=True, legacyNodeRepair=True),
        lambda: Dump().without_pool("search").without_app("receipt-mailer"),
        lambda: Dump().with_budgets("search"),
        placeholder_budget,
        bad_schedule,
        auto_mode,
        empty_pools,
        scaled_up,
    ],
)
def test_every_page_opens_whatever_the_import_holds(world, decisions, change):
    assert world.upload(change()).job.state == "succeeded"
    pools = world.cluster.pools.filter(retired_at=None)
    subjects = [
        CLUSTER,
        *(it.get_absolute_url() for it in (*pools, *world.cluster.workloads.all())),
    ]
    browser = world.browser("platform")
    urls = {
        *("/", "/sign/", "/clusters/", f"{CLUSTER}owners/", f"{CLUSTER}recommended/"),
        *(f"/api/v1{CLUSTER}", f"/api/v1{CLUSTER}pools/"),
        *subjects,
        *(f"{subject}propose/" for subject in subjects),
        *(url for it in decisions for url in (it.get_absolute_url(), it.subject_url)),
    }
    for url in sorted(urls):
        assert browser.get(url).status_code == 200, url


@pytest.mark.parametrize("choices", [None, WAIT])
def test_the_cluster_page_names_the_pool_that_keeps_the_gate_off(world, choices):
    world.approve_everything(search=choices)
    page = world.browser("auditor").get(CLUSTER).text
    card = page.split('id="terminateFirstRepair"')[1].split("</section>")[0]
    assert "Stays off" in card
    assert ("search chose to wait" if choices else "search has no decision yet") in card


def test_unknown_workloads_are_never_shown_as_none(bare_world):
    bare_world.upload(Dump([it for it in Dump().items if it["kind"] == "NodePool"]))
    browser = bare_world.browser("platform")
    page = browser.get(f"{CLUSTER}pools/search/").text
    assert "What else runs here is unknown" in page
    assert "No workload has pods here" not in page
    options = browser.get(f"{CLUSTER}pools/search/propose/").text
    assert "Its services are unknown" in options
    assert "No service runs on it" not in options


def test_a_refused_proposal_keeps_what_was_typed(world):
    form = {"answer": "terminate-first", "unhealthy_budget": "1", "rationale": "Thought hard."}
    url, browser = f"{CLUSTER}pools/vision-gpu/propose/", world.browser("capacity")
    response = browser.post(url, form)
    assert response.status_code == 400
    assert "Consent does not count without this answer" in response.text
    assert "Thought hard." in response.text

    assert browser.post(url, form | {"reservation_exclusive": "False"}).status_code == 302
    decision = world.cluster.decisions.get()
    assert (decision.choices, decision.facts) == (TERMINATE_FIRST, {"reservation_exclusive": False})


def test_the_review_page_answers_403_and_409_and_keeps_the_comment(world):
    decision = world.propose("search", WAIT)
    form = {"digest": decision.digest, "verdict": "approve", "comment": "Looks right."}
    assert world.browser("outsider").post(decision.get_absolute_url(), form).status_code == 403
    world.upload(Dump().with_app("shop", "suggest", "search"))
    response = world.browser("capacity").post(decision.get_absolute_url(), form)
    assert response.status_code == 409
    assert "Looks right." in response.text
    assert [event.route for event in world.events("signoff.refused")] == ["page", "page"]


def test_a_revision_shows_its_changes_and_users_text_stays_text(world):
    world.propose("search", WAIT)
    decision = world.propose("search", HOLD, rationale="<script>alert(1)</script>")
    response = world.browser("capacity").get(decision.get_absolute_url())
    assert (
        "Hold the pool: never repair its nodes automatically."
        in response.context["changes"]["added"]
    )
    assert "Repair up to 1 node at a time, at any hour." in response.context["changes"]["removed"]
    assert "<script>alert" not in response.text


def test_each_owner_sees_their_own_service(world):
    world.upload(Dump().with_app("ml", "trainer", "vision-gpu", nodes=(0, 1), team="elsewhere"))
    url = world.propose("vision-gpu", WAIT).get_absolute_url()
    for person, service in (("storefront", "photo-search"), ("outsider", "trainer")):
        cards = world.browser(person).get(url).context["comparison"].cards
        assert all(service in it.verdict for card in cards for it in card.forecasts)


def test_the_inbox_sorts_what_waits_for_whom(world):
    mine = world.propose("vision-gpu", WAIT)
    theirs = world.sign(world.propose("search", WAIT), "storefront")
    expiring = world.approve(
        MAILER, {"protection": "accept-outage"}, review_by=today() + timedelta(9)
    )
    inbox = world.browser("storefront").get("/").context
    assert [decision for decision, *_ in inbox["to_sign"]] == [mine]
    assert (list(inbox["waiting"]), list(inbox["expiring"])) == ([theirs], [expiring])
    assert [it.key for it, _ in inbox["undecided_workloads"]] == [
        PHOTO_SEARCH,
        "shop/Deployment/price-feed",
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["empty", "prod-eu"]),
        ({"q": "GPU"}, ["prod-eu"]),
        ({"environment": "non-production"}, ["empty"]),
        ({"progress": "errors"}, ["prod-eu"]),
        ({"progress": "approved"}, []),
    ],
)
def test_the_fleet_is_searched_and_filtered(world, query, expected):
    create_cluster(actor=world.actors["platform"], name="empty", environment="non-production")
    page = world.browser("auditor").get("/clusters/", query).context["page"]
    assert [cluster.name for cluster in page] == expected


@pytest.mark.parametrize("url", ["/", "/sign/", "/clusters/", CLUSTER, f"/api/v1{CLUSTER}pools/"])
def test_more_pools_and_decisions_cost_no_more_queries(world, url):
    def queries(extra):
        dump = Dump()
        for index in range(extra):
            dump.with_pool_like("web", f"web{index}")
        world.upload(dump)
        world.api("platform").send("clusters/prod-eu/recommended-decisions/")
        world.propose("search", WAIT)
        world.approve("builds", ONE)
        browser = world.browser("platform")
        with CaptureQueriesContext(connection) as captured:
            assert browser.get(url).status_code == 200
        return len(captured)

    assert queries(2) == queries(12)


def test_the_week_is_in_the_viewers_zone_with_utc_beside_it():
    budgets = (Budget(nodes="0", schedule="0 8 * * mon-fri", duration="10h"), Budget(nodes="2"))
    with timezone.override("Europe/Berlin"):
        # The clocks go forward on the Sunday.
        week = Week(datetime(2027, 3, 25, 12, tzinfo=UTC))
        row = week.row("Repair", "Unhealthy", budgets, 10)
    assert week.end - week.start == timedelta(hours=167)
    assert row.notes == [
        "Stopped on Thu and Fri 09:00 to 19:00 (08:00 to 18:00 UTC).",
        "Stopped on Mon, Tue and Wed 10:00 to 20:00 (08:00 to 18:00 UTC).",
        "Up to 2 nodes at a time otherwise.",
    ]
    assert sum(span.width for span in row.spans) == pytest.approx(100)
