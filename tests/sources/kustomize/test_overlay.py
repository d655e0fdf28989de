import pytest
import yaml

from poolwarden.inventory.model import Budget, Source
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import (
    AddManifest,
    AnnotateWorkload,
    IgnoreAnnotations,
    SetBudgets,
    SetFailover,
    SetGates,
    SetNodeLimit,
    SetReplicas,
)
from poolwarden.sources.checkout import Layout
from poolwarden.sources.files import SourceFile
from poolwarden.sources.programs import sandbox
from tests.programs import program
from tests.sources.support import (
    HEAD,
    REPAIR,
    assert_edits,
    changes,
    checkout_of,
    manual_step,
    marked,
    originals,
    pool,
    repair_change,
    under,
)

EAST = Layout("east", "east", "east")
WEB = pool("spec:\n  disruption:\n    budgets:\n    - nodes: 10%\n")
BASE = {"base/kustomization.yaml": "resources: [web.yaml]\n", "base/web.yaml": WEB}
ON_BASE = "resources: [../base]\n"
SCOPED = """
     spec:
       disruption:
         budgets:
         - nodes: "5"  # east is large
    +      reasons: [Underutilized, Empty, Drifted]
    +    - nodes: "1"
    +      reasons: [Unhealthy]
"""


@pytest.fixture
def kustomize():
    return program("kustomize")


def east(text):
    return {"east/kustomization.yaml": under(ON_BASE, 0, text)}


needs_kustomize = pytest.mark.usefixtures("kustomize")


@needs_kustomize
def test_the_base_is_edited_when_no_patch_sets_its_budgets():
    files = {
        "base/kustomization.yaml": "resources: [web.yaml]\n",
        "base/web.yaml": under(HEAD, 0, SCOPED),
        "east/kustomization.yaml": ON_BASE + "namePrefix: e-\npatches: [{path: weight.yaml}]\n",
        "east/weight.yaml": pool("spec: {weight: 3}\n"),
    }
    assert_edits(files, repair_change(checkout_of(originals(files), EAST), "e-web"), EAST)


@needs_kustomize
@pytest.mark.parametrize(
    "entry", ["patches: [{path: web.yaml}]", "patchesStrategicMerge: [web.yaml]"]
)
def test_a_merge_patch_that_wins_is_shown_and_edited(entry):
    files = BASE | {
        "east/kustomization.yaml": ON_BASE + entry,
        "east/web.yaml": under(HEAD, 0, SCOPED),
    }
    checkout = checkout_of(originals(files), EAST)
    [web] = checkout.pools
    assert web.budgets == (Budget(nodes="5", source=Source(file="east/web.yaml", line=8)),)
    assert (web.source.file, checkout.unread) == ("east/web.yaml", ())
    assert_edits(files, None, EAST)


@needs_kustomize
def test_an_inline_merge_patch_is_edited_in_place():
    head = ON_BASE + "patches:\n- patch: |-\n" + "".join(f"    {x}\n" for x in HEAD.splitlines())
    assert_edits(BASE | {"east/kustomization.yaml": under(head, 4, SCOPED)}, None, EAST)


@needs_kustomize
def test_a_component_wins_over_the_base_and_loses_to_the_overlay():
    files = BASE | {
        "east/kustomization.yaml": ON_BASE + "components: [../slow]\n",
        "slow/kustomization.yaml": "kind: Component\npatches: [{path: web.yaml}]\n",
        "slow/web.yaml": under(HEAD, 0, SCOPED),
    }
    assert_edits(files, None, EAST)
    files["east/kustomization.yaml"] += "patches: [{path: web.yaml}]\n"
    files |= {"east/web.yaml": files["slow/web.yaml"], "slow/web.yaml": WEB}
    assert_edits(files, None, EAST)


@needs_kustomize
def test_a_json_patch_that_replaces_the_list_is_edited():
    overlay = east("""
         patches:
           - target: {kind: NodePool, name: w.*}
             patch: |
               - op: replace
                 path: /spec/disruption/budgets
                 value:
                   - nodes: "2"
        +            reasons: [Underutilized, Empty, Drifted]
        +          - nodes: "1"
        +            reasons: [Unhealthy]
    """)
    assert_edits(BASE | overlay, None, EAST)


