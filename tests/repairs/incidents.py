"""The demo's production cluster, as a dump in which nodes fail and are replaced."""

import copy
from datetime import timedelta

from django.utils import timezone

from tests.support.dumps import Dump

GPU = "AcceleratedHardwareReady"
START = (timezone.now() - timedelta(days=3)).replace(hour=21, minute=0, second=0, microsecond=0)


def at(minutes):
    return START + timedelta(minutes=minutes)


def _true_since(times):
    return [
        {"type": kind, "status": "True", "lastTransitionTime": at(minutes).isoformat()}
        for kind, minutes in times.items()
    ]


class Incident(Dump):
    """Times are minutes after START. Repair is on, and no budget freezes it."""

    def __init__(self, **gates):
        super().__init__()
        self.with_karpenter(**{"nodeRepair": True} | gates)
        for item in self.items:
            if item["kind"] == "NodePool":
                self.with_budgets(item["metadata"]["name"], {"nodes": "1"})
            elif item["kind"] == "Node":
                self._born(item, -100_000)

    def fails(self, node, minutes, condition="KernelReady", reason="", status="False"):
        for it in self.find("Node", node)["status"]["conditions"]:
            if it["type"] == condition:
                it.update(status=status, reason=reason, lastTransitionTime=at(minutes).isoformat())
        return self

    def loses_gpu(self, node, minutes):
        return self.fails(node, minutes, GPU, "NvidiaXID79Error")

    def dies(self, node, minutes):
        return self.fails(node, minutes, "Ready", status="Unknown")

    def recovers(self, node, minutes, condition="KernelReady"):
        return self.fails(node, minutes, condition, status="True")

    def marked(self, node, **metadata):
        self.find("Node", node)["metadata"].update(metadata)
        return self

    def vetoed(self, node):
        return self.marked(node, annotations={"karpenter.sh/do-not-repair": "true"})

    def drains(self, node, minutes):
        return self.marked(node, deletionTimestamp=at(minutes).isoformat())

    def moves_pods(self, source, target, *, ready=True):
        """None is no node, where a pod is Pending."""
        for pod in self._apps_on(source):
            pod["spec"]["nodeName"] = target
            pod["status"] = {
                "phase": "Running" if target else "Pending",
                "conditions": [{"type": "Ready", "status": str(bool(target and ready))}],
            }
        return self

    def evicts(self, node, minutes, *, stuck=False):
        """Each pod gets a Pending successor. On a dead node, the old one is `stuck` terminating."""
        for pod in self._apps_on(node):
            successor, when = copy.deepcopy(pod), at(minutes).isoformat()
            name = f"{pod['metadata']['name']}x"
            successor["metadata"].update(name=name, creationTimestamp=when)
            successor["spec"]["nodeName"], successor["status"] = None, {"phase": "Pending"}
            pod["metadata"]["deletionTimestamp"] = when
            self.items = [*(it for it in self.items if stuck or it is not pod), successor]
        return self

    def starts_pods(self, node, scheduled, ready):
        """Those that are Pending."""
        times = {"PodScheduled": scheduled, "Ready": ready}
        for pod in self._apps_on(None):
            pod["spec"]["nodeName"] = node
            pod["status"] = {"phase": "Running", "conditions": _true_since(times)}
        return self

    def initializes(self, node, minutes):
        status = {"nodeName": node, "conditions": _true_since({"Initialized": minutes})}
        claim = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "status": status}
        self.items.append(claim | {"metadata": {"name": f"claim-{node}"}})
        return self

    def removes(self, node):
        self.moves_pods(node, None)
        self.items = [
            it
            for it in self.items
            if node not in (it["metadata"]["name"], it.get("spec", {}).get("nodeName"))
        ]
        return self

    def launches(self, node, minutes):
        pool = node.rpartition("-")[0]
        nodes = (it for it in self.items if it["kind"] == "Node")
        new = copy.deepcopy(next(it for it in nodes if it["metadata"]["name"].startswith(pool)))
        new["metadata"] = {"name": node, "labels": new["metadata"]["labels"]}
        self.items.append(self._born(new, minutes))
        return self

    def replaces(self, node, successor, minutes):
        return self.launches(successor, minutes).moves_pods(node, successor).removes(node)

    def _apps_on(self, node):
        pods = (it for it in self.items if it["kind"] == "Pod")
        apps = (it for it in pods if it["metadata"]["namespace"] != "kube-system")
        return [it for it in apps if it["spec"].get("nodeName") == node]

    def _born(self, node, minutes):
        node["metadata"]["creationTimestamp"] = at(minutes).isoformat()
        for it in node["status"]["conditions"]:
            it.update(status="True", reason="", lastTransitionTime=at(minutes).isoformat())
        return node
