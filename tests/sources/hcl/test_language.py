"""Each known result here is also what `tofu console` 1.11 gives."""

import pytest

from poolwarden.sources.changes import Unsafe
from poolwarden.sources.files import SourceFile
from poolwarden.sources.hcl.language.expressions import evaluate
from poolwarden.sources.hcl.language.scope import Run, Scope, TooMuchWork
from poolwarden.sources.hcl.language.syntax import read_hcl

KNOWN = [
    ("1 + 2 * 3 - -4", 11),
    ("7 / 2", 3.5),
    ("-7 % 3", -1),
    ('"2" + 1', 3),
    ("!{ a = true }.a || 1 < 2 && 2 <= 1", False),
    ("true ? 1 : false ? 2 : 3", 1),
    ('1 == "1"', False),
    ('true ? 1 : "10%"', "1"),
    ("[{ a = 1 }, { a = 2 }][*].a", [1, 2]),
    ("[{ a = 1 }, { a = 2 }].*.a[1]", 2),
    ("[[1, 2]].0[1]", 2),
    ('[for k, v in { b = 1, a = 2 } : "${k}${v}" if v > 0]', ["a2", "b1"]),
    ('{ for v in ["ab", "ac"] : substr(v, 0, 1) => v... }', {"a": ["ab", "ac"]}),
    ('[for v in toset(["b", "a", "b"]) : v]', ["a", "b"]),
    ('{ ("a") = 1, "b-${1}" : 2 }', {"a": 1, "b-1": 2}),
    ("merge([{ a = 1 }, null, { a = 2, b = 3 }]...)", {"a": 2, "b": 3}),
    ("flatten(concat([[1]], [], [[2, [3]]]))", [1, 2, 3]),
    ('try({}.a, [][0], lookup({ a = 1 }, "b", 4))', 4),
    ("try({ a = {}.b }, 5)", 5),
    ("[can({}.a), can({ a = null }.a)]", [False, True]),
    ('coalesce(null, "", "a")', "a"),
    ('compact(distinct(["a", "", "a"]))', ["a"]),
    ('format("%s-%d%%", "a", 5)', "a-5%"),
    ('format("%03d", 5)', "005"),
    ('join("-", split(",", replace("a.b,c", ".", ",")))', "a-b-c"),
    ("zipmap(keys({ b = 1, a = 2 }), values({ b = 1, a = 2 }))", {"a": 2, "b": 1}),
    (r'"caf\u00e9 é \"$${a}\" %%{b}\n"', 'café é "${a}" %{b}\n'),
    ('"${[1]}"', [1]),
    ('"a ${~ "}" ~} b%{ if false }c%{ else }d%{ endif }"', "a}bd"),
    ('indent(2, "a\\nb\\n")', "a\n  b\n  "),
    ('jsonencode({ b = [1, null], a = "x" })', '{"a":"x","b":[1,null]}'),
    (
        'yamlencode({ b = [{ d = [], c = "1" }, [1]], a = { e = true } })',
        '"a":\n  "e": true\n"b":\n- "c": "1"\n  "d": []\n- - 1\n',
    ),
    ('yamldecode("a: [1, \\"2\\"]")', {"a": [1, "2"]}),
    ("<<-E\n    a:\n\n      b: ${1}\n    E\n", "a:\n\n  b: 1\n"),
    ("<<E\n  a\n%{ for x in [1, 2] ~}\n  - ${x}\n%{ endfor ~}\nE\n", "  a\n  - 1\n  - 2\n"),
    ("<<-E\n  a\n  %{ if true }\n  b\n  %{ endif }\n  c\n  E\n", "a\n\nb\n\nc\n"),
    ("<<-E\n  a\n  %{ if true ~}\n  b\n  %{ endif ~}\n  c\n  E\n", "a\n  b\n  c\n"),
    ("<<-E\n  a\n  %{~ if true ~}\n  b\n  %{~ endif ~}\n  c\n  E\n", "  a\n  b\n  c\n"),
    ("<<E\na\n%{~ if true }\nb\n%{~ endif }\nE\n", "a\nb\n"),
]


def value_of(code):
    file = SourceFile("main.tf", f"x = {code}\n".encode())
    return evaluate(read_hcl(file).body.get("x"), Scope(Run({}, "."), file))


