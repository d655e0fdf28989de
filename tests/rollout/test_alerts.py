import subprocess

import pytest
import yaml

from poolwarden.karpenter.releases import NEWEST
from poolwarden.rollout.alerts import alert_rules
from tests.programs import program
from tests.rollout.exporting import EVERYTHING, Export, encoded, repository
from tests.support.dumps import HOLD, Dump

FILE = "node-repair-alerts-prod-eu.yaml"
ALWAYS = "1x120"
TERMINATED = "karpenter_voluntary_disruption_terminate_first_decisions_total"


@pytest.fixture(scope="module")
def rules():
    """search is held. It and vision-gpu belong to capacity, and web to platform."""
    return yaml.safe_load(Export(EVERYTHING | {"search": HOLD}).plan.bundled[FILE])["spec"]


@pytest.fixture
def expect(rules, tmp_path):
    def run(series, *alerts, at="50m", rules=rules):
        """Each alert is its name and its labels. No other may fire."""
        samples = [
            {"labels": f'{{alertname="Karpenter{name}", {labels}}}', "value": 1}
            for name, labels in alerts
        ]
        query = 'max without (alertstate, severity) (ALERTS{alertstate="firing"})'
        test = {
            "interval": "1m",
            "input_series": [{"series": name, "values": it} for name, it in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": at, "exp_samples": samples}],
        }
        (tmp_path / "rules.yaml").write_bytes(encoded(rules))
        (tmp_path / "test.yaml").write_bytes(
            encoded({"rule_files": ["rules.yaml"], "tests": [test]})
        )
        command = [program("promtool"), "test", "rules", "test.yaml"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def condition(pool, node, kind="Ready", status="True", values=ALWAYS):
    labels = f'karpenter_sh_nodepool="{pool}", name="{pool}-{node}", type="{kind}"'
    return {f'operator_node_status_condition_count{{{labels}, status="{status}"}}': values}


def nodes(pool, total, broken=0):
    series = {}
    for node in range(total):
        series |= condition(pool, node, status="Unknown" if node < broken else "True")
    return series


def budget(pool, allowed, consuming=0, eligible=1):
    labels = f'{{nodepool="{pool}", reason="unhealthy"}}'
    return {
        f"karpenter_nodepools_allowed_disruptions{labels}": f"{allowed}x120",
        f"karpenter_nodepools_nodes_consuming_budgets{labels}": f"{consuming}x120",
        'karpenter_voluntary_disruption_eligible_nodes{reason="unhealthy"}': f"{eligible}x120",
    }


def terminated(values="_x5 1x115"):
    labels = 'nodepool="vision-gpu", reason="unhealthy", terminate_first_reason="full"'
    return {f"{TERMINATED}{{{labels}}}": values}


WEB = 'nodepool="web", team="platform"'
GPU = 'nodepool="vision-gpu", team="capacity"'
TERMINATED_FIRST = ("TerminatedFirst", f'{GPU}, terminate_first_reason="full"')


@pytest.mark.parametrize(("allowed", "consuming"), [(0, 0), (1, 1)])
def test_a_budget_that_is_zero_or_used_up_alerts_for_the_pool_with_the_broken_node(
    expect, allowed, consuming
):
    healthy = nodes("builds", 2) | budget("builds", 0)
    series = nodes("web", 5, 1) | budget("web", allowed, consuming) | healthy
    expect(series, ("RepairWaitingOnBudget", WEB))


def test_an_open_budget_or_a_stale_gauge_is_quiet(expect):
    expect(nodes("web", 5, 1) | budget("web", 2, 1))
    expect(nodes("web", 5, 1) | budget("web", 0, eligible=0))


def test_a_held_pool_is_quiet_and_its_neighbour_is_not(expect):
    series = nodes("search", 5, 2) | budget("search", 0) | nodes("vision-gpu", 3, 2)
    expect(series, ("RepairBreakerTripped", GPU))


@pytest.mark.parametrize(("total", "tolerated"), [(5, 1), (6, 2), (15, 3)])
def test_the_breaker_alert_rounds_as_karpenter_does(expect, total, tolerated):
    expect(nodes("web", total, tolerated))
    expect(nodes("web", total, tolerated + 1), ("RepairBreakerTripped", WEB))


def test_a_node_counts_once_whichever_conditions_it_fails(expect):
    one = nodes("web", 4, 1) | condition("web", 0, "KernelReady", "False")
    expect(one | condition("web", 1, "MemoryPressure", "False"))
    expect(one | condition("web", 1, "StorageReady", "False"), ("RepairBreakerTripped", WEB))


def test_from_1_16_the_breaker_alert_counts_status_checks_and_a_silent_agent(expect):
    series = nodes("web", 4) | condition("web", 0, "EC2StatusReady", "False")
    series |= condition("web", 1, "KernelReady", "Unknown")
    expect(series)
    export = Export(EVERYTHING, Dump().with_karpenter("1.16.0"))
    upgraded = yaml.safe_load(export.plan.bundled[FILE])["spec"]
    expect(series, ("RepairBreakerTripped", WEB), rules=upgraded)


def test_a_full_pool_alerts_once_one_node_has_been_broken_for_an_hour(expect):
    series = nodes("vision-gpu", 3, 1) | nodes("web", 5, 1) | nodes("search", 5, 1)
    expect(series)
    expect(series, ("RepairWaitingOnCapacity", f'{GPU}, name="vision-gpu-0"'), at="65m")


def test_a_full_pool_is_quiet_while_it_repairs_or_another_alert_names_the_cause(expect):
    first = condition("vision-gpu", 0, "KernelReady", "False", "1x45 stale")
    second = condition("vision-gpu", 1, "KernelReady", "False", "_x40 1x80")
    expect(nodes("vision-gpu", 6) | first | second, at="90m")
    expect(nodes("vision-gpu", 3, 2), ("RepairBreakerTripped", GPU), at="90m")
    frozen = nodes("vision-gpu", 3, 1) | budget("vision-gpu", 0)
    expect(frozen, ("RepairWaitingOnBudget", GPU), at="90m")


def test_nodes_outside_karpenter_are_no_pool(expect):
    expect(nodes("", 3, 3))


def test_a_pool_added_later_alerts_the_platform_team(expect):
    expect(nodes("new", 2, 2), ("RepairBreakerTripped", 'nodepool="new", team="platform"'))


def test_the_first_terminate_first_is_seen_and_so_is_a_later_one(expect):
    expect(terminated() | nodes("vision-gpu", 3), TERMINATED_FIRST)
    expect(terminated(), at="100m")
    expect(terminated("_x5 1x85 2x30"), TERMINATED_FIRST, at="100m")


def test_a_node_that_is_not_replaced_is_a_gap_with_no_unschedulable_pod(expect):
    gone = condition("vision-gpu", 9, values="1x5 stale")
    expect(terminated() | nodes("vision-gpu", 2) | gone, TERMINATED_FIRST, ("CapacityGap", GPU))
    expect(terminated() | gone, TERMINATED_FIRST, ("CapacityGap", GPU))
    replaced = condition("vision-gpu", 10, values="_x20 1x100")
    expect(terminated() | gone | replaced, TERMINATED_FIRST)


def test_unschedulable_pods_are_a_gap_only_after_terminate_first(expect):
    series = nodes("vision-gpu", 3) | {"karpenter_scheduler_unschedulable_pods_count": ALWAYS}
    expect(series)
    expect(series | terminated(), TERMINATED_FIRST, ("CapacityGap", GPU))


def test_a_repair_is_reported_even_in_a_held_pool(expect):
    name = 'karpenter_nodeclaims_unhealthy_disrupted_total{nodepool="search", condition="ready"}'
    labels = 'nodepool="search", team="capacity", condition="ready"'
    expect({name: "_x5 1x100"}, ("RepairedNode", labels))


def test_names_stay_text_in_queries_and_templates(expect):
    odd = alert_rules({"a.b": '{{ "x" }}', 'bad"name': "other"}, [], NEWEST.policies)
    expect(
        nodes("a.b", 2, 2) | nodes("a-b", 2, 2),
        ("RepairBreakerTripped", r'nodepool="a.b", team="__ \"x\" __"'),
        ("RepairBreakerTripped", 'nodepool="a-b", team="platform"'),
        rules={"groups": [{"name": "odd", "rules": odd}]},
    )


@pytest.mark.parametrize(("forced", "written"), [({}, "kube-system"), ({"namespace": "obs"}, None)])
def test_the_rule_is_listed_in_its_folders_kustomization(forced, written):
    program("kustomize")
    kustomization = {"kind": "Kustomization", **forced, "resources": ["map.yaml"]}
    files = repository() | {
        "watch/kustomization.yaml": encoded(kustomization),
        "watch/map.yaml": encoded(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
        ),
    }
    export = Export(EVERYTHING, files=files, manifests_path="watch")
    assert export.read("watch/kustomization.yaml")["resources"] == ["map.yaml", FILE]
    assert export.read(f"watch/{FILE}")["metadata"].get("namespace") == written
    assert export.plan.bundled == {}
