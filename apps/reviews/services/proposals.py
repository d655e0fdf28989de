from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import msgspec

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.common.errors import Conflict, NotAllowed, NotFound, Refused
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision, about_subject
from apps.reviews.selectors import has_subject, revisions_of, teams_of, today
from apps.reviews.services import states
from apps.reviews.services.seats import seat_signers
from apps.reviews.services.summaries import acting_on, deciding
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.basis import Basis, basis_for
from poolwarden.decisions.budgets import Caps, signed_caps
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.refusals import check_terms
from poolwarden.decisions.terms import ChoiceRefused, ClusterChoices, Terms, parse_terms

DEFAULT_TERM = timedelta(days=365)
LONGEST_TERM = timedelta(days=3 * 365)


def propose(
    *,
    actor: Actor,
    cluster: Cluster,
    kind: str,
    subject: str,
    choices: Mapping[str, Any],
    facts: Mapping[str, Any],
    rationale: str = "",
    review_by: date | None = None,
) -> Decision:
    about = about_subject(cluster, kind, subject)
    with (
        audit.refusals("decision.refused", "propose a decision", actor=actor, about=about),
        deciding(cluster) as (cluster, context),
    ):
        check_may_propose(actor, context, kind, subject)
        approvals = approvals_of(cluster)
        terms = checked_terms(context, approvals, kind, subject, choices, facts)
        draft = Decision(cluster=cluster, kind=kind, subject=subject, rationale=rationale)
        return open_revision(draft, terms, review_by, actor, context, approvals)


def withdraw_proposal(*, actor: Actor, decision: Decision, reason: str = "") -> None:
    with acting_on(decision, actor, "decision.refused", f"withdraw {decision}"):
        decision.refresh_from_db()
        if not (actor.is_platform or actor.user == decision.proposed_by):
            raise NotAllowed("Only its proposer or the platform role can withdraw a proposal.")
        if decision.state != Decision.State.IN_REVIEW:
            raise Conflict(f"This revision is {decision.state}, so it is no longer a proposal.")
        if decision.asks_only_newcomers:
            raise Conflict("This revision only asks newcomers. To end it, propose another.")
        reasons = [f"{actor.name} withdrew the proposal. {reason}".strip()]
        states.move(decision, Decision.State.WITHDRAWN, actor=actor, reasons=reasons)


def may_propose(actor: Actor, context: ClusterContext, kind: str, subject: str) -> bool:
    return actor.is_platform or not actor.teams.isdisjoint(teams_of(context, kind, subject))


def check_may_propose(actor: Actor, context: ClusterContext, kind: str, subject: str) -> None:
    if not has_subject(context, kind, subject):
        where = "" if kind == Decision.Kind.POOL else " on any pool"
        raise NotFound(f"The latest import has no {kind} {subject}{where}.")
    if not may_propose(actor, context, kind, subject):
        raise NotAllowed(f"Only this {kind}'s owners and the platform role can propose for it.")


def checked_terms(
    context: ClusterContext,
    approvals: Approvals,
    kind: str,
    subject: str,
    choices: Mapping[str, Any],
    facts: Mapping[str, Any],
) -> Terms:
    try:
        terms = parse_terms(kind, choices, facts)
        check_terms(context, approvals, subject, terms, today=today())
    except ChoiceRefused as refusal:
        raise Refused(str(refusal), refusal.field) from None
    return terms


def draft_revision(
    decision: Decision,
    terms: Terms,
    earlier: list[Decision],
    context: ClusterContext,
    approvals: Approvals,
) -> Basis:
    """Fills in what proposing would store, and saves nothing. `earlier` is newest first."""
    decision.number = earlier[0].number + 1 if earlier else 1
    decision.choices = msgspec.to_builtins(terms.choices)
    decision.facts = msgspec.to_builtins(terms.facts)
    basis = basis_for(
        context,
        decision.subject,
        terms,
        hold_signed=decision.subject in approvals.signed_holds,
        on_the_way=_on_the_way(earlier),
    )
    decision.rest_on(basis)
    return basis


def open_revision(
    decision: Decision,
    terms: Terms,
    review_by: date | None,
    actor: Actor,
    context: ClusterContext,
    approvals: Approvals,
    *,
    quietly: bool = False,
) -> Decision:
    """Saves checked terms as the subject's next revision. The caller holds the cluster's lock."""
    earlier = list(revisions_of(decision.cluster, decision.kind, decision.subject))
    decision.review_by = review_date(terms, review_by)
    decision.proposed_by = actor.require_user()
    basis = draft_revision(decision, terms, earlier, context, approvals)
    states.supersede(decision, Decision.State.IN_REVIEW, actor=actor)
    decision.save()
    seats = seat_signers(decision, basis)
    audit.record(
        "decision.proposed",
        f"Proposed {decision}: {' '.join(terms.describe_choices())}",
        actor=actor,
        about=decision.about,
        reason=decision.rationale,
        before={"choices": earlier[0].choices, "facts": earlier[0].facts} if earlier else None,
        after=decision.as_proposed,
    )
    if not quietly:
        notices.your_turn(decision, seats, actor)
    return decision


def review_date(terms: Terms, asked: date | None) -> date:
    review_by = asked or today() + DEFAULT_TERM
    if not today() < review_by <= today() + LONGEST_TERM:
        raise Refused("The review date must be after today and within three years.", "review_by")
    match terms.choices:
        case ClusterChoices(repair="legacy", legacy_expires=expires):
            return min(review_by, expires or review_by)
    return review_by


def _on_the_way(earlier: list[Decision]) -> tuple[Caps, ...]:
    pending = []
    for decision in earlier:
        # Once a revision has been live, its budget coming back is someone's edit, not an export.
        if decision.first_seen_live_at:
            break
        if decision.approved_at and decision.kind == Decision.Kind.POOL:
            pending.append(signed_caps(decision.choices["unhealthy_budget"]))
    return tuple(sorted(set(pending)))
