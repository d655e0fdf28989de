from functools import cached_property

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.accounts.actors import Actor, actor_of
from apps.common.edits import FormEdit
from apps.common.errors import Refused
from apps.common.pages import refusals_on, status_of
from apps.fleet.models import Cluster
from apps.fleet.reservations import facts_from_upload
from apps.fleet.selectors import cluster_named, context_of, current_key, locked
from apps.reviews.approvals import approvals_of
from apps.reviews.comparison import compare
from apps.reviews.forms import PROPOSAL_FORMS, ProposalForm, form_for
from apps.reviews.models import Decision
from apps.reviews.selectors import has_subject, revisions_of, today, with_seats
from apps.reviews.services import proposals
from poolwarden.decisions.basis import basis_for
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import has_options, usual_budget
from poolwarden.decisions.subjects import paired
from poolwarden.decisions.terms import ChoiceRefused, parse_terms
from poolwarden.rules.wording import listing


class Draft:
    """The subject's next revision, before it is proposed."""

    def __init__(self, cluster: Cluster, kind: str, subject: str, *, renewing: bool) -> None:
        self.cluster, self.kind, self.subject, self.renewing = cluster, kind, subject, renewing
        self.context = context_of(cluster)

    @cached_property
    def revisions(self) -> list[Decision]:
        return list(with_seats(revisions_of(self.cluster, self.kind, self.subject)))

    @property
    def last(self) -> Decision | None:
        return next(iter(self.revisions), None)

    @property
    def starts_from(self) -> Decision | None:
        """A renewal repeats what was last approved, whatever has been proposed since."""
        if not self.renewing:
            return self.last
        return next((it for it in self.revisions if it.approved_at), self.last)

    def form(self, data: QueryDict | None) -> ProposalForm:
        earlier = self.starts_from
        initial = PROPOSAL_FORMS[self.kind].starting_from(earlier) if earlier else {}
        if earlier and not self.renewing and earlier.review_by > today():
            initial["review_by"] = earlier.review_by
        if self.kind == Decision.Kind.POOL:
            pool = self.context.view.pools[self.subject]
            initial.setdefault("unhealthy_budget", usual_budget(pool))
        return form_for(self.context, self.kind, self.subject, data, initial)

    def work_so_far(self) -> dict[str, str]:
        """What proposing would supersede, so that nobody does that unknowingly."""
        if (last := self.last) is None:
            return {}
        state = last.get_state_display().lower()
        signed = {seat.team for seat in last.seats.all() if seat.state == "signed"}
        return {
            "Latest revision": f"{last.number}, by {last.proposed_by.username}, {state}",
            "Signed for": listing(sorted(signed)),
        }

    def lock(self) -> None:
        locked(self.cluster)
        del self.revisions  # They are read again under the lock.

    def repeated_by(self, actor: Actor, form: ProposalForm) -> Decision | None:
        """The same proposal again, as after the back button, would only void its signatures."""
        last = self.last
        if last is None or last.state != Decision.State.IN_REVIEW or last.proposed_by != actor.user:
            return None
        choices = form.choices_for(form.cleaned_data["answer"])
        try:
            terms = parse_terms(self.kind, choices, form.stated(form.fact_names))
        except ChoiceRefused:
            return None
        typed = (terms, form.rationale_to_propose(), form.cleaned_data["review_by"])
        return last if typed == (last.terms, last.rationale, last.review_by) else None

    def propose(self, actor: Actor, form: ProposalForm) -> Decision:
        return proposals.propose(
            actor=actor,
            cluster=self.cluster,
            kind=self.kind,
            subject=self.subject,
            choices=form.choices_for(form.cleaned_data["answer"]),
            facts=form.stated(form.fact_names),
            rationale=form.rationale_to_propose(),
            review_by=form.cleaned_data["review_by"],
        )


def propose(request: HttpRequest, cluster: str, kind: str, subject: str = "") -> HttpResponse:
    found, actor = cluster_named(cluster), actor_of(request)
    if kind == Decision.Kind.WORKLOAD:
        subject = current_key(found, subject)
    draft = Draft(found, kind, subject, renewing="renew" in request.GET)
    cluster_context = draft.context
    intent = request.POST.get("intent", "propose") if request.method == "POST" else "open"
    if intent != "propose" or not has_subject(cluster_context, kind, subject):
        proposals.check_may_propose(actor, cluster_context, kind, subject)
    posted = request.POST.copy() if request.method == "POST" else None
    if posted is not None and intent == "fill" and kind == Decision.Kind.POOL:
        _fill_from_upload(request, posted, cluster_context, subject)
    edit = FormEdit(posted, forms=lambda: [draft.form(None)], facts=draft.work_so_far)
    # A live preview redraws only the options, so they must follow the fields as they stand.
    form = draft.form(posted if "HX-Request" in request.headers else edit.data)

    if form.is_valid() and intent == "propose":
        if repeated := draft.repeated_by(actor, form):
            messages.info(request, "You have already proposed this, so it stays as it is.")
            return redirect(repeated)
        with refusals_on(form), edit.saving(lock=draft.lock):
            decision = draft.propose(actor, form)
            messages.success(request, "Proposed. Its owners have been asked to sign.")
            return redirect(decision)
    if intent != "propose":
        form.errors.pop("answer", None)
    terms, approvals = form.draft_terms(), approvals_of(found)
    comparison = compare(cluster_context, approvals, subject, terms, actor)
    recommended = comparison.recommendation.key if comparison.recommendation else None
    context = {
        "cluster": found,
        "kind": kind,
        "subject": subject,
        "question": paired(terms, basis_for(cluster_context, subject, terms)).question(
            subject or found.name
        ),
        "across_url": reverse(
            f"propose-{kind}-across",
            args=[subject] if subject else [],
            query={"cluster": found.name},
        ),
        "form": form,
        "edit": edit,
        "comparison": comparison,
        "has_options": has_options(cluster_context, approvals, kind, subject),
        "chosen": form["answer"].value() or recommended,
        "last": draft.last,
        "renews": any(it.approved_at for it in draft.revisions),
        "starts_from": draft.starts_from,
        "gaps": cluster_context.view.snapshot.gaps,
    }
    status = status_of(form) if intent == "propose" else 200
    return render(request, "reviews/propose.html", context, status=status)


def _fill_from_upload(
    request: HttpRequest, data: QueryDict, context: ClusterContext, pool: str
) -> None:
    try:
        found = facts_from_upload(request.FILES.get("reservations"), context, pool)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return
    data["reservation_size"], data["reservation_exclusive"] = str(found.size), str(found.exclusive)
    messages.info(request, found.explanation)
