"""Only the team whose risk grew is asked, and a decision returns to force when the cause leaves."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.actors import SYSTEM
from apps.audit.models import Event
from apps.notifications.models import Notice
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision, Signoff
from apps.reviews.services.signatures import disown, withdraw_signature
from apps.reviews.signable import waiting_for
from tests.support.dumps import EXCLUSIVE, HOLD, PHOTO_SEARCH, TERMINATE_FIRST, Dump
from tests.support.speed.copies import copied

ACCEPT = {"protection": "accept-outage"}


def with_guest(dump=None, nodes=(0, 1)):
    return (dump or Dump()).with_app("guest", "guest", "search", nodes=nodes, team="elsewhere")


def asked(world):
    waiting = {name: list(waiting_for(actor)) for name, actor in world.actors.items()}
    return {name: decisions for name, decisions in waiting.items() if decisions}


def all_mismatches():
    return [it.detail for it in mismatches(list(Decision.objects.values_list("pk", flat=True)))]


@pytest.fixture
@copied
def signed(world):
    decision = world.approve("search", TERMINATE_FIRST)
    Notice.objects.all().delete()
    return decision


@pytest.fixture
@copied
def follow_up(world, signed):
    world.upload(with_guest())
    return signed.follow_ups.get()


def test_only_the_newcomer_is_asked_and_told(world, signed, follow_up):
    assert world.reread(signed).state == "stale"
    assert asked(world) == {"outsider": [follow_up]}
    assert world.sign(follow_up, "outsider").is_in_force
    told = Notice.objects.filter(title__contains="search")
    assert [(it.teams, it.user_ids, it.platform) for it in told] == [(["elsewhere"], [], False)]
    earlier = world.reread(signed)
    assert (earlier.state, earlier.digest) == ("superseded", signed.digest)
    assert all_mismatches() == []


def test_a_carried_signature_shows_its_own_date_and_digest(world, signed, follow_up):
    world.sign(follow_up, "outsider")
    api, given = world.api("auditor"), signed.signoffs.get(team="capacity")
    signers = {it["team"]: it for it in api.read(f"decisions/{follow_up.pk}/")["signers"]}
    assert [team for team, it in signers.items() if it["carried"]] == ["capacity", "storefront"]
    assert signers["capacity"]["signed_digest"] == signed.digest
    [event] = world.events("signoff.carried")
    assert (event.actor, event.after["signatures"][0]["at"]) == (SYSTEM.name, given.at.isoformat())
    [position] = api.read("clusters/prod-eu/evidence/")["in_force"]
    assert {it["team"]: (it["carried"], it["digest"]) for it in position["signatures"]} == {
        "capacity": (True, signed.digest),
        "storefront": (True, signed.digest),
        "elsewhere": (False, follow_up.digest),
    }
    for path in (follow_up.get_absolute_url(), "/clusters/prod-eu/evidence/"):
        page = world.browser("auditor").get(path).text
        assert ("Carried" in page, signed.digest[:12] in page) == (True, True)


def test_a_team_that_signed_is_asked_again_for_its_new_service_alone(world, signed):
    world.upload(Dump().with_app("shop", "suggest", "search"))
    assert list(asked(world)) == ["storefront"]


def test_other_budgets_still_ask_everyone(world, signed, follow_up):
    world.upload(with_guest().with_budgets("search", {"nodes": "3", "reasons": ["Unhealthy"]}))
    assert (asked(world), world.reread(follow_up).state) == ({}, "stale")
    assert Notice.objects.get(kind="stale").teams == ["capacity", "storefront"]


@pytest.mark.parametrize(
    "cause",
    [
        with_guest,
        lambda: Dump().with_budgets("search", {"nodes": "3", "reasons": ["Unhealthy"]}),
        lambda: Dump().without_pool("search"),
    ],
)
def test_it_is_in_force_again_when_the_cause_leaves(world, signed, cause):
    world.upload(cause())
    assert world.reread(signed).state == "stale"
    world.upload()
    assert (world.reread(signed).is_in_force, asked(world), all_mismatches()) == (True, {}, [])
    assert "in force again" in world.events("decision.approved")[-1].summary


def test_a_partial_read_does_not_show_that_the_cause_has_left(world, signed, follow_up):
    world.upload(Dump().without("Pod", "Deployment", "ReplicaSet"))
    assert asked(world) == {"outsider": [follow_up]}


@pytest.mark.parametrize(("days", "state"), [(29, "approved"), (31, "stale")])
def test_a_workload_that_vanishes_has_thirty_days_to_return(world, days, state):
    decision = world.approve(PHOTO_SEARCH, ACCEPT)
    world.upload(Dump().without_app("photo-search"))
    Decision.objects.update(absent_since=timezone.now() - timedelta(days=days))
    world.upload()
    assert world.reread(decision).state == state


@pytest.mark.parametrize("on_follow_up", [False, True])
def test_a_withdrawn_signature_is_neither_carried_nor_restored(
    world, signed, follow_up, on_follow_up
):
    decision = follow_up if on_follow_up else signed
    withdraw_signature(actor=world.actors["storefront"], decision=decision, reason="No.")
    world.upload(with_guest())
    assert world.sign(follow_up, "outsider").state == "in-review"
    world.upload()
    assert not Decision.objects.filter(state="approved").exists()
    assert all_mismatches() == []


def test_a_newcomer_who_refused_is_not_asked_again(world, signed, follow_up):
    world.sign(follow_up, "outsider", verdict="reject", comment="Not for us.")
    world.upload(with_guest())
    assert asked(world) == {}
    world.upload()
    assert world.reread(signed).is_in_force


def test_altered_rows_are_neither_carried_nor_restored(world, signed):
    signed.signoffs.update(comment="Gladly.")
    world.upload(with_guest())
    world.upload()
    assert [it.state for it in Decision.objects.all()] == ["stale"]


def test_a_proposal_marked_as_suspended_does_not_come_into_force(world):
    decision = world.propose("search", TERMINATE_FIRST)
    world.upload(Dump().without_pool("search"))
    Decision.objects.update(is_suspended=True)
    world.upload()
    assert world.reread(decision).state == "stale"
    assert "marked to return to force" in all_mismatches()[0]


def test_a_forged_carried_signature_is_noticed(world, signed, follow_up):
    forged = signed.signoffs.get(team="storefront").carry_to(follow_up)
    Signoff.objects.filter(pk=forged.pk).update(team="elsewhere")
    follow_up.seats.filter(team="elsewhere").update(signoff=forged)
    assert all_mismatches() == [
        "Revision 2 carries a signature for elsewhere that no event carries."
    ]


def test_a_newcomer_during_review_clears_no_other_signature(world):
    decision = world.sign(world.propose("search", TERMINATE_FIRST), "capacity")
    world.upload(Dump().with_app("shop", "suggest", "search"))
    assert world.sign(decision, "storefront").state == "approved"


def test_a_job_changes_no_digest_and_erases_no_not_ours(world):
    world.upload(Dump().with_job("ci", "build-1", "search", team="elsewhere"))
    decision = world.propose("search", HOLD)
    disown(actor=world.actors["outsider"], decision=decision, reason="It is the CI team's.")
    world.upload(Dump().with_job("ci", "build-2", "search", team="elsewhere"))
    assert world.reread(decision).digest == decision.digest
    assert not world.events("decision.facts-changed")
    world.upload()
    world.upload(Dump().with_job("ci", "build-3", "search", team="elsewhere"))
    seat = decision.seats.get(team="elsewhere")
    assert (seat.owns, seat.disowned) == (["ci/Job/build-3"], "It is the CI team's.")


@pytest.mark.parametrize(("hours", "is_on"), [(23, True), (25, False)])
def test_a_bare_pod_asks_nothing_on_its_first_day(world, hours, is_on, all_approved):
    created = timezone.now() - timedelta(hours=hours)
    world.upload(Dump().with_bare_pod("default", "debug", "vision-gpu", created=created))
    assert world.gate().on == is_on


@pytest.mark.parametrize(
    ("environment", "is_asked"), [("production", True), ("non-production", False)]
)
def test_one_replica_on_an_elastic_pool_matters_only_in_production(world, environment, is_asked):
    world.configure(environment=environment)
    world.approve("web", {"unhealthy_budget": "1", "terminate_first_drift": True})
    world.upload(Dump().with_app("shop", "suggest", "web"))
    assert bool(asked(world)) == is_asked


def churning(source, number, teams, arrivals):
    """One read of a pool that never keeps still."""
    dump = Dump()
    for team in teams:
        nodes = range(source.randint(2, 3))  # As an autoscaler moves it.
        dump.with_app(team, f"{team}-api", "vision-gpu", nodes=nodes, team=team)
    for team in source.sample(teams, 3):
        dump.with_job(team, f"ci-{number}-{team}", "vision-gpu", team=team)
    if source.random() < 0.4:
        dump.with_bare_pod("default", f"debug-{number}", "vision-gpu", created=timezone.now())
    if source.random() < 0.5:
        team = source.choice(teams)
        dump.with_app(f"pr-{number}", "preview", "vision-gpu", nodes=(0, 1), team=team)
    if number >= arrivals["research"] and number % 3 == 0:
        dump.with_job("research", f"train-{number}", "vision-gpu", team="research")
    if number >= arrivals["team-2"]:
        dump.with_app("team-2", "ranker", "vision-gpu", team="team-2")
    return dump


def test_sixty_imports_cost_one_signature_for_each_team_with_a_new_risk(world):
    source, teams = random.Random(14), [f"team-{it}" for it in range(7)]
    arrivals = {"research": 12, "team-2": 35}
    for team in (*teams, "research"):
        world.add_person(team, [team])
    world.upload(churning(source, 0, teams, arrivals))
    assert world.approve("vision-gpu", TERMINATE_FIRST, EXCLUSIVE).seats.count() == 9
    start = Event.objects.first().sequence

    for number in range(1, 61):
        assert world.upload(churning(source, number, teams, arrivals)).job.state == "succeeded"
        for decision in Decision.objects.filter(state="in-review"):
            for seat in decision.seats.filter(signoff=None):
                world.sign(decision, seat.team)
        assert Decision.objects.filter(state="approved").count() == 1

    signatures = Event.objects.filter(sequence__gt=start, action="signoff.approved")
    assert Counter(it.actor for it in signatures) == dict.fromkeys(arrivals, 1)
    assert all_mismatches() == []
