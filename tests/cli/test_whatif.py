import pytest

ASK = "whatif pools.yaml --at 2026-12-21T10:00:00Z"
GPU = f"{ASK} --pool gpu --fault xid:79 --set nodeRepair=true"
MODEL = "ml/Deployment/model"


def test_json_has_the_documented_fields(poolwarden, manifests):
    result = poolwarden(f"{ASK} --pool web --fault kernel --set nodeRepair=true --format json")
    answer = result.json()
    assert result.status == 0
    assert (answer["outcome"], answer["drain_minutes"]) == ("replace-first", 10)
    assert answer["repair_starts"] == "2026-12-21T17:00:00Z"
    assert answer["timeline"][0].items() >= {"at": "2026-12-21T10:00:00Z", "assumed": False}.items()


def test_stated_facts_reach_the_answer(poolwarden, manifests):
    facts = (
        "--set terminateFirstRepair=true --reservation-size 10 --reservation-exclusive true "
        f"--relaunch-minutes 20 --hourly-cost 60 --startup-minutes {MODEL}=12 --follow {MODEL}"
    )
    answer = poolwarden(f"{GPU} {facts} --format json").json()
    assert (answer["outcome"], answer["idle_cost"]) == (
        "terminate-first",
        {"low": 30, "high": 30.5},
    )
    assert answer["outages"][0]["min_minutes"] == 32
    assert answer["timings"] == {
        "launch": {"low": 20, "high": 20, "samples": 0, "source": "stated"},
        "startup": {MODEL: {"low": 12, "high": 12, "samples": 0, "source": "stated"}},
    }
    text = poolwarden(f"{GPU} {facts}").out
    assert f"{MODEL}: about 12 minutes (as stated)" in text
    assert text.startswith("terminate-first: After 10 minutes")
    assert f"{MODEL}: down for" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ("", "reboot"),
        ("--reboot-permission false", "terminate-first"),
        ("--recent-reboots 2", "blocked-capacity"),
        ("--failed 3", "blocked-breaker"),
    ],
)
def test_options_change_the_outcome(poolwarden, manifests, options, outcome):
    line = f"{GPU} --fault xid:48 --set rebootForRepair=true --format json {options}"
    assert poolwarden(line).json()["outcome"] == outcome


def test_graceful_drain_can_be_tried_and_is_refused_where_it_cannot_work(poolwarden, manifests):
    line = f"{GPU} --fault kernel --reservation-size 11 --reservation-exclusive true"
    assert f"{MODEL}: no outage" in poolwarden(f"{line} --graceful-drain {MODEL}").out
    manifests.write_text(manifests.read_text() + "  strategy: {type: Recreate}\n")
    refused = poolwarden(f"{line} --graceful-drain {MODEL}")
    assert (refused.status, "Recreate" in refused.err) == (2, True)


def test_with_no_controller_in_sight_the_answer_is_unknown_with_a_hint(poolwarden, manifests):
    result = poolwarden(f"{ASK} --pool web --fault kernel")
    assert result.out.startswith("unknown:")
    assert "--set nodeRepair=true" in result.err


def test_an_unread_file_is_named_and_fails_the_command(poolwarden, manifests):
    manifests.with_name("more.yaml").write_text("apiVersion: karpenter.sh/v1\nkind: NodePool\n[")
    result = poolwarden(GPU, ".")
    assert (result.status, "more.yaml" in result.err) == (1, True)
    assert result.out.startswith("blocked-capacity:")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--pool nope", "The input has gpu and web"),
        ("--fault fire", "not-ready"),
        ("--failed 11", "has 10 nodes"),
        ("--hourly-cost nan", "not a number"),
        ("--relaunch-minutes 99999999", "Minutes must be"),
        ("--startup-minutes 5", "NAMESPACE/KIND/NAME=MINUTES"),
        ("--startup-minutes model=5", MODEL),
    ],
)
def test_a_bad_question_exits_2_with_the_cause(poolwarden, manifests, options, cause):
    result = poolwarden(f"{GPU} {options}")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
