"""The steps that give each part of a service enough replicas to outlive a node."""

from collections.abc import Iterator
from functools import partial

from poolwarden.inventory.kinds import SCALED_OBJECT, kind_named
from poolwarden.inventory.model import Part, Workload
from poolwarden.rollout.stages import SCOPE_FREEZES
from poolwarden.rollout.steps import CheckoutEdit, Step, applying, by_hand, manual_step
from poolwarden.rules.redundancy import (
    copies_of,
    operator_name,
    parts_of,
    rule_of,
    safe_minimum,
    single_parts,
    where_to_raise,
)
from poolwarden.sources.changes import SetMinimum, SetReplicas

_KEDA_PREFIX = "keda-hpa-"
_NUMBERS = {2: "two", 3: "three"}
_NEVER_ZERO = "It could scale to zero until now, and will keep its pods running when it is idle."
_NEXT_CLUSTER = (
    "KubeRay passes these numbers on only to the next RayCluster, which an upgrade starts."
)


def minimum_steps(workload: Workload, *, fresh: bool, notes: tuple[str, ...]) -> Iterator[Step]:
    """A part that has enough already gets its step too, so that Git is held to it."""
    needed = [part for part in parts_of(workload) if part.needed and part.shape != "singleton"]
    for part in needed:
        count, rule = safe_minimum(part), rule_of(workload, part)
        whose = f" of its {part.name}" if len(needed) > 1 else ""
        summary = f"Run {_NUMBERS[count]} replicas{whose}"
        woken = _NEVER_ZERO if part.autoscaled and part.minimum == 0 else ""
        is_ray_service = workload.kind == "RayService"
        told = filter(None, (woken, rule.raising_note, _NEXT_CLUSTER if is_ray_service else ""))
        step = partial(Step, SCOPE_FREEZES.number, "workload", workload.key)
        yield step(summary, _edit(workload, part, fresh=fresh), notes=tuple(told), edit_notes=notes)
        if is_ray_service and workload.pods and copies_of(part, workload.pods).listed < count:
            setting = rule.setting.format(number=count, part=part.name, service="the running one")
            reason = f"{_NEXT_CLUSTER} Until then, set {setting}."
            yield step(f"{summary} in the running RayCluster", _manual(workload, reason))


def _edit(workload: Workload, part: Part, *, fresh: bool) -> CheckoutEdit:
    if change := _change(workload, part):
        return applying(change, live=fresh and (part.minimum or 0) >= safe_minimum(part))
    if part in single_parts(workload) or part.minimum is None:
        obstacle = rule_of(workload, part).raising_obstacle or _why_unwritten(workload)
        return _manual(workload, f"Set {where_to_raise(workload, part)}. {obstacle}")
    return applying()


def _manual(workload: Workload, reason: str) -> CheckoutEdit:
    return by_hand(manual_step(workload.key, reason))


def _why_unwritten(workload: Workload) -> str:
    return f"Poolwarden cannot tell which field {operator_name(workload)} takes that from."


def _change(workload: Workload, part: Part) -> SetReplicas | SetMinimum | None:
    """None where no one setting of an object that the team writes is known to decide it."""
    key, count, scaler = workload.key, safe_minimum(part), workload.autoscaler
    # An earlier release stored KEDA's autoscaler under its own name.
    if scaler and (scaler.kind == SCALED_OBJECT or scaler.name.startswith(_KEDA_PREFIX)):
        is_named = scaler.kind == SCALED_OBJECT
        name = scaler.name if is_named else scaler.name.removeprefix(_KEDA_PREFIX)
        return SetMinimum(key, count, scaled_object=name)
    kind, rule = kind_named(workload.kind), rule_of(workload, part)
    if workload.operator or rule.raising_obstacle:
        return None
    if scaler or not workload.parts:
        return SetReplicas(key, count, scaler.name if scaler else None)
    if part.is_switched_off:
        return None
    is_written = rule.setting or kind.minimum_path(part.name)
    return SetMinimum(key, count, part=part.name) if is_written else None
