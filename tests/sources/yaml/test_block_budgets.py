import pytest

from poolwarden.inventory.model import Budget
from poolwarden.rules.budgets import PlannedBudget
from poolwarden.sources.changes import SetBudgets, SetNodeLimit
from tests.sources.support import REPAIR, VOLUNTARY, after, block, pool

SIMPLE = """
    spec:
      disruption:
        budgets:
          - nodes: "5"
"""
SIMPLE_AFTER = """
    spec:
      disruption:
        budgets:
          - nodes: "5"
            reasons: [Underutilized, Empty, Drifted]
          - nodes: "1"
            reasons: [Unhealthy]
"""


def budgets(text):
    return pool("spec:\n  disruption:\n") + "".join(
        f"    {line}" if line.strip() else line for line in block(text).splitlines(keepends=True)
    )


def test_comments_stay_with_their_entries_and_spacing_is_copied():
    assert after(
        budgets("""
            budgets:
              # Quiet at night.
              - nodes: "0"  # none at all
                schedule: "0 22 * * *"
                duration: 8h

              - nodes: "5"   # by day, and
                             # at weekends
                # duration: 1h
              # - nodes: "9"
            # Wait a while.
            consolidateAfter: 5m
        """)
    ) == budgets("""
        budgets:
          # Quiet at night.
          - nodes: "0"  # none at all
            reasons: [Underutilized, Empty, Drifted]
            schedule: "0 22 * * *"
            duration: 8h

          - nodes: "5"   # by day, and
                         # at weekends
            reasons: [Underutilized, Empty, Drifted]
            # duration: 1h

          - nodes: "1"
            reasons: [Unhealthy]
          # - nodes: "9"
        # Wait a while.
        consolidateAfter: 5m
    """)


def test_an_indentless_list_keeps_its_quotes_and_its_block_reasons():
    assert after(
        budgets("""
            budgets:
            - nodes: '2'
            - reasons:
              - "Drifted"
              nodes: '1'
        """)
    ) == budgets("""
        budgets:
        - nodes: '2'
          reasons:
          - 'Underutilized'
          - 'Empty'
          - 'Drifted'
        - reasons:
          - "Drifted"
          nodes: '1'
        - nodes: '1'
          reasons:
          - 'Unhealthy'
    """)


@pytest.mark.parametrize(
    "dress",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: text.rstrip("\n"), id="no final newline"),
        pytest.param(lambda text: "\ufeff" + text, id="byte order mark"),
        pytest.param(lambda text: "# Größe 日本語 🚀\n" + text, id="non-ascii"),
        pytest.param(lambda text: "%YAML 1.1\n---\n" + text + "...\n", id="markers"),
        pytest.param(lambda text: "a: 1\r\n---\r\n" + text, id="mixed line ends"),
        pytest.param(lambda text: text + "  weight: ${WEIGHT}\n", id="placeholder"),
        pytest.param(lambda text: text + "  limits: {cpu: ${CPU}}\n", id="placeholder in flow"),
        pytest.param(
            lambda text: f"---\n{pool(SIMPLE, 'web2')}---\n---\n{text}---\n# The end.\n",
            id="several documents",
        ),
        pytest.param(
            lambda text: "kind: List\nitems:\n- " + text.rstrip().replace("\n", "\n  ") + "\n",
            id="list",
        ),
    ],
)
def test_the_same_edit_is_made_whatever_surrounds_it(dress):
    assert after(dress(pool(SIMPLE))) == dress(pool(SIMPLE_AFTER))


@pytest.mark.parametrize("null", ["", " null", " ~", " {}"])
def test_an_empty_disruption_block_is_filled_in(null):
    assert after(pool(f"spec:\n  disruption:{null}  # defaults\n  weight: 1\n")) == pool("""
        spec:
          disruption:  # defaults
            consolidateAfter: 0s
            budgets:
              - nodes: "10%"
                reasons: [Underutilized, Empty, Drifted]
              - nodes: "1"
                reasons: [Unhealthy]
          weight: 1
    """)


@pytest.mark.parametrize("empty", ["", " null", " []"])
def test_empty_budgets_become_a_block_list(empty):
    assert after(budgets(f"budgets:{empty} # none\n"), SetBudgets("web", (REPAIR,))) == budgets("""
        budgets: # none
          - nodes: "1"
            reasons: [Unhealthy]
    """)


def test_a_new_block_follows_the_indentation_of_the_file():
    before = block("""
        apiVersion: karpenter.sh/v1
        kind: NodePool
        metadata:
            name: web
        spec:
            template:
                spec:
                    taints:
                    -   key: 'a'
    """)
    window = Budget(nodes="0", reasons=("Unhealthy",), schedule="@daily", duration="1h30m")
    assert after(before, SetBudgets("web", (PlannedBudget(window, None),))) == before + (
        "    disruption:\n"
        "        consolidateAfter: 0s\n"
        "        budgets:\n"
        "        -   nodes: '0'\n"
        "            reasons: [Unhealthy]\n"
        "            schedule: '@daily'\n"
        "            duration: 1h30m\n"
    )


NOTE = "spec:\n  template:\n    metadata:\n      annotations:\n        note: "
LIMIT = "  limits:\n    nodes: 3\n"


