"""Against a real Gitea, over HTTP and SSH, and a real API server."""

import os
import subprocess

import pytest
import yaml

from portal.demo.fleet import GITOPS
from tests.exports.helpers import (
    BUILDS,
    WEB,
    edited,
    exported,
    gates_on,
    run_connection_test,
    states,
    sweep,
    withdraw,
)
from tests.programs import program
from tests.support import dumps
from tests.support.driver import BRANCH
from tests.support.dumps import Dump
from tests.support.git import git, key_pair
from tests.support.gitea import EMAIL, gitea  # noqa: F401
from tests.support.kube import Rejected, kube  # noqa: F401
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def token(gitea):  # noqa: F811
    """With no more scopes than the documentation asks for."""
    return gitea.scoped_token("write:repository", "write:issue")


@pytest.fixture
def hosted(gitea, token, world, loopback, tmp_path):  # noqa: F811
    hosted = gitea.host(GITOPS, tmp_path)
    world.connect(url=hosted.url, forge="gitea", token=token, manifests_path="prod-eu/extra")
    return hosted


def pools_in(remote):
    files = remote.files("main")
    return [yaml.safe_load(files[it]) for it in files if it.startswith("prod-eu/nodepools/")]


def test_labels_reach_the_pull_request_and_unknown_names_are_reported(world, hosted):
    hosted.server.call("POST", f"{hosted.api}/labels", name="node repair", color="#00aabb")
    world.connect(url=hosted.url, forge="gitea", reviewers=["gone"], labels=["node repair", "typo"])
    world.approve("web", dumps.ONE)

    number = exported(world).pushed[0].number
    assert [it["name"] for it in hosted.pull(number)["labels"]] == ["node repair"]
    [comment] = hosted.comments(number)
    assert "no label named typo" in comment
    assert "could not add all of the reviewers" in comment


def test_each_merged_stage_is_accepted_under_strict_validation(world, hosted, kube):  # noqa: F811
    world.upload(Dump().with_karpenter("1.14.1").without("CustomResourceDefinition"))
    web = world.approve_everything()["web"]
    first = exported(world).pushed[0]
    assert first.url == hosted.pull(first.number)["html_url"]
    hosted.merge(first.number, "squash")
    sweep()

    stored = {it["metadata"]["name"]: it for it in kube.apply(pools_in(hosted.now))}
    freeze = stored["web"]["spec"]["disruption"]["budgets"][0]
    assert freeze["reasons"] == ["Underutilized", "Empty", "Drifted"]
    assert (states(world), world.reread(web).delivery) == (["merged"], "partly-exported")

    world.upload(Dump().with_applied(hosted.now.files("main")))
    hosted.merge(exported(world).pushed[0].number, "merge", delete_branch=True)
    sweep()

    pools = pools_in(hosted.now)
    with pytest.raises(Rejected, match="Unhealthy"):
        kube.apply(pools, dry_run=True)
    kube.accept_unhealthy()
    for pool in kube.apply(pools):
        assert {"nodes": "1", "reasons": ["Unhealthy"]} in pool["spec"]["disruption"]["budgets"]
    assert len(pools) == 4
    assert gates_on(hosted.now, "main") == ["nodeRepair", "terminateFirstRepair"]
    assert (states(world), world.reread(web).delivery) == (["merged", "merged"], "merged")
    assert exported(world).branch == ""


def test_a_pull_request_is_adopted_from_a_later_page_mended_and_closed(world, hosted):
    web, builds = (world.approve(pool, dumps.ONE) for pool in ("web", "builds"))
    pull = exported(world).pushed[0]
    for name in ("one", "two"):
        git(hosted.now.path, "branch", name, BRANCH)
        hosted.push(name)
        hosted.server.call("POST", f"{hosted.api}/pulls", head=name, base="main", title=name)
    world.cluster.pull_requests.update(number=None, url="")
    assert exported(world).pushed[0].number == pull.number

    withdraw(world, web)
    sweep(due=False)
    assert WEB not in edited(hosted.now, BRANCH)
    assert BUILDS in edited(hosted.now, BRANCH)
    assert "the pool web was withdrawn" in hosted.comments(pull.number)[0]
    assert "### Pool web" not in hosted.pull(pull.number)["body"]

    hosted.server.call("PATCH", f"{hosted.api}/pulls/{pull.number}", state="closed")
    sweep()
    assert (states(world), world.reread(builds).delivery) == (["closed"], "not-exported")
    assert hosted.pull(exported(world).pushed[0].number)["state"] == "open"


