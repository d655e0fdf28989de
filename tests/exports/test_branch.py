"""Exporting to a remote with no forge."""

import io
import zipfile

import pytest

from apps.exports import services
from apps.exports.branches import publishing
from apps.exports.drafts.workspace import Workspace
from tests.exports.helpers import (
    BUILDS,
    RECORD,
    SIGNATURE,
    WEB,
    edited,
    exported,
    squash,
    states,
    sweep,
)
from tests.support import dumps
from tests.support.driver import BRANCH
from tests.support.git import git
from tests.support.speed.copies import copied


@pytest.fixture
@copied
def web(world, connected):
    return world.approve("web", dumps.ONE)


class Killed(BaseException):
    """Ends a job as a killed worker does, with nothing noted."""


def test_an_export_is_one_commit_with_a_plain_message_and_a_signed_record(world, web):
    export = exported(world)

    assert (export.branch, export.commit) == (BRANCH, world.remote.head(BRANCH))
    marker = ".poolwarden/prod-eu/.gitattributes"
    assert world.remote.changed(BRANCH) == [marker, SIGNATURE, RECORD, RECORD[:-4] + "md", WEB]
    assert world.remote.head(f"{BRANCH}~1") == world.remote.head("main")
    message = git(world.remote.path, "log", "-1", "--format=%B", BRANCH).decode()
    assert "- Stage 2, web: Set the repair budget to 1." in message
    assert not set(message) & set("#*\\")
    assert SIGNATURE in zipfile.ZipFile(io.BytesIO(export.bundle)).namelist()
    assert world.reread(web).delivery == "exported"
    shown = world.api("auditor").read(f"exports/{export.pk}/")
    assert (shown["pull_request"], shown["pull_requests"][0]["state"]) == (None, "open")


def test_a_repeat_changes_nothing_although_the_history_has_grown(world, web):
    first = exported(world)

    assert exported(world).commit == first.commit == world.remote.head(BRANCH)
    assert len(world.events("pull-request.pushed")) == 1


def test_the_signature_is_renewed_with_the_record_and_only_then(world, web):
    exported(world)
    signature = world.remote.read(BRANCH, SIGNATURE)
    world.remote.commit({"README.md": "Moved on."})
    exported(world)
    assert world.remote.head(f"{BRANCH}~1") == world.remote.head("main")
    assert world.remote.read(BRANCH, SIGNATURE) == signature

    world.approve("builds", dumps.ONE)
    exported(world)
    assert world.remote.read(BRANCH, SIGNATURE) != signature


def test_a_signature_missing_from_the_base_is_written_again(world, web):
    exported(world)
    world.remote.merge(BRANCH)
    world.remote.commit(lambda tree: (tree / SIGNATURE).unlink())

    assert exported(world).branch == BRANCH
    assert world.remote.changed(BRANCH) == [SIGNATURE]


def test_a_preview_pushes_nothing_and_its_push_is_the_same_diff(world, web):
    preview = exported(world, preview=True)
    assert world.remote.branches() == ["main"]
    assert world.reread(web).delivery == "not-exported"

    assert exported(world, confirms=preview).diff == preview.diff
    assert edited(world.remote, BRANCH) == [WEB]


def test_a_push_stops_when_it_is_no_longer_what_was_previewed(world, web):
    preview = exported(world, preview=True)
    world.approve("builds", dumps.ONE)

    assert "Preview it again" in world.export(confirms=preview).job.error
    assert world.remote.branches() == ["main"]


def test_a_persons_commit_is_never_overwritten(world, web):
    exported(world)
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    theirs = world.remote.head(BRANCH)
    world.approve("builds", dumps.ONE)

    assert "a commit that Poolwarden did not make" in world.export().job.error
    assert world.remote.head(BRANCH) == theirs

    squash(world.remote, BRANCH)
    exported(world)
    assert edited(world.remote, BRANCH) == [BUILDS]


