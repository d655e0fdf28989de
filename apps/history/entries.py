"""Events as the history page shows them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from django.utils import timezone

from apps.audit.models import Event
from apps.common.errors import NotFound
from apps.history.differences import Difference, differences
from apps.history.models import Verification
from apps.reviews.models import ROLE_LABELS
from poolwarden.record.vocabulary import labels_for

_MOST_CHANGES = 4
_WITH_TERMS = ("decision.proposed", "decision.approved", "signoff.approved", "signoff.rejected")
_ROUTES = {"page": "browser", "api": "API", "cli": "command line", "job": "worker"}
_TONES = {
    "good": ("checked", "approved", "seen-live", "merged"),
    "bad": (
        *("rejected", "failed", "failing", "check-failed"),
        *("without-consent", "drifted", "drifted-in-git"),
    ),
    "warn": ("stale", "expired", "withdrawn", "disowned", "revoked", "key-changed", "waiting"),
    "busy": ("proposed", "commented"),
}
_TONE_OF = {verb: tone for tone, verbs in _TONES.items() for verb in verbs}


@dataclass(frozen=True, slots=True)
class Entry:
    event: Event
    labels: Collection[str] = ()  # The product's terms for what it proposes or signs.
    distrusted: bool = False

    @property
    def day(self) -> date:
        return timezone.localdate(self.event.at)

    @property
    def role(self) -> str:
        role = self.event.role
        return role if role == "platform" else ROLE_LABELS.get(role, role).lower()

    @property
    def route(self) -> str:
        return _ROUTES.get(self.event.route, self.event.route)

    @property
    def tone(self) -> str:
        verb = self.event.action.rpartition(".")[2]
        return "bad" if self.event.is_refusal or self.distrusted else _TONE_OF.get(verb, "plain")

    @property
    def changes(self) -> list[Difference]:
        """A short change of settings is shown in the list. Anything longer has its own page."""
        if not self.event.action.endswith(".changed") or self.event.before is None:
            return []
        found = differences(self.event.before, self.event.after)
        return found if len(found) <= _MOST_CHANGES else []


def entries_for(events: list[Event], verdict: Verification | None) -> list[Entry]:
    listed = Event.objects.filter(pk__in=[it.pk for it in events], action__in=_WITH_TERMS)
    numbers = listed.values("decision")
    proposals = Event.objects.filter(action="decision.proposed", decision__in=numbers).order_by()
    labels = {
        decision: labels_for(choices)
        for decision, choices in proposals.values_list("decision", "after__choices")
        if isinstance(choices, dict)
    }
    return [
        Entry(
            event,
            labels=labels.get(event.decision, []) if event.action in _WITH_TERMS else [],
            distrusted=verdict is not None and verdict.distrusts(event.sequence),
        )
        for event in events
    ]


def event_numbered(sequence: int) -> Event:
    event = Event.objects.filter(sequence=sequence).first()
    if event is None:
        raise NotFound(f"There is no event {sequence}.")
    return event
