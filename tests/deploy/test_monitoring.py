"""Metrics and logs. What needs several processes is in test_compose.py."""

import json
import logging
import re
import subprocess
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from apps.audit import signing
from apps.audit.models import Event
from apps.exports.models import Watch
from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster
from apps.imports.models import Connection
from apps.jobs.models import Job
from apps.notifications.models import Channel
from portal import environment, logs
from tests import ROOT
from tests.programs import program
from tests.support import dumps
from tests.support.dumps import Dump

TOKEN = "a-token-for-the-scraper"


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = TOKEN

    def scrape_():
        response = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
        assert response.status_code == 200
        return response.text

    return scrape_


@pytest.fixture
def gauges(scrape):
    """By name and label values, as in `jobs import queued`."""

    def gauges_():
        families = text_string_to_metric_families(scrape())
        samples = (it for family in families if family.type == "gauge" for it in family.samples)
        return {
            " ".join([it.name.removeprefix("poolwarden_"), *it.labels.values()]): it.value
            for it in samples
        }

    return gauges_


def test_metrics_need_their_own_token(bare_world, client, settings):
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    for asker in (client, bare_world.browser("platform"), bare_world.api("platform")):
        assert asker.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_promtool_accepts_them_and_the_docs_list_each(world, client, scrape):
    client.get("/accounts/login/")
    text = scrape()
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    served = set(re.findall(r"# TYPE poolwarden_(\w+)", text))
    section = (ROOT / "docs/deployment.md").read_text().split("\n## Metrics\n")[1].split("\n## ")[0]
    assert served == set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE))


def test_the_gauges_follow_a_cluster_from_review_to_live(world, gauges):
    def progress():
        found = gauges()
        pools = [found[f"cluster_pools{it} prod-eu"] for it in ("", "_approved", "_live")]
        return [*pools, found["decisions in-review"], found["pull_requests_open"]]

    remote, decision = world.remote, world.propose("web", dumps.ONE)
    assert progress() == [4, 0, 0, 1, 0]
    assert gauges()["cluster_error_findings prod-eu"] == 1  # The freeze on web.
    assert gauges()["cluster_warning_findings prod-eu"] > 1
    world.sign(decision, "platform")
    world.export()
    assert progress() == [4, 1, 0, 0, 1]
    world.upload(Dump().with_applied(remote.files("poolwarden/prod-eu")))
    assert progress() == [4, 1, 1, 0, 1]
    assert gauges()["cluster_error_findings prod-eu"] == 0
    assert gauges()["cluster_unconsented_gates prod-eu"] == 0
    world.upload(Dump().with_karpenter(nodeRepair=True, terminateFirstRepair=True))
    assert gauges()["cluster_unconsented_gates prod-eu"] == 1


def test_a_cluster_that_was_not_read_lately_does_not_look_well(world, gauges, settings):
    create_cluster(actor=world.actors["platform"], name="unread", environment="production")
    found = gauges()
    assert {key: found[key] for key in found if "unread" in key} == {"cluster_fresh unread": 0}
    assert (found["clusters"], found["cluster_fresh prod-eu"]) == (2, 1)
    Cluster.objects.filter(name="prod-eu").update(read_from_git=True)
    assert gauges()["cluster_fresh prod-eu"] == 0
    long_ago = timezone.now() - settings.FRESH_FOR
    Cluster.objects.filter(name="prod-eu").update(read_from_git=False, read_at=long_ago)
    assert gauges()["cluster_fresh prod-eu"] == 0


def test_stuck_work_and_failing_links_show(bare_world, gauges, monkeypatch):
    now, hour, cluster = timezone.now(), timedelta(hours=1), bare_world.cluster
    monkeypatch.setattr(timezone, "now", lambda: now)
    Job.objects.all().delete()
    Job.objects.create(kind="send", not_before=now + hour, check_at=now + hour)
    Job.objects.create(kind="export", state="running", not_before=now - 2 * hour, check_at=now)
    quiet = gauges()
    Job.objects.create(kind="import", not_before=now - hour, check_at=now)
    Job.objects.create(kind="import", state="failed")
    Connection.objects.create(cluster=cluster, kind="push", every_minutes=5, state="silent")
    Watch.objects.create(cluster=cluster, failures=1)
    Channel.objects.create(kind="slack", team="shop", name="alerts", failing_since=now)

    assert dict(gauges().items() - quiet.items()) == {
        "jobs import queued": 1,
        "job_wait_seconds": 3600,
        "jobs_failed import": 1,
        "connections silent": 1,
        "repositories_failing": 1,
        "channels_failing": 1,
    }
    assert (quiet["job_wait_seconds"], quiet["jobs export running"]) == (0, 1)


