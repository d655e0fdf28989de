"""Who is told that a node waits for a person, and that its repair has ended.

A read gives a team one notice of each kind at most, however many nodes and pools it concerns.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec.structs import replace

from poolwarden.decisions.context import PLATFORM_TEAM
from poolwarden.repairlog.model import NEEDS_A_PERSON, Cause, Repair, Told
from poolwarden.repairlog.reads import Read
from poolwarden.repairlog.wording import (
    CAUSES,
    OUTCOMES,
    describe_idle,
    describe_outages,
)
from poolwarden.rules.repairs import RepairStatus
from poolwarden.rules.wording import count, listing, short_name

# For this long a notice covers the pool's other nodes, and a relapse is given time to clear.
QUIET = timedelta(hours=1)
RELAPSE_WITHIN = timedelta(days=1)
# A zone's nodes return one by one, and as the breaker lifts, the last of them meet another cause.
_HEALING = timedelta(minutes=15)
_ONE_INCIDENT = timedelta(minutes=5)  # Faults that began this close together, in any pool.
_LONGEST_BODY = 500  # A chat shows no more, and half a command must never be pasted.


class Notice(NamedTuple):
    kind: Literal["repair-waits", "repair-ended"]
    teams: list[str]
    title: str
    body: str
    pools: list[str]


def with_waiting_told(
    repairs: Sequence[Repair], ended: Sequence[Repair], read: Read, *, cluster: str
) -> tuple[list[Repair], list[Notice]]:
    """`ended` holds the repairs that ended lately and had been told of."""
    recovered = {
        it.node
        for it in ended
        if it.outcome == "recovered" and it.ended_at and read.at - it.ended_at < RELAPSE_WITHIN
    }
    lately: defaultdict[tuple[str, Cause], list[tuple[Repair, Told]]] = defaultdict(list)
    for repair in repairs:
        for earlier in repair.told:
            if read.at - earlier.at < QUIET and not repair.ended_at:
                lately[earlier.team, earlier.cause].append((repair, earlier))
    healing = {
        it.pool
        for it in (*ended, *repairs)
        if it.outcome == "recovered" and it.restored and read.at - it.restored.latest < _HEALING
    }
    found, news = [], defaultdict(list)
    for repair in repairs:
        is_relapse = repair.relapse or (repair.opened_at == read.at and repair.node in recovered)
        told = list(repair.told)
        for team, cause in _still_to_tell(repair, read, is_relapse=is_relapse):
            if repair.pool in healing and any(it.team == team for it in repair.told):
                continue
            if covering := _covering(repair, lately[team, cause]):
                told.append(covering)
            else:
                told.append(Told(team=team, cause=cause, at=read.at))
                news[team].append(repair)
        found.append(replace(repair, told=tuple(told), relapse=is_relapse))
    return found, [_waiting(teams, group, read, cluster) for teams, group in _shared(news)]


def endings_to_tell(
    repairs: Sequence[Repair], ended: Sequence[Repair], *, at: datetime, cluster: str
) -> list[Notice]:
    """A team hears once every repair that shared its notice has ended."""
    lasting = {(told.team, told.at) for it in repairs if not it.ended_at for told in it.told}
    over: defaultdict[str, set[datetime]] = defaultdict(set)
    for repair in repairs:
        unfinished = {told.team for told in repair.told if (told.team, told.at) in lasting}
        for told in repair.told:
            if told.team not in unfinished:
                over[told.team].add(told.at)
    news = {
        team: [
            it
            for it in (*ended, *repairs)
            if any(told.team == team and told.at in times for told in it.told)
        ]
        for team, times in over.items()
    }
    return [_ending(teams, group, at, cluster) for teams, group in _shared(news)]


def _covering(repair: Repair, lately: Iterable[tuple[Repair, Told]]) -> Told | None:
    """A notice about the same pool, or about a node that failed with it, as in a lost zone."""
    for other, told in lately:
        failed_together = abs(other.began.latest - repair.began.latest) <= _ONE_INCIDENT
        if other.pool == repair.pool or failed_together:
            return told
    return None


def _still_to_tell(repair: Repair, read: Read, *, is_relapse: bool) -> Iterator[tuple[str, Cause]]:
    wait = repair.waits_for_a_person
    if wait is None or repair.ended_at or repair.node not in read.broken:
        return
    if is_relapse and read.at - wait.span.start.latest < QUIET:
        return
    context, view = read.context, read.view
    services = (view.workloads.get(view.keys.current(it.workload)) for it in repair.affected)
    teams = {context.workload_owner(it) for it in services if it}
    teams.add(context.pool_owner(view.pools[repair.pool]) or PLATFORM_TEAM)
    teams -= {told.team for told in repair.told if told.cause == wait.cause}
    yield from ((team, wait.cause) for team in sorted(filter(None, teams)))


def _shared(news: dict[str, list[Repair]]) -> Iterable[tuple[list[str], list[Repair]]]:
    """Teams that hear of the same repairs get the same notice."""
    groups: dict[object, tuple[list[str], list[Repair]]] = {}
    for team, repairs in sorted(news.items()):
        groups.setdefault(tuple(it.key for it in repairs), ([], repairs))[0].append(team)
    return groups.values()


def _waiting(teams: list[str], repairs: list[Repair], read: Read, cluster: str) -> Notice:
    waits = [(wait.cause, it) for it in repairs if (wait := it.waits_for_a_person)]
    causes = [CAUSES[cause] for cause in NEEDS_A_PERSON if any(cause == it for it, _ in waits)]
    # The command is for one node, and the one whose removal stops the least that still serves.
    _, first = min(
        waits,
        key=lambda it: (
            NEEDS_A_PERSON.index(it[0]),
            sum(service.depends_on_node for service in it[1].affected),
            -sum(service.is_down for service in it[1].affected),
        ),
    )
    status, pools = read.broken[first.node], _pools(repairs)
    cause = status.waits[-1].message
    if len(pools) > 1:
        cause = f"In {first.pool}: {cause}"
    outages, idle = describe_outages(repairs, read.at), describe_idle(repairs, read.at)
    body = _fitted(cause, outages, idle, _action(first, status, cluster))
    verb = "waits" if len(repairs) == 1 else "wait"
    title = f"{_named(repairs, cluster)} {verb} for a person, because of {listing(causes)}"
    return Notice("repair-waits", teams, title, body, pools)


def _ending(teams: list[str], repairs: list[Repair], at: datetime, cluster: str) -> Notice:
    outcomes = defaultdict(list)
    for it in repairs:
        outcomes[OUTCOMES[it.outcome or "unknown"]].append(it.node)
    sentences = [
        f"{names[0] if len(names) == 1 else f'Each of {listing(names, most=3)}'} {outcome}."
        for outcome, names in outcomes.items()
    ]
    sentences += [describe_outages(repairs, at), describe_idle(repairs, at)]
    if any(it.outcome == "recovered" for it in repairs):
        sentences.append("If it fails again within a day, you hear once it has waited an hour.")
    title = f"{_named(repairs, cluster)} no longer {'waits' if len(repairs) == 1 else 'wait'}"
    return Notice("repair-ended", teams, title, " ".join(filter(None, sentences)), _pools(repairs))


def _pools(repairs: list[Repair]) -> list[str]:
    return sorted({it.pool for it in repairs})


def _named(repairs: list[Repair], cluster: str) -> str:
    nodes = repairs[0].node if len(repairs) == 1 else count(len(repairs), "broken node")
    return f"{nodes} of {listing(_pools(repairs), most=3)} in {cluster}"


def _action(repair: Repair, status: RepairStatus, cluster: str) -> str:
    if status.remedy is None:
        return ""
    advice = status.remedy.advice
    stopped = [short_name(it.workload) for it in repair.affected if it.depends_on_node]
    if stopped and status.remedy.removes_first:
        advice += f" It takes {listing(stopped, most=2)} down."
    return f"{advice} Against {cluster}, run: {status.remedy.command}"


def _fitted(cause: str, outages: str, idle: str, action: str) -> str:
    """The action comes last, so that nothing follows its command. The title has the cause too."""
    drafts = ((cause, outages, idle), (outages, idle), (idle or outages,), ())
    bodies = [" ".join(filter(None, (*it, action))) for it in drafts]
    return next((it for it in bodies if len(it) <= _LONGEST_BODY), action)
