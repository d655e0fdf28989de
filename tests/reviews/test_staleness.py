from datetime import timedelta

import pytest
from django.utils import timezone

from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster
from apps.fleet.services.ownership import Assignment, assign_owners
from tests.support.dumps import (
    EXCLUSIVE,
    HEADROOM,
    HOLD,
    MAILER,
    ONE,
    PHOTO_SEARCH,
    TERMINATE_FIRST,
    WAIT,
    Dump,
)

OLD_REASONS = ["Underutilized", "Empty", "Drifted"]


def repair_budget(nodes):
    return {"nodes": nodes, "reasons": ["Unhealthy"]}


def other_reservation(dump):
    dump.find("EC2NodeClass", "vision-gpu")["status"]["capacityReservations"][0]["id"] = "cr-new"
    return dump


def on_demand_too(dump):
    dump.spec("vision-gpu")["template"]["spec"]["requirements"][0]["values"].append("on-demand")
    return dump


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda dump: dump.with_app("ml", "train", "vision-gpu", nodes=(0, 1), team="research"),
            "The team research must now sign, as owner of ml/Deployment/train.",
        ),
        (
            lambda dump: dump.with_app("default", "stray", "vision-gpu", nodes=(0, 1)),
            "No owner is known for default/Deployment/stray.",
        ),
        (
            lambda dump: dump.with_app("vision", "ocr", "vision-gpu"),
            "vision/Deployment/ocr now runs here and may have only one replica.",
        ),
        (other_reservation, "reservation changed"),
        (on_demand_too, "capacity changed from reserved to elastic"),
        (lambda dump: dump.with_budgets("vision-gpu", repair_budget("3")), "It is now: up to 3"),
        (
            lambda dump: dump.with_budgets(
                "vision-gpu",
                {"nodes": "1"},
                {"nodes": "1", "reasons": ["Empty"], "schedule": "0 0 * * 7", "duration": "1h"},
            ),
            "no longer valid",
        ),
        (lambda dump: dump.without_pool("vision-gpu"), "no longer in the cluster"),
    ],
)
def test_added_risk_makes_a_consent_stale_and_says_how(world, change, said):
    decision = world.approve("vision-gpu", TERMINATE_FIRST, EXCLUSIVE)
    world.upload(change(Dump()))
    decision = world.reread(decision)
    assert decision.state == "stale"
    assert said in " ".join(decision.state_reasons)
    assert said in world.events("decision.stale")[0].reason


def test_less_headroom_is_stale_and_more_is_not(world):
    world.upload(Dump().with_spec("search", limits={"nodes": 8}))
    decision = world.approve("search", ONE)
    world.upload(Dump().with_spec("search", limits={"nodes": 9}))
    assert world.reread(decision).state == "approved"
    world.upload(Dump().with_spec("search", limits={"nodes": 7}))
    assert world.reread(decision).state_reasons == [
        "The pool has less headroom: 2 spare slots, down from 3."
    ]


def renamed_nodes(dump):
    text = (
        dump.content().decode().replace('"vision-gpu-', '"vision-gpu-new').replace("6c9f7d", "0f")
    )
    return text.encode()


@pytest.mark.parametrize(
    "change",
    [
        renamed_nodes,
        lambda dump: dump.without_app("image-tagger"),
        lambda dump: dump.with_app("vision", "ocr", "vision-gpu", nodes=(0, 1)),
        lambda dump: dump.with_karpenter("1.15.4", nodeRepair=True),
        lambda dump: dump.without("Pod"),
        lambda dump: dump.without("Node"),
        lambda dump: dump.without("EC2NodeClass", "Namespace"),
        lambda dump: Dump([dump.find("NodePool", "web")]),
    ],
)
def test_churn_and_partial_reads_make_nothing_stale(world, change, all_approved):
    world.upload(change(Dump()))
    assert {world.reread(it).state for it in all_approved.values()} == {"approved"}


