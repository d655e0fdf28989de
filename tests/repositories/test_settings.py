"""Connecting a repository, through the API and the page."""

import socket

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from apps.repositories.forges.connect import api_address
from apps.repositories.models import Repository

URL, SSH = "https://git.example.com/acme/gitops.git", "git@git.example.com:acme/gitops.git"
_KEY = rsa.generate_private_key(65537, 2048)
PRIVATE = _KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()
PUBLIC = (
    _KEY.public_key()
    .public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    .decode()
)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """A resolver that asks nobody. Saving settings resolves names and connects to nothing."""
    known = {"internal.example.com": "10.1.2.3", "link.example.com": "169.254.10.10"}

    def resolve(host, *_, **__):
        address = known.get(host) or (host if host[0].isdigit() else None)
        if address is None:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.fixture
def change(bare_world):
    api = bare_world.api("platform")
    return lambda **body: api.patch("/api/v1/clusters/prod-eu/", body, "application/json")


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"url": "ext::sh -c id"}, "url"),
        ({"url": "--upload-pack=id"}, "url"),
        ({"url": "git://git.example.com/a/b"}, "url"),
        ({"url": "http://git.example.com/a/b"}, "url"),
        ({"url": "https://user:secret@git.example.com/a/b"}, "url"),
        ({"url": "ssh://-oProxyCommand=id@git.example.com/a/b"}, "url"),
        ({"url": "git@-oProxyCommand=id:a/b"}, "url"),
        ({"url": "git@git.example.com:a/b;id"}, "url"),
        ({"url": "https://127.0.0.1/a/b"}, "url"),
        ({"url": "https://internal.example.com/a/b"}, "url"),
        ({"url": "git@internal.example.com:a/b"}, "url"),
        ({"url": "https://git.example.com/a/../b", "forge": "gitea"}, "url"),
        ({"forge": "github", "api_url": "https://internal.example.com/api/v3"}, "api_url"),
        ({"forge": "github", "api_url": "http://git.example.com/api/v3"}, "api_url"),
        ({"url": "/srv/gitops.git", "forge": "gitea"}, "forge"),
        ({"branch": "--force"}, "branch"),
        ({"branch": "poolwarden/prod-eu"}, "branch"),
        ({"pools_path": "../outside"}, "pools_path"),
        ({"values_path": "/etc/values.yaml"}, "values_path"),
        ({"manifests_path": "a/.GIT/hooks"}, "manifests_path"),
        ({"chart_values": ["a/../../b.yaml"]}, "chart_values"),
        ({"token": "one\ntwo"}, "token"),
        ({"signing_key": PUBLIC}, "signing_key"),
        ({"commit_email": "Bot <bot@example.org>"}, "commit_email"),
        ({"reviewers": ["two people"]}, "reviewers"),
        ({"labels": ["one,two"]}, "labels"),
        ({"labels": [*"abcdefghijklmnop"]}, "labels"),
        ({"url": SSH, "host_keys": PUBLIC}, "ssh_key"),
        ({"url": SSH, "ssh_key": PUBLIC, "host_keys": PUBLIC}, "ssh_key"),
        ({"url": SSH, "ssh_key": PRIVATE}, "host_keys"),
        ({"url": SSH, "ssh_key": PRIVATE, "host_keys": "SHA256:abc"}, "host_keys"),
        ({"forge": "gitlab", "app_id": "1", "app_key": PRIVATE}, "app_id"),
        ({"forge": "github", "app_id": "1", "app_key": "not a key"}, "app_key"),
    ],
)
def test_bad_settings_are_refused_with_their_field(change, given, field):
    response = change(repository={"url": URL} | given)

    assert (response.status_code, response.json()["field"]) == (400, field)
    assert not Repository.objects.exists()


def test_local_and_private_repositories_need_the_operators_word(change, settings):
    settings.ALLOW_LOCAL_REPOSITORIES = False
    settings.PRIVATE_HOSTS = ["10.0.0.0/8", "link.example.com"]

    for url in ("/srv/gitops.git", "file:///srv/gitops.git"):
        assert "ALLOW_LOCAL" in change(repository={"url": url}).json()["detail"]
    assert "never allowed" in change(repository={"url": "https://link.example.com/a"}).text
    assert change(repository={"url": "https://internal.example.com/a"}).status_code == 200


