"""Fixtures for PostgreSQL and Redis, and `--postgres`, which runs the suite on them."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.postgres import running_postgres
from tests.support.redis import running_redis
from tests.support.speed.migrated import fill_sqlite, new_postgres_database


def pytest_addoption(parser):
    parser.addoption(
        "--postgres",
        action="store_true",
        help="run the tests that use the database on PostgreSQL and Redis, and no others",
    )
    parser.addoption(
        "--leave-to-other-database",
        action="append",
        default=[],
        metavar="PREFIX",
        help="leave out the tests that use the database, among those whose ID starts like this",
    )


def pytest_collection_modifyitems(config, items):
    left = tuple(config.getoption("leave_to_other_database"))

    def is_wanted(item):
        if _uses_database(item):
            return not item.nodeid.startswith(left)
        return not config.getoption("postgres")

    config.hook.pytest_deselected(items=[it for it in items if not is_wanted(it)])
    items[:] = filter(is_wanted, items)


def _uses_database(item):
    fixtures = {"db", "transactional_db", "backing"}
    return bool(fixtures & {*item.fixturenames} or item.get_closest_marker("django_db"))


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with running_redis() as server:
        yield server


@pytest.fixture(scope="session")
def backing(request):
    """Makes the variables that give a `Portal` its own database and broker."""
    if not request.config.getoption("postgres"):
        return lambda empty=False: {}
    postgres, redis = request.getfixturevalue("postgres"), request.getfixturevalue("redis")
    return lambda empty=False: {
        "DATABASE_URL": postgres.new_database() if empty else new_postgres_database(postgres),
        "REDIS_URL": redis.new_database(),
    }


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, backing):
    """Replaces pytest-django's fixture, which runs before it creates the test database."""
    if urls := backing():
        _use_servers(urls)
        yield
        return
    # Django's database in memory, which lasts as long as one connection to it does.
    name = "file:memorydb_default?mode=memory&cache=shared"
    with closing(sqlite3.connect(name, uri=True)) as held:
        fill_sqlite(held)
        yield


def _use_servers(urls):
    import environ
    from django.db import connections

    from portal.celery import app

    database = connections.settings["default"]
    database |= environ.Env.db_url_config(urls["DATABASE_URL"], engine="portal.postgres")
    database["OPTIONS"] = {}
    database["TEST"]["TEMPLATE"] = database["NAME"]  # It is migrated already.
    del connections["default"]
    app.conf.update(
        CELERY_BROKER_URL=urls["REDIS_URL"],
        CELERY_BROKER_TRANSPORT=None,
        CELERY_BROKER_TRANSPORT_OPTIONS={},
    )
