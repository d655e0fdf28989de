from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from apps.accounts.actors import actor_of
from apps.audit import downloads, signing
from apps.audit import services as audit
from apps.audit.filters import EventFilter
from apps.audit.models import Checkpoint, Event
from apps.fleet.models import Cluster
from apps.fleet.selectors import cluster_named
from apps.history import verifying
from apps.history.as_of import positions
from apps.history.differences import differences
from apps.history.entries import entries_for, event_numbered
from apps.history.evidence import evidence_for
from apps.history.moments import PageMomentForm, end_of_step, is_still_to_come

PAGE = 50
_ACTIONS = {
    "": "Anything",
    "decision": "Decisions",
    "signoff": "Signatures",
    "refused": "Refusals",
    "import": "Imports",
    "repair": "Repairs",
    "export": "Exports",
    "pull-request": "Pull requests",
    "connection": "Cluster connections",
    "owner": "Ownership",
    "wave": "Waves",
    "cluster": "Cluster settings",
    "gate": "Gates",
    "user": "Accounts and sign-ins",
    "token": "Tokens",
    "channel": "Notification channels",
    "history": "Checks and signing keys",
}


def history(request: HttpRequest) -> HttpResponse:
    filters = EventFilter(request.GET, Event.objects.all())  # type: ignore[no-untyped-call]
    chosen = filters.chosen
    clusters = list(Cluster.objects.values_list("name", flat=True))
    _dress(filters.form, chosen, clusters)
    events = filters.qs if filters.form.is_valid() else Event.objects.none()
    events = events.order_by(*filters.newest_first)
    # A page starts at an event and not at an offset, so the oldest costs what the newest does.
    before, after = _number(request, "before"), _number(request, "after")
    if after is not None:
        found = list(events.filter(filters.beyond(after, "gt")).reverse()[: PAGE + 1])
        has_newer, has_older, page = len(found) > PAGE, True, found[:PAGE][::-1]
    else:
        older = events if before is None else events.filter(filters.beyond(before, "lt"))
        found = list(older[: PAGE + 1])
        has_newer, has_older, page = before is not None, len(found) > PAGE, found[:PAGE]
    verdict = verifying.latest_verdict()
    context = {
        "verdict": verdict,
        "form": filters.form,
        "chosen": chosen,
        "query": f"?{urlencode(chosen)}" if chosen else "",
        "chips": _chips(filters.form, chosen),
        "subject": next(
            filter(None, map(chosen.get, ("workload", "pool", "person", "actor", "cluster"))), None
        ),
        "cluster": chosen.get("cluster") if chosen.get("cluster") in clusters else None,
        "entries": entries_for(page, verdict),
        "newer": page[0].sequence if page and has_newer else None,
        "older": page[-1].sequence if page and has_older else None,
    }
    status = 400 if filters.form.errors else 200
    return render(request, "history/list.html", context, status=status)


def event(request: HttpRequest, sequence: int) -> HttpResponse:
    found = event_numbered(sequence)
    is_signature = isinstance(found.after, dict) and "shown" in found.after
    verdict = verifying.latest_verdict()
    context = {
        "event": found,
        "entry": entries_for([found], verdict)[0],
        "verdict": verdict,
        "hash_holds": verifying.hash_holds(found),
        "then": end_of_step(found),
        "is_signature": is_signature,
        "link": settings.PUBLIC_URL + found.get_absolute_url(),
        "differences": [] if is_signature else differences(found.before, found.after),
        "cluster": Cluster.objects.filter(name=found.cluster).first(),
        "has_later": Event.objects.filter(sequence=sequence + 1).exists(),
        "checkpoint": Checkpoint.objects.filter(sequence__gte=sequence)
        .order_by("sequence", "id")
        .first(),
    }
    return render(request, "history/event.html", context)


def download(request: HttpRequest, kind: str) -> StreamingHttpResponse:
    filters = EventFilter(request.GET, Event.objects.all())  # type: ignore[no-untyped-call]
    return downloads.events_file(filters, kind)


def public_keys(request: HttpRequest) -> HttpResponse:
    return downloads.keys_file()


def verify(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        verifying.request_verification(actor=actor_of(request))
        return redirect("history-verify")
    attempt = verifying.latest_attempt()
    context = {
        "job": attempt.job if attempt else None,
        "verdict": verifying.latest_verdict(),
        "head": audit.head(),
        "checkpoints": Checkpoint.objects.defer("envelope")[:10],
        "keys": list(signing.public_keys()),
    }
    return render(request, "history/verify.html", context)


def as_of(request: HttpRequest, cluster: str) -> HttpResponse:
    found, form = cluster_named(cluster), PageMomentForm(request.GET)
    at = form.asked or timezone.now()
    decided = positions(found.name, at) if form.is_valid() else []
    context = {
        "cluster": found,
        "verdict": verifying.latest_verdict(),
        "in_force": [it for it in decided if it.in_force],
        "not_in_force": [it for it in decided if not it.in_force],
        **_moment(form, at),
    }
    return render(request, "history/as_of.html", context, status=400 if form.errors else 200)


def evidence(request: HttpRequest, cluster: str) -> HttpResponse:
    found, form = cluster_named(cluster), PageMomentForm(request.GET)
    if not form.is_valid():
        context = {"cluster": found, **_moment(form, timezone.now())}
        return render(request, "history/evidence.html", context, status=400)
    report = evidence_for(found, form.asked)
    context = {
        "cluster": report.cluster,
        "report": report,
        "verdict": report.verdict,
        **_moment(form, report.at),
    }
    return render(request, "history/evidence.html", context)


def _moment(form: PageMomentForm, at: datetime) -> dict[str, Any]:
    return {
        "form": form,
        "at": at,
        "now": timezone.now(),
        "is_future": is_still_to_come(at),
        "same_moment": f"?{urlencode({'at': at.isoformat()})}" if form.asked else "",
    }


def _number(request: HttpRequest, name: str) -> int | None:
    text = request.GET.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else None


def _chips(form: forms.Form, chosen: dict[str, str]) -> list[tuple[str, str]]:
    """Each filter in use, and the query without it."""
    return [
        (
            f"{form[name].label}: {_ACTIONS.get(text, text) if name == 'action' else text}",
            urlencode({other: value for other, value in chosen.items() if other != name}),
        )
        for name, text in chosen.items()
    ]


def _dress(form: forms.Form, chosen: dict[str, str], clusters: list[str]) -> None:
    offered = {
        "cluster": {"": "Every cluster"} | {name: name for name in clusters},
        "action": _ACTIONS,
    }
    for name, choices in offered.items():
        # A value from a link stays selected, or the next search would drop it.
        typed = chosen.get(name, "")
        options = choices if typed in choices else choices | {typed: typed}
        form.fields[name].widget = forms.Select(choices=options.items())
    form.fields["q"].widget = forms.SearchInput({"placeholder": "Search for words or a digest"})
    for name in ("decision", "actor"):
        form.fields[name].widget = forms.HiddenInput()
    for name in ("since", "until"):
        is_a_date = len(chosen.get(name, "")) <= len("2026-12-21")
        form.fields[name].widget = forms.DateInput({"type": "date" if is_a_date else "text"})
    for field in form.fields.values():
        field.help_text = ""
