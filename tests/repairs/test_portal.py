import json

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import escape

from apps.fleet.models import Cluster
from apps.imports.services import request_import
from apps.jobs.models import Job
from apps.notifications.models import Notice
from apps.repairs.models import LoggedRepair
from poolwarden.repairlog.model import Between
from portal.demo.clusters import DEV
from portal.demo.dumps import dump_of
from portal.demo.repairs import replay_a_week
from tests.repairs.incidents import Incident, at
from tests.support.driver import run_job
from tests.support.dumps import EXCLUSIVE, PHOTO_SEARCH, WAIT

REPAIRS = "clusters/prod-eu/repairs/"


@pytest.fixture
def site(world):
    Cluster.objects.update(read_at=at(-10), workloads_read_at=at(-10))
    return world


def upload(world, dump, minutes, **options):
    file = ContentFile(dump.content(), name="dump.json")
    asked = request_import(
        actor=world.actors["platform"], cluster=world.cluster, file=file, **options
    )
    Job.objects.filter(pk=asked.job_id).update(created_at=at(minutes))
    done = run_job(asked)
    assert done.job.state == "succeeded", done.job.error


def told():
    return list(Notice.objects.filter(kind__startswith="repair-").order_by("pk"))


def test_two_gpu_nodes_trip_the_breaker_and_their_owners_hear_of_it(site):
    site.approve("vision-gpu", WAIT, EXCLUSIVE | {"hourly_cost": 12})
    dump = Incident().loses_gpu("vision-gpu-0", 0).loses_gpu("vision-gpu-1", 1)
    upload(site, dump, 5)
    assert told() == []
    upload(site, dump, 15)
    upload(site, dump, 20)
    [waits] = told()
    assert (waits.teams, waits.path) == (["capacity", "storefront"], "/clusters/prod-eu/live/")
    assert waits.title == (
        "2 broken nodes of vision-gpu in prod-eu wait for a person, because of the breaker"
    )
    assert "at least 29 minutes, which cost at least $5.80" in waits.body
    # Removing the other one would take photo-search down.
    assert waits.body.endswith("kubectl delete node/vision-gpu-0 --wait=false")
    upload(site, dump.removes("vision-gpu-0"), 30)
    upload(site, dump.launches("vision-gpu-7", 40).moves_pods(None, "vision-gpu-7"), 45)
    upload(site, dump.removes("vision-gpu-1"), 50)
    upload(site, dump.launches("vision-gpu-8", 61).moves_pods(None, "vision-gpu-8"), 65)

    _, full, ended = told()
    assert full.title.endswith("because of a full pool")
    assert "It takes photo-search down." in full.body
    assert "photo-search was down for up to 20 minutes" in ended.body
    assert "1 hour 40 minutes, which cost $20.00" in ended.body
    assert [len(site.events(f"repair.{it}")) for it in ("opened", "waiting", "ended")] == [2, 3, 2]
    assert site.events("repair.without-consent") == []

    newest = site.api("outsider").read(REPAIRS)["results"][0]
    assert (newest["node"], newest["state"]) == ("vision-gpu-1", "ended")
    assert (newest["predicted"]["outcome"], newest["outcome"], newest["consent"]) == (
        "blocked-breaker",
        "terminate-first",
        "not-needed",
    )
    assert [it["cause"] for it in newest["waits"]] == ["toleration", "breaker", "capacity"]
    assert newest["idle_cost"] == {"low": 12, "high": 12}
    [affected] = newest["affected"]
    assert (affected["workload"], affected["owner"]) == (PHOTO_SEARCH, "storefront")
    assert affected["outage_minutes"] == {"low": 0, "high": 20}


def test_a_read_with_no_change_writes_nothing_and_still_counts_the_cost(site):
    dump = Incident().loses_gpu("vision-gpu-1", 0)
    upload(site, dump, 15)
    with CaptureQueriesContext(connection) as made:
        upload(site, dump, 75)
    writes = [it["sql"] for it in made if it["sql"].startswith(("INSERT", "UPDATE"))]
    assert not [it for it in writes if LoggedRepair._meta.db_table in it or "_notice" in it]
    [repair] = site.api("auditor").read(REPAIRS)["results"]
    assert (repair["idle_minutes"], repair["idle_cost"]) == ({"low": 75, "high": None}, None)


def test_an_old_dump_does_not_open_an_ended_repair_again(site):
    upload(site, Incident().fails("search-1", 0), 5)
    upload(site, Incident().replaces("search-1", "search-7", 40), 45)
    upload(site, Incident().fails("search-1", 0), 50)
    assert [it.ended_at for it in LoggedRepair.objects.all()] == [at(45)]


