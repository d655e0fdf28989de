import pytest

from poolwarden.sources.changes import SetGates
from poolwarden.sources.checkout import Layout
from tests.sources.support import after, block, checkout_of, manual_step

REPAIR_ON = SetGates({"nodeRepair": True})
ON = "settings:\n  featureGates:\n    nodeRepair: true\n"
OFF = ON.replace("true", "false")


def test_each_gate_goes_to_its_own_place_in_the_values():
    before = block("""
        settings:
          featureGates:
            nodeRepair: false  # not yet
          clusterName: ${CLUSTER}

        replicas: 2
    """)
    gates = dict.fromkeys(["rebootForRepair", "nodeRepair", "terminateFirstRepair"], True)
    gates |= {"terminateFirstDrift": False, "legacyNodeRepair": False}
    assert after(before, SetGates(gates), "values.yaml") == block("""
        settings:
          featureGates:
            nodeRepair: true  # not yet
            terminateFirstRepair: true
          clusterName: ${CLUSTER}
          awsFeatureGates:
            rebootForRepair: true

        replicas: 2
    """)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", ON),
        ("# Defaults.\n", "# Defaults.\n" + ON),
        ("# Defaults.\r\n---\r\n", ("# Defaults.\n---\n" + ON).replace("\n", "\r\n")),
        ("{}\n", ON),
        ("settings:\n", ON),
        ("settings: {}\n", ON),
        ("replicas: 2", "replicas: 2\n" + ON.rstrip()),
        ("settings: {a: b}\n", "settings: {a: b, featureGates: {nodeRepair: true}}\n"),
        (ON.replace("true", '"false"'), ON),
    ],
)
def test_missing_parents_are_created(before, expected):
    assert after(before, REPAIR_ON, "values.yaml") == expected


def test_a_gate_at_its_default_is_left_absent():
    change = SetGates({"nodeRepair": False, "reservedCapacity": True})
    assert after("", change, "values.yaml") == ""


def test_a_gate_that_is_on_by_default_is_written_to_turn_it_off():
    expected = "settings:\n  featureGates:\n    reservedCapacity: false\n"
    assert after("", SetGates({"reservedCapacity": False}), "values.yaml") == expected


def test_a_folder_stands_for_its_one_values_file():
    layout = Layout("", "./karpenter/", "")
    files = {"karpenter/values.yaml": OFF, "karpenter-crd/values.yaml": OFF}
    assert checkout_of(files, layout).apply(REPAIR_ON).gates == {"nodeRepair": True}
    files["karpenter/test/values.yaml"] = OFF
    assert "several values files" in manual_step(files, REPAIR_ON, layout).reason


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n", "HelmRelease"),
        ("apiVersion: argoproj.io/v1alpha1\nkind: Application\n", "Application"),
        ("karpenter:\n  replicas: 2\n", "umbrella"),
        ("scaler:\n  settings: {clusterName: a}\n", "umbrella"),
        ("settings: [\n", "cannot be read"),
        ("- a\n", "one mapping"),
        ("a: 1\n---\nb: 2\n", "one mapping"),
    ],
)
def test_a_file_that_is_not_the_charts_own_values_is_unknown_and_manual(text, words):
    assert checkout_of({"values.yaml": text}).gates is None
    step = manual_step({"values.yaml": text}, REPAIR_ON)
    assert (step.file, step.snippet) == ("values.yaml", ON)
    assert words in step.reason


def test_the_values_of_another_chart_are_not_karpenters():
    files = {"values.yaml": "", "Chart.yaml": "name: infra\ndependencies: [{name: keda}]\n"}
    assert "does not depend on Karpenter" in manual_step(files, REPAIR_ON).reason


def test_a_placeholder_makes_only_its_own_gate_unresolvable():
    files = {"values.yaml": ON.replace("true", "${REPAIR}") + "    staticCapacity: true\n"}
    assert checkout_of(files).gates == {"nodeRepair": None, "staticCapacity": True}
    assert manual_step(files, REPAIR_ON).line == 3


