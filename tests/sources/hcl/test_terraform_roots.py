"""Values that reach a pool or a release through variables, modules, loops and templates."""

import pytest

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import NeedsManualStep, SetBudgets, SetGates, SetNodeLimit
from poolwarden.sources.checkout import Checkout, Layout
from poolwarden.sources.discovery import discover
from poolwarden.sources.helm.karpenter_release import karpenter_release
from poolwarden.sources.repository import Repository
from tests.rollout.fleet import Fleet
from tests.sources.support import (
    REPAIR,
    assert_edits,
    block,
    changes,
    checkout_of,
    manual_step,
    marked,
    originals,
    repair_change,
)
from tests.support.dumps import ONE

OLD = '["Underutilized", "Empty", "Drifted"]'
FIVE = '[{ nodes = "5" }]'
FIXED = f'[{{ nodes = "5", reasons = {OLD} }}, {{ nodes = "1", reasons = ["Unhealthy"] }}]'
REPAIR_ON = SetGates({"nodeRepair": True})


def resource(budgets, name='"web"', meta=""):
    return block(f"""
        resource "kubernetes_manifest" "pool" {{
          {meta}
          manifest = {{
            apiVersion = "karpenter.sh/v1"
            kind       = "NodePool"
            metadata   = {{ name = {name} }}
            spec = {{
              template   = {{ spec = {{ nodeClassRef = {{ name = aws_iam_role.node.id }} }} }}
              disruption = {{ consolidateAfter = "1m", budgets = {budgets} }}
            }}
          }}
        }}
    """)


def written(text):
    """A file whose `BUDGETS` are the ones that get edited."""
    return text.replace("BUDGETS", FIVE), text.replace("BUDGETS", FIXED)


def at(path):
    return Layout(path, path, "")


def nodes_of(checkout):
    return [(each.name, [budget.nodes for budget in each.budgets]) for each in checkout.pools]


VARIABLE = 'variable "budgets" {\n  default = [{ nodes = "9" }]\n}\n'
MODULE = VARIABLE + resource("var.budgets")
UNIT = 'terraform {\n  source = "${get_repo_root()}/modules//pool"\n}\n'
INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n  expose = true\n}\n'
PLACES = {
    "a local": {
        "eks/main.tf": resource("local.budgets"),
        "eks/locals.tf": written("locals {\n  budgets = BUDGETS\n}\n"),
    },
    "a default": {
        "eks/main.tf": resource("var.budgets"),
        "eks/variables.tf": written('variable "budgets" {\n  default = BUDGETS\n}\n'),
    },
    "the tfvars that win": {
        "eks/main.tf": MODULE,
        "eks/terraform.tfvars": "budgets = []\n",
        "eks/a.auto.tfvars": written("budgets = BUDGETS\n"),
    },
    "tfvars in a folder": {"eks/main.tf": MODULE, "eks/env/a.tfvars": written("budgets = BUDGETS")},
    "an override file": {
        "eks/main.tf": "locals {\n  b = []\n}\n" + resource("local.b"),
        "eks/a_override.tf": written("locals {\n  b = BUDGETS\n}\n"),
    },
    "a module's input": {
        "modules/pool/main.tf": MODULE,
        "eks/main.tf": written(
            'module "a" {\n  source = "../modules/pool"\n  budgets = BUDGETS\n}\n'
        ),
    },
    "a module's output": {
        "modules/policy/main.tf": written('output "budgets" {\n  value = BUDGETS\n}\n'),
        "eks/main.tf": 'module "a" {\n  source = "../modules/policy"\n}\n'
        + resource("module.a.budgets"),
    },
    "an entry of for_each": {
        "eks/main.tf": resource("each.value.budgets", "each.key", "for_each = local.pools"),
        "eks/locals.tf": written(
            "locals {\n  pools = merge({ web = {} }, { web = { budgets = BUDGETS } })\n}\n"
        ),
    },
    "a list that is mapped": {
        "eks/main.tf": resource(
            "[for b in local.b : { nodes = b.nodes, reasons = try(b.reasons, null) }]"
        ),
        "eks/locals.tf": written("locals {\n  b = BUDGETS\n}\n"),
    },
    "a unit's input": {
        "modules/pool/main.tf": MODULE,
        "root.hcl": "inputs = {\n  budgets = []\n}\n",
        "eks/terragrunt.hcl": written(INCLUDE + UNIT + "inputs = {\n  budgets = BUDGETS\n}\n"),
    },
    "an included file": {
        "modules/pool/main.tf": MODULE,
        "root.hcl": written(UNIT + "inputs = {\n  budgets = BUDGETS\n}\n"),
        "eks/terragrunt.hcl": INCLUDE,
    },
    "a generate block": {
        "eks/terragrunt.hcl": written(
            'locals { name = "web" }\ngenerate "pool" {\n  path = "pool.tf"\n  contents = <<EOF\n'
            + resource("BUDGETS", '"${local.name}"')
            + "EOF\n}\n"
        ),
    },
    "a stack's values": {
        "modules/pool/main.tf": MODULE,
        "root.hcl": UNIT,
        "catalog/pools/terragrunt.hcl": INCLUDE + "inputs = { budgets = values.budgets }\n",
        "eks/terragrunt.stack.hcl": written(
            'unit "a" {\nsource = "../catalog/pools"\npath = "a"\nvalues = { budgets = BUDGETS }\n}'
        ),
    },
    "a file that is read": {
        "modules/pool/main.tf": MODULE,
        "eks/account.hcl": written("locals {\n  budgets = BUDGETS\n}\n"),
        "root.hcl": 'locals { a = read_terragrunt_config(find_in_parent_folders("account.hcl")) }',
        "eks/pools/terragrunt.hcl": INCLUDE + UNIT + "inputs = include.root.locals.a.locals\n",
    },
}


