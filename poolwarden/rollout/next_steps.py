"""What someone must do next for a stage or a decision, from the cluster and the repository."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import Gate
from poolwarden.decisions.terms import Terms
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.rollout.live import StageProgress
from poolwarden.rollout.parts import Part, parts_of
from poolwarden.rollout.stages import REPAIR_BUDGETS, SCOPE_FREEZES, stage_waits
from poolwarden.rollout.steps import StepOutcome

Action = Literal["export", "merge", "by-hand", "apply", "read", "wait"]
StepKey = tuple[int, str]  # A stage's number and a subject.

# When several are due, the first of these is the next step.
LABELS: dict[Action, str] = {
    "export": "Ready to export",
    "merge": "Exported, not merged",
    "by-hand": "Manual step",
    "apply": "Merged, not applied",
    "read": "Not seen recently",
    "wait": "Waiting",
}


@dataclass(frozen=True, slots=True)
class NextStep:
    action: Action
    text: str
    reasons: tuple[str, ...] = ()
    is_warning: bool = False  # It is pushed, and must not be merged.

    @classmethod
    def waiting(cls, reasons: Iterable[str]) -> "NextStep":
        return cls("wait", "It cannot go ahead yet.", tuple(reasons))

    @property
    def label(self) -> str:
        return LABELS[self.action]


@dataclass(frozen=True, slots=True)
class Pushed:
    place: str  # Such as "pull request 4 in infra".
    warnings: tuple[str, ...] = ()

    @property
    def next_step(self) -> NextStep:
        if self.warnings:
            return NextStep("wait", f"Do not merge {self.place}.", self.warnings, is_warning=True)
        return NextStep("merge", f"Merge {self.place}.")


@dataclass(frozen=True, slots=True)
class InGit:
    """What is known of the cluster's repositories without reading them again."""

    connected: bool = False
    pushed: Mapping[StepKey, Pushed] = field(default_factory=dict)
    planned: Mapping[StepKey, list[StepOutcome]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PartProgress:
    title: str
    live: bool | None  # None unless a recent read of the cluster tells.
    next_step: NextStep | None


@dataclass(frozen=True, slots=True)
class DecisionProgress:
    parts: tuple[PartProgress, ...]

    @property
    def next_step(self) -> NextStep | None:
        return first_step(part.next_step for part in self.parts if part.next_step)


@dataclass(frozen=True, slots=True)
class StageSteps:
    progress: StageProgress
    steps: dict[NextStep, list[str]]  # Each with the subjects that it is for.

    @property
    def next_step(self) -> NextStep | None:
        if self.steps or self.progress.progress != "waiting":
            return first_step(self.steps)
        return NextStep.waiting(self.progress.waits_for)


_EXPORT = NextStep("export", "Export it.")
_APPLY = NextStep("apply", "Apply the base branch to the cluster, then read the cluster again.")
_READ = NextStep("read", "Read the cluster again: only a recent read of it shows what is live.")
_NO_REPOSITORY = NextStep(
    "by-hand", "Make the change by hand: the cluster has no repository. A preview gives the steps."
)


@dataclass(frozen=True, slots=True)
class Rollout:
    context: ClusterContext
    approvals: Approvals
    gates: dict[str, Gate]
    git: InGit

    def of_decision(self, subject: str, terms: Terms, *, fresh: bool) -> DecisionProgress:
        """`fresh` says whether what the decision is about was read recently."""
        return DecisionProgress(
            tuple(
                PartProgress(
                    part.title,
                    part.in_snapshot if fresh else None,
                    self._for_part(part, of_pool=subject in self.approvals.pools, fresh=fresh),
                )
                for part in parts_of(self.context, subject, terms)
            )
        )

    def of_stage(self, progress: StageProgress) -> StageSteps:
        number = progress.stage.number
        due = {NODE_REPAIR if it.startswith("repair: ") else it: it for it in progress.ready}
        if progress.progress == "waiting":
            # A review can outlast the read that released it.
            due = {subject: subject for stage, subject in self.git.pushed if stage == number}
        steps: dict[NextStep, list[str]] = {}
        for subject, name in due.items():
            steps.setdefault(self.next_step(number, subject), []).append(name)
        return StageSteps(progress, steps)

    def next_step(self, stage: int, subject: str) -> NextStep:
        """For one change that the cluster does not show yet."""
        if pushed := self.git.pushed.get((stage, subject)):
            return pushed.next_step
        if waits := stage_waits(stage, subject, self.context, self.approvals, self.gates):
            return NextStep.waiting(waits)
        if not self.git.connected:
            return _NO_REPOSITORY
        outcomes = self._planned(stage, subject)
        if not outcomes or any(it.status == "included" for it in outcomes):
            return _EXPORT
        if manual := tuple(_by_hand(it) for it in outcomes if it.status == "manual"):
            return NextStep("by-hand", "Make the change by hand.", manual)
        if found := tuple(wait for it in outcomes for wait in it.waits_for):
            return NextStep("wait", "Settle this in the repository, then preview again.", found)
        return _APPLY

    def _for_part(self, part: Part, *, of_pool: bool, fresh: bool) -> NextStep | None:
        if part.in_snapshot:
            return None if fresh else _READ
        if part.obstacle and (part.stage, part.subject) not in self.git.pushed:
            return NextStep.waiting([part.obstacle])
        cluster = self.approvals.cluster
        if of_pool and part.subject == NODE_REPAIR and cluster and cluster.choices.repair != "on":
            return NextStep.waiting(
                [f"The cluster's decision is repair: {cluster.choices.repair}."]
            )
        step = self.next_step(part.stage, part.subject)
        if part.in_snapshot is None and step is _APPLY:
            return NextStep("read", "It is merged. Import a dump that shows whether it is applied.")
        return step

    def _planned(self, stage: int, subject: str) -> list[StepOutcome]:
        outcomes = self.git.planned.get((stage, subject), [])
        if outcomes or stage != SCOPE_FREEZES.number:
            return outcomes
        # A plan reports a pool's freeze only where its budget does not speak for both.
        return self.git.planned.get((REPAIR_BUDGETS.number, subject), [])


def first_step(steps: Iterable[NextStep]) -> NextStep | None:
    return min(steps, key=lambda step: list(LABELS).index(step.action), default=None)


def _by_hand(outcome: StepOutcome) -> str:
    assert outcome.manual
    file, reason = outcome.manual.file, outcome.manual.reason
    return f"{file}: {reason}" if file else reason