def test_the_controllers_environment_overrides_the_charts_keys():
    env = "controller:\n  env:\n  - name: FEATURE_GATES\n    value: TerminateFirstRepair=true\n"
    files = {"values.yaml": ON + env}
    checkout = checkout_of(files)
    assert checkout.gates == {"terminateFirstRepair": True}
    assert manual_step(files, REPAIR_ON).line == 6
    assert "controller.env" in manual_step(files, SetGates({"terminateFirstRepair": False})).reason
    assert checkout.apply(SetGates({"rebootForRepair": True})).gates["rebootForRepair"] is True


def test_a_variable_from_elsewhere_leaves_its_gates_unresolvable():
    env = "controller:\n  env:\n  - name: FEATURE_GATES\n    valueFrom: {configMapKeyRef: {}}\n"
    assert checkout_of({"values.yaml": ON + env}).gates["nodeRepair"] is None
    assert manual_step({"values.yaml": ON + env}, SetGates({"nodeRepair": False})).line == 6


APPLICATION = block("""
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    spec:
      source:
        helm:
          valueFiles:
            - $values/karpenter/values.yaml
""")
IN_FOLDER = Layout("", "karpenter/values.yaml", "")


@pytest.mark.parametrize(
    "others",
    [
        {"app.yaml": APPLICATION + "      parameters: [{name: settings.featureGates.nodeRepair}]"},
        {
            "app.yaml": APPLICATION + "        - $values/karpenter/east.yaml",
            "karpenter/east.yaml": OFF,
        },
        {
            "karpenter/main.tf": 'values = [file("${path.module}/values.yaml")]\n'
            'set {\n  name = "settings.featureGates.nodeRepair"\n}'
        },
        {
            "karpenter/kustomization.yaml": "resources: [release.yaml]\n"
            "configMapGenerator: [{name: values, files: [values.yaml]}]",
            "karpenter/release.yaml": "kind: HelmRelease\nspec:\n  values: {settings: "
            "{featureGates: {nodeRepair: false}}}",
        },
    ],
    ids=["parameter", "later values file", "terraform", "helm release"],
)
def test_whatever_installs_the_values_may_override_a_gate(others):
    files = {"karpenter/values.yaml": OFF, **others}
    assert checkout_of(files, IN_FOLDER).gates == {"nodeRepair": None}
    assert manual_step(files, REPAIR_ON, IN_FOLDER).file == list(others)[-1]


def test_other_clusters_and_prose_override_nothing():
    files = {
        "karpenter/values.yaml": OFF + "  clusterName: east\n",
        "west/values.yaml": OFF + "  clusterName: west\n",
        "app.yaml": APPLICATION,
        "Makefile": "lint: karpenter/values.yaml west/values.yaml\n",
        "README.md": "Set nodeRepair in karpenter/values.yaml.",
    }
    assert checkout_of(files, IN_FOLDER).apply(REPAIR_ON).gates == {"nodeRepair": True}


def test_a_gate_that_an_earlier_values_file_may_turn_on_is_written_out_to_turn_it_off():
    files = {
        "app.yaml": APPLICATION.replace("- $values", "- common.yaml\n        - $values"),
        "common.yaml": ON,
        "karpenter/values.yaml": "",
    }
    checkout = checkout_of(files, IN_FOLDER)
    assert checkout.gates == {"nodeRepair": None}
    closed = checkout.apply(SetGates({"nodeRepair": False}))
    assert closed.files["karpenter/values.yaml"] == OFF.encode()
    assert closed.gates == {"nodeRepair": False}


def test_a_variable_in_an_earlier_values_file_still_overrides_the_charts_keys():
    files = {
        "install.sh": "helm upgrade karpenter -f common.yaml -f karpenter/values.yaml",
        "common.yaml": "controller:\n  env: [{name: FEATURE_GATES, value: NodeRepair=false}]",
        "karpenter/values.yaml": ON,
    }
    step = manual_step(files, REPAIR_ON, IN_FOLDER)
    assert (step.file, step.line) == ("common.yaml", 2)


def test_legacy_repair_cannot_be_shown_to_be_off_while_the_environment_is_imported():
    files = {"values.yaml": "controller:\n  envFrom: [{configMapRef: {name: extra}}]\n"}
    assert "envFrom" in manual_step(files, SetGates({"legacyNodeRepair": False})).reason
