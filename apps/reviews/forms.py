from typing import Any, ClassVar

from django import forms
from django.forms.boundfield import BoundField
from django.http import QueryDict

from apps.common.errors import Refused
from apps.reviews.models import Decision, Signoff
from apps.reviews.outages import Acceptance
from poolwarden.decisions import terms
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import TITLES

_ELSE_MEASURED = "Leave it empty to use what the cluster shows."


def _long_text(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=4000, widget=forms.Textarea({"rows": 2}), **options)


def _date(**options: Any) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    return forms.DateField(required=False, widget=widget, **options)


class YesOrNoField(forms.NullBooleanField):
    def __init__(self, yes: str, no: str, **options: Any) -> None:
        self.choices = [("", "Not known"), ("True", yes), ("False", no)]
        super().__init__(widget=forms.Select(choices=self.choices), **options)


class ProposalForm(forms.Form):
    """`answer` is the option chosen. The rest of the terms are named as the API names them."""

    kind: ClassVar[str]
    fact_names: ClassVar[tuple[str, ...]]
    setting_names: ClassVar[tuple[str, ...]]

    answer = forms.ChoiceField(
        choices=list(TITLES.items()),
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose one of the options."),
    )
    rationale = _long_text(required=False, label="Why", help_text="Signers and auditors read this.")
    review_by = _date(
        label="Review by", help_text="It expires then. A year from now if left empty."
    )

    @classmethod
    def starting_from(cls, decision: Decision) -> dict[str, Any]:
        given = {**decision.choices, **decision.facts, "rationale": decision.rationale}
        return {**given, "answer": decision.terms.option_key}

    @property
    def fact_fields(self) -> list[BoundField]:
        return [self[name] for name in self.fact_names if name in self.fields]

    @property
    def setting_fields(self) -> list[BoundField]:
        return [self[name] for name in self.setting_names if name in self.fields]

    @property
    def unusable_figures(self) -> list[BoundField]:
        """The fields that a comparison of the options has to leave out."""
        fields = (*self.fact_fields, *self.setting_fields)
        return [field for field in fields if field.errors and field.value()]

    def rationale_to_propose(self) -> str:
        """A reason that was given for one answer is not passed off as the reason for another."""
        rationale: str = self.cleaned_data["rationale"]
        is_untouched = rationale.split() == self.initial.get("rationale", "").split()
        is_another_answer = self.cleaned_data["answer"] != self.initial.get("answer")
        return "" if is_untouched and is_another_answer else rationale

    def stated(self, names: tuple[str, ...]) -> dict[str, Any]:
        values = getattr(self, "cleaned_data", self.initial)
        return {name: values[name] for name in names if values.get(name) not in (None, "")}

    def choices_for(self, answer: str | None) -> dict[str, Any]:
        """With no answer, any valid one: the options each replace it."""
        raise NotImplementedError

    def draft_terms(self) -> terms.Terms:
        """What has been typed so far, for comparing the options."""
        facts = self.stated(self.fact_names)
        try:
            return terms.parse_terms(self.kind, self.choices_for(None), facts)
        except terms.ChoiceRefused:
            return terms.parse_terms(self.kind, type(self)().choices_for(None), {})


class PoolForm(ProposalForm):
    kind = Decision.Kind.POOL
    fact_names = ("reservation_size", "reservation_exclusive", "hourly_cost", "relaunch_minutes")
    setting_names = ("unhealthy_budget", "terminate_first_drift", "reboot")

    reservation_size = forms.IntegerField(
        required=False, min_value=1, max_value=100_000, label="Machines in the reservation"
    )
    reservation_exclusive = YesOrNoField(
        "Only this cluster", "Others too", label="Who can use the reservation"
    )
    hourly_cost = forms.FloatField(
        required=False, min_value=0, max_value=1_000_000, label="Dollars a machine an hour"
    )
    relaunch_minutes = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=10_080,
        label="Minutes to start a machine",
        help_text=_ELSE_MEASURED,
    )
    unhealthy_budget = forms.RegexField(
        f"^(?:{terms.BUDGET_PATTERN.pattern})$",
        required=False,
        strip=True,
        label="Machines to repair at a time",
        help_text="A number, or a share such as 10%. One limits the harm of a false alarm.",
        error_messages={"invalid": "Give a number such as 1, or a share such as 10%."},
    )
    terminate_first_drift = forms.BooleanField(
        required=False,
        label="Also remove healthy machines first, to update them",
        help_text="Each update of the pool's image then takes every machine down in turn.",
    )
    reboot = forms.BooleanField(
        required=False,
        label="Try a reboot for GPU faults that a reboot can clear",
        help_text="If the reboot fails, the machine is removed before its replacement exists.",
    )

    @classmethod
    def starting_from(cls, decision: Decision) -> dict[str, Any]:
        initial = super().starting_from(decision)
        return initial | ({"unhealthy_budget": "1"} if initial["answer"] == "hold" else {})

    def choices_for(self, answer: str | None) -> dict[str, Any]:
        choices = {"unhealthy_budget": "1", **self.stated(self.setting_names)}
        if answer == "hold":
            return choices | {"unhealthy_budget": "0"}
        return choices if answer in (None, "repair") else choices | {"when_full": answer}

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("answer") != "hold" and given.get("unhealthy_budget") in terms.HOLDS:
            self.add_error("unhealthy_budget", "To repair none, choose “Never repair”.")
        choices = terms.PoolChoices(**self.choices_for(given.get("answer")))
        asked = "reservation_exclusive" in self.fields
        if choices.accepts_downtime and asked and given.get("reservation_exclusive") is None:
            self.add_error("reservation_exclusive", "Consent does not count without this answer.")


