"""One read of a cluster, with what the log asks of it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import stance_of
from poolwarden.decisions.outlook import as_it_runs
from poolwarden.inventory.model import Node, Pod, Workload
from poolwarden.karpenter.gates import TERMINATE_FIRST_REPAIR
from poolwarden.repairlog.model import Between, Consent
from poolwarden.rules.cluster import ClusterView
from poolwarden.rules.forecast.values import StatedFacts
from poolwarden.rules.repairs import RepairStatus, repairs
from poolwarden.rules.versions import live_gates


@dataclass(frozen=True)
class Read:
    context: ClusterContext
    approvals: Approvals
    at: datetime
    last_whole_at: datetime | None = None  # Of the reads before it.
    before: ClusterView | None = None  # What the read before it showed.
    is_upload: bool = False  # Then `at` is when it arrived, and it may have been taken long before.
    _consents: dict[str, Consent] = field(default_factory=dict)

    @property
    def view(self) -> ClusterView:
        return self.context.view

    @property
    def is_whole(self) -> bool:
        return self.view.snapshot.workloads_known

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.view.snapshot.nodes}

    @cached_property
    def facts(self) -> dict[str, StatedFacts]:
        return {
            pool: as_it_runs(self.context, self.approvals, pool).facts for pool in self.view.pools
        }

    @cached_property
    def broken(self) -> dict[str, RepairStatus]:
        return {it.node: it for it in repairs(self.view, at=self.at, facts=self.facts)}

    @cached_property
    def workloads(self) -> dict[str, Workload]:
        return {workload.key: workload for workload in self.view.snapshot.workloads}

    @cached_property
    def clock(self) -> datetime | None:
        """The newest time on any node. The read was taken no earlier."""
        times = [it.since for node in self.nodes.values() for it in node.conditions]
        times += [node.created for node in self.nodes.values()]
        return max((it for it in times if it and it <= self.at), default=None)

    @cached_property
    def previous(self) -> "Read | None":
        """The read before it, under today's decisions."""
        if self.before is None:
            return None
        return Read(replace(self.context, view=self.before), self.approvals, self.at)

    def pods_on(self, node: str | None) -> dict[str, list[Pod]]:
        """By workload. Those on no node are Pending."""
        return self._pods.get(node, {})

    def is_dead(self, node: str | None) -> bool:
        """Its pods do not serve, although they can be listed as Ready for a while."""
        status = self.broken.get(node or "")
        return bool(status and status.is_dead)

    def since(self, earliest: datetime) -> Between:
        """When something happened that this read shows, and the last whole one did not."""
        return Between(min(self.at, max(earliest, self.last_whole_at or earliest)), self.at)

    def consent(self, pool: str) -> Consent:
        if pool not in self._consents:
            self._consents[pool] = _consent(self.context, self.approvals, pool)
        return self._consents[pool]

    def consent_at_removal(self, pool: str, earlier: Consent) -> Consent:
        """The node went at some time between the read that gave `earlier` and this one."""
        now, previous = self.consent(pool), self.previous
        if now == "missing" and earlier == "given" and previous and pool in previous.view.pools:
            # The removal itself can leave a service short of the replica that consent rests on.
            now = "given" if previous.consent(pool) == "given" else now
        if now == earlier:
            return now
        return "given" if {now, earlier} == {"given", "not-needed"} else "unknown"

    @cached_property
    def _pods(self) -> dict[str | None, dict[str, list[Pod]]]:
        found: dict[str | None, dict[str, list[Pod]]] = defaultdict(dict)
        for key, workload in self.workloads.items():
            for pod in workload.pods:
                found[pod.node].setdefault(key, []).append(pod)
        return found


def _consent(context: ClusterContext, approvals: Approvals, name: str) -> Consent:
    pool = context.view.pools[name]
    if pool.auto_mode or context.repair == "off":
        return "not-needed"
    if context.repair == "legacy":
        signed = approvals.cluster and approvals.cluster.choices.repair == "legacy"
        return "given" if signed else "missing"
    gate = live_gates(context.view.snapshot)[TERMINATE_FIRST_REPAIR]
    stance = stance_of(TERMINATE_FIRST_REPAIR, context, approvals, pool)
    if stance == "consents":
        return "given"
    if gate is False or not isinstance(stance, list):
        return "not-needed"
    is_checked = gate and not all(it.unchecked for it in stance)
    return "missing" if is_checked else "unknown"