def test_an_unsigned_history_ages(bare_world, gauges, monkeypatch):
    later = Event.objects.get(sequence=1).at + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert gauges()["history_events"] == Event.objects.count()
    assert gauges()["history_unsigned_seconds"] == 3600
    signing.checkpoint()
    assert gauges()["history_unsigned_seconds"] == 0


def test_a_scrape_takes_the_same_few_queries(world, scrape, django_assert_num_queries):
    for name in ("a", "b"):
        cluster = create_cluster(
            actor=world.actors["platform"], name=name, environment="production"
        )
        with django_assert_num_queries(11):
            scrape()
        world.upload(cluster=cluster)


def test_without_the_database_the_gauges_are_left_out_and_it_is_not_ready(db, client, gauges):
    def away(*arguments):
        raise OperationalError("Gone.")

    assert (gauges()["database_up"], client.get("/readyz").status_code) == (1, 200)
    with connection.execute_wrapper(away):
        assert gauges() == {"database_up": 0}
        assert client.get("/readyz").json() == {"status": "database unavailable"}
        assert client.get("/healthz").status_code == 200


def test_no_label_takes_a_clients_text(db, client, scrape):
    client.generic("INVENTED", "/invented/")
    client.get("/api/v1/clusters/invented/")
    assert "invented" not in scrape().lower()
    assert 'method="other",route="unmatched"' in scrape()


@pytest.fixture
def access_line(db, client, caplog):
    def access_line_(**headers):
        caplog.clear()
        caplog.handler.setFormatter(logs.JsonFormatter())
        with caplog.at_level(logging.INFO, "portal.access"):
            response = client.get("/accounts/login/?next=/private/", headers=headers)
        line = json.loads(caplog.text)
        assert line["request_id"] == response["X-Request-ID"]
        assert "private" not in caplog.text
        return line

    return access_line_


def test_a_proxys_request_id_is_kept_if_it_is_plain(access_line):
    assert access_line(x_request_id="from-the.proxy_1")["request_id"] == "from-the.proxy_1"
    made = {access_line(x_request_id=it)["request_id"] for it in ("", 'a "quoted" one', "x" * 129)}
    assert [len(it) for it in made] == [32] * 3


@pytest.mark.parametrize(
    ("proxies", "address"), [(0, "127.0.0.1"), (1, "192.0.2.2"), (2, "192.0.2.1"), (3, "127.0.0.1")]
)
def test_the_client_is_whoever_the_first_proxy_saw(access_line, settings, proxies, address):
    settings.PROXIES = proxies
    assert access_line(x_forwarded_for="192.0.2.1, 192.0.2.2")["client"] == address


@pytest.mark.parametrize("formatter", [logs.JsonFormatter, logs.TextFormatter])
@pytest.mark.parametrize(
    "text",
    [
        "redis://:s3cret@redis.test/0",
        "https://hooks.test/run?sig=s3cret",
        "Authorization: Bearer s3cret-s3cret",
        "pw_s3cret-s3cret-s3cret-s3cret",
        "-----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----",
        "the setting was s3cret-from-a-file",
    ],
)
def test_a_credential_in_an_error_is_hidden(formatter, text, monkeypatch):
    monkeypatch.setattr(environment, "secrets_read", set())
    monkeypatch.setenv("POOLWARDEN_SOME_TOKEN", "s3cret-from-a-file")
    environment.text("POOLWARDEN_SOME_TOKEN")
    failure = (ValueError, ValueError(text), None)
    line = formatter().format(
        logging.makeLogRecord({"name": "a", "msg": text, "exc_info": failure})
    )
    assert ("s3cret" in line, line.count("[hidden]")) == (False, 2)
