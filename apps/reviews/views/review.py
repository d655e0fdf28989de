from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import Actor, actor_of
from apps.accounts.teams import team_warnings
from apps.audit.models import Event
from apps.common.errors import Refused
from apps.fleet.selectors import context_of
from apps.reviews import shown
from apps.reviews.approvals import approvals_of
from apps.reviews.comparison import compare
from apps.reviews.forms import (
    PROPOSAL_FORMS,
    AcceptanceForm,
    ReasonForm,
    VerdictForm,
    cleaned,
    form_for,
)
from apps.reviews.models import Decision, Signoff
from apps.reviews.selectors import decision_numbered, has_subject, revisions_of
from apps.reviews.services import acceptances, comments, proposals, signatures
from apps.reviews.signable import fillable_seats
from apps.reviews.statements import statement_of
from apps.reviews.views.outages import outages_on_page
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.budgets import with_repair_budget
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import awaiting_newcomers, derive_gates
from poolwarden.decisions.options import has_options
from poolwarden.decisions.wording import describe_repair
from poolwarden.sources.changes import SetBudgets, snippet_for


def review(request: HttpRequest, pk: int) -> HttpResponse:
    actor, refusal = actor_of(request), None
    if request.method == "POST":
        try:
            messages.success(request, _act(request, actor, decision_numbered(pk)))
            return redirect("decision", pk)
        except Refused as error:
            refusal = error
    decision = decision_numbered(pk)
    cluster_context = context_of(decision.cluster)
    present = has_subject(cluster_context, decision.kind, decision.subject)
    approvals = approvals_of(decision.cluster)
    revisions = list(revisions_of(decision.cluster, decision.kind, decision.subject))
    previous = next((it for it in revisions if it.number < decision.number), None)
    is_changeable = not decision.cluster.archived_at
    context = {
        "cluster": decision.cluster,
        "decision": decision,
        "statement": statement_of(decision),
        "revisions": revisions,
        "previous": previous,
        "in_force": next((it for it in revisions if it.is_in_force and it != decision), None),
        "renews": decision.state == Decision.State.IN_REVIEW
        and any(it.approved_at for it in revisions),
        "changes": _changes(previous, decision) if previous else None,
        "events": Event.objects.filter(decision=pk).order_by("sequence"),
        "gaps": cluster_context.view.snapshot.gaps,
        "deadline": _deadline(decision, cluster_context, approvals),
        "refusal": refusal,
        "typed": request.POST,
        "may_comment": is_changeable and comments.may_comment(actor),
        "may_revise": is_changeable
        and present
        and proposals.may_propose(actor, cluster_context, decision.kind, decision.subject)
        and has_options(cluster_context, approvals, decision.kind, decision.subject),
        **(_actions_open_to(actor, decision) if is_changeable else {}),
        **_details(decision),
    }
    if present and decision.is_open:
        context |= _options(request, actor, decision, cluster_context, approvals)
    context |= outages_on_page(
        actor,
        decision,
        cluster_context,
        approvals,
        signable=context.get("signable_teams", []),
        signed=context.get("signed_teams", []),
    )
    if decision.state == Decision.State.IN_REVIEW:
        awaited = (seat.team for seat in decision.seats.all() if seat.state == "waiting")
        context["team_warnings"] = team_warnings(awaited).values()
    if context.get("signable_teams"):
        page = shown.review_page(
            decision,
            context.get("comparison"),
            gaps=cluster_context.view.snapshot.gaps,
            trying=context.get("is_trying", False),
        )
        context["shown"] = shown.seal(page, decision, actor)
    status = refusal.status if refusal else 200
    return render(request, "reviews/review.html", context, status=status)


def _act(request: HttpRequest, actor: Actor, decision: Decision) -> str:
    listed = request.POST.getlist("listed")
    if request.POST.get("action") == "accept":
        return _accept(actor, decision, listed, cleaned(AcceptanceForm(request.POST)))
    if "verdict" in request.POST:
        given = cleaned(VerdictForm(request.POST))
        if given["verdict"] == Signoff.Verdict.REJECT:
            del given["accept_outages"]  # One form holds both buttons.
        if _is_repeated(actor, decision, given):
            if not given.get("accept_outages"):
                return "You have already signed this revision."
            del given["verdict"], given["comment"]
            return _accept(actor, decision, listed, given)
        page = shown.unseal(request.POST.get("shown", ""), decision, given["digest"], actor)
        signatures.sign(actor=actor, decision=decision, page=page, listed=listed, **given)
        if decision.state == Decision.State.IN_REVIEW:
            return "You signed. It is approved once the other owners have too."
        return f"You {'signed' if decision.approved_at else 'rejected it'}. It is {decision.state}."
    given = cleaned(ReasonForm(request.POST))
    reason = given["reason"]
    actions: dict[str, tuple[Callable[[], None], str]] = {
        "comment": (
            lambda: comments.comment(actor=actor, decision=decision, text=reason),
            "Your comment is added.",
        ),
        "disown": (
            lambda: signatures.disown(actor=actor, decision=decision, **given),
            "The platform team has been asked to find the owner.",
        ),
        "unsign": (
            lambda: signatures.withdraw_signature(actor=actor, decision=decision, **given),
            "Your team's signature is withdrawn.",
        ),
        "unaccept": (
            lambda: acceptances.withdraw_standing(actor=actor, decision=decision, **given),
            "Your team's standing acceptance is withdrawn.",
        ),
        "withdraw": (
            lambda: proposals.withdraw_proposal(actor=actor, decision=decision, reason=reason),
            "The proposal is withdrawn.",
        ),
    }
    if (chosen := actions.get(request.POST.get("action", ""))) is None:
        raise Refused("Choose what to do with this decision.")
    chosen[0]()
    return chosen[1]


