"""Turns predictions into bars on one shared axis, and into a sentence on each service."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from poolwarden.decisions.outlook import ProjectedCluster
from poolwarden.karpenter.gates import TERMINATE_FIRST_REPAIR
from poolwarden.rules.forecast.timings import Timing, launch_time, startup_time
from poolwarden.rules.forecast.values import Outage, Prediction, Range
from poolwarden.rules.whatif import NO_FACTS
from poolwarden.rules.wording import cost_between, count, length_between, short_name

_AXES = (60, 90, 120, 180, 240, 480, 720, 1440, 2880, 10_080)


@dataclass(frozen=True, slots=True)
class Bar:
    start: float  # Percentages of the axis.
    width: float
    fill: str
    uncertain: bool = False


@dataclass(frozen=True, slots=True)
class Forecast:
    label: str
    prediction: Prediction
    at: datetime
    outage: Outage | None
    workloads_known: bool
    axis: int = _AXES[0]

    @property
    def impact(self) -> str:
        if self.outage:
            return self.outage.impact
        return "none" if self.workloads_known else "unknown"

    @property
    def verdict(self) -> str:
        if self.outage is None:
            return "No service runs on it" if self.workloads_known else "Its services are unknown"
        return verdict_on(self.outage)

    @property
    def summary(self) -> str:
        return self.prediction.summary.replace(TERMINATE_FIRST_REPAIR, "terminate-first")

    @property
    def others(self) -> list[str]:
        return [verdict_on(it) for it in self.prediction.outages if it is not self.outage]

    @property
    def idle(self) -> str | None:
        minutes = self.prediction.idle_minutes
        if minutes and minutes.high is None and not minutes.low:
            return "until a person acts"
        return length_between(minutes.low, minutes.high) if minutes else None

    @property
    def idle_cost(self) -> str | None:
        return _amounts(self.prediction.idle_cost) if self.prediction.idle_cost else None

    @property
    def steps(self) -> list[tuple[str, str, bool]]:
        return [
            (
                _offsets(self._minute(step.at), self._minute(step.latest or step.at)),
                step.event,
                step.assumed,
            )
            for step in self.prediction.timeline
        ]

    @property
    def ticks(self) -> list[str]:
        return [_short(self.axis * share) for share in (0, 0.5, 1)]

    @property
    def service_bars(self) -> list[Bar]:
        if self.impact == "unknown":
            return [Bar(0, 100, "plain")]
        if self.outage is None:
            return [Bar(0, 100, "good")]
        # Under every option, a pod that is still on the faulty machine may be suffering from it.
        if self.impact == "none":
            moved = self._restored.low
            return self._bars((0, moved, "warn", True), (moved, math.inf, "good", False))
        if self.outage.needs_a_person and self._minute(self.outage.starts or self.at) < 0:
            return [Bar(0, 100, "bad" if self.impact == "down" else "warn")]  # Its pod is dead.
        start = self._minute(self.outage.starts or self.at)
        longest = math.inf if self.outage.max_minutes is None else self.outage.max_minutes
        fill = "bad" if self.impact == "down" else "warn"
        return self._bars(
            (0, start, "warn", True),
            (start, start + self.outage.min_minutes, fill, False),
            (start + self.outage.min_minutes, start + longest, fill, True),
            (start + longest, math.inf, "good", False),
        )

    @property
    def machine_bars(self) -> list[Bar]:
        prediction = self.prediction
        if prediction.repair_starts is None:
            return [Bar(0, 100, "plain" if prediction.outcome == "unknown" else "warn")]
        start, done = self._minute(prediction.repair_starts), self._restored
        latest = math.inf if done.high is None else done.high
        return self._bars(
            (0, start, "warn", False),
            (start, done.low, "busy", False),
            (done.low, latest, "busy", True),
            (latest, math.inf, "good", False),
        )

    @property
    def last_minute(self) -> float:
        ends = [self._restored.high or self._restored.low]
        if self.outage and self.outage.starts:
            lasts = self.outage.max_minutes or self.outage.min_minutes
            ends.append(self._minute(self.outage.starts) + lasts)
        return max(ends)

    @property
    def _restored(self) -> Range:
        if self.prediction.idle_minutes and self.prediction.repair_starts:
            return self.prediction.idle_minutes
        steps = self.prediction.timeline
        return Range(
            max((self._minute(step.at) for step in steps), default=0),
            max((self._minute(step.latest or step.at) for step in steps), default=0),
        )

    def _minute(self, moment: datetime) -> float:
        return (moment - self.at).total_seconds() / 60

    def _bars(self, *spans: tuple[float, float, str, bool]) -> list[Bar]:
        bars = []
        for start, end, fill, uncertain in spans:
            left, right = (min(max(it, 0), self.axis) * 100 / self.axis for it in (start, end))
            if right > left:
                bars.append(Bar(round(left, 2), round(right - left, 2), fill, uncertain))
        return bars


def forecast_of(
    label: str, prediction: Prediction, *, at: datetime, follow: str | None, workloads_known: bool
) -> Forecast:
    outages = [it for it in prediction.outages if follow in (None, it.workload)]
    return Forecast(label, prediction, at, outages[0] if outages else None, workloads_known)


def shared_axis(forecasts: Iterable[Forecast]) -> int:
    longest = max((forecast.last_minute for forecast in forecasts), default=0)
    return next((axis for axis in _AXES if axis > longest), _AXES[-1])


def verdict_on(outage: Outage) -> str:
    name = short_name(outage.workload)
    span = f"for {length_between(outage.min_minutes, outage.max_minutes)}"
    if outage.needs_a_person:
        span = "until a person acts"
    return {
        "down": f"{name} is down {span}",
        "degraded": f"{name} is weakened {span}",
        "none": f"{name} keeps serving",
        "unknown": f"The effect on {name} is unknown",
    }[outage.impact]


def timing_lines(setting: ProjectedCluster, services: Iterable[str]) -> list[str]:
    """The launch and start times behind a forecast, and where each comes from."""
    view, pool, both = setting.view, setting.view.pools[setting.pool], (setting.facts, NO_FACTS)
    lines = [_timing("A new machine is ready", *(launch_time(view, pool, it) for it in both))]
    for key in services:
        times = (startup_time(view.workloads[key].workload, it) for it in both)
        lines.append(_timing(f"A new pod of {short_name(key)} serves", *times))
    return lines


def _timing(event: str, used: Timing, unstated: Timing) -> str:
    line = f"{event} after {used}."
    if used.source == "stated" and unstated.source == "measured":
        line += f" The cluster shows {unstated.span}, from {count(unstated.samples, 'sample')}."
    return line


def _amounts(amount: Range) -> str:
    if amount.high is None:
        return f"${amount.low:,.2f} or more" if amount.low else "it keeps growing"
    return cost_between(amount.low, amount.high, currency="$")


def _offsets(earliest: float, latest: float) -> str:
    low, high = round(earliest), round(latest)
    if earliest < 0:
        return "Just before"
    if low == high:
        return _short(low)
    return f"{low}–{high} min" if high < 120 else f"{_short(low)}+"


def _short(minutes: float) -> str:
    return f"{minutes:g} min" if minutes < 120 else f"{round(minutes / 60, 1):g} h"
