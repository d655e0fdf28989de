"""One page on which a team reads a proposal for every cluster, and signs any of them."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import Actor, actor_of
from apps.common.errors import Refused
from apps.fleet.selectors import context_of
from apps.reviews import shown
from apps.reviews.approvals import approvals_of
from apps.reviews.forms import VerdictsForm, cleaned
from apps.reviews.models import Decision, Signoff
from apps.reviews.selectors import decisions_of_proposal
from apps.reviews.services import bulk
from apps.reviews.signable import fillable_seats
from apps.reviews.views.across.rows import Row, offer_in, row_for, take_common_statement
from apps.reviews.views.bulk import ticked_decisions
from poolwarden.rules.wording import count, listing

CLUSTERS_ON_A_PAGE = 50


def proposal(request: HttpRequest, pk: int) -> HttpResponse:
    actor, refusal = actor_of(request), None
    sent: dict[int, shown.Seen] = {}
    if request.method == "POST":
        try:
            sent = _ticked(request, actor)
            messages.success(request, _give_verdicts(request, actor, sent))
            return redirect("proposal", pk)
        except Refused as error:
            refusal = error
    decisions = decisions_of_proposal(pk)
    seats = fillable_seats(actor).filter(decision__proposal=pk)
    places = list(seats.values_list("team", "decision", "disowned"))
    teams = sorted({team for team, _, _ in places})
    wanted = request.POST.get("team") or request.GET.get("team")
    team = wanted if wanted in teams else next(iter(teams), None)
    is_asked = {decision: not disowned for name, decision, disowned in places if name == team}

    current = sorted(filter(_is_current, decisions), key=lambda it: it.pk not in is_asked)
    page = Paginator(current, CLUSTERS_ON_A_PAGE).get_page(request.GET.get("page"))
    rows = [_row(it, actor, team if it.pk in is_asked else None) for it in page]
    for row in rows:
        decision = row.decision
        if not row.may_sign:
            continue
        row.sealed = shown.seal_seen(row.seen(decision.digest), _place(decision.pk, team), actor)
        earlier = sent.get(decision.pk)
        row.has_changed = earlier is not None and earlier.digest != decision.digest
        row.is_ticked = bool(earlier and not row.has_changed) if refusal else is_asked[decision.pk]
    context = {
        "first": (current or decisions)[0],
        "total": len(decisions),
        "approved": sum(it.is_in_force for it in decisions),
        "ended": [it for it in decisions if not _is_current(it)],
        "rows": rows,
        "page": page,
        "shared": take_common_statement(rows) if rows else None,
        "offer": offer_in(rows),
        "may_sign": any(row.may_sign for row in rows),
        "team": team,
        "teams": teams,
        "refusal": refusal,
        "typed": request.POST,
    }
    status = refusal.status if refusal else 200
    return render(request, "reviews/across/proposal.html", context, status=status)


def _is_current(decision: Decision) -> bool:
    return decision.is_open and not decision.cluster.archived_at


def _row(decision: Decision, actor: Actor, team: str | None) -> Row:
    cluster = decision.cluster
    return row_for(decision, context_of(cluster), approvals_of(cluster), actor, signing_for=team)


def _place(decision: int, team: str | None) -> str:
    return f"decision:{decision}:{team}"


def _ticked(request: HttpRequest, actor: Actor) -> dict[int, shown.Seen]:
    ticked, team = ticked_decisions(request), request.POST.get("team")
    if not ticked:
        raise Refused("Tick at least one cluster.")
    return {pk: shown.unseal_seen(it, _place(pk, team), actor) for pk, it in ticked.items()}


def _give_verdicts(request: HttpRequest, actor: Actor, seen: dict[int, shown.Seen]) -> str:
    given = cleaned(VerdictsForm(request.POST))
    is_rejection = given["verdict"] == Signoff.Verdict.REJECT
    if is_rejection:
        del given["accept_outages"]  # One form holds both buttons.
    decisions = bulk.sign_many(actor=actor, seen=seen, **given)
    clusters = listing(it.cluster.name for it in decisions)
    if is_rejection:
        return f"You rejected it for {clusters}."
    waiting = sum(it.state == Decision.State.IN_REVIEW for it in decisions)
    if not waiting:
        return f"You signed for {clusters}. It is approved there."
    return f"You signed for {clusters}. Other owners have yet to in {count(waiting, 'cluster')}."
