"""Pools whose values a Helmfile or an ApplicationSet picks, or that go to a remote chart."""

from pathlib import Path
from textwrap import indent

import pytest

from poolwarden.sources.changes import IgnoreAnnotations, NeedsManualStep
from poolwarden.sources.checkout import Checkout, Layout
from poolwarden.sources.discovery import discover
from tests.cli.test_rendered import CHECK, FIX, WEB, write
from tests.cli.test_roots import CHART, pools, work_tree  # noqa: F401

THREE, FIVE = 'budgets:\n  - nodes: "3"\n', 'budgets:\n  - nodes: "5"\n'
PICKED = {"envs/east/pools.yaml": THREE, "envs/west/pools.yaml": FIVE}
BOTH = [("web", 3, ["envs/east/pools.yaml"]), ("web", 5, ["envs/west/pools.yaml"])]
RELEASE = "releases:\n  - name: pools\n    chart: ./charts/pools\n    values:\n"
BY_ENVIRONMENT = RELEASE + "      - envs/{{ .Environment.Name }}/pools.yaml\n"
ENVIRONMENTS = "environments:\n  east: {}\n  west: {}\n---\n"
KARPENTER = """\
releases:
  - name: karpenter
    chart: oci://public.ecr.aws/karpenter/karpenter
    version: {version}
    values: [karpenter.yaml.gotmpl]
"""


def application_set(generator, source):
    return (
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: all}\n"
        f"spec:\n  generators: [{generator}]\n  template:\n    spec:\n      source: {source}\n"
    )


def picking(name, path="charts/pools"):
    return f"{{path: '{path}', helm: {{valueFiles: ['/envs/{name}/pools.yaml']}}}}"


def unread(result):
    return {each["file"]: each["reason"] for each in result.json()["unread"]}


@pytest.mark.parametrize(
    "declared",
    [
        {"helmfile.yaml.gotmpl": ENVIRONMENTS + BY_ENVIRONMENT},
        {"helmfile.yaml": "bases: [environments.yaml]\n---\n" + BY_ENVIRONMENT},
        {
            "set.yaml": application_set(
                "{list: {elements: [{env: east}, {env: west}]}}", picking("{{env}}")
            )
        },
        {"set.yaml": application_set("{clusters: {}}", picking("{{ .metadata.labels.env }}"))},
        {
            "set.yaml": application_set(
                "{matrix: {generators: [{git: {directories: [{path: 'charts/*'}]}}, "
                "{git: {files: [{path: 'clusters/*.json'}]}}]}}",
                picking("{{ .cluster.env }}", "{{ .path.path }}"),
            ).replace("'clusters/*.json'}]", "'clusters/*.json'}], pathParamPrefix: file"),
            "clusters/a.json": '{"cluster": {"env": "east"}}',
            "clusters/b.json": '{"cluster": {"env": "west"}}',
        },
        {
            "set.yaml": application_set(
                "{merge: {mergeKeys: [name], generators: [{clusters: {values: {chart: pools}}}]}}",
                picking(
                    '{{ index .metadata.labels "env" }}', "{{.basepath}}charts/{{.values.chart}}"
                ).replace("/pools.yaml", "/{{.name}}.yaml"),
            )
        },
    ],
    ids=["environments", "base", "list", "clusters", "matrix", "merge"],
)
def test_each_picked_values_file_is_a_root_and_is_edited(poolwarden, declared):
    write(CHART | PICKED | declared)
    result = poolwarden(CHECK, ".")
    assert (pools(result), unread(result)) == (BOTH, {})

    assert poolwarden(f"{FIX} --write", ".").status == 0
    assert all("Unhealthy" in Path(path).read_text() for path in PICKED)
    assert all(Path(path).read_text() == text for path, text in (CHART | declared).items())


def test_the_portal_finds_picked_values_and_knows_which_files_are_shared():
    listed = RELEASE + "      - common.yaml\n      - envs/{{ .Environment.Name }}/pools.yaml\n"
    files = CHART | PICKED | {"helmfile.yaml": ENVIRONMENTS + listed, "common.yaml": "a: 1\n"}
    encoded = {path: text.encode() for path, text in files.items()}
    east = ("common.yaml", "envs/east/pools.yaml")
    assert east in [each.chart_values for each in discover(encoded).pools]

    checkout = Checkout(encoded, Layout("charts/pools", "", "", east))
    assert checkout.other_users("common.yaml") == ("helmfile.yaml",)
    assert checkout.other_users("envs/east/pools.yaml") == ()


