"""Whether a service's parts outlive the loss of a node, and what to raise so that they do."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.kind_columns import PartKind
from poolwarden.inventory.kinds import LABELLED, SCALED_OBJECT, kind_named
from poolwarden.inventory.model import Part, Pod, Workload

Copy = frozenset[str]  # The nodes that one serving replica, or one whole group, depends on.


class PartCopies(Struct, frozen=True):
    serving: list[Copy]
    listed: int  # Its replicas or groups that have pods, serving or not.
    needs: int  # How many must serve.


def is_single(workload: Workload) -> bool | None:
    """Whether the loss of one node can take it down. None when the input cannot tell."""
    if workload.failure == "rerun":
        return False
    answers = [_is_single(part) for part in parts_of(workload) if part.needed]
    if True in answers:
        return True
    return None if None in answers or not answers else False


def parts_of(workload: Workload) -> tuple[Part, ...]:
    """An ordinary workload is one part with no name."""
    if workload.parts:
        return workload.parts
    whole = Part(
        name="",
        minimum=workload.fewest_replicas,
        autoscaled=bool(workload.autoscaler),
        failure=workload.failure,
    )
    return (whole,)


def rule_of(workload: Workload, part: Part) -> PartKind:
    return kind_named(workload.kind).part_named(part.name)


def single_parts(workload: Workload) -> list[Part]:
    return [part for part in parts_of(workload) if part.needed and _is_single(part)]


def safe_minimum(part: Part) -> int:
    return 3 if part.shape == "quorum" else 2


def second_replica_obstacle(workload: Workload) -> str | None:
    """Why raising a number cannot make it outlive a node."""
    for part in single_parts(workload):
        if part.shape == "singleton":
            return (
                f"It cannot have a second {part.name}. With GCS fault tolerance and two workers, "
                "Ray serves on while the head is replaced."
            )
        if rule_of(workload, part).member_suffix:
            return f"KServe runs one group of {part.name} for a model that spans nodes."
    if workload.failure == "unknown" and not single_parts(workload):
        return "Poolwarden does not know its operator, so it cannot tell that more pods would help."
    return None


def with_second_replicas(workload: Workload) -> Workload:
    """As it would be with every minimum raised that can be."""
    scaler = workload.autoscaler
    return replace(
        workload,
        replicas=max(2, workload.replicas or 0),
        autoscaler=scaler and replace(scaler, min_replicas=max(2, scaler.min_replicas or 0)),
        parts=tuple(
            replace(part, minimum=max(safe_minimum(part), part.minimum or 0))
            if part.needed and part.shape != "singleton"
            else part
            for part in workload.parts
        ),
    )


def copies_of(part: Part, pods: Iterable[Pod]) -> PartCopies:
    copies: defaultdict[str | int, list[Pod]] = defaultdict(list)
    for position, pod in enumerate(pods):
        if pod.part == part.name and not pod.terminating:
            copies[pod.group if part.shape == "groups" else position].append(pod)
    serving = [
        frozenset(pod.node or "" for pod in copy)
        for copy in copies.values()
        if len(copy) >= part.group_size and all(pod.ready and pod.node for pod in copy)
    ]
    size = max(len(copies), part.minimum or 0)
    return PartCopies(serving, len(copies), size // 2 + 1 if part.shape == "quorum" else 1)


def after_worst_losses(copies: list[Copy], nodes: int) -> list[Copy]:
    """What is left when, each time, the node that most copies depend on fails."""
    for _ in range(min(nodes, len(copies))):
        uses = Counter(node for copy in copies for node in sorted(copy))
        for worst, _ in uses.most_common(1):
            copies = [copy for copy in copies if worst not in copy]
    return copies


def outlives_any_node(workload: Workload) -> bool:
    """Whether, as its pods stand now, it would serve on without any one node."""
    if not workload.parts:
        nodes = {pod.node for pod in workload.pods if pod.ready and not pod.terminating}
        return len(nodes - {None}) > 1
    needed = [part for part in workload.parts if part.needed and not part.is_switched_off]
    return bool(needed) and all(_outlives_any_node(part, workload.pods) for part in needed)


def operator_name(workload: Workload) -> str | None:
    """Whatever writes its Deployments or pods, and would undo an edit of them."""
    if workload.operator:
        return f"the operator of the {workload.operator.kind} {workload.operator.name}"
    if workload.kind == LABELLED or workload.failure == "unknown":
        return "its operator"
    return kind_named(workload.kind).operator or None


def deployed_object(workload: Workload) -> str:
    """What its team edits."""
    if workload.kind == LABELLED and not workload.operator:
        return "the object that you deploy"
    deployed = workload.operator or workload
    return f"the {deployed.kind} {deployed.name}"


def where_to_raise(workload: Workload, part: Part) -> str:
    """The setting that a team writes to get another replica, and that no operator rewrites."""
    number, scaler, service = safe_minimum(part), workload.autoscaler, deployed_object(workload)
    if scaler and scaler.kind == SCALED_OBJECT:
        return f"`minReplicaCount: {number}` in the ScaledObject {scaler.name}"
    if workload.operator or workload.kind == LABELLED or workload.failure == "unknown":
        return f"a minimum of {number} replicas in {service}"
    if scaler:
        return f"`minReplicas: {number}`"
    if setting := rule_of(workload, part).setting:
        return setting.format(number=number, part=part.name, service=service)
    if path := kind_named(workload.kind).minimum_path(part.name):
        return f"`{'.'.join(path)}: {number}` in {service}"
    return f"`replicas: {number}`"


def _is_single(part: Part) -> bool | None:
    if part.shape == "singleton":
        return True
    if part.minimum is None:
        return None
    if part.is_switched_off:
        return False
    # An autoscaler that may go down to zero passes through one on the way.
    if part.minimum < safe_minimum(part):
        return True
    # Its pods may be a leader and its followers, or the shards of one model.
    return None if part.failure == "unknown" else False


def _outlives_any_node(part: Part, pods: Iterable[Pod]) -> bool:
    copies = copies_of(part, pods)
    left = after_worst_losses(copies.serving, 1)
    return part.shape != "singleton" and len(left) >= copies.needs
