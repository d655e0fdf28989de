"""The changes that can be asked of a repository, and the answer when a person must make one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from poolwarden.inventory.kinds import kind_named
from poolwarden.inventory.model import Budget, Value
from poolwarden.karpenter.gates import GATE_PATHS
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.rules.protected import FAILOVER_TAINTS
from poolwarden.sources.edits import Path, pointer_to

GENERATED_MARK = b"# Written by Poolwarden"
RESPECT_IGNORED = "RespectIgnoreDifferences=true"
_ADD = "# Keep the other entries."


@dataclass(frozen=True, slots=True)
class SetBudgets:
    """Give a pool these budgets. A written entry that none of them continues is deleted."""

    pool: str
    budgets: tuple[PlannedBudget, ...]

    def __post_init__(self) -> None:
        origins = [planned.origin for planned in self.budgets]
        continued = sorted({origin for origin in origins if origin is not None and origin >= 0})
        if origins != continued + [None] * (len(origins) - len(continued)):
            raise ValueError(
                f"Continued budgets keep their order and new ones come last, not {origins}."
            )


@dataclass(frozen=True, slots=True)
class SetNodeLimit:
    pool: str
    nodes: int


@dataclass(frozen=True, slots=True)
class SetGates:
    """Set gates in Karpenter's Helm values, by chart key: all of them or none."""

    gates: Mapping[str, bool]

    def __post_init__(self) -> None:
        if unknown := sorted(self.gates.keys() - GATE_PATHS.keys()):
            raise ValueError(f"Karpenter's chart has no gate named {', '.join(unknown)}.")


@dataclass(frozen=True, slots=True)
class WorkloadChange:
    workload: str  # "namespace/Kind/name"

    def __post_init__(self) -> None:
        if self.workload.count("/") != 2:
            raise ValueError(f"A workload is named namespace/Kind/name, not {self.workload!r}.")


@dataclass(frozen=True, slots=True)
class SetReplicas(WorkloadChange):
    """Raise a workload's replicas, or its autoscaler's minimum, to at least this many."""

    replicas: int
    autoscaler: str | None


@dataclass(frozen=True, slots=True)
class SetMinimum(WorkloadChange):
    """As `SetReplicas`, in KEDA's ScaledObject, or for one part of an operator's own object."""

    replicas: int
    scaled_object: str = ""
    part: str = ""

    @property
    def field(self) -> tuple[str, ...] | None:
        """None for a part that is an entry of a list, or that several fields may hold."""
        if self.scaled_object:
            return ("spec", "minReplicaCount")
        return kind_named(self.workload.split("/")[1]).minimum_path(self.part)


@dataclass(frozen=True, slots=True)
class EnablePdb(WorkloadChange):
    """Switch on the PodDisruptionBudget that the workload's Helm chart offers."""


@dataclass(frozen=True, slots=True)
class AnnotateWorkload(WorkloadChange):
    """Set an annotation on the workload's own metadata, which restarts no pod."""

    key: str
    value: str


@dataclass(frozen=True, slots=True)
class SetFailover(WorkloadChange):
    """Set how long a workload's pods stay on a node that is not ready or unreachable."""

    seconds: int

    @property
    def tolerations(self) -> list[dict[str, str | int]]:
        rest: dict[str, str | int] = {"operator": "Exists", "effect": "NoExecute"}
        return [{"key": key, **rest, "tolerationSeconds": self.seconds} for key in FAILOVER_TAINTS]


@dataclass(frozen=True, slots=True)
class IgnoreAnnotations(WorkloadChange):
    """Make Argo CD or Flux leave alone these annotations of a workload and of its pod template."""

    own: tuple[str, ...]
    template: tuple[str, ...]

    @property
    def paths(self) -> list[Path]:
        return [("metadata", "annotations", key) for key in self.own] + [
            ("spec", "template", "metadata", "annotations", key) for key in self.template
        ]

    @property
    def pointers(self) -> list[str]:
        return [pointer_to(path) for path in self.paths]

    @property
    def target(self) -> dict[str, str]:
        namespace, kind, name = self.workload.split("/")
        group = kind_named(kind).group or "apps"
        return {"group": group, "kind": kind, "name": name, "namespace": namespace}


@dataclass(frozen=True, slots=True)
class AddManifest:
    """Create or replace a file that Poolwarden generates, and list it in its kustomization."""

    path: str
    content: bytes

    def __post_init__(self) -> None:
        if not self.content.startswith(GENERATED_MARK):
            raise ValueError(f"A generated file starts with {GENERATED_MARK.decode()!r}.")


@dataclass(frozen=True, slots=True)
class SetValues:
    """Set top-level values of a chart that the repository installs: all of them or none."""

    chart: str
    values: Mapping[str, str | int | bool]


Change = (
    SetBudgets
    | SetNodeLimit
    | SetGates
    | SetReplicas
    | SetMinimum
    | EnablePdb
    | AnnotateWorkload
    | SetFailover
    | IgnoreAnnotations
    | AddManifest
    | SetValues
)


