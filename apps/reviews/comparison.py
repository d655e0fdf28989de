"""A decision's options side by side, each followed through two kinds of fault."""

from dataclasses import dataclass, replace
from datetime import datetime

import msgspec
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.reviews.timelines import Forecast, forecast_of, shared_axis, timing_lines
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import Option, Recommendation, options_for, recommend
from poolwarden.decisions.outlook import ProjectedCluster, as_decided, pool_in_focus
from poolwarden.decisions.terms import PROTECTION, REPAIR, WHEN_FULL, Terms
from poolwarden.decisions.wording import describe_breaker
from poolwarden.rules.cluster import ClusterView
from poolwarden.rules.forecast.timings import launch_time, startup_time
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.whatif import NO_FACTS

SERVICES_TIMED = 5
MEANINGS = {
    **WHEN_FULL,
    **PROTECTION,
    **REPAIR,
    "wait": f"{WHEN_FULL['wait']} This keeps terminate-first off for every pool in the cluster.",
    "repair": "Start a new machine, move the services to it, then remove the broken one.",
    "hold": "Leave broken machines in this pool to a person. Other pools are not affected.",
}


class ShownOutage(msgspec.Struct, frozen=True, omit_defaults=True):
    """A service's outage in figures, which later measurements are held against."""

    service: str
    pool: str
    at: datetime
    down: dict[str, Range]  # In minutes, by fault. Only where it ends by itself.
    judged_on: tuple[float, ...]  # What `times_behind` gave when it was last forecast.
    is_told: bool = False  # Its team has heard that it grew.


@dataclass(frozen=True, slots=True)
class Card:
    option: Option
    forecasts: list[Forecast]
    outage: ShownOutage | None

    @property
    def meaning(self) -> str:
        return MEANINGS[self.option.key]

    @property
    def slot_risks(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (it.prediction.slot_risk for it in self.forecasts))))

    @property
    def why_slot_is_safe(self) -> str:
        if any(it.prediction.outcome == "unknown" for it in self.forecasts):
            return "Unknown."
        if any(it.prediction.repair_starts for it in self.forecasts):
            return "None expected, on the stated facts."
        return "None from repair, which never frees it."

    def slot_line(self, reserved: bool) -> str | None:
        if not (self.slot_risks or reserved):
            return None
        return f"Risk of losing the slot: {' '.join(self.slot_risks) or self.why_slot_is_safe}"

    @property
    def assumptions(self) -> list[str]:
        lines = (line for it in self.forecasts for line in it.prediction.assumptions)
        return list(dict.fromkeys(lines))


@dataclass(frozen=True, slots=True)
class Comparison:
    pool: str
    reserved: bool
    breaker: str
    cards: list[Card]
    refused: list[Option]
    recommendation: Recommendation | None
    timings: list[str]

    @property
    def advice(self) -> list[str]:
        best = self.recommendation
        return [*([f"Recommended: {best.title.lower()}. {best.why}"] if best else []), self.breaker]

    @property
    def refusals(self) -> list[str]:
        return [f"Not possible here: {it.title.lower()}. {it.refusal}" for it in self.refused]


def compare(
    context: ClusterContext,
    approvals: Approvals,
    subject: str,
    terms: Terms,
    viewer: Actor,
    *,
    alone: bool = False,
) -> Comparison:
    """With `alone`, only the answer that `terms` gives is followed."""
    every_option = options_for(context, approvals, subject, terms)
    options = [it for it in every_option if not alone or it.key == terms.option_key]
    pool = pool_in_focus(context, subject, terms)
    own = [subject] if subject in context.view.workloads else _viewers_own(context, pool, viewer)
    follow = next(iter(own), None)
    at = timezone.now().replace(second=0, microsecond=0)
    possible = [option for option in options if option.refusal is None]
    settings = [as_decided(context, approvals, subject, it.terms, mended=True) for it in possible]
    found = [_forecasts(setting, follow, at) for setting in settings]
    axis = shared_axis(forecast for forecasts in found for forecast in forecasts)
    return Comparison(
        pool=pool,
        breaker=describe_breaker(context.view.pools[pool]),
        reserved=context.view.pools[pool].capacity == "reserved",
        cards=[
            Card(
                option,
                [replace(forecast, axis=axis) for forecast in forecasts],
                _outage(context.view, pool, follow, forecasts) if follow else None,
            )
            for option, forecasts in zip(possible, found, strict=True)
        ],
        refused=[option for option in options if option.refusal],
        recommendation=recommend(context, approvals, subject, every_option),
        timings=timing_lines(settings[0], own) if settings else [],
    )


def outage_now(
    context: ClusterContext,
    approvals: Approvals,
    subject: str,
    terms: Terms,
    service: str,
    at: datetime,
) -> ShownOutage:
    """What a review page would show the service's owner."""
    setting = as_decided(context, approvals, subject, terms, mended=True)
    return _outage(context.view, setting.pool, service, _forecasts(setting, service, at))


def times_behind(view: ClusterView, pool: str, service: str) -> tuple[float, ...]:
    """What the cluster shows of the launch and the start that the service's outage waits for."""
    launch = launch_time(view, view.pools[pool], NO_FACTS)
    startup = startup_time(view.workloads[service].workload, NO_FACTS)
    return launch.low, launch.high, startup.low, startup.high


def _outage(view: ClusterView, pool: str, service: str, forecasts: list[Forecast]) -> ShownOutage:
    down = {
        it.label: Range(it.outage.min_minutes, it.outage.max_minutes)
        for it in forecasts
        if it.outage and it.outage.impact == "down" and not it.outage.needs_a_person
    }
    return ShownOutage(service, pool, forecasts[0].at, down, times_behind(view, pool, service))


def _forecasts(setting: ProjectedCluster, follow: str | None, at: datetime) -> list[Forecast]:
    has_gpus = setting.view.pools[setting.pool].accelerator
    faults = {
        "If the machine dies": "not-ready",
        "If it is faulty but still serving": "xid:79" if has_gpus else "kernel",
    }
    return [
        forecast_of(
            label,
            setting.predict(fault, at=at, follow=follow),
            at=at,
            follow=follow,
            workloads_known=setting.view.snapshot.workloads_known,
        )
        for label, fault in faults.items()
    ]


def _viewers_own(context: ClusterContext, pool: str, viewer: Actor) -> list[str]:
    """The few services with the most to lose: among the viewer's own, if they have one here."""
    residents = [resident.workload for resident in context.view.pools[pool].residents]
    own = [view for view in residents if context.workload_owner(view) in viewer.teams]
    ranked = sorted(own or residents, key=lambda view: view.single_replica is False)
    others = [view for view in ranked[1:SERVICES_TIMED] if own and view.single_replica is not False]
    return [view.key for view in (*ranked[:1], *others)]
