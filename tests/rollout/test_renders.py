"""An export proves all its edits of an overlay with one run of Kustomize."""

from collections import Counter

import pytest
import yaml

from poolwarden.decisions.budgets import scope_freezes
from poolwarden.sources.changes import SetBudgets
from poolwarden.sources.checkout import Checkout, Layout
from poolwarden.sources.programs import sandbox
from tests.programs import program
from tests.rollout.exporting import VALUES, Export, encoded, path_of, repository
from tests.rollout.fleet import BUILDS, WEB, Fleet, overlay_of
from tests.support.dumps import ONE, Dump

NAMES = [f"service-{number}" for number in range(4)]
SECOND = {f"shop/Deployment/{name}": {"protection": "add-replica"} for name in NAMES}
LAYOUT = Layout("pools", VALUES, "apps")
POOLS = ("web", "builds", "search", "vision-gpu")


@pytest.fixture
def runs(monkeypatch):
    """The overlay of each real run."""
    program("kustomize")
    folders, run = [], sandbox.run_program

    def counted(name, arguments, *rest):
        folders.append(rest[-1].folder)
        return run(name, arguments, *rest)

    monkeypatch.setattr(sandbox, "run_program", counted)
    return folders


def estate(**settings):
    dump = Dump().without("PodDisruptionBudget")
    for name in NAMES:
        dump.with_app("shop", name, "web")
    files = repository() | {
        "base/kustomization.yaml": encoded({"resources": ["services.yaml"]}),
        "base/services.yaml": encoded(*(dump.find("Deployment", name) for name in NAMES)),
        "apps/kustomization.yaml": encoded({"resources": ["../base"], **settings}),
        "pools/kustomization.yaml": encoded({"resources": [f"../{path_of(it)}" for it in POOLS]}),
    }
    return dump, files


def replicas(export):
    return [it["spec"]["replicas"] for it in yaml.safe_load_all(export.files["base/services.yaml"])]


@pytest.mark.parametrize("manifests_path", ["apps", "pools"])
def test_each_overlay_is_rendered_before_and_after_however_many_edits(runs, manifests_path):
    signed = SECOND | {"web": ONE, "builds": ONE, "ci/Deployment/runner": {"protection": "pdb"}}
    export = Export(signed, *estate(), layout=LAYOUT, manifests_path=manifests_path)
    assert replicas(export) == [2, 2, 2, 2]
    assert len(export.changed) == 6  # Also two pools, a PDB, the alerts and their kustomization.
    assert sorted(runs) == ["apps", "apps", "pools", "pools"]


def test_an_edit_that_reaches_another_object_is_found_and_the_others_still_go_out(runs):
    copied = {
        "source": {"kind": "Deployment", "name": NAMES[1], "fieldPath": "spec.replicas"},
        "targets": [{"select": {"name": NAMES[3]}, "fieldPaths": ["spec.replicas"]}],
    }
    signed = dict(list(SECOND.items())[:3])
    export = Export(signed, *estate(replacements=[copied]), layout=LAYOUT)
    assert replicas(export) == [2, 1, 2, 1]
    [step] = export.manual(f"shop/Deployment/{NAMES[1]}")
    assert f"changed Deployment {NAMES[3]} as well" in step.reason


def test_a_cluster_that_shares_files_is_rendered_before_and_after(runs):
    fleet = Fleet("dev-a", "dev-b")
    fleet.sign_only({"web": ONE, "builds": ONE})
    # Its own export would also edit this patch, so that is not what it comes to render.
    budgets = {"disruption": {"budgets": [{"nodes": "3"}]}}
    patch = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "web"}}
    fleet.files["pools/dev-b/web.yaml"] = encoded(patch | {"spec": budgets})
    fleet.files[overlay_of("dev-b")] += b"patches:\n- path: web.yaml\n"
    plan = fleet.plan(alone="dev-a")
    assert {WEB, BUILDS} <= plan.changed[""].keys()
    assert plan.borrowed == ("dev-b",)
    assert Counter(runs)["pools/dev-b"] == max(Counter(runs).values()) == 2


