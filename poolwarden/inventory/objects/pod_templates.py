"""What a pod, or the template that it came from, says about placement and draining."""

from collections.abc import Iterable, Mapping
from typing import Any

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import duration_seconds, label, text_map, whole_number
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.kinds import HASH_LABELS
from poolwarden.inventory.model import Readiness, Requirement, Terms, Toleration

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# Controllers add these to each pod. They change with every rollout or run.
_CHURNING_LABELS = frozenset(
    {
        *HASH_LABELS,
        "controller-revision-hash",
        "statefulset.kubernetes.io/pod-name",
        "apps.kubernetes.io/pod-index",
        "controller-uid",
        "job-name",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-name",
        "batch.kubernetes.io/job-completion-index",
    }
)


def template_fields(template: wire.Template) -> dict[str, Any]:
    """Keyword arguments for a `Workload`."""
    metadata, spec = template.metadata or wire.NO_METADATA, template.spec or wire.NO_SPEC
    grace = whole_number(spec.termination_grace_period_seconds)
    return {
        "pod_labels": {
            key: value
            for key, value in text_map(metadata.labels).items()
            if key not in _CHURNING_LABELS
        },
        "node_selector": text_map(spec.node_selector),
        "node_affinity": required_terms(spec.affinity),
        "tolerations": tuple(toleration(found) for found in spec.tolerations or ()),
        "readiness": _readiness(spec.containers or ()),
        "grace_seconds": 30 if grace is None else grace,
    }


def refuses_disruption(metadata: wire.Metadata | None) -> bool:
    value = label(metadata.annotations if metadata else None, DO_NOT_DISRUPT)
    return value == "true" or bool(duration_seconds(value))


def requirements(selector: wire.Selector) -> tuple[Requirement, ...]:
    found = []
    for key, value in text_map(selector.match_labels).items():
        found.append(Requirement(key=key, operator="In", values=(value,)))
    for it in selector.match_expressions or ():
        values = tuple(map(as_text, it.values or ()))
        found.append(Requirement(key=it.key, operator=it.operator, values=values))
    return tuple(found)


def single_node_volume(
    template: wire.Template,
    claim_templates: Iterable[wire.Template],
    claims: Mapping[str, list[str] | None],
) -> bool | None:
    """Whether a volume has to leave one node before the pod can start on another."""
    modes = [(claim.spec or wire.NO_SPEC).access_modes for claim in claim_templates]
    for volume in (template.spec or wire.NO_SPEC).volumes or ():
        if volume.aws_elastic_block_store:
            return True
        if volume.persistent_volume_claim:
            modes.append(claims.get(volume.persistent_volume_claim.claim_name))
    if any(found and set(found) <= {"ReadWriteOnce", "ReadWriteOncePod"} for found in modes):
        return True
    shared = all(found and {"ReadWriteMany", "ReadOnlyMany"} & set(found) for found in modes)
    return False if shared else None


def required_terms(affinity: wire.Affinity | None) -> Terms:
    return tuple(map(requirements, written_terms(affinity)))


def written_terms(affinity: wire.Affinity | None) -> list[wire.Selector]:
    node = affinity.node_affinity if affinity else None
    required = node.required_during_scheduling_ignored_during_execution if node else None
    return (required.node_selector_terms or []) if required else []


def toleration(found: wire.Toleration) -> Toleration:
    return Toleration(
        key=found.key or "",
        operator=found.operator or "Equal",
        value=as_text(found.value),
        effect=found.effect or "",
        seconds=whole_number(found.toleration_seconds),
    )


def _readiness(containers: Iterable[wire.Container]) -> Readiness:
    probes = [container.readiness_probe for container in containers if container.readiness_probe]
    if any(probe.http_get or probe.exec or probe.grpc for probe in probes):
        return "real"
    return "tcp" if any(probe.tcp_socket for probe in probes) else "none"
