from collections import Counter
from functools import cached_property

import msgspec
from django.db import models
from django.db.models.fields.json import KT
from django.urls import reverse
from django.utils import timezone

from apps.exports.contents import ClusterOutcome, Contents, decode_contents
from apps.fleet.models import Cluster
from apps.jobs.models import Job
from apps.reviews.models import Decision
from poolwarden.rollout.steps import StepOutcome


class PullRequest(models.Model):
    """A cluster's or a wave's branch in one repository, until it is merged or closed.

    On a remote with no forge it is the branch alone, and has no number.
    """

    class State(models.TextChoices):
        OPEN = "open"
        MERGED = "merged"
        CLOSED = "closed"
        ABANDONED = "abandoned", "No longer followed"

    # It is one cluster's or one wave's. Either way, `clusters` are those that are in it.
    cluster = models.ForeignKey(Cluster, null=True, on_delete=models.PROTECT, related_name="+")
    wave = models.CharField(max_length=100, blank=True, default="", db_default="")
    clusters = models.ManyToManyField(Cluster, related_name="pull_requests")
    repository_key = models.CharField(max_length=710)
    repository_name = models.CharField(max_length=500)
    branch = models.CharField(max_length=200)
    state = models.CharField(max_length=12, choices=State, default=State.OPEN)
    number = models.PositiveIntegerField(null=True)
    url = models.CharField(max_length=1000, blank=True)
    opened_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    commit = models.CharField(max_length=64, blank=True)  # Our latest. Empty before the push.
    stored_contents = models.JSONField(default=dict)
    # The clusters that it changes, as JSON text, so that a search need not unpack every diff.
    affected_names = models.GeneratedField(
        expression=KT("stored_contents__affects"),
        output_field=models.TextField(),
        db_persist=True,
    )
    head = models.CharField(max_length=64, blank=True)  # As last seen, whoever made it.

    # What the forge has yet to be told, kept here so that a fault in between loses nothing.
    is_described = models.BooleanField(default=False)
    pending_comment = models.TextField(blank=True, db_column="unsaid")
    # Why some of it may no longer be merged: as last handed to a job, and as last warned of.
    seen_lapses = models.JSONField(default=list)
    warned_lapses = models.JSONField(default=list)
    # Only such a draft is marked ready again. One that a person made is theirs to lift.
    drafted_by_poolwarden = models.BooleanField(default=False, db_default=False)

    _decoded: tuple[object, Contents] = (None, Contents())

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "repository_key"],
                condition=models.Q(state="open"),
                name="one_open_pull_request",
            ),
            models.UniqueConstraint(
                fields=["wave", "repository_key"],
                condition=models.Q(state="open", cluster=None),
                name="one_open_pull_request_of_a_wave",
            ),
        ]

    def __str__(self) -> str:
        what = f"pull request {self.number}" if self.number else f"the branch {self.branch}"
        return f"{what} in {self.repository_name}"

    def get_absolute_url(self) -> str:
        return self.url or _exports_url(self)

    @property
    def contents(self) -> Contents:
        # A wave's is large, and each of its clusters asks.
        if self._decoded[0] is not self.stored_contents:
            contents = decode_contents(self.stored_contents, self.cluster_id)
            self._decoded = self.stored_contents, contents
        return self._decoded[1]

    @property
    def is_open(self) -> bool:
        return self.state == self.State.OPEN

    @property
    def has_persons_commit(self) -> bool:
        return self.is_open and self.head not in ("", self.commit)

    @property
    def warnings(self) -> list[str]:
        """Why it must not be merged as it is."""
        return list(self.warned_lapses) if self.is_open else []


