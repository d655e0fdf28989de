from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec
from django.db import transaction

from apps.accounts.actors import SYSTEM, Actor
from apps.audit import services as audit
from apps.audit.models import Event
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of, locked_for_change
from apps.fleet.signals import consent_judged
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.findings import Tally
from apps.reviews.models import ClusterSummary, Decision
from apps.reviews.selectors import in_force
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import Gate, awaiting_newcomers, derive_gates, live_without_consent

# These change no decision's state, so a write that records nothing else changes no summary.
_WITHIN_A_REVIEW = ("signoff.approved", "signoff.disowned")


@contextmanager
def deciding(
    cluster: Cluster, *, facts_changed: bool = False
) -> Iterator[tuple[Cluster, ClusterContext]]:
    """One transaction under the cluster's lock, which ends with its summary brought up to date."""
    with transaction.atomic():
        cluster = locked_for_change(cluster)
        context, before = context_of(cluster), audit.head()
        yield cluster, context
        since = Event.objects.filter(sequence__gt=before.sequence, cluster=cluster.name)
        if facts_changed or since.exclude(action__in=_WITHIN_A_REVIEW).exists():
            _refresh(cluster, context, facts_changed)


@contextmanager
def deciding_together(clusters: Iterable[Cluster]) -> Iterator[dict[Cluster, ClusterContext]]:
    """`deciding` on each, in one transaction."""
    with transaction.atomic(), ExitStack() as stack:
        # Every lock is taken first and in one order, so that two such writers cannot deadlock.
        in_order = sorted(set(clusters), key=lambda it: it.pk)
        yield dict(stack.enter_context(deciding(cluster)) for cluster in in_order)


@contextmanager
def acting_on(
    decision: Decision, actor: Actor, action: str, attempt: str
) -> Iterator[ClusterContext]:
    """`deciding` on its cluster. A refusal is recorded as `action`."""
    with (
        audit.refusals(action, attempt, actor=actor, about=decision.about),
        deciding(decision.cluster) as (_, context),
    ):
        yield context


def _refresh(cluster: Cluster, context: ClusterContext, facts_changed: bool) -> None:
    approvals = approvals_of(cluster)
    gates = derive_gates(context, approvals)
    summary, _ = ClusterSummary.objects.get_or_create(cluster=cluster)
    if facts_changed or summary.tally is None:
        summary.tally = msgspec.to_builtins(Tally.of(context))
    counts = msgspec.convert(summary.tally, Tally).with_consent(context, gates)
    severities: Counter[str] = Counter()
    for (severity, _code), count in counts.items():
        severities[severity] += count

    for gate in gates.values():
        _note_pending(gate, gate.name in summary.pending_gates, cluster, context)
    unconsented = live_without_consent(context, gates)
    for gate in unconsented:
        if gate.name not in summary.unconsented_gates:
            audit.record(
                "gate.without-consent",
                f"{gate.name} is on {context.place} without consent.",
                actor=SYSTEM,
                about=audit.About(cluster.name),
                reason=" ".join(blocker.reason for blocker in gate.blockers),
            )
            notices.gate_without_consent(cluster, gate)

    summary.pools = len(context.pools)
    summary.approved = len(approvals.pools)
    summary.in_review = list(approvals.unapproved.values()).count(Decision.State.IN_REVIEW)
    seen = in_force(cluster).filter(kind=Decision.Kind.POOL, seen_live=True)
    summary.live = sum(
        not it.lacks_a_part for it in seen.only("cluster", "seen_live", "partly_live")
    )
    summary.errors, summary.warnings = severities["error"], severities["warning"]
    summary.worst_findings = [
        {"severity": severity, "code": code, "count": count}
        for (severity, code), count in counts.items()
        if severity != "info"
    ][:3]
    summary.pending_gates = [gate.name for gate in awaiting_newcomers(gates)]
    summary.unconsented_gates = [gate.name for gate in unconsented]
    summary.save()
    consent_judged.send(Cluster, cluster=cluster, context=context, approvals=approvals, gates=gates)


def _note_pending(gate: Gate, was_pending: bool, cluster: Cluster, context: ClusterContext) -> None:
    about = audit.About(cluster.name)
    if gate.pending_until and not was_pending:
        audit.record(
            "gate.consent-pending",
            f"{gate.name} is on {context.place}, and a newcomer has not answered.",
            actor=SYSTEM,
            about=about,
            reason=" ".join(gate.why_off),
            after={"until": gate.pending_until},
        )
    elif was_pending and not gate.pending_until:
        summary = f"{gate.name} no longer waits for a newcomer's answer."
        audit.record("gate.wait-ended", summary, actor=SYSTEM, about=about)
        if gate.on and (export := _export_during_wait(cluster)):
            notices.record_outdated(cluster, export)


def _export_during_wait(cluster: Cluster) -> int | None:
    """Its record gives the newcomer a deadline, and cannot know that the wait is over."""
    began = Event.objects.filter(cluster=cluster.name, action="gate.consent-pending").first()
    if began is None:
        return None
    own = set(map(str, cluster.decisions.values_list("pk", flat=True)))
    for event in Event.objects.filter(action="export.succeeded", sequence__gt=began.sequence):
        # A wave's export names no cluster.
        if event.cluster == cluster.name or not own.isdisjoint(event.after["decisions"]):
            return int(event.after["export"])
    return None
