"""`reverse`, remembered: in a long list it takes longer than the rest of a row does."""

from functools import lru_cache

from django.urls import reverse


def path_to(route: str, *args: object) -> str:
    match args:
        case [int(number)]:  # There are too many events to remember each.
            before, _, after = _reversed(route, 0).rpartition("0")
            return f"{before}{number}{after}"
    return _reversed(route, *args)


@lru_cache(maxsize=10_000)
def _reversed(route: str, *args: object) -> str:
    return reverse(route, args=args)
