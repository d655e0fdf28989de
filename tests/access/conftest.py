import socket

import pytest

from apps.jobs import services as jobs
from tests.access.scenario import LISTED_HOST, Scenario
from tests.support.speed.copies import copied


@pytest.fixture(autouse=True)
def _offline(db, settings, monkeypatch):
    """One name resolves, without DNS. Nothing is dialled, and no job reaches a worker."""
    dialled = []

    def getaddrinfo(host, port, *args, **kwargs):
        if host != LISTED_HOST:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port or 0))]

    def connect(_, address):
        dialled.append(address)
        raise ConnectionRefusedError

    settings.PRIVATE_HOSTS = [LISTED_HOST]
    settings.EMAIL_HOST = LISTED_HOST  # Django keeps a test's mail in memory.
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket, "getfqdn", lambda name="": "portal.test")
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket.socket, "connect_ex", connect)
    monkeypatch.setattr(jobs, "send_to_worker", lambda job_id: None)
    yield
    assert dialled == []


@pytest.fixture
@copied
def scenario(world):
    return Scenario(world)
