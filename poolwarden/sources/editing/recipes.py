"""The edits that bring an object's data to what a change asks for. None, if it is there already."""

from typing import Any

from poolwarden.inventory.formats.fields import whole_number
from poolwarden.inventory.kinds import kind_named
from poolwarden.inventory.model import Budget
from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetFailover
from poolwarden.sources.edits import Append, FieldEdit, Path, Put, Quoted, Remove, dotted
from poolwarden.sources.files import Manifest

AUTOSCALER = "HorizontalPodAutoscaler"
BUDGETS = ("spec", "disruption", "budgets")
NODE_LIMIT = ("spec", "limits", "nodes")
REPLICAS = ("spec", "replicas")
MIN_REPLICAS = ("spec", "minReplicas")


def budget_edits(pool: Manifest, planned: tuple[PlannedBudget, ...]) -> list[FieldEdit]:
    path = (*pool.prefix, *BUDGETS)
    if written(pool, BUDGETS, list) is None:
        if any(each.origin is not None for each in planned):
            raise pool.refusal("The file has no budgets where some were expected.", *BUDGETS)
        budgets = [_entry_for(each.budget) for each in planned]
        if pool.get("spec", "disruption"):
            return [Put(path, budgets)]
        # The 1.14 CRD demands consolidateAfter in any disruption block; 0s is its default.
        block = path[:-1]
        return [Put((*block, "consolidateAfter"), "0s"), Put(path, budgets)]

    entries = pool.children(*BUDGETS)
    if len(entries) == len(planned) and all(map(_holds, entries, planned)):
        return []
    edits: list[FieldEdit] = []
    for each in planned:
        if each.origin is None:
            edits.append(Append(path, _entry_for(each.budget)))
        elif each.origin < len(entries):
            edits += _entry_edits(entries[each.origin], each.budget)
        else:
            raise pool.refusal("The file has fewer budgets than were expected.", *BUDGETS)
    # Removals come last, so that new entries have the old ones to take their style from.
    continued = {each.origin for each in planned}
    for index in reversed(range(len(entries))):
        if index not in continued:
            if _hides_something(entries[index].data):
                raise entries[index].refusal("A budget that should go holds a placeholder.")
            edits.append(Remove(path, index))
    return edits


def node_limit_edits(pool: Manifest, nodes: int) -> list[FieldEdit]:
    if count_at(pool, NODE_LIMIT) == nodes:
        return []
    as_written = Quoted(nodes) if isinstance(pool.get(*NODE_LIMIT), str) else nodes
    return [Put((*pool.prefix, *NODE_LIMIT), as_written)]


def minimum_edits(holder: Manifest, path: Path, replicas: int) -> list[FieldEdit]:
    """`path` leads to a fixed number of replicas, or to an autoscaler's minimum."""
    current, kind, key = count_at(holder, path), kind_named(holder.kind), str(path[-1])
    is_autoscaled = "min" in key
    if current is not None and current >= replicas:
        return []
    is_scalable = kind.parts or (kind.has_replicas and not kind.obsolete)
    if current is None and not (is_autoscaled or is_scalable):
        raise holder.refusal(f"This {holder.kind} has no spec.replicas to raise.", "spec")
    if current == 0 and not is_autoscaled:
        reason = "It is scaled to zero here, perhaps on purpose, and the edit would start it again."
        raise holder.refusal(reason, *path)
    if not is_autoscaled:
        return [Put((*holder.prefix, *path), replicas, first=True)]
    limit = (*path[:-1], key.replace("min", "max"))
    # Only a HorizontalPodAutoscaler needs a maximum. To KServe, zero means none.
    maximum = count_at(holder, limit) or (0 if holder.kind == AUTOSCALER else replicas)
    if maximum < replicas:
        reason = f"The autoscaler's {limit[-1]} must first be raised to {replicas} or more."
        raise holder.refusal(reason, *limit)
    return [Put((*holder.prefix, *path), replicas, after="scaleTargetRef")]


def annotation_edits(workload: Manifest, key: str, value: str) -> list[FieldEdit]:
    path = ("metadata", "annotations", key)
    if written(workload, path, (str, int)) == value:
        return []
    return [Put((*workload.prefix, *path), value)]


def tolerations_path(workload: Manifest) -> Path:
    return (*kind_named(workload.kind).pod_template, "spec", "tolerations")


