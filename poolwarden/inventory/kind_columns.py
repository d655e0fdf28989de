"""The columns of the table of workload kinds."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

# What follows the loss of one pod's node.
Failure = Literal[
    "replaced",  # A new pod starts, without waiting for the old one.
    "stateful",  # The new pod needs the old one's name and disk, so it waits for it to go.
    "rerun",  # A run is lost, and nothing stops serving.
    "lost",  # Nothing recreates the pod.
    "per-node",  # The pod belongs to its node, and is no workload.
    "unknown",  # Its operator is not in the table.
]
Shape = Literal[
    "replicas",  # Any one pod can serve.
    "groups",  # Any one group can serve, and a group needs all of its pods.
    "quorum",  # More than half of its pods must serve.
    "singleton",  # It cannot have a second.
]


class PartKind(Struct, frozen=True, kw_only=True):
    """One part of what an operator runs, such as a model's predictor."""

    name: str
    shape: Shape = "replicas"
    noun: str = "replica"
    needed: bool = True  # The service is down without it.
    caveat: str = ""  # What else losing one of several can cost.

    # How to recognise its pods. A pod belongs to the first part that it matches.
    labels: dict[str, str] = {}
    member_suffix: str = ""  # Ends the name of its Deployment, where no label sets it apart.
    split_label: str = ""  # Each value of this label is a part of its own.
    group_label: str = ""  # Pods with one value of it fail together.
    size_annotation: str = ""  # How many pods a group has.
    spared_by: str = ""  # An annotation which says that the service outlives it.

    # Where it is described, below the kind's `settings`. The other paths start at that section.
    section: tuple[str, ...] | None = None
    minimum: tuple[str, ...] = ()
    default_minimum: int = 1
    autoscaled: bool = False
    autoscaled_by: str = ""  # A switch in `settings`. While it is off, `replicas` counts.
    group_size: tuple[str, ...] = ()
    pod_spec: tuple[str, ...] = ()
    setting: str = ""  # Its minimum in words, where a dotted path will not do.
    raising_note: str = ""  # What else raising its minimum does, or leaves undone.
    raising_obstacle: str = ""  # Why only a person may raise it.

    def named(self, value: str) -> str:
        return f"{self.name} {value}" if self.split_label and value else self.name


class WorkloadKind(Struct, frozen=True, kw_only=True):
    name: str
    api_version: str
    older_versions: tuple[str, ...] = ()  # Asked for when a cluster does not serve that one.
    operator: str = ""  # The project that runs it. Without one, it is read as a Deployment is.

    # How to recognise it. An operator may own several objects, each with its own replica count.
    # Following a top-level one to its owner would hide the one that has a single replica.
    top_level: bool = False
    hash_label: str = ""  # Ties its pods to it when their ReplicaSet is not in the input.
    obsolete: bool = False  # It is read, and nothing is assumed of it in a file or a sheet.
    made_of: tuple[str, ...] = ()  # The kinds of its members, which its operator makes.
    name_label: str = ""  # Names it on pods that also carry the `marks`.
    marks: dict[str, str] = {}
    member_name: str = ""  # A pattern that finds its `name` in that of its first kind of member.
    hint_label: str = ""  # On pods whose owner's name may be read with that pattern.

    # Where its minimum is set, unless an autoscaler sets it, and where its pods are described.
    minimum: Literal["spec.replicas", "always-one"] | None = None
    pod_template: tuple[str, ...] = ("spec", "template")
    settings: tuple[str, ...] = ("spec",)
    parts: tuple[PartKind, ...] = ()

    failure: Failure = "replaced"
    has_scale: bool = True  # A PDB needs its pods' controller to have that subresource.
    pdb_advice: str = ""  # How to get a PDB that allows drains, if its operator writes them.
    switches_over: tuple[str, ...] = ()  # Labels of a primary that is moved before a drain.

    # What to fetch. Completes "so ... is unknown"; a kind that has none is not asked for.
    fetched_for: str = ""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_custom(self) -> bool:
        return "." in self.group

    @property
    def resource(self) -> str:
        return f"{self.name.lower()}s"

    @property
    def crd(self) -> str:
        return f"{self.resource}.{self.group}"

    @property
    def list_path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.resource}"

    @property
    def list_paths(self) -> tuple[str, ...]:
        older = (f"/apis/{self.group}/{it}/{self.resource}" for it in self.older_versions)
        return (self.list_path, *older)

    @property
    def has_replicas(self) -> bool:
        return self.minimum == "spec.replicas"

    def part_with(self, member_name: str, labels: Mapping[str, str]) -> PartKind:
        matching = (
            part
            for part in self.parts
            if part.labels.items() <= labels.items() and member_name.endswith(part.member_suffix)
        )
        # A worker's Deployment has its predictor's labels.
        return max(matching, key=lambda part: len(part.member_suffix), default=self.parts[0])

    def part_named(self, name: str) -> PartKind:
        matching = (
            part
            for part in self.parts
            if name == part.name or (part.split_label and name.startswith(f"{part.name} "))
        )
        return next(matching, _ANY_PART)

    def minimum_path(self, part_name: str) -> tuple[str, ...] | None:
        """The keys that lead to a part's minimum, if one field of this object holds it."""
        part = self.part_named(part_name)
        if part.section is None or not part.minimum or part.split_label:
            return None
        return (*self.settings, *part.section, *part.minimum)


_ANY_PART = PartKind(name="")
