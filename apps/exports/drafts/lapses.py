"""Whether a pushed change may still be merged. It asks the database and nothing else."""

from collections.abc import Iterator

from apps.exports.contents import ClusterContents
from apps.exports.drafts.inputs import ageless
from apps.exports.drafts.workspace import targets_of
from apps.exports.groups import with_repositories
from apps.exports.models import PullRequest
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.gates import derive_gates
from poolwarden.rollout.stages import ENABLE_REPAIR, repair_waits, stage_waits

_BECAME = {
    Decision.State.WITHDRAWN: "was withdrawn",
    Decision.State.SUPERSEDED: "is superseded",
    Decision.State.STALE: "is stale",
}


def lapses_of(pull: PullRequest) -> list[str]:
    """Why its commit may no longer be merged whole."""
    clusters = with_repositories(Cluster.objects.filter(pk__in=list(pull.contents.by_cluster)))
    return [lapse for cluster in clusters for lapse in lapses_for(cluster, pull)]


def lapses_for(cluster: Cluster, pull: PullRequest) -> list[str]:
    """Those in one cluster's part of it."""
    if reason := departure(cluster, pull):
        return [f"{cluster.name}: {reason}"]
    contents = pull.contents.for_cluster(cluster)
    ended = (
        Decision.objects.filter(pk__in=[*contents.decisions, *contents.borrowed])
        .exclude(state=Decision.State.APPROVED, review_by__gte=today())
        .select_related("cluster")
        .order_by("pk")
    )
    lapses = [
        f"Revision {it.number} for {it.subject_label}"
        + ("" if it.cluster_id == pull.cluster_id else f" in {it.cluster.name}")
        + f" {_BECAME.get(Decision.State(it.state), 'has expired')}."
        for it in ended
    ]
    if contents.consented_gates or contents.outcomes:
        unsafe = _unsafe_now(contents, ageless(context_of(cluster)), approvals_of(cluster))
        lapses += (f"{cluster.name}: {it}" if pull.wave else it for it in unsafe)
    return lapses


def departure(cluster: Cluster, pull: PullRequest) -> str:
    """Why a cluster no longer belongs in a wave's pull request, if it does not."""
    if not pull.wave:
        return ""
    if cluster.wave != pull.wave:
        return f"It has moved to the wave {cluster.wave}."
    if all(it.key != pull.repository_key for it in targets_of(cluster)):
        return "Its repository settings changed."
    return ""


def _unsafe_now(
    contents: ClusterContents, context: ClusterContext, approvals: Approvals
) -> Iterator[str]:
    gates = derive_gates(context, approvals)
    opened = {it.subject for it in contents.outcomes if it.stage >= ENABLE_REPAIR.number}
    for gate in (gates[name] for name in contents.consented_gates):
        if gate.lacks_consent:
            yield " ".join([f"{gate.name} has lost its consent.", *gate.why_off[:3]])
        elif gate.pending_until and gate.name in opened:
            yield " ".join([f"{gate.name} waits for a newcomer's answer.", *gate.why_off[:3]])
        elif gate.cannot_be_checked and gate.name in opened:
            yield " ".join([f"The consent to {gate.name} cannot be checked.", *gate.why_off[:3]])
    if contents.opens_gates and (waits := repair_waits(context, approvals)):
        yield " ".join(["Repair may no longer be turned on.", *waits[:3]])
    unsafe = {
        f"The change to {it.subject} is no longer safe. {waits[0]}"
        for it in contents.outcomes
        if it.kind == "pool" and it.subject in approvals.pools
        if (waits := stage_waits(it.stage, it.subject, context, approvals, gates))
    }
    yield from sorted(unsafe)
