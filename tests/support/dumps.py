"""The demo's production cluster as a dump that a test can bend.

web and builds are elastic, vision-gpu is reserved, and search is static and at its limit.
"""

import copy
import io
import json
from functools import cache, lru_cache

import yaml

from poolwarden.inventory.reader import read_stream
from portal.demo import dumps
from portal.demo.fleet import PRODUCTION, App

PHOTO_SEARCH = "vision/Deployment/photo-search"
MAILER = "shop/Deployment/receipt-mailer"

ONE = {"unhealthy_budget": "1"}
HOLD = {"unhealthy_budget": "0"}
TERMINATE_FIRST = {"unhealthy_budget": "1", "when_full": "terminate-first"}
WAIT = {"unhealthy_budget": "1", "when_full": "wait"}
HEADROOM = {"unhealthy_budget": "1", "when_full": "add-headroom"}
EXCLUSIVE = {"reservation_size": 3, "reservation_exclusive": True}
REPAIR_ON = {"repair": "on", "soak_waiver": "There is no other cluster."}


@cache
def _items():
    """With no CLUSTER_NAME, so that a test can import it as any cluster."""
    dump = Dump(dumps.dump_of(PRODUCTION)["items"])
    [container] = dump.find("Deployment", "karpenter")["spec"]["template"]["spec"]["containers"]
    container["env"] = [it for it in container["env"] if it["name"] != "CLUSTER_NAME"]
    return json.dumps(dump.items)


@lru_cache(maxsize=32)
def _snapshot_of(content):
    return read_stream(io.BytesIO(content), name="dump.json")


class Dump:
    def __init__(self, items=None):
        self.items = json.loads(_items()) if items is None else items

    def find(self, kind, name):
        return next(it for it in self.items if (it["kind"], it["metadata"]["name"]) == (kind, name))

    def spec(self, pool):
        return self.find("NodePool", pool)["spec"]

    def without(self, *kinds):
        self.items = [it for it in self.items if it["kind"] not in kinds]
        return self

    def with_budgets(self, pool, *budgets):
        self.spec(pool).setdefault("disruption", {})["budgets"] = list(budgets)
        return self

    def with_spec(self, pool, **fields):
        self.spec(pool).update(fields)
        return self

    def with_karpenter(self, version=None, **gates):
        template = self.find("Deployment", "karpenter")["spec"]["template"]
        container = template["spec"]["containers"][0]
        if version:
            container["image"] = f"public.ecr.aws/karpenter/controller:{version}"
        for gate, on in gates.items():
            setting = f"{gate[0].upper()}{gate[1:]}={str(on).lower()}"
            if gate == "legacyNodeRepair":
                container["env"].append({"name": "LEGACY_NODE_REPAIR", "value": str(on).lower()})
            elif gate == "rebootForRepair":
                container["env"].append({"name": "AWS_FEATURE_GATES", "value": setting})
            else:
                container["env"][0]["value"] += f",{setting}"
        return self

    def with_app(self, namespace, name, pool, *, nodes=(0,), replicas=None, team=None, pinned=True):
        """Adds or replaces a Deployment, with a pod on each of the pool's numbered nodes."""
        self.without_app(name)
        app = App(namespace, name, pool, len(nodes) if replicas is None else replicas)
        placement = {"nodeSelector": {"pool": pool}} if pinned else {}
        made = list(dumps.workload_objects(app, [f"{pool}-{n}" for n in nodes], placement, {}))
        if team:
            made[0]["metadata"]["labels"] = {"team": team}
        self.items += made
        return self

    def with_job(self, namespace, name, pool, *, team=None):
        app, placement = App(namespace, name, pool, 1), {"nodeSelector": {"pool": pool}}
        job, _, pod = dumps.workload_objects(app, [f"{pool}-0"], placement, {})
        job |= {"apiVersion": "batch/v1", "kind": "Job"}
        job["metadata"]["labels"] = {"team": team} if team else {}
        pod["metadata"]["ownerReferences"][0] |= {"apiVersion": "batch/v1", "kind": "Job"}
        pod["metadata"]["ownerReferences"][0]["name"] = name
        self.items += [job, pod]
        return self

    def with_bare_pod(self, namespace, name, pool, *, created):
        metadata = {"name": name, "namespace": namespace, "creationTimestamp": created.isoformat()}
        spec = {"nodeName": f"{pool}-0", "containers": [{"name": "shell", "image": "busybox"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        self.items.append(pod | {"status": {"phase": "Running"}})
        return self

    def without_app(self, name):
        def is_its(item):
            own = item["metadata"]["name"]
            return "namespace" in item["metadata"] and name in (own, own.rpartition("-")[0])

        self.items = [it for it in self.items if not is_its(it)]
        return self

    def with_pool_like(self, model, name):
        pool = copy.deepcopy(self.find("NodePool", model))
        pool["metadata"]["name"] = pool["spec"]["template"]["metadata"]["labels"]["pool"] = name
        self.items.append(pool)
        return self

    def without_pool(self, name):
        def is_its(item):
            node = item.get("spec", {}).get("nodeName") or ""
            own = item["metadata"]["name"] if item["kind"] in ("Node", "NodePool") else node
            return name in (own, own.rpartition("-")[0])

        self.items = [it for it in self.items if not is_its(it)]
        return self

    def with_applied(self, files):
        """As it would be once these files of its repository were applied."""
        for path, content in files.items():
            if path.startswith("prod-eu/nodepools/"):
                pool = yaml.safe_load(content)
                self.find("NodePool", pool["metadata"]["name"])["spec"] = pool["spec"]
            elif path == "prod-eu/karpenter/values.yaml":
                self.with_karpenter(**yaml.safe_load(content)["settings"]["featureGates"])
        return self

    def content(self):
        return json.dumps({"apiVersion": "v1", "items": self.items, "kind": "List"}).encode()

    def snapshot(self):
        return _snapshot_of(self.content())
