"""Gathers records from any number of files into one snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from poolwarden.inventory import identity, model
from poolwarden.inventory.errors import InputError, is_quotable
from poolwarden.inventory.formats import records, wire
from poolwarden.inventory.formats.fields import dig, is_name, namespace_of, owner_of, text_map
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.kinds import CONTROLLER_KINDS, KINDS, SCALED_OBJECT
from poolwarden.inventory.objects import addons, controller, coverage, pools, timings
from poolwarden.inventory.objects.nodes import asked_of_nodes, join_nodes
from poolwarden.inventory.objects.operator_objects import declaration
from poolwarden.inventory.objects.owner_references import operator_of
from poolwarden.inventory.objects.pod_templates import requirements
from poolwarden.inventory.objects.unread_pools import buried_pool_reason
from poolwarden.inventory.objects.workloads import WorkloadIndex
from poolwarden.inventory.service_parts import labels_asked_about

_NAMESPACED_KINDS = CONTROLLER_KINDS | {
    "Pod",
    "HorizontalPodAutoscaler",
    SCALED_OBJECT,
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
}
_COMMON_KINDS = _NAMESPACED_KINDS | {"Node", "NodeClaim", "Namespace", "PersistentVolume"}


class Collector:
    def __init__(self, owner_keys: Sequence[str], *, for_forecasts: bool = True) -> None:
        """Only a forecast needs what pods ask of a node, and how long they took to start."""
        self._owner_keys = owner_keys
        self._index = WorkloadIndex(owner_keys, for_forecasts=for_forecasts)
        self._pools: dict[str, list[model.Pool]] = {}
        self._node_classes: pools.NodeClasses = {}
        self._nodes: dict[str, wire.Object] = {}
        self._claims: dict[str, wire.Object] = {}
        self._pdbs: dict[tuple[str, str], model.DisruptionBudget] = {}
        self._controllers: list[model.Controller] = []
        self._declared: list[model.Controller] = []  # By a release or a values file.
        self._settled: set[str] = set()  # The files whose pools came through `add_pools`.
        self._crd_answers: set[bool | None] = set()
        self._drain_scopes: list[model.WebhookScope] = []
        self._drains_all: set[bool] = set()
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._namespaces: set[str] = set()
        self._listed: set[str] = set()
        self._identity = model.Identity()
        self.kinds: defaultdict[str, int] = defaultdict(int)
        self.unread: list[InputError] = []
        self.losses: set[str] = set()  # Gaps where the input is known to be incomplete.

    def add(self, read: Iterable[records.Record], *, file: str) -> None:
        for record in read:
            if isinstance(record, records.Found):
                self._add_found(record, file)
            elif isinstance(record, records.Listing):
                self._listed.add(record.kind)
            elif gap := coverage.omission_gap(record, file=file):
                self.losses.add(gap)

    def add_pools(self, found: Iterable[model.Pool], *, read_from: Iterable[str]) -> None:
        """Pools as they are deployed, which stand for all that those files spell out."""
        self._settled.update(read_from)
        earlier = [without_sources(pool) for each in self._pools.values() for pool in each]
        for pool in found:
            if without_sources(replace(pool, reservations=None)) not in earlier:
                self._pools.setdefault(pool.name, []).append(pool)

    def add_controllers(self, found: Sequence[model.Controller]) -> None:
        """Karpenter's releases with all their values, which say more than any one file does."""
        if found:
            others = (
                x for x in self._declared if not x.source or x.source.file not in self._settled
            )
            self._declared = [*found, *others]

    def add_unread(self, file: str, error: InputError) -> None:
        if file in self._settled:
            return
        error.file = file
        self.unread.append(error.with_traceback(None))  # Its frames hold the file's content.

    def snapshot(self, *, values: model.Controller | None = None) -> model.Snapshot:
        """`values` were named by the user, so they override what the input shows."""
        karpenter = controller.agreed([*self._controllers, *self._declared])
        if karpenter and values:
            gates = dict(sorted((karpenter.gates | values.gates).items()))
            values = replace(values, version=values.version or karpenter.version, gates=gates)
        crd_answers = self._crd_answers - {None}
        workloads = self._index.workloads(labels_asked_about(self._pdbs.values()), self._nodes)
        pod_sets = self._index.pod_sets.pod_sets(self._index.workload_of_pods, self._nodes)
        asked = asked_of_nodes([pool for each in self._pools.values() for pool in each], pod_sets)
        snapshot = model.Snapshot(
            pools=tuple(
                pools.with_node_class(pool, self._node_classes)
                if pool.reservations is None
                else pool
                for name in sorted(self._pools)
                for pool in sorted(self._pools[name], key=_place)
            ),
            nodes=join_nodes(self._nodes, self._claims.values(), asked),
            workloads=workloads,
            pod_sets=pod_sets,
            launches=timings.launches(self._claims.values()),
            pdbs=tuple(self._pdbs[key] for key in sorted(self._pdbs)),
            controller=values or karpenter,
            crd_accepts_unhealthy=all(crd_answers) if crd_answers else None,
            drain_webhook=bool(self._drain_scopes),
            drain_always_on=self._drains_all == {True},
            drain_scopes=tuple(self._drain_scopes),
            namespace_labels=addons.labels_asked_about(self._drain_scopes, self._namespace_labels),
            identity=self._identity,
            kinds=tuple(sorted(self._listed.union(self.kinds))),
            unread=tuple(dict.fromkeys(map(_unread, sorted(self.unread, key=attrgetter("file"))))),
        )
        _check_storable(snapshot)
        blind_spots = (
            *sorted(self.losses),
            *coverage.workload_gaps(snapshot, self._index, self._namespaces),
        )
        snapshot = replace(snapshot, workloads_known=not blind_spots)
        return replace(snapshot, gaps=(*blind_spots, *coverage.other_gaps(snapshot, self._index)))

    def _add_found(self, found: records.Found, file: str) -> None:
        kind = records.known_kind(found.object)
        if kind is None:
            self._add_foreign(found, file)
            return
        if kind in _COMMON_KINDS:
            self._add_common(found, file)
        elif kind in KINDS:
            self._add_operated(found, file)
        elif found.document:
            self._add_document(found, found.document, file)
        self.kinds[kind] += 1

    def _add_common(self, found: records.Found, file: str) -> None:
        item, kind = found.object, found.object.kind
        metadata = item.metadata or wire.NO_METADATA
        namespace, name = namespace_of(metadata), as_text(metadata.name)
        if found.misfit or not is_name(name):
            self._note_misfit(found, file)
            return
        if kind in _NAMESPACED_KINDS:
            self._namespaces.add(namespace)
        if kind == "Pod":
            self._index.add_pod(namespace, name, item)
        elif kind in CONTROLLER_KINDS:
            source = model.Source(file=file, line=found.line)
            self._index.add_controller(item, source)
            if kind == "Deployment" and found.document and records.runs_karpenter(item):
                self._add_karpenter(controller.from_deployment(found.document.value, source))
                self._add_identity(identity.of_karpenter(found.document.value))
            if kind == "Deployment" and found.document and records.runs_drain_controller(item):
                self._drains_all.add(addons.asks_for_no_annotation(found.document.value))
        elif kind == "Node":
            self._nodes[name] = item
        elif kind == "NodeClaim":
            self._claims[name] = item
        elif kind == "Namespace":
            owner = owner_of(metadata, self._owner_keys)
            self._index.namespace_owners[name] = owner
            self._namespace_labels[name] = text_map(metadata.labels)
            if name == "kube-system" and found.document:
                self._add_identity(identity.of_kube_system(found.document.value))
        elif kind in ("HorizontalPodAutoscaler", SCALED_OBJECT):
            self._index.add_autoscaler(item)
        elif kind == "PersistentVolumeClaim":
            self._index.add_claim(item)
        elif kind == "PersistentVolume":
            self._index.pod_sets.add_volume(item)
        else:
            pdb = _disruption_budget(item, model.Source(file=file, line=found.line))
            self._pdbs.setdefault((pdb.namespace, pdb.name), pdb)

    def _add_operated(self, found: records.Found, file: str) -> None:
        item, kind = found.object, KINDS[found.object.kind]
        if not is_name(as_text((item.metadata or wire.NO_METADATA).name)):
            self._note_misfit(found, file)
            return
        declared = declaration(kind, found.document.value) if found.document else None
        self._index.add_custom(item, model.Source(file=file, line=found.line), declared)

    def _add_document(self, found: records.Found, document: records.Document, file: str) -> None:
        kind, value = found.object.kind, document.value
        metadata = found.object.metadata or wire.NO_METADATA
        if kind == "NodePool":
            self._add_pool(document, file, owner_of(metadata, self._owner_keys))
        elif kind in ("EC2NodeClass", "NodeClass"):
            for key, reservations in pools.read_node_class(value).items():
                same = self._node_classes.get(key, reservations) == reservations
                self._node_classes[key] = reservations if same else None
        elif kind == "CustomResourceDefinition":
            if metadata.name == records.POOL_CRD:
                self._crd_answers.add(addons.crd_accepts_unhealthy(value))
        elif kind == "ValidatingWebhookConfiguration":
            self._drain_scopes += addons.drain_scopes(value)
        elif kind != "Event" and not value.get("status"):
            # A release in a live dump says what is wanted. There, the Deployment says what runs.
            source = model.Source(file=file, line=found.line)
            self._declared += filter(None, [controller.from_release(document, source)])
            self._look_for_buried_pool(value, file, found.line)

    def _add_pool(self, document: records.Document, file: str, owner: str | None) -> None:
        try:
            pool = pools.read_pool(document, file=file, owner=owner)
        except InputError as error:
            self.add_unread(file, error)
            return
        if not dig(document.value, "spec", "template"):
            self.losses.add(
                f"The pool {pool.name} in {file} has no `spec.template`, so what it launches is "
                "unknown. The file may be a patch, or truncated."
            )
        if file in self._settled:
            return
        namesakes = self._pools.setdefault(pool.name, [])
        if without_sources(pool) not in map(without_sources, namesakes[:50]):
            namesakes.append(pool)

    def _add_foreign(self, found: records.Found, file: str) -> None:
        item, source = found.object, model.Source(file=file, line=found.line)
        group = item.api_version.rpartition("/")[0]
        if item.api_version and is_quotable(item.kind):
            # Under its bare name, another project's NodePool or Node would pass for ours.
            clashes = item.kind in _COMMON_KINDS or item.kind == "NodePool"
            self.kinds[f"{item.kind}.{group[:60]}" if clashes else item.kind] += 1
        if "." in group and not group.endswith(".k8s.io"):
            self._index.add_custom(item, source)
        if found.document:
            value = found.document.value
            if not item.kind and (values := controller.karpenter_values(value)):
                self._declared.append(controller.from_values(values, source))
            self._look_for_buried_pool(value, file, found.line)

    def _add_karpenter(self, found: model.Controller | None) -> None:
        if found:
            self._controllers.append(found)

    def _add_identity(self, found: model.Identity) -> None:
        self._identity = identity.joined(self._identity, found)

    def _look_for_buried_pool(self, value: dict[str, Any], file: str, line: int | None) -> None:
        if reason := buried_pool_reason(value):
            self.add_unread(file, InputError(reason, line=line))

    def _note_misfit(self, found: records.Found, file: str) -> None:
        if len(self.losses) < 20:
            where = f"{file}, line {found.line}" if found.line else file
            fault = (
                f"`{found.misfit}` has the wrong type" if found.misfit else "it has no valid name"
            )
            self.losses.add(f"A {found.object.kind} in {where} was left out: {fault}.")


