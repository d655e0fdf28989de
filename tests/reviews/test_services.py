"""Consent for what operators run: across deploys, and from keys that an earlier release used."""

import pytest
from django.utils import timezone

from apps.audit.models import Event
from apps.fleet.selectors import context_of
from apps.reviews.approvals import approvals_of
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision, Signoff
from poolwarden.decisions.gates import derive_gates
from poolwarden.inventory.objects import services
from poolwarden.record import replay
from poolwarden.record.decisions import decode_record
from poolwarden.verify.drift import verify
from tests.exports.helpers import RECORD, exported
from tests.support import operators as op
from tests.support.driver import BRANCH
from tests.support.dumps import Dump

MODEL = "ml/InferenceService/llm"
PREDICTOR = "ml/Deployment/llm-predictor-00001-deployment"
TRANSFORMER = "ml/Deployment/llm-transformer-00001-deployment"
ACCEPT = {"protection": "accept-outage"}


def serving(number, *components):
    dump = Dump()
    for component in components or ["predictor"]:
        dump.items += op.model(
            "llm", number, ["vision-gpu-1"], component=component, team="storefront"
        )
    return dump


def consents(world):
    gates = derive_gates(context_of(world.cluster), approvals_of(world.cluster))
    return not gates["terminateFirstRepair"].blockers


@pytest.fixture
def upload_unfolded(world, monkeypatch):
    """Stores each revision's Deployment as a workload of its own."""

    def upload(dump):
        with monkeypatch.context() as patch:
            patch.setattr(services, "OPERATED", ())
            world.upload(dump)

    return upload


def test_ten_model_deploys_cost_no_signature(world):
    world.upload(serving(1))
    decisions = [world.approve(MODEL, ACCEPT), *world.approve_everything().values()]
    signatures = Signoff.objects.count()
    for number in range(2, 12):
        dump = serving(number)
        # The last revision still serves during one deploy, and is idle during the next.
        dump.items += op.model("llm", number - 1, ["vision-gpu-2"][: number % 2], team="storefront")
        world.upload(dump)
        assert {world.reread(it).state for it in decisions} == {"approved"}
    assert (Signoff.objects.count(), consents(world)) == (signatures, True)


def test_decisions_under_a_revisions_deployment_stay_in_force(world, upload_unfolded):
    upload_unfolded(serving(1))
    own, pool = world.approve(PREDICTOR, ACCEPT), world.approve_everything()["vision-gpu"]
    world.upload(serving(2))

    for signed in (own, pool):
        now = world.reread(signed)
        assert (now.state, now.digest, now.revision.digest) == ("approved", *[signed.digest] * 2)
    assert (world.reread(own).subject, consents(world)) == (MODEL, True)
    assert mismatches(list(Decision.objects.values_list("pk", flat=True))) == []
    events = Event.objects.filter(action__in=replay.ACTIONS).order_by("sequence")
    past = {it.name: it for it in replay.replay(events.values(*replay.FIELDS), at=timezone.now())}
    assert (past[MODEL].in_force.decision, PREDICTOR in past) == (own.pk, False)

    listed = world.api("storefront").read(f"clusters/prod-eu/workloads/{PREDICTOR}/decisions/")
    assert [it["id"] for it in listed["results"]] == [own.pk]
    page = world.browser("storefront").get(f"/clusters/prod-eu/workloads/{PREDICTOR}/")
    assert page.url == f"/clusters/prod-eu/workloads/{MODEL}/"
    assert world.approve(MODEL, ACCEPT, {"startup_minutes": 9}).number == 2
    assert world.reread(own).state == "superseded"


@pytest.mark.parametrize("accepted", [[TRANSFORMER], [TRANSFORMER, PREDICTOR]])
def test_an_outage_accepted_for_one_part_opens_no_gate(world, upload_unfolded, accepted):
    upload_unfolded(serving(1, "predictor", "transformer"))
    decisions = [world.approve(key, ACCEPT) for key in accepted]
    world.approve_everything()
    before = consents(world)
    world.upload(serving(1, "predictor", "transformer"))
    assert consents(world) is before is (PREDICTOR in accepted)
    expected = ["superseded", "approved"] if before else ["stale"]
    assert [world.reread(it).state for it in decisions] == expected


def test_a_single_transformer_elsewhere_leaves_a_pools_consent_alone(world, upload_unfolded):
    dump = Dump()
    dump.items += op.model("llm", 1, ["vision-gpu-1", "vision-gpu-2"], minimum=2, team="storefront")
    dump.items += op.model("llm", 1, ["web-1"], component="transformer", team="storefront")
    upload_unfolded(dump)
    pool = world.approve_everything()["vision-gpu"]
    world.upload(dump)
    assert (world.reread(pool).state, consents(world)) == ("approved", True)


def test_verify_holds_the_service_to_a_decision_under_an_old_key(world, upload_unfolded):
    upload_unfolded(serving(1))
    decision = world.approve(PREDICTOR, {"protection": "add-replica"})
    remote = world.remote
    world.approve("web", {"unhealthy_budget": "1"})
    exported(world)
    record = decode_record(remote.read(BRANCH, RECORD))
    remarks = verify(serving(2).snapshot(), record, today=decision.review_by)
    assert ["a second replica" in it.message for it in remarks if it.subject == MODEL] == [True]


def test_naming_a_label_keeps_the_decision(world, settings):
    def running(name):
        dump, graph = Dump(), op.made("example.com/v1", "Graph", name)
        labels = {"example.com/graph": "chat", "team": "storefront"}
        dump.items += op.deployment(name, ["vision-gpu-1"], labels, by=graph)
        return dump

    world.upload(running("chat-1"))
    decision = world.approve("ml/Deployment/chat-1", ACCEPT)
    settings.SERVICE_LABELS = ["example.com/graph"]
    for name in ("chat-1", "chat-2"):
        world.upload(running(name))
        decision = world.reread(decision)
        assert (decision.subject, decision.state) == ("ml/LabelledService/chat", "approved")
