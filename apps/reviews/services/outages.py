"""A team's answer for its one-replica services on a pool. The caller holds the cluster's lock."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from django.utils import timezone

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.common.errors import Refused
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision, Seat, Signoff, StandingAcceptance
from apps.reviews.outages import Acceptance, own_services
from apps.reviews.selectors import counting_standing_seats, in_force, today
from apps.reviews.services import seats, states
from apps.reviews.services.proposals import open_revision
from apps.reviews.shown import Section
from poolwarden.decisions.basis import services_at_risk
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import consent_obstacles
from poolwarden.decisions.wording import describe_standing
from poolwarden.rules.wording import count, listing


def accept(
    actor: Actor,
    context: ClusterContext,
    seat: Seat,
    acceptance: str,
    listed: Collection[str] | None = None,
    page: Sequence[Section] = (),
) -> None:
    """`seat` is signed. `listed` is what a page offered, which may be less than there is by now."""
    if seat.decision.kind != Decision.Kind.POOL:
        raise Refused("Outages are accepted with a pool's decision only.", "accept_outages")
    if acceptance == Acceptance.ALL:
        _accept_all(actor, context, seat)
    else:
        _accept_listed(actor, context, seat, listed, page)


def note_new_services(cluster: Cluster, context: ClusterContext) -> None:
    """Tells each team of the services that its standing acceptance has come to cover."""
    acceptances: dict[int, tuple[StandingAcceptance, Decision]] = {}
    for seat in counting_standing_seats().filter(decision__cluster=cluster).order_by("decision"):
        if seat.standing:  # A follow-up shares it with the revision before.
            acceptances[seat.standing.pk] = (seat.standing, seat.decision)
    for acceptance, decision in acceptances.values():
        team = acceptance.signoff.team
        new = sorted(_services_of(team, decision, context) - set(acceptance.covered))
        if not new:
            continue
        acceptance.covered = sorted([*acceptance.covered, *new])
        acceptance.save(update_fields=["covered"])
        audit.record(
            "acceptance.covered",
            f"The standing acceptance of {team} on {decision.subject} covers {listing(new)}.",
            actor=SYSTEM,
            about=decision.about,
            after={**acceptance.identity, "services": new},
        )
        notices.newly_covered(decision, team, new)


def ask_the_unanswered(decision: Decision, context: ClusterContext, actor: Actor) -> None:
    """On approval, tells the teams whose services still keep the pool's consent from counting."""
    signed = decision.for_pool
    if not (signed and signed.terms.choices.accepts_downtime and signed.basis.single_replicas):
        return
    pool = context.view.pools[decision.subject]
    approvals = approvals_of(decision.cluster, pool=pool.name)
    answered = set(in_force(decision.cluster).values_list("subject", flat=True))
    unanswered: dict[str, list[str]] = {}
    for obstacle in consent_obstacles(context, approvals, pool, approvals.pools[pool.name]):
        key = obstacle.workload
        if key is None or key in answered:
            continue
        if team := context.workload_owner(context.view.workloads[key]):
            unanswered.setdefault(team, []).append(key)
    for team, keys in unanswered.items():
        notices.please_answer(decision, team, keys, actor)


def _accept_listed(
    actor: Actor,
    context: ClusterContext,
    seat: Seat,
    listed: Collection[str] | None,
    page: Sequence[Section],
) -> None:
    """Each service gets a decision of its own, proposed and signed at once."""
    pool = seat.decision
    approvals = approvals_of(pool.cluster, pool=pool.subject)
    review_by = max(pool.review_by, today() + timedelta(days=1))
    for service in own_services(pool, context, [seat.team]):
        if service.to_accept is None or (listed is not None and service.key not in listed):
            continue
        decision = Decision(
            cluster=pool.cluster,
            kind=Decision.Kind.WORKLOAD,
            subject=service.key,
            rationale=f"Accepted with {pool}.",
        )
        open_revision(
            decision, service.to_accept, review_by, actor, context, approvals, quietly=True
        )
        about_it = [it for it in page if it.outage and it.outage.service == service.key]
        seats.fill(decision.seats.get(), actor, decision, Signoff.Verdict.APPROVE, "", about_it)
        states.approve_if_signed(decision, context, actor=actor, quietly=True)


def _accept_all(actor: Actor, context: ClusterContext, seat: Seat) -> None:
    decision, signoff = seat.decision, seat.signoff
    assert signoff is not None
    if counting_standing_seats().filter(decision=decision, team=seat.team).exists():
        return
    covered = sorted(_services_of(seat.team, decision, context))
    acceptance, _ = StandingAcceptance.objects.update_or_create(
        signoff_id=signoff.carried_from_id or signoff.pk,
        defaults={
            "given_by": actor.require_user(),
            "given_at": timezone.now(),
            "covered": covered,
            "withdrawn_at": None,
        },
    )
    statement = describe_standing(seat.team, decision.subject, decision.review_by)
    audit.record(
        "acceptance.given",
        f"Gave the standing acceptance of {seat.team} on {decision.subject}, "
        f"for {count(len(covered), 'service')} and any later ones.",
        actor=actor,
        role=seat.role,
        about=decision.about,
        after={**acceptance.identity, "services": covered, "shown": [statement]},
    )


def _services_of(team: str, decision: Decision, context: ClusterContext) -> set[str]:
    pool = context.view.pools.get(decision.subject)
    return {
        key
        for key in (services_at_risk(context, pool) if pool else ())
        if context.workload_owner(context.view.workloads[key]) == team
    }
