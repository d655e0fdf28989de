"""Builds a company through the portal's own services. Django must be set up first."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from django.core.files.base import ContentFile
from django.utils import timezone

import apps.exports.tasks
import apps.imports.tasks
import apps.notifications.tasks
import apps.repositories.tasks
import apps.reviews.tasks  # noqa: F401  These register the kinds of job.
from apps.accounts.actors import OPERATOR, Actor
from apps.accounts.services import save_user
from apps.dashboard.rollout.status import refresh_status
from apps.exports.models import Export
from apps.exports.services import request_export
from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster
from apps.fleet.services.ownership import Assignment, assign_owners
from apps.fleet.services.paths import request_discovery
from apps.fleet.waves.selectors import clusters_in
from apps.fleet.waves.services import WaveSettings, set_waves
from apps.imports.batches.services import upload_dumps
from apps.imports.live.connections import LONGEST_MINUTES, connect
from apps.imports.models import Import
from apps.imports.services import request_import
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.notifications.models import Channel
from apps.repositories.services import RepositorySettings
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from apps.reviews.selectors import today
from apps.reviews.services.across import propose_across
from apps.reviews.services.proposals import open_revision
from apps.reviews.services.signatures import give_verdict, sign
from apps.reviews.services.summaries import deciding
from benchmarks.scale.clusters import (
    CAPACITY_TEAM,
    PEOPLE_PER_TEAM,
    PRODUCTION,
    WAVES,
    Described,
    Size,
    is_reserved,
)
from poolwarden.decisions.refusals import check_terms
from poolwarden.decisions.terms import parse_terms
from portal.demo.seed import create_repository

# The first decisions are this old, so some are about to expire.
AGE = timedelta(days=300)
EARLIER_JOBS = 30
_WHY = "A broken node has waited out the weekend twice, and the freeze was never meant for that."

_Row = TypeVar("_Row", Import, Export)
# Kind, subject, choices and facts.
_Proposal = tuple[str, str, dict[str, Any], dict[str, Any]]


@contextmanager
def _earlier_by(age: timedelta) -> Iterator[None]:
    class Earlier(datetime):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return datetime.now(tz) - age

    with mock.patch("django.utils.timezone.datetime", Earlier):
        yield


class Company:
    def __init__(self, size: Size, folder: Path) -> None:
        self.size, self.folder = size, folder
        self.people: dict[str, list[Actor]] = {}

    @_earlier_by(AGE)
    def hire(self) -> None:
        set_waves(actor=OPERATOR, waves=[WaveSettings(it) for it in WAVES])
        for team in ("platform", CAPACITY_TEAM, *self.size.teams):
            role = "platform" if team == "platform" else "member"
            users = (
                save_user(actor=OPERATOR, username=f"{team}.{it}", role=role, teams=[team])
                for it in range(PEOPLE_PER_TEAM)
            )
            self.people[team] = [Actor.of(user, "page") for user in users]
            # Switched off and with no address: there is nobody to send to.
            Channel.objects.get_or_create(team=team, kind="slack", name="repairs", enabled=False)

    @property
    def platform(self) -> Actor:
        return self.people["platform"][0]

    def found(self, numbers: range) -> None:
        """Adds one repository's clusters, imports them and approves most, as of AGE ago."""
        clusters = [Described(it, self.size) for it in numbers]
        with tempfile.TemporaryDirectory() as files:
            for described in clusters:
                described.write_files(Path(files, described.name))
            url = str(create_repository(Path(files), self.folder / f"{clusters[0].name}.git"))
        for described in clusters:
            self._add(described, url)

    @_earlier_by(AGE)
    def _add(self, described: Described, url: str) -> None:
        name = described.name
        cluster = create_cluster(
            actor=self.platform,
            name=name,
            environment=described.environment,
            wave=described.wave,
            repository=RepositorySettings(
                url=url, pools_path=f"{name}/nodepools", values_path=f"{name}/values.yaml"
            ),
        )
        self.upload(cluster, described)
        moved = [Assignment("namespace", team, team) for team in described.teams[:3]]
        assign_owners(actor=self.platform, cluster=cluster, assignments=moved)
        self._decide(cluster, _first_proposals(described), signatures=None)

    def bring_up_to_date(self, numbers: range) -> None:
        """Imports one repository's clusters again, and revises some of their decisions."""
        clusters = [self._revise(Described(it, self.size)) for it in numbers]
        self._propose_together(clusters)
        if numbers[0] == 0:
            dump = ContentFile(Described(0, self.size).dump(), name=f"{clusters[0].name}.json")
            _finish(upload_dumps(actor=self.platform, files=[dump]).job)
            _finish(clusters[0].imports.latest("pk").job)
        for cluster in clusters:
            if cluster.wave == PRODUCTION:
                self._export(cluster=cluster)
            connect(
                actor=self.platform, cluster=cluster, kind="push", every_minutes=LONGEST_MINUTES
            )
        _finish(request_discovery(actor=self.platform, cluster=clusters[0]).job)

    def export_wave(self, wave: str) -> None:
        """Production's clusters are exported one by one, so that both ways are measured."""
        if wave != PRODUCTION and clusters_in(wave).exists():
            self._export(wave=wave)

    def _revise(self, described: Described) -> Cluster:
        cluster = Cluster.objects.get(name=described.name)
        _repeat(self.upload(cluster, described))
        for pools, signatures in ((slice(2, None, 10), None), (slice(10, None, 10), 1)):
            revisions = [_for_pool(it, "2") for it in range(self.size.pools)[pools]]
            self._decide(cluster, revisions, signatures=signatures)
        unsigned = [_for_pool(it, "2") for it in range(1, self.size.pools, 5)]
        self._decide(cluster, unsigned, signatures=0)
        return Cluster.objects.get(name=described.name)

    def _propose_together(self, clusters: list[Cluster]) -> None:
        """One revision of a reserved pool for them all, which its first owner has signed."""
        kind, subject, choices, facts = _for_pool(0, "2")
        proposed = propose_across(
            actor=self.platform,
            kind=kind,
            subject=subject,
            clusters=clusters,
            choices=choices,
            facts=facts,
            facts_by_cluster={},
            rationale=_WHY,
        )
        for decision in proposed.decisions:
            team = decision.seats.all()[0].team
            signer = self.people[team][0]
            sign(actor=signer, decision=decision, digest=decision.digest, verdict="approve")

    def _export(self, *, cluster: Cluster | None = None, wave: str = "") -> None:
        export = request_export(actor=self.platform, cluster=cluster, wave=wave)
        _finish(export.job)
        export.refresh_from_db()
        clusters = list(export.clusters.all())
        for copy in _repeat(export, preview=True, branch="", diff=b"", bundle=None):
            copy.clusters.add(*clusters)

    def upload(self, cluster: Cluster, described: Described) -> Import:
        file = ContentFile(described.dump(), name=f"{cluster.name}.json")
        upload = request_import(actor=self.platform, cluster=cluster, file=file)
        _finish(upload.job)
        return Import.objects.get(pk=upload.pk)

    def _decide(
        self, cluster: Cluster, proposals: Sequence[_Proposal], *, signatures: int | None
    ) -> None:
        """Under one lock, as the bulk services work. With no limit, every owner signs."""
        with deciding(cluster) as (cluster, context):
            approvals = approvals_of(cluster)
            for number, (kind, subject, choices, facts) in enumerate(proposals):
                terms = parse_terms(kind, choices, facts)
                check_terms(context, approvals, subject, terms, today=today())
                decision = open_revision(
                    Decision(cluster=cluster, kind=kind, subject=subject, rationale=_WHY),
                    terms,
                    today() + AGE + timedelta(days=10 + 5 * number),
                    self.people["platform"][number % PEOPLE_PER_TEAM],
                    context,
                    approvals,
                )
                for seat in list(decision.seats.all())[:signatures]:
                    signer = self.people[seat.team][number % PEOPLE_PER_TEAM]
                    verdict = (decision.digest, "approve", "", seat.team)
                    give_verdict(signer, context, decision, *verdict)