def test_a_commit_that_arrives_during_the_export_is_not_overwritten(world, web, monkeypatch):
    exported(world)
    world.approve("builds", dumps.ONE)
    push = publishing.Branch.push

    def too_late(*arguments, **options):
        world.remote.commit({"notes.txt": "Mine."}, BRANCH)
        return push(*arguments, **options)

    monkeypatch.setattr(publishing.Branch, "push", too_late)

    assert "did not make" in world.export().job.error
    assert world.remote.read(BRANCH, "notes.txt") == b"Mine."


def test_a_branch_pushed_just_before_a_crash_is_adopted(world, web, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(publishing.Branch, "take", die)
        export = services.request_export(actor=world.actors["platform"], cluster=world.cluster)
        with pytest.raises(Killed):
            services.run_export(claimed(export.job))
    pushed = world.remote.head(BRANCH)
    type(export.job).objects.update(state="failed")

    sweep()
    assert world.reread(web).delivery == "exported"
    assert exported(world).commit == pushed
    assert states(world) == ["open"]


def claimed(job):
    job.state = "running"
    job.save()
    return job


def test_a_base_that_moves_during_the_export_is_read_again(world, web, monkeypatch):
    holding = Workspace.holding
    moved = world.remote.read("main", WEB).decode().replace("5m", "6m")

    def moving(workspace, role):
        monkeypatch.undo()
        world.remote.commit({WEB: moved})
        return holding(workspace, role)

    monkeypatch.setattr(Workspace, "holding", moving)

    assert exported(world).job.attempts == 2
    assert b"6m" in world.remote.read(BRANCH, WEB)


def test_an_export_with_nothing_approved_pushes_nothing(world, connected):
    assert exported(world).branch == ""
    assert (world.remote.branches(), states(world)) == (["main"], [])


def test_a_branch_with_nothing_left_is_removed(world, web):
    exported(world)
    world.remote.merge(BRANCH)

    assert exported(world).branch == ""
    assert (world.remote.branches(), states(world)) == (["main"], ["merged"])
    assert world.reread(web).delivery == "merged"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"branch": "trunk"}, "no branch named trunk"),
        ({"pools_path": "prod-us"}, "pools_path is prod-us"),
        ({"url": "/nowhere/gitops.git"}, "No repository was found"),
    ],
)
def test_wrong_settings_fail_at_once_and_say_what_is_wrong(world, web, change, said):
    world.connect(**{"url": str(world.remote.path), **change})

    job = world.export().job
    assert (job.state, job.attempts) == ("failed", 1)
    assert said in job.error


def test_a_protected_branch_is_named_as_the_cause(world, web):
    world.remote.refuse_pushes("protected branch")

    assert "Let Poolwarden force-push" in world.export().job.error
    sweep()
    assert (states(world), world.reread(web).delivery) == ([], "not-exported")


def test_a_linked_pool_is_not_followed_and_keeps_the_gates_off(world):
    def link(tree):
        (tree / WEB).rename(tree / "web.txt")
        (tree / WEB).symlink_to("../../web.txt")

    world.remote.commit(link)
    world.approve_everything()

    export = exported(world)
    assert [it.subject for it in export.manual] == ["web"]
    assert "symbolic link" in " ".join(wait for it in export.waiting for wait in it.waits_for)
    assert not {WEB, "web.txt", "prod-eu/karpenter/values.yaml"} & {*edited(world.remote, BRANCH)}


def test_the_record_is_not_written_through_a_link(world, web):
    world.remote.commit(lambda tree: (tree / ".poolwarden").symlink_to("prod-eu"))

    assert ".poolwarden is not a plain path" in world.export().job.error
    assert world.remote.branches() == ["main"]


def test_only_the_platform_role_exports(world, web):
    assert world.api("storefront").send("clusters/prod-eu/exports/").status_code == 403
    assert world.api("storefront").send("clusters/prod-eu/delivery/").status_code == 403
    assert len(world.events("export.refused")) == 2