def _check_storable(snapshot: model.Snapshot) -> None:
    """An escape can spell characters that no database accepts as text."""
    # A little at a time, since the whole would add a tenth to the peak of memory.
    workloads = snapshot.workloads
    pieces = [workloads[at : at + 100] for at in range(0, len(workloads), 100)]
    if not all(map(_is_storable, (replace(snapshot, workloads=()), *pieces))):
        raise InputError("A name, label or setting holds a NUL or half of a surrogate pair.")


def _is_storable(value: object) -> bool:
    try:
        text = msgspec.json.encode(value)
    except UnicodeEncodeError:
        return False
    return b"\\" not in text or b"\\u0000" not in text.replace(b"\\\\", b"")


def _unread(error: InputError) -> model.Unread:
    place = f"{error.place.capitalize()}: " if error.place else ""
    return model.Unread(file=error.file, reason=place + error.cause)


def _place(pool: model.Pool) -> tuple[str, int]:
    return (pool.source.file, pool.source.line or 0) if pool.source else ("", 0)


def without_sources(pool: model.Pool) -> model.Pool:
    return replace(
        pool,
        source=None,
        roots=(),
        budgets=pool.budgets and tuple(replace(budget, source=None) for budget in pool.budgets),
        defects=tuple(replace(defect, source=None) for defect in pool.defects),
    )


def _disruption_budget(item: wire.Object, source: model.Source) -> model.DisruptionBudget:
    metadata, spec = item.metadata or wire.NO_METADATA, item.spec or wire.NO_SPEC
    selector = requirements(spec.selector) if spec.selector else None
    if selector == () and item.api_version == "policy/v1beta1":
        selector = None  # Before policy/v1, an empty selector matched no pod.
    conditions = (item.status or wire.NO_STATUS).conditions or ()
    return model.DisruptionBudget(
        namespace=namespace_of(metadata),
        name=as_text(metadata.name),
        selector=selector,
        min_available=as_text(spec.min_available) or None,
        max_unavailable=as_text(spec.max_unavailable) or None,
        always_evicts_unready=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        sync_failed=any(condition.reason == "SyncFailed" for condition in conditions),
        operator=operator_of(metadata),
        source=source,
    )
