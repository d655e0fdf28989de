"""Lets the pages of a decision, which lie below this app, show how far it is delivered."""

from typing import Any

from django import template

from apps.exports.progress import progress_of, rollout_of
from apps.reviews.models import Decision
from poolwarden.rollout.next_steps import Rollout

register = template.Library()


@register.inclusion_tag("exports/progress.html")
def delivery_progress(decision: Decision, rollout: Rollout | None = None) -> dict[str, Any]:
    """`rollout` saves working it out again on a page that has it."""
    if decision.is_live or not decision.is_in_force:
        return {}
    progress = progress_of(rollout or rollout_of(decision.cluster), decision)
    return {"progress": progress, "cluster": decision.cluster}
