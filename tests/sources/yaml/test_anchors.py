"""Budgets that several pools share through an anchor."""

import pytest
import yaml

from poolwarden.inventory.model import Controller, Snapshot
from poolwarden.rollout.fixing import FixRequest, fix
from poolwarden.sources.checkout import Layout
from tests.programs import program
from tests.sources.support import (
    HEAD,
    VOLUNTARY,
    after,
    block,
    checkout_of,
    under,
)

SHARED = block("""
    spec:
      common: &disruption
        consolidateAfter: 1m
        budgets: &budgets
          - &most {nodes: "5"}  # most
""")
CHART = {
    "c/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0\n",
    "c/templates/pools.yaml": "{{- range $name, $pool := .Values.pools }}\n---\n"
    + HEAD.replace("web", "{{ $name }}")
    + "spec:\n  disruption: {{- toYaml $pool.disruption | nindent 4 }}\n{{- end }}\n",
}


@pytest.mark.parametrize(
    "text",
    [
        """
         disruption:
        ~  budgets: *budgets  # ours
        +  budgets:  # ours
        +    - nodes: "5"
        +      reasons: [Underutilized, Empty, Drifted]
        +    - nodes: "1"
        +      reasons: [Unhealthy]
        """,
        """
        ~disruption: *disruption
        +disruption:
        +  consolidateAfter: 1m
        +  budgets:
        +    - nodes: "5"
        +      reasons: [Underutilized, Empty, Drifted]
        +    - nodes: "1"
        +      reasons: [Unhealthy]
        """,
        """
         disruption:
           <<: *disruption
        +  budgets:
        +    - nodes: "5"
        +      reasons: [Underutilized, Empty, Drifted]
        +    - nodes: "1"
        +      reasons: [Unhealthy]
        """,
        """
         disruption:
           budgets:
        ~    - *most
        +    - {nodes: "5", reasons: [Underutilized, Empty, Drifted]}
        +    - {nodes: "1", reasons: [Unhealthy]}
        """,
    ],
    ids=["list", "mapping", "merge", "entry"],
)
def test_a_pool_that_copies_its_budgets_gets_its_own_and_the_anchor_stays(text):
    before, expected = under(HEAD + SHARED, 2, text)
    assert after(before) == expected


def test_the_pool_that_holds_the_anchor_is_edited_once_the_others_have_their_own():
    program("helm")
    values = block("""
         pools:
           api:
             disruption: &disruption
               budgets: [{nodes: "5"}]
           web:
             disruption: *disruption
    """)
    checkout = checkout_of(CHART | {"c/values.yaml": values}, Layout("c", "", ""))
    snapshot = Snapshot(pools=checkout.pools, controller=Controller(version="1.15.1", gates={}))

    fixed = fix(checkout, snapshot, FixRequest(unhealthy="1"), objection=lambda *_: None)
    assert [it.status for it in fixed.outcomes] == ["included", "included"]
    budgets = [{"nodes": "5", "reasons": [*VOLUNTARY]}, {"nodes": "1", "reasons": ["Unhealthy"]}]
    assert yaml.safe_load(fixed.files["c/values.yaml"])["pools"] == {
        name: {"disruption": {"budgets": budgets}} for name in ("api", "web")
    }
