"""Small Kubernetes objects, and ways to hand them to the reader."""

import io
import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import yaml

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.reader import read_files, read_stream

SECRET = "hunter2-s3cr3t"
MORNING = datetime(2026, 11, 2, 9, tzinfo=UTC)

POOL = """\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
"""


def thing(version, kind, name, *, namespace=None, spec=None, status=None, **metadata):
    if namespace:
        metadata["namespace"] = namespace
    body = {key: value for key, value in (("spec", spec), ("status", status)) if value is not None}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, **body}


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "controller": True, "kind": kind, "name": name}]


def pool(name="general", **spec):
    value = yaml.safe_load(POOL)
    value["metadata"]["name"] = name
    value["spec"] |= spec
    return value


def node(name="n1", *, labels=None, **more):
    usual = {"karpenter.sh/nodepool": "general", "karpenter.sh/initialized": "true"}
    return thing("v1", "Node", name, labels=usual if labels is None else labels, **more)


def pod(name, owner=None, *, on="n1", namespace="shop", phase="Running", spec=None, **metadata):
    if owner:
        metadata["ownerReferences"] = owned_by(*owner.split("/"))
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
    spec = {"nodeName": on, "containers": [container()], **(spec or {})}
    return thing("v1", "Pod", name, namespace=namespace, spec=spec, status=status, **metadata)


def stamp(seconds, *, after=MORNING):
    return f"{after + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def holding(after=MORNING, **seconds):
    """Conditions that each turned true that long after a moment."""
    return [
        {"type": kind, "status": "True", "lastTransitionTime": stamp(it, after=after)}
        for kind, it in seconds.items()
    ]


def started(item, seconds, *, at=MORNING, running=1, restarts=0, **conditions):
    """The pod, scheduled `at` a moment and Ready that many seconds later."""
    conditions = {"PodScheduled": 0, "ContainersReady": seconds, "Ready": seconds} | conditions
    state = {"running": {"startedAt": stamp(running, after=at)}}
    status = {
        "conditions": holding(at, **conditions),
        "containerStatuses": [{"name": "app", "restartCount": restarts, "state": state}],
    }
    return item | {"status": item["status"] | status}


def launched(name, seconds, *, pool="general", at=MORNING, **conditions):
    """A NodeClaim, created `at` a moment and initialized that many seconds later."""
    return thing(
        "karpenter.sh/v1",
        "NodeClaim",
        name,
        labels={"karpenter.sh/nodepool": pool},
        creationTimestamp=stamp(0, after=at),
        status={"conditions": holding(at, Initialized=seconds, **conditions)},
    )


def container(**more):
    return {"name": "app", "image": "app:1", "env": [{"name": "KEY", "value": SECRET}], **more}


def controller(kind, name, *, version="apps/v1", namespace="shop", pods=None, spec=None, **more):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container()]}}
    template["spec"] |= pods or {}
    spec = {"template": template, **(spec or {})}
    return thing(version, kind, name, namespace=namespace, spec=spec, **more)


def karpenter(*, labels=None, **fields):
    main = container(image="public.ecr.aws/karpenter/controller:1.15.1@sha256:ab") | fields
    return controller(
        "Deployment",
        "karpenter",
        namespace="kube-system",
        pods={"containers": [main]},
        labels=labels or {},
    )


def cluster():
    gates = [{"name": "FEATURE_GATES", "value": "NodeRepair=true"}, {"name": "K", "value": SECRET}]
    return [
        pool(disruption={"budgets": [{"nodes": "0", "schedule": "0 8 * * *", "duration": "8h"}]}),
        node("n1"),
        node("n2"),
        thing("v1", "Namespace", "shop", labels={"team": "checkout"}),
        thing("v1", "Namespace", "kube-system"),
        pod("web-5d-a", "ReplicaSet/web-5d", labels={"pod-template-hash": "5d"}),
        pod("agent-a", "DaemonSet/agent", on="n2", namespace="kube-system"),
        controller("Deployment", "web", spec={"replicas": 1}),
        controller("ReplicaSet", "web-5d", ownerReferences=owned_by("Deployment", "web")),
        karpenter(env=gates),
        thing("policy/v1", "PodDisruptionBudget", "web", namespace="shop", spec={"selector": {}}),
    ]


def listed(items, **more):
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}, **more}


def as_json(items, **more):
    return json.dumps(listed(items, **more), indent=4).encode() + b"\n"


def as_yaml(items):
    return yaml.dump(listed(items), Dumper=yaml.CSafeDumper).encode()


class Pipe:
    """Offers only `read`, and less than was asked for."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def read(self, size):
        return self._data.read(min(size, 4099))


def read(data, **options):
    if isinstance(data, list):
        data = as_json(data)
    return read_stream(Pipe(data.encode() if isinstance(data, str) else data), name="f", **options)


def read_folder(files):
    return read_files({name: text.encode() for name, text in files.items()})


def refusal(data):
    with pytest.raises(InputError) as raised:
        read(data)
    assert SECRET not in str(raised.value)
    return str(raised.value)


def content(snapshot):
    """A snapshot without the places that things came from."""

    def strip(value):
        if isinstance(value, dict):
            return {key: strip(part) for key, part in value.items() if key != "source"}
        return [strip(part) for part in value] if isinstance(value, list | tuple) else value

    return strip(msgspec.to_builtins(snapshot))
