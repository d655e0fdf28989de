"""How long nodes took to launch and pods to start.

A condition keeps only its last change, so a restart, a reboot or a flap overwrites the moment that
is wanted. Such an object gives no sample.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import label, moment
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import Sample
from poolwarden.inventory.samples import newest

_SECOND = timedelta(seconds=1)
_LONGEST_LAUNCH = timedelta(hours=1)
_LONGEST_START = timedelta(hours=2)  # With the pull of a large image, and init containers.
# Only its length tells a probe that failed and recovered from a large model that was loading.
_LONGEST_WARM_UP = timedelta(hours=1)
_LONGEST_READINESS_GATE = timedelta(minutes=5)
_STATUS_LAG = timedelta(minutes=1)  # A kubelet reports on its node and its pods separately.
_SHORTEST_WARM_UP = -_STATUS_LAG


def launches(claims: Iterable[wire.Object]) -> dict[str, tuple[Sample, ...]]:
    """By pool, from each NodeClaim's creation until it was initialized."""
    found = defaultdict(list)
    for claim in claims:
        metadata, status = claim.metadata or wire.NO_METADATA, claim.status or wire.NO_STATUS
        pool = label(metadata.labels, "karpenter.sh/nodepool")
        rebooted = any(condition.type == "Rebooting" for condition in status.conditions or ())
        created = moment(metadata.creation_timestamp)
        initialized = moment(true_since(status).get("Initialized"))
        if not (pool and created and initialized) or rebooted:
            continue
        if _SECOND <= (took := initialized - created) <= _LONGEST_LAUNCH:
            found[pool].append(
                Sample(name=as_text(metadata.name), at=created, seconds=took.seconds)
            )
    return {pool: newest(found[pool]) for pool in sorted(found)}


def true_since(status: wire.Status) -> dict[str, str | None]:
    """The conditions that hold, each with the time of its last change as it is written."""
    since = {}
    for condition in status.conditions or ():
        if condition.status in ("True", True):
            since[condition.type] = condition.last_transition_time
    return since


def start_of(
    name: str, created: str | None, status: wire.Status, since: Mapping[str, str | None]
) -> Sample | None:
    """From a pod's scheduling until it was Ready. `since` is its `true_since`."""
    scheduled, ready = moment(since.get("PodScheduled")), moment(since.get("Ready"))
    if not (scheduled and ready and _SECOND <= (took := ready - scheduled) <= _LONGEST_START):
        return None
    # When a node stops answering, its pods lose Ready and keep ContainersReady.
    if since.get("ContainersReady") != since["Ready"]:
        containers_ready = moment(since.get("ContainersReady")) or ready
        if ready - containers_ready > _LONGEST_READINESS_GATE:
            return None
    last_started = scheduled
    for container in (*(status.init_container_statuses or ()), *(status.container_statuses or ())):
        if container.restart_count not in (0, "0", None):
            return None
        running = container.state and container.state.running
        if running and (started := moment(running.started_at)) and started > last_started:
            last_started = started
    if not _SHORTEST_WARM_UP <= ready - last_started <= _LONGEST_WARM_UP:
        return None
    born = scheduled if created == since["PodScheduled"] else moment(created)
    return Sample(name=name, at=scheduled, seconds=took.seconds, created=born)


def ready_since(nodes: Mapping[str, wire.Object]) -> dict[str | None, datetime | None]:
    return {
        name: moment(true_since(node.status or wire.NO_STATUS).get("Ready"))
        for name, node in nodes.items()
    }


def waited_for_node(start: Sample, node_ready: datetime | None) -> bool:
    """Its node turned Ready in the meantime, so the time is not the pod's own."""
    if node_ready is None or node_ready <= start.at:
        return False
    return node_ready - start.at <= timedelta(seconds=start.seconds) + _STATUS_LAG
