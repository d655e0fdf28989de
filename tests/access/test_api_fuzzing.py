"""No request makes the API answer 5xx. No job is run, so no address in one is ever used."""

import dataclasses
import re

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode

from tests.access.callers import PARAMETER, Callers
from tests.access.scenario import LISTED_HOST, undone
from tests.access.table import API, API_CLUSTER, CALLS, PEOPLE, dump, several_dumps
from tests.support.speed.examples import examples, sampled

EXAMPLES = examples(10)
AWKWARD = ("a\x00", "\ud800", "a" * 5000, "²", "[", 2**63, -(10**400), 1e308, True, None, [], {})
AWKWARD_IN_ADDRESSES = ("%00", "%ED%A0%80", "9" * 30, "9" * 5000, "%C2%B2", "-1", "1e999", "NaN")
# Fields that the table's requests do without, which are read only if the rest is right.
OPTIONAL = {
    ("PATCH", API_CLUSTER): {
        "repository": {
            "url": f"https://{LISTED_HOST}/team/gitops.git",
            "branch": "main",
            "forge": "gitea",
            "api_url": "",
            "token": "a",
            "pools_path": "pools",
            "chart_values": ["values.yaml"],
        }
    },
    ("PUT", f"{API_CLUSTER}connection/"): {
        "kind": "token",
        "server": f"https://{LISTED_HOST}",
        "token": "a",
        "every_minutes": 5,
    },
    ("POST", f"{API_CLUSTER}pools/<str:pool>/decisions/"): {
        "facts": {"hourly_cost": 1, "relaunch_minutes": 1},
    },
}


@pytest.fixture
def callers(scenario, settings):
    settings.ALLOW_LOCAL_REPOSITORIES = False
    return Callers(scenario)


@pytest.fixture
def operations():
    schema = schemathesis.openapi.from_dict(SchemaGenerator().get_schema(public=True))
    schema.app = get_wsgi_application()
    # They would close the connection that holds the test's transaction.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield [it.ok() for it in schema.get_all_operations()]
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def row_of(operation):
    def shape(route):
        return re.sub(r"<.+?>|{.+?}", "*", route.lstrip("/"))

    wanted = (operation.method.upper(), shape(operation.path))
    return next(row for row in CALLS if (row.method, shape(row.route)) == wanted)


def caller_for(row):
    return min(row.allowed & PEOPLE - {"auditor"} or row.allowed)


def answers_to(operation, mode, callers):
    row, answers = row_of(operation), []
    names = callers.names_in(row)
    path = {
        it.name: names["pk" if it.name == "id" else it.name] for it in operation.path_parameters
    }
    headers = {"Authorization": f"Bearer {callers.tokens[caller_for(row)]}"}

    @seed(1)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
    @given(operation.as_strategy(mode, path_parameters=path, headers=headers))
    def send(case):
        case.path_parameters, case.headers = path, None
        with undone():
            answers.append((case.call(headers=headers).status_code, case))

    send()
    return answers


def test_schemathesis_finds_no_server_error(callers, operations):
    failed, never_reached = [], []
    for operation in operations:
        answers = answers_to(operation, GenerationMode.POSITIVE, callers)
        if operation.body or operation.query:
            answers += answers_to(operation, GenerationMode.NEGATIVE, callers)
        failed += [
            f"{operation.label} {it.query} {it.body!r}" for code, it in answers if code >= 500
        ]
        if {code for code, _ in answers} <= {401, 403, 404}:
            never_reached.append(operation.label)
    assert not failed, "\n".join(failed)
    assert never_reached == []
    assert len(operations) == len({(it.method, it.route) for it in CALLS if API in it.route})


def fields_of(operation):
    schema = operation.definition.raw["requestBody"]["content"]["application/json"]["schema"]
    name = schema["$ref"].rpartition("/")[2]
    return {*operation.schema.raw_schema["components"]["schemas"][name]["properties"]}


def spoilt(value):
    """Each copy of it that has an awkward value in one place."""
    yield from AWKWARD
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from (value | {name: it} for it in spoilt(inner))
    elif isinstance(value, list):
        yield from ([it] for it in spoilt(value[0]))


def test_one_awkward_value_in_a_good_request_is_no_server_error(callers, operations):
    """Generated requests seldom get past validation, and so seldom reach the database."""
    failed = []
    for operation in operations:
        if not operation.body or (row := row_of(operation)).body in (dump, several_dumps):
            continue
        good = callers.body_of(row) | OPTIONAL.get((row.method, row.route), {})
        assert callers.status_of(dataclasses.replace(row, body=good), caller_for(row)) < 300, row
        absent = fields_of(operation) - {*good}
        added = (good | {name: it} for name in sorted(absent) for it in AWKWARD)
        for body in sampled([*(it for it in spoilt(good) if isinstance(it, dict)), *added]):
            if callers.status_of(dataclasses.replace(row, body=body), caller_for(row)) >= 500:
                failed.append(f"{row.method} {row.route} {body!r:.300}")
    assert not failed, "\n".join(failed)


def test_nor_is_one_in_the_address(callers, operations):
    failed = []
    for operation in (it for it in operations if it.method == "get"):
        row = row_of(operation)
        for text in AWKWARD_IN_ADDRESSES:
            rows = [
                *(dataclasses.replace(row, at={it: text}) for it in PARAMETER.findall(row.route)),
                *(
                    dataclasses.replace(row, route=f"{row.route}?{it.name}={text}")
                    for it in operation.query
                ),
            ]
            failed += [
                f"{it.route:.100} {it.at!r:.50}"
                for it in sampled(rows, seed=text)
                if callers.status_of(it, "platform") >= 500
            ]
    assert not failed, "\n".join(failed)
