"""Shows a step once, however many of a wave's clusters it is the same in."""

from collections.abc import Iterable

from msgspec.structs import replace

from apps.exports.contents import ClusterOutcome
from poolwarden.rules.wording import listing

_MOST_NAMED = 12


def merged(outcomes: Iterable[ClusterOutcome]) -> list[tuple[ClusterOutcome, str]]:
    """Each with its clusters in words, which are none in one cluster's export."""
    clusters: dict[ClusterOutcome, list[str]] = {}
    for outcome in sorted(outcomes, key=lambda it: it.stage):
        clusters.setdefault(replace(outcome, cluster=""), []).append(outcome.cluster)
    return [(it, listing(filter(None, names), most=_MOST_NAMED)) for it, names in clusters.items()]
