from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from apps.accounts.actors import actor_of
from apps.exports import afterwards, manual_tasks, selectors, services
from apps.exports.branches import pull_requests
from apps.exports.diff_view import split_diff
from apps.exports.downloads import bundle_response
from apps.exports.drafts.group_workspace import targets_of_group
from apps.exports.groups import Group
from apps.exports.models import Export, PullRequest
from apps.exports.outcome_view import merged
from apps.fleet.selectors import cluster_named
from apps.fleet.waves.selectors import all_waves, clusters_in, wave_named
from poolwarden.rollout.steps import PROOFS

FILES_ON_A_PAGE = 50

_EXPORTS = Export.objects.select_related("job", "cluster__repository")


def exports(request: HttpRequest, cluster: str) -> HttpResponse:
    found = cluster_named(cluster)
    if request.method == "POST":
        actor = actor_of(request)
        return redirect(services.request_export(actor=actor, cluster=found, preview=True))
    context = {
        "cluster": found,
        "page": Paginator(selectors.exports_of(found), 20).get_page(request.GET.get("page")),
        "pull_requests": found.pull_requests.exclude(commit="").defer("stored_contents")[:10],
        "drift": selectors.repository_drift(found),
        "problem": selectors.watch_problem(found),
    }
    return render(request, "exports/list.html", context)


def wave_exports(request: HttpRequest, wave: str) -> HttpResponse:
    if request.method == "POST":
        return redirect(services.request_export(actor=actor_of(request), wave=wave, preview=True))
    pulls = PullRequest.objects.filter(wave=wave).exclude(commit="").defer("stored_contents")
    page = Paginator(selectors.exports_of_wave(wave), 20).get_page(request.GET.get("page"))
    # One that was renamed or removed keeps its list.
    found = next((it for it in all_waves() if it.name == wave), None) if page else wave_named(wave)
    context = {
        "name": wave,
        "wave": found,
        "clusters": clusters_in(wave),
        "page": page,
        "pull_requests": pulls[:10],
    }
    return render(request, "exports/wave.html", context)


@require_POST
def look(request: HttpRequest, cluster: str) -> HttpResponse:
    services.request_look(actor=actor_of(request), cluster=cluster_named(cluster))
    messages.success(request, "Poolwarden will look at the repository within 15 seconds.")
    return redirect("exports", cluster)


def manual_steps(request: HttpRequest, cluster: str) -> HttpResponse:
    found = cluster_named(cluster)
    context = {"cluster": found, "tasks": manual_tasks.tasks_now(found)}
    return render(request, "exports/manual_tasks.html", context)


def export_detail(request: HttpRequest, pk: int) -> HttpResponse:
    export = get_object_or_404(_EXPORTS.defer("bundle"), pk=pk)
    rebuilt = afterwards.rebuilt(export)
    included = rebuilt.included if rebuilt else export.included
    affects = rebuilt.affects if rebuilt else export.affects
    group = Group.of_export(export)
    open_pulls = (
        pull_requests.open_with(group.clusters).exclude(commit="") if export.preview else []
    )
    files = split_diff(rebuilt.diff.encode() if rebuilt else bytes(export.diff))
    targets = list(targets_of_group(group).values())
    context = {
        "export": export,
        "rebuilt": rebuilt,
        "included": merged(included),
        "taken_out": merged(rebuilt.taken_out if rebuilt else []),
        "manual": merged(export.manual),
        "waiting": merged(export.waiting),
        "left_out": sorted(export.clusters_left_out.items()),
        "affects": affects,
        "also_affected": sorted(set(affects) - {it.name for it in group.clusters}),
        "pushed_as": afterwards.pushed_as(export),
        "replaces": [it for it in open_pulls if it.wave == export.wave],
        "leaves": [it for it in open_pulls if it.wave and not export.wave],
        "may_change": actor_of(request).is_platform
        and not all(it.archived_at for it in group.clusters),
        "has_forge": any(it.repository.forge != it.repository.Forge.NONE for it in targets),
        "cluster": export.cluster,
        "files": files,
        "page": Paginator(files, FILES_ON_A_PAGE).get_page(request.GET.get("page")),
        "proofs": PROOFS,
        "targets": targets,
        "proved": sorted({it.subject for it in included if it.kind == "pool"}),
    }
    return render(request, "exports/detail.html", context)


@require_POST
def push(request: HttpRequest, pk: int) -> HttpResponse:
    preview = get_object_or_404(_EXPORTS, pk=pk)
    actor = actor_of(request)
    cluster, wave = preview.cluster, preview.wave
    return redirect(
        services.request_export(actor=actor, cluster=cluster, wave=wave, confirms=preview)
    )


def bundle(request: HttpRequest, pk: int) -> HttpResponse:
    return bundle_response(get_object_or_404(_EXPORTS, pk=pk))
