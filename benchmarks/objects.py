"""Full-size Kubernetes objects, with the defaults and status that an API server adds."""

import random
import uuid
from datetime import datetime, timedelta
from typing import Any, NamedTuple

Object = dict[str, Any]

TIME = "2026-11-02T09:00:00Z"
_DAY = 86_400
_HASH_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_AGENT_CONDITIONS = ("KernelReady", "NetworkingReady", "StorageReady", "ContainerRuntimeReady")
_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
_CAPACITY = {"cpu": "16", "ephemeral-storage": "104779756Ki", "memory": "64Gi", "pods": "234"}
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


class App(NamedTuple):
    name: str
    namespace: str
    pool: str
    replicas: int
    hash: str
    cpu: str = "1"
    memory: str = "1Gi"
    placement: Object = {}  # More fields of its pods' spec, such as `affinity`.
    claim: str = ""
    is_careless: bool = False  # It has a weak probe, and a budget that blocks every drain.


def _before(seconds: int) -> str:
    return f"{datetime.fromisoformat(TIME) - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def _conditions(*types: str, status: str = "True", at: str = TIME, **more: object) -> list[Object]:
    return [{"type": kind, "status": status, "lastTransitionTime": at, **more} for kind in types]


def _launch(node: str) -> tuple[str, str, str]:
    """When it was asked for, registered and initialized. Every node is older than every pod."""
    source = random.Random(node)
    age = source.randrange(15 * _DAY, 30 * _DAY)
    registered = age - source.randrange(25, 70)
    return _before(age), _before(registered), _before(registered - source.randrange(10, 120))


