from collections.abc import Collection, Sequence

from django.db.models import Exists, OuterRef

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.common.errors import Conflict, NotAllowed, Refused
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.models import Decision, Seat, Signoff
from apps.reviews.selectors import signed_seats, today
from apps.reviews.services import carrying, outages, states
from apps.reviews.services.seats import fill
from apps.reviews.services.summaries import acting_on
from apps.reviews.shown import Section
from apps.reviews.signable import fillable_seats
from poolwarden.decisions.context import ClusterContext
from poolwarden.owners.teams import team_name
from poolwarden.rules.wording import listing

State, Verdict = Decision.State, Signoff.Verdict


def sign(
    *,
    actor: Actor,
    decision: Decision,
    digest: str,
    verdict: str,
    comment: str = "",
    team: str | None = None,
    page: Sequence[Section] = (),
    accept_outages: str | None = None,
    listed: Collection[str] | None = None,
) -> None:
    """`page` is what the signer was shown beside the statement, and `listed` their services."""
    with acting_on(decision, actor, "signoff.refused", f"sign {decision}") as context:
        give_verdict(
            actor, context, decision, digest, verdict, comment, team, page, accept_outages, listed
        )


def give_verdict(
    actor: Actor,
    context: ClusterContext,
    decision: Decision,
    digest: str,
    verdict: str,
    comment: str,
    team: str | None,
    page: Sequence[Section] = (),
    accept_outages: str | None = None,
    listed: Collection[str] | None = None,
    *,
    quietly: bool = False,
) -> None:
    """The caller holds the cluster's lock. With `quietly`, it tells people the outcome itself."""
    decision.refresh_from_db()
    seats = list(Seat.objects.filter(decision=decision).select_related("signoff"))
    own = own_seats(actor, seats, team)
    _check_open(decision)
    check_digest(decision, digest)
    if verdict == Verdict.REJECT:
        if accept_outages:
            raise Refused("A rejection accepts no outages.", "accept_outages")
        if not comment.strip():
            raise Refused("Say why you reject it, so that it can be revised.", "comment")
        seat = of_one_team([it for it in own if it.signoff is None] or own)[0]
        had_signed = seat.signoff is not None
        fill(seat, actor, decision, verdict, comment, page)
        carrying.note_refusal(decision, seat, actor, had_signed=had_signed)
        reasons = [f"{actor.name} rejected it for {seat.team}: {comment}"]
        states.move(
            decision, State.REJECTED, actor=actor, reasons=reasons, role=seat.role, quietly=quietly
        )
        return
    held = {
        it.role for it in seats if it.signoff and it.signoff.signer_id == actor.require_user().pk
    }
    unsigned = of_one_team([seat for seat in own if seat.signoff is None])
    if not unsigned:
        raise Conflict("Your team has already signed this revision.")
    fillable = fillable_seats(actor).filter(decision=decision, team=unsigned[0].team)
    next_seat = fillable.first()
    if next_seat is None:
        raise NotAllowed(
            "One person cannot sign as both reservation owner and service owner. Ask someone "
            f"else in {unsigned[0].team}."
        )
    while next_seat:
        held.add(next_seat.role)
        fill(next_seat, actor, decision, verdict, comment, page, both_roles=len(held) > 1)
        signed = next_seat
        # Asked again, since a signature can put the team's other seat out of reach.
        next_seat = fillable.first() if len(unsigned) > 1 else None
    if accept_outages:
        outages.accept(actor, context, signed, accept_outages, listed, page)
    states.approve_if_signed(decision, context, actor=actor, quietly=quietly)
    if decision.state == State.APPROVED:
        outages.ask_the_unanswered(decision, context, actor)


def withdraw_signature(
    *, actor: Actor, decision: Decision, reason: str, team: str | None = None
) -> None:
    """Also from the revision in review, whose approval would otherwise bring the consent back."""
    attempt = f"withdraw a signature from {decision}"
    with acting_on(decision, actor, "signoff.refused", attempt):
        decision.refresh_from_db()
        own = own_seats(actor, list(Seat.objects.filter(decision=decision)), team)
        signed = list(signed_seats(decision).filter(team__in=[seat.team for seat in own]))
        here = [seat for seat in signed if seat.decision == decision]
        if not here:
            raise Conflict(_nothing_to_withdraw(signed))
        if not reason.strip():
            raise Refused("Say why you withdraw it.", "reason")
        withdrawing = of_one_team(here)[0].team
        emptied = set()
        for seat in signed:
            is_covered = seat in here or seat.decision.state == State.IN_REVIEW
            if seat.team == withdrawing and (is_covered or seat.decision == decision.follows):
                _empty(seat, actor, reason)
                emptied.add(seat.decision)
        reasons = [f"{actor.name} withdrew the consent of {withdrawing}: {reason}"]
        for revision in filter(None, (decision, decision.follows)):
            if revision in emptied and (revision.is_suspended or revision.state == State.APPROVED):
                states.move(revision, State.WITHDRAWN, actor=actor, reasons=reasons)


