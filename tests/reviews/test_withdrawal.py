from importlib import import_module

import pytest
from django.apps import apps

from apps.common.errors import Conflict
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.reviews.models import Seat
from apps.reviews.services.signatures import withdraw_signature
from tests.support.dumps import TERMINATE_FIRST
from tests.support.speed.copies import copied


def withdraw(world, decision, by, **more):
    withdraw_signature(actor=world.actors[by], decision=decision, reason="Too risky.", **more)


def signed_teams(world, decision):
    return [seat.team for seat in world.reread(decision).seats.all() if seat.signoff]


@pytest.fixture
def in_force(all_approved):
    return all_approved["search"]


@pytest.fixture
@copied
def renewal(world, in_force):
    return world.sign(world.propose("search", TERMINATE_FIRST), "storefront")


def test_a_withdrawal_covers_the_teams_signature_on_a_renewal(world, in_force, renewal):
    withdraw(world, in_force, "storefront")

    assert world.sign(renewal, "capacity").state == "in-review"
    assert not world.gate().on
    events = world.events("signoff.withdrawn")
    assert [it.decision for it in events] == [in_force.pk, renewal.pk]

    assert world.sign(renewal, "storefront").state == "approved"
    assert world.gate().on


def test_it_covers_no_other_team_and_no_other_subject(world, in_force, renewal):
    world.add_person("both", ["capacity", "storefront"])
    other = world.sign(world.propose("vision-gpu", TERMINATE_FIRST), "capacity")

    withdraw(world, in_force, "both", team="capacity")

    assert signed_teams(world, renewal) == ["storefront"]
    assert signed_teams(world, other) == ["capacity"]


def test_withdrawing_from_a_renewal_leaves_the_decision_in_force(world, in_force, renewal):
    page = world.browser("storefront").get(renewal.get_absolute_url()).text
    assert "Revision 1</a> stays in force" in page

    withdraw(world, renewal, "storefront")

    assert signed_teams(world, renewal) == []
    assert world.reread(in_force).state == "approved"


@pytest.mark.parametrize("overtaken_by", ["approval", "withdrawal"])
def test_a_late_withdrawal_is_told_where_the_signature_stands(
    world, in_force, renewal, overtaken_by
):
    if overtaken_by == "approval":
        world.sign(renewal, "capacity")
    else:
        withdraw(world, in_force, "capacity")

    with pytest.raises(Conflict, match="It has signed revision 2: withdraw it there"):
        withdraw(world, in_force, "storefront")


def withdraw_as_the_older_release_did(world, in_force, renewal):
    seat = Seat.objects.get(decision=renewal, team="storefront")
    withdraw(world, in_force, "storefront")
    seat.save()


def upgrade():
    import_module("apps.reviews.migrations.0005_reassess").reassess_every_cluster(apps, None)
    jobs.run(Job.objects.get(kind="reassess").pk)


def test_an_upgrade_takes_back_the_signature_that_outlasted_a_withdrawal(world, in_force, renewal):
    withdraw_as_the_older_release_did(world, in_force, renewal)
    upgrade()
    assert world.sign(renewal, "capacity").state == "in-review"

    world.sign(renewal, "storefront")
    world.upload()
    assert world.gate().on


def test_a_renewal_that_such_a_signature_approved_is_stale(world, in_force, renewal):
    withdraw_as_the_older_release_did(world, in_force, renewal)
    assert world.sign(renewal, "capacity").state == "approved"
    upgrade()
    assert world.reread(renewal).state == "stale"
    assert not world.gate().on


def test_an_upgrade_keeps_the_signature_of_a_team_that_did_not_withdraw(world, in_force, renewal):
    withdraw(world, in_force, "capacity")
    upgrade()
    assert signed_teams(world, renewal) == ["storefront"]
