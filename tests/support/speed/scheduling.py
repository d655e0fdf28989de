"""How a run is spread over processes."""

import os
import shutil
from pathlib import Path

import pytest

# These mostly wait for a lease or a sweep, so they start first and the rest fills the time.
WAITING = ("tests/faults/", "tests/releases/test_stored_data.py")
MOST_PROCESSES = 8


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    files = {Path(argument.partition("::")[0]) for argument in config.args}
    if config.getoption("capture") == "no" or (len(files) == 1 and files.pop().is_file()):
        return 0
    waiting = 2 if shutil.which("gitea") else 1  # Without it, the tests of faults are skipped.
    return min((os.cpu_count() or 1) + waiting, MOST_PROCESSES)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda it: not it.nodeid.startswith(WAITING))
