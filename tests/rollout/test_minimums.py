"""Each kind's minimum is raised in the object that its team writes."""

import pytest
import yaml

from poolwarden.inventory.reader import read_files
from poolwarden.rollout.checkouts import Checkouts
from poolwarden.rollout.steps import run_steps
from poolwarden.rollout.workloads.minimums import minimum_steps
from poolwarden.rules.redundancy import is_single
from poolwarden.sources.checkout import Checkout, Layout
from tests.rollout.exporting import encoded

POD = {"metadata": {"labels": {"app": "it"}}, "spec": {"containers": [{"name": "it"}]}}
PINNED = [{"revisionName": "it-00001", "percent": 100}]
EACH_BROKER = {"listeners": [{"configuration": {"brokers": [{"broker": 0, "host": "a.example"}]}}]}


def manifest(api_version, kind, annotations=None, **spec):
    metadata = {"name": "it", "namespace": "team", "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def model(**parts):
    return [manifest("serving.kserve.io/v1beta1", "InferenceService", **parts)]


def scaled(annotations=None, **limits):
    target = {"scaleTargetRef": {"name": "it"}}
    return [
        manifest("apps/v1", "Deployment", template=POD),
        manifest("keda.sh/v1alpha1", "ScaledObject", annotations, **target, **limits),
    ]


def ray(**group):
    return {
        "gcsFaultToleranceOptions": {"redisAddress": "redis:6379"},
        "headGroupSpec": {"template": POD},
        "workerGroupSpecs": [{"groupName": "gpu", "template": POD, **group}],
    }


def ray_service(**group):
    return [manifest("ray.io/v1", "RayService", rayClusterConfig=ray(**group))]


def knative(bounds, named=None, **spec):
    annotations = {f"autoscaling.knative.dev/{key}": it for key, it in bounds.items()}
    metadata = ({"annotations": annotations} if bounds else {}) | (named or {})
    template = {"spec": POD["spec"]} | ({"metadata": metadata} if metadata else {})
    return [manifest("serving.knative.dev/v1", "Service", template=template, **spec)]


def kafka(*pools, **spec):
    """Each pool is its number of replicas and its roles."""
    objects = [manifest("kafka.strimzi.io/v1", "Kafka", **spec)]
    for number, (replicas, *roles) in enumerate(pools):
        pool = manifest("kafka.strimzi.io/v1", "KafkaNodePool", replicas=replicas, roles=roles)
        pool["metadata"] |= {"name": f"pool-{number}", "labels": {"strimzi.io/cluster": "it"}}
        objects.append(pool)
    return objects


def pods(labels, owner, count):
    owned = {"apiVersion": owner[0], "kind": owner[1], "name": owner[2], "controller": True}
    metadata = {"namespace": "team", "labels": labels, "ownerReferences": [owned]}
    return [
        {"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": f"node-{number}"}}
        | {"metadata": metadata | {"name": f"{owner[2]}-{number}"}}
        for number in range(count)
    ]


def kafka_pods(role, count):
    marks = {"strimzi.io/cluster": "it", "strimzi.io/kind": "Kafka"}
    marks |= {f"strimzi.io/{role}-role": "true", "strimzi.io/component-type": role}
    return pods(marks, ("core.strimzi.io/v1", "StrimziPodSet", f"it-{role}"), count)


def ray_workers(count):
    marks = {"ray.io/originated-from-cr-name": "it", "ray.io/originated-from-crd": "RayService"}
    return pods(marks | {"ray.io/group": "gpu"}, ("ray.io/v1", "RayCluster", "it-abcde"), count)


def raised(objects, running=()):
    files = {"apps/it.yaml": encoded(*objects)}
    [workload] = read_files({"dump.yaml": encoded(*objects, *running)}).workloads
    steps = list(minimum_steps(workload, fresh=False, notes=()))
    run = run_steps(steps, Checkouts.of(Checkout(files, Layout("", "", "apps"))))
    return run.outcomes, run.after.holding("workloads").files["apps/it.yaml"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (scaled(minReplicaCount=1), scaled(minReplicaCount=2)),
        (scaled(), scaled(minReplicaCount=2)),
        (
            model(predictor={"minReplicas": 3}, transformer={"maxReplicas": 0}, explainer={}),
            model(
                predictor={"minReplicas": 3},
                transformer={"minReplicas": 2, "maxReplicas": 0},
                explainer={},
            ),
        ),
        *(
            ([manifest(api, kind, **{key: 1}, **rest)], [manifest(api, kind, **{key: 2}, **rest)])
            for api, kind, key, rest in (
                ("argoproj.io/v1alpha1", "Rollout", "replicas", {"template": POD}),
                ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "replicas", {}),
                ("postgresql.cnpg.io/v1", "Cluster", "instances", {}),
            )
        ),
        (
            [manifest("ray.io/v1", "RayCluster", **ray(replicas=1, minReplicas=1))],
            [manifest("ray.io/v1", "RayCluster", **ray(replicas=2, minReplicas=2))],
        ),
        (ray_service(replicas=1, minReplicas=1), ray_service(replicas=2, minReplicas=2)),
        (knative({}), knative({"min-scale": "2"})),
        (
            knative({"minScale": "1", "max-scale": "0"}),
            knative({"minScale": "2", "max-scale": "0"}),
        ),
    ],
)
def test_only_the_minimum_changes_and_the_service_is_no_longer_single(before, after):
    _, content = raised(before)
    assert list(yaml.safe_load_all(content)) == after
    assert is_single(read_files({"it.yaml": content}).workloads[0]) is False
    assert {it.status for it in raised(after)[0]} == {"in-place"}


