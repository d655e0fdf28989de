"""Charts as people write them: budgets in templates, under odd names, and in dependencies."""

import pytest

from poolwarden.inventory.model import Budget, Source
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetBudgets, SetGates
from poolwarden.sources.checkout import Layout
from poolwarden.sources.programs import sandbox
from tests.programs import program
from tests.sources.helm.test_charts import BY_NAME, DEFAULTS, DESCRIPTION, chart
from tests.sources.support import (
    HEAD,
    assert_edits,
    block,
    changes,
    checkout_of,
    manual_step,
    marked,
    originals,
    repair_change,
    under,
)

SPEC = HEAD + "  {{- with .Values.labels }}\n  {{ toYaml . }}\n  {{- end }}\nspec:\n"
WEB = "nodePools: {web: {limits: {cpu: 1}}}\n"
ADDED = """
    +budgets:
    +  - nodes: "10%"
    +    reasons: [Underutilized, Empty, Drifted]
    +  - nodes: "1"
    +    reasons: [Unhealthy]
"""


@pytest.fixture(autouse=True)
def _helm():
    program("helm")


def joined(*pairs):
    return tuple("".join(x if isinstance(x, str) else x[n] for x in pairs) for n in (0, 1))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reasons_go_beside_a_templated_nodes_and_the_repair_budget_outside_any_condition(newline):
    template = under(
        SPEC,
        2,
        """
         disruption:
           budgets:
             {{- if .Values.frozen }}
             - nodes: "0"
             {{- end }}
             - nodes: {{ .Values.churn | quote }}  # tuned
        +      reasons: [Underutilized, Empty, Drifted]
             {{- if .Values.careful }}
             - nodes: "3"
        +      reasons: [Underutilized, Empty, Drifted]
             {{- end }}
        +    - nodes: "1"
        +      reasons: [Unhealthy]
         weight: 1
        """,
    )
    template = tuple(text.replace("\n", newline) for text in template)
    assert_edits(chart(template, "churn: 30%\ncareful: true\n"), None, DEFAULTS)


def test_new_budgets_stay_outside_the_condition_of_the_key_before_them():
    block_of = "  disruption:\n    {{- if true }}\n    consolidateAfter: 1m\n    {{- end }}\n"
    template = joined("{{- if true }}\n", SPEC, block_of, under("", 4, ADDED), "{{- end }}\n")
    assert_edits(chart(template, ""), None, DEFAULTS)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("    {{- if true }}\n", "    {{- end }}\n"),
        ("", "    {{- if true }}\n    consolidateAfter: 1m\n    {{- end }}\n"),
    ],
)
def test_a_new_budget_is_rendered_exactly_when_its_list_is(above, below):
    budgets = """
         budgets:
           - nodes: "5"
        +    reasons: [Underutilized, Empty, Drifted]
        +  - nodes: "1"
        +    reasons: [Unhealthy]
    """
    template = joined(SPEC, "  disruption:\n", above, under("", 4, budgets), below)
    assert_edits(chart(template, ""), None, DEFAULTS)


def test_a_template_with_no_disruption_gets_one_in_the_right_pool():
    new = ("", "  disruption:\n    consolidateAfter: 0s\n")
    other = SPEC.replace("web", "api") + "  weight: 1\n---\n"
    template = joined(other, SPEC, new, under("", 4, ADDED), "  weight: 2\n")
    assert_edits(chart(template, ""), None, DEFAULTS)


def test_a_templated_repair_budget_is_changed_in_its_value():
    budget = "{nodes: '{{ .Values.most }}', reasons: [Unhealthy]}"
    template = f"{SPEC}  disruption:\n    budgets: [{budget}]\n"
    values = ('replicas: "2"\nmost: "2"\n', 'replicas: "2"\nmost: "1"\n')
    change = SetBudgets("web", (PlannedBudget(Budget(nodes="1", reasons=("Unhealthy",)), 0),))
    assert_edits(chart(template, values), change, DEFAULTS)


@pytest.mark.parametrize(
    "budgets",
    [
        "budgets: {{ toJson .Values.calm.windows }}",
        "budgets: {{- .Values.calm.windows | toYaml | nindent 6 }}",
        "{{- with .Values.calm.windows }}\n    budgets: {{ toJson . }}\n    {{- end }}",
    ],
)
@pytest.mark.parametrize("written", ["  windows: [{nodes: '4'}]\n", ""])
def test_budgets_are_traced_whatever_their_value_is_called(budgets, written):
    template = f"{SPEC}  disruption:\n    consolidateAfter: 1m\n    {budgets}\n"
    [(path, text)] = changes(chart(template, f"calm:\n  a: 1\n{written}"), None, DEFAULTS).items()
    assert (path, text.count("windows"), "Unhealthy" in text) == ("pools/values.yaml", 1, True)


def test_a_pool_that_gets_a_block_of_its_own_keeps_the_rest_of_the_default_one():
    values = "disruption: {consolidateAfter: 9m}\nnodePools:\n  api: {a: 1}\n  web:\n    a: 1\n"
    [text] = changes(chart(BY_NAME, values), None, DEFAULTS).values()
    assert text.startswith(f"{values}    disruption:\n      consolidateAfter: 9m\n      budgets:")


def test_a_template_that_loops_over_budgets_is_left_alone():
    loop = block("""
        disruption:
          budgets:
            {{- range .Values.sizes }}
            - nodes: {{ quote . }}
            {{- end }}
    """)
    files = chart(SPEC + "".join(f"  {x}" for x in loop.splitlines(True)), "sizes: [2]\n")
    step = manual_step(files, repair_change(checkout_of(files, DEFAULTS)), DEFAULTS)
    assert "other than was asked" in step.reason


