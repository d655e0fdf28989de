"""A page makes the same number of queries however much there is to show."""

import re
from collections import defaultdict

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, resolve

from apps.accounts.models import User
from apps.fleet import selectors
from apps.fleet.models import Cluster
from benchmarks.scale import repairs
from benchmarks.scale.clusters import WAVES, Size
from benchmarks.scale.company import Company, finish_waiting_jobs
from benchmarks.scale.places import places_in
from tests.scale.pages import PAGES

SIZES = {
    "small": Size(clusters=2, events=0, pools=7, workloads_per_pool=2, repairs=200),
    "larger": Size(clusters=3, events=0, pools=12, workloads_per_pool=6, repairs=400),
}


def build(size, folder):
    company = Company(size, folder)
    company.hire()
    for step in (company.found, company.bring_up_to_date):
        for numbers in size.repositories:
            step(numbers)
    for wave in WAVES:
        company.export_wave(wave)
    repairs.fill(size)
    finish_waiting_jobs()
    # Autovacuum cannot see this transaction's rows, and PostgreSQL would plan for empty tables.
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    return places_in(Cluster.objects.first())


def queries_of(page, places):
    address, person = page.address.format_map(places), places[page.viewer]
    client = Client()
    client.force_login(User.objects.get(username=person), "apps.accounts.authentication.Accounts")
    selectors.cached_views.clear()
    with CaptureQueriesContext(connection) as made:
        response = client.get(address)
        body = response.getvalue()
    assert response.status_code == 200, address
    assert page.shows.encode() in body, address
    return len(made)


@pytest.mark.parametrize("size", SIZES)
def test_each_page_makes_its_pinned_number_of_queries(db, tmp_path, size):
    places = build(SIZES[size], tmp_path)
    found = {it: queries_of(it, places) for it in PAGES}
    pinned = {it: it.queries + it.per_cluster * SIZES[size].clusters for it in PAGES}
    assert {page.label: made for page, made in found.items() if made != pinned[page]} == {}


def test_every_route_that_shows_something_is_pinned(world):
    def routes(patterns, prefix=""):
        for it in patterns:
            route = prefix + str(it.pattern)
            yield from routes(it.url_patterns, route) if hasattr(it, "url_patterns") else [route]

    places = defaultdict(lambda: 1, workload="shop/Deployment/cart")
    pinned = {resolve(it.address.format_map(places).split("?")[0]).route for it in PAGES}
    browser, shown = world.browser("platform"), set()
    for route in set(routes(get_resolver().url_patterns)) - pinned:
        # No row has this key, so the answer does not depend on the tests that ran before.
        address = re.sub(r"<.*?>", "0", route.replace("<str:cluster>", "prod-eu"))
        if browser.get(f"/{address}").status_code not in (302, 401, 405):
            shown.add(route)
    assert shown == {"healthz", "readyz", "metrics", "accounts/sso/", "accounts/sso/callback/"}
