"""Find the one manifest that defines a pool or a workload."""

import re

from poolwarden.inventory.kinds import SCALED_OBJECT, kind_named
from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.sources.changes import Unsafe, WorkloadChange
from poolwarden.sources.editing.recipes import AUTOSCALER
from poolwarden.sources.editing.writing import rendered_by
from poolwarden.sources.files import Manifest
from poolwarden.sources.places import Place
from poolwarden.sources.text import line_number


class NotFound(Unsafe):
    """Nothing in the place defines the object, or seems to."""


def find_pool(place: Place, name: str) -> Manifest:
    if not place.path:
        raise Unsafe("No path to the NodePool files is configured.")
    reading = place.read(("NodePool",))
    # Other projects have a kind of the same name.
    pools = [each for each in reading.objects if each.group in ("karpenter.sh", "")]
    found = [each for each in pools if each.name == name]
    if reading.failures:  # Once the pool is found, only a namesake of it matters.
        for failure in (place.read(("NodePool",), name) if found else reading).failures:
            raise failure
    if not found:
        for each in pools:
            if has_placeholder(each.name):
                reason = f"This NodePool's name is computed, so it may or may not be {name}."
                raise each.refusal(reason, "metadata", "name")
    pool = _the_only(place, "NodePool", name, found)
    if pool.word("apiVersion") != "karpenter.sh/v1":
        raise pool.refusal("Only karpenter.sh/v1 NodePools are edited. Migrate this one first.")
    # A Helm template can happen to be valid YAML; the inventory tells the two apart.
    read = pool.file.snapshot if "{{" in pool.file.text and not rendered_by(pool) else None
    if read and read.unread and pool.file.is_plain and all(x.name != name for x in read.pools):
        raise pool.refusal(read.unread[0].reason)
    return pool


def find_namespaced(place: Place, namespace: str, kind: str, name: str) -> Manifest:
    if not place.path:
        raise NotFound("No path to the workloads' files is configured.")
    reading = place.read((kind,), name)
    namesakes = [each for each in reading.objects if each.name == name]
    if kind_named(kind).operator:  # Other projects have a Service or a Cluster too.
        namesakes = [each for each in namesakes if each.group == kind_named(kind).group]
    namespaces = {each: namespaces_of(place, each) for each in namesakes}
    found = [each for each in namesakes if namespace in namespaces[each]]
    if not found:
        found = [each for each in namesakes if all(map(has_placeholder, namespaces[each]))]
        if found and len(namesakes) > 1:
            raise found[0].refusal(
                f"Several manifests are named {kind} {name}, and none says that it is the one in "
                f"the namespace {namespace}."
            )
    for failure in reading.failures:  # That overlay may hold the object, or a namesake.
        raise failure
    manifest = _the_only(place, kind, name, found)
    if len(namespaces[manifest]) > 1:
        listed = ", ".join(sorted(namespaces[manifest]))
        raise manifest.refusal(f"This manifest is deployed to several namespaces: {listed}.")
    return manifest


def namespaces_of(place: Place, manifest: Manifest) -> set[str]:
    return place.repository.overlays.namespaces_of(manifest, rendered_by(manifest))


def autoscalers_of(place: Place, change: WorkloadChange) -> list[Manifest]:
    """Whatever in the files may scale a workload, and so overrule its `replicas`."""
    namespace, kind, name = change.workload.split("/")
    return [
        each
        for each in place.read((AUTOSCALER, SCALED_OBJECT), name).objects
        if scales(each, kind, name) and _may_be_in(namespaces_of(place, each), namespace)
    ]


def in_namespace(place: Place, namespace: str, kind: str) -> list[Manifest]:
    """Every object of a kind that may be deployed there."""
    reading = place.read((kind,))
    for failure in reading.failures:
        raise failure
    return [each for each in reading.objects if _may_be_in(namespaces_of(place, each), namespace)]


def scales(autoscaler: Manifest, kind: str, name: str) -> bool:
    target = autoscaler.child("spec", "scaleTargetRef")
    return (target.word("kind") or "Deployment", target.word("name")) == (kind, name)


def _may_be_in(namespaces: set[str], namespace: str) -> bool:
    return not namespaces or namespace in namespaces or any(map(has_placeholder, namespaces))


def _the_only(place: Place, kind: str, name: str, found: list[Manifest]) -> Manifest:
    if len(found) > 1:
        places = " and ".join(
            rendered_by(each) or f"{each.file.path} line {each.line_of()}" for each in found
        )
        raise found[0].refusal(f"{kind} {name} is defined more than once: in {places}.")
    # Templates, Terraform and embedded YAML can define an object without parsing as one.
    declares_kind = re.compile(rf"""\bkind\\?["']?\s*[:=]\s*\\?["']?{re.escape(kind)}\b""")
    declares_name = re.compile(rf"""\bname\\?["']?\s*[:=]\s*\\?["']?{re.escape(name)}(?![\w.$-])""")
    for file in place.files:
        if kind.encode() not in file.content or (found and found[0].file.path == file.path):
            continue
        if (file.is_plain and not file.fault) or not declares_kind.search(file.text):
            continue
        read = sum(each.kind == kind for each in place.written_in(file))
        if read < len(declares_kind.findall(file.text)) and (at := declares_name.search(file.text)):
            problem = f"cannot be read. {file.fault}" if file.is_plain else "computes it."
            also = f" It is also in {found[0].file.path}." if found else ""
            reason = f"{kind} {name} seems to be defined in this file, which {problem}{also}"
            raise file.refusal(reason, line_number(file.text, at.start()))
    if not found:
        where = "the repository" if place.path == "." else place.path
        raise NotFound(
            f"Nothing that Poolwarden can read in {where} defines {kind} {name}. Make the change "
            "wherever it is deployed from."
        )
    return found[0]
