import pytest
from msgspec.structs import replace

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.repairlog import notices
from poolwarden.repairlog.lifecycle import follow, is_out_of_order
from poolwarden.repairlog.model import Between
from poolwarden.repairlog.reads import Read
from poolwarden.rules.cluster import assess
from poolwarden.rules.forecast.values import Range
from poolwarden.rules.whatif import predict
from tests.repairs.incidents import GPU, Incident, at
from tests.support.dumps import HOLD, MAILER, PHOTO_SEARCH

TAGGER = "vision/Deployment/image-tagger"


class Log:
    """The core alone, given one read after another."""

    def __init__(self):
        self.repairs, self.notices, self.whole_at, self.view = [], [], None, None

    def read(self, dump, minutes, *, is_upload=False):
        snapshot = dump.snapshot() if isinstance(dump, Incident) else dump
        context = ClusterContext(assess(snapshot))
        read = Read(context, Approvals(), at(minutes), self.whole_at, self.view, is_upload)
        self.view = context.view
        ended = [it for it in self.repairs if it.ended_at]
        lasting = [it for it in self.repairs if not it.ended_at]
        last = {it.node: it for it in ended if it.node in read.broken}
        known = (last | {it.node: it for it in lasting}).values()
        if is_out_of_order(read, list(known)):
            return self
        told = [it for it in ended if it.told or it.relapse]
        found, news = notices.with_waiting_told(follow(read, lasting), told, read, cluster="eu")
        self.notices += news + notices.endings_to_tell(found, told, at=read.at, cluster="eu")
        self.repairs = ended + found
        self.whole_at = read.at if read.is_whole else self.whole_at
        return self

    @property
    def only(self):
        [repair] = self.repairs
        return repair

    def of(self, node):
        [repair] = (it for it in self.repairs if it.node == node)
        return repair

    @property
    def kinds(self):
        return [it.kind.removeprefix("repair-") for it in self.notices]


def between(first, last):
    return Between(at(first), at(last))


def waits(repair):
    return [(it.cause, it.span.start, it.span.end) for it in repair.waits]


def test_a_terminate_first_is_followed_until_its_service_is_back():
    dump = Incident(terminateFirstRepair=True)
    expected = predict(
        assess(dump.snapshot()), "vision-gpu", at=at(0), fault="xid:79", follow=PHOTO_SEARCH
    )
    log = Log().read(dump.loses_gpu("vision-gpu-1", 0), 2)
    log.read(dump.drains("vision-gpu-1", 10), 12).read(dump.removes("vision-gpu-1"), 17)
    assert (log.only.outcome, log.only.removed) == ("terminate-first", between(12, 17))
    assert log.only.idle_minutes(at(17)) == Range(17, None)
    dump.launches("vision-gpu-7", 25).moves_pods(None, "vision-gpu-7", ready=False)
    assert log.read(dump, 27).only.ended_at is None
    repair = log.read(dump.moves_pods("vision-gpu-7", "vision-gpu-7"), 32).only
    assert (repair.ended_at, repair.replacement, repair.inferred) == (at(32), "vision-gpu-7", False)
    assert waits(repair) == [("toleration", between(0, 0), between(10, 10))]
    assert repair.outages(at(99)) == {PHOTO_SEARCH: Range(10, 20)}
    assert (repair.idle_minutes(at(99)), repair.idle_cost(at(99))) == (Range(25, 25), None)
    [outage] = expected.outages
    assert (repair.predicted.outcome, repair.predicted.idle_minutes) == (
        "terminate-first",
        expected.idle_minutes,
    )
    assert repair.affected[0].predicted_outage == Range(outage.min_minutes, outage.max_minutes)
    assert (repair.consent, log.notices) == ("missing", [])


def test_a_replacement_seen_beside_the_node_came_first():
    dump = Incident().fails("web-1", 0)
    log = Log().read(dump, 5).read(dump.drains("web-1", 30).launches("web-20", 32), 35)
    repair = log.read(dump.moves_pods("web-1", "web-20").removes("web-1"), 40).only
    assert (repair.outcome, repair.inferred, repair.ended_at) == ("replace-first", False, at(40))
    # Its only pod moved unseen, so it may have been down for all of that interval.
    assert repair.outages(at(40))[MAILER] == Range(0, 5)
    assert repair.outages(at(40))["shop/Deployment/checkout"] == Range(0, 0)
    assert repair.idle_minutes(at(40)) is None


