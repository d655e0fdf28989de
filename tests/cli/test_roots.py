"""The commands at the root of a repository."""

import gzip
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest
import yaml

from poolwarden.sources.kustomize.overlay import Build
from poolwarden.sources.kustomize.schema import without_built_in_schema
from poolwarden.sources.local import files, objects
from poolwarden.sources.programs import sandbox
from poolwarden.sources.repository import Repository
from portal.cli import progress
from tests.cli.conftest import POOLS
from tests.cli.test_rendered import CHECK, FIX, MODEL, PATCH, TEMPLATE, WEB, write
from tests.programs import program
from tests.rollout.exporting import REPAIR

CALM = WEB.replace("8h", "8h\n        reasons: [Drifted]")
BASE = {"base/kustomization.yaml": "resources: [web.yaml]\n", "base/web.yaml": WEB}
ON_BASE = "resources: [../../base]\n"
CHART = {
    "charts/pools/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
    "charts/pools/values.yaml": 'budgets:\n  - nodes: "0"\n',
    "charts/pools/templates/web.yaml": TEMPLATE,
}
APP = {
    "apps/model/base/kustomization.yaml": "resources: [model.yaml]\n",
    "apps/model/base/model.yaml": MODEL.replace("gpu", "web"),
}
SCALED = "replicas: [{name: model, count: 3}]\n"


@pytest.fixture(autouse=True)
def work_tree(tmp_path, monkeypatch):
    program("kustomize"), program("helm")
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()


@pytest.fixture
def rendered(monkeypatch):
    """The kustomization or chart of each run of a program."""
    subjects, run = [], sandbox.run_program

    def counted(*arguments):
        subjects.append(arguments[-1].folder)
        return run(*arguments)

    monkeypatch.setattr(sandbox, "run_program", counted)
    return subjects


def pools(result):
    return [(it["name"], it["allowed"]["Drifted"], it["roots"]) for it in result.json()["pools"]]


def unread(result):
    return [it["file"] for it in result.json()["unread"]]


def budgets(path):
    return yaml.safe_load(Path(path).read_text())["spec"]["disruption"]["budgets"]


def test_a_shared_pool_is_reported_once_and_only_roots_with_pools_are_rendered(
    poolwarden, rendered
):
    write(BASE | APP | {"apps/model/eu/kustomization.yaml": "resources: [../base]\n" + SCALED})
    write({"clusters/a/kustomization.yaml": ON_BASE, "clusters/c/kustomization.yaml": PATCH % 4})
    write({"clusters/b/kustomization.yaml": ON_BASE + "commonAnnotations: {cluster: b}\n"})
    result = poolwarden(CHECK, ".")
    assert pools(result) == [("web", 2, ["clusters/a", "clusters/b"]), ("web", 4, ["clusters/c"])]
    assert sorted(rendered) == ["clusters/a", "clusters/b", "clusters/c"]
    assert (unread(result), result.json()["pools"][0]["single_replica"]) == ([], [])


