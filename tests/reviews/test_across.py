from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.actors import OPERATOR
from apps.accounts.services import issue_token
from apps.notifications.models import Notice
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision, Proposal, StandingAcceptance
from apps.reviews.services.reminders import send_reminders
from tests.support.driver import Api
from tests.support.dumps import MAILER, ONE, PHOTO_SEARCH, REPAIR_ON, TERMINATE_FIRST, Dump
from tests.support.speed.copies import copied

BOTH = ["prod-eu", "prod-us"]


@pytest.fixture
@copied
def fleet(world):
    world.add_cluster("prod-us")
    return world


def send(world, subject, choices, *, by="platform", **more):
    kind = "workload" if "/" in subject else "pool" if subject else "cluster"
    body = {"kind": kind, "subject": subject, "choices": choices, "clusters": BOTH} | more
    return world.api(by).send("proposals/", **body)


def propose(world, subject, choices, **more):
    response = send(world, subject, choices, **more)
    assert response.status_code == 201, response.content
    return response.json()["results"]


def sign(world, by, decisions, **more):
    seen = [{"id": it["id"], "digest": it["digest"]} for it in decisions]
    return world.api(by).send("signoffs/", decisions=seen, **more)


def titles(kind):
    return list(Notice.objects.filter(kind=kind).values_list("title", flat=True))


def test_each_cluster_gets_its_own_revision_digest_and_facts(fleet):
    fleet.propose("search", TERMINATE_FIRST)
    eu, us = propose(
        fleet,
        "search",
        TERMINATE_FIRST,
        facts={"hourly_cost": 2, "relaunch_minutes": 5},
        facts_by_cluster={"prod-us": {"hourly_cost": 3}},
    )
    assert [(it["cluster"], it["revision"]) for it in (eu, us)] == [("prod-eu", 2), ("prod-us", 1)]
    assert eu["facts"] == {"hourly_cost": 2, "relaunch_minutes": 5}
    assert us["facts"] == {"hourly_cost": 3, "relaunch_minutes": 5}
    assert eu["digest"] != us["digest"]
    assert fleet.api("auditor").read(f"proposals/{us['proposal']}/")["results"] == [eu, us]


def test_a_signer_is_told_once_and_signs_every_cluster_in_one_action(fleet):
    made = propose(fleet, "search", TERMINATE_FIRST)
    assert titles("your-turn") == ["Please review search in prod-eu and prod-us"]

    assert sign(fleet, "storefront", made, accept_outages="all").status_code == 201
    signed = sign(fleet, "capacity", made).json()

    assert [it["state"] for it in signed] == ["approved", "approved"]
    assert titles("approved") == ["The decision on search in prod-eu and prod-us is approved"]
    assert StandingAcceptance.objects.count() == 2
    shown = {it.cluster: it.after["shown"] for it in fleet.events("signoff.approved")}
    assert shown == {it["cluster"]: it["statement"] for it in made}
    assert not mismatches([it["id"] for it in made])


def test_a_team_is_reminded_once_for_all_clusters(fleet):
    made = propose(fleet, "search", TERMINATE_FIRST)
    sign(fleet, "capacity", made)
    Decision.objects.update(proposed_at=timezone.now() - timedelta(days=4))
    send_reminders()
    sign(fleet, "storefront", made[:1])
    send_reminders()
    assert titles("reminder") == ["Still waiting for storefront: search in prod-eu and prod-us"]


def test_a_cluster_whose_facts_moved_is_named_and_nothing_is_signed(fleet):
    made = propose(fleet, "search", TERMINATE_FIRST)
    fleet.upload(Dump().with_budgets("search", {"nodes": "2"}), cluster=fleet.named("prod-us"))

    refused = sign(fleet, "capacity", made)

    assert refused.status_code == 409
    assert refused.json()["detail"].startswith("prod-us, revision 1 for the pool search: The facts")
    assert not fleet.events("signoff.approved")
    assert sign(fleet, "capacity", made[:1]).status_code == 201


