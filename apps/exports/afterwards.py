"""What became of an export after it ended: a preview is pushed, and a branch is rebuilt."""

from dataclasses import dataclass

from django.db.models import Q

from apps.exports.contents import ClusterOutcome
from apps.exports.diff_view import REPOSITORY_HEADING
from apps.exports.models import Export, PullRequest
from apps.jobs.models import Job


@dataclass(frozen=True, slots=True)
class Rebuilt:
    """What an export's pull requests hold now, where that is not what it pushed."""

    included: list[ClusterOutcome]
    taken_out: list[ClusterOutcome]
    affects: list[str]
    diff: str  # Empty when nothing is left, or an earlier release made the commit.


def rebuilt(export: Export) -> Rebuilt | None:
    if not export.pushed or export.job.state != Job.State.SUCCEEDED:
        return None
    held = [(it, it.contents) for it in export.pushed if it.state != PullRequest.State.CLOSED]
    included = [outcome for _, contents in held for outcome in contents.outcomes]
    kept = {it.cluster_step for it in included}
    taken_out = [it for it in export.included if it.cluster_step not in kept]
    pushed = bytes(export.diff).decode(errors="replace")
    is_same = export.commit in (pull.commit for pull, _ in held) and all(
        contents.diff in pushed for _, contents in held
    )
    if is_same and not taken_out:
        return None
    diff = ""
    for pull, contents in held:
        if contents.diff and len(export.pushed) > 1:
            diff += f"{REPOSITORY_HEADING}{pull.repository_name}\n"
        diff += contents.diff
    affects = sorted({name for _, contents in held for name in contents.affects})
    return Rebuilt(included, taken_out, affects, diff)


def pushed_as(preview: Export) -> Export | None:
    """The export that pushed this preview, or is about to."""
    if not preview.preview:
        return None
    under_way = ~Q(job__state__in=(Job.State.SUCCEEDED, Job.State.FAILED))
    confirming = Export.objects.filter(~Q(branch="") | under_way, confirms=preview, preview=False)
    return confirming.select_related("job").defer("diff", "bundle").first()
