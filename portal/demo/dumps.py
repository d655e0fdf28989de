"""Writes what `kubectl get ... -o json` would print for a demo cluster."""

import zlib
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import yaml

from poolwarden.karpenter.policies import ACCELERATOR_CONDITION, AGENT_CONDITIONS
from portal.demo.clusters import NAMESPACE_OWNERS, App, DemoCluster

Object = dict[str, Any]

_HASH = "6c9f7d"

_SINCE = "2026-11-16T08:00:00Z"


def dump_of(cluster: DemoCluster) -> Object:
    items = [_object("v1", "Namespace", "kube-system"), *_karpenter(cluster)]
    for namespace, team in NAMESPACE_OWNERS.items():
        items.append(_object("v1", "Namespace", namespace, labels={"team": team}))
    for pool in _pools(cluster):
        items += [pool, *_machines(cluster, pool)]
    for offset, app in enumerate(cluster.apps):
        count = cluster.nodes[app.pool]
        nodes = [f"{app.pool}-{(offset + index) % count}" for index in range(app.replicas)]
        items += workload_objects(app, nodes, {"nodeSelector": {"pool": app.pool}}, {})
    return {"apiVersion": "v1", "items": items, "kind": "List"}


def with_start_times(dump: Object) -> Object:
    """Each pod has taken from one to three minutes to be Ready, and six more to load a model."""
    for pod in (it for it in dump["items"] if it["kind"] == "Pod"):
        took = timedelta(seconds=60 + zlib.crc32(pod["metadata"]["name"].encode()) % 120)
        took += timedelta(minutes=6 if pod["metadata"]["namespace"] == "vision" else 0)
        scheduled = datetime.fromisoformat(_SINCE) + timedelta(hours=1)
        pod["status"]["conditions"] = [
            {"type": name, "status": "True", "lastTransitionTime": f"{at:%Y-%m-%dT%H:%M:%SZ}"}
            for name, at in (("PodScheduled", scheduled), ("Ready", scheduled + took))
        ]
    return dump


def _pools(cluster: DemoCluster) -> list[Object]:
    pools: dict[str, Object] = {}
    for path in cluster.pool_files:
        for document in yaml.safe_load_all(path.read_text()):
            pool = pools.setdefault(document["metadata"]["name"], document)
            if pool is not document:
                pool["spec"].setdefault("disruption", {}).update(document["spec"]["disruption"])
    return list(pools.values())


def _object(version: str, kind: str, name: str, **metadata: Any) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}


def _conditions(*types: str) -> list[Object]:
    return [{"type": name, "status": "True", "lastTransitionTime": _SINCE} for name in types]


def _machines(cluster: DemoCluster, pool: Object) -> Iterator[Object]:
    name, template = pool["metadata"]["name"], pool["spec"]["template"]
    labels = {
        **template["metadata"]["labels"],
        **{it["key"]: it["values"][0] for it in template["spec"]["requirements"]},
        "karpenter.sh/nodepool": name,
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
    }
    node_class = _object("karpenter.k8s.aws/v1", "EC2NodeClass", name)
    status: Object = {"capacity": {"cpu": "8"}, "nodeInfo": {"kubeletVersion": "v1.34.3"}}
    watched = [it for it in AGENT_CONDITIONS if it != ACCELERATOR_CONDITION]
    if labels["karpenter.sh/capacity-type"] == "reserved":
        reservation = f"cr-{zlib.crc32(f'{cluster.name}/{name}'.encode()):017x}"
        labels["karpenter.k8s.aws/capacity-reservation-id"] = reservation
        listed = {"id": reservation, "instanceMatchCriteria": "targeted", "state": "active"}
        node_class["status"] = {"capacityReservations": [listed]}
        status["capacity"]["nvidia.com/gpu"] = "4"
        watched.append(ACCELERATOR_CONDITION)
    yield node_class
    for index in range(cluster.nodes[name]):
        node = _object("v1", "Node", f"{name}-{index}", labels=labels, creationTimestamp=_SINCE)
        yield node | {"status": status | {"conditions": _conditions("Ready", *watched)}}


def _karpenter(cluster: DemoCluster) -> Iterator[Object]:
    values = yaml.safe_load(cluster.values.read_text())
    gates = ",".join(
        f"{gate[0].upper()}{gate[1:]}={str(on).lower()}"
        for gate, on in values["settings"]["featureGates"].items()
    )
    container = {
        "name": "controller",
        "image": f"public.ecr.aws/karpenter/controller:{cluster.karpenter}",
        "env": [
            {"name": "FEATURE_GATES", "value": gates},
            {"name": "CLUSTER_NAME", "value": cluster.name},
        ],
    }
    yield _object("v1", "Node", "system") | {"status": {"conditions": _conditions("Ready")}}
    yield from workload_objects(App("kube-system", "karpenter", "", 1), ["system"], {}, container)
    agent = _object("apps/v1", "DaemonSet", "node-agent", namespace="kube-system")
    yield agent
    for pool, count in cluster.nodes.items():
        for index in range(count):
            yield _pod(agent, f"node-agent-{pool}-{index}", {"nodeName": f"{pool}-{index}"}, {})


def workload_objects(
    app: App, nodes: list[str], placement: Object, container: Object
) -> Iterator[Object]:
    labels = {"app": app.name}
    usual = {
        "name": "app",
        "image": f"registry.example.org/{app.name}:4.2.0",
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
    }
    pod_spec = placement | {"containers": [usual | container]}
    spec = {
        "replicas": app.replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec},
    }
    owner = _object("apps/v1", app.kind, app.name, namespace=app.namespace) | {"spec": spec}
    yield owner
    if app.kind == "Deployment":
        name = f"{app.name}-{_HASH}"
        owner = _object("apps/v1", "ReplicaSet", name, **_owned_by(owner)) | {"spec": spec}
        yield owner
    own = labels | ({"pod-template-hash": _HASH} if app.kind == "Deployment" else {})
    for index, node in enumerate(nodes):
        yield _pod(owner, f"{app.name}-{index}", pod_spec | {"nodeName": node}, own)
    if app.has_pdb:
        pdb = _object("policy/v1", "PodDisruptionBudget", app.name, namespace=app.namespace)
        yield pdb | {"spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}}}


def _owned_by(owner: Object) -> Object:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": owner["metadata"]["name"], "controller": True}
    return {"namespace": owner["metadata"]["namespace"], "ownerReferences": [reference]}


def _pod(owner: Object, name: str, spec: Object, labels: dict[str, str]) -> Object:
    pod = _object("v1", "Pod", name, labels=labels, **_owned_by(owner))
    return pod | {"spec": spec, "status": {"phase": "Running", "conditions": _conditions("Ready")}}
