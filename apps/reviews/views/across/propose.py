"""The form that proposes one decision in chosen clusters, with each cluster's forecast below."""

from contextlib import nullcontext

from django.contrib import messages
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import Actor, actor_of
from apps.audit import services as audit
from apps.common.errors import NotAllowed, NotFound, Refused
from apps.fleet.models import Cluster
from apps.fleet.waves.selectors import all_waves
from apps.reviews.comparison import MEANINGS
from apps.reviews.forms import SigningForm, cleaned
from apps.reviews.models import Decision
from apps.reviews.selectors import has_subject
from apps.reviews.services import across
from apps.reviews.services.proposals import may_propose
from apps.reviews.views.across.choose import OPEN, clusters_asked_for
from apps.reviews.views.across.drafts import Candidate, Drafts
from apps.reviews.views.across.rows import offer_in, take_common_statement
from poolwarden.decisions.options import TITLES
from poolwarden.rules.wording import count, listing

# Each takes a forecast and six of a form's thousand fields.
MOST_ON_A_PAGE = 100


def propose_across(request: HttpRequest, kind: str, subject: str = "") -> HttpResponse:
    actor, refusal = actor_of(request), None
    posted = request.POST if request.method == "POST" else None
    clusters = list(_having(clusters_asked_for(request), kind, subject))
    named = (posted or request.GET).getlist("cluster")
    clusters.sort(key=lambda it: it.name not in named)
    intent = request.POST.get("intent")
    is_proposing = intent in ("propose", "sign")
    refusals = audit.refusals("decision.refused", "propose across clusters", actor=actor)
    with refusals if is_proposing else nullcontext():
        candidates = _candidates(actor, clusters[:MOST_ON_A_PAGE], kind, subject)
    drafts = Drafts(actor, candidates, posted, request.GET.getlist("cluster"))
    errors = drafts.errors()
    if is_proposing:
        try:
            if errors:
                raise Refused("Nothing was proposed. Check the marked answers.")
            _check_all_are_there(named, drafts)
            signing = across.Signing(**cleaned(SigningForm(posted))) if intent == "sign" else None
            made = drafts.propose(signing=signing)
        except Refused as error:
            refusal = error
        else:
            messages.success(request, outcome_of(made))
            return redirect("proposal", made.decisions[0].proposal_id)
    rows, refused = ([], []) if errors else drafts.preview()
    context = {
        "kind": kind,
        "subject": subject,
        "drafts": drafts,
        "form": drafts.form,
        "waves": _by_wave(drafts),
        "left_out": len(clusters[MOST_ON_A_PAGE:]),
        "answers": [(key, TITLES[key], MEANINGS[key]) for key in drafts.answers],
        "has_own_facts": any(
            it.stated(it.fact_names) or it.errors for it in drafts.facts_forms.values()
        ),
        "errors": errors,
        "rows": rows,
        "refused": refused,
        "shared": take_common_statement(rows) if rows else None,
        "offer": offer_in(rows),
        "may_sign": any(row.may_sign for row in rows),
        "refusal": refusal,
        "typed": request.POST,
    }
    status = refusal.status if refusal else 200
    return render(request, "reviews/across/propose.html", context, status=status)


def outcome_of(made: across.Proposed) -> str:
    proposed = f"Proposed {count(len(made.decisions), 'decision')}"
    waiting = sum(it.state == Decision.State.IN_REVIEW for it in made.decisions)
    if not made.signed:
        return f"{proposed}. The owners have been asked to sign."
    rest = "The other owners have been asked." if waiting else "Nobody else needs to sign."
    return f"{proposed}, and signed {len(made.signed)}. {rest}"


def _having(clusters: QuerySet[Cluster], kind: str, subject: str) -> QuerySet[Cluster]:
    """The undecided first."""
    if kind == Decision.Kind.POOL:
        clusters = clusters.filter(pools__name=subject, pools__retired_at=None)
    elif kind == Decision.Kind.WORKLOAD:
        clusters = clusters.filter(workloads__key=subject)
    decided = Decision.objects.filter(OPEN, cluster=OuterRef("pk"), kind=kind, subject=subject)
    return clusters.alias(decided=Exists(decided)).order_by("decided", "name")


def _candidates(actor: Actor, clusters: list[Cluster], kind: str, subject: str) -> list[Candidate]:
    found = (Candidate(it, kind, subject) for it in sorted(clusters, key=lambda it: it.name))
    present = [it for it in found if has_subject(it.context, kind, subject)]
    if not present:
        raise NotFound(f"No imported cluster here has the {kind} {subject or 'decision'}.")
    allowed = [it for it in present if may_propose(actor, it.context, kind, subject)]
    if not allowed:
        raise NotAllowed(f"Only this {kind}'s owners and the platform role can propose for it.")
    return allowed


def _check_all_are_there(named: list[str], drafts: Drafts) -> None:
    if gone := sorted(set(named) - {it.cluster.name for it in drafts.chosen}):
        raise Refused(f"It can no longer be proposed in {listing(gone)}. Nothing was proposed.")


def _by_wave(drafts: Drafts) -> list[tuple[str, list[Candidate], bool]]:
    """Each wave's clusters, and whether all of them are chosen."""
    waves = []
    for wave in all_waves():
        if members := [it for it in drafts.candidates if it.cluster.wave == wave.name]:
            waves.append((wave.name, members, all(it in drafts.chosen for it in members)))
    return waves
