"""What an export would commit, for each cluster and to each repository."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import asdict

from apps.audit.signing import signed_record
from apps.exports.contents import ClusterContents, ClusterOutcome
from apps.exports.diff_view import REPOSITORY_HEADING
from apps.exports.drafts.inputs import ExportInputs
from apps.exports.drafts.workspace import Target, Workspace
from apps.exports.groups import Group
from apps.fleet.models import Cluster
from poolwarden.record.decisions import Record, encode_record
from poolwarden.rollout.fleet.waves import TakenAlong
from poolwarden.rollout.handover.bundle import bundle_files, wave_bundle_files, zipped
from poolwarden.rollout.handover.commits import RepositoryChanges, signature_path
from poolwarden.rollout.plan import Plan
from poolwarden.rollout.steps import StepOutcome
from poolwarden.rules.wording import listing


@dataclass(frozen=True, slots=True)
class ClusterDraft:
    workspace: Workspace
    inputs: ExportInputs
    plan: Plan
    record: Record

    @property
    def cluster(self) -> Cluster:
        return self.workspace.cluster

    def bundle_files(self) -> dict[str, bytes]:
        name = self.record.cluster
        signature = signed_record(encode_record(self.record), cluster=name)
        return bundle_files(self.plan, self.record, {signature_path(name): signature})


@dataclass(frozen=True, slots=True)
class Draft:
    group: Group
    members: list[ClusterDraft]  # The clusters that could be planned.
    left_out: dict[str, str] = field(default_factory=dict)  # Why each of these gets no change.
    # The next five are by repository key.
    targets: dict[str, Target] = field(default_factory=dict)
    by_repository: dict[str, RepositoryChanges] = field(default_factory=dict)
    affected: dict[str, tuple[str, ...]] = field(default_factory=dict)
    folded: dict[str, tuple[str, ...]] = field(default_factory=dict)
    taken_along: dict[str, TakenAlong] = field(default_factory=dict)
    borrowed: tuple[int, ...] = ()

    @property
    def outcomes(self) -> list[ClusterOutcome]:
        return [self._of(member, it) for member in self.members for it in member.plan.outcomes]

    @property
    def affects(self) -> list[str]:
        return sorted({name for names in self.affected.values() for name in names})

    @property
    def omissions(self) -> list[str]:
        """What its plans could not hold. A wave says each once, and names the clusters."""
        clusters = defaultdict(list)
        for member in self.members:
            for line in member.plan.left_out:
                clusters[line].append(member.cluster.name)
        if not self.group.wave:
            return list(clusters)
        return [f"{listing(names, most=8)}: {line}" for line, names in clusters.items()]

    @property
    def diff(self) -> bytes:
        diff = b""
        for key, changes in self.by_repository.items():
            if changes.changed and len(self.targets) > 1:
                repository = self.targets[key].repository
                diff += f"{REPOSITORY_HEADING}{repository.name} ({repository.branch})\n".encode()
            diff += changes.diff
        return diff

    def is_empty_in(self, key: str) -> bool:
        return not (key in self.by_repository and self.by_repository[key].clusters)

    def members_in(self, key: str) -> list[ClusterDraft]:
        """Those with something to commit there, if only their record."""
        names = set(self.by_repository[key].clusters)
        return [it for it in self.members if it.cluster.name in names]

    def contents_by_cluster(self, key: str) -> dict[int, ClusterContents]:
        by_cluster: dict[int, ClusterContents] = {}
        for member in self.members_in(key):
            edits, record = member.plan.edits_in(key), member.record
            by_cluster[member.cluster.pk] = ClusterContents(
                decisions=tuple(it.pk for it in member.inputs.decisions),
                borrowed=() if by_cluster else self.borrowed,  # One watch on them is enough.
                consented_gates=tuple(name for name, on in record.gates.items() if on),
                withheld_gates=record.exported.withheld_gates,
                opens_gates=any(edit.opened_gates for edit in edits),
                edits=tuple(edit.fingerprint for edit in edits),
                outcomes=tuple(self._of(member, it) for it in member.plan.included_in(key)),
            )
        return by_cluster

    def signed_bundle(self) -> bytes:
        if not self.group.wave:
            return zipped(self.members[0].bundle_files())
        each = {it.cluster.name: it.bundle_files() for it in self.members}
        return zipped(wave_bundle_files(self.group.wave, each))

    def _of(self, member: ClusterDraft, outcome: StepOutcome) -> ClusterOutcome:
        name = member.cluster.name if self.group.wave else ""
        return ClusterOutcome(**asdict(outcome), cluster=name)
