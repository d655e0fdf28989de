import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from apps.audit.signing import public_keys_pem
from poolwarden.record.attestation import seal_record
from poolwarden.record.chain import EMPTY
from poolwarden.record.decisions import Exported
from poolwarden.record.keys import public_pem
from poolwarden.rollout.handover.documents import record_files
from portal.cli import main
from tests import ROOT
from tests.programs import program
from tests.rollout.exporting import (
    EVERYTHING,
    HELD,
    REPAIR,
    VALUES,
    Export,
    encoded,
    path_of,
    repository,
    with_budgets,
    with_gates,
    with_image,
    with_pool_like,
    with_spec,
)
from tests.support.dumps import HEADROOM, HOLD, MAILER, ONE, WAIT, Dump
from tests.support.git import git

RECORD = ".poolwarden/prod-eu/record.json"
AFTER_EXPIRY = "--at 2999-06-01"
WITH_HOLD = EVERYTHING | {"search": HOLD}


@pytest.fixture
def verify(poolwarden, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(export, files=None, options="", paths=("prod-eu",)):
        shutil.rmtree("prod-eu", ignore_errors=True)
        for name, content in (record_files(export.record()) | (files or export.files)).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        result = poolwarden(f"verify --record {RECORD} {options}", *paths)
        return result.status, " ".join((result.out + result.err).split())

    return run


@pytest.fixture(scope="module")
def done():
    return Export(EVERYTHING | {MAILER: {"protection": "add-replica"}})


@pytest.fixture(scope="module")
def held():
    first = Export(WITH_HOLD)
    export = Export(WITH_HOLD, Dump().with_applied(first.files), first.files, then=Dump())
    assert "terminateFirstRepair" in export.gates_on
    return export


def fails(result, said):
    status, text = result
    assert said in text
    return status == 1


def test_what_an_export_leaves_passes(verify, done, held):
    for export in (done, held):
        status, text = verify(export)
        assert (status, text.startswith("Nothing contradicts")) == (0, True), text


@pytest.mark.parametrize("signed", [EVERYTHING, WITH_HOLD, {"web": ONE}])
def test_a_stage_that_is_not_exported_yet_is_no_contradiction(verify, signed):
    files = with_gates(repository(), nodeRepair=True)
    export = Export(signed, Dump().with_karpenter("1.14.1", nodeRepair=True), files)
    assert not fails(verify(export), "pending: web")
    assert not fails(verify(export, paths=["prod-eu/nodepools"]), "hold no values")


@pytest.mark.parametrize("budgets", [[REPAIR | {"nodes": "2"}], [{"nodes": "20%"}], []])
def test_a_looser_budget_fails(verify, done, budgets):
    result = verify(done, with_budgets(done.files, "web", *budgets))
    assert fails(result, "error: web (prod-eu/nodepools/web.yaml:1): The owners signed")


def test_undoing_an_exported_budget_fails(verify, done):
    reverted = done.files | {path_of("builds"): repository()[path_of("builds")]}
    assert fails(verify(done, reverted), "error: builds")


def test_a_budget_that_karpenter_cannot_read_fails(verify, done):
    broken = {"nodes": "0", "reasons": ["Empty"], "schedule": "0 0 * * 7", "duration": "1h"}
    assert fails(verify(done, with_budgets(done.files, "web", REPAIR, broken)), "cannot be checked")


def test_a_tightening_is_reported_and_passes(verify, done):
    files = with_gates(with_budgets(done.files, "search", REPAIR, HELD), nodeRepair=False)
    result = verify(done, files)
    assert not fails(result, "tightened: search")
    assert "tightened: nodeRepair" in result[1]


@pytest.mark.parametrize("gate", ["terminateFirstRepair", "terminateFirstDrift", "rebootForRepair"])
@pytest.mark.parametrize(("value", "said"), [(True, "without consent"), ("${ON}", "do not show")])
def test_a_gate_without_consent_fails(verify, gate, value, said):
    export = Export(EVERYTHING | {"search": WAIT})
    files = with_gates(export.files, **{gate: value})
    assert fails(verify(export, files), said)
    assert fails(verify(export, files, paths=[VALUES]), said)
    assert fails(verify(export, files, f"--values {VALUES}", ["prod-eu/nodepools"]), said)


def test_a_gate_turned_on_ahead_of_its_stage_or_against_the_decision_fails(verify, done):
    early = Export(WITH_HOLD)
    assert fails(verify(early, with_gates(early.files, nodeRepair=True)), "before its stage")
    off = Export({"": {"repair": "off"}})
    assert fails(verify(off, with_gates(off.files, nodeRepair=True)), "repair: off")
    assert fails(verify(done, with_gates(done.files, legacyNodeRepair=True)), "repair: on")


@pytest.mark.parametrize("gate", ["nodeRepair", "legacyNodeRepair"])
def test_a_placeholder_does_not_get_a_withheld_gate_past(verify, gate):
    early = Export(WITH_HOLD)
    files = with_gates(early.files, **{gate: "${ON}"})
    assert fails(verify(early, files), f"error: {gate}")
    assert verify(early, files, f"--set {gate}=false")[0] == 0


def test_a_new_pool_fails_only_if_it_is_constrained_under_an_open_gate(verify, done):
    assert not fails(verify(done, with_pool_like(done.files, "web", "shop")), "pending: shop")
    files = with_pool_like(done.files, "vision-gpu", "training")
    assert fails(verify(done, files), "error: training")
    assert fails(verify(done, files, paths=["prod-eu/nodepools"]), "error: training")
    assert not fails(verify(done, with_gates(files, terminateFirstRepair=False)), "training")


def test_a_pool_that_becomes_constrained_under_an_open_gate_fails(verify, done):
    files = with_spec(done.files, "builds", replicas=4, limits={"nodes": 4})
    assert fails(verify(done, files), "has not consented")


@pytest.mark.parametrize(
    ("version", "now"),
    [
        ("1.15.1", "no nodes, ever on Karpenter 1.15, and from 1.16, no limit"),
        ("1.16.0", "no limit"),
    ],
)
def test_a_hold_that_lost_its_reasons_fails(verify, held, version, now):
    files = with_image(with_budgets(held.files, "search", {"nodes": "0"}), version)
    result = verify(held, files)
    assert fails(result, f"Its signed hold is gone. Repair is now: {now}.")
    assert fails(result, "terminateFirstRepair is on and can take its nodes down first")


def test_a_cap_that_lost_its_reasons_fails(verify, done):
    assert fails(verify(done, with_budgets(done.files, "web", {"nodes": "1"})), "error: web")


def test_an_upgrade_fails_only_where_it_takes_the_cap_off_a_signed_pool(verify, done):
    assert not fails(verify(done, with_image(done.files, "1.16.0")), "Nothing contradicts")
    assert not fails(verify(done, options="--karpenter 1.99.0"), "newer than Poolwarden knows")
    on = with_gates(repository(), nodeRepair=True)
    waiting = Export(EVERYTHING, Dump().with_karpenter("1.14.1", nodeRepair=True), on)
    result = verify(waiting, with_image(waiting.files, "1.16.0"))
    assert fails(result, "the cap that its owners were shown is gone")


def test_removing_exported_headroom_fails(verify):
    export = Export({"search": HEADROOM})
    assert fails(verify(export, with_spec(export.files, "search", limits={"nodes": 5})), "headroom")


def test_removing_an_exported_hold_fails_even_after_its_decision_lapsed(verify, held):
    lifted = held.files | {path_of("search"): repository()[path_of("search")]}
    assert fails(verify(held, lifted), "no budget of zero for Unhealthy")

    record = held.record()
    others = tuple(it for it in record.decisions if it.revision.subject != "search")
    lapsed = record_files(replace(record, decisions=others))
    closed = with_gates(lifted, terminateFirstRepair=False)
    assert fails(verify(held, closed | lapsed), "signed hold is gone")


def test_removing_a_second_replica_fails(verify, done):
    path = "prod-eu/apps/receipt-mailer.yaml"
    assert fails(verify(done, done.files | {path: repository()[path]}), "a second replica")


def test_an_unread_pool_fails(verify, done):
    code = b'pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}'
    assert fails(verify(done, done.files | {"prod-eu/more.py": code}), "was not read")


def test_an_overlay_is_judged_as_it_renders(verify, done):
    program("kustomize")
    patch = [{"op": "replace", "path": "/spec/disruption/budgets/2/nodes", "value": "9"}]
    overlay = {
        "resources": ["web.yaml"],
        "patches": [{"target": {"kind": "NodePool"}, "patch": yaml.safe_dump(patch)}],
    }
    files = done.files | {"prod-eu/nodepools/kustomization.yaml": encoded(overlay)}
    assert fails(verify(done, files, paths=["prod-eu/nodepools", VALUES]), "9 nodes")


def test_a_decided_workloads_overlay_is_rendered_unless_it_is_excluded(verify, done):
    program("kustomize")
    scaled = {"resources": ["../apps/receipt-mailer.yaml"]}
    scaled["replicas"] = [{"name": "receipt-mailer", "count": 1}]
    files = done.files | {"prod-eu/lab/kustomization.yaml": encoded(scaled)}
    assert fails(verify(done, files), "a second replica")
    assert not fails(verify(done, files, "--exclude lab"), "Nothing contradicts")


def test_an_expired_decision_fails_only_where_an_open_gate_rests_on_it(verify, done):
    assert fails(verify(done, options=AFTER_EXPIRY), "the decision for search has expired")
    closed = with_gates(done.files, terminateFirstRepair=False)
    assert not fails(verify(done, closed, AFTER_EXPIRY), "warning: web: Its decision expired")


def test_a_decision_edited_to_match_the_files_fails(verify, done):
    record = record_files(done.record())[RECORD].replace(b'budget": "1"', b'budget": "2"', 1)
    assert fails(verify(done, done.files | {RECORD: record}), "does not match its digest")


def test_a_gate_edited_into_the_record_still_needs_each_pools_consent(verify):
    export = Export(EVERYTHING | {"search": WAIT})
    record = replace(export.record(), gates={"terminateFirstRepair": True}, exported=Exported())
    files = with_gates(export.files, terminateFirstRepair=True) | record_files(record)
    assert fails(verify(export, files), "error: search")


def test_the_key_checks_the_envelope_beside_the_record(verify, done):
    key, record = Ed25519PrivateKey.generate(), record_files(done.record())[RECORD]
    files = done.files | {"key.pem": public_pem(key.public_key()).encode()}

    def check(content, signer=key):
        envelope = seal_record(record, cluster="prod-eu", head=EMPTY, key=signer)
        sealed = {RECORD: content, RECORD.replace(".json", ".dsse.json"): envelope}
        return verify(done, files | sealed, "--key key.pem")

    assert fails(verify(done, files, "--key key.pem"), "signature is missing")
    assert not fails(check(record), "signature is good")
    assert not fails(check(record.replace(b"\n", b"\r\n")), "signature is good")
    assert fails(check(record + b" "), "changed after the portal signed it")
    assert fails(check(record, Ed25519PrivateKey.generate()), "not trusted")
    assert not fails(check(record.decode().encode("utf-16")), "signature is good")
    assert verify(done, files, f"--key {VALUES}")[0] == 2
    assert verify(done, files, "--key=")[0] == 2


def test_another_clusters_record_does_not_stand_in_for_this_ones(verify, done):
    copied = ".poolwarden/prod-us/record.json"
    files = done.files | {copied: record_files(done.record())[RECORD]}
    assert fails(verify(done, files, f"--record {copied}"), "record of prod-eu, not of prod-us")


def test_an_override_needs_a_reason_and_hides_nothing(verify, done):
    files = with_budgets(done.files, "web", REPAIR | {"nodes": "5"})
    result = verify(done, files, "--override zone-outage")
    assert not fails(result, "OVERRIDDEN: zone-outage")
    assert "error: web" in result[1]
    assert main(["verify", "prod-eu", "--record", RECORD, "--override", " \n"]) == 1


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"{", "not a decision record"),
        (b'{"format": 1}', "not a decision record"),
        (b'{"format": 2, "cluster": "a", "gates": {}, "decisions": []}', "format 2"),
    ],
)
def test_a_record_that_cannot_be_used(verify, done, content, said):
    status, text = verify(done, done.files | {RECORD: content})
    assert (status, said in text) == (2, True)