class Factory:
    def __init__(self, source: random.Random) -> None:
        self.random = source

    def _word(self, length: int) -> str:
        return "".join(self.random.choices(_HASH_LETTERS, k=length))

    def _uid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def _digest(self) -> str:
        return self.random.randbytes(32).hex()

    def _object(self, version: str, kind: str, metadata: Object, **body: object) -> Object:
        revision = str(self.random.randrange(10**8))
        stamps = {"creationTimestamp": TIME, "resourceVersion": revision, "uid": self._uid()}
        return {"apiVersion": version, "kind": kind, "metadata": stamps | metadata, **body}

    def _owned_by(self, kind: str, name: str) -> list[Object]:
        flags = {"blockOwnerDeletion": True, "controller": True}
        return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": self._uid(), **flags}]

    def app(self, *, name: str, namespace: str, pool: str, replicas: int) -> App:
        return App(name, namespace, pool, replicas, self._word(10))

    def node_name(self, number: int) -> str:
        return f"ip-10-{number // 250}-{number % 250}-17.ec2.internal"

    def namespace(self, name: str) -> Object:
        metadata = {"name": name, "labels": {"team": name}}
        return self._object("v1", "Namespace", metadata, status={"phase": "Active"})

    def pool(self, name: str, number: int) -> Object:
        capacity = "reserved" if number % 5 == 0 else "on-demand"
        freeze = {"nodes": "0", "schedule": f"0 {number % 12} * * mon-fri", "duration": "10h"}
        requirement = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity]}
        spec = {
            "disruption": {"consolidateAfter": "1m", "budgets": [freeze, {"nodes": "10%"}]},
            "template": {
                "metadata": {"labels": {"workload-class": name}},
                "spec": {"nodeClassRef": _CLASS, "requirements": [requirement]},
            },
        }
        metadata = {"name": name, "labels": {"team": "platform"}}
        return self._object("karpenter.sh/v1", "NodePool", metadata, spec=spec)

    def _node_labels(self, name: str, pool: str) -> dict[str, str]:
        sizes = ("cpu", "memory", "generation", "ebs-bandwidth", "network-bandwidth")
        return {f"karpenter.k8s.aws/instance-{size}": "16" for size in sizes} | {
            "karpenter.sh/capacity-type": "on-demand",
            "karpenter.sh/initialized": "true",
            "karpenter.sh/nodepool": pool,
            "karpenter.sh/registered": "true",
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "m7i.4xlarge",
            "topology.kubernetes.io/region": "us-east-1",
            "topology.kubernetes.io/zone": "us-east-1a",
            "workload-class": pool,
        }

    def node_claim(self, node: str, pool: str) -> Object:
        created, registered, initialized = _launch(node)
        metadata = {
            "creationTimestamp": created,
            "labels": self._node_labels(node, pool),
            "name": f"{pool}-{self._word(5)}",
        }
        status = {
            "capacity": _CAPACITY,
            "conditions": _conditions("Launched", at=created, message="")
            + _conditions("Registered", at=registered, message="")
            + _conditions("Initialized", "Ready", at=initialized, message=""),
            "nodeName": node,
            "providerID": f"aws:///us-east-1a/{node}",
        }
        spec = {"expireAfter": "720h", "nodeClassRef": _CLASS}
        return self._object("karpenter.sh/v1", "NodeClaim", metadata, spec=spec, status=status)

    def node(self, name: str, pool: str) -> Object:
        beat = {"lastHeartbeatTime": TIME, "message": "kubelet is posting status", "reason": "Fine"}
        _, registered, ready = _launch(name)
        repositories = [f"registry.example.com/{self._word(12)}" for _ in range(36)]
        status = {
            "addresses": [{"address": name, "type": kind} for kind in ("Hostname", "InternalDNS")],
            "allocatable": _CAPACITY,
            "capacity": _CAPACITY,
            "conditions": _conditions(
                "MemoryPressure", "DiskPressure", status="False", at=registered, **beat
            )
            + _conditions("Ready", *_AGENT_CONDITIONS, at=ready, **beat),
            "images": [
                {"names": [f"{at}@sha256:{self._digest()}", f"{at}:1.8.2"], "sizeBytes": 94371840}
                for at in repositories
            ],
            "nodeInfo": {"bootID": self._uid(), "kubeletVersion": "v1.34.3-eks"},
        }
        labels = self._node_labels(name, pool)
        metadata = {"creationTimestamp": registered, "labels": labels, "name": name}
        spec = {"providerID": f"aws:///us-east-1a/{name}"}
        return self._object("v1", "Node", metadata, spec=spec, status=status)

    def _template(self, app: App) -> Object:
        probe = {
            "failureThreshold": 3,
            "httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"},
            "periodSeconds": 10,
            "successThreshold": 1,
            "timeoutSeconds": 1,
        }
        weak_probe = {key: probe[key] for key in probe if key != "httpGet"}
        weak_probe["tcpSocket"] = {"port": 8080}
        container = {
            "env": [{"name": f"SETTING_{n}", "value": f"{app.name}-value-{n}"} for n in range(10)],
            "image": f"registry.example.com/{app.name}:1.8.2",
            "imagePullPolicy": "IfNotPresent",
            "livenessProbe": probe,
            "name": app.name,
            "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
            "readinessProbe": weak_probe if app.is_careless else probe,
            "resources": {
                "limits": {"memory": app.memory},
                "requests": {"cpu": app.cpu, "memory": app.memory},
            },
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }
        data = {"name": "data", "persistentVolumeClaim": {"claimName": app.claim}}
        return {
            "metadata": {
                "annotations": {"prometheus.io/port": "8080", "prometheus.io/scrape": "true"},
                "labels": {"app.kubernetes.io/name": app.name, "app.kubernetes.io/version": "1.8"},
            },
            "spec": {
                "containers": [container],
                "dnsPolicy": "ClusterFirst",
                "nodeSelector": {"workload-class": app.pool},
                "restartPolicy": "Always",
                "schedulerName": "default-scheduler",
                "securityContext": {"runAsNonRoot": True},
                "serviceAccountName": app.name,
                "terminationGracePeriodSeconds": 30,
                **app.placement,
                **({"volumes": [data]} if app.claim else {}),
            },
        }

    def pod(self, app: App, node: str) -> Object:
        template, replica_set = self._template(app), f"{app.name}-{app.hash}"
        metadata, spec = template["metadata"], template["spec"]
        metadata["labels"]["pod-template-hash"] = app.hash
        metadata |= {
            "generateName": f"{replica_set}-",
            "name": f"{replica_set}-{self._word(5)}",
            "namespace": app.namespace,
            "ownerReferences": self._owned_by("ReplicaSet", replica_set),
        }
        # Its own source, so that a pod has the same times whenever it is made.
        source = random.Random(metadata["name"])
        age = source.randrange(3600, 14 * _DAY)
        pulled = age - source.randrange(2, 40)
        scheduled, running = _before(age), _before(pulled)
        ready = _before(pulled - source.randrange(5, 180))
        metadata["creationTimestamp"] = scheduled
        volume = f"kube-api-access-{self._word(5)}"
        mounts = [{"mountPath": _TOKEN_PATH, "name": volume, "readOnly": True}]
        sources = [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca"}},
        ]
        toleration = {"effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}
        spec["containers"][0]["volumeMounts"] = mounts
        spec |= {
            "enableServiceLinks": True,
            "nodeName": node,
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0,
            "tolerations": spec.get("tolerations", [])
            + [
                {"key": f"node.kubernetes.io/{state}", **toleration}
                for state in ("not-ready", "unreachable")
            ],
            "volumes": [
                *spec.get("volumes", ()),
                {"name": volume, "projected": {"defaultMode": 420, "sources": sources}},
            ],
        }
        address = f"10.{self.random.randrange(250)}.{self.random.randrange(250)}.9"
        container_status = {
            "containerID": f"containerd://{self._digest()}",
            "image": spec["containers"][0]["image"],
            "imageID": f"registry.example.com/{app.name}@sha256:{self._digest()}",
            "lastState": {},
            "name": app.name,
            "ready": True,
            "restartCount": int(source.random() < 0.05),
            "started": True,
            "state": {"running": {"startedAt": running}},
            "volumeMounts": mounts,
        }
        status = {
            "conditions": [
                *_conditions("PodReadyToStartContainers", at=running, lastProbeTime=None),
                *_conditions("Initialized", at=scheduled, lastProbeTime=None),
                *_conditions("Ready", "ContainersReady", at=ready, lastProbeTime=None),
                *_conditions("PodScheduled", at=scheduled, lastProbeTime=None),
            ],
            "containerStatuses": [container_status],
            "hostIP": address,
            "hostIPs": [{"ip": address}],
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "qosClass": "Burstable",
            "startTime": scheduled,
        }
        return self._object("v1", "Pod", metadata, spec=spec, status=status)

    def _controller(self, kind: str, app: App, metadata: Object) -> Object:
        selector = {"matchLabels": {"app.kubernetes.io/name": app.name}}
        spec = {"replicas": app.replicas, "selector": selector, "template": self._template(app)}
        status = dict.fromkeys(("availableReplicas", "readyReplicas", "replicas"), app.replicas)
        metadata |= {"namespace": app.namespace, "labels": selector["matchLabels"]}
        return self._object("apps/v1", kind, metadata, spec=spec, status=status)

    def deployment(self, app: App) -> Object:
        return self._controller("Deployment", app, {"name": app.name})

    def replica_set(self, app: App) -> Object:
        owners = self._owned_by("Deployment", app.name)
        metadata = {"name": f"{app.name}-{app.hash}", "ownerReferences": owners}
        return self._controller("ReplicaSet", app, metadata)

    def disruption_budget(self, app: App) -> Object:
        selector = {"matchLabels": {"app.kubernetes.io/name": app.name}}
        metadata = {"name": app.name, "namespace": app.namespace}
        spec = {"maxUnavailable": 0 if app.is_careless else 1, "selector": selector}
        return self._object("policy/v1", "PodDisruptionBudget", metadata, spec=spec)

    def claim(self, app: App) -> Object:
        metadata = {"name": app.claim, "namespace": app.namespace}
        spec = {"accessModes": ["ReadWriteOnce"], "volumeName": f"pvc-{app.hash}"}
        return self._object("v1", "PersistentVolumeClaim", metadata, spec=spec)

    def volume(self, app: App) -> Object:
        zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1a"]}
        spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}}
        return self._object("v1", "PersistentVolume", {"name": f"pvc-{app.hash}"}, spec=spec)

    def karpenter(self) -> Object:
        deployment = self.deployment(App("karpenter", "kube-system", "system", 2, ""))
        del deployment["status"]
        deployment["spec"]["template"]["spec"]["containers"][0] |= {
            "image": "karpenter/controller:1.15.1",
            "env": [{"name": "FEATURE_GATES", "value": "NodeRepair=true"}],
        }
        return deployment
