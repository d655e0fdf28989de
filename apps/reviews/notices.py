"""Who is told what, as decisions move. Each call belongs in the transaction of its change."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from django.urls import reverse

from apps.accounts.actors import Actor
from apps.accounts.models import User
from apps.accounts.teams import team_warnings
from apps.audit.models import Event
from apps.fleet.models import Cluster
from apps.notifications.services import Audience, notify
from apps.reviews.models import Decision, Seat
from apps.reviews.statements import question_across, statement_of
from poolwarden.decisions.gates import Gate
from poolwarden.rules.wording import listing, short_name

State = Decision.State

_TOLD = {
    State.APPROVED: "is approved",
    State.REJECTED: "was rejected",
    State.WITHDRAWN: "was withdrawn",
    State.STALE: "is stale and needs signing again",
    State.EXPIRED: "has expired",
}


def your_turn(decision: Decision, seats: Iterable[Seat], actor: Actor) -> None:
    _ask([decision], seats, actor)


def your_turn_across(decisions: Sequence[Decision], actor: Actor) -> None:
    """One notice for all the clusters of a proposal."""
    _ask(decisions, Seat.objects.filter(decision__in=decisions, signoff=None), actor)


def _ask(decisions: Sequence[Decision], seats: Iterable[Seat], actor: Actor) -> None:
    seats = [seat for seat in seats if not seat.disowned]
    if not seats:
        return
    first, named, path = decisions[0], _named(*decisions), _path(*decisions)
    statement, teams = statement_of(first), {seat.team for seat in seats if seat.team}
    news = first.follows.state_reasons[:3] if first.follows else []
    question = question_across(first) if len(decisions) > 1 else statement.question
    notify(
        kind="your-turn",
        title=f"Please review {named}",
        body=" ".join([*news, question, "Proposed:", *statement.choices]),
        path=path,
        to=Audience(teams=teams, except_user=actor.user),
    )
    for team, warning in team_warnings(teams).items():
        notify(
            kind="needs-owner",
            title=f"Nobody can sign for {team} on {named}",
            body=warning,
            path=path,
            to=Audience(platform=True, except_user=actor.user),
            once=f"unstaffed:{first.cluster_id}:{first.subject}:{team}",
        )
    if unowned := [seat for seat in seats if not seat.team]:
        names = dict.fromkeys(name for seat in unowned for name in seat.owns)
        notify(
            kind="needs-owner",
            title=f"Name an owner for {listing(names) or 'its workloads'}",
            body=f"The decision on {named} cannot be approved until one has signed.",
            path=path,
            to=Audience(platform=True, except_user=actor.user),
        )


def please_decide(
    cluster: Cluster, pool: str, owner: str | None, revisions: int, *, reboots: bool = False
) -> None:
    why = "has accelerators" if reboots else "has no room to start a spare machine"
    notify(
        kind="your-turn",
        title=f"Please decide on {pool} in {cluster.name}",
        body=f"The pool {why}, and no decision is in force. Until one is, "
        f"{'rebooting' if reboots else 'terminate-first'} lacks consent for the whole cluster.",
        path=reverse("propose-pool", args=[cluster.name, pool]),
        to=Audience(teams=[owner]) if owner else Audience(platform=True),
        once=f"decide:{cluster.pk}:{pool}:{revisions}",
    )


def newly_concerned(decision: Decision, teams: Collection[str]) -> None:
    notify(
        kind="your-turn",
        title=f"You now have a say on {_named(decision)}",
        body=" ".join(decision.state_reasons),
        path=decision.get_absolute_url(),
        to=Audience(teams=teams),
    )


def please_answer(decision: Decision, team: str, services: Collection[str], actor: Actor) -> None:
    notify(
        kind="your-turn",
        title=f"Please answer for {listing(services)} in {decision.cluster.name}",
        body=f"The decision on {decision.subject} is signed, and its consent does not count until "
        "you accept the outage or a second replica is ready.",
        path=decision.get_absolute_url(),
        to=Audience(teams=[team], except_user=actor.user),
    )


def newly_covered(decision: Decision, team: str, services: Collection[str]) -> None:
    notify(
        kind="acceptance",
        title=f"Your standing acceptance on {_named(decision)} covers {listing(services)}",
        body=f"{team} has accepted that each of its services there can go down with its node. You "
        "need do nothing. To avoid the outage, run a second replica or withdraw the acceptance.",
        path=decision.get_absolute_url(),
        to=Audience(teams=[team]),
    )


def standing_withdrawn(decision: Decision, team: str, reason: str, actor: Actor) -> None:
    notify(
        kind="acceptance",
        title=f"{actor.name} withdrew the standing acceptance of {team} on {_named(decision)}",
        body=reason,
        path=decision.get_absolute_url(),
        to=Audience(teams=[team], except_user=actor.user),
    )


def outages_grew(team: str, grown: Sequence[tuple[Decision, str, str]]) -> None:
    """Each is a decision, a service and what became of its outage, all in one cluster."""
    decisions, services, sentences = zip(*grown, strict=True)
    named = listing(dict.fromkeys(map(short_name, services)), most=3)
    cluster = decisions[0].cluster.name
    advice = (
        "Your signature still counts. If that is too long, run a second replica or withdraw it."
    )
    notify(
        kind="outage-grew",
        title=f"The accepted outage of {named} in {cluster} has more than doubled",
        body=" ".join([*sentences[:3], "New measurements show this.", advice]),
        path=decisions[0].get_absolute_url(),
        to=Audience(teams=[team]),
    )


def state_changed(decision: Decision, actor: Actor) -> None:
    state_changed_across([decision], actor)


def state_changed_across(decisions: Sequence[Decision], actor: Actor) -> None:
    """They are of one proposal, and one action has put them in the same state."""
    first = decisions[0]
    if news := _TOLD.get(State(first.state)):
        audience = involved(first, platform=first.approved_at is not None, actor=actor)
        teams = {team for decision in decisions for team in involved(decision).teams}
        notify(
            kind=first.state,
            title=f"The decision on {_named(*decisions)} {news}",
            body=" ".join(first.state_reasons or statement_of(first).choices),
            path=_path(*decisions),
            to=replace(audience, teams=teams),
        )


def commented(decision: Decision, text: str, actor: Actor) -> None:
    """Those who commented before are told too, so that a question gets its answer."""
    comments = Event.objects.filter(decision=decision.pk, action="decision.commented")
    commenters = User.objects.filter(username__in=comments.values("actor"))
    audience = involved(decision, actor=actor)
    notify(
        kind="comment",
        title=f"{actor.name} commented on {_named(decision)}",
        body=text,
        path=decision.get_absolute_url(),
        to=replace(audience, users=[*audience.users, *commenters]),
    )


def reminder(seats: Sequence[Seat], *, round_: int) -> None:
    """The seats are one team's, on one decision or across one proposal."""
    first, decisions = seats[0], list(dict.fromkeys(seat.decision for seat in seats))
    proposal = first.decision.proposal_id
    is_proposed_with_others = proposal and not first.decision.follows_id
    about = f"proposal:{proposal}:{first.team}" if is_proposed_with_others else first.pk
    notify(
        kind="reminder",
        title=f"Still waiting for {first.team}: {_named(*decisions)}",
        body=question_across(decisions[0])
        if decisions[1:]
        else statement_of(decisions[0]).question,
        path=_path(*decisions),
        to=Audience(teams=[first.team]),
        once=f"reminder:{about}:{round_}",
    )


