"""Turns a cluster's stored decisions into the core's `Approvals`."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from django.conf import settings
from django.utils import timezone
from msgspec.structs import replace

from apps.fleet.models import Cluster
from apps.reviews.models import Decision, StandingAcceptance
from apps.reviews.selectors import standing_seats, today
from poolwarden.decisions.approvals import Approvals, ApprovedPool, Grace
from poolwarden.decisions.basis import PoolBasis
from poolwarden.decisions.budgets import budgets_of, is_held, with_repair_budget
from poolwarden.decisions.terms import HOLDS, ClusterTerms, PoolTerms, WorkloadTerms

# Consent does not depend on these, and a large cluster has hundreds of decisions to load.
_NO_CONSENT = ("rationale", "proposed_at", "state_reasons", "state_at", "disowned_earlier")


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
    teams: defaultdict[int, frozenset[str]] = defaultdict(frozenset)
    if risky := list(filter(_can_take_services_down, counting)):
        for pk, team in standing_seats(risky).values_list("decision", "team"):
            teams[pk] |= {team}
    return teams


def _for_export(decision: Decision, terms: PoolTerms, basis: PoolBasis) -> PoolBasis:
    # Once a hold has been lifted in the cluster, a hold in Git is somebody's new one.
    if decision.first_seen_live_at and is_held(basis.budgets):
        lifted = with_repair_budget(basis.budgets, terms.choices.unhealthy_budget)
        return replace(basis, budgets=budgets_of(lifted))
    return basis


def standing_teams(decision: Decision) -> frozenset[str]:
    if not _can_take_services_down(decision):
        return frozenset()
    return frozenset(standing_seats([decision]).values_list("team", flat=True))


def _can_take_services_down(decision: Decision) -> bool:
    terms = decision.terms
    return isinstance(terms, PoolTerms) and terms.choices.accepts_downtime
