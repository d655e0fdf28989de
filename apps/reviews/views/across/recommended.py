"""The recommended decision for every undecided pool with room, across clusters, in one step."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import Actor, actor_of
from apps.common.errors import Refused
from apps.fleet.models import Cluster, Pool
from apps.fleet.selectors import cluster_named, context_of
from apps.reviews import shown
from apps.reviews.approvals import approvals_among
from apps.reviews.models import Decision
from apps.reviews.services import across, bulk, proposals
from apps.reviews.views.across.choose import clusters_asked_for, is_decided
from apps.reviews.views.across.propose import outcome_of
from apps.reviews.views.across.rows import Row, row_for, take_common_statement

MOST_POOLS = 100  # Each takes a forecast.


def propose_recommended(request: HttpRequest) -> HttpResponse:
    actor, refusal = actor_of(request), None
    ticked: across.Previews = {}
    if request.method == "POST":
        try:
            ticked = _ticked(request, actor)
            made = across.propose_recommended_across(
                actor=actor,
                clusters=[cluster_named(name) for name in {name for name, _ in ticked}],
                signing=across.Signing() if request.POST.get("intent") == "sign" else None,
                previews=ticked,
            )
        except Refused as error:
            refusal = error
        else:
            messages.success(request, outcome_of(made))
            return redirect("propose-across")
    rows, has_more = _first_rows(request, actor)
    alike = defaultdict(list)
    for row in rows:
        draft = row.decision
        earlier = ticked.get((draft.cluster.name, draft.subject))
        row.has_changed = earlier is not None and earlier.digest != row.draft_digest
        row.is_ticked = refusal is None or bool(earlier and not row.has_changed)
        alike[draft.subject, draft.choices["unhealthy_budget"]].append(row)
    context = {
        "pools": [(key[0], take_common_statement(alike[key]), alike[key]) for key in sorted(alike)],
        "signable": sum(row.may_sign for row in rows),
        "has_more": has_more,
        "refusal": refusal,
    }
    status = refusal.status if refusal else 200
    return render(request, "reviews/across/recommended.html", context, status=status)


def _first_rows(request: HttpRequest, actor: Actor) -> tuple[list[Row], bool]:
    """And whether there are more."""
    pools = Pool.objects.filter(
        ~is_decided("pool", "name"), cluster=OuterRef("pk"), retired_at=None, constrained=False
    )
    if not actor.is_platform:
        pools = pools.filter(owner__in=actor.teams)
    clusters = clusters_asked_for(request).filter(Exists(pools)).order_by("name")
    rows = list(islice((row for it in clusters for row in _rows_of(it, actor)), MOST_POOLS + 1))
    return rows[:MOST_POOLS], len(rows) > MOST_POOLS


def _rows_of(cluster: Cluster, actor: Actor) -> Iterator[Row]:
    context, decisions = context_of(cluster), list(cluster.decisions.all())
    approvals = approvals_among([it for it in decisions if it.state != Decision.State.SUPERSEDED])
    for name, terms in bulk.recommendable(actor, context, approvals).items():
        draft = Decision(cluster=cluster, kind=Decision.Kind.POOL, subject=name)
        draft.review_by = proposals.review_date(terms, None)
        earlier = [it for it in decisions if (it.kind, it.subject) == (draft.kind, name)]
        basis = proposals.draft_revision(draft, terms, earlier, context, approvals)
        # This page offers no acceptance of outages, so it asks no team's question.
        row = row_for(draft, context, approvals, actor, signing_for=None)
        row.may_sign = any(it.team in actor.teams for it in basis.signers)
        row.sealed = shown.seal_seen(row.seen(row.draft_digest), _place(cluster.name, name), actor)
        yield row


def _place(cluster: str, pool: str) -> str:
    return f"recommended:{cluster}:{pool}"


def _ticked(request: HttpRequest, actor: Actor) -> across.Previews:
    values = [value.split(":", 3) for value in request.POST.getlist("pool")]
    if not values:
        raise Refused("Choose at least one pool.")
    if any(len(parts) != 4 for parts in values):
        raise Refused("The form was damaged. Reload the page.")
    if request.POST.get("intent") != "sign":  # Only a signature records what its page showed.
        return {(cluster, pool): shown.Seen(digest) for cluster, pool, digest, _ in values}
    return {
        (cluster, pool): shown.unseal_seen(sealed, _place(cluster, pool), actor)
        for cluster, pool, _, sealed in values
    }
