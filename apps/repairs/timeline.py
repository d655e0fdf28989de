"""A pool's repairs as its page draws them: the open ones, then a page of those that ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.core.paginator import Page, Paginator

from apps.fleet.models import Cluster
from apps.repairs.models import LoggedRepair
from apps.repairs.records import Record, year_of
from apps.repairs.selectors import open_repairs, repairs_of, seen_at
from apps.reviews.models import Decision
from apps.reviews.timelines import Bar
from poolwarden.decisions.outlook import ProjectedCluster
from poolwarden.repairlog import verdicts, wording
from poolwarden.repairlog.model import Repair
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.repairs import RepairStatus, repairs_in
from poolwarden.rules.wording import listing, short_name

ON_A_PAGE = 8
SERVICES_DRAWN = 3


@dataclass(frozen=True, slots=True)
class Lane:
    label: str
    bars: list[Bar]
    minutes: Range
    cost: Range | None


@dataclass(frozen=True, slots=True)
class Pair:
    title: str
    verdict: verdicts.Verdict
    lanes: tuple[Lane, Lane]


@dataclass(frozen=True)
class Entry:
    repair: Repair
    seen_at: datetime
    status: RepairStatus | None = None  # From the latest read, while the node is still broken.

    @property
    def headline(self) -> str:
        repair = self.repair
        if repair.outcome:
            return wording.OUTCOMES[repair.outcome]
        return "waits for a person" if repair.waits_for_a_person else "is unhealthy"

    @property
    def fault(self) -> str:
        return wording.describe_fault(self.repair)

    @property
    def waits(self) -> list[str]:
        lasting = [it.message for it in self.repair.waits if it.span.end is None]
        return [it.message for it in self.status.waits] if self.status else lasting

    @property
    def held_up_by(self) -> str:
        causes = (it.cause for it in self.repair.waits if it.cause != "toleration")
        return listing(dict.fromkeys(wording.CAUSES[it] for it in causes))

    @cached_property
    def verdict(self) -> verdicts.Verdict:
        return verdicts.verdict_on(self.repair, self.seen_at)

    @property
    def tone(self) -> str:
        if self.repair.ended_at is None:
            return "bad" if self.repair.waits_for_a_person else "busy"
        if self.repair.lacks_consent:
            return "bad" if self.repair.consent == "missing" else "warn"
        return {"held": "good", "longer": "warn", "unknown": "plain"}[self.verdict]

    @cached_property
    def outages(self) -> dict[str, verdicts.Compared]:
        return verdicts.outages_of(self.repair, self.seen_at)

    @property
    def undrawn(self) -> str:
        return listing(map(short_name, list(self.outages)[SERVICES_DRAWN:]))

    @property
    def pairs(self) -> Iterator[Pair]:
        drawn: list[tuple[str, str, verdicts.Compared, verdicts.Compared | None]] = [
            (f"Outage of {short_name(key)}", "bad", minutes, None)
            for key, minutes in list(self.outages.items())[:SERVICES_DRAWN]
        ]
        if idle := verdicts.idle_of(self.repair, self.seen_at):
            drawn.append(
                ("Paid for and idle", "warn", idle, verdicts.cost_of(self.repair, self.seen_at))
            )
        ends = (it.high or it.low for _, _, minutes, _ in drawn for it in minutes)
        axis = max([1, *ends]) * 1.1
        label = "Actual" if self.repair.ended_at else "So far"
        for title, fill, minutes, cost in drawn:
            predicted, actual = minutes
            predicted_cost, actual_cost = cost or (None, None)
            lanes = (
                Lane("Predicted", _bars(predicted, axis, "busy"), predicted, predicted_cost),
                Lane(label, _bars(actual, axis, fill), actual, actual_cost),
            )
            yield Pair(title, minutes.verdict, lanes)


@dataclass(frozen=True, slots=True)
class Timeline:
    year: Record
    open: list[Entry]
    more_open: int
    page: "Page[LoggedRepair]"
    ended: list[Entry]


def timeline_of(
    cluster: Cluster, pool: str, page_number: str | None, running: ProjectedCluster | None = None
) -> Timeline:
    """`running` is the pool as it is now, unless it is retired."""
    lasting = [it.repair for it in open_repairs(cluster).filter(pool=pool)]
    lasting.sort(key=lambda it: (not it.waits_for_a_person, it.opened_at, it.node))
    statuses: dict[str, RepairStatus] = {}
    if lasting and running and cluster.read_at:
        broken = repairs_in(running.view, running.view.pools[pool], cluster.read_at, running.facts)
        statuses = {it.node: it for it in broken}
    ended = repairs_of(cluster, pool=pool).exclude(ended_at=None)
    page = Paginator(ended, ON_A_PAGE).get_page(page_number)
    return Timeline(
        year=year_of(cluster, Decision.Kind.POOL, pool),
        open=[
            # A later node can bear the name of one that was removed.
            Entry(it, seen_at(cluster, it), None if it.removed else statuses.get(it.node))
            for it in lasting[:ON_A_PAGE]
        ],
        more_open=len(lasting[ON_A_PAGE:]),
        page=page,
        ended=[Entry(it.repair, seen_at(cluster, it.repair)) for it in page],
    )


def _bars(minutes: Range, axis: float, fill: str) -> list[Bar]:
    if minutes == verdicts.UNKNOWN:
        return []
    low = round(minutes.low * 100 / axis, 2)
    high = 100 if minutes.high is None else round(minutes.high * 100 / axis, 2)
    return [Bar(0, low, fill), Bar(low, round(high - low, 2), fill, uncertain=True)]
