from typing import Any

from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.actors import actor_of
from apps.common.api import Input, Output, TextOrNull, errors, strings
from apps.common.downloads import Download
from apps.exports import afterwards, selectors, services
from apps.exports.downloads import bundle_response
from apps.exports.models import Export, PullRequest
from apps.fleet.selectors import cluster_named
from apps.fleet.services.paths import tested_repositories
from apps.fleet.waves.selectors import wave_named
from apps.jobs.api import JobSerializer
from apps.repositories.api import ConnectionTestSerializer


class NewExportSerializer(Input):
    preview = serializers.BooleanField(default=False, help_text="Work it out and push nothing.")
    confirms = serializers.PrimaryKeyRelatedField(
        queryset=Export.objects.all(),
        required=False,
        help_text="A preview's id. The export fails unless its diff is the same.",
    )


class ChangeSerializer(Output):
    cluster = TextOrNull(help_text="Named only in a wave's export.")
    stage = serializers.IntegerField()
    kind = serializers.CharField()
    subject = serializers.CharField()
    summary = serializers.CharField()
    notes = strings()


class WaitingSerializer(ChangeSerializer):
    waits_for = serializers.ListField(child=serializers.CharField())


class ManualStepSerializer(ChangeSerializer):
    reason = serializers.CharField(source="manual.reason")
    file = serializers.CharField(source="manual.file", allow_null=True)
    line = serializers.IntegerField(source="manual.line", allow_null=True)
    snippet = serializers.CharField(source="manual.snippet")


class PullRequestSerializer(Output):
    repository = serializers.CharField(source="repository_name")
    wave = TextOrNull(help_text="null: it is one cluster's")
    branch = serializers.CharField()
    commit = serializers.CharField(help_text="The latest that Poolwarden pushed.")
    number = serializers.IntegerField(allow_null=True, help_text="null: a branch alone")
    url = TextOrNull()
    state = serializers.ChoiceField(PullRequest.State.values)
    has_persons_commit = serializers.BooleanField()
    warnings = strings(help_text="Why it must not be merged as it is.")
    opened_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)


class DriftSerializer(Output):
    decision = serializers.IntegerField()
    reason = serializers.CharField()


class DeliverySerializer(Output):
    pull_requests = PullRequestSerializer(many=True, help_text="The open ones.")
    drift = DriftSerializer(many=True, help_text="Merged decisions that Git no longer matches.")
    problem = serializers.CharField(allow_null=True, help_text="Why the latest look failed.")
    connections = ConnectionTestSerializer(
        many=True, help_text="The test of each repository when it was last saved."
    )


class ExportSummarySerializer(JobSerializer):
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    wave = TextOrNull(help_text="An export is of one cluster or of one wave. The other is null.")
    affects = strings(help_text="The clusters that will render differently once it is merged.")
    preview = serializers.BooleanField()
    requested_by = serializers.CharField()
    branch = TextOrNull()
    commit = TextOrNull()
    pull_request = serializers.SerializerMethodField()
    pull_request_state = serializers.SerializerMethodField()
    pull_requests = PullRequestSerializer(
        many=True, source="pushed", help_text="One for each repository that was pushed to."
    )

    def get_pull_request(self, export: Export) -> str | None:
        """The address of the first of `pull_requests` that has one."""
        return next((it.url for it in export.pushed if it.url), None)

    def get_pull_request_state(self, export: Export) -> str | None:
        """Its state as last seen: open, merged, closed or abandoned."""
        return next((it.state for it in export.pushed if it.url), None)


class RebuiltSerializer(Output):
    changes = ChangeSerializer(many=True, source="included")
    taken_out = ChangeSerializer(many=True)
    affects = strings()
    diff = serializers.CharField()