@pytest.mark.parametrize(
    ("pool", "outcome"),
    [("web", "unknown"), ("vision-gpu", "unknown"), ("search", "terminate-first")],
)
def test_an_unseen_order_is_unknown_unless_the_pool_surely_had_no_room(pool, outcome):
    dump = Incident(terminateFirstRepair=True).fails(f"{pool}-1", 0)
    repair = Log().read(dump, 5).read(dump.replaces(f"{pool}-1", f"{pool}-20", 45), 90).only
    assert (repair.outcome, repair.inferred) == (outcome, outcome != "unknown")
    assert (repair.removed, repair.restored) == (between(5, 90), between(45, 45))


def test_a_node_launched_while_it_waited_is_not_its_replacement():
    dump = Incident().vetoed("web-1").fails("web-1", 0)
    log = Log().read(dump, 35).read(dump.launches("web-20", 37), 40)
    repair = log.read(dump.removes("web-1"), 45).only
    assert (repair.outcome, repair.replacement, repair.ended_at) == ("terminate-first", None, None)
    assert (repair.consent, repair.lacks_consent) == ("not-needed", False)


def test_one_new_node_replaces_one_of_two():
    dump = Incident().fails("search-0", 0).fails("search-1", 1)
    log = Log().read(dump, 40).read(dump.replaces("search-0", "search-7", 42), 45)
    log.read(dump.removes("search-1"), 50)
    assert [(it.replacement, it.ended_at) for it in log.repairs] == [
        ("search-7", at(45)),
        (None, None),
    ]


def test_a_dead_node_takes_its_service_down_from_the_fault_and_is_deleted_empty():
    dump = Incident().dies("web-1", 0)
    log = Log().read(dump, 3).read(dump.moves_pods("web-1", "web-3"), 8)
    repair = log.read(dump.removes("web-1"), 35).only
    assert (repair.predicted.outcome, repair.outcome) == ("delete-empty", "delete-empty")
    assert (repair.outages(at(35))[MAILER], repair.inferred) == (Range(3, 8), False)


def test_a_node_that_heals_has_recovered_at_its_own_time():
    dump = Incident().loses_gpu("vision-gpu-0", 0)
    repair = Log().read(dump, 2).read(dump.recovers("vision-gpu-0", 4, GPU), 7).only
    assert (repair.outcome, repair.restored) == ("recovered", between(4, 4))
    assert waits(repair) == [("toleration", between(0, 0), between(4, 4))]
    assert repair.outages(at(7)) == {TAGGER: Range(0, 0)}


def test_what_never_comes_back_ends_after_a_day_with_no_upper_bound():
    dump = Incident().loses_gpu("vision-gpu-1", 0)
    log = Log().read(dump, 15).read(dump.removes("vision-gpu-1"), 20).read(dump, 1400)
    assert log.only.ended_at is None
    repair = log.read(dump, 1500).only
    assert repair.outages(at(9999)) == {PHOTO_SEARCH: Range(1480, None)}
    assert repair.idle_minutes(at(9999)) == Range(1500, None)


def test_nodes_that_start_or_shut_down_are_no_repairs():
    dump = Incident().drains("web-1", 0).dies("web-1", 1).launches("web-20", 1).dies("web-20", 1)
    dump.marked("web-20", labels={"karpenter.sh/nodepool": "web"})
    assert Log().read(dump, 3).repairs == []


@pytest.mark.parametrize("left_out", [("Pod",), ("Node",), ("Node", "Pod")])
def test_a_partial_read_ends_nothing(left_out):
    dump = Incident().loses_gpu("vision-gpu-1", 0)
    log = Log().read(dump, 15)
    before = log.only
    assert log.read(dump.removes("vision-gpu-1").without(*left_out), 20).only == before


def test_a_node_that_is_left_out_while_its_pods_run_is_not_gone():
    dump = Incident().loses_gpu("vision-gpu-1", 0)
    log = Log().read(dump, 15)
    dump.items.remove(dump.find("Node", "vision-gpu-1"))
    assert dump.snapshot().workloads_known
    assert log.read(dump, 20).only.removed is None


