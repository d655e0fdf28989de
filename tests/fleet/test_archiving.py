"""Archiving a cluster, restoring it, and the names that a new one may have."""

from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.utils import timezone

from apps.common.errors import Conflict, Refused
from apps.dashboard.archiving import archive_cluster, restore_cluster
from apps.exports.branches import polling
from apps.exports.models import PullRequest, Watch
from apps.exports.services import request_export
from apps.fleet.models import Cluster
from apps.fleet.selectors import has_soaked
from apps.fleet.services.clusters import create_cluster
from apps.imports.live.connections import connect, pushing_with
from apps.imports.services import request_import
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.notifications.models import Notice
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from apps.reviews.services.reassessment import expire_due
from apps.reviews.services.reminders import send_reminders
from tests.support import dumps
from tests.support.driver import run_job
from tests.support.forms import OpenForm


def archive(world, cluster=None):
    return archive_cluster(actor=world.actors["platform"], cluster=cluster or world.cluster)


def restore(world, cluster=None):
    return restore_cluster(actor=world.actors["platform"], cluster=cluster or world.cluster)


def add(world, name):
    return create_cluster(actor=world.actors["platform"], name=name, environment="non-production")


def run_reassessments():
    for job in Job.objects.filter(kind="reassess", state=Job.State.QUEUED):
        jobs.run(job.pk)
    assert set(Job.objects.filter(kind="reassess").values_list("state")) == {("succeeded",)}


def test_the_pages_archive_list_and_restore_a_cluster(world):
    browser, link = world.browser("platform"), 'href="/clusters/prod-eu/"'
    OpenForm(browser, "/clusters/prod-eu/archive/", having="reason").send(reason="A mistake.")

    assert world.events("cluster.archived")[0].reason == "A mistake."
    assert link not in browser.get("/clusters/").text
    assert link in browser.get("/clusters/?progress=archived").text
    assert "prod-eu was archived" in browser.get("/clusters/prod-eu/pools/web/").text

    OpenForm(browser, "/clusters/prod-eu/", action="/clusters/prod-eu/restore/").send()
    assert link in browser.get("/clusters/").text
    assert len(world.events("cluster.restored")) == 1


def test_the_api_archives_lists_and_restores_a_cluster(bare_world):
    api = bare_world.api("platform")
    first, again = (api.send("clusters/prod-eu/archive/").json() for _ in range(2))

    assert first["archived_at"] == again["archived_at"] is not None
    assert len(bare_world.events("cluster.archived")) == 1
    assert (api.read("clusters/")["count"], api.read("clusters/", archived="true")["count"]) == (
        0,
        1,
    )
    assert api.get("/api/v1/clusters/?archived=perhaps").status_code == 400
    assert api.send("clusters/prod-eu/exports/").json()["code"] == "archived"
    assert api.send("clusters/prod-eu/restore/").json()["archived_at"] is None
    assert api.read("clusters/")["count"] == 1


def test_it_leaves_every_inbox_and_comes_back(world):
    world.approve("builds", dumps.ONE, review_by=today() + timedelta(days=5))
    world.propose("web", dumps.ONE)
    world.propose(dumps.MAILER, {"protection": "add-replica"})
    people = [world.browser(name) for name in ("platform", "capacity", "storefront")]
    pages = [(it, "/") for it in people] + [(people[0], "/sign/")]

    archive(world)
    assert [path for browser, path in pages if "prod-eu" in browser.get(path).text] == []
    restore(world)
    assert all("prod-eu" in browser.get(path).text for browser, path in pages)


def test_nobody_is_reminded_and_nothing_expires_until_it_is_restored(world):
    lapsed = world.approve("builds", dumps.ONE)
    world.approve("", dumps.REPAIR_ON, review_by=today() + timedelta(days=5))
    world.propose("web", dumps.ONE)
    archive(world)
    Decision.objects.update(proposed_at=timezone.now() - timedelta(days=10))
    Decision.objects.filter(pk=lapsed.pk).update(review_by=today() - timedelta(days=1))
    Notice.objects.all().delete()

    send_reminders()
    expire_due()

    assert (Notice.objects.count(), world.reread(lapsed).state) == (0, "approved")
    restore(world)
    assert world.reread(lapsed).state == "expired"


def test_it_leaves_the_metrics(world, settings, client):
    settings.METRICS_TOKEN = "a-token-for-prometheus"
    archive(world)
    page = client.get("/metrics", headers={"Authorization": "Bearer a-token-for-prometheus"}).text
    assert "poolwarden_clusters 0" in page
    assert "prod-eu" not in page


def test_its_push_token_stops_and_a_waiting_import_is_not_used(bare_world):
    actor, cluster = bare_world.actors["platform"], bare_world.cluster
    token = connect(actor=actor, cluster=cluster, kind="push").push_token
    file = ContentFile(dumps.Dump().content(), name="dump.json")
    waiting = request_import(actor=actor, cluster=cluster, file=file)

    archive(bare_world)

    assert pushing_with(token, cluster_name="prod-eu") is None
    assert "is archived" in run_job(waiting).job.error
    assert bare_world.cluster.snapshot_digest == ""


def test_exports_must_end_first_and_then_git_is_left_alone(world, connected):
    world.approve("web", dumps.ONE)
    export = request_export(actor=world.actors["platform"], cluster=world.cluster)
    with pytest.raises(Conflict, match="has not ended"):
        archive(world)
    run_job(export)
    with pytest.raises(Conflict, match="Merge or close it first"):
        archive(world)

    PullRequest.objects.update(state=PullRequest.State.CLOSED)
    archive(world)
    due = timezone.now()
    Watch.objects.update(look_at=due)
    polling.reconcile()
    assert Watch.objects.get().look_at == due


def test_its_reservation_counts_as_shared_only_while_it_is_not_archived(world):
    twin = add(world, "twin")
    world.upload(cluster=twin)
    archive(world, twin)
    run_reassessments()
    decision = world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)

    restore(world, twin)
    run_reassessments()
    assert world.reread(decision).state == "stale"


def test_its_trial_of_repair_no_longer_counts(bare_world):
    trial, now = add(bare_world, "trial"), timezone.now()
    Cluster.objects.filter(pk=trial.pk).update(
        read_at=now, repair_live_since=now - timedelta(days=8)
    )
    assert has_soaked()
    archive(bare_world, trial)
    assert not has_soaked()


def test_a_new_name_must_differ_by_more_than_case(bare_world):
    with pytest.raises(Refused, match=r"named prod-eu\. Names must differ by more than"):
        add(bare_world, "Prod-EU")
    archive(bare_world)
    with pytest.raises(Refused, match=r"named prod-eu\. It is archived"):
        add(bare_world, "prod-eu")


def test_stored_names_that_clash_still_open_and_change(bare_world):
    Cluster.objects.create(name="PROD-EU", environment="production")
    form = OpenForm(bare_world.browser("platform"), "/clusters/PROD-EU/settings/", having="url")
    assert form.send(environment="non-production").status_code == 302
    assert Cluster.objects.get(environment="non-production").name == "PROD-EU"


def test_its_decisions_offer_nothing_to_do(world):
    page = world.propose("web", dumps.ONE).get_absolute_url()
    browser, offers = world.browser("platform"), ('name="verdict"', 'name="action"', "propose/")
    assert all(it in browser.get(page).text for it in offers)
    archive(world)
    text = browser.get(page).text
    assert [it for it in (*offers, "You have signed") if it in text] == []
    assert "propose/" not in browser.get("/clusters/prod-eu/pools/web/").text
