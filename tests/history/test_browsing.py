import csv
import html
import io
import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.accounts.actors import OPERATOR, SYSTEM, Actor
from apps.accounts.services import save_user
from apps.audit import archives, filters, search, services
from apps.audit.models import Event
from apps.history.differences import Difference, differences
from apps.reviews.statements import statement_of
from poolwarden.record.keys import read_public_keys
from poolwarden.record.verification import verify
from tests.access.markup import Page
from tests.support import dumps


def fill(count):
    for number in range(count):
        services.record("test.noted", f"Note {number}.", actor=SYSTEM, about=services.About("bulk"))


def both(world, **query):
    """The events that the API lists, which must be those on the page."""
    events = world.api("auditor").read("audit/", **query)["results"]
    entries = world.browser("auditor").get("/history/", query).context["entries"]
    assert [it.event.sequence for it in entries] == [it["id"] for it in events]
    return events


def test_a_workloads_timeline_has_the_pool_decisions_that_name_it(world):
    own = world.approve(dumps.PHOTO_SEARCH, {"protection": "accept-outage"})
    naming = world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    world.approve("search", dumps.TERMINATE_FIRST)
    events = both(world, cluster="prod-eu", workload=dumps.PHOTO_SEARCH)
    assert {it["decision"] for it in events} == {own.pk, naming.pk}
    assert len([it for it in events if it["action"] == "signoff.approved"]) == 3
    assert both(world, workload=dumps.PHOTO_SEARCH[:-1]) == []
    assert {it["decision"] for it in both(world, pool="vision-gpu")} >= {naming.pk}


def test_a_persons_timeline_has_what_was_done_to_their_account(world):
    world.api("capacity")
    save_user(actor=OPERATOR, username="capacity", teams=["capacity", "storefront"])
    world.propose("search", dumps.WAIT, by="capacity")
    actions = [it["action"] for it in both(world, person="capacity")]
    assert actions == ["decision.proposed", "user.changed", "token.created", "user.created"]
    assert [it["action"] for it in both(world, actor="capacity")] == ["decision.proposed"]
    page = world.browser("auditor").get("/history/", {"person": "capacity"})
    assert "<ins>storefront</ins>" in page.text


def test_an_entry_links_to_each_timeline_but_the_one_that_is_open(bare_world):
    odd = "a&b=<i>\"' c"
    about = services.About("prod-eu", pool=odd, workload=f"shop/Deployment/{odd}")
    services.record("test.noted", "Noted.", actor=Actor(odd, "member", "api"), about=about)

    def byline(**query):
        page = bare_world.browser("auditor").get("/history/", query | {"q": "noted"})
        found = Page(re.search(r'<div class="who">(.*?)</div>', page.text, re.DOTALL)[1])
        links = [urlsplit(it["href"]) for tag, it in found.elements if tag != "span"]
        assert {it.path for it in links} == {"/history/"}
        return " ".join(found.text.split()), [dict(parse_qsl(it.query)) for it in links]

    cluster = {"cluster": "prod-eu"}
    person, workload = {"person": odd}, cluster | {"workload": about.workload}
    assert byline() == (
        f"{odd} as member, by API · prod-eu · {odd} · {odd}",
        [person, cluster, cluster | {"pool": odd}, workload],
    )
    assert byline(**cluster, pool=odd)[1] == [person, workload]


def test_a_search_reads_only_what_the_other_filters_leave(db):
    asked = {"q": "freeze", "cluster": "prod-eu", "until": "2026-01-01"}
    with CaptureQueriesContext(connection) as queries:
        list(filters.EventFilter(asked, Event.objects.all()).qs)
    signed, own = [it["sql"] for it in queries if "freeze" in it["sql"]]
    assert all(("prod-eu" in signed, "prod-eu" in own, "2026-01-01" in own))


def test_search_takes_every_word_or_a_digest(world):
    decision = world.approve("web", dumps.ONE, rationale="Agreed at the <b>Monday</b> review, 100%")
    assert [it["action"] for it in both(world, q="monday AGREED")] == ["decision.proposed"]
    assert both(world, q="monday tuesday") == both(world, q="1_0%") == []
    assert "signoff.approved" in [it["action"] for it in both(world, q=decision.digest)]
    assert "<b>" not in world.browser("auditor").get("/history/").text


@pytest.mark.parametrize("few", [2, 1000])
def test_search_finds_all_of_a_common_word_and_none_across_two_fields(world, monkeypatch, few):
    monkeypatch.setattr(search, "FEW_MATCHES", few)
    fill(5)
    found = [it["summary"] for it in both(world, q="note ULK")]
    assert found == [f"Note {number}." for number in (4, 3, 2, 1, 0)]
    assert len(both(world, q="note", cluster="bulk", until="2999-01-01")) == 5
    assert both(world, q="note", cluster="prod-eu") == both(world, q="(poolwarden)bulk") == []


