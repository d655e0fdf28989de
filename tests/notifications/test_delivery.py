import json
import logging
import subprocess
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from cryptography.fernet import Fernet
from django.utils import timezone

from apps.audit.models import Event
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.notifications import webhooks
from apps.notifications.channels import remove_channel, send_test
from apps.notifications.models import Channel, Message
from tests.notifications.servers import Receiver
from tests.notifications.support import acting, channel_at, tell, work
from tests.programs import program
from tests.support.certificates import server_tls

LINK = "https://poolwarden.example.com/decisions/1/"
TYPED = "<!channel> <at>all</at> *now* [here](https://other.example) & co"


def last_error():
    return Channel.objects.get().last_error


@pytest.mark.parametrize("kind", ["slack", "teams", "webhook"])
def test_a_channel_that_is_down_gets_one_digest_when_it_is_back(receiver, member, kind):
    channel_at(receiver.address("/hook?sig=a%2Fb"), member, kind=kind)
    receiver.stop()
    for title in ("First", "Second"):
        tell(title)
        work()
    assert "could not be reached" in last_error()
    receiver.start()
    work()
    work()
    ((path, payload),) = receiver.requests
    assert path == "/hook?sig=a%2Fb"
    assert all(text in json.dumps(payload) for text in ("First", "Second", LINK))
    assert (last_error(), Message.objects.count()) == ("", 0)


def test_a_failing_channel_holds_up_no_other(receiver, smtp, member):
    for name in ("bad", "good"):
        channel_at(receiver.address(f"/{name}"), member, name=name)
    receiver.replies["/bad"] = 503
    for title in ("First", "Second"):
        tell(title)
        work()
    assert [it["title"] for path, it in receiver.requests if path == "/good"] == ["First", "Second"]
    assert len(smtp.received) == 2
    assert Channel.objects.get(name="bad").last_error == "It answered with HTTP 503."


def test_waits_double_up_to_an_hour_and_a_message_is_kept_for_a_day(receiver, member, monkeypatch):
    channel = channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = 500
    clock = [timezone.now() + timedelta(seconds=1)]
    monkeypatch.setattr(timezone, "now", lambda: clock[0])
    tell()
    waits = []
    while work() or Message.objects.exists():
        wait = Job.objects.get(state="queued").not_before - clock[0]
        waits.append(wait.total_seconds())
        clock[0] += wait
    assert waits == [30, 60, 120, 240, 480, 960, 1920] + [3600] * 23
    channel.refresh_from_db()
    assert (channel.dropped, channel.last_error) == (1, "It answered with HTTP 500.")
    work()
    assert not Job.objects.filter(state="queued").exists()


def test_a_job_that_runs_out_of_tries_hands_its_messages_on(receiver, member):
    channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = 500
    tell()
    work()
    Job.objects.filter(state="queued").update(attempts=39)
    work()
    assert Job.objects.filter(state="failed").count() == 1
    receiver.replies.clear()
    work()
    assert (len(receiver.requests), Message.objects.count()) == (3, 0)


@pytest.mark.parametrize("sent_first", [False, True])
def test_a_worker_that_dies_loses_nothing(receiver, member, monkeypatch, sent_first):
    channel_at(receiver.address(), member)
    post = webhooks.post

    def die(*args):
        if sent_first:
            post(*args)
        raise SystemExit

    tell()
    with monkeypatch.context() as patch:
        patch.setattr(webhooks, "post", die)
        with pytest.raises(SystemExit):
            work()
    Job.objects.filter(state="running").update(check_at=timezone.now())
    jobs.sweep()
    work()
    assert len(receiver.payloads) == 1 + sent_first
    assert len({payload["id"] for payload in receiver.payloads}) == 1


def test_running_every_job_again_sends_nothing(receiver, member):
    channel_at(receiver.address(), member)
    tell()
    work()
    for job in Job.objects.all():
        jobs.run(job.pk)
    assert len(receiver.requests) == 1


def test_a_message_that_comes_during_a_send_follows_it(receiver, member, monkeypatch):
    channel_at(receiver.address(), member)
    post = webhooks.post

    def post_and_tell(*args):
        post(*args)
        monkeypatch.setattr(webhooks, "post", post)
        tell("Second")
        work()

    monkeypatch.setattr(webhooks, "post", post_and_tell)
    tell("First")
    work()
    assert [it["title"] for it in receiver.payloads] == ["First", "Second"]


def test_a_test_ends_the_wait_of_a_mended_channel(receiver, member):
    channel = channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = 404
    tell()
    work()
    receiver.replies.clear()
    send_test(actor=acting(member), channel=channel)
    jobs.run(Channel.objects.get().job_id)
    assert [it["kind"] for it in receiver.payloads[1]["items"]] == ["your-turn", "test"]