def test_no_stage_of_its_own_export_makes_a_decision_stale(world):
    decision = world.approve("web", ONE)
    freeze = {"nodes": "0", "schedule": "0 7 * * mon-sat", "duration": "13h0m0s"}
    scoped = freeze | {"reasons": OLD_REASONS}
    for budgets, live in (
        ([freeze, {"nodes": "20%"}], False),
        ([scoped, {"nodes": "20%"}], False),
        ([scoped, {"nodes": "20%", "reasons": OLD_REASONS}, repair_budget("1")], True),
    ):
        world.upload(Dump().with_budgets("web", *budgets))
        decision = world.reread(decision)
        assert (decision.state, decision.is_live) == ("approved", live)


def test_an_earlier_revisions_export_landing_late_is_not_stale(world):
    world.approve("web", HOLD)
    decision = world.approve("web", ONE)
    world.upload(Dump().with_budgets("web", repair_budget("0")))
    assert world.reread(decision).state == "approved"


def test_an_incident_hold_is_stale_even_if_an_old_revision_was_a_hold(world):
    world.approve("web", HOLD)
    world.upload(Dump().with_budgets("web", repair_budget("0")))
    world.approve("web", ONE)
    world.upload(Dump().with_budgets("web", repair_budget("1")))
    decision = world.approve("web", {"unhealthy_budget": "2"})
    world.upload(Dump().with_budgets("web", repair_budget("0")))
    assert world.reread(decision).state == "stale"


def test_a_new_team_on_an_elastic_pool_is_not_asked(world):
    decision = world.approve("web", ONE)
    world.upload(Dump().with_app("ml", "train", "web", team="research"))
    assert world.reread(decision).state == "approved"


def test_added_risk_during_review_clears_the_signatures_given(world):
    decision = world.sign(world.propose("search", TERMINATE_FIRST), "capacity")
    world.upload(Dump().with_budgets("search", repair_budget("3")))
    assert world.sign(decision, "storefront").state == "in-review"
    assert world.sign(decision, "capacity").state == "approved"


def test_less_risk_during_review_keeps_them(world):
    world.upload(Dump().with_app("shop", "suggest", "search"))
    decision = world.sign(world.propose("search", TERMINATE_FIRST), "capacity")
    world.upload(Dump())
    assert world.sign(decision, "storefront").state == "approved"


def test_a_proposal_that_can_no_longer_work_is_stale(world):
    decision = world.propose("web", ONE)
    world.upload(Dump().with_spec("web", replicas=9, limits={"nodes": 9}))
    assert world.reread(decision).state == "stale"


def test_a_new_owner_must_sign_again(world):
    decision = world.approve(MAILER, {"protection": "accept-outage"})
    assignments = [Assignment("namespace", "shop", "Elsewhere")]
    assign_owners(actor=world.actors["platform"], cluster=world.cluster, assignments=assignments)
    assert "The team elsewhere must now sign" in world.reread(decision).state_reasons[0]


def test_an_accepted_outage_does_not_follow_its_workload_to_a_full_pool(world):
    decision = world.approve(MAILER, {"protection": "accept-outage"})
    world.upload(Dump().with_app("shop", "receipt-mailer", "search"))
    assert world.reread(decision).state == "stale"


def test_an_exclusive_reservation_goes_stale_when_another_cluster_uses_it(world):
    decision = world.approve("vision-gpu", TERMINATE_FIRST, EXCLUSIVE)
    other = create_cluster(actor=world.actors["platform"], name="twin", environment="production")
    world.upload(Dump(), cluster=other)
    assert "but twin uses it" in world.reread(decision).state_reasons[0]
    response = world.api("capacity").send(
        "clusters/prod-eu/pools/vision-gpu/decisions/", choices=WAIT, facts=EXCLUSIVE
    )
    assert (response.status_code, response.json()["field"]) == (400, "reservation_exclusive")


def test_a_new_constrained_pool_reopens_the_gate_and_the_platform_team_is_told(world, all_approved):
    live = Dump().with_karpenter(nodeRepair=True, terminateFirstRepair=True)
    world.upload(live)
    assert world.gate().on
    assert not world.events("gate.without-consent")

    for _ in range(2):
        world.upload(Dump(list(live.items)).with_pool_like("search", "archive"))

    assert [blocker.pool for blocker in world.gate().blockers] == ["archive"]
    assert len(world.events("gate.without-consent")) == 1
    findings = world.api("auditor").read("clusters/prod-eu/")["findings"]
    errors = {(it["code"], it["pool"]) for it in findings if it["severity"] == "error"}
    assert {("gate-without-consent", None), ("terminate-first-exposed", "archive")} <= errors
    assert ("terminate-first-exposed", "search") not in errors