@pytest.mark.parametrize(("code", "expected"), KNOWN)
def test_an_expression_has_the_value_that_terraform_gives_it(code, expected):
    assert value_of(code).plain() == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('{ a = var.a, b = "n-${var.b}", c = 1 }', {"a": "${var.a}", "b": "n-${var.b}", "c": 1}),
        ("yamldecode(yamlencode({ a = var.a, b = 1 }))", {"a": "${var.a}", "b": 1}),
        ("merge(var.a, { b = 1 }).b", 1),
        ("merge({ a = 1, b = 2 }, var.c ? { a = 3 } : {}).b", 2),
        ("(var.c ? { a = 1, b = 2 } : { a = 1, b = 3 }).a", 1),
        ("concat([1], var.a)[0]", 1),
        ("false && var.a", False),
        ('"a-${var.a}" != ""', True),
    ],
)
def test_an_unknown_spoils_nothing_beside_it(code, expected):
    assert value_of(code).plain() == expected


@pytest.mark.parametrize(
    "code",
    [
        "merge({ b = 1 }, var.a).b",
        "merge({ a = 1 }, var.c ? { a = 3 } : {}).a",
        "merge({ a = 1 }, { (var.k) = 2 }).a",
        "{ a = 1, (var.k) = 2 }.a",
        'lookup(merge(var.a, { b = 1 }), "c", 2)',
        "length(concat([1], var.a))",
        "concat(var.a, [1])[1]",
        "length([for x in [1] : x if var.a])",
        "length(compact([var.a]))",
        "length(distinct([var.a, var.b]))",
        "can(keys([for x in [1] : x if var.a][0]))",
        "try(var.a.b, 1)",
        "try(regex(1), 1)",
        'try(file("not-here.yaml"), "")',
        "contains([var.a], 1)",
        "var.a == null",
        'trimspace(" ${var.a}") == ""',
    ],
)
def test_what_an_unknown_could_change_is_unknown(code):
    assert value_of(code).is_unknown


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "a: 1\n%{ if var.x ~}\nb:\n  c: 2\n%{ endif ~}\nd: 3\n",
            {"a": 1, "b": "${var.x}", "d": 3},
        ),
        (
            "a:\n- 1\n%{ for x in var.x ~}\n- b: ${x}\n  c: 2\n%{ endfor ~}\n",
            {"a": [1, "${var.x}"]},
        ),
        ("a: %{ if var.x }1%{ else }2%{ endif }\nb: 3\n", {"a": "${var.x}", "b": 3}),
        ("a:\n  b: 1\n  ${var.x}\nc: 2\n", {"a": {"b": 1, "${var.x}": "${var.x}"}, "c": 2}),
        ("a:\n  - 1\n  ${var.x}\nc: 2\n", {"a": [1, "${var.x}"], "c": 2}),
        ("a:\n${indent(2, var.x)}\nc: 2\n", {"a": "${var.x}", "c": 2}),
        ("a: [${var.x}, 1]\n", {"a": ["${var.x}", 1]}),
    ],
)
def test_an_unknown_part_of_a_template_hides_only_what_it_would_write(body, expected):
    assert value_of(f"yamldecode(<<E\n{body}E\n)").plain() == expected


@pytest.mark.parametrize(
    ("code", "line"),
    [("[\n1 +\n]", 2), ("<<E\na\n%{ endif }\nE\n", 3), ("[" * 5000 + "]" * 5000, None)],
)
def test_what_cannot_be_parsed_is_refused_with_its_line(code, line):
    with pytest.raises(Unsafe) as raised:
        value_of(code)
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a\xa0= 1\n", "non-breaking"), ("a = 1\0\n", "control"), ("b = {\r}\r}", "carriage")],
)
def test_a_fault_that_cannot_be_seen_is_named(text, cause):
    with pytest.raises(Unsafe, match=cause):
        read_hcl(SourceFile("main.tf", text.encode()))


@pytest.mark.parametrize(
    "code",
    [
        "[for a in range(1000) : [for b in range(1000) : b]]",
        'indent(99999999999, "a")',
        "[for a in [" * 40 + "[1, 2]" + "] : [a, a]][0]" * 40,
    ],
    ids=["loops", "padding", "doubling"],
)
def test_an_expression_that_grows_without_bound_is_stopped(code):
    file = SourceFile("main.tf", f"x = {code}\n".encode())
    run = Run({}, ".")
    run.work.limit = 5000
    with pytest.raises(TooMuchWork):
        evaluate(read_hcl(file).body.get("x"), Scope(run, file))
