import json

import pytest

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetBudgets
from tests.sources.support import REPAIR, VOLUNTARY, after, pool

OLD = "reasons: [Underutilized, Empty, Drifted]"
NEW = 'nodes: "1", reasons: [Unhealthy]'


def disruption(text):
    return pool(f"spec:\n  disruption:{text}\n".replace("OLD", OLD).replace("NEW", NEW))


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ('[{nodes: "0"}]  # weeks', '[{nodes: "0", OLD}, {NEW}]  # weeks'),
        ('[{ nodes: "0" },]', '[{ nodes: "0", OLD }, { NEW },]'),
        ("[{}]", "[{OLD}, {NEW}]"),
        (
            '\n    - {nodes: "0"} # frozen',
            '\n    - {nodes: "0", OLD} # frozen\n    - {NEW}',
        ),
        (
            '[\n      # Frozen.\n      {nodes: "0"}  # for now\n    ]',
            '[\n      # Frozen.\n      {nodes: "0", OLD},  # for now\n      {NEW}\n    ]',
        ),
        (
            '[\n      {nodes: "0"},  # for now\n    ]',
            '[\n      {nodes: "0", OLD},  # for now\n      {NEW},\n    ]',
        ),
        (
            '[\n      {nodes: "0"}]  # for now',
            '[\n      {nodes: "0", OLD},  # for now\n      {NEW}]',
        ),
        (
            '[{nodes: "0"}  # for now\n    ]',
            '[{nodes: "0", OLD},  # for now\n              {NEW}\n    ]',
        ),
        (
            '[\n      {\n        nodes: "0", # none\n      },\n    ]',
            '[\n      {\n        nodes: "0", # none\n        OLD,\n      },\n'
            '      {\n        nodes: "1",\n        reasons: [Unhealthy],\n      },\n    ]',
        ),
    ],
)
def test_flow_budgets_are_extended_in_their_own_shape(before, expected):
    assert after(disruption(f"\n    budgets: {before}")) == disruption(f"\n    budgets: {expected}")


def test_budgets_are_created_inside_a_flow_mapping():
    assert after(disruption(" {consolidateAfter: 1m}")) == disruption(
        ' {consolidateAfter: 1m, budgets: [{nodes: "10%", OLD}, {NEW}]}'
    )


def test_a_key_with_no_value_in_a_flow_mapping_is_filled():
    assert after(disruption(" {budgets: , x: 1}"), SetBudgets("web", (REPAIR,))) == disruption(
        " {budgets: [{NEW}] , x: 1}"
    )


def document(spec):
    head = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "web"}}
    requirement = {"key": "région", "operator": "In", "values": ["a", "b"]}
    return head | {"spec": {"template": {"spec": {"requirements": [requirement]}}, **spec}}


FIVE = {"nodes": "5", "reasons": list(VOLUNTARY)}
ONE = {"nodes": "1", "reasons": ["Unhealthy"]}
JSON_STYLES = [{"indent": 2}, {"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}]


@pytest.mark.parametrize("path", ["pool.json", "pool.yaml"])
@pytest.mark.parametrize("style", JSON_STYLES, ids=str)
@pytest.mark.parametrize(
    ("before", "expected", "change"),
    [
        ({"budgets": [{"nodes": "5"}]}, {"budgets": [FIVE, ONE]}, None),
        ({"budgets": []}, {"budgets": [ONE]}, SetBudgets("web", (REPAIR,))),
        (None, {"consolidateAfter": "0s", "budgets": [FIVE | {"nodes": "10%"}, ONE]}, None),
        (
            {"budgets": [ONE, FIVE, ONE]},
            {"budgets": [FIVE]},
            SetBudgets("web", (PlannedBudget(Budget(nodes="5", reasons=VOLUNTARY), 1),)),
        ),
    ],
    ids=["extended", "empty", "created", "deleted"],
)
def test_json_comes_out_as_its_own_formatter_would_write_it(path, style, before, expected, change):
    def written(block):
        spec = {"disruption": block} if block else {}
        return json.dumps(document(spec), ensure_ascii=False, **style)

    assert after(written(before), change, path) == written(expected)
