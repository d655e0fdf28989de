"""A dump that leaves something out never takes a signer or a consent away."""

import pytest
import yaml

from apps.fleet.selectors import view_of
from tests.support import dumps
from tests.support.dumps import Dump

NIGHTLY = """
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: vision, labels: {team: research}}
spec:
  jobTemplate:
    spec: {template: {spec: {nodeSelector: {pool: vision-gpu}, tolerations: [operator: Exists]}}}
"""
NO_CRONJOBS = b'\n{"apiVersion": "batch/v1", "kind": "CronJobList", "items": []}'


def awaiting_research(world, dump):
    world.upload(dump)
    world.approve_everything(**{"vision-gpu": None})
    decision = world.propose("vision-gpu", dumps.TERMINATE_FIRST, dumps.EXCLUSIVE)
    for team in ("capacity", "storefront"):
        world.sign(decision, team)
    return decision


def assert_still_awaited(world, decision):
    decision = world.reread(decision)
    assert decision.state == "in-review"
    assert "research" in {seat.team for seat in decision.seats.all()}
    assert not world.gate().on


def test_a_cronjob_is_kept_until_a_dump_lists_its_kind(bare_world):
    decision = awaiting_research(bare_world, Dump([*Dump().items, yaml.safe_load(NIGHTLY)]))
    for _ in range(2):
        assert "CronJobs are kept" in " ".join(bare_world.upload().result["unknown"])
        assert_still_awaited(bare_world, decision)
    bare_world.upload(Dump().content() + NO_CRONJOBS)
    assert "vision/CronJob/nightly" not in view_of(bare_world.cluster).workloads


def test_a_workload_keeps_its_own_team_when_its_controller_is_left_out(bare_world):
    def dump():
        return Dump().with_app("vision", "ocr", "vision-gpu", nodes=(0, 1), team="research")

    decision = awaiting_research(bare_world, dump())
    for _ in range(2):
        bare_world.upload(dump().without("Deployment"))
        assert_still_awaited(bare_world, decision)


def test_a_dump_of_some_namespaces_is_partial(bare_world):
    dump = Dump().with_app("ml", "train", "vision-gpu", nodes=(0, 1), team="research")
    decision = awaiting_research(bare_world, dump)
    dump.without("Namespace")
    dump.items = [it for it in dump.items if it["metadata"].get("namespace") != "ml"]
    result = bare_world.upload(dump).result
    assert "no workloads in ml" in result["unknown"][0]
    assert result["workloads"] is None
    assert_still_awaited(bare_world, decision)


@pytest.mark.parametrize(
    "kinds", [["StatefulSet"], ["Deployment"], ["Deployment", "ReplicaSet", "StatefulSet"]]
)
def test_leaving_out_controllers_makes_nothing_stale_and_opens_no_gate(world, kinds, all_approved):
    world.upload(Dump().without(*kinds))
    assert [world.reread(it).state_reasons for it in all_approved.values()] == [[]] * 4
    assert not world.gate().on
    world.upload()
    assert world.gate().on


def test_a_pool_that_still_has_nodes_is_not_retired(world, all_approved):
    decision, dump = all_approved["search"], Dump()
    dump.items.remove(dump.find("NodePool", "search"))
    result = world.upload(dump).result
    assert (result["retired_pools"], world.reread(decision).state) == ([], "approved")
    assert "still have nodes (search)" in result["unknown"][0]
    assert not world.gate().on
