"""A repository is connected once, for all of its clusters."""

import pytest
from django.core.files.base import ContentFile

import apps.repositories.tasks  # noqa: F401  Registers the kinds of job.
from apps.common import submissions
from apps.common.encryption import encrypt
from apps.dashboard.archiving import archive_cluster
from apps.fleet.models import Cluster
from apps.fleet.services.clusters import create_cluster, update_cluster
from apps.repositories.models import Discovery, Repository
from apps.repositories.services import RepositorySettings
from tests.imports.test_batches import finished
from tests.support.driver import World, run_job
from tests.support.estate import dump_tool
from tests.support.forms import OpenForm
from tests.support.git import Remote

URL = "https://listed.test/team/gitops.git"
MANIFESTS = "repository__manifests_path"
POOL = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: web}\nspec: {template: {}}\n"


@pytest.fixture
def api(bare_world):
    return bare_world.api("platform")


@pytest.fixture
def remote(tmp_path):
    for name in ("dev-1", "staging-1", "prod-1"):
        folder = tmp_path / "files/clusters" / name
        (folder / "pools").mkdir(parents=True)
        (folder / "pools/web.yaml").write_text(POOL)
        (folder / "karpenter-values.yaml").write_text(f"settings: {{clusterName: {name}}}\n")
    return Remote(tmp_path / "files", tmp_path / "fleet.git")


def connect(api, remote):
    response = api.send("repositories/", url=str(remote.path), token="first")
    assert response.status_code == 201, response.text
    run_job(Discovery.objects.first())
    return f"repositories/{response.json()['id']}/"


def patch(api, path, **body):
    return api.patch(f"/api/v1/{path}", body, content_type="application/json")


def tokens():
    return {it.name: it.repository.token() for it in Cluster.objects.exclude(repository=None)}


def waves(api):
    return {it["name"]: it["clusters"] for it in api.read("waves/")["waves"]}


def test_the_sample_estate_is_set_up_in_three_actions(db, shared, tmp_path):
    estate, tool = shared / "samples/estate", dump_tool(shared)
    world = World(tmp_path)
    Cluster.objects.all().delete()
    api = world.api("platform")
    path = connect(api, Remote(estate / "repository", tmp_path / "estate.git"))
    assert api.send(f"{path}clusters/", prometheus_operator=True).status_code == 201

    def named(*stages):
        return [f"{it}-{region}" for it in stages for region in ("apse2", "euw1", "use1")]

    assert list(waves(api).items()) == [
        ("dev", named("dev")),
        ("staging", named("staging")),
        ("production", named("edge", "prod")),
    ]
    for cluster in Cluster.objects.all():
        name, stored = cluster.name, cluster.repository
        assert cluster.is_production == name.startswith(("prod", "edge"))
        assert stored.pools_path == stored.manifests_path == f"k8s/nodepools/overlays/{name}"
        assert stored.values_path == f"infra/live/{name.replace('-', '/')}/karpenter/terragrunt.hcl"
        assert stored.workloads_path == f"k8s/clusters/{name}"

    dumped = ["dev-use1", "prod-euw1"]
    files = [ContentFile(tool.dump(estate / "repository", it), "dump.json") for it in dumped]
    finished(api, api.post("/api/v1/dumps/", {"files": files}))
    assert [it.name for it in Cluster.objects.filter(karpenter="1.14.1")] == dumped


def test_chosen_clusters_are_added_as_found_unless_told_otherwise(api, remote):
    path = connect(api, remote)
    chosen = [{"name": "dev-1"}, {"name": "staging-1", "environment": "production"}]
    assert api.send(f"{path}clusters/", clusters=chosen).status_code == 201
    assert waves(api) == {
        "dev": ["dev-1"],
        "non-production": [],
        "production": ["prod-eu", "staging-1"],
    }
    assert Cluster.objects.get(name="dev-1").repository.pools_path == "clusters/dev-1/pools"
    assert [it["added_as"] for it in api.read(path)["found"]] == ["dev-1", "staging-1", None]
    assert [it["name"] for it in api.send(f"{path}clusters/").json()["results"]] == ["prod-1"]
    assert api.send(f"{path}clusters/").status_code == 409


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"name": "prod-1", "pools_path": "../x"}, '"prod-1" cannot be added. pools_path must'),
        ({"name": "prod-1", "wave": "prdo"}, "There is no wave named"),
        ({"name": "DEV-1", "pools_path": "x"}, "already a cluster named dev-1"),
        ({"name": "prod-2"}, 'The search found no "prod-2"'),
    ],
)
def test_one_cluster_that_is_refused_adds_none(api, remote, second, said):
    response = api.send(f"{connect(api, remote)}clusters/", clusters=[{"name": "dev-1"}, second])
    assert response.status_code == 400
    assert said in response.json()["detail"]
    assert waves(api) == {"non-production": [], "production": ["prod-eu"]}


