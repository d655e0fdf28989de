"""Every team that anything names: who is in it, what it owns and what waits for it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, QuerySet

from apps.accounts.models import Team, User
from apps.accounts.teams import team_warnings
from apps.fleet.models import Pool, Workload
from apps.notifications.models import Channel
from apps.reviews.signable import awaited_seats


@dataclass(frozen=True, slots=True)
class TeamSummary:
    name: str
    members: list[str]
    pools: int
    workloads: int
    channels: int
    waiting: int
    warning: str | None

    @property
    def can_sign(self) -> bool:
        return self.warning is None


def owned_pools() -> QuerySet[Pool]:
    return Pool.objects.filter(cluster__archived_at=None, retired_at=None, auto_mode=False)


def owned_workloads() -> QuerySet[Workload]:
    return Workload.objects.filter(cluster__archived_at=None)


def team_summaries(only: str | None = None) -> list[TeamSummary]:
    """By name. A label can name a team that nobody is in, and that is what this must show."""

    def counts(rows: QuerySet[Any], team: str, of: str = "*") -> Counter[str]:
        rows = rows.filter(**{team: only}) if only else rows.exclude(**{team: ""})
        return Counter(
            dict(rows.order_by().values_list(team).annotate(n=Count(of, distinct=of != "*")))
        )

    pools = counts(owned_pools(), "owner")
    # All of them are counted from the owners' index alone, which a join to the clusters rules out.
    workloads = counts(Workload.objects.all(), "owner")
    workloads -= counts(Workload.objects.filter(cluster__archived_at__isnull=False), "owner")
    channels = counts(Channel.objects.all(), "team")
    waiting = counts(awaited_seats(), "team", of="decision")
    teams = Team.objects.filter(name=only) if only else Team.objects.all()
    memberships = User.teams.through.objects.filter(team__in=teams).order_by("user__username")
    members: dict[str, list[str]] = defaultdict(list)
    for team, person, is_active in memberships.values_list(
        "team__name", "user__username", "user__is_active"
    ):
        members[team] += [person] if is_active else []
    names = sorted({*members, *pools, *workloads, *channels, *waiting})
    warnings = team_warnings(names)
    return [
        TeamSummary(
            name=name,
            members=members[name],
            pools=pools[name],
            workloads=workloads[name],
            channels=channels[name],
            waiting=waiting[name],
            warning=warnings.get(name),
        )
        for name in names
    ]