def test_a_partial_read_opens_a_repair_with_unknown_effects():
    log = Log().read(Incident().loses_gpu("vision-gpu-1", 0).without("Pod"), 15)
    assert not log.only.affected_known
    assert "who was affected is unknown" in log.notices[0].body


def test_a_pool_that_is_gone_ends_its_repairs_as_unknown():
    dump = Incident().fails("builds-0", 0)
    repair = Log().read(dump, 5).read(dump.without_pool("builds"), 10).only
    assert (repair.outcome, repair.ended_at) == ("unknown", at(5))


def test_old_and_repeated_uploads_change_nothing():
    dump = Incident()
    steps = [
        dump.snapshot(),
        dump.loses_gpu("vision-gpu-1", 0).snapshot(),
        dump.removes("vision-gpu-1").snapshot(),
        dump.launches("vision-gpu-7", 50).moves_pods(None, "vision-gpu-7").snapshot(),
    ]
    log = Log()
    for number, step in enumerate(steps):
        log.read(step, 20 * number, is_upload=True)
        before = (list(log.repairs), list(log.notices))
        for later, old in enumerate(steps[: number + 1], 1):
            log.read(old, 20 * number + later, is_upload=True)
            assert (log.repairs, log.notices) == before
    assert log.read(steps[1], 30).only.ended_at == at(60)


def test_an_upload_from_before_the_node_was_launched_does_not_end_it():
    old = Incident().snapshot()
    log = Log().read(Incident().launches("web-20", 0).fails("web-20", 5), 10, is_upload=True)
    assert log.read(old, 15, is_upload=True).only.removed is None


def test_an_upload_that_lacks_the_newest_node_can_show_it_gone():
    dump = Incident().replaces("vision-gpu-1", "vision-gpu-7", 20).loses_gpu("vision-gpu-7", 100)
    log = Log().read(dump, 109, is_upload=True)
    log.read(dump.removes("vision-gpu-7"), 111, is_upload=True).read(dump, 289, is_upload=True)
    dump.launches("vision-gpu-8", 290).moves_pods(None, "vision-gpu-8")
    repair = log.read(dump, 291, is_upload=True).only
    assert repair.outages(at(291)) == {PHOTO_SEARCH: Range(178, 182)}


def test_time_alone_starts_a_wait_and_then_changes_nothing():
    snapshot = Incident().loses_gpu("vision-gpu-1", 0).snapshot()
    log = Log().read(snapshot, 2).read(snapshot, 7)
    assert log.notices == []
    waiting = log.read(snapshot, 12).only
    assert waits(waiting)[1:] == [("capacity", between(10, 12), None)]
    assert (log.read(snapshot, 17).read(snapshot, 5000).only, log.kinds) == (waiting, ["waits"])


@pytest.mark.parametrize(
    ("arrange", "cause", "command"),
    [
        (
            lambda it: it.vetoed("web-1"),
            "a veto",
            "annotate node/web-1 karpenter.sh/do-not-repair-",
        ),
        (
            lambda it: it.with_budgets("web", {"nodes": HOLD["unhealthy_budget"]}),
            "a hold",
            "delete node/web-1 --wait=false",
        ),
    ],
)
def test_a_notice_ends_with_the_command_that_frees_the_node(arrange, cause, command):
    [notice] = Log().read(arrange(Incident().fails("web-1", 0)), 35).notices
    assert notice.title == f"web-1 of web in eu waits for a person, because of {cause}"
    assert notice.body.endswith(f"Against eu, run: kubectl {command}")
    assert notice.teams == ["platform", "storefront"]


def test_a_freeze_and_repair_that_is_off_call_nobody():
    frozen = {"nodes": "0", "schedule": "0 20 * * *", "duration": "4h"}
    log = Log().read(Incident().with_budgets("web", frozen).fails("web-1", 0), 35)
    off = Log().read(Incident(nodeRepair=False).fails("web-1", 0), 35)
    assert [it.only.waits[-1].cause for it in (log, off)] == ["budget", "off"]
    assert log.notices == off.notices == []


