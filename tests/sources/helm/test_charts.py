import pytest

from poolwarden.inventory.model import Source
from poolwarden.sources.changes import SetGates, SetNodeLimit
from poolwarden.sources.checkout import Layout
from poolwarden.sources.programs import sandbox
from tests.programs import program
from tests.sources.support import (
    assert_edits,
    block,
    checkout_of,
    manual_step,
    marked,
    originals,
    repair_change,
    under,
)

DEFAULTS = Layout("pools", "", "")
EAST = Layout("pools", "", "", ("east.yaml",))
DESCRIPTION = "apiVersion: v2\nname: pools\nversion: 1.0.0\n"
BY_NAME = block("""
    {{- range $name, $pool := .Values.nodePools }}
    ---
    apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: {{ $name }}
    spec:
      {{- with $pool.limits }}
      limits: {{ toJson . }}
      {{- end }}
      {{- with $pool.disruption | default $.Values.disruption }}
      disruption: {{ toJson . }}
      {{- end }}
    {{- end }}
""")
AS_LIST = block("""
    {{- range .Values.pools }}
    ---
    apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: {{ .name }}
    spec:
      disruption:
        consolidateAfter: 1m
        budgets: {{ .rollingBudgets | default $.Values.budgets | toJson }}
    {{- end }}
""")
SCOPED = """
     disruption:
       budgets:
         - nodes: "5"  # at most
    +      reasons: [Underutilized, Empty, Drifted]
    +    - nodes: "1"
    +      reasons: [Unhealthy]
"""
API = 'nodePools:\n  api:\n    disruption: {budgets: [{nodes: "5"}]}\n  web:\n'


@pytest.fixture
def helm():
    return program("helm")


needs_helm = pytest.mark.usefixtures("helm")


def chart(template, values, description=DESCRIPTION):
    return {
        "pools/Chart.yaml": description,
        "pools/templates/pools.yaml": template,
        "pools/values.yaml": values,
    }


@needs_helm
def test_the_values_file_that_wins_is_shown_and_edited():
    defaults = "nodePools: {web: {disruption: {budgets: [{nodes: '9'}]}}}\n"
    files = chart(BY_NAME, defaults) | {"east.yaml": under(API, 4, SCOPED)}
    checkout = checkout_of(originals(files), EAST)
    assert [(each.name, each.source) for each in checkout.pools] == [
        ("api", Source(file="east.yaml", line=3)),
        ("web", Source(file="east.yaml", line=6)),
    ]
    assert checkout.unread == ()
    assert_edits(files, None, EAST)


@needs_helm
def test_a_pool_without_budgets_gets_them_in_the_clusters_file():
    east = marked("""
         nodePools:
           web:
             limits:
               cpu: 8
        +    disruption:
        +      consolidateAfter: 0s
        +      budgets:
        +        - nodes: "10%"
        +          reasons: [Underutilized, Empty, Drifted]
        +        - nodes: "1"
        +          reasons: [Unhealthy]
    """)
    assert_edits(chart(BY_NAME, "") | {"east.yaml": east}, None, EAST)


@needs_helm
def test_a_pool_that_shares_a_default_gets_a_value_of_its_own():
    values = marked("""
         budgets: [{nodes: "5"}]
         pools:
           - name: api
           - name: web
        +    rollingBudgets:
        +      - nodes: "5"
        +        reasons: [Underutilized, Empty, Drifted]
        +      - nodes: "1"
        +        reasons: [Unhealthy]
    """)
    assert_edits(chart(AS_LIST, values), None, DEFAULTS)


@needs_helm
def test_a_limit_is_edited_in_the_values():
    values = "nodePools:\n  api: {limits: {nodes: 6}}\n  web: {limits: {nodes: 6}}\n"
    expected = values.removesuffix("6}}\n") + "7}}\n"
    assert_edits(chart(BY_NAME, (values, expected)), SetNodeLimit("web", 7), DEFAULTS)


