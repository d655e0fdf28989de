"""One cluster's dump, sent as another's."""

import io
import json

import pytest
import yaml
from django.core.files.base import ContentFile

from apps.fleet.selectors import view_of
from apps.fleet.services.clusters import create_cluster
from apps.imports.from_git import request_import_from_git
from apps.imports.models import Import, UploadChunk
from poolwarden.inventory.model import Identity
from poolwarden.inventory.reader import read_stream
from portal.demo.dumps import dump_of
from portal.demo.fleet import PRODUCTION, STAGING
from tests.imports.connected import live, live_page, on_schedule, put_connection, read_now
from tests.imports.test_pushes import push, whole
from tests.support import dumps
from tests.support.driver import run_job
from tests.support.dumps import Dump


def karpenter_in(dump):
    return dump.find("Deployment", "karpenter")["spec"]["template"]["spec"]["containers"][0]


def of(name="prod-eu", uid="uid-1"):
    dump = Dump()
    if name:
        karpenter_in(dump)["env"].append({"name": "CLUSTER_NAME", "value": name})
    if uid:
        dump.find("Namespace", "kube-system")["metadata"]["uid"] = uid
    return dump


def file_of(dump):
    return ContentFile(dump.content(), name="dump.json")


def page_of(world, upload, by="platform"):
    return world.browser(by).get(upload.get_absolute_url()).text


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_the_name_and_the_uid_are_read(write):
    content = write({"apiVersion": "v1", "kind": "List", "items": of().items}).encode()
    found = read_stream(io.BytesIO(content), name="dump").identity
    assert found == Identity(names=("prod-eu",), uids=("uid-1",))


def test_a_flag_wins_and_a_placeholder_says_nothing():
    flagged = of()
    karpenter_in(flagged)["args"] = ["--cluster-name", "by-flag"]
    assert flagged.snapshot().identity.names == ("by-flag",)
    assert of("${CLUSTER_NAME}").snapshot().identity.names == ()


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"name": "staging"}, "CLUSTER_NAME is staging, and was prod-eu"),
        ({"uid": "uid-2"}, "kube-system is uid-2, and was uid-1"),
    ],
)
def test_the_wrong_dump_is_refused_and_voids_nothing(bare_world, other, said):
    bare_world.upload(of())
    decision, before = bare_world.approve("builds", dumps.ONE), bare_world.cluster
    wrong = bare_world.upload(of(**other).without_pool("builds"))
    assert said in wrong.job.error
    assert said in bare_world.events("import.failed")[0].reason
    assert bare_world.reread(decision).state == "approved"
    assert bare_world.cluster.snapshot_digest == before.snapshot_digest
    assert not UploadChunk.objects.exists()
    assert bare_world.api("auditor").read(f"imports/{wrong.pk}/")["looks_like_another_cluster"]
    assert "Upload and replace" in page_of(bare_world, wrong)
    assert "Upload and replace" not in page_of(bare_world, wrong, by="auditor")
    assert bare_world.upload(of()).job.state == "succeeded"


def test_the_sample_of_staging_is_not_taken_for_production(bare_world, shared):
    bare_world.upload((shared / "samples" / "production.json").read_bytes())
    wrong = bare_world.upload((shared / "samples" / "staging.json").read_bytes())
    assert "CLUSTER_NAME is staging, and was production" in wrong.job.error


def test_the_demos_dumps_are_told_apart(bare_world):
    bare_world.upload(Dump(dump_of(PRODUCTION)["items"]))
    assert bare_world.upload(Dump(dump_of(STAGING)["items"])).looks_like_another_cluster


def test_with_nothing_to_compare_a_dump_that_names_another_cluster_here_is_refused(world):
    create_cluster(actor=world.actors["platform"], name="staging", environment="non-production")
    assert "CLUSTER_NAME is staging, another cluster here" in world.upload(of("staging")).job.error
    assert world.upload(of("eks-prod-eu")).job.state == "succeeded"


def test_an_import_that_names_no_cluster_is_accepted_and_forgets_nothing(world, connected):
    assert world.upload(of()).job.state == "succeeded"
    assert world.upload(of(None, None)).job.state == "succeeded"
    from_git = request_import_from_git(actor=world.actors["platform"], cluster=world.cluster)
    assert run_job(from_git).job.state == "succeeded"
    assert world.upload(of("staging", None)).looks_like_another_cluster
    assert world.upload(of(None, "uid-2")).looks_like_another_cluster


@pytest.mark.parametrize(("by", "path"), [("api", "/api/v1/clusters"), ("browser", "/clusters")])
def test_a_confirmed_dump_replaces_the_cluster_and_inherits_nothing(bare_world, by, path):
    bare_world.upload(of().with_app("shop", "cart", "web"))
    rebuilt = of("rebuilt", None).with_app("shop", "cart", "builds")
    client = getattr(bare_world, by)("platform")
    client.post(f"{path}/prod-eu/imports/", {"file": file_of(rebuilt), "replace": "true"})
    upload = run_job(Import.objects.first())
    assert "CLUSTER_NAME is rebuilt, and was prod-eu" in page_of(bare_world, upload)
    assert "is rebuilt" in bare_world.events("import.succeeded")[-1].after["replaced"][0]
    snapshot = view_of(bare_world.cluster).snapshot
    assert snapshot.identity == Identity(names=("rebuilt",))
    assert not any(it.remembered for it in snapshot.workloads)


def test_a_push_from_another_cluster_waits_for_a_confirmed_upload(bare_world):
    token = put_connection(bare_world, kind="push").json()["push_token"]
    push(token, whole(of()))
    assert "upload a dump" in push(token, whole(of(uid="uid-2"))).job.error
    assert "another cluster" in live(bare_world)["connection"]["problem"]
    confirmed = {"file": file_of(of(uid="uid-2")), "replace": "true"}
    bare_world.api("platform").post("/api/v1/clusters/prod-eu/imports/", confirmed)
    run_job(Import.objects.first())
    assert push(token, whole(of(uid="uid-2"))).job.state == "succeeded"


@pytest.mark.parametrize("by", ["api", "page"])
def test_a_live_read_of_another_cluster_is_confirmed_once(watched, server, by):
    server.dump = of()
    read_now(watched)
    server.dump = of(uid="uid-2")
    refused = on_schedule()
    assert "looks like another cluster" in live_page(watched)
    assert "Read it again and replace" in page_of(watched, refused)

    watched.api("platform").send("clusters/prod-eu/syncs/")
    unconfirmed = Import.objects.first()
    if by == "api":
        watched.api("platform").send("clusters/prod-eu/syncs/", replace=True)
    else:
        watched.browser("platform").post("/clusters/prod-eu/sync/", {"replace": ""})
    assert run_job(unconfirmed).looks_like_another_cluster
    assert run_job(Import.objects.first()).job.state == "succeeded"
    assert on_schedule().job.state == "succeeded"
    server.dump = of(uid="uid-3")
    assert on_schedule().looks_like_another_cluster
