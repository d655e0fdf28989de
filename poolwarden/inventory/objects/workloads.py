"""Follows each pod up its chain of owners to the workload that people manage."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import label, moment, namespace_of, owner_of, whole_number
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.kinds import HASH_LABELS, KINDS, kind_named
from poolwarden.inventory.model import (
    CATALOG_ID,
    Autoscaler,
    Operator,
    Pod,
    Sample,
    Source,
    Strategy,
    Workload,
)
from poolwarden.inventory.objects import pod_templates, services, timings
from poolwarden.inventory.objects.autoscalers import autoscaler_of
from poolwarden.inventory.objects.operator_objects import Declaration
from poolwarden.inventory.objects.owner_references import Key, controller_of, operator_of, parent_of
from poolwarden.inventory.objects.pod_groups import PodGroup
from poolwarden.inventory.objects.pod_sets import PodSetIndex
from poolwarden.inventory.samples import newest
from poolwarden.inventory.service_parts import in_order

_PER_NODE = frozenset(name for name, kind in KINDS.items() if kind.failure == "per-node")
# The suffix counts minutes since 1970. The range, 2021 to 2046, leaves out dates like 20261221.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[7-9]|3[0-9])[0-9]{6}")
DRAIN_OPT_IN = "graceful-drain.stonal.com/enabled"


class _Controller(Struct, gc=False):
    parent: Key | None
    owner: str | None
    replicas: int | None
    spec: wire.Spec
    stands_alone: bool = False  # A workload even when it has no pods.
    drain_opt_in: bool = False
    catalog_id: str = ""
    source: Source | None = None
    operator: Operator | None = None
    labels: wire.Labels = None  # Custom objects only.
    declared: Declaration | None = None


class WorkloadIndex:
    def __init__(self, owner_keys: Sequence[str], *, for_forecasts: bool = True) -> None:
        self._owner_keys = owner_keys
        self._for_forecasts = for_forecasts
        self._controllers: dict[Key, _Controller] = {}
        self._custom: dict[Key, _Controller] = {}
        self._pods: dict[Key, PodGroup] = {}
        self._pod_states: dict[tuple[str | None, bool, bool], Pod] = {}
        self._autoscalers: dict[Key, list[Autoscaler]] = defaultdict(list)
        self._claims: dict[str, dict[str, list[str] | None]] = defaultdict(dict)
        self.pod_sets = PodSetIndex()
        self.workload_of_pods: dict[Key, str] = {}  # By their direct owner. `workloads` fills it.
        self.namespace_owners: dict[str, str | None] = {}
        self.namespaces_with_pods: set[str] = set()
        self.namespaces_expecting_pods: set[str] = set()
        self.nodes_with_pods: set[str] = set()
        self.redefined: set[Key] = set()

    def add_pod(self, namespace: str, name: str, item: wire.Object) -> None:
        metadata, spec = item.metadata or wire.NO_METADATA, item.spec or wire.NO_SPEC
        status = item.status or wire.NO_STATUS
        self.namespaces_with_pods.add(namespace)
        if status.phase in ("Succeeded", "Failed"):
            return
        since = timings.true_since(status)
        pod = self._pod(spec.node_name or None, "Ready" in since, bool(metadata.deletion_timestamp))
        parent = controller_of(metadata)
        key = (namespace, parent.kind, parent.name) if parent else (namespace, "Pod", name)
        annotations = metadata.annotations
        is_mirror = "kubernetes.io/config.mirror" in (annotations or ())
        if key[1] in _PER_NODE or key[1] == "Node" or is_mirror:
            owner = key if key[1] in _PER_NODE else (namespace, "Pod", name)
            if self._for_forecasts:
                self.pod_sets.add_per_node_pod(owner, pod, metadata, spec)
            return
        group = self._pods.get(key)
        if group is None:
            group = self._pods[key] = PodGroup(key[1], name, wire.Template(metadata, spec))
        if self._for_forecasts:
            if name not in group.by_name:
                self.pod_sets.add_pod(key, pod, metadata, spec)
            if start := timings.start_of(name, metadata.creation_timestamp, status, since):
                group.starts[name] = start
        group.add(name, pod, metadata, spec)

    def _pod(self, node: str | None, ready: bool, terminating: bool) -> Pod:
        """Most pods of a node are in the same state, and one value stands for them all."""
        state = node, ready, terminating
        if (pod := self._pod_states.get(state)) is None:
            pod = self._pod_states[state] = Pod(node=node, ready=ready, terminating=terminating)
            if node:
                self.nodes_with_pods.add(node)
        return pod

    def add_controller(self, item: wire.Object, source: Source) -> None:
        metadata, spec = item.metadata or wire.NO_METADATA, item.spec or wire.NO_SPEC
        status = item.status or wire.NO_STATUS
        key = _key(item)
        parent = parent_of(metadata)
        replicas = None
        if KINDS[item.kind].has_replicas:
            replicas = 1 if spec.replicas is None else whole_number(spec.replicas)
        if whole_number(status.replicas):
            self.namespaces_expecting_pods.add(key[0])
        finished = item.kind == "Job" and any(
            condition.type in ("Complete", "Failed") and condition.status in ("True", True)
            for condition in status.conditions or ()
        )
        retired = item.kind == "ReplicaSet" and replicas == 0
        controller = _Controller(
            parent=parent,
            owner=owner_of(metadata, self._owner_keys),
            replicas=replicas,
            spec=wire.NO_SPEC if retired else spec,
            stands_alone=not (finished or retired or item.kind in _PER_NODE),
            drain_opt_in=label(metadata.annotations, DRAIN_OPT_IN) == "true",
            catalog_id=label(metadata.labels, CATALOG_ID),
            source=source,
            operator=operator_of(metadata),
        )
        if earlier := self._controllers.get(key):
            if (earlier.spec, earlier.owner) != (controller.spec, controller.owner):
                self.redefined.add(key)
            # Of two definitions, the one with fewer running replicas has more to lose.
            if not (replicas and replicas < (earlier.replicas or replicas + 1)):
                return
        self._controllers[key] = controller

    def add_custom(
        self, item: wire.Object, source: Source, declared: Declaration | None = None
    ) -> None:
        """Unless it declares a service's parts, it counts only if pods turn out to belong to it."""
        metadata = item.metadata or wire.NO_METADATA
        self._custom[_key(item)] = _Controller(
            parent=parent_of(metadata),
            owner=owner_of(metadata, self._owner_keys),
            replicas=whole_number((item.spec or wire.NO_SPEC).replicas),
            spec=wire.NO_SPEC,
            stands_alone=bool(declared and declared.parts and not parent_of(metadata)),
            source=source,
            operator=operator_of(metadata),
            catalog_id=label(metadata.labels, CATALOG_ID),
            labels=metadata.labels,
            declared=declared,
        )

    def add_autoscaler(self, item: wire.Object) -> None:
        if found := autoscaler_of(item):
            self._autoscalers[found[0]].append(found[1])

    def add_claim(self, item: wire.Object) -> None:
        namespace, _, name = _key(item)
        self._claims[namespace][name] = (item.spec or wire.NO_SPEC).access_modes
        self.pod_sets.add_claim(item)

    def workloads(
        self, asked: Mapping[str, frozenset[str]], nodes: Mapping[str, wire.Object]
    ) -> tuple[Workload, ...]:
        """`asked` has, by namespace, the labels on which a workload's pods must be told apart."""
        groups: dict[Key, list[PodGroup]] = defaultdict(list)
        children: dict[Key, list[_Controller]] = defaultdict(list)
        tops = {key: self._top(key, group.sample) for key, group in sorted(self._pods.items())}
        ready_since = timings.ready_since(nodes)
        for key, top in tops.items():
            self._pods[key].drop_starts_that_waited(ready_since)
            groups[top].append(self._pods[key])
        for key, controller in sorted(self._controllers.items()):
            if controller.stands_alone:
                children[self._top(key, None)].append(controller)
        found: dict[Key, Workload] = {}
        members: dict[Key, list[services.Member]] = {
            key: [] for key, custom in self._custom.items() if custom.stands_alone
        }
        service_of: dict[Key, Key] = {}
        for key in sorted(groups.keys() | children.keys()):
            if key[1] in _PER_NODE:
                continue
            template = self._template_of(key, groups[key], children[key])
            workload = self._workload(key, groups[key], children[key], template, asked[key[0]])
            if service := self._service_of(key, workload, groups[key]):
                member = _member(workload, template, groups[key], asked[key[0]])
                members.setdefault(service, []).append(member)
                service_of[key] = service
            else:
                found[key] = workload
        for key, made_of in members.items():
            found[key] = self._service(key, made_of, asked[key[0]])
        self._drop_templates_of_rollouts(found)
        self.workload_of_pods = {
            key: "/".join(service_of.get(top, top))
            for key, top in tops.items()
            if top[1] not in _PER_NODE
        }
        return tuple(self._with_namespaces_owner(found[key]) for key in sorted(found))

    def _with_namespaces_owner(self, workload: Workload) -> Workload:
        owner = self.namespace_owners.get(workload.namespace)
        if workload.owner or not owner:
            return workload
        return replace(workload, owner=owner, inherits_owner=True)

    def _find(self, key: Key | None) -> _Controller | None:
        return (self._controllers.get(key) or self._custom.get(key)) if key else None

    def _top(self, key: Key, sample: wire.Template | None) -> Key:
        visited = {key}
        while not kind_named(key[1]).top_level:
            controller = self._find(key)
            if controller and controller.replicas is not None and key not in self._controllers:
                break  # A custom kind with its own replica count is top-level too.
            parent = controller.parent if controller else _implied_parent(key, sample)
            if parent is None or parent in visited:
                break
            visited.add(key := parent)
        return key

    def _referenced(self, key: Key) -> Key | None:
        """The Deployment from which a Rollout takes its template."""
        controller = self._controllers.get(key)
        reference = controller.spec.workload_ref if controller else None
        return (key[0], reference.kind, reference.name) if reference else None

    def _drop_templates_of_rollouts(self, found: dict[Key, Workload]) -> None:
        for key in list(found):
            referenced = self._referenced(key)
            if key not in found or referenced not in found or referenced in (None, key):
                continue
            if not found[referenced].pods:
                template, rollout = found.pop(referenced), found[key]
                owner = rollout.owner or template.owner
                found[key] = replace(rollout, owner=owner, members=(template.key,))

    def _template_of(
        self, key: Key, groups: list[PodGroup], children: list[_Controller]
    ) -> wire.Template:
        own = filter(None, (self._find(key), self._find(self._referenced(key))))
        # The Job that sets a database up says nothing of its instances.
        if lasting := [group for group in groups if not group.runs_to_completion]:
            groups, children = lasting, [it for it in children if it.replicas is not None]
        # Pods carry what admission injected, such as a sidecar's probe, so templates come first.
        templates = [_template(controller.spec) for controller in (*own, *children)]
        return next(filter(None, (*templates, *(it.sample for it in groups))), wire.Template())

    def _service_of(self, key: Key, workload: Workload, groups: list[PodGroup]) -> Key | None:
        """The service that it is a member of, by the known kinds above it or by its labels."""
        controller, above = self._find(key), {}
        if controller and controller.declared:
            above[key[1]] = key[2]
        operator = controller.operator if controller else groups[0].operator if groups else None
        while operator and operator.known and operator.kind not in above:
            above[operator.kind] = operator.name
            parent = self._find((key[0], operator.kind, operator.name))
            operator = parent.operator if parent else None
        found = services.recognise(workload, controller.labels if controller else None, above)
        return (key[0], found[0].name, found[1]) if found else None

    def _service(self, key: Key, members: list[services.Member], asked: frozenset[str]) -> Workload:
        custom = self._custom.get(key)
        serving = [member for member in members if not member.is_idle] or members
        owners = [custom.owner] if custom else []
        owners += (member.workload.owner for member in reversed(serving))
        catalog_ids = [custom.catalog_id] if custom else []
        catalog_ids += (member.workload.catalog_id for member in reversed(serving))
        blank = Workload(
            namespace=key[0],
            kind=key[1],
            name=key[2],
            owner=next(filter(None, owners), None),
            catalog_id=next(filter(None, catalog_ids), ""),
            autoscaler=self._autoscaler(key),
            operator=custom.operator if custom else None,
            source=custom.source if custom else None,
        )
        declared = custom.declared if custom else None
        return services.service(KINDS[key[1]], blank, members, declared, asked)

    def _autoscaler(self, key: Key) -> Autoscaler | None:
        autoscalers = self._autoscalers.get(key, ())
        return min(autoscalers, key=lambda it: (it.min_replicas or 0, it.name), default=None)

    def _workload(
        self,
        key: Key,
        groups: list[PodGroup],
        children: list[_Controller],
        template: wire.Template,
        asked: frozenset[str],
    ) -> Workload:
        namespace, kind, name = key
        controller = self._find(key)
        spec = controller.spec if controller else wire.NO_SPEC
        replicas = controller.replicas if controller else None
        if controller is None:
            counts = [child.replicas for child in children if child.replicas is not None]
            replicas = sum(counts) if counts else None
        fields = pod_templates.template_fields(template)
        sample = template.metadata or wire.NO_METADATA
        pods: list[Pod] = []
        starts: list[Sample] = []
        only_jobs = all(group.runs_to_completion for group in groups)
        for group in groups:
            pods += group.pods(fields["pod_labels"], asked)
            if only_jobs or not group.runs_to_completion:
                starts += group.starts.values()
        return Workload(
            namespace=namespace,
            kind=kind,
            name=name,
            owner=self._owner(controller, template),
            catalog_id=controller.catalog_id if controller else "",
            replicas=replicas,
            autoscaler=self._autoscaler(key),
            strategy=_strategy(spec) if controller and kind == "Deployment" else None,
            single_node_volume=pod_templates.single_node_volume(
                template, spec.volume_claim_templates or (), self._claims.get(namespace, {})
            ),
            do_not_disrupt=pod_templates.refuses_disruption(template.metadata)
            or any(group.do_not_disrupt for group in groups),
            drain_opt_in=bool(controller and controller.drain_opt_in),
            pods=in_order(pods),
            starts=newest(starts),
            operator=controller.operator if controller else None,
            created=moment(sample.creation_timestamp) if kind == "Pod" else None,
            source=controller.source if controller else None,
            **fields,
        )

    def _owner(self, controller: _Controller | None, template: wire.Template) -> str | None:
        if controller is None:
            return owner_of(template.metadata or wire.NO_METADATA, self._owner_keys)
        operator = self._find(controller.parent)
        return controller.owner or (operator.owner if operator else None)


