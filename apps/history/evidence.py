"""What an auditor asks of one cluster: what is signed, what is not, and every exception."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.audit import services as audit
from apps.audit.models import Checkpoint, Event
from apps.dashboard.overview import Overview
from apps.exports.selectors import watch_problem
from apps.fleet.models import Cluster
from apps.fleet.selectors import locked
from apps.history.as_of import SubjectAsOf, positions
from apps.history.moments import is_still_to_come
from apps.history.switches import GateReading, Switch, last_read, switches
from apps.history.verifying import latest_verdict
from apps.imports.live.status import cluster_drift, unknowns_of
from apps.reviews.mismatches import mismatches
from apps.reviews.selectors import unsuperseded
from poolwarden.decisions.basis import services_at_risk
from poolwarden.decisions.budgets import is_held
from poolwarden.decisions.gates import awaiting_newcomers, is_exposed, live_without_consent
from poolwarden.decisions.terms import ClusterTerms, PoolTerms, WorkloadTerms
from poolwarden.karpenter.gates import CONSENT_GATES, LEGACY_REPAIR
from poolwarden.record.chain import EMPTY, Head
from poolwarden.rollout.live import unchecked_gates
from poolwarden.rules.wording import count, listing

EXCEPTIONS = {
    "history-mismatch": "Decisions that the history does not bear out",
    "terminated-without-consent": "Nodes terminated first without consent",
    "gate-without-consent": "Gates on without consent",
    "consent-pending": "Gates that wait for a newcomer's answer",
    "drift": "Drift from what was signed",
    "hold": "Holds",
    "wait": "Pools that wait when full",
    "legacy-repair": "Legacy repair",
    "soak-waiver": "Soak waivers",
    "shared-reservation": "Shared reservations",
    "accepted-outage": "Accepted outages",
    "standing-acceptance": "Standing acceptances",
    "both-roles": "One person in both roles",
}


@dataclass(frozen=True, slots=True)
class Item:
    kind: str  # For a gap, "missing" or its revision's state. Otherwise a key of EXCEPTIONS.
    subject: str
    detail: str
    decision: int | None = None

    @property
    def title(self) -> str:
        return EXCEPTIONS[self.kind]


class Evidence:
    """What the history alone shows of a moment."""

    is_current = False
    # To the full.
    looks_for = {
        *("terminated-without-consent", "wait", "soak-waiver"),
        *("accepted-outage", "standing-acceptance", "both-roles"),
    }

    def __init__(self, cluster: Cluster, at: datetime, head: Head) -> None:
        self.cluster, self.at, self.head = cluster, at, head
        self.positions = positions(cluster.name, at, up_to=head.sequence)
        self.in_force = [it for it in self.positions if it.in_force]
        self.checkpoint = Checkpoint.objects.first()
        self.verdict = latest_verdict()

    @cached_property
    def read(self) -> GateReading | None:
        return last_read(self.cluster.name, self.at)

    @property
    def switches(self) -> list[Switch]:
        return switches(self.read, self.in_force)

    @cached_property
    def gaps(self) -> list[Item]:
        """Decisions that are needed and missing, and any that lapsed on something still there."""
        known = {(it.subject.kind, it.subject.name): it for it in self.positions}
        needed = {("cluster", ""): "Nobody has decided whether to turn repair on."}
        for pool in self._pools():
            needed["pool", pool] = "Nobody has proposed a repair policy for this pool."
        for key, why in self._workloads_to_decide():
            needed.setdefault(("workload", key), why)
        return [
            _gap(known[key]) if key in known else Item("missing", key[1] or "The cluster", why)
            for key, why in needed.items()
            if key not in known or not known[key].in_force
        ]

    @cached_property
    def exceptions(self) -> list[Item]:
        found = list(self._observed())
        found += [
            Item("terminated-without-consent", pool, reason)
            for action, pool, reason in self._removals
            if action == "repair.without-consent"
        ]
        for position in self.positions:
            found += [
                Item(kind, position.label, detail, position.revision.decision)
                for kind, detail in _signed_exceptions(position)
            ]
        return sorted(found, key=lambda item: list(EXCEPTIONS).index(item.kind))

    @property
    def none_found(self) -> list[str]:
        absent = self.looks_for - {item.kind for item in self.exceptions}
        return [title for kind, title in EXCEPTIONS.items() if kind in absent]

    @cached_property
    def unknowns(self) -> list[str]:
        if self.read is None:
            return ["The cluster had not been imported, so its pools, gates and drift are unknown."]
        found = [
            "Only the latest read is kept. For any other moment, the history does not show "
            "unsigned holds, reservations shared between clusters, services that lacked a "
            "decision, or every gate that lacked some pool's consent."
        ]
        if self.read.from_git:
            found.append("The read before this moment came from Git, so its gates are unknown.")
        elif not self.read.gates:
            found.append("The read before this moment did not record Karpenter's gates.")
        return [*found, *self._unclear_removals()]

    @cached_property
    def _removals(self) -> list[tuple[str, str, str]]:
        events = self._events("repair.without-consent", "repair.consent-unknown")
        return list(events.values_list("action", "pool", "reason"))

    def _unclear_removals(self) -> Iterator[str]:
        pools = [pool for action, pool, _ in self._removals if action == "repair.consent-unknown"]
        if pools:
            yield (
                f"For {count(len(pools), 'broken node')} of {listing(sorted(set(pools)))}, the "
                "reads cannot rule out a terminate-first without consent. The history has each "
                "as repair.consent-unknown."
            )

    def _events(self, *actions: str) -> QuerySet[Event]:
        events = Event.objects.filter(cluster=self.cluster.name, action__in=actions)
        return events.filter(sequence__lte=self.head.sequence, at__lte=self.at)

    def _pools(self) -> list[str]:
        imports = self._events("import.succeeded").order_by("sequence")
        present: set[str] = set()
        for added, retired in imports.values_list("after__added_pools", "after__retired_pools"):
            present = (present | set(added or ())) - set(retired or ())
        return sorted(present)

    def _workloads_to_decide(self) -> Iterator[tuple[str, str]]:
        for it in self.positions:
            if it.subject.kind == "workload" and it.revision.was_approved:
                yield it.subject.name, ""

    def _observed(self) -> Iterator[Item]:
        for it in self.in_force:
            if it.revision.drifted:
                detail = "It was seen live, and the cluster no longer showed it."
                yield Item("drift", it.label, detail, it.revision.decision)
        # No event says that a warning has ended, and any approval or read may have ended it.
        changes = self._events("decision.approved", "import.succeeded")
        since = changes.values_list("sequence", flat=True).first() or 0
        warnings = self._events("gate.without-consent").filter(sequence__gt=since)
        warned = {event.summary.split()[0]: event for event in warnings.order_by("sequence")}
        for switch in self.switches:
            if not switch.on:
                continue
            if switch.gate == LEGACY_REPAIR and not switch.signed_for:
                yield Item("legacy-repair", "The cluster", "It was on, and no decision allowed it.")
            elif pending := self._pending(switch.gate):
                yield Item("consent-pending", switch.gate, pending.reason)
            elif switch.gate in CONSENT_GATES and not switch.signed_for:
                yield Item("gate-without-consent", switch.gate, "No pool had consented to it.")
            elif warning := warned.get(switch.gate):
                yield Item("gate-without-consent", switch.gate, warning.reason)

    def _pending(self, gate: str) -> Event | None:
        """The event that began a wait for newcomers, unless the wait was over."""
        events = self._events("gate.consent-pending", "gate.wait-ended")
        last = events.filter(summary__startswith=f"{gate} ").first()
        return last if last and last.action == "gate.consent-pending" else None


class CurrentEvidence(Evidence):
    """Adds what the latest read and the portal's own tables show."""

    is_current = True
    looks_for = set(EXCEPTIONS)

    def __init__(self, cluster: Cluster) -> None:
        # Under the lock, so that the decisions and the history are of one moment.
        with transaction.atomic():
            cluster = locked(cluster)
            at, head = timezone.now(), audit.head()
            self.decisions = unsuperseded(cluster)
        super().__init__(cluster, at, head)
        self.overview = Overview(cluster, self.decisions) if cluster.snapshot_digest else None

    @cached_property
    def read(self) -> GateReading | None:
        if self.overview is None or self.cluster.read_at is None:
            return None
        gates, repair = self.overview.live_gates, self.overview.context.repair
        return GateReading(self.cluster.read_at, self.cluster.read_from_git, gates, repair)

    @cached_property
    def unknowns(self) -> list[str]:
        if self.overview is None:
            return ["The cluster was never imported, so its pools, gates and drift are unknown."]
        context = self.overview.context
        found = [*unchecked_gates(context, self.overview.gates), *unknowns_of(context)]
        if not self.cluster.is_fresh:
            source = "came from Git" if self.cluster.read_from_git else "is old"
            found.append(f"The latest read {source}, so today's gates and drift are unknown.")
        if problem := watch_problem(self.cluster):
            found.append(f"Drift in the repository is unknown just now. {problem}")
        return [*found, *self._unclear_removals()]

    def _pools(self) -> list[str]:
        return [pool.name for pool in self.overview.context.pools] if self.overview else []

    def _workloads_to_decide(self) -> Iterator[tuple[str, str]]:
        if self.overview is None:
            return
        context = self.overview.context
        for pool in context.pools:
            approved = self.overview.approvals.pools.get(pool.name)
            if approved and approved.terms.choices.accepts_downtime:
                why = f"It has one replica on {pool.name}, whose consent waits for this decision."
            elif approved is None and is_exposed(pool, None):
                why = f"It has one replica on {pool.name}, which is constrained and undecided."
            else:
                continue
            standing = approved.standing if approved else frozenset()
            for key in services_at_risk(context, pool):
                if context.workload_owner(context.view.workloads[key]) not in standing:
                    yield key, why
        for key, why in super()._workloads_to_decide():
            if key in context.view.workloads:
                yield key, why

    def _observed(self) -> Iterator[Item]:
        numbers = {it.pk for it in self.decisions} | {it.revision.decision for it in self.positions}
        for mismatch in mismatches(numbers):
            yield Item("history-mismatch", mismatch.subject, mismatch.detail, mismatch.decision)
        yield from self._seen_in_cluster()

    def _seen_in_cluster(self) -> Iterator[Item]:
        if self.overview is None:
            return
        context, approvals = self.overview.context, self.overview.approvals
        for gate in live_without_consent(context, self.overview.gates):
            yield Item("gate-without-consent", gate.name, " ".join(gate.why_off))
        for gate in awaiting_newcomers(self.overview.gates):
            yield Item("consent-pending", gate.name, " ".join(gate.why_off))
        applied = [it for it in self.decisions if it.is_in_force]
        for it in cluster_drift(self.cluster, context, applied):
            yield Item("drift", it.decision.subject or "The cluster", it.reason, it.decision.pk)
        signed = approvals.cluster and approvals.cluster.choices.repair == "legacy"
        is_legacy = self.overview.live_gates[LEGACY_REPAIR] or context.repair == "legacy"
        if is_legacy and not signed:
            detail = "It is on in the latest read, and no decision in force allows it."
            yield Item("legacy-repair", "The cluster", detail)
        for pool in context.pools:
            if is_held(pool.pool.budgets) and pool.name not in approvals.signed_holds:
                yield Item("hold", pool.name, "It is held in the latest read, with no signed hold.")
            if others := context.sharing_clusters(pool):
                detail = f"Its reservation is also used by {listing(others)}."
                yield Item("shared-reservation", pool.name, detail)


