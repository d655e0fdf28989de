import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetBudgets, SetGates, SetNodeLimit
from poolwarden.sources.checkout import Layout
from tests.sources.support import (
    REPAIR,
    VOLUNTARY,
    assert_edits,
    changes,
    checkout_of,
    manual_step,
    marked,
    originals,
)

NIGHT = {"nodes": "0", "schedule": "@daily", "duration": "8h"}
POOLS = {
    "heredoc": """
         resource "kubectl_manifest" "web" {
           yaml_body = <<-YAML
             apiVersion: karpenter.sh/v1
             kind: NodePool
             metadata:
               name: web  # café
               labels: {site: "${local.tags["site"]}"}
             spec:
               disruption:
                 budgets:
                   - nodes: "5"
        +            reasons: [Underutilized, Empty, Drifted]
        +          - nodes: "1"
        +            reasons: [Unhealthy]

               weight: ${var.large ? 10 : 1}
           YAML
         }
    """,
    "kubernetes_manifest": """
         # Café.
         resource "kubernetes_manifest" "web" {
           manifest = {
             apiVersion = "karpenter.sh/v1"
             kind       = "NodePool"
             metadata   = { name = "web" }
             spec = {
               template = local.template
               disruption = {
                 budgets = [
                   {
                     nodes    = "0"
                     schedule = "@daily"
                     duration = "8h"
        +            reasons  = ["Underutilized", "Empty", "Drifted"]
                   },
                   {
                     nodes = "5" // most
        +
        +            reasons = ["Underutilized", "Empty", "Drifted"]
        ~          }
        +          },
        +          {
        +            nodes   = "1"
        +            reasons = ["Unhealthy"]
        +          }
                 ]
               }
             }
           }
         }
    """,
    "yamlencode": """
         resource "kubectl_manifest" "web" {
           yaml_body = yamlencode({
             "apiVersion" : "karpenter.sh/v1",
             "kind" : "NodePool",
             "metadata" : { "name" : "web" },
             "spec" : {
               "weight" : 1,
        +      "disruption" : {
        +        "consolidateAfter" : "0s"
        +        "budgets" : [
        +          {
        +            "nodes" : "10%"
        +            "reasons" : ["Underutilized", "Empty", "Drifted"]
        +          },
        +          {
        +            "nodes" : "1"
        +            "reasons" : ["Unhealthy"]
        +          },
        +        ]
        +      },
             }
           })
         }
    """,
    "inputs": """
         inputs = {
           node_pools = {
             web = {
               spec = {
                 template = { spec = {} }
                 disruption = {
                   budgets = [
                     { nodes = "5", reasons = ["Drifted"] },
        +            { nodes = "1", reasons = ["Unhealthy"] },
                   ]
                 }
               }
             }
           }
         }
    """,
}


def with_spec(spec, name='"web"'):
    return (
        'resource "kubernetes_manifest" "web" {\n  manifest = {\n    kind = "NodePool"\n'
        f'    apiVersion = "karpenter.sh/v1"\n    metadata = {{ name = {name} }}\n'
        f"    spec = {spec}\n  }}\n}}\n"
    )


