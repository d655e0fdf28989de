"""Who hears of each step of a review, by real email."""

import pytest

from apps.accounts.models import User
from tests.notifications.support import work
from tests.support.dumps import ONE, WAIT, Dump


@pytest.fixture
def mail(world, smtp):
    """Delivers what is pending, and gives each recipient's messages as one text."""
    for user in User.objects.all():
        user.email = f"{user.username}@example.com"
        user.save()

    def delivered():
        smtp.received.clear()
        work()
        names = [str(message["To"]).partition("@")[0] for message in smtp.received]
        assert len(names) == len(set(names)), "Someone got more than one message"
        texts = (f"{it['Subject']}\n{it.get_body().get_content()}" for it in smtp.received)
        return dict(zip(names, texts, strict=True))

    return delivered


def test_signers_hear_of_their_turn_and_the_proposer_of_a_rejection(world, mail):
    decision = world.propose("search", WAIT)
    asked = mail()
    assert asked.keys() == {"capacity", "storefront"}
    assert f"https://poolwarden.example.com/decisions/{decision.pk}/" in asked["capacity"]

    world.sign(decision, "capacity", verdict="reject", comment="Too slow.")
    told = mail()
    assert told.keys() == {"platform", "storefront"}
    assert "Too slow." in told["platform"]


def test_a_bulk_proposal_is_one_digest_for_each_person(world, mail):
    dump = Dump()
    for index in range(8):
        dump.with_pool_like("web", f"web{index}")
    world.upload(dump)
    world.add_person("operator", [], "platform")
    world.api("operator").send("clusters/prod-eu/recommended-decisions/")
    told = mail()
    assert told.keys() == {"platform"}
    assert told["platform"].count("/decisions/") == 10


def test_staleness_reaches_the_signers_and_the_team_that_caused_it(world, mail):
    world.approve("search", WAIT)
    mail()
    dump = Dump().with_app("ml", "train", "search", team="elsewhere")
    world.upload(dump.with_budgets("search", {"nodes": "3", "reasons": ["Unhealthy"]}))
    told = mail()
    assert told.keys() == {"capacity", "storefront", "platform", "outsider"}
    assert "The team elsewhere must now sign" in told["capacity"]


def test_a_new_constrained_pools_owners_are_asked_once(world, mail, all_approved):
    mail()
    dump = Dump().with_karpenter(terminateFirstRepair=True).with_pool_like("search", "archive")
    world.upload(dump)
    told = mail()
    assert "Please decide on archive" in told["capacity"]
    assert "without consent" in told["platform"]
    world.upload(dump)
    assert mail() == {}


def test_signers_hear_of_an_export(world, mail):
    world.approve("web", ONE)
    assert world.remote.branches() == ["main"]
    mail()
    world.export()
    assert "was exported" in mail()["platform"]
