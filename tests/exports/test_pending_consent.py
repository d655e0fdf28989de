"""A live gate stays on while newcomers have time to answer, and no longer."""

import copy
from datetime import datetime, timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from apps.notifications.models import Notice
from apps.reviews.models import Decision
from apps.reviews.services.reassessment import expire_due
from apps.reviews.services.signatures import withdraw_signature
from poolwarden.record.decisions import decode_record
from poolwarden.verify.drift import verify
from tests.exports.helpers import RECORD, WEB, edited, exported, gates_on, notices, squash, sweep
from tests.reviews.test_acceptances import ACCEPT, running
from tests.support.driver import BRANCH
from tests.support.dumps import HOLD, TERMINATE_FIRST, Dump
from tests.support.speed.copies import copied

GATE = "terminateFirstRepair"
GUEST = "guest/Deployment/guest"


def with_guest(dump):
    return dump.with_app("guest", "guest", "search", team="elsewhere")


@pytest.fixture
@copied
def live(world):
    """The cluster, with every decision merged and applied."""
    world.approve_everything()
    remote = world.remote
    exported(world)
    files = {path: remote.read(BRANCH, path) for path in remote.changed(BRANCH)}
    squash(remote, BRANCH)
    dump = Dump().with_applied(files)
    world.upload(dump)
    assert GATE in gates_on(remote, "main")
    return dump


def on_consent(world):
    findings = world.api("auditor").read("clusters/prod-eu/")["findings"]
    return [(it["severity"], it["code"]) for it in findings if "consent" in it["code"]]


def exceptions(world, **query):
    report = world.api("auditor").read("clusters/prod-eu/evidence/", **query)
    return [it["kind"] for it in report["exceptions"] if "consent" in it["kind"]]


def remarks(world, dump, *, days=0):
    record = decode_record(world.remote.read(BRANCH, RECORD))
    today = timezone.now().date() + timedelta(days=days)
    found = verify(dump.snapshot(), record, today=today)
    return [(it.level, it.message) for it in found if it.subject == "search"]


def test_the_gate_stays_on_while_a_newcomer_answers(world, live):
    world.upload(with_guest(live))
    waiting_at = timezone.now().isoformat()
    assert on_consent(world) == [("warning", "consent-pending")]
    assert (exceptions(world), notices("gate-without-consent")) == (["consent-pending"], [])
    page = world.browser("auditor").get("/clusters/prod-eu/").text
    assert ("a newcomer has not answered" in page, "elsewhere must now sign" in page) == (
        True,
        True,
    )
    exported(world)
    assert GATE in gates_on(world.remote, BRANCH)
    assert [level for level, _ in remarks(world, live)] == ["warning"]
    assert "error" in dict(remarks(world, live, days=4))

    follow_up = world.sign(Decision.objects.get(state="in-review"), "outsider")
    assert on_consent(world) == [("warning", "consent-pending")]
    world.sign(world.propose(GUEST, {"protection": "accept-outage"}), "outsider")
    assert (on_consent(world), world.gate().on) == ([], True)
    assert exceptions(world, at=waiting_at) == ["consent-pending"]
    exported(world)
    found = remarks(world, live)
    assert [level for level, _ in found] == ["carried", "carried"]
    assert "capacity signed for capacity" in found[0][1]
    assert follow_up.follows.digest[:12] in found[0][1]


@pytest.mark.parametrize("answer", ["none", "refusal"])
def test_silence_or_a_refusal_closes_it(world, live, settings, answer):
    world.upload(with_guest(live))
    if answer == "refusal":
        follow_up = Decision.objects.get(state="in-review")
        world.sign(follow_up, "outsider", verdict="reject", comment="Not for us.")
    else:
        settings.CONSENT_PENDING_FOR = timedelta(0)
        expire_due()
    assert on_consent(world) == [("error", "gate-without-consent")]
    assert len(notices("gate-without-consent")) == 1
    exported(world)
    assert GATE not in gates_on(world.remote, BRANCH)


