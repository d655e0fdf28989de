"""What an export takes from the database."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db import transaction

from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of, locked
from apps.reviews.approvals import approvals_of
from apps.reviews.mismatches import mismatches
from apps.reviews.models import Decision
from apps.reviews.selectors import in_force, with_seats
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext


@dataclass(frozen=True, slots=True)
class ExportInputs:
    """Read in one turn of the cluster's lock, which is given up before any rendering."""

    context: ClusterContext
    approvals: Approvals
    decisions: list[Decision]
    awaited: list[Decision] = field(default_factory=list)  # Stale until newcomers have answered.
    altered: str = ""  # Why the export may do nothing but close gates.

    def same_as(self, other: "ExportInputs") -> bool:
        mine = (self.decisions, self.awaited, self.context)
        return mine == (other.decisions, other.awaited, other.context)


def inputs_of(cluster: Cluster) -> ExportInputs:
    with transaction.atomic():
        cluster = locked(cluster)
        decisions, approvals = list(with_seats(in_force(cluster))), approvals_of(cluster)
        suspended = cluster.decisions.filter(is_suspended=True, subject__in=list(approvals.graces))
        awaited = list(with_seats(suspended))
        inputs = ExportInputs(context_of(cluster), approvals, decisions, awaited)
    return _without_altered(inputs)


def _without_altered(inputs: ExportInputs) -> ExportInputs:
    """An export signs its record with the portal's key, which would make a forgery look true."""
    numbers = {it.pk for it in (*inputs.decisions, *inputs.awaited)}
    altered = mismatches(numbers)
    if not altered:
        return inputs
    sound = numbers - {it.decision for it in altered}
    subjects = {it.subject for it in altered}
    graces = {name: it for name, it in inputs.approvals.graces.items() if name not in subjects}
    kept = _keeping(inputs, sound, others_are="altered")
    return dataclasses.replace(
        kept,
        approvals=dataclasses.replace(kept.approvals, graces=graces),
        awaited=[it for it in inputs.awaited if it.pk in sound],
        altered=f"A decision in force does not agree with the history. {altered[0].subject}: "
        f"{altered[0].detail} Restore the database, or have the decision revised and signed again.",
    )


def narrowed(inputs: ExportInputs, to: Collection[int]) -> ExportInputs:
    """For a rebuild: what was approved since the preview does not count."""
    kept = _keeping(inputs, to, others_are="approved-later")
    return dataclasses.replace(kept, context=ageless(inputs.context))


def _keeping(inputs: ExportInputs, numbers: Collection[int], *, others_are: str) -> ExportInputs:
    kept = [it for it in inputs.decisions if it.pk in numbers]
    subjects, approvals = {(it.kind, it.subject) for it in kept}, inputs.approvals
    pools = {name: it for name, it in approvals.pools.items() if ("pool", name) in subjects}
    workloads = {
        key: it for key, it in approvals.workloads.items() if ("workload", key) in subjects
    }
    others = dict.fromkeys(approvals.pools.keys() - pools.keys(), others_are)
    approvals = dataclasses.replace(
        approvals,
        pools=pools,
        workloads=workloads,
        cluster=approvals.cluster if ("cluster", "") in subjects else None,
        unapproved={**approvals.unapproved, **others},
    )
    return dataclasses.replace(inputs, approvals=approvals, decisions=kept)


def ageless(context: ClusterContext) -> ClusterContext:
    # A review can take days. What was seen live stands until a later read says otherwise.
    return dataclasses.replace(context, fresh=not context.from_git)
