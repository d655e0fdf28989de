"""Random histories never approve without the signers or open a gate without its consent.

The expected signers and consents are worked out here from the test's own picture of the cluster,
never from Poolwarden's rules.
"""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from apps.common.errors import Refused
from apps.fleet.services.ownership import Assignment, assign_owners
from apps.reviews.models import Decision, Signoff
from apps.reviews.selectors import today
from apps.reviews.services.acceptances import accept_outages, withdraw_standing
from apps.reviews.services.reassessment import expire_due
from apps.reviews.services.signatures import withdraw_signature
from tests.support.dumps import EXCLUSIVE, HOLD, ONE, PHOTO_SEARCH, TERMINATE_FIRST, WAIT, Dump
from tests.support.speed.examples import examples

FULL = ("search", "vision-gpu")
SIGNED = ("in-review", "approved", "stale")
GUEST = "guest/Deployment/guest"
POOL_OF = {GUEST: "search", PHOTO_SEARCH: "vision-gpu"}
NAMED_HOLD = {"nodes": "0", "reasons": ["Unhealthy"]}
REASONLESS_HOLD = {"nodes": "0"}
TEAMS = ("capacity", "storefront", "elsewhere", "platform")
PEOPLE = {
    "capacity": "capacity",
    "storefront": "storefront",
    "elsewhere": "outsider",
    "platform": "platform",
}
people = st.sampled_from([*PEOPLE.values(), "auditor", "everywhere"])
subjects = st.sampled_from([PHOTO_SEARCH, *FULL, GUEST, "archive"])


def walk_through_every_end(workflow):
    """One fixed history, so that reaching the rarer states does not rest on luck."""
    for step, *arguments in (
        (workflow.start, True),
        (workflow.a_newcomer_arrives, (0,), "leaves", True, None),
        (workflow.a_newcomer_arrives, (0,), "signs", True, "all"),
        (workflow.rely_on_a_standing_acceptance, GUEST, True),
        (workflow.change_an_owner, GUEST, "platform"),
        (workflow.a_newcomer_arrives, (0, 1), "rejects", True, None),
        (workflow.upgrade_karpenter, None, True),
        (workflow.renew, "vision-gpu", "capacity", "withdraws", True),
        (workflow.expire, PHOTO_SEARCH, True),
        (workflow.upgrade_karpenter, REASONLESS_HOLD, False),
    ):
        step(*arguments)
        workflow.every_decision_in_force_has_its_signers()
        workflow.the_gate_is_on_only_with_consent()
    workflow.teardown()