def test_overlays_that_only_list_files_need_no_program_and_share_one_edit(poolwarden, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(BASE | {f"clusters/{name}/kustomization.yaml": ON_BASE for name in "ab"})
    assert "Shared by clusters/a and clusters/b: web." in poolwarden("check .").out
    result = poolwarden(FIX, ".")
    assert (result.status, result.err.count("Set the repair budget")) == (0, 1)
    assert budgets("base/web.yaml")[-1] == REPAIR


def test_custom_resources_render_alike_without_the_built_in_schema():
    patch = WEB.replace('"20%"', '"50%"').replace("nodeClassRef", "taints: [{key: a}]\n      other")
    settings = "namespace: eu\nnameSuffix: -a\nlabels: [{pairs: {a: b}}]\npatches: [{path: p.yaml}]"
    write(BASE | {"clusters/a/kustomization.yaml": ON_BASE + settings, "clusters/a/p.yaml": patch})
    inputs = {path.as_posix(): path.read_bytes() for path in Path().rglob("*.yaml")}
    assert without_built_in_schema("clusters/a", inputs)[0] != "clusters/a"
    assert without_built_in_schema("clusters/a", inputs | {"a": MODEL.encode()})[0] == "clusters/a"
    quick = Build(Repository.of(inputs), "clusters/a").rendered
    plain = subprocess.check_output([program("kustomize"), "build", "clusters/a"])
    assert [each.data for each in quick] == list(yaml.safe_load_all(plain))


def deployer(kind, nodes=None):
    patch = f'- op: replace\n  path: /spec/disruption/budgets\n  value:\n    - nodes: "{nodes}"\n'
    patches = f"patches:\n- target: {{kind: NodePool}}\n  patch: |\n{indent(patch, '    ')}" * bool(
        nodes
    )
    if kind == "flux":
        head = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n"
        return f"{head}spec:\n  path: ./base\n{indent(patches, '  ')}"
    head = "apiVersion: argoproj.io/v1alpha1\nkind: Application\n"
    return f"{head}spec:\n  source:\n    path: base\n    kustomize:\n{indent(patches, ' ' * 6)}"


@pytest.mark.parametrize("kind", ["flux", "argo"])
def test_a_deployers_own_patch_is_rendered_and_edited(poolwarden, kind):
    write(BASE | {"eu/pools.yaml": deployer(kind, 7), "us/pools.yaml": deployer(kind)})
    result = poolwarden(CHECK, ".")
    assert pools(result) == [("web", 2, ["us/pools.yaml"]), ("web", 7, ["eu/pools.yaml"])]
    assert (unread(result), pools(poolwarden(CHECK, "us"))) == ([], pools(result)[:1])

    assert (poolwarden(FIX, "us").status, poolwarden(FIX, "eu").status) == (1, 0)
    assert Path("base/web.yaml").read_text() == WEB
    assert poolwarden(FIX, ".").status == 0
    allowed = [it["allowed"] for it in poolwarden(CHECK, ".").json()["pools"]]
    assert [(it["Unhealthy"], it["Drifted"]) for it in allowed] == [(1, 2), (1, 7)]


def test_a_templates_braced_names_are_placeholders(poolwarden):
    write({"web.yaml.tpl": WEB + "  limits:\n    memory: {{ memory }}\n"})
    assert poolwarden(FIX, ".").status == 0
    text = Path("web.yaml.tpl").read_text()
    assert text.endswith("reasons: [Unhealthy]\n  limits:\n    memory: {{ memory }}\n")


def test_a_base_that_flux_applies_by_itself_is_a_root_too(poolwarden):
    flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec: {path: ./base}\n"
    write(BASE | {"clusters/a/kustomization.yaml": PATCH % 4, "flux/b.yaml": flux})
    result = poolwarden(CHECK, ".")
    assert (pools(result), unread(result)) == (
        [("web", 2, ["base"]), ("web", 4, ["clusters/a"])],
        [],
    )


@pytest.mark.parametrize(
    "broken",
    [
        "secretGenerator: [{name: a, files: [missing.env]}]",
        "resources: ['https://git.example.invalid/logs']",
        "resources: [missing.yaml]",
        "helmCharts: [{name: logs}]",
        "resources: [",
    ],
)
def test_a_broken_application_in_the_same_overlay_blocks_nothing(poolwarden, broken):
    overlay = (PATCH % 3).replace("../../base", "../../base, ../../logs")
    overlay += "  - path: logs.yaml\n"
    write(BASE | {"clusters/a/kustomization.yaml": overlay, "logs/kustomization.yaml": broken})
    write({"clusters/a/logs.yaml": "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: logs}"})
    assert poolwarden(FIX, ".").status == 0
    result = poolwarden(CHECK, "clusters/a")
    assert (result.status, result.json()["pools"][0]["allowed"]["Unhealthy"]) == (0, 1)
    assert any("Workloads may be missing" in gap for gap in result.json()["gaps"])


def test_a_value_that_comes_from_another_application_is_still_followed(poolwarden):
    overlay = ON_BASE + (
        "configMapGenerator: [{name: caps, literals: [web=50%]}]\n"
        "replacements:\n"
        "  - source: {kind: ConfigMap, name: caps, fieldPath: data.web}\n"
        "    targets: [{select: {kind: NodePool}, fieldPaths: [spec.disruption.budgets.0.nodes]}]\n"
    )
    write(BASE | {"clusters/a/kustomization.yaml": overlay})
    assert pools(poolwarden(CHECK, ".")) == [("web", 5, ["clusters/a"])]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("lab/kustomization.yaml", "resources: ['https://git.example.invalid/nodepools']"),
        ("lab/kustomization.yaml", "patches: [{target: {kind: NodePool}, patch: "),
        ("scripts/more.sh", "kubectl apply -f - <<END\n" + WEB + "END\n"),
    ],
)
def test_what_may_hold_a_pool_never_passes(poolwarden, path, text):
    write({"web.yaml": CALM, path: text})
    result = poolwarden(CHECK, ".")
    assert (result.status, unread(result)) == (1, [path])


