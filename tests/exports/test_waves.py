"""One pull request for the clusters of a wave."""

import copy
import io
import zipfile

import pytest
from django.utils import timezone

from apps.exports import services, views
from apps.exports.branches import publishing
from apps.exports.models import Export, PullRequest, Watch
from apps.exports.selectors import open_pull_requests
from apps.fleet.waves.services import WaveSettings, set_waves
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.notifications.models import Notice
from portal.demo.fleet import GITOPS
from tests.exports.helpers import WEB, edited, exported, notices, on_one_forge, sweep, withdraw
from tests.repositories.forge_servers import TOKEN
from tests.support import dumps
from tests.support.driver import BRANCH, World, run_job
from tests.support.dumps import Dump
from tests.support.git import git
from tests.support.speed.copies import copied

WAVE = "poolwarden/waves/production"
US_WEB = WEB.replace("prod-eu", "prod-us")


class Sibling(World):
    @property
    def cluster(self):
        return self.named(self.name)


def sibling_of(world, name, **repository):
    """Another cluster, with a folder of its own in the same repository."""
    pools = (GITOPS / "prod-eu/nodepools").iterdir()
    world.remote.commit({f"{name}/nodepools/{it.name}": it.read_text() for it in pools})
    world.add_cluster(name)
    sibling = copy.copy(world)
    sibling.__class__, sibling.name = Sibling, name
    paths = {"pools_path": f"{name}/nodepools", "values_path": "", "workloads_path": ""}
    sibling.connect(**({"url": str(world.remote.path)} | paths | repository))
    return sibling


def request_wave(world, **options):
    return services.request_export(actor=world.actors["platform"], wave="production", **options)


def export_wave(world, **options):
    export = run_job(request_wave(world, **options))
    assert export.job.state == "succeeded", export.job.error
    sweep(due=False)
    return export


@pytest.fixture
@copied
def us(world):
    """Both clusters have approved a budget for web."""
    us = sibling_of(world, "prod-us")
    world.web, us.web = (it.approve("web", dumps.ONE) for it in (world, us))
    return us


def test_a_wave_says_once_what_to_set_for_alert_rules(world, us):
    export = export_wave(world)
    [said] = export.left_out
    assert said.startswith("prod-eu and prod-us: The alert rules were left out")
    assert "`manifests_path`" in said
    assert export.pushed[0].contents.description.count("manifests_path") == 1


def test_a_diff_folds_the_files_that_are_written_whole(world):
    world.connect(url=str(world.remote.path), manifests_path="prod-eu/extra")
    world.approve("web", dumps.ONE)
    page = world.browser("auditor").get(export_wave(world, preview=True).get_absolute_url())
    assert {it.path: it.is_generated for it in page.context["files"] if not it.is_record} == {
        "prod-eu/extra/node-repair-alerts-prod-eu.yaml": True,
        WEB: False,
    }


def test_a_long_diff_has_pages_and_a_list_counts_its_changes(world, us, monkeypatch):
    monkeypatch.setattr(views, "FILES_ON_A_PAGE", 1)
    browser, export = world.browser("auditor"), export_wave(world, preview=True)
    first, second = (browser.get(f"{export.get_absolute_url()}?page={it}").text for it in (1, 2))
    assert [WEB in first, US_WEB in first, WEB in second, US_WEB in second] == [1, 0, 0, 1]

    counts = f"{len(export.included)} changed, {len(export.waiting)} waiting"
    assert counts in browser.get(export.list_url).text
    Export.objects.update(stored_counts=None)  # As an earlier release left it.
    assert counts in browser.get(export.list_url).text


