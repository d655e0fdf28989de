"""The answers that an owner can give, and which one is recommended."""

from dataclasses import dataclass

from msgspec.structs import replace

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.basis import services_at_risk
from poolwarden.decisions.budgets import caps, is_held
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.proposed import constrained_by_budget
from poolwarden.decisions.refusals import check_pool, check_workload, legacy_obstacle
from poolwarden.decisions.terms import (
    ChoiceRefused,
    ClusterTerms,
    PoolChoices,
    PoolTerms,
    Terms,
    WhenFull,
    WorkloadTerms,
    parse_terms,
)
from poolwarden.rules.budget_values import UNHEALTHY
from poolwarden.rules.cluster import PoolView, WorkloadView
from poolwarden.rules.redundancy import second_replica_obstacle
from poolwarden.rules.wording import listing, short_name

TITLES = {
    "repair": "Replace it automatically",
    "terminate-first": "Remove it, then replace it",
    "wait": "Keep it until a person acts",
    "add-headroom": "Make room for a spare",
    "hold": "Never repair automatically",
    "add-replica": "Run a second replica",
    "graceful-drain": "Hand over before a drain",
    "accept-outage": "Accept the outage",
    "pdb": "Add a disruption budget",
    "on": "Turn repair on",
    "off": "Keep repair off",
    "legacy": "Use legacy repair",
}

# Any valid choices serve to list the options, since each option replaces them.
_ANY_CHOICES = {
    "pool": {"unhealthy_budget": "1"},
    "workload": {"protection": "accept-outage"},
    "cluster": {"repair": "on"},
}


@dataclass(frozen=True, slots=True)
class Option:
    key: str
    terms: Terms
    refusal: str | None = None  # Why it cannot work here.

    @property
    def title(self) -> str:
        return TITLES[self.key]


@dataclass(frozen=True, slots=True)
class Recommendation:
    key: str
    why: str

    @property
    def title(self) -> str:
        return TITLES[self.key]


def usual_budget(pool: PoolView) -> str:
    """The pool's own repair budget if someone has written one, else one node at a time."""
    own = [it for it in pool.pool.budgets or () if it.reasons == (UNHEALTHY,) and not it.schedule]
    deliberate = own and len(caps(pool.pool.budgets)) == 1 and not is_held(pool.pool.budgets)
    return own[0].nodes if deliberate else "1"


def options_for(
    context: ClusterContext, approvals: Approvals, subject: str, terms: Terms
) -> list[Option]:
    """Each answer, with the rest of `terms` kept."""
    match terms:
        case PoolTerms():
            return _pool_options(context, context.view.pools[subject], terms)
        case WorkloadTerms():
            return _workload_options(context, approvals, context.view.workloads[subject], terms)
        case ClusterTerms():
            return _cluster_options(context, approvals, terms)


def has_options(context: ClusterContext, approvals: Approvals, kind: str, subject: str) -> bool:
    terms = parse_terms(kind, _ANY_CHOICES[kind], {})
    return any(it.refusal is None for it in options_for(context, approvals, subject, terms))


def recommend(
    context: ClusterContext, approvals: Approvals, subject: str, options: list[Option]
) -> Recommendation | None:
    possible = {option.key for option in options if option.refusal is None}
    terms = options[0].terms
    match terms:
        case PoolTerms():
            found = _for_pool(context, approvals, context.view.pools[subject], terms, possible)
        case WorkloadTerms():
            found = _for_workload(context, context.view.workloads[subject], possible)
        case ClusterTerms():
            found = Recommendation(
                "on",
                "Broken machines are replaced within each pool's signed budget. It is exported "
                "only once every pool has its own decision.",
            )
    return found if found.key in possible else None


def _pool_options(context: ClusterContext, pool: PoolView, terms: PoolTerms) -> list[Option]:
    budget = usual_budget(pool) if terms.choices.holds else terms.choices.unhealthy_budget

    def option(key: str, choices: PoolChoices) -> Option:
        try:
            check_pool(context, pool, replace(terms, choices=choices))
        except ChoiceRefused as refusal:
            return Option(key, replace(terms, choices=choices), str(refusal))
        return Option(key, replace(terms, choices=choices))

    repairing = replace(terms.choices, unhealthy_budget=budget, when_full=None)
    hold = option("hold", replace(repairing, unhealthy_budget="0", reboot=False))
    if not constrained_by_budget(pool, replace(terms, choices=repairing)):
        # A signed `when_full` that has since become needless is still shown as it was signed.
        kept = [option(it, terms.choices) for it in filter(None, [terms.choices.when_full])]
        return [option("repair", repairing), *kept, hold]
    ways: list[WhenFull] = ["terminate-first", "wait"]
    if pool.pool.replicas is not None:
        ways.insert(0, "add-headroom")
    return [*(option(way, replace(repairing, when_full=way)) for way in ways), hold]