def _accept(actor: Actor, decision: Decision, listed: list[str], given: dict[str, Any]) -> str:
    acceptances.accept_outages(actor=actor, decision=decision, listed=listed, **given)
    return "Your team has signed, and its acceptance is recorded."


def _is_repeated(actor: Actor, decision: Decision, given: dict[str, Any]) -> bool:
    """A second tab has a form of its own, so `submit_once` cannot tell."""
    same = decision.seats.filter(
        decision__state__in=[Decision.State.IN_REVIEW, Decision.State.APPROVED],
        signoff__signer=actor.user,
        signoff__verdict=given["verdict"],
        signoff__digest=given["digest"],
        signoff__comment=given["comment"],
    )
    return same.exists() and not fillable_seats(actor).filter(decision=decision).exists()


def _deadline(decision: Decision, context: ClusterContext, approvals: Approvals) -> datetime | None:
    """When a live gate stops waiting for a follow-up's signatures, or for its services' answers."""
    if not (decision.follows_id and decision.is_open and decision.cluster.summary.pending_gates):
        return None
    gates = awaiting_newcomers(derive_gates(context, approvals))
    own = (it for gate in gates for it in gate.blockers if it.pool == decision.subject)
    return min((it.awaited_until for it in own if it.awaited_until), default=None)


def _actions_open_to(actor: Actor, decision: Decision) -> dict[str, Any]:
    """What the viewer can do here. The services decide; this only chooses what to offer."""
    in_review = decision.state == Decision.State.IN_REVIEW
    own = [seat for seat in decision.seats.all() if seat.team in actor.teams]
    unsigned = [seat for seat in own if in_review and seat.signoff is None]
    signable = list(fillable_seats(actor).filter(decision=decision)) if unsigned else []
    may_count = decision.is_open or decision.is_suspended
    is_proposal = in_review and not decision.asks_only_newcomers
    return {
        "signable_teams": sorted({seat.team for seat in signable}),
        "needs_a_colleague": unsigned[0] if unsigned and not signable else None,
        "signed_teams": sorted({seat.team for seat in own if seat.signoff and may_count}),
        "may_withdraw": is_proposal and (actor.is_platform or actor.user == decision.proposed_by),
    }


def _options(
    request: HttpRequest,
    actor: Actor,
    decision: Decision,
    context: ClusterContext,
    approvals: Approvals,
) -> dict[str, Any]:
    initial = PROPOSAL_FORMS[decision.kind].starting_from(decision)
    trying = request.GET if "try" in request.GET else None
    form = form_for(context, decision.kind, decision.subject, trying, initial)
    terms = decision.terms
    if trying is not None:
        form.full_clean()
        form.errors.pop("answer", None)
        terms = msgspec.structs.replace(terms, facts=form.draft_terms().facts)
    return {
        "comparison": compare(context, approvals, decision.subject, terms, actor),
        "proposed": decision.terms.option_key,
        "facts_form": form,
        "hold_is_ignored": decision.terms.option_key == "hold" and context.repair == "legacy",
        "is_trying": terms.facts != decision.terms.facts,
    }


def _changes(previous: Decision, decision: Decision) -> dict[str, list[str]]:
    def lines(revision: Decision) -> list[str]:
        statement = statement_of(revision)
        why = [f"Why: {revision.rationale}"] if revision.rationale else []
        teams = dict.fromkeys(it.team or "an unknown team" for it in revision.basis.signers)
        signers = [f"Needs the signature of {team}." for team in teams]
        return [
            *statement.choices,
            *statement.facts,
            *why,
            *signers,
            f"Review by {revision.review_by}.",
        ]

    old, new = lines(previous), lines(decision)
    return {
        "removed": [line for line in old if line not in new],
        "added": [line for line in new if line not in old],
    }


def _details(decision: Decision) -> dict[str, Any]:
    details = {"signed_yaml": msgspec.yaml.encode(decision.revision).decode()}
    if pool := decision.for_pool:
        terms, basis = pool.terms, pool.basis
        planned = with_repair_budget(basis.budgets, terms.choices.unhealthy_budget)
        details["budget_yaml"] = snippet_for(SetBudgets(decision.subject, planned))
        # A follow-up holds the first revision's budgets, which may be long gone.
        if not decision.follows_id:
            details["repair_before"] = {
                "on": describe_repair(basis.budgets),
                "off": "none: automatic repair was off for the whole cluster",
                "legacy": "legacy repair, which deletes a broken node at once",
            }.get(basis.repair or "", "unknown")
    return details