def test_long_names_cost_a_notice_neither_its_figures_nor_its_command():
    name = "vision-gpu-" + "7" * 100
    dump = Incident().replaces("vision-gpu-1", name, -60).loses_gpu(name, 0)
    [notice] = Log().read(dump, 15).notices
    assert len(notice.body) <= 500
    assert "idle for at least 15 minutes" in notice.body
    assert notice.body.endswith(f"kubectl delete node/{name} --wait=false")


def test_a_name_that_is_not_a_nodes_gets_no_command():
    snapshot = Incident().loses_gpu("vision-gpu-1", 0).snapshot()
    names = {"vision-gpu-1": "a; reboot"}
    nodes = tuple(replace(it, name=names.get(it.name, it.name)) for it in snapshot.nodes)
    dump = Incident().with_budgets("vision-gpu", {"nodes": "0"})
    [notice] = Log().read(replace(dump.snapshot(), nodes=nodes), 15).notices
    assert "kubectl" not in notice.body


def test_a_flapping_node_is_told_of_once_until_it_stays_broken():
    dump, log = Incident(), Log()
    for start in range(0, 150, 30):
        log.read(dump.loses_gpu("vision-gpu-1", start), start + 15)
        log.read(dump.recovers("vision-gpu-1", start + 20, GPU), start + 25)
    assert (len(log.repairs), log.kinds) == (5, ["waits", "ended"])
    log.read(dump.loses_gpu("vision-gpu-1", 150), 165).read(dump, 220)
    assert log.kinds == ["waits", "ended"]
    assert log.read(dump, 225).kinds == ["waits", "ended", "waits"]


def test_a_zonal_failure_gives_each_team_one_notice_and_one_ending():
    dump, first = Incident(), ["web-0", "web-1", "web-2", "search-0", "search-1"]
    for node in first:
        dump.dies(node, 0)
    log = Log().read(dump, 31).read(dump.dies("web-3", 4), 36)
    assert sorted(it.teams for it in log.notices) == [["capacity"], ["platform"], ["storefront"]]
    assert all(len(it.body) <= 500 and it.body.endswith("--wait=false") for it in log.notices)
    for node in first:
        dump.recovers(node, 40, "Ready")
    assert [it.teams for it in log.read(dump, 41).notices[3:]] == [["capacity"]]
    log.read(dump.recovers("web-3", 45, "Ready"), 46)
    assert log.kinds == ["waits"] * 3 + ["ended"] * 3
    assert log.notices[-1].title == "6 broken nodes of search and web in eu no longer wait"


@pytest.mark.parametrize(("failed", "notices"), [(3, 1), (20, 2)])
def test_a_pool_that_falls_due_in_a_later_read_is_news_only_if_it_failed_apart(failed, notices):
    dump = Incident().vetoed("web-1").vetoed("builds-0").fails("web-1", 0)
    log = Log().read(dump, 31).read(dump.fails("builds-0", failed), 31 + failed)
    assert log.of("builds-0").waits_for_a_person
    assert sum("platform" in it.teams for it in log.notices) == notices


def test_a_parked_node_does_not_silence_one_that_fails_later():
    dump = Incident().vetoed("web-1").vetoed("web-2").fails("web-1", 0)
    assert Log().read(dump, 35).read(dump.fails("web-2", 300), 335).kinds == ["waits", "waits"]


def replaced_unseen(evicted):
    """web-20 joins at 31 and is initialized at 32. Its pods take two minutes to start."""
    dump = Incident().fails("web-1", 0)
    log = Log().read(dump, 5)
    dump.evicts("web-1", evicted).removes("web-1").launches("web-20", 31).initializes("web-20", 32)
    scheduled = max(32, evicted)
    return log.read(dump.starts_pods("web-20", scheduled, scheduled + 2), 120).only


@pytest.mark.parametrize(
    ("evicted", "outcome", "outage"),
    [
        (33, "replace-first", Range(2, 3)),
        (28, "terminate-first", Range(6, 29)),
        (31.5, "unknown", Range(0, 29)),
        (90, "unknown", Range(0, 87)),  # A later rollout has hidden the repair's own pods.
    ],
)
def test_the_times_on_new_pods_show_an_order_that_no_read_saw(evicted, outcome, outage):
    repair = replaced_unseen(evicted)
    assert (repair.outcome, repair.inferred) == (outcome, outcome != "unknown")
    assert repair.outages(at(120))[MAILER] == outage


