"""The starting point of a what-if: one fault, on one node, with the pods that it carries."""

import math
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from msgspec import Struct

from poolwarden.inventory.model import Budget, Node, Taint
from poolwarden.rules import budgets, capacity, upgrades, versions
from poolwarden.rules.budget_values import UNHEALTHY
from poolwarden.rules.cluster import ClusterView, PoolView, WorkloadView
from poolwarden.rules.fit import resources
from poolwarden.rules.fit.elsewhere import Fit
from poolwarden.rules.forecast.faults import Fault
from poolwarden.rules.forecast.timings import launch_time, startup_time
from poolwarden.rules.forecast.values import Minutes, StatedFacts, Step
from poolwarden.rules.selectors import tolerates
from poolwarden.rules.wording import length_between

DEFAULT_TOLERATION_MINUTES = 5
# No read shows how long this takes. A stated launch time includes it.
SLOT_RELEASE = Minutes(1, 5)
ACCELERATOR_SLOT_RELEASE = Minutes(5, 15)

_UNREACHABLE = Taint(key="node.kubernetes.io/unreachable", effect="NoExecute")


class Occupant(Struct, frozen=True):
    """A workload with pods on the node that is followed."""

    view: WorkloadView
    pods: int

    @property
    def tolerated_minutes(self) -> float:
        """How long Kubernetes leaves its pods on a dead node. The first match decides."""
        for toleration in self.view.workload.tolerations:
            if tolerates(toleration, _UNREACHABLE):
                return math.inf if toleration.seconds is None else max(0, toleration.seconds) / 60
        return DEFAULT_TOLERATION_MINUTES

    @property
    def leaves_dead_node_after(self) -> float:
        # A StatefulSet's pod stays Terminating, and keeps its name, until the node is gone.
        return math.inf if self.view.workload.failure == "stateful" else self.tolerated_minutes


class FailedNode(Struct, frozen=True):
    node: Node
    occupants: tuple[Occupant, ...]
    real: bool = True  # False for a stand-in, when the input shows no node that fits.
    unseen_pods: bool = False  # The input does not show its pods, so it is taken to have one.


class Scenario:
    """What is the same whichever of the pool's nodes fails."""

    def __init__(
        self,
        cluster: ClusterView,
        pool: PoolView,
        *,
        at: datetime,
        fault: Fault,
        failed: int,
        facts: StatedFacts,
    ) -> None:
        self.cluster, self.pool = cluster, pool
        self.at, self.fault, self.failed, self.facts = at, fault, failed, facts
        self.version = versions.live_version(cluster.snapshot)
        self.release = versions.live_release(cluster.snapshot)
        self.legacy = versions.runs_legacy_repair(cluster.snapshot)
        self.policies = versions.live_policies(cluster.snapshot)
        self.gates = versions.live_gates(cluster.snapshot)
        # A pool that is empty now must have grown before any of its nodes can fail.
        self.total = pool.nodes or pool.size or pool.pool.replicas or failed
        self.size = pool.size or self.total
        self.unhealthy = min(self.total, pool.unhealthy + failed)
        self._openings: dict[datetime, datetime | None] = {}

    def time(self, minutes: float) -> datetime:
        return self.at + timedelta(seconds=round(minutes * 60))

    def minutes_until(self, moment: datetime) -> float:
        return (moment - self.at) / timedelta(minutes=1)

    def is_unhealthy(self, node: Node) -> bool:
        return node.name in self.pool.unhealthy_nodes

    def opening(self, due: datetime) -> datetime | None:
        if due not in self._openings:
            self._openings[due] = budgets.next_opening(
                self.pool.pool.budgets, UNHEALTHY, nodes=self.size, at=due
            )
        return self._openings[due]

    @cached_property
    def budgets_after_upgrade(self) -> tuple[Budget, ...] | None:
        return upgrades.budgets_after(self.pool)

    @cached_property
    def awaiting_repair(self) -> int:
        """The nodes that compete for the allowance, the failed ones included."""
        earlier = sum(
            self.is_unhealthy(node) and not (node.vetoed or node.deleting or node.rebooting)
            for node in budgets.counted_nodes(self.pool.members)
        )
        return min(self.total, earlier + self.failed)

    @cached_property
    def live_nodes(self) -> int:
        return sum(not node.deleting for node in self.pool.members)

    @cached_property
    def headroom(self) -> resources.Amounts:
        """What is left under the pool's limits."""
        staying = [node for node in self.pool.members if not node.deleting]
        return resources.headroom(self.pool.pool, staying)

    @cached_property
    def busy_nodes(self) -> int:
        return budgets.consuming(self.pool.members, UNHEALTHY)

    @cached_property
    def held_slots(self) -> int:
        """The slots of the pool's reservations that this cluster holds, in any pool."""
        held = sum(
            node.capacity_type == "reserved"
            and (node.pool == self.pool.name or node.reservation_id in self.pool.reservation_ids)
            for node in self.cluster.snapshot.nodes
        )
        return held if self.pool.nodes else held + self.total

    @cached_property
    def reserved_only(self) -> bool:
        return capacity.launches_only_reserved(self.pool.pool)

    def candidates(self, follow: WorkloadView | None) -> list[FailedNode]:
        """The nodes worth following: healthy ones with workload pods, if there are any."""
        occupants: defaultdict[str | None, list[Occupant]] = defaultdict(list)
        for resident in self.pool.residents:
            workload = resident.workload.workload
            # Karpenter still plans room for a StatefulSet's pod while it terminates.
            lingers = workload.failure == "stateful"
            pods = Counter(pod.node for pod in workload.pods if lingers or not pod.terminating)
            for name, number in pods.items():
                occupants[name].append(Occupant(resident.workload, number))
        nodes = [node for node in self.pool.members if not node.deleting and not node.rebooting]
        nodes.sort(key=lambda node: node.name)
        busy = [
            FailedNode(node, tuple(occupants[node.name]))
            for node in nodes
            if any(follow is None or o.view is follow for o in occupants[node.name])
        ]
        if busy:
            return [
                failed_node for failed_node in busy if not self.is_unhealthy(failed_node.node)
            ] or busy
        known = self.cluster.snapshot.workloads_known
        expected = [] if known and nodes else [r.workload for r in self.pool.residents]
        expected = [follow] if follow else [view for view in expected if view.replicas != 0]
        guests = tuple(Occupant(view, 1) for view in expected)
        unseen = not guests and not (known and nodes)
        usable = [node for node in nodes if not self.is_unhealthy(node)] or nodes
        candidates = [FailedNode(node, guests, unseen_pods=unseen) for node in usable]
        stand_in = Node(name="", pool=self.pool.name, vetoed=self.pool.pool.veto_in_template)
        return candidates or [FailedNode(stand_in, guests, real=False, unseen_pods=unseen)]