@needs_kustomize
def test_budgets_that_come_from_a_base_and_an_operation_are_each_edited_where_they_are():
    target = "{group: karpenter.sh, version: v1, kind: NodePool, name: web}"
    files = BASE | {
        "base/web.yaml": (WEB, WEB + "      reasons: [Underutilized, Empty, Drifted]\n"),
        "east/kustomization.yaml": ON_BASE
        + f"patchesJson6902: [{{path: ops.yaml, target: {target}}}]",
        "east/ops.yaml": marked("""
             - op: add
               path: /spec/disruption/budgets/-
               value:
                 nodes: "0"
            +    reasons: [Underutilized, Empty, Drifted]
                 schedule: "@daily"
                 duration: 8h
            +- op: add
            +  path: /spec/disruption/budgets/-
            +  value:
            +    nodes: "1"
            +    reasons: [Unhealthy]
        """),
    }
    assert_edits(files, None, EAST)


@needs_kustomize
def test_a_budget_that_an_operation_adds_goes_with_its_operation():
    overlay = east("""
         patches:
           - target: {kind: NodePool}
             patch: |
               - {op: replace, path: /spec/disruption/budgets/0/nodes, value: "3"}
        ~      - {op: add, path: /spec/disruption/budgets/-, value: {nodes: "0"}}
    """)
    change = SetBudgets("web", (PlannedBudget(Budget(nodes="3"), 0),))
    assert_edits(BASE | overlay, change, EAST)


@needs_kustomize
def test_a_new_field_goes_to_the_overlays_own_patch_and_else_to_the_base():
    limit = "  limits:\n    nodes: 7\n"
    patch = pool("spec:\n  weight: 3\n")
    files = BASE | {
        "base/kustomization.yaml": "resources: [web.yaml, api.yaml]\n",
        "base/api.yaml": WEB.replace("web", "api"),
        "east/kustomization.yaml": ON_BASE + "patches: [{path: web.yaml}]\n",
        "east/web.yaml": patch,
    }
    assert changes(files, SetNodeLimit("web", 7), EAST) == {"east/web.yaml": patch + limit}
    files["east/kustomization.yaml"] = (
        ON_BASE + "patches: [{path: web.yaml, target: {kind: NodePool}}]"
    )
    assert changes(files, SetNodeLimit("web", 7), EAST) == {"base/web.yaml": WEB + limit}


@needs_kustomize
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("patches: [{path: all.yaml, target: {kind: NodePool}}]", "changed NodePool api as well"),
        (
            "replacements: [{source: {name: api, fieldPath: spec.disruption}, "
            "targets: [{select: {name: web}, fieldPaths: [spec.disruption]}]}]",
            "had no effect",
        ),
    ],
)
def test_rendering_catches_an_edit_that_does_more_or_less_than_was_asked(settings, words):
    files = BASE | {
        "base/kustomization.yaml": "resources: [web.yaml, api.yaml]\n",
        "base/api.yaml": WEB.replace("web", "api"),
        "east/kustomization.yaml": ON_BASE + settings,
        "east/all.yaml": WEB,
    }
    step = manual_step(files, repair_change(checkout_of(files, EAST)), EAST)
    assert words in step.reason
    assert step.line


@needs_kustomize
def test_what_flux_patches_after_rendering_is_manual_and_unread():
    flux = (
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  path: PATH\n"
        "  patches: [{target: {kind: NodePool}, patch: 'spec: {disruption: {budgets: []}}'}]\n"
    )
    files = BASE | {"east/kustomization.yaml": ON_BASE, "west/kustomization.yaml": ON_BASE}
    assert checkout_of(files | {"flux.yaml": flux.replace("PATH", "west")}, EAST).unread == ()
    files["flux.yaml"] = flux.replace("PATH", "east")
    assert [each.file for each in checkout_of(files, EAST).unread] == ["flux.yaml"]
    assert manual_step(files, repair_change(checkout_of(files, EAST)), EAST).file == "flux.yaml"


