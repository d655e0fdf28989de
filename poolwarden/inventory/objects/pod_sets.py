"""Every unfinished pod as the scheduler sees it, gathered into sets of interchangeable ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import label, namespace_of
from poolwarden.inventory.formats.yaml_scalars import as_text
from poolwarden.inventory.model import ZONE, Pod, PodNeeds, PodSet, Requirement, Terms
from poolwarden.inventory.objects.owner_references import Key
from poolwarden.inventory.objects.pod_needs import needs_of, written_needs
from poolwarden.inventory.objects.pod_templates import requirements

UNSEEN_VOLUME = "a volume whose zone the input does not show"
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_ZONAL_PROVISIONERS = ("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs")
_REGIONAL_PROVISIONERS = ("efs.csi.aws.com",)


class _Alike(Struct, gc=False):
    """Pods of one owner that were read one after another, and do not differ."""

    needs: PodNeeds
    labels: wire.Labels
    claims: tuple[str, ...]
    terminating: bool
    nodes: list[str]


class _Claim(Struct, gc=False):
    volume: str
    provisioner: str


class PodSetIndex:
    def __init__(self) -> None:
        self._runs: defaultdict[Key, list[_Alike]] = defaultdict(list)
        self._last_written: dict[Key, tuple[object, ...]] = {}
        self._nodes_of: defaultdict[Key, set[str]] = defaultdict(set)
        self._claims: dict[tuple[str, str], _Claim] = {}
        self._volumes: dict[str, Terms] = {}

    def add_pod(self, owner: Key, pod: Pod, metadata: wire.Metadata, spec: wire.Spec) -> None:
        runs, written = self._runs[owner], written_needs(spec)
        terminating = pod.terminating
        if written != self._last_written.get(owner):
            self._last_written[owner] = written
            claims = (volume.persistent_volume_claim for volume in spec.volumes or ())
            names = tuple(claim.claim_name for claim in claims if claim)
            runs.append(_Alike(needs_of(spec), metadata.labels, names, terminating, []))
        elif (last := runs[-1]).labels != metadata.labels or last.terminating != terminating:
            runs.append(_Alike(last.needs, metadata.labels, last.claims, terminating, []))
        runs[-1].nodes.append(pod.node or "")

    def add_per_node_pod(
        self, owner: Key, pod: Pod, metadata: wire.Metadata, spec: wire.Spec
    ) -> None:
        """It never moves, so what ties it to its node is left out, and its siblings are alike."""
        if pod.node and pod.node not in self._nodes_of[owner]:
            self._nodes_of[owner].add(pod.node)
            affinity = spec.affinity and replace(spec.affinity, node_affinity=None)
            self.add_pod(owner, pod, metadata, replace(spec, affinity=affinity, volumes=None))

    def add_claim(self, item: wire.Object) -> None:
        metadata = item.metadata or wire.NO_METADATA
        self._claims[namespace_of(metadata), as_text(metadata.name)] = _Claim(
            (item.spec or wire.NO_SPEC).volume_name or "", label(metadata.annotations, _PROVISIONER)
        )

    def add_volume(self, item: wire.Object) -> None:
        metadata, affinity = (
            item.metadata or wire.NO_METADATA,
            (item.spec or wire.NO_SPEC).node_affinity,
        )
        written = affinity.required.node_selector_terms if affinity and affinity.required else None
        zones = label(metadata.labels, ZONE)
        labelled = _in_zones(*zones.split("__")) if zones else ()
        # A term with no expressions names a node's field, and no label can meet that.
        terms = (requirements(term) or _in_zones() for term in written or ())
        self._volumes[as_text(metadata.name)] = tuple(labelled + it for it in terms) or (labelled,)

    def pod_sets(
        self, workloads: Mapping[Key, str], nodes: Mapping[str, wire.Object]
    ) -> tuple[PodSet, ...]:
        """`workloads` has the key of the workload that each direct owner of pods belongs to."""
        all_needs = {run.needs for runs in self._runs.values() for run in runs}
        asked = sorted({r.key for it in all_needs for term in it.avoids for r in term.selector})
        found: list[PodSet] = []
        for owner, runs in sorted(self._runs.items()):
            sets = [
                PodSet(
                    namespace=owner[0],
                    workload=workloads.get(owner, ""),
                    needs=self._with_volumes(owner[0], run, nodes) if run.claims else run.needs,
                    labels=_among(run.labels, asked) if asked else (),
                    terminating=run.terminating,
                    nodes=tuple(sorted(run.nodes)),
                )
                for run in runs
            ]
            found += sets if len(sets) == 1 else _merged(sets)
        return tuple(found)

    def _with_volumes(
        self, namespace: str, run: _Alike, nodes: Mapping[str, wire.Object]
    ) -> PodNeeds:
        node = nodes.get(min(run.nodes))
        zone = label(node.metadata.labels, ZONE) if node and node.metadata else ""
        volumes, unmodelled = [], run.needs.unmodelled
        for name in run.claims:
            claim = self._claims.get((namespace, name)) or _Claim("", "")
            if claim.volume in self._volumes:
                volumes.append(self._volumes[claim.volume])
            elif zone and claim.provisioner in _ZONAL_PROVISIONERS:
                volumes.append((_in_zones(zone),))  # It is attached where its pod runs.
            elif claim.provisioner not in _REGIONAL_PROVISIONERS:
                unmodelled = (*run.needs.unmodelled, UNSEEN_VOLUME)
        return replace(run.needs, volumes=tuple(dict.fromkeys(volumes)), unmodelled=unmodelled)


def node_labels_asked_about(pod_sets: Iterable[PodSet]) -> set[str]:
    asked: set[str] = set()
    for needs in {pods.needs for pods in pod_sets}:
        for terms in (needs.terms, *needs.volumes):
            asked.update(requirement.key for term in terms for requirement in term)
        asked.update(term.topology_key for term in needs.avoids)
    return asked


def _in_zones(*zones: str) -> tuple[Requirement, ...]:
    return (Requirement(key=ZONE, operator="In", values=zones),)


def _among(labels: wire.Labels, asked: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple((key, label(labels, key)) for key in asked if labels and key in labels)


def _merged(sets: list[PodSet]) -> Iterator[PodSet]:
    """The same sets, in the same order, in whichever order the pods were read."""
    nodes: defaultdict[PodSet, list[str]] = defaultdict(list)
    for pods in sets:
        nodes[replace(pods, nodes=())] += pods.nodes
    for pods in sorted(nodes, key=msgspec.json.encode):
        yield replace(pods, nodes=tuple(sorted(nodes[pods])))
