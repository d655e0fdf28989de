"""What keeps another site, or text on a page, from acting as the person who is signed in."""

from pathlib import Path

import pytest
from django.apps import apps
from django.test import Client

from apps.dashboard.views import fleet
from tests.access.callers import Callers
from tests.access.markup import Page, is_html, weaknesses_of
from tests.access.table import PEOPLE, TABLE


def test_a_session_changes_nothing_without_its_csrf_token(scenario):
    callers, wrong = Callers(scenario), []
    forgeries = {
        "no token": {"csrf": None},
        "another token": {"csrf": "d" * 32},
        "another site": {"Origin": "https://elsewhere.test"},
    }
    for row in TABLE:
        if row.method == "GET" or not row.allowed & PEOPLE:
            continue
        person = min(row.allowed & PEOPLE)
        if (genuine := callers.send(row, person, session=True)).status != row.status:
            wrong.append(f"{row} with its token: {genuine}")
        for name, forgery in forgeries.items():
            outcome = callers.send(row, person, session=True, **forgery)
            if (outcome.status, outcome.changed, outcome.recorded) != (403, set(), []):
                wrong.append(f"{row} with {name}: {outcome}")
    assert not wrong, "\n".join(wrong)


def test_a_page_that_no_view_made_has_the_strict_policy_and_no_inline_code(bare_world, monkeypatch):
    browser = bare_world.browser("platform")
    browser.raise_request_exception = False
    monkeypatch.setattr(fleet, "render", lambda *args, **options: 1 / 0)
    guesses = [
        Client().post("/accounts/login/", {"username": "a", "password": "b"}) for _ in range(5)
    ]
    pages = {
        400: browser.get("/", headers={"Host": "elsewhere.test"}),
        403: Client(enforce_csrf_checks=True).post("/accounts/login/"),
        404: browser.get("/nowhere/"),
        429: guesses[-1],
        500: browser.get("/clusters/"),
    }
    for status, page in pages.items():
        assert (page.status_code, is_html(page), weaknesses_of(page)) == (status, True, [])


def test_no_template_holds_inline_code_in_a_branch_that_no_test_reaches(settings):
    templates = list(Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html"))
    assert templates
    for template in templates:
        source = template.read_text().replace('src="{', 'src="/{')
        assert Page(source).inline_code == [], template


@pytest.mark.parametrize("path", ["/admin/", "/admin/login/", "/accounts/signup/"])
def test_there_is_no_admin_and_no_signing_up(bare_world, path):
    assert not apps.is_installed("django.contrib.admin")
    assert bare_world.browser("platform").get(path).status_code == 404
