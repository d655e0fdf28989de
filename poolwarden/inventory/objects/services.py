"""Folds the objects that an operator makes into the one service that a team deploys."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import label, whole_number
from poolwarden.inventory.kind_columns import PartKind, WorkloadKind
from poolwarden.inventory.kinds import CONTROLLER_KINDS, MIN_SCALE_KEYS, OPERATED
from poolwarden.inventory.model import Autoscaler, Part, Pod, Workload
from poolwarden.inventory.objects import pod_templates
from poolwarden.inventory.objects.operator_objects import Declaration, DeclaredPart
from poolwarden.inventory.objects.pod_groups import DescribedPod
from poolwarden.inventory.service_keys import name_of_service
from poolwarden.inventory.service_parts import joined

_TELLING_LABELS = frozenset(it for kind in OPERATED for it in (kind.name_label, kind.hint_label))


class Member(Struct):
    """An object that would be a workload by itself, with each pod's own labels and spec."""

    workload: Workload
    template: wire.Template
    pods: list[DescribedPod]
    run_to_completion: list[Pod]  # Such as the Job that sets up a database.

    @property
    def is_idle(self) -> bool:
        return not self.workload.replicas and all(it.pod.terminating for it in self.pods)


class _Seen(Struct):
    """What the members show of one part."""

    rule: PartKind
    members: dict[str, Member] = {}
    pods: list[DescribedPod] = []


def recognise(
    workload: Workload, labels: wire.Labels, owners: Mapping[str, str]
) -> tuple[WorkloadKind, str] | None:
    """The kind and name of its service. `owners` has the name of each known kind above it."""
    if not owners and _TELLING_LABELS.isdisjoint((*workload.pod_labels, *(labels or ()))):
        return None
    for kind in OPERATED:
        if workload.kind not in kind.made_of:
            continue
        name = owners.get(kind.name)
        marks = kind.marks.items()
        if not name and all(_label(workload, labels, key) in (it, "") for key, it in marks):
            name = _label(workload, labels, kind.name_label)
        if not name and kind.hint_label in workload.pod_labels:
            name = name_of_service(kind, workload.kind, workload.name)
        if name:
            return kind, name
    return None


def service(
    kind: WorkloadKind,
    blank: Workload,
    members: Sequence[Member],
    declared: Declaration | None,
    asked_labels: frozenset[str],
) -> Workload:
    """`blank` has the service's key, and what is known of it apart from its members."""
    seen = _sorted_into_parts(kind, members)
    written = {part.name: part for part in declared.parts} if declared else {}
    # A part that was taken out of the object still counts for as long as its pods run.
    names = [*written, *(name for name in seen if not written or _is_live(seen[name]))]
    parts = [_part(kind, blank, it, seen.get(it), written.get(it)) for it in dict.fromkeys(names)]
    has_workers = any(it.shape != "singleton" and not it.is_switched_off for it in parts)
    if has_workers and _head_is_spared(seen, declared):
        parts = [replace(it, needed=False) if it.shape == "singleton" else it for it in parts]
    parts.sort(key=lambda part: (not part.needed, kind.parts.index(kind.part_named(part.name))))

    live = [member for member in members if not member.is_idle] or list(members[-1:])
    sources = [_with_placed_pods(kind, member) for member in members]
    if not members:
        template = written[parts[0].name].template if parts else wire.Template()
        labels = {kind.name_label: blank.name}
        fields = pod_templates.template_fields(template) | {"pod_labels": labels}
        blank = replace(blank, **fields)
    result = joined(blank, parts, sources, [it.workload for it in live], asked_labels)
    # A decision about a part that nothing needs must never pass for one about the whole service.
    needed = {part.name for part in parts if part.needed}
    keys = {key for name in seen.keys() & needed for key in seen[name].members}
    return replace(result, members=tuple(sorted(keys - {blank.key})))


def _label(workload: Workload, labels: wire.Labels, key: str) -> str:
    return workload.pod_labels.get(key) or label(labels, key)


def _annotation(template: wire.Template, key: str) -> str:
    return label((template.metadata or wire.NO_METADATA).annotations, key)


def _rule_for(kind: WorkloadKind, member: Member, labels: dict[str, str]) -> tuple[PartKind, str]:
    rule = kind.part_with(member.workload.name, labels)
    return rule, rule.named(labels.get(rule.split_label, ""))


def _pods_of(kind: WorkloadKind, member: Member) -> list[DescribedPod]:
    placed = []
    for described in member.pods:
        rule, name = _rule_for(kind, member, described.labels)
        group = described.labels.get(rule.group_label, "")
        placed.append(replace(described, pod=replace(described.pod, part=name, group=group)))
    return placed


