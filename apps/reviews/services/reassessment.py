"""Holds each open decision against the facts as they now are."""

from contextlib import suppress
from typing import Any

from django.db.models import Q

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.audit.models import Event
from apps.common.errors import Archived
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.approvals import approvals_of, standing_teams
from apps.reviews.models import ClusterSummary, Decision, Seat
from apps.reviews.selectors import absence_of, has_subject, lost_limit_of, revisions_of, today
from apps.reviews.services import carrying, outages, seats, states
from apps.reviews.services.signatures import honour_earlier_withdrawals
from apps.reviews.services.summaries import deciding
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.basis import Basis, PoolBasis, Signer, as_covered, basis_for
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import derive_gates
from poolwarden.decisions.newcomers import joined
from poolwarden.decisions.refusals import check_terms
from poolwarden.decisions.staleness import Risks, added_risks
from poolwarden.decisions.terms import ChoiceRefused
from poolwarden.karpenter.gates import REBOOT
from poolwarden.rollout.live import takes_effect
from poolwarden.rules.versions import live_gates

State = Decision.State
_OPEN = (State.APPROVED, State.IN_REVIEW)
_SEEN, _PARTLY, _DRIFTED = "decision.seen-live", "decision.partly-live", "decision.drifted"


def reassess(*, cluster: Cluster, actor: Actor = SYSTEM) -> None:
    with deciding(cluster, facts_changed=True) as (cluster, context):
        honour_earlier_withdrawals(cluster)
        approvals = approvals_of(cluster)
        # A suspended revision takes its follow-up along.
        followed = cluster.decisions.filter(Q(state__in=_OPEN) | Q(is_suspended=True)).exclude(
            state=State.IN_REVIEW, follows__is_suspended=True, review_by__gte=today()
        )
        for decision in followed.order_by("pk"):
            _reassess(decision, context, approvals, actor)
        approvals = approvals_of(cluster)
        outages.note_new_services(cluster, context)
        _watch_lapsed_holds(cluster, context, approvals, actor)
        _ask_the_undecided(cluster, context, approvals)


def expire_due() -> None:
    """Decisions past their review date, and the time that newcomers have to answer."""
    due = Decision.objects.filter(state__in=_OPEN, review_by__lt=today())
    pending = ClusterSummary.objects.exclude(pending_gates=[])
    is_due = Q(pk__in=due.values("cluster")) | Q(pk__in=pending.values("cluster"))
    for cluster in Cluster.objects.filter(is_due):
        with suppress(Archived):
            reassess(cluster=cluster)


def on_facts_changed(*, cluster: Cluster, actor: Actor, **_: Any) -> None:
    if cluster.snapshot_digest:
        reassess(cluster=cluster, actor=actor)


def _reassess(
    decision: Decision, context: ClusterContext, approvals: Approvals, actor: Actor
) -> None:
    now = _basis_now(decision, context, approvals)
    if decision.is_suspended:
        carrying.follow_suspended(decision, now, context, actor)
    elif decision.review_by < today():
        reason = f"Its review date, {decision.review_by}, has passed."
        states.move(decision, State.EXPIRED, actor=SYSTEM, reasons=[reason])
    elif now is None and decision.state == State.APPROVED:
        carrying.suspend_absent(decision, actor)
    elif now is None:
        states.move(decision, State.STALE, actor=actor, reasons=[absence_of(decision.kind)])
    elif decision.state == State.IN_REVIEW:
        _follow_the_facts(decision, now, context, approvals, actor)
    else:
        _hold_against(decision, now, context, actor)


def _basis_now(decision: Decision, context: ClusterContext, approvals: Approvals) -> Basis | None:
    if not has_subject(context, decision.kind, decision.subject):
        return None
    pool = decision.for_pool
    return basis_for(
        context,
        decision.subject,
        decision.terms,
        hold_signed=decision.subject in approvals.signed_holds,
        on_the_way=pool.basis.on_the_way if pool else (),
    )


def _hold_against(decision: Decision, now: Basis, context: ClusterContext, actor: Actor) -> None:
    risks = added_risks(decision.content, now, context.release, standing_teams(decision))
    if risks.all:
        carrying.suspend(decision, now, risks, context, actor)
    else:
        states.note_if_live(decision, context, actor=actor)
        # The owners of a decision that was seen live have just been told of its drift.
        if not decision.has_drifted and (lost := lost_limit_of(decision, context)):
            notices.limit_lost(decision, lost)