class Export(models.Model):
    job = models.OneToOneField(Job, on_delete=models.PROTECT)
    # As for a pull request.
    cluster = models.ForeignKey(Cluster, null=True, on_delete=models.PROTECT, related_name="+")
    wave = models.CharField(max_length=100, blank=True, default="", db_default="")
    clusters = models.ManyToManyField(Cluster, related_name="exports")
    requested_by = models.CharField(max_length=150)
    preview = models.BooleanField(default=False)
    # The preview that a person looked at. Nothing is pushed unless the diff is still the same.
    confirms = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    # Set when a wave exports by itself. It stands for what was due, which is tried only once.
    due_mark = models.CharField(max_length=64, blank=True, default="", db_default="")

    stored_outcomes = models.JSONField(default=list)
    # By status, so that a list of a large wave's exports need not read every outcome.
    stored_counts = models.JSONField(null=True)
    left_out = models.JSONField(default=list)  # Sentences on what it could not hold.
    clusters_left_out = models.JSONField(default=dict)  # Each with the reason.
    affects = models.JSONField(default=list)  # The clusters that a changed file feeds.
    diff = models.BinaryField(default=b"")
    bundle = models.BinaryField(null=True)
    base_commit = models.CharField(max_length=64, blank=True)
    branch = models.CharField(max_length=200, blank=True)  # Empty if nothing was pushed.
    commit = models.CharField(max_length=64, blank=True)
    pull_requests = models.ManyToManyField(PullRequest, related_name="exports")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{'preview' if self.preview else 'export'} {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("export", args=[self.pk])

    @property
    def subject(self) -> str:
        return self.cluster.name if self.cluster else f"the wave {self.wave}"

    @property
    def list_url(self) -> str:
        return _exports_url(self)

    @cached_property
    def pushed(self) -> list[PullRequest]:
        return sorted(self.pull_requests.all(), key=lambda it: it.pk)

    @cached_property
    def outcomes(self) -> list[ClusterOutcome]:
        return msgspec.convert(self.stored_outcomes, list[ClusterOutcome])

    @property
    def counts(self) -> Counter[str]:
        if self.stored_counts is None:  # An earlier release kept none.
            return Counter(outcome.status for outcome in self.outcomes)
        return Counter(self.stored_counts)

    @property
    def included(self) -> list[ClusterOutcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "included"]

    @property
    def waiting(self) -> list[ClusterOutcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "waiting"]

    @property
    def manual(self) -> list[ClusterOutcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "manual"]


def _exports_url(owned: Export | PullRequest) -> str:
    if owned.cluster:
        return reverse("exports", args=[owned.cluster.name])
    return reverse("wave-exports", args=[owned.wave])


class OwnCommit(models.Model):
    """A commit that may be overwritten without losing anyone's work.

    It is one of ours, saved before its push in case of a crash; or one of ours that a forge has
    brought up to date; or, with no pull request, the end of a branch that was merged whole.
    """

    cluster = models.ForeignKey(Cluster, null=True, on_delete=models.CASCADE, related_name="+")
    wave = models.CharField(max_length=100, blank=True, default="", db_default="")
    commit = models.CharField(max_length=64, db_index=True)
    pull_request = models.ForeignKey(
        PullRequest, null=True, on_delete=models.SET_NULL, related_name="own_commits"
    )
    stored_contents = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.commit

    @property
    def contents(self) -> Contents:
        return decode_contents(self.stored_contents, self.cluster_id)


class Watch(models.Model):
    """When the sweep looks at a cluster's repositories, and what it saw there last."""

    cluster = models.OneToOneField(Cluster, primary_key=True, on_delete=models.CASCADE)
    job = models.OneToOneField(Job, null=True, on_delete=models.SET_NULL)
    look_at = models.DateTimeField(default=timezone.now, db_index=True)
    pushed_at = models.DateTimeField(default=timezone.now)
    # When the decisions were last held against the base branches, and at which commits.
    compared_at = models.DateTimeField(null=True)
    bases = models.JSONField(default=dict)
    # Stands for all that the open pull requests were last judged against.
    judged_on = models.TextField(blank=True)
    failures = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return f"watch on cluster {self.pk}"


class LatestPlan(models.Model):
    """What the last preview, export or sweep found when it held the decisions against Git."""

    cluster = models.OneToOneField(Cluster, primary_key=True, on_delete=models.CASCADE)
    decisions = models.JSONField(default=list)
    stored_outcomes = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"latest plan of cluster {self.pk}"

    @property
    def outcomes(self) -> list[StepOutcome]:
        return msgspec.convert(self.stored_outcomes, list[StepOutcome])


class ManualTask(models.Model):
    """A manual step of the latest plan, which waits in its owner's inbox."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, related_name="manual_tasks")
    # None for a gate that follows from consent, and for the alert rules.
    decision = models.ForeignKey(Decision, null=True, on_delete=models.CASCADE, related_name="+")
    pool = models.TextField(blank=True)
    workload = models.TextField(blank=True)
    stored_outcome = models.JSONField()
    noted_at = models.DateTimeField(default=timezone.now)
    is_merged = models.BooleanField(default=False)  # A later plan found it in the repository.
    is_done = models.BooleanField(default=False)  # The latest import shows it.

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.outcome.summary

    def get_absolute_url(self) -> str:
        return reverse("manual-steps", args=[self.cluster.name], fragment=f"step-{self.pk}")

    @property
    def outcome(self) -> StepOutcome:
        return msgspec.convert(self.stored_outcome, StepOutcome)


class Drift(models.Model):
    """A decision that was merged, and that the base branch no longer matches."""

    decision = models.OneToOneField(Decision, primary_key=True, on_delete=models.CASCADE)
    reason = models.TextField()

    def __str__(self) -> str:
        return self.reason
