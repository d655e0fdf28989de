from collections.abc import Iterable
from datetime import date

from django.db.models import Prefetch, Q, QuerySet, prefetch_related_objects
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.common.errors import NotFound
from apps.fleet.models import Cluster
from apps.reviews.models import Decision, Proposal, Seat, StandingAcceptance
from poolwarden.decisions.basis import service_signers
from poolwarden.decisions.context import PLATFORM_TEAM, ClusterContext
from poolwarden.decisions.staleness import limit_lost_in_upgrade
from poolwarden.record.decisions import RecordedAcceptance, RecordedDecision, Signature

_ACCEPTANCES = ("signoff__standing__given_by", "signoff__carried_from__standing__given_by")


def today() -> date:
    """In UTC, so that a decision expires at one moment for every viewer."""
    return timezone.now().date()


def with_seats(decisions: QuerySet[Decision]) -> QuerySet[Decision]:
    return decisions.select_related("cluster", "proposed_by").prefetch_related(_seats())


def load_seats(decisions: list[Decision]) -> None:
    prefetch_related_objects(decisions, _seats())


def _seats() -> "Prefetch[str]":
    return Prefetch("seats", Seat.objects.select_related("signoff__signer", *_ACCEPTANCES))


def decision_numbered(pk: int) -> Decision:
    decision = decision_to_act_on(pk)
    load_seats([decision])
    return decision


def decision_to_act_on(pk: int) -> Decision:
    """Without its seats, which a write reads once it holds the cluster's lock."""
    try:
        return Decision.objects.select_related("cluster", "proposed_by").get(pk=pk)
    except Decision.DoesNotExist:
        raise NotFound(f"There is no decision {pk}.") from None


def decisions_of_proposal(pk: int) -> list[Decision]:
    """One for each cluster, by name. A follow-up that still counts stands for what it follows."""
    found: dict[int, Decision] = {}
    # Django checks a number's size for a primary key, but not for a foreign one.
    proposed = Decision.objects.filter(proposal__in=Proposal.objects.filter(pk=pk))
    for decision in with_seats(proposed).order_by("pk"):
        if decision.follows_id is None or decision.is_open or decision.approved_at:
            found[decision.cluster_id] = decision
    if not found:
        raise NotFound(f"There is no proposal {pk}.")
    return sorted(found.values(), key=lambda it: it.cluster.name)


def revisions_of(cluster: Cluster, kind: str, subject: str) -> QuerySet[Decision]:
    """Newest first."""
    return cluster.decisions.filter(kind=kind, subject=subject)


def signed_seats(decision: Decision) -> QuerySet[Seat]:
    """The signatures that stand on any revision of its subject that is, or may be, in force."""
    revisions = revisions_of(decision.cluster, decision.kind, decision.subject)
    current = revisions.filter(
        Q(state__in=[Decision.State.IN_REVIEW, Decision.State.APPROVED]) | Q(is_suspended=True)
    )
    seats = Seat.objects.filter(decision__in=current).exclude(signoff=None)
    return seats.select_related("decision__cluster").order_by("decision_id", "role")


def standing_seats(decisions: Iterable[Decision]) -> QuerySet[Seat]:
    """Those whose signature, given here or carried, came with an acceptance that still stands."""
    return _with_standing(Seat.objects.filter(decision__in=[it.pk for it in decisions]))


def counting_standing_seats() -> QuerySet[Seat]:
    """The same, on every revision that is, or may be, in force."""
    counts = Q(decision__state__in=[Decision.State.IN_REVIEW, Decision.State.APPROVED])
    seats = Seat.objects.filter(
        counts | Q(decision__is_suspended=True), decision__review_by__gte=today()
    )
    return _with_standing(seats).select_related("decision__cluster", *_ACCEPTANCES)


def _with_standing(seats: QuerySet[Seat]) -> QuerySet[Seat]:
    standing = StandingAcceptance.objects.filter(withdrawn_at=None).values("signoff")
    return seats.alias(given=Coalesce("signoff__carried_from", "signoff")).filter(
        given__in=standing
    )


def in_force(cluster: Cluster) -> QuerySet[Decision]:
    # The date is checked here too, so that a late sweep never extends a consent.
    return cluster.decisions.filter(state=Decision.State.APPROVED, review_by__gte=today())


def has_subject(context: ClusterContext, kind: str, subject: str) -> bool:
    if kind == Decision.Kind.CLUSTER:
        return True
    view = context.view
    return subject in (view.pools if kind == Decision.Kind.POOL else view.workloads)


def absence_of(kind: str) -> str:
    """Why a decision goes stale when its subject vanishes. Stored reasons are compared with it."""
    place = "in the cluster" if kind == Decision.Kind.POOL else "on any pool"
    return f"The {kind} is no longer {place}."


def lost_limit_of(decision: Decision, context: ClusterContext) -> str | None:
    """A sentence, if an upgrade of Karpenter has voided the hold or cap that its signers saw."""
    signed, pool = decision.for_pool, context.view.pools.get(decision.subject)
    if signed is None or pool is None or context.from_git:
        return None
    return limit_lost_in_upgrade(signed.terms, signed.basis, pool.pool.budgets, context.release)


def teams_of(context: ClusterContext, kind: str, subject: str) -> set[str]:
    """The teams that a decision on this subject could need."""
    if kind == Decision.Kind.CLUSTER:
        return {PLATFORM_TEAM}
    if kind == Decision.Kind.WORKLOAD:
        owners = [context.workload_owner(context.view.workloads[subject])]
    else:
        pool = context.view.pools[subject]
        owners = [context.pool_owner(pool), *(it.team for it in service_signers(context, pool))]
    return set(filter(None, owners))


def unsuperseded(cluster: Cluster) -> list[Decision]:
    """Newest first. A superseded revision has a successor here that says all that still counts."""
    return list(cluster.decisions.exclude(state=Decision.State.SUPERSEDED))


def current_by_subject(decisions: list[Decision]) -> dict[tuple[str, str], list[Decision]]:
    """By kind and subject: what is in force and what is in review, or else the last revision."""
    found: dict[tuple[str, str], list[Decision]] = {}
    for decision in decisions:
        known = found.setdefault((decision.kind, decision.subject), [])
        if decision.is_open or not known:
            known[:] = [decision, *(it for it in known if it.is_open)]
    return found


def recorded(decisions: Iterable[Decision]) -> tuple[RecordedDecision, ...]:
    return tuple(
        RecordedDecision(
            revision=decision.revision,
            digest=decision.digest,
            proposed_by=decision.proposed_by.username,
            signatures=tuple(
                Signature(
                    signer=signoff.signer.username,
                    team=signoff.team,
                    role=signoff.role,
                    at=signoff.at.replace(microsecond=0),
                    digest=signoff.digest,
                    comment=signoff.comment,
                    carried=seat.is_carried,
                )
                for seat in decision.seats.all()
                if (signoff := seat.signoff)
            ),
            standing_acceptances=tuple(
                RecordedAcceptance(
                    team=seat.team,
                    given_by=standing.given_by.username,
                    at=standing.given_at.replace(microsecond=0),
                )
                for seat in decision.seats.all()
                if (standing := seat.standing)
            ),
        )
        for decision in sorted(decisions, key=lambda it: (it.kind, it.subject))
    )
