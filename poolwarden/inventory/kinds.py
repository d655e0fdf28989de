"""Every kind of object that runs pods. A new kind is a new row here."""

from msgspec.structs import replace

from poolwarden.inventory.kind_columns import PartKind, WorkloadKind

LABELLED = "LabelledService"  # The kind of a service that only a configured label identifies.
SCALED_OBJECT = "ScaledObject"
MIN_SCALE_KEYS = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")
RAY_FAULT_TOLERANCE = "ray.io/ft-enabled"
_OWNER_AND_MINIMUM = "who owns each one and how far it can scale down"

# In the order of a live read. Lists are taken at different moments, so pods come last, next to the
# nodes that they must agree with, and just after their ReplicaSets.
_CONTROLLERS = (
    WorkloadKind(
        name="CronJob",
        api_version="batch/v1",
        top_level=True,
        pod_template=("spec", "jobTemplate", "spec", "template"),
        failure="rerun",
        has_scale=False,
        fetched_for="where scheduled jobs run",
    ),
    WorkloadKind(
        name="Job",
        api_version="batch/v1",
        failure="rerun",
        has_scale=False,
        fetched_for="which CronJob each pod belongs to",
    ),
    WorkloadKind(
        name="DaemonSet",
        api_version="apps/v1",
        top_level=True,
        failure="per-node",
        fetched_for="which pods run on every node",
    ),
    WorkloadKind(
        name="StatefulSet",
        api_version="apps/v1",
        top_level=True,
        minimum="spec.replicas",
        failure="stateful",
        fetched_for="how many replicas each workload has",
    ),
    WorkloadKind(
        name="Deployment",
        api_version="apps/v1",
        top_level=True,
        hash_label="pod-template-hash",
        minimum="spec.replicas",
        fetched_for="how many replicas each workload has",
    ),
    WorkloadKind(
        name="Rollout",
        api_version="argoproj.io/v1alpha1",
        top_level=True,
        hash_label="rollouts-pod-template-hash",
        minimum="spec.replicas",
        fetched_for=_OWNER_AND_MINIMUM,
    ),
    WorkloadKind(
        name="ReplicationController", api_version="v1", obsolete=True, minimum="spec.replicas"
    ),
    WorkloadKind(
        name="ReplicaSet",
        api_version="apps/v1",
        minimum="spec.replicas",
        fetched_for="which Deployment each pod belongs to",
    ),
    WorkloadKind(
        name="Pod",
        api_version="v1",
        minimum="always-one",
        pod_template=(),
        failure="lost",
        fetched_for="which workloads run on each pool",
    ),
)


def _model_component(name: str, *, needed: bool = True) -> PartKind:
    return PartKind(
        name=name,
        needed=needed,
        labels={"component": name},
        section=(name,),
        minimum=("minReplicas",),
        autoscaled=True,
    )