class NodeTrace:
    """The steps and assumptions that gather while one node is followed."""

    def __init__(self, scenario: Scenario, failed_node: FailedNode) -> None:
        self.scenario, self.failed_node = scenario, failed_node
        self.steps: list[Step] = []
        self.assumptions: dict[str, None] = {}  # An ordered set.
        self.fit: Fit | None = None  # Kept by `room.fit_of`.

    def tell(self, minutes: float, event: str, *, assumed: bool = False) -> None:
        self.steps.append(Step(self.scenario.time(minutes), event, assumed))

    def estimate(self, minutes: Minutes, event: str) -> None:
        """A step whose time is uncertain, placed at its earliest."""
        earliest, latest = self.scenario.time(minutes.low), None
        if minutes.high == math.inf:
            event += ". This is the earliest; it may take any length of time"
        elif minutes.high > minutes.low:
            latest = self.scenario.time(minutes.high)
        self.steps.append(Step(earliest, f"{event}.", True, latest))

    def assume(self, sentence: str) -> None:
        self.assumptions[sentence] = None

    def launch(self, *, into_freed_slot: bool = False) -> Minutes:
        """How long it takes to get a Ready node."""
        scenario = self.scenario
        timing = launch_time(scenario.cluster, scenario.pool, scenario.facts)
        if timing.source == "stated":
            return timing.minutes
        like = ", as the pool's others did" if timing.source == "measured" else ""
        self.assume(f"A new node takes {timing.span} to be ready{like}.")
        if not into_freed_slot:
            return timing.minutes
        release = ACCELERATOR_SLOT_RELEASE if scenario.pool.accelerator else SLOT_RELEASE
        self.assume(
            f"The old machine takes {length_between(release.low, release.high)} to shut down "
            "and free its slot."
        )
        return timing.minutes + release

    def startup(self, view: WorkloadView) -> Minutes:
        timing = startup_time(view.workload, self.scenario.facts)
        if timing.source == "measured":
            self.assume(
                "A new pod starts as fast as the measured ones did. It is slower if their nodes "
                "already had its image."
            )
        elif timing.source == "default":
            self.assume(
                f"A pod with no stated or measured startup time serves {timing.span} after it is "
                "placed."
            )
        return timing.minutes