def test_a_cluster_without_a_values_file_gets_the_defaults(poolwarden):
    source = picking("{{name}}").replace("helm: {", "helm: {ignoreMissingValueFiles: true, ")
    write(CHART | PICKED | {"set.yaml": application_set("{clusters: {}}", source)})
    assert pools(poolwarden(CHECK, ".")) == [("web", 0, ["charts/pools"]), *BOTH]


def test_values_that_every_environment_takes_are_shared():
    helmfile = ENVIRONMENTS + KARPENTER.format(version="1.15.1")
    files = {"helmfile.yaml": helmfile.encode(), "karpenter.yaml.gotmpl": b"settings: {}\n"}
    checkout = Checkout(files, Layout("", "helmfile.yaml", ""))
    assert checkout.other_users("karpenter.yaml.gotmpl") == ("helmfile.yaml",)


def test_a_helmfile_release_is_never_given_argo_cds_exclusions():
    files = {"helmfile.yaml": b"releases:\n  - {name: cart, chart: acme/cart}\n"}
    change = IgnoreAnnotations("shop/Deployment/cart", ("a",), ())
    with pytest.raises(NeedsManualStep, match="No Argo CD or Flux object"):
        Checkout(files, Layout("", "", ".")).apply(change)


def test_inline_values_are_edited_between_a_helmfiles_actions(poolwarden):
    head = (
        "releases:\n  {{- if .Values.pools }}\n  - name: pools\n    chart: ./charts/pools\n"
        '    namespace: {{ env "SPACE" | default "x" }}\n    values:\n'
        '      - budgets:\n          - nodes: "3"\n'
    )
    tail = "  {{- end }}\n  - name: other\n    chart: stable/other\n"
    write(CHART | {"helmfile.yaml.gotmpl": head + tail})
    assert poolwarden(f"{FIX} --write", ".").status == 0
    assert Path("helmfile.yaml.gotmpl").read_text() == (
        f"{head}            reasons: [Underutilized, Empty, Drifted]\n"
        f'          - nodes: "1"\n            reasons: [Unhealthy]\n{tail}'
    )


def test_a_values_template_keeps_its_actions(poolwarden):
    role = 'role: "{{ requiredEnv "ROLE" }}"\n'
    write(CHART | {"helmfile.yaml": RELEASE + "      - v.gotmpl\n", "v.gotmpl": role + THREE})
    assert pools(poolwarden(CHECK, ".")) == [("web", 3, ["v.gotmpl"])]
    assert poolwarden(f"{FIX} --write", ".").status == 0
    assert Path("v.gotmpl").read_text().startswith(role + THREE + "    reasons:")


@pytest.mark.parametrize(
    ("values", "file", "reason"),
    [
        ("      - v.gotmpl\n", "v.gotmpl", "Line 2: A template action decides"),
        ("      {{ if .X }}\n      - a: 1\n      {{ end }}\n      - b: 1\n", "", "Line 5: A templ"),
        ("      - a: 1\n      {{ toYaml .Values.more }}\n", "", "Line 6: A template action"),
        ("      - a: 1\n    inherit: [{template: pools}]\n", "", "Line 6: `inherit` may change"),
        ("      - gone.yaml\n", "", "Line 5: The values file gone.yaml is not in"),
        ("      - a: 1\n    values: []\n    # karpenter\n", "", "releases are unknown"),
    ],
)
def test_what_a_helmfile_hides_is_named(poolwarden, values, file, reason):
    template = "a: 1\n{{ if .Values.calm }}\nb: 2\n{{ end }}\n"
    write(CHART | {"helmfile.yaml": RELEASE + values, "v.gotmpl": template, "web.yaml": WEB})
    write({"charts/pools/values-x.yaml": THREE})
    result = poolwarden(CHECK, ".")
    assert result.status == 1
    assert reason in unread(result)[file or "helmfile.yaml"]


