import pytest

from poolwarden.sources.changes import SetGates, SetValues
from poolwarden.sources.checkout import Layout
from tests.sources.support import (
    assert_edits,
    block,
    checkout_of,
    manual_step,
    marked,
    originals,
    under,
)

REPAIR_ON = SetGates({"nodeRepair": True})
OFF = "settings:\n  featureGates:\n    nodeRepair: false\n"
TURNED_ON = (OFF, OFF.replace("false", "true"))
UMBRELLA = "apiVersion: v2\nname: infra\ndependencies:\n  - {name: karpenter, version: 1.15.1}\n"
FLUX = block("""
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata: {name: karpenter}
    spec:
      chart: {spec: {chart: karpenter, version: 1.15.1}}
""")
ARGO = block("""
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: karpenter}
    spec:
      sources:
      - {repoURL: https://git.example.com/fleet, ref: values}
      - chart: karpenter
        helm:
""")


def at(path):
    return Layout("", path, "")


def test_an_umbrella_chart_keeps_the_gates_under_its_dependencys_alias():
    values = marked("""
         scaler:
           replicas: 2
        +  settings:
        +    featureGates:
        +      nodeRepair: true
    """)
    chart = UMBRELLA.replace("1.15.1", "1.15.1, alias: scaler")
    assert_edits({"infra/Chart.yaml": chart, "infra/values.yaml": values}, REPAIR_ON, at("infra"))


def test_a_clusters_file_overrides_the_umbrellas_defaults():
    defaults = "karpenter: {settings: {featureGates: {nodeRepair: true}}}\n"
    east = ("", "karpenter:\n  settings:\n    featureGates:\n      nodeRepair: false\n")
    files = {"c/Chart.yaml": UMBRELLA, "c/values.yaml": defaults, "c/east.yaml": east}
    assert checkout_of(originals(files), at("c/east.yaml")).gates == {"nodeRepair": True}
    assert_edits(files, SetGates({"nodeRepair": False}), at("c/east.yaml"))


def test_a_helm_release_without_values_gets_them():
    release = under(
        FLUX, 2, "+values:\n+  settings:\n+    featureGates:\n+      nodeRepair: true\n"
    )
    assert_edits({"k/release.yaml": release}, REPAIR_ON, at("k"))


def test_a_helm_release_may_name_its_chart_through_an_oci_repository():
    source = "kind: OCIRepository\nmetadata: {name: k}\nspec: {url: 'oci://r/karpenter'}\n---\n"
    head = source + FLUX.partition("  chart")[0] + "  chartRef: {kind: OCIRepository, name: k}\n"
    before = head + "  values: {settings: {featureGates: {nodeRepair: false}}}\n"
    assert_edits({"k.yaml": (before, before.replace("false", "true"))}, REPAIR_ON, at("k.yaml"))


def test_the_config_map_that_a_helm_release_reads_is_edited_when_it_wins():
    config_map = under(
        "kind: ConfigMap\nmetadata: {name: karpenter-values}\ndata:\n  values.yaml: |\n",
        4,
        " # Tuned.\n settings:\n   featureGates:\n~    nodeRepair: false\n+    nodeRepair: true\n",
    )
    release = FLUX + "  valuesFrom: [{kind: ConfigMap, name: karpenter-values}]\n"
    assert_edits({"k/release.yaml": release, "k/map.yaml": config_map}, REPAIR_ON, at("k"))


def test_values_from_a_secret_leave_a_gate_unknown_until_it_is_written_inline():
    head = FLUX + "  valuesFrom: [{kind: Secret, name: private}]\n"
    release = (head, head + "  values:\n    settings:\n      legacyNodeRepair: false\n")
    assert checkout_of({"k.yaml": head}, at("k.yaml")).gates["legacyNodeRepair"] is None
    assert_edits({"k.yaml": release}, SetGates({"legacyNodeRepair": False}), at("k.yaml"))


def test_a_target_path_overrides_even_the_inline_values():
    reference = "{kind: Secret, name: a, targetPath: settings.featureGates.nodeRepair}"
    files = {"k.yaml": FLUX + f"  valuesFrom: [{reference}]\n"}
    assert checkout_of(files, at("k.yaml")).gates == {"nodeRepair": None}
    assert manual_step(files, REPAIR_ON, at("k.yaml")).line == 6


