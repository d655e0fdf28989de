"""The moment that As of and the evidence report are asked about."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from apps.audit.filters import EndOfRangeField
from apps.audit.models import Event

_MINUTE = timedelta(minutes=1)
_LONGEST_STEP = 10  # Events.


class MomentForm(forms.Form):
    at = EndOfRangeField(required=False)

    @property
    def asked(self) -> datetime | None:
        """None means now."""
        return self.cleaned_data["at"] if self.is_valid() else None


class MinuteField(EndOfRangeField):
    """Pages show times to the minute, so a minute means the whole of it."""

    def to_python(self, value: Any) -> datetime | None:
        moment = super().to_python(value)
        if moment is not None and value.count(":") == 1:
            return moment.replace(second=59, microsecond=999_999)
        return moment


class PageMomentForm(MomentForm):
    at = MinuteField(required=False)


def is_still_to_come(at: datetime) -> bool:
    return at > timezone.now() + _MINUTE


def end_of_step(event: Event) -> datetime:
    """When all that came with this event was recorded, such as the approval of a last signature."""
    if not event.decision:
        return event.at
    later_events = Event.objects.filter(sequence__gt=event.sequence).order_by("sequence")
    last = event
    for later in later_events[:_LONGEST_STEP]:
        if not _comes_with(later, last):
            break
        last = later
    return last.at


def _comes_with(later: Event, earlier: Event) -> bool:
    if any(getattr(later, it) != getattr(earlier, it) for it in ("cluster", "pool", "workload")):
        return False
    ends_approval: bool = later.before == {"state": "approved"}
    match earlier.action, later.action:
        case "signoff.approved", "signoff.approved":  # One person in both roles.
            return later.actor == earlier.actor and later.after == earlier.after
        case "signoff.approved", "decision.superseded":
            return ends_approval
        case "signoff.withdrawn", "signoff.withdrawn":  # Also from the revision in review.
            return (later.actor, later.reason) == (earlier.actor, earlier.reason)
        case "signoff.withdrawn", "decision.withdrawn":
            return ends_approval
        case "decision.approved", "decision.seen-live" | "decision.partly-live":
            return later.actor == earlier.actor
        case "decision.superseded", "decision.proposed":
            return True
    return later.action in ("decision.approved", "decision.rejected")
