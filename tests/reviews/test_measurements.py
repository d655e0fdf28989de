"""Signers see the cluster's own times, and hear when an outage that they accepted has grown."""

import html
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.notifications.models import Notice
from apps.reviews.mismatches import mismatches
from tests.inventory.builders import MORNING, launched, started
from tests.support.dumps import TERMINATE_FIRST, Dump
from tests.support.speed.copies import copied

API, ACCEPT = "guest/Deployment/api", {"protection": "accept-outage"}


def taking(start=None, *, launch=None, day=0):
    """One replica on the full pool search. Times are in minutes, and each day's pod is new."""
    dump, at = Dump().with_app("guest", "api", "search", team="elsewhere"), MORNING
    at += timedelta(days=day)
    if start:
        pod = dump.find("Pod", "api-0")
        pod |= started(pod, start * 60, at=at, running=start * 30)
    if launch:
        claim = launched(f"search-{day}", launch * 60, pool="search", at=at)
        claim["status"]["nodeName"] = "search-0"
        dump.items.append(claim)
    return dump


def page_of(world, path, by="outsider"):
    return html.unescape(world.browser(by).get(path).text)


def sign_on(world, decision, page, **more):
    sealed = re.search(r'name="shown" value="([^"]+)"', page)[1]
    form = {"digest": decision.digest, "verdict": "approve", "shown": sealed, **more}
    assert world.browser("outsider").post(decision.get_absolute_url(), form).status_code == 302


def told():
    return list(Notice.objects.filter(kind="outage-grew"))


@pytest.fixture
@copied
def world(bare_world):
    bare_world.upload(taking(4, launch=6))
    return bare_world


def test_the_review_page_gives_each_figure_and_its_source(world):
    world.upload(taking(9, day=1))
    page = page_of(world, world.propose("search", TERMINATE_FIRST).get_absolute_url())
    assert "A new pod of api serves after 4 to 9 minutes (measured from only 2 samples" in page
    assert "A new machine is ready after about 6 minutes (measured from only 1 sample" in page

    stated = world.propose("search", TERMINATE_FIRST, {"relaunch_minutes": 2})
    page = page_of(world, stated.get_absolute_url())
    assert "about 2 minutes (as stated). The cluster shows about 6 minutes, from 1 sample." in page


def test_a_form_sent_as_it_opens_states_no_time(world):
    path = f"/clusters/prod-eu/workloads/{API}/propose/"
    form = world.browser("outsider").get(path).context["form"]
    untouched = {field.name: field.value() or "" for field in form}
    world.browser("outsider").post(path, untouched | {"answer": "accept-outage"})
    assert world.cluster.decisions.get().facts == {}


def test_a_team_is_told_once_when_its_outage_has_doubled_and_nothing_goes_stale(world):
    decision = world.sign(world.propose(API, ACCEPT), "outsider")
    for day, start in enumerate((6, 9, 12), 1):
        world.upload(taking(start, day=day))
    assert told() == []

    for day, start in enumerate((40, 110), 4):
        world.upload(taking(start, day=day))
    [notice], [event] = told(), world.events("decision.outage-grew")
    assert (notice.teams, notice.path) == (["elsewhere"], decision.get_absolute_url())
    # The drain, the slot, the launch and the start: up to 10 + 5 + 6 + 4 minutes.
    assert "to 1 hour 1 minute. When it was accepted, that was 11 to 25 minutes." in notice.body
    assert event.decision == decision.pk
    now = world.reread(decision)
    assert (now.state, now.digest) == ("approved", decision.digest)
    assert list(mismatches([decision.pk])) == []


def test_small_steps_add_up_and_signing_again_accepts_the_new_figure(world):
    world.sign(world.propose("search", TERMINATE_FIRST), "outsider", accept_outages="all")
    for day, launch in enumerate((12, 30, 33), 1):
        world.upload(taking(launch=launch, day=day))
        assert len(told()) == (launch == 33)

    world.sign(world.propose(API, ACCEPT), "outsider")
    world.upload(taking(launch=45, day=4))
    assert len(told()) == 1
    world.upload(taking(100, day=5))
    assert len(told()) == 2


@pytest.mark.parametrize("answer", ["listed", "all"])
def test_a_signature_stands_for_the_page_even_if_a_read_came_in_between(world, answer):
    decision = world.propose("search", TERMINATE_FIRST)
    page = page_of(world, decision.get_absolute_url())
    world.upload(taking(60, day=1))
    sign_on(world, decision, page, accept_outages=answer, listed=API)
    assert "serves after about 4 minutes" in str(world.events("signoff.approved")[0].after["page"])

    world.upload(taking(60, day=1))
    [notice] = told()
    assert "api is down for 10 to 56 minutes" in page
    assert "When it was accepted, that was 10 to 56 minutes." in notice.body


def test_a_fault_of_today_hides_neither_the_usual_outage_nor_its_growth(world):
    def with_a_dead_node(dump):
        node = dump.find("Node", "search-0")
        node["status"]["conditions"][0]["status"] = "Unknown"
        node["metadata"]["annotations"] = {"karpenter.sh/do-not-repair": "true"}
        return dump

    world.upload(with_a_dead_node(taking()))
    decision = world.propose("search", TERMINATE_FIRST)
    page = page_of(world, decision.get_absolute_url())
    assert "api is down for 11 to 25 minutes" in page
    sign_on(world, decision, page)
    world.upload(with_a_dead_node(taking(40, day=1)))
    assert len(told()) == 1


def test_a_slot_that_is_free_today_does_not_hide_what_terminate_first_costs(world):
    def page_with(slots):
        facts = {"reservation_size": slots, "reservation_exclusive": True}
        decision = world.propose("vision-gpu", TERMINATE_FIRST, facts)
        return page_of(world, decision.get_absolute_url(), "storefront")

    full, roomy = page_with(3), page_with(4)
    outage = re.search(r"photo-search is down for [^.<]+", full)[0]
    assert outage in roomy
    assert "It has 1 free slot today" in roomy
    assert "free slot today" not in full


def test_a_team_that_chose_a_second_replica_has_accepted_nothing(world):
    world.sign(world.propose(API, {"protection": "add-replica"}), "outsider")
    world.sign(world.propose("search", TERMINATE_FIRST), "outsider")
    world.upload(taking(100, day=1))
    assert told() == []


def test_the_same_read_again_stores_nothing(world):
    world.sign(world.propose(API, ACCEPT), "outsider")
    world.upload(taking(5, launch=7, day=1))
    with CaptureQueriesContext(connection) as queries:
        assert world.upload(taking(5, launch=7, day=1)).result["changed"] is False
    writes = [it["sql"] for it in queries if it["sql"].startswith(("INSERT", "UPDATE"))]
    assert not [it for it in writes if "fleet_snapshot" in it or "reviews_signoff" in it]


def test_what_was_accepted_is_not_taken_from_the_repair_that_brought_the_new_times(world):
    world.sign(world.propose(API, ACCEPT), "outsider")
    mid_repair = taking()
    mid_repair.items.remove(mid_repair.find("Node", "search-0"))
    for pod in mid_repair.items:
        if pod["kind"] == "Pod" and pod["spec"].get("nodeName") == "search-0":
            pod["spec"]["nodeName"], pod["status"] = None, {"phase": "Pending"}
    world.upload(mid_repair)
    world.upload(taking(40, day=1))
    [notice] = told()
    assert "When it was accepted, that was 11 to 25 minutes." in notice.body
