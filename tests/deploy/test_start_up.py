"""Settings that stop start-up, and secrets from files. Mail and sign-in have their own tests."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

import kombu
import pytest
import redis
from kombu.exceptions import OperationalError

import portal
from portal import environment
from portal.cli import online
from portal.supervisor import free_port
from tests import ROOT
from tests.programs import program
from tests.support.running import Portal, new_keys
from tests.support.waiting import wait_for

SECRET = "s3cret"
NEEDED = ["POOLWARDEN_URL", "DATABASE_URL", "REDIS_URL", *new_keys()]


def complete():
    """Names servers at a port where nothing listens."""
    nowhere = f"127.0.0.1:{free_port(0)}"
    return new_keys() | {
        "POOLWARDEN_URL": "https://poolwarden.example.com",
        "DATABASE_URL": f"postgres://portal:{SECRET}@{nowhere}/portal",
        "REDIS_URL": f"redis://:{SECRET}@{nowhere}/0",
    }


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Reads the settings afresh, in this process and from these variables alone."""
    monkeypatch.setattr(portal, "settings", portal.settings)
    monkeypatch.setattr(environment, "secrets_read", set())
    modules = [name for name in sys.modules if name.startswith("portal.settings")]
    for name in modules:
        monkeypatch.setitem(sys.modules, name, sys.modules[name])

    def load_(**variables):
        for name in modules:
            sys.modules.pop(name, None)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"POOLWARDEN_DATA_DIR": str(tmp_path)} | variables)
            return import_module("portal.settings")

    return load_


@pytest.fixture
def refusal(load, capsys):
    def refusal_(**variables):
        assert online.reporting_errors(lambda: load(**variables)) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert SECRET not in line
        return line.removeprefix("poolwarden: ")

    return refusal_


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("DATABASE_URL", "mysql://portal:s3cret@db.test/portal", "postgres://"),
        ("DATABASE_URL", "postgres://portal:s3cret@db.test", "postgres://user:password@host"),
        ("DATABASE_URL", "postgres://portal:s3cret/x@db.test/portal", "percent-encoded"),
        ("DATABASE_URL", "postgres://portal:12/s3cret@db.test/portal", "percent-encoded"),
        ("DATABASE_URL", "postgres://portal:s3cret@db.test:port/portal", "host:5432"),
        ("REDIS_URL", "amqp://:s3cret@redis.test", "redis://:password@host"),
        ("REDIS_URL", "redis://:s3cret/x@redis.test/0", "percent-encoded"),
        ("REDIS_URL", "redis://:s3cret#x@redis.test/0", "percent-encoded"),
        ("REDIS_URL", "redis://:s3cret;x@redis.test/0", "percent-encoded"),
        ("REDIS_URL", "redis://default:12?s3cret@redis.test/0", "percent-encoded"),
        ("REDIS_URL", "redis://:s3cret@redis.test:port/0", "host:6379"),
        ("REDIS_URL", "redis://:s3cret@redis.test/jobs", "6379/0"),
        ("REDIS_URL", "redis://:s3cret@/0", "host"),
        ("REDIS_URL", "redis://redis.test/0?db=s3cret", "only with rediss://"),
        ("REDIS_URL", "rediss://:s3cret@redis.test/0?ssl_ca=ca.pem", "ssl_ca_certs"),
        ("REDIS_URL", "rediss://:s3cret@redis.test/0?ssl_cert_reqs=yes", "required"),
        ("EMAIL_URL", "smtp://user:s3cret", "smtp+tls://user:password@host"),
        ("POOLWARDEN_URL", "poolwarden.example.com", "https://"),
        ("POOLWARDEN_URL", "https://example.com/poolwarden", "no path"),
        ("POOLWARDEN_URL", "https://user:s3cret@example.com", "https://"),
        ("POOLWARDEN_URL", "https://example.com:99999", "https://"),
        ("POOLWARDEN_SECRET_KEY", SECRET, "50 random characters"),
        ("POOLWARDEN_SECRET_KEY", "x" * 60, "50 random characters"),
        ("POOLWARDEN_ENCRYPTION_KEYS", f"{'A' * 43}=,{SECRET}", "32-byte keys"),
        ("POOLWARDEN_METRICS_TOKEN", SECRET, "20 ASCII characters"),
        ("POOLWARDEN_PROXIES", "-1", "from 0 to 10"),
        ("POOLWARDEN_FRESH_HOURS", "1.5", "whole number"),
        ("POOLWARDEN_LOG_FORMAT", "xml", "json, text"),
        ("POOLWARDEN_LOG_LEVEL", "debug", "info, warning, error"),
        ("POOLWARDEN_SEPARATE_PROCESSES", "maybe", "true or false"),
        ("POOLWARDEN_PRIVATE_HOSTS", "https://user:s3cret@git.test", "no schemes"),
        ("SSL_CERT_FILE", f"{__file__}/ca.pem", "does not name a file"),
        ("POOLWARDEN_KUBECONFIG_DIR", __file__, "not a folder"),
        ("POOLWARDEN_DATA_DIR", f"{__file__}/data", "cannot write"),
        ("POOLWARDEN_DATA_DIR", "~no-such-user/data", "home folder"),
        ("POOLWARDEN_GIT_EMAIL", "Portal <portal@example.com>", "one email address"),
        # The secret itself, where its file's name belongs.
        ("DATABASE_URL_FILE", "postgres://portal:s3cret@db.test/portal", "No such file"),
        ("POOLWARDEN_SECRET_KEY_FILE", SECRET * 60, "name too long"),
    ],
    ids=lambda it: it.replace(__file__, "file")[:50],
)
def test_a_bad_setting_is_named_and_explained_but_no_secret_is_shown(refusal, name, value, said):
    line = refusal(**{name: value})
    assert line.startswith(name)
    assert said in line


