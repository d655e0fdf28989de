"""Nodes, each joined with its NodeClaim."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import duration_seconds, label, moment, thousandths
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import ZONE, Condition, Node, PodSet, Pool, Taint
from poolwarden.inventory.objects.pod_sets import node_labels_asked_about
from poolwarden.inventory.objects.pod_templates import DO_NOT_DISRUPT
from poolwarden.inventory.objects.pools import VETO

_INITIALIZED = "karpenter.sh/initialized"
_REGISTERED = "karpenter.sh/registered"
_CORDON = "node.kubernetes.io/unschedulable"
_DISRUPTED_TAINTS = {"karpenter.sh/disrupted", "karpenter.sh/disruption"}
_ACCELERATOR_RESOURCES = ("nvidia.com/", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/")
_ACCELERATOR_LABELS = (
    "karpenter.k8s.aws/instance-gpu-count",
    "karpenter.k8s.aws/instance-accelerator-count",
    "eks.amazonaws.com/instance-gpu-count",
    "karpenter.azure.com/sku-gpu-count",
    "nvidia.com/gpu.count",
)
_NO_CLAIM = wire.Object()


class Asked(Struct, frozen=True):
    """Which of a node's labels and resources decide anything in this cluster."""

    labels: list[str]
    limited: list[str]


def asked_of_nodes(pools: Collection[Pool], pod_sets: Iterable[PodSet]) -> Asked:
    labels = {ZONE, *node_labels_asked_about(pod_sets)}
    labels.update(requirement.key for pool in pools for requirement in pool.requirements)
    return Asked(sorted(labels), sorted({resource for pool in pools for resource in pool.limits}))


def join_nodes(
    nodes: dict[str, wire.Object], claims: Collection[wire.Object], asked: Asked
) -> tuple[Node, ...]:
    """A NodeClaim whose Node has yet to appear is left out: no budget or breaker counts it."""
    by_node: dict[str | None, wire.Object] = {}
    for claim in claims:
        status = claim.status or wire.NO_STATUS
        by_node |= {key: claim for key in (status.node_name, status.provider_id) if key}
    # Without one such label anywhere, they were stripped; the whole cluster is not booting.
    labelled = any(
        label((node.metadata or wire.NO_METADATA).labels, _INITIALIZED) for node in nodes.values()
    )
    joined = []
    for name, node in sorted(nodes.items()):
        provider_id = (node.spec or wire.NO_SPEC).provider_id
        claim = by_node.get(provider_id) or by_node.get(name) or _NO_CLAIM
        joined.append(_join(name, node, claim, asked, lifecycle_labelled=labelled))
    return tuple(joined)


def _join(
    name: str, node: wire.Object, claim: wire.Object, asked: Asked, *, lifecycle_labelled: bool
) -> Node:
    metadata, claim_metadata = node.metadata or wire.NO_METADATA, claim.metadata or wire.NO_METADATA
    status, claim_status = node.status or wire.NO_STATUS, claim.status or wire.NO_STATUS
    labels = (claim_metadata.labels or {}) | (metadata.labels or {})
    taints = {taint.key for taint in (node.spec or wire.NO_SPEC).taints or ()}
    claimed = {condition.type: condition for condition in claim_status.conditions or ()}
    holds = {kind for kind, condition in claimed.items() if _status(condition) == "True"}
    pool = label(labels, "karpenter.sh/nodepool") or None

    initialized = label(labels, _INITIALIZED) == "true"
    registered = initialized or label(labels, _REGISTERED) == "true" or "Registered" in holds
    if pool is None:
        initialized = registered = True
    elif not lifecycle_labelled:
        if claimed:
            initialized = "Initialized" in holds
        elif not registered and "karpenter.sh/unregistered" not in taints:
            initialized = registered = True

    rebooting = "Rebooting" in holds or "karpenter.sh/rebooting" in taints
    reboot = None if rebooting else claimed.get("Rebooting")
    # A NodeClaim's annotations are copied to its Node at registration, and never read after it.
    vetoed = label(metadata.annotations, VETO) == "true" or (
        not registered and label(claim_metadata.annotations, VETO) == "true"
    )
    return Node(
        name=name,
        pool=pool,
        capacity_type=label(labels, "karpenter.sh/capacity-type"),
        instance_type=label(labels, "node.kubernetes.io/instance-type"),
        reservation_id=label(labels, "karpenter.k8s.aws/capacity-reservation-id") or None,
        created=moment(metadata.creation_timestamp),
        registered=registered,
        initialized=initialized,
        initialized_at=moment(claimed["Initialized"].last_transition_time)
        if "Initialized" in holds
        else None,
        deleting=bool(
            metadata.deletion_timestamp
            or claim_metadata.deletion_timestamp
            or taints & _DISRUPTED_TAINTS
        ),
        instance_terminating="InstanceTerminating" in holds,
        rebooting=rebooting,
        last_reboot=moment(reboot.last_transition_time) if reboot else None,
        vetoed=vetoed,
        accelerators=_has_accelerators(labels, status) or _has_accelerators(None, claim_status),
        termination_grace_seconds=duration_seconds(
            (claim.spec or wire.NO_SPEC).termination_grace_period
        ),
        kubelet_version=status.node_info.kubelet_version if status.node_info else "",
        conditions=tuple(
            Condition(
                type=condition.type,
                status=_status(condition),
                reason=condition.reason or "",
                since=moment(condition.last_transition_time),
            )
            for condition in sorted(status.conditions or (), key=lambda found: found.type)
        ),
        do_not_disrupt=label(metadata.annotations, DO_NOT_DISRUPT) == "true",
        labels={key: as_text(labels[key]) for key in asked.labels if key in labels},
        taints=tuple(_taints(node.spec or wire.NO_SPEC)),
        allocatable=_amounts(status.allocatable, sorted(status.allocatable or ())),
        capacity=_amounts(status.capacity or claim_status.capacity, asked.limited),
    )


def _taints(spec: wire.Spec) -> Iterator[Taint]:
    for taint in spec.taints or ():
        yield Taint(key=taint.key or "", value=as_text(taint.value), effect=taint.effect or "")
    if spec.unschedulable is True and all(it.key != _CORDON for it in spec.taints or ()):
        yield Taint(key=_CORDON, effect="NoSchedule")


def _amounts(written: wire.Labels, resources: list[str]) -> dict[str, int]:
    if not written:
        return {}
    return {name: amount for name in resources if (amount := thousandths(written.get(name)))}


def _status(condition: wire.Condition) -> str:
    return as_text(condition.status).title()  # Unquoted in YAML, `True` arrives as a boolean.


def _has_accelerators(labels: wire.Labels, status: wire.Status) -> bool:
    return any(label(labels, key) not in ("", "0") for key in _ACCELERATOR_LABELS) or any(
        resource.startswith(_ACCELERATOR_RESOURCES) and as_text(amount) != "0"
        for resource, amount in (status.capacity or {}).items()
    )
