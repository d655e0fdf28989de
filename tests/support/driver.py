"""A standing cast, one cluster and its repository, driven through the services."""

from functools import cached_property

from django.core.files.base import ContentFile
from django.test import Client
from django.utils import timezone

import apps.exports.tasks
import apps.history.tasks
import apps.imports.tasks
import apps.reviews.tasks  # noqa: F401  Registers the kinds of job.
from apps.accounts.actors import OPERATOR, Actor
from apps.accounts.services import issue_token, save_user
from apps.audit.models import Event
from apps.exports.services import request_export
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.fleet.services.clusters import create_cluster, update_cluster
from apps.imports.services import request_import
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.repositories.services import RepositorySettings
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision
from apps.reviews.selectors import decision_numbered
from apps.reviews.services.proposals import propose
from apps.reviews.services.signatures import sign
from poolwarden.decisions.gates import derive_gates
from portal.demo.fleet import GITOPS
from tests.support import dumps
from tests.support.dumps import Dump
from tests.support.git import Remote

BRANCH = "poolwarden/prod-eu"
CAST = {
    "platform": ("platform", ["platform"]),
    "capacity": ("member", ["capacity"]),
    "storefront": ("member", ["storefront"]),
    "outsider": ("member", ["elsewhere"]),
    "auditor": ("auditor", []),
}


def run_job(owner):
    """Runs an import or export to its end, without waiting between tries."""
    while not owner.job.ended:
        Job.objects.filter(pk=owner.job_id).update(not_before=timezone.now())
        jobs.run(owner.job_id)
        owner = type(owner).objects.get(pk=owner.pk)
    return owner


class World:
    def __init__(self, folder):
        self.folder = folder
        self.actors = {}
        for name, (role, teams) in CAST.items():
            self.add_person(name, teams, role)
        create_cluster(actor=self.actors["platform"], name="prod-eu", environment="production")

    @property
    def cluster(self):
        return Cluster.objects.get(name="prod-eu")

    @cached_property
    def remote(self):
        """The cluster's repository, connected on first use."""
        remote = Remote(GITOPS, self.folder / "gitops.git")
        self.connect(url=str(remote.path))
        return remote

    def connect(self, **settings):
        paths = {
            "pools_path": "prod-eu/nodepools",
            "values_path": "prod-eu/karpenter/values.yaml",
            "workloads_path": "prod-eu/apps",
        }
        self.configure(repository=RepositorySettings(**(paths | settings)))

    def configure(self, **settings):
        update_cluster(actor=self.actors["platform"], cluster=self.cluster, **settings)

    def add_cluster(self, name, dump=None, environment="production"):
        platform = self.actors["platform"]
        self.upload(
            dump, cluster=create_cluster(actor=platform, name=name, environment=environment)
        )

    def named(self, name):
        return Cluster.objects.get(name=name)

    def add_person(self, name, teams, role="member"):
        user = save_user(actor=OPERATOR, username=name, role=role, teams=teams)
        self.actors[name] = Actor.of(user, "api")

    def browser(self, name):
        client = Client()
        client.force_login(self.actors[name].user)
        return client

    def api(self, name):
        token = issue_token(actor=OPERATOR, user=self.actors[name].user, name="test")
        return Api(token)

    def upload(self, dump=None, *, cluster=None):
        content = dump if isinstance(dump, bytes) else (dump or Dump()).content()
        file = ContentFile(content, name="dump.json")
        cluster = cluster or self.cluster
        return run_job(request_import(actor=self.actors["platform"], cluster=cluster, file=file))

    def propose(self, subject, choices, facts=None, *, by="platform", **more):
        kind = "workload" if "/" in subject else "pool" if subject else "cluster"
        return propose(
            actor=self.actors[by],
            cluster=self.cluster,
            kind=kind,
            subject=subject,
            choices=choices,
            facts=facts or {},
            **more,
        )

    def sign(self, decision, by, **more):
        digest = Decision.objects.values_list("digest", flat=True).get(pk=decision.pk)
        given = {"digest": digest, "verdict": "approve"} | more
        sign(actor=self.actors[by], decision=decision, **given)
        return self.reread(decision)

    def approve(self, subject, choices, facts=None, **more):
        decision = self.propose(subject, choices, facts, **more)
        digest = decision.digest
        for team in [seat.team for seat in decision.seats.all()]:
            sign(actor=self.actors[team], decision=decision, digest=digest, verdict="approve")
        decision = self.reread(decision)
        assert decision.state == "approved"
        return decision

    def approve_everything(self, **instead):
        """Consent on both full pools, unless `instead` gives a pool other choices, or None."""
        self.approve(dumps.PHOTO_SEARCH, {"protection": "accept-outage"})
        self.approve("", dumps.REPAIR_ON)
        pools = {
            "web": dumps.ONE,
            "builds": dumps.ONE,
            "search": dumps.TERMINATE_FIRST,
            "vision-gpu": dumps.TERMINATE_FIRST,
        } | instead
        return {
            pool: self.approve(pool, choices, dumps.EXCLUSIVE if pool == "vision-gpu" else None)
            for pool, choices in pools.items()
            if choices
        }

    def export(self, **options):
        return run_job(
            request_export(actor=self.actors["platform"], cluster=self.cluster, **options)
        )

    def gate(self, name="terminateFirstRepair"):
        return derive_gates(context_of(self.cluster), approvals_of(self.cluster))[name]

    def reread(self, decision):
        return decision_numbered(decision.pk)

    def events(self, action):
        return list(Event.objects.filter(action=action).order_by("sequence"))


class Api(Client):
    def __init__(self, token):
        super().__init__(headers={"Authorization": f"Bearer {token}"})

    def read(self, path, **query):
        response = self.get(f"/api/v1/{path}", query)
        assert response.status_code == 200, response.content
        return response.json()

    def send(self, path, **body):
        return self.post(f"/api/v1/{path}", body, content_type="application/json")
