"""The one thing to do next for a cluster or a wave, chosen from its stages' next steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from poolwarden.karpenter.gates import TERMINATE_FIRST_REPAIR
from poolwarden.rollout.next_steps import NextStep, Pushed, Rollout, StageSteps, first_step
from poolwarden.rollout.stages import (
    AWAITS_SOAK,
    TERMINATE_FIRST,
    opened_in,
    repair_waits,
    upgrade_waits,
)
from poolwarden.rules.wording import listing

# Most pressing first. Each has words that hold for any cluster.
ACTIONS = {
    "do-not-merge": "Do not merge the open pull request.",
    "export": "Export what is signed and safe.",
    "merge": "Merge the open pull requests.",
    "by-hand": "Make the changes that Poolwarden cannot.",
    "apply": "Apply the base branch to the cluster, then read the cluster again.",
    "import": "Make the first import.",
    "decide": "Propose the decisions that are missing.",
    "sign": "Collect the signatures.",
    "read": "Read the cluster again: only a recent read of it shows what is live.",
    "upgrade": "Upgrade Karpenter and its CRDs to 1.15.1 or later.",
    "soak": "Keep reading a non-production cluster until it has run repair for 7 days.",
    "wait": "Settle what the next stage waits for.",
}


@dataclass(frozen=True, slots=True)
class NextAction:
    action: str
    text: str
    reasons: tuple[str, ...] = ()

    @classmethod
    def to(cls, action: str, reasons: Sequence[str] = ()) -> "NextAction":
        return cls(action, ACTIONS[action], tuple(reasons))


def action_of(step: NextStep) -> str:
    return "do-not-merge" if step.is_warning else step.action


def next_action(
    rollout: Rollout,
    stages: Sequence[StageSteps],
    in_review: Collection[str],
    open_branches: Sequence[Pushed],
) -> NextAction | None:
    """`in_review` holds subjects, and "" for the cluster's own. None when nothing is left."""
    # No stage speaks of a change whose decision has been withdrawn since it was pushed.
    if warned := next((it.next_step for it in open_branches if it.warnings), None):
        return NextAction(action_of(warned), warned.text, warned.reasons)
    step = first_step(step for stage in stages for step in stage.steps)
    if step and step.action == "export":
        due = (it.progress.stage for it in stages if step in it.steps)
        return NextAction.to("export", [f"Stage {it.number}: {it.title}." for it in due])
    if step and action_of(step) != "wait":
        return NextAction(action_of(step), step.text, step.reasons)
    if undecided := [it for it in _without_decision(rollout) if it not in in_review]:
        names = listing((it.rpartition("/")[2] or "the cluster" for it in undecided), most=4)
        return NextAction("decide", f"Propose a decision for {names}.")
    if in_review:
        return NextAction.to("sign")
    wanted = (it for it in stages if not is_declined(rollout, it))
    waiting = first_step(filter(None, (it.next_step for it in wanted)))
    return _what_ends_the_wait(rollout, waiting) if waiting else None


def is_declined(rollout: Rollout, stage: StageSteps) -> bool:
    """Every pool has decided, and none wants terminate-first, so its stage waits for nothing."""
    if stage.progress.stage != TERMINATE_FIRST or stage.progress.progress != "waiting":
        return False
    all_decided = all(it.name in rollout.approvals.pools for it in rollout.context.pools)
    return all_decided and not any(
        it.consenting for it in opened_in(TERMINATE_FIRST, rollout.gates)
    )


def _without_decision(rollout: Rollout) -> Iterator[str]:
    approvals, gate = rollout.approvals, rollout.gates[TERMINATE_FIRST_REPAIR]
    yield from (it.name for it in rollout.context.pools if it.name not in approvals.pools)
    if gate.consenting:
        in_the_way = dict.fromkeys(it.workload for it in gate.blockers)
        yield from (key for key in in_the_way if key and key not in approvals.workloads)
    if approvals.cluster is None:
        yield ""


def _what_ends_the_wait(rollout: Rollout, waiting: NextStep) -> NextAction:
    if not rollout.context.fresh:
        return NextAction.to("read")
    if too_old := upgrade_waits(rollout.context):
        return NextAction.to("upgrade", too_old)
    only_soak = repair_waits(rollout.context, rollout.approvals) == [AWAITS_SOAK]
    if only_soak and AWAITS_SOAK in waiting.reasons:
        return NextAction.to("soak")
    return NextAction.to("wait", waiting.reasons)


def leading_action(by_cluster: Mapping[str, NextAction]) -> tuple[NextAction, list[str]] | None:
    """For a wave: the most pressing of its clusters' actions, and the clusters that share it."""
    due = {it.action for it in by_cluster.values()}
    action = next((it for it in ACTIONS if it in due), None)
    if action is None:
        return None
    names = [name for name, it in by_cluster.items() if it.action == action]
    texts = {by_cluster[name].text for name in names}
    return NextAction(action, texts.pop() if len(texts) == 1 else ACTIONS[action]), names
