import pytest

from poolwarden.sources.changes import SetReplicas
from tests.sources.support import after, checkout_of, manual_step

SECOND = SetReplicas("shop/Deployment/cart", 2, None)
MINIMUM = SetReplicas("shop/Deployment/cart", 2, "cart-scaler")
KEDA = "kind: ScaledObject\nmetadata: {name: queue}\nspec: {scaleTargetRef: {name: cart}}\n"


def deployment(spec="  replicas: 1\n", namespace="shop"):
    where = f", namespace: {namespace}" if namespace else ""
    return f"apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: cart{where}}}\nspec:\n{spec}"


def autoscaler(bounds, target="cart"):
    return (
        "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\n"
        "metadata: {name: cart-scaler, namespace: shop}\n"
        f"spec:\n  scaleTargetRef:\n    kind: Deployment\n    name: {target}\n{bounds}"
    )


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("  replicas: 1 # enough\n", "  replicas: 2 # enough\n"),
        ("  replicas: 3\n", "  replicas: 3\n"),
        ("  # Not yet.\n  paused: true\n", "  replicas: 2\n  # Not yet.\n  paused: true\n"),
    ],
)
def test_replicas_are_raised_and_never_lowered(before, expected):
    assert after(deployment(before), SECOND) == deployment(expected)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("  minReplicas: 1\n  maxReplicas: 2\n", "  minReplicas: 2\n  maxReplicas: 2\n"),
        ("  minReplicas: 3\n  maxReplicas: 5\n", "  minReplicas: 3\n  maxReplicas: 5\n"),
        ("  maxReplicas: 5\n", "  minReplicas: 2\n  maxReplicas: 5\n"),
    ],
)
def test_an_autoscaler_has_its_minimum_raised_instead(before, expected):
    beside = deployment() + "---\n"
    assert after(beside + autoscaler(before), MINIMUM) == beside + autoscaler(expected)


def test_a_manifest_with_no_namespace_matches_when_it_is_the_only_one():
    assert after(deployment(namespace=""), SECOND) == deployment("  replicas: 2\n", "")


def test_a_namesake_in_another_namespace_is_left_alone():
    other = deployment(namespace="test") + "---\n"
    assert after(other + deployment(), SECOND) == other + deployment("  replicas: 2\n")


def test_a_kustomization_says_which_namespace_a_manifest_is_in():
    files = {}
    for namespace in ("shop", "test"):
        files[f"{namespace}/cart.yaml"] = deployment(namespace="")
        files[f"{namespace}/kustomization.yaml"] = f"namespace: {namespace}\nresources: [cart.yaml]"
    checkout = checkout_of(files)
    changed = checkout.apply(SECOND).files.items() - checkout.files.items()
    assert dict(changed) == {"shop/cart.yaml": deployment("  replicas: 2\n", "").encode()}


@pytest.mark.parametrize(
    ("documents", "change", "words"),
    [
        ([deployment(namespace=""), deployment(namespace="")], SECOND, "Several manifests"),
        ([deployment(namespace="test")], SECOND, "Nothing that Poolwarden can read"),
        ([deployment("  replicas: ${COUNT}\n")], SECOND, "placeholder"),
        ([deployment("  replicas: true\n")], SECOND, "whole number"),
        ([deployment(), autoscaler("  maxReplicas: 5\n")], SECOND, "decides how many"),
        ([deployment(), KEDA], SECOND, "ScaledObject queue decides"),
        ([deployment()], MINIMUM, "HorizontalPodAutoscaler cart-scaler"),
        ([autoscaler("  maxReplicas: 1\n")], MINIMUM, "maxReplicas"),
        ([autoscaler("  maxReplicas: 5\n", target="till")], MINIMUM, "does not scale"),
    ],
)
def test_replicas_that_cannot_be_raised_safely_are_manual(documents, change, words):
    step = manual_step({"cart.yaml": "---\n".join(documents)}, change)
    assert step.subject == "shop/Deployment/cart"
    assert words in step.reason
