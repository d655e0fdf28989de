from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime

from django.conf import settings
from django.db.models import Prefetch, Q, QuerySet, prefetch_related_objects
from django.db.models.functions import Coalesce
from django.utils import timezone
from msgspec.structs import replace

from apps.common.errors import NotFound
from apps.fleet.models import Cluster
from apps.reviews.models import Decision, Proposal, Seat, StandingAcceptance
from poolwarden.decisions.approvals import Approvals, ApprovedPool, Grace
from poolwarden.decisions.basis import PoolBasis, service_signers
from poolwarden.decisions.budgets import budgets_of, is_held, with_repair_budget
from poolwarden.decisions.context import PLATFORM_TEAM, ClusterContext
from poolwarden.decisions.staleness import limit_lost_in_upgrade
from poolwarden.decisions.terms import HOLDS, ClusterTerms, PoolTerms, WorkloadTerms
from poolwarden.record.decisions import RecordedAcceptance, RecordedDecision, Signature

_ACCEPTANCES = ("signoff__standing__given_by", "signoff__carried_from__standing__given_by")
# Consent does not depend on these, and a large cluster has hundreds of decisions to load.
_NO_CONSENT = ("rationale", "proposed_at", "state_reasons", "state_at", "disowned_earlier")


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
    decision = Decision.objects.select_related("cluster", "proposed_by").filter(pk=pk).first()
    if decision is None:
        raise NotFound(f"There is no decision {pk}.")
    return decision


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


def standing_teams(decision: Decision) -> frozenset[str]:
    if not _can_take_services_down(decision):
        return frozenset()
    return frozenset(standing_seats([decision]).values_list("team", flat=True))


def _can_take_services_down(decision: Decision) -> bool:
    terms = decision.terms
    return isinstance(terms, PoolTerms) and terms.choices.accepts_downtime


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


def approvals_of(cluster: Cluster, *, pool: str | None = None) -> Approvals:
    """Of the whole cluster, or of one pool's own decisions."""
    decisions = cluster.decisions.exclude(state=Decision.State.SUPERSEDED).defer(*_NO_CONSENT)
    if pool:
        decisions = decisions.filter(kind=Decision.Kind.POOL, subject=pool)
    return approvals_among(list(decisions))


def approvals_among(decisions: list[Decision]) -> Approvals:
    """`decisions` is what `unsuperseded` gives."""
    pools, workloads, cluster_terms = {}, {}, None
    standing = _standing_by_decision(decisions)
    for decision in decisions:
        if not decision.is_in_force:
            continue
        if isinstance(decision.terms, WorkloadTerms):
            workloads[decision.subject] = decision.terms
        elif isinstance(decision.terms, ClusterTerms):
            cluster_terms = decision.terms
        elif pool := decision.for_pool:
            basis = _for_export(decision, pool.terms, pool.basis)
            pools[decision.subject] = ApprovedPool(
                pool.terms, basis, standing=standing[decision.pk]
            )
    unapproved, last_signed = {}, {}
    for decision in reversed(decisions):
        if decision.kind != Decision.Kind.POOL:
            continue
        name, state = decision.subject, decision.state
        if name not in pools:
            unapproved[name] = Decision.State.EXPIRED if state == "approved" else state
        if decision.approved_at:
            last_signed[name] = decision.choices["unhealthy_budget"]
    holds = frozenset(name for name, budget in last_signed.items() if budget in HOLDS)
    graces = {
        it.subject: Grace(
            ApprovedPool(pool.terms, pool.basis, standing=standing[it.pk]),
            until,
            tuple(it.state_reasons),
        )
        for it, until in _in_grace(decisions)
        if (pool := it.for_pool)
    }
    rejected = _refused_workloads(decisions)
    deadlines = {
        it.subject: found
        for it in decisions
        if (found := it.service_deadlines) and (it.is_in_force or it.is_suspended)
    }
    if waiting := [*graces, *deadlines]:
        rejected |= _no_longer_accepted(decisions[0].cluster_id, waiting)
    return Approvals(
        pools, workloads, cluster_terms, unapproved, holds, graces, rejected, deadlines
    )


def _refused_workloads(decisions: list[Decision]) -> frozenset[str]:
    """A proposal is not the owner's word, so it takes back no refusal."""
    last_answers = {
        it.subject: it.state
        for it in reversed(decisions)
        if it.kind == Decision.Kind.WORKLOAD
        and (it.approved_at or it.state == Decision.State.REJECTED)
    }
    refusals = (Decision.State.REJECTED, Decision.State.WITHDRAWN)
    return frozenset(key for key, state in last_answers.items() if state in refusals)


def _no_longer_accepted(cluster: int, pools: list[str]) -> set[str]:
    """Withdrawing a standing acceptance is a refusal, so what it covered gets no time to answer."""
    withdrawn = StandingAcceptance.objects.exclude(withdrawn_at=None).filter(
        signoff__decision__cluster=cluster, signoff__decision__subject__in=pools
    )
    return {key for covered in withdrawn.values_list("covered", flat=True) for key in covered}


def _in_grace(decisions: list[Decision]) -> Iterator[tuple[Decision, datetime]]:
    """Each revision that newcomers have made stale, and when their time to answer ends."""
    for decision in decisions:
        if decision.newcomers_asked_at is None or decision.review_by < today():
            continue
        until = decision.newcomers_asked_at + settings.CONSENT_PENDING_FOR
        if decision.is_suspended and until > timezone.now():
            yield decision, until


def _standing_by_decision(decisions: list[Decision]) -> defaultdict[int, frozenset[str]]:
    pools = (it for it in decisions if it.kind == Decision.Kind.POOL)
    counting = (it for it in pools if it.is_in_force or it.is_suspended)
    seats = standing_seats(filter(_can_take_services_down, counting))
    teams: defaultdict[int, frozenset[str]] = defaultdict(frozenset)
    for pk, team in seats.values_list("decision", "team"):
        teams[pk] |= {team}
    return teams


def _for_export(decision: Decision, terms: PoolTerms, basis: PoolBasis) -> PoolBasis:
    # Once a hold has been lifted in the cluster, a hold in Git is somebody's new one.
    if decision.first_seen_live_at and is_held(basis.budgets):
        lifted = with_repair_budget(basis.budgets, terms.choices.unhealthy_budget)
        return replace(basis, budgets=budgets_of(lifted))
    return basis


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
