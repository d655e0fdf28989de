"""The Fleet page's waves and rows, from a fixed number of queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from django.db.models import Case, QuerySet, When

from apps.dashboard.rollout.progress import ClusterProgress, OpenPullRequest, progress_now
from apps.fleet.models import Cluster, Wave, is_fresh_read
from apps.fleet.selectors import SOAK
from apps.repairs.records import Record, soak_weeks
from apps.reviews.signable import awaited_seats
from poolwarden.rollout.next_action import NextAction, leading_action
from poolwarden.rules.wording import listing

_IN_SHORT = {
    "do-not-merge": "",
    "merge": "",
    "export": "An export",
    "by-hand": "A manual step",
    "apply": "The base branch to be applied",
    "import": "Its first import",
    "decide": "Decisions to be proposed",
    "read": "A recent read",
    "upgrade": "Karpenter 1.15",
    "soak": "The soak in non-production",
}
_ENDED_BY_A_READ = ("import", "read", "apply", "upgrade")


@dataclass(frozen=True, slots=True)
class Soak:
    """Only the time that reads have covered counts."""

    covered: timedelta

    @property
    def is_over(self) -> bool:
        return self.covered >= SOAK

    def __str__(self) -> str:
        return "Soaked" if self.is_over else f"Soak: day {self.covered.days + 1} of {SOAK.days}"


@dataclass(frozen=True, slots=True)
class Row:
    cluster: Cluster
    progress: ClusterProgress
    awaited: list[str]
    soak_repairs: Record | None = None

    @property
    def note(self) -> str:
        """Its next action, unless the pull request or the awaited teams say it already."""
        action = self.progress.next_action
        if action is None and not self.progress.stages:
            return "Being worked out"
        if action is None:
            return "" if self.awaited or self.progress.pull_requests else "Nothing"
        if action.action == "sign":
            return "" if self.awaited else "A signature has no team that can be asked for it."
        if action.action == "wait" and action.reasons:
            return action.reasons[0]
        return _IN_SHORT.get(action.action, action.text)

    @property
    def soak(self) -> Soak | None:
        cluster = self.cluster
        return _soak(cluster.environment, cluster.repair_live_since, cluster.read_at)


@dataclass(slots=True)
class WaveSection:
    """Its figures and its action are of the whole wave, whichever of its rows are shown."""

    wave: Wave
    rows: list[Row]
    clusters: int = 0
    repairing: int = 0
    unjudged: int = 0
    soak: Soak | None = None
    soaking: list[int] = field(default_factory=list)  # The clusters that soak, or have.
    soak_repairs: Record | None = None
    action: NextAction | None = None
    due_in: Sequence[str] = ()

    @property
    def due_in_words(self) -> str:
        if len(self.due_in) == self.clusters > 1:
            return "both clusters" if self.clusters == 2 else f"all {self.clusters} clusters"
        return listing(self.due_in, most=4)

    @property
    def awaits_several_reads(self) -> bool:
        return len(self.due_in) > 1 and bool(self.action and self.action.action in _ENDED_BY_A_READ)

    @property
    def pull_request(self) -> OpenPullRequest | None:
        """The one that its action is about."""
        due = (row for row in self.rows if row.cluster.name in self.due_in)
        pulls = {pull.title: pull for row in due for pull in row.progress.pull_requests}
        return next(iter(pulls.values())) if len(pulls) == 1 else None


def in_wave_order(clusters: QuerySet[Cluster], waves: Sequence[Wave]) -> QuerySet[Cluster]:
    position = Case(*(When(wave=it.name, then=at) for at, it in enumerate(waves)), default=0)
    return clusters.select_related("rollout_status").order_by(position, "name")


def rows_of(clusters: Sequence[Cluster]) -> list[Row]:
    awaited = awaited_teams(clusters)
    return [Row(it, progress_now(it), awaited[it.pk]) for it in clusters]


def awaited_teams(clusters: Sequence[Cluster]) -> defaultdict[int, list[str]]:
    """By cluster. A signature that completes nothing refreshes no status, so this is asked anew."""
    seats = awaited_seats().filter(decision__cluster__in=[it.pk for it in clusters])
    awaited = defaultdict(list)
    for cluster, team in seats.values_list("decision__cluster", "team").order_by("team").distinct():
        awaited[cluster].append(team)
    return awaited


def sections_of(waves: Sequence[Wave], rows: Sequence[Row]) -> list[WaveSection]:
    sections = {it.name: WaveSection(it, []) for it in waves}
    for row in rows:
        # An archived cluster may still name a wave that has been removed.
        name = row.cluster.wave
        sections.setdefault(name, WaveSection(Wave(name=name), [])).rows.append(row)
    actions: dict[str, dict[str, NextAction]] = defaultdict(dict)
    soak_starts: dict[int, datetime] = {}
    for it in Cluster.objects.filter(archived_at=None, wave__in=list(sections)).values_list(
        *("pk", "name", "wave", "environment", "read_at", "read_from_git", "repair_live_since"),
        *("rollout_status__was_fresh", "rollout_status__action", "rollout_status__action_text"),
    ):
        pk, name, wave, environment, read_at, from_git, since, was_fresh, action, text = it
        section, is_fresh = sections[wave], is_fresh_read(read_at, from_git=from_git)
        section.clusters += 1
        section.repairing += bool(since and is_fresh)
        soak = _soak(environment, since, read_at)
        if soak and since:
            section.soaking.append(pk)
            soak_starts[pk] = since
        if soak and (section.soak is None or soak.covered > section.soak.covered):
            section.soak = soak
        if read_at is None:
            actions[wave][name] = NextAction.to("import")
        elif was_fresh is None:
            section.unjudged += 1
        elif was_fresh and not is_fresh:
            actions[wave][name] = NextAction.to("read")
        elif action:
            actions[wave][name] = NextAction(action, text)
    weeks = soak_weeks(soak_starts)
    for name, section in sections.items():
        section.action, section.due_in = leading_action(actions[name]) or (None, ())
        section.soak_repairs = weeks.of(*section.soaking)
        section.rows = [replace(it, soak_repairs=weeks.of(it.cluster.pk)) for it in section.rows]
    return [it for it in sections.values() if it.clusters or it.rows]


def _soak(environment: str, since: datetime | None, read_at: datetime | None) -> Soak | None:
    if environment == Cluster.Environment.NON_PRODUCTION and since and read_at:
        return Soak(read_at - since)
    return None
