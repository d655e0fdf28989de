"""Tables of plain decisions. After a refusal, a row is ticked only if it was sent ticked."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import actor_of
from apps.common.errors import Refused
from apps.fleet.models import Workload
from apps.fleet.selectors import cluster_named, context_of
from apps.reviews.approvals import approvals_of
from apps.reviews.forms import SigningForm, cleaned
from apps.reviews.models import Decision
from apps.reviews.services import bulk
from apps.reviews.shown import Seen
from apps.reviews.signable import bulk_eligibility, waiting_for
from apps.reviews.statements import statement_of
from apps.reviews.views.outages import Offer
from poolwarden.decisions.wording import describe_repair, describe_standing
from poolwarden.rules.wording import count

MOST_IN_BULK = 50


def propose_recommended(request: HttpRequest, cluster: str) -> HttpResponse:
    found, actor, refusal = cluster_named(cluster), actor_of(request), None
    ticked = request.POST.getlist("pool")
    if request.method == "POST":
        try:
            if not ticked:
                raise Refused("Choose at least one pool.")
            made = bulk.propose_recommended(actor=actor, cluster=found, pools=ticked)
        except Refused as error:
            refusal = error
        else:
            messages.success(request, f"Proposed {count(len(made), 'decision')}.")
            return redirect("inbox")
    cluster_context = context_of(found)
    rows = [
        {
            "pool": name,
            "owner": cluster_context.pool_owner(cluster_context.view.pools[name]),
            "now": describe_repair(cluster_context.view.pools[name].pool.budgets),
            "choices": terms.describe_choices(),
            "ticked": refusal is None or name in ticked,
        }
        for name, terms in bulk.recommendable(actor, cluster_context, approvals_of(found)).items()
    ]
    context = {"cluster": found, "rows": rows, "refusal": refusal}
    status = refusal.status if refusal else 200
    return render(request, "reviews/bulk_propose.html", context, status=status)


def sign_in_bulk(request: HttpRequest) -> HttpResponse:
    actor, refusal = actor_of(request), None
    ticked: dict[int, str] = {}
    if request.method == "POST":
        try:
            ticked = ticked_decisions(request)
            given = cleaned(SigningForm(request.POST))
            signed = bulk.sign_many(actor=actor, seen=_seen(request, ticked), **given)
        except Refused as error:
            refusal = error
        else:
            messages.success(request, f"You signed {count(len(signed), 'decision')}.")
            return redirect("inbox")
    eligibility = bulk_eligibility(waiting_for(actor))
    plain = [pk for pk, is_plain in eligibility.items() if is_plain]
    found = Decision.objects.filter(pk__in=plain[:MOST_IN_BULK]).select_related("cluster")
    shown = list(found.order_by("pk"))
    services = _own_services(shown)
    rows = [
        {
            "decision": decision,
            "statement": statement_of(decision),
            "team": _team_of(decision),
            "services": services[decision],
            # With another digest, it is no longer the row that was ticked.
            "ticked": refusal is None or ticked.get(decision.pk) == decision.digest,
        }
        for decision in shown
    ]
    context = {
        "rows": rows,
        "offer": _offer(services),
        "later": len(plain) - len(rows),
        "one_at_a_time": len(eligibility) - len(plain),
        "refusal": refusal,
        "typed": request.POST,
    }
    status = refusal.status if refusal else 200
    return render(request, "reviews/bulk_sign.html", context, status=status)


def _team_of(decision: Decision) -> str:
    return decision.basis.signers[0].team or ""  # A plain decision needs only the pool's owner.


def _own_services(decisions: list[Decision]) -> dict[Decision, list[str]]:
    """From the index, so that the list reads no cluster's snapshot."""
    indexed = Workload.objects.filter(
        cluster__in={it.cluster_id for it in decisions}, owner__in=set(map(_team_of, decisions))
    )
    owned = set(indexed.exclude(single_replica=False).values_list("cluster", "owner", "key"))
    services = {}
    for decision in decisions:
        pool, team = decision.for_pool, _team_of(decision)
        singles = pool.basis.single_replicas if pool else ()
        services[decision] = [key for key in singles if (decision.cluster_id, team, key) in owned]
    return services


def _offer(services: dict[Decision, list[str]]) -> Offer | None:
    asked = [decision for decision, keys in services.items() if keys]
    if not asked:
        return None
    statements = (describe_standing(_team_of(it), it.subject, it.review_by) for it in asked)
    keys = {key for keys in services.values() for key in keys}
    return Offer(sorted(keys), list(dict.fromkeys(statements)))


def _seen(request: HttpRequest, ticked: dict[int, str]) -> dict[int, Seen]:
    seen = {}
    for pk, digest in ticked.items():
        listed = request.POST.get(f"listed-{pk}", "").split()
        seen[pk] = Seen(digest, in_list=True, offers_acceptance=bool(listed), listed=listed)
    return seen


def ticked_decisions(request: HttpRequest) -> dict[int, str]:
    """By ID: the digest that its box carries, bare or sealed."""
    pairs = [value.partition(":") for value in request.POST.getlist("decision")]
    if not all(pk.isascii() and pk.isdigit() and len(pk) < 18 for pk, _, _ in pairs):
        raise Refused("The form was damaged. Reload the page.")
    return {int(pk): digest for pk, _, digest in pairs}
