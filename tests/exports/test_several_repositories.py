import io
import json
import zipfile

import pytest
import yaml

from apps.repositories.services import RepositorySettings
from portal.demo.fleet import GITOPS
from tests.exports.helpers import (
    RECORD,
    VALUES,
    edited,
    exported,
    gates_on,
    sweep,
    withdraw,
)
from tests.support import dumps
from tests.support.driver import BRANCH
from tests.support.git import Remote, git

MAILER = "prod-eu/apps/receipt-mailer.yaml"


@pytest.fixture
def charts(world):
    """A second repository, which holds Karpenter's values."""
    world.remote.branches()
    remote = Remote(GITOPS, world.folder / "charts.git")
    world.configure(values_repository=RepositorySettings(str(remote.path), values_path=VALUES))
    return remote


def test_a_gate_waits_until_the_budgets_in_another_repository_are_merged(
    world, charts, all_approved
):
    search = all_approved["search"]

    first = exported(world)
    assert (charts.branches(), gates_on(world.remote, BRANCH)) == (["main"], [])
    waits = {it.subject: it.waits_for for it in first.waiting}
    assert waits["nodeRepair"] == waits["terminateFirstRepair"]
    assert "gitops must be merged first" in waits["nodeRepair"][0]
    record = json.loads(world.remote.read(BRANCH, RECORD))
    assert {"nodeRepair", "terminateFirstRepair"} <= {*record["exported"]["withheld_gates"]}
    bundle = zipfile.ZipFile(io.BytesIO(first.bundle))
    patch = bundle.read("3-enable-repair/values-repository/changes.patch")
    assert patch.startswith(f"diff --git a/{VALUES} ".encode())
    assert "3-enable-repair/changes.patch" not in bundle.namelist()

    world.remote.merge(BRANCH)
    sweep()
    assert charts.branches() == ["main"]
    exported(world)
    assert gates_on(charts, BRANCH) == ["nodeRepair", "terminateFirstRepair"]
    assert RECORD in charts.changed(BRANCH)
    assert edited(world.remote, BRANCH) == []

    withdraw(world, search, by="storefront")
    sweep(due=False)
    assert (charts.branches(), edited(world.remote, BRANCH)) == (["main"], [])


def test_a_gate_is_taken_out_when_the_budgets_that_it_rests_on_are_reverted(
    world, charts, all_approved
):
    exported(world)
    before = world.remote.head("main")
    world.remote.merge(BRANCH)
    exported(world)
    assert gates_on(charts, BRANCH)

    git(world.remote.path, "update-ref", "refs/heads/main", before)
    sweep()
    assert charts.branches() == ["main"]


def test_closing_a_gate_waits_for_nothing(world, charts):
    text = charts.read("main", VALUES).decode()
    charts.commit({VALUES: text.replace("nodeRepair: false", "terminateFirstRepair: true")})
    world.approve("web", dumps.ONE)

    export = exported(world)
    assert gates_on(charts, BRANCH) == []
    assert len(export.pushed) == 2
    assert "More of this export is in" in export.pushed[0].contents.description
    page = world.browser("auditor").get(export.get_absolute_url()).text
    assert "charts (main) · +1" in " ".join(page.split())


def test_values_and_workloads_in_one_other_repository_share_a_branch(world, charts):
    there = RepositorySettings(str(charts.path), workloads_path="prod-eu/apps")
    world.configure(workloads_repository=there)
    mailer = world.approve(dumps.MAILER, {"protection": "add-replica"})

    exported(world)
    assert (edited(charts, BRANCH), edited(world.remote, BRANCH)) == ([MAILER], [])
    assert yaml.safe_load(charts.read(BRANCH, MAILER))["spec"]["replicas"] == 2

    world.remote.merge(BRANCH)
    sweep()
    assert world.reread(mailer).delivery == "exported"
    charts.merge(BRANCH)
    sweep()
    assert world.reread(mailer).delivery == "merged"


def test_two_base_branches_of_one_repository_get_a_branch_each(world):
    git(world.remote.path, "branch", "apps", "main")
    there = RepositorySettings(str(world.remote.path), "apps", workloads_path="prod-eu/apps")
    world.configure(workloads_repository=there)
    world.approve(dumps.MAILER, {"protection": "add-replica"})

    assert [it.branch for it in exported(world).pushed] == [BRANCH, f"{BRANCH}+workloads"]


def test_nothing_is_pushed_when_one_of_the_repositories_cannot_take_it(world, charts):
    git(charts.path, "branch", BRANCH, "main")
    charts.commit({"notes.txt": "Mine."}, BRANCH)
    world.approve("web", dumps.ONE)

    assert "did not make" in world.export().job.error
    assert world.remote.branches() == ["main"]
