import msgspec
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.accounts.actors import actor_of
from apps.accounts.models import Team
from apps.common.errors import Refused
from apps.common.uploads import small_upload
from apps.fleet.forms import OwnerForm
from apps.fleet.owner_sheets import everything_owned, preview_sheet
from apps.fleet.selectors import cluster_named, situation_of
from apps.fleet.services.ownership import Assignment, assign_owners
from poolwarden.rules.wording import count
from poolwarden.sheets.owners import OwnerRow, write_owners


def owners(request: HttpRequest, cluster: str) -> HttpResponse:
    found = cluster_named(cluster)
    if not found.snapshot_digest:
        return render(request, "fleet/cluster_empty.html", {"cluster": found})
    if request.method == "POST":
        form = OwnerForm(request.POST)
        if not form.is_valid():
            raise Refused("A team's name has 1 to 200 printable characters.")
        assignment = Assignment(**form.cleaned_data)
        assign_owners(actor=actor_of(request), cluster=found, assignments=[assignment])
        messages.success(request, f"Saved the owner of {assignment.name}.")
        return redirect(request.get_full_path())
    words = request.GET.get("q", "").strip().lower()
    rows = [
        row
        for row in everything_owned(situation_of(found))
        if words in row.name.lower() or words in (row.owner or "")
    ]
    rows.sort(key=lambda row: row.owner is not None or row.kind == "namespace")
    context = {
        "cluster": found,
        "page": Paginator(rows, 50).get_page(request.GET.get("page")),
        "words": words,
        "staffed": _staffed_teams(),
    }
    return render(request, "fleet/owners.html", context)


def owners_sheet(request: HttpRequest, cluster: str) -> HttpResponse:
    found = cluster_named(cluster)
    rows = [
        OwnerRow(line=0, cluster=found.name, kind=row.kind, name=row.name, team=row.owner or "")
        for row in everything_owned(situation_of(found))
        if row.kind != "namespace" or row.overridden
    ]
    response = HttpResponse(write_owners(rows), content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{found.name}-owners.csv"'
    return response


@require_POST
def import_owners(request: HttpRequest, cluster: str) -> HttpResponse:
    found, actor = cluster_named(cluster), actor_of(request)
    if "assignments" in request.POST:
        try:
            assignments = msgspec.json.decode(request.POST["assignments"], type=list[Assignment])
        except msgspec.DecodeError:
            raise Refused("The preview was damaged. Upload the file again.") from None
        changed = assign_owners(
            actor=actor, cluster=found, assignments=assignments, reason="From a spreadsheet."
        )
        messages.success(request, f"Changed {count(changed, 'owner')}.")
        return redirect("owners", found.name)
    actor.require_platform("change owners")
    try:
        content, name = small_upload(request.FILES.get("file"))
        preview = preview_sheet(content, name, found.name, situation_of(found))
    except Refused as refusal:
        context = {"cluster": found, "refusal": refusal}
        return render(request, "fleet/owners_preview.html", context, status=refusal.status)
    encoded = msgspec.json.encode([assignment for assignment, _ in preview.changes]).decode()
    return render(
        request,
        "fleet/owners_preview.html",
        {"cluster": found, "preview": preview, "assignments": encoded, "staffed": _staffed_teams()},
    )


def _staffed_teams() -> list[str]:
    teams = Team.objects.filter(members__is_active=True).distinct()
    return list(teams.values_list("name", flat=True))
