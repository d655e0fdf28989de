"""A file that feeds several clusters."""

import copy
import re

import pytest

from apps.dashboard.archiving import archive_cluster
from apps.exports import services
from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster
from apps.jobs import services as jobs
from apps.repositories.services import RepositorySettings
from poolwarden.rollout.fleet import sharers
from portal.demo.fleet import GITOPS
from tests.exports.helpers import BUILDS, VALUES, WEB, edited, exported, gates_on, sweep, withdraw
from tests.programs import program
from tests.support import dumps
from tests.support.driver import BRANCH, World
from tests.support.dumps import Dump
from tests.support.git import Remote
from tests.support.speed.copies import copied

ALERTS = "monitoring/node-repair-alerts-prod-eu.yaml"


class Twin(World):
    @property
    def cluster(self):
        return Cluster.objects.get(name="prod-us")


def twin_of(world, **paths):
    twin = copy.copy(world)
    twin.__class__ = Twin
    create_cluster(actor=world.actors["platform"], name="prod-us", environment="production")
    twin.connect(url=f"file://{world.remote.path}", **paths)
    return twin


def approve_repair(*clusters):
    for each in clusters:
        each.approve(dumps.PHOTO_SEARCH, {"protection": "accept-outage"})
        each.approve("", dumps.REPAIR_ON)
        for pool in ("web", "builds", "search", "vision-gpu"):
            each.approve(pool, dumps.WAIT if pool in ("search", "vision-gpu") else dumps.ONE)


@pytest.fixture
@copied
def twin(world):
    """A second cluster that is fed by the same files."""
    twin = twin_of(world)
    twin.upload()
    return twin


def test_only_a_change_that_both_approved_is_made(world, twin):
    for pool in ("web", "builds"):
        world.approve(pool, dumps.ONE)
    theirs = twin.approve("web", dumps.ONE)
    twin.approve("builds", {"unhealthy_budget": "2"})

    [step] = [it.manual for it in exported(world).manual if it.kind == "pool"]
    assert edited(world.remote, BRANCH) == [WEB]
    assert (step.file, "the cluster prod-us" in step.reason) == (BUILDS, True)
    assert step.line
    assert "Unhealthy" in step.snippet

    withdraw(twin, theirs)
    sweep(due=False)
    assert edited(world.remote, BRANCH) == []
    assert "in prod-us was withdrawn" in world.events("pull-request.rebuilt")[0].reason


def test_the_other_cluster_is_planned_once_and_only_if_it_decided_too(world, twin, monkeypatch):
    shown = []
    monkeypatch.setattr(services, "REPORT_EVERY_SECONDS", 0)
    monkeypatch.setattr(jobs, "report_step", lambda _, step: shown.append(step))
    asked, plan = "planned", sharers.pool_and_gate_edits
    monkeypatch.setattr(
        sharers, "pool_and_gate_edits", lambda *it, **how: shown.append(asked) or plan(*it, **how)
    )
    for pool in ("web", "builds"):
        world.approve(pool, dumps.ONE)
    twin.approve(dumps.MAILER, {"protection": "add-replica"})
    world.export(preview=True)
    assert asked not in shown
    assert any(re.fullmatch(r"Making the edits: \d+ of \d+, web", it) for it in shown)

    for pool in ("web", "builds"):
        twin.approve(pool, dumps.ONE)
    assert {"web", "builds"} <= {it.subject for it in world.export(preview=True).included}
    assert shown.count(asked) == 1


def test_a_stage_that_the_other_cluster_cannot_take_yet_is_left_out(world, twin):
    twin.upload(Dump().with_karpenter("1.14.1").without("CustomResourceDefinition"))
    for each in (world, twin):
        each.approve("web", dumps.ONE)

    page = world.browser("auditor").get(exported(world).get_absolute_url())
    assert b"Drifted" in world.remote.read(BRANCH, WEB)
    assert b"Unhealthy" not in world.remote.read(BRANCH, WEB)
    assert page.context["also_affected"] == ["prod-us"]
    assert "Other clusters, through shared files" in page.text


def test_a_cluster_that_was_never_imported_has_approved_nothing(world):
    twin_of(world)
    world.approve("web", dumps.ONE)

    assert "prod-us" in exported(world).manual[0].manual.reason
    assert edited(world.remote, BRANCH) == []


def test_an_archived_cluster_is_not_waited_for(world):
    archive_cluster(actor=world.actors["platform"], cluster=twin_of(world).cluster)
    world.approve("web", dumps.ONE)

    exported(world)
    assert edited(world.remote, BRANCH) == [WEB]


