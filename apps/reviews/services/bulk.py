"""Many plain decisions, or those of one proposal, in one step. Each is all or nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.common.errors import Conflict, NotFound, Refusals, Refused
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision, Signoff
from apps.reviews.selectors import has_subject
from apps.reviews.services.proposals import check_may_propose, may_propose, open_revision
from apps.reviews.services.signatures import give_verdict
from apps.reviews.services.summaries import deciding, deciding_together
from apps.reviews.shown import Seen
from apps.reviews.signable import bulk_eligibility
from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.budgets import is_held
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.options import usual_budget
from poolwarden.decisions.terms import PoolChoices, PoolTerms
from poolwarden.rules.budgets import problems

RATIONALE = "The recommended decision for a pool that has room to replace a node first."


def recommendable(
    actor: Actor, context: ClusterContext, approvals: Approvals
) -> dict[str, PoolTerms]:
    """Undecided elastic pools. Lifting a hold or overriding a refusal takes a look of its own."""
    return {
        pool.name: PoolTerms(choices=PoolChoices(unhealthy_budget=usual_budget(pool)))
        for pool in context.pools
        if pool.capacity == "elastic"
        and pool.name not in approvals.pools
        and pool.name not in approvals.signed_holds
        and approvals.unapproved.get(pool.name) not in ("in-review", "rejected")
        and not is_held(pool.pool.budgets)
        and not problems(pool.pool)
        and may_propose(actor, context, Decision.Kind.POOL, pool.name)
    }


def propose_recommended(
    *, actor: Actor, cluster: Cluster, pools: Collection[str] | None = None
) -> list[Decision]:
    about = audit.About(cluster.name)
    with (
        audit.refusals("decision.refused", "propose in bulk", actor=actor, about=about),
        deciding(cluster) as (cluster, context),
    ):
        approvals = approvals_of(cluster)
        found = recommendable(actor, context, approvals)
        if gone := sorted(set(pools or ()) - found.keys()):
            if has_subject(context, Decision.Kind.POOL, gone[0]):
                check_may_propose(actor, context, Decision.Kind.POOL, gone[0])
            raise Conflict(
                f"{gone[0]} is not an undecided elastic pool of yours. None was proposed."
            )
        return [
            open_revision(
                Decision(
                    cluster=cluster, kind=Decision.Kind.POOL, subject=name, rationale=RATIONALE
                ),
                terms,
                None,
                actor,
                context,
                approvals,
            )
            for name, terms in found.items()
            if pools is None or name in pools
        ]


def sign_many(
    *,
    actor: Actor,
    seen: Mapping[int, Seen],
    team: str | None = None,
    accept_outages: str | None = None,
    verdict: str = Signoff.Verdict.APPROVE,
    comment: str = "",
) -> list[Decision]:
    """`seen` holds, by decision, what the signer was shown."""
    found = Decision.objects.filter(pk__in=seen).select_related("cluster")
    decisions = list(found.order_by("cluster__name", "pk"))
    if not seen:
        raise Refused("Choose at least one decision to sign.")
    if len(decisions) != len(seen):
        raise NotFound("One of these decisions does not exist. None was signed.")
    with (
        audit.refusals("signoff.refused", "sign in bulk", actor=actor),
        deciding_together(it.cluster for it in decisions) as contexts,
    ):
        is_plain = bulk_eligibility(found)
        proposals = {it.proposal_id for it in decisions if not is_plain[it.pk]}
        are_of_one_proposal = len(proposals) == 1 and None not in proposals
        refusals = Refusals()
        for decision in decisions:
            shown = seen[decision.pk]
            with refusals.collected(f"{decision.cluster.name}, {decision}"):
                give_verdict(
                    actor,
                    contexts[decision.cluster],
                    decision,
                    shown.digest,
                    verdict,
                    comment,
                    team,
                    shown.page_of(decision),
                    accept_outages if shown.offers_acceptance else None,
                    shown.listed,
                    quietly=_shares_its_notice(decision),
                )
                if not (is_plain[decision.pk] or (are_of_one_proposal and not shown.in_list)):
                    raise Refused(
                        "It can cause an outage, so it is signed on its own page, or with the "
                        "other clusters of its proposal."
                    )
        approves = verdict == Signoff.Verdict.APPROVE
        refusals.raise_any(f"None was {'signed' if approves else 'rejected'}.")
        tell_outcomes(decisions, actor)
    return decisions


def tell_outcomes(decisions: Sequence[Decision], actor: Actor) -> None:
    """One notice for each proposal, about those that a verdict has settled."""
    settled = defaultdict(list)
    for decision in filter(_shares_its_notice, decisions):
        settled[decision.proposal_id, decision.state].append(decision)
    for together in settled.values():
        notices.state_changed_across(together, actor)


def _shares_its_notice(decision: Decision) -> bool:
    return decision.proposal_id is not None and decision.follows_id is None
