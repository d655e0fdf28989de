"""Random budgets in random layouts. PyYAML writes the files and reads the results."""

import json
import re

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetBudgets
from tests.sources.support import VOLUNTARY, after
from tests.support.speed.examples import examples

nodes = st.sampled_from(["0", "1", "12", "10%", "100%"])
reasons = st.lists(st.sampled_from([*VOLUNTARY, "Unhealthy"]), min_size=1, unique=True)
windows = st.sampled_from(
    [{}, {"schedule": "0 8 * * 1-5", "duration": "10h"}, {"schedule": "@daily", "duration": "1h5m"}]
)


@st.composite
def entries(draw):
    entry = draw(st.fixed_dictionaries({"nodes": nodes}, optional={"reasons": reasons}))
    return dict(draw(st.permutations([*entry.items(), *draw(windows).items()])))


@st.composite
def plans(draw, written, *, only_adding):
    """Pairs of the wanted entry and its origin."""
    plan = []
    for index, entry in enumerate(written):
        if not only_adding and draw(st.integers(0, 3)) == 0:
            continue
        wanted = dict(entry)
        if "reasons" not in entry and draw(st.booleans()):
            wanted["reasons"] = draw(reasons)
        elif not only_adding and len(entry.get("reasons", [])) > 1:
            gone = draw(st.sampled_from([None, *entry["reasons"]]))
            wanted["reasons"] = [reason for reason in entry["reasons"] if reason != gone]
        if not only_adding and draw(st.booleans()):
            wanted["nodes"] = draw(nodes)
        plan.append((wanted, index))
    return plan + [(entry, None) for entry in draw(st.lists(entries(), max_size=2))]


def manifest(name, spec):
    head = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}}
    return head | {"spec": dict(spec)}


@st.composite
def yaml_texts(draw, documents):
    random = draw(st.randoms(use_true_random=True))
    flow_chance = draw(st.sampled_from([0, 0.2, 0.6]))
    quote = draw(st.sampled_from([None, "'", '"']))
    indents_lists = draw(st.booleans())

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data):
            return True

        def increase_indent(self, flow=False, indentless=False):
            return super().increase_indent(flow, indentless and not indents_lists)

        def represent_data(self, data):
            node = super().represent_data(data)
            if isinstance(node, yaml.CollectionNode):
                node.flow_style = random.random() < flow_chance
            elif isinstance(data, str) and (data[0].isdigit() or " " in data):
                node.style = quote
            return node

    options = {"indent": draw(st.sampled_from([2, 4])), "width": draw(st.sampled_from([30, 999]))}
    options["canonical"] = draw(st.integers(0, 9)) == 0
    text = yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, allow_unicode=True, **options)
    scalars = [t for t in yaml.scan(text) if isinstance(t, yaml.ScalarToken)]
    folded = {n for t in scalars for n in range(t.start_mark.line, t.end_mark.line)}
    lines = []
    for number, line in enumerate(text.splitlines()):
        comment = f"# é{number}, [x]"
        endings = ["", "", "", f"  {comment}", "\n", f"\n{' ' * random.randrange(12)}{comment}"]
        lines.append(line + ("" if number in folded else random.choice(endings)))
    return "\n".join(lines)


@st.composite
def cases(draw, *, only_adding):
    written = draw(st.none() | st.lists(entries(), max_size=4))
    plan = draw(plans(written or [], only_adding=only_adding))
    spec = {"template": {"spec": {"taints": [{"key": "größe"}]}}, "weight": 1}
    if written is not None:
        spec["disruption"] = {"consolidateAfter": "1m", "budgets": written}
    elif draw(st.booleans()):
        spec["disruption"] = {"consolidateAfter": "1m"}
    spec = dict(draw(st.permutations(list(spec.items()))))
    wanted = spec.get("disruption", {"consolidateAfter": "0s"}) | {"budgets": [e for e, _ in plan]}
    names = draw(st.sampled_from([["web"], ["api", "web"], ["web", "api"]]))
    before = [manifest(name, spec) for name in names]
    expected = [manifest(n, spec | {"disruption": wanted} if n == "web" else spec) for n in names]

    if len(names) == 1 and draw(st.booleans()):
        text = json.dumps(before[0], indent=draw(st.sampled_from([None, 1, 2, 4])))
    else:
        text = draw(yaml_texts(before))
    text = draw(st.sampled_from(["", "\ufeff"])) + text + draw(st.sampled_from(["", "\n"]))
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    planned = tuple(PlannedBudget(budget_for(entry), origin) for entry, origin in plan)
    return text, SetBudgets("web", planned), expected


def budget_for(entry):
    return Budget(**entry | {"reasons": tuple(entry.get("reasons", ())) or None})


def with_reasons_sorted(documents):
    def sort(mapping):
        return (
            mapping | {"reasons": sorted(mapping["reasons"])} if "reasons" in mapping else mapping
        )

    return json.loads(json.dumps(list(documents)), object_hook=sort)


@settings(max_examples=examples(300))
@given(cases(only_adding=False))
def test_any_plan_reads_back_right_and_keeps_the_comments_and_line_ends(case):
    text, change, expected = case
    result = after(text, change)
    assert with_reasons_sorted(yaml.safe_load_all(result)) == with_reasons_sorted(expected)
    assert re.findall(r"#[^\r\n]*", result) == re.findall(r"#[^\r\n]*", text)
    assert set(re.findall(r"\r?\n", result)) == set(re.findall(r"\r?\n", text))
    assert result.startswith("\ufeff") == text.startswith("\ufeff")
    if text.removeprefix("\ufeff").startswith(('{"', '{\n "', '{\r\n "')) and "#" not in text:
        assert json.loads(result.encode())["kind"] == "NodePool"


@settings(max_examples=examples(150))
@given(cases(only_adding=True))
def test_a_plan_that_only_adds_keeps_every_character_in_order(case):
    text, change, _ = case
    result = after(text, change)
    # An empty list is written anew, and closing brackets may move below a comment.
    remaining = iter(result)
    assert all(character in remaining for character in re.sub(r" *\[\]|[\]},]", "", text))
