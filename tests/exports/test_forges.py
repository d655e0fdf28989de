"""Pull requests on GitHub and GitLab."""

import time
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.utils import timezone

from apps.audit.models import Event
from apps.exports.models import Watch
from apps.exports.services import request_export
from apps.jobs import services as jobs
from tests.exports.helpers import (
    BUILDS,
    edited,
    exported,
    notices,
    on_one_forge,
    states,
    sweep,
    withdraw,
)
from tests.repositories.forge_servers import TOKEN, GitLabServer
from tests.support import dumps
from tests.support.driver import BRANCH, run_job
from tests.support.speed.copies import copied


@pytest.fixture
@copied
def web(world, connected):
    return world.approve("web", dumps.ONE)


def test_one_pull_request_is_opened_updated_and_followed_to_merged(world, web, forge):
    forge.add(BRANCH, "main", fork=True)
    export = exported(world)
    shown = world.api("auditor").read(f"exports/{export.pk}/")
    assert shown["pull_request"].startswith(forge.url)
    assert shown["pull_request"].endswith("/2")
    assert shown["pull_request_state"] == "open"
    assert "Signed by platform" in forge.pulls[2]["body"]
    assert shown["pull_request"] in world.browser("auditor").get(export.get_absolute_url()).text

    world.approve("builds", dumps.ONE)
    exported(world)
    assert list(forge.pulls) == [1, 2]
    assert "### Pool builds" in forge.pulls[2]["body"]

    forge.calls.clear()
    assert sweep(due=False) == sweep() == []
    assert [method for method, _ in forge.calls] == ["GET"]

    forge.merge(2)
    sweep()
    assert world.api("auditor").read(f"exports/{export.pk}/")["pull_request_state"] == "merged"
    assert world.reread(web).delivery == "merged"


def test_a_closed_pull_request_loses_its_branch_and_the_next_export_opens_another(
    world, web, forge
):
    exported(world)
    forge.pulls[1]["state"] = "closed"

    sweep()
    assert (world.remote.branches(), world.reread(web).delivery) == (["main"], "not-exported")
    assert exported(world).pushed[0].number == 2


def test_a_withdrawal_is_said_on_the_pull_request_and_the_last_one_closes_it(world, web, forge):
    builds = world.approve("builds", dumps.ONE)
    exported(world)
    pull = forge.pulls[1]

    withdraw(world, web)
    sweep(due=False)
    [comment] = pull["comments"]
    assert "Revision 1 for the pool web was withdrawn." in comment
    assert "Stage 2, web: Set the repair budget to 1." in comment
    assert "### Pool web" not in pull["body"]

    withdraw(world, builds)
    sweep(due=False)
    assert (pull["state"], world.remote.branches()) == ("closed", ["main"])
    assert "the pool builds was withdrawn" in pull["comments"][1]


def test_a_pull_request_whose_answer_was_lost_is_adopted(world, web, forge, monkeypatch):
    add = forge.add

    def created_but_unanswered(*arguments):
        add(*arguments)
        raise ConnectionAbortedError

    monkeypatch.setattr(forge, "add", created_but_unanswered)

    export = exported(world)
    assert (export.job.attempts, list(forge.pulls), export.pushed[0].number) == (2, [1], 1)


def test_bad_credentials_fail_at_once_and_are_shown_nowhere(world, web, forge, caplog):
    forge.tokens.clear()
    git = world.export().job
    forge.tokens.add(TOKEN)
    forge.fail(401, body={"message": f"Bad credentials: {TOKEN}"})
    api = world.export().job

    assert (git.attempts, api.attempts, world.remote.branches()) == (1, 1, ["main"])
    assert "refused the credentials" in git.error
    assert "refused the credentials" in api.error
    page = world.browser("platform").get("/clusters/prod-eu/settings/").text
    shown = [git.error, api.error, caplog.text, page, str([*Event.objects.values()])]
    assert TOKEN not in " ".join([*shown, str(world.api("platform").read("clusters/prod-eu/"))])