def _first_proposals(described: Described) -> list[_Proposal]:
    decided = [it for it in range(described.size.pools) if it % 5 != 4]
    outages = [key for it in decided if is_reserved(it) for key in described.single_replicas(it)]
    return [
        ("cluster", "", {"repair": "on", "soak_waiver": "The trial is elsewhere."}, {}),
        *(("workload", key, {"protection": "accept-outage"}, {}) for key in outages),
        *(_for_pool(it, "1") for it in decided),
    ]


def _for_pool(number: int, budget: str) -> _Proposal:
    choices: dict[str, Any] = {"unhealthy_budget": budget}
    if not is_reserved(number):
        return "pool", f"pool-{number}", choices, {}
    facts = {"reservation_size": 8, "reservation_exclusive": True, "hourly_cost": 10.5}
    return "pool", f"pool-{number}", choices | {"when_full": "terminate-first"}, facts


def _finish(job: Job) -> None:
    jobs.run(job.pk)
    job.refresh_from_db()
    if job.state != Job.State.SUCCEEDED:
        raise RuntimeError(f"{job} did not succeed: {job.error or job.step}")


def _repeat(row: _Row, **changes: object) -> list[_Row]:
    """Copies of a finished import or export, so that its list is a full page long."""
    kind = type(row)
    job = Job.objects.values("kind", "state", "created_at", "ended_at").get(pk=row.job_id)
    values = {it.attname: getattr(row, it.attname) for it in kind._meta.concrete_fields} | changes
    made = Job.objects.bulk_create(Job(**job) for _ in range(EARLIER_JOBS))
    return kind.objects.bulk_create(kind(**values | {"id": None, "job_id": it.pk}) for it in made)


def finish_waiting_jobs() -> None:
    """And what the scheduler's sweep would have done."""
    waiting = Job.objects.filter(state=Job.State.QUEUED)
    waiting.update(not_before=timezone.now())
    for job in waiting.order_by("pk"):
        _finish(job)
    for cluster in Cluster.objects.all():
        refresh_status(cluster)
