from functools import cached_property

import msgspec
from django.db import models

from apps.fleet.models import Cluster
from poolwarden.repairlog.model import Repair


class LoggedRepair(models.Model):
    """The core's `Repair` as JSON. The other columns repeat what lists filter and sum by."""

    cluster = models.ForeignKey(
        Cluster, on_delete=models.CASCADE, related_name="repairs", db_index=False
    )
    pool = models.TextField()
    node = models.TextField()
    opened_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=20, blank=True)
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
        )
