"""One decision in several clusters, side by side: what they share once, and the rest in rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from apps.accounts.actors import Actor
from apps.reviews import shown
from apps.reviews.comparison import Card, Comparison, compare
from apps.reviews.models import Decision
from apps.reviews.selectors import has_subject
from apps.reviews.statements import Statement, question_across, statement_of
from apps.reviews.timelines import Forecast
from apps.reviews.views.outages import Offer, OutageQuestion, question_for, standing_in_force
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.rules.wording import listing

_HOLD_IS_IGNORED = "This hold stops nothing today: the cluster runs legacy repair."


@dataclass
class Row:
    decision: Decision  # Not saved, while it is a draft.
    comparison: Comparison | None = None
    gaps: Sequence[str] = ()
    is_hold_ignored: bool = False
    may_sign: bool = False
    question: OutageQuestion | None = None
    ends_standing: bool = False
    sealed: str = ""
    is_ticked: bool = False
    has_changed: bool = False  # Since the form that was refused.
    replaces: Decision | None = None  # Of a draft: the revision in review, or in force.
    shared: set[str] = field(default_factory=set)  # The lines that the page shows above the rows.

    @cached_property
    def statement(self) -> Statement:
        return statement_of(self.decision)

    @cached_property
    def draft_digest(self) -> str:
        return shown.draft_digest(self.decision)

    @property
    def card(self) -> Card | None:
        return next(iter(self.comparison.cards), None) if self.comparison else None

    @cached_property
    def warnings(self) -> list[str]:
        ignored = [_HOLD_IS_IGNORED] if self.is_hold_ignored else []
        refusals = self.comparison.refusals if self.comparison else []
        return [*ignored, *refusals, *self.statement.effects, *self.gaps]

    @cached_property
    def notes(self) -> list[str]:
        lines = list(self.statement.facts)
        if self.comparison:
            if self.card and (risk := self.card.slot_line(self.comparison.reserved)):
                lines.append(risk)
            lines += [*self.comparison.timings, *self.comparison.advice]
        return lines

    @property
    def forecasts(self) -> list[Forecast]:
        return self.card.forecasts if self.card else []

    @property
    def accounts(self) -> list[str]:
        return [f"{it.label}: {it.summary}" for it in self.forecasts]

    @property
    def outcomes(self) -> list[tuple[Forecast, bool]]:
        """Each forecast, and whether its account differs from another cluster's."""
        is_own = (account not in self.shared for account in self.accounts)
        return list(zip(self.forecasts, is_own, strict=True))

    @property
    def own_warnings(self) -> list[str]:
        return [line for line in self.warnings if line not in self.shared]

    @property
    def own_notes(self) -> list[str]:
        # The cluster decision's question differs only by the cluster's name.
        question = [self.statement.question] if self.decision.subject else []
        return [line for line in (*question, *self.notes) if line not in self.shared]

    @property
    def awaited(self) -> str:
        """The teams that have yet to sign."""
        if self.decision.pk:
            teams = [seat.team for seat in self.decision.seats.all() if seat.signoff is None]
        else:
            teams = [signer.team or "" for signer in self.decision.basis.signers]
        return listing(dict.fromkeys(team or "an unknown owner" for team in teams))

    def seen(self, digest: str) -> shown.Seen:
        page = shown.review_page(self.decision, self.comparison, gaps=self.gaps)
        return shown.Seen(
            digest,
            [*page, shown.BESIDE_OTHERS],
            offers_acceptance=self.question is not None,
            listed=[it.key for it in self.question.acceptable] if self.question else [],
        )


@dataclass(frozen=True, slots=True)
class CommonStatement:
    question: str
    choices: list[str]
    warnings: list[str]
    notes: list[str]
    accounts: list[str]


def row_for(
    decision: Decision,
    context: ClusterContext,
    approvals: Approvals,
    viewer: Actor,
    *,
    signing_for: str | None,
) -> Row:
    """`signing_for` is the viewer's team, if they can sign here."""
    row = Row(decision, gaps=context.view.snapshot.gaps, may_sign=signing_for is not None)
    if has_subject(context, decision.kind, decision.subject):
        terms = decision.terms
        row.comparison = compare(context, approvals, decision.subject, terms, viewer, alone=True)
        row.is_hold_ignored = terms.holds and context.repair == "legacy"
    if signing_for:
        row.question = question_for([signing_for], decision, context)
        row.ends_standing = signing_for in standing_in_force(decision, approvals)
    return row


def take_common_statement(rows: Sequence[Row]) -> CommonStatement:
    """Takes out of the rows what all of them say. They are of one proposal, so its choices are."""
    first = rows[0].statement
    shared = CommonStatement(
        question=question_across(rows[0].decision) if len(rows) > 1 else first.question,
        choices=first.choices,
        warnings=_in_all(row.warnings for row in rows),
        notes=_in_all(row.notes for row in rows),
        accounts=_in_all(row.accounts for row in rows),
    )
    for row in rows:
        row.shared = {shared.question, *shared.warnings, *shared.notes, *shared.accounts}
    return shared


def offer_in(rows: Sequence[Row]) -> Offer | None:
    questions = [row.question for row in rows if row.question]
    if not questions:
        return None
    return Offer(
        services=sorted({it.key for question in questions for it in question.acceptable}),
        standing_statements=list(dict.fromkeys(it.standing_statement for it in questions)),
        holds_up_consent=any(it.is_open for it in questions),
        ends_standing=any(row.ends_standing for row in rows),
    )


def _in_all(lists: Iterable[list[str]]) -> list[str]:
    first, *others = lists
    return [line for line in first if all(line in lines for lines in others)]