def test_an_outage_ends_when_its_pod_is_ready_and_idle_time_when_the_node_is_initialized():
    dump = Incident(terminateFirstRepair=True).loses_gpu("vision-gpu-1", 0)
    log = Log().read(dump, 5).read(dump.evicts("vision-gpu-1", 10).removes("vision-gpu-1"), 15)
    log.read(dump, 600, is_upload=True)  # The same file, uploaded again.
    dump.launches("vision-gpu-7", 20).initializes("vision-gpu-7", 26)
    repair = log.read(dump.starts_pods("vision-gpu-7", 26, 38), 610).only
    assert repair.outages(at(610)) == {PHOTO_SEARCH: Range(23, 33)}
    assert repair.idle_minutes(at(610)) == Range(26, 26)


@pytest.mark.parametrize(
    ("nodes", "read_before", "longest"), [((27, 27), False, 7), ((27, 28), True, 6)]
)
def test_replicas_that_all_died_were_down_although_no_read_saw_it(nodes, read_before, longest):
    dump = Incident().launches("web-28", -900).launches("web-27", -900)
    dump.with_app("shop", "twins", "web", nodes=nodes)
    log = Log().read(dump, -5) if read_before else Log()
    for minutes, number in enumerate(sorted(set(nodes))):
        dump.dies(f"web-{number}", minutes).evicts(f"web-{number}", 5, stuck=True)
    repair = log.read(dump.starts_pods("web-0", 5, 7), 10).of("web-27")
    assert repair.outages(at(10))["shop/Deployment/twins"] == Range(0, longest)


def test_a_node_first_seen_drained_still_has_its_services():
    dump = Incident(terminateFirstRepair=True)
    log = Log().read(dump, -5)
    dump.loses_gpu("vision-gpu-1", 0).drains("vision-gpu-1", 10).evicts("vision-gpu-1", 10)
    repair = log.read(dump, 13).read(dump.removes("vision-gpu-1"), 18).only
    assert repair.outages(at(18)) == {PHOTO_SEARCH: Range(5, None)}
    assert repair.lacks_consent


def test_a_node_drained_before_its_replacement_came_did_not_go_second():
    dump = Incident(legacyNodeRepair=True).fails("web-1", 0)
    log = Log().read(dump, 5).read(dump.drains("web-1", 30).evicts("web-1", 30), 31)
    log.read(dump.launches("web-20", 32).starts_pods("web-20", 33, 34), 35)
    assert log.read(dump.removes("web-1"), 40).only.lacks_consent


def test_a_pod_that_was_pending_anyway_makes_no_terminate_first():
    dump = Incident().with_app("shop", "crowd", "web", nodes=(1, 2, 3)).fails("web-1", 0)
    dump.find("Pod", "crowd-2")["spec"]["nodeName"] = None
    log = Log().read(dump, 28).read(dump.moves_pods("web-1", "web-0").removes("web-1"), 33)
    assert (log.only.outcome, log.only.ended_at) == ("replace-first", at(33))


def test_a_node_has_been_broken_since_its_first_fault_and_is_dead_by_any():
    dump = Incident().fails("vision-gpu-1", 0).loses_gpu("vision-gpu-1", 50)
    repair = Log().read(dump.dies("vision-gpu-1", 100), 200).only
    assert repair.idle_minutes(at(200)) == Range(200, None)
    assert repair.outages(at(200)) == {PHOTO_SEARCH: Range(100, None)}


@pytest.mark.parametrize(
    ("arrange", "reads", "consent"),
    [
        (lambda it: it, (40, 45), "missing"),
        (lambda it: it.vetoed("search-1"), (40, 45), "missing"),  # It may have been lifted.
        (lambda it: it, (2, 7), "not-needed"),
        (lambda it: it, (2, 25), "unknown"),
        (lambda it: it.with_budgets("search", {"nodes": "0"}), (40, 45), "not-needed"),
        (lambda it: it.fails("search-0", 0).fails("search-2", 0), (40, 45), "unknown"),
    ],
)
def test_nobody_is_accused_of_a_removal_that_repair_could_not_have_made(arrange, reads, consent):
    dump = arrange(Incident(terminateFirstRepair=True).fails("search-1", 0))
    repair = Log().read(dump, reads[0]).read(dump.removes("search-1"), reads[1]).of("search-1")
    assert (repair.outcome, repair.consent) == ("terminate-first", consent)


