import pytest
import yaml

from poolwarden.sources.changes import (
    AddManifest,
    AnnotateWorkload,
    IgnoreAnnotations,
    SetFailover,
    snippet_for,
)
from tests.sources.support import assert_edits, changes, manual_step, marked

CART = "shop/Deployment/cart"
OPT_IN = AnnotateWorkload(CART, "example.com/drain", "true")
IGNORE = IgnoreAnnotations(CART, ("example.com/restarted-at",), ("example.com/restartedAt",))
HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: cart, namespace: shop}\n"
ALERTS = (
    "# Written by Poolwarden.\napiVersion: v1\nkind: Rule\nmetadata: {name: a, namespace: mon}\n"
)
ADD_ALERTS = AddManifest("extra/alerts.yaml", ALERTS.encode())


def with_tolerations(tolerations):
    return HEAD + f"spec: {{template: {{spec: {{tolerations: {tolerations}}}}}}}\n"


def test_an_annotation_goes_on_the_workload_and_not_on_its_pods():
    cart = marked("""
         kind: Deployment
         metadata:
           name: cart
        +  annotations:
        +    example.com/drain: "true"
         spec:
           template:
             metadata:
               annotations: {}
    """)
    assert_edits({"cart.yaml": cart}, OPT_IN)


def test_an_annotation_that_is_there_is_updated_in_its_own_quotes():
    before = "kind: Deployment\nmetadata: {name: cart, annotations: {example.com/drain: 'no'}}\n"
    assert_edits({"cart.yaml": (before, before.replace("'no'", "'true'"))}, OPT_IN)


def test_one_toleration_is_updated_and_the_other_added():
    cart = marked("""
         kind: Deployment
         metadata: {name: cart}
         spec:
           template:
             spec:
               tolerations:
               - key: node.kubernetes.io/not-ready
                 operator: Exists
                 effect: NoExecute
        ~        tolerationSeconds: 300  # the default
        +        tolerationSeconds: 30  # the default
               - {operator: Exists, effect: NoSchedule}
        +      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    """)  # noqa: E501
    assert_edits({"cart.yaml": cart}, SetFailover(CART, 30))


def test_a_pod_template_without_tolerations_gets_both():
    cart = marked("""
         kind: StatefulSet
         metadata: {name: cart}
         spec:
           template:
             spec:
               containers:
                 - name: cart
        +      tolerations:
        +        - key: node.kubernetes.io/not-ready
        +          operator: Exists
        +          effect: NoExecute
        +          tolerationSeconds: 0
        +        - key: node.kubernetes.io/unreachable
        +          operator: Exists
        +          effect: NoExecute
        +          tolerationSeconds: 0
    """)
    assert_edits({"cart.yaml": cart}, SetFailover("shop/StatefulSet/cart", 0))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_tolerations("[{operator: Exists}]"), "among other taints"),
        (with_tolerations("[{key: '${TAINT}'}]"), "placeholder"),
        (with_tolerations("'${TOLERATIONS}'"), "placeholder"),
        (HEAD, "no pod template"),
    ],
)
def test_a_failover_that_cannot_be_made_certain_is_manual(text, words):
    step = manual_step({"cart.yaml": text}, SetFailover(CART, 30))
    assert words in step.reason
    assert len(yaml.safe_load(step.snippet)["spec"]["template"]["spec"]["tolerations"]) == 2


def test_a_generated_file_is_created_and_listed():
    files = {"extra/kustomization.yaml": "resources:\n- pdb.yaml\n", "extra/pdb.yaml": ""}
    assert changes(files, ADD_ALERTS) == {
        "extra/alerts.yaml": ALERTS,
        "extra/kustomization.yaml": "resources:\n- pdb.yaml\n- alerts.yaml\n",
    }


def test_a_generated_file_replaces_an_earlier_one():
    files = {
        "extra/kustomization.yaml": "resources: [./alerts.yaml]\n",
        "extra/alerts.yaml": "# Written by Poolwarden long ago.\n",
    }
    assert changes(files, ADD_ALERTS) == {"extra/alerts.yaml": ALERTS}