def test_one_branch_holds_each_ready_cluster_and_names_the_rest(world, us):
    sibling_of(world, "prod-ap")
    world.add_cluster("no-repository")
    browser, api = world.browser("platform"), world.api("platform")
    assert browser.post("/waves/production/exports/").status_code == 302
    preview = run_job(Export.objects.get())
    assert "In prod-eu and prod-us" in browser.get(preview.get_absolute_url()).text
    assert world.remote.branches() == ["main"]

    asked = api.send("waves/production/exports/", confirms=preview.pk).json()
    [pull] = run_job(Export.objects.get(pk=asked["id"])).pushed
    shown = api.read(f"exports/{asked['id']}/")
    assert edited(world.remote, WAVE) == [WEB, US_WEB]
    assert (shown["cluster"], shown["affects"]) == (None, ["prod-eu", "prod-us"])
    assert sorted(shown["clusters_left_out"]) == ["no-repository", "prod-ap"]
    unfolded = pull.contents.description.partition("<details>")[0]
    assert unfolded.startswith("**Affects 2 clusters:** prod-eu, prod-us.")
    assert "Set the repair budget to 1 (stage 2). In prod-eu and prod-us." in unfolded
    assert "**prod-ap**: " in unfolded
    bundle = zipfile.ZipFile(io.BytesIO(api.get(f"/api/v1/exports/{asked['id']}/bundle/").content))
    assert "clusters/prod-us/2-repair-budgets/changes.patch" in bundle.namelist()

    head = world.remote.head(WAVE)
    assert export_wave(world).commit == head
    world.remote.merge(WAVE)
    Watch.objects.update(look_at=timezone.now())
    assert len(sweep(due=False)) == 1
    assert [world.reread(it.web).delivery for it in (world, us)] == ["merged", "merged"]
    marked = world.remote.path.parent / "clone"
    git(world.folder, "clone", str(world.remote.path), str(marked))
    paths = (".poolwarden/prod-us/record.json", WEB)
    attributes = git(marked, "check-attr", "linguist-generated", *paths).decode().splitlines()
    assert [it.split()[-1] for it in attributes] == ["true", "unspecified"]


def test_a_cluster_that_loses_its_approval_or_moves_is_taken_out_alone(world, us):
    ap = sibling_of(world, "prod-ap")
    ap.approve("web", dumps.ONE)
    export = export_wave(world)
    world.approve("builds", dumps.ONE)

    withdraw(us, us.web)
    assert len(sweep(due=False)) == 1
    assert edited(world.remote, WAVE) == ["prod-ap/nodepools/web.yaml", WEB]
    assert open_pull_requests(us.cluster) == []
    rebuilt = world.api("auditor").read(f"exports/{export.pk}/")["rebuilt"]
    assert rebuilt["affects"] == ["prod-ap", "prod-eu"]
    assert {it["cluster"] for it in rebuilt["taken_out"]} == {"prod-us"}
    assert "in prod-us was withdrawn" in world.events("pull-request.rebuilt")[0].reason

    ap.configure(wave="non-production")
    sweep(due=False)
    assert edited(world.remote, WAVE) == [WEB]
    assert sweep(due=False) == []


def test_a_cluster_is_in_one_pull_request_at_most(world, us):
    export_wave(world)
    assert exported(world).affects == ["prod-eu"]
    assert [edited(world.remote, it) for it in (BRANCH, WAVE)] == [[WEB], [US_WEB]]

    again = export_wave(world)
    assert BRANCH in again.clusters_left_out["prod-eu"]
    assert [it.branch for it in open_pull_requests(world.cluster)] == [BRANCH]

    world.remote.merge(BRANCH)
    world.approve("builds", dumps.ONE)
    assert export_wave(world).affects == ["prod-eu", "prod-us"]
    assert [it.branch for it in open_pull_requests(world.cluster)] == [WAVE]


@on_one_forge
def test_a_persons_commit_is_kept_and_the_pull_request_is_held_back(world, forge):
    us = sibling_of(world, "prod-us", url=forge.clone_url, forge=forge.forge, token=TOKEN)
    web = [it.approve("web", dumps.ONE) for it in (world, us)]
    [pull] = export_wave(world).pushed
    assert {it.path for it in Notice.objects.filter(kind="exported")} == {pull.url}
    world.remote.commit({"notes.txt": "Mine."}, branch=WAVE)
    assert "cannot be taken out" in world.export().job.error

    withdraw(us, web[1])
    sweep(due=False)
    assert world.remote.read(WAVE, "notes.txt") == b"Mine."
    assert PullRequest.objects.get().drafted_by_poolwarden
    assert notices("pull-request") == [f"{str(pull).capitalize()} must not be merged"]


