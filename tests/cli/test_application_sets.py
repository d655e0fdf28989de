"""Pools whose chart and values depend on what Argo CD knows of each cluster."""

from pathlib import Path
from textwrap import indent

import pytest

from poolwarden.sources.checkout import Checkout, Layout
from tests.cli.test_picked_values import FIVE, THREE, application_set, unread
from tests.cli.test_rendered import CHECK, FIX, TEMPLATE, write
from tests.cli.test_roots import CHART, pools, work_tree  # noqa: F401

DEFAULTS, POOL = "charts/pools/values.yaml", "charts/pools/templates/web.yaml"
LAYERS = ["$values/{{.basepath}}envs/{{.env}}.yaml", "$values/{{.basepath}}clusters/{{.name}}.yaml"]
DEV, PROD, EAST = "git/envs/dev.yaml", "git/envs/prod.yaml", "git/clusters/east.yaml"
# With no budgets by default, so that an edit must choose a layer for them.
BARE = CHART | {
    DEFAULTS: "{}\n",
    POOL: TEMPLATE.replace(
        "    budgets:", "    consolidateAfter: 1m\n    {{- if .Values.budgets }}\n    budgets:"
    )
    + "    {{- end }}\n",
}
ADD_ONS = """\
valueFiles: [default, 'clusters/{{.name}}']
pools:
  path: '{{.metadata.annotations.addons_repo_basepath}}charts/pools'
  valuesObject:
    nodePools: {web: {}}
    cluster: '{{ index .metadata.annotations "cluster" }}'
"""


def layered(inline="{}", layers=LAYERS):
    helm = f"{{ignoreMissingValueFiles: true, valueFiles: {layers}, valuesObject: {inline}}}"
    return {"set.yaml": application_set("{clusters: {}}", f"{{path: charts/pools, helm: {helm}}}")}


def secret(name, env):
    labels = f"{{argocd.argoproj.io/secret-type: cluster, env: {env}}}"
    return (
        f"apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}, labels: {labels}}}\n"
        f"stringData: {{name: {name}}}\n"
    )


def patching(more=""):
    patch = (
        "spec:\n  sources:\n    - path: '{{ default \"\" .folder }}'\n      helm:\n"
        '        valueFiles:\n          - "$values/git/envs/{{ .env }}.yaml"\n'
        '          {{- if .tenant }}\n          - "$values/git/clusters/{{ .name }}.yaml"\n'
        "          {{- end }}\n        values: |\n          {{ .values }}\n"
    )
    listed = f"{{list: {{elements: [{{folder: charts/pools{more}}}, {{chart: remote}}]}}}}"
    text = application_set(f"{{matrix: {{generators: [{listed}, {{clusters: {{}}}}]}}}}", "null")
    return {"set.yaml": f"{text}  templatePatch: |\n{indent(patch, '    ')}"}


@pytest.mark.parametrize("declared", [layered(), patching()], ids=["source", "patch"])
def test_a_clusters_file_is_read_on_top_of_the_only_one_below_it(poolwarden, declared):
    write(CHART | declared | {PROD: THREE, EAST: "region: east\n"})
    result = poolwarden(CHECK, ".")
    assert pools(result) == [("web", 0, ["charts/pools"]), ("web", 3, [EAST, PROD])]
    assert any("matched by their paths" in gap for gap in result.json()["gaps"])
    assert "matched by their paths" in " ".join(poolwarden(FIX, ".").err.split())
    assert ("Unhealthy" in Path(PROD).read_text(), Path(EAST).read_text()) == (
        True,
        "region: east\n",
    )


def test_a_file_that_could_lie_on_top_of_several_is_unread(poolwarden):
    write(CHART | layered() | {DEV: THREE, PROD: FIVE, EAST: THREE})
    assert list(unread(poolwarden(CHECK, "."))) == [EAST]