@pytest.mark.parametrize("path", ["prod-eu/apps", "notes", "missing"])
def test_a_path_with_nothing_to_verify_never_passes(verify, path):
    export = Export({"web": ONE})
    assert verify(export, export.files | {"notes/a.txt": b"a"}, paths=[path])[0] == 2


def test_a_branch_that_the_portal_pushed_verifies_with_its_key(
    world, poolwarden, tmp_path, connected
):
    world.approve_everything(search=HOLD)
    world.export()
    git(tmp_path, "clone", "--branch", "poolwarden/prod-eu", str(world.remote.path), "clone")
    (tmp_path / "keys.pem").write_bytes(public_keys_pem())
    clone = tmp_path / "clone"
    line = f"verify --record {clone / RECORD} --key {tmp_path / 'keys.pem'}"

    result = poolwarden(line, clone / "prod-eu")
    assert (result.status, "signature is good" in result.out) == (0, True), result.out
    git(clone, "restore", "--source=origin/main", path_of("search"))
    assert poolwarden(line, clone / "prod-eu").status == 1


@pytest.mark.parametrize(
    ("trailer", "status"), [("Reviewed: yes", 1), ("Poolwarden-Override: fire", 0)]
)
def test_the_documented_ci_step_takes_its_override_from_the_commit(verify, done, trailer, status):
    docs = (ROOT / "docs/verify.md").read_text()
    workflow = yaml.safe_load(docs.split("```yaml\n")[1].partition("```")[0])
    script = workflow["jobs"]["verify"]["steps"][-1]["run"].replace("prod/", "prod-eu/")
    key, record = Ed25519PrivateKey.generate(), record_files(done.record())[RECORD]
    envelope = seal_record(record, cluster="prod-eu", head=EMPTY, key=key)
    loosened = with_budgets(done.files, "web", REPAIR | {"nodes": "5"})
    verify(done, loosened | {RECORD.replace(".json", ".dsse.json"): envelope})
    git(".", "init")
    git(".", "commit", "--allow-empty", "--message=Repair faster", "--trailer", trailer)

    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KEYS": public_pem(key.public_key()),
        "COMMIT": "HEAD",
        "RUNNER_TEMP": ".",
    }
    ran = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, check=False)
    assert (ran.returncode, b"1 error against" in ran.stdout) == (status, True), ran.stderr