def test_a_removed_channel_gets_nothing_more(receiver, member):
    channel = channel_at(receiver.address(), member)
    send_test(actor=acting(member), channel=channel)
    remove_channel(actor=acting(member), channel=channel)
    work()
    assert (receiver.requests, Job.objects.get().state) == ([], "succeeded")


def test_slack_gets_typed_text_as_plain_text(receiver, member):
    channel_at(receiver.address(), member, kind="slack")
    tell(TYPED, body=TYPED)
    work()
    (payload,) = receiver.payloads
    shown = "&lt;!channel&gt; &lt;at&gt;all&lt;/at&gt; *now* [here](https://other.example) &amp; co"
    text, link = payload["blocks"]
    assert (payload["text"], payload["mrkdwn"]) == (shown, False)
    assert text["text"] == {"type": "plain_text", "text": f"{shown}\n{shown}", "emoji": False}
    assert link["elements"][0]["text"] == f"<{LINK}|Open in Poolwarden>"


def test_teams_gets_typed_text_where_it_reads_no_markdown_and_no_mention(receiver, member):
    channel_at(receiver.address(), member, kind="teams")
    tell(TYPED, body=TYPED)
    work()
    card = receiver.payloads[0]["attachments"][0]["content"]
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert [(run["type"], run["text"]) for run in runs] == [("TextRun", TYPED)] * 2
    assert "entities" not in card["msteams"]


@pytest.mark.parametrize("kind", ["slack", "teams"])
def test_a_long_digest_fits_a_chat_message_and_counts_the_rest(receiver, member, kind):
    channel_at(receiver.address(), member, kind=kind)
    for number in range(60):
        tell(f"{number} {'x' * 500}", body="y" * 5000)
    work()
    (payload,) = receiver.payloads
    assert len(payload.get("blocks", [])) <= 50
    assert len(json.dumps(payload)) < 28_000
    assert "And 40 more" in json.dumps(payload)


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(receiver, member, status):
    channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = status
    tell()
    work()
    assert [path for path, _ in receiver.requests] == ["/s3cret"]
    assert "Redirects are not followed" in last_error()


def test_a_reply_that_never_ends_is_cut_off(receiver, member, monkeypatch):
    def drip(out):
        with suppress(OSError):
            for byte in b"HTTP/1.1 200 OK" + b" " * 60 + b"\r\n\r\n":
                time.sleep(0.05)
                out.write(bytes([byte]))

    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.2)
    channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = drip
    tell()
    work()
    assert "did not answer in time" in last_error()


def test_the_address_is_in_no_row_and_no_log(receiver, member, caplog):
    caplog.set_level(logging.DEBUG)
    channel = channel_at(receiver.address(), member)
    receiver.replies["/s3cret"] = lambda out: out.write(b"HTTP/1.1 500 /s3cret\r\nbad\r\n\r\n")
    send_test(actor=acting(member), channel=channel)
    work()
    rows = [list(model.objects.values()) for model in (Channel, Job, Event, Message)]
    assert "HTTP 500" in caplog.text
    assert "s3cret" not in f"{rows} {caplog.text}"
    assert "chat.test" not in f"{rows} {caplog.text}"


def test_messages_wait_for_a_missing_encryption_key(receiver, member, settings):
    channel_at(receiver.address(), member)
    old, settings.ENCRYPTION_KEYS = settings.ENCRYPTION_KEYS, [Fernet.generate_key()]
    tell()
    work()
    assert "POOLWARDEN_ENCRYPTION_KEYS" in last_error()
    settings.ENCRYPTION_KEYS = [*settings.ENCRYPTION_KEYS, *old]
    work()
    assert len(receiver.requests) == 1


def test_a_certificate_is_checked(member, tmp_path, monkeypatch, request):
    receiver = Receiver(tls=server_tls(tmp_path / "ca.pem", "chat.test"))
    request.addfinalizer(receiver.stop)
    channel_at(receiver.address(), member)
    tell()
    work()
    assert "certificate" in last_error()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    work()
    assert len(receiver.requests) == 1


def test_a_private_authority_adds_to_the_systems_own(member, tmp_path, monkeypatch, request):
    (system := tmp_path / "system").mkdir()
    receiver = Receiver(tls=server_tls(system / "public.pem", "chat.test"))
    request.addfinalizer(receiver.stop)
    subprocess.run([program("openssl"), "rehash", system], check=True)
    server_tls(tmp_path / "private.pem", "git.test")
    monkeypatch.setenv("SSL_CERT_DIR", str(system))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "private.pem"))
    channel_at(receiver.address(), member)
    tell()
    work()
    assert len(receiver.requests) == 1
