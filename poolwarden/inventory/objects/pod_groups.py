"""The pods that share a direct owner. Most are alike, so only their differences are kept."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.fields import text_map
from poolwarden.inventory.kinds import CONTROLLER_KINDS, kind_named
from poolwarden.inventory.model import Pod, Sample
from poolwarden.inventory.objects.owner_references import operator_of
from poolwarden.inventory.objects.pod_templates import DO_NOT_DISRUPT, refuses_disruption
from poolwarden.inventory.objects.timings import waited_for_node
from poolwarden.inventory.service_parts import differences


class DescribedPod(Struct, frozen=True):
    pod: Pod
    labels: dict[str, str]
    template: wire.Template  # Its own, or that of a pod like it.
    start: Sample | None


class PodGroup:
    def __init__(self, owner_kind: str, name: str, template: wire.Template) -> None:
        metadata = template.metadata or wire.NO_METADATA
        self.sample, self._sample_name = template, name
        self.operator = operator_of(metadata)
        self.do_not_disrupt = False
        self.runs_to_completion = kind_named(owner_kind).failure == "rerun"
        self.starts: dict[str, Sample] = {}
        self._labels = metadata.labels or {}
        # An operator makes a head and its workers from different templates.
        self._has_one_template = owner_kind in CONTROLLER_KINDS
        self._first = None if self._has_one_template else template
        self.by_name: dict[str, Pod] = {}
        self._changed_labels: dict[str, dict[str, object]] = {}  # None is a label that it lacks.
        self._own_templates: dict[str, wire.Template] = {}

    def add(self, name: str, pod: Pod, metadata: wire.Metadata, spec: wire.Spec) -> None:
        self.by_name[name] = pod
        if name < self._sample_name:
            self._sample_name, self.sample = name, wire.Template(metadata, spec)
        if DO_NOT_DISRUPT in (metadata.annotations or ()) and refuses_disruption(metadata):
            self.do_not_disrupt = True
        labels, first = metadata.labels or {}, self._labels
        if labels != first:
            self._changed_labels[name] = {
                key: labels.get(key) for key in first | labels if labels.get(key) != first.get(key)
            }
            if not self._has_one_template:
                self._own_templates[name] = wire.Template(metadata, spec)

    def drop_starts_that_waited(self, ready_since: Mapping[str | None, datetime | None]) -> None:
        self.starts = {
            name: start
            for name, start in self.starts.items()
            if not waited_for_node(start, ready_since.get(self.by_name[name].node))
        }

    def pods(self, usual: dict[str, str], asked: frozenset[str]) -> Iterable[Pod]:
        """Each with those of the `asked` labels in which it differs from the usual ones."""
        if asked and (self._changed_labels or differences(text_map(self._labels), usual, asked)):
            return (described.pod for described in self.described(usual, asked))
        return self.by_name.values()

    def described(self, usual: dict[str, str], asked: frozenset[str]) -> Iterator[DescribedPod]:
        for name, pod in sorted(self.by_name.items()):
            merged = {**self._labels, **self._changed_labels.get(name, {})}
            labels = text_map({key: value for key, value in merged.items() if value is not None})
            own = replace(pod, labels=differences(labels, usual, asked))
            template = self._own_templates.get(name) or self._first or self.sample
            yield DescribedPod(own, labels, template, self.starts.get(name))