def test_two_proposals_that_can_cause_outages_are_not_signed_together(fleet):
    first = propose(fleet, "search", TERMINATE_FIRST, clusters=["prod-eu"])
    second = propose(fleet, "search", TERMINATE_FIRST, clusters=["prod-us"])
    assert sign(fleet, "capacity", first + second).status_code == 400
    assert not fleet.events("signoff.approved")


@pytest.mark.parametrize(
    ("subject", "choices", "by"),
    [
        ("web", ONE, "platform"),
        ("", REPAIR_ON, "platform"),
        (MAILER, {"protection": "add-replica"}, "storefront"),
    ],
)
def test_a_proposer_who_holds_the_seat_proposes_and_signs(fleet, subject, choices, by):
    made = propose(fleet, subject, choices, by=by, sign=True, clusters=[], waves=["production"])
    assert [(it["cluster"], it["state"]) for it in made] == [(it, "approved") for it in BOTH]
    assert not titles("your-turn")


def test_a_proposer_signs_only_their_own_seats(fleet):
    assert send(fleet, "search", TERMINATE_FIRST, sign=True).json()["signed"] == []
    assert send(fleet, "search", TERMINATE_FIRST, by="capacity", sign=True).json()["signed"]
    assert {it.after["team"] for it in fleet.events("signoff.approved")} == {"capacity"}
    assert Notice.objects.filter(kind="your-turn").latest("pk").teams == ["storefront"]


def test_a_token_that_may_only_propose_cannot_sign_that_way(fleet):
    user = fleet.actors["platform"].user
    api = Api(issue_token(actor=OPERATOR, user=user, name="ci", scopes=["propose"]))
    body = {"kind": "pool", "subject": "web", "choices": ONE, "clusters": BOTH}
    assert api.send("proposals/", **body, sign=True).status_code == 403
    assert api.send("recommended-decisions/", clusters=BOTH, sign=True).status_code == 403
    assert not Decision.objects.exists()
    assert api.send("proposals/", **body).status_code == 201


def test_one_fault_means_that_nothing_is_proposed(fleet):
    faults = [
        ({"facts_by_cluster": {"prod-us": {"hourly_cost": -1}}}, 400, "prod-us: hourly_cost"),
        ({"facts_by_cluster": {"prod-uk": {}}}, 400, "facts for prod-uk"),
        ({"clusters": ["prod-eu", "nowhere"]}, 404, "no cluster named nowhere"),
        ({"clusters": []}, 400, "at least one cluster"),
        ({"waves": ["later"]}, 404, "no wave named later"),
        ({"kind": "cluster"}, 400, "has no subject"),
        ({"by": "outsider"}, 403, "prod-eu; prod-us: Only this pool's owners"),
        ({"accept_outages": "all"}, 400, "set `sign`"),
        ({"review_by": "2001-01-01"}, 400, "review date"),
        ({"sign": True, "team": "storefront", "by": "capacity"}, 403, "not in the team storefront"),
    ]
    for fault, status, words in faults:
        response = send(fleet, "search", TERMINATE_FIRST, **fault)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), fault
    assert not Proposal.objects.exists()
    assert not titles("your-turn")


def test_listed_outages_are_accepted_in_each_cluster(fleet):
    made = propose(fleet, "vision-gpu", TERMINATE_FIRST, facts={"reservation_exclusive": False})
    sign(fleet, "storefront", made, accept_outages="listed")
    accepted = Decision.objects.filter(subject=PHOTO_SEARCH, state="approved")
    assert sorted(it.cluster.name for it in accepted) == BOTH


def test_every_elastic_pool_of_the_fleet_is_proposed_and_signed_in_one_action(fleet):
    three = Dump().with_budgets("builds", {"nodes": "3", "reasons": ["Unhealthy"]})
    fleet.upload(three, cluster=fleet.named("prod-us"))
    made = fleet.api("platform").send("recommended-decisions/", clusters=BOTH, sign=True).json()
    assert [it["state"] for it in made["results"]] == ["approved"] * 4
    together = {}
    for it in made["results"]:
        together.setdefault(it["proposal"], []).append(it["choices"]["unhealthy_budget"])
    assert sorted(together.values()) == [["1"], ["1", "1"], ["3"]]