CART = "shop/Deployment/cart"
SHOP = {
    "base/kustomization.yaml": "resources: [cart.yaml]\n",
    "base/cart.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: cart\n"
    "spec:\n  replicas: 1\n  template:\n    spec:\n      containers: [{name: cart}]\n",
}


@needs_kustomize
def test_replicas_are_raised_in_the_kustomization_that_sets_them():
    overlay = east("""
         namespace: shop
         replicas:
           - name: cart
        ~    count: 1
        +    count: 2
    """)
    assert_edits(SHOP | overlay, SetReplicas(CART, 2, None), EAST)


@needs_kustomize
def test_only_the_overlays_that_may_hold_a_workload_are_rendered():
    files = SHOP | {
        "east/a/kustomization.yaml": "resources: [../../base]\nnamePrefix: e-\n",
        "east/b/kustomization.yaml": "resources: [till.yaml]\nhelmCharts: [{name: a}]\n",
        "east/b/till.yaml": SHOP["base/cart.yaml"].replace("cart", "till"),
    }
    change = SetReplicas("shop/Deployment/e-cart", 2, None)
    assert list(changes(files, change, EAST)) == ["base/cart.yaml"]
    step = manual_step(files, SetReplicas("shop/Deployment/till", 2, None), EAST)
    assert (step.file, step.line) == ("east/b/kustomization.yaml", 2)


@needs_kustomize
def test_a_workloads_patch_takes_its_annotation_and_its_tolerations():
    head = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: cart\n"
    spec = "spec:\n  template:\n    spec:\n      tolerations: [{key: gpu}]\n"
    files = SHOP | {
        "east/kustomization.yaml": ON_BASE + "namespace: shop\npatches: [{path: cart.yaml}]\n",
        "east/cart.yaml": head + spec,
    }
    assert changes(files, AnnotateWorkload(CART, "drain", "true"), EAST) == {
        "east/cart.yaml": head + '  annotations:\n    drain: "true"\n' + spec
    }
    added = "".join(
        f", {{key: node.kubernetes.io/{x}, operator: Exists, effect: NoExecute, "
        "tolerationSeconds: 9}"
        for x in ("not-ready", "unreachable")
    )
    assert changes(files, SetFailover(CART, 9), EAST) == {
        "east/cart.yaml": head + spec.replace("]", added + "]")
    }


@needs_kustomize
def test_only_the_application_of_this_overlay_gets_the_exclusion():
    application = (
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  source: {path: %s}\n"
    )
    files = dict(SHOP)
    for name in ("east", "west"):
        files |= {f"{name}/kustomization.yaml": ON_BASE, f"apps/{name}.yaml": application % name}
    assert list(changes(files, IgnoreAnnotations(CART, ("a",), ()), EAST)) == ["apps/east.yaml"]


@needs_kustomize
def test_a_generated_file_is_proved_by_rendering_its_overlay():
    pdb = (
        "# Written by Poolwarden.\napiVersion: policy/v1\nkind: PodDisruptionBudget\n"
        "metadata: {name: cart}\nspec: {selector: {matchLabels: {app: cart}}}\n"
    )
    change = AddManifest("east/pdb.yaml", pdb.encode())
    files = SHOP | {"east/kustomization.yaml": ON_BASE + "namePrefix: e-\n"}
    assert changes(files, change, EAST) == {
        "east/pdb.yaml": pdb,
        "east/kustomization.yaml": "resources: [../base, pdb.yaml]\nnamePrefix: e-\n",
    }
    files["east/kustomization.yaml"] = ON_BASE + "commonLabels: {site: east}\n"
    assert "would change the spec" in manual_step(files, change, EAST).reason


RELEASE = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata:\n  name: karpenter\n"


