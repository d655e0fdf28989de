from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.actors import actor_of
from apps.common.api import Input, Output, errors, strings
from apps.fleet.api import RepositorySerializer
from apps.fleet.models import Cluster
from apps.fleet.onboarding import services
from apps.fleet.onboarding.selectors import connected_repositories, repository_numbered
from apps.repositories.api import DiscoverySerializer
from apps.repositories.services import PATH_FIELDS, RepositorySettings


class AccessSerializer(RepositorySerializer):
    """A repository's address and credentials. Its paths belong to its clusters."""

    def get_fields(self) -> dict[str, Any]:
        paths = (*PATH_FIELDS, "chart_values")
        return {name: it for name, it in super().get_fields().items() if name not in paths}

    def validate(self, attrs: dict[str, Any]) -> Any:
        return {name: it for name, it in attrs.items() if it is not None}


class AccessChangeSerializer(AccessSerializer):
    url = serializers.CharField(max_length=500, required=False)
    for_all = serializers.BooleanField(
        default=False, help_text="Also for the clusters that have credentials of their own."
    )


class ConnectedRepositorySerializer(Output):
    id = serializers.IntegerField(source="settings.pk")
    settings = AccessSerializer()
    clusters = strings()
    with_own_credentials = strings(help_text="The clusters that a change here leaves alone.")


class SuggestionSerializer(Output):
    name = serializers.CharField(source="found.name", help_text="Empty if nothing names it.")
    environment = serializers.CharField()
    wave = serializers.CharField()
    pools_path = serializers.CharField(source="found.pools_path")
    chart_values = strings(source="found.chart_values")
    values_path = serializers.CharField(source="found.values_path")
    workloads_path = serializers.CharField(source="found.workloads_path")
    manifests_path = serializers.CharField(source="found.manifests_path")
    own_folder = serializers.CharField(help_text="One that it alone deploys, or empty.")
    pools = strings(source="found.pools")
    karpenter = serializers.CharField(source="found.version", allow_null=True)
    doubts = strings(source="found.doubts")
    added_as = serializers.CharField(allow_null=True, help_text="Its name, if it is here already.")


class AccessTestSerializer(Output):
    state = serializers.CharField(help_text="queued, running, succeeded or failed")
    error = serializers.CharField()


class RepositoryDetailSerializer(ConnectedRepositorySerializer):
    connection_test = AccessTestSerializer(source="settings.connection_test", allow_null=True)
    discovery = DiscoverySerializer(source="search", allow_null=True)
    found = SuggestionSerializer(many=True, source="suggestions")


def _path() -> serializers.CharField:
    return serializers.CharField(max_length=500, required=False, allow_blank=True)


class ChosenClusterSerializer(Input):
    name = serializers.CharField()
    environment = serializers.ChoiceField(Cluster.Environment.values, required=False)
    wave = serializers.CharField(required=False, allow_blank=True)
    pools_path = _path()
    chart_values = serializers.ListField(child=_path(), required=False)
    values_path = _path()
    workloads_path = _path()
    manifests_path = _path()


class ChosenClustersSerializer(Input):
    clusters = ChosenClusterSerializer(
        many=True, required=False, help_text="By default, each new one with a name and NodePools."
    )
    prometheus_operator = serializers.BooleanField(
        required=False, help_text="They run it, so an empty manifests_path becomes own_folder."
    )


class AddedClusterSerializer(Output):
    name = serializers.CharField()
    environment = serializers.CharField()
    wave = serializers.CharField()


class AddedClustersSerializer(Output):
    results = AddedClusterSerializer(many=True)


class Repositories(generics.GenericAPIView[Any]):
    serializer_class = ConnectedRepositorySerializer

    @extend_schema(
        operation_id="repositories_list", responses=ConnectedRepositorySerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """Each repository and branch that is connected, by itself or to a cluster."""
        connected: Any = connected_repositories()  # The paginator takes any sequence.
        page = self.paginate_queryset(connected)
        return self.get_paginated_response(ConnectedRepositorySerializer(page, many=True).data)

    @extend_schema(
        request=AccessSerializer, responses={201: RepositoryDetailSerializer, **errors(400, 403)}
    )
    def post(self, request: Request) -> Response:
        """Connect a repository, which starts a search for its clusters. Needs the platform role."""
        settings = RepositorySettings(**AccessSerializer.parse(request.data))
        connected = services.connect_repository(actor=actor_of(request), settings=settings)
        return Response(RepositoryDetailSerializer(connected).data, status=201)


class RepositoryDetail(APIView):
    @extend_schema(responses=RepositoryDetailSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """With the clusters that its latest search found."""
        return Response(RepositoryDetailSerializer(repository_numbered(pk)).data)

    @extend_schema(
        request=AccessChangeSerializer,
        responses={200: RepositoryDetailSerializer, **errors(400, 403)},
    )
    def patch(self, request: Request, pk: int) -> Response:
        """Change its address or credentials for all that use them. Needs the platform role."""
        given = AccessChangeSerializer.parse(request.data)
        for_all = given.pop("for_all")
        connected = services.change_repository(
            actor=actor_of(request), pk=pk, changes=given, for_all=for_all
        )
        return Response(RepositoryDetailSerializer(connected).data)

    @extend_schema(responses={204: None, **errors(403, 409)})
    def delete(self, request: Request, pk: int) -> Response:
        """Forget one that no cluster uses. Needs the platform role."""
        services.disconnect_repository(actor=actor_of(request), pk=pk)
        return Response(status=204)


class RepositoryDiscoveries(APIView):
    @extend_schema(request=None, responses={202: RepositoryDetailSerializer, **errors(403)})
    def post(self, request: Request, pk: int) -> Response:
        """Search it again. Needs the platform role."""
        connected = services.search_repository(actor=actor_of(request), pk=pk)
        return Response(RepositoryDetailSerializer(connected).data, status=202)


class RepositoryClusters(APIView):
    @extend_schema(
        request=ChosenClustersSerializer,
        responses={201: AddedClustersSerializer, **errors(400, 403, 409)},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Add clusters, all or none. What is left out is as found. Needs the platform role."""
        given = ChosenClustersSerializer.parse(request.data)
        added = services.add_clusters(actor=actor_of(request), pk=pk, **given)
        return Response(AddedClustersSerializer({"results": added}).data, status=201)
