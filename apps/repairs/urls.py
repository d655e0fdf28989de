from django.urls import URLPattern, path

from apps.repairs import api

urlpatterns: list[URLPattern] = []

api_patterns = [path("clusters/<str:cluster>/repairs/", api.Repairs.as_view())]