@pytest.mark.parametrize("place", PLACES)
def test_budgets_are_located_and_edited_where_they_are_written(place):
    files = PLACES[place]
    checkout = checkout_of(originals(files), at("eks"))
    [web] = (each for each in checkout.pools if each.name == "web")
    [edited] = (path for path, texts in files.items() if isinstance(texts, tuple))
    line = files[edited][0].partition(FIVE)[0].count("\n") + 1
    source = web.budgets[0].source
    assert ((source.file, source.line), checkout.unread) == ((edited, line), ())
    assert_edits(files, None, at("eks"))


def templated(body, variables):
    head = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: web\n"
    call = f'templatefile("${{path.module}}/web.tftpl", {variables})'
    texts = marked(body) if "\n        +" in body else (block(body),) * 2
    return {
        "main.tf": written(f'resource "kubectl_manifest" "web" {{\n  yaml_body = {call}\n}}\n'),
        "web.tftpl": tuple(head + text for text in texts),
    }


TEMPLATES = {
    "pasted as JSON": templated(
        "spec:\n  disruption:\n    budgets: ${jsonencode(b)}\n", "{ b = BUDGETS }"
    ),
    "pasted as YAML": templated(
        "spec:\n  disruption:\n    ${indent(4, yamlencode(d))}\n", "{ d = { budgets = BUDGETS } }"
    ),
    "spelled out by a loop": templated(
        """
        spec:
          disruption:
            budgets:
        %{ for b in budgets ~}
              - nodes: "${b.nodes}"
        %{ if can(b.reasons) ~}
                reasons: ${jsonencode(b.reasons)}
        %{ endif ~}
        %{ endfor ~}
        """,
        "{ budgets = BUDGETS }",
    ),
    "beside an interpolation": templated(
        """
         spec:
           disruption:
             budgets:
               - nodes: "${most}"
        +        reasons: [Underutilized, Empty, Drifted]
        +      - nodes: "1"
        +        reasons: [Unhealthy]
        """,
        "{ most = 5 }",
    ),
    **{
        f"after a directive that is {condition}": templated(
            """
         spec:
           disruption:
             consolidateAfter: 1m
         %{ if eager ~}
             consolidationPolicy: WhenEmptyOrUnderutilized
         %{ endif ~}
        +    budgets:
        +      - nodes: "10%"
        +        reasons: [Underutilized, Empty, Drifted]
        +      - nodes: "1"
        +        reasons: [Unhealthy]
           weight: 1
        """,
            f"{{ eager = {condition} }}",
        )
        for condition in ("true", "var.unknown")
    },
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", TEMPLATES)
def test_a_template_is_edited_or_else_what_it_is_given(form, newline):
    files = {
        path: tuple(text.replace("\n", newline) for text in texts)
        for path, texts in TEMPLATES[form].items()
    }
    assert_edits(files, None)


@pytest.mark.parametrize(
    "reader",
    [
        'for_each = fileset(path.module, "{a,pools}/*.yaml")\nyaml_body = file(each.value)',
        'for_each = toset(split("---", file("pools/all.yaml")))\nyaml_body = each.key',
        "for_each = data.kubectl_path_documents.all.manifests\nyaml_body = each.value",
        "count = length(data.kubectl_file_documents.all.documents)\n"
        "yaml_body = element(data.kubectl_file_documents.all.documents, count.index)",
        'yaml_body = replace(data.template_file.all.rendered, "AFTER", var.after)',
    ],
)
def test_files_of_manifests_are_followed_however_they_are_read(reader):
    sources = block("""
        data "kubectl_path_documents" "all" { pattern = "${path.module}/pools/*.yaml" }
        data "kubectl_file_documents" "all" { content = file("pools/all.yaml") }
        data "template_file" "all" { template = file("pools/all.yaml") }
    """)
    text = (
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: NAME}\nspec:\n  a: AFTER\n"
    )
    before = "---\n".join(text.replace("NAME", name) for name in ("db", "web"))
    files = {
        "eks/main.tf": f'{sources}resource "kubectl_manifest" "all" {{\n{reader}\n}}\n',
        "eks/pools/all.yaml": (before, before + "  limits:\n    nodes: 7\n"),
    }
    assert_edits(files, SetNodeLimit("web", 7), at("eks/main.tf"))


