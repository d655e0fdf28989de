"""One repair as the reads showed it.

The portal stores these structures as JSON, so a field is never renamed or removed, and a new field
has a default. Nothing here says when a node was last seen: a read that finds no change must leave
the repair as it is. So figures of an open repair take `seen_at`, the time of the latest read.
"""

from datetime import datetime, timedelta
from typing import Literal

from poolwarden.inventory.model import Condition, Value
from poolwarden.rules.forecast.values import Impact, Range, RepairOutcome

Outcome = Literal["replace-first", "terminate-first", "delete-empty", "recovered", "unknown"]
Cause = Literal["toleration", "veto", "breaker", "hold", "budget", "capacity", "off", "unknown"]
# To a removal before the replacement. It is not needed where Karpenter's repair cannot do that.
Consent = Literal["given", "missing", "not-needed", "unknown"]

NEEDS_A_PERSON: tuple[Cause, ...] = ("breaker", "capacity", "hold", "veto")


class Between(Value, frozen=True):
    """A moment, as closely as the reads show it."""

    earliest: datetime
    latest: datetime

    @classmethod
    def exactly(cls, at: datetime) -> "Between":
        return cls(at, at)


class Span(Value, frozen=True):
    start: Between
    end: Between | None = None  # None while it lasts, or if its end was never seen.

    def minutes(self, seen_at: datetime) -> Range:
        if self.end is None:
            return Range(_minutes(seen_at - self.start.latest), None)
        shortest = _minutes(self.end.earliest - self.start.latest)
        return Range(shortest, _minutes(self.end.latest - self.start.earliest))


class Wait(Value, frozen=True, kw_only=True):
    cause: Cause
    message: str
    span: Span
    until: datetime | None = None  # When it was to end by itself.


class Predicted(Value, frozen=True, kw_only=True):
    """The forecast for this node, made by the read that opened its repair."""

    outcome: RepairOutcome
    summary: str
    idle_minutes: Range | None = None
    idle_cost: Range | None = None


class Affected(Value, frozen=True, kw_only=True):
    """A workload that had a pod on the node."""

    workload: str
    owner: str | None = None
    predicted_impact: Impact = "unknown"
    predicted_minutes: Range | None = None  # Of that impact.
    outages: tuple[Span, ...] | None = None  # With nothing serving. None when that is unknown.
    # It has nothing serving elsewhere, so a move between two reads may hide an outage.
    depends_on_node: bool = False
    placed: int | None = None  # How many of its pods had a node before any left this one.

    @property
    def is_down(self) -> bool:
        return any(it.end is None for it in self.outages or ())

    @property
    def predicted_outage(self) -> Range | None:
        if self.predicted_impact in ("degraded", "none"):
            return Range(0, 0)
        return self.predicted_minutes if self.predicted_impact == "down" else None

    def outage(self, seen_at: datetime) -> Range | None:
        if self.outages is None:
            return None
        lengths = [it.minutes(seen_at) for it in self.outages]
        high = None if self.is_down else round(sum(it.high or 0 for it in lengths), 1)
        return Range(round(sum(it.low for it in lengths), 1), high)


class Told(Value, frozen=True, kw_only=True):
    """A notice that covers this repair. Repairs with the same team and time share one."""

    team: str
    cause: Cause
    at: datetime


class Trail(Value, frozen=True, kw_only=True):
    """What the next read is compared with. It is shown to nobody."""

    changed_at: datetime  # The last read that changed the repair.
    clock: datetime | None = None  # The newest time on any node, in the reads that changed it.
    # The last whole read that was followed, while later ones have been out of order.
    followed_until: datetime | None = None
    created: datetime | None = None  # Tells the node from a later one of its name.
    # A replacement is created after this, by time and then by name.
    newest_peer: tuple[datetime, str]
    was_empty: bool = False
    was_full: bool = False
    empties_at: datetime | None = None  # When the forecast has it deleted as empty.
    was_dead: bool = False
    drained_first: bool = False  # A read showed its pods evicted with nowhere to go.
    replaced_beside: bool = False  # A read showed it and its replacement together.


class Repair(Value, frozen=True, kw_only=True):
    node: str
    pool: str
    owner: str | None = None  # The pool's.
    fault: Condition | None = None  # None when it was first seen rebooting.
    began: Between
    opened_at: datetime  # The read that first showed it.
    predicted: Predicted | None = None  # None when it was first seen with its repair under way.
    waits: tuple[Wait, ...] = ()
    affected: tuple[Affected, ...] = ()
    affected_known: bool = False  # A whole read showed the node, so no workload is left out.
    holds_slot: bool = False  # A reserved or fixed one, which is paid for while it is idle.
    hourly_cost: float | None = None
    rebooted: bool = False
    removed: Between | None = None
    replacement: str | None = None
    restored: Between | None = None  # It is healthy, or replaced, or gone and not missed.
    outcome: Outcome | None = None  # Known once the node is gone or healthy.
    explanation: str = ""  # What shows that outcome.
    inferred: bool = False  # The outcome fell between two reads, and follows from the settings.
    consent: Consent = "unknown"
    ended_at: datetime | None = None  # The read that also showed its services back.
    told: tuple[Told, ...] = ()
    relapse: bool = False  # Its owners have lately heard that this node recovered.
    trail: Trail

    @property
    def key(self) -> tuple[str, datetime]:
        return self.node, self.opened_at

    @property
    def waits_for_a_person(self) -> Wait | None:
        lasting = (it for it in self.waits if it.span.end is None)
        return next((it for it in lasting if it.cause in NEEDS_A_PERSON), None)

    @property
    def lacks_consent(self) -> bool:
        return self.outcome == "terminate-first" and self.consent == "missing"

    @property
    def may_lack_consent(self) -> bool:
        if self.outcome == "terminate-first":
            return self.consent == "unknown"
        is_unseen = self.outcome == "unknown" and self.removed is not None
        return is_unseen and self.consent in ("missing", "unknown")

    def idle_minutes(self, seen_at: datetime) -> Range | None:
        if not self.holds_slot:
            return None
        return Span(self.began, self.restored).minutes(self.ended_at or seen_at)

    def idle_cost(self, seen_at: datetime) -> Range | None:
        """None also when nobody has stated what a node costs."""
        idle = self.idle_minutes(seen_at)
        if idle is None or self.hourly_cost is None:
            return None
        rate = self.hourly_cost / 60
        high = None if idle.high is None else round(idle.high * rate, 2)
        return Range(round(idle.low * rate, 2), high)

    def outages(self, seen_at: datetime) -> dict[str, Range | None]:
        """By workload, in minutes. None is unknown."""
        return {it.workload: it.outage(self.ended_at or seen_at) for it in self.affected}


def _minutes(length: timedelta) -> float:
    return round(max(0, length / timedelta(minutes=1)), 1)
