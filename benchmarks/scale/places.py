"""What fills in a page's address. Django must be set up first."""

from datetime import timedelta

from django.utils import timezone

from apps.accounts.models import User
from apps.audit.models import Event
from apps.exports.models import Export
from apps.fleet.models import Cluster
from apps.imports.models import Batch
from apps.repositories.models import Discovery
from apps.reviews.models import Decision
from benchmarks.scale.clusters import DEV
from benchmarks.scale.company import AGE


def places_in(cluster: Cluster) -> dict[str, object]:
    """The dearest of each kind: a reserved pool with one revision in force and one in review."""
    revisions = cluster.decisions.filter(kind=Decision.Kind.POOL, subject="pool-0")
    decision = revisions.get(state=Decision.State.IN_REVIEW)
    team = decision.seats.filter(signoff=None).values_list("team", flat=True)[0]
    member = User.objects.filter(teams__name=team)[0]
    workload = cluster.decisions.filter(kind=Decision.Kind.WORKLOAD).earliest("pk").subject
    location = cluster.repository.location
    exports = Export.objects.filter(preview=False)
    # Pages are timed on clusters chosen at random, which would all but miss these two.
    by_name = Cluster.objects.order_by("name")
    busiest, soaked = by_name[0], by_name.filter(environment="non-production")[0]
    renewal = busiest.decisions.get(subject="pool-0", state=Decision.State.IN_REVIEW)
    return {
        "busiest": busiest.name,
        "busiest_renewal": renewal.pk,
        "soaked": soaked.name,
        "cluster": cluster.name,
        "wave": DEV,
        "pool": decision.subject,
        "workload": workload,
        "decision": decision.pk,
        "proposal": decision.proposal_id,
        "event": Event.objects.get(decision=decision.pk, action="decision.proposed").pk,
        "import": cluster.imports.latest("pk").pk,
        "export": exports.filter(cluster__repository__location=location).latest("pk").pk,
        "wave_export": exports.get(wave=DEV).pk,
        "discovery": Discovery.objects.filter(repository__location=location).latest("pk").pk,
        "repository": cluster.repository_id,
        "batch": Batch.objects.latest("pk").pk,
        "platform": "platform.0",
        "member": member.username,
        "team": team,
        "member_id": member.pk,
        "long_ago": (timezone.now() - AGE * 0.9).date().isoformat(),
        "lately": (timezone.now() - timedelta(days=7)).date().isoformat(),
    }
