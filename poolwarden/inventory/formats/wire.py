"""The fields that are decoded from Kubernetes objects. Everything else is skipped unread.

One shape covers every kind, so that a mixed List decodes in a single pass. It has no field for a
Secret's data or a container's environment. Manifests write `null` for "unset" and a placeholder
for a number, so most fields allow both.
"""

from msgspec import Struct, field

from poolwarden.inventory.formats.yaml_scalars import Scalar

Labels = dict[str, Scalar] | None
Count = int | str | None


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Present(Wire):
    """An object that matters only by being there."""


class Reference(Wire):
    api_version: str | None = None
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(Wire):
    name: Scalar = None
    namespace: Scalar = None
    labels: Labels = None
    annotations: Labels = None
    owner_references: list[Reference] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class Expression(Wire):
    key: str = ""
    operator: str = ""
    values: list[Scalar] | None = None


class Selector(Wire):
    match_labels: Labels = None
    match_expressions: list[Expression] | None = None
    match_fields: list[Present] | None = None


class NodeSelector(Wire):
    node_selector_terms: list[Selector] | None = None


class NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class PodAffinityTerm(Wire):
    label_selector: Selector | None = None
    topology_key: str | None = None
    namespaces: list[Scalar] | None = None
    namespace_selector: Present | None = None


class PodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: list[PodAffinityTerm] | None = None


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | str | None = None
    pod_anti_affinity: PodAffinity | str | None = None


class SpreadConstraint(Wire):
    when_unsatisfiable: str | None = None


class Toleration(Wire):
    """Also a taint, which has the same fields but for two."""

    key: str | None = None
    operator: str | None = None
    value: Scalar = None
    effect: str | None = None
    toleration_seconds: Count = None


class Probe(Wire):
    http_get: Present | None = None
    exec: Present | None = None
    grpc: Present | None = None
    tcp_socket: Present | None = None


class Resources(Wire):
    requests: Labels | str = None
    limits: Labels | str = None


class Port(Wire):
    host_port: Count = None


class Container(Wire):
    image: str | None = None
    resources: Resources | str | None = None
    ports: list[Port | Count] | str | None = None
    restart_policy: str | None = None
    readiness_probe: Probe | None = None


class ClaimReference(Wire):
    claim_name: str = ""


class Volume(Wire):
    persistent_volume_claim: ClaimReference | None = None
    aws_elastic_block_store: Present | None = None
    ephemeral: Present | None = None


class RollingUpdate(Wire):
    max_surge: Count = None
    max_unavailable: Count = None


class Strategy(Wire):
    type: str | None = None
    rolling_update: RollingUpdate | None = None


class Template(Wire):
    metadata: Metadata | None = None
    spec: "Spec | None" = None


class Spec(Wire):
    # Pods
    node_name: str | None = None
    node_selector: Labels = None
    affinity: Affinity | None = None
    tolerations: list[Toleration] | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | str | None = None
    overhead: Labels = None
    topology_spread_constraints: list[SpreadConstraint] | str | None = None
    scheduler_name: str | None = None
    resource_claims: list[Present] | None = None
    scheduling_gates: list[Present] | None = None
    volumes: list[Volume] | None = None
    termination_grace_period_seconds: Count = None
    # Controllers
    replicas: Count = None
    template: Template | None = None
    job_template: Template | None = None
    strategy: Strategy | None = None
    volume_claim_templates: list[Template] | None = None
    workload_ref: Reference | None = None
    # Autoscalers, disruption budgets, volumes and their claims
    scale_target_ref: Reference | None = None
    min_replicas: Count = None
    min_replica_count: Count = None
    selector: Selector | None = None
    min_available: Count = None
    max_unavailable: Count = None
    unhealthy_pod_eviction_policy: str | None = None
    access_modes: list[str] | None = None
    volume_name: str | None = None
    node_affinity: VolumeAffinity | None = None
    # Nodes and their claims
    provider_id: str | None = field(default=None, name="providerID")
    taints: list[Toleration] | None = None
    unschedulable: Scalar = None
    termination_grace_period: str | None = None


class Condition(Wire):
    type: str = ""
    status: Scalar = None
    reason: str | None = None
    last_transition_time: str | None = None


class Running(Wire):
    started_at: str | None = None


class ContainerState(Wire):
    running: Running | None = None


class ContainerStatus(Wire):
    restart_count: Count = None
    state: ContainerState | None = None


class NodeInfo(Wire):
    kubelet_version: str = ""


class Status(Wire):
    phase: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    replicas: Count = None
    capacity: Labels = None
    allocatable: Labels = None
    node_info: NodeInfo | None = None
    node_name: str | None = None
    provider_id: str | None = field(default=None, name="providerID")


class Object(Wire):
    api_version: str = ""
    kind: str = ""
    metadata: Metadata | None = None
    spec: Spec | None = None
    status: Status | None = None
    items: list[Present] | None = None  # Only to notice a List inside a List.


NO_METADATA = Metadata()
NO_SPEC = Spec()
NO_STATUS = Status()
