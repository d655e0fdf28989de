"""How long a launch and a start take: as stated, else as measured, else by default."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from poolwarden.inventory.model import Sample, Workload
from poolwarden.rules.cluster import ClusterView, PoolView
from poolwarden.rules.forecast.values import Minutes, StatedFacts
from poolwarden.rules.wording import count, length_between

LAUNCH = Minutes(2, 5)
ACCELERATOR_LAUNCH = Minutes(5, 15)
STARTUP = Minutes(1, 5)
# The next sample is the slowest yet once in n + 1 times, so a range from fewer says little.
ENOUGH_SAMPLES = 5
# From this many, one freak at either end no longer sets the range.
MANY_SAMPLES = 20


class Timing(Struct, frozen=True):
    """In minutes."""

    low: float
    high: float
    samples: int  # Zero unless it is measured.
    source: Literal["stated", "measured", "default"]

    @property
    def minutes(self) -> Minutes:
        return Minutes(self.low, self.high)

    @property
    def span(self) -> str:
        return length_between(self.low, self.high)

    @property
    def origin(self) -> str:
        if self.source == "stated":
            return "as stated"
        if self.source == "default":
            return "a default, since the cluster shows no sample"
        if self.samples < ENOUGH_SAMPLES:
            return f"measured from only {count(self.samples, 'sample')}, so it may well be slower"
        return f"measured from {count(self.samples, 'sample')}"

    def __str__(self) -> str:
        return f"{self.span} ({self.origin})"


class Timings(Struct, frozen=True):
    launch: Timing
    startup: dict[str, Timing]  # By workload key.


def timings_of(cluster: ClusterView, pool: PoolView, facts: StatedFacts) -> Timings:
    residents = (resident.workload.workload for resident in pool.residents)
    return Timings(
        launch_time(cluster, pool, facts), {it.key: startup_time(it, facts) for it in residents}
    )


def launch_time(cluster: ClusterView, pool: PoolView, facts: StatedFacts) -> Timing:
    """From asking for a machine until it is a Ready node."""
    default = ACCELERATOR_LAUNCH if pool.accelerator else LAUNCH
    return _best(facts.relaunch_minutes, cluster.snapshot.launches.get(pool.name, ()), default)


def startup_time(workload: Workload, facts: StatedFacts) -> Timing:
    """From placing a pod until it serves. Of a service with parts, its slowest needed one."""
    stated = facts.startup_minutes.get(workload.key)
    by_part = (_best(stated, samples, STARTUP) for samples in _starts_by_part(workload))
    return max(by_part, key=lambda it: (it.high, it.low))


def _starts_by_part(workload: Workload) -> Iterable[Sequence[Sample]]:
    needed = [part.name for part in workload.parts if part.needed and not part.is_switched_off]
    by_part = [[it for it in workload.starts if it.part == name] for name in needed]
    return by_part or [workload.starts]


def _best(stated: float | None, samples: Sequence[Sample], default: Minutes) -> Timing:
    if stated is not None:
        return Timing(stated, stated, 0, "stated")
    if not samples:
        return Timing(default.low, default.high, 0, "default")
    minutes = [round(sample.seconds / 60, 2) for sample in samples]
    # The newest is never taken for a freak: it may be the first of a larger image or model.
    usual = [*sorted(minutes)[1:-1], minutes[-1]] if len(minutes) >= MANY_SAMPLES else minutes
    return Timing(min(usual), max(usual), len(minutes), "measured")
