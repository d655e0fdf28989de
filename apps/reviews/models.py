from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import User
from apps.audit.services import About
from apps.fleet.models import Cluster
from apps.fleet.selectors import view_of
from poolwarden.decisions.basis import Basis, as_covered
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.renames import under_current_keys
from poolwarden.decisions.subjects import PoolDecision, SubjectDecision, paired
from poolwarden.decisions.terms import Terms, parse_terms
from poolwarden.record.decisions import Revision
from poolwarden.rollout.parts import gate_parts

ROLE_LABELS = {
    "reservation": "Reservation owner",
    "service": "Service owner",
    "platform": "Platform team",
}


class Proposal(models.Model):
    """Revisions of one subject in several clusters, which are read and signed together."""

    def __str__(self) -> str:
        return f"proposal {self.pk}"


class Decision(models.Model):
    """One revision. Its terms never change; its basis follows the cluster until it is approved."""

    class Kind(models.TextChoices):
        POOL = "pool"
        WORKLOAD = "workload"
        CLUSTER = "cluster"

    class State(models.TextChoices):
        IN_REVIEW = "in-review", "In review"
        APPROVED = "approved"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"
        SUPERSEDED = "superseded"
        STALE = "stale"
        EXPIRED = "expired"

    class Delivery(models.TextChoices):
        NOT_EXPORTED = "not-exported", "Not exported"
        PARTLY_EXPORTED = "partly-exported", "Partly exported"
        EXPORTED = "exported", "Exported, not merged"
        MERGED = "merged", "Merged"

    cluster = models.ForeignKey(Cluster, on_delete=models.PROTECT, related_name="decisions")
    kind = models.CharField(max_length=12, choices=Kind)
    subject = models.TextField(blank=True)  # A pool's name or a workload's key.
    # The keys in its basis that have become part of a service since, with that service's key.
    renamed_keys = models.JSONField(default=dict)
    number = models.PositiveIntegerField()
    choices = models.JSONField()
    facts = models.JSONField()
    rationale = models.TextField(blank=True)
    review_by = models.DateField()
    proposed_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField(default=timezone.now)
    proposal = models.ForeignKey(
        Proposal, null=True, on_delete=models.PROTECT, related_name="decisions"
    )

    stored_basis = models.JSONField()
    digest = models.CharField(max_length=64)

    state = models.CharField(max_length=12, choices=State, default=State.IN_REVIEW)
    state_reasons = models.JSONField(default=list)
    state_at = models.DateTimeField(default=timezone.now)
    approved_at = models.DateTimeField(null=True)

    # It went stale while in force, and is in force again if the cause leaves.
    is_suspended = models.BooleanField(default=False)
    absent_since = models.DateTimeField(null=True)  # Its subject, while it is suspended.
    # Set while only newcomers' signatures are missing.
    newcomers_asked_at = models.DateTimeField(null=True)
    # On an approved follow-up: when the time to answer for each recent service began, by key.
    services_asked_at = models.JSONField(default=dict)
    # The revision whose terms and signatures this follow-up carries.
    follows = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="follow_ups"
    )
    disowned_earlier = models.JSONField(default=dict)  # "Not ours", by team, from seats now gone.

    delivery = models.CharField(max_length=20, choices=Delivery, default=Delivery.NOT_EXPORTED)
    # Its own setting, such as a pool's budget, is in the latest read.
    seen_live = models.BooleanField(default=False)
    # That read lacks another part, such as a gate. Null if only an earlier release has judged it.
    partly_live = models.BooleanField(null=True)
    first_seen_live_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [
            models.Index(fields=["state", "review_by"], name="decision_by_state"),
            models.Index(
                fields=["cluster"],
                condition=models.Q(state="approved", delivery="not-exported")
                & (models.Q(seen_live=False) | models.Q(partly_live=True)),
                name="decision_to_export",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "kind", "subject", "number"], name="one_revision_number"
            ),
            models.UniqueConstraint(
                fields=["cluster", "kind", "subject", "state"],
                condition=models.Q(state__in=["in-review", "approved"]),
                name="one_in_review_and_one_in_force",
            ),
        ]

    def __str__(self) -> str:
        return f"revision {self.number} for {self.subject_label}"

    def get_absolute_url(self) -> str:
        return reverse("decision", args=[self.pk])

    @cached_property
    def terms(self) -> Terms:
        return parse_terms(self.kind, self.choices, self.facts)

    @property
    def signed_basis(self) -> Basis:
        basis: Basis = msgspec.convert(self.stored_basis, Basis)
        return basis

    @property
    def signed_subject(self) -> str:
        """As its digest has it."""
        if self.kind == self.Kind.WORKLOAD and self.renamed_keys:
            return str(next(iter(self.renamed_keys)))
        return self.subject

    @property
    def basis(self) -> Basis:
        basis = self.signed_basis
        if self.renamed_keys:
            basis = under_current_keys(basis, lambda key: self.renamed_keys.get(key, key))
        if self.first_seen_live_at and self.kind == self.Kind.POOL:
            # No earlier export is on its way any more, so its budget would be somebody's edit.
            return msgspec.structs.replace(basis, on_the_way=())
        return basis

    @property
    def content(self) -> SubjectDecision:
        return paired(self.terms, self.basis)

    @property
    def for_pool(self) -> PoolDecision | None:
        content = self.content
        return content if isinstance(content, PoolDecision) else None

    def rest_on(self, basis: Basis) -> None:
        self.renamed_keys = {}
        self.stored_basis = msgspec.json.decode(msgspec.json.encode(as_covered(basis)))
        self.digest = self.revision.digest

    @property
    def revision(self) -> Revision:
        return Revision(
            cluster=self.cluster.name,
            kind=self.kind,
            subject=self.signed_subject,
            number=self.number,
            choices=self.choices,
            facts=self.facts,
            rationale=self.rationale,
            review_by=self.review_by,
            basis=self.stored_basis,
        )

    @property
    def as_proposed(self) -> dict[str, Any]:
        """For the history."""
        return {
            "choices": self.choices,
            "facts": self.facts,
            "review_by": self.review_by,
            "basis": self.stored_basis,
            "digest": self.digest,
            **({"proposal": self.proposal_id} if self.proposal_id else {}),
        }

    @property
    def asks_only_newcomers(self) -> bool:
        is_waiting = self.state == self.State.IN_REVIEW
        return is_waiting and self.follows is not None and self.follows.is_suspended

    @property
    def service_deadlines(self) -> dict[str, datetime]:
        """Those still to come. Signing a follow-up does not stop the clock for its services."""
        deadlines = {
            key: datetime.fromisoformat(at) + settings.CONSENT_PENDING_FOR
            for key, at in self.services_asked_at.items()
        }
        return {key: until for key, until in deadlines.items() if until > timezone.now()}

    @property
    def subject_label(self) -> str:
        return f"the {self.kind} {self.subject or self.cluster.name}"

    @property
    def subject_url(self) -> str:
        return reverse(self.kind, args=self._subject_args)

    @property
    def propose_url(self) -> str:
        return reverse(f"propose-{self.kind}", args=self._subject_args)

    @property
    def _subject_args(self) -> list[str]:
        return [self.cluster.name, self.subject] if self.subject else [self.cluster.name]

    @property
    def about(self) -> About:
        return about_subject(self.cluster, self.kind, self.subject, self.pk)

    @property
    def is_open(self) -> bool:
        return self.state in (self.State.IN_REVIEW, self.State.APPROVED)

    @property
    def is_in_force(self) -> bool:
        return self.state == self.State.APPROVED and self.review_by >= timezone.now().date()

    @property
    def was_read_recently(self) -> bool:
        if self.kind == self.Kind.WORKLOAD:
            return self.cluster.workloads_are_fresh
        return self.cluster.is_fresh

    @property
    def lacks_a_part(self) -> bool:
        if self.seen_live and self.partly_live is None and (pool := self.for_pool):
            view = view_of(self.cluster)
            parts = gate_parts(ClusterContext(view), pool.terms) if view else []
            return not all(part.in_snapshot for part in parts)
        return bool(self.partly_live)

    @property
    def is_live(self) -> bool:
        """Everything that it says is true in the cluster, its gates included."""
        return self.seen_live and self.was_read_recently and not self.lacks_a_part

    @property
    def is_partly_live(self) -> bool:
        has_parts = self.kind == self.Kind.POOL
        return has_parts and self.seen_live and self.was_read_recently and self.lacks_a_part

    @property
    def has_drifted(self) -> bool:
        """It was in the cluster once, and the latest read no longer shows it."""
        in_force = self.state == self.State.APPROVED
        return in_force and self.first_seen_live_at is not None and not self.seen_live

    @property
    def delivery_state(self) -> str:
        return "seen-live" if self.is_live else self.delivery

    @property
    def delivery_label(self) -> str:
        if self.is_partly_live:
            return "Partly live"
        return "Seen live" if self.is_live else self.get_delivery_display()

    @property
    def delivery_pill(self) -> str:
        return "partly-live" if self.is_partly_live else self.delivery_state