_KSERVE = WorkloadKind(
    name="InferenceService",
    api_version="serving.kserve.io/v1beta1",
    operator="KServe",
    made_of=("Deployment",),
    name_label="serving.kserve.io/inferenceservice",
    member_name=r"(?P<name>.+)-(predictor|transformer)(-default|-worker)?(-[0-9]{5}-deployment)?",
    parts=(
        _model_component("predictor"),
        _model_component("transformer"),
        _model_component("explainer", needed=False),
        PartKind(
            name="workers",
            shape="groups",
            noun="group",
            member_suffix="-predictor-worker",
            section=("predictor", "workerSpec"),
        ),
    ),
    fetched_for=_OWNER_AND_MINIMUM,
)
_KNATIVE = WorkloadKind(
    name="Service",
    api_version="serving.knative.dev/v1",
    operator="Knative",
    made_of=("Deployment",),
    name_label="serving.knative.dev/service",
    member_name=r"(?P<name>.+)-[0-9]{5}-deployment",
    parts=(
        PartKind(
            name="revision",
            section=("template",),
            minimum=("metadata", "annotations", MIN_SCALE_KEYS[0]),
            default_minimum=0,
            autoscaled=True,
            pod_spec=("spec",),
            setting=f'`{MIN_SCALE_KEYS[0]}: "{{number}}"` on the template of {{service}}',
            raising_note="Knative deploys this as a new revision, and looks its image's tag up "
            "again.",
        ),
    ),
    fetched_for=_OWNER_AND_MINIMUM,
)
_LEADER_WORKER_SET = WorkloadKind(
    name="LeaderWorkerSet",
    api_version="leaderworkerset.x-k8s.io/v1",
    operator="LeaderWorkerSet's controller",
    made_of=("StatefulSet",),
    name_label="leaderworkerset.sigs.k8s.io/name",
    member_name=r"(?P<name>.+?)(-[0-9]+)?",
    parts=(
        PartKind(
            name="groups",
            shape="groups",
            noun="group",
            group_label="leaderworkerset.sigs.k8s.io/group-index",
            size_annotation="leaderworkerset.sigs.k8s.io/size",
            section=(),
            minimum=("replicas",),
            group_size=("leaderWorkerTemplate", "size"),
            pod_spec=("leaderWorkerTemplate", "workerTemplate", "spec"),
        ),
    ),
    failure="stateful",
    fetched_for=_OWNER_AND_MINIMUM,
)
_RAY_CLUSTER = WorkloadKind(
    name="RayCluster",
    api_version="ray.io/v1",
    older_versions=("v1alpha1",),
    operator="KubeRay",
    made_of=("RayCluster",),
    name_label="ray.io/cluster",
    parts=(
        PartKind(
            name="head",
            shape="singleton",
            labels={"ray.io/node-type": "head"},
            spared_by=RAY_FAULT_TOLERANCE,
            section=("headGroupSpec",),
            pod_spec=("template", "spec"),
        ),
        PartKind(
            name="worker group",
            noun="worker",
            caveat="A model that spans workers is still down until this one is replaced.",
            split_label="ray.io/group",
            group_label="ray.io/worker-group-replica-name",
            section=("workerGroupSpecs",),
            minimum=("minReplicas",),
            default_minimum=0,
            autoscaled_by="enableInTreeAutoscaling",
            group_size=("numOfHosts",),
            pod_spec=("template", "spec"),
            setting="`replicas` and `minReplicas` to {number} for the {part} of {service}",
        ),
    ),
    has_scale=False,
    fetched_for=_OWNER_AND_MINIMUM,
)
_RAY_SERVICE = replace(
    _RAY_CLUSTER,
    name="RayService",
    made_of=("RayCluster", "RayService"),
    name_label="ray.io/originated-from-cr-name",
    marks={"ray.io/originated-from-crd": "RayService"},
    member_name=r"(?P<name>.+?)(-raycluster)?-[a-z0-9]{5}",
    hint_label="ray.io/serve",
    settings=("spec", "rayClusterConfig"),
)
_CLOUDNATIVE_PG = WorkloadKind(
    name="Cluster",
    api_version="postgresql.cnpg.io/v1",
    operator="CloudNativePG",
    top_level=True,
    made_of=("Cluster",),
    name_label="cnpg.io/cluster",
    parts=(
        PartKind(
            name="instances",
            noun="instance",
            caveat="If this one is the primary, writes stop until another is promoted.",
            section=(),
            minimum=("instances",),
            pod_spec=("affinity",),  # It holds the nodeSelector and the tolerations.
        ),
    ),
    failure="stateful",
    pdb_advice="Keep `spec.enablePDB` on, with at least three instances.",
    switches_over=("cnpg.io/instanceRole", "role"),
    fetched_for=_OWNER_AND_MINIMUM,
)
_NODE_POOL = "`replicas: {number}` in the KafkaNodePool of the {part}"
_STRIMZI = WorkloadKind(
    name="Kafka",
    api_version="kafka.strimzi.io/v1",
    older_versions=("v1beta2",),
    operator="Strimzi",
    top_level=True,
    made_of=("StrimziPodSet", "KafkaNodePool", "Kafka", "StatefulSet", "Deployment"),
    name_label="strimzi.io/cluster",
    marks={"strimzi.io/kind": "Kafka"},
    parts=(
        PartKind(
            name="controllers",
            shape="quorum",
            noun="controller",
            labels={"strimzi.io/controller-role": "true"},
            raising_obstacle="Strimzi's controllers form a static quorum, which cannot grow "
            "without downtime. Plan that first.",
            setting=_NODE_POOL,
        ),
        PartKind(
            name="ZooKeeper nodes",
            shape="quorum",
            noun="ZooKeeper node",
            labels={"strimzi.io/component-type": "zookeeper"},
            setting="`spec.zookeeper.replicas: {number}` in {service}",
        ),
        *(
            PartKind(name=it, needed=False, labels={"strimzi.io/component-type": it})
            for it in ("entity-operator", "cruise-control", "kafka-exporter")
        ),
        PartKind(
            name="brokers",
            noun="broker",
            caveat="A partition with no copy on another broker is still offline.",
            raising_note="A new broker holds no copy of an existing partition. Raise each topic's "
            "replication factor once it runs.",
            setting=_NODE_POOL,
        ),
    ),
    failure="stateful",
    has_scale=False,
    pdb_advice="Set `spec.kafka.template.podDisruptionBudget.maxUnavailable: 1` in the Kafka.",
    fetched_for="who owns each one",
)
# The outer kind first: KServe's pods also carry Knative's label.
OPERATED = (
    *(_KSERVE, _KNATIVE, _LEADER_WORKER_SET, _RAY_SERVICE, _RAY_CLUSTER),
    *(_CLOUDNATIVE_PG, _STRIMZI),
)
_OTHERS = (
    WorkloadKind(
        name=SCALED_OBJECT,
        api_version="keda.sh/v1alpha1",
        operator="KEDA",
        fetched_for="which workloads can scale to zero",
    ),
    WorkloadKind(
        name="ScaledJob",
        api_version="keda.sh/v1alpha1",
        operator="KEDA",
        top_level=True,
        failure="rerun",
        has_scale=False,
        fetched_for="who owns each one",
    ),
    WorkloadKind(
        name="RayJob",
        api_version="ray.io/v1",
        older_versions=("v1alpha1",),
        operator="KubeRay",
        top_level=True,
        failure="rerun",
        has_scale=False,
        fetched_for="who owns each one",
    ),
)
_ROWS = (*OPERATED, *_OTHERS, *_CONTROLLERS)
_UNFAMILIAR = WorkloadKind(name="", api_version="", failure="unknown")

KINDS = {kind.name: kind for kind in _ROWS}
FETCHED = tuple(kind for kind in _ROWS if kind.fetched_for and not kind.is_custom)
# Fetched where their CRD is installed.
OPTIONAL = tuple(kind for kind in _ROWS if kind.fetched_for and kind.is_custom)
CONTROLLER_KINDS = frozenset(kind.name for kind in _CONTROLLERS) - {"Pod"}
HASH_LABELS = {kind.hash_label: kind.name for kind in _ROWS if kind.hash_label}
# The services that teams write in a repository, and those of them that every dump should hold.
SERVICE_KINDS = tuple(sorted(kind.name for kind in _ROWS if kind.top_level and kind.has_replicas))
FETCHED_SERVICE_KINDS = tuple(name for name in SERVICE_KINDS if KINDS[name] in FETCHED)
# These can exist with no pod to give them away, so only their list shows that one has gone.
CONTROLLER_LIST_PATHS = {
    kind.name: kind.list_path for kind in FETCHED if kind.top_level and kind.failure != "per-node"
}


def kind_named(name: str) -> WorkloadKind:
    return KINDS.get(name, _UNFAMILIAR)
