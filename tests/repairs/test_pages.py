"""The log on the pool's page, beside a renewal and beside the soak."""

import html
import re
from datetime import timedelta

import pytest
from msgspec.structs import replace

from apps.fleet.models import Cluster
from apps.repairs.models import LoggedRepair
from apps.repairs.records import year_of
from poolwarden.repairlog.model import Between
from poolwarden.repairlog.verdicts import Compared
from poolwarden.rules.forecast.values import Range
from tests.repairs.incidents import Incident, at
from tests.repairs.test_portal import upload
from tests.support.dumps import EXCLUSIVE, PHOTO_SEARCH, TERMINATE_FIRST
from tests.support.speed.copies import copied

POOL = "/clusters/prod-eu/pools/vision-gpu/"
PRICED, ACCEPT = EXCLUSIVE | {"hourly_cost": 12}, {"protection": "accept-outage"}


def text_of(world, path):
    response = world.browser("platform").get(path)
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


@pytest.fixture
@copied
def site(world):
    """photo-search has lost its node twice. The second replacement took three hours."""
    Cluster.objects.update(read_at=at(-10), workloads_read_at=at(-10))
    world.approve(PHOTO_SEARCH, ACCEPT)
    world.approve("vision-gpu", TERMINATE_FIRST, PRICED)
    world.dump = dump = Incident(terminateFirstRepair=True)
    for old, new, start, takes in ((1, 7, 0, 20), (7, 8, 100, 190)):
        old, new = f"vision-gpu-{old}", f"vision-gpu-{new}"
        upload(world, dump.loses_gpu(old, start), start + 9)
        upload(world, dump.removes(old), start + 11)
        upload(world, dump, start + takes - 1)
        upload(world, dump.launches(new, start + takes).moves_pods(None, new), start + takes + 1)
    return world


@pytest.mark.parametrize(
    ("predicted", "actual", "verdict"),
    [
        ((10, 30), (2, 30.4), "held"),
        ((10, 30), (31, None), "longer"),
        ((0, 0), (5, 9), "longer"),
        ((10, 30), (20, 40), "unknown"),
        ((10, 30), (0, None), "unknown"),
        ((10, None), (12, 14), "unknown"),
    ],
)
def test_a_prediction_held_only_if_the_reads_show_it(predicted, actual, verdict):
    assert Compared(Range(*predicted), Range(*actual)).verdict == verdict


def test_the_pool_page_sets_each_repair_beside_its_prediction(site):
    page = text_of(site, POOL)
    assert "Repairs 2 2 removed first No worse than predicted 1 of 2 1 took longer" in page
    slow, quick = page.split("Ended")[1].split("vision-gpu-1 was removed before")
    assert "Longer than predicted" in slow
    assert "Actual 2 hours 58 minutes to 3 hours 2 minutes" in slow
    assert "Outage of photo-search Predicted 11 to 36 minutes Actual 8 to 12 minutes" in quick
    assert "No worse than predicted" in quick
    assert "Actual About 20 minutes · $4.00" in quick
    for careless in ("0", "99", "x"):
        assert "vision-gpu-1 was removed" in text_of(site, f"{POOL}?page={careless}")

    dump = site.dump.loses_gpu("vision-gpu-0", 400).vetoed("vision-gpu-0")
    upload(site, dump, 430)
    page = text_of(site, POOL)
    assert "vision-gpu-0 waits for a person" in page
    assert "kubectl annotate node/vision-gpu-0 karpenter.sh/do-not-repair-" in page
    assert "So far At least 30 minutes · at least $6.00" in page


def test_a_renewal_shows_its_subjects_year(site):
    first = LoggedRepair.objects.last().repair
    long_ago = replace(first, node="old", opened_at=first.opened_at - timedelta(days=370))
    LoggedRepair.of(site.cluster, long_ago).save()
    year = year_of(site.cluster, "pool", "vision-gpu")
    assert (year.repairs, year.longest_outage.actual) == (2, Range(178, 182))
    assert year.idle_cost.actual == Range(42, 42)

    record = "Its record over the past year"
    renewal = site.propose("vision-gpu", TERMINATE_FIRST, PRICED)
    service = f"/clusters/prod-eu/workloads/{PHOTO_SEARCH}/propose/?renew"
    for path in (f"{POOL}propose/?renew", renewal.get_absolute_url(), service):
        assert "Longest outage 2 hours 58 minutes" in text_of(site, path).partition(record)[2]
    across = text_of(site, "/propose/pools/vision-gpu/?cluster=prod-eu")
    assert "2 repairs, 1 longer than predicted" in across
    assert record not in text_of(site, "/clusters/prod-eu/pools/web/propose/")

    unseen = replace(first, node="unseen", restored=None, began=Between.exactly(at(0)))
    LoggedRepair.of(site.cluster, unseen).save()
    assert year_of(site.cluster, "pool", "vision-gpu").idle_cost.actual.high is None


def test_the_soak_shows_the_repairs_of_its_week_only(site):
    site.add_cluster("prod-us")
    soaking = Cluster.objects.filter(name="prod-eu")
    soaking.update(environment="non-production", repair_live_since=at(0))
    assert "In the soak: 2 repairs, 1 longer than predicted" in text_of(site, "/clusters/")

    soaking.update(repair_live_since=at(50) - timedelta(days=7))
    assert "Soaked 1 repair in it" in text_of(site, "/clusters/")
    assert "in that week Repairs 1 " in text_of(site, "/clusters/prod-eu/live/")
    assert "there in that week Repairs 1 " in text_of(site, "/clusters/prod-us/live/")
    week = site.api("platform").read("clusters/prod-eu/live/")["soak_repairs"]
    assert (week["outcomes"], week["verdicts"]) == ({"terminate-first": 1}, {"held": 1})
    assert week["longest_outage_minutes"] == {"low": 8, "high": 12}
