"""Kubernetes label requirements and tolerations."""

import operator
import re
from collections.abc import Iterable

from poolwarden.inventory.model import Part, Pool, Requirement, Taint, Toleration, Workload

POOL_LABEL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
Term = tuple[Requirement, ...]  # Requirements that must all hold.

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}


def admits(requirement: Requirement, value: str | None) -> bool:
    """Whether a label's value meets a requirement. None is a label that is absent."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    compare = _COMPARISONS.get(requirement.operator)
    if compare is None or len(requirement.values) != 1:
        return False
    number, bound = integer(value), integer(requirement.values[0])
    return number is not None and bound is not None and compare(number, bound)


def needs_label(requirement: Requirement) -> bool:
    return not admits(requirement, None)


def integer(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) else None


def pool_term(pool: Pool) -> Term:
    """What holds for the labels of every node that the pool launches."""
    return (*pool.requirements, *_exactly({**pool.labels, POOL_LABEL: pool.name}))


def workload_terms(workload: Workload | Part) -> tuple[Term, ...]:
    """A node suits the workload when it meets any one of these."""
    selector = _exactly(workload.node_selector)
    return tuple(selector + term for term in workload.node_affinity) or (selector,)


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )


def tolerates_all(tolerations: tuple[Toleration, ...], taints: Iterable[Taint]) -> bool:
    return all(
        any(tolerates(toleration, taint) for toleration in tolerations)
        for taint in taints
        if taint.effect != "PreferNoSchedule"
    )


def _exactly(labels: dict[str, str]) -> Term:
    return tuple(Requirement(key=k, operator="In", values=(v,)) for k, v in labels.items())
