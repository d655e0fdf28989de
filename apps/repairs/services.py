"""The one write of the repair log. The caller holds the cluster's lock and has stored the read."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from django.urls import reverse

from apps.accounts.actors import SYSTEM
from apps.audit import services as audit
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of, view_of
from apps.notifications.services import Audience, notify
from apps.repairs import selectors
from apps.repairs.models import LoggedRepair, ServiceOutage
from apps.reviews.approvals import approvals_of
from poolwarden.decisions.context import PLATFORM_TEAM
from poolwarden.repairlog import notices, wording
from poolwarden.repairlog.lifecycle import (
    abandoned,
    follow,
    is_out_of_order,
    last_followed,
    passed_over,
)
from poolwarden.repairlog.model import Repair
from poolwarden.repairlog.reads import Read
from poolwarden.rules.cluster import ClusterView
from poolwarden.rules.repairs import has_broken_nodes


class LastRead(NamedTuple):
    """What was known of the cluster before this read was stored."""

    view: ClusterView | None
    whole_at: datetime | None


def follow_repairs(
    *, cluster: Cluster, at: datetime, last_read: LastRead, is_upload: bool, replacing: bool
) -> None:
    """`replacing` is for another cluster under this name, whose nodes say nothing of the last's."""
    rows = sorted(selectors.open_repairs(cluster), key=lambda it: it.pk)
    if replacing:
        why, last_seen = "Another cluster took this one's name.", last_read.whole_at
        ended = [abandoned(it.repair, why, at=last_seen or it.opened_at) for it in rows]
        _save(cluster, rows, ended, _told_lately(cluster, rows, at), at)
        rows, last_read = [], LastRead(None, None)
    view = view_of(cluster)
    if not (rows or (view and has_broken_nodes(view))):
        return
    lasting = [it.repair for it in rows]
    read = Read(
        context_of(cluster),
        approvals_of(cluster),
        at,
        last_whole_at=last_followed(lasting, last_read.whole_at),
        before=last_read.view,
        is_upload=is_upload,
    )
    earlier = selectors.last_repairs_of(cluster, read.broken.keys() - {it.node for it in rows})
    if not replacing and is_out_of_order(read, [*lasting, *earlier]):
        _save(cluster, rows, [passed_over(it, read) for it in lasting], [], at)
        return
    told = _told_lately(cluster, rows, at)
    repairs, news = notices.with_waiting_told(
        follow(read, lasting), told, read, cluster=cluster.name
    )
    _save(cluster, rows, repairs, told, at)
    _tell(cluster, news)


def _told_lately(cluster: Cluster, rows: Sequence[LoggedRepair], at: datetime) -> list[Repair]:
    """Those that a node may be relapsing from, or that share a notice with an open repair."""
    times = [told.at for it in rows for told in it.repair.told]
    return selectors.told_and_ended(cluster, since=min([at - notices.RELAPSE_WITHIN, *times]))


def _save(
    cluster: Cluster,
    rows: Sequence[LoggedRepair],
    repairs: Sequence[Repair],
    told: Sequence[Repair],
    at: datetime,
) -> None:
    stored = {it.repair.key: it for it in rows}
    for repair in repairs:
        row = stored.get(repair.key)
        if row is None or row.repair != repair:
            saved = LoggedRepair.of(cluster, repair, row.pk if row else None)
            saved.save()
            ServiceOutage.objects.bulk_create(ServiceOutage.of(saved))
            _record(saved, row.repair if row else None, repair, at)
    _tell(cluster, notices.endings_to_tell(repairs, told, at=at, cluster=cluster.name))


def _record(row: LoggedRepair, before: Repair | None, repair: Repair, at: datetime) -> None:
    def record(verb: str, summary: str, reason: str, **after: object) -> None:
        audit.record(
            f"repair.{verb}",
            f"The node {repair.node} {summary}.",
            actor=SYSTEM,
            about=audit.About(row.cluster.name, repair.pool),
            reason=reason,
            after={"repair": row.pk, "node": repair.node, **after},
        )

    if before is None:
        record(
            "opened",
            f"is unhealthy: {wording.describe_fault(repair)}",
            wording.describe_opening(repair),
            began=repair.began,
            predicted=repair.predicted and repair.predicted.outcome,
            workloads=[it.workload for it in repair.affected],
        )
    wait = repair.waits_for_a_person
    if wait and not (before and any(it.cause == wait.cause for it in before.waits)):
        summary = f"waits for a person, because of {wording.CAUSES[wait.cause]}"
        record("waiting", summary, wait.message, cause=wait.cause)
    if repair.lacks_consent and not (before and before.lacks_consent):
        summary, reason = (
            "was terminated first, without consent",
            wording.describe_missing_consent(repair),
        )
        record("without-consent", summary, reason, removed=repair.removed)
    if repair.may_lack_consent and not (before and before.may_lack_consent):
        summary = "is gone, and the reads cannot rule out a terminate-first without consent"
        record("consent-unknown", summary, repair.explanation, removed=repair.removed)
    if repair.ended_at:
        record(
            "ended",
            wording.OUTCOMES[repair.outcome or "unknown"],
            wording.describe_ending(repair),
            outcome=repair.outcome,
            predicted=repair.predicted and repair.predicted.outcome,
            outage_minutes=repair.outages(at),
            idle_cost=repair.idle_cost(at),
        )


def _tell(cluster: Cluster, news: Iterable[notices.Notice]) -> None:
    for it in news:
        path = reverse("live", args=[cluster.name])
        if it.kind == "repair-ended" and len(it.pools) == 1:
            path = reverse("pool", args=[cluster.name, it.pools[0]])
        to = Audience(teams=it.teams, platform=PLATFORM_TEAM in it.teams)
        notify(kind=it.kind, title=it.title, body=it.body, path=path, to=to)
