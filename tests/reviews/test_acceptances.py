"""An owner answers for their one-replica services while signing the pool."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.notifications.models import Notice
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision, StandingAcceptance
from apps.reviews.selectors import recorded, today
from apps.reviews.services.acceptances import withdraw_standing
from apps.reviews.services.signatures import withdraw_signature
from poolwarden.record.decisions import decode_record
from poolwarden.rollout.handover.documents import decision_lines
from tests.support.driver import BRANCH
from tests.support.dumps import HOLD, MAILER, ONE, TERMINATE_FIRST, Dump
from tests.support.speed.copies import copied

FIRST, SECOND = "guest/Deployment/first", "guest/Deployment/second"
ACCEPT = {"protection": "accept-outage"}


def running(*names, team="elsewhere", dump=None):
    """With terminate-first live, and these one-replica services on search."""
    dump = dump or Dump().with_karpenter(nodeRepair=True, terminateFirstRepair=True)
    dump.with_budgets("vision-gpu", {"nodes": "0", "reasons": ["Unhealthy"]})
    for name in names:
        dump.with_app("guest", name, "search", team=team)
    return dump


@pytest.fixture
@copied
def proposal(world):
    """Only the team elsewhere, which runs one service there, has yet to sign."""
    world.upload(running("first"))
    world.approve("vision-gpu", HOLD)
    decision = world.propose("search", TERMINATE_FIRST)
    world.sign(decision, "capacity")
    decision = world.sign(decision, "storefront")
    Notice.objects.all().delete()
    return decision


@pytest.fixture
def standing(world, proposal):
    decision = world.sign(proposal, "outsider", accept_outages="all")
    Notice.objects.all().delete()
    return decision


def post(world, decision, by="outsider", **fields):
    form = {"digest": decision.digest, **fields}
    return world.browser(by).post(decision.get_absolute_url(), form, follow=True)


def answers():
    return {it.subject: it for it in Decision.objects.filter(kind="workload", state="approved")}


def told():
    return [(it.kind, it.teams) for it in Notice.objects.all()]


def exceptions(world, **query):
    report = world.api("auditor").read("clusters/prod-eu/evidence/", **query)
    return {it["kind"]: it["detail"] for it in report["exceptions"]}


def test_one_visit_signs_the_pool_and_accepts_what_is_listed(world, proposal):
    page = world.browser("outsider").get(proposal.get_absolute_url()).text
    listed = re.findall(r'name="listed" value="(.*?)"', page)
    assert listed == [FIRST]
    post(world, proposal, verdict="approve", accept_outages="listed", listed=listed)
    assert world.gate().on
    answer = answers()[FIRST]
    assert (answer.choices, answer.review_by) == (ACCEPT, proposal.review_by)
    assert answer.signoffs.get().signer.username == "outsider"
    assert [kind for kind, _ in told()] == ["approved"]
    assert mismatches([proposal.pk, answer.pk]) == []

    world.upload(running("first", "second"))
    [follow_up] = world.api("outsider").read("inbox/")["results"]
    assert not world.gate().on
    inbox = world.browser("outsider").get("/").text
    assert f"{SECOND} now runs here" in inbox
    assert "Answer by" in inbox
    assert SECOND in Notice.objects.filter(kind="your-turn").get().body
    body = {"digest": follow_up["digest"], "verdict": "approve", "accept_outages": "listed"}
    world.api("outsider").send(f"decisions/{follow_up['id']}/signoffs/", **body)
    assert world.gate().on
    assert (answers()[FIRST], answers()[SECOND].number) == (answer, 1)


def test_signing_alone_accepts_nothing_and_the_team_can_answer_later(world, proposal):
    page = post(world, proposal, verdict="approve")
    assert (answers(), world.gate().on) == ({}, False)
    assert ("your-turn", ["elsewhere"]) in told()
    assert page.context["later_question"].is_open
    assert post(world, proposal, action="accept").status_code == 400
    post(world, proposal, action="accept", accept_outages="listed", listed=FIRST)
    assert world.gate().on


def test_an_acceptance_from_a_second_tab_is_kept_and_given_once(world, proposal):
    post(world, proposal, verdict="approve")
    for _ in range(2):
        post(world, proposal, verdict="approve", accept_outages="all")
    assert (world.gate().on, len(world.events("acceptance.given"))) == (True, 1)


def test_nobody_accepts_for_another_team(world):
    world.upload(running("first"))
    decision = world.propose("search", TERMINATE_FIRST)
    world.approve("vision-gpu", HOLD)
    post(world, decision, "capacity", verdict="approve", accept_outages="listed", listed=FIRST)
    world.sign(decision, "storefront", accept_outages="all")
    assert world.sign(decision, "outsider").is_in_force
    assert (answers(), [it.workload for it in world.gate().blockers]) == ({}, [FIRST])


@pytest.mark.parametrize(
    ("choices", "is_signed"),
    [({"protection": "add-replica"}, True), (ACCEPT | {"failover_seconds": 5}, False)],
)
def test_another_answer_is_neither_undone_nor_signed_in_passing(
    world, proposal, choices, is_signed
):
    other = world.propose(FIRST, choices)
    other = world.sign(other, "outsider") if is_signed else other
    world.sign(proposal, "outsider", accept_outages="listed")
    assert [(it.pk, it.state) for it in Decision.objects.filter(subject=FIRST)] == [
        (other.pk, other.state)
    ]


def test_a_service_that_the_page_did_not_offer_is_not_accepted(world, proposal):
    replica = world.propose(FIRST, {"protection": "add-replica"})
    assert 'name="listed"' not in world.browser("outsider").get(proposal.get_absolute_url()).text
    world.sign(replica, "outsider", verdict="reject", comment="No room.")
    post(world, proposal, verdict="approve", accept_outages="listed")
    assert answers() == {}


def test_an_acceptance_that_would_lapse_first_is_renewed_with_the_pool(world, proposal):
    soon = today() + timedelta(days=9)
    world.sign(world.propose(FIRST, ACCEPT, {"startup_minutes": 7}, review_by=soon), "outsider")
    world.sign(proposal, "outsider", accept_outages="listed")
    renewed = answers()[FIRST]
    assert (renewed.review_by, renewed.facts) == (proposal.review_by, {"startup_minutes": 7})


def test_a_refused_answer_signs_nothing(world, proposal):
    api, workload = world.api("outsider"), world.propose(FIRST, ACCEPT)
    for decision, more in (
        (proposal, {"verdict": "approve", "accept_outages": "everything"}),
        (proposal, {"verdict": "reject", "comment": "No.", "accept_outages": "all"}),
        (workload, {"verdict": "approve", "accept_outages": "all"}),
    ):
        reply = api.send(f"decisions/{decision.pk}/signoffs/", digest=decision.digest, **more)
        assert (reply.status_code, reply.json()["field"]) == (400, "accept_outages")
    unsigned = {"digest": proposal.digest, "accept_outages": "all"}
    assert api.send(f"decisions/{proposal.pk}/acceptances/", **unsigned).status_code == 409
    assert len(api.read("inbox/")["results"]) == 2

    post(world, proposal, verdict="reject", comment="No.", accept_outages="all")
    assert (world.reread(proposal).state, StandingAcceptance.objects.count()) == ("rejected", 0)


def test_signing_several_pools_answers_for_the_signers_services(world):
    world.upload(Dump().with_app("ops", "cron", "web", team="platform"))
    decision = world.propose("web", ONE)
    seen = [{"id": decision.pk, "digest": decision.digest}]
    reply = world.api("platform").send("signoffs/", decisions=seen, accept_outages="listed")
    assert reply.status_code == 201
    assert MAILER in decision.basis.single_replicas
    assert list(answers()) == ["ops/Deployment/cron"]


def test_a_standing_acceptance_covers_each_new_service_and_says_so_once(world, standing):
    for _ in range(2):
        world.upload(running("first", "second"))
    assert (world.reread(standing).is_in_force, world.gate().on) == (True, True)
    assert told() == [("acceptance", ["elsewhere"])]
    assert SECOND in Notice.objects.get().title
    assert [it.after["services"] for it in world.events("acceptance.covered")] == [[SECOND]]
    browser = world.browser("outsider")
    assert "Yours to decide" not in browser.get("/").text
    assert (
        "covers its outage on search" in browser.get(f"/clusters/prod-eu/workloads/{SECOND}/").text
    )

    world.upload(running("third", team="storefront", dump=running("first", "second")))
    assert not world.gate().on
    assert world.api("outsider").read("inbox/")["results"] == []


def test_it_is_spelled_out_on_the_page_and_in_the_history_record_and_evidence(world, proposal):
    page = world.browser("outsider").get(proposal.get_absolute_url()).text
    before = timezone.now().isoformat()
    post(world, proposal, verdict="approve", accept_outages="all")
    [event] = world.events("acceptance.given")
    [statement] = event.after["shown"]
    assert statement in page
    assert f"{proposal.review_by:%B %Y}" in statement
    assert statement in world.browser("auditor").get(proposal.get_absolute_url()).text
    [in_record] = recorded([world.reread(proposal)])
    assert [(it.team, it.given_by) for it in in_record.standing_acceptances] == [
        ("elsewhere", "outsider")
    ]
    assert statement in "\n".join(decision_lines(in_record))
    assert FIRST in exceptions(world)["standing-acceptance"]
    assert "standing-acceptance" not in exceptions(world, at=before)


def test_it_is_carried_with_its_signature(world, standing):
    world.upload(running("third", team="storefront", dump=running("first")))
    follow_up = world.sign(standing.follow_ups.get(), "storefront", accept_outages="listed")
    world.upload(running("third", team="storefront", dump=running("first", "second")))
    assert world.gate().on
    assert SECOND in exceptions(world)["standing-acceptance"]
    assert "Yours to decide" not in world.browser("outsider").get("/").text
    withdraw_standing(actor=world.actors["outsider"], decision=follow_up, reason="Enough.")
    assert world.gate().lacks_consent
    assert mismatches([standing.pk, follow_up.pk]) == []


@pytest.mark.parametrize("now_running", ["first", "second"])
def test_withdrawing_it_ends_the_consent_at_once(world, standing, now_running):
    world.upload(running(now_running))
    assert post(world, standing, "storefront", action="unaccept", reason="No.").status_code == 409
    assert post(world, standing, action="unaccept", reason=" ").status_code == 400
    assert world.gate().on
    post(world, standing, action="unaccept", reason="We have customers now.")
    assert world.gate().lacks_consent
    assert exceptions(world).keys() >= {"gate-without-consent"}
    assert "standing-acceptance" not in exceptions(world)

    post(world, standing, action="accept", accept_outages="all")
    assert world.gate().on
    assert "history-mismatch" not in exceptions(world)


def test_it_ends_with_its_revision(world, standing):
    renewal = world.propose("search", TERMINATE_FIRST)
    page = world.browser("outsider").get(renewal.get_absolute_url()).text
    assert "standing acceptance ends when this revision is approved" in page
    for person in ("capacity", "storefront", "outsider"):
        world.sign(renewal, person)
    assert [it.workload for it in world.gate().blockers] == [FIRST]
    assert "standing-acceptance" not in exceptions(world)


def test_it_goes_with_a_withdrawn_signature_and_does_not_come_back_with_the_next(world, proposal):
    withdraw_signature(actor=world.actors["capacity"], decision=proposal, reason="Wait.")
    world.sign(proposal, "outsider", accept_outages="all")
    withdraw_signature(actor=world.actors["outsider"], decision=proposal, reason="Too much.")
    world.sign(proposal, "outsider")
    assert world.sign(proposal, "capacity").is_in_force
    assert not world.gate().on
    assert exceptions(world).keys().isdisjoint({"standing-acceptance", "history-mismatch"})


def test_one_that_the_history_does_not_bear_out_is_reported(world, standing):
    actor = world.actors["outsider"]
    withdraw_standing(actor=actor, decision=standing, reason="Enough.")
    StandingAcceptance.objects.update(withdrawn_at=None)
    signoff = standing.signoffs.get(team="storefront")
    StandingAcceptance.objects.create(signoff=signoff, given_by=actor.user)
    assert sorted(it.detail.split()[-1] for it in mismatches([standing.pk])) == [
        "elsewhere.",
        "storefront.",
    ]


def test_an_export_counts_it_as_consent_and_puts_it_in_the_record(world):
    assert world.remote.branches() == ["main"]
    world.upload(Dump().with_app("guest", "first", "search", team="elsewhere"))
    world.approve_everything(search=None)
    decision = world.propose("search", TERMINATE_FIRST)
    for person in ("capacity", "storefront"):
        world.sign(decision, person)
    world.sign(decision, "outsider", accept_outages="all")
    world.export()
    record = decode_record(world.remote.read(BRANCH, ".poolwarden/prod-eu/record.json"))
    assert record.gates["terminateFirstRepair"]
    assert [
        (it.revision.subject, given.team)
        for it in record.decisions
        for given in it.standing_acceptances
    ] == [("search", "elsewhere")]


def test_the_deadline_is_shown_until_the_new_service_has_its_answer(world, proposal):
    world.sign(proposal, "outsider", accept_outages="listed")
    world.upload(running("first", "second"))
    follow_up, browser = proposal.follow_ups.get(), world.browser("outsider")
    paths = ("/", follow_up.get_absolute_url())

    def shown():
        return [browser.get(path).text.count("Answer by") for path in paths]

    assert shown() == [1, 1]
    assert "Repair before" not in browser.get(paths[1]).text
    world.sign(follow_up, "outsider")
    assert shown() == [1, 1]
    world.sign(world.propose(SECOND, ACCEPT), "outsider")
    assert shown() == [0, 0]
