"""Keeps each cluster's RolloutStatus: in the write that changes it, and by a sweep for the rest."""

import logging
import time
from collections import defaultdict

import msgspec
from django.db import transaction
from django.db.models import F, OuterRef, Subquery

from apps.audit.models import Event
from apps.dashboard.models import RolloutStatus
from apps.dashboard.rollout.progress import describe
from apps.exports.progress import in_git
from apps.exports.selectors import pull_requests_affecting, pushed_and_open
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of, has_soaked, locked
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import Gate, derive_gates
from poolwarden.rollout.live import stage_progress
from poolwarden.rollout.next_steps import Rollout

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 5
_OPEN = (Decision.State.IN_REVIEW, Decision.State.APPROVED)

Pushes = list[tuple[str, list[str]]]  # Each open pull request's commit and warnings.


def store_status(
    cluster: Cluster, context: ClusterContext, approvals: Approvals, gates: dict[str, Gate]
) -> None:
    """The caller holds the cluster's lock."""
    events = Event.objects.filter(cluster=cluster.name).order_by("-sequence")
    newest_event = events.values_list("sequence", flat=True).first()
    needed = ("cluster", "kind", "subject", "state", "review_by", "delivery")
    decisions = list(cluster.decisions.filter(state__in=_OPEN).only(*needed))
    pulls = pull_requests_affecting(cluster)
    rollout = Rollout(context, approvals, gates, in_git(cluster, decisions, pulls))
    stages = [rollout.of_stage(it) for it in stage_progress(context, approvals, gates)]
    progress = describe(rollout, stages, decisions, pulls)
    pushes = [(it.commit, it.warned_lapses) for it in pulls if cluster.name in it.contents.affects]
    action = progress.next_action
    RolloutStatus(
        cluster=cluster,
        action=action.action if action else "",
        action_text=action.text if action else "",
        was_fresh=context.fresh,
        stored_progress=msgspec.to_builtins(progress),
        judged_on=_mark(cluster, newest_event, pushes, fresh=context.fresh, soaked=context.soaked),
    ).save()


def refresh_status(cluster: Cluster) -> None:
    with transaction.atomic():
        cluster = locked(cluster)
        if cluster.snapshot_digest:
            context, approvals = context_of(cluster), approvals_of(cluster)
            store_status(cluster, context, approvals, derive_gates(context, approvals))


def refresh_outdated() -> None:
    """For what changes with no write to the cluster: a read ages, or another soaks or exports."""
    events = Event.objects.filter(cluster=OuterRef("name")).order_by("-sequence")
    clusters = Cluster.objects.filter(archived_at=None).exclude(snapshot_digest="")
    soaked, deadline = has_soaked(), time.monotonic() + SWEEP_SECONDS
    pushes = _pushes_by_cluster()
    for cluster in clusters.annotate(
        newest_event=Subquery(events.values("sequence")[:1]), mark=F("rollout_status__judged_on")
    ):
        if time.monotonic() > deadline:
            break
        mark = _mark(
            cluster,
            cluster.newest_event,
            pushes[cluster.name],
            fresh=cluster.is_fresh,
            soaked=soaked,
        )
        if mark != cluster.mark:
            try:
                refresh_status(cluster)
            except Exception:  # One cluster's trouble must not stop the sweep for the rest.
                logger.exception("The rollout status of %s could not be worked out", cluster.name)


def _pushes_by_cluster() -> defaultdict[str, Pushes]:
    pushes = defaultdict(list)
    fields = ("commit", "warned_lapses", "stored_contents__affects")
    for commit, warnings, affects in pushed_and_open().order_by("pk").values_list(*fields):
        for name in affects or ():
            pushes[name].append((commit, warnings))
    return pushes


def _mark(
    cluster: Cluster, newest_event: int | None, pushes: Pushes, *, fresh: bool, soaked: bool
) -> str:
    return str(
        (newest_event, cluster.snapshot_digest, pushes, fresh, soaked and cluster.is_production)
    )