def test_shared_values_wait_for_the_other_clusters_own_budgets(world):
    pools = {it: text for it, text in world.remote.files("main").items() if "eu/nodepools" in it}
    world.remote.commit({it.replace("prod-eu", "prod-us"): pools[it].decode() for it in pools})
    twin = twin_of(world, pools_path="prod-us/nodepools")
    twin.upload()
    approve_repair(world, twin)

    [step] = [it.manual for it in exported(world).manual if it.subject == "nodeRepair"]
    assert (step.file, gates_on(world.remote, BRANCH)) == (VALUES, [])
    assert "prod-us, whose own pools' changes must be merged first" in step.reason

    world.remote.merge(exported(twin).branch)
    exported(world)
    assert gates_on(world.remote, BRANCH) == ["nodeRepair"]


def test_a_gate_that_both_approved_waits_for_their_budgets_in_another_repository(world, twin):
    charts = Remote(GITOPS, world.folder / "charts.git")
    for each in (world, twin):
        each.configure(values_repository=RepositorySettings(str(charts.path), values_path=VALUES))
    approve_repair(world, twin)

    [waits] = [it.waits_for for it in exported(world).waiting if it.subject == "nodeRepair"]
    assert "gitops must be merged first" in waits[0]
    assert charts.branches() == ["main"]


def test_a_base_is_edited_once_the_other_overlay_is_a_cluster_that_agrees(world):
    program("kustomize")
    overlay = "resources:\n  - ../../prod-eu/nodepools\n"
    world.remote.commit(
        {
            "prod-eu/nodepools/kustomization.yaml": "resources:\n  - web.yaml\n",
            "overlays/eu/kustomization.yaml": overlay,
            "overlays/us/kustomization.yaml": overlay,
        }
    )
    world.connect(url=str(world.remote.path), pools_path="overlays/eu")
    world.approve("web", dumps.ONE)
    assert exported(world).manual == []
    assert edited(world.remote, BRANCH) == ["overlays/eu/kustomization.yaml"]

    twin = twin_of(world, pools_path="overlays/us")
    twin.upload()
    twin.approve("web", dumps.ONE)
    exported(world)
    assert edited(world.remote, BRANCH) == [WEB]


@pytest.mark.parametrize(
    ("link", "to"),
    [("prod-us/web.yaml", f"../{WEB}"), ("prod-us/pools", "../prod-eu/nodepools")],
    ids=["file", "folder"],
)
def test_a_file_that_a_link_elsewhere_leads_to_is_shared(world, link, to):
    def add_link(tree):
        (tree / link).parent.mkdir()
        (tree / link).symlink_to(to)

    world.remote.commit(add_link)
    world.approve("web", dumps.ONE)

    assert f"also feeds {link}" in exported(world).manual[0].manual.reason
    assert edited(world.remote, BRANCH) == []


@pytest.mark.parametrize("suffix", [".tf", ".tofu"])
def test_a_module_that_reads_the_file_is_seen_whatever_it_is_called(world, suffix):
    module = f'resource "kubectl_manifest" "web" {{\n  yaml_body = file("../{WEB}")\n}}\n'
    world.remote.commit({f"prod-{it}/main{suffix}": module for it in ("us", "ap")})
    world.approve("web", dumps.ONE)

    assert "also feeds prod-ap" in exported(world).manual[0].manual.reason


def test_a_new_file_is_not_put_in_a_folder_that_another_cluster_deploys(world):
    world.connect(url=str(world.remote.path), manifests_path="prod-eu/apps")
    twin_of(world).upload()
    world.upload(Dump().with_app("shop", "basket", "web", nodes=(0, 1)))
    world.approve("shop/Deployment/basket", {"protection": "pdb"})

    reasons = [it.manual.reason for it in exported(world).manual]
    assert edited(world.remote, BRANCH) == []
    assert ["the cluster prod-us" in it for it in reasons] == [True, True]


@pytest.mark.parametrize("clusters", [["eu"], ["eu", "us"]])
def test_a_folder_of_new_files_is_the_clusters_own_unless_it_is_deployed_twice(world, clusters):
    application = (
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: alerts}\n"
        "spec: {source: {path: monitoring}}\n"
    )
    world.remote.commit({f"argo/{it}.yaml": application for it in clusters})
    world.connect(url=str(world.remote.path), manifests_path="monitoring")
    world.approve("web", dumps.ONE)

    assert len(exported(world).manual) == len(clusters) - 1
    assert (ALERTS in edited(world.remote, BRANCH)) == (clusters == ["eu"])


def test_the_kustomization_of_the_folder_of_new_files_is_the_clusters_own(world):
    world.remote.commit({"monitoring/kustomization.yaml": "resources: []\n"})
    world.connect(url=str(world.remote.path), manifests_path="monitoring")
    world.approve("web", dumps.ONE)

    assert exported(world).manual == []
    assert edited(world.remote, BRANCH) == ["monitoring/kustomization.yaml", ALERTS, WEB]