@pytest.mark.parametrize(
    "moved",
    [{"url": "https://other.example.com/a/b"}, {"api_url": "https://other.example.com/api/v3"}],
)
@pytest.mark.parametrize(("secret", "more"), [("token", {}), ("app_key", {"app_id": "1"})])
def test_a_stored_secret_is_never_sent_to_a_new_host(change, moved, secret, more):
    given = {"url": URL, "forge": "github", **more}
    change(repository=given | {secret: PRIVATE if more else "secret"})

    assert change(repository=given | moved).json()["field"] == secret
    assert change(repository=given | {"branch": "trunk"}).json()["repository"][f"has_{secret}"]


def test_secrets_are_encrypted_and_never_shown(bare_world, change):
    given = {"url": SSH, "forge": "github", "token": "hush-hush", "app_id": "1", "app_key": PRIVATE}
    response = change(repository=given | {"ssh_key": PRIVATE, "host_keys": f"host {PUBLIC}"})

    assert response.json()["repository"]["host_keys"] == PUBLIC
    form = {"environment": "production", **given, "ssh_key": PRIVATE, "pools_path": ".."}
    refused = bare_world.browser("platform").post("/clusters/prod-eu/settings/", form)
    assert refused.status_code == 400
    events = [vars(it) for it in bare_world.events("cluster.changed")]
    everything = f"{response.text} {refused.text} {events} {[*Repository.objects.values()]}"
    for secret in ("hush-hush", "PRIVATE KEY", PRIVATE.splitlines()[-4]):
        assert secret not in everything


def test_the_page_connects_a_second_repository_and_marks_its_faults(bare_world):
    form = {
        "environment": "production",
        "url": URL,
        "pools_path": "pools",
        "values_repository-url": "https://git.example.com/acme/charts.git",
    }
    browser, page = bare_world.browser("platform"), "/clusters/prod-eu/settings/"

    refused = browser.post(page, form | {"values_repository-values_path": "../values.yaml"})
    assert list(refused.context["form"].repositories["values_repository"].errors) == ["values_path"]
    assert bare_world.cluster.repository is None

    browser.post(page, form | {"values_repository-values_path": "values.yaml"})
    assert bare_world.cluster.values_repository.values_path == "values.yaml"
    assert bare_world.browser("storefront").post(page, form).status_code == 403

    bare_world.configure(repository=None)
    assert not Repository.objects.exists()


def test_a_second_repository_needs_the_first_and_takes_its_own_path_alone(change):
    assert change(values_repository={"url": URL}).json()["field"] == "values_repository.url"
    both = {"repository": {"url": URL}, "values_repository": {"url": URL, "pools_path": "pools"}}
    assert change(**both).json()["field"] == "values_repository.pools_path"


@pytest.mark.parametrize(
    ("forge", "url", "api_url", "root", "project"),
    [
        ("github", "https://github.com/a/b.git", "", "https://api.github.com", "a/b"),
        ("github", "git@github.com:a/b.git", "", "https://api.github.com", "a/b"),
        ("github", "https://acme.ghe.com/a/b", "", "https://api.acme.ghe.com", "a/b"),
        ("github", "https://hub.test:8443/a/b", "", "https://hub.test:8443/api/v3", "a/b"),
        ("gitlab", "ssh://git@lab.test:2222/a/b/c.git", "", "https://lab.test/api/v4", "a/b/c"),
        ("gitlab", "https://x.test/lab/a/b", "https://x.test/lab/api/v4", None, "a/b"),
        ("gitea", "https://x.test/tea/a/b.git", "", "https://x.test/tea/api/v1", "a/b"),
    ],
)
def test_the_api_is_found_from_the_clone_address(forge, url, api_url, root, project):
    repository = Repository(url=url, forge=forge, api_url=api_url)
    assert api_address(repository) == (root or api_url, project)


def test_the_https_and_ssh_addresses_name_one_repository():
    assert Repository(url=URL).key == Repository(url=SSH.replace("acme", "Acme")).key
