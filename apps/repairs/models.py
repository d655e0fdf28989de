from functools import cached_property

import msgspec
from django.db import models

from apps.fleet.models import Cluster
from poolwarden.repairlog import verdicts
from poolwarden.repairlog.model import NEEDS_A_PERSON, Repair


class Figures(models.Model):
    """What a year's record sums. Verdict and ranges are empty until the repair ends.

    Outages are in minutes. A low end with no high end has no bound.
    """

    outcome = models.CharField(max_length=20, blank=True)
    verdict = models.CharField(max_length=10, blank=True)
    waited = models.BooleanField(default=False)  # For a person.
    lacks_consent = models.BooleanField(default=False)
    outage_low = models.FloatField(null=True)
    outage_high = models.FloatField(null=True)
    predicted_outage_low = models.FloatField(null=True)
    predicted_outage_high = models.FloatField(null=True)

    class Meta:
        abstract = True


class LoggedRepair(Figures):
    """The core's `Repair` as JSON. The other columns repeat what lists filter and sum by."""

    cluster = models.ForeignKey(
        Cluster, on_delete=models.CASCADE, related_name="repairs", db_index=False
    )
    pool = models.TextField()
    node = models.TextField()
    opened_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    cost_low = models.FloatField(null=True)
    cost_high = models.FloatField(null=True)
    predicted_cost_low = models.FloatField(null=True)
    predicted_cost_high = models.FloatField(null=True)
    was_told = models.BooleanField(default=False)  # Or kept quiet, as a relapse.
    content = models.TextField()

    class Meta:
        ordering = ["-opened_at", "-pk"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "node", "opened_at"], name="one_repair")
        ]
        indexes = [
            models.Index(fields=["cluster", "-opened_at", "-id"], name="repairs_of_cluster"),
            models.Index(fields=["cluster", "pool", "-opened_at", "-id"], name="repairs_of_pool"),
            models.Index(fields=["cluster", "ended_at"], name="repairs_by_ending"),
        ]

    def __str__(self) -> str:
        return f"repair of {self.node}"

    @cached_property
    def repair(self) -> Repair:
        return msgspec.json.decode(self.content, type=Repair)

    @classmethod
    def of(cls, cluster: Cluster, repair: Repair, pk: int | None = None) -> "LoggedRepair":
        figures: dict[str, object] = {}
        if at := repair.ended_at:
            figures = {
                "verdict": verdicts.verdict_on(repair, at),
                **_columns("outage", verdicts.longest_outage_of(repair, at)),
                **_columns("cost", verdicts.cost_of(repair, at)),
            }
        return cls(
            pk=pk,
            cluster=cluster,
            pool=repair.pool,
            node=repair.node,
            opened_at=repair.opened_at,
            ended_at=repair.ended_at,
            outcome=repair.outcome or "",
            was_told=bool(repair.told or repair.relapse),
            content=msgspec.json.encode(repair).decode(),
            waited=any(it.cause in NEEDS_A_PERSON for it in repair.waits),
            lacks_consent=repair.lacks_consent,
            **figures,
        )


class ServiceOutage(Figures):
    """A service's share of an ended repair that took it down, or might have."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, related_name="+", db_index=False)
    workload = models.TextField()
    opened_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "workload", "opened_at"], name="outages_of_service")
        ]

    def __str__(self) -> str:
        return f"outage of {self.workload}"

    @classmethod
    def of(cls, row: LoggedRepair) -> list["ServiceOutage"]:
        outages = verdicts.outages_of(row.repair, row.ended_at) if row.ended_at else {}
        return [
            cls(
                cluster_id=row.cluster_id,
                workload=workload,
                opened_at=row.opened_at,
                outcome=row.outcome,
                verdict=minutes.verdict,
                waited=row.waited,
                lacks_consent=row.lacks_consent,
                **_columns("outage", minutes),
            )
            for workload, minutes in outages.items()
        ]


def _columns(figure: str, compared: verdicts.Compared | None) -> dict[str, float | None]:
    if compared is None:
        return {}
    return {
        f"{figure}_low": compared.actual.low,
        f"{figure}_high": compared.actual.high,
        f"predicted_{figure}_low": compared.predicted.low,
        f"predicted_{figure}_high": compared.predicted.high,
    }
