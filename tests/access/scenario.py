"""A world with one of everything that a route can name, and everyone who may come asking."""

from contextlib import contextmanager
from functools import cached_property

from django.core.files.base import ContentFile
from django.db import connection, transaction
from django.utils import timezone

from apps.accounts.actors import OPERATOR
from apps.accounts.services import issue_token, save_user
from apps.dashboard.archiving import archive_cluster
from apps.fleet.onboarding.services import connect_repository
from apps.fleet.services.clusters import create_cluster
from apps.fleet.services.ownership import Assignment, assign_owners
from apps.fleet.services.paths import request_discovery
from apps.imports.batches.services import upload_dumps
from apps.imports.live.connections import connect
from apps.jobs.models import Job
from apps.notifications.channels import add_channel, set_own_email
from apps.repositories import tasks  # noqa: F401  Registers the kind of job.
from apps.repositories.services import RepositorySettings
from apps.reviews.services.across import propose_across
from apps.reviews.services.signatures import disown
from tests.support import dumps
from tests.support.driver import CAST, run_job

LISTED_HOST = "listed.test"
PASSWORD = "a long enough password"
METRICS_TOKEN = "a-token-for-prometheus"


class Scenario:
    """storefront owns the pools web and builds, and all that is decided or set up here."""

    def __init__(self, world, words="Some words"):
        self.world = world
        platform, owner = world.actors["platform"], world.actors["storefront"]
        for name in CAST:
            user = save_user(
                actor=OPERATOR, username=name, email=f"{name}@example.com", password=PASSWORD
            )
            world.actors[name].user.password = user.password
            set_own_email(actor=world.actors[name], enabled=True)
        pools = [Assignment("pool", name, "storefront") for name in ("web", "builds")]
        assign_owners(actor=platform, cluster=world.cluster, assignments=pools, reason=words)

        self.remote = world.remote
        self.search = run_job(request_discovery(actor=platform, cluster=world.cluster))
        self.signed = world.approve(dumps.MAILER, {"protection": "add-replica"}, rationale=words)
        self.export = world.export()
        self.preview = world.export(preview=True)
        [self.proposal] = propose_across(
            actor=owner,
            kind="pool",
            subject="web",
            clusters=[world.cluster],
            choices=dumps.ONE,
            facts={},
            facts_by_cluster={},
            rationale=words,
        ).decisions
        self.unanswered = world.sign(world.propose("vision-gpu", dumps.HOLD), "storefront")
        disown(actor=world.actors["capacity"], decision=self.unanswered, reason=words)
        self.accepted = world.propose("search", dumps.TERMINATE_FIRST)
        world.sign(self.accepted, "storefront", accept_outages="all")

        self.channel = add_channel(
            actor=owner,
            team="storefront",
            kind="webhook",
            name=words,
            address=f"https://{LISTED_HOST}/first",
        )
        issue_token(actor=owner, user=owner.user, name=words)
        self.token = owner.user.tokens.get()
        self.automation = save_user(actor=OPERATOR, username="ci", role="platform", automation=True)

        self.push_token = connect(actor=platform, cluster=world.cluster, kind="push").push_token
        polled = create_cluster(actor=platform, name="staging-eu", environment="non-production")
        server = f"https://{LISTED_HOST}"
        connect(actor=platform, cluster=polled, kind="token", server=server, token="a-token")
        Job.objects.filter(kind="sync").update(state=Job.State.FAILED, error=words)
        unused = RepositorySettings(f"{server}/team/unused.git")
        self.repository = connect_repository(actor=platform, settings=unused).settings
        unsent = [self.repository.connection_test_id, self.repository.discoveries.get().job_id]
        Job.objects.filter(pk__in=unsent).update(
            state=Job.State.FAILED, error=words, ended_at=timezone.now()
        )
        unnamed = ContentFile(dumps.Dump().content(), name=words)
        self.batch = run_job(upload_dumps(actor=platform, files=[unnamed]))
        retired = create_cluster(actor=platform, name="retired", environment="production")
        archive_cluster(actor=platform, cluster=retired, reason=words)

    @cached_property
    def upload(self):
        return self.world.cluster.imports.first()

    @property
    def names(self):
        """What fills the parameters of a route, but for `pk`."""
        namespace, kind, name = dumps.MAILER.split("/")
        return {
            "cluster": "prod-eu",
            "wave": "production",
            "pool": "web",
            "namespace": namespace,
            "kind": kind,
            "name": name,
            "username": "capacity",
            "sequence": self.world.events("signoff.approved")[0].sequence,
        }

    def number_in(self, route):
        """The `pk` of the thing that this route is about."""
        if route == "people/<int:pk>/password/":
            return self.world.actors["storefront"].user.pk
        things = {
            "decisions": self.proposal,
            "proposals": self.proposal.proposal,
            "imports": self.upload,
            "exports": self.preview,
            "discoveries": self.search,
            "repositories": self.repository,
            "dumps": self.batch,
            "notifications": self.channel,
            "channels": self.channel,
            "account": self.token,
            "people": self.automation,
        }
        return things[route.removeprefix("api/v1/").partition("/")[0]].pk

    def token_of(self, user, scopes=None):
        return issue_token(actor=OPERATOR, user=user, name="test", scopes=scopes)


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def stored():
    """Every row of every table."""
    with connection.cursor() as cursor:
        rows = {}
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)} ORDER BY 1")
            rows[table] = cursor.fetchall()
    return rows
