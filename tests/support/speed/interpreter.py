"""Two of CPython's defaults that each cost a run a tenth of its time."""

import gc

import pytest
from _pytest import runner

# The collector would keep going over Django's own objects.
gc.set_threshold(50_000, 20, 100)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    return runner.pytest_runtest_protocol(item, nextitem)


# Python keeps frames in 16 KB blocks, and asks the kernel for a block and returns it whenever a
# call crosses the end of one. A frame of 0.5 MB gets a block of 1 MB, which a whole test fits in.
pytest_runtest_protocol.__code__ = pytest_runtest_protocol.__code__.replace(co_stacksize=2**16)
