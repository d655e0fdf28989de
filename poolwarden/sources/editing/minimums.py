"""Raise the fewest replicas that a workload runs, in whichever object or value decides that."""

from collections.abc import Iterable

from poolwarden.inventory.kinds import MIN_SCALE_KEYS, SCALED_OBJECT
from poolwarden.sources.changes import SetMinimum, SetReplicas, Unsafe
from poolwarden.sources.editing import operators, recipes
from poolwarden.sources.editing.locate import (
    NotFound,
    autoscalers_of,
    find_namespaced,
    in_namespace,
    scales,
)
from poolwarden.sources.editing.recipes import AUTOSCALER
from poolwarden.sources.editing.writing import write
from poolwarden.sources.edits import FieldEdit, Path
from poolwarden.sources.files import Manifest
from poolwarden.sources.helm.workload_releases import Released, released
from poolwarden.sources.helm.workload_values import raise_written, set_rendered
from poolwarden.sources.places import Place, require_editable
from poolwarden.sources.repository import Repository

_PAUSED = ("metadata", "annotations", "autoscaling.keda.sh/paused-replicas")


def raise_minimum(place: Place, change: SetReplicas | SetMinimum) -> Repository:
    found = released(place, change.workload)
    try:
        return _raised(place, found, change)
    except Unsafe as refusal:
        if found is None:
            raise
        reason = f"{refusal.reason} The YAML is what the chart must render. Do not paste it."
        raise Unsafe(reason, file=refusal.file, line=refusal.line) from None


def _raised(place: Place, found: Released | None, change: SetReplicas | SetMinimum) -> Repository:
    namespace, kind, name = change.workload.split("/")
    holder = _holder_of(change)
    is_autoscaled = holder != (kind, name)
    if not is_autoscaled:
        _refuse_if_scaled(place, found, change)
    target = found.named(*holder) if found else None
    if target is None:
        try:
            target = find_namespaced(place, namespace, *holder)
        except NotFound:
            if found is None or found.objects is not None:
                raise
            if isinstance(change, SetMinimum) and not is_autoscaled:
                raise Unsafe(
                    f"The release in {found.release.file.path} seems to install it, from a chart "
                    "that is not in the repository."
                ) from None
            return raise_written(found, change.replicas, is_autoscaled=is_autoscaled)
        found = None
    if is_autoscaled and not scales(target, kind, name):
        reason = f"This autoscaler does not scale {kind} {name}."
        raise target.refusal(reason, "spec", "scaleTargetRef")
    if isinstance(change, SetMinimum) and target.kind == "Kafka":
        return _kafka_raised(place, found, target, change)
    return _written(place, found, target, _edits(place, target, change))


def _holder_of(change: SetReplicas | SetMinimum) -> tuple[str, str]:
    if isinstance(change, SetReplicas) and change.autoscaler:
        return AUTOSCALER, change.autoscaler
    if isinstance(change, SetMinimum) and change.scaled_object:
        return SCALED_OBJECT, change.scaled_object
    _, kind, name = change.workload.split("/")
    return kind, name


def _refuse_if_scaled(
    place: Place, found: Released | None, change: SetReplicas | SetMinimum
) -> None:
    """An autoscaler that only Git has yet would overrule the edit."""
    _, kind, name = change.workload.split("/")
    rendered = (found and found.objects) or ()
    beside = [
        x for x in rendered if x.kind in (AUTOSCALER, SCALED_OBJECT) and scales(x, kind, name)
    ]
    for scaler in (*beside, *autoscalers_of(place, change)):
        raise scaler.refusal(
            f"{scaler.kind} {scaler.name} decides how many replicas run. Raise its minimum to "
            f"{change.replicas} instead.",
            "spec",
        )


def _kafka_raised(
    place: Place, found: Released | None, kafka: Manifest, change: SetMinimum
) -> Repository:
    """`found` is the release that renders the Kafka, if one does."""
    if found:
        pools = [x for x in found.objects or () if x.kind == operators.KAFKA_NODE_POOL]
    else:
        pools = in_namespace(place, change.workload.partition("/")[0], operators.KAFKA_NODE_POOL)
    field = operators.kafka_field(kafka, pools, change.part, change.replicas)
    if field is None:
        return place.repository
    return _written(place, found, field[0], _edits_at(place, *field, change.replicas))


def _edits(place: Place, target: Manifest, change: SetReplicas | SetMinimum) -> list[FieldEdit]:
    paths: Iterable[Path]
    if isinstance(change, SetReplicas):
        paths = [recipes.MIN_REPLICAS if change.autoscaler else recipes.REPLICAS]
    elif target.get(*_PAUSED) is not None:
        raise target.refusal("KEDA is paused here, and holds it at this many replicas.", *_PAUSED)
    elif change.field and change.field[-1] in MIN_SCALE_KEYS:
        require_editable(place.repository, target, change.field[:-1])
        return operators.knative_edits(target, change.replicas)
    else:
        paths = (
            [change.field] if change.field else operators.worker_group_fields(target, change.part)
        )
    return [edit for path in paths for edit in _edits_at(place, target, path, change.replicas)]


def _edits_at(place: Place, target: Manifest, path: Path, replicas: int) -> list[FieldEdit]:
    require_editable(place.repository, target, path)
    return recipes.minimum_edits(target, path, replicas)


def _written(
    place: Place, found: Released | None, target: Manifest, edits: list[FieldEdit]
) -> Repository:
    if found and edits:
        return set_rendered(found, target, edits)
    return write(place.repository, target.document, edits)
