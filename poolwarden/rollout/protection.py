"""The steps that each workload's approved protection asks of its repository."""

from collections.abc import Iterator

from poolwarden.inventory.model import Workload
from poolwarden.rollout import drain, pdbs
from poolwarden.rollout.approvals import Approvals
from poolwarden.rollout.manifests import NewFiles
from poolwarden.rollout.situation import Situation
from poolwarden.rollout.stages import SCOPE_FREEZES
from poolwarden.rollout.steps import Step, applying
from poolwarden.sources.changes import FAILOVER_TAINTS, SetFailover, SetReplicas
from poolwarden.sources.checkout import Checkout

_DEFAULT_FAILOVER_SECONDS = 300


def protection_steps(
    situation: Situation, approvals: Approvals, checkout: Checkout, new_files: NewFiles
) -> Iterator[Step]:
    views, fresh, stage = situation.view.workloads, situation.fresh, SCOPE_FREEZES.number
    signed = {key: terms for key, terms in sorted(approvals.workloads.items()) if key in views}
    draining = {k: it for k, it in signed.items() if it.choices.protection == "graceful-drain"}
    controller = drain.plan_controller(situation, draining, checkout) if draining else None
    in_git = pdbs.pdbs_in(checkout, new_files.folder) if signed else ()
    for key, terms in signed.items():
        view, choices = views[key], terms.choices
        if choices.protection == "add-replica":
            autoscaler = view.workload.autoscaler
            change = SetReplicas(key, 2, autoscaler.name if autoscaler else None)
            edit = applying(change, live=fresh and (view.replicas or 0) >= 2)
            yield Step(stage, "workload", key, "Run two replicas", edit)
            yield from pdbs.removal_steps(view, in_git, replicas=2)
        elif choices.protection == "pdb":
            yield pdbs.adding_step(view, situation.view.snapshot, in_git, new_files)
        elif controller and key in draining:
            yield from drain.drain_steps(view, controller, fresh=fresh)
            yield from pdbs.removal_steps(view, in_git, replicas=1)
        if (seconds := choices.failover_seconds) is not None:
            live = fresh and fails_over_in(view.workload, seconds)
            summary = f"Leave a dead node after {seconds} s, which restarts its pods once"
            edit = applying(SetFailover(key, seconds), live=live)
            yield Step(stage, "workload", key, summary, edit)


def fails_over_in(workload: Workload, seconds: int) -> bool:
    return all(_stays_for(workload, taint) == seconds for taint in FAILOVER_TAINTS)


def _stays_for(workload: Workload, taint: str) -> int | None:
    # Kubernetes goes by the first toleration that matches. One with no key matches every taint.
    matching = (
        toleration.seconds
        for toleration in workload.tolerations
        if toleration.key in (taint, "") and toleration.effect in ("NoExecute", "")
    )
    return next(matching, _DEFAULT_FAILOVER_SECONDS)
