"""What an export's commit holds, as its pull request stores it."""

from typing import Any

import msgspec

from apps.fleet.models import Cluster
from poolwarden.rollout.steps import StepOutcome


class ClusterOutcome(StepOutcome, frozen=True, kw_only=True):
    cluster: str = ""  # Named only in a wave's export.

    @property
    def cluster_step(self) -> tuple[object, ...]:
        return (self.cluster, *self.step)


class ClusterContents(msgspec.Struct, frozen=True, kw_only=True):
    """One cluster's part of a commit, and what it rests on."""

    decisions: tuple[int, ...] = ()
    # Other clusters' decisions, without which a shared file would not have been edited.
    borrowed: tuple[int, ...] = ()
    consented_gates: tuple[str, ...] = ()
    withheld_gates: tuple[str, ...] = ()
    opens_gates: bool = False
    edits: tuple[str, ...] = ()  # Fingerprints. A rebuild makes no other edit.
    outcomes: tuple[ClusterOutcome, ...] = ()


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    """What one commit holds. Stored, so a new field here or in its parts needs a default."""

    by_cluster: dict[int, ClusterContents] = msgspec.field(default_factory=dict, name="shares")
    affects: tuple[str, ...] = ()
    # By cluster with no part: the stage and subject of each change that a shared file brings it.
    taken_along: dict[str, tuple[tuple[int, str], ...]] = {}
    left_out: dict[str, str] = {}  # A wave's other clusters, and why.
    digests: dict[str, str] = {}  # Of each changed file, apart from the records' signatures.
    title: str = ""
    description: str = ""
    diff: str = ""

    @property
    def outcomes(self) -> list[ClusterOutcome]:
        return [outcome for part in self.by_cluster.values() for outcome in part.outcomes]

    def for_cluster(self, cluster: Cluster) -> ClusterContents:
        return self.by_cluster.get(cluster.pk, ClusterContents())


def decode_contents(stored: dict[str, Any], cluster_id: int | None) -> Contents:
    if stored and "shares" not in stored:  # An earlier release kept its one part at the top.
        stored = {**stored, "shares": {str(cluster_id): stored}}
    return msgspec.convert(stored, Contents, str_keys=True)
