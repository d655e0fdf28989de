"""How far each decision has got in Git. The caller holds the clusters' locks."""

from collections.abc import Iterable

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.exports.contents import ClusterContents
from apps.exports.drafts.draft import ClusterDraft, Draft
from apps.exports.drafts.merged import once_merged, recorded_digests
from apps.exports.models import Drift, PullRequest
from apps.exports.progress import note_plan
from apps.exports.selectors import open_pull_requests_by_cluster
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.models import Decision
from apps.reviews.selectors import in_force, with_seats
from apps.reviews.services.states import note_delivery
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.rollout.steps import StepOutcome

Delivery = Decision.Delivery

_ON_A_BRANCH = (Delivery.EXPORTED, Delivery.PARTLY_EXPORTED)


def note_deliveries(draft: Draft, *, actor: Actor, path: str) -> None:
    """`draft` is of every decision in force, against the base branches."""
    pulls = open_pull_requests_by_cluster(it.cluster for it in draft.members)
    for member in draft.members:
        _note_cluster(member, pulls[member.cluster.pk], actor, path)


def _note_cluster(draft: ClusterDraft, pulls: list[PullRequest], actor: Actor, path: str) -> None:
    cluster, workspace = draft.cluster, draft.workspace
    merged = recorded_digests(workspace)
    by_pull = {it: it.contents.for_cluster(cluster) for it in pulls}
    planned = {it.pk for it in draft.inputs.decisions}
    current = list(with_seats(in_force(cluster)))
    was_merged, states = once_merged(workspace, current), {}
    for decision in (it for it in current if it.pk in planned):
        own = [it for it in draft.plan.outcomes if _is_for(it, decision)]
        pending = [it for it in own if it.status != "in-place"]
        carrying = [it for it in pulls if decision.pk in by_pull[it].decisions]
        holding = [by_pull[it] for it in carrying]
        state = _delivery(decision, own, pending, holding, decision.digest in merged)
        _note_drift(decision, pending, actor, was_merged=decision.pk in was_merged)
        if state != decision.delivery:
            states[decision.pk] = state
            _announce(decision, state, carrying, actor, path)
    carried = {pk for contents in by_pull.values() for pk in contents.decisions}
    ended = cluster.decisions.filter(delivery__in=_ON_A_BRANCH).exclude(
        pk__in=[*carried, *(it.pk for it in current)]
    )
    for decision in ended:
        if decision.digest not in merged:
            states[decision.pk] = Delivery.NOT_EXPORTED
        elif decision.delivery == Delivery.EXPORTED:
            states[decision.pk] = Delivery.MERGED
    note_delivery(states)
    note_plan(cluster, draft)


def note_no_repository(cluster: Cluster) -> None:
    on_branch = cluster.decisions.filter(delivery=Delivery.EXPORTED).values_list("pk", flat=True)
    note_delivery(dict.fromkeys(on_branch, Delivery.NOT_EXPORTED))


def _is_for(outcome: StepOutcome, decision: Decision) -> bool:
    return (outcome.kind, outcome.subject) == (decision.kind, decision.subject or NODE_REPAIR)


def _delivery(
    decision: Decision,
    own: list[StepOutcome],
    pending: list[StepOutcome],
    carrying: Iterable[ClusterContents],
    is_recorded: bool,
) -> Delivery:
    if not pending:
        was_exported = bool(carrying) or decision.delivery != Delivery.NOT_EXPORTED
        if is_recorded or (own and was_exported):
            return Delivery.MERGED
        # Such as an accepted outage, which changes nothing but the record.
        return Delivery.EXPORTED if carrying else Delivery.NOT_EXPORTED
    on_branch = {it.step for contents in carrying for it in contents.outcomes}
    carried = [it.step in on_branch for it in pending]
    if all(carried):
        return Delivery.EXPORTED
    part_merged = is_recorded and decision.delivery == Delivery.PARTLY_EXPORTED
    return Delivery.PARTLY_EXPORTED if any(carried) or part_merged else Delivery.NOT_EXPORTED


def _note_drift(
    decision: Decision, pending: list[StepOutcome], actor: Actor, *, was_merged: bool
) -> None:
    known = Drift.objects.filter(decision=decision)
    if not pending:
        if known.delete()[0]:
            summary = f"The repository matches {decision} again."
            audit.record("decision.restored-in-git", summary, actor=actor, about=decision.about)
        return
    last = pending[-1]
    cause = last.manual.reason if last.manual else " ".join(last.waits_for)
    reason = f"This is no longer in the base branch: {last.summary}. {cause}".strip()
    if not known.update(reason=reason) and was_merged:
        Drift.objects.create(decision=decision, reason=reason)
        audit.record(
            "decision.drifted-in-git",
            f"The repository no longer matches {decision}.",
            actor=actor,
            about=decision.about,
            reason=reason,
        )
        notices.drifted(decision, "repository")


def _announce(
    decision: Decision, state: Delivery, carrying: list[PullRequest], actor: Actor, path: str
) -> None:
    exported = state in _ON_A_BRANCH
    places = " and ".join(map(str, carrying))
    audit.record(
        "decision.exported" if exported else f"decision.{state}",
        f"{state.label}: {decision}" + (f", in {places}." if exported and places else "."),
        actor=actor,
        about=decision.about,
        before={"delivery": decision.delivery},
        after={"delivery": state, "commits": [it.commit for it in carrying]},
    )
    if exported:
        notices.exported(decision, next((it.url for it in carrying if it.url), path))
