from datetime import timedelta

import pytest
from django.db import connection as database
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.audit.models import Event
from apps.fleet.models import Cluster, Snapshot
from apps.fleet.selectors import view_of
from apps.imports import tasks
from apps.imports.live import listing, syncs, transport
from apps.imports.models import Connection, Import
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.notifications.models import Notice
from apps.reviews.models import Decision
from tests.imports.connected import live, live_page, notices, on_schedule, read_now
from tests.imports.stand_in import event
from tests.support.driver import run_job
from tests.support.dumps import Dump


def counts():
    reads = Job.objects.filter(kind="sync")
    tables = (Event.objects, Notice.objects, Decision.objects, Snapshot.objects, Import.objects)
    return [rows.count() for rows in (*tables, reads)]


def test_the_size_of_a_page_changes_nothing(watched, server, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    assert read_now(watched).result["changed"] is False
    assert sum("/pods?" in path for path in server.requests) > 10


def test_a_read_gives_what_a_dump_gives(watched):
    read, dumped = view_of(watched.cluster).snapshot, Dump().snapshot()
    assert (read.nodes, read.gaps, read.workloads_known) == (dumped.nodes, (), True)
    assert [(it.key, it.pods, it.owner) for it in read.workloads] == [
        (it.key, it.pods, it.owner) for it in dumped.workloads
    ]


def test_routine_reads_leave_no_trace_but_their_time(watched):
    watched.approve_everything()
    on_schedule()
    before, cluster = counts(), watched.cluster
    with CaptureQueriesContext(database) as made:
        for _ in range(3):
            assert on_schedule().job.state == "succeeded"
    assert counts() == before
    writes = [it["sql"].split('"')[1] for it in made if it["sql"].startswith(("INSERT", "UPDATE"))]
    assert "fleet_cluster" in writes
    assert not {Snapshot._meta.db_table, Decision._meta.db_table} & set(writes)
    assert watched.cluster.snapshot_digest == cluster.snapshot_digest
    assert watched.cluster.read_at > cluster.read_at


def test_churn_and_events_make_nothing_stale_and_stay_out_of_the_history(watched, server):
    watched.approve_everything()
    watched.propose("vision-gpu", {"unhealthy_budget": "0"})
    on_schedule()
    before, digest = counts(), watched.cluster.snapshot_digest
    server.dump.items.append(event("NodePool", "web", "DisruptionBlocked", "No allowed"))
    on_schedule()
    assert watched.cluster.snapshot_digest == digest

    for item in server.dump.items:
        if item["metadata"]["name"] == "search-0":
            item["metadata"]["name"] = "search-77"
        if item.get("spec", {}).get("nodeName") == "search-0":
            item["spec"]["nodeName"] = "search-77"
    server.dump.items.remove(server.dump.find("Node", "web-8"))
    assert on_schedule().result["changed"]
    assert counts() == before
    server.dump.find("Node", "vision-gpu-1")["status"]["conditions"][0]["status"] = "False"
    on_schedule()
    on_schedule()
    assert counts() == [before[0] + 1, *before[1:]]
    assert len(watched.events("repair.opened")) == 1
    assert set(Decision.objects.values_list("state", flat=True)) == {"approved", "in-review"}


def test_a_routine_read_that_finds_a_pool_changed_is_kept(watched, server):
    server.dump.with_budgets("web", {"nodes": "3"})
    found = on_schedule()
    on_schedule()
    on_schedule()
    assert watched.events("import.succeeded")[-1].after["import"] == found.pk
    assert Import.objects.filter(pk=found.pk).exists()


def test_a_read_starts_only_when_due_and_never_beside_another(watched):
    tasks.sync_due()
    assert Import.objects.count() == 1
    for _ in range(2):
        Connection.objects.update(due_at=timezone.now())
        tasks.sync_due()
    assert Import.objects.count() == 2


def second_page_gone(query):
    return (410, {}, b"") if "continue" in query else None


@pytest.mark.parametrize(
    ("fault", "state", "words", "tries"),
    [
        (lambda query: (401, {}, b""), "unauthorized", "rejected the credentials (401)", 1),
        (lambda query: (403, {}, b""), "forbidden", "may not read pods (403)", 1),
        (second_page_gone, "interrupted", "list of pods expired", 3),
        (lambda query: (429, {"Retry-After": "0"}, b""), "throttled", "too busy to list pods", 3),
        (lambda query: (504, {}, b""), "timed-out", "too long over pods", 3),
        (lambda query: (503, {}, b"its words"), "unreachable", "failed to list pods (503)", 3),
        (lambda query: (404, {}, b""), "failed", "no list of pods", 1),
        (lambda query: (200, {}, b'{"kind": "PodList", "it'), "incomplete", "not a whole", 3),
        (lambda query: (200, {}, b"{}"), "incomplete", "not a whole", 3),
        (
            lambda query: (200, {"Content-Length": 99, "Connection": "close"}, b"{"),
            "unreachable",
            "broke while reading pods",
            3,
        ),
    ],
)
def test_each_fault_is_a_state_and_keeps_the_last_read(
    watched, server, monkeypatch, fault, state, words, tries
):
    monkeypatch.setattr(listing, "PAGE_SIZE", 20)
    before = watched.cluster
    server.dump.without_pool("builds")
    server.faults["pods"] = fault
    job = read_now(watched).job

    connection = live(watched)["connection"]
    assert (job.state, job.attempts, connection["state"]) == ("failed", tries, state)
    assert words in connection["problem"]
    assert "its words" not in job.error
    assert words in live_page(watched)
    after = watched.cluster
    assert (after.snapshot_digest, after.read_at) == (before.snapshot_digest, before.read_at)


def test_a_server_that_never_answers_times_out(watched, server, monkeypatch):
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0.05)
    server.faults["nodepools"] = lambda query: server.stopping.wait() and None
    assert read_now(watched).job.state == "failed"
    assert live(watched)["connection"]["state"] == "timed-out"