def expiring(decision: Decision, *, warning: int) -> None:
    notify(
        kind="expiring",
        title=f"The decision on {_named(decision)} expires on {decision.review_by}",
        body="Renew it, or any gate that rests on it loses its consent.",
        path=decision.get_absolute_url(),
        to=involved(decision),
        once=f"expiring:{decision.pk}:{warning}",
    )


def exported(decision: Decision, path: str) -> None:
    if decision.follows_id and decision.first_seen_live_at:
        return  # Only the record is new.
    notify(
        kind="exported",
        title=f"The decision on {_named(decision)} was exported",
        body="It takes effect once the change is merged and applied.",
        path=path,
        to=involved(decision),
    )


def drifted(decision: Decision, where: str) -> None:
    notify(
        kind="drift",
        title=f"The {where} no longer matches the decision on {_named(decision)}",
        body=f"What was signed: {' '.join(statement_of(decision).choices)}",
        path=decision.get_absolute_url(),
        to=involved(decision, platform=True),
    )


def limit_lost(decision: Decision, reason: str) -> None:
    notify(
        kind="drift",
        title=f"An upgrade of Karpenter has loosened repair on {_named(decision)}",
        body=f"{reason} What was signed is not in the cluster yet.",
        path=decision.get_absolute_url(),
        to=involved(decision, platform=True),
        once=f"limit-lost:{decision.pk}",
    )


def disowned(decision: Decision, seat: Seat, actor: Actor) -> None:
    notify(
        kind="needs-owner",
        title=f"{seat.team} says that it does not own {listing(seat.owns) or _named(decision)}",
        body=seat.disowned,
        path=decision.get_absolute_url(),
        to=Audience(platform=True, except_user=actor.user),
    )


def handed_back(seat: Seat, owned: str, reason: str, actor: Actor) -> None:
    notify(
        kind="your-turn",
        title=f"The platform team says that {seat.team} does own {owned}",
        body=f"The decision on {_named(seat.decision)} waits for your signature. {reason}",
        path=seat.decision.get_absolute_url(),
        to=Audience(teams=[seat.team], except_user=actor.user),
    )


def gate_without_consent(cluster: Cluster, gate: Gate) -> None:
    notify(
        kind="gate-without-consent",
        title=f"{gate.name} is on in {cluster.name} without consent",
        body=" ".join(gate.why_off),
        path=cluster.get_absolute_url(),
        to=Audience(platform=True),
    )


def record_outdated(cluster: Cluster, export: int) -> None:
    notify(
        kind="your-turn",
        title=f"Please export {cluster.name} again",
        body="Its consent is complete again, but the last export's record still waits for a "
        "newcomer. Once that deadline has passed, poolwarden verify fails until a new record is "
        "merged.",
        path=cluster.get_absolute_url(),
        to=Audience(platform=True),
        once=f"record-outdated:{cluster.pk}:{export}",
    )


def involved(decision: Decision, *, platform: bool = False, actor: Actor | None = None) -> Audience:
    return Audience(
        teams={signer.team for signer in decision.basis.signers if signer.team},
        users=[decision.proposed_by],
        platform=platform,
        except_user=actor.user if actor else None,
    )


def _named(decision: Decision, *others: Decision) -> str:
    clusters = listing(sorted(it.cluster.name for it in (decision, *others)), most=3)
    if decision.subject:
        return f"{decision.subject} in {clusters}"
    return f"the clusters {clusters}" if others else decision.subject_label


def _path(decision: Decision, *others: Decision) -> str:
    if others:
        return reverse("proposal", args=[decision.proposal_id])
    return decision.get_absolute_url()
