"""Template filters that every page can use."""

import re
import secrets
from datetime import UTC, datetime
from html import escape
from typing import Any

from django import template
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.common import submissions
from poolwarden.rules.wording import short_name

register = template.Library()
register.filter(short_name)

_TONES = {
    "good": ("approved", "succeeded", "live", "seen-live", "included", "signed", "on", "merged"),
    "bad": ("rejected", "failed", "error", "missing"),
    "warn": ("stale", "expired", "warning", "waiting", "manual", "unknown", "constrained", "held"),
    "busy": ("in-review", "queued", "running", "ready", "exported", "info", "partly-live"),
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states}


@register.filter
def pill(state: str, label: str = "") -> SafeString:
    return format_html(
        '<span class="pill pill-{}">{}</span>',
        _TONE_OF.get(state, "plain"),
        label or str(state).replace("-", " ").capitalize(),
    )


@register.filter
def may_change(user: Any, cluster: Any) -> bool:
    """Whether to offer a cluster's controls. The services decide what is allowed."""
    return bool(user.is_platform and not cluster.archived_at)


@register.filter
def ago(moment: datetime) -> SafeString:
    recent = abs((timezone.now() - moment).total_seconds()) < 60
    return _time(moment, "just now" if recent else str(naturaltime(moment)).replace(",", " and"))


@register.filter
def stamp(moment: datetime) -> SafeString:
    local = timezone.localtime(moment)
    return _time(moment, f"{local.day} {local:%b %Y, %H:%M %Z}")


@register.filter
def time_of_day(moment: datetime) -> SafeString:
    return _time(moment, f"{timezone.localtime(moment):%H:%M}")


def _time(moment: datetime, label: str) -> SafeString:
    utc = moment.astimezone(UTC)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        utc.isoformat(timespec="seconds"),
        f"{utc:%Y-%m-%d %H:%M:%S} UTC",
        label,
    )


@register.filter
def with_code(text: object) -> SafeString:
    """Sets what is between backticks as code, and escapes all of it. Errors go through it."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(str(text))))


@register.inclusion_tag("parts/link_to.html", takes_context=True)
def link_to(
    context: template.Context, route: str, label: str, *args: object, css_class: str = ""
) -> dict[str, object]:
    """A navigation link that marks itself when it leads to the current page."""
    url = reverse(route, args=args)
    is_current = url == context["request"].path
    return {"url": url, "label": label, "css_class": css_class, "is_current": is_current}


@register.inclusion_tag("parts/submit_once.html")
def submit_once() -> dict[str, str]:
    """Goes in every form that posts, so that a double click or a reload acts once."""
    return {"name": submissions.FIELD, "value": secrets.token_urlsafe(24)}