def test_a_protected_branch_and_a_read_only_token_are_told_apart(world, hosted):
    world.approve("web", dumps.ONE)
    hosted.server.call("POST", f"{hosted.api}/branch_protections", rule_name="poolwarden/*")
    assert "Let Poolwarden force-push" in world.export().job.error

    reader = hosted.server.scoped_token("read:repository")
    world.connect(url=hosted.url, forge="gitea", token=reader)
    assert "refused the credentials" in world.export().job.error
    assert "can be read, but not pushed to" in run_connection_test(world).error


def test_a_pull_request_that_cannot_be_mended_is_blocked_and_an_updated_one_is_mended(
    world, hosted
):
    web, builds = (world.approve(pool, dumps.ONE) for pool in ("web", "builds"))
    number = exported(world).pushed[0].number
    hosted.now.commit({"README.md": "Moved on."})
    hosted.push("main")
    wait_for(lambda: hosted.server.api.post(f"{hosted.api}/pulls/{number}/update").is_success)

    withdraw(world, web)
    sweep(due=False)
    assert {WEB, BUILDS} & {*edited(hosted.now, BRANCH)} == {BUILDS}
    assert not hosted.pull(number)["draft"]

    hosted.now.commit({"notes.txt": "Mine."}, BRANCH)
    hosted.push(BRANCH)
    withdraw(world, builds)
    sweep(due=False)
    assert (hosted.pull(number)["draft"], hosted.pull(number)["state"]) == (True, "open")
    merge = hosted.server.api.post(f"{hosted.api}/pulls/{number}/merge", json={"Do": "merge"})
    assert merge.status_code == 405


def test_a_repository_that_requires_signed_commits_takes_an_export(world, hosted, token):
    world.approve("web", dumps.ONE)
    rule = {"rule_name": "poolwarden/*", "require_signed_commits": True}
    pushes = {"enable_push": True, "enable_force_push": True}
    hosted.server.call("POST", f"{hosted.api}/branch_protections", **rule, **pushes)
    assert "takes only signed commits" in world.export().job.error

    private, public = key_pair()
    hosted.server.register_signing_key(public)
    signing = {"signing_key": private, "commit_email": EMAIL}
    world.connect(url=hosted.url, forge="gitea", token=token, **signing)
    commit = exported(world).commit
    shown = hosted.server.call("GET", f"{hosted.api}/git/commits/{commit}")
    assert shown["commit"]["verification"]["verified"]


def test_ssh_needs_the_deploy_key_and_the_pinned_host_key(world, hosted, monkeypatch):
    program("ssh")
    world.approve("web", dumps.ONE)
    (private, public), (stranger, strangers_public) = key_pair(), key_pair()
    hosted.server.call("POST", f"{hosted.api}/keys", title="bot", key=public, read_only=False)
    scan = [program("ssh-keyscan"), "-p", str(hosted.server.ssh_port), "127.0.0.1"]
    scanned = subprocess.run(scan, capture_output=True, text=True, check=True).stdout
    assert hosted.server.host_key.split()[1] in scanned
    monkeypatch.setitem(os.environ, "GIT_SSH_COMMAND", "false")

    def export(key, host_keys, token="", **more):
        world.connect(url=hosted.ssh_url, token=token, ssh_key=key, host_keys=host_keys, **more)
        return world.export()

    assert "not one of the pinned ones" in export(private, strangers_public).job.error
    assert "refused the deploy key" in export(stranger, scanned).job.error
    assert export(private, scanned).commit == hosted.now.head(BRANCH)

    api = {"forge": "gitea", "api_url": f"{hosted.server.url}/api/v1"}
    assert export(None, scanned, hosted.server.token, **api).pushed[0].number == 1