@pytest.mark.parametrize("name", NEEDED)
def test_separate_processes_fall_back_on_nothing_of_their_own(refusal, name):
    given = complete() | {name: "", "POOLWARDEN_SEPARATE_PROCESSES": "true"}
    assert refusal(**given).startswith(f"Set {name}, or NAME_FILE")


@pytest.mark.parametrize("command", ["web", "worker", "beat", "migrate"])
def test_each_command_lists_all_that_is_missing(tmp_path, command):
    ran = Portal(tmp_path).command(command)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert ran.stderr.startswith(f"poolwarden: Set {', '.join(NEEDED)}")


@pytest.mark.parametrize(
    ("command", "changes", "said"),
    [
        ("web", {}, "the database cannot be used"),
        ("worker", {}, "the database cannot be used"),
        ("beat", {"POOLWARDEN_SIGNING_KEY": SECRET}, "POOLWARDEN_SIGNING_KEY cannot be used"),
    ],
)
def test_what_only_its_use_can_show_stops_start_up_too(tmp_path, command, changes, said):
    ran = Portal(tmp_path, **complete() | changes).command(command)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert said in ran.stderr
    assert SECRET not in ran.stderr


def test_every_secret_can_come_from_a_file(load, tmp_path):
    values = new_keys() | {
        "POOLWARDEN_METRICS_TOKEN": SECRET * 4,
        "DATABASE_URL": "postgres://portal:a%2Fb+c%40d@db.test:6432/portal?sslmode=verify-full",
        "REDIS_URL": "rediss://portal:a%2Fb+c%40d@redis.test:6380/3",
        "EMAIL_URL": "smtp+tls://portal:a%2Fb+c%40d@mail.test",
    }
    for name, value in values.items():
        (tmp_path / name).write_text(f"{value}\n")

    settings = load(**{f"{name}_FILE": str(tmp_path / name) for name in values})

    for name in ("SECRET_KEY", "SIGNING_KEY", "METRICS_TOKEN"):
        assert getattr(settings, name) == values[f"POOLWARDEN_{name}"]
    assert [values["POOLWARDEN_ENCRYPTION_KEYS"]] == settings.ENCRYPTION_KEYS
    database, broker = settings.DATABASES["default"], kombu.Connection(settings.CELERY_BROKER_URL)
    assert {database["PASSWORD"], broker.password, settings.EMAIL_HOST_PASSWORD} == {"a/b+c@d"}
    assert (database["HOST"], database["OPTIONS"]["sslmode"]) == ("db.test", "verify-full")
    assert (broker.hostname, broker.port, broker.virtual_host) == ("redis.test", 6380, "3")
    assert not list(tmp_path.glob("*.key"))


@pytest.mark.parametrize(("content", "said"), [(b"\n", "is empty"), (b"\xff\xfe", "is not text")])
def test_a_file_without_a_value_is_no_request_for_the_default(refusal, tmp_path, content, said):
    (file := tmp_path / "url").write_bytes(content)
    assert refusal(DATABASE_URL_FILE=str(file)) == f"DATABASE_URL_FILE: {file} {said}."


def test_a_value_and_a_file_are_not_chosen_between(refusal):
    said = refusal(REDIS_URL=complete()["REDIS_URL"], REDIS_URL_FILE=__file__)
    assert said == "Set REDIS_URL or REDIS_URL_FILE, not both."


def test_generated_keys_are_private_and_last(load, tmp_path):
    def keys(settings):
        return settings.SECRET_KEY, *settings.ENCRYPTION_KEYS, settings.SIGNING_KEY

    assert len({*keys(load()), *keys(load())}) == 3
    assert [it.stat().st_mode & 0o777 for it in tmp_path.glob("*.key")] == [0o600] * 3


@pytest.fixture
def redis_with_tls(tmp_path):
    """Its port, and its certificate, which is for localhost."""
    port, key, certificate = free_port(0), tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *make.split(), *files], check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    command = [program("redis-server"), *options.split(), *files]
    client = redis.Redis("localhost", port, ssl=True, ssl_ca_certs=str(certificate), retry=None)

    def answers():
        assert server.poll() is None
        with suppress(redis.ConnectionError):
            return client.ping()

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(answers)
            yield port, certificate
        finally:
            server.kill()


def test_rediss_needs_a_trusted_certificate_for_the_name(load, redis_with_tls):
    def connects(host, query=""):
        url = load(REDIS_URL=f"rediss://{host}:{port}/0{query}").CELERY_BROKER_URL
        with kombu.Connection(url) as connection:
            return connection.ensure_connection(max_retries=0).connected

    port, certificate = redis_with_tls
    trusting = f"?ssl_ca_certs={certificate}"
    assert connects("localhost", trusting)
    with pytest.raises(OperationalError, match="certificate verify failed"):
        connects("localhost")
    for query in (trusting, f"{trusting}&ssl_cert_reqs=required"):
        with pytest.raises(OperationalError, match="mismatch"):
            connects("127.0.0.1", query)
    assert connects("127.0.0.1", "?ssl_cert_reqs=none")


def test_the_docs_list_every_setting(load, monkeypatch):
    asked, text = set(), environment.text
    monkeypatch.setattr(
        environment, "text", lambda name, *more: asked.add(name) or text(name, *more)
    )
    load()
    page = (ROOT / "docs/configuration.md").read_text()
    listed = set(re.findall(r"`([A-Z]+_[A-Z_*]+)`", page)) - {"NAME_FILE", "SSL_CERT_FILE"}
    asked.remove("POOLWARDEN_DEMO_PASSWORD")  # Only the demo sets it.
    assert {re.sub("(?<=_OIDC_).*", "*", name) for name in asked} == listed