def test_an_open_branch_is_rebuilt_with_the_gate_left_on(world, live):
    world.approve("web", {"unhealthy_budget": "2"})
    exported(world)
    world.upload(with_guest(live))
    assert [job.state for job in sweep()] == ["succeeded"]
    assert (edited(world.remote, BRANCH), GATE in gates_on(world.remote, BRANCH)) == ([WEB], True)
    assert [level for level, _ in remarks(world, live)] == ["warning"]


def test_a_gate_that_is_not_live_gets_no_time(world, all_approved):
    world.upload(with_guest(Dump()))
    remote = world.remote
    exported(world)
    assert (on_consent(world), GATE in gates_on(remote, BRANCH)) == ([], False)


def wait(days):
    """As if all that has happened to decisions had happened so much earlier."""
    times, shift = ("proposed_at", "state_at", "newcomers_asked_at"), timedelta(days=days)
    Decision.objects.update(**{it: F(it) - shift for it in times})
    for decision in Decision.objects.all():
        for key, at in decision.services_asked_at.items():
            decision.services_asked_at[key] = (datetime.fromisoformat(at) - shift).isoformat()
        decision.save()
    expire_due()


def test_a_job_that_comes_and_goes_gets_three_days_in_all(world):
    world.upload(running())
    world.approve("vision-gpu", HOLD)
    world.approve("search", TERMINATE_FIRST)

    def run(name, team, days):
        world.upload(running().with_job("batch", name, "search", team=team))
        wait(days)
        is_pending = world.gate().pending_until is not None
        world.upload(running())
        wait(5)
        assert world.gate().on
        return is_pending

    assert [run(f"train-{it}", "elsewhere", 1.1) for it in range(3)] == [True, True, False]
    assert run("other", "research", 1.1)


@pytest.mark.parametrize("refusal", ["withdraws", "rejects, and is asked again"])
def test_a_newcomers_refusal_of_its_outage_ends_the_wait(world, refusal):
    world.upload(running())
    world.approve("vision-gpu", HOLD)
    signed = world.approve("search", TERMINATE_FIRST)
    world.upload(running("guest"))
    world.sign(signed.follow_ups.get(), "outsider")
    answer = world.propose(GUEST, ACCEPT)
    assert world.gate().pending_until
    if refusal == "withdraws":
        world.sign(answer, "outsider")
        withdraw_signature(actor=world.actors["outsider"], decision=answer, reason="No.")
    else:
        world.sign(answer, "outsider", verdict="reject", comment="No.")
        world.propose(GUEST, ACCEPT)
    assert world.gate().lacks_consent


@pytest.mark.parametrize("was_exported", [False, True])
def test_the_platform_team_hears_that_the_record_still_waits(world, live, was_exported):
    world.upload(with_guest(Dump(copy.deepcopy(live.items))))
    if was_exported:
        exported(world)
        squash(world.remote, BRANCH)
    world.upload(live)
    told = Notice.objects.filter(title="Please export prod-eu again")
    assert [it.platform for it in told] == [True] * was_exported
    if was_exported:
        assert "error" in dict(remarks(world, live, days=4))
        exported(world)
        assert remarks(world, live, days=4) == []


@pytest.mark.parametrize("second", ["waits", "signs", "leaves"])
def test_a_second_newcomer_neither_ends_nor_extends_the_time_of_the_first(world, second):
    world.upload(running())
    world.approve("vision-gpu", HOLD)
    signed = world.approve("search", TERMINATE_FIRST)
    world.upload(running("guest"))
    first = world.sign(signed.follow_ups.get(), "outsider")
    wait(2)
    world.upload(running("guest").with_job("batch", "train", "search", team="platform"))
    if second == "signs":
        world.sign(first.follow_ups.get(), "platform")
    elif second == "leaves":
        world.upload(running("guest"))
    assert world.gate().pending_until
    wait(1.1)
    assert world.gate().lacks_consent
