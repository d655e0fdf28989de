import pytest
from msgspec.structs import replace

from poolwarden.decisions.approvals import Approvals
from poolwarden.decisions.context import ClusterContext
from poolwarden.repairlog import notices
from poolwarden.repairlog.following import follow, is_out_of_order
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
        self.repairs, self.notices, self.whole_at = [], [], None

    def read(self, dump, minutes, *, is_upload=False):
        snapshot = dump.snapshot() if isinstance(dump, Incident) else dump
        context = ClusterContext(assess(snapshot))
        read = Read(context, Approvals(), at(minutes), self.whole_at, is_upload=is_upload)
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


def test_a_parked_node_does_not_silence_one_that_fails_later():
    dump = Incident().vetoed("web-1").vetoed("web-2").fails("web-1", 0)
    assert Log().read(dump, 35).read(dump.fails("web-2", 300), 335).kinds == ["waits", "waits"]