def test_a_rate_limit_is_waited_out(world, web, forge):
    if forge.forge == "github":
        reset = str(int(time.time()) + 600)
        forge.fail(403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset})
    else:
        forge.fail(429, {"Retry-After": "600"})
    export = request_export(actor=world.actors["platform"], cluster=world.cluster)

    jobs.run(export.job_id)
    export.job.refresh_from_db()
    assert "rate limit" in export.job.step
    assert export.job.not_before > timezone.now() + timedelta(minutes=9)
    assert run_job(export).pushed[0].number == 1


@on_one_forge
def test_retries_are_bounded_and_the_sweep_finishes_what_was_pushed(world, web, forge):
    forge.fail(502, method="POST", times=4)

    export = world.export()
    assert "not working just now (HTTP 502). Gave up after 4 tries." in export.job.error
    assert "Pushed before it failed" in world.browser("auditor").get(export.get_absolute_url()).text

    sweep()
    assert (list(forge.pulls), world.reread(web).delivery) == ([1], "exported")


@on_one_forge
def test_a_change_is_taken_out_while_the_api_is_down_and_said_later(world, web, forge):
    world.approve("builds", dumps.ONE)
    exported(world)
    withdraw(world, web)
    forge.fail(429, {"Retry-After": "1800"})

    sweep(due=False)
    assert (edited(world.remote, BRANCH), forge.pulls[1]["comments"]) == ([BUILDS], [])
    assert Watch.objects.get().look_at > timezone.now() + timedelta(minutes=29)
    assert "rate limit" in world.api("auditor").read("clusters/prod-eu/delivery/")["problem"]

    world.browser("platform").post("/clusters/prod-eu/exports/look/")
    sweep(due=False)
    assert "was withdrawn" in forge.pulls[1]["comments"][0]


@pytest.mark.parametrize("forge", [GitLabServer], indirect=True)
def test_gitlab_is_given_over_a_minute_to_notice_the_branch(world, web, forge):
    forge.branch_unseen_for = 3
    export = request_export(actor=world.actors["platform"], cluster=world.cluster)
    started = timezone.now()

    jobs.run(export.job_id)
    export.job.refresh_from_db()
    assert "has not yet noticed the branch" in export.job.step
    assert 3 * (export.job.not_before - started) > timedelta(minutes=1)
    assert run_job(export).pushed[0].number == 1


@on_one_forge
def test_another_base_branch_closes_the_pull_request_to_the_old_one(world, web, forge):
    exported(world)
    (world.remote.path / "refs/heads/release").write_text(world.remote.head("main"))
    world.connect(url=forge.clone_url, forge=forge.forge, branch="release")

    exported(world)
    assert [(it["base"], it["state"]) for it in forge.pulls.values()] == [
        ("main", "closed"),
        ("release", "open"),
    ]
    assert states(world) == ["closed", "open"]


@on_one_forge
def test_a_github_app_works_with_a_token_for_this_repository_alone(world, web, forge):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    forge.tokens.clear()
    world.connect(
        url=forge.clone_url, forge="github", token="", app_id="Iv23", app_key=pem.decode()
    )
    assert "Install the App on acme/gitops" in world.export().job.error

    forge.app = ("Iv23", key.public_key())
    assert exported(world).pushed[0].number == 1
    assert len(forge.tokens) == 1
    assert forge.granted == {
        "repositories": ["gitops"],
        "permissions": {"contents": "write", "pull_requests": "write"},
    }


@on_one_forge
def test_a_merge_that_a_rebuild_came_too_late_for_is_reported(world, web, forge):
    world.approve("builds", dumps.ONE)
    exported(world)
    withdraw(world, web)
    forge.merge(1)
    forge.fail(502)

    sweep()
    sweep()
    assert states(world) == ["merged"]
    assert "merged with a change that has lost its approval" in notices("pull-request")[-1]
