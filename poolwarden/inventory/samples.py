"""Which measured launches and starts are kept."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from poolwarden.inventory.model import Sample

SAMPLES_KEPT = 20
_identity = attrgetter("at", "name")


def newest(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    """The last of each part, oldest first. Of two readings of one start, the first given stands."""
    distinct = [next(same) for _, same in groupby(sorted(samples, key=_identity), key=_identity)]
    if len(distinct) <= SAMPLES_KEPT:
        return tuple(distinct)
    seen: Counter[str] = Counter()
    kept = []
    for sample in reversed(distinct):
        seen[sample.part] += 1
        if seen[sample.part] <= SAMPLES_KEPT:
            kept.append(sample)
    return tuple(reversed(kept))