def test_a_budget_is_changed_in_the_variable_that_fills_it_and_another_is_deleted():
    template = """
         spec:
           disruption:
             budgets:
               - nodes: "${most}"
        ~      - nodes: "0"
        ~        reasons: [Unhealthy]
        +
    """
    files = templated(template, "{ most = var.most }")
    before, after = files["web.tftpl"]
    files["web.tftpl"] = (before, after.removesuffix("\n"))
    files["variables.tf"] = 'variable "most" {\n  type = number\n}\n'
    files["terraform.tfvars"] = ("most = 5\n", "most = 2\n")
    assert_edits(files, SetBudgets("web", (PlannedBudget(Budget(nodes="2"), 0),)))


TWO_POOLS = "locals {\n  pools = {\n    db  = { size = 1 }\n    web = { size = 2 }\n  }\n}\n"
EACH = ("each.key", "for_each = local.pools")


def test_a_shared_definition_is_edited_only_when_the_other_pools_want_the_same():
    checkout = checkout_of({"main.tf": TWO_POOLS + resource(FIVE, *EACH)})
    with pytest.raises(NeedsManualStep, match="changed NodePool db as well"):
        checkout.apply(repair_change(checkout))
    both = checkout.apply(repair_change(checkout), alike=lambda name: name == "db")
    assert both.files["main.tf"].decode() == TWO_POOLS + resource(FIXED, *EACH)


@pytest.mark.parametrize(
    "budgets",
    [
        f"try(each.value.budgets, {FIVE})",
        f'lookup(each.value, "budgets", {FIVE})',
        f"merge({{ budgets = {FIVE} }}, each.value).budgets",
        f"try(each.value.policy.budgets, {FIVE})",
    ],
)
def test_one_pool_gets_its_own_value_in_place_of_a_shared_default(budgets):
    files = {"main.tf": resource(budgets, *EACH), "locals.tf": TWO_POOLS}
    after = changes(files, None)
    assert list(after) == ["locals.tf"]
    assert nodes_of(checkout_of(files | after)) == [("db", ["5"]), ("web", ["5", "1"])]


