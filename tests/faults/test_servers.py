"""PostgreSQL and Redis go away and come back, and no process of the portal is restarted."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest

from tests.faults.stack import running_stack
from tests.support import dumps
from tests.support.gitea import gitea  # noqa: F401
from tests.support.postgres import running_postgres
from tests.support.redis import running_redis
from tests.support.waiting import wait_for

BLOCKED = "SELECT query FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, gitea):  # noqa: F811
    with running_postgres() as postgres, running_redis() as redis:
        urls = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.new_database()}
        with running_stack(tmp_path_factory.mktemp("faults"), gitea, urls) as running:
            running.postgres, running.redis = postgres, redis
            yield running


def signal_worker(stack, number):
    os.killpg(stack.processes["worker"].pid, number)


def test_redis_is_flushed_with_messages_waiting(stack):
    stack.add_approved("flushed")
    signal_worker(stack, signal.SIGSTOP)
    for _ in range(2):
        stack.upload("flushed")
        stack.export("flushed")
    assert stack.redis.client.llen("jobs") >= 3
    stack.redis.client.flushall()
    signal_worker(stack, signal.SIGCONT)

    stack.assert_nothing_is_lost("flushed")


def test_signing_works_while_redis_is_down(stack):
    stack.add_approved("no-redis")
    stack.redis.stop()
    stack.approve("no-redis", "builds")
    assert stack.upload("no-redis").json()["state"] == "queued"
    assert stack.export("no-redis").json()["state"] == "queued"
    assert stack.is_ready()
    wait_for(lambda: "Connection refused" in (stack.folder / "beat.out").read_text())
    stack.redis.start()

    stack.assert_nothing_is_lost("no-redis")


def test_postgresql_crashes_under_an_import_an_export_and_a_signer(stack):
    def keep_signing():
        while True:
            proposed = stack.api.post(
                "clusters/signed/pools/builds/decisions/", json={"choices": dumps.ONE}
            )
            response = stack.sign(proposed.json(), "platform") if proposed.is_success else proposed
            if not response.is_success:
                return response

    for name in ("crashed", "signed"):
        stack.add_approved(name)
    stack.add("half-read")
    stack.export("signed")
    stack.wait_for_every_job()
    stack.plan("export.crashed", "pushed", "hang")
    stack.plan("import.half-read", "Reading the file", "hang")
    stack.export("crashed")
    stack.upload("half-read")
    wait_for(lambda: all(map(stack.has_met_its_fate, ["export.crashed", "import.half-read"])))
    before = len(stack.signed)
    with ThreadPoolExecutor(1) as thread:
        signer = thread.submit(keep_signing)
        wait_for(lambda: len(stack.signed) > before + 2 or signer.done())
        stack.postgres.stop(crash=True)
    signal_worker(stack, signal.SIGCONT)

    refused = signer.result()
    assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
    page = stack.http.get(f"{stack.url}/", headers={"Cookie": f"sessionid={'a' * 32}"})
    assert (page.status_code, "database is not answering" in page.text) == (503, True)
    assert not stack.is_ready()
    assert stack.http.get(f"{stack.url}/healthz").is_success
    stack.postgres.start()

    stack.assert_nothing_is_lost("crashed", "signed")
    stack.approve("half-read")


def test_a_frozen_worker_keeps_no_lock_and_stops_no_other_job(stack):
    stack.add_approved("frozen")
    stack.add("bystander")
    decision = stack.propose("frozen", "builds", dumps.ONE)
    stack.plan("import.frozen", "stored", "hang")
    stack.upload("frozen")
    wait_for(lambda: stack.has_met_its_fate("import.frozen"))
    signal_worker(stack, signal.SIGSTOP)
    stack.processes["frozen"] = stack.processes.pop("worker")
    stack.start("worker")

    stack.upload("bystander")
    # A sweep's queries name this column. The frozen worker's renewal of its lease does not.
    stuck_sweeps = f"{BLOCKED} AND query LIKE '%not_before%'"
    with ThreadPoolExecutor(1) as thread:
        signing = thread.submit(stack.sign, decision, "platform")
        while not wait([signing], timeout=1).done:
            assert stack.sql(stuck_sweeps) == []
    assert signing.result().is_success
    stack.assert_nothing_is_lost()
    stack.kill("frozen")


def test_a_signature_waits_for_the_clusters_lock_and_sees_what_its_holder_did(stack):
    stack.add_approved("locked")
    decision = stack.propose("locked", "builds", dumps.ONE)
    with psycopg.connect(stack.urls["DATABASE_URL"]) as holder, ThreadPoolExecutor(1) as thread:
        holder.execute("SELECT 1 FROM fleet_cluster WHERE name = 'locked' FOR NO KEY UPDATE")
        holder.execute(
            "UPDATE reviews_decision SET state = 'stale' WHERE id = %s", [decision["id"]]
        )
        signing = thread.submit(stack.sign, decision, "platform")
        wait_for(lambda: signing.done() or stack.sql(BLOCKED))
        holder.commit()
        assert signing.result().status_code == 409