@pytest.mark.parametrize(
    ("files", "path", "words"),
    [
        ({"alerts.yaml": "kind: Rule\n"}, "alerts.yaml", "did not write it"),
        ({"kustomization.yaml": "namespace: shop\n"}, "alerts.yaml", "to the namespace shop"),
        ({"c/Chart.yaml": "name: c"}, "c/templates/alerts.yaml", "as a template"),
        ({"a": ""}, "a/alerts.yaml", "same name"),
        *(({}, path, "not a path") for path in ("../a.yaml", "/a.yaml", ".GIT/a", "a//b", "a\n")),
    ],
)
def test_a_generated_file_that_cannot_go_there_is_manual(files, path, words):
    step = manual_step(files, AddManifest(path, ALERTS.encode()))
    assert words in step.reason
    assert step.snippet == ALERTS


def test_a_generated_file_must_say_who_wrote_it():
    with pytest.raises(ValueError, match="Written by Poolwarden"):
        AddManifest("alerts.yaml", b"kind: Rule\n")


APPLICATION = marked("""
     apiVersion: argoproj.io/v1alpha1
     kind: Application
     metadata:
       name: shop
     spec:
       source:
         path: apps
       syncPolicy:
         syncOptions:
           - CreateNamespace=true
    +      - RespectIgnoreDifferences=true
    +  ignoreDifferences:
    +    - group: apps
    +      kind: Deployment
    +      name: cart
    +      namespace: shop
    +      jsonPointers:
    +        - /metadata/annotations/example.com~1restarted-at
    +        - /spec/template/metadata/annotations/example.com~1restartedAt
""")
RELEASE = marked("""
     apiVersion: helm.toolkit.fluxcd.io/v2
     kind: HelmRelease
     metadata: {name: cart, namespace: shop}
     spec:
       chart: {spec: {chart: web}}
       driftDetection:
         mode: enabled
         ignore:
           - paths: [/metadata/annotations]
    +      - paths:
    +          - /spec/template/metadata/annotations/example.com~1restartedAt
    +        target:
    +          kind: Deployment
    +          name: cart
""")
FLUX = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec: {path: ./apps}\n"


def test_the_application_that_deploys_a_workload_ignores_its_annotations():
    not_recursive = APPLICATION[0].replace("path: apps", "path: .")
    assert_edits({"apps/cart.yaml": HEAD, "a.yaml": APPLICATION, "b.yaml": not_recursive}, IGNORE)


def test_a_release_that_corrects_drift_ignores_what_it_does_not_yet():
    assert_edits({"cart.yaml": RELEASE}, IGNORE)


@pytest.mark.parametrize(
    "files",
    [
        {"cart.yaml": RELEASE[0].replace("enabled", "warn")},
        {"apps/cart.yaml": HEAD, "flux.yaml": FLUX},
    ],
    ids=["no drift correction", "server-side apply"],
)
def test_nothing_changes_where_flux_leaves_the_annotations_alone(files):
    assert changes(files, IGNORE) == {}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "No Argo CD or Flux object"),
        ({"apps/cart.yaml": HEAD}, "No Argo CD or Flux object"),
        ({"apps/cart.yaml": HEAD, "a.yaml": APPLICATION[0], "b.yaml": FLUX}, "any of"),
        (
            {
                "apps/cart.yaml": HEAD.replace(
                    "}", ", annotations: {example.com/restarted-at: x}}"
                ),
                "flux.yaml": FLUX,
            },
            "keep restoring",
        ),
        (
            {
                "apps/cart.yaml": RELEASE[0].replace("enabled", "warn"),
                "flux.yaml": FLUX.replace(
                    "}",
                    ", patches: [{target: {kind: HelmRelease}, "
                    "patch: 'spec: {driftDetection: {mode: enabled}}'}]}",
                ),
            },
            "may override spec.driftDetection",
        ),
    ],
)
def test_an_exclusion_with_no_one_place_is_manual_with_both_snippets(files, words):
    step = manual_step(files, IGNORE)
    assert words in step.reason
    argo, flux = (each["spec"] for each in yaml.safe_load_all(step.snippet))
    assert argo["ignoreDifferences"] == yaml.safe_load(APPLICATION[1])["spec"]["ignoreDifferences"]
    assert flux["driftDetection"]["ignore"][0]["paths"] == IGNORE.pointers


def test_the_snippet_of_an_annotation_is_the_yaml_to_end_up_with():
    assert snippet_for(OPT_IN) == 'metadata:\n  annotations:\n    example.com/drain: "true"\n'