ARGO_FORMS = {
    "valuesObject replaces values": """
         values: |
           settings: {featureGates: {nodeRepair: true}}
         valuesObject:
           settings:
             clusterName: east
        +    featureGates:
        +      nodeRepair: true
    """,
    "values text": """
         values: |-
           # East only.
           settings:
             clusterName: east
        +    featureGates:
        +      nodeRepair: true

           replicas: 2
    """,
    "a parameter wins": """
         valuesObject: {settings: {featureGates: {nodeRepair: true}}}
         parameters:
         - name: settings.featureGates.nodeRepair
        ~  value: 'false'
        +  value: 'true'
    """,
    "a new parameter": """
         parameters:
         - name: settings.clusterName
           value: east
        +- name: settings.featureGates.nodeRepair
        +  value: "true"
    """,
    "no values yet": """
         releaseName: karpenter
        +valuesObject:
        +  settings:
        +    featureGates:
        +      nodeRepair: true
    """,
}


@pytest.mark.parametrize("form", ARGO_FORMS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_application_is_edited_in_the_layer_that_wins(form, newline):
    application = tuple(x.replace("\n", newline) for x in under(ARGO, 6, ARGO_FORMS[form]))
    assert_edits({"app.yaml": application}, REPAIR_ON, at("app.yaml"))


@pytest.mark.parametrize("path", ["app.yaml", "east.yaml", "common.yaml"])
def test_the_last_value_file_that_sets_a_gate_is_edited(path):
    files = {
        "app.yaml": ARGO + "      valueFiles: [$values/common.yaml, $values/east.yaml]\n",
        "common.yaml": OFF,
        "east.yaml": TURNED_ON,
    }
    assert_edits(files, REPAIR_ON, at(path))


def test_a_value_file_from_elsewhere_makes_the_files_before_it_unknown():
    application = ARGO + "      valueFiles: [$values/common.yaml, '$values/{{name}}.yaml']\n"
    checkout = checkout_of({"app.yaml": application, "common.yaml": OFF}, at("app.yaml"))
    assert checkout.gates["nodeRepair"] is None


def test_folded_values_text_is_manual():
    files = {"app.yaml": ARGO + "      values: >\n        settings:\n          clusterName: a\n"}
    step = manual_step(files, REPAIR_ON, at("app.yaml"))
    assert (step.line, "`|` block" in step.reason) == (9, True)


@pytest.mark.parametrize("helm", [" []", " {parameters: [{name: settings, value: a}]}"])
def test_a_parent_of_the_wrong_shape_is_manual(helm):
    step = manual_step({"app.yaml": ARGO.rstrip() + helm}, REPAIR_ON, at("app.yaml"))
    assert step.file == "app.yaml"


def test_two_releases_in_one_place_are_not_guessed_between():
    files = {"k/east.yaml": FLUX, "k/west.yaml": FLUX}
    assert checkout_of(files, at("k")).gates is None
    assert "more than once" in manual_step(files, REPAIR_ON, at("k")).reason


DRAIN = "graceful-drain-controller"
OPT_IN = SetValues(DRAIN, {"enabledAnnotation": "example.com/drain", "rolloutTimeout": "4m"})
DRAIN_RELEASE = under(
    FLUX.replace("karpenter", DRAIN),
    2,
    """
     values:
       replicaCount: 2
    ~  rolloutTimeout: 10m
    +  rolloutTimeout: 4m
    +  enabledAnnotation: example.com/drain
    """,
)


def test_another_charts_values_are_read_and_set_where_it_is_installed():
    files = {"addons/drain.yaml": DRAIN_RELEASE, "k.yaml": FLUX}
    values = checkout_of(originals(files), at("k.yaml")).values_of(DRAIN)
    assert values == {"replicaCount": 2, "rolloutTimeout": "10m"}
    assert_edits(files, OPT_IN, at("k.yaml"))


def test_the_release_under_this_clusters_path_is_chosen():
    files = {"east/drain.yaml": DRAIN_RELEASE, "west/drain.yaml": DRAIN_RELEASE[0]}
    assert_edits(files, OPT_IN, Layout("", "", "east"))
    assert "more than once" in manual_step(originals(files), OPT_IN).reason


def test_an_umbrella_chart_installs_another_chart_too():
    values = ("", f"{DRAIN}:\n  enabledAnnotation: example.com/drain\n  rolloutTimeout: 4m\n")
    files = {"c/Chart.yaml": UMBRELLA.replace("karpenter", DRAIN), "c/values.yaml": values}
    assert_edits(files, OPT_IN)


def test_a_chart_that_is_not_installed_has_no_values_and_is_manual():
    assert checkout_of({"k.yaml": FLUX}).values_of(DRAIN) is None
    step = manual_step({"k.yaml": FLUX}, OPT_IN)
    assert step.snippet == 'enabledAnnotation: "example.com/drain"\nrolloutTimeout: "4m"\n'
