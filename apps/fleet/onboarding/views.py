from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.accounts.actors import actor_of
from apps.common.edits import FormEdit
from apps.common.errors import Conflict, NotAllowed, Refused
from apps.common.pages import in_words, refusals_on, status_of
from apps.fleet.onboarding import services
from apps.fleet.onboarding.forms import AccessForm, ClusterRow, cluster_rows
from apps.fleet.onboarding.selectors import connected_repositories, repository_numbered
from apps.fleet.waves.services import lock_waves
from apps.repositories.services import RepositorySettings
from poolwarden.rules.wording import count


def repositories(request: HttpRequest) -> HttpResponse:
    form = AccessForm(request.POST or None, None)
    if form.is_valid():
        with refusals_on(form):
            settings = RepositorySettings(**form.changes())
            connected = services.connect_repository(actor=actor_of(request), settings=settings)
            return redirect(connected.get_absolute_url())
    context = {"form": form, "connected": connected_repositories()}
    return render(request, "onboarding/repositories.html", context, status=status_of(form))


def repository(request: HttpRequest, pk: int) -> HttpResponse:
    connected = repository_numbered(pk)
    rows = cluster_rows(request.POST or None, connected)
    has_operator, refusal = "prometheus_operator" in request.POST, None
    if rows.is_valid():
        chosen = [it for it in rows if it.cleaned_data.get("add")]
        try:
            entries = [it.entry() for it in chosen]
            added = services.add_clusters(
                actor=actor_of(request), pk=pk, clusters=entries, prometheus_operator=has_operator
            )
        except NotAllowed:
            raise
        except Refused as error:
            refusal = error
            _mark(chosen, error)
        else:
            messages.success(request, f"Added {count(len(added), 'cluster')}. Now import them.")
            return redirect("batches")
    found = {(it.found.pools_path, it.found.name): it.found for it in connected.suggestions}
    new = [it for it in connected.suggestions if not it.added_as]
    test = connected.settings.connection_test
    context = {
        "connected": connected,
        "search": connected.search,
        "tested": [connected.settings] if test else [],
        "is_testing": test and not test.ended,
        "formset": rows,
        "rows": [(it, found.get((it["pools_path"].value(), it["name"].value()))) for it in rows],
        "new": len(new),
        "own_folders": [
            it.own_folder for it in new if it.own_folder and not it.found.manifests_path
        ],
        "has_operator": has_operator,
        "refusal": refusal,
    }
    status = 400 if rows.is_bound else 200
    return render(request, "onboarding/repository.html", context, status=status)


def _mark(chosen: list[ClusterRow], refusal: Refused) -> None:
    """The refusal of one cluster names its field as `clusters.POSITION.FIELD`."""
    match (refusal.field or "").split("."):
        case ["clusters", position, name] if name in ClusterRow.base_fields:
            row = chosen[int(position)]
            row.add_error(name, in_words(refusal, row))


def repository_settings(request: HttpRequest, pk: int) -> HttpResponse:
    edit = FormEdit(
        request.POST or None, forms=lambda: [AccessForm(None, repository_numbered(pk).settings)]
    )
    connected = repository_numbered(pk)
    form = AccessForm(edit.data, connected.settings)
    if form.is_valid():
        with refusals_on(form), edit.saving(lock=lock_waves):
            saved = services.change_repository(
                actor=actor_of(request),
                pk=pk,
                changes=form.changes(),
                for_all=form.cleaned_data["for_all"],
            )
            sharing = len(set(saved.clusters) - set(saved.with_own_credentials))
            reach = f" for {count(sharing, 'cluster')}" if sharing else ""
            messages.success(request, f"The settings are saved{reach}.")
            return redirect(saved.get_absolute_url())
    context = {"connected": connected, "form": form, "edit": edit}
    return render(request, "onboarding/settings.html", context, status=status_of(form))


@require_POST
def search(request: HttpRequest, pk: int) -> HttpResponse:
    return redirect(services.search_repository(actor=actor_of(request), pk=pk).get_absolute_url())


def disconnect(request: HttpRequest, pk: int) -> HttpResponse:
    status = 200
    if request.method == "POST":
        try:
            services.disconnect_repository(actor=actor_of(request), pk=pk)
        except Conflict as refusal:  # The page says why.
            status = refusal.status
        else:
            messages.success(request, "The repository is disconnected.")
            return redirect("repositories")
    context = {"connected": repository_numbered(pk)}
    return render(request, "onboarding/disconnect.html", context, status=status)
