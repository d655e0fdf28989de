from datetime import timedelta

import pytest
from celery import current_app
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.audit import signing
from apps.audit.models import Event
from apps.history import verifying
from apps.history.models import Verification
from apps.jobs import services as jobs
from apps.notifications.models import Notice
from apps.reviews.models import Decision, Seat, Signoff
from apps.reviews.services.signatures import withdraw_signature
from tests.access.scenario import undone
from tests.exports.helpers import gates_on, recorded, squash, sweep
from tests.support import dumps
from tests.support.driver import BRANCH, run_job
from tests.support.dumps import Dump
from tests.support.tampering import behind_the_triggers

FAILED = "The history failed its check"
DISAGREES = "does not agree with the history"
REPORT = "/clusters/prod-eu/evidence/"


def check(world):
    return run_job(verifying.request_verification(actor=world.actors["auditor"]))


def page(world, path):
    return world.browser("auditor").get(path).text


def alerts():
    return list(Notice.objects.filter(kind="history-check", platform=True))


def test_ordinary_work_passes(world, all_approved):
    withdrawn = world.approve("web", {"unhealthy_budget": "2"})
    withdraw_signature(actor=world.actors["platform"], decision=withdrawn, reason="Not yet.")
    world.sign(world.propose("builds", dumps.HOLD), "platform", verdict="reject", comment="No.")
    world.sign(world.propose("search", dumps.WAIT), "capacity", comment="Grüße\r\nand thanks")
    world.upload(Dump().with_app("shop", "newcomer", "search", team="elsewhere"))
    assert world.events("decision.facts-changed")
    assert "Not checked yet" in page(world, REPORT)
    signed = signing.checkpoint()

    verdict = check(world)
    assert (verdict.problems, verdict.passed, alerts()) == ([], True, [])
    assert (verdict.signed_to, verdict.head_sequence) == (signed.sequence, signed.sequence + 1)
    for path in ("/history/verify/", "/history/1/", REPORT):
        assert "No alteration found" in page(world, path)
    assert "This event came after it" in page(world, f"/history/{audit.head().sequence}/")


def test_an_altered_event_is_named_wherever_it_is_shown(world):
    decision = world.approve("web", dumps.ONE)
    event = world.events("signoff.approved")[0]
    behind_the_triggers(f"UPDATE audit_event SET actor = 'other' WHERE sequence = {event.pk}")
    assert "does not match its hash" in page(world, event.get_absolute_url())
    assert DISAGREES in page(world, decision.get_absolute_url())

    assert check(world).first_bad_event == event.sequence
    for path in ("/history/", event.get_absolute_url(), "/clusters/prod-eu/as-of/", REPORT):
        assert FAILED in page(world, path)
    assert f"Event {event.sequence} was altered" in page(world, "/history/verify/")
    entries = world.browser("auditor").get("/history/").context["entries"]
    assert min(it.event.sequence for it in entries if it.distrusted) == event.sequence
    assert "Not trusted" not in page(world, f"/history/{event.sequence - 1}/")
    found = world.api("auditor").read("clusters/prod-eu/evidence/")["verification"]
    assert (found["passed"], found["first_bad_event"]) == (False, event.sequence)

    check(world)
    assert {it.body.partition(":")[0] for it in alerts()} == {f"Event {event.pk} was altered"}


def test_an_event_altered_beyond_reading_is_found_and_breaks_no_page(world):
    world.approve("web", dumps.ONE)
    event = world.events("decision.proposed")[0]
    behind_the_triggers(f"UPDATE audit_event SET after = '[1]' WHERE sequence = {event.pk}")
    assert check(world).first_bad_event == event.sequence
    browser = world.browser("auditor")
    assert [browser.get(it).status_code for it in ("/history/", REPORT)] == [200, 409]


def test_events_that_an_earlier_check_saw_cannot_be_cut_off(bare_world):
    seen = check(bare_world).head_sequence
    behind_the_triggers(f"DELETE FROM audit_event WHERE sequence >= {seen - 1}")
    assert "the check of" in check(bare_world).chain_fault
    assert not check(bare_world).passed


def delete_a_signature(decision):
    Seat.objects.filter(team="capacity").update(signoff=None)
    Signoff.objects.filter(team="capacity").delete()


def swap_the_signatures(decision):
    signoff = Signoff.objects.get(team="capacity")
    Seat.objects.filter(team="capacity").update(signoff=None)
    Seat.objects.filter(team="storefront").update(signoff=signoff)


ALTERED_ROWS = {
    "a signer's name": lambda it: User.objects.filter(username="capacity").update(username="x"),
    "who signed": lambda it: it.signoffs.update(signer=it.proposed_by),
    "a comment": lambda it: it.signoffs.update(comment="Gladly."),
    "a date": lambda it: it.signoffs.update(at=timezone.now() - timedelta(days=2)),
    "a signature, deleted": delete_a_signature,
    "a signature, moved": swap_the_signatures,
    "a seat, deleted": lambda it: it.seats.filter(team="capacity").delete(),
    "the rationale": lambda it: Decision.objects.update(rationale="Another."),
    "the state": lambda it: Decision.objects.update(state="withdrawn"),
    "the proposer": lambda it: Decision.objects.update(proposed_by=it.signoffs.first().signer),
}