def _workload_options(
    context: ClusterContext, approvals: Approvals, workload: WorkloadView, terms: WorkloadTerms
) -> list[Option]:
    keys = ["add-replica", "graceful-drain", "accept-outage"]
    if workload.single_replica is False:
        signed = approvals.workloads.get(workload.key)
        keys = ["pdb", *([signed.choices.protection] if signed else [])]
    options = []
    for key in dict.fromkeys(keys):
        chosen = replace(terms, choices=replace(terms.choices, protection=key))
        try:
            check_workload(context, approvals, workload, chosen)
            options.append(Option(key, chosen))
        except ChoiceRefused as refusal:
            options.append(Option(key, chosen, str(refusal)))
    return options


def _cluster_options(
    context: ClusterContext, approvals: Approvals, terms: ClusterTerms
) -> list[Option]:
    refusals = {"on": None, "off": None, "legacy": legacy_obstacle(context, approvals)}
    return [
        Option(key, replace(terms, choices=replace(terms.choices, repair=key)), refusal)
        for key, refusal in refusals.items()
    ]


def _for_pool(
    context: ClusterContext,
    approvals: Approvals,
    pool: PoolView,
    terms: PoolTerms,
    possible: set[str],
) -> Recommendation:
    if "repair" in possible:
        return Recommendation(
            "repair", "There is room to start a new machine before the broken one is removed."
        )
    if "add-headroom" in possible:
        return Recommendation(
            "add-headroom",
            "A replacement can then start first. The extra machine runs only while another is "
            "being replaced.",
        )
    approved = approvals.pools.get(pool.name)
    standing = approved.standing if approved else frozenset()
    unaccepted = [
        short_name(key)
        for key in services_at_risk(context, pool)
        if context.workload_owner(context.view.workloads[key]) not in standing
        if (signed := approvals.workloads.get(key)) is None
        or signed.choices.protection != "accept-outage"
    ]
    if not context.view.snapshot.workloads_known:
        why = "The latest import does not show what runs here."
    elif unaccepted:
        why = (
            f"Removing the machine would take {listing(unaccepted, most=3)} down, and its owner "
            "has not accepted that."
        )
    elif terms.facts.reservation_exclusive:
        return Recommendation(
            "terminate-first",
            "Nobody else can take the freed slot, and no service here relies on one machine "
            "without its owner having accepted the outage.",
        )
    elif terms.facts.reservation_exclusive is None:
        why = "Until someone states that the reservation is exclusive, a freed slot could be lost."
    else:
        why = "The reservation is shared, so a freed slot could be lost for good."
    if any(other.constrained and other.name != pool.name for other in context.pools):
        return Recommendation("hold", f"{why} A hold leaves the other pools free to choose.")
    return Recommendation("wait", why)


def _for_workload(
    context: ClusterContext, view: WorkloadView, possible: set[str]
) -> Recommendation:
    if view.single_replica is False:
        return Recommendation("pdb", "It keeps a drain from taking several replicas at once.")
    if obstacle := second_replica_obstacle(view.workload):
        return Recommendation("accept-outage", obstacle)
    if any(context.view.pools[name].constrained for name in view.weak_pools or view.pools):
        return Recommendation(
            "accept-outage",
            "Its pool may have no room for a second replica. If it has, and the outage is too "
            "long for you, choose the replica.",
        )
    if "add-replica" in possible and view.workload.parts:
        return Recommendation(
            "add-replica", "Its operator can run more, and nothing else helps when a machine dies."
        )
    if "add-replica" in possible and view.workload.failure != "stateful":
        scaler = view.workload.autoscaler
        idle = " It would no longer scale to zero." if scaler and scaler.min_replicas == 0 else ""
        return Recommendation(
            "add-replica",
            "It is the only answer that helps when a machine dies. Check that two copies of the "
            f"service can safely run at once.{idle}",
        )
    return Recommendation(
        "accept-outage",
        "It keeps state on one machine, so a second copy needs work on the service.",
    )
