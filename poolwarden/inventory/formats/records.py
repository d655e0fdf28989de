"""What the JSON and YAML readers hand on, so that nothing after them knows the format."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.formats import limits, wire
from poolwarden.inventory.formats.fields import dig, label, mapping_at, text_at, whole_number
from poolwarden.inventory.kinds import CONTROLLER_LIST_PATHS, KINDS, OPERATED

Path = tuple[str | int, ...]
LineFinder = Callable[[Path], int | None]

# The API groups of each kind that is read. The same name in another group is another thing.
GROUPS_OF_KIND = {
    **{kind.name: (kind.group,) for kind in KINDS.values()},
    **dict.fromkeys(("Node", "Namespace", "Event"), ("",)),
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim"), ("",)),
    **dict.fromkeys(("NodePool", "NodeClaim"), ("karpenter.sh",)),
    "Application": ("argoproj.io",),
    "HorizontalPodAutoscaler": ("autoscaling",),
    "PodDisruptionBudget": ("policy",),
    "EC2NodeClass": ("karpenter.k8s.aws",),
    "NodeClass": ("eks.amazonaws.com",),
    "CustomResourceDefinition": ("apiextensions.k8s.io",),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io",),
    "HelmRelease": ("helm.toolkit.fluxcd.io",),
}
_READ_WHOLE = frozenset(
    {
        "NodePool",
        "EC2NodeClass",
        "NodeClass",
        "ValidatingWebhookConfiguration",
        "HelmRelease",
        "Application",
        *(kind.name for kind in OPERATED),
    }
)
# A cluster may have none of these, so only their list tells "none" from "not asked for".
_LISTS = {
    f"{kind}List": kind
    for kind in ("PodDisruptionBudget", "HorizontalPodAutoscaler", "Event", *CONTROLLER_LIST_PATHS)
}
DRAIN_CONTROLLER = "graceful-drain-controller"
POOL_CRD = "nodepools.karpenter.sh"
EVENT_NAMESPACE = "default"  # Where Kubernetes files the events of nodes and pools.
KARPENTER_IMAGE = re.compile(
    r"(?:karpenter[^/:@]*/(?:[^/:@]+/)*controller|(?:^|/)karpenter(?:-controller)?)(?:[:@][^/]*)?$"
)

decode_object = msgspec.json.Decoder(wire.Object).decode


class Document(msgspec.Struct):
    """An object in full. Only the rare kinds that need it are decoded this far."""

    value: dict[str, Any]
    line_of: LineFinder


class Found(msgspec.Struct):
    object: wire.Object
    line: int | None = None
    document: Document | None = None
    misfit: str | None = None  # The field that has the wrong type, if one has.


class Omission(msgspec.Struct):
    """The input itself says that something is missing from it."""

    resource: str | None  # None when it does not say what.
    reason: str


class Listing(msgspec.Struct):
    """The API server's own list of one kind. Even when empty, it shows that the kind was read."""

    kind: str


Record = Found | Omission | Listing


def known_kind(item: wire.Object) -> str | None:
    groups = GROUPS_OF_KIND.get(item.kind)
    if groups and item.api_version.rpartition("/")[0] in groups:
        return item.kind
    return None


def needs_document(item: wire.Object, *, may_hold_pool: Callable[[], bool]) -> bool:
    kind = known_kind(item)
    if kind is None:
        return (
            not item.kind
            or item.items is not None
            or item.api_version.startswith("karpenter.sh/")
            or may_hold_pool()
        )
    if kind == "CustomResourceDefinition":
        return (item.metadata or wire.NO_METADATA).name == POOL_CRD
    if kind == "Namespace":
        return (item.metadata or wire.NO_METADATA).name == "kube-system"
    if kind == "Event":
        return (item.metadata or wire.NO_METADATA).namespace == EVENT_NAMESPACE
    if kind == "Deployment":
        return runs_karpenter(item) or runs_drain_controller(item)
    return kind in _READ_WHOLE


def runs_drain_controller(deployment: wire.Object) -> bool:
    name = (deployment.metadata or wire.NO_METADATA).name
    return isinstance(name, str) and DRAIN_CONTROLLER in name


def runs_karpenter(deployment: wire.Object) -> bool:
    labels = (deployment.metadata or wire.NO_METADATA).labels
    if label(labels, "app.kubernetes.io/name") == "karpenter":
        return True
    template = (deployment.spec or wire.NO_SPEC).template
    containers = template.spec.containers if template and template.spec else None
    return any(
        c.image and "karpenter" in c.image and KARPENTER_IMAGE.search(c.image[-300:])
        for c in containers or ()
    )


def from_value(
    value: object, line_of: LineFinder, *, within: dict[str, Any] | None = None
) -> Iterator[Record]:
    """The thorough path: records for any decoded value, a List or a bare array included."""
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from from_value(entry, _below(line_of, index), within=within)
    elif isinstance(value, dict) and is_list(value):
        yield from list_notes(value)
        yield from from_value(value["items"], _below(line_of, "items"), within=value)
    elif isinstance(value, dict):
        yield _found(_entry_type(within) | value if within else value, line_of)
    else:
        yield Found(wire.Object())  # Of no use, but it counts towards the limits.


def check_count(count: int) -> None:
    if count > limits.OBJECTS:
        raise InputError(f"It holds more than {limits.OBJECTS:,} objects.")


def is_list(value: dict[str, Any]) -> bool:
    if "items" not in value:
        return False
    items = value["items"]
    return isinstance(items, list) or (items is None and "apiVersion" in value)


def _entry_type(enclosing: dict[str, Any]) -> dict[str, Any]:
    """The API server leaves these fields out of the entries of a PodList and its like."""
    kind = text_at(enclosing, "kind").removesuffix("List")
    return {"apiVersion": text_at(enclosing, "apiVersion"), "kind": kind} if kind else {}


def inherit_type(item: wire.Object, header: dict[str, Any]) -> None:
    if not item.kind and (inherited := _entry_type(header)):
        item.kind = inherited["kind"]
        item.api_version = item.api_version or inherited["apiVersion"]


def list_notes(header: dict[str, Any]) -> Iterator[Omission | Listing]:
    if kind := _LISTS.get(text_at(header, "kind")):
        yield Listing(kind)
    if dig(header, "metadata", "continue"):
        yield Omission(None, "holds only one page of a longer list (it has a `continue` token)")


def _below(line_of: LineFinder, step: str | int) -> LineFinder:
    return lambda path: line_of((step, *path))


def _found(value: dict[str, Any], line_of: LineFinder) -> Found:
    misfit = None
    try:
        item = msgspec.convert(value, wire.Object)
    except msgspec.ValidationError as error:
        misfit = str(error).rpartition("`$.")[2].rstrip("`")
        item = _outline(value)
    return Found(item, line_of(()), Document(value, line_of), misfit)


def _outline(value: dict[str, Any]) -> wire.Object:
    """What can still be said of an object that does not fit the common shape."""
    try:
        metadata = msgspec.convert(mapping_at(value, "metadata"), wire.Metadata)
    except msgspec.ValidationError:
        metadata = wire.Metadata(
            name=text_at(value, "metadata", "name"),
            namespace=text_at(value, "metadata", "namespace"),
        )
    return wire.Object(
        api_version=text_at(value, "apiVersion"),
        kind=text_at(value, "kind"),
        metadata=metadata,
        spec=wire.Spec(replicas=whole_number(dig(value, "spec", "replicas"))),
    )