def failover_edits(workload: Manifest, change: SetFailover) -> list[FieldEdit]:
    path = tolerations_path(workload)
    if written(workload, path[:-1], dict) is None:
        raise workload.refusal(f"This {workload.kind} has no pod template to change.", "spec")
    if written(workload, path, list) is None:
        return [Put((*workload.prefix, *path), change.tolerations)]
    entries = workload.child(*path).children()
    for entry in entries:
        if not isinstance(entry.data, dict) or _hides_something(entry.get("effect")):
            raise entry.refusal("A placeholder hides part of this toleration.")
        if _hides_something(entry.get("key")) and entry.word("effect") in ("", "NoExecute"):
            raise entry.refusal("A placeholder hides which taint this toleration is for.")
    edits: list[FieldEdit] = []
    for wanted in change.tolerations:
        matching = [entry for entry in entries if _tolerates(entry, wanted["key"])]
        if not matching:
            edits.append(Append((*workload.prefix, *path), wanted))
        for entry in matching:
            if not (entry.word("key") and entry.word("effect")):
                raise entry.refusal(
                    f"This toleration covers {wanted['key']} among other taints, so a time limit "
                    "on it would reach further than asked. Narrow it first."
                )
            if written(entry, ("tolerationSeconds",), (int, str)) != change.seconds:
                edits.append(Put((*entry.prefix, "tolerationSeconds"), change.seconds))
    return edits


def _tolerates(entry: Manifest, taint: object) -> bool:
    return (
        entry.word("key") in ("", taint)
        and entry.word("effect") in ("", "NoExecute")
        and (entry.word("operator") == "Exists" or not entry.word("value"))
    )


def written(manifest: Manifest, path: Path, shape: type | tuple[type, ...]) -> Any:
    """The value at a path, or None. Refuses a placeholder or a wrong shape on the way to it."""
    for depth in range(1, len(path) + 1):
        here = path[:depth]
        value = manifest.get(*here)
        if value is None:
            return None
        names = list(value) if isinstance(value, dict) else [value]
        if any(isinstance(name, str) and has_placeholder(name) for name in names):
            raise manifest.refusal(f"A placeholder hides the value of {dotted(here)}.", *here)
        container = list if here != path and isinstance(path[depth], int) else dict
        if not isinstance(value, shape if here == path else container):
            raise manifest.refusal(f"{dotted(here)} does not hold the expected type.", *here)
    return manifest.get(*path)


def count_at(manifest: Manifest, path: Path) -> int | None:
    value = written(manifest, path, (int, str))
    count = whole_number(value)
    if value is not None and count is None:
        raise manifest.refusal(f"{dotted(path)} is not a whole number.", *path)
    return count


def _entry_for(budget: Budget) -> dict[str, Any]:
    entry = {
        "nodes": Quoted(budget.nodes),
        "reasons": None if budget.reasons is None else list(budget.reasons),
        "schedule": budget.schedule and Quoted(budget.schedule),
        "duration": budget.duration,
    }
    return {key: value for key, value in entry.items() if value is not None}


def _holds(entry: Manifest, planned: PlannedBudget) -> bool:
    budget = planned.budget
    return (
        _same_window(entry, budget) and _same_nodes(entry, budget) and _same_reasons(entry, budget)
    )


def _same_window(entry: Manifest, budget: Budget) -> bool:
    window = (entry.get("schedule"), entry.get("duration"))
    return isinstance(entry.data, dict) and window == (budget.schedule, budget.duration)


def _same_nodes(entry: Manifest, budget: Budget) -> bool:
    nodes = entry.get("nodes")
    return budget.nodes == (Budget().nodes if nodes is None else nodes)


def _same_reasons(entry: Manifest, budget: Budget) -> bool:
    reasons = entry.get("reasons")
    if isinstance(reasons, list) and budget.reasons is not None:
        return set(map(str, reasons)) == set(budget.reasons)
    return reasons is None and budget.reasons is None


def _entry_edits(entry: Manifest, budget: Budget) -> list[FieldEdit]:
    if not _same_window(entry, budget):
        if _hides_something(entry.data):
            raise entry.refusal("A placeholder hides part of this budget.")
        raise entry.refusal("This budget is not the one that was expected here.")
    edits: list[FieldEdit] = []
    if not _same_nodes(entry, budget):
        written(entry, ("nodes",), (str, int))
        edits.append(Put((*entry.prefix, "nodes"), Quoted(budget.nodes)))
    if _same_reasons(entry, budget):
        return edits
    path = (*entry.prefix, "reasons")
    reasons = written(entry, ("reasons",), list)
    if budget.reasons is None:
        raise entry.refusal("This budget names reasons where none were expected.", "reasons")
    if _hides_something(reasons):
        raise entry.refusal("A placeholder hides one of this budget's reasons.", "reasons")
    if reasons is None:
        return [*edits, Put(path, list(budget.reasons), after="nodes")]
    edits += [Append(path, reason) for reason in budget.reasons if reason not in reasons]
    unwanted = [index for index, reason in enumerate(reasons) if reason not in budget.reasons]
    return edits + [Remove(path, index) for index in reversed(unwanted)]


def _hides_something(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_hides_something, [*value, *value.values()]))
    if isinstance(value, list):
        return any(map(_hides_something, value))
    return isinstance(value, str) and has_placeholder(value)
