"""One cluster with its decisions applied, as both the pages and the API show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
from django.utils import timezone

from apps.common.errors import NotFound
from apps.dashboard.rollout.progress import ClusterProgress, describe
from apps.exports.models import PullRequest
from apps.exports.progress import in_git
from apps.exports.selectors import pull_requests_affecting
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.reviews.approvals import approvals_among
from apps.reviews.findings import findings_of
from apps.reviews.models import Decision
from apps.reviews.selectors import current_by_subject, unsuperseded
from poolwarden.decisions.basis import maybe_single_replicas, service_signers
from poolwarden.decisions.gates import Blocker, derive_gates
from poolwarden.decisions.options import TITLES
from poolwarden.owners.model import Owner
from poolwarden.rollout.live import StageProgress, stage_progress
from poolwarden.rollout.next_steps import Rollout, StageSteps
from poolwarden.rules import budgets
from poolwarden.rules.budget_values import REASONS
from poolwarden.rules.cluster import PoolView, WorkloadView
from poolwarden.rules.findings import Finding
from poolwarden.rules.versions import live_gates


class Overview:
    def __init__(self, cluster: Cluster, decisions: list[Decision] | None = None) -> None:
        """`decisions` is what `unsuperseded` gives, if the caller has it already."""
        self.cluster = cluster
        self.context = context_of(cluster)
        self.snapshot = self.context.view.snapshot
        decisions = unsuperseded(cluster) if decisions is None else decisions
        self._decisions = decisions
        self.approvals = approvals_among(decisions)
        self._current = current_by_subject(decisions)
        self.gates = derive_gates(self.context, self.approvals)
        self.live_gates = live_gates(self.snapshot)

    @property
    def blockers(self) -> list[Blocker]:
        return [blocker for gate in self.gates.values() for blocker in gate.blockers]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.context, self.gates)

    def findings_on(
        self, *, pools: Sequence[PoolView] = (), workloads: Sequence[WorkloadView] = ()
    ) -> list[Finding]:
        """Those on the cluster itself and on these, without the work of judging the rest."""
        part = msgspec.structs.replace(
            self.context.view, all_pools=tuple(pools), all_workloads=tuple(workloads)
        )
        return findings_of(replace(self.context, view=part), self.gates)

    @cached_property
    def stages(self) -> list[StageProgress]:
        return stage_progress(self.context, self.approvals, self.gates)

    @cached_property
    def rollout(self) -> Rollout:
        git = in_git(self.cluster, self._decisions, self.pulls)
        return Rollout(self.context, self.approvals, self.gates, git)

    @cached_property
    def stage_steps(self) -> list[StageSteps]:
        return [self.rollout.of_stage(stage) for stage in self.stages]

    @cached_property
    def pulls(self) -> list[PullRequest]:
        return pull_requests_affecting(self.cluster)

    @cached_property
    def progress(self) -> ClusterProgress:
        return describe(self.rollout, self.stage_steps, self._decisions, self.pulls)

    @cached_property
    def pools(self) -> list["PoolRow"]:
        views = self.context.view.pools.values()
        return [PoolRow(self, it, self.decisions_on(Decision.Kind.POOL, it.name)) for it in views]

    def decisions_on(self, kind: str, subject: str = "") -> list[Decision]:
        return self._current.get((kind, subject), [])

    def pool(self, name: str) -> "PoolRow":
        for row in self.pools:
            if row.view.name == name:
                return replace(row, alone=True)
        raise NotFound(f"The latest import of {self.cluster.name} has no pool {name}.")

    def workload(self, view: WorkloadView, why: str = "") -> "WorkloadRow":
        owner = self.context.workload_ownership(view)
        return WorkloadRow(view, owner, why, self.decisions_on(Decision.Kind.WORKLOAD, view.key))


@dataclass(frozen=True)
class WorkloadRow:
    view: WorkloadView
    ownership: Owner
    why: str
    decisions: list[Decision]

    @property
    def owner(self) -> str | None:
        return self.ownership.team

    @property
    def protection(self) -> str:
        return "; ".join(TITLES[it.terms.option_key] for it in self.decisions if it.is_open)


@dataclass(frozen=True)
class PoolRow:
    overview: Overview
    view: PoolView
    decisions: list[Decision]
    alone: bool = False  # The other pools are not shown, so they need not be judged.

    @property
    def owner(self) -> str | None:
        return self.ownership.team

    @property
    def ownership(self) -> Owner:
        return self.overview.context.pool_ownership(self.view)

    @property
    def service_owners(self) -> list[str]:
        return [it.team for it in service_signers(self.overview.context, self.view) if it.team]

    @property
    def workloads_known(self) -> bool:
        return self.overview.snapshot.workloads_known

    @property
    def single_replica(self) -> tuple[str, ...]:
        return maybe_single_replicas(self.view)

    @cached_property
    def budget_problems(self) -> list[str]:
        return budgets.problems(self.view.pool)

    @property
    def size(self) -> int:
        # A percentage of no nodes is zero, which would draw an empty pool as frozen.
        return max(self.view.size, 1)

    @property
    def budgets_are_hidden(self) -> bool:
        return "spec.disruption.budgets" in self.view.pool.hidden

    @property
    def allowed(self) -> dict[str, int | None] | None:
        if self.budgets_are_hidden:
            return None
        now = timezone.now()
        return {
            reason: budgets.allowance(self.view.pool.budgets, reason, nodes=self.view.size, at=now)
            for reason in REASONS
        }

    @property
    def frozen_hours(self) -> float:
        return budgets.frozen_hours(self.view.pool.budgets, nodes=self.size, at=timezone.now())

    @cached_property
    def workloads(self) -> list[WorkloadRow]:
        rows = [self.overview.workload(it.workload, it.why) for it in self.view.residents]
        return sorted(rows, key=lambda row: row.view.single_replica is False)

    @cached_property
    def findings(self) -> list[Finding]:
        whole = self.overview.context.view.workloads
        here = {it.workload.key: whole[it.workload.key] for it in self.view.residents}
        found = (
            self.overview.findings_on(pools=[self.view], workloads=list(here.values()))
            if self.alone
            else self.overview.findings
        )
        return [it for it in found if it.pool == self.view.name or it.workload in here]

    @property
    def blockers(self) -> list[Blocker]:
        return [blocker for blocker in self.overview.blockers if blocker.pool == self.view.name]