@pytest.mark.parametrize("few", [0, 1000])
def test_search_finds_a_proposal_and_its_signatures_by_term_or_wording(world, monkeypatch, few):
    monkeypatch.setattr(search, "FEW_MATCHES", few)
    consent = world.approve("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    hold = world.approve("search", dumps.HOLD)
    world.approve("web", dumps.ONE)

    def found(words, **filters):
        return [(it["decision"], it["action"]) for it in both(world, q=words, **filters)]

    def all_of(decision):
        return [*[(decision.pk, "signoff.approved")] * 2, (decision.pk, "decision.proposed")]

    for words in ("Terminate-First", "terminateFirstRepair", "only this cluster can use"):
        assert found(words) == all_of(consent), words
    assert found("never repair automatically") == all_of(hold)
    assert found("only this cluster can use", action="decision") == all_of(consent)[2:]
    assert found("terminate-first", actor="capacity") == all_of(consent)[:1]
    assert found("terminate-first", cluster="other") == found("terminateFirstDrift") == []


def test_the_products_terms_stand_beside_the_plain_words(world):
    world.approve("search", dumps.TERMINATE_FIRST)
    pages = ["/history/?action=signoff", "/clusters/prod-eu/as-of/", "/clusters/prod-eu/evidence/"]
    pages += [
        world.events(it)[0].get_absolute_url() for it in ("decision.proposed", "signoff.approved")
    ]
    for page in pages:
        assert "terminate-first (terminateFirstRepair)" in world.browser("auditor").get(page).text


def test_a_signatures_page_has_its_digest_and_the_wording_on_screen(world):
    decision = world.approve("search", dumps.TERMINATE_FIRST)
    event = world.events("signoff.approved")[0]
    page = html.unescape(world.browser("auditor").get(event.get_absolute_url()).text)
    assert decision.digest in page
    assert all(line in page for line in statement_of(decision).choices)
    found = world.api("auditor").read(f"audit/{event.sequence}/")
    assert {"field": "digest", "before": None, "after": decision.digest} in found["differences"]


def test_a_difference_shows_only_what_left_and_what_joined():
    old = [{"role": "service", "team": "shop", "owns": ["a", "b"]}]
    new = [{"role": "service", "team": "ads"}, old[0] | {"owns": ["b", "c"]}]
    assert differences({"signers": old, "held": False}, {"signers": new, "held": True})[:2] == [
        Difference("signers › shop (service) › owns", "a", "c"),
        Difference("held", "no", "yes"),
    ]


def test_paging_shows_each_event_once_and_the_oldest_page_costs_what_the_newest_does(bare_world):
    fill(120)
    browser, query, seen, costs = bare_world.browser("auditor"), {"cluster": "bulk"}, [], []
    while query.get("before", True):
        with CaptureQueriesContext(connection) as queries:
            page = browser.get("/history/", query).context
        assert not any("OFFSET" in it["sql"] or "COUNT(" in it["sql"] for it in queries)
        costs.append(len(queries))
        seen.append([it.event.summary for it in page["entries"]])
        query["before"] = page["older"]
    assert [it for rows in seen for it in rows] == [f"Note {n}." for n in reversed(range(120))]
    assert costs == [costs[0]] * 3
    back = browser.get("/history/", {"cluster": "bulk", "after": page["newer"]}).context
    assert [it.event.summary for it in back["entries"]] == seen[1]


@pytest.mark.parametrize("root", ["/history", "/api/v1/audit"])
def test_downloads_follow_the_filter_and_read_a_batch_at_a_time(bare_world, monkeypatch, root):
    monkeypatch.setattr(archives, "BATCH", 7)
    monkeypatch.setattr("apps.audit.downloads.CHUNK_BYTES", 1)
    fill(30)
    browser = bare_world.browser("auditor")
    response = browser.get(f"{root}/events.jsonl?cluster=bulk", headers={"Accept": "text/plain"})
    with CaptureQueriesContext(connection) as queries:
        first = next(response.streaming_content)
    assert [it["sql"].rpartition("LIMIT ")[2] for it in queries] == ["1", "7"]
    fill(1)  # A download ends where the history did when it began.
    lines = (first + response.getvalue()).splitlines()
    assert [json.loads(line)["summary"] for line in lines] == [f"Note {n}." for n in range(30)]

    keys = read_public_keys(browser.get(f"{root}/keys.pem").content)
    whole = browser.get(f"{root}/events.jsonl").getvalue().splitlines()
    outcome = verify(whole, keys=keys, ends_signed=True)
    assert (outcome.fault, outcome.head) == (None, services.head())


def test_users_text_stays_text_in_a_spreadsheet(bare_world):
    typed = {
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-1": "'-1",
        "@SUM(A1)": "'@SUM(A1)",
        " \t=1": " \t'=1",
        "a;=1\n=2": "a;'=1\n'=2",
        'Grüße, "a-b"': 'Grüße, "a-b"',
    }
    for text in typed:
        services.record("test.typed", "Typed.", actor=SYSTEM, reason=text)
    content = bare_world.browser("auditor").get("/history/events.csv?action=test").getvalue()
    rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert [row["reason"] for row in rows] == list(typed.values())


@pytest.mark.parametrize(
    "query", ["since=soon", "until=9999-12-31", "since=0001-01-01T00:00%2B14:00", "q=%00"]
)
def test_a_filter_that_cannot_be_read_is_refused_everywhere(bare_world, query):
    browser = bare_world.browser("auditor")
    for path in ("history/", "history/events.csv", "api/v1/audit/", "api/v1/audit/events.jsonl"):
        assert browser.get(f"/{path}?{query}").status_code == 400


def test_every_page_needs_a_sign_in_and_opens_for_an_auditor(world, all_approved):
    pages = ["history/", "history/verify/", "history/keys.pem", "history/events.csv"]
    pages += ["clusters/prod-eu/as-of/", "clusters/prod-eu/evidence/"]
    pages += [f"history/{n}/" for n in dict(Event.objects.values_list("action", "pk")).values()]
    api = ["audit/1/", "audit/keys.pem", "audit/events.csv", "audit/checkpoints/"]
    api += ["clusters/prod-eu/as-of/", "clusters/prod-eu/evidence/"]
    browser = world.browser("auditor")
    for path in [*pages, *(f"api/v1/{it}" for it in api)]:
        assert Client().get(f"/{path}").status_code in (302, 401)
        assert browser.get(f"/{path}").status_code == 200
    for path in (f"history/{10**30}/", "api/v1/audit/0/", "clusters/none/evidence/"):
        assert browser.get(f"/{path}").status_code == 404