def test_nothing_is_approved_or_opened_without_its_signers(world):
    world.add_person("everywhere", list(TEAMS))
    reached = Counter()

    class Workflow(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.pool_owner = dict.fromkeys(FULL, "capacity")
            self.owner = {GUEST: "elsewhere", PHOTO_SEARCH: "storefront"}
            self.guest = None
            self.has_archive = self.partial = False
            self.version, self.gate_is_live, self.filled_in = "1.15.1", False, False
            self.hold = None  # The zero budget that search has in the cluster.
            self.given = set()  # (decision, team) for each approval that stands.
            self.saw_one_guest = set()  # Decisions that its owner signed while it had one replica.
            self.was_stale = set()
            self.standing = set()  # (decision, team) for each standing acceptance.

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        @initialize(consented=st.sampled_from([True, True, False]))
        def start(self, consented):
            if consented:
                world.approve_everything()
                self.given |= set(Signoff.objects.values_list("decision", "team"))

        @rule(
            guest=st.sampled_from([None, (0,), (0, 1)]),
            archive=st.sampled_from([False, False, True]),
            partial=st.sampled_from([False, False, False, True]),
        )
        def upload(self, guest, archive, partial):
            self.partial = partial
            if not partial:
                self.guest, self.has_archive = guest, archive
            self._upload()

        @rule(hold=st.sampled_from([None, NAMED_HOLD, REASONLESS_HOLD]), filled_in=st.booleans())
        def upgrade_karpenter(self, hold, filled_in):
            if hold:
                self.propose_for_a_pool("search", HOLD, "platform", "each team")
                self.hold, self.gate_is_live = hold, True
                self._upload()
                self.the_gate_is_on_only_with_consent()
            signed = {it.digest for it in self._in_force().values()}
            self.version, self.filled_in = "1.16.0", filled_in
            self._upload()
            if self.hold != REASONLESS_HOLD:
                assert {it.digest for it in self._in_force().values()} == signed
                reached["upgraded"] += bool(signed)
            elif hold := self._in_force().get("search"):
                assert not hold.is_live
                reached["void hold"] += 1

        @rule(
            nodes=st.sampled_from([(0,), (0, 1)]),
            then=st.sampled_from(["signs", "signs", "leaves", "rejects", "waits"]),
            is_live=st.booleans(),
            accepts=st.sampled_from([None, "listed", "all"]),
        )
        def a_newcomer_arrives(self, nodes, then, is_live, accepts):
            self.gate_is_live |= is_live
            self.upload(None, self.has_archive, partial=False)
            before = self._in_force()
            self.upload(nodes, self.has_archive, partial=False)
            self.the_gate_is_on_only_with_consent()
            self.every_decision_in_force_has_its_signers()
            asked, team = self._pick("search", "in-review"), self.owner[GUEST]
            if then == "leaves":
                self.upload(None, self.has_archive, partial=False)
                assert self._in_force().get("search") == before.get("search")
            elif asked and then == "signs":
                self._sign(asked, PEOPLE[team], team, accepts=accepts)
            elif asked and then == "rejects":
                self._sign(asked, PEOPLE[team], team, "reject")

        @rule(key=st.sampled_from([GUEST, PHOTO_SEARCH]), then_withdraws=st.booleans())
        def rely_on_a_standing_acceptance(self, key, then_withdraws):
            pool, team = POOL_OF[key], self.owner[key]
            if not (decision := self._pick(pool, "approved")):
                return
            given = {"actor": world.actors[PEOPLE[team]], "decision": decision}
            with suppress(Refused):
                accept_outages(**given, digest=decision.digest, accept_outages="all")
                self.standing.add((decision.pk, team))
                self.withdraw(key, team, "approved")
                self.the_gate_is_on_only_with_consent()
                if then_withdraws:
                    withdraw_standing(**given, reason="Second thoughts.")
                    on_pool = Decision.objects.filter(subject=pool)
                    self.standing -= {(it.pk, team) for it in on_pool}
                    reached["standing withdrawn"] += 1

        def _upload(self):
            dump = Dump().with_karpenter(self.version)
            if self.gate_is_live:
                dump.with_karpenter(nodeRepair=True, terminateFirstRepair=True)
            if self.guest:
                dump.with_app("guest", "guest", "search", nodes=self.guest, team="elsewhere")
            if self.has_archive:
                dump.with_pool_like("search", "archive")
            if self.hold:
                dump.with_budgets("search", dict(self.hold))
            for budget in dump.spec("search")["disruption"]["budgets"] if self.filled_in else ():
                budget.setdefault("reasons", ["Underutilized", "Empty", "Drifted"])
            if self.partial:
                dump.without("Pod", "Deployment", "ReplicaSet", "StatefulSet")
            assert world.upload(dump).job.state == "succeeded"

        @rule(
            pool=st.sampled_from([*FULL, "archive"]),
            choices=st.sampled_from([TERMINATE_FIRST, TERMINATE_FIRST, HOLD, WAIT, ONE]),
            by=people,
            signer=st.sampled_from(["each team", "each team", "everywhere", "rejects", None]),
        )
        def propose_for_a_pool(self, pool, choices, by, signer):
            with suppress(Refused):
                decision = world.propose(pool, choices, EXCLUSIVE if "gpu" in pool else {}, by=by)
                verdict = "reject" if signer == "rejects" else "approve"
                for team in TEAMS if signer else ():
                    person = signer if signer == "everywhere" else PEOPLE[team]
                    self._sign(decision, person, team, verdict)

        @rule(key=st.sampled_from([GUEST, PHOTO_SEARCH]), team=st.sampled_from(TEAMS))
        def accept_an_outage(self, key, team):
            with suppress(Refused):
                self._sign(world.propose(key, {"protection": "accept-outage"}), PEOPLE[team], team)

        @rule(subject=subjects, by=people, team=st.sampled_from(TEAMS), rejects=st.booleans())
        def sign(self, subject, by, team, rejects):
            if decision := self._pick(subject, "in-review"):
                self._sign(decision, by, team, "reject" if rejects else "approve")

        @rule(subject=subjects, team=st.sampled_from(TEAMS), state=st.sampled_from(SIGNED))
        def withdraw(self, subject, team, state):
            if decision := self._pick(subject, state):
                self._withdraw(decision, team)

        @rule(
            pool=st.sampled_from(FULL),
            first=st.sampled_from(["capacity", "storefront"]),
            then=st.sampled_from(["withdraws", "withdraws", "stays"]),
            others_sign=st.booleans(),
        )
        def renew(self, pool, first, then, others_sign):
            if not (signed := self._pick(pool, "approved")):
                return
            with suppress(Refused):
                renewal = world.propose(pool, signed.choices, signed.facts)
                self._sign(renewal, PEOPLE[first], first)
                if then == "withdraws":
                    self._withdraw(signed, first)
                for team in TEAMS if others_sign else ():
                    if team != first:
                        self._sign(renewal, PEOPLE[team], team)

        @rule(name=st.sampled_from([*FULL, GUEST, PHOTO_SEARCH]), team=st.sampled_from(TEAMS))
        def change_an_owner(self, name, team):
            with suppress(Refused):
                assignments = [Assignment("pool" if name in FULL else "workload", name, team)]
                actor = world.actors["platform"]
                assign_owners(actor=actor, cluster=world.cluster, assignments=assignments)
                (self.pool_owner if name in FULL else self.owner)[name] = team

        @rule(subject=subjects, swept=st.booleans())
        def expire(self, subject, swept):
            if decision := self._pick(subject, "in-review", "approved"):
                yesterday = today() - timedelta(days=1)
                Decision.objects.filter(pk=decision.pk).update(review_by=yesterday)
                if swept:
                    expire_due()

        @invariant()
        def every_decision_in_force_has_its_signers(self):
            for subject, decision in self._in_force().items():
                lineage = self._lineage(decision)
                for team in self._owners(subject):
                    assert any((pk, team) in self.given for pk in lineage)
                    reached["carried"] += (decision.pk, team) not in self.given
                if (subject, decision.choices, self.guest) == ("search", TERMINATE_FIRST, (0,)):
                    assert self.saw_one_guest & set(lineage) or self._stands(decision, GUEST)
                reached["recovered"] += decision.pk in self.was_stale
                seats = decision.seats.select_related("signoff")
                roles = Counter(
                    signer for signer, _ in {(s.signoff.signer_id, s.role) for s in seats}
                )
                assert max(roles.values()) == 1
            self.was_stale |= {it.pk for it in Decision.objects.filter(state="stale")}
            reached.update(Decision.objects.values_list("state", flat=True).distinct())

        @invariant()
        def the_gate_is_on_only_with_consent(self):
            gate = world.gate()
            if gate.pending_until:
                assert self.gate_is_live
                reached["pending"] += 1
            if not gate.on:
                reached["off"] += 1
                return
            reached["on"] += 1
            assert not self.partial
            in_force = self._in_force()
            choices = [in_force[pool].choices for pool in (*FULL, *["archive"] * self.has_archive)]
            assert TERMINATE_FIRST in choices
            assert all(it in (TERMINATE_FIRST, HOLD) for it in choices)
            if self.gate_is_live:
                held = {pool for pool, it in in_force.items() if it.choices == HOLD}
                assert held & {*FULL, *["archive"] * self.has_archive} <= {"search"}
                assert "search" not in held or self.hold == NAMED_HOLD
            singles = {"vision-gpu": PHOTO_SEARCH, "search": GUEST if self.guest == (0,) else None}
            for pool, single in singles.items():
                if not (single and in_force[pool].choices == TERMINATE_FIRST):
                    continue
                if self._stands(in_force[pool], single):
                    reached["on by a standing acceptance"] += single not in in_force
                else:
                    assert in_force[single].choices == {"protection": "accept-outage"}

        def _owners(self, subject):
            if subject in self.owner:
                return {self.owner[subject]}
            if subject == "search":
                guests = {self.owner[GUEST]} if self.guest else set()
                return {self.pool_owner[subject], "storefront", *guests}
            if subject == "vision-gpu":
                return {self.pool_owner[subject], "storefront", self.owner[PHOTO_SEARCH]}
            return {"capacity" if subject == "archive" else "platform"}

        def _stands(self, decision, key):
            return any((pk, self.owner[key]) in self.standing for pk in self._lineage(decision))

        def _lineage(self, decision):
            """Itself, and the revisions whose signatures it may carry."""
            if earlier := decision.follows:
                assert (decision.choices, decision.facts) == (earlier.choices, earlier.facts)
            return [decision.pk, *(self._lineage(earlier) if earlier else ())]

        def _in_force(self):
            found = Decision.objects.filter(state="approved", review_by__gte=today())
            return {decision.subject: decision for decision in found}

        def _pick(self, subject, *states):
            return Decision.objects.filter(subject=subject, state__in=states).first()

        def _withdraw(self, decision, team):
            with suppress(Refused):
                actor = world.actors[PEOPLE[team]]
                withdraw_signature(actor=actor, decision=decision, reason="Second thoughts.")
                ended = {(pk, team) for pk in self._lineage(decision)}
                self.given -= ended
                self.standing -= ended
                pending = self._pick(decision.subject, "in-review")
                if pending and (pending.pk, team) in self.given:
                    self.given.remove((pending.pk, team))
                    reached["withdrawn from a renewal"] += 1

        def _sign(self, decision, by, team, verdict="approve", accepts=None):
            answer = {"verdict": verdict, "comment": "Considered.", "accept_outages": accepts}
            with suppress(Refused):
                world.sign(decision, by, team=team, **answer)
                assert team in world.actors[by].teams
                if verdict == "approve":
                    self.given.add((decision.pk, team))
                    if (self.guest, self.owner[GUEST]) == ((0,), team):
                        self.saw_one_guest.add(decision.pk)
                if accepts == "all":
                    self.standing.add((decision.pk, team))
                elif accepts and self.guest == (0,) and (own := self._in_force().get(GUEST)):
                    self.given.add((own.pk, team))

    walk_through_every_end(Workflow())
    histories = settings(max_examples=examples(25), stateful_step_count=20)
    run_state_machine_as_test(Workflow, settings=histories)

    ends = {"on", "off", "approved", "stale", "withdrawn", "expired", "superseded", "rejected"}
    assert ends <= reached.keys()
    assert reached["upgraded"]
    assert reached["void hold"]
    assert reached["withdrawn from a renewal"]
    assert reached["carried"]
    assert reached["recovered"]
    assert reached["pending"]
    assert reached["on by a standing acceptance"]
    assert reached["standing withdrawn"]
