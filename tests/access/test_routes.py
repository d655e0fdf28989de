"""Every route, as every role and as nobody."""

import pytest
from django.urls import URLResolver, get_resolver

from apps.accounts.scopes import Scope
from tests.access.callers import Callers
from tests.access.markup import is_html, weaknesses_of
from tests.access.scenario import METRICS_TOKEN
from tests.access.table import CALLS, EVERYONE, NOBODY, PAGES, PEOPLE, READERS, TABLE, Row

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@pytest.fixture(autouse=True)
def _metrics(settings):
    settings.METRICS_TOKEN = METRICS_TOKEN


def routes(patterns=None, prefix=""):
    for it in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(it, URLResolver):
            yield from routes(it.url_patterns, prefix + str(it.pattern))
        else:
            yield prefix + str(it.pattern)


def is_let_in(row, outcome):
    refusals = [it for it in outcome.recorded if it.endswith("refused")]
    did_something = bool(outcome.changed or outcome.recorded)
    to_sign_in = "?next=" in outcome.response.get("Location", "")
    as_listed = outcome.status == row.status and did_something == row.writes
    return as_listed and not refusals and not to_sign_in


def is_turned_away(row, outcome):
    """As a stranger: sent to sign in, or asked for a token."""
    if row in PAGES:
        told = outcome.response.get("Location", "").startswith("/accounts/login/?next=")
    else:
        told = outcome.status == 401
    return told and not outcome.changed and set(outcome.recorded) <= {"import.refused"}


def is_forbidden(row, outcome):
    """As somebody known, so an attempt to change something is in the history."""
    recorded = [it.rpartition(".")[2] for it in outcome.recorded]
    return outcome.status == 403 and not outcome.changed and recorded == ["refused"] * row.writes


def expected_of(row, caller):
    if caller in row.allowed:
        return is_let_in
    known = PEOPLE if row in PAGES else READERS if row in CALLS and row.scope else ()
    return is_forbidden if caller in known else is_turned_away


def test_every_route_answers_every_caller_as_the_table_says_and_under_the_strict_policy(scenario):
    listed, served = {row.route for row in TABLE}, set(routes())
    assert served - listed == set(), "These routes need a row in tests/access/table.py"
    assert listed - served == set(), "These rows have lost their routes"

    callers, wrong, page_statuses = Callers(scenario), [], set()
    for row in TABLE:
        for caller in sorted(EVERYONE):
            outcome, expected = callers.send(row, caller), expected_of(row, caller)
            if not expected(row, outcome):
                wrong.append(f"{row} as {caller}: not {expected.__name__}, but {outcome}")
            if caller in ("platform", "storefront", NOBODY) and is_html(outcome.response):
                page_statuses.add(outcome.status)
                wrong += [f"{row} as {caller}: {it}" for it in weaknesses_of(outcome.response)]
    assert page_statuses >= {200, 403, 404}

    # A plain view function takes any method, so only trying one shows whether it has a meaning.
    for row in {row.route: row for row in reversed(TABLE)}.values():
        taken = {it.method for it in TABLE if it.route == row.route}
        caller = "platform" if "platform" in row.allowed else min(row.allowed)
        for method in sorted({*METHODS} - taken):
            other = Row(method, row.route, row.allowed, at=row.at)
            outcome = callers.send(other, caller)
            as_a_read = row.method == "GET" and outcome.status == row.status
            if outcome.changed or outcome.recorded or not (outcome.status == 405 or as_a_read):
                wrong.append(f"{other} needs a row: {outcome}")
    assert not wrong, "\n".join(wrong)


def test_each_write_needs_its_own_scope_and_no_other(scenario):
    writes = [row for row in CALLS if row.writes and row.scope]
    tokens = {}
    for scope in {row.scope for row in writes}:
        holder = scenario.world.actors["storefront" if scope == Scope.SIGN else "platform"].user
        tokens[f"only {scope}"] = scenario.token_of(holder, [scope])
        tokens[f"all but {scope}"] = scenario.token_of(holder, {*Scope.values} - {scope})
    callers = Callers(scenario, **tokens)

    wrong = [
        f"{row} with {token}: {outcome}"
        for row in writes
        for token, expected in (
            (f"only {row.scope}", is_let_in),
            (f"all but {row.scope}", is_forbidden),
        )
        if not expected(row, outcome := callers.send(row, token))
    ]
    assert not wrong, "\n".join(wrong)
