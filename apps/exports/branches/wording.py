"""What a commit and its pull request say."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from apps.exports.contents import ClusterOutcome
from apps.exports.drafts.draft import Draft
from apps.exports.models import PullRequest
from poolwarden.record.markdown import text
from poolwarden.rollout.handover.pull_request import Proposed
from poolwarden.rules.wording import printable

APPROVED_AGAIN = "All that Poolwarden put in this pull request is approved again."
CLOSED_INSTEAD = "Poolwarden could not hold this back as a draft, so it has closed it."
DEQUEUED = "Poolwarden took this out of the merge queue, because a change in it must not be merged."


def title_of(pull: PullRequest) -> str:
    # An earlier release stored none.
    return pull.contents.title or f"Apply the signed node-repair decisions for {pull.cluster}"


def commit_message(title: str, outcomes: Sequence[ClusterOutcome]) -> str:
    lines = [
        textwrap.fill(_inert(line), 72, initial_indent="- ", subsequent_indent="  ")
        for line in _lines_for(outcomes)
    ] or ["Only the record changes."]
    signed = "Who signed what is in record.md, in each cluster's folder of .poolwarden/."
    return "\n".join([_inert(title), "", *lines, "", signed, ""])


def proposed_in(draft: Draft, key: str) -> Proposed:
    """Each repository's pull request lists its own changes, and names where the rest are."""
    return Proposed(
        planned=[(it.plan, it.record) for it in draft.members_in(key)],
        key=key,
        wave=draft.group.wave,
        affects=draft.affected[key],
        taken_along=draft.taken_along[key],
        left_out=draft.left_out,
        folded=draft.folded[key],
        elsewhere=[
            f"{target.repository.name}, on the branch {target.branch}"
            for other, target in draft.targets.items()
            if other != key and draft.affected[other]
        ],
    )


def _lines_for(outcomes: Sequence[ClusterOutcome]) -> list[str]:
    """The same change in several clusters is one line."""
    clusters: dict[str, list[str]] = {}
    for it in outcomes:
        subject = "" if it.kind == "cluster" else f"{it.subject}: "
        clusters.setdefault(f"Stage {it.stage}, {subject}{it.summary}.", []).append(it.cluster)
    return [
        f"{line} In {', '.join(names)}." if any(names) else line for line, names in clusters.items()
    ]


def taken_out(reasons: Sequence[str], gone: Sequence[ClusterOutcome]) -> str:
    lines = ["**Poolwarden has rebuilt this pull request.**", "", *_bullets(reasons), ""]
    if gone:
        lines += ["No longer in it:", "", *_bullets(_lines_for(gone)), ""]
    return "\n".join([*lines, "Nothing was added."])


def emptied(reasons: Sequence[str]) -> str:
    lines = ["**Nothing is left to merge, so Poolwarden is closing this.**", ""]
    return "\n".join([*lines, *_bullets(reasons)])


def warning(reasons: Sequence[str]) -> str:
    return "\n".join(["**Do not merge this as it is.**", "", *_bullets(reasons)])


def do_not_merge(reasons: Sequence[str], obstacle: str) -> str:
    return f"{warning(reasons)}\n\nPoolwarden could not take the change out. {text(obstacle)}"


def not_added(what: str, reason: str) -> str:
    return f"Poolwarden could not add all of the {what} in its settings. {text(reason)}"


def _inert(line: str) -> str:
    """Forges act on `[skip ci]`, `closes #1`, `@name` and addresses in a commit's message."""
    live = r"(?i)[\[\]#@!]|:(?=/)|(?<=\bGH)-(?=\d+(?![\w-]))"
    return re.sub(live, lambda found: f"\\x{ord(found[0]):02x}", printable(line))


def _bullets(lines: Iterable[str]) -> list[str]:
    return [f"- {text(line)}" for line in lines]
