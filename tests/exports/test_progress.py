"""Every page says how far a change has really got, and names the same next step."""

import pytest

from apps.audit.models import Event
from apps.imports.from_git import request_import_from_git
from apps.reviews.models import ClusterSummary, Decision
from poolwarden.record.replay import FIELDS, replay
from tests.exports.helpers import VALUES, WEB, exported, gates_on, sweep, withdraw
from tests.imports.connected import live, live_page
from tests.rules.test_protected import NAME, draining, selecting
from tests.support import dumps
from tests.support.driver import BRANCH, run_job
from tests.support.dumps import Dump

REPAIR = {"nodes": "1", "reasons": ["Unhealthy"]}
OVERVIEW = "/clusters/prod-eu/"


def followed(world, subject):
    return next(it for it in live(world)["decisions"] if it["subject"] == subject)


def next_action(world, subject):
    return (followed(world, subject)["next_step"] or {}).get("action")


def stage_action(world, number):
    stages = world.api("auditor").read("clusters/prod-eu/")["stages"]
    return (stages[number]["next_step"] or {}).get("action")


def page(world, path):
    return world.browser("platform").get(path).text


def budgeted(**gates):
    return Dump().with_budgets("vision-gpu", REPAIR).with_karpenter(**gates)


def apply_main(world):
    paths = [f"prod-eu/nodepools/{it}.yaml" for it in ("web", "builds", "search", "vision-gpu")]
    world.upload(
        Dump().with_applied({it: world.remote.read("main", it) for it in [*paths, VALUES]})
    )


def test_a_consent_is_live_only_with_its_gates(world):
    world.upload(budgeted())
    decision = world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    shown = world.api("auditor").read(f"decisions/{decision.pk}/")
    assert (shown["delivery"], shown["partly_live"]) == ("not-exported", True)
    parts = followed(world, "vision-gpu")["parts"]
    assert [it["live"] for it in parts] == [True, False, False]
    assert "search has no decision yet." in parts[2]["next_step"]["reasons"]
    for path in (decision.get_absolute_url(), decision.subject_url, OVERVIEW, f"{OVERVIEW}live/"):
        text = page(world, path)
        assert ("Partly live" in text, "Seen live" in text) == (True, False), path
    assert "search has no decision yet." in page(world, decision.get_absolute_url())
    assert "Only partly seen live" in page(world, f"{OVERVIEW}evidence/")
    assert ClusterSummary.objects.get().live == 0

    world.upload(budgeted(nodeRepair=True, terminateFirstRepair=True))
    assert (world.reread(decision).is_live, next_action(world, "vision-gpu")) == (True, None)
    assert "Was seen live" in page(world, f"{OVERVIEW}evidence/")

    world.upload(budgeted(nodeRepair=True))
    assert (world.reread(decision).is_live, live(world)["drift"]) == (False, [])
    assert len(world.events("decision.partly-live")) == 2


@pytest.mark.parametrize("is_on", [False, True])
def test_an_earlier_releases_verdict_is_not_trusted_for_the_gates(world, is_on):
    world.upload(budgeted(nodeRepair=is_on, terminateFirstRepair=is_on))
    decision = world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    Decision.objects.update(partly_live=None)
    assert world.reread(decision).is_live == is_on

    events = list(Event.objects.filter(decision=decision.pk).order_by("sequence").values(*FIELDS))
    events[-1] |= {"action": "decision.seen-live", "after": None}
    [subject] = replay(events, at=events[-1]["at"])
    assert (subject.in_force.seen_live, subject.in_force.partly_live) == (False, True)


def test_a_budget_that_legacy_repair_ignores_is_not_live(world):
    decision = world.approve("web", dumps.ONE)
    for legacy in (False, True):
        dump = Dump().with_karpenter(nodeRepair=True, legacyNodeRepair=legacy)
        world.upload(dump.with_budgets("web", REPAIR))
        assert world.reread(decision).is_live != legacy


def test_a_setting_that_a_read_does_not_show_is_neither_live_nor_drift(world):
    world.upload(Dump().with_karpenter(nodeRepair=True))
    decision = world.approve("", dumps.REPAIR_ON)
    assert decision.is_live
    world.upload(Dump().without_app("karpenter"))
    assert (world.reread(decision).is_live, live(world)["drift"]) == (False, [])


