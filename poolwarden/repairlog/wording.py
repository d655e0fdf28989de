"""A repair in sentences, for the history, notices and pages."""

from collections.abc import Sequence
from datetime import UTC, datetime

from poolwarden.repairlog.model import Between, Cause, Outcome, Repair
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.wording import (
    cost_between,
    length,
    length_between,
    listing,
    moment,
    printable,
    short_name,
)

OUTCOMES: dict[Outcome, str] = {
    "replace-first": "was replaced, then removed",
    "terminate-first": "was removed before a replacement existed",
    "delete-empty": "was deleted once it was empty",
    "recovered": "recovered",
    "unknown": "is gone, and how it went is unknown",
}
CAUSES: dict[Cause, str] = {
    "toleration": "the fault's toleration",
    "veto": "a veto",
    "breaker": "the breaker",
    "hold": "a hold",
    "budget": "a budget",
    "capacity": "a full pool",
    "off": "repair being off",
    "unknown": "something unknown",
}
_SERVICES_NAMED = 3


def describe_time(when: Between) -> str:
    times = (it.astimezone(UTC) for it in (when.earliest, when.latest))
    first, last = (f"{moment(it)} {it.year}" for it in times)
    if first == last:
        return f"at {last}"
    if first[5:] == last[5:]:  # The same day.
        first = first[:5]
    return f"between {first} and {last}"


def describe_minutes(minutes: Range) -> str:
    if minutes.high is None:
        return f"at least {length(minutes.low)}" if minutes.low else "an unknown time"
    return length_between(minutes.low, minutes.high)


def describe_cost(cost: Range) -> str:
    if cost.high is None:
        return f"at least {cost_between(cost.low, cost.low, currency='$')}"
    return cost_between(cost.low, cost.high, currency="$")


def describe_fault(repair: Repair) -> str:
    fault = repair.fault
    if fault is None:
        return "it is rebooting"
    reason = f" ({printable(fault.reason[:80])})" if fault.reason else ""
    return f"{fault.type}={fault.status}{reason}"


def describe_idle(repairs: Sequence[Repair], seen_at: datetime) -> str:
    """Empty where no slot is paid for."""
    idle = [found for it in repairs if (found := it.idle_minutes(seen_at))]
    if not idle:
        return ""
    costs = [found for it in repairs if (found := it.idle_cost(seen_at))]
    slots = "The slot" if len(idle) == 1 else "Together, the slots"
    is_open = any(it.restored is None and it.ended_at is None for it in repairs)
    stood = ("has stood" if len(idle) == 1 else "have stood") if is_open else "stood"
    time = f"{slots} {stood} idle for {describe_minutes(total(idle))}"
    if len(costs) < len(idle):
        return f"{time}, at a cost that nobody has stated."
    return f"{time}, which cost {describe_cost(total(costs))}."


def describe_outages(repairs: Sequence[Repair], seen_at: datetime) -> str:
    down: dict[str, tuple[float, str]] = {}
    unknown = set()
    for repair in repairs:
        for it in repair.affected:
            minutes, name = it.outage(repair.ended_at or seen_at), short_name(it.workload)
            if minutes is None:
                unknown.add(name)
            elif it.outages:
                tense = "has been" if it.is_down and not repair.ended_at else "was"
                said = minutes.low, f"{name} {tense} down for {describe_minutes(minutes)}."
                if it.is_down and not minutes.low:
                    said = 0, f"{name} {'was last seen' if repair.ended_at else 'is'} down."
                down[it.workload] = max(said, down.get(it.workload, said))
    worst = [sentence for _, sentence in sorted(down.values(), reverse=True)]
    if len(worst) > _SERVICES_NAMED:
        worst[_SERVICES_NAMED - 1 :] = [f"{len(worst) - _SERVICES_NAMED + 1} more went down too."]
    if not all(it.affected_known for it in repairs):
        worst.append("No read showed every workload, so who was affected is unknown.")
    elif unknown:
        worst.append(f"The effect on {listing(sorted(unknown), most=3)} is unknown.")
    return " ".join(worst) or "No service was seen down."


def describe_opening(repair: Repair) -> str:
    names = listing((short_name(it.workload) for it in repair.affected), most=5)
    return _joined(
        f"It began {describe_time(repair.began)}.",
        f"It runs {names}." if names else "",
        f"Predicted: {repair.predicted.summary}" if repair.predicted else "",
    )


def describe_ending(repair: Repair) -> str:
    assert repair.ended_at
    waited = dict.fromkeys(CAUSES[it.cause] for it in repair.waits if it.cause != "toleration")
    return _joined(
        repair.explanation,
        f"It was held up by {listing(waited)}." if waited else "",
        describe_outages([repair], repair.ended_at),
        describe_idle([repair], repair.ended_at),
    )


def describe_missing_consent(repair: Repair) -> str:
    assert repair.removed
    return _joined(
        f"{repair.node} was removed {describe_time(repair.removed)}, before a replacement existed.",
        "Karpenter's settings allowed that, and no decision in force consented to it.",
        repair.explanation,
        "No read shows whether Karpenter or a person removed it.",
    )


def total(ranges: Sequence[Range]) -> Range:
    is_bounded = all(it.high is not None for it in ranges)
    high = sum(it.high or 0 for it in ranges) if is_bounded else None
    return Range(sum(it.low for it in ranges), high)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
