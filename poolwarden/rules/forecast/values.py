"""What goes into a what-if and what comes out."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct

RepairOutcome = Literal[
    "replace-first",
    "terminate-first",
    "reboot",
    "delete-empty",
    "legacy-delete",
    "blocked-capacity",
    "blocked-breaker",
    "held",
    "vetoed",
    "off",
    "unknown",
]
Impact = Literal["down", "degraded", "none", "unknown"]
LONGEST_STATED_MINUTES = 30 * 24 * 60


class StatedFacts(Struct, frozen=True):
    """What a person knows and the cluster cannot show."""

    reservation_size: int | None = None
    reservation_exclusive: bool | None = None
    hourly_cost: float | None = None  # Of one node.
    relaunch_minutes: float | None = None  # From asking for a machine until it is a Ready node.
    reboot_permission: bool | None = None
    startup_minutes: Mapping[str, float] = {}  # By workload key.
    graceful_drain: frozenset[str] = frozenset()  # Workloads to treat as covered by it.
    recent_reboots: int = 0  # Repair's reboots of this node in the last 24 hours.
    counts_on_room: bool = True  # False takes the pods to fit nowhere else, even if they do today.
    counts_on_free_slots: bool = True  # False takes the reservation to be full.

    def __post_init__(self) -> None:
        minutes = (self.relaunch_minutes, *self.startup_minutes.values())
        if not all(0 <= (value or 0) <= LONGEST_STATED_MINUTES for value in minutes):
            raise ValueError(f"Minutes must be between 0 and {LONGEST_STATED_MINUTES}.")
        amounts = (self.reservation_size, self.hourly_cost, self.recent_reboots)
        if not all(0 <= (value or 0) < math.inf for value in amounts):
            raise ValueError("A size, cost or count must be a number from zero up.")


class Range(Struct, frozen=True):
    low: float
    high: float | None  # None is no bound.


class Step(Struct, frozen=True):
    at: datetime  # The earliest that it happens.
    event: str
    assumed: bool = False
    latest: datetime | None = None  # Set when the time is an estimate with a later end.


class Outage(Struct, frozen=True):
    workload: str
    impact: Impact
    starts: datetime | None
    min_minutes: float
    max_minutes: float | None  # None is no bound.
    note: str
    last_replica: bool = False  # No replica on another node would keep it serving.
    needs_a_person: bool = False  # Nothing ends it by itself.


class Prediction(Struct, frozen=True, kw_only=True):
    outcome: RepairOutcome
    summary: str
    repair_starts: datetime | None = None
    drain_minutes: float | None = None
    timeline: tuple[Step, ...] = ()
    outages: tuple[Outage, ...] = ()
    idle_minutes: Range | None = None  # Until a healthy machine holds the reserved or fixed slot.
    idle_cost: Range | None = None
    slot_risk: str | None = None
    assumptions: tuple[str, ...] = ()
    node: str | None = None  # The node followed; None when the input shows none that fits.
    by_consolidation: bool = False  # Then `repair_starts` is when consolidation deletes the node.


class Minutes(Struct, frozen=True):
    """An uncertain length of time, for arithmetic. `high` is infinite when there is no bound."""

    low: float
    high: float

    @classmethod
    def exactly(cls, minutes: float) -> "Minutes":
        return cls(minutes, minutes)

    def __add__(self, other: "Minutes") -> "Minutes":
        return Minutes(self.low + other.low, self.high + other.high)

    def at_least(self, other: "Minutes") -> "Minutes":
        return Minutes(max(self.low, other.low), max(self.high, other.high))

    def or_longer(self) -> "Minutes":
        return Minutes(self.low, math.inf)

    def as_range(self, *, scale: float = 1, digits: int = 1) -> Range:
        high = None if self.high == math.inf else round(self.high * scale, digits)
        return Range(round(self.low * scale, digits), high)


NO_TIME = Minutes(0, 0)
