"""Findings about workloads that the loss or the drain of a node will hurt."""

from collections.abc import Iterator

from poolwarden.inventory.kinds import kind_named
from poolwarden.inventory.model import Part, Workload
from poolwarden.rules import redundancy
from poolwarden.rules.cluster import ClusterView, WorkloadView
from poolwarden.rules.finders.catalogue import Finding, finding
from poolwarden.rules.protection import LONGEST_DRAIN, graceful_drain_obstacle
from poolwarden.rules.wording import listing

Judgements = Iterator[tuple[str, str, str]]


def find(view: WorkloadView, cluster: ClusterView) -> Iterator[Finding]:
    workload = view.workload
    if view.replicas == 0 and not view.single_replica and not workload.pods:
        return
    judgements = list(_evictions(view, cluster))
    if workload.failure != "rerun":
        judgements += (*_replicas(view, cluster), *_readiness(view))
    pool = view.pools[0] if len(view.pools) == 1 else None
    for code, message, fix in judgements:
        about_pdb = view.blocking_pdbs[0].source if code == "pdb-blocks-drain" else None
        source = about_pdb or workload.source
        yield finding(code, message, fix, source=source, pool=pool, workload=view.key)


def _replicas(view: WorkloadView, cluster: ClusterView) -> Judgements:
    workload = view.workload
    if view.single_replica:
        message = " ".join(_why_single(workload, it) for it in redundancy.single_parts(workload))
        yield "single-replica", message, _single_replica_fix(view, cluster)
        return
    # Manifests cannot show a PDB that an operator writes.
    is_unseen = kind_named(workload.kind).pdb_advice and not workload.pods
    if (view.replicas or 0) > 1 and not (view.pdbs or is_unseen):
        copies = "pods" if workload.parts else f"{view.replicas} replicas"
        yield (
            "no-pdb",
            f"The input shows no PodDisruptionBudget for its {copies}, so drains may stop them "
            "all at once.",
            _new_pdb_fix(workload),
        )
    for part in redundancy.parts_of(workload):
        running = (pod for pod in workload.pods if pod.part == part.name and not pod.terminating)
        nodes = [pod.node for pod in running if pod.node]
        if part.needed and len(nodes) > 1 and len(set(nodes)) == 1:
            pods = f"the pods of its {part.name}" if len(workload.parts) > 1 else "its running pods"
            yield (
                "replicas-on-one-node",
                f"All {len(nodes)} of {pods} are on {nodes[0]}, so one fault stops them all.",
                f"Add a topologySpreadConstraint on kubernetes.io/hostname{_where(workload)}.",
            )


def _where(workload: Workload) -> str:
    is_operated = redundancy.operator_name(workload)
    return f", in {redundancy.deployed_object(workload)}" if is_operated else ""


def _why_single(workload: Workload, part: Part) -> str:
    nodes, noun = "that pod's node", redundancy.rule_of(workload, part).noun
    subject = f"Its {part.name}" if len(workload.parts) > 1 else "It"
    if part.shape == "singleton":
        cause = f"It has one {part.name}"
    elif part.shape == "quorum":
        cause = f"It needs a majority of its {part.name} and has fewer than three"
        nodes = "the node of one"
    elif part.group_size > 1:
        cause = f"It has one group of {part.group_size} pods that fail together"
        nodes = "the node of one"
    elif part.autoscaled:
        cause = f"Its autoscaler can shrink {subject.lower()} to one {noun}"
    else:
        cause = f"{subject if noun in ('replica', 'worker') else 'It'} has one {noun}"
    return f"{cause}, so it is down whenever {nodes} dies or is drained."


def _raised(workload: Workload) -> str:
    parts = redundancy.single_parts(workload)
    return listing(dict.fromkeys(redundancy.where_to_raise(workload, part) for part in parts))


def _single_replica_fix(view: WorkloadView, cluster: ClusterView) -> str:
    workload = view.workload
    if workload.failure == "lost":
        return "Nothing recreates a bare Pod. Run it under a Deployment or a Job."
    if obstacle := redundancy.second_replica_obstacle(workload):
        return f"{obstacle} Otherwise, accept the outage."
    if workload.single_node_volume and workload.failure == "replaced":
        return "Accept the outage, or move its data off the single-node volume and run two."
    if workload.parts:
        rules = (redundancy.rule_of(workload, part) for part in redundancy.single_parts(workload))
        cautions = filter(None, (rule.raising_obstacle for rule in rules))
        return " ".join((f"{_run_more(workload)}, or accept the outage.", *cautions))
    fix = f"Set {_raised(workload)} if it can run twice, or accept the outage."
    if graceful_drain_obstacle(view) or any(cluster.pools[p].constrained for p in view.pools):
        return fix
    return f"{fix} The graceful-drain controller can cover drains, but not a dead node."