@needs_kustomize
def test_a_patch_of_a_helm_release_takes_the_gate():
    files = {
        "base/kustomization.yaml": "resources: [release.yaml]\n",
        "base/release.yaml": RELEASE + "spec:\n  chart: {spec: {chart: karpenter}}\n",
        "east/kustomization.yaml": ON_BASE + "patches: [{path: release.yaml}]\n",
        "east/release.yaml": under(
            RELEASE + "spec:\n  values:\n",
            4,
            " settings:\n   clusterName: east\n+  featureGates:\n+    nodeRepair: true\n",
        ),
    }
    for path in ("east", "east/release.yaml"):
        assert_edits(files, SetGates({"nodeRepair": True}), Layout("", path, ""))
    files["east/release.yaml"] = files["east/release.yaml"][1]
    assert checkout_of(files, Layout("", "base/release.yaml", "")).gates == {"nodeRepair": None}


@needs_kustomize
def test_the_file_behind_a_generated_config_map_takes_the_gate():
    off = "settings:\n  featureGates:\n    nodeRepair: false\n"
    files = {
        "base/kustomization.yaml": "resources: [release.yaml]\n",
        "base/release.yaml": RELEASE + "spec:\n  chart: {spec: {chart: karpenter}}\n"
        "  valuesFrom: [{kind: ConfigMap, name: tuning}]\n",
    }
    for name in ("east", "west"):
        generator = "configMapGenerator: [{name: tuning, files: [values.yaml=own.yaml]}]\n"
        files |= {f"{name}/kustomization.yaml": ON_BASE + generator, f"{name}/own.yaml": off}
    files["east/own.yaml"] = (off, off.replace("false", "true"))
    assert_edits(files, SetGates({"nodeRepair": True}), EAST)


@pytest.mark.parametrize(
    "settings",
    [
        "components: ['https://git.example.invalid/fleet//base']",
        "patches: [{path: /outside.yaml}]",
        "patches: [{PATH: 'https://git.example.invalid/patch.yaml'}]",
        "patches: [{path: !!binary YQ==}]",
        'patchesStrategicMerge: ["https://git.example.invalid/a#\\n"]',
        "openapi: {path: 'https://git.example.invalid/schema.json'}",
        "transformers: [plugin.yaml]",
        "Components: [../base]",
    ],
)
def test_whatever_could_fetch_or_run_something_is_refused_before_running(monkeypatch, settings):
    monkeypatch.setattr(sandbox, "render", lambda *_: pytest.fail("It was run."))
    files = BASE | {
        "east/kustomization.yaml": ON_BASE + settings,
        "east/plugin.yaml": "apiVersion: builtin\nkind: PatchTransformer\n",
        "east/YQ==": "",
    }
    checkout = checkout_of(files, EAST)
    assert (checkout.pools, [x.file for x in checkout.unread]) == ((), ["east/kustomization.yaml"])
    assert manual_step(files, SetBudgets("web", (REPAIR,)), EAST).file == "east/kustomization.yaml"


@pytest.mark.parametrize(
    "settings",
    [
        "bases: ['git@git.example.invalid:fleet']",
        "bases: [../../outside]",
        "configMapGenerator: [{name: a, files: ['a=https://git.example.invalid/a']}]",
        "helmCharts: [{name: pools}]",
        "generators: [plugin.yaml]",
    ],
)
def test_an_entry_that_cannot_change_a_pool_is_kept_from_the_program(monkeypatch, settings):
    given = []

    def render(_repository, _program, _arguments, files, _subject):
        given.append(yaml.safe_load(files["east/kustomization.yaml"]))
        return SourceFile("rendered.yaml", WEB.encode())

    monkeypatch.setattr(sandbox, "render", render)
    checkout = checkout_of(BASE | {"east/kustomization.yaml": ON_BASE + settings}, EAST)
    assert [each.name for each in checkout.pools] == ["web"]
    assert given == [{"resources": ["../base"], settings.partition(":")[0]: []}]


def test_without_the_program_the_pools_are_unread_and_changes_manual(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    files = BASE | {"east/kustomization.yaml": ON_BASE}
    checkout = checkout_of(files, EAST)
    assert checkout.pools == ()
    assert "kustomize, which is not installed" in checkout.unread[0].reason
    assert "not installed" in manual_step(files, SetNodeLimit("web", 3), EAST).reason