@pytest.mark.parametrize(
    "text",
    [
        'kubectl get nodepools.karpenter.sh && echo "Found the NodePool(s)."',
        "# Lists each karpenter.sh/v1 NodePool.\nkubectl get nodepools",
        'echo "Waiting for the NodePool"\nkubectl get --raw /apis/karpenter.sh/v1/nodepools',
    ],
)
def test_a_script_that_only_speaks_of_pools_passes(poolwarden, text):
    write({"web.yaml": CALM, "status.sh": text})
    assert poolwarden(CHECK, ".").status == 0


def test_a_pool_that_its_overlay_does_not_list_is_not_passed_over(poolwarden):
    write(BASE | {"clusters/a/kustomization.yaml": PATCH % 3})
    write({"clusters/a/old.yaml": WEB.replace("web", "old")})
    assert [name for name, *_ in pools(poolwarden(CHECK, "."))] == ["old", "web"]
    gaps = poolwarden(CHECK, "clusters/a").json()["gaps"]
    assert any(gap.startswith("clusters/a/old.yaml defines a NodePool") for gap in gaps)


@pytest.mark.parametrize(
    ("path", "value", "status"),
    [("weight", "5", 0), ("replicas", "3", 1), ("template/metadata/labels/a", "reserved", 1)],
)
def test_an_outer_patch_matters_only_if_it_bears_on_repair(poolwarden, path, value, status):
    patch = f"[{{op: add, path: /spec/{path}, value: {value}}}]"
    overlay = {"resources": ["../prod/web.yaml"], "patches": [{"target": {}, "patch": patch}]}
    overlay["patches"][0]["target"] = {"kind": "NodePool"}
    write({"prod/web.yaml": WEB, "staging/kustomization.yaml": yaml.safe_dump(overlay)})
    result = poolwarden(FIX, "prod")
    assert (result.status, budgets("prod/web.yaml")[-1]) == (status, REPAIR)
    assert "staging inherits the change to prod/web.yaml." in result.err


def test_a_chart_below_is_read_and_fixed_with_each_values_file(poolwarden):
    write(CHART | {"charts/pools/values-eu.yaml": 'budgets:\n  - nodes: "3"\n'})
    write({"charts/pools/values-us.yaml": "region: us\n"})
    assert pools(poolwarden(CHECK, ".")) == [
        ("web", 3, ["charts/pools/values-eu.yaml"]),
        ("web", 0, ["charts/pools", "charts/pools/values-us.yaml"]),
    ]
    assert poolwarden(FIX, ".").status == 0
    assert {it["allowed"]["Unhealthy"] for it in poolwarden(CHECK, ".").json()["pools"]} == {1}


def test_a_clusters_folder_gets_the_chart_that_it_installs(poolwarden):
    source = {"path": "charts/pools", "helm": {"valuesObject": {"budgets": [{"nodes": "7"}]}}}
    application = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}
    write(CHART | {"eu/pools.yaml": yaml.safe_dump(application | {"spec": {"source": source}})})
    assert pools(poolwarden(CHECK, "eu")) == [("web", 7, ["charts/pools"])]


@pytest.mark.parametrize("path", [".", "charts/pools"])
def test_a_chart_whose_values_leave_its_pools_out_says_so(poolwarden, path):
    template = f"{{{{ if .Values.on }}}}\n{WEB}{{{{ end }}}}\n"
    write(CHART | {"charts/pools/templates/web.yaml": template})
    result = poolwarden(CHECK, path)
    assert (result.status, "templates/web.yaml" in result.err) == (2, True)
    assert "--values" in result.err


def test_a_directive_in_another_document_hides_no_pool_and_stays_as_it_is(poolwarden):
    other = "kind: EC2NodeClass\nspec:\n%{ if big ~}\n  size: ${a.b[0]}\n%{ else }\n  size: 1\n"
    other += "%{ endif ~}\n---\n"
    write({"web.yaml.tpl": other + WEB})
    assert poolwarden(CHECK, ".").json()["findings"][0]["line"] == 20
    assert poolwarden(FIX, ".").status == 0
    before, _, after = Path("web.yaml.tpl").read_text().partition("apiVersion")
    assert (before, "reasons: [Unhealthy]" in after) == (other, True)