def _with_placed_pods(kind: WorkloadKind, member: Member) -> Workload:
    placed = _pods_of(kind, member)
    return replace(
        member.workload,
        pods=(*(it.pod for it in placed), *member.run_to_completion),
        starts=tuple(replace(it.start, part=it.pod.part) for it in placed if it.start),
    )


def _sorted_into_parts(kind: WorkloadKind, members: Sequence[Member]) -> dict[str, _Seen]:
    seen: dict[str, _Seen] = {}
    for member in members:
        placed = defaultdict(list)
        for described in _pods_of(kind, member):
            placed[described.pod.part].append(described)
        if not placed and not member.run_to_completion:
            placed[_rule_for(kind, member, member.workload.pod_labels)[1]] = []
        for name, pods in placed.items():
            found = seen.setdefault(name, _Seen(kind.part_named(name)))
            found.members[member.workload.key] = member
            found.pods += pods
    return seen


def _is_live(seen: _Seen) -> bool:
    return not all(member.is_idle for member in seen.members.values())


def _head_is_spared(seen: Mapping[str, _Seen], declared: Declaration | None) -> bool:
    heads = [
        (it.rule, pod.template) for it in seen.values() if it.rule.spared_by for pod in it.pods
    ]
    if heads and all(_annotation(template, rule.spared_by) == "true" for rule, template in heads):
        return True
    return bool(declared and declared.head_is_spared)


def _part(
    kind: WorkloadKind, blank: Workload, name: str, seen: _Seen | None, written: DeclaredPart | None
) -> Part:
    rule = kind.part_named(name)
    seen = seen or _Seen(rule)
    minimum, autoscaled = _minimum(blank, seen, written)
    sizes = Counter(it.pod.group for it in seen.pods if it.pod.group or rule.shape == "groups")
    stated_sizes = (
        whole_number(_annotation(it.template, rule.size_annotation)) for it in seen.pods
    )
    size = max(filter(None, stated_sizes), default=written.group_size if written else None)
    fields = pod_templates.template_fields(_template(seen, written))
    return Part(
        name=name,
        shape="groups" if sizes or (size or 1) > 1 else rule.shape,
        minimum=minimum,
        autoscaled=autoscaled,
        needed=rule.needed,
        group_size=size or max(sizes.values(), default=1),
        failure=kind.failure,
        node_selector=fields["node_selector"],
        node_affinity=fields["node_affinity"],
        tolerations=fields["tolerations"],
    )


def _newest(seen: _Seen) -> list[Member]:
    """The members that serve. Revisions are numbered, so the last one is the newest."""
    members = list(seen.members.values())
    return [member for member in members if not member.is_idle] or members[-1:]


def _template(seen: _Seen, written: DeclaredPart | None) -> wire.Template:
    members = _newest(seen)
    if members and members[-1].workload.kind in CONTROLLER_KINDS:
        return members[-1].template
    if seen.pods:
        return seen.pods[-1].template
    return written.template if written else wire.Template()


def _minimum(blank: Workload, seen: _Seen, written: DeclaredPart | None) -> tuple[int | None, bool]:
    """The fewest replicas or groups that it is set to run, and whether it may run more."""
    rule = seen.rule
    if rule.shape == "singleton" or rule.member_suffix:
        return 1, False
    if blank.autoscaler:
        return blank.autoscaler.min_replicas, True
    if written:
        return written.minimum, written.autoscaled
    members = _newest(seen)
    if scalers := [it for member in members if (it := _scaler_of(member))]:
        return min(scalers, key=lambda it: it.min_replicas or 0).min_replicas, True
    if rule.autoscaled and rule.default_minimum == 0:
        return 0, True
    if rule.shape == "groups":
        leaders = (it.workload.replicas for it in members if it.workload.name == blank.name)
        counts = [replicas for replicas in leaders if replicas is not None]
    else:
        deployments = (it.workload for it in members if it.workload.kind == "Deployment")
        counts = [it.replicas for it in deployments if it.replicas is not None]
    if counts:
        return max(counts), rule.autoscaled and not max(counts)
    groups = {it.pod.group for it in seen.pods if it.pod.group}
    return len(groups) or len(seen.pods) or None, False


def _scaler_of(member: Member) -> Autoscaler | None:
    for key in MIN_SCALE_KEYS:
        if text := _annotation(member.template, key):
            return Autoscaler(name=member.workload.name, min_replicas=whole_number(text))
    return member.workload.autoscaler