def test_the_end_of_scaling_to_zero_is_pointed_out():
    [outcome], _ = raised(scaled(minReplicaCount=0))
    assert "could scale to zero" in outcome.notes[0]


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        (scaled(minReplicaCount=1, maxReplicaCount=1), "maxReplicaCount must first be raised"),
        (scaled({"autoscaling.keda.sh/paused-replicas": "1"}), "KEDA is paused"),
        (model(predictor={"maxReplicas": 1}), "maxReplicas must first be raised"),
        (knative({"min-scale": "1", "maxScale": "1"}), "maxScale must first be raised"),
        (knative({}, {"name": "it-blue"}), "Give it a new name"),
        (knative({}, traffic=PINNED), "Traffic is pinned"),
        (ray_service(replicas=1, maxReplicas=1), "maxReplicas must first be raised"),
    ],
)
def test_an_edit_that_would_not_hold_is_a_manual_step(objects, said):
    [outcome], content = raised(objects)
    assert (said in outcome.manual.reason, content) == (True, encoded(*objects))


def test_knative_is_given_its_annotation_as_text():
    [outcome], _ = raised(knative({}, traffic=PINNED))
    metadata = yaml.safe_load(outcome.manual.snippet)["spec"]["template"]["metadata"]
    assert metadata == {"annotations": {"autoscaling.knative.dev/min-scale": "2"}}
    assert "new revision" in outcome.notes[-1]


def test_a_ray_service_is_edited_and_its_running_cluster_is_left_to_a_person():
    (in_git, running), _ = raised(ray_service(replicas=1), ray_workers(1))
    assert (in_git.status, running.status) == ("included", "manual")
    assert "only to the next RayCluster" in running.manual.reason
    merged = ray_service(replicas=2, minReplicas=2)
    assert [it.status for it in raised(merged, ray_workers(1))[0]] == ["in-place", "manual"]
    assert [it.status for it in raised(merged, ray_workers(2))[0]] == ["in-place"]


@pytest.mark.parametrize(
    ("before", "running", "after"),
    [
        (
            kafka((3, "controller"), (0, "broker"), (1, "broker")),
            kafka_pods("controller", 3) + kafka_pods("broker", 1),
            kafka((3, "controller"), (0, "broker"), (2, "broker")),
        ),
        (
            kafka(kafka={"replicas": 1}, zookeeper={"replicas": 1}),
            kafka_pods("zookeeper", 1) + kafka_pods("broker", 1),
            kafka(kafka={"replicas": 2}, zookeeper={"replicas": 3}),
        ),
        (kafka((1, "broker"), (1, "broker")), kafka_pods("broker", 2), None),
    ],
)
def test_kafka_gets_brokers_and_zookeeper_nodes_where_strimzi_reads_them(before, running, after):
    outcomes, content = raised(before, running)
    assert list(yaml.safe_load_all(content)) == (after or before)
    assert not any(it.manual for it in outcomes)
    assert "replication factor" in outcomes[-1].notes[0]


@pytest.mark.parametrize(
    ("objects", "role", "said"),
    [
        (kafka((1, "controller", "broker")), "controller", "static quorum"),
        (kafka((1, "broker"), kafka=EACH_BROKER), "broker", "needs an entry as well"),
        (kafka(kafka={"replicas": 1}), "broker", "No KafkaNodePool"),
    ],
)
def test_kafka_is_left_to_a_person_where_another_node_is_not_safe(objects, role, said):
    [outcome], content = raised(objects, kafka_pods(role, 1))
    assert (said in outcome.manual.reason, content) == (True, encoded(*objects))
