"""`whatif` for a person: the answer first, then how it comes about."""

from poolwarden.reports.terminal import Page, Tone
from poolwarden.rules.forecast.timings import Timings
from poolwarden.rules.forecast.values import Outage, Prediction, Range, Step
from poolwarden.rules.wording import cost_between, length, length_between, moment

_GOOD_OUTCOMES = ("replace-first", "delete-empty", "reboot")
_IMPACT_TONES: dict[str, Tone] = {"down": "error", "none": "good"}


def render(prediction: Prediction, timings: Timings, page: Page, *, pool: str) -> str:
    tone: Tone = "good" if prediction.outcome in _GOOD_OUTCOMES else "warning"
    page.paragraph(prediction.summary, label=f"{prediction.outcome}: ", label_tone=tone)
    page.gap()
    for label, value in _figures(prediction, pool):
        page.paragraph(value, label=f"{label:<15}", label_tone="faint")
    _timeline(prediction, page)
    if prediction.outages:
        page.heading("Workloads on the node")
    for outage in prediction.outages:
        page.paragraph(
            _headline(outage), label="  ", tone=_IMPACT_TONES.get(outage.impact, "warning")
        )
        page.paragraph(outage.note, label="    ")
    page.heading("Launch and startup times")
    page.paragraph(f"A new node: {timings.launch}", label="  ")
    for outage in prediction.outages:
        page.paragraph(f"{outage.workload}: {timings.startup[outage.workload]}", label="  ")
    if prediction.assumptions:
        page.heading("Assumptions")
    for assumption in prediction.assumptions:
        page.paragraph(assumption, label="  - ")
    return page.text()


def _figures(prediction: Prediction, pool: str) -> list[tuple[str, str]]:
    never = "unknown" if prediction.outcome == "unknown" else "never"
    starts = prediction.repair_starts
    figures = [
        ("Pool", pool + (f", node {prediction.node}" if prediction.node else "")),
        (
            "Deleted" if prediction.by_consolidation else "Repair starts",
            moment(starts) if starts else never,
        ),
    ]
    if prediction.drain_minutes is not None:
        bound = prediction.drain_minutes
        figures.append(("Drain", f"at most {length(bound)}" if bound else "none"))
    if idle := prediction.idle_minutes:
        figures.append(("Slot idle", length_between(idle.low, idle.high)))
    if prediction.idle_cost:
        figures.append(("Idle cost", _money(prediction.idle_cost)))
    if prediction.slot_risk:
        figures.append(("Slot risk", prediction.slot_risk))
    return figures


def _timeline(prediction: Prediction, page: Page) -> None:
    marked = any(step.assumed for step in prediction.timeline)
    page.heading(f"Timeline (UTC{'; ~ is estimated or assumed' if marked else ''})")
    width = max(len(_clock(step)) for step in prediction.timeline)
    day = None
    for step in prediction.timeline:
        if step.at.date() != day:
            day = step.at.date()
            page.paragraph(f"{day:%A} {day.day} {day:%B %Y}", label="  ", tone="faint")
        page.paragraph(step.event, label=f"  {_clock(step):<{width}}  ")


def _clock(step: Step) -> str:
    earliest, latest = step.at, step.latest or step.at
    text = f"{'~' if step.assumed else ' '}{earliest:%H:%M}"
    if days := (latest.date() - earliest.date()).days:
        return f"{text}-{latest:%H:%M}+{days}d"
    return text if text.endswith(f"{latest:%H:%M}") else f"{text}-{latest:%H:%M}"


def _headline(outage: Outage) -> str:
    if outage.impact in ("none", "unknown"):
        return f"{outage.workload}: {'no outage' if outage.impact == 'none' else 'unknown'}"
    if outage.needs_a_person and outage.impact == "down":
        return f"{outage.workload}: down until a person acts"
    if outage.max_minutes is None and not outage.min_minutes:
        return f"{outage.workload}: {outage.impact}, with no end in sight"
    lasts = length_between(outage.min_minutes, outage.max_minutes)
    return f"{outage.workload}: {outage.impact} for {lasts}"


def _money(cost: Range) -> str:
    if cost.high is None:
        return f"at least {cost.low:,.2f}, with no upper bound" if cost.low else "no upper bound"
    return cost_between(cost.low, cost.high)
