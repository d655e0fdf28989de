"""One cluster as the rules see it, and nothing more of it.

The portal stores these structures as JSON. A stored snapshot must always open, so a field is never
renamed or removed, and a new field has a default. `None` means "the input does not show it".
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from poolwarden.inventory.kind_columns import Failure, Shape
from poolwarden.inventory.kinds import LABELLED, kind_named

Provider = Literal["aws", "auto-mode", "azure", "other", "unknown"]
Readiness = Literal["none", "tcp", "real"]
OwnLabels = tuple[tuple[str, str | None], ...]  # None is a label that is absent.

CATALOG_ID = "backstage.io/kubernetes-id"
ZONE = "topology.kubernetes.io/zone"


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Base of every stored structure. They form a tree, so the collector can skip them."""


class Source(Value, frozen=True, kw_only=True):
    file: str
    line: int | None = None


class Unread(Value, frozen=True, kw_only=True):
    """A file that mentions a NodePool and could not be read."""

    file: str
    reason: str


class Requirement(Value, frozen=True, kw_only=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


Terms = tuple[tuple[Requirement, ...], ...]  # A node must meet all of any one.


class Taint(Value, frozen=True, kw_only=True):
    key: str
    value: str = ""
    effect: str = ""


class Toleration(Value, frozen=True, kw_only=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None


class Budget(Value, frozen=True, kw_only=True):
    """A budget as the API server would store it, after defaulting and pruning."""

    nodes: str = "10%"
    reasons: tuple[str, ...] | None = None  # None covers every reason; () covers none.
    schedule: str | None = None
    duration: str | None = None
    source: Source | None = None


class Defect(Value, frozen=True, kw_only=True):
    """A fault of shape that a `Budget` cannot show: a stray key, a wrong type, a wrong place."""

    message: str
    fix: str
    source: Source | None = None


class Reservation(Value, frozen=True, kw_only=True):
    id: str
    instance_type: str = ""
    zone: str = ""
    match_criteria: str = ""  # "open" or "targeted"
    type: str = ""  # "default" or "capacity-block"
    interruptible: bool = False
    state: str = ""  # "active" or "expiring"; empty when only a selector names the id.
    ends: datetime | None = None


class Pool(Value, frozen=True, kw_only=True):
    name: str
    api_version: str = "karpenter.sh/v1"
    owner: str | None = None
    provider: Provider = "aws"
    node_class: str = ""
    requirements: tuple[Requirement, ...] = ()
    labels: dict[str, str] = {}  # The template's, which its nodes get.
    taints: tuple[Taint, ...] = ()
    limits: dict[str, str] = {}  # As written, `nodes` included.
    replicas: int | None = None  # None for a dynamic pool.
    budgets: tuple[Budget, ...] | None = None  # None is Karpenter's default; () is no cap at all.
    defects: tuple[Defect, ...] = ()
    hidden: tuple[str, ...] = ()  # Fields that a placeholder hides, such as "spec.replicas".
    consolidates: bool | None = None  # False when `consolidateAfter` is Never.
    consolidate_after_seconds: int = 0
    veto_in_template: bool = False
    termination_grace_seconds: int | None = None
    reservations: tuple[Reservation, ...] | None = None  # None when its NodeClass was not seen.
    ready: bool | None = None
    deleting: bool = False
    source: Source | None = None
    roots: tuple[str, ...] = ()  # What deploys it, when it was read from a repository.


class Condition(Value, frozen=True, kw_only=True):
    type: str
    status: str
    reason: str = ""
    since: datetime | None = None


class Node(Value, frozen=True, kw_only=True):
    """A Node joined with its NodeClaim."""

    name: str
    pool: str | None = None
    capacity_type: str = ""
    instance_type: str = ""
    reservation_id: str | None = None
    created: datetime | None = None
    registered: bool = True
    initialized: bool = True
    initialized_at: datetime | None = None
    deleting: bool = False  # Being deleted, or tainted as selected for a disruption.
    instance_terminating: bool = False
    rebooting: bool = False
    last_reboot: datetime | None = None
    vetoed: bool = False
    accelerators: bool = False
    termination_grace_seconds: int | None = None
    kubelet_version: str = ""
    conditions: tuple[Condition, ...] = ()
    do_not_disrupt: bool = False
    labels: dict[str, str] = {}  # Only those that a pod, a volume or a pool asks about.
    taints: tuple[Taint, ...] = ()  # A cordon is one too.
    # In thousandths, and `capacity` only of the resources that some pool limits.
    allocatable: dict[str, int] = {}
    capacity: dict[str, int] = {}


class Pod(Value, frozen=True, kw_only=True):
    """An unfinished pod. Its name is left out: names churn and decide nothing."""

    node: str | None = None
    ready: bool = False
    terminating: bool = False
    part: str = ""
    group: str = ""  # Of its part's pods, those that it fails with.
    labels: OwnLabels = ()  # Where it differs from its workload in a label that a PDB asks about.


class AntiAffinity(Value, frozen=True, kw_only=True):
    """A required term: no pod that it selects may be where this label has the same value."""

    selector: tuple[Requirement, ...] = ()
    topology_key: str = ""
    names_namespaces: bool = False  # It is about other namespaces than the pod's own, or more.


class PodNeeds(Value, frozen=True, kw_only=True):
    """What a pod asks of a node."""

    requests: tuple[tuple[str, int], ...] = ()  # In thousandths, with one of `pods`.
    terms: Terms = ((),)  # Its node selector and required node affinity together.
    volumes: tuple[Terms, ...] = ()  # Where each of its volumes can be attached.
    tolerations: tuple[Toleration, ...] = ()
    avoids: tuple[AntiAffinity, ...] = ()
    unmodelled: tuple[str, ...] = ()  # What else decides where it may run, in words.


class PodSet(Value, frozen=True, kw_only=True):
    """Unfinished pods of one owner that the scheduler cannot tell apart."""

    namespace: str
    workload: str = ""  # Its key. Empty for pods that belong to their node, such as a DaemonSet's.
    needs: PodNeeds = PodNeeds()
    labels: tuple[tuple[str, str], ...] = ()  # Only those that some anti-affinity asks about.
    terminating: bool = False
    nodes: tuple[str, ...] = ()  # One for each pod, and empty for a pod that is Pending.


class Sample(Value, frozen=True, kw_only=True):
    """One launch of a node or start of a pod. `name` and `at` identify it in any later read."""

    name: str  # The NodeClaim's, or the pod's.
    at: datetime  # When that was created, or scheduled.
    seconds: int  # Until it was initialized, or Ready.
    part: str = ""
    created: datetime | None = None  # A pod's.


class Sighting(Value, frozen=True, kw_only=True):
    pool: str
    last_seen: datetime


class Strategy(Value, frozen=True, kw_only=True):
    type: str = "RollingUpdate"
    max_surge: str = "25%"
    max_unavailable: str = "25%"


class Autoscaler(Value, frozen=True, kw_only=True):
    name: str
    min_replicas: int | None = 1  # None when a placeholder hides it.
    kind: str = "HorizontalPodAutoscaler"  # Or KEDA's ScaledObject, which writes one of those.


class Operator(Value, frozen=True, kw_only=True):
    """The custom object from which an operator writes another, and rewrites any edit of that."""

    kind: str
    name: str
    known: bool = False  # It belongs to a project in the table of kinds.


class Part(Value, frozen=True, kw_only=True):
    """One part of a service, such as a model's predictor."""

    name: str
    shape: Shape = "replicas"
    minimum: int | None = None  # In replicas, or in groups.
    autoscaled: bool = False
    needed: bool = True  # The service is down without it.
    group_size: int = 1
    failure: Failure = "replaced"
    node_selector: dict[str, str] = {}
    node_affinity: tuple[tuple[Requirement, ...], ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    @property
    def is_switched_off(self) -> bool:
        return self.minimum is not None and self.minimum <= 0 and not self.autoscaled


class Workload(Value, frozen=True, kw_only=True):
    """What a team deploys, or a bare Pod. DaemonSets and mirror pods are not workloads."""

    namespace: str
    kind: str
    name: str
    owner: str | None = None  # Its own, else its namespace's.
    inherits_owner: bool = False  # It is its namespace's.
    catalog_id: str = ""  # Its controller's own label, by which Backstage finds it.
    replicas: int | None = None  # None when its controller was not seen, or has no such field.
    autoscaler: Autoscaler | None = None
    pod_labels: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    node_affinity: tuple[tuple[Requirement, ...], ...] = ()  # Required terms; any one may match.
    tolerations: tuple[Toleration, ...] = ()
    strategy: Strategy | None = None  # Deployments only.
    readiness: Readiness = "none"  # The best probe among its containers.
    grace_seconds: int = 30
    single_node_volume: bool | None = False  # None when a claim's access modes were not seen.
    do_not_disrupt: bool = False
    drain_opt_in: bool = False  # Carries the graceful-drain controller's opt-in annotation.
    pods: tuple[Pod, ...] = ()
    starts: tuple[Sample, ...] = ()  # Oldest first.
    created: datetime | None = None  # Bare pods only.
    parts: tuple[Part, ...] = ()  # Only if it is made of other objects. Needed ones come first.
    members: tuple[str, ...] = ()  # The keys of those objects, for the parts that it needs.
    operator: Operator | None = None
    remembered: tuple[Sighting, ...] = ()  # Pools that earlier imports saw it on.
    source: Source | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def failure(self) -> Failure:
        kind = kind_named(self.kind)
        if self.kind == LABELLED and any(part.failure == "stateful" for part in self.parts):
            return "stateful"
        # Other projects have a Cluster or a Service too.
        return "unknown" if kind.parts and not self.parts else kind.failure

    @property
    def fewest_replicas(self) -> int | None:
        """Of a service with parts, those of the smallest that it needs."""
        if self.autoscaler:
            return self.autoscaler.min_replicas
        return 1 if kind_named(self.kind).minimum == "always-one" else self.replicas


class DisruptionBudget(Value, frozen=True, kw_only=True):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: tuple[Requirement, ...] | None = None  # None selects no pod; () selects all.
    min_available: str | None = None
    max_unavailable: str | None = None
    always_evicts_unready: bool = False
    sync_failed: bool = False  # Its status says that Kubernetes could not count its pods.
    operator: Operator | None = None
    source: Source | None = None


class Controller(Value, frozen=True, kw_only=True):
    """Karpenter itself, from its Deployment or from its chart's values."""

    version: str | None = None
    # By chart key. An absent gate has its default; None is one that cannot be resolved.
    gates: dict[str, bool | None] = {}
    rolling_out: bool = False  # Pods of an earlier template remain, and one of them may lead.
    source: Source | None = None


class WebhookScope(Value, frozen=True, kw_only=True):
    """Which evictions the API server sends to one graceful-drain webhook."""

    namespace_selector: tuple[Requirement, ...] = ()
    object_selector: tuple[Requirement, ...] = ()
    has_match_conditions: bool = False


class Identity(Value, frozen=True, kw_only=True):
    """What tells one cluster from another. Only dumps that were joined have several of either."""

    names: tuple[str, ...] = ()  # Karpenter's CLUSTER_NAME.
    uids: tuple[str, ...] = ()  # Of the namespace kube-system.


class Snapshot(Value, frozen=True, kw_only=True):
    pools: tuple[Pool, ...] = ()
    nodes: tuple[Node, ...] = ()
    workloads: tuple[Workload, ...] = ()
    pod_sets: tuple[PodSet, ...] = ()
    launches: dict[str, tuple[Sample, ...]] = {}  # By pool, oldest first.
    pdbs: tuple[DisruptionBudget, ...] = ()
    controller: Controller | None = None
    crd_accepts_unhealthy: bool | None = None
    drain_webhook: bool = False  # The graceful-drain controller's webhook is registered.
    drain_scopes: tuple[WebhookScope, ...] = ()
    drain_always_on: bool = False  # That controller is seen to ask for no annotation.
    # Of each Namespace that was read, only the labels that `drain_scopes` ask about.
    namespace_labels: dict[str, dict[str, str]] = {}
    kinds: tuple[str, ...] = ()  # Every kind that was read, or listed as empty; sorted.
    # True only when nodes and every namespace's pods were read, so that absence means absence.
    workloads_known: bool = False
    gaps: tuple[str, ...] = ()  # What the input leaves unknown, in sentences for its uploader.
    unread: tuple[Unread, ...] = ()
    identity: Identity = Identity()
