from django.contrib.auth.decorators import login_required
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from apps.accounts import urls as accounts
from apps.dashboard import urls as dashboard
from apps.exports import urls as exports
from apps.fleet import urls as fleet
from apps.history import urls as history
from apps.imports import urls as imports
from apps.notifications import urls as notifications
from apps.repairs import urls as repairs
from apps.reviews import urls as reviews
from portal import health

_apps = (dashboard, history, imports, exports, repairs, reviews, fleet, notifications, accounts)

handler400 = "apps.common.pages.bad_request"
handler404 = "apps.common.pages.not_found"
handler500 = "portal.server_errors.server_error"

urlpatterns = [
    *(path("", include(app)) for app in _apps),
    *(path("api/v1/", include(app.api_patterns)) for app in _apps),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path(
        "api/docs/",
        login_required(SpectacularSwaggerSplitView.as_view(template_name="api_docs.html")),
        name="api-docs",
    ),
    *health.urlpatterns,
]
