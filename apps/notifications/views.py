from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, Count, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from apps.accounts.actors import actor_of
from apps.accounts.teams import team_warnings
from apps.common.pages import refusals_on, status_of
from apps.notifications import channels as services
from apps.notifications import mail, slack
from apps.notifications.forms import ChannelForm
from apps.notifications.models import Channel


@never_cache
def channels(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    user = actor.require_user()
    form = ChannelForm(request.POST or None, actor=actor, team=request.GET.get("team", ""))
    if form.is_valid():
        with refusals_on(form):
            channel = services.add_channel(actor=actor, **form.cleaned_data)
            messages.success(request, f"Added {channel}. Send a test to see that it works.")
            for warning in team_warnings([channel.team]).values():
                messages.warning(request, warning)
            # Without a fragment of its own, the browser would stay down at the form's.
            return redirect(reverse("channels", fragment="content"))
    listed = (
        Channel.objects.select_related("job", "user")
        .annotate(waiting_count=Count("waiting"))
        .order_by("team", "name", "user__username")
    )
    own_first = listed.filter(pk__in=services.visible_to(actor)).order_by(
        Case(When(team__in=actor.teams, then=0), default=1), "team", "name"
    )
    failing = listed.filter(team="", failing_since__isnull=False).exclude(user=user)
    context = {
        "form": form,
        "page": Paginator(own_first, 20).get_page(request.GET.get("page")),
        "can_manage": actor.is_platform or any(services.may_manage(actor, t) for t in actor.teams),
        "mailbox": listed.filter(user=user).first() or Channel(kind=Channel.Kind.EMAIL),
        "mail_is_configured": mail.is_configured(),
        "has_slack_bot": slack.is_configured(),
        "failing_mailboxes": failing[:20] if actor.is_platform else [],
        "now": timezone.now(),
    }
    return render(request, "notifications/channels.html", context, status=status_of(form))


@require_POST
def send_test(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor = actor_of(request)
    if pk is None:
        channel = services.mailbox_of(actor.require_user())
    else:
        channel = get_object_or_404(Channel, pk=pk)
    services.send_test(actor=actor, channel=channel)
    messages.success(request, "The test is on its way. Its result shows below.")
    return redirect("channels")


@require_POST
def remove_channel(request: HttpRequest, pk: int) -> HttpResponse:
    channel = get_object_or_404(Channel, pk=pk)
    services.remove_channel(actor=actor_of(request), channel=channel)
    messages.success(request, f"Removed {channel}.")
    return redirect("channels")


@require_POST
def set_email(request: HttpRequest, enabled: bool) -> HttpResponse:
    services.set_own_email(actor=actor_of(request), enabled=enabled)
    messages.success(request, f"Your email is {'on' if enabled else 'off'}.")
    return redirect("channels")
