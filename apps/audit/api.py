import json
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, pagination, serializers
from rest_framework.request import Request

from apps.audit import downloads
from apps.audit.filters import EventFilter
from apps.audit.models import Checkpoint, Event
from apps.common.downloads import Download


class EventSerializer(serializers.ModelSerializer[Event]):
    id = serializers.IntegerField(source="sequence")
    url = serializers.SerializerMethodField(help_text="Its permanent page.")

    class Meta:
        model = Event
        fields = [
            *("id", "at", "actor", "role", "route", "action", "cluster", "pool", "workload"),
            *("decision", "summary", "reason", "before", "after", "hash", "url"),
        ]

    def get_url(self, event: Event) -> str:
        return event.get_absolute_url()


class CheckpointSerializer(serializers.ModelSerializer[Checkpoint]):
    envelope = serializers.SerializerMethodField()

    class Meta:
        model = Checkpoint
        fields = ["id", "at", "sequence", "hash", "key_id", "envelope"]

    def get_envelope(self, checkpoint: Checkpoint) -> dict[str, Any]:
        envelope: dict[str, Any] = json.loads(checkpoint.envelope)
        return envelope


class NewestFirst(pagination.CursorPagination):
    ordering = "-pk"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 500


class EventPages(NewestFirst):
    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        return EventFilter(request.query_params).newest_first  # type: ignore[no-untyped-call]


class Events(generics.ListAPIView[Event]):
    """The history, newest first."""

    queryset = Event.objects.all()
    serializer_class = EventSerializer
    pagination_class = EventPages
    filter_backends = [DjangoFilterBackend]
    filterset_class = EventFilter


class Checkpoints(generics.ListAPIView[Checkpoint]):
    """Signed heads of the history, newest first."""

    queryset = Checkpoint.objects.all()
    serializer_class = CheckpointSerializer
    pagination_class = NewestFirst


class _EventsFile(Download):
    queryset = Event.objects.all()
    filter_backends = [DjangoFilterBackend]
    filterset_class = EventFilter

    def file(self, request: Request, kind: str) -> StreamingHttpResponse:
        filters = EventFilter(request.query_params, self.queryset.all())  # type: ignore[no-untyped-call]
        return downloads.events_file(filters, kind)


class EventsCsv(_EventsFile):
    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.BINARY}, filters=True)
    def get(self, request: Request) -> StreamingHttpResponse:
        """The matching events for a spreadsheet, oldest first."""
        return self.file(request, "csv")


class EventsJsonLines(_EventsFile):
    @extend_schema(responses={(200, downloads.TYPES["jsonl"]): OpenApiTypes.BINARY}, filters=True)
    def get(self, request: Request) -> StreamingHttpResponse:
        """The matching events, oldest first. Unfiltered, it is what `audit verify` reads."""
        return self.file(request, "jsonl")


class PublicKeys(Download):
    @extend_schema(responses={(200, downloads.PEM): OpenApiTypes.BINARY})
    def get(self, request: Request) -> HttpResponse:
        """Today's public signing key, then every earlier one."""
        return downloads.keys_file()