class ExportSerializer(ExportSummarySerializer):
    changes = ChangeSerializer(many=True, source="included")
    waiting = WaitingSerializer(many=True)
    manual_steps = ManualStepSerializer(many=True, source="manual")
    left_out = serializers.SerializerMethodField()
    clusters_left_out = serializers.DictField(
        child=serializers.CharField(), help_text="A wave's clusters that get no change, and why."
    )
    diff = serializers.SerializerMethodField()
    rebuilt = serializers.SerializerMethodField()
    pushed_as = serializers.SerializerMethodField()

    @extend_schema_field(RebuiltSerializer(allow_null=True))
    def get_rebuilt(self, export: Export) -> dict[str, Any] | None:
        """What its pull requests hold now. null while that is what it pushed."""
        rebuilt = afterwards.rebuilt(export)
        return RebuiltSerializer(rebuilt).data if rebuilt else None

    def get_left_out(self, export: Export) -> list[str]:
        """What it could not hold, such as a cluster or the alert rules, and why."""
        clusters = sorted(export.clusters_left_out.items())
        return [*(f"{name} is left out. {why}" for name, why in clusters), *export.left_out]

    def get_pushed_as(self, export: Export) -> int | None:
        """For a preview, the export that pushed it."""
        pushed = afterwards.pushed_as(export)
        return pushed.pk if pushed else None

    def get_diff(self, export: Export) -> str:
        return bytes(export.diff).decode(errors="replace")


def _with_pull_requests(exports: QuerySet[Export]) -> QuerySet[Export]:
    """Without their contents, which hold whole diffs."""
    pulls = PullRequest.objects.defer("stored_contents")
    return exports.prefetch_related(Prefetch("pull_requests", pulls))


class ClusterExports(generics.ListAPIView[Export]):
    """The cluster's exports and previews, newest first."""

    serializer_class = ExportSummarySerializer
    queryset = Export.objects.none()

    def get_queryset(self) -> QuerySet[Export]:
        found = selectors.exports_of(cluster_named(self.kwargs["cluster"]))
        return _with_pull_requests(found)

    @extend_schema(
        request=NewExportSerializer, responses={202: ExportSerializer, **errors(403, 409)}
    )
    def post(self, request: Request, cluster: str) -> Response:
        """Export all that is approved and safe now. Needs the platform role."""
        export = services.request_export(
            actor=actor_of(request),
            cluster=cluster_named(cluster),
            **NewExportSerializer.parse(request.data),
        )
        return Response(ExportSerializer(export).data, status=202)


class WaveExports(generics.ListAPIView[Export]):
    """The wave's exports and previews, newest first."""

    serializer_class = ExportSummarySerializer
    queryset = Export.objects.none()

    def get_queryset(self) -> QuerySet[Export]:
        found = selectors.exports_of_wave(wave_named(self.kwargs["wave"]).name)
        return _with_pull_requests(found)

    @extend_schema(
        request=NewExportSerializer, responses={202: ExportSerializer, **errors(403, 409)}
    )
    def post(self, request: Request, wave: str) -> Response:
        """Export what is approved and safe in each of its clusters. Needs the platform role."""
        given = NewExportSerializer.parse(request.data)
        export = services.request_export(actor=actor_of(request), wave=wave, **given)
        return Response(ExportSerializer(export).data, status=202)


class ExportDetail(generics.RetrieveAPIView[Export]):
    """An export's progress, its branch, what waits and what must be done by hand."""

    queryset = Export.objects.select_related("job", "cluster").defer("bundle")
    serializer_class = ExportSerializer


class ClusterDelivery(APIView):
    @extend_schema(responses=DeliverySerializer)
    def get(self, request: Request, cluster: str) -> Response:
        """The cluster's open pull requests, and where Git has drifted from what was merged."""
        found = cluster_named(cluster)
        drift = selectors.repository_drift(found)
        delivery = {
            "pull_requests": selectors.open_pull_requests(found),
            "drift": [{"decision": it.pk, "reason": reason} for it, reason in drift],
            "problem": selectors.watch_problem(found) or None,
            "connections": tested_repositories(found),
        }
        return Response(DeliverySerializer(delivery).data)

    @extend_schema(request=None, responses={204: None, **errors(403)})
    def post(self, request: Request, cluster: str) -> Response:
        """Have the next sweep look at the repositories. Needs the platform role."""
        services.request_look(actor=actor_of(request), cluster=cluster_named(cluster))
        return Response(status=204)


class ExportBundle(Download):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY, **errors(409)})
    def get(self, request: Request, pk: int) -> HttpResponse:
        """Every stage in its own folder, with its precondition and the decision record."""
        return bundle_response(get_object_or_404(Export, pk=pk))