def test_going_back_to_a_version_that_ignores_holds_fails(verify, held):
    assert fails(verify(held, with_image(held.files, "1.14.1")), "back at 1.14.1")
    assert fails(verify(held, options="--karpenter 1.14.1"), "back at 1.14.1")
    off = with_gates(with_image(held.files, "1.14.1"), nodeRepair=False)
    assert not fails(verify(held, off), "tightened: nodeRepair")


@pytest.mark.parametrize("tail", [b"controller: {}\n", b"settings: {}\n", b"  - broken\n"])
def test_values_that_cannot_be_parsed_hide_no_gate(verify, done, tail):
    files = with_gates(done.files, terminateFirstDrift=True)
    files[VALUES] += tail
    assert fails(verify(done, files), "It names one of Karpenter's gates")


def test_a_templated_gate_is_not_taken_for_off(verify, done):
    line = b"nodeRepair: true\n    terminateFirstDrift: {{ .Values.drift }}"
    files = done.files | {VALUES: done.files[VALUES].replace(b"nodeRepair: true", line)}
    assert fails(verify(done, files), "error: terminateFirstDrift")


def test_a_consenting_pool_that_could_not_be_refilled_fails(verify, done):
    for gate in ("staticCapacity", "reservedCapacity"):
        assert fails(verify(done, with_gates(done.files, **{gate: False})), f"with {gate} off")
    removed = done.files | {VALUES: done.files[VALUES].replace(b"staticCapacity", b"# ")}
    assert fails(verify(done, removed), "with staticCapacity off")
    grown = with_spec(done.files, "vision-gpu", replicas=9, limits={"nodes": 9})
    assert fails(verify(done, grown), "9 replicas do not fit")


def test_a_protected_workload_that_is_not_found_is_named(verify, done):
    files = done.files | {"prod-eu/apps/receipt-mailer.yaml": b"a: 1\na: 2\n"}
    assert not fails(verify(done, files), f"warning: {MAILER}: It is not in these files")