def test_karpenters_version_and_gates_come_from_a_helmfile(poolwarden):
    values = "settings:\n  clusterName: {{ .Environment.Name }}\n"
    write({"web.yaml": WEB, "karpenter.yaml.gotmpl": values})
    pinning = "environments:\n  east:\n    values: [{karpenter: {version: 1.8.6}}]\n---\n"
    write({"helmfile.yaml": pinning + KARPENTER.format(version="{{ .Values.karpenter.version }}")})
    result = poolwarden(f"{FIX} --set nodeRepair=true", ".")
    assert "helmfile.yaml pins Karpenter 1.8.6" in result.err
    assert "nodeRepair" not in result.out

    write({"helmfile.yaml": KARPENTER.format(version="1.15.1")})
    assert poolwarden(f"{FIX} --set nodeRepair=true --write", ".").status == 0
    gates = "  featureGates:\n    nodeRepair: true\n"
    assert Path("karpenter.yaml.gotmpl").read_text() == values + gates


LISTED = "resources:\n  - " + indent(WEB, "    ").lstrip()
FLUX = (
    "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: pools}\n"
    "spec:\n  chart: {spec: {chart: raw}}\n  values:\n"
)
HELMFILE = "releases:\n  - name: pools\n    chart: bedag/raw\n    values:\n      - a: 1\n"


@pytest.mark.parametrize(
    "text", [LISTED, FLUX + indent(LISTED, "    "), HELMFILE + indent(LISTED, " " * 8)]
)
def test_whole_pools_in_a_remote_charts_values_are_read_and_edited(poolwarden, text):
    write({"pools.yaml": text})
    result = poolwarden(CHECK, ".")
    assert ([each[0] for each in pools(result)], unread(result)) == (["web"], {})
    assert poolwarden(f"{FIX} --write", ".").status == 0
    assert poolwarden(CHECK, ".").json()["pools"][0]["allowed"]["Unhealthy"] == 1


def test_a_patched_list_of_pools_is_not_taken_as_written(poolwarden):
    patch = "patches: [{target: {kind: HelmRelease}, patch: '[{op: remove, path: /spec/values}]'}]"
    write({"base/pools.yaml": FLUX + indent(LISTED, "    "), "base/web.yaml": WEB})
    write({"east/kustomization.yaml": f"resources: [../base/pools.yaml]\n{patch}\n"})
    assert list(unread(poolwarden(CHECK, "base"))) == ["base/pools.yaml"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("values.yaml.gotmpl", "nodePools:\n  - name: {{ .Values.name }}\n"),
        ("values.yaml", "disruption:\n" + indent(THREE, "  ")),
        ("helmfile.yaml", "releases:\n  - {name: a, chart: acme/karpenter-nodepools}\n"),
        ("helmfile.yaml", HELMFILE + "        nodePools: {a: {}}\n"),
        ("Chart.yaml", "dependencies: [{name: node-pools, repository: 'oci://example.com'}]\n"),
        ("main.tf", 'resource "helm_release" "a" {\n  chart = "karpenter-nodepools"\n}\n'),
        ("release.yaml", FLUX.replace("raw", "karpenter-resources")),
        ("set.yaml", application_set("", "{chart: x, helm: {valuesObject: {nodePools: [a]}}}")),
        ("set.yaml", application_set("", "{chart: x, helm: {values: 'nodePools: [a]'}}")),
    ],
)
def test_pools_of_a_remote_chart_never_pass_in_silence(poolwarden, file, text):
    write({"web.yaml": WEB, f"pools/{file}": text})
    assert list(unread(poolwarden(CHECK, "."))) == [f"pools/{file}"]


def test_a_budget_that_a_template_computes_is_never_shown_or_replaced(poolwarden):
    values = "budgets:\n  - nodes: {{ .Values.churn }}\n"
    write(CHART | {"helmfile.yaml": RELEASE + "      - v.gotmpl\n", "v.gotmpl": values})
    checked, fixed = poolwarden(CHECK, "."), poolwarden(FIX, ".")
    assert checked.json()["pools"][0]["allowed"] is None
    assert "computed." not in checked.out + fixed.out + fixed.err
    assert "10%" not in fixed.out + fixed.err


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"base/kustomization.yaml": "resources: [p.yaml]\nnamePrefix: a-\n"}, "Line 3: This"),
        ({"base/Chart.yaml": CHART["charts/pools/Chart.yaml"]}, "Line 4: This"),
    ],
)
def test_a_rejected_pool_is_named_at_its_own_line(poolwarden, files, reason):
    path = "base/templates/p.yaml" if "base/Chart.yaml" in files else "base/p.yaml"
    rejected = "# Pools\n---\napiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\n"
    write(files | {"web.yaml": WEB, path: rejected + "spec: 4\n"})
    assert unread(poolwarden(CHECK, "."))[path].startswith(reason)
