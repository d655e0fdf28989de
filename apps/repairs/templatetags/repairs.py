"""Figures of the repair log in words, and its record for the pages of the apps below this one."""

from collections.abc import Sequence

from django import template

from apps.repairs.records import Record, Records, year_of, years_of
from apps.reviews.views.across.rows import Row
from poolwarden.repairlog.verdicts import NOTHING, UNKNOWN
from poolwarden.repairlog.wording import describe_cost, describe_minutes
from poolwarden.rules.forecast.values import Range

register = template.Library()
register.simple_tag(year_of)


@register.simple_tag
def years_across(rows: Sequence[Row]) -> Records | None:
    """For those of a proposal's revisions that are not their subject's first."""
    later = [row.decision for row in rows if row.decision.number > 1]
    if not later:
        return None
    return years_of([it.cluster_id for it in later], later[0].kind, later[0].subject)


@register.filter
def of_cluster(records: Records, cluster: int) -> Record:
    return records.of(cluster)


@register.filter
def as_minutes(minutes: Range) -> str:
    return {NOTHING: "none", UNKNOWN: "unknown"}.get(minutes) or describe_minutes(minutes)


@register.filter
def as_cost(cost: Range) -> str:
    return "unknown" if cost == UNKNOWN else describe_cost(cost)