class WorkloadForm(ProposalForm):
    kind = Decision.Kind.WORKLOAD
    fact_names = ("startup_minutes",)
    setting_names = ("failover_seconds",)

    startup_minutes = forms.FloatField(
        required=False,
        min_value=0,
        max_value=10_080,
        label="Minutes for a new pod to serve",
        help_text=_ELSE_MEASURED,
    )
    failover_seconds = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=86_400,
        label="Seconds to stay on a dead machine",
        help_text="Kubernetes waits 300 unless told otherwise. A change restarts the pods once.",
    )

    def choices_for(self, answer: str | None) -> dict[str, Any]:
        return {"protection": answer or "accept-outage", **self.stated(self.setting_names)}


class ClusterForm(ProposalForm):
    kind = Decision.Kind.CLUSTER
    fact_names = ("reboot_permission",)
    setting_names = ("soak_waiver", "legacy_owner", "legacy_expires")

    reboot_permission = YesOrNoField("Yes", "No", label="Karpenter has ec2:RebootInstances")
    soak_waiver = forms.CharField(
        required=False,
        max_length=2000,
        label="Reason to skip the week's trial",
        help_text="Production otherwise waits until another cluster has run repair for 7 days.",
    )
    legacy_owner = forms.CharField(required=False, max_length=200, label="For legacy: its owner")
    legacy_expires = _date(label="For legacy: when it ends")

    def choices_for(self, answer: str | None) -> dict[str, Any]:
        names = self.setting_names if answer == "legacy" else ("soak_waiver",)
        return {"repair": answer or "on", **self.stated(names)}


PROPOSAL_FORMS: dict[str, type[ProposalForm]] = {
    form.kind: form for form in (PoolForm, WorkloadForm, ClusterForm)
}


def form_for(
    context: ClusterContext,
    kind: str,
    subject: str,
    data: QueryDict | None,
    initial: dict[str, Any],
) -> ProposalForm:
    """Leaves out the questions that make no sense for this subject."""
    form = PROPOSAL_FORMS[kind](data, initial=initial)
    if kind == Decision.Kind.POOL:
        pool = context.view.pools[subject]
        reserved = pool.capacity in ("reserved", "unknown")
        relevant = {
            "reservation_size": reserved,
            "reservation_exclusive": reserved,
            "hourly_cost": pool.capacity != "elastic",
            "terminate_first_drift": pool.capacity != "elastic",
            "reboot": context.has_accelerators(pool),
        }
        for name, applies in relevant.items():
            if not applies and not initial.get(name):
                del form.fields[name]
    return form


class SigningForm(forms.Form):
    team = forms.CharField(required=False)
    accept_outages = forms.ChoiceField(choices=Acceptance, required=False)


class VerdictsForm(SigningForm):
    """For several decisions, each of which brings its own digest."""

    verdict = forms.ChoiceField(choices=Signoff.Verdict)
    comment = _long_text(required=False, help_text="Needed only if you reject it.")


class VerdictForm(VerdictsForm):
    digest = forms.CharField(widget=forms.HiddenInput)


class AcceptanceForm(forms.Form):
    digest = forms.CharField(widget=forms.HiddenInput)
    team = forms.CharField(required=False)
    accept_outages = forms.ChoiceField(
        choices=Acceptance, error_messages={"required": "Choose what you accept."}
    )


class ReasonForm(forms.Form):
    team = forms.CharField(required=False)
    reason = _long_text(required=False)


def cleaned(form: forms.Form) -> dict[str, Any]:
    """For a form that its page draws by hand, so that an error is shown as a refusal."""
    if not form.is_valid():
        field, errors = next(iter(form.errors.items()))
        raise Refused(f"{form[field].label}: {errors[0]!s}", field)
    return form.cleaned_data
