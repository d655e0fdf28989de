"""The five proofs over random budgets and layouts, judged by PyYAML and the budget calendar."""

import copy
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.decisions.budgets import caps, is_at_most, with_repair_budget
from poolwarden.inventory.model import Budget
from poolwarden.rollout import budget_steps
from poolwarden.rules.budgets import PlannedBudget, scaled, windows
from tests.rollout.exporting import EVERYTHING, OLD, Export, path_of
from tests.sources.yaml.test_properties import yaml_texts
from tests.support.dumps import Dump

START = datetime(2026, 12, 21, tzinfo=UTC)
SIZES = (0, 1, 7, 30)
NODES = st.sampled_from(["0", "0%", "1", "3", "10%", "35%", "100%"])
WINDOWS = st.sampled_from(
    [
        {},
        {},
        {"schedule": "0 8 * * mon-fri", "duration": "10h"},
        {"schedule": "@daily", "duration": "24h"},
        {"schedule": "30 22 25 * *", "duration": "1h30m"},
    ]
)
REASONS = st.lists(st.sampled_from([*OLD, "Unhealthy"]), min_size=1, unique=True)
ENTRIES = st.builds(
    dict.__or__, st.fixed_dictionaries({"nodes": NODES}, optional={"reasons": REASONS}), WINDOWS
)


def budgets_in(entries):
    return entries and tuple(
        Budget(**it | {"reasons": tuple(it.get("reasons", ())) or None}) for it in entries
    )


def calendar(entries, reason, size):
    end = START + timedelta(days=8)
    return windows(budgets_in(entries), reason, nodes=size, start=START, end=end)


def entries_of(manifest):
    return manifest["spec"].get("disruption", {}).get("budgets")


@st.composite
def repositories(draw):
    dump = Dump().without("Pod", "ReplicaSet", "EC2NodeClass")
    if (entries := draw(st.none() | st.lists(ENTRIES, max_size=4))) is None:
        del dump.spec("web")["disruption"]
    else:
        dump.with_budgets("web", *entries)
    names = draw(st.sampled_from([["web"], ["builds", "web"], ["web", "builds"]]))
    documents = [copy.deepcopy(dump.find("NodePool", name)) for name in names]
    if len(names) == 1 and draw(st.booleans()):
        text = json.dumps(documents[0], indent=draw(st.sampled_from([None, 2])))
    else:
        text = draw(yaml_texts(documents))
    return dump, text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def comments(text):
    return Counter(line.partition("#")[2].strip() for line in text.splitlines() if "#" in line)


@given(repositories(), NODES, st.sampled_from(["1.14.1", "1.15.1"]))
def test_the_five_proofs_hold(repository, nodes, version):
    dump, text = repository
    dump.with_karpenter(version)
    path, signed = path_of("pools"), {"web": {"unhealthy_budget": nodes}}
    export = Export(signed, dump, {path: text.encode()})
    assert export.manual("web") == []

    edited = export.files[path].decode()
    before, after = (list(yaml.safe_load_all(each)) for each in (text, edited))
    old, new = (next(it for it in x if it["metadata"]["name"] == "web") for x in (before, after))
    for size in SIZES:
        for reason in OLD:
            assert calendar(entries_of(new), reason, size) == calendar(
                entries_of(old), reason, size
            )
        repair = [window.allowed for window in calendar(entries_of(new), "Unhealthy", size)]
        if version == "1.15.1":
            assert repair == [scaled(nodes, size)]
        elif edited != text:
            assert None not in repair
            assert edited.count("Unhealthy") == text.count("Unhealthy")

    assert new["spec"]["template"] == old["spec"]["template"]
    if edited != text:
        old["spec"].setdefault("disruption", {"consolidateAfter": "0s"})["budgets"] = entries_of(
            new
        )
    assert after == before
    assert comments(edited) == comments(text)
    assert edited.count("\r\n") == (edited.count("\n") if "\r\n" in text else 0)

    assert Export(signed, dump, export.files).changed == []


@given(st.lists(ENTRIES, max_size=3), st.lists(ENTRIES, max_size=2))
def test_budgets_that_count_as_tighter_never_allow_more(actual, limit):
    assert is_at_most(caps(budgets_in(actual + limit)), caps(budgets_in(limit)))
    if not is_at_most(caps(budgets_in(actual)), caps(budgets_in(limit))):
        return
    for size in SIZES[1:]:
        assert calendar(actual + limit, "Unhealthy", size) == calendar(actual, "Unhealthy", size)


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (Budget(nodes="1", reasons=("Drifted",)), "changes drift"),
        (Budget(nodes="0", reasons=("Unhealthy",)), "not the signed one"),
    ],
)
def test_a_wrong_edit_fails_its_proof_and_withholds_the_gates(monkeypatch, extra, reason):
    def faulty(budgets, nodes):
        return (*with_repair_budget(budgets, nodes), PlannedBudget(extra, None))

    monkeypatch.setattr(budget_steps, "with_repair_budget", faulty)
    export = Export(EVERYTHING)
    assert reason in export.manual("builds")[0].reason
    assert path_of("builds") not in export.changed
    assert export.gates_on == set()