def test_one_call_of_a_module_gets_an_input_in_place_of_the_default():
    calls = "".join(
        f'module "{name}" {{\n  source = "./pool"\n  name   = "{name}"\n}}\n'
        for name in ("db", "web")
    )
    module = VARIABLE + 'variable "name" {}\n' + resource("var.budgets", "var.name")
    files = {"main.tf": calls, "pool/main.tf": module}
    after = changes(files, None)
    assert list(after) == ["main.tf"]
    assert nodes_of(checkout_of(files | after)) == [("db", ["9"]), ("web", ["9", "1"])]


@pytest.mark.parametrize("west", ["builds = {}", "builds = {}, web = {}"])
def test_a_modules_default_is_left_alone_when_a_neighbour_has_more_pools_on_it(west):
    budgets = 'try(each.value.budgets, [{ nodes = "10%" }])'
    module = resource(budgets, "each.key", "for_each = var.pools")
    call = 'module "a" {\n  source = "../pool"\n  pools  = { %s }\n}\n'
    files = {"pool/main.tf": 'variable "pools" {}\n' + module}
    files |= {"east/main.tf": call % "builds = {}", "west/main.tf": call % west}
    fleet = Fleet("dev-east", "dev-west")
    fleet.sign_only({"builds": ONE})
    fleet.files = dict(checkout_of(files).files)
    fleet.layouts = {"dev-east": at("east"), "dev-west": at("west")}

    changed = fleet.merge(alone="dev-east").changed[""]
    assert list(changed) == ["east/main.tf" if "web" in west else "pool/main.tf"]
    assert fleet.repair_budgets("dev-east") == {"builds": "1"}
    assert "web" not in fleet.repair_budgets("dev-west")


def typed(constraint):
    return {
        "main.tf": f'variable "budgets" {{\n  type = {constraint}\n}}\n' + resource("var.budgets"),
        "terraform.tfvars": written("budgets = BUDGETS\n"),
    }


def test_a_type_that_has_room_for_the_edit_takes_it():
    assert_edits(typed("list(object({ nodes = string, reasons = optional(list(string)) }))"), None)


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ("list(object({ nodes = string }))", "has no attribute `reasons`"),
        ("list(map(string))", "more than was asked"),
    ],
)
def test_an_edit_that_a_variables_type_would_drop_or_reject_is_manual(constraint, words):
    files = originals(typed(constraint))
    assert words in manual_step(files, repair_change(checkout_of(files))).reason


def test_an_edit_that_leaves_a_list_without_one_type_is_manual():
    step = manual_step(
        originals(typed("list(any)")),
        SetBudgets("web", (PlannedBudget(Budget(nodes="5"), 0), REPAIR)),
    )
    assert (step.file, step.line, "one type" in step.reason) == ("main.tf", 2, True)


def test_a_value_that_another_resource_uses_is_not_changed():
    files = {
        "main.tf": resource("[{ nodes = local.most }]") + 'locals {\n  most = "5"\n}\n',
        "other.tf": 'resource "aws_eks_node_group" "base" {\n  most = local.most\n}\n',
    }
    step = manual_step(files, SetBudgets("web", (PlannedBudget(Budget(nodes="2"), 0),)))
    assert "changed aws_eks_node_group.base as well" in step.reason


def test_a_value_whose_checksum_is_deployed_is_not_changed():
    pool = resource("local.b").replace("aws_iam_role.node.id", "sha1(jsonencode(local.b))")
    files = {"main.tf": pool + f"locals {{\n  b = {FIVE}\n}}\n"}
    assert "sha1()" in manual_step(files, repair_change(checkout_of(files))).reason


def test_each_tfvars_file_is_a_root_of_its_own_and_shares_the_module():
    files = {"eks/main.tf": MODULE, "eks/backend.tfvars": 'bucket = "state"\n'}
    files |= {
        f"eks/{name}.tfvars": f'budgets = [{{ nodes = "{n}" }}]\n' for n, name in enumerate("ab")
    }
    found = discover({path: text.encode() for path, text in files.items()})
    assert [each.path for each in found.pools] == ["eks/a.tfvars", "eks/b.tfvars"]
    checkout = checkout_of(files, at("eks/b.tfvars"))
    assert nodes_of(checkout) == [("web", ["1"])]
    assert checkout.other_users("eks/main.tf") == ("eks/a.tfvars",)
    assert checkout.other_users("eks/b.tfvars") == ()


