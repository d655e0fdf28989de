from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts.actors import actor_of
from apps.accounts.models import User
from apps.common.errors import NotFound
from apps.dashboard.teams import owned_pools, owned_workloads, team_summaries
from apps.notifications import channels
from apps.reviews.models import Decision
from apps.reviews.signable import awaited_seats
from poolwarden.owners.teams import team_name

SHOWN = 50
TEAMS_ON_A_PAGE = 25


def teams(request: HttpRequest) -> HttpResponse:
    # In the query, since a team's name can hold slashes and dots.
    if name := team_name(request.GET.get("team")):
        return _team(request, name)
    words = request.GET.get("q", "").strip().lower()
    everyone = team_summaries()
    found = [
        team
        for team in everyone
        if words in team.name or any(words in member.lower() for member in team.members)
    ]
    found.sort(key=lambda team: team.can_sign)
    context = {
        "page": Paginator(found, TEAMS_ON_A_PAGE).get_page(request.GET.get("page")),
        "words": words,
        "unstaffed": sum(not team.can_sign for team in everyone),
    }
    return render(request, "dashboard/teams.html", context)


def _team(request: HttpRequest, name: str) -> HttpResponse:
    actor, found = actor_of(request), team_summaries(only=name)
    if not found:
        raise NotFound(f"Nobody is in a team named {name}, and it owns nothing.")
    waiting = Decision.objects.filter(pk__in=awaited_seats().filter(team=name).values("decision"))
    pools = owned_pools().filter(owner=name).order_by("cluster__name", "name")
    workloads = owned_workloads().filter(owner=name).order_by("cluster__name", "key")
    context = {
        "team": found[0],
        "members": User.objects.filter(teams__name=name),
        "channels": channels.visible_to(actor).filter(team=name),
        "may_add_channel": channels.may_manage(actor, name),
        "waiting": waiting.select_related("cluster").order_by("pk")[:SHOWN],
        "pools": pools.select_related("cluster")[:SHOWN],
        "page": Paginator(workloads.select_related("cluster"), SHOWN).get_page(
            request.GET.get("page")
        ),
        "shown": SHOWN,
    }
    return render(request, "dashboard/team.html", context)
