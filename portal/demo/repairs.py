"""A week of repairs in one demo cluster, given to the repair log as the reads that saw them."""

import copy
import io
import json
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.actors import SYSTEM
from apps.fleet.models import Cluster
from apps.fleet.selectors import locked, view_of
from apps.fleet.services.snapshots import store_snapshot
from apps.repairs.services import LastRead, follow_repairs
from poolwarden.inventory.reader import read_stream
from portal.demo.dumps import Object

_MINUTE = timedelta(minutes=1)


@transaction.atomic
def replay_a_week(cluster: Cluster, dump: Object) -> None:
    """Leaves `dump` as the cluster is now, with one node that waits for a person."""
    cluster = locked(cluster)
    soaking_since = cluster.repair_live_since
    for at in _reads(dump, timezone.now()):
        # The reads in between found nothing new.
        cluster.read_at = cluster.workloads_read_at = at - 5 * _MINUTE
        last_read = LastRead(view_of(cluster), cluster.workloads_read_at)
        snapshot = read_stream(io.BytesIO(json.dumps(dump).encode()), name=f"{cluster.name}.json")
        store_snapshot(actor=SYSTEM, cluster=cluster, snapshot=snapshot, read_at=at)
        follow_repairs(
            cluster=cluster, at=at, last_read=last_read, is_upload=False, replacing=False
        )
    Cluster.objects.filter(pk=cluster.pk).update(repair_live_since=soaking_since)


def _reads(dump: Object, now: datetime) -> Iterator[datetime]:
    """Changes the dump, and yields each time at which it is read."""
    fault = now - timedelta(days=5, minutes=200)
    _report(dump, "web-1", "StorageReady", "False", fault)
    yield fault + 3 * _MINUTE
    _launch(dump, "web-3", like="web-0", at=fault + 32 * _MINUTE)
    yield fault + 33 * _MINUTE
    _remove(dump, "web-1", successor="web-3")
    yield fault + 38 * _MINUTE

    fault = now - timedelta(days=4, minutes=50)
    _report(dump, "search-2", "ContainerRuntimeReady", "False", fault)
    yield fault + 4 * _MINUTE
    _remove(dump, "search-2", successor=None)
    yield fault + 34 * _MINUTE
    _launch(dump, "search-5", like="search-0", at=fault + 38 * _MINUTE)
    _move_pods(dump, None, "search-5")
    yield fault + 39 * _MINUTE

    fault = now - timedelta(days=2, minutes=500)
    _report(dump, "search-1", "NetworkingReady", "False", fault)
    yield fault + 4 * _MINUTE
    _report(dump, "search-1", "NetworkingReady", "True", fault + 7 * _MINUTE)
    yield fault + 9 * _MINUTE

    _node(dump, "search-3")["metadata"]["annotations"] = {"karpenter.sh/do-not-repair": "true"}
    _report(dump, "search-3", "KernelReady", "False", now - 34 * _MINUTE)
    yield now


def _node(dump: Object, name: str) -> Object:
    nodes: list[Object] = [it for it in dump["items"] if it["kind"] == "Node"]
    return next(it for it in nodes if it["metadata"]["name"] == name)


def _report(dump: Object, node: str, kind: str, status: str, at: datetime) -> None:
    [condition] = (it for it in _node(dump, node)["status"]["conditions"] if it["type"] == kind)
    condition.update(status=status, lastTransitionTime=_written(at))


def _launch(dump: Object, name: str, *, like: str, at: datetime) -> None:
    node = copy.deepcopy(_node(dump, like))
    node["metadata"].update(name=name, creationTimestamp=_written(at))
    for condition in node["status"]["conditions"]:
        condition["lastTransitionTime"] = _written(at)
    dump["items"].append(node)


def _remove(dump: Object, name: str, *, successor: str | None) -> None:
    dump["items"].remove(_node(dump, name))
    _move_pods(dump, name, successor)


def _move_pods(dump: Object, source: str | None, target: str | None) -> None:
    for item in dump["items"]:
        if item["kind"] == "Pod" and item["spec"]["nodeName"] == source:
            item["spec"]["nodeName"] = target


def _written(at: datetime) -> str:
    return f"{at:%Y-%m-%dT%H:%M:%SZ}"