def test_a_large_overlays_workloads_are_read_as_written_with_no_false_alarm(
    poolwarden, monkeypatch
):
    monkeypatch.setattr(objects, "MOST_RENDERED_INPUTS", 2)
    overlay = "resources: [../base, ../apps/model/base]\nnamespace: eu\n"
    for settings, single in ((SCALED, []), ("commonLabels: {a: b}", ["eu/Deployment/model"])):
        write(BASE | APP | {"eu/kustomization.yaml": overlay + settings})
        report = poolwarden(CHECK, ".").json()
        assert report["pools"][0]["single_replica"] == single
        assert any("(eu) were read as written" in gap for gap in report["gaps"])


def test_dumps_links_and_other_work_trees_in_a_folder_are_checked(poolwarden, tmp_path):
    write({"elsewhere/a.yaml": WEB.replace("web", "linked"), "here/clone/.git": ""})
    write({"here/clone/a.yaml": WEB.replace("web", "cloned")})
    Path("here/dump.yaml.gz").write_bytes(gzip.compress(POOLS.encode()))
    Path("here/wide.yaml").write_text(WEB.replace("web", "wide"), encoding="utf-16")
    Path("here/link").symlink_to(tmp_path / "elsewhere")
    names = [name for name, *_ in pools(poolwarden(CHECK, "here"))]
    assert names == ["cloned", "gpu", "linked", "web", "wide"]


def test_a_module_above_the_path_is_followed_outside_git_too(poolwarden):
    Path(".git").rmdir()
    manifest = 'resource "kubectl_manifest" "a" {\n  yaml_body = file("${path.module}/a.yaml")\n}\n'
    write({"modules/pools/main.tf": manifest, "modules/pools/a.yaml": WEB})
    write({"eu/main.tf": 'module "pools" {\n  source = "../modules/pools"\n}\n'})
    assert pools(poolwarden(CHECK, "eu")) == [("web", 2, ["eu"])]


def test_a_folder_too_large_to_hold_is_still_checked(poolwarden, monkeypatch):
    monkeypatch.setattr(files, "MOST_FILES", 1)
    write(BASE)
    report = poolwarden(CHECK, ".").json()
    assert [it["name"] for it in report["pools"]] == ["web"]
    assert any(gap.startswith("Nothing was rendered") for gap in report["gaps"])


@pytest.mark.parametrize(
    "pattern", ["samples", "docs/samples/", "./docs/**", "**/samples", "*.draft.yaml", "docs/*/a.*"]
)
def test_exclude(poolwarden, pattern):
    write({"web.yaml": CALM, "docs/samples/a.draft.yaml": WEB + "oops: ["})
    assert poolwarden(CHECK, ".").status == 1
    result = poolwarden(f"{CHECK} --exclude {pattern}", ".")
    assert (result.status, "--exclude left out 1 file." in result.json()["gaps"]) == (0, True)
    assert poolwarden(f"{FIX} --exclude {pattern}", ".").status == 0


def test_fix_changes_nothing_that_is_excluded_or_that_feeds_it(poolwarden):
    weighed = (
        "patches: [{target: {kind: NodePool}, patch: '- {op: add, path: /spec/weight, value: 1}'}]"
    )
    write(BASE | {f"clusters/{name}/kustomization.yaml": ON_BASE + weighed for name in "ab"})
    for pattern, status, said in (
        ("clusters/b", 1, "also feeds clusters/b"),
        ("base", 1, "left out by --exclude"),
        ("clusters/typo", 2, "matches nothing"),
    ):
        result = poolwarden(f"{FIX} --exclude {pattern}", ".")
        assert (result.status, said in " ".join(result.err.split())) == (status, True)
    assert Path("base/web.yaml").read_text() == WEB


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_sees_progress_and_it_is_wiped(poolwarden, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    write({"web.yaml": CALM})
    said = poolwarden(CHECK, ".").err
    assert (
        (said.startswith("\rFinding roots") and said.endswith(" \r")) if is_terminal else not said
    )
