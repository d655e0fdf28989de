"""Whether a repair's prediction held."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from poolwarden.repairlog.model import Repair
from poolwarden.rules.forecast.values import Range

Verdict = Literal["held", "longer", "unknown"]

UNKNOWN, NOTHING = Range(0, None), Range(0, 0)


class Compared(NamedTuple):
    """In minutes or in money. Unknown is anything from zero up."""

    predicted: Range
    actual: Range

    @property
    def verdict(self) -> Verdict:
        """In whole units, as pages show them. A prediction with no bound proves nothing."""
        if (bound := self.predicted.high) is None:
            return "unknown"
        if round(self.actual.low) > round(bound):
            return "longer"
        longest = self.actual.high
        return "held" if longest is not None and round(longest) <= round(bound) else "unknown"


def outages_of(repair: Repair, seen_at: datetime) -> dict[str, Compared]:
    """By workload, worst first. It leaves out those that were to keep serving, and did."""
    actual = repair.outages(seen_at)
    found = [
        (it.workload, Compared(it.predicted_outage or UNKNOWN, actual[it.workload] or UNKNOWN))
        for it in repair.affected
    ]
    found.sort(key=lambda it: (-it[1].actual.low, -it[1].predicted.low, it[0]))
    return {key: it for key, it in found if it != (NOTHING, NOTHING)}


def longest_outage_of(repair: Repair, seen_at: datetime) -> Compared:
    outages = list(outages_of(repair, seen_at).values())
    if not repair.affected_known:
        outages.append(Compared(UNKNOWN, UNKNOWN))
    return Compared(longest(it.predicted for it in outages), longest(it.actual for it in outages))


def idle_of(repair: Repair, seen_at: datetime) -> Compared | None:
    predicted = repair.predicted.idle_minutes if repair.predicted else None
    actual = repair.idle_minutes(seen_at)
    return Compared(predicted or UNKNOWN, actual) if actual else None


def cost_of(repair: Repair, seen_at: datetime) -> Compared | None:
    predicted = repair.predicted.idle_cost if repair.predicted else None
    actual = repair.idle_cost(seen_at)
    return Compared(predicted or UNKNOWN, actual) if actual else None


def verdict_on(repair: Repair, seen_at: datetime) -> Verdict:
    """It held if no outage, and no idle slot, outlasted the upper end of its prediction."""
    compared = filter(None, (*outages_of(repair, seen_at).values(), idle_of(repair, seen_at)))
    verdicts = {it.verdict for it in compared}
    if "longer" in verdicts:
        return "longer"
    is_whole = repair.predicted and repair.affected_known and repair.ended_at
    return "held" if is_whole and "unknown" not in verdicts else "unknown"


def longest(ranges: Iterable[Range]) -> Range:
    found = [NOTHING, *ranges]
    is_bounded = all(it.high is not None for it in found)
    high = max(it.high or 0 for it in found) if is_bounded else None
    return Range(max(it.low for it in found), high)
