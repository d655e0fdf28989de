from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    When,
    prefetch_related_objects,
)
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.actors import Actor, actor_of
from apps.common.errors import Refused
from apps.fleet.models import Cluster, Pool, Workload
from apps.reviews.models import Decision, Seat, Standing
from apps.reviews.selectors import today, with_seats
from apps.reviews.services.bulk import sign_many
from apps.reviews.statements import statement_of
from poolwarden.rules.wording import count

State = Decision.State
SHOWN_TO_SIGN, SHOWN = 20, 10
MOST_IN_BULK = 50
EXPIRY_HORIZON = timedelta(days=30)
# Sorts out what to fetch. `may_be_signed_in_bulk` has the last word.
_CAN_CAUSE_AN_OUTAGE = (
    Q(stored_basis__constrained=True)
    | Q(stored_basis__constrained_as_proposed=True)
    | Q(choices__has_key="when_full")
    | Q(choices__terminate_first_drift=True)
    | Q(choices__reboot=True)
)


def inbox(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    mine = list(_seats_to_sign(actor).values_list("decision", flat=True).distinct())
    first = Decision.objects.filter(pk__in=mine[:SHOWN_TO_SIGN]).order_by("pk")
    to_sign = list(first.select_related("cluster", "proposed_by"))
    involved = Decision.objects.filter(
        Q(proposed_by=actor.user)
        | Exists(Seat.objects.filter(decision=OuterRef("pk"), team__in=actor.teams))
    )
    waiting = involved.filter(state=State.IN_REVIEW).exclude(
        Exists(_seats_to_sign(actor).filter(decision=OuterRef("pk")))
    )
    expiring = (Decision.objects if actor.is_platform else involved).filter(
        state=State.APPROVED, review_by__lte=today() + EXPIRY_HORIZON
    )
    pools = Pool.objects.filter(owner__in=actor.teams, retired_at=None, auto_mode=False)
    workloads = Workload.objects.filter(owner__in=actor.teams).exclude(single_replica=False)
    context = {
        "teams": sorted(actor.teams),
        "to_sign": [(decision, statement_of(decision)) for decision in to_sign],
        "to_sign_count": len(mine),
        "offer_bulk": sum(decision.may_be_signed_in_bulk for decision in to_sign) > 1,
        "waiting": with_seats(waiting)[:SHOWN],
        "expiring": expiring.select_related("cluster").order_by("review_by")[:SHOWN],
        "undecided_pools": _undecided(pools, "pool", "name", first="constrained"),
        "undecided_workloads": _undecided(
            workloads, "workload", "key", first="on_constrained_pool"
        ),
        "shown": SHOWN,
        "has_clusters": Cluster.objects.exists(),
        **(_for_platform() if actor.is_platform else {}),
    }
    return render(request, "dashboard/inbox.html", context)


def sign_in_bulk(request: HttpRequest) -> HttpResponse:
    actor, refusal = actor_of(request), None
    if request.method == "POST":
        try:
            team = request.POST.get("team")
            signed = sign_many(actor=actor, digests=_seen(request), team=team)
        except Refused as error:
            refusal = error
        else:
            messages.success(request, f"You signed {count(signed, 'decision')}.")
            return redirect("inbox")
    seats = _seats_to_sign(actor).filter(decision__kind=Decision.Kind.POOL)
    mine = Decision.objects.filter(pk__in=seats.values("decision")).order_by("pk")
    found = mine.values_list("pk", Case(When(_CAN_CAUSE_AN_OUTAGE, then=True), default=False))
    likely = [pk for pk, risky in found if not risky]
    first = Decision.objects.filter(pk__in=likely[:MOST_IN_BULK]).order_by("pk")
    plain = [it for it in first.select_related("cluster") if it.may_be_signed_in_bulk]
    prefetch_related_objects(plain, "seats")
    later = len(likely[MOST_IN_BULK:])
    teams = {seat.team for it in plain for seat in it.seats.all() if not seat.signoff_id}
    context = {
        "rows": [(decision, statement_of(decision)) for decision in plain],
        "later": later,
        "one_at_a_time": len(found) - len(plain) - later,
        "teams": sorted(teams & actor.teams),
        "refusal": refusal,
    }
    status = refusal.status if refusal else 200
    return render(request, "dashboard/bulk_sign.html", context, status=status)


def _seen(request: HttpRequest) -> dict[int, str]:
    pairs = [value.partition(":") for value in request.POST.getlist("decision")]
    if not all(pk.isascii() and pk.isdigit() and len(pk) < 18 for pk, _, _ in pairs):
        raise Refused("The form was damaged. Reload the page.")
    return {int(pk): digest for pk, _, digest in pairs}


def _seats_to_sign(actor: Actor) -> QuerySet[Seat]:
    in_other_role = Seat.objects.filter(
        decision=OuterRef("decision"),
        signoff__signer=actor.user,
        decision__cluster__one_person_may_sign_both_roles=False,
    ).exclude(role=OuterRef("role"))
    return Seat.objects.filter(
        ~Exists(in_other_role),
        decision__state=State.IN_REVIEW,
        team__in=actor.teams,
        signoff=None,
        disowned="",
    ).order_by("decision_id")


def _undecided(rows: QuerySet[Any], kind: str, name_field: str, *, first: str) -> QuerySet[Any]:
    revisions = Decision.objects.filter(
        cluster=OuterRef("cluster"), kind=kind, subject=OuterRef(name_field)
    )
    undecided = rows.filter(~Exists(revisions.filter(state__in=[State.IN_REVIEW, State.APPROVED])))
    # Cut to length before the join: PostgreSQL expects one row here, and plans the join for one.
    order = (f"-{first}", "pk")
    shown = rows.model.objects.filter(pk__in=undecided.order_by(*order)[:SHOWN]).order_by(*order)
    annotated: QuerySet[Any] = shown.select_related("cluster").annotate(
        subject=F(name_field), last_state=Subquery(revisions.values("state")[:1])
    )
    return annotated


def _for_platform() -> dict[str, Any]:
    unexported = Q(
        decisions__state=State.APPROVED,
        decisions__seen_live=False,
        decisions__delivery=Decision.Delivery.NOT_EXPORTED,
    )
    unowned = Seat.objects.filter(decision__state=State.IN_REVIEW).exclude(~Q(team=""), disowned="")
    return {
        "unconsented": Standing.objects.exclude(unconsented_gates=[]).select_related("cluster"),
        "unowned": unowned.select_related("decision__cluster")[:SHOWN],
        "to_export": Cluster.objects.filter(unexported)
        .annotate(approved=Count("decisions"))
        .order_by("name")[:SHOWN],
    }