def test_the_nodes_of_a_pool_that_is_being_deleted_were_not_terminated_first():
    dump = Incident(terminateFirstRepair=True).fails("search-1", 0)
    log = Log().read(dump, 25)
    dump.find("NodePool", "search")["metadata"]["deletionTimestamp"] = at(26).isoformat()
    repair = log.read(dump.removes("search-1"), 45).only
    assert (repair.outcome, repair.may_lack_consent) == ("unknown", False)


@pytest.mark.parametrize(
    "since",
    [
        lambda it: it.recovers("vision-gpu-1", 30, GPU),
        lambda it: it.replaces("vision-gpu-1", "vision-gpu-7", 30),
    ],
)
def test_an_old_upload_sends_nobody_to_delete_a_node_that_is_healthy_or_gone(since):
    dump = Incident().loses_gpu("vision-gpu-1", 0)
    old = dump.snapshot()
    log = Log().read(since(dump), 40).read(old, 50, is_upload=True)
    assert log.repairs == log.notices == []


@pytest.mark.parametrize(
    ("gate", "warning"),
    [
        (False, "That alone does not free it: the full pool comes next."),
        (True, "removes the node before a replacement exists. It takes photo-search down."),
    ],
)
def test_a_notice_says_what_follows_a_lifted_veto(gate, warning):
    dump = Incident(terminateFirstRepair=gate).vetoed("vision-gpu-1").loses_gpu("vision-gpu-1", 0)
    [notice] = Log().read(dump, 15).notices
    assert warning in notice.body


def test_a_notice_names_the_pods_that_would_hang_a_removal_by_hand():
    dump = Incident().with_app("vision", "trainer", "vision-gpu", nodes=(2,))
    keep = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
    dump.find("Deployment", "trainer")["spec"]["template"]["metadata"].update(keep)
    dump.find("Pod", "trainer-0")["metadata"].update(keep)
    [notice] = Log().read(dump.loses_gpu("vision-gpu-2", 0), 15).notices
    assert "The drain will hang until you delete its pods of trainer." in notice.body


def test_a_vetoed_dead_node_is_not_said_to_stay_if_consolidation_will_take_it():
    frozen = {"nodes": "0", "schedule": "0 20 * * *", "duration": "3h"}
    dump = Incident().with_budgets("web", frozen, {"nodes": "3"}).vetoed("web-1").dies("web-1", 0)
    [notice] = Log().read(dump.evicts("web-1", 5, stuck=True), 35).notices
    assert "consolidation may delete it from 23:00 UTC" in notice.body
    assert "stays broken" not in notice.body


@pytest.mark.parametrize(("recovers", "then"), [(True, "ended"), (False, "waits")])
def test_a_zone_that_returns_node_by_node_is_no_news_unless_one_stays_broken(recovers, then):
    dump = Incident().dies("search-0", 0).dies("search-1", 0).dies("search-2", 0)
    log = Log().read(dump, 31)
    log.read(dump.recovers("search-0", 40, "Ready").recovers("search-1", 40, "Ready"), 41)
    assert (log.of("search-2").waits_for_a_person.cause, log.kinds) == ("capacity", ["waits"])
    if recovers:
        dump.recovers("search-2", 43, "Ready")
    assert log.read(dump, 56).kinds == ["waits", then]


def test_an_owner_who_takes_over_midway_is_told_and_both_hear_of_the_end():
    dump = Incident().with_app("vision", "ranker", "vision-gpu", nodes=(2,), team="first")
    log = Log().read(dump.loses_gpu("vision-gpu-2", 0), 15)
    dump.find("Deployment", "ranker")["metadata"]["labels"]["team"] = "second"
    log.read(dump, 20).read(dump.recovers("vision-gpu-2", 22, GPU), 25)
    waits, new_owner, ended = log.notices
    assert ("first" in waits.teams, new_owner.teams) == (True, ["second"])
    assert {"first", "second"} <= set(ended.teams)