@pytest.mark.parametrize(
    ("scalar", "rest"),
    [
        ("|\n          one\n          # not a comment\n", "\n\n"),
        (">-  # folded\n          one\n", "# Next.\n"),
        ("|+\n          one\n\n\n", "---\na: 1\n"),
    ],
)
def test_a_block_scalar_before_the_insertion_keeps_its_value(scalar, rest):
    assert after(pool(NOTE + scalar) + rest, SetNodeLimit("web", 3)) == (
        pool(NOTE + scalar + LIMIT) + rest
    )


def test_nothing_is_put_after_a_block_scalar_that_ends_the_file_without_a_newline():
    before = pool(NOTE + "|\n          one")
    assert after(before, SetNodeLimit("web", 3)) == before.replace("spec:\n", "spec:\n" + LIMIT)


def test_a_deleted_entry_leaves_its_comments_and_blank_lines():
    assert after(
        budgets("""
            budgets:
              # Held for the audit.
              - nodes: "0"  # see the runbook

                # Repair only.
                reasons: [Unhealthy]
              - nodes: "5"
        """),
        SetBudgets("web", (PlannedBudget(Budget(nodes="5"), 1),)),
    ) == budgets("""
        budgets:
          # Held for the audit.
          # see the runbook

            # Repair only.
          - nodes: "5"
    """)


def test_deleting_every_entry_leaves_an_empty_list_rather_than_the_default():
    assert after(pool(SIMPLE).rstrip(), SetBudgets("web", ())) == budgets("budgets: []")


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (" [Unhealthy, Drifted]", " [Drifted]"),
        (" [Drifted, Unhealthy]  # both", " [Drifted]  # both"),
        ("\n  - Unhealthy\n  - Drifted # AMIs", "\n  - Drifted # AMIs"),
        (" [\n    Drifted,\n    Unhealthy\n  ]", " [\n    Drifted\n  ]"),
        (" [\n    Drifted,\n    Unhealthy,\n  ]", " [\n    Drifted,\n  ]"),
        (" [\n    Unhealthy, # new\n    Drifted,\n  ]", " [\n    # new\n    Drifted,\n  ]"),
        (" ['Empty']", " ['Drifted']"),
        (" []", " [Drifted]"),
    ],
)
def test_one_reason_goes_and_the_others_stay_as_written(before, expected):
    entry = 'budgets:\n- nodes: "2"\n  reasons:{}\n'
    change = SetBudgets("web", (PlannedBudget(Budget(nodes="2", reasons=("Drifted",)), 0),))
    assert after(budgets(entry.format(before)), change) == budgets(entry.format(expected))


@pytest.mark.parametrize(
    ("before", "expected"),
    [("'2'", "'20%'"), ("10%", '"20%"'), ("2", '"20%"'), ('&most "2"', '&most "20%"')],
)
def test_nodes_is_rewritten_as_a_quoted_string(before, expected):
    entry = "budgets:\n- nodes: {}   # most\n"
    change = SetBudgets("web", (PlannedBudget(Budget(nodes="20%"), 0),))
    assert after(budgets(entry.format(before)), change) == budgets(entry.format(expected))


def test_anchors_and_aliases_that_the_edit_does_not_reach_are_kept():
    before = budgets("""
        budgets:
          - nodes: &few "2"
            reasons: &voluntary [Underutilized, Empty, Drifted]
          - nodes: *few
            reasons: *voluntary
    """)
    assert after(before) == before + '      - nodes: "1"\n        reasons: [Unhealthy]\n'


def test_a_key_is_added_beside_a_merge_that_does_not_supply_it():
    before = budgets("""
        window: &night {schedule: "0 22 * * *", duration: 8h}
        budgets:
          - nodes: "0"
            <<: *night
    """)
    night = Budget(nodes="0", reasons=VOLUNTARY, schedule="0 22 * * *", duration="8h")
    assert after(before, SetBudgets("web", (PlannedBudget(night, 0),))) == (
        before + "        reasons: [Underutilized, Empty, Drifted]\n"
    )


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("  limits:\n    nodes: 6  # brokers\n", "  limits:\n    nodes: 7  # brokers\n"),
        ("  limits:\n    nodes: '6'\n", "  limits:\n    nodes: '7'\n"),
        ('  limits:\n    nodes: "7"\n', '  limits:\n    nodes: "7"\n'),
        ("  limits: {cpu: 8}\n", "  limits: {cpu: 8, nodes: 7}\n"),
        ("  replicas: 6\n", "  replicas: 6\n  limits:\n    nodes: 7\n"),
    ],
)
def test_the_node_limit_is_set(before, expected):
    assert after(pool("spec:\n" + before), SetNodeLimit("web", 7)) == pool("spec:\n" + expected)


def test_a_blank_line_survives_the_deletion_of_the_unterminated_line_below_it():
    kept = budgets('budgets:\n- nodes: "5"\n\n')
    change = SetBudgets("web", (PlannedBudget(Budget(nodes="5"), 0),))
    assert after(kept + '    - nodes: "0"', change) == kept


def test_an_alias_for_a_single_value_is_written_over_and_its_anchor_stays():
    before = pool("spec:\n  replicas: &size 6\n  limits:\n    nodes: *size\n")
    assert after(before, SetNodeLimit("web", 7)) == before.replace("*size", "7")
