import pickle

import pytest
import yaml

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import (
    NeedsManualStep,
    SetBudgets,
    SetGates,
    SetNodeLimit,
    SetReplicas,
    snippet_for,
)
from poolwarden.sources.checkout import Checkout, Layout
from poolwarden.sources.editing import writing
from tests.sources.support import EVERYWHERE, REPAIR, VOLUNTARY, manual_step, pool

SCOPE = SetBudgets("web", (PlannedBudget(Budget(nodes="5", reasons=VOLUNTARY), 0), REPAIR))
PLAIN = pool("""
    spec:
      template: {spec: {expireAfter: 1h}}

      disruption:
        budgets:
          - nodes: "5"  # most
""")


@pytest.mark.parametrize(
    ("spec", "line", "words"),
    [
        ("  x: &d {budgets: [{nodes: '5'}], a: $A}\n  disruption: *d\n", 7, "alias *d"),
        ("  disruption:\n    budgets: &b [{nodes: '5'}]\n  x: *b\n", 7, "anchor &b"),
        ("  disruption: &d\n    budgets: [{nodes: '5'}]\n  x: {<<: *d}\n", 6, "anchor &d"),
        ("  x: &s {disruption: {budgets: [{nodes: '5'}], a: 1.10}}\n  <<: *s\n", 5, "merged in"),
        ("  disruption:\n    budgets: []\n    budgets: [{nodes: '5'}]\n", 4, "appears twice"),
        ("  disruption:\n    budgets: ${BUDGETS}\n", 7, "placeholder"),
        ("  disruption: ${DISRUPTION}\n", 6, "placeholder"),
        ("  disruption:\n    budgets:\n    - nodes: ${MOST}\n", 8, "placeholder"),
        ("  disruption:\n    budgets:\n    - nodes: '5'\n    - ${MORE}\n", 9, "placeholder"),
        ("  disruption:\n    budgets: {nodes: '5'}\n", 7, "expected type"),
        ("  disruption:\n    budgets: []\n", 7, "fewer budgets"),
        ("  disruption:\n    budgets:\n    - &a {nodes: '5'}\n    - *a\n  x: *a\n", 8, "anchor &a"),
        ("  weight: 1\n", 5, "no budgets"),
        ("  disruption:\n    budgets:\n    - schedule: '@daily'\n", 8, "not the one"),
    ],
)
def test_an_unsafe_edit_names_its_place_and_cause(spec, line, words):
    step = manual_step({"pool.yaml": pool("spec:\n" + spec)}, SCOPE)
    assert (step.subject, step.file, step.line) == ("web", "pool.yaml", line)
    assert words in step.reason
    assert step.snippet == snippet_for(SCOPE)


@pytest.mark.parametrize(
    ("files", "file", "words"),
    [
        ({}, None, "Nothing that Poolwarden can read"),
        ({"a.yaml": PLAIN, "b.yaml": PLAIN}, "a.yaml", "a.yaml line 1 and b.yaml line 1"),
        ({"a.yaml": PLAIN + "  oops: [\n"}, "a.yaml", "cannot be read"),
        ({"a.yaml": PLAIN.replace("/v1", "/v1beta1")}, "a.yaml", "Migrate"),
        ({"a.yaml": PLAIN + "  weight: '{{ .Values.w }}'\n"}, "a.yaml", "Helm template"),
        ({"a.yaml": PLAIN + "sops: {mac: x}\n"}, "a.yaml", "SOPS"),
        ({"a.tf": f"yaml_body = <<-EOT\n{PLAIN}%{{ endif }}\nEOT\n"}, "a.tf", "not HCL"),
        (
            {"a.yaml": PLAIN, "a.tf": 'kind = "NodePool"\nname = "web"'},
            "a.tf",
            "does not lead to the NodePool",
        ),
        ({"c/Chart.yaml": "name: c", "c/templates/a.yaml": PLAIN}, "c/Chart.yaml", "helm"),
    ],
)
def test_a_pool_without_one_plain_definition_is_manual(files, file, words):
    step = manual_step(files, SCOPE)
    assert step.file == file
    assert words in step.reason


@pytest.mark.parametrize(
    "change",
    [SCOPE, SetGates({"nodeRepair": True}), SetReplicas("shop/Deployment/cart", 2, None)],
)
def test_a_path_that_is_not_configured_makes_its_changes_manual(change):
    assert "is configured" in manual_step({"pool.yaml": PLAIN}, change, Layout("", "", "")).reason


def test_a_file_that_is_not_utf8_is_never_rewritten():
    checkout = Checkout({"pool.yaml": b"# caf\xe9\n" + PLAIN.encode()}, EVERYWHERE)
    with pytest.raises(NeedsManualStep, match="UTF-8"):
        checkout.apply(SCOPE)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1h", "2h", "spec.template"),
        ("name: web", "name: api", "more than was asked"),
        ("[Unhealthy]", "[Empty]", "more than was asked"),
        ("  # most", "", "lost a comment"),
        ("\n\n", "\n", "lost a blank line"),
        ("[Unhealthy]", "[Unhealthy", "unreadable"),
    ],
)
def test_the_proof_catches_a_faulty_splice(monkeypatch, old, new, words):
    splice = writing.edit_document

    def faulty(document, edits):
        file = splice(document, edits)
        return file.with_text(file.text.replace(old, new))

    monkeypatch.setattr(writing, "edit_document", faulty)
    assert words in manual_step({"pool.yaml": PLAIN}, SCOPE).reason


def test_snippets_are_the_yaml_to_end_up_with():
    night = Budget(nodes="0", schedule="@daily", duration="8h")
    assert yaml.safe_load(snippet_for(SetBudgets("web", (PlannedBudget(night, 0), REPAIR)))) == {
        "spec": {
            "disruption": {
                "budgets": [
                    {"nodes": "0", "schedule": "@daily", "duration": "8h"},
                    {"nodes": "1", "reasons": ["Unhealthy"]},
                ]
            }
        }
    }
    assert snippet_for(SetNodeLimit("web", 7)) == "spec:\n  limits:\n    nodes: 7\n"
    assert "minReplicas: 2" in snippet_for(SetReplicas("shop/Deployment/cart", 2, "cart"))
    gates = {"legacyNodeRepair": False, "nodeRepair": True, "terminateFirstDrift": True}
    assert snippet_for(SetGates(gates)) == (
        "settings:\n  featureGates:\n    nodeRepair: true\n    terminateFirstDrift: true\n"
        "  legacyNodeRepair: false\n"
    )


def test_a_manual_step_survives_the_trip_to_another_process():
    step = manual_step({}, SCOPE)
    assert pickle.loads(pickle.dumps(NeedsManualStep(step))).step == step


@pytest.mark.parametrize("origins", [(1, 0), (0, 0), (None, 0), (-1,)])
def test_budgets_out_of_order_are_a_fault_of_the_caller(origins):
    with pytest.raises(ValueError, match="keep their order"):
        SetBudgets("web", tuple(PlannedBudget(Budget(), origin) for origin in origins))