def evidence_for(cluster: Cluster, at: datetime | None) -> Evidence:
    if at is None or (at >= timezone.now() and not is_still_to_come(at)):
        return CurrentEvidence(cluster)
    newest = (
        Event.objects.filter(at__lte=at).order_by("-at", "-sequence").values("sequence", "hash")
    )
    return Evidence(cluster, at, Head(**head) if (head := newest.first()) else EMPTY)


def _gap(position: SubjectAsOf) -> Item:
    revision = position.revision
    state = revision.state.replace("in-review", "still in review")
    parts = [f"Revision {revision.number} is {state}.", revision.why]
    if position.successor:
        parts.append(f"Revision {position.successor.number} is in review.")
    return Item(revision.state, position.label, " ".join(filter(None, parts)), revision.decision)


def _signed_exceptions(position: SubjectAsOf) -> Iterator[tuple[str, str]]:
    revision, terms = position.revision, position.terms
    if position.held:
        was_seen = revision.seen_live or revision.partly_live
        seen = "and was seen live" if was_seen else "but is not seen in the cluster"
        lapsed = f" Its decision is {revision.state}, which does not lift the hold."
        yield "hold", f"A hold is signed, {seen}.{'' if position.in_force else lapsed}"
    if not position.in_force:
        return
    if revision.drifted_in_git:
        yield "drift", f"The repository no longer matches revision {revision.number}."
    for signer, roles in _roles_by_signer(position).items():
        if roles > 1:
            yield "both-roles", f"{signer} signed as both reservation owner and service owner."
    for given in revision.standing_acceptances:
        yield (
            "standing-acceptance",
            f"{given.team} accepts the outage of all its services here, now and later. "
            f"{given.given_by} gave that on {given.at:%Y-%m-%d}, and it has covered "
            f"{', '.join(given.covered) or 'nothing so far'}.",
        )
    match terms:
        case PoolTerms():
            if terms.choices.when_full == "wait":
                yield "wait", "When it is full, a broken node stays until a person replaces it."
            if terms.facts.reservation_exclusive is False:
                detail = "Its signers were told that others can use the reservation."
                yield "shared-reservation", detail
        case WorkloadTerms() if terms.choices.protection == "accept-outage":
            yield "accepted-outage", "Its owner accepts an outage whenever its node is lost."
        case ClusterTerms():
            choices = terms.choices
            if choices.repair == "legacy":
                detail = f"{choices.legacy_owner} owns it until {choices.legacy_expires}."
                yield "legacy-repair", detail
            if choices.soak_waiver:
                detail = f"The trial outside production is waived: {choices.soak_waiver}"
                yield "soak-waiver", detail


def _roles_by_signer(position: SubjectAsOf) -> Counter[str]:
    held = {(it.signer, it.role) for it in position.revision.signatures}
    return Counter(signer for signer, _ in sorted(held))