def honour_earlier_withdrawals(cluster: Cluster) -> None:
    """An older release let a team's signature on a renewal outlast its withdrawal of consent.

    The caller holds the cluster's lock.
    """
    withdrawn_since = Seat.objects.filter(
        decision__cluster=cluster,
        decision__kind=OuterRef("decision__kind"),
        decision__subject=OuterRef("decision__subject"),
        decision__state=State.WITHDRAWN,
        decision__approved_at__isnull=False,
        decision__state_at__gt=OuterRef("signoff__at"),
        team=OuterRef("team"),
        signoff=None,
    )
    outlasting = Seat.objects.filter(
        Exists(withdrawn_since),
        decision__cluster=cluster,
        decision__state__in=(State.IN_REVIEW, State.APPROVED),
    )
    for seat in outlasting:
        reason = f"{seat.team} withdrew its consent after it had signed this revision."
        if seat.decision.state == State.IN_REVIEW:
            _empty(seat, SYSTEM, reason)
            notices.your_turn(seat.decision, [seat], SYSTEM)
        elif seat.decision.state == State.APPROVED:
            states.move(seat.decision, State.STALE, actor=SYSTEM, reasons=[reason])


def disown(*, actor: Actor, decision: Decision, reason: str, team: str | None = None) -> None:
    """ "Not mine". The seat stays, and blocks approval, until the platform team names an owner."""
    with acting_on(decision, actor, "signoff.refused", f"disown {decision}"):
        decision.refresh_from_db()
        own = own_seats(actor, list(Seat.objects.filter(decision=decision)), team)
        _check_open(decision)
        unsigned = [seat for seat in own if seat.signoff_id is None]
        if not unsigned:
            raise Conflict("Your team has signed. Withdraw its signature first.")
        if not reason.strip():
            raise Refused("Say whose it may be, or why it is not yours.", "reason")
        for seat in of_one_team(unsigned):
            seat.disowned = reason
            seat.save()
            audit.record(
                "signoff.disowned",
                f"Said that {seat.team} does not own {listing(seat.owns) or 'the cluster'}.",
                actor=actor,
                role=seat.role,
                about=decision.about,
                reason=reason,
            )
            notices.disowned(decision, seat, actor)


def own_seats(actor: Actor, seats: list[Seat], team: str | None) -> list[Seat]:
    team = team_name(team)
    if team and team not in actor.teams:
        raise NotAllowed(f"You are not in the team {team}, so you cannot sign for it.")
    own = [seat for seat in seats if seat.team in actor.teams and team in (None, seat.team)]
    if not own:
        teams = listing(sorted({seat.team for seat in seats if seat.team})) or "no known team"
        you = f"{team} is not among them" if team else "you are in none of these teams"
        raise NotAllowed(f"This decision is signed by {teams}, and {you}.")
    return own


def check_digest(decision: Decision, digest: str) -> None:
    if digest != decision.digest:
        raise Conflict(
            "The facts behind this decision have changed since you read it. Review it again."
        )


def _check_open(decision: Decision) -> None:
    if decision.state != State.IN_REVIEW:
        why = " ".join(decision.state_reasons)
        raise Conflict(f"This revision is {decision.state}, so it takes no verdicts. {why}".strip())
    if decision.review_by < today():
        raise Conflict("This revision's review date has passed. Propose it again.")


def of_one_team(seats: list[Seat]) -> list[Seat]:
    teams = sorted({seat.team for seat in seats})
    if len(teams) > 1:
        raise Refused(f"You are in {listing(teams)}. Say which team you act for.", "team")
    return seats


def _nothing_to_withdraw(elsewhere: list[Seat]) -> str:
    message = "Your team has no signature in force on this revision."
    if not elsewhere:
        return message
    return f"{message} It has signed revision {elsewhere[0].decision.number}: withdraw it there."


def _empty(seat: Seat, actor: Actor, reason: str) -> None:
    seat.signoff = None
    seat.save()
    audit.record(
        "signoff.withdrawn",
        f"Withdrew the signature of {seat} from {seat.decision}.",
        actor=actor,
        role=seat.role,
        about=seat.decision.about,
        reason=reason,
    )
