"""The PrometheusRule that tells a pool's owners when repair stalls or takes capacity away."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import PLATFORM_TEAM, ClusterContext
from poolwarden.decisions.gates import is_exposed
from poolwarden.karpenter.policies import Policies
from poolwarden.karpenter.releases import ASSUMED
from poolwarden.rollout.checkouts import Checkouts
from poolwarden.rollout.manifests import NewFiles, generated, is_object_name
from poolwarden.rollout.stages import SCOPE_FREEZES
from poolwarden.rollout.steps import Step
from poolwarden.sources.changes import AddManifest, NeedsManualStep

Rule = dict[str, object]

_NODES = "nodepool:karpenter_nodes:count"
_UNHEALTHY = "nodepool:karpenter_unhealthy_nodes:count"
_CONDITIONS = "operator_node_status_condition_count"
_TERMINATED_FIRST = "karpenter_voluntary_disruption_terminate_first_decisions_total"
_REPAIRED = "karpenter_nodeclaims_unhealthy_disrupted_total"
_POOL = "{{ $labels.nodepool }}"


def alert_steps(
    context: ClusterContext, approvals: Approvals, cluster: str, new_files: NewFiles
) -> Iterator[Step]:
    if not (context.pools and (approvals.pools or approvals.workloads or approvals.cluster)):
        return
    owners = {pool.name: context.pool_owner(pool) or PLATFORM_TEAM for pool in context.pools}
    held = {name for name, pool in approvals.pools.items() if pool.terms.choices.holds}
    held |= approvals.signed_holds - approvals.pools.keys()
    full = {pool.name for pool in context.pools if is_exposed(pool, approvals.pools.get(pool.name))}
    rules = alert_rules(owners, held, context.release.policies or ASSUMED.policies, full=full)
    name = _file_name(cluster)
    beside_karpenter = new_files.place(name, _manifest(rules, _karpenter_namespace(context)))
    if beside_karpenter is None:
        return

    def edit(checkouts: Checkouts) -> Checkouts:
        try:
            return checkouts.apply(beside_karpenter)
        except NeedsManualStep:
            # The folder's kustomization may give everything in it a namespace of its own.
            return checkouts.apply(AddManifest(beside_karpenter.path, _manifest(rules, None)))

    note = "The rule needs the Prometheus Operator's CRDs, and must match your ruleSelector."
    summary = "Alert each pool's owners about repair"
    yield Step(SCOPE_FREEZES.number, "cluster", "alerts", summary, edit, notes=(note,))


def alerts_left_out(cluster: str, new_files: NewFiles) -> Iterator[str]:
    if _file_name(cluster) in new_files.bundled:
        yield (
            "The alert rules were left out, and are in the bundle. If the cluster runs the "
            "Prometheus Operator, set New manifests (`manifests_path`) in its settings to a folder "
            "that it alone deploys, such as its overlay."
        )


def alert_rules(
    owners: Mapping[str, str],
    held: Collection[str],
    policies: Policies,
    *,
    full: Collection[str] = (),
) -> list[Rule]:
    """`owners` gives each pool's team. The platform team also gets pools that are added later."""
    by_team = defaultdict(list)
    for pool, team in sorted(owners.items()):
        if team != PLATFORM_TEAM and is_object_name(pool):
            by_team[team].append(pool)
    claimed = [pool for pools in by_team.values() for pool in pools]
    quiet = sorted(filter(is_object_name, held))
    rules = [
        _node_count(_NODES, 'type="Ready"'),
        _node_count(_UNHEALTHY, *_unhealthy_conditions(policies)),
        *_alerts(PLATFORM_TEAM, _pools("!~", claimed), _pools("!~", [*claimed, *quiet])),
    ]
    for team, pools in sorted(by_team.items()):
        repairing = [pool for pool in pools if pool not in quiet]
        rules += _alerts(team, _pools("=~", pools), _pools("=~", repairing) if repairing else None)
    may_wait = defaultdict(list)
    for pool in sorted(full):
        if is_object_name(pool) and pool not in held:
            may_wait[owners[pool]].append(pool)
    return rules + [_waiting_for_room(*it, policies) for it in sorted(may_wait.items())]


def _file_name(cluster: str) -> str:
    return f"node-repair-alerts-{cluster}.yaml" if cluster else "node-repair-alerts.yaml"


def _manifest(rules: list[Rule], namespace: str | None) -> bytes:
    metadata = {"name": "poolwarden-node-repair"} | ({"namespace": namespace} if namespace else {})
    return generated(
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": metadata,
            "spec": {"groups": [{"name": "karpenter-node-repair", "rules": rules}]},
        }
    )


def _karpenter_namespace(context: ClusterContext) -> str:
    workloads = context.view.snapshot.workloads
    found = (it.namespace for it in workloads if (it.kind, it.name) == ("Deployment", "karpenter"))
    return next(filter(is_object_name, found), "kube-system")


def _pools(operator: str, names: list[str]) -> str:
    pattern = "|".join(name.replace(".", "[.]") for name in sorted(set(names)))
    return f'nodepool{operator}"{pattern}"'


