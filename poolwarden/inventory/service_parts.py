"""Joins several objects into one workload, and does so for a label that names a service."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from poolwarden.inventory.kinds import LABELLED
from poolwarden.inventory.model import (
    DisruptionBudget,
    OwnLabels,
    Part,
    Pod,
    Readiness,
    Snapshot,
    Workload,
)
from poolwarden.inventory.samples import newest

_WORST_PROBE_FIRST: tuple[Readiness, ...] = ("none", "tcp", "real")


def labels_asked_about(pdbs: Iterable[DisruptionBudget]) -> defaultdict[str, frozenset[str]]:
    """By namespace, the labels that its PodDisruptionBudgets select on."""
    keys: defaultdict[str, set[str]] = defaultdict(set)
    for pdb in pdbs:
        keys[pdb.namespace].update(requirement.key for requirement in pdb.selector or ())
    return defaultdict(frozenset, {namespace: frozenset(it) for namespace, it in keys.items()})


def differences(labels: dict[str, str], usual: dict[str, str], asked: frozenset[str]) -> OwnLabels:
    keys = sorted(asked.intersection((*labels, *usual)))
    return tuple((key, labels.get(key)) for key in keys if labels.get(key) != usual.get(key))


def in_order(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    return tuple(sorted(pods, key=_place))


def joined(
    blank: Workload,
    parts: Sequence[Part],
    members: Sequence[Workload],
    live: Sequence[Workload],
    asked_labels: frozenset[str],
) -> Workload:
    """`live` are the members that serve. Where they differ, the service has the worse trait."""
    service = replace(blank, parts=tuple(parts), replicas=_smallest_minimum(parts))
    if not live:
        return service
    shared = {
        key: value
        for key, value in live[-1].pod_labels.items()
        if all(member.pod_labels.get(key) == value for member in live)
    }
    volumes = {member.single_node_volume for member in live}
    placed = parts[0] if parts else live[-1]
    return replace(
        service,
        pod_labels=shared,
        node_selector=placed.node_selector,
        node_affinity=placed.node_affinity,
        tolerations=placed.tolerations,
        readiness=min((member.readiness for member in live), key=_WORST_PROBE_FIRST.index),
        grace_seconds=max(member.grace_seconds for member in live),
        single_node_volume=next(it for it in (True, None, False) if it in volumes),
        do_not_disrupt=any(member.do_not_disrupt for member in live),
        pods=in_order(pod for it in members for pod in _relabelled(it, shared, asked_labels)),
        starts=newest(start for member in members for start in member.starts),
    )


def with_service_labels(snapshot: Snapshot, labels: Sequence[str]) -> Snapshot:
    """Makes one service of what an unknown operator runs under one value of such a label."""
    if not labels:
        return snapshot
    kept, named = [], defaultdict(list)
    for workload in snapshot.workloads:
        name = next(filter(None, map(workload.pod_labels.get, labels)), None)
        if name and _is_made_by_something(workload):
            named[workload.namespace, name].append(workload)
        else:
            kept.append(workload)
    asked = labels_asked_about(snapshot.pdbs)
    for (namespace, name), members in named.items():
        blank = Workload(namespace=namespace, kind=LABELLED, name=name)
        kept.append(_labelled(blank, members, asked[namespace]))
    kept.sort(key=lambda workload: (workload.namespace, workload.kind, workload.name))
    return replace(snapshot, workloads=tuple(kept))


def _smallest_minimum(parts: Sequence[Part]) -> int | None:
    needed = [part for part in parts if part.needed]
    running = [part for part in needed if not part.is_switched_off] or needed
    known = [part.minimum for part in running if part.minimum is not None]
    smallest = min(known, default=None)
    return None if len(known) < len(running) and (smallest or 0) > 1 else smallest


def _is_made_by_something(workload: Workload) -> bool:
    if workload.parts or workload.failure == "rerun":
        return False
    if workload.operator:
        return not workload.operator.known
    return workload.failure in ("unknown", "lost") or workload.kind == "ReplicaSet"


def _labelled(blank: Workload, members: list[Workload], asked: frozenset[str]) -> Workload:
    live = [it for it in members if it.pods or it.replicas != 0] or members[-1:]
    bare_pods = sum(it.kind == "Pod" for it in live)
    parts, placed = {}, []
    # Nothing says which controllers stand in for each other, so each one is needed.
    for member in live:
        is_bare = member.kind == "Pod"
        name = "pods" if is_bare else f"{member.kind} {member.name}"
        parts[name] = Part(
            name=name,
            minimum=bare_pods if is_bare else member.fewest_replicas,
            autoscaled=bool(member.autoscaler),
            failure="unknown" if is_bare else member.failure,
            node_selector=member.node_selector,
            node_affinity=member.node_affinity,
            tolerations=member.tolerations,
        )
        pods = tuple(replace(pod, part=name) for pod in member.pods)
        starts = tuple(replace(start, part=name) for start in member.starts)
        placed.append(replace(member, pods=pods, starts=starts))
    owners = {member.owner for member in live} - {None}
    return replace(
        joined(blank, list(parts.values()), placed, live, asked),
        owner=owners.pop() if len(owners) == 1 else None,
        operator=live[-1].operator,
        members=tuple(sorted(member.key for member in members)),
    )


def _relabelled(member: Workload, shared: dict[str, str], asked: frozenset[str]) -> Iterable[Pod]:
    own = differences(member.pod_labels, shared, asked)
    if not own:
        return member.pods
    return (replace(pod, labels=tuple(dict(own + pod.labels).items())) for pod in member.pods)


def _place(pod: Pod) -> tuple[object, ...]:
    labels = [(key, value or "") for key, value in pod.labels] if pod.labels else []
    return pod.node or "", pod.ready, pod.terminating, pod.part, pod.group, labels
