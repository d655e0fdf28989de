"""One template or value that several pools are made from."""

import copy
import dataclasses

import pytest

from poolwarden.rollout.fixing import FixRequest, fix
from poolwarden.rollout.handover.diffs import changed_files
from poolwarden.rules.versions import with_controller
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.checkout import Checkout
from tests.programs import program
from tests.rollout.exporting import Export, repository
from tests.rollout.fleet import Fleet
from tests.sources.helm.test_charts import AS_LIST, DEFAULTS, DESCRIPTION, chart
from tests.sources.support import checkout_of
from tests.support.dumps import ONE, Dump

TEMPLATE = "prod-eu/nodepools/templates/pools.yaml"
SPELLED_OUT = """\
{{- range .Values.pools }}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {{ . }}
spec:
  disruption:
    consolidateAfter: 1m
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
{{- end }}
"""


@pytest.fixture(autouse=True)
def _helm():
    program("helm")


def export(signed):
    """Builds and its twin, which have the default budget, come from one template."""
    dump, files = Dump(), repository()
    twin = copy.deepcopy(dump.find("NodePool", "builds"))
    twin["metadata"]["name"] = "twin"
    dump.items.append(twin)
    files = {path: text for path, text in files.items() if "/nodepools/" not in path} | {
        "prod-eu/nodepools/Chart.yaml": DESCRIPTION.encode(),
        "prod-eu/nodepools/values.yaml": b"pools: [builds, twin]\n",
        TEMPLATE: SPELLED_OUT.encode(),
    }
    return Export(signed, dump, files)


def test_a_template_is_edited_once_and_each_pool_has_its_edit_and_outcome():
    both = export({"builds": ONE, "twin": ONE})
    assert both.changed == [TEMPLATE]
    assert both.files[TEMPLATE].count(b"Unhealthy") == 1
    assert [it.change.pool for it in both.plan.after.edits if it.is_to_pool] == ["builds", "twin"]
    assert [it.status for it in (*both.outcomes("builds"), *both.outcomes("twin"))] == [
        "included"
    ] * 2


@pytest.mark.parametrize("twin", [{}, {"twin": ONE | {"unhealthy_budget": "2"}}])
def test_a_pool_that_did_not_sign_the_same_keeps_the_template_as_it_is(twin):
    one = export({"builds": ONE} | twin)
    assert one.changed == []
    assert "changed NodePool twin as well" in one.manual("builds")[0].reason


def fixed(objection):
    files = chart(AS_LIST, 'budgets: [{nodes: "5"}]\n') | {
        "east.yaml": "pools:\n- name: a\n- name: b\n"
    }
    files = {path: text.encode() for path, text in files.items()}
    checkout = Checkout(files, dataclasses.replace(DEFAULTS, chart_values=("east.yaml",)))
    snapshot = with_controller(checkout.snapshot(), version="1.15.1", gates={"nodeRepair": False})
    result = fix(checkout, snapshot, FixRequest("1"), objection)
    return {path: x.count(b"Unhealthy") for path, x in changed_files(files, result.files).items()}


def test_a_shared_default_is_edited_rather_than_copied():
    assert fixed(lambda *_: None) == {"pools/values.yaml": 1}


def test_a_default_that_other_clusters_draw_on_gives_way_to_the_pools_own_value():
    def objection(edit, _earlier):
        return Unsafe("It feeds west.") if "pools/values.yaml" in edit.files else None

    assert fixed(objection) == {"east.yaml": 1}


@pytest.mark.parametrize("west", [["builds"], ["builds", "web"]])
def test_a_default_is_left_alone_when_a_neighbour_has_more_pools_on_it(west):
    files = chart(AS_LIST, 'budgets: [{nodes: "10%"}]\n') | {
        "east.yaml": "pools:\n- name: builds\n",
        "west.yaml": "pools:\n" + "".join(f"- name: {name}\n" for name in west),
    }
    fleet = Fleet("dev-east", "dev-west")
    fleet.sign_only({"builds": ONE})
    fleet.files = dict(checkout_of(files).files)
    for side in ("east", "west"):
        fleet.layouts[f"dev-{side}"] = dataclasses.replace(DEFAULTS, chart_values=(f"{side}.yaml",))

    changed = fleet.merge(alone="dev-east").changed[""]
    assert ("pools/values.yaml" in changed) == (west == ["builds"])
    assert "web" not in fleet.repair_budgets("dev-west")