def _watch_lapsed_holds(
    cluster: Cluster, context: ClusterContext, approvals: Approvals, actor: Actor
) -> None:
    """A hold outlasts its decision, so its owners still hear when the cluster loses it."""
    lapsed = (approvals.signed_holds - approvals.pools.keys()) & context.view.pools.keys()
    for name in sorted(lapsed) if context.fresh else ():
        hold = revisions_of(cluster, Decision.Kind.POOL, name).exclude(approved_at=None)[0]
        last = Event.objects.filter(decision=hold.pk, action__in=(_SEEN, _PARTLY, _DRIFTED)).first()
        was_live = last is not None and last.action != _DRIFTED
        live = takes_effect(context, name, hold.terms, was_live=was_live)
        if live != was_live:
            summary = f"The cluster {'shows' if live else 'no longer shows'} the hold of {hold}."
            audit.record(_SEEN if live else _DRIFTED, summary, actor=actor, about=hold.about)
            if not live:
                notices.drifted(hold, "cluster")


def _ask_the_undecided(cluster: Cluster, context: ClusterContext, approvals: Approvals) -> None:
    """Asks the owner of each pool that now stands in the way of a gate that others rely on."""
    live = live_gates(context.view.snapshot)
    in_the_way: dict[str, str] = {}
    for gate in derive_gates(context, approvals).values():
        if gate.consenting or live[gate.name]:
            in_the_way = {it.pool: gate.name for it in gate.blockers if it.pool} | in_the_way
    for name, gate_name in sorted(in_the_way.items()):
        if name not in approvals.pools and approvals.unapproved.get(name) != State.IN_REVIEW:
            owner = context.pool_owner(context.view.pools[name])
            revisions = revisions_of(cluster, Decision.Kind.POOL, name).count()
            notices.please_decide(cluster, name, owner, revisions, reboots=gate_name == REBOOT)


def _follow_the_facts(
    decision: Decision, now: Basis, context: ClusterContext, approvals: Approvals, actor: Actor
) -> None:
    earlier = list(Seat.objects.filter(decision=decision))
    basis = _keeping_who_signed(now, earlier)
    risks = added_risks(decision.content, now, context.release, standing_teams(decision))
    if as_covered(basis) != as_covered(decision.basis):
        try:
            check_terms(context, approvals, decision.subject, decision.terms, today=today())
        except ChoiceRefused as refusal:
            states.move(decision, State.STALE, actor=actor, reasons=[*risks.all, str(refusal)])
            return
    voided, why = _voided(earlier, basis, risks)
    seats.move_to_basis(decision, basis, voided, why, actor)
    asked = seats.seat_signers(decision, now)
    notices.your_turn(decision, [*asked, *voided], actor)


def _keeping_who_signed(now: Basis, earlier: list[Seat]) -> Basis:
    """A team whose Job has ended is not asked again when its next one starts."""
    if not isinstance(now, PoolBasis):
        return now
    present = {signer.seat for signer in now.signers}
    elsewhere = {name for signer in now.signers for name in signer.owns}
    away = [
        Signer(role="service", team=seat.team)
        for seat in earlier
        if seat.role == "service" and seat.signoff_id and seat.place not in present
        if elsewhere.isdisjoint(seat.owns)
    ]
    return joined(now, away, ()) if away else now


def _voided(earlier: list[Seat], basis: Basis, risks: Risks) -> tuple[list[Seat], list[str]]:
    """The signatures that no longer count, and why. Each stands only for what its signer saw."""
    wanted = {signer.seat: signer for signer in basis.signers}
    signed = [seat for seat in earlier if seat.signoff_id and seat.place in wanted]
    if risks.to_everyone:
        return signed, risks.all
    newcomers = {signer.seat for signer in risks.newcomers}
    owner_of = {name: seat for seat in earlier for name in seat.owns}
    heirs = [
        seat
        for seat in signed
        if any(owner_of.get(name, seat) != seat for name in wanted[seat.place].owns)
    ]
    if voided := [seat for seat in signed if seat in heirs or seat.place in newcomers]:
        taken = [f"{seat.team} has taken over another owner's workload." for seat in heirs]
        return voided, [*risks.all, *taken]
    if len(signed) == len(wanted):
        # Only a signature approves, since a signer who vanished may be a gap in the import.
        # The first seat is the subject's own owner.
        why = "A signer who had not answered is no longer needed. Confirm without them."
        return signed[:1], [why]
    return [], risks.all
