"""Tells a team when an outage that it accepted has grown to more than twice what it was shown.

A page seals its figures into the signature. For any other signature they are worked out here, from
the last read before the times or the pool change, so that signing never waits for a forecast.
"""

from collections import defaultdict
from dataclasses import replace

import msgspec
from django.db.models import Q

from apps.accounts.actors import SYSTEM
from apps.audit import services as audit
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.comparison import ShownOutage, outage_now, times_behind
from apps.reviews.models import Decision, Seat, Signoff
from apps.reviews.selectors import has_subject, today
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.basis import services_at_risk
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.outlook import pool_in_focus
from poolwarden.decisions.terms import PoolTerms, WorkloadTerms
from poolwarden.rules.cluster import ClusterView
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.wording import length_between, short_name

GROWTH = 2
LEAST_GROWTH_MINUTES = 1  # Pages show whole minutes.


def tell_of_grown_outages(cluster: Cluster, before: ClusterView | None) -> None:
    """`before` is the read that the latest has replaced. The caller holds the cluster's lock."""
    if before is None or not (seats := _signed_seats(cluster)):
        return
    context = context_of(cluster)
    earlier, approvals = replace(context, view=before), approvals_of(cluster)
    news: defaultdict[str, list[tuple[Decision, str, str]]] = defaultdict(list)
    for (service, pool), seat in _acceptances(seats, context, approvals).items():
        if sentence := _judge(seat, service, pool, earlier, context, approvals):
            news[seat.team].append((seat.decision, service, sentence))
    for team, grown in news.items():
        notices.outages_grew(team, grown)


def _signed_seats(cluster: Cluster) -> list[Seat]:
    """Oldest signature first."""
    counts = Q(decision__state__in=[Decision.State.IN_REVIEW, Decision.State.APPROVED])
    seats = Seat.objects.filter(
        counts | Q(decision__is_suspended=True),
        decision__cluster=cluster,
        decision__review_by__gte=today(),
        role="service",
        signoff__verdict=Signoff.Verdict.APPROVE,
    )
    related = seats.select_related("decision", "signoff__carried_from")
    return list(related.defer("decision__stored_basis").order_by("signoff__at", "pk"))


def _acceptances(
    seats: list[Seat], context: ClusterContext, approvals: Approvals
) -> dict[tuple[str, str], Seat]:
    """By service and pool, the latest signature with which its owner accepted its outage."""
    found, at_risk = {}, {}
    for seat in seats:
        subject, terms = seat.decision.subject, seat.decision.terms
        if not has_subject(context, seat.decision.kind, subject):
            continue
        if isinstance(terms, WorkloadTerms) and terms.choices.protection == "accept-outage":
            found[subject, pool_in_focus(context, subject, terms)] = seat
        elif isinstance(terms, PoolTerms) and terms.choices.accepts_downtime:
            if subject not in at_risk:
                at_risk[subject] = _unprotected(context, approvals, subject)
            found |= {(service, subject): seat for service in at_risk[subject][seat.team]}
    return found


def _unprotected(
    context: ClusterContext, approvals: Approvals, pool: str
) -> defaultdict[str | None, list[str]]:
    """By team. A service that has chosen a second replica has accepted nothing."""
    services = defaultdict(list)
    for key in services_at_risk(context, context.view.pools[pool]):
        answer = approvals.workloads.get(key)
        if answer is None or answer.choices.protection != "add-replica":
            services[context.workload_owner(context.view.workloads[key])].append(key)
    return services


def _judge(
    seat: Seat,
    service: str,
    pool: str,
    earlier: ClusterContext,
    context: ClusterContext,
    approvals: Approvals,
) -> str | None:
    """Forecasts only when the measurements have changed. Returns what its team must be told."""
    assert seat.signoff is not None
    signoff, decision = seat.signoff.carried_from or seat.signoff, seat.decision
    stored = (signoff.outages_shown or {}).get(service)
    shown = msgspec.convert(stored, ShownOutage) if stored else None
    times, asked = times_behind(context.view, pool, service), (decision.subject, decision.terms)
    if shown is None or shown.pool != pool:
        was_here = (
            service in earlier.view.workloads and pool in earlier.view.workloads[service].pools
        )
        if not was_here or _state(earlier, pool, service) == _state(context, pool, service):
            return None
        shown = outage_now(earlier, approvals, *asked, service, signoff.at)
    elif shown.is_told or times == shown.judged_on:
        return None
    now = shown
    if times != shown.judged_on:
        # At the same hour, or a budget's schedule would pass for growth.
        now = outage_now(context, approvals, *asked, service, shown.at)
    sentence = _growth(shown, now)
    judged = msgspec.structs.replace(shown, judged_on=times, is_told=sentence is not None)
    signoff.outages_shown = {**(signoff.outages_shown or {}), service: msgspec.to_builtins(judged)}
    signoff.save(update_fields=["outages_shown"])
    if sentence:
        audit.record(
            "decision.outage-grew",
            f"The outage of {service}, which {seat.team} accepted, has more than doubled.",
            actor=SYSTEM,
            about=decision.about,
            reason=sentence,
            after={"team": seat.team, "service": service, "shown": shown.down, "now": now.down},
        )
    return sentence


def _state(context: ClusterContext, pool: str, service: str) -> tuple[object, ...]:
    """New times often follow a repair, and a pool in mid-repair is not the one that was signed."""
    view = context.view
    nodes = {pod.node for pod in view.workloads[service].workload.pods}
    return times_behind(view, pool, service), len(view.pools[pool].members), nodes


def _growth(shown: ShownOutage, now: ShownOutage) -> str | None:
    for fault, then in shown.down.items():
        if (span := now.down.get(fault)) and _has_doubled(then, span):
            return (
                f"{fault}, {short_name(now.service)} is now down for "
                f"{length_between(span.low, span.high)}. When it was accepted, that was "
                f"{length_between(then.low, then.high)}."
            )
    return None


def _has_doubled(then: Range, now: Range) -> bool:
    """By the upper ends. Where there is no bound, the lower end is the only figure shown."""
    if then.high is None:
        was, has_become = then.low, now.low
    else:
        was, has_become = then.high, now.low if now.high is None else now.high
    return has_become > max(was * GROWTH, was + LEAST_GROWTH_MINUTES)
