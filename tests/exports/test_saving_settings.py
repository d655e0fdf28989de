"""What saving a repository's settings tests, retries and changes."""

import pytest

from apps.exports.models import Watch
from apps.exports.selectors import watch_problem
from apps.exports.services import request_export
from apps.imports.from_git import request_import_from_git
from apps.jobs import services as jobs
from tests.exports.helpers import (
    BUILDS,
    edited,
    exported,
    on_one_forge,
    run_connection_test,
    sweep,
    withdraw,
)
from tests.programs import program
from tests.repositories.forge_servers import TOKEN
from tests.support import dumps
from tests.support.driver import BRANCH, run_job
from tests.support.git import git, key_pair

PAGE = "/clusters/prod-eu/settings/"


def save(world, forge, **changes):
    world.connect(**{"url": forge.clone_url, "forge": forge.forge, **changes})


def test_saving_tests_the_connection_and_pushes_nothing(world, forge):
    browser = world.browser("platform")
    form = {"environment": "production", "url": forge.clone_url, "forge": forge.forge}

    assert "Testing the connection" in browser.post(PAGE, form, follow=True).text
    assert run_connection_test(world).state == "succeeded"
    assert "Connected to " in browser.get(PAGE).text
    assert (world.remote.branches(), forge.pulls) == (["main"], {})

    browser.post(PAGE, form | {"token": "mistyped"})
    run_connection_test(world)
    assert "refused the credentials" in browser.get(PAGE).text
    [shown] = world.api("auditor").read("clusters/prod-eu/delivery/")["connections"]
    assert (shown["url"], shown["state"]) == (forge.clone_url, "failed")


@on_one_forge
def test_the_test_names_the_part_that_fails(world, forge):
    save(world, forge, branch="trunk")
    assert "no branch named trunk" in run_connection_test(world).error

    save(world, forge)
    forge.fail(403, body={"message": "Resource not accessible by personal access token"})
    assert "Git works, but pull requests do not" in run_connection_test(world).error


@on_one_forge
def test_a_new_token_ends_the_back_off_and_retries_what_failed(world, forge):
    web = world.approve("web", dumps.ONE)
    world.approve("builds", dumps.ONE)
    exported(world)
    forge.tokens = {"renewed"}
    withdraw(world, web)
    assert [job.state for job in sweep()] == ["failed"]
    assert world.export().job.state == "failed"
    run_job(request_import_from_git(actor=world.actors["platform"], cluster=world.cluster))

    save(world, forge, token="renewed")
    assert (watch_problem(world.cluster), Watch.objects.get().failures) == ("", 0)
    sweep(due=False)
    assert edited(world.remote, BRANCH) == [BUILDS]
    again = run_job(world.cluster.exports.first())
    assert (again.preview, again.job.state) == (True, "succeeded")
    assert run_job(world.cluster.imports.first()).job.state == "succeeded"


@on_one_forge
def test_an_export_that_waits_out_a_rate_limit_goes_ahead(world, forge):
    world.approve("web", dumps.ONE)
    forge.fail(429, {"Retry-After": "3000"})
    export = request_export(actor=world.actors["platform"], cluster=world.cluster)
    jobs.run(export.job_id)

    save(world, forge, token=TOKEN)
    jobs.run(export.job_id)
    assert list(forge.pulls) == [1]


@pytest.mark.parametrize("prefix", ["", "values_repository-"])
def test_a_token_without_an_address_is_refused(bare_world, prefix):
    form = {"environment": "production", "branch": "main", "forge": "none"}
    browser = bare_world.browser("platform")

    refused = browser.post(PAGE, form | {f"{prefix}token": "hush-hush"})
    assert refused.status_code == 400
    assert "“Token” cannot be saved without the clone address." in refused.text
    assert browser.post(PAGE, form).status_code == 302


def test_clearing_the_address_still_disconnects(bare_world):
    bare_world.remote.branches()
    form = {"environment": "production", "url": "", "pools_path": "prod-eu/nodepools"}

    assert bare_world.browser("platform").post(PAGE, form).status_code == 302
    assert bare_world.cluster.repository is None


def test_a_new_signing_key_replaces_the_commit_and_a_repeat_does_not(world):
    program("ssh-keygen")
    url = str(world.remote.path)
    world.approve("web", dumps.ONE)
    unsigned = exported(world).commit
    private, public = key_pair()

    world.connect(url=url, signing_key=private, commit_email="bot@example.org")
    signed = exported(world).commit
    assert unsigned != signed == exported(world).commit
    assert b"BEGIN SSH SIGNATURE" in git(world.remote.path, "cat-file", "commit", signed)

    shown = world.browser("auditor").get(PAGE).text
    assert public in shown
    elsewhere = [world.api("platform").read("clusters/prod-eu/"), vars(world.cluster.repository)]
    assert private.splitlines()[2] not in f"{shown} {elsewhere}"

    world.connect(url=url, signing_key=key_pair()[0], commit_email="bot@example.org")
    assert exported(world).commit != signed
    world.connect(url=url, signing_key="")
    assert not world.cluster.repository.has_signing_key