@pytest.mark.parametrize("form", POOLS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_pool_that_is_spelled_out_is_read_and_edited(form, newline):
    path = "terragrunt.hcl" if form == "inputs" else "main.tf"
    files = {path: tuple(text.replace("\n", newline) for text in marked(POOLS[form]))}
    assert checkout_of(originals(files)).unread == ()
    assert_edits(files, None)


@given(
    budgets=st.lists(
        st.sampled_from([{"nodes": "5"}, {"nodes": "0", "reasons": ["Empty"]}, NIGHT]), max_size=4
    ),
    habits=st.randoms(use_true_random=False),
)
def test_any_layout_of_literal_budgets_is_edited_and_keeps_its_comments(budgets, habits):
    def written(value):
        if isinstance(value, str):
            return f'"{value}"'
        is_list = isinstance(value, list)
        parts = map(written, value) if is_list else (f"{k} = {written(value[k])}" for k in value)
        opening, closing = "[]" if is_list else "{}"
        if not value or habits.random() < 0.4:
            return opening + ", ".join(parts) + closing
        comma = "," if is_list or habits.random() < 0.5 else ""
        lines = (f"  {x}{comma}{habits.choice(['', '  # why', ' // why'])}\n" for x in parts)
        return f"{opening}\n{''.join(lines)}{closing}"

    before = with_spec(written({"disruption": {"budgets": budgets}}))
    after = changes({"main.tf": before}, None)["main.tf"]
    [pool] = checkout_of({"main.tf": after}).pools
    assert [(each.nodes, each.reasons) for each in pool.budgets] == [
        *((each["nodes"], tuple(each.get("reasons", VOLUNTARY))) for each in budgets),
        ("1", ("Unhealthy",)),
    ]
    assert after.count("why") == before.count("why")


def test_lines_are_those_of_the_terraform_file():
    def lines(form):
        [pool] = checkout_of({"main.tf": marked(POOLS[form])[0]}).pools
        return [each.source.line for each in (pool, *pool.budgets)]

    assert (lines("heredoc"), lines("kubernetes_manifest")) == ([10, 11], [10, 11, 16])


TEMPLATE = marked("""
     apiVersion: karpenter.sh/v1
     kind: NodePool
     metadata:
       name: web
     spec:
       template:
         spec:
           requirements: [{key: zone, operator: In, values: ${jsonencode(zones)}}]
     %{ if taint != "" ~}
           taints: [{key: ${taint}}]
     %{ endif ~}
    +  limits:
    +    nodes: 7
""")


@pytest.mark.parametrize("name", ["web.yaml.tftpl", "web.yaml"])
def test_a_template_file_is_followed_and_its_directives_hide_only_the_template(name):
    files = {
        "eks/main.tf": f'locals {{\n  a = templatefile("${{path.module}}/../{name}", {{}})\n}}\n',
        name: TEMPLATE,
    }
    checkout = checkout_of(originals(files), Layout("eks", "", ""))
    assert ([each.hidden for each in checkout.pools], checkout.unread) == ([("spec.template",)], ())
    assert_edits(files, SetNodeLimit("web", 7), checkout.layout)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ('[{ nodes = "5" }, { nodes = "0" }]', '[{ nodes = "2" }]'),
        ('[\n{ nodes = "5" },\n{ nodes = "0" },\n]', '[\n{ nodes = "2" },\n]'),
        ('[\n{ nodes = "5" },\n{ nodes = "0" }, # hold\n]', '[\n{ nodes = "2" },\n# hold\n]'),
    ],
)
def test_a_budget_is_changed_and_another_deleted(before, expected):
    texts = tuple(with_spec(f"{{ disruption = {{ budgets = {x} }} }}") for x in (before, expected))
    assert_edits({"main.tf": texts}, SetBudgets("web", (PlannedBudget(Budget(nodes="2"), 0),)))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (with_spec("{ disruption = { budgets = var.budgets } }"), 6, "placeholder"),
        (with_spec("{ disruption = merge({ budgets = [] }, local.a) }"), 6, "placeholder"),
        (with_spec("{ disruption = { budgets = [for b in var.b : b] } }"), 6, "placeholder"),
        (with_spec("{ disruption = var.a ? { budgets = [] } : null }"), 6, "placeholder"),
        (with_spec("{ weight = 1 }", "each.key"), 5, "name is computed"),
        (with_spec("{ weight = 1 }")[:-2] + "lifecycle { ignore_changes = all }\n}\n", 8, "ignore"),
        (with_spec("{ weight = }"), 6, "not HCL"),
    ],
)
def test_a_computed_value_is_manual(text, line, words):
    step = manual_step({"main.tf": text}, SetBudgets("web", (REPAIR,)))
    assert (step.file, step.line) == ("main.tf", line)
    assert words in step.reason