class Signoff(models.Model):
    """A verdict as it was given. It counts for as long as a seat points to it."""

    class Verdict(models.TextChoices):
        APPROVE = "approve"
        REJECT = "reject"

    decision = models.ForeignKey(Decision, on_delete=models.PROTECT, related_name="signoffs")
    signer = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    team = models.TextField()
    role = models.CharField(max_length=12)
    verdict = models.CharField(max_length=8, choices=Verdict)
    comment = models.TextField(blank=True)
    digest = models.CharField(max_length=64)
    at = models.DateTimeField(default=timezone.now)
    # The signature that a person gave, if this is its copy on a follow-up.
    carried_from = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+")
    # A `ShownOutage` by service. A carried copy has none, and uses its original's.
    outages_shown = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"{self.verdict} for {self.team}"

    def carry_to(self, follow_up: Decision) -> "Signoff":
        return follow_up.signoffs.create(
            signer=self.signer,
            team=self.team,
            role=self.role,
            verdict=self.verdict,
            comment=self.comment,
            digest=self.digest,
            at=self.at,
            carried_from_id=self.carried_from_id or self.pk,
        )

    @property
    def acceptance(self) -> "StandingAcceptance | None":
        """The standing one that came with it, even if withdrawn since."""
        return getattr(self.carried_from or self, "standing", None)

    @property
    def as_carried(self) -> dict[str, Any]:
        """For the history."""
        return {
            "original": self.carried_from_id,
            "signer": self.signer.username,
            "team": self.team,
            "role": self.role,
            "comment": self.comment,
            "digest": self.digest,
            "at": self.at.isoformat(),
        }