def test_headroom_counts_only_once_it_is_seen(world):
    decision = world.approve_everything(search=HEADROOM)["search"]
    assert [blocker.pool for blocker in world.gate().blockers] == ["search"]
    exported = Dump().with_budgets("search", {"nodes": "1", "reasons": ["Unhealthy"]})
    world.upload(exported.with_spec("search", limits={"nodes": 6}))
    assert world.gate().on
    assert world.reread(decision).is_live


def test_an_old_read_does_not_count_as_live(world):
    decision = world.approve(PHOTO_SEARCH, {"protection": "accept-outage"})
    assert decision.delivery_state == "seen-live"
    Cluster.objects.update(read_at=timezone.now() - timedelta(hours=25))
    assert world.reread(decision).delivery_state == "not-exported"


def test_a_change_that_leaves_the_cluster_is_drift(world):
    decision = world.approve("search", HOLD)
    world.upload(Dump().with_budgets("search", {"nodes": "1"}, repair_budget("0")))
    assert not world.reread(decision).has_drifted
    world.upload(Dump())
    assert world.reread(decision).has_drifted
    assert len(world.events("decision.drifted")) == 1


def test_a_hold_that_never_shipped_does_not_excuse_an_incident_hold(world):
    world.approve("web", HOLD)
    decision = world.approve("web", ONE)
    world.upload(Dump().with_budgets("web", repair_budget("1")))
    world.upload(Dump().with_budgets("web", repair_budget("0")))
    assert world.reread(decision).state == "stale"


def test_a_hold_put_back_in_git_after_it_was_lifted_is_left_alone(world):
    path = "prod-eu/nodepools/search.yaml"
    held = world.remote.read("main", path).decode().replace('nodes: "1"', 'nodes: "0"')
    world.remote.commit({path: held})
    world.upload(Dump().with_budgets("search", {"nodes": "0"}))
    world.approve("search", WAIT)
    assert [it.subject for it in world.export(preview=True).included] == ["search"]

    world.upload(Dump().with_budgets("search", repair_budget("1")))
    export = world.export(preview=True)
    assert (export.included, [it.subject for it in export.manual]) == ([], ["search"])


def test_a_hold_is_not_live_under_legacy_repair_and_its_signers_are_told(world):
    held = Dump().with_budgets("search", repair_budget("0"))
    world.upload(held)
    decision = world.approve("search", HOLD)
    assert decision.is_live

    world.upload(held.with_karpenter("1.14.1", nodeRepair=True))
    assert not world.reread(decision).is_live
    page = world.browser("storefront").get(decision.get_absolute_url()).text
    assert "This hold stops nothing today." in page
    world.sign(world.propose("search", HOLD), "storefront")
    assert "ignores budgets and holds" in " ".join(
        world.events("signoff.approved")[-1].after["shown"]
    )


def test_an_accepted_outage_does_not_survive_its_pool_becoming_reserved(world):
    decision = world.approve(MAILER, {"protection": "accept-outage"})
    dump = Dump()
    dump.spec("web")["template"]["spec"]["requirements"][0]["values"] = ["reserved"]
    world.upload(dump)
    assert "launches only into a reservation" in world.reread(decision).state_reasons[0]


def test_a_team_signs_again_for_a_workload_that_it_is_handed(world):
    world.upload(Dump().with_app("default", "stray", "search"))
    decision = world.sign(world.sign(world.propose("search", WAIT), "capacity"), "storefront")
    handed = [Assignment("workload", "default/Deployment/stray", "storefront")]
    assign_owners(actor=world.actors["platform"], cluster=world.cluster, assignments=handed)
    assert world.reread(decision).state == "in-review"
    assert world.sign(decision, "storefront").state == "approved"


def test_a_silent_signer_leaving_approves_nothing(world):
    world.upload(Dump().with_app("ml", "train", "search", team="research"))
    decision = world.sign(world.sign(world.propose("search", WAIT), "capacity"), "storefront")
    world.upload(Dump())
    assert world.reread(decision).state == "in-review"
    assert world.sign(decision, "capacity").state == "approved"
