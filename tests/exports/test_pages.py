from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.exports.models import Drift, Export, PullRequest
from apps.jobs.models import Job
from tests.exports.helpers import exported
from tests.support import dumps


def test_lists_take_as_many_queries_for_many_exports_as_for_one(world, connected):
    decisions = [world.approve(pool, dumps.ONE) for pool in ("web", "builds")]
    export, browser, api = exported(world), world.browser("auditor"), world.api("auditor")
    Drift.objects.create(decision=decisions[0], reason="Reverted.")
    paths = ("clusters/prod-eu/exports/", "clusters/prod-eu/delivery/", f"exports/{export.pk}/")

    def queries():
        counts = []
        for client, path in [(browser, f"/{it}") for it in paths[::2]] + [
            (api, f"/api/v1/{it}") for it in paths
        ]:
            with CaptureQueriesContext(connection) as made:
                assert client.get(path).status_code == 200
            counts.append(len(made))
        return counts

    queries()  # The first use of a session or a token writes.
    few = queries()
    Drift.objects.create(decision=decisions[1], reason="Reverted.")
    for number in range(25):
        job = Job.objects.create(kind="export", state="succeeded", not_before=export.job.ended_at)
        pull = PullRequest.objects.create(
            cluster=export.cluster, repository_key=str(number), commit="0" * 40
        )
        later = Export.objects.create(job=job, cluster=export.cluster, stored_counts={})
        pull.exports.add(export, later)
        export.cluster.exports.add(later)
        export.cluster.pull_requests.add(pull)

    assert queries() == few
    assert max(few) <= 12
    assert api.read(paths[0])["results"][0]["pull_requests"][0]["commit"] == "0" * 40
    assert f"Export {export.pk}<" in browser.get(f"/{paths[0]}?page=2").text
