"""Fills a revision's seats and keeps them in step with its basis.

The caller holds the cluster's lock.
"""

from collections.abc import Sequence

import msgspec

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.reviews.models import Decision, Seat, Signoff
from apps.reviews.shown import Section
from apps.reviews.statements import statement_of
from poolwarden.decisions.basis import Basis, as_covered


def seat_signers(decision: Decision, now: Basis) -> list[Seat]:
    """Gives each signer of the decision's basis a seat, and returns the new ones.

    A seat lists all that its team has there `now`, of which the digest covers only a part.
    """
    wanted: dict[tuple[str, str], list[str]] = {it.seat: [] for it in decision.basis.signers}
    owner_now = {name: it.seat for it in now.signers for name in it.owns}
    for name, place in owner_now.items():
        if place in wanted:
            wanted[place].append(name)
    seats = list(Seat.objects.filter(decision=decision))
    owner_before = {name: seat.place for seat in seats for name in seat.owns}
    for seat in seats:
        owns = wanted.pop(seat.place, None)
        has_lost = any(owner_now.get(name, seat.place) != seat.place for name in seat.owns)
        has_gained = any(owner_before.get(name, seat.place) != seat.place for name in owns or ())
        if has_lost or has_gained:
            seat.disowned = ""  # Somebody has named an owner, which answers "not ours".
        if owns is None:
            remember_not_ours(decision, [seat])
            seat.delete()
        elif owns != seat.owns:
            seat.owns = owns
            seat.save()
    return Seat.objects.bulk_create(
        Seat(decision=decision, role=role, team=team, owns=owns, disowned=_recalled(decision, team))
        for (role, team), owns in wanted.items()
    )


def remember_not_ours(decision: Decision, seats: Sequence[Seat]) -> None:
    """For seats that are about to go. The team's next Job must not erase what it said."""
    if said := {seat.team: seat.disowned for seat in seats if seat.disowned}:
        keeper = decision.follows or decision
        keeper.disowned_earlier |= said
        keeper.save(update_fields=["disowned_earlier"])


def _recalled(decision: Decision, team: str) -> str:
    keeper = decision.follows or decision
    reason: str = keeper.disowned_earlier.pop(team, "")
    if reason:
        keeper.save(update_fields=["disowned_earlier"])
    return reason


def move_to_basis(
    decision: Decision, basis: Basis, voided: Sequence[Seat], why: Sequence[str], actor: Actor
) -> None:
    """Gives a revision in review other facts, and takes away the signatures that they void."""
    is_changed = as_covered(basis) != as_covered(decision.basis)
    if not (is_changed or voided):
        return
    before = {"basis": decision.stored_basis, "digest": decision.digest}
    if is_changed:
        decision.rest_on(basis)
    decision.state_reasons = list(why) if voided else decision.state_reasons
    decision.save()
    Seat.objects.filter(pk__in=[seat.pk for seat in voided]).update(signoff=None)
    note = f" The signatures of {', '.join(it.team for it in voided)} no longer count."
    audit.record(
        "decision.facts-changed",
        f"The facts shown with {decision} changed.{note if voided else ''}",
        actor=actor,
        about=decision.about,
        reason=" ".join(why),
        before=before,
        after={"basis": decision.stored_basis, "digest": decision.digest},
    )


def fill(
    seat: Seat,
    actor: Actor,
    decision: Decision,
    verdict: str,
    comment: str,
    page: Sequence[Section] = (),
    *,
    both_roles: bool = False,
) -> None:
    outages = {it.outage.service: msgspec.to_builtins(it.outage) for it in page if it.outage}
    seat.signoff = decision.signoffs.create(
        signer=actor.require_user(),
        team=seat.team,
        role=seat.role,
        verdict=verdict,
        comment=comment,
        digest=decision.digest,
        outages_shown=outages or None,
    )
    seat.disowned = ""
    seat.save()
    approves = verdict == Signoff.Verdict.APPROVE
    note = " This cluster lets one person sign in both roles, and they did." if both_roles else ""
    audit.record(
        "signoff.approved" if approves else "signoff.rejected",
        f"{'Signed' if approves else 'Rejected'} {decision}, for {seat}.{note}",
        actor=actor,
        role=seat.role,
        about=decision.about,
        reason=comment,
        after={
            "team": seat.team,
            "digest": decision.digest,
            "shown": statement_of(decision).lines,
            "page": page,
        },
    )