def _key(item: wire.Object) -> Key:
    metadata = item.metadata or wire.NO_METADATA
    return namespace_of(metadata), item.kind, as_text(metadata.name)


def _member(
    workload: Workload, template: wire.Template, groups: list[PodGroup], asked: frozenset[str]
) -> services.Member:
    member = services.Member(workload, template, [], [])
    for group in groups:
        if group.runs_to_completion:
            member.run_to_completion += group.pods(workload.pod_labels, asked)
        else:
            member.pods += group.described(workload.pod_labels, asked)
    return member


def _implied_parent(key: Key, sample: wire.Template | None) -> Key | None:
    """The owner of a ReplicaSet or Job that is not in the input, from how Kubernetes names them."""
    namespace, kind, name = key
    if kind == "ReplicaSet" and sample and sample.metadata:
        for hash_label, parent_kind in HASH_LABELS.items():
            suffix = "-" + label(sample.metadata.labels, hash_label)
            if suffix != "-" and name.endswith(suffix):
                return namespace, parent_kind, name.removesuffix(suffix)
    if kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(name)):
        return namespace, "CronJob", scheduled[1]
    return None


def _template(spec: wire.Spec) -> wire.Template | None:
    if spec.job_template and spec.job_template.spec:
        return spec.job_template.spec.template
    return spec.template


def _strategy(spec: wire.Spec) -> Strategy:
    written = spec.strategy or wire.Strategy()
    rolling = written.rolling_update or wire.RollingUpdate()
    return Strategy(
        type=written.type or "RollingUpdate",
        max_surge=as_text(rolling.max_surge) or "25%",
        max_unavailable=as_text(rolling.max_unavailable) or "25%",
    )
