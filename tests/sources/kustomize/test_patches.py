import pytest

from poolwarden.sources.changes import SetBudgets, SetNodeLimit
from poolwarden.sources.checkout import Layout
from tests.sources.support import REPAIR, block, checkout_of, manual_step, pool

CHANGE = SetBudgets("web", (REPAIR,))
BASE = {
    "base/pool.yaml": pool("spec:\n  weight: 1\n"),
    "base/kustomization.yaml": "resources: [pool.yaml]\n",
}
PATCH = pool("spec:\n  disruption:\n    budgets: []\n")
OPERATIONS = "'[{op: add, path: /spec/disruption/budgets/-, value: {}}]'"
ON_BASE = Layout("base", "", "base")


def overlay(settings, **others):
    files = {f"east/{name}.yaml": text for name, text in others.items()}
    return BASE | files | {"east/kustomization.yaml": "resources: [../base]\n" + settings}


@pytest.mark.parametrize(
    "files",
    [
        overlay("patches: [{path: patch.yaml}]", patch=PATCH),
        overlay("patchesStrategicMerge: [patch.yaml]", patch=PATCH),
        overlay(f"patches: [{{target: {{kind: NodePool}}, patch: {OPERATIONS}}}]"),
        overlay(f"patchesJson6902: [{{target: {{name: w.*}}, patch: {OPERATIONS}}}]"),
        overlay("patches: [{path: missing.yaml}]"),
        overlay(
            "replacements: [{targets: [{select: {name: web}, fieldPaths: [spec.disruption]}]}]"
        ),
        overlay("transformers: [patch.yaml]", patch="kind: PatchTransformer"),
        overlay("namePrefix: east-"),
    ],
)
def test_a_pool_that_an_overlay_may_change_is_manual_and_reported(files):
    step = manual_step(files, CHANGE, ON_BASE)
    assert (step.file, step.line) == ("east/kustomization.yaml", 2)
    assert [each.file for each in checkout_of(files, ON_BASE).unread] == [step.file]


@pytest.mark.parametrize(
    "deployer",
    [
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n"
        "spec: {path: ./base, PATCHES}",
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\n"
        "spec: {source: {path: base, kustomize: {PATCHES}}}",
    ],
    ids=["flux", "argo"],
)
def test_flux_and_argo_can_patch_a_pool_too(deployer):
    patches = f"patches: [{{target: {{kind: NodePool}}, patch: {OPERATIONS}}}]"
    files = BASE | {"deploy.yaml": deployer.replace("PATCHES", patches)}
    assert manual_step(files, CHANGE, ON_BASE).file == "deploy.yaml"


@pytest.mark.parametrize(
    "files",
    [
        overlay(""),
        overlay("patches: [{path: patch.yaml}]", patch=PATCH.replace("web", "api")),
        overlay("patches: [{path: patch.yaml}]", patch=pool("  labels: {a: b}\n")),
        overlay("replicas: [{name: web, count: 3}]"),
        BASE
        | {
            "west/pool.yaml": pool("spec: {}\n"),
            "west/kustomization.yaml": "resources: [pool.yaml]\nnamePrefix: west-",
        },
    ],
)
def test_an_overlay_that_leaves_the_pool_alone_is_no_obstacle(files):
    changed = checkout_of(files, ON_BASE).apply(CHANGE)
    assert changed.pools[0].budgets[0].reasons == ("Unhealthy",)
    assert changed.unread == ()


def test_a_patch_of_one_field_does_not_stop_an_edit_of_another():
    files = overlay("patches: [{path: patch.yaml}]", patch=PATCH)
    assert checkout_of(files, ON_BASE).apply(SetNodeLimit("web", 3)).pools[0].limits == {
        "nodes": "3"
    }


@pytest.mark.parametrize(
    "kustomization",
    [
        "resources: [pool.yaml, 'https://git.example.com/pools']",
        "resources: [pool.yaml]\nhelmCharts: [{name: pools}]",
        "resources: [",
    ],
)
def test_inputs_that_cannot_be_seen_are_reported(kustomization):
    checkout = checkout_of(BASE | {"base/kustomization.yaml": kustomization}, ON_BASE)
    assert [each.file for each in checkout.unread] == ["base/kustomization.yaml"]


def test_a_file_that_its_kustomization_leaves_out_is_manual():
    files = BASE | {"base/kustomization.yaml": "resources: []"}
    assert "does not list" in manual_step(files, CHANGE).reason


def test_kustomizations_that_include_each_other_do_not_hang():
    files = overlay("") | {"base/kustomization.yaml": "resources: [pool.yaml, ../east]"}
    assert "includes itself" in manual_step(files, CHANGE).reason


def test_a_field_that_argo_ignores_is_manual_but_the_pool_is_still_read():
    files = BASE | {
        "app.yaml": block("""
            apiVersion: argoproj.io/v1alpha1
            kind: Application
            spec:
              source: {path: base}
              ignoreDifferences:
                - {kind: NodePool, jsonPointers: [/spec/disruption]}
        """)
    }
    step = manual_step(files, CHANGE)
    assert (step.file, step.line) == ("app.yaml", 6)
    assert "told to ignore" in step.reason
    assert checkout_of(files).unread == ()
