from datetime import timedelta

import pytest

from apps.common.errors import Conflict, NotAllowed, Refused
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from apps.reviews.services import reassessment
from apps.reviews.services.comments import comment
from apps.reviews.services.proposals import withdraw_proposal
from apps.reviews.services.signatures import disown, withdraw_signature
from tests.support.dumps import EXCLUSIVE, HOLD, MAILER, ONE, TERMINATE_FIRST, WAIT, Dump


def signers(decision):
    return [(seat.role, seat.team) for seat in decision.seats.all()]


BOTH = [("reservation", "capacity"), ("service", "storefront")]


@pytest.mark.parametrize(
    ("subject", "choices", "expected"),
    [
        ("web", ONE, [("reservation", "platform")]),
        ("web", HOLD, [("reservation", "platform"), ("service", "storefront")]),
        ("web", ONE | {"reboot": True}, [("reservation", "platform"), ("service", "storefront")]),
        ("search", WAIT, BOTH),
        ("vision-gpu", HOLD, BOTH),
        (MAILER, {"protection": "add-replica"}, [("service", "storefront")]),
        ("", {"repair": "off"}, [("platform", "platform")]),
    ],
)
def test_who_signs(world, subject, choices, expected):
    assert signers(world.propose(subject, choices)) == expected


def test_lifting_a_live_hold_asks_the_service_owners(world):
    world.upload(Dump().with_budgets("web", {"nodes": "0", "reasons": ["Unhealthy"]}))
    assert ("service", "storefront") in signers(world.propose("web", ONE))


def test_lifting_a_signed_hold_asks_them_before_it_is_live(world):
    world.approve("web", HOLD)
    assert ("service", "storefront") in signers(world.propose("web", ONE))


def test_an_elastic_pool_with_no_owner_falls_to_platform_and_a_full_one_to_nobody(world):
    dump = Dump()
    for pool in ("builds", "search"):
        del dump.find("NodePool", pool)["metadata"]["labels"]
    world.upload(dump)
    assert signers(world.propose("builds", ONE)) == [("reservation", "platform")]
    decision = world.sign(world.propose("search", WAIT), "storefront")
    assert (decision.state, decision.seats.all()[0].state) == ("in-review", "missing")


def test_a_workload_with_no_owner_blocks_approval(world):
    world.upload(Dump().with_app("default", "stray", "search"))
    decision = world.propose("search", WAIT)
    world.sign(decision, "capacity")
    assert world.sign(decision, "storefront").state == "in-review"


def test_workloads_that_no_import_has_shown_block_approval(bare_world):
    bare_world.upload(Dump().without("Pod", "Deployment", "ReplicaSet", "StatefulSet"))
    assert bare_world.sign(bare_world.propose("search", WAIT), "capacity").state == "in-review"


@pytest.mark.parametrize(
    ("person", "team"),
    [
        ("outsider", None),
        ("platform", None),
        ("auditor", None),
        ("capacity", "storefront"),
        ("outsider", "elsewhere"),
    ],
)
def test_signing_for_a_team_that_one_is_not_in_is_403_and_in_the_history(world, person, team):
    decision = world.propose("search", WAIT)
    verdict = {"digest": decision.digest, "verdict": "approve"}
    url = f"decisions/{decision.pk}/signoffs/"

    assert world.api(person).send(url, **verdict, team=team).status_code == 403
    assert not decision.signoffs.exists()
    [refusal] = world.events("signoff.refused")
    assert (refusal.actor, refusal.pool, refusal.after) == (person, "search", {"status": 403})
    assert world.api("capacity").send(url, **verdict).status_code == 201


def test_an_old_digest_is_409_and_in_the_history(world):
    decision = world.propose("search", WAIT)
    world.upload(Dump().with_app("shop", "suggest", "search"))
    api, url = world.api("capacity"), f"decisions/{decision.pk}/signoffs/"

    assert api.send(url, digest=decision.digest, verdict="approve").status_code == 409
    assert world.events("signoff.refused")[0].after == {"status": 409}
    assert api.send(url, digest=world.reread(decision).digest, verdict="approve").status_code == 201


def test_the_history_keeps_the_digest_and_the_words_that_were_signed(world):
    decision = world.sign(world.propose("search", WAIT), "capacity")
    [event] = world.events("signoff.approved")
    assert (event.role, event.route, event.after["digest"]) == (
        "reservation",
        "api",
        decision.digest,
    )
    assert "keep a broken node until a person replaces it" in " ".join(event.after["shown"])
    assert decision.revision.digest == decision.digest


def test_one_person_cannot_fill_both_roles_unless_the_cluster_allows_it(world):
    world.add_person("both", ["capacity", "storefront"])
    decision = world.propose("search", WAIT)
    with pytest.raises(Refused, match="Say which team"):
        world.sign(decision, "both")
    world.sign(decision, "both", team="capacity")
    with pytest.raises(NotAllowed, match="both reservation owner and service owner"):
        world.sign(decision, "both")

    world.configure(one_person_may_sign_both_roles=True)
    assert world.sign(decision, "both").state == "approved"
    assert "one person sign in both roles" in world.events("signoff.approved")[-1].summary


