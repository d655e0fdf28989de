import pytest
from django.utils.html import escape

from apps.fleet.services.ownership import Assignment, assign_owners
from apps.notifications.models import Notice
from apps.reviews.models import Decision, StandingAcceptance
from apps.reviews.services.across import propose_across
from tests.support.dumps import EXCLUSIVE, MAILER, ONE, PHOTO_SEARCH, TERMINATE_FIRST, Dump
from tests.support.forms import OpenForm
from tests.support.speed.copies import copied

BOTH = ["prod-eu", "prod-us"]


def with_its_own_reservation(dump):
    return dump.content().replace(b'"cr-0', b'"cr-1')


@pytest.fixture
@copied
def fleet(world):
    world.add_cluster("prod-us", with_its_own_reservation(Dump()))
    return world


@pytest.fixture
def address(fleet):
    made = propose_across(
        actor=fleet.actors["platform"],
        kind="pool",
        subject="vision-gpu",
        clusters=[fleet.named(it) for it in BOTH],
        choices=TERMINATE_FIRST,
        facts=EXCLUSIVE | {"hourly_cost": 10},
        facts_by_cluster={"prod-us": {"hourly_cost": 90, "relaunch_minutes": 50}},
    )
    return f"/proposals/{made.decisions[0].proposal_id}/"


def move_the_facts(fleet, pool):
    moved = with_its_own_reservation(Dump().with_budgets(pool, {"nodes": "2"}))
    fleet.upload(moved, cluster=fleet.named("prod-us"))


def states(subject):
    return dict(Decision.objects.filter(subject=subject).values_list("cluster__name", "state"))


def test_a_signer_has_one_notice_one_row_and_one_page(fleet, address):
    browser = fleet.browser("storefront")
    assert Notice.objects.get(kind="your-turn").path == address
    assert [it.url for it in browser.get("/").context["to_sign"]] == [address]

    page = browser.get(address).text
    assert page.count("Only this cluster can use the reservation.") == 1
    eu, us = page.split('class="cluster-row"')[1:]
    assert "A node costs $10.00 an hour." in eu
    assert "A node costs $90.00 an hour." in us


def test_what_was_shown_of_each_cluster_is_recorded_with_its_signature(fleet, address):
    browser = fleet.browser("storefront")
    rows = browser.get(address).context["rows"]
    form = OpenForm(browser, address, having="verdict")

    assert form.send(verdict="approve", accept_outages="listed").status_code == 302

    signed = {it.cluster: it.after for it in fleet.events("signoff.approved") if it.pool}
    verdicts = {row.decision.cluster.name: row.forecasts[0].verdict for row in rows}
    assert verdicts["prod-eu"] != verdicts["prod-us"]
    for cluster, verdict in verdicts.items():
        assert any(verdict in line for it in signed[cluster]["page"] for line in it["lines"])
    assert states(PHOTO_SEARCH) == dict.fromkeys(BOTH, "approved")


def test_only_the_ticked_clusters_get_the_verdict(fleet, address):
    browser = fleet.browser("storefront")
    form = OpenForm(browser, address, having="verdict")
    form.send(verdict="approve", accept_outages="all", decision=form.values["decision"][:1])
    assert StandingAcceptance.objects.get().signoff.decision.cluster.name == "prod-eu"

    form = OpenForm(browser, address, having="verdict")
    assert form.send(verdict="reject").status_code == 400
    form.send(verdict="reject", comment="Not in the holidays.", accept_outages="all")
    assert states("vision-gpu") == {"prod-eu": "in-review", "prod-us": "rejected"}
    assert "Not in the holidays." in browser.get(address).text


def test_a_cluster_whose_facts_moved_is_named_and_no_longer_ticked(fleet, address):
    form = OpenForm(fleet.browser("capacity"), address, having="verdict")
    move_the_facts(fleet, "vision-gpu")

    refused = form.send(verdict="approve")

    assert refused.status_code == 409
    assert "prod-us, revision 1" in refused.text
    assert not fleet.events("signoff.approved")
    form.redrawn(refused).send(verdict="approve")
    assert [it.cluster for it in fleet.events("signoff.approved")] == ["prod-eu"]


def test_someone_in_two_signing_teams_signs_for_one_at_a_time(fleet, address):
    fleet.add_person("both", ["capacity", "storefront"])
    form = OpenForm(fleet.browser("both"), f"{address}?team=storefront", having="verdict")
    assert form.send(verdict="approve", team="capacity").status_code == 409
    form.send(verdict="approve")
    assert {it.after["team"] for it in fleet.events("signoff.approved")} == {"storefront"}


def test_the_list_of_plain_decisions_does_not_sign_what_can_cause_an_outage(fleet, address):
    ticked = [f"{it.pk}:{it.digest}" for it in Decision.objects.all()]
    assert fleet.browser("capacity").post("/sign/", {"decision": ticked}).status_code == 400
    assert not fleet.events("signoff.approved")