def test_a_fault_is_placed_where_it_is_written():
    template = HEAD + "spec:\n  template:\n    disruption: {}\n  disruption:\n    budgets:\n"
    template += "    - nodes: '1'\n    - nodes: '2'\n"
    [pool] = checkout_of(chart(template, "pool: {name: web}\n"), DEFAULTS).pools
    sources = [each.source for each in (*pool.defects, *pool.budgets)]
    assert sources == [Source(file="pools/templates/pools.yaml", line=n) for n in (7, 10, 11)]


@pytest.mark.parametrize(
    ("switch", "values", "is_read"),
    [
        ("condition: cache.enabled", "cache: {enabled: false}", True),
        ("condition: 'global.cache, cache.enabled'", "cache: {enabled: false}", True),
        ("tags: [a, b]", "tags: {a: false}", True),
        ("tags: [a, b]", "tags: {a: false, b: true}", False),
        ("condition: cache.enabled", "cache: {enabled: 'false'}", False),
        ("condition: cache.enabled, tags: [a]", "tags: {a: false}", False),
        ("condition: wanted, tags: [a]", "wanted: true\ntags: {a: false}", False),
    ],
)
def test_a_missing_dependency_matters_unless_it_is_certainly_off(switch, values, is_read):
    description = f"{DESCRIPTION}dependencies: [{{name: cache, version: 1.0.0, {switch}}}]\n"
    checkout = checkout_of(chart(BY_NAME, f"{WEB}{values}\n", description), DEFAULTS)
    assert (len(checkout.pools), len(checkout.unread)) == ((1, 0) if is_read else (0, 1))


def test_a_dependency_elsewhere_in_the_repository_is_rendered_and_fed_from_the_parent():
    dependency = "{name: pools, alias: nodes, version: 1.0.0, repository: 'file://../pools'}"
    values = joined(
        "nodes:\n  nodePools:\n    web:\n      disruption:\n        consolidateAfter: 1m\n",
        under("", 8, ADDED),
    )
    files = chart(BY_NAME, "") | {
        "east/Chart.yaml": f"{DESCRIPTION.replace('pools', 'east')}dependencies: [{dependency}]\n",
        "east/values.yaml": values,
    }
    layout = Layout("east", "", "")
    assert_edits(files, None, layout)
    assert "pools/templates/pools.yaml" in checkout_of(originals(files), layout).feeds()


def test_a_linked_chart_with_a_remote_schema_is_not_run(monkeypatch):
    monkeypatch.setattr(sandbox, "render", lambda *_: pytest.fail("It was run."))
    dependency = "{name: pools, repository: 'file://../pools'}"
    files = chart(BY_NAME, "") | {
        "pools/values.schema.json": '{"$ref": "https://example.invalid/s"}',
        "east/Chart.yaml": f"{DESCRIPTION}dependencies: [{dependency}]\n",
    }
    [unread] = checkout_of(files, Layout("east", "", "")).unread
    assert "would fetch" in unread.reason


def test_umbrella_values_prefer_the_key_karpenter():
    values = marked("""
         settings: {region: eu}
         dns:
           settings: {zone: a}
         karpenter:
           settings:
             featureGates:
        ~      nodeRepair: false
        +      nodeRepair: true
    """)
    assert_edits({"values.yaml": values}, SetGates({"nodeRepair": True}))


def test_a_release_that_switches_karpenter_off_is_not_its_installation():
    def application(name, enabled):
        return block(f"""
            apiVersion: argoproj.io/v1alpha1
            kind: Application
            metadata: {{name: {name}}}
            spec:
              source: {{path: c, helm: {{valuesObject: {{karpenter: {{enabled: {enabled}}}}}}}}}
        """)

    dependency = "{name: karpenter, condition: karpenter.enabled}"
    files = {
        "c/Chart.yaml": f"{DESCRIPTION}dependencies: [{dependency}]\n",
        "apps/a.yaml": application("a", "false"),
        "apps/b.yaml": application("b", "true"),
    }
    assert list(changes(files, SetGates({"nodeRepair": True}), Layout("", "apps", ""))) == [
        "apps/b.yaml"
    ]


def test_a_chart_of_pools_that_is_named_karpenter_is_not_karpenters():
    files = chart(BY_NAME, WEB, DESCRIPTION.replace("pools", "karpenter"))
    step = manual_step(files, SetGates({"nodeRepair": True}), Layout("pools", "pools", ""))
    assert "does not depend on Karpenter's" in step.reason


@pytest.mark.parametrize(("field", "pools"), [("project", 1), ("source/helm", 0)])
def test_a_renamed_application_is_read_unless_a_patch_may_reach_its_values(field, pools):
    patch = f"{{target: {{name: eu-pools}}, patch: '[{{op: add, path: /spec/{field}, value: a}}]'}}"
    files = chart(BY_NAME, WEB) | {
        "apps/kustomization.yaml": f"namePrefix: eu-\nresources: [a.yaml]\npatches: [{patch}]\n",
        "apps/a.yaml": "apiVersion: argoproj.io/v1alpha1\nkind: Application\n"
        "metadata: {name: pools}\nspec: {source: {path: pools}}\n",
    }
    assert len(checkout_of(files, DEFAULTS).pools) == pools


def test_the_yaml_for_a_gate_is_nested_as_the_umbrella_needs_it():
    values = "karpenter:\n  controller: {env: [{name: FEATURE_GATES, value: NodeRepair=true}]}\n"
    files = chart("", values, f"{DESCRIPTION}dependencies: [{{name: karpenter}}]\n")
    step = manual_step(files, SetGates({"nodeRepair": False}), Layout("", "pools", ""))
    assert step.snippet == "karpenter:\n  settings:\n    featureGates:\n      nodeRepair: false\n"
