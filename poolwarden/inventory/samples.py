"""Which measured launches and starts are kept."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter

from poolwarden.inventory.model import Sample

SAMPLES_KEPT = 20


def newest(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    """The last of each part, oldest first. Of two readings of one start, the first given stands."""
    parts: defaultdict[str, dict[tuple[datetime, str], Sample]] = defaultdict(dict)
    for sample in samples:
        parts[sample.part].setdefault((sample.at, sample.name), sample)
    kept = [part[key] for part in parts.values() for key in sorted(part)[-SAMPLES_KEPT:]]
    return tuple(sorted(kept, key=attrgetter("at", "name", "part")) if len(parts) > 1 else kept)
