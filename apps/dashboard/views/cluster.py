from dataclasses import dataclass
from itertools import groupby

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts.actors import actor_of
from apps.dashboard.overview import Overview
from apps.dashboard.rollout.grid import awaited_teams
from apps.exports.selectors import repository_drift, watch_problem
from apps.fleet.selectors import cluster_named
from apps.reviews.models import Decision
from apps.reviews.services import bulk
from apps.reviews.services.proposals import may_propose
from poolwarden.decisions.gates import Gate
from poolwarden.karpenter.gates import CONSENT_GATES, TERMINATE_FIRST_REPAIR
from poolwarden.rules.findings import RULES, Finding


@dataclass(frozen=True, slots=True)
class GateCard:
    gate: Gate
    meaning: str
    live: bool | None

    @property
    def is_wanted(self) -> bool:
        """Few clusters want the others, so their blockers stay folded until someone does."""
        return self.gate.name == TERMINATE_FIRST_REPAIR or self.matters

    @property
    def matters(self) -> bool:
        """Someone has consented to it, or it is on."""
        return bool(self.gate.consenting or self.live)


@dataclass(frozen=True, slots=True)
class RepeatedFinding:
    title: str
    findings: list[Finding]


def _grouped(findings: list[Finding]) -> list[Finding | RepeatedFinding]:
    """One entry for a finding that several pools have. They come sorted by code."""
    entries: list[Finding | RepeatedFinding] = []
    for (code, _severity), group in groupby(findings, key=lambda it: (it.code, it.severity)):
        alike = list(group)
        if len({it.pool for it in alike}) > 1 and all(it.pool for it in alike):
            entries.append(RepeatedFinding(RULES[code].title, alike))
        else:
            entries.extend(alike)
    return entries


def cluster(request: HttpRequest, cluster: str) -> HttpResponse:
    found = cluster_named(cluster)
    if not found.snapshot_digest:
        return render(request, "fleet/cluster_empty.html", {"cluster": found})
    actor, overview = actor_of(request), Overview(found)
    decisions = overview.decisions_on(Decision.Kind.CLUSTER)
    gates = [
        GateCard(gate, CONSENT_GATES[name].meaning, overview.live_gates[name])
        for name, gate in overview.gates.items()
    ]
    context = {
        "cluster": found,
        "overview": overview,
        "progress": overview.progress,
        "awaited": awaited_teams([found])[found.pk],
        "gates": gates,
        "gates_matter": any(card.matters for card in gates),
        "decisions": [(decision, decision.terms.describe_choices()) for decision in decisions],
        "may_propose": may_propose(actor, overview.context, Decision.Kind.CLUSTER, ""),
        "recommendable": len(bulk.recommendable(actor, overview.context, overview.approvals)),
        "findings": _grouped(overview.findings_on(pools=overview.context.view.all_pools)),
        "pulls": overview.pulls,
        "drift": repository_drift(found),
        "repository_problem": watch_problem(found),
        "retired": found.pools.exclude(retired_at=None),
    }
    return render(request, "dashboard/cluster.html", context)