def test_a_module_with_several_callers_is_read_without_its_defaults():
    call = 'module "a" {\n  source = "../pool"\n}\n'
    files = {"pool/main.tf": MODULE, "a/main.tf": call, "b/main.tf": call}
    [web] = checkout_of(files, at("pool")).pools
    assert "spec.disruption.budgets" in web.hidden
    assert checkout_of(files, at("a")).other_users("pool/main.tf") == ("b",)


def test_a_pool_that_is_switched_off_is_left_out_only_where_another_root_deploys_it():
    module = 'variable "on" {\n  default = false\n}\n' + resource(
        FIVE, meta="count = var.on ? 1 : 0"
    )
    assert nodes_of(checkout_of({"main.tf": module})) == [("web", ["5"])]
    files = {"main.tf": module, "a.tfvars": "on = true\n", "b.tfvars": "on = false\n"}
    seen = [checkout_of(files, at(path)) for path in ("a.tfvars", "b.tfvars")]
    assert [(len(each.pools), each.unread) for each in seen] == [(1, ()), (0, ())]


@pytest.mark.parametrize(
    "files",
    [
        {"main.tf": resource(f"concat({FIVE}, var.more)")},
        {"main.tf": resource(f"var.calm ? {FIVE} : []")},
        {"main.tf": resource("local.a") + "locals {\n  a = local.b\n  b = local.a\n}\n"},
        {"main.tf": MODULE, "terraform.tfvars": "budgets = [\n"},
        {"main.tf": MODULE, "terragrunt.hcl": 'include {\n  path = "../gone.hcl"\n}\n'},
        {"main.tf": MODULE, "terragrunt.hcl": "inputs = dependency.policy.outputs\n"},
        originals(templated("spec:\n  weight: 1\n  ${more}\n", "{ more = var.more }")),
        originals(templated("spec:\n%{ if a ~}\n  disruption: {}\n%{ endif ~}\n", "{ a = var.a }")),
    ],
)
def test_budgets_that_an_unknown_could_change_are_hidden(files):
    [web] = checkout_of(files).pools
    assert "spec.disruption.budgets" in web.hidden


@pytest.mark.parametrize(
    "text",
    [
        "locals {\n  karpenter_nodepools = {\n    web = { size = 1 }\n  }\n}\n",
        'locals {\n  disruption_budgets = [{ nodes = "0" }]\n}\n',
        "locals {\n  karpenter_nodepools = {\n",
    ],
)
@pytest.mark.parametrize("path", ["staging/account.hcl", "staging/main.tf"])
def test_settings_of_pools_that_lead_nowhere_are_unread(path, text):
    assert [each.file for each in checkout_of({path: text}).unread] == [path]


def test_a_number_of_nodes_is_a_fault_only_where_no_provider_converts_it():
    as_hcl = resource("[{ nodes = 5 }]")
    as_yaml = as_hcl.replace("kubernetes_manifest", "kubectl_manifest")
    as_yaml = as_yaml.replace("manifest = {", "yaml_body = yamlencode({").replace("\n  }", "\n  })")
    pools = [checkout_of({"main.tf": text}).pools[0] for text in (as_hcl, as_yaml)]
    assert [len(each.defects) for each in pools] == [0, 1]


def test_the_crd_that_terraform_applies_is_no_unread_pool():
    crd = block("""
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: nodepools.karpenter.sh}
        spec:
          names:
            kind: NodePool
    """)
    main = 'resource "kubectl_manifest" "crd" {\n  yaml_body = file("crd.yaml")\n}\n'
    assert checkout_of({"main.tf": main, "crd.yaml": crd}).unread == ()


def test_another_clouds_node_pools_are_no_concern():
    text = 'module "gke" {\n  source = "a/b/google"\n  node_pools = [{ name = "web" }]\n}\n'
    checkout = checkout_of({"main.tf": text})
    assert (checkout.pools, checkout.unread) == ((), ())