class ManualStep(Value, frozen=True, kw_only=True):
    subject: str
    reason: str
    file: str | None
    line: int | None
    snippet: str  # The YAML that a person should end up with.


class NeedsManualStep(Exception):
    def __init__(self, step: ManualStep) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return f"{self.step.subject}: {self.step.reason}"


class Unsafe(Exception):
    """Why an edit is refused. The checkout turns it into a manual step for the change at hand."""

    def __init__(self, reason: str, *, file: str | None = None, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file
        self.line = line


def subject_of(change: Change) -> str:
    match change:
        case SetBudgets(pool=pool) | SetNodeLimit(pool=pool):
            return pool
        case WorkloadChange(workload=workload):
            return workload
        case AddManifest(path=path):
            return path
        case SetValues(chart=chart):
            return f"The Helm values of {chart}"
        case SetGates():
            return "Karpenter's Helm values"


def snippet_for(change: Change) -> str:
    """The YAML that the source should hold once the change is made."""
    match change:
        case SetBudgets():
            lines = ["spec:", "  disruption:", "    budgets:" + ("" if change.budgets else " []")]
            for planned in change.budgets:
                lines += _budget_lines(planned.budget)
        case SetNodeLimit():
            lines = ["spec:", "  limits:", f"    nodes: {change.nodes}"]
        case SetReplicas(autoscaler=None):
            lines = ["spec:", f"  replicas: {change.replicas}"]
        case SetReplicas():
            lines = ["kind: HorizontalPodAutoscaler", "metadata:", f"  name: {change.autoscaler}"]
            lines += ["spec:", f"  minReplicas: {change.replicas}"]
        case SetMinimum():
            lines = _minimum_lines(change)
        case EnablePdb():
            lines = []
        case SetGates():
            lines = _gate_lines(change.gates)
        case AnnotateWorkload():
            lines = ["metadata:", "  annotations:", f"    {change.key}: {json.dumps(change.value)}"]
        case SetFailover():
            lines = ["spec:", "  template:", "    spec:", f"      tolerations:  {_ADD}"]
            lines += [line for each in change.tolerations for line in _entry_lines(each, 8)]
        case IgnoreAnnotations():
            lines = _exclusion_lines(change)
        case AddManifest():
            return change.content.decode(errors="replace")
        case SetValues():
            lines = [f"{key}: {json.dumps(value)}" for key, value in change.values.items()]
    return "".join(f"{line}\n" for line in lines)


def _minimum_lines(change: SetMinimum) -> list[str]:
    if change.field is None:
        rule = kind_named(change.workload.split("/")[1]).part_named(change.part)
        numbers = (f"{key}: {change.replicas}" for key in ("replicas", *rule.minimum))
        return [f"# For the {change.part}:", *numbers]
    *parents, key = change.field
    number = f'"{change.replicas}"' if "annotations" in parents else change.replicas
    lines = [f"# In the ScaledObject {change.scaled_object}:"] if change.scaled_object else []
    lines += [f"{'  ' * depth}{parent}:" for depth, parent in enumerate(parents)]
    return [*lines, f"{'  ' * len(parents)}{key}: {number}"]


def _entry_lines(entry: Mapping[str, object], indent: int) -> list[str]:
    return [
        f"{' ' * indent}{' ' if index else '-'} {key}: {value}"
        for index, (key, value) in enumerate(entry.items())
    ]


def _exclusion_lines(change: IgnoreAnnotations) -> list[str]:
    return [
        "# In an Argo CD Application:",
        "spec:",
        f"  ignoreDifferences:  {_ADD}",
        *_entry_lines(change.target, 4),
        "      jsonPointers:",
        *(f"        - {pointer}" for pointer in change.pointers),
        "  syncPolicy:",
        f"    syncOptions:  {_ADD}",
        f"      - {RESPECT_IGNORED}",
        "---",
        "# In a Flux HelmRelease:",
        "spec:",
        "  driftDetection:",
        f"    ignore:  {_ADD}",
        "      - paths:",
        *(f"          - {pointer}" for pointer in change.pointers),
        "        target:",
        *(f"          {key}: {change.target[key]}" for key in ("kind", "name")),
    ]


def _budget_lines(budget: Budget) -> list[str]:
    lines = [f"      - nodes: {json.dumps(budget.nodes)}"]
    if budget.reasons is not None:
        lines.append(f"        reasons: [{', '.join(budget.reasons)}]")
    if budget.schedule is not None:
        lines.append(f"        schedule: {json.dumps(budget.schedule)}")
    if budget.duration is not None:
        lines.append(f"        duration: {budget.duration}")
    return lines


def _gate_lines(gates: Mapping[str, bool]) -> list[str]:
    lines = []
    for gate, (*parents, _) in GATE_PATHS.items():
        if gate in gates:
            lines += [f"{'  ' * depth}{parent}:" for depth, parent in enumerate(parents)]
            lines.append(f"{'  ' * len(parents)}{gate}: {json.dumps(gates[gate])}")
    return list(dict.fromkeys(lines))