class StandingAcceptance(models.Model):
    """A team accepts the outage of all its services on a pool, now and later.

    It lasts as long as its signature counts, on that revision or carried to a follow-up.
    """

    signoff = models.OneToOneField(Signoff, on_delete=models.PROTECT, related_name="standing")
    given_by = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    given_at = models.DateTimeField(default=timezone.now)
    covered = models.JSONField(default=list)  # The services that the team has been told it covers.
    withdrawn_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"the standing acceptance of {self.signoff.team}"

    @property
    def identity(self) -> dict[str, Any]:
        """For the history: which it is, and the signature that it rests on."""
        signoff = self.signoff
        return {
            "acceptance": self.pk,
            "team": signoff.team,
            "role": signoff.role,
            "digest": signoff.digest,
        }


class Seat(models.Model):
    """A signature that a revision needs. With no team, its owner is unknown and nobody can sign."""

    decision = models.ForeignKey(Decision, on_delete=models.CASCADE, related_name="seats")
    role = models.CharField(max_length=12)
    team = models.TextField(blank=True, db_index=True)
    owns = models.JSONField(default=list)
    signoff = models.OneToOneField(Signoff, null=True, on_delete=models.PROTECT)
    disowned = models.TextField(blank=True)  # The team's reason for saying "not mine".

    class Meta:
        ordering = ["role", "team"]
        indexes = [
            models.Index(
                fields=["team", "decision"], condition=models.Q(signoff=None), name="seat_unsigned"
            )
        ]
        constraints = [
            models.UniqueConstraint(fields=["decision", "role", "team"], name="one_seat_per_role")
        ]

    def __str__(self) -> str:
        return f"{self.team or 'an unknown team'} as {self.role_label.lower()}"

    @property
    def place(self) -> tuple[str, str]:
        return self.role, self.team

    @property
    def is_carried(self) -> bool:
        """Its signature was given on an earlier revision, or on this one's earlier facts."""
        return self.signoff is not None and self.signoff.digest != self.decision.digest

    @property
    def standing(self) -> StandingAcceptance | None:
        acceptance = self.signoff.acceptance if self.signoff else None
        return acceptance if acceptance and not acceptance.withdrawn_at else None

    @property
    def role_label(self) -> str:
        return ROLE_LABELS[self.role]

    @property
    def state(self) -> str:
        if self.signoff:
            return "signed" if self.signoff.verdict == Signoff.Verdict.APPROVE else "rejected"
        if not self.team:
            return "missing"
        return "disowned" if self.disowned else "waiting"


class ClusterSummary(models.Model):
    """A cluster's progress, refreshed by every write, so that the fleet is one query."""

    cluster = models.OneToOneField(
        Cluster, primary_key=True, on_delete=models.CASCADE, related_name="summary"
    )
    pools = models.PositiveIntegerField(default=0)
    approved = models.PositiveIntegerField(default=0)
    in_review = models.PositiveIntegerField(default=0)
    live = models.PositiveIntegerField(default=0)
    errors = models.PositiveIntegerField(default=0)
    warnings = models.PositiveIntegerField(default=0)
    worst_findings = models.JSONField(default=list)
    unconsented_gates = models.JSONField(default=list)
    pending_gates = models.JSONField(default=list)
    # The findings that no signature can change, counted when the facts last did.
    tally = models.JSONField(null=True)

    class Meta:
        db_table = "reviews_standing"

    def __str__(self) -> str:
        return f"{self.approved} of {self.pools} pools approved"


def about_subject(cluster: Cluster, kind: str, subject: str, decision: int | None = None) -> About:
    return About(
        cluster=cluster.name,
        pool=subject if kind == Decision.Kind.POOL else "",
        workload=subject if kind == Decision.Kind.WORKLOAD else "",
        decision=decision,
    )