def test_a_read_has_a_deadline_even_if_every_answer_is_quick(watched, monkeypatch):
    monkeypatch.setattr(transport, "READ_SECONDS", 0)
    read_now(watched)
    assert live(watched)["connection"]["state"] == "timed-out"


@pytest.mark.parametrize(("status", "tries"), [(410, 2), (429, 1)])
def test_a_fault_that_passes_ends_in_a_whole_read(watched, server, monkeypatch, status, tries):
    monkeypatch.setattr(listing, "PAGE_SIZE", 20)
    once = iter([(status, {"Retry-After": "0"}, b"")])
    server.faults["pods"] = lambda query: next(once, None) if "continue" in query else None
    read = read_now(watched)
    assert (read.job.attempts, read.result["changed"]) == (tries, False)
    assert live(watched)["connection"]["state"] == "connected"


def test_a_long_retry_after_frees_the_worker(watched, server):
    server.fail("pods", 429, **{"Retry-After": "120"})
    read = syncs.request_sync(actor=watched.actors["platform"], cluster=watched.cluster)
    jobs.run(read.job_id)
    assert Job.objects.get(pk=read.job_id).not_before > timezone.now() + timedelta(seconds=100)
    assert live(watched)["connection"]["state"] == "throttled"


def test_lists_that_disagree_never_replace_a_whole_read(watched, server):
    server.dump.without("Pod")
    assert "no Pods" in read_now(watched).job.error
    assert live(watched)["connection"]["state"] == "incomplete"
    assert view_of(watched.cluster).snapshot.workloads_known


def test_another_cloud_has_no_ec2_node_classes(watched, server):
    server.fail("ec2nodeclasses", 404)
    assert read_now(watched).job.state == "succeeded"


def test_events_that_cannot_be_read_are_unknown_and_stop_nothing(watched, server):
    assert live(watched)["events_known"]
    server.fail("events", 403)
    assert read_now(watched).job.state == "succeeded"
    assert not live(watched)["events_known"]


def test_an_outage_is_told_once_and_so_is_the_next(watched, server):
    for outage in (1, 2):
        server.fail("nodepools", 401)
        on_schedule()
        on_schedule()
        assert len(notices("sync-failing")) == outage - 1
        on_schedule()
        told = counts()
        on_schedule()
        on_schedule()
        assert counts() == told
        assert [it.platform for it in notices("sync-failing")] == [True] * outage
        server.faults.clear()
        on_schedule()
        assert len(watched.events("connection.recovered")) == outage
    assert watched.events("import.failed") == []


def test_a_read_is_dropped_if_its_connection_goes_meanwhile(watched, server):
    before = watched.cluster.read_at
    read = syncs.request_sync(actor=watched.actors["platform"], cluster=watched.cluster)
    watched.browser("platform").post("/clusters/prod-eu/disconnect/")
    asked = len(server.requests)
    assert "changed or removed" in run_job(read).job.error
    assert (watched.cluster.read_at, len(server.requests)) == (before, asked)


def test_a_read_that_finds_no_change_makes_old_data_fresh_again(watched, server):
    server.dump.with_budgets("builds", {"nodes": "1", "reasons": ["Unhealthy"]})
    read_now(watched)
    watched.approve("builds", {"unhealthy_budget": "1"})
    Cluster.objects.update(read_at=timezone.now() - timedelta(days=2))
    assert live(watched)["decisions"][0]["delivery"] == "not-exported"
    assert "nothing here counts as seen live" in live_page(watched)
    on_schedule()
    assert live(watched)["decisions"][0]["delivery"] == "seen-live"
