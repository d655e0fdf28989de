import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from apps.common.addresses import Unresolved, allowed_addresses
from apps.common.encryption import encrypt
from apps.common.errors import Refused
from apps.repositories.forges.connect import api_address
from apps.repositories.forges.github import clean_app_key
from apps.repositories.models import Repository
from apps.repositories.ssh import clean_host_keys, clean_private_key, public_key_of
from apps.repositories.validation import (
    check_branch,
    clean_path,
    location_of,
    parse_remote,
    parse_web_address,
)
from poolwarden.rules.wording import quoted

PATH_FIELDS = ("pools_path", "values_path", "workloads_path", "manifests_path")
NAME_FIELDS = ("reviewers", "labels")
PLAIN_FIELDS = (
    "url",
    "branch",
    "forge",
    "api_url",
    "app_id",
    "host_keys",
    "commit_email",
    *NAME_FIELDS,
    *PATH_FIELDS,
)
SECRET_FIELDS = {
    "token": "token",
    "app_key": "App key",
    "ssh_key": "deploy key",
    "signing_key": "signing key",
}
MAX_CHART_VALUES = 20
MOST_NAMES = 15  # GitHub asks no more reviewers.


@dataclass(frozen=True, slots=True)
class RepositorySettings:
    url: str
    branch: str = "main"
    forge: str = Repository.Forge.NONE
    # For each secret, None keeps the stored one and "" removes it.
    token: str | None = field(default=None, repr=False)
    pools_path: str = ""
    values_path: str = ""
    workloads_path: str = ""
    manifests_path: str = ""
    chart_values: Sequence[str] = ()
    api_url: str = ""
    app_id: str = ""
    app_key: str | None = field(default=None, repr=False)
    ssh_key: str | None = field(default=None, repr=False)
    host_keys: str = ""
    signing_key: str | None = field(default=None, repr=False)
    commit_email: str = ""
    reviewers: Sequence[str] = ()
    labels: Sequence[str] = ()

    @property
    def new_secrets(self) -> list[str]:
        return [label for name, label in SECRET_FIELDS.items() if getattr(self, name)]


def settings_of(repository: Repository) -> RepositorySettings:
    """Stored again as they are, they change nothing."""
    plain = {name: getattr(repository, name) for name in PLAIN_FIELDS}
    return RepositorySettings(chart_values=repository.chart_values, **plain)


def store(repository: Repository | None, given: RepositorySettings) -> Repository:
    """Part of a write, which checks permission and records the change."""
    repository = changed(repository or Repository(), given)
    repository.save()
    return repository


def changed(repository: Repository, given: RepositorySettings) -> Repository:
    """The row with these settings, checked and not yet saved."""
    remote = parse_remote(given.url)
    _check_host(remote.host, "url")
    if given.forge and given.forge not in Repository.Forge.values:
        raise Refused(f"The forge is one of {', '.join(Repository.Forge.values)}.", "forge")
    sent_to = recipients(repository)
    repository.url, repository.location = given.url, location_of(given.url)
    repository.branch = check_branch(given.branch or "main")
    if repository.branch.partition("/")[0] == "poolwarden":
        raise Refused("Branches under poolwarden/ are for exports.", "branch")
    repository.forge = given.forge or Repository.Forge.NONE
    has_forge = repository.forge != Repository.Forge.NONE
    repository.api_url = given.api_url.rstrip("/") if has_forge else ""
    if has_forge:
        _check_host(parse_web_address(api_address(repository)[0], "api_url", "").host, "api_url")
    moved = sent_to != recipients(repository)
    _store_token(repository, given, moved=moved)
    _store_app(repository, given, moved=moved)
    _store_ssh(repository, given, wanted=remote.scheme == "ssh")
    _store_signing(repository, given)
    _store_names(repository, given)
    for name in PATH_FIELDS:
        setattr(repository, name, clean_path(getattr(given, name), name))
    if len(given.chart_values) > MAX_CHART_VALUES:
        raise Refused(f"Name {MAX_CHART_VALUES} values files at most.", "chart_values")
    repository.chart_values = [clean_path(it, "chart_values") for it in given.chart_values if it]
    return repository


