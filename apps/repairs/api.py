from typing import Any, get_args

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from msgspec import to_builtins
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.common.api import Input, Output, errors
from apps.fleet.selectors import cluster_named
from apps.repairs.models import LoggedRepair
from apps.repairs.selectors import repairs_of, seen_at
from poolwarden.repairlog.model import Cause, Consent, Outcome


def _one_of(values: object) -> str:
    return ", ".join(get_args(values))


class BetweenSerializer(Output):
    earliest = serializers.DateTimeField()
    latest = serializers.DateTimeField()


class RangeSerializer(Output):
    low = serializers.FloatField()
    high = serializers.FloatField(allow_null=True, help_text="null: no upper bound")


class FaultSerializer(Output):
    type = serializers.CharField()
    status = serializers.CharField()
    reason = serializers.CharField()


class PastWaitSerializer(Output):
    cause = serializers.CharField(help_text=_one_of(Cause))
    message = serializers.CharField()
    start = BetweenSerializer(source="span.start")
    end = BetweenSerializer(source="span.end", allow_null=True)


class PredictedSerializer(Output):
    outcome = serializers.CharField(help_text="As in `whatif`.")
    summary = serializers.CharField()
    idle_minutes = RangeSerializer(allow_null=True)
    idle_cost = RangeSerializer(allow_null=True)


class AffectedSerializer(Output):
    workload = serializers.CharField()
    owner = serializers.CharField(allow_null=True)
    predicted_impact = serializers.CharField(help_text="down, degraded, none or unknown")
    predicted_outage_minutes = RangeSerializer(allow_null=True)
    outage_minutes = RangeSerializer(allow_null=True, help_text="null: unknown")


class RepairSerializer(Output):
    id = serializers.IntegerField()
    node = serializers.CharField()
    pool = serializers.CharField()
    state = serializers.SerializerMethodField(help_text="open or ended")
    fault = FaultSerializer(source="repair.fault", allow_null=True)
    began = BetweenSerializer(source="repair.began")
    opened_at = serializers.DateTimeField(help_text="The read that first showed it.")
    ended_at = serializers.DateTimeField(allow_null=True)
    waits = PastWaitSerializer(source="repair.waits", many=True)
    outcome = serializers.CharField(
        source="repair.outcome", allow_null=True, help_text=_one_of(Outcome)
    )
    explanation = serializers.CharField(source="repair.explanation")
    inferred = serializers.BooleanField(source="repair.inferred")
    consent = serializers.SerializerMethodField(help_text=f"{_one_of(Consent)}; or null")
    rebooted = serializers.BooleanField(source="repair.rebooted")
    removed = BetweenSerializer(source="repair.removed", allow_null=True)
    replacement = serializers.CharField(source="repair.replacement", allow_null=True)
    restored = BetweenSerializer(source="repair.restored", allow_null=True)
    predicted = PredictedSerializer(source="repair.predicted", allow_null=True)
    affected = serializers.SerializerMethodField()
    affected_known = serializers.BooleanField(source="repair.affected_known")
    idle_minutes = serializers.SerializerMethodField(help_text="null: it held no paid slot")
    idle_cost = serializers.SerializerMethodField(help_text="null: that, or no stated cost")

    def get_state(self, row: LoggedRepair) -> str:
        return "ended" if row.ended_at else "open"

    def get_consent(self, row: LoggedRepair) -> str | None:
        return row.repair.consent if row.outcome == "terminate-first" else None

    @extend_schema_field(AffectedSerializer(many=True))
    def get_affected(self, row: LoggedRepair) -> list[dict[str, Any]]:
        outages = row.repair.outages(seen_at(row.cluster, row.repair))
        return [
            {
                "workload": it.workload,
                "owner": it.owner,
                "predicted_impact": it.predicted_impact,
                "predicted_outage_minutes": to_builtins(it.predicted_outage),
                "outage_minutes": to_builtins(outages[it.workload]),
            }
            for it in row.repair.affected
        ]

    @extend_schema_field(RangeSerializer(allow_null=True))
    def get_idle_minutes(self, row: LoggedRepair) -> Any:
        return to_builtins(row.repair.idle_minutes(seen_at(row.cluster, row.repair)))

    @extend_schema_field(RangeSerializer(allow_null=True))
    def get_idle_cost(self, row: LoggedRepair) -> Any:
        return to_builtins(row.repair.idle_cost(seen_at(row.cluster, row.repair)))


class RepairFilterSerializer(Input):
    pool = serializers.CharField(required=False)
    state = serializers.ChoiceField(["open", "ended"], required=False)


class Repairs(generics.ListAPIView[LoggedRepair]):
    queryset = LoggedRepair.objects.none()
    serializer_class = RepairSerializer

    @extend_schema(
        parameters=[RepairFilterSerializer],
        responses={200: RepairSerializer(many=True), **errors(400, 404)},
    )
    def get(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """The repair log, newest first."""
        return super().get(request, *args, **kwargs)

    def get_queryset(self) -> QuerySet[LoggedRepair]:
        cluster, query = cluster_named(self.kwargs["cluster"]), self.request.query_params
        given = RepairFilterSerializer.parse(
            {name: query[name] for name in query if name not in ("page", "page_size")}
        )
        found = repairs_of(cluster, pool=given.get("pool"))
        if "state" in given:
            found = found.filter(ended_at__isnull=given["state"] == "open")
        return found