def _unhealthy_conditions(policies: Policies) -> Iterator[str]:
    """Selectors for what the release's breaker counts."""
    conditions: defaultdict[str, set[str]] = defaultdict(set)
    for policy in policies:
        for status in policy.statuses:
            conditions[status].add(policy.condition)
    for status, types in sorted(conditions.items()):
        yield f'type=~"{"|".join(sorted(types))}", status="{status}"'


def _node_count(record: str, *conditions: str) -> Rule:
    nodes = _nodes('nodepool!=""', conditions)
    return {"record": record, "expr": f"count by (nodepool) ({nodes})\n"}


def _nodes(pools: str, conditions: Iterable[str]) -> str:
    """A series for each node of these pools that has any of these conditions."""
    series = "\n    or ".join(f"{_CONDITIONS}{{karpenter_sh_{pools}, {it}}}" for it in conditions)
    return (
        "label_join(\n"
        f"  group by (karpenter_sh_nodepool, name) (\n    {series}\n  ),\n"
        '  "nodepool", "", "karpenter_sh_nodepool"\n'
        ")"
    )


def _alert(
    team: str, name: str, severity: str, summary: str, expression: str, wait: str = ""
) -> Rule:
    # Prometheus reads a label's value as a template, and Flux fills in ${...}.
    labels = {"severity": severity, "team": re.sub(r"[{}$]", "_", team)}
    rule: Rule = {"alert": name, "expr": f"{expression}\n"}
    if wait:
        rule["for"] = wait
    return rule | {"labels": labels, "annotations": {"summary": summary}}


def _waiting_for_room(team: str, pools: list[str], policies: Policies) -> Rule:
    """Karpenter has no metric for this. An hour outlasts any toleration, launch and drain."""
    nodes = _nodes(_pools("=~", pools), _unhealthy_conditions(policies))
    others = 'alertname=~"KarpenterRepair(WaitingOnBudget|BreakerTripped)", alertstate="firing"'
    return _alert(
        team,
        "KarpenterRepairWaitingOnCapacity",
        "critical",
        f"{{{{ $labels.name }}}} of {_POOL} has been unhealthy for an hour. The pool may have no "
        "room to replace it, or the node is vetoed, or repair is off.",
        f"group by (nodepool, name) ({nodes})\nunless on (nodepool) ALERTS{{{others}}}",
        "1h",
    )


def _counted(series: str, window: str, labels: str) -> str:
    """A counter appears with its first event, which `increase` alone would never see."""
    return (
        f"sum by ({labels}) (\n"
        f"  ({series} > 0\n"
        f"    unless last_over_time({series}[{window}] offset {window}))\n"
        f"  or increase({series}[{window}])\n"
        ") > 0"
    )


def _alerts(team: str, pools: str, repairing: str | None) -> Iterator[Rule]:
    """A held pool is meant to keep its broken nodes, so only a node that goes is news there."""
    alert = partial(_alert, team)
    if repairing:
        budget = f'{{reason="unhealthy", {repairing}}}'
        yield alert(
            "KarpenterRepairWaitingOnBudget",
            "warning",
            f"A broken node in {_POOL} waits because the pool's repair budget is zero or used up.",
            # The first two gauges are refreshed only while some node is eligible.
            f"min by (nodepool) (karpenter_nodepools_allowed_disruptions{budget})\n"
            f"  <= max by (nodepool) (karpenter_nodepools_nodes_consuming_budgets{budget})\n"
            f"and on (nodepool) {_UNHEALTHY} > 0\n"
            'and on () sum(karpenter_voluntary_disruption_eligible_nodes{reason="unhealthy"}) > 0',
            "30m",
        )
        yield alert(
            "KarpenterRepairBreakerTripped",
            "critical",
            f"Over 20% of the nodes in {_POOL} are unhealthy, so none of them is being repaired.",
            f"{_UNHEALTHY}{{{repairing}}} > ceil({_NODES} / 5)",
            "15m",
        )
    terminated_first = f'{_TERMINATED_FIRST}{{reason="unhealthy", {pools}}}'
    yield alert(
        "KarpenterTerminatedFirst",
        "warning",
        f"Repair removed a node of {_POOL} before its replacement existed.",
        _counted(terminated_first, "1h", "nodepool, terminate_first_reason"),
    )
    yield alert(
        "KarpenterCapacityGap",
        "critical",
        f"Since repair removed a node first, {_POOL} is a node short or pods cannot be placed.",
        # Pods that wait for a full reservation may not count as unschedulable, so count nodes too.
        f"{_counted(terminated_first, '6h', 'nodepool')}\n"
        "and on (nodepool) (\n"
        f"  max_over_time({_NODES}[6h])\n"
        f"  unless ({_NODES} >= max_over_time({_NODES}[6h])\n"
        "    unless on () sum(karpenter_scheduler_unschedulable_pods_count) > 0)\n"
        ")",
        "30m",
    )
    yield alert(
        "KarpenterRepairedNode",
        "info",
        f"Repair replaced or rebooted a node of {_POOL} for {{{{ $labels.condition }}}}.",
        _counted(f"{_REPAIRED}{{{pools}}}", "1h", "nodepool, condition"),
    )