def described(repository: Repository | None) -> dict[str, object] | None:
    if repository is None:
        return None
    secrets = (f"has_{name}" for name in SECRET_FIELDS)
    fields = (*PLAIN_FIELDS, "chart_values", "public_signing_key", *secrets)
    return {name: getattr(repository, name) for name in fields}


def _store_token(repository: Repository, given: RepositorySettings, *, moved: bool) -> None:
    if given.token is not None:
        if not (given.token.isascii() and given.token.isprintable()) or " " in given.token:
            raise Refused("The token holds a character that no token has.", "token")
        repository.encrypted_token = encrypt(given.token.encode()) if given.token else None
    elif repository.has_token and moved:
        # Otherwise whoever may edit the address could have the stored token sent to them.
        raise Refused("The repository's host changed, so give its token again.", "token")


def _store_app(repository: Repository, given: RepositorySettings, *, moved: bool) -> None:
    repository.app_id = given.app_id
    if not given.app_id:
        if given.app_key:
            raise Refused("Give the App's ID with its key.", "app_id")
        repository.encrypted_app_key = None
        return
    if repository.forge != Repository.Forge.GITHUB:
        raise Refused("Only GitHub has Apps.", "app_id")
    if not re.fullmatch(r"[A-Za-z0-9._]{1,100}", given.app_id):
        raise Refused("Give the client ID or the App ID from the App's settings.", "app_id")
    if given.app_key:
        repository.encrypted_app_key = encrypt(clean_app_key(given.app_key))
    elif given.app_key == "" or not repository.has_app_key:
        raise Refused("Give the App's private key with its ID.", "app_key")
    elif moved:
        raise Refused("The repository's host changed, so give the App's key again.", "app_key")


def _store_ssh(repository: Repository, given: RepositorySettings, *, wanted: bool) -> None:
    if not wanted:
        if given.ssh_key:
            raise Refused("A deploy key needs an SSH address.", "url")
        repository.encrypted_ssh_key, repository.host_keys = None, ""
        return
    if given.ssh_key:
        repository.encrypted_ssh_key = encrypt(clean_private_key(given.ssh_key, "ssh_key"))
    elif given.ssh_key == "" or not repository.has_ssh_key:
        raise Refused("An SSH address needs a deploy key.", "ssh_key")
    repository.host_keys = clean_host_keys(given.host_keys)
    if not repository.host_keys:
        raise Refused("Give the server's host keys. No other server is trusted.", "host_keys")


def _store_signing(repository: Repository, given: RepositorySettings) -> None:
    email = given.commit_email
    if email and not (email.isprintable() and re.fullmatch(r"[^\s<>@]+@[^\s<>@]+", email)):
        raise Refused("Give one email address, with no name.", "commit_email")
    repository.commit_email = email
    if given.signing_key:
        key = clean_private_key(given.signing_key, "signing_key")
        repository.encrypted_signing_key = encrypt(key)
        repository.public_signing_key = public_key_of(key)
    elif given.signing_key == "":
        repository.encrypted_signing_key, repository.public_signing_key = None, ""


def _store_names(repository: Repository, given: RepositorySettings) -> None:
    reviewers = _names((it.strip().removeprefix("@") for it in given.reviewers), "reviewers")
    if odd := [it for it in reviewers if not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", it)]:
        raise Refused(f"{quoted(odd[0])} is not a user's name, or organisation/team.", "reviewers")
    repository.reviewers, repository.labels = reviewers, _names(given.labels, "labels")


def _names(given: Iterable[str], field: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, map(str.strip, given))))
    if len(names) > MOST_NAMES:
        raise Refused(f"Name {MOST_NAMES} {field} at most.", field)
    # GitLab takes a comma for the start of another label.
    if any("," in it or len(it) > 100 or not it.isprintable() for it in names):
        raise Refused(f"Each of the {field} is up to 100 characters, with no comma.", field)
    return names


def _check_host(host: str, field: str) -> None:
    if not host:
        return
    try:
        allowed_addresses(host)
    except Unresolved:
        pass  # Only the workers may be able to resolve it, and every connection checks again.
    except Refused as refusal:
        raise Refused(str(refusal), field) from None


def recipients(repository: Repository) -> list[list[str]]:
    """What decides the servers that a token is sent to."""
    url = repository.url.lower()
    server = url.split("/")[:3] if "://" in url else url.split(":")[:1]
    return [server, repository.api_url.lower().split("/")[:3]]
