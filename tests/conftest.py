import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import portal.celery  # noqa: F401  Tasks go to the scratch broker, never to Celery's default one.

# Each comes before those that import it.
pytest_plugins = [
    "tests.support.speed.interpreter",
    "tests.support.speed.migrated",
    "tests.support.speed.scheduling",
    "tests.support.browser",
    "tests.support.running",
    "tests.support.servers",
    "tests.support.world",
]

settings.register_profile(
    "thorough",
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("quick", settings.get_profile("thorough"), max_examples=20)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data that is kept outside the repository."""
    folder = os.environ.get("POOLWARDEN_SHARED_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("POOLWARDEN_SHARED_DIR does not name the reference data")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("POOLWARDEN_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped while POOLWARDEN_FORBID_SKIPS is set: {report.longrepr[2]}"
    return report
