"""Most of a year's repairs, inserted in bulk. The first cluster's first pool has 5%."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from django.utils import timezone

from apps.fleet.models import Cluster
from apps.fleet.selectors import SOAK
from apps.repairs.models import LoggedRepair, ServiceOutage
from benchmarks.scale.clusters import TEAMS_PER_CLUSTER, Size, is_reserved
from benchmarks.scale.company import AGE
from poolwarden.inventory.model import Condition
from poolwarden.repairlog.model import Affected, Between, Predicted, Repair, Span, Trail, Wait
from poolwarden.rules.forecast.values import Range

BUSIEST_SHARE = 20
_BATCH = 2000
_BETWEEN_READS = timedelta(minutes=5)


def fill(size: Size) -> None:
    rows = _rows(size)
    while batch := list(islice(rows, _BATCH)):
        stored = LoggedRepair.objects.bulk_create(batch)
        ServiceOutage.objects.bulk_create(it for row in stored for it in ServiceOutage.of(row))
    # The Fleet page sums a week for each cluster that has soaked.
    soaked = Cluster.objects.filter(environment=Cluster.Environment.NON_PRODUCTION)
    soaked.update(repair_live_since=timezone.now() - 4 * SOAK)


def _rows(size: Size) -> Iterator[LoggedRepair]:
    """Oldest first, as they would have been written."""
    chance, clusters = random.Random(1), list(Cluster.objects.order_by("name"))
    teams, first = size.teams, timezone.now() - AGE - timedelta(days=1)
    for number in range(size.repairs):
        at = first + AGE * number / size.repairs
        cluster, pool = chance.randrange(size.clusters), chance.randrange(size.pools)
        if number % BUSIEST_SHARE == 0:
            cluster, pool = 0, 0
        team = teams[(cluster + pool % TEAMS_PER_CLUSTER) % size.clusters]
        yield LoggedRepair.of(clusters[cluster], _repair(f"node-{number}", pool, team, at, chance))


def _repair(node: str, pool: int, team: str, at: datetime, chance: random.Random) -> Repair:
    def after(minutes: float) -> Between:
        moment = at + timedelta(minutes=minutes)
        return Between(moment, moment + _BETWEEN_READS)

    is_full, began, lasts = is_reserved(pool), Between.exactly(at), chance.uniform(15, 70)
    waits = [Wait(cause="toleration", message="It may clear.", span=Span(began, after(10)))]
    if chance.random() < 0.05:
        lasts += 600
        waits.append(Wait(cause="breaker", message="Too many.", span=Span(after(10), after(610))))
    single, *replicated = (f"{team}/Deployment/service-{pool}-{it}" for it in range(5))
    down = Affected(
        workload=single,
        predicted_impact="down",
        predicted_minutes=Range(14, 69),
        outages=(Span(began, after(lasts)),),
    )
    serving = (Affected(workload=it, predicted_impact="degraded", outages=()) for it in replicated)
    ended = after(lasts).latest
    return Repair(
        node=node,
        pool=f"pool-{pool}",
        fault=Condition(type="Ready", status="Unknown", reason="NodeStatusUnknown", since=at),
        began=began,
        opened_at=at + _BETWEEN_READS,
        predicted=Predicted(
            outcome="terminate-first" if is_full else "replace-first",
            summary="After 30 minutes, Karpenter repairs the node.",
            idle_minutes=Range(40, 70) if is_full else None,
            idle_cost=Range(7, 12.25) if is_full else None,
        ),
        waits=tuple(waits),
        affected=(down, *serving),
        affected_known=True,
        holds_slot=is_full,
        hourly_cost=10.5 if is_full else None,
        removed=after(lasts - 10),
        restored=after(lasts),
        outcome="terminate-first" if is_full else "replace-first",
        explanation="One read showed the node, and the next showed another in its place.",
        consent="given",
        ended_at=ended,
        trail=Trail(changed_at=ended, newest_peer=(at, "")),
    )
