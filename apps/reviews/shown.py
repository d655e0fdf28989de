"""What a signer's page showed beside the statement. It goes in the event, and not in the digest.

Forecasts move with every read of the cluster, so the page carries its own account of them, sealed,
and the signature brings it back.
"""

from collections.abc import Sequence

import msgspec
from django.core import signing

from apps.accounts.actors import Actor
from apps.reviews.comparison import Card, Comparison, ShownOutage
from apps.reviews.models import Decision
from apps.reviews.timelines import Forecast
from poolwarden.rules.wording import short_name


class Section(msgspec.Struct, frozen=True, omit_defaults=True):
    title: str
    lines: list[str]
    outage: ShownOutage | None = None  # The figures in its lines, for the answer that is signed.


class Seen(msgspec.Struct, frozen=True):
    """What someone who signs several decisions was shown of one. The API gives only a digest."""

    digest: str
    page: Sequence[Section] = ()
    in_list: bool = False  # A list of plain decisions, which shows no forecast.
    offers_acceptance: bool = True
    listed: Sequence[str] | None = None  # The services that the offer named.

    def page_of(self, decision: Decision) -> Sequence[Section]:
        return _list_page(decision) if self.in_list else self.page


BESIDE_OTHERS = Section(
    "Signed on the page of a proposal across clusters",
    ["That page follows the proposed answer only, and shows no timeline."],
)


def review_page(
    decision: Decision, comparison: Comparison | None, *, gaps: Sequence[str], trying: bool = False
) -> list[Section]:
    why = [f"Why: {decision.rationale}"] if decision.rationale else []
    expiry = f"Expires on {decision.review_by.day} {decision.review_by:%B %Y}."
    sections = [Section("The proposal", [*why, expiry])]
    if gaps:
        sections.append(Section("What the import did not show", list(gaps)))
    if comparison is None:
        return sections
    advice = [*comparison.advice, *comparison.refusals, *comparison.timings]
    if trying:
        advice.insert(0, "These used figures that the signer typed, not the proposal's.")
    sections.append(Section("What each answer means", advice))
    proposed = decision.terms.option_key
    for card in sorted(comparison.cards, key=lambda it: it.option.key != proposed):
        kind = "This proposal" if card.option.key == proposed else "Another answer"
        outage = card.outage if card.option.key == proposed and not trying else None
        lines = _card(card, comparison.reserved)
        sections.append(Section(f"{kind}: {card.option.title}", lines, outage))
    return sections


def _list_page(decision: Decision) -> list[Section]:
    pool = decision.for_pool
    singles = pool.basis.single_replicas if pool else ()
    none = "none known" if decision.cluster.is_production else "not listed outside production"
    lines = [
        f"Services with one replica: {', '.join(map(short_name, singles)) or none}.",
        "That list shows no outage ranges, cost, recommendation, rationale or expiry.",
    ]
    return [Section("Signed in a list of several", lines)]


def draft_digest(draft: Decision) -> str:
    """Without the reason, which its proposer may still be typing."""
    return msgspec.structs.replace(draft.revision, rationale="").digest


def seal_seen(seen: Seen, place: str, viewer: Actor) -> str:
    signer = signing.Signer(salt=f"seen:{place}:{viewer.name}")
    return signer.sign_object(msgspec.to_builtins(seen), compress=True)


def unseal_seen(sealed: str, place: str, viewer: Actor) -> Seen:
    """It matches no digest, unless the portal showed it to this person in this place."""
    try:
        seen = signing.Signer(salt=f"seen:{place}:{viewer.name}").unsign_object(sealed)
    except signing.BadSignature:
        return Seen(digest="")
    return msgspec.convert(seen, Seen)


def seal(sections: list[Section], decision: Decision, viewer: Actor) -> str:
    signer = _signer(decision, decision.digest, viewer)
    return signer.sign_object(msgspec.to_builtins(sections), compress=True)


def unseal(sealed: str, decision: Decision, digest: str, viewer: Actor) -> list[Section]:
    """Nothing, unless this is what the portal showed this person about this digest."""
    try:
        sections = _signer(decision, digest, viewer).unsign_object(sealed)
    except signing.BadSignature:
        return []
    return msgspec.convert(sections, list[Section])


def _signer(decision: Decision, digest: str, viewer: Actor) -> signing.Signer:
    return signing.Signer(salt=f"shown:{decision.pk}:{digest}:{viewer.name}")


def _card(card: Card, reserved: bool) -> list[str]:
    lines = [_forecast(it) for it in card.forecasts]
    return [*lines, *filter(None, [card.slot_line(reserved)])]


def _forecast(forecast: Forecast) -> str:
    parts = [f"{forecast.label}: {forecast.verdict}.", forecast.summary]
    if forecast.idle:
        parts.append(f"Paid for and idle: {forecast.idle}.")
        if forecast.idle_cost:
            parts.append(f"Cost: {forecast.idle_cost}.")
    return " ".join(parts)