def test_waves_that_someone_named_are_kept(api, remote):
    given = {"waves": [{"name": it} for it in ("canary", "stg", "main")]}
    api.put("/api/v1/waves/", given, content_type="application/json")
    api.send(f"{connect(api, remote)}clusters/")
    assert waves(api) == {"canary": ["dev-1"], "stg": ["staging-1"], "main": ["prod-1", "prod-eu"]}


def test_a_token_is_entered_and_rotated_once(bare_world, api, remote):
    path, actor = connect(api, remote), bare_world.actors["platform"]
    api.send(f"{path}clusters/")
    api.send("clusters/", name="later", repository={"url": str(remote.path), "pools_path": "x"})
    assert set(tokens().values()) == {"first"}
    archive_cluster(actor=actor, cluster=Cluster.objects.get(name="dev-1"), reason="Gone")

    response = patch(api, path, token="second")
    assert tokens() == dict.fromkeys(["dev-1", "later", "prod-1", "staging-1"], "second")
    assert Cluster.objects.get(name="prod-1").repository.pools_path == "clusters/prod-1/pools"
    assert "for 4 clusters. The token is new." in bare_world.events("repository.changed")[0].summary
    assert "second" not in response.text + str(api.read("audit/"))
    assert api.delete(f"/api/v1/{path}").status_code == 409


def test_clusters_that_were_connected_one_by_one_share_the_token_they_have_in_common(
    bare_world, api, remote
):
    for name, token in {"a": "first", "b": "first", "c": "its-own"}.items():
        settings = RepositorySettings(str(remote.path), token=token, pools_path=name)
        actor = bare_world.actors["platform"]
        create_cluster(actor=actor, name=name, environment="production", repository=settings)
    [listed] = api.read("repositories/")["results"]
    assert (listed["clusters"], listed["with_own_credentials"]) == (["a", "b", "c"], ["c"])
    path = f"repositories/{listed['id']}/"

    patch(api, path, token="second")
    assert tokens() == {"a": "second", "b": "second", "c": "its-own"}
    assert [it.cluster for it in bare_world.events("cluster.changed")] == ["a", "b"]
    patch(api, path, for_all=True)
    assert set(tokens().values()) == {"second"}
    assert [it.repository.pools_path for it in Cluster.objects.exclude(repository=None)] == [*"abc"]


def test_a_stored_token_is_not_sent_to_another_server(api, remote):
    path = connect(api, remote)
    api.send(f"{path}clusters/")
    assert "give its token again" in patch(api, path, url=URL).json()["detail"]
    assert patch(api, path, url=URL, token="first").status_code == 200
    assert set(Repository.objects.values_list("url", flat=True)) == {URL}


def test_tokens_whose_key_is_lost_are_replaced_together(api, remote):
    path = connect(api, remote)
    api.send(f"{path}clusters/")
    Repository.objects.update(encrypted_token=encrypt(b"first")[:-8])
    patch(api, path, token="second")
    assert set(tokens().values()) == {"second"}


def test_a_repository_is_connected_once_and_can_be_forgotten(api, remote):
    path = connect(api, remote)
    assert "connected already" in api.send("repositories/", url=str(remote.path)).text
    assert api.delete(f"/api/v1/{path}").status_code == 204
    assert not Repository.objects.exists()


def test_a_repository_is_disconnected_from_its_page_once_no_cluster_uses_it(
    bare_world, api, remote
):
    path, actor = connect(api, remote), bare_world.actors["platform"]
    browser, address = bare_world.browser("platform"), f"/{path}disconnect/"
    for page in ("/repositories/", f"/{path}", f"/{path}settings/"):
        assert f'href="{address}"' in browser.get(page).text
        assert address not in bare_world.browser("auditor").get(page).text
    earlier_tab = OpenForm(browser, address, having=submissions.FIELD)

    api.send(f"{path}clusters/", clusters=[{"name": "dev-1"}])
    refused = earlier_tab.send()
    assert refused.status_code == 409
    assert 'href="/clusters/dev-1/settings/"' in refused.text
    assert "Disconnect the repository" not in refused.text
    assert Repository.objects.count() == 2

    update_cluster(actor=actor, cluster=Cluster.objects.get(name="dev-1"), repository=None)
    form = OpenForm(browser, address, having=submissions.FIELD)
    assert [form.send().url for _click in range(2)] == ["/repositories/"] * 2
    assert not Repository.objects.exists()
    assert len(bare_world.events("repository.disconnected")) == 1
    assert browser.get(address).status_code == 404


