"""What repair did over a year or a soak, summed by the database."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.db.models.expressions import Combinable
from django.utils import timezone

from apps.fleet.models import Cluster
from apps.fleet.selectors import SOAK
from apps.repairs.models import LoggedRepair, ServiceOutage
from apps.reviews.models import Decision
from poolwarden.repairlog.verdicts import Compared, longest
from poolwarden.repairlog.wording import total
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.wording import count

YEAR = timedelta(days=365)

_OUTCOMES = {
    "replace-first": "replaced first",
    "terminate-first": "removed first",
    "delete-empty": "deleted once empty",
    "recovered": "recovered",
    "unknown": "with an unknown end",
    "open": "still open",
}
_Group = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Record:
    """Its verdicts and its figures are of the repairs that have ended."""

    outcomes: Counter[str]
    verdicts: Counter[str]
    waited: int  # For a person.
    without_consent: int
    longest_outage: Compared | None
    idle_cost: Compared | None  # Of those with a stated cost.

    @property
    def repairs(self) -> int:
        return self.outcomes.total()

    @property
    def ended(self) -> int:
        return self.verdicts.total()

    @property
    def by_outcome(self) -> str:
        named = ((self.outcomes[key], words) for key, words in _OUTCOMES.items())
        return ", ".join(f"{number:,} {words}" for number, words in named if number)

    def __str__(self) -> str:
        notable = {
            "longer than predicted": self.verdicts["longer"],
            "waited for a person": self.waited,
            "with no consent on record": self.without_consent,
        }
        notes = (f"{number:,} {words}" for words, number in notable.items() if number)
        repairs = count(self.repairs, "repair") if self.repairs else "no repair seen"
        return ", ".join([repairs, *notes])


class Records:
    """Of several clusters, from one query."""

    def __init__(self, rows: QuerySet[LoggedRepair] | QuerySet[ServiceOutage]) -> None:
        self._groups = defaultdict(list)
        for group in _grouped(rows):
            self._groups[group["cluster"]].append(group)

    def of(self, *clusters: int) -> Record:
        return _record(group for cluster in clusters for group in self._groups[cluster])

    def together(self) -> Record:
        return self.of(*self._groups)


def year_of(cluster: Cluster, kind: str, subject: str) -> Record:
    return years_of([cluster.pk], kind, subject).together()


def years_of(clusters: Collection[int], kind: str, subject: str) -> Records:
    """Of a decision's subject. A service's holds only the repairs that could take it down."""
    year = Q(cluster__in=clusters, opened_at__gte=timezone.now() - YEAR)
    if kind == Decision.Kind.WORKLOAD:
        return Records(ServiceOutage.objects.filter(year, workload=subject))
    repairs = LoggedRepair.objects.filter(year)
    return Records(repairs.filter(pool=subject) if kind == Decision.Kind.POOL else repairs)


def soak_weeks(starts: Mapping[int, datetime]) -> Records:
    """The repairs that opened or ended in the first seven days of each cluster's repair."""
    # Fixed times let the database use its indexes, so clusters that began on one day share some.
    by_day = defaultdict(list)
    for cluster, start in starts.items():
        by_day[start.replace(hour=0, minute=0, second=0, microsecond=0)].append(cluster)
    roughly = Q(pk__in=[])
    for day, clusters in by_day.items():
        roughly |= Q(_within(day, day + timedelta(days=1) + SOAK), cluster__in=clusters)
    since = F("cluster__repair_live_since")
    return Records(LoggedRepair.objects.filter(roughly, _within(since, since + SOAK)))


def _within(start: datetime | Combinable, end: datetime | Combinable) -> Q:
    return Q(opened_at__range=(start, end)) | Q(ended_at__range=(start, end))


def _grouped(rows: QuerySet[LoggedRepair] | QuerySet[ServiceOutage]) -> Iterable[_Group]:
    figures: dict[str, Any] = {
        "rows": Count("*"),
        "waits": Count("pk", filter=Q(waited=True)),
        "unconsented": Count("pk", filter=Q(lacks_consent=True)),
    }
    summed = {"outage": Max} | ({"cost": Sum} if rows.model is LoggedRepair else {})
    for figure, combine in summed.items():
        for name in (figure, f"predicted_{figure}"):
            low, high = f"{name}_low", f"{name}_high"
            figures[f"{name}_from"], figures[f"{name}_to"] = combine(low), combine(high)
            figures[f"{name}_unbounded"] = Count(low) - Count(high)
    return rows.order_by().values("cluster", "outcome", "verdict").annotate(**figures)


def _record(found: Iterable[_Group]) -> Record:
    groups = list(found)
    outcomes, verdicts = Counter[str](), Counter[str]()
    for group in groups:
        # A repair has no verdict until it ends, which can be well after its node has gone.
        outcomes[group["outcome"] if group["verdict"] else "open"] += group["rows"]
        if group["verdict"]:
            verdicts[group["verdict"]] += group["rows"]
    outages, costs = _ranges(groups, "outage"), _ranges(groups, "cost")
    return Record(
        outcomes,
        verdicts,
        waited=sum(group["waits"] for group in groups),
        without_consent=sum(group["unconsented"] for group in groups),
        longest_outage=Compared(longest(_ranges(groups, "predicted_outage")), longest(outages))
        if outages
        else None,
        idle_cost=Compared(total(_ranges(groups, "predicted_cost")), total(costs))
        if costs
        else None,
    )


def _ranges(groups: list[_Group], name: str) -> list[Range]:
    return [
        Range(it[f"{name}_from"], None if it[f"{name}_unbounded"] else it[f"{name}_to"])
        for it in groups
        if it.get(f"{name}_from") is not None
    ]
