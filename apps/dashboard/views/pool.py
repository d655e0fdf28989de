from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from apps.accounts.actors import actor_of
from apps.common.errors import NotFound
from apps.dashboard.overview import Overview, PoolRow
from apps.dashboard.week import REASON_LABELS, Row, Week
from apps.fleet.selectors import cluster_named, current_key
from apps.repairs.timeline import timeline_of
from apps.reviews.models import Decision
from apps.reviews.selectors import load_seats, revisions_of
from apps.reviews.services.proposals import may_propose
from apps.reviews.statements import statement_of
from apps.reviews.timelines import forecast_of, shared_axis, timing_lines
from poolwarden.decisions.budgets import as_signed
from poolwarden.decisions.options import has_options
from poolwarden.decisions.outlook import as_decided, as_it_runs
from poolwarden.decisions.wording import describe_breaker
from poolwarden.karpenter.releases import V1_16
from poolwarden.rollout.live import runs_budgeted_repair
from poolwarden.rules import budget_words, budgets, upgrades
from poolwarden.rules.budget_values import UNHEALTHY
from poolwarden.rules.forecast.faults import FAULTS


class WhatIfForm(forms.Form):
    fault = forms.ChoiceField(choices=FAULTS, label="The fault")
    at = forms.DateTimeField(
        label="When",
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
    )
    failed = forms.IntegerField(min_value=1, max_value=5000, label="Nodes that fail")
    settings = forms.ChoiceField(
        choices=[("live", "As it runs today"), ("decided", "As proposed or decided")], label="With"
    )

    def clean_at(self) -> datetime:
        at: datetime = self.cleaned_data["at"]
        if not 2000 <= at.year <= 2200:
            raise forms.ValidationError("Choose a year from 2000 to 2200.")
        return at


def pool(request: HttpRequest, cluster: str, pool: str) -> HttpResponse:
    found = cluster_named(cluster)
    revisions = revisions_of(found, Decision.Kind.POOL, pool)
    if retired := found.pools.filter(name=pool).exclude(retired_at=None).first():
        timeline = timeline_of(found, pool, request.GET.get("page"))
        context = {"cluster": found, "pool": retired, "revisions": revisions, "timeline": timeline}
        return render(request, "dashboard/pool_retired.html", context)
    overview = Overview(found)
    row = overview.pool(pool)
    load_seats(row.decisions)
    newest = next((it for it in reversed(row.decisions) if it.is_open), None)
    week, running = Week(timezone.now()), as_it_runs(overview.context, overview.approvals, pool)
    context = {
        "cluster": found,
        "overview": overview,
        "row": row,
        "view": row.view,
        "decisions": [(decision, statement_of(decision)) for decision in row.decisions],
        "revisions": revisions,
        "may_propose": _offers_proposing(request, overview, Decision.Kind.POOL, pool),
        "budgets": [
            (it, budget_words.describe(it)) for it in budgets.effective(row.view.pool.budgets)
        ],
        "week": week,
        "budgets_govern_repair": runs_budgeted_repair(overview.context),
        "week_rows": _week_rows(week, row, newest),
        "breaker": describe_breaker(row.view),
        "timeline": timeline_of(found, pool, request.GET.get("page"), running),
        **_what_if(request, row, newest),
    }
    return render(request, "dashboard/pool.html", context)


def workload(request: HttpRequest, cluster: str, key: str) -> HttpResponse:
    found = cluster_named(cluster)
    if (service := current_key(found, key)) != key:
        return redirect("workload", cluster, service)
    overview = Overview(found)
    revisions = revisions_of(found, Decision.Kind.WORKLOAD, key)
    context: dict[str, Any] = {"cluster": found, "key": key, "revisions": revisions}
    if view := overview.context.view.workloads.get(key):
        row = overview.workload(view)
        load_seats(row.decisions)
        context |= {
            "overview": overview,
            "row": row,
            "accepted_on": [
                name
                for name in view.pools
                if (approved := overview.approvals.pools.get(name))
                and row.owner in approved.standing
            ],
            "decisions": [(decision, statement_of(decision)) for decision in row.decisions],
            "may_propose": _offers_proposing(request, overview, Decision.Kind.WORKLOAD, key),
            "findings": [it for it in overview.findings_on(workloads=[view]) if it.workload],
            "pools": [
                (pool, resident.why)
                for pool in (overview.context.view.pools[name] for name in view.pools)
                for resident in pool.residents
                if resident.workload.key == key
            ],
        }
    elif not revisions:
        raise NotFound(f"The latest import of {found.name} has no workload {key} on any pool.")
    return render(request, "dashboard/workload.html", context)


def _offers_proposing(request: HttpRequest, overview: Overview, kind: str, subject: str) -> bool:
    if overview.cluster.archived_at:
        return False
    if not may_propose(actor_of(request), overview.context, kind, subject):
        return False
    return has_options(overview.context, overview.approvals, kind, subject)


def _week_rows(week: Week, row: PoolRow, newest: Decision | None) -> list[Row]:
    if row.allowed is None:
        return []
    pool = row.view.pool
    rows = [
        week.row(label, reason, pool.budgets, row.size) for reason, label in REASON_LABELS.items()
    ]
    if (upgraded := upgrades.budgets_after(row.view)) is not None:
        label = f"Repair, from Karpenter {V1_16.name}"
        rows.insert(1, week.row(label, UNHEALTHY, upgraded, row.size))
    if newest and not newest.seen_live and (decided := newest.for_pool):
        proposed = as_signed(pool, decided.terms.choices.unhealthy_budget)
        how = "approved" if newest.state == Decision.State.APPROVED else "proposed"
        rows.insert(1, week.row(f"Repair, as {how}", UNHEALTHY, proposed.budgets, row.size))
    return rows


def _what_if(request: HttpRequest, row: PoolRow, newest: Decision | None) -> dict[str, Any]:
    now = timezone.localtime()
    monday = now.replace(hour=10, minute=0) + timedelta(days=7 - now.weekday())
    usual = {
        "fault": "xid:79" if row.view.accelerator else "not-ready",
        "at": f"{monday:%Y-%m-%dT%H:%M}",
        "failed": "1",
        "settings": "decided" if newest else "live",
    }
    form = WhatIfForm(usual | request.GET.dict())
    if newest is None:
        form.fields["settings"].widget = forms.HiddenInput()
    answer = {}
    if form.is_valid():
        try:
            answer = _forecast(row, newest, form.cleaned_data)
        except ValueError as error:
            form.add_error("failed", str(error))
    return {"what_if": form, **answer}


def _forecast(row: PoolRow, newest: Decision | None, asked: dict[str, Any]) -> dict[str, Any]:
    context, approvals, name = row.overview.context, row.overview.approvals, row.view.name
    if newest and asked["settings"] == "decided" and not row.budget_problems:
        setting = as_decided(context, approvals, name, newest.terms)
    else:
        setting = as_it_runs(context, approvals, name)
    prediction = setting.predict(asked["fault"], at=asked["at"], failed=asked["failed"])
    forecast = forecast_of(
        "", prediction, at=asked["at"], follow=None, workloads_known=row.workloads_known
    )
    return {
        "forecast": replace(forecast, axis=shared_axis([forecast])),
        "timings": timing_lines(setting, [forecast.outage.workload] if forecast.outage else []),
    }
