"""Keeps Python's garbage collector out of work that only builds things up."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 5_000_000


@contextmanager
def few_collections() -> Iterator[None]:
    """For work on a large input, or loading Django.

    Nearly all that is kept stays in use, so looking for cycles as often as Python does would take
    up to a third of the time and free nothing.
    """
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # That made it all old, with no search through it.
        atexit.register(gc.freeze)
        gc.set_threshold(*usual)
