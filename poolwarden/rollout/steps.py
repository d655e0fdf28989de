"""One edit of an export, and what became of it."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from poolwarden.decisions.terms import Kind
from poolwarden.inventory.model import Source
from poolwarden.rollout.checkouts import Checkouts, Withheld
from poolwarden.sources.changes import Change, ManualStep, NeedsManualStep, SetBudgets, subject_of

PROOFS = (
    "The allowance for Empty, Underutilized and Drifted is what it was, at every instant and size.",
    "From stage 2 on, the Unhealthy allowance is what was signed, on Karpenter 1.15 and 1.16.",
    "Nothing under a NodePool's spec.template changed, so no node drifts.",
    "Read again, each file differs in the approved fields alone.",
    "A second run changes nothing.",
    "Every other overlay, release and Terraform root renders as it did.",
)

Status = Literal["included", "in-place", "waiting", "manual"]
CheckoutEdit = Callable[[Checkouts], Checkouts]


class StepOutcome(Struct, frozen=True, kw_only=True):
    """Stored with each export, so a new field needs a default."""

    stage: int
    kind: Kind
    subject: str
    summary: str
    status: Status
    waits_for: tuple[str, ...] = ()
    manual: ManualStep | None = None
    notes: tuple[str, ...] = ()  # What a reviewer should know, whatever the status.

    @property
    def step(self) -> tuple[int, Kind, str, str]:
        """What tells the same step in another export, whatever became of it there."""
        return (self.stage, self.kind, self.subject, self.summary)


@dataclass(frozen=True, slots=True)
class Step:
    stage: int
    kind: Kind
    subject: str
    summary: str
    edit: CheckoutEdit | None  # None: there is nothing to edit yet, so the step can only wait.
    waits_for: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    edit_notes: tuple[str, ...] = ()  # About the edit itself, so untrue of a manual step.
    # The change that it would make now, if the edit of a shared definition may make it instead.
    shareable: Callable[[Checkouts], SetBudgets | None] | None = None

    def outcome(self, status: Status, manual: ManualStep | None = None) -> StepOutcome:
        return StepOutcome(
            stage=self.stage,
            kind=self.kind,
            subject=self.subject,
            summary=self.summary,
            status=status,
            waits_for=() if status == "in-place" else self.waits_for,
            manual=manual,
            notes=self.notes if status == "manual" else (*self.notes, *self.edit_notes),
        )


@dataclass(frozen=True, slots=True)
class Run:
    after: Checkouts
    outcomes: list[StepOutcome]
    withheld: list[StepOutcome]  # Those among them that wait only because an edit was withheld.


def run_steps(steps: list[Step], checkouts: Checkouts, *, early: bool = False) -> Run:
    """`early` makes an approved edit whatever it waits for, as the staged bundle does."""
    outcomes: dict[int, StepOutcome] = {}
    pending, withheld = dict(enumerate(steps)), []
    ready = [step for step in steps if early or not step.waits_for]
    along: set[tuple[int, str]] = set()  # Stages and pools that another pool's edit has served.
    while pending:
        before = checkouts
        for index, step in pending.items():
            waits = bool(step.waits_for) and not early
            doing = f"Staging the bundle's stage {step.stage}" if early else "Making the edits"
            checkouts.report(f"{doing}: {index + 1} of {len(steps)}, {step.subject}")
            try:
                wanted = partial(_wanted_by, ready, step.stage) if step.shareable else None
                offered = dataclasses.replace(checkouts, wanted_by=wanted, stage=step.stage)
                after, outcomes[index] = _run_step(step, offered, waits=waits)
                if after is not offered:
                    made = after.edits[len(checkouts.edits) :] if wanted else ()
                    along.update((step.stage, subject_of(edit.change)) for edit in made)
                    checkouts = dataclasses.replace(after, wanted_by=None)
                elif outcomes[index].status == "in-place" and (step.stage, step.subject) in along:
                    outcomes[index] = step.outcome("included")
            except Withheld as held:
                outcomes[index] = replace(step.outcome("waiting"), waits_for=(held.step.reason,))
                withheld.append(outcomes[index])
        # A pool that holds an anchor can be edited once the others have stopped copying it.
        manual = {index: it for index, it in pending.items() if outcomes[index].status == "manual"}
        pending = manual if checkouts is not before else {}
    return Run(checkouts, list(outcomes.values()), withheld)


def _wanted_by(ready: list[Step], stage: int, checkouts: Checkouts, pool: str) -> SetBudgets | None:
    for step in ready:
        if step.shareable and (step.stage, step.subject) == (stage, pool):
            with suppress(NeedsManualStep):
                return step.shareable(checkouts)
    return None


def _run_step(step: Step, checkouts: Checkouts, *, waits: bool) -> tuple[Checkouts, StepOutcome]:
    if step.edit is None:
        return checkouts, step.outcome("waiting")
    try:
        # A step that waits is only tried, so nobody need be asked where its edit may go.
        edited = step.edit(dataclasses.replace(checkouts, objection=None) if waits else checkouts)
        if edited.files == checkouts.files:
            return checkouts, step.outcome("in-place")
        if waits:
            return checkouts, step.outcome("waiting")
        if step.edit(edited).files != edited.files:
            reason = "A second run would change the file again, so the edit is not trusted."
            raise NeedsManualStep(manual_step(step.subject, reason))
    except NeedsManualStep as needed:
        if waits:  # Nobody is asked to make by hand a change that is not safe yet.
            return checkouts, step.outcome("waiting")
        if isinstance(needed, Withheld):
            raise
        return checkouts, step.outcome("manual", needed.step)
    placed = dict.fromkeys(it.note for it in edited.edits[len(checkouts.edits) :] if it.note)
    included = step.outcome("included")
    return edited, replace(included, notes=(*included.notes, *placed))


def applying(*changes: Change, live: bool = False) -> CheckoutEdit:
    """`live` says that the cluster shows the changes.

    That settles a setting which is kept outside this repository. Nothing else ever could.
    """

    def edit(checkouts: Checkouts) -> Checkouts:
        try:
            for change in changes:
                checkouts = checkouts.apply(change)
        except NeedsManualStep as needed:
            if needed.step.file or not live:
                raise
        return checkouts

    return edit


def manual_step(
    subject: str, reason: str, snippet: str = "", source: Source | None = None
) -> ManualStep:
    file, line = (source.file, source.line) if source else (None, None)
    return ManualStep(subject=subject, reason=reason, file=file, line=line, snippet=snippet)


def by_hand(step: ManualStep) -> CheckoutEdit:
    def refuse(_checkouts: Checkouts) -> Checkouts:
        raise NeedsManualStep(step)

    return refuse