def test_disconnecting_says_that_archived_clusters_keep_their_credentials(bare_world, api, remote):
    path, browser = connect(api, remote), bare_world.browser("platform")
    api.send(f"{path}clusters/", clusters=[{"name": "dev-1"}])
    archive_cluster(actor=bare_world.actors["platform"], cluster=Cluster.objects.get(name="dev-1"))
    assert "keep their copy of the credentials: dev-1" in browser.get(f"/{path}disconnect/").text
    assert browser.post(f"/{path}disconnect/").status_code == 302
    assert tokens() == {"dev-1": "first"}
    refused = api.delete(f"/api/v1/repositories/{Repository.objects.get().pk}/")
    assert (refused.status_code, "Only archived clusters" in refused.text) == (409, True)


def test_alert_rules_get_a_clusters_own_folder_only_where_it_runs_the_operator(api, remote):
    path = connect(api, remote)
    given = [{"name": "staging-1"}, {"name": "prod-1", "manifests_path": "typed"}]
    api.send(f"{path}clusters/", clusters=[{"name": "dev-1"}])
    api.send(f"{path}clusters/", clusters=given, prometheus_operator=True)
    assert dict(Cluster.objects.exclude(repository=None).values_list("name", MANIFESTS)) == {
        "dev-1": "",
        "staging-1": "clusters/staging-1/pools",
        "prod-1": "typed",
    }


def test_a_folder_that_two_clusters_deploy_is_neither_ones_own(api, tmp_path):
    (tmp_path / "files/pools").mkdir(parents=True)
    (tmp_path / "files/pools/web.yaml").write_text(POOL)
    for name in ("dev-1", "prod-1"):
        values = tmp_path / f"files/karpenter-values-{name}.yaml"
        values.write_text(f"settings: {{clusterName: {name}}}\n")
    found = api.read(connect(api, Remote(tmp_path / "files", tmp_path / "fleet.git")))["found"]
    assert [(it["pools_path"], it["own_folder"]) for it in found] == [("pools", "")] * 2


def test_an_error_beside_a_field_is_escaped_once(bare_world, remote):
    typed = {"url": str(remote.path), "reviewers": "<b>"}
    page = bare_world.browser("platform").post("/repositories/", typed).text
    assert "&quot;&lt;b&gt;&quot; is not a user&#x27;s name" in page


def test_the_page_adds_the_ticked_clusters_and_keeps_what_was_typed(bare_world, remote):
    browser = bare_world.browser("platform")
    page = browser.post("/repositories/", {"url": str(remote.path)}).url
    assert "This page updates by itself" in browser.get(page).text
    run_job(Discovery.objects.get())
    rows = browser.get(page).context["formset"]
    fields = (field for form in (rows.management_form, *rows) for field in form)
    typed = {it.html_name: it.value() for it in fields if it.value() not in (None, False)}
    del typed["clusters-1-add"]
    typed["prometheus_operator"] = "on"

    refused = browser.post(page, typed | {"clusters-2-name": "prod one"})
    assert refused.status_code == 400
    assert 'value="prod one"' in refused.text
    assert 'name="prometheus_operator" checked' in refused.text
    assert "Use letters and digits" in refused.context["formset"][2].errors["name"][0]
    assert browser.post(page, typed | {"clusters-2-name": "main"}).url == "/dumps/"
    assert list(tokens()) == ["dev-1", "main"]
    assert Cluster.objects.get(name="main").repository.manifests_path == "clusters/prod-1/pools"
    assert "1 new cluster found" in browser.get(page).text

    browser.post(f"{page}settings/", {"url": str(remote.path), "token": "typed"})
    OpenForm(browser, f"{page}settings/", having="labels").send(labels="node repair, infra,")
    assert Cluster.objects.get(name="main").repository.labels == ["node repair", "infra"]
    OpenForm(browser, "/clusters/main/settings/", having="labels").send(reviewers="org/platform")
    stored = Cluster.objects.get(name="main").repository
    assert (stored.labels, stored.reviewers) == (["node repair", "infra"], ["org/platform"])
    assert tokens() == {"dev-1": "typed", "main": "typed"}
