"""Proposals that cover several clusters. Each step is all or nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from apps.accounts.actors import Actor
from apps.audit import services as audit
from apps.common.errors import Conflict, NotAllowed, Refusals, Refused
from apps.fleet.models import Cluster
from apps.reviews import notices
from apps.reviews.approvals import approvals_of
from apps.reviews.models import Decision, Proposal, Signoff
from apps.reviews.services import bulk
from apps.reviews.services.proposals import (
    check_may_propose,
    checked_terms,
    may_propose,
    open_revision,
)
from apps.reviews.services.signatures import give_verdict
from apps.reviews.services.summaries import deciding_together
from apps.reviews.shown import Seen, draft_digest
from apps.reviews.signable import fillable_seats
from poolwarden.decisions.context import ClusterContext
from poolwarden.decisions.terms import Terms
from poolwarden.owners.teams import team_name
from poolwarden.rules.wording import listing

MOST_CLUSTERS = 500
_NONE = "Nothing was proposed."


@dataclass(frozen=True, slots=True)
class Signing:
    """The proposer signs wherever they hold a seat."""

    team: str | None = None
    accept_outages: str | None = None


@dataclass(frozen=True, slots=True)
class Proposed:
    decisions: list[Decision] = field(default_factory=list)
    signed: list[Decision] = field(default_factory=list)


# By cluster and subject: what a page showed of each draft. Its digest is `draft_digest`.
Previews = Mapping[tuple[str, str], Seen]


def propose_across(
    *,
    actor: Actor,
    kind: str,
    subject: str,
    clusters: Collection[Cluster],
    choices: Mapping[str, Any],
    facts: Mapping[str, Any],
    facts_by_cluster: Mapping[str, Mapping[str, Any]],
    rationale: str = "",
    review_by: date | None = None,
    signing: Signing | None = None,
    previews: Previews | None = None,
) -> Proposed:
    _check_clusters(clusters)
    _check_subject(kind, subject)
    if strays := sorted(facts_by_cluster.keys() - {it.name for it in clusters}):
        message = f"There are facts for {listing(strays)}, which this proposal does not cover."
        raise Refused(message, "facts_by_cluster")
    with (
        audit.refusals("decision.refused", "propose across clusters", actor=actor),
        deciding_together(clusters) as contexts,
    ):
        drafts, refusals = [], Refusals()
        for cluster, context in contexts.items():
            is_workload = kind == Decision.Kind.WORKLOAD
            name = context.view.keys.current(subject) if is_workload else subject
            stated = {**facts, **facts_by_cluster.get(cluster.name, {})}
            with refusals.collected(cluster.name):
                check_may_propose(actor, context, kind, name)
                terms = checked_terms(context, approvals_of(cluster), kind, name, choices, stated)
                draft = Decision(cluster=cluster, kind=kind, subject=name, rationale=rationale)
                drafts.append((draft, terms))
        refusals.raise_any(_NONE)
        return _open([drafts], review_by, actor, contexts, signing, previews)


def propose_recommended_across(
    *,
    actor: Actor,
    clusters: Collection[Cluster],
    signing: Signing | None = None,
    previews: Previews | None = None,
) -> Proposed:
    """For each undecided elastic pool, or those in `previews`. Like pools share a proposal."""
    _check_clusters(clusters)
    with (
        audit.refusals("decision.refused", "propose in bulk", actor=actor),
        deciding_together(clusters) as contexts,
    ):
        if not any(_has_a_say(actor, context) for context in contexts.values()):
            raise NotAllowed("Only a pool's owners and the platform role can propose for it.")
        found = {
            (cluster.name, name): (cluster, terms)
            for cluster, context in contexts.items()
            for name, terms in bulk.recommendable(actor, context, approvals_of(cluster)).items()
        }
        refusals = Refusals()
        for cluster_name, name in sorted((previews or {}).keys() - found.keys()):
            with refusals.collected(cluster_name):
                raise Conflict(f"{name} is not an undecided elastic pool of yours.")
        refusals.raise_any(_NONE)
        alike = defaultdict(list)
        for (cluster_name, name), (cluster, terms) in found.items():
            if previews is None or (cluster_name, name) in previews:
                draft = Decision(
                    cluster=cluster, kind=Decision.Kind.POOL, subject=name, rationale=bulk.RATIONALE
                )
                alike[name, terms].append((draft, terms))
        return _open(list(alike.values()), None, actor, contexts, signing, previews)


def _has_a_say(actor: Actor, context: ClusterContext) -> bool:
    pools = (may_propose(actor, context, Decision.Kind.POOL, it.name) for it in context.pools)
    return actor.is_platform or any(pools)


def _check_clusters(clusters: Collection[Cluster]) -> None:
    if not clusters:
        raise Refused("Choose at least one cluster.", "clusters")
    if len(clusters) > MOST_CLUSTERS:
        raise Refused(f"A proposal covers at most {MOST_CLUSTERS} clusters.", "clusters")


def _check_subject(kind: str, subject: str) -> None:
    if kind == Decision.Kind.CLUSTER and subject:
        raise Refused("The cluster decision has no subject, so leave it out.", "subject")
    if kind != Decision.Kind.CLUSTER and not subject:
        raise Refused(f"Name the {kind} as the subject.", "subject")


def _open(
    proposals: Sequence[Sequence[tuple[Decision, Terms]]],
    review_by: date | None,
    actor: Actor,
    contexts: Mapping[Cluster, ClusterContext],
    signing: Signing | None,
    previews: Previews | None,
) -> Proposed:
    made, refusals = Proposed(), Refusals()
    for drafts in proposals:
        proposal = Proposal.objects.create()
        for decision, terms in sorted(drafts, key=lambda it: it[0].cluster.name):
            cluster, context = decision.cluster, contexts[decision.cluster]
            decision.proposal = proposal
            approvals = approvals_of(cluster, pool=decision.subject)
            open_revision(decision, terms, review_by, actor, context, approvals, quietly=True)
            made.decisions.append(decision)
            with refusals.collected(cluster.name):
                seen = _seen(decision, previews)
                if signing and _sign(actor, context, decision, signing, seen):
                    made.signed.append(decision)
    refusals.raise_any(_NONE)
    bulk.tell_outcomes(made.signed, actor)
    waiting = defaultdict(list)
    for decision in made.decisions:
        if decision.state == Decision.State.IN_REVIEW:
            waiting[decision.proposal_id].append(decision)
    for together in waiting.values():
        notices.your_turn_across(together, actor)
    return made


def _seen(decision: Decision, previews: Previews | None) -> Seen:
    if previews is None:
        return Seen(decision.digest)
    seen = previews.get((decision.cluster.name, decision.subject))
    if seen is None or seen.digest != draft_digest(decision):
        raise Conflict(f"What the page showed for {decision.subject_label} is out of date.")
    return seen


def _sign(
    actor: Actor, context: ClusterContext, decision: Decision, signing: Signing, seen: Seen
) -> bool:
    seats = fillable_seats(actor).filter(decision=decision)
    # A team that the proposer is not in goes on to be refused, like any other attempt.
    if (team := team_name(signing.team)) in actor.teams:
        seats = seats.filter(team=team)
    if not seats.exists():
        return False
    give_verdict(
        actor,
        context,
        decision,
        decision.digest,
        Signoff.Verdict.APPROVE,
        "",
        signing.team,
        seen.page_of(decision),
        signing.accept_outages if seen.offers_acceptance else None,
        seen.listed,
        quietly=True,
    )
    return True