def test_graceful_drain_is_not_live_in_a_namespace_that_its_webhook_leaves_out(world):
    decision = world.approve(dumps.MAILER, {"protection": "graceful-drain"})
    world.upload(draining(namespaceSelector=selecting(NAME, "NotIn", "shop")))
    assert not world.reread(decision).is_live
    assert "leaves out the namespace shop" in page(world, decision.subject_url)
    world.upload(draining())
    assert world.reread(decision).is_live


def test_the_next_step_follows_a_change_into_the_cluster(world, all_approved):
    def actions():
        return {next_action(world, "web"), next_action(world, "")} | {
            stage_action(world, number) for number in (2, 3, 4)
        }

    assert actions() == {"by-hand"}
    world.remote.branches()
    assert actions() == {"export"}
    exported(world)
    assert actions() == {"merge"}
    assert "Ready to export" not in page(world, OVERVIEW)
    world.remote.merge(BRANCH)
    sweep()
    assert actions() == {"apply"}
    assert "Ready to export" not in page(world, OVERVIEW)
    apply_main(world)
    assert actions() == {None}


def test_a_merged_freeze_is_not_offered_again_while_its_budget_waits(world):
    world.upload(Dump().with_karpenter("1.14.1").without("CustomResourceDefinition"))
    assert world.remote.branches() == ["main"]
    world.approve("web", dumps.ONE)
    assert stage_action(world, 1) == "export"

    world.remote.merge(exported(world).branch)
    sweep()
    assert (stage_action(world, 1), stage_action(world, 2)) == ("apply", "wait")


def test_what_cannot_be_exported_is_not_offered_for_export(world):
    world.remote.commit({WEB: world.remote.read("main", WEB).decode().replace("web", "other")})
    world.approve("web", dumps.ONE)
    world.approve("", dumps.REPAIR_ON)
    world.approve(dumps.MAILER, {"protection": "add-replica"})
    world.upload(Dump().with_app("shop", "receipt-mailer", "web", nodes=(0, 0)))
    world.export(preview=True)
    actions = [next_action(world, it) for it in ("web", "", dumps.MAILER)]
    assert actions == ["by-hand", "wait", "wait"]
    assert "Export it" not in live_page(world)


def test_a_rebuilt_export_shows_what_its_branch_holds_now(world, connected):
    web, builds = (world.approve(pool, dumps.ONE) for pool in ("web", "builds"))
    export = exported(world)
    path, api = export.get_absolute_url(), world.api("auditor")
    assert WEB in page(world, path)
    assert api.read(f"exports/{export.pk}/")["rebuilt"] is None

    withdraw(world, web)
    sweep()
    text = page(world, path)
    assert (WEB in text, "builds.yaml" in text, "Taken out" in text) == (False, True, True)
    rebuilt = api.read(f"exports/{export.pk}/")["rebuilt"]
    assert {it["subject"] for it in rebuilt["taken_out"]} == {"web"}

    withdraw(world, builds)
    sweep()
    assert "Nothing of this export is left" in page(world, path)


def test_a_preview_says_what_it_left_out_and_that_it_was_pushed(world, connected):
    world.approve("web", dumps.ONE)
    preview = world.export(preview=True)
    text = page(world, preview.get_absolute_url())
    assert ("Nothing has been pushed" in text, "alert rules were left out" in text) == (True, True)
    export = exported(world, confirms=preview)
    text = page(world, preview.get_absolute_url())
    assert ("Nothing has been pushed" in text, "Push this change" in text) == (False, False)
    assert world.api("auditor").read(f"exports/{preview.pk}/")["pushed_as"] == export.pk


def test_an_import_from_git_raises_no_alarm_and_closes_no_gate(world, connected, all_approved):
    exported(world)
    world.remote.merge(BRANCH)
    sweep()
    apply_main(world)
    run_job(request_import_from_git(actor=world.actors["platform"], cluster=world.cluster))

    text = page(world, OVERVIEW)
    assert ("without consent" in text, "cannot be checked" in text) == (False, True)
    assert (live(world)["gates_to_close"], world.events("gate.without-consent")) == ([], [])
    assert next_action(world, "vision-gpu") == "read"
    assert bytes(exported(world).diff).decode() == ""
    assert gates_on(world.remote, "main") == ["nodeRepair", "terminateFirstRepair"]