@pytest.mark.parametrize(
    "files",
    [
        {
            "eks/a.tf": with_spec("{}")
            .replace("= {\n", "= merge({\n")
            .replace("\n  }", "\n  }, var.a)")
        },
        {"eks/a.tftpl": TEMPLATE[0].replace('%{ if taint != "" ~}', "%{ if a ~}\n  weight: 1")},
        {"eks/karpenter.hcl": "inputs = {\n  node_pools = { web = { budgets = [] } }\n}\n"},
    ],
    ids=["merged", "directive", "a module's own shape"],
)
def test_a_pool_that_only_terraform_could_show_is_unread(files):
    checkout = checkout_of(files, Layout("eks", "", ""))
    assert (checkout.pools, [each.file for each in checkout.unread]) == ((), list(files)[:1])


RELEASES = {
    "values in a heredoc": """
         values = [<<-EOT
           settings:
             clusterName: ${module.eks.cluster_name}
        +    featureGates:
        +      nodeRepair: true
           EOT
         ]
    """,
    "values in yamlencode": """
         values = [yamlencode({
           settings = {
             clusterName = var.name
        +    featureGates = {
        +      nodeRepair = true
        +    }
           }
         })]
    """,
    "a set block wins": """
         values = [yamlencode({ settings = { featureGates = { nodeRepair = true } } })]
         set {
           name  = "settings.featureGates.nodeRepair"
        ~  value = false
        +  value = true
         }
    """,
    "a new set block": """
         values = [var.values]

         set {
           name  = "settings.clusterName"
           value = var.name
         }
        +
        +set {
        +  name  = "settings.featureGates.nodeRepair"
        +  value = "true"
        +}
    """,
    "a set list": """
         set = [{
           name  = "settings.clusterName"
           value = var.name
        +}, {
        +  name  = "settings.featureGates.nodeRepair"
        +  value = "true"
         }]
    """,
}
HOLDERS = {
    "main.tf": ('resource "helm_release" "this" {\nchart = "karpenter"\n', "}\n"),
    "addons.tf": ('module "addons" {\nkarpenter = {\n', "}\n}\n"),
    "karpenter/terragrunt.hcl": ("inputs = {\n", "}\n"),
}
REPAIR_ON = SetGates({"nodeRepair": True})


def held(path, texts):
    return tuple(text.join(HOLDERS[path]) for text in texts)


@pytest.mark.parametrize(
    ("path", "form"),
    [(p, form) for p in HOLDERS for form in RELEASES if p == "main.tf" or "block" not in form],
)
def test_a_release_is_edited_in_the_layer_that_wins(path, form):
    assert_edits({path: held(path, marked(RELEASES[form]))}, REPAIR_ON, Layout("", path, ""))


@pytest.mark.parametrize("path", ["main.tf", "values.tftpl", "."])
def test_a_values_template_is_followed_through_a_local(path):
    local = 'locals {\n  values = templatefile("${path.module}/values.tftpl", { a = 1 })\n}\n'
    template = "settings:\n  clusterName: ${lower(a)}\n  legacyNodeRepair: false\n"
    files = {
        "main.tf": held("main.tf", ["values = [local.values]\n"])[0],
        "locals.tf": local,
        "values.tftpl": (template, template.replace("false", "true")),
    }
    assert_edits(files, SetGates({"legacyNodeRepair": True}), Layout("", path, ""))


@pytest.mark.parametrize(
    "body",
    [
        "values = [yamlencode({ settings = {} }), var.more]\n",
        'set {\nname = "settings.featureGates.nodeRepair"\nvalue = var.on\n}\n',
        'values = [yamlencode({})]\ndynamic "set" {\nfor_each = var.a\n}\n',
        "values = [yamlencode({ settings = local.settings })]\n",
        "values = [yamlencode({ controller = { env = local.env } })]\n",
    ],
)
def test_a_gate_that_an_expression_may_set_is_unknown_and_manual(body):
    files, layout = {"main.tf": held("main.tf", [body])[0]}, Layout("", "main.tf", "")
    assert checkout_of(files, layout).gates["nodeRepair"] is None
    assert manual_step(files, REPAIR_ON, layout).line
