from apps.imports.models import Import
from tests.support import dumps
from tests.support.dumps import Dump


def page_of(world, upload):
    return world.browser("auditor").get(upload.get_absolute_url()).text


def test_an_import_says_what_it_did_to_decisions_and_pull_requests(world, connected):
    builds = world.approve("builds", dumps.ONE)
    world.approve("web", dumps.ONE)
    world.export()
    calm = page_of(world, world.upload())
    assert "It changed no decision" in calm
    assert "took no approval or consent" in calm

    upload = world.upload(Dump().without_pool("builds"))
    result = world.api("auditor").read(f"imports/{upload.pk}/")["result"]
    assert [(it["id"], it["action"]) for it in result["decisions"]] == [
        (builds.pk, "decision.stale")
    ]
    [pull] = result["pull_requests"]
    assert "builds" in pull["reasons"][0]
    page = page_of(world, upload)
    assert builds.get_absolute_url() in page
    assert "could no longer be merged" in page

    again = world.upload(Dump().without_pool("builds")).result
    assert (again["decisions"], again["pull_requests"][0]["reasons"]) == ([], [])


def test_an_import_from_before_these_summaries_claims_nothing(world):
    upload = Import.objects.get()
    for key in ("decisions", "pull_requests", "replaced"):
        del upload.result[key]
    upload.save()
    assert "older than such summaries" in page_of(world, upload)
    assert "decisions" not in world.api("auditor").read(f"imports/{upload.pk}/")["result"]
