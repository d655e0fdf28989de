from typing import Any

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.parsers import MultiPartParser
from rest_framework.permissions import AllowAny
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.actors import actor_of
from apps.accounts.authentication import BearerTokenScheme
from apps.common.api import Input, Output, errors, strings
from apps.common.errors import NotFound
from apps.exports.progress_api import NextStepSerializer, PartSerializer
from apps.fleet.selectors import cluster_named
from apps.imports.api import ImportSerializer, SyncSerializer, UploadSerializer
from apps.imports.live import connections, syncs
from apps.imports.live.status import watch_of
from apps.imports.models import Connection
from apps.repairs.api import RangeSerializer


class ConnectSerializer(Input):
    kind = serializers.ChoiceField(Connection.Kind.values)
    every_minutes = serializers.IntegerField(required=False)
    server = serializers.CharField(required=False, help_text="For `token`.")
    certificate_authority = serializers.CharField(required=False, help_text="For `token`: PEM.")
    token = serializers.CharField(required=False, help_text="For `token`.")
    kubeconfig = serializers.CharField(required=False, help_text="For `kubeconfig`: its text.")
    file_name = serializers.CharField(required=False, help_text="For `file`.")
    context_name = serializers.CharField(required=False, help_text="If a kubeconfig has several.")


class ConnectionSerializer(Output):
    kind = serializers.ChoiceField(Connection.Kind.values)
    server = serializers.CharField()
    file_name = serializers.CharField()
    every_minutes = serializers.IntegerField()
    state = serializers.ChoiceField(Connection.State.values)
    problem = serializers.CharField()
    failures = serializers.IntegerField(help_text="In a row.")
    succeeded_at = serializers.DateTimeField(allow_null=True)
    overdue = serializers.BooleanField(help_text="No read has even failed for three intervals.")


class ConnectedSerializer(Output):
    connection = ConnectionSerializer()
    push_token = serializers.CharField(allow_null=True, help_text="Shown only this once.")


class LiveDecisionSerializer(Output):
    id = serializers.IntegerField(source="decision.pk")
    kind = serializers.CharField(source="decision.kind")
    subject = serializers.CharField(source="decision.subject")
    delivery = serializers.CharField(source="decision.delivery_state")
    first_seen_live_at = serializers.DateTimeField(
        source="decision.first_seen_live_at", allow_null=True, help_text="Of its own setting."
    )
    parts = PartSerializer(source="progress.parts", many=True)
    next_step = NextStepSerializer(source="progress.next_step", allow_null=True)


class LiveDriftSerializer(Output):
    decision = serializers.IntegerField(source="decision.pk")
    kind = serializers.CharField(source="decision.kind")
    subject = serializers.CharField(source="decision.subject")
    where = serializers.ChoiceField(["cluster", "repository"])
    reason = serializers.CharField()


class OpenGateSerializer(Output):
    name = serializers.CharField()
    reasons = serializers.SerializerMethodField()

    def get_reasons(self, gate: Any) -> list[str]:
        return [blocker.reason for blocker in gate.blockers if not blocker.unchecked]


class SoakSerializer(Output):
    since = serializers.DateTimeField()
    days = serializers.IntegerField()
    done = serializers.BooleanField()


class SoakRepairsSerializer(Output):
    repairs = serializers.IntegerField()
    outcomes = serializers.DictField(child=serializers.IntegerField(), help_text="Or `open`.")
    verdicts = serializers.DictField(
        child=serializers.IntegerField(), help_text="On the prediction: held, longer or unknown."
    )
    waited = serializers.IntegerField(help_text="For a person.")
    without_consent = serializers.IntegerField()
    longest_outage_minutes = RangeSerializer(source="longest_outage.actual", allow_null=True)
    idle_cost = RangeSerializer(source="idle_cost.actual", allow_null=True)


class WaitSerializer(Output):
    cause = serializers.CharField(
        help_text="toleration, veto, breaker, budget, capacity, off or unknown"
    )
    message = serializers.CharField()
    until = serializers.DateTimeField(allow_null=True)


class NodeConditionSerializer(Output):
    type = serializers.CharField()
    status = serializers.CharField()
    reason = serializers.CharField()
    since = serializers.DateTimeField(allow_null=True)


class BlockedSerializer(Output):
    kind = serializers.CharField()
    name = serializers.CharField()
    reason = serializers.CharField()
    message = serializers.CharField()
    at = serializers.DateTimeField(allow_null=True)


class RemedySerializer(Output):
    advice = serializers.CharField()
    command = serializers.CharField()


