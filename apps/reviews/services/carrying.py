"""What becomes of an approved decision that has gone stale. The caller holds the cluster's lock.

It is suspended: when the cause leaves, it is in force again. While the cause is only newcomers, a
follow-up revision with the same terms carries the others' signatures and waits for theirs.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone
from msgspec.structs import replace

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.audit.models import Event
from apps.reviews import notices
from apps.reviews.approvals import standing_teams
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision, Seat, Signoff
from apps.reviews.selectors import absence_of, revisions_of, today
from apps.reviews.services import seats, states
from poolwarden.decisions.basis import Basis, PoolBasis, Signer, without_passing_names
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.newcomers import joined, newcomers_to
from poolwarden.decisions.staleness import Risks, added_risks
from poolwarden.decisions.subjects import PoolDecision
from poolwarden.rules.wording import count, listing

State = Decision.State
RETURNS_WITHIN = timedelta(days=30)


def suspend_absent(decision: Decision, actor: Actor) -> None:
    decision.is_suspended, decision.absent_since = True, timezone.now()
    reasons = [absence_of(decision.kind)]
    states.move(decision, State.STALE, actor=actor, reasons=reasons, quietly=True)


def suspend(
    decision: Decision, now: Basis, risks: Risks, context: ClusterContext, actor: Actor
) -> None:
    decision.is_suspended, decision.newcomers_asked_at = True, None
    states.move(
        decision, State.STALE, actor=actor, reasons=risks.all, quietly=not risks.to_everyone
    )
    if risks.to_everyone:
        new_teams = {it.team for it in now.signers} - {it.team for it in decision.basis.signers}
        notices.newly_concerned(decision, set(filter(None, new_teams)))
    elif isinstance(now, PoolBasis):
        _ask_newcomers(decision, None, now, risks, context)


def follow_suspended(
    decision: Decision, now: Basis | None, context: ClusterContext, actor: Actor
) -> None:
    """`now` is None while its subject is gone."""
    follow_up = decision.follow_ups.filter(state=State.IN_REVIEW).first()
    was_gone_too_long = decision.absent_since and (
        timezone.now() - decision.absent_since > RETURNS_WITHIN
    )
    if was_gone_too_long or decision.review_by < today():
        states.end_suspension(decision)
        return
    if now is None:
        _note(decision, [absence_of(decision.kind)], is_absent=True)
        _close(follow_up, State.STALE, decision.state_reasons)
        return
    standing = standing_teams(decision)
    risks = added_risks(decision.content, now, context.release, standing)
    if risks.to_everyone:
        were_all_told = _were_all_told(decision)
        _note(decision, risks.all)
        if not were_all_told:
            notices.state_changed(decision, actor)
        _close(follow_up, State.STALE, risks.all)
    elif risks.newcomers and isinstance(now, PoolBasis):
        _ask_newcomers(decision, follow_up, now, risks, context)
    elif _shows_absence(decision, now, context):
        if follow_up and _signed_here(follow_up) and isinstance(now, PoolBasis):
            # Approving it keeps a newcomer's answer for when that team comes back.
            _update(decision, follow_up, now, context)
        else:
            _restore(decision, follow_up, context)


def note_refusal(rejected: Decision, seat: Seat, actor: Actor, *, had_signed: bool) -> None:
    """A refusal ends the time that newcomers had to answer."""
    revisions = revisions_of(rejected.cluster, rejected.kind, rejected.subject)
    for suspended in revisions.filter(is_suspended=True):
        had_consented = had_signed and suspended.seats.filter(team=seat.team).exists()
        if had_consented and rejected.follows == suspended:
            # The terms are the same, so they must not come back into force by themselves.
            reasons = [f"{seat.team} rejected the same terms in revision {rejected.number}."]
            states.move(suspended, State.WITHDRAWN, actor=actor, reasons=reasons, quietly=True)
        else:
            _note(suspended, suspended.state_reasons)


def _shows_absence(decision: Decision, now: Basis, context: ClusterContext) -> bool:
    """A partial read cannot show that a cause has gone, unless the cluster has had no other."""
    signed = decision.for_pool
    if signed and isinstance(now, PoolBasis) and signed.basis.reservations and not now.reservations:
        return False
    return context.view.snapshot.workloads_known or not context.workloads_ever_known


def _were_all_told(decision: Decision) -> bool:
    return not (decision.newcomers_asked_at or decision.absent_since)


def _note(
    decision: Decision,
    reasons: list[str],
    *,
    is_absent: bool = False,
    asked_at: datetime | None = None,
) -> None:
    decision.state_reasons = reasons
    decision.absent_since = (decision.absent_since or timezone.now()) if is_absent else None
    decision.newcomers_asked_at = asked_at
    decision.save(update_fields=["state_reasons", "absent_since", "newcomers_asked_at"])


def _close(follow_up: Decision | None, state: State, reasons: Sequence[str]) -> None:
    if follow_up:
        seats.remember_not_ours(follow_up, list(follow_up.seats.all()))
        states.move(follow_up, state, actor=SYSTEM, reasons=reasons, quietly=True)


def _is_borne_out(decision: Decision) -> bool:
    """An event that rested on altered rows would make them look true."""
    later = _later_than(decision).values("pk")
    is_replaced = Event.objects.filter(decision__in=later, action="decision.approved").exists()
    return not (is_replaced or mismatches([decision.pk]))


def _later_than(decision: Decision) -> QuerySet[Decision]:
    revisions = revisions_of(decision.cluster, decision.kind, decision.subject)
    return revisions.filter(number__gt=decision.number)


def _restore(decision: Decision, follow_up: Decision | None, context: ClusterContext) -> None:
    if not _is_borne_out(decision):
        return
    _close(follow_up, State.WITHDRAWN, [f"Revision {decision.number} is in force again."])
    states.move(decision, State.APPROVED, actor=SYSTEM, quietly=not _were_all_told(decision))
    states.note_if_live(decision, context, actor=SYSTEM)


def _ask_newcomers(
    decision: Decision,
    follow_up: Decision | None,
    now: PoolBasis,
    risks: Risks,
    context: ClusterContext,
) -> None:
    later = _later_than(decision)
    has_refused = Signoff.objects.filter(
        decision__in=later,
        verdict=Signoff.Verdict.REJECT,
        team__in=[it.team for it in risks.newcomers],
    ).exists()
    asked_at = None if has_refused else decision.state_at - _time_used(decision, risks.newcomers)
    _note(decision, risks.all, asked_at=asked_at)
    if follow_up:
        _update(decision, follow_up, now, context)
        return
    is_proposed_again = later.filter(state=State.IN_REVIEW).exists()  # That asks them already.
    if not (has_refused or is_proposed_again) and _is_borne_out(decision):
        _open(decision, now, risks, number=later.count() + decision.number + 1)


def _time_used(decision: Decision, newcomers: Sequence[Signer]) -> timedelta:
    """How long one of them was asked before. A Job that comes and goes restarts no clock."""
    unanswered = Seat.objects.filter(
        decision__follows=decision,
        decision__state__in=[State.WITHDRAWN, State.STALE],
        team__in=[it.team or "" for it in newcomers],
        signoff=None,
    ).values_list("role", "team", "decision__proposed_at", "decision__state_at")
    used: dict[tuple[str, str], timedelta] = defaultdict(timedelta)
    for role, team, opened, closed in unanswered:
        used[role, team] += closed - opened
    return max(used.values(), default=timedelta(0))


def _signed_facts(decision: Decision, now: PoolBasis) -> PoolDecision:
    """What the carried signatures were given on, so that later reads are still held against it."""
    signed = decision.for_pool
    assert signed is not None
    basis = without_passing_names(signed.basis)
    basis = replace(basis, repair=now.repair, shared_with=now.shared_with)
    return PoolDecision(signed.terms, basis)


def _open(decision: Decision, now: PoolBasis, risks: Risks, *, number: int) -> None:
    follow_up = Decision(
        cluster=decision.cluster,
        kind=decision.kind,
        subject=decision.subject,
        number=number,
        choices=decision.choices,
        facts=decision.facts,
        rationale=decision.rationale,
        review_by=decision.review_by,
        proposed_by=decision.proposed_by,
        proposal_id=decision.proposal_id,
        follows=decision,
        first_seen_live_at=decision.first_seen_live_at,
    )
    basis = _signed_facts(decision, now).basis
    follow_up.rest_on(joined(basis, risks.newcomers, now.single_replicas))
    follow_up.save()
    seats.seat_signers(follow_up, now)
    teams = listing(it.team or "an unknown team" for it in risks.newcomers)
    audit.record(
        "decision.proposed",
        f"Opened {follow_up} for {teams}, with the terms of revision {decision.number}.",
        actor=SYSTEM,
        about=follow_up.about,
        reason=follow_up.rationale,
        after={
            **follow_up.as_proposed,
            "follows": decision.pk,
            "proposed_by": decision.proposed_by.username,
        },
    )
    _carry(decision, follow_up, risks.newcomers)
    notices.your_turn(follow_up, follow_up.seats.filter(signoff=None), SYSTEM)


def _signed_here(follow_up: Decision) -> list[Seat]:
    return list(follow_up.seats.filter(signoff__isnull=False, signoff__carried_from=None))


def _update(
    decision: Decision, follow_up: Decision, now: PoolBasis, context: ClusterContext
) -> None:
    """Newcomers come and go while a follow-up waits."""
    signed, shown = _signed_facts(decision, now), follow_up.for_pool
    assert shown is not None
    answered = {seat.place for seat in _signed_here(follow_up)}
    settled = joined(
        signed.basis,
        [it for it in shown.basis.signers if it.seat in answered],
        shown.basis.single_replicas,
    )
    standing = standing_teams(follow_up)
    newcomers = newcomers_to(PoolDecision(signed.terms, settled), now, standing)
    asked = {it.seat for it in newcomers}
    voided = [it for it in follow_up.seats.exclude(signoff=None) if it.place in asked]
    why = [f"{seat.team} has a new service that can go down." for seat in voided]
    basis = joined(settled, newcomers, now.single_replicas)
    seats.move_to_basis(follow_up, basis, voided, why, SYSTEM)
    added = seats.seat_signers(follow_up, now)
    _carry(decision, follow_up, newcomers)
    notices.your_turn(follow_up, [it for it in (*added, *voided) if it.place in asked], SYSTEM)
    if not newcomers and _shows_absence(decision, now, context):
        states.approve_if_signed(follow_up, context, actor=SYSTEM)


def _carry(decision: Decision, follow_up: Decision, newcomers: Sequence[Signer]) -> None:
    asked = {it.seat for it in newcomers}
    places = list(follow_up.seats.select_related("signoff"))
    empty = [seat for seat in places if seat.signoff is None and seat.place not in asked]
    if not (empty and _is_borne_out(decision)):
        return
    given = {it.place: it.signoff for it in decision.seats.select_related("signoff__signer")}
    roles = {seat.signoff.signer_id: seat.role for seat in places if seat.signoff}
    may_hold_both = decision.cluster.one_person_may_sign_both_roles
    carried = []
    for seat in empty:
        earlier = given.get(seat.place)
        if earlier and (may_hold_both or roles.get(earlier.signer_id, seat.role) == seat.role):
            seat.signoff, seat.disowned = earlier.carry_to(follow_up), ""
            seat.save()
            carried.append(seat.signoff)
    if carried:
        audit.record(
            "signoff.carried",
            f"Carried {count(len(carried), 'signature')} to {follow_up}.",
            actor=SYSTEM,
            about=follow_up.about,
            reason=" ".join(
                f"{it.signer.username} signed digest {it.digest[:12]} for {it.team} "
                f"on {it.at:%Y-%m-%d}."
                for it in carried
            ),
            after={"from": decision.pk, "signatures": [it.as_carried for it in carried]},
        )
