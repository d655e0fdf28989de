"""A proposal for several clusters, before it is made."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.forms import Select
from django.http import QueryDict

from apps.accounts.actors import Actor
from apps.common.errors import Refused
from apps.fleet.models import Cluster
from apps.fleet.selectors import context_of
from apps.reviews import shown
from apps.reviews.approvals import approvals_of
from apps.reviews.forms import PROPOSAL_FORMS, ProposalForm, YesOrNoField, form_for
from apps.reviews.models import Decision
from apps.reviews.selectors import revisions_of, teams_of, today
from apps.reviews.services import across, proposals
from apps.reviews.views.across.rows import Row, row_for
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import TITLES, Option, options_for, recommend, usual_budget


@dataclass
class Candidate:
    """A cluster that has the subject."""

    cluster: Cluster
    kind: str
    subject: str

    @cached_property
    def context(self) -> ClusterContext:
        return context_of(self.cluster)

    @cached_property
    def approvals(self) -> Approvals:
        return approvals_of(self.cluster)

    @cached_property
    def revisions(self) -> list[Decision]:
        return list(revisions_of(self.cluster, self.kind, self.subject))

    @property
    def open_revision(self) -> Decision | None:
        return next((it for it in self.revisions if it.is_open), None)

    @cached_property
    def initial(self) -> dict[str, Any]:
        """What its own form would start from."""
        initial: dict[str, Any] = {}
        if self.revisions:
            last = self.revisions[0]
            initial = PROPOSAL_FORMS[self.kind].starting_from(last)
            if last.review_by > today():
                initial["review_by"] = last.review_by
        if self.kind == Decision.Kind.POOL:
            pool = self.context.view.pools[self.subject]
            initial.setdefault("unhealthy_budget", usual_budget(pool))
        return initial

    @cached_property
    def own_form(self) -> ProposalForm:
        return form_for(self.context, self.kind, self.subject, None, self.initial)

    @cached_property
    def options(self) -> list[Option]:
        terms = self.own_form.draft_terms()
        return options_for(self.context, self.approvals, self.subject, terms)

    @property
    def usual_answer(self) -> str | None:
        """The last one given, or else the recommended one."""
        best = recommend(self.context, self.approvals, self.subject, self.options)
        return self.initial.get("answer") or (best.key if best else None)


class Drafts:
    def __init__(
        self, actor: Actor, candidates: list[Candidate], data: QueryDict | None, named: list[str]
    ) -> None:
        """`named` are the clusters that the link to the page asks for."""
        self.actor, self.candidates, self.data = actor, candidates, data
        undecided = [it for it in candidates if not it.open_revision]
        asked_for = [it for it in candidates if it.cluster.name in named]
        self.at_first = asked_for or undecided or candidates
        self.kind, self.subject = candidates[0].kind, candidates[0].subject

    @cached_property
    def chosen(self) -> list[Candidate]:
        if self.data is None:
            return self.at_first
        return [it for it in self.candidates if it.cluster.name in self.data.getlist("cluster")]

    @cached_property
    def form(self) -> ProposalForm:
        """It starts from what the clusters agree on, and asks what makes sense for any of them."""
        first, *others = (it.initial | {"answer": it.usual_answer} for it in self.at_first)
        initial = {
            name: value
            for name, value in first.items()
            if all(other.get(name) == value for other in others)
        }
        form = PROPOSAL_FORMS[self.kind](self.data, initial=initial)
        asked = {name for it in self.candidates for name in it.own_form.fields}
        form.fields = {name: field for name, field in form.fields.items() if name in asked}
        return form

    @cached_property
    def facts_forms(self) -> dict[str, ProposalForm]:
        """By cluster: the facts that it states in place of the common ones."""
        forms, common = {}, self.form.initial
        for candidate in self.candidates:
            own = {name: it for name, it in candidate.initial.items() if common.get(name) != it}
            prefix = f"in-{candidate.cluster.pk}"
            form = PROPOSAL_FORMS[self.kind](self.data, initial=own, prefix=prefix)
            names = [it.name for it in candidate.own_form.fact_fields]
            form.fields = {name: form.fields[name] for name in names}
            for field in form.fields.values():
                if isinstance(field, YesOrNoField):
                    field.widget = Select(choices=[("", "As above"), *field.choices[1:]])
            forms[candidate.cluster.name] = form
        return forms

    @property
    def answers(self) -> list[str]:
        """Those that can work in at least one cluster."""
        possible = {it.key for one in self.candidates for it in one.options if not it.refusal}
        return [key for key in TITLES if key in possible]

    @cached_property
    def teams(self) -> list[str]:
        """The proposer's teams that could have a seat."""
        concerned = (teams_of(it.context, self.kind, self.subject) for it in self.candidates)
        return sorted(self.actor.teams & set().union(*concerned))

    @property
    def team(self) -> str | None:
        wanted = self.data.get("team") if self.data else None
        return wanted if wanted in self.teams else next(iter(self.teams), None)

    def errors(self) -> list[str]:
        forms = {"": self.form}
        forms |= {f"{it.cluster.name}, ": self.facts_forms[it.cluster.name] for it in self.chosen}
        found = [
            f"{where}{form[name].label}: {errors[0]!s}"
            for where, form in forms.items()
            for name, errors in form.errors.items()
        ]
        if self.data is None and not self.form.initial.get("answer"):
            found.append("Choose an answer.")
        return found if self.chosen else ["Tick at least one cluster.", *found]

    def preview(self) -> tuple[list[Row], list[tuple[Cluster, Refused]]]:
        """A row for each chosen cluster where it can work, and why it cannot in the others."""
        rows, refused = [], []
        for candidate in self.chosen:
            try:
                rows.append(self._row(candidate))
            except Refused as refusal:
                refused.append((candidate.cluster, refusal))
        return rows, refused

    def propose(self, *, signing: across.Signing | None) -> across.Proposed:
        assert self.data is not None
        previews = {}
        for value in self.data.getlist("seen"):
            name, _, sealed = value.partition(":")
            previews[name, self.subject] = shown.unseal_seen(sealed, self._place(name), self.actor)
        return across.propose_across(
            actor=self.actor,
            kind=self.kind,
            subject=self.subject,
            clusters=[it.cluster for it in self.chosen],
            choices=self._choices,
            facts={},
            facts_by_cluster={it.cluster.name: self._facts(it) for it in self.chosen},
            rationale=self.form.rationale_to_propose(),
            review_by=self.form.cleaned_data["review_by"],
            signing=signing,
            previews=previews,
        )

    @property
    def _choices(self) -> dict[str, Any]:
        return self.form.choices_for(self.form["answer"].value())

    def _facts(self, candidate: Candidate) -> dict[str, Any]:
        own = self.facts_forms[candidate.cluster.name]
        names = tuple(own.fields)  # A reservation's size says nothing of a pool that has none.
        return self.form.stated(names) | own.stated(names)

    def _place(self, cluster: str) -> str:
        return f"draft:{cluster}:{self.team}"

    def _row(self, candidate: Candidate) -> Row:
        cluster, context, approvals = candidate.cluster, candidate.context, candidate.approvals
        terms = proposals.checked_terms(
            context, approvals, self.kind, self.subject, self._choices, self._facts(candidate)
        )
        asked = self.form.stated(("review_by",)).get("review_by")
        draft = Decision(cluster=cluster, kind=self.kind, subject=self.subject)
        draft.review_by = proposals.review_date(terms, asked)
        basis = proposals.draft_revision(draft, terms, candidate.revisions, context, approvals)
        has_a_seat = any(it.team == self.team for it in basis.signers)
        team = self.team if has_a_seat else None
        row = row_for(draft, context, approvals, self.actor, signing_for=team)
        row.replaces = candidate.open_revision
        seen = row.seen(row.draft_digest)
        row.sealed = shown.seal_seen(seen, self._place(cluster.name), self.actor)
        return row