def test_a_new_pull_request_gets_its_reviewers_and_labels_once(world, forge):
    names = {"reviewers": ["@maintainer"], "labels": ["node repair"]}
    world.connect(url=forge.clone_url, forge=forge.forge, **names)
    for pool in ("web", "builds"):
        world.approve(pool, dumps.ONE)
        export_wave(world)
    [pull] = forge.pulls.values()
    assert (pull["reviewers"], pull["labels"]) == (["maintainer"], ["node repair"])


@on_one_forge
def test_a_reviewer_whom_the_forge_refuses_does_not_stop_the_export(world, forge):
    world.connect(url=forge.clone_url, forge=forge.forge, reviewers=["gone"], labels=["repair"])
    world.approve("web", dumps.ONE)
    [pull] = export_wave(world).pushed
    at_forge = forge.pulls[pull.number]
    assert at_forge["labels"] == ["repair"]
    [comment] = at_forge["comments"]
    assert "could not add all of the reviewers" in comment


def test_a_rebuild_that_dies_after_its_push_is_adopted(world, us, monkeypatch):
    export_wave(world)
    withdraw(us, us.web)
    with monkeypatch.context() as patch:
        patch.setattr(publishing.Branch, "take", lambda *_: 1 / 0)
        assert [it.state for it in sweep(due=False)] == ["failed"]
    head = world.remote.head(WAVE)

    sweep()
    [pull] = open_pull_requests(world.cluster)
    assert (pull.commit, [it.name for it in pull.clusters.all()]) == (head, ["prod-eu"])


def test_a_wave_and_its_clusters_take_turns(world, us):
    platform = world.actors["platform"]
    world.add_cluster("dev", environment="non-production")
    wave = request_wave(world)
    inside, outside = (
        services.request_export(actor=platform, cluster=world.named(it))
        for it in ("prod-us", "dev")
    )
    running = jobs.claim(wave.job_id)
    assert (jobs.claim(inside.job_id), bool(jobs.claim(outside.job_id))) == (None, True)
    assert Job.objects.get(pk=inside.job_id).attempts == 0

    services.run_export(running)
    assert run_job(inside).job.state == "succeeded"


def test_a_wave_exports_by_itself_once_the_wave_before_it_is_live(world, us):
    waves = [WaveSettings("first"), WaveSettings("production", auto_export=True)]
    set_waves(actor=world.actors["platform"], waves=waves)
    world.configure(wave="first")
    sweep()
    assert not Export.objects.exists()

    for pool in ("builds", "search", "vision-gpu"):
        world.approve(pool, dumps.ONE if pool == "builds" else dumps.WAIT)
    world.remote.merge(exported(world).branch)
    sweep()
    assert not Export.objects.filter(wave="production").exists()

    files = world.remote.files("main")
    world.upload(Dump().with_applied({it: files[it] for it in files if it.startswith("prod-eu/")}))
    sweep()
    export = run_job(Export.objects.get(wave="production"))
    assert (export.requested_by, edited(world.remote, WAVE)) == ("(poolwarden)", [US_WEB])

    git(world.remote.path, "branch", "-D", WAVE)
    sweep()
    sweep()
    assert (open_pull_requests(us.cluster), Export.objects.filter(wave="production").count()) == (
        [],
        1,
    )


def test_a_wave_with_nothing_to_export_is_refused(bare_world):
    api = bare_world.api("platform")
    names = ("production", "non-production", "other")
    assert [api.send(f"waves/{it}/exports/").status_code for it in names] == [409, 409, 404]


def test_a_wave_whose_clusters_are_all_left_out_says_so(world):
    export = export_wave(world)
    assert "It has no repository" in world.browser("auditor").get(export.get_absolute_url()).text
    assert (export.affects, export.pushed) == ([], [])