def test_an_old_dump_narrows_no_range(site):
    upload(site, Incident().loses_gpu("vision-gpu-1", 0), 5)
    upload(site, Incident(), 100)
    [repair] = site.api("auditor").read(REPAIRS)["results"]
    assert repair["idle_minutes"] == {"low": 5, "high": None}
    upload(site, Incident().replaces("vision-gpu-1", "vision-gpu-7", 102), 105)
    assert LoggedRepair.objects.get().repair.removed == Between(at(5), at(105))


def test_the_list_is_filtered_and_paged_and_refuses_a_wrong_filter(site):
    dump = Incident().fails("web-1", 0).fails("web-2", 0).fails("search-1", 0)
    upload(site, dump, 5)
    upload(site, dump.recovers("web-1", 7), 10)
    api = site.api("auditor")

    def nodes(**query):
        return [it["node"] for it in api.read(REPAIRS, **query)["results"]]

    assert nodes(pool="web") == ["web-2", "web-1"]
    assert nodes(state="open") == ["web-2", "search-1"]
    assert nodes(state="ended") == nodes(page=2, page_size=1) == ["web-1"]
    for wrong in ({"state": "closed"}, {"pol": "web"}, {"pool": "a\0"}):
        assert api.get(f"/api/v1/{REPAIRS}", wrong).status_code == 400
    assert api.get("/api/v1/clusters/none/repairs/").status_code == 404


def removals(world, **query):
    report = world.api("auditor").read("clusters/prod-eu/evidence/", **query)
    listed = [it for it in report["exceptions"] if it["kind"] == "terminated-without-consent"]
    return listed, [it for it in report["unknowns"] if "terminate-first" in it]


def test_the_evidence_lists_a_terminate_first_without_consent_and_no_other(site):
    site.approve_everything(search=WAIT)
    dump = Incident(terminateFirstRepair=True).loses_gpu("vision-gpu-1", 0).fails("search-1", 0)
    upload(site, dump, 5)
    earlier = timezone.now().isoformat()
    upload(site, dump.removes("vision-gpu-1").removes("search-1"), 35)
    consents = {it.pool: it.repair.consent for it in LoggedRepair.objects.all()}
    assert consents == {"search": "missing", "vision-gpu": "given"}
    [listed], unclear = removals(site)
    assert (listed["subject"], unclear) == ("search", [])
    assert "search-1 was removed between 21:05 and 21:35 UTC" in listed["detail"]
    assert (
        escape(listed["detail"]) in site.browser("auditor").get("/clusters/prod-eu/evidence/").text
    )
    assert removals(site, at=earlier) == ([], [])


def test_a_removal_in_an_unknown_order_is_neither_an_exception_nor_cleared(site):
    dump = Incident(terminateFirstRepair=True).loses_gpu("vision-gpu-1", 0)
    upload(site, dump, 5)
    upload(site, dump.replaces("vision-gpu-1", "vision-gpu-7", 30), 60)
    listed, [unclear] = removals(site)
    assert (listed, unclear[:35]) == ([], "For 1 broken node of vision-gpu, th")


def test_another_cluster_under_the_name_ends_its_repairs_as_unknown(site):
    def cluster(uid):
        dump = Incident()
        dump.find("Namespace", "kube-system")["metadata"]["uid"] = uid
        return dump

    upload(site, cluster("first").loses_gpu("vision-gpu-1", 0), 15)
    page = site.browser("storefront").get("/clusters/prod-eu/live/").text
    assert "kubectl delete node/vision-gpu-1 --wait=false" in page
    upload(site, cluster("second"), 60, replace=True)
    row = LoggedRepair.objects.get()
    assert (row.outcome, row.ended_at, row.repair.removed) == ("unknown", at(15), None)
    assert [it.kind for it in told()] == ["repair-waits", "repair-ended"]


def test_the_demos_week_has_three_past_repairs_and_one_that_waits(world):
    dump = dump_of(DEV)
    world.add_cluster(DEV.name, json.dumps(dump).encode())
    replay_a_week(world.named(DEV.name), dump)
    outcomes = [it.outcome for it in LoggedRepair.objects.exclude(ended_at=None)]
    assert outcomes == ["recovered", "terminate-first", "replace-first"]
    assert [it.title for it in told()] == [
        "search-3 of search in dev-eu waits for a person, because of a veto"
    ]
