"""What a request may say about a cluster, searches of its repositories, and owner overrides."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.actors import actor_of
from apps.common.api import Input, Output, errors
from apps.fleet.models import Cluster, OwnerOverride
from apps.fleet.selectors import cluster_named
from apps.fleet.services.ownership import Assignment, assign_owners
from apps.fleet.services.paths import latest_discoveries, request_discovery
from apps.repositories.api import DiscoverySerializer
from apps.repositories.models import Discovery, Repository
from apps.repositories.services import RepositorySettings


def _optional(max_length: int, **options: Any) -> serializers.CharField:
    return serializers.CharField(
        max_length=max_length, required=False, allow_blank=True, allow_null=True, **options
    )


def _names(help_text: str) -> serializers.ListField:
    child = serializers.CharField(max_length=100)
    return serializers.ListField(child=child, required=False, allow_null=True, help_text=help_text)


class RepositorySerializer(Input):
    url = serializers.CharField(max_length=500)
    branch = _optional(200, help_text="main by default.")
    forge = serializers.ChoiceField(
        Repository.Forge.values, required=False, allow_blank=True, allow_null=True
    )
    token = _optional(4000, write_only=True, help_text="Leave it out to keep the stored one.")
    pools_path = _optional(500)
    values_path = _optional(500)
    workloads_path = _optional(500)
    manifests_path = _optional(500)
    chart_values = serializers.ListField(
        child=serializers.CharField(max_length=500),
        required=False,
        allow_null=True,
        help_text="When `pools_path` is a Helm chart: its values files, in order.",
    )
    api_url = _optional(500, help_text="The forge's API, when it is not at its usual address.")
    app_id = _optional(100, help_text="A GitHub App's client ID or App ID, in place of a token.")
    app_key = _optional(20_000, write_only=True, help_text="The App's private key, as PEM.")
    ssh_key = _optional(20_000, write_only=True, help_text="For SSH: a private deploy key.")
    host_keys = _optional(20_000, help_text="For SSH: the server's keys, as ssh-keyscan prints.")
    signing_key = _optional(20_000, write_only=True, help_text="A private SSH key to sign commits.")
    commit_email = _optional(254, help_text="One that the signing key's account has verified.")
    reviewers = _names("Asked to review each new pull request: users, or organisation/team.")
    labels = _names("Put on each new pull request.")
    public_signing_key = serializers.CharField(read_only=True)
    has_token = serializers.BooleanField(read_only=True)
    has_app_key = serializers.BooleanField(read_only=True)
    has_ssh_key = serializers.BooleanField(read_only=True)
    has_signing_key = serializers.BooleanField(read_only=True)

    def validate(self, attrs: dict[str, Any]) -> RepositorySettings:
        return RepositorySettings(**{key: it for key, it in attrs.items() if it is not None})


class ClusterChangeSerializer(Input):
    environment = serializers.ChoiceField(Cluster.Environment.values, required=False)
    wave = serializers.CharField(
        required=False, allow_blank=True, help_text="Empty: the one that its environment gives."
    )
    repository = RepositorySerializer(required=False, allow_null=True)
    values_repository = RepositorySerializer(
        required=False, allow_null=True, help_text="For Karpenter's values, if they are elsewhere."
    )
    workloads_repository = RepositorySerializer(
        required=False, allow_null=True, help_text="For the workloads, if they are elsewhere."
    )
    one_person_may_sign_both_roles = serializers.BooleanField(required=False)


class NewClusterSerializer(ClusterChangeSerializer):
    name = serializers.CharField()
    # When in doubt, the stricter rollout applies.
    environment = serializers.ChoiceField(
        Cluster.Environment.values, default=Cluster.Environment.PRODUCTION
    )


class Discoveries(generics.ListAPIView[Discovery]):
    """The latest search of each of the cluster's repositories for where its settings live."""

    serializer_class = DiscoverySerializer
    queryset = Discovery.objects.none()

    def get_queryset(self) -> QuerySet[Discovery]:
        latest = latest_discoveries(cluster_named(self.kwargs["cluster"])).values()
        searches = Discovery.objects.select_related("job", "repository")
        return searches.filter(pk__in=[it.pk for it in latest]).order_by("repository")

    @extend_schema(request=None, responses={202: DiscoverySerializer, **errors(403, 409)})
    def post(self, request: Request, cluster: str) -> Response:
        """Search them again. The answer is for `repository`. Needs the platform role."""
        started = request_discovery(actor=actor_of(request), cluster=cluster_named(cluster))
        return Response(DiscoverySerializer(started).data, status=202)


class OwnerSerializer(Input):
    kind = serializers.ChoiceField(OwnerOverride.Kind.values)
    name = serializers.CharField()
    team = serializers.CharField(allow_blank=True, help_text="Empty removes the override.")


class OwnerChangesSerializer(Input):
    owners = OwnerSerializer(many=True)
    reason = serializers.CharField(max_length=4000, default="", allow_blank=True)


class OwnersChangedSerializer(Output):
    changed = serializers.IntegerField()


class Owners(generics.ListAPIView[OwnerOverride]):
    """The overrides that beat the cluster's owner labels."""

    serializer_class = OwnerSerializer
    queryset = OwnerOverride.objects.none()

    def get_queryset(self) -> QuerySet[OwnerOverride]:
        return cluster_named(self.kwargs["cluster"]).overrides.all()

    @extend_schema(
        request=OwnerChangesSerializer, responses={200: OwnersChangedSerializer, **errors(400, 403)}
    )
    def post(self, request: Request, cluster: str) -> Response:
        """Set or remove overrides: all of them or none. Needs the platform role."""
        given = OwnerChangesSerializer.parse(request.data)
        changed = assign_owners(
            actor=actor_of(request),
            cluster=cluster_named(cluster),
            assignments=[Assignment(**owner) for owner in given["owners"]],
            reason=given["reason"],
        )
        return Response({"changed": changed})