def _run_more(workload: Workload) -> str:
    part = redundancy.single_parts(workload)[0]
    noun = "group" if part.shape == "groups" else redundancy.rule_of(workload, part).noun
    more = f"three {noun}s" if part.shape == "quorum" else f"a second {noun}"
    return f"Run {more}: set {_raised(workload)}"


def _new_pdb_fix(workload: Workload) -> str:
    kind = kind_named(workload.kind)
    if workload.parts and kind.pdb_advice:
        return kind.pdb_advice
    limit = "`maxUnavailable: 1`" if kind.has_scale else "a whole number as `minAvailable`"
    return f"Add a PodDisruptionBudget with {limit}."


def _blocking_pdb_fix(view: WorkloadView) -> str:
    workload, pdb = view.workload, view.blocking_pdbs[0]
    advice = kind_named(workload.kind).pdb_advice if workload.parts else ""
    can_grow = view.single_replica and not redundancy.second_replica_obstacle(workload)
    if advice:
        return f"{_run_more(workload)}." if can_grow else advice
    if pdb.operator:
        writer = f"the {pdb.operator.kind} {pdb.operator.name}"
        return f"Run more replicas, or allow a disruption in {writer}, whose operator writes it."
    if view.uncomputable_pdbs:
        return "Use a whole number as `minAvailable`, below the number of pods that it selects."
    if can_grow:
        return "Run a second replica, or delete the PodDisruptionBudget."
    if view.single_replica or not kind_named(workload.kind).has_scale:
        return "Lower its `minAvailable` below the number of pods that it selects, or delete it."
    return "Use `maxUnavailable: 1` instead."


def _evictions(view: WorkloadView, cluster: ClusterView) -> Judgements:
    on_aws = all(cluster.pools[name].pool.provider == "aws" for name in view.pools)
    deadline = f"after {LONGEST_DRAIN} minutes at most" if on_aws else "when its drain runs out"
    if view.blocking_pdbs:
        names = listing(pdb.name for pdb in view.blocking_pdbs)
        why = " at its smallest size"
        if view.uncomputable_pdbs:
            why = ", since Kubernetes cannot ask the pods' controller how many there should be"
        yield (
            "pdb-blocks-drain",
            f"The PodDisruptionBudget {names} allows no eviction{why}. Routine drains hang on "
            f"it, and repair deletes the pod anyway {deadline}.",
            _blocking_pdb_fix(view),
        )
    if view.overlapping_pdbs:
        is_operated = any(pdb.operator for pdb in view.overlapping_pdbs)
        yield (
            "overlapping-pdbs",
            f"The PodDisruptionBudgets {listing(pdb.name for pdb in view.overlapping_pdbs)} cover "
            "the same pods. Kubernetes then refuses every eviction, whatever they allow.",
            f"Keep {'the one that an operator writes' if is_operated else 'one'}, and delete the "
            "others or narrow their selectors.",
        )
    if view.workload.do_not_disrupt:
        yield (
            "do-not-disrupt-ignored",
            "Its pods are marked karpenter.sh/do-not-disrupt, which does not protect them. "
            f"Repair deletes them {deadline}.",
            "Save progress often. To keep one node, annotate it `karpenter.sh/do-not-repair=true`.",
        )


def _readiness(view: WorkloadView) -> Judgements:
    # An operator adds probes of its own, which only its pods show.
    if view.workload.readiness != "real" and (view.workload.pods or not view.workload.parts):
        cause = "It has no readiness probe"
        if view.workload.readiness == "tcp":
            cause = "Its readiness probe checks only that a port is open"
        yield (
            "weak-readiness",
            f"{cause}, so a new pod can count as ready, and a drain move on, before it serves.",
            "Add an HTTP, gRPC or command probe that passes only when it can serve"
            f"{_where(view.workload)}.",
        )