def test_a_clusters_secret_says_which_files_go_together(poolwarden):
    layers = ["/git/envs/{{metadata.labels.env}}.yaml", "/git/clusters/{{name}}.yaml"]
    files = {DEV: THREE, PROD: FIVE, EAST: "region: east\n", "east.yaml": secret("east", "prod")}
    write(CHART | layered(layers=layers) | files)
    assert sorted(pools(poolwarden(CHECK, "."))) == [("web", 3, [DEV]), ("web", 5, [EAST])]


def test_a_patch_that_may_give_budgets_leaves_the_pools_unread(poolwarden):
    write(CHART | patching(", values: 'budgets: []'") | {PROD: THREE})
    assert "This patch may set values for the pools" in poolwarden(CHECK, ".").err


def test_a_value_from_the_cluster_is_unknown_in_its_own_field_alone(poolwarden):
    named = TEMPLATE.replace(
        "metadata:\n", "metadata:\n  annotations:\n    a: {{ .Values.a }}\n", 1
    )
    write(CHART | {POOL: named} | layered("{a: '{{ .name }}'}", []))
    assert pools(poolwarden(CHECK, ".")) == [("web", 0, ["charts/pools"])]
    write(layered("{a: b, budgets: [{nodes: '{{ .churn }}'}]}", []))
    assert poolwarden(CHECK, ".").json()["pools"][0]["allowed"] is None


def test_a_new_budget_never_overrides_another_clusters(poolwarden):
    declared = layered("{a: b}", LAYERS[:1])
    write(BARE | declared | {DEV: "a: c\n", PROD: THREE})
    assert poolwarden(FIX, ".").status == 0
    assert Path("set.yaml").read_text() == declared["set.yaml"]
    allowed = {it["roots"][-1]: it["allowed"] for it in poolwarden(CHECK, ".").json()["pools"]}
    assert (allowed[PROD]["Drifted"], {it["Unhealthy"] for it in allowed.values()}) == (3, {1})


def test_a_shared_file_on_top_is_not_given_a_value_that_one_below_it_has(poolwarden):
    source = "{path: charts/pools, helm: {valueFiles: ['/git/envs/{{env}}.yaml', /all.yaml]}}"
    declared = {"set.yaml": application_set("{clusters: {}}", source), "all.yaml": "a: b\n"}
    write(BARE | declared | {DEV: "a: c\n", PROD: THREE})
    assert f"would override budgets in {PROD}" in " ".join(poolwarden(FIX, ".").err.split())
    assert Path("all.yaml").read_text() == "a: b\n"
    assert Path(PROD).read_text().startswith(THREE + "    reasons:")


def test_an_entry_in_a_list_of_add_ons_is_a_release(poolwarden):
    default, east = (f"git/{it}/pools/values.yaml" for it in ("default", "clusters/east"))
    files = {f"git/{path}": text for path, text in CHART.items()}
    files |= {"addons.yaml": ADD_ONS, default: THREE, east: FIVE}
    write(files)
    result = poolwarden(CHECK, ".")
    assert (sorted(pools(result)), unread(result)) == (
        [("web", 3, [default]), ("web", 5, [east])],
        {},
    )

    encoded = {path: text.encode() for path, text in files.items()}
    checkout = Checkout(encoded, Layout("git/charts/pools", "", "", (default, east)))
    assert checkout.other_users(east) == ()
    for shared in (default, "addons.yaml", f"git/{POOL}"):
        assert checkout.other_users(shared) == ("addons.yaml",)


def test_a_template_that_drops_the_reasons_is_named(poolwarden):
    copied = "\n    {{- range .Values.budgets }}\n    - nodes: {{ .nodes | quote }}\n    {{- end }}"
    write(
        CHART | {POOL: TEMPLATE.replace(" {{ toJson .Values.budgets }}", copied), DEFAULTS: THREE}
    )
    assert "without its `reasons`" in " ".join(poolwarden(FIX, ".").err.split())