@needs_helm
def test_budgets_that_a_template_spells_out_are_edited_there():
    head = block("""
        {{- if .Values.enabled }}
        apiVersion: karpenter.sh/v1
        kind: NodePool
        metadata:
          name: {{ .Values.name | quote }}  # {{ .Chart.Name }}
        spec:
    """)
    template = tuple(text + "{{- end }}\n" for text in under(head, 2, SCOPED))
    assert_edits(chart(template, "enabled: true\nname: web\n"), None, DEFAULTS)


@needs_helm
def test_an_application_adds_its_inline_values_and_they_are_edited():
    head = block("""
        apiVersion: argoproj.io/v1alpha1
        kind: Application
        spec:
          source:
            path: pools
            helm:
              valueFiles: [../east.yaml]
              values: |
                nodePools:
                  web:
    """)
    files = chart(BY_NAME, "") | {"east.yaml": API, "app.yaml": under(head, 12, SCOPED)}
    assert_edits(files, None, EAST)


@needs_helm
def test_an_umbrella_chart_is_rendered_without_karpenters_own():
    description = DESCRIPTION + "dependencies: [{name: karpenter, version: 1.15.1}]\n"
    files = originals(chart(BY_NAME, under(API, 4, SCOPED), description))
    checkout = checkout_of(files, Layout("pools", "pools", ""))
    changed = checkout.apply(repair_change(checkout)).apply(SetGates({"nodeRepair": True}))
    assert [len(each.budgets) for each in changed.pools] == [1, 2]
    assert changed.gates == {"nodeRepair": True}


@needs_helm
@pytest.mark.parametrize(
    ("template", "schema", "words"),
    [
        (AS_LIST.replace(".rollingBudgets | default ", ""), "{}", "changed NodePool api as well"),
        (
            AS_LIST.replace(
                "{{ .rollingBudgets | default $.Values.budgets | toJson }}",
                "[{{ range .rollingBudgets }}{nodes: {{ quote .nodes }} },{{ end }}]",
            ),
            "{}",
            "without its `reasons`",
        ),
        (
            AS_LIST,
            '{"properties": {"budgets": {"maxItems": 1}, "pools": {"items": '
            '{"properties": {"rollingBudgets": {"maxItems": 1}}, "maxProperties": 2}}}}',
            "helm could not render",
        ),
    ],
    ids=["shared", "drops reasons", "schema"],
)
def test_values_that_do_not_render_as_asked_are_manual(template, schema, words):
    values = (
        'budgets: [{nodes: "5"}]\npools: [{name: api}, {name: web, rollingBudgets: [{nodes: "4"}]}]'
    )
    files = chart(template, values) | {"pools/values.schema.json": schema}
    assert words in manual_step(files, repair_change(checkout_of(files, DEFAULTS)), DEFAULTS).reason


@needs_helm
def test_an_error_gives_its_place_and_quotes_nothing():
    files = chart("\n{{ fail .Values.token }}", "token: hunter2\n")
    [unread] = checkout_of(files, DEFAULTS).unread
    assert "templates/pools.yaml:2" in unread.reason
    assert "hunter2" not in unread.reason


@needs_helm
def test_a_template_gets_no_answer_from_dns():
    template = BY_NAME.replace("{{ $name }}", 'web{{ getHostByName "localhost" }}')
    checkout = checkout_of(chart(template, "nodePools: {a: {limits: {cpu: 1}}}"), DEFAULTS)
    assert [each.name for each in checkout.pools] == ["web"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pools/Chart.yaml": DESCRIPTION + "dependencies: [{name: raw}]"}, "fetches nothing"),
        ({"pools/values.schema.json": '{"$ref": "https://example.invalid/s"}'}, "would fetch"),
        ({"pools/values.schema.json": '{"$schema": "https://example.invalid/s"}'}, "would fetch"),
        ({"east.yaml": "a: ["}, "cannot be read"),
    ],
)
def test_a_chart_that_needs_more_than_the_repository_is_not_run(monkeypatch, files, words):
    monkeypatch.setattr(sandbox, "render", lambda *_: pytest.fail("It was run."))
    checkout = checkout_of(chart(BY_NAME, "") | {"east.yaml": ""} | files, EAST)
    [unread] = checkout.unread
    assert (checkout.pools, unread.file) == ((), *files)
    assert words in unread.reason