def test_a_costly_block_leaves_the_pool_beside_it_readable():
    doubling = "[for a in [" * 40 + "[1, 2]" + "] : [a, a]][0]" * 40
    costly = f'resource "helm_release" "big" {{\n  values = [jsonencode({doubling})]\n}}\n'
    assert nodes_of(checkout_of({"main.tf": costly + resource(FIVE)})) == [("web", ["5"])]


RELEASE = block("""
    variable "chart_version" {}
    variable "values" { default = [] }
    variable "repair" { default = false }

    resource "helm_release" "this" {
      chart   = "karpenter"
      version = var.chart_version
      values  = var.values
      SETTINGS
    }
""")
SHARED = "settings:\n  featureGates:\n    nodeRepair: false\n"


def estate(settings=""):
    files = {"modules/pool/main.tf": RELEASE.replace("SETTINGS", settings), "shared.yaml": SHARED}
    for name, version in (("a", "1.14.1"), ("b", "1.15.1")):
        files[f"{name}/own.yaml"] = f"settings:\n  clusterName: {name}\n"
        files[f"{name}/terragrunt.hcl"] = UNIT + block(f"""
            inputs = {{
              chart_version = "{version}"
              values = [file("${{get_repo_root()}}/shared.yaml"), file("own.yaml")]
            }}
        """)
    return files


def test_each_unit_has_its_own_release_with_its_pin_and_its_layers():
    repository = Repository.of({path: text.encode() for path, text in estate().items()})
    releases = [karpenter_release(repository, name) for name in "ab"]
    assert [(each.version, [x.file.path for x in each.layers]) for each in releases] == [
        ("1.14.1", ["shared.yaml", "a/own.yaml"]),
        ("1.15.1", ["shared.yaml", "b/own.yaml"]),
    ]
    checkout = checkout_of(estate(), Layout("", "a", ""))
    assert checkout.gates["nodeRepair"] is False
    assert {user.partition("/")[0] for user in checkout.other_users("shared.yaml")} == {"b"}
    assert checkout.other_users("a/own.yaml") == ()


def test_a_gate_is_set_in_the_input_that_feeds_it():
    files = estate('set {\nname = "settings.featureGates.nodeRepair"\nvalue = var.repair\n}')
    unit = files["a/terragrunt.hcl"].replace("inputs = {", "inputs = {\n  repair = false")
    files["a/terragrunt.hcl"] = (unit, unit.replace("= false", "= true"))
    assert_edits(files, REPAIR_ON, Layout("", "a", ""))


def test_a_release_without_values_is_given_some():
    text = """
         resource "helm_release" "this" {
           chart = "karpenter"
        +  values = [
        +    yamlencode({
        +      settings = {
        +        featureGates = {
        +          nodeRepair = true
        +        }
        +      }
        +    }),
        +  ]
         }
    """
    assert_edits({"main.tf": marked(text)}, REPAIR_ON, Layout("", ".", ""))


def test_values_with_an_unknown_part_hide_only_the_gates_that_it_could_set():
    gates = "merge(var.gates, { nodeRepair = true })"
    values = f"values = [yamlencode({{ settings = {{ featureGates = {gates} }} }})]"
    files = {"main.tf": f'resource "helm_release" "this" {{\nchart = "karpenter"\n{values}\n}}\n'}
    seen = checkout_of(files, Layout("", ".", "")).gates
    assert (seen["nodeRepair"], seen["staticCapacity"]) == (True, None)
    assert "legacyNodeRepair" not in seen


def test_the_sample_estate_is_read_whole(shared):
    root = shared / "samples/estate/repository"
    paths = (path for path in (root / "infra").rglob("*") if path.is_file())
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    candidates = discover(files).values
    assert len({each.cluster_name for each in candidates}) == len(candidates) == 12
    for each in candidates:
        controller = Checkout(files, Layout("", each.path, "")).controller
        assert (controller.version, controller.gates["nodeRepair"]) == ("1.14.1", False)
        assert None not in controller.gates.values()