@pytest.mark.parametrize(
    ("path", "subject", "by"),
    [
        ("pools/web", "web", "platform"),
        ("cluster", "", "platform"),
        (f"workloads/{MAILER}", MAILER, "storefront"),
    ],
)
def test_the_usual_answer_is_proposed_and_signed_with_one_press(fleet, path, subject, by):
    form = OpenForm(fleet.browser(by), f"/propose/{path}/", having="answer")
    assert form.send(intent="sign", rationale="Typed last.").status_code == 302
    assert states(subject) == dict.fromkeys(BOTH, "approved")
    assert all(it.after["page"] for it in fleet.events("signoff.approved"))


def test_nothing_is_proposed_or_signed_that_the_page_did_not_show(fleet):
    form = OpenForm(fleet.browser("capacity"), "/propose/pools/vision-gpu/", having="answer")
    own_cost = f"in-{fleet.named('prod-us').pk}-hourly_cost"
    typed = {"answer": "terminate-first", "reservation_exclusive": "True", "hourly_cost": "10"}
    unseen = form.send(intent="sign", **typed, **{own_cost: "90"})
    assert unseen.status_code == 409

    form = form.redrawn(unseen)
    move_the_facts(fleet, "vision-gpu")
    moved = form.send(intent="sign")
    assert str(moved.context["refusal"]).startswith("prod-us: What the page showed")
    assert not Decision.objects.exists()

    second_tab = OpenForm(form.client, form.path, having="answer", page=form.send(intent="preview"))
    assert form.redrawn(moved).send(intent="sign").status_code == 302
    assert second_tab.send(intent="sign").status_code == 409
    costs = {it.cluster.name: it.facts["hourly_cost"] for it in Decision.objects.all()}
    assert costs == {"prod-eu": 10, "prod-us": 90}


def test_a_revision_starts_from_each_clusters_own_facts(fleet, address):
    form = OpenForm(fleet.browser("platform"), "/propose/pools/vision-gpu/", having="answer")
    assert form.send(intent="propose").status_code == 302
    facts = {(it.cluster.name, it.number): it.facts for it in Decision.objects.all()}
    assert [facts[it, 2] for it in BOTH] == [facts[it, 1] for it in BOTH]


def test_a_wave_or_a_cluster_in_the_link_narrows_the_choice(fleet):
    fleet.add_cluster("dev", environment="non-production")
    browser = fleet.browser("platform")
    for query, chosen in [("wave=production", BOTH), ("cluster=dev", ["dev"])]:
        form = OpenForm(browser, f"/propose/pools/web/?{query}", having="answer")
        assert form.values["cluster"] == chosen


def test_the_recommended_decisions_of_the_fleet_take_one_press(fleet):
    browser = fleet.browser("platform")
    assert browser.get("/propose/").context["with_room"] == 4
    form = OpenForm(browser, "/propose/recommended/", having="pool")
    move_the_facts(fleet, "web")
    refused = form.send(intent="sign")
    assert refused.status_code == 409
    assert str(refused.context["refusal"]).startswith("prod-us: What the page showed")
    assert not Decision.objects.exists()
    assert not fleet.events("signoff.approved")

    form.redrawn(refused).send(intent="sign")
    assert states("builds") == dict.fromkeys(BOTH, "approved")
    assert states("web") == {"prod-eu": "approved"}


def test_the_recommended_decisions_show_and_record_each_clusters_own_outage(world):
    world.add_cluster("prod-us", Dump().without_app("price-feed"))
    browser = world.browser("platform")
    page = browser.get("/propose/recommended/")
    rows = [row for _, _, alike in page.context["pools"] for row in alike]
    drawn = page.text.split('class="cluster-row"')[1:]

    OpenForm(browser, "/propose/recommended/", having="pool", page=page).send(intent="sign")

    signed = {(it.cluster, it.pool): it.after["page"] for it in world.events("signoff.approved")}
    assert len({row.forecasts[0].verdict for row in rows if row.decision.subject == "web"}) == 2
    for row, text in zip(rows, drawn, strict=True):
        record = signed[row.decision.cluster.name, row.decision.subject]
        for forecast in row.forecasts:
            assert escape(forecast.verdict) in text
            assert any(forecast.verdict in line for it in record for line in it["lines"])


@pytest.mark.parametrize("acceptance", ["listed", "all"])
def test_the_list_of_plain_decisions_offers_acceptances(world, acceptance):
    for pool in ("web", "builds"):
        owned = [Assignment("pool", pool, "storefront")]
        assign_owners(actor=world.actors["platform"], cluster=world.cluster, assignments=owned)
        world.propose(pool, ONE)
    form = OpenForm(world.browser("storefront"), "/sign/", having="accept_outages")
    assert form.send(accept_outages=acceptance).status_code == 302
    standing = [it.signoff.decision.subject for it in StandingAcceptance.objects.all()]
    expected = {"listed": ({"prod-eu": "approved"}, []), "all": ({}, ["web"])}
    assert (states(MAILER), standing) == expected[acceptance]
