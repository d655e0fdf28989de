"""The paths that large files take agree with the path that small files take."""

import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.generate import write_dump
from poolwarden.inventory.errors import InputError
from poolwarden.inventory.formats import json_reader, limits, yaml_reader
from poolwarden.inventory.reader import read_paths
from poolwarden.reports import check
from poolwarden.rules.cluster import assess
from tests.inventory.builders import (
    MORNING,
    as_json,
    cluster,
    content,
    controller,
    launched,
    listed,
    pod,
    pool,
    read,
    refusal,
    started,
    thing,
)
from tests.support.speed.examples import examples

# Text that looks like the structure that the fast paths search for.
DECOYS = ["},\n        {", '"},{"apiVersion":"v1"', "]}", "\\", "\n- a: b\n---\n", "items:", "é😀"]
SCALARS = [
    "yes", "No", "on", "y", "n", "~", "null", "Null", "true", "True", "0", "-0", "7", "010", "08",
    "0x1F", "0o7", "0b1", "1_0", "+1", "1.0", "1.", ".5", "1e3", "12e345", "1e", "inf", "nan",
    ".inf", "-.INF", ".NaN", "infinity", "1.2.3", "1:30", "2026-12-21", "9" * 20, "abc", "<<",
    "'yes'", '"010"', "!!str 5", "&a b", "a # c", "|-\n              5", "[on]", "${X}",
]  # fmt: skip

# A NUL in a label is refused on every path.
texts = st.sampled_from(DECOYS) | st.text(max_size=6).filter(lambda it: "\0" not in it)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["kind", "items", "spec", "template", "x"]), inner)
    ),
    max_leaves=6,
)
names = st.sampled_from("abc")
spans = st.integers(-9, 9000)
extras = st.one_of(
    st.builds(lambda n, text: pod(n, "Deployment/web", annotations={"x": text}), names, texts),
    st.builds(lambda n, team: controller("StatefulSet", n, labels={"team": team}), names, texts),
    st.builds(lambda n, spec: thing("x.io/v1", "Widget", n, spec=spec), names, anything),
    st.builds(lambda n, x: pod(n, "Widget/a", spec={"x": [{"a": x}, {"a": x}]}), names, anything),
    st.builds(lambda n, s: started(pod(n, "Deployment/web"), s, restarts=s % 2), names, spans),
    st.builds(launched, names, spans),
)
clusters = st.lists(extras, max_size=8).flatmap(lambda more: st.permutations(cluster() + more))
chunk_sizes = st.integers(16, 9000)


def outcome(text):
    try:
        return re.sub(r", line \d+", "", repr(content(read(text))))
    except InputError:
        return "refused"


def assert_paths_agree(text, chunk):
    expected = outcome(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "CHUNK_BYTES", chunk)
        patch.setattr(limits, "THOROUGH_BYTES", 16)
        assert outcome(text) == expected
    return expected


@settings(max_examples=examples(120))
@given(clusters, st.sampled_from([None, 0, 1, 4, "\t"]), st.booleans(), st.booleans(), chunk_sizes)
def test_json_in_any_layout(items, indent, escaped, crlf, chunk):
    text = json.dumps(listed(items), indent=indent, ensure_ascii=escaped)
    assert assert_paths_agree(text.replace("\n", "\r\n") if crlf else text, chunk) != "refused"


@settings(max_examples=examples(80))
@given(clusters, st.booleans(), st.sampled_from([None, False]), st.integers(20, 99), chunk_sizes)
def test_yaml_in_any_layout(items, as_list, flow, width, chunk):
    documents = [listed(items)] if as_list else items
    text = yaml.dump_all(documents, Dumper=yaml.CSafeDumper, default_flow_style=flow, width=width)
    assert assert_paths_agree(text, chunk) != "refused"


@pytest.mark.parametrize("scalar", SCALARS)
def test_unquoted_yaml_scalars(scalar):
    odd = controller("Deployment", "odd", spec={"replicas": "R"}, pods={"nodeSelector": {"K": "V"}})
    text = yaml.safe_dump(listed([cluster()[0], odd]))
    for old, new in (("R\n", f"{scalar}\n"), ("V\n", f"{scalar}\n"), ("K:", f"{scalar}:")):
        assert_paths_agree(text.replace(f" {old}", f" {new}"), 500)


@pytest.mark.parametrize(("suffix", "module", "function"), [
    ("json", json_reader, "full_value"),
    ("yaml", yaml_reader, "plain_value"),
])  # fmt: skip
def test_ordinary_objects_do_take_the_fast_path(tmp_path, monkeypatch, suffix, module, function):
    path = tmp_path / f"dump.{suffix}"
    write_dump(path, nodes=4, pods=40)
    expected = content(read(path.read_bytes()))
    assert expected["launches"]
    assert any("starts" in it for it in expected["workloads"])
    calls, thorough = [], getattr(module, function)
    monkeypatch.setattr(module, function, lambda *a, **k: calls.append(1) or thorough(*a, **k))
    monkeypatch.setattr(limits, "CHUNK_BYTES", 64 * 1024)
    monkeypatch.setattr(limits, "THOROUGH_BYTES", 64 * 1024)
    assert content(read(path.read_bytes())) == expected
    assert 2 <= len(calls) <= 5  # The pool, Karpenter and the List's own fields.


@pytest.mark.parametrize("careless", [False, True])
def test_check_reports_the_same_without_what_only_forecasts_need(tmp_path, careless):
    write_dump(path := tmp_path / "dump.json", nodes=20, pods=300, careless=careless)
    whole, light = (read_paths([str(path)], for_forecasts=it) for it in (True, False))
    assert whole.pod_sets
    assert not light.pod_sets
    assert check.build(assess(light), at=MORNING) == check.build(assess(whole), at=MORNING)


@pytest.mark.parametrize("chunk", [97, 700, 5000])
def test_lines_are_counted_through_batches(monkeypatch, chunk):
    monkeypatch.setattr(limits, "CHUNK_BYTES", chunk)
    monkeypatch.setattr(limits, "THOROUGH_BYTES", 16)
    text = as_json([*(pod(f"p{number}") for number in range(40)), pool()])
    before_pool = text[: text.index(b'"apiVersion": "karpenter.sh/v1"')]
    assert read(text).pools[0].source.line == before_pool.count(b"\n")
    damaged_line = text[: text.index(b'"p30"')].count(b"\n") + 1
    assert f"line {damaged_line}," in refusal(text.replace(b'"p30"', b"p30"))