def test_an_altered_row_shows_at_once_and_fails_the_check(world):
    decision = world.approve("search", dumps.TERMINATE_FIRST)
    assert DISAGREES not in page(world, decision.get_absolute_url())
    for what, alter in ALTERED_ROWS.items():
        with undone():
            alter(decision)
            assert DISAGREES in page(world, decision.get_absolute_url()), what
            assert world.api("auditor").read(f"decisions/{decision.pk}/")["history_mismatches"]
            report = world.api("auditor").read("clusters/prod-eu/evidence/")
            assert "history-mismatch" in [it["kind"] for it in report["exceptions"]], what
            verdict = check(world)
            assert (verdict.passed, verdict.first_bad_event, len(alerts())) == (False, None, 1), (
                what
            )


def test_a_failure_shows_in_the_inbox_and_beside_a_pools_signers(world):
    world.approve("web", dumps.ONE).signoffs.update(comment="Gladly.")
    paths = ("/", "/clusters/prod-eu/pools/web/")
    assert [FAILED in page(world, it) for it in paths] == [False, False]
    check(world)
    assert [FAILED in page(world, it) for it in paths] == [True, True]


def test_a_withdrawn_signature_cannot_be_put_back(world):
    decision = world.propose("search", dumps.TERMINATE_FIRST)
    world.sign(decision, "capacity")
    withdraw_signature(actor=world.actors["capacity"], decision=decision, reason="Not yet.")
    with undone():
        decision.seats.filter(team="capacity").update(signoff=Signoff.objects.get())
        assert "withdrew" in check(world).problems[0]
    world.sign(decision, "capacity")
    assert check(world).passed


def test_an_altered_decision_is_not_exported_until_it_is_signed_again(world):
    decision = world.approve("web", dumps.ONE)
    decision.signoffs.update(signer=User.objects.get(username="auditor"))
    refused = world.export(preview=True)
    assert "does not agree with the history" in refused.job.error
    assert not refused.bundle
    world.approve("web", dumps.ONE)
    assert world.export(preview=True).bundle


def test_an_altered_decision_does_not_keep_a_gate_open(world, all_approved):
    remote = world.remote
    world.export()
    squash(remote, BRANCH)
    assert "terminateFirstRepair" in gates_on(world.remote, "main")
    withdraw_signature(
        actor=world.actors["storefront"], decision=all_approved["search"], reason="No."
    )
    world.approve("builds", {"unhealthy_budget": "2"})
    all_approved["web"].signoffs.update(comment="Gladly.")

    export = world.export()
    remote.commit({"README.md": "The base moves, so the branch is judged again.\n"})
    assert [job.state for job in sweep()] == ["succeeded"]

    assert [it.subject for it in export.included] == ["terminateFirstRepair"]
    assert gates_on(remote, BRANCH) == ["nodeRepair"]
    assert "web" not in recorded(world.remote, BRANCH)
    assert DISAGREES in next(it for it in export.waiting if it.subject == "builds").waits_for[0]


def test_a_deleted_decision_fails_the_check(world):
    world.propose("web", dumps.ONE).delete()
    assert "that the portal no longer has" in check(world).problems[0]


def test_asking_twice_joins_the_check_under_way_and_shows_its_progress(bare_world, monkeypatch):
    browser = bare_world.browser("auditor")
    for _ in range(2):
        assert "Waiting for a worker" in browser.post("/history/verify/", follow=True).text
    shown, report_step = [], jobs.report_step

    def look(job, step):
        report_step(job, step)
        shown.append(step in browser.get("/history/verify/").text and step)

    monkeypatch.setattr(jobs, "report_step", look)
    monkeypatch.setattr(verifying, "EVENTS_PER_STEP", 5)
    total = Event.objects.count()
    assert run_job(Verification.objects.get()).passed
    assert shown[:2] == [f"Checking the events: {done} of {total}" for done in (0, 5)]


def test_a_check_that_cannot_finish_is_no_verdict(bare_world, monkeypatch):
    monkeypatch.setattr(verifying, "verify", lambda *args, **options: 1 / 0)
    check(bare_world)
    text = page(bare_world, "/history/verify/")
    assert ("could not finish" in text, "Not checked yet" in text) == (True, True)
    assert len(alerts()) == 1


@pytest.mark.parametrize(("hours", "checks"), [(23, 1), (25, 2)])
def test_the_schedule_checks_once_a_day(bare_world, settings, monkeypatch, hours, checks):
    task = current_app.tasks[settings.CELERY_BEAT_SCHEDULE["verify-history"]["task"]]
    task()
    run_job(Verification.objects.get())
    later = timezone.now() + timedelta(hours=hours)
    monkeypatch.setattr(timezone, "now", lambda: later)
    task()
    assert Verification.objects.count() == checks