def test_a_team_in_both_roles_needs_two_of_its_people(world):
    decision = world.sign(world.propose("builds", HOLD), "platform")
    with pytest.raises(NotAllowed):
        world.sign(decision, "platform")
    world.add_person("colleague", ["platform"])
    assert world.sign(decision, "colleague").state == "approved"


def test_signing_twice_is_a_conflict(world):
    decision = world.sign(world.propose("search", WAIT), "capacity")
    with pytest.raises(Conflict, match="already signed"):
        world.sign(decision, "capacity")


def test_a_rejection_needs_a_reason_and_ends_the_review(world):
    decision = world.propose("search", WAIT)
    with pytest.raises(Refused, match="Say why"):
        world.sign(decision, "storefront", verdict="reject", comment=" ")
    decision = world.sign(decision, "storefront", verdict="reject", comment="Too slow.")
    assert decision.state_reasons == ["storefront rejected it for storefront: Too slow."]
    with pytest.raises(Conflict, match="rejected"):
        world.sign(decision, "capacity")


def test_an_approved_revision_stays_in_force_until_its_successor_is_approved(world):
    first = world.approve("search", WAIT)
    abandoned = world.propose("search", HOLD)
    second = world.sign(world.propose("search", TERMINATE_FIRST), "capacity")
    assert world.reread(abandoned).state == "superseded"
    assert approvals_of(world.cluster).pools["search"].terms.choices.when_full == "wait"

    world.sign(second, "storefront")
    assert (world.reread(first).state, second.number) == ("superseded", 3)
    assert world.gate().consenting == ("search",)


def test_any_team_that_signed_can_withdraw_its_consent_alone(world):
    decision = world.approve("search", TERMINATE_FIRST)
    with pytest.raises(NotAllowed):
        withdraw_signature(actor=world.actors["platform"], decision=decision, reason="No.")
    withdraw_signature(actor=world.actors["storefront"], decision=decision, reason="A sale.")
    assert world.reread(decision).state == "withdrawn"
    assert world.gate().consenting == ()


def test_a_signature_withdrawn_during_review_must_be_given_again(world):
    decision = world.sign(world.propose("search", WAIT), "capacity")
    withdraw_signature(actor=world.actors["capacity"], decision=decision, reason="Not yet.")
    assert world.sign(decision, "storefront").state == "in-review"
    assert world.sign(decision, "capacity").state == "approved"


def test_only_its_proposer_or_platform_withdraws_a_proposal(world):
    decision = world.propose("search", WAIT, by="capacity")
    with pytest.raises(NotAllowed):
        withdraw_proposal(actor=world.actors["storefront"], decision=decision)
    withdraw_proposal(actor=world.actors["capacity"], decision=decision)
    assert world.reread(decision).state == "withdrawn"


def test_not_mine_goes_to_the_platform_team_and_is_no_consent(world):
    decision = world.sign(world.propose("search", WAIT), "capacity")
    disown(actor=world.actors["storefront"], decision=decision, reason="Ask the search team.")
    assert world.reread(decision).state == "in-review"
    assert "Ask the search team." in world.browser("platform").get("/").text
    assert not world.browser("storefront").get("/").context["to_sign"]


@pytest.mark.parametrize("person", ["outsider", "auditor"])
def test_only_owners_and_platform_propose(world, person):
    with pytest.raises(NotAllowed):
        world.propose("search", WAIT, by=person)
    assert world.propose("search", WAIT, by="storefront").state == "in-review"


def test_an_auditor_does_not_comment(world):
    decision = world.propose("search", WAIT)
    with pytest.raises(NotAllowed):
        comment(actor=world.actors["auditor"], decision=decision, text="Hello")
    comment(actor=world.actors["outsider"], decision=decision, text="Hello")
    assert [event.reason for event in world.events("decision.commented")] == ["Hello"]


def test_an_expired_consent_stops_counting_before_the_sweep_marks_it(world):
    decision = world.approve("vision-gpu", HOLD, EXCLUSIVE)
    assert decision.review_by == today() + timedelta(days=365)
    Decision.objects.update(review_by=today() - timedelta(days=1))
    assert "vision-gpu has an expired decision." in [it.reason for it in world.gate().blockers]

    reassessment.expire_due()
    assert world.reread(decision).state == "expired"
    assert "vision-gpu" in approvals_of(world.cluster).signed_holds


@pytest.mark.parametrize("days", [0, -1, 4 * 365])
def test_the_review_date_is_in_the_next_three_years(world, days):
    with pytest.raises(Refused, match="review date"):
        world.propose("web", ONE, review_by=today() + timedelta(days=days))


def test_legacy_repair_expires_with_its_exception(world):
    world.upload(Dump().without_pool("search").without_pool("vision-gpu"))
    ends = today() + timedelta(days=40)
    choices = {"repair": "legacy", "legacy_owner": "platform", "legacy_expires": str(ends)}
    assert world.propose("", choices).review_by == ends
