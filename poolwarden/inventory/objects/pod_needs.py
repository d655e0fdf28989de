"""What a pod asks of the node that it is to run on."""

from collections.abc import Iterator
from functools import lru_cache

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import thousandths
from poolwarden.inventory.model import AntiAffinity, PodNeeds, Requirement
from poolwarden.inventory.objects import pod_templates

UNREADABLE_REQUEST = "a request that is not a quantity"
# Every pod gets these two, and no pod is planned onto a node with either taint.
_FAILOVER_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NO_AFFINITY = wire.Affinity()


def written_needs(spec: wire.Spec) -> tuple[object, ...]:
    """Pods for which this is equal have the same needs, so those are worked out once."""
    return (
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        spec.node_selector,
        spec.affinity,
        spec.tolerations,
        spec.topology_spread_constraints,
        spec.scheduler_name,
        spec.resource_claims,
        spec.scheduling_gates,
        spec.volumes,
    )


def needs_of(spec: wire.Spec) -> PodNeeds:
    unmodelled = list(_unmodelled(spec))
    try:
        requests = _requests(spec)
    except ValueError:
        requests, unmodelled = {}, [*unmodelled, UNREADABLE_REQUEST]
    selector: tuple[Requirement, ...] = ()
    if spec.node_selector:
        selector = pod_templates.requirements(wire.Selector(match_labels=spec.node_selector))
    terms = pod_templates.required_terms(spec.affinity)
    return _shared(
        PodNeeds(
            requests=tuple(sorted(it for it in requests.items() if it[1])),
            terms=tuple(selector + term for term in terms if term) or (selector,),
            tolerations=tuple(
                pod_templates.toleration(it)
                for it in spec.tolerations or ()
                if it.key not in _FAILOVER_TAINTS
            ),
            avoids=tuple(_avoided(spec.affinity or _NO_AFFINITY)),
            unmodelled=tuple(unmodelled),
        )
    )


@lru_cache(maxsize=1024)
def _shared(needs: PodNeeds) -> PodNeeds:
    """Many workloads have the same needs, and one copy serves them all."""
    return needs


def _requests(spec: wire.Spec) -> dict[str, int]:
    """As the scheduler adds them up: sidecars run on, other init containers take turns."""
    total: dict[str, int] = {}
    turns = []
    for container in spec.init_containers or ():
        with_sidecars = _added(total, _asked(container.resources))
        if container.restart_policy == "Always":
            total = with_sidecars
        else:
            turns.append(with_sidecars)
    for container in spec.containers or ():
        total = _added(total, _asked(container.resources))
    for turn in turns:
        total |= {resource: it for resource, it in turn.items() if it > total.get(resource, 0)}
    if isinstance(spec.resources, wire.Resources):
        total |= _amounts(spec.resources.requests)
    return _added(total, _amounts(spec.overhead)) | {"pods": 1000}


def _added(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    total = first.copy()
    for resource, amount in second.items():
        total[resource] = total.get(resource, 0) + amount
    return total


def _asked(resources: wire.Resources | str | None) -> dict[str, int]:
    """A limit with no request beside it is the request too."""
    if isinstance(resources, wire.Resources):
        return _amounts(resources.limits) | _amounts(resources.requests)
    return _amounts(resources)


def _amounts(written: wire.Labels | str) -> dict[str, int]:
    if isinstance(written, str):
        raise ValueError(UNREADABLE_REQUEST)
    amounts = {}
    for resource, quantity in (written or {}).items():
        if (amount := thousandths(quantity)) is None:
            raise ValueError(UNREADABLE_REQUEST)
        amounts[resource] = amount
    return amounts


def _avoided(affinity: wire.Affinity) -> Iterator[AntiAffinity]:
    for term in _required(affinity.pod_anti_affinity):
        if term.label_selector:
            yield AntiAffinity(
                selector=pod_templates.requirements(term.label_selector),
                topology_key=term.topology_key or "",
                names_namespaces=bool(term.namespaces or term.namespace_selector),
            )


def _required(affinity: wire.PodAffinity | str | None) -> list[wire.PodAffinityTerm]:
    if isinstance(affinity, wire.PodAffinity):
        return affinity.required_during_scheduling_ignored_during_execution or []
    return []


def _unmodelled(spec: wire.Spec) -> Iterator[str]:
    affinity = spec.affinity or _NO_AFFINITY
    if _required(affinity.pod_affinity):
        yield "pod affinity"
    terms = pod_templates.written_terms(affinity)
    if any(term.match_fields or not term.match_expressions for term in terms):
        yield "affinity to a node's name"
    spread = spec.topology_spread_constraints or ()
    if isinstance(spread, str) or any(it.when_unsatisfiable != "ScheduleAnyway" for it in spread):
        yield "a topology spread constraint"
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        if isinstance(container.ports, list) and any(
            isinstance(port, wire.Port) and port.host_port for port in container.ports
        ):
            yield "a host port"
            break
    if spec.scheduler_name not in (None, "", "default-scheduler"):
        yield "another scheduler"
    if spec.resource_claims:
        yield "a device claim"
    if spec.scheduling_gates:
        yield "a scheduling gate"
    if any(volume.ephemeral or volume.aws_elastic_block_store for volume in spec.volumes or ()):
        yield "an inline volume"
