"""A pull request that has lost its approval cannot be merged."""

import pytest

from apps.repositories import clone
from tests.exports.helpers import (
    BUILDS,
    WEB,
    edited,
    exported,
    notices,
    on_one_forge,
    squash,
    states,
    sweep,
    withdraw,
)
from tests.repositories.forge_servers import GitLabServer
from tests.support import dumps
from tests.support.driver import BRANCH
from tests.support.speed.copies import copied


@pytest.fixture
@copied
def web(world, connected):
    return world.approve("web", dumps.ONE)


def mark_as_draft(pull, forge):
    if forge.forge == "github":
        pull["draft"] = True
    else:
        pull["title"] = f"[Draft] {pull['title']}"


def test_one_that_cannot_be_mended_is_a_draft_however_often_it_is_marked_ready(world, web, forge):
    exported(world)
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    withdraw(world, web)
    pull = forge.pulls[1]

    sweep()
    assert (forge.can_merge(1), pull["state"]) == (False, "open")
    assert "Do not merge: " in pull["title"]
    assert sweep() == []

    pull.update(draft=False, title="Ready now")
    sweep()
    assert not forge.can_merge(1)
    [comment] = pull["comments"]
    assert comment.startswith("**Do not merge this as it is.**")


@pytest.mark.parametrize("drafted_by_person", [False, True])
def test_a_rebuild_lifts_only_poolwardens_own_draft(world, web, forge, drafted_by_person):
    world.approve("builds", dumps.ONE)
    exported(world)
    if drafted_by_person:
        mark_as_draft(forge.pulls[1], forge)
    world.remote.refuse_pushes("protected branch")
    withdraw(world, web)

    sweep()
    assert not forge.can_merge(1)

    world.remote.refuse_pushes(None)
    sweep()
    assert edited(world.remote, BRANCH) == [BUILDS]
    assert "Do not merge" not in forge.pulls[1]["title"]
    assert forge.can_merge(1) != drafted_by_person


@pytest.mark.parametrize("forge", [GitLabServer], indirect=True)
def test_another_export_keeps_a_persons_draft(world, web, forge):
    exported(world)
    title = forge.pulls[1]["title"] = f"Draft: {forge.pulls[1]['title']}"
    world.approve("builds", dumps.ONE)

    exported(world)
    assert "### Pool builds" in forge.pulls[1]["body"]
    assert forge.pulls[1]["title"] == title


@on_one_forge
def test_a_queued_one_leaves_the_queue_and_is_rebuilt(world, web, forge):
    world.approve("builds", dumps.ONE)
    exported(world)
    forge.enqueue(1)
    withdraw(world, web)

    sweep(due=False)
    assert (forge.pulls[1]["queued"], edited(world.remote, BRANCH)) == (False, [BUILDS])
    assert "out of the merge queue" in forge.pulls[1]["comments"][0]
    assert notices("pull-request") == []


@on_one_forge
def test_a_queued_one_that_is_still_approved_keeps_its_place(world, web, forge):
    exported(world)
    world.remote.commit({WEB: world.remote.read("main", WEB).decode().replace("5m", "6m")})
    forge.enqueue(1)

    assert [job.state for job in sweep()] == ["succeeded"]
    assert "is in a merge queue" in world.export().job.error
    assert forge.pulls[1]["queued"]


@on_one_forge
@pytest.mark.parametrize(("has_drafts", "state"), [(True, "open"), (False, "closed")])
def test_a_queued_one_that_cannot_be_mended_is_stopped(world, web, forge, has_drafts, state):
    forge.has_drafts = has_drafts
    exported(world)
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    forge.enqueue(1)
    withdraw(world, web)

    sweep(due=False)
    assert not forge.can_merge(1)
    sweep()
    assert states(world) == [state]
    assert world.remote.read(BRANCH, "notes.txt") == b"Mine."


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_a_branch_that_was_brought_up_to_date_is_still_rebuilt(world, web, how):
    world.approve("builds", dumps.ONE)
    exported(world)
    for text in ("Moved on.", "And again."):
        world.remote.commit({"README.md": text})
        world.remote.update_branch(BRANCH, how)
    updated = world.remote.head(BRANCH)

    assert exported(world).commit == updated
    assert not world.cluster.pull_requests.get().has_persons_commit
    assert len(world.events("pull-request.updated")) == 1

    withdraw(world, web)
    sweep(due=False)
    assert edited(world.remote, BRANCH) == [BUILDS]


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_an_update_that_changes_anything_else_is_a_persons_commit(world, web, how):
    exported(world)
    world.remote.commit({"README.md": "Moved on."})
    world.remote.update_branch(BRANCH, how, also={"notes.txt": "Mine."})

    assert "did not make" in world.export().job.error


def test_a_kept_branch_blocks_nothing_when_the_base_edits_its_files_again(world, web):
    exported(world)
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    squash(world.remote, BRANCH)
    world.remote.commit({"notes.txt": "Edited since."})
    world.approve("builds", dumps.ONE)

    exported(world)
    assert (edited(world.remote, BRANCH), states(world)) == ([BUILDS], ["merged", "open"])


def test_a_kept_branch_blocks_nothing_when_its_merge_is_out_of_sight(world, web, monkeypatch):
    exported(world)
    world.remote.commit({"notes.txt": "Mine."}, BRANCH)
    squash(world.remote, BRANCH)
    sweep()
    monkeypatch.setattr(clone, "HISTORY_DEPTH", 1)
    world.approve("builds", dumps.ONE)

    exported(world)
    assert edited(world.remote, BRANCH) == [BUILDS]


def test_a_commit_added_to_a_kept_branch_is_not_overwritten(world, web):
    exported(world)
    squash(world.remote, BRANCH)
    world.remote.commit({"notes.txt": "After the merge."}, BRANCH)
    world.approve("builds", dumps.ONE)

    assert "did not make" in world.export().job.error