class BrokenNodeSerializer(Output):
    node = serializers.CharField(source="repair.node")
    pool = serializers.CharField(source="repair.pool")
    condition = NodeConditionSerializer(source="repair.condition", allow_null=True)
    state = serializers.CharField(
        source="repair.state", help_text="waiting, blocked, unknown, due or in-progress"
    )
    waits = WaitSerializer(source="repair.waits", many=True)
    outcome = serializers.CharField(source="repair.outcome", allow_null=True)
    assumptions = strings(source="repair.assumptions")
    workloads = strings(source="repair.workloads")
    vetoed = serializers.BooleanField(source="repair.vetoed")
    veto_command = serializers.CharField(source="repair.veto_command", allow_null=True)
    remedy = RemedySerializer(source="repair.remedy", allow_null=True)
    events = BlockedSerializer(many=True)


class LiveSerializer(Output):
    connection = ConnectionSerializer(allow_null=True)
    read_at = serializers.DateTimeField(source="cluster.read_at", allow_null=True)
    fresh = serializers.BooleanField(source="cluster.is_fresh")
    decisions = LiveDecisionSerializer(many=True)
    drift = LiveDriftSerializer(many=True)
    repository_problem = serializers.CharField()
    unknowns = strings(help_text="Where the latest read could be hiding drift.")
    gates_to_close = OpenGateSerializer(many=True, help_text="An export's `close-gates` stage.")
    soak = SoakSerializer(allow_null=True)
    fleet_has_soaked = serializers.BooleanField()
    soak_repairs = SoakRepairsSerializer(
        allow_null=True, help_text="In its soak's week; for production, in those that release it."
    )
    unhealthy_nodes = BrokenNodeSerializer(
        source="nodes", many=True, allow_null=True, help_text="null: unknown"
    )
    events_known = serializers.BooleanField()


class Live(APIView):
    @extend_schema(responses=LiveSerializer)
    def get(self, request: Request, cluster: str) -> Response:
        """What is seen live, what has drifted, and why each unhealthy node waits."""
        return Response(LiveSerializer(watch_of(cluster_named(cluster))).data)


class ClusterConnection(APIView):
    @extend_schema(responses={200: ConnectionSerializer, **errors(404)})
    def get(self, request: Request, cluster: str) -> Response:
        """How the cluster is watched. Credentials are never returned."""
        connection = connections.connection_of(cluster_named(cluster))
        if connection is None:
            raise NotFound(f"{cluster} is not connected.")
        return Response(ConnectionSerializer(connection).data)

    @extend_schema(
        request=ConnectSerializer, responses={200: ConnectedSerializer, **errors(400, 403)}
    )
    def put(self, request: Request, cluster: str) -> Response:
        """Connect the cluster, in place of any connection it has. Needs the platform role."""
        connected = connections.connect(
            actor=actor_of(request),
            cluster=cluster_named(cluster),
            **ConnectSerializer.parse(request.data),
        )
        return Response(ConnectedSerializer(connected).data, headers={"Cache-Control": "no-store"})

    @extend_schema(responses={204: None, **errors(403, 404)})
    def delete(self, request: Request, cluster: str) -> Response:
        """Delete the credentials, or revoke the push token. Needs the platform role."""
        connections.disconnect(actor=actor_of(request), cluster=cluster_named(cluster))
        return Response(status=204)


class ClusterSyncs(APIView):
    @extend_schema(request=SyncSerializer, responses={202: ImportSerializer, **errors(400, 403)})
    def post(self, request: Request, cluster: str) -> Response:
        """Read the cluster now. Needs the platform role."""
        # It needs no body, and clients send an empty one under any type.
        given = SyncSerializer.parse(request.data if "json" in request.content_type else {})
        upload = syncs.request_sync(
            actor=actor_of(request), cluster=cluster_named(cluster), **given
        )
        return Response(ImportSerializer(upload).data, status=202)


class PushToken(BaseAuthentication):
    """Stands for no user, and no other view accepts it. It runs before the body is read."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Connection]:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ").strip()
        cluster = request.parser_context["kwargs"]["cluster"] if request.parser_context else ""
        connection = connections.pushing_with(token, cluster_name=cluster)
        if connection is None:
            raise AuthenticationFailed(connections.WRONG_PUSH_TOKEN)
        return AnonymousUser(), connection

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class PushTokenScheme(BearerTokenScheme):  # type: ignore[no-untyped-call]
    target_class = PushToken
    name = "push-token"


class ClusterPushes(APIView):
    authentication_classes = [PushToken]
    permission_classes = [AllowAny]
    parser_classes = [MultiPartParser]

    @extend_schema(request=UploadSerializer, responses={202: ImportSerializer, **errors(401, 409)})
    def post(self, request: Request, cluster: str) -> Response:
        """Push a whole dump. Needs the cluster's push token."""
        assert isinstance(request.auth, Connection)
        upload = syncs.accept_push(connection=request.auth, **UploadSerializer.parse(request.data))
        return Response(ImportSerializer(upload).data, status=202)