@pytest.mark.parametrize("reached", ["builds", "copy"])
def test_a_shared_edit_that_reaches_another_object_of_a_sharer_goes_in_an_own_patch(reached):
    fleet = Fleet("dev-a", "dev-b")
    fleet.sign_only({"web": ONE})
    path = "spec.disruption.budgets"
    copied = {
        "source": {"kind": "NodePool", "name": "web", "fieldPath": path},
        "targets": [{"select": {"name": reached}, "fieldPaths": [path]}],
    }
    other = {"apiVersion": "example.com/v1", "kind": "Report", "metadata": {"name": "copy"}}
    fleet.files["pools/dev-b/copy.yaml"] = encoded(
        other | {"spec": {"disruption": {"budgets": []}}}
    )
    settings = {"resources": ["../base", "copy.yaml"], "replacements": [copied]}
    fleet.files[overlay_of("dev-b")] = encoded(settings)
    assert WEB not in fleet.merge(alone="dev-a").changed[""]
    assert fleet.repair_budgets("dev-a") == {"web": "1"}
    assert fleet.repair_budgets("dev-b") == {}


FREEZE, FIFTH = {"nodes": "0", "schedule": "0 7 * * mon-sat", "duration": "13h"}, {"nodes": "20%"}
MERGED = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "web"},
    "spec": {"disruption": {"budgets": [FREEZE, FIFTH]}},
}
ADDED = {"op": "add", "path": "/spec/disruption/budgets", "value": [FREEZE]}
APPENDED = {"op": "add", "path": "/spec/disruption/budgets/-", "value": FIFTH}
COPIED = {"op": "copy", "from": "/spec/disruption/budgets", "path": "/spec/old"}


def patched_with(patch, targets=({"name": "web"},)):
    """The patch gives the pool web the budgets that the cluster shows."""
    fleet = Fleet("dev-a")
    fleet.sign_only({"web": ONE})
    entries = [{"path": "web.yaml", "target": {"kind": "NodePool", **it}} for it in targets]
    settings = {"resources": ["../base"], "patches": entries, "commonAnnotations": {"a": "b"}}
    fleet.files |= {"pools/dev-a/web.yaml": encoded(patch), overlay_of("dev-a"): encoded(settings)}
    return fleet


def reasons_of_web(checkout):
    [pool] = (it for it in checkout.pools if it.name == "web")
    return [it.reasons for it in pool.budgets]


@pytest.mark.parametrize("patch", [MERGED, [ADDED, APPENDED]], ids=["merged", "operations"])
def test_a_stage_that_edits_a_patch_needs_no_run_of_its_own(runs, patch):
    fleet = patched_with(patch)
    stages = fleet.plan(alone="dev-a").plans["dev-a"].stages
    assert runs.count("pools/dev-a") == 2
    scoped, budgeted = (it.after.holding("pools") for it in stages if it.stage.number in (1, 2))
    assert fleet.files != scoped.files != budgeted.files
    assert reasons_of_web(scoped) == reasons_of_web(Checkout(scoped.files, scoped.layout))


@pytest.mark.parametrize(
    ("patch", "targets"),
    [
        ([ADDED, APPENDED, COPIED], [{"name": "web"}]),
        (MERGED, [{"name": "web"}, {"name": "builds"}]),
        (MERGED, [{"name": "web|builds"}]),
        (MERGED, [{}]),
    ],
)
def test_an_edit_of_a_patch_that_reaches_further_is_refuted_though_it_is_not_pushed(patch, targets):
    before = patched_with(patch, targets).checkout("dev-a").deferring_proof(frozenset())
    [pool] = (it for it in before.pools if it.name == "web")
    after = before.apply(SetBudgets("web", scope_freezes(pool.budgets)))
    assert after.refuted(is_pushed=False) == {"pools/dev-a"}
