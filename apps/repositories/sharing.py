"""Rows of one repository share its address and credentials, and differ in their paths."""

from dataclasses import replace
from typing import Any

from apps.common.encryption import decrypt
from apps.common.errors import Refused
from apps.repositories.models import Repository
from apps.repositories.services import (
    NAME_FIELDS,
    PATH_FIELDS,
    PLAIN_FIELDS,
    SECRET_FIELDS,
    RepositorySettings,
    recipients,
)

ACCESS_FIELDS = tuple(name for name in PLAIN_FIELDS if name not in PATH_FIELDS)


def with_access_of(source: Repository, paths: RepositorySettings) -> RepositorySettings:
    """These paths, with everything else as the source has it."""
    access: dict[str, Any] = {name: getattr(source, name) for name in ACCESS_FIELDS}
    return replace(paths, **access, **{name: _secret(source, name) for name in SECRET_FIELDS})


def without_unchanged(stored: Repository, given: RepositorySettings) -> RepositorySettings:
    """So that the history calls a secret new only if it is. Another server needs all of them."""
    if recipients(stored) != recipients(Repository(url=given.url, api_url=given.api_url)):
        return given
    kept: dict[str, Any] = {
        name: None for name in SECRET_FIELDS if _if_readable(stored, name) == getattr(given, name)
    }
    return replace(given, **kept)


def same_access(one: Repository, other: Repository) -> bool:
    return _access(one) == _access(other)


def completed(given: RepositorySettings) -> RepositorySettings:
    """The bare address of a repository that is connected for the fleet brings its credentials."""
    secrets = (getattr(given, name) for name in SECRET_FIELDS)
    others = (given.api_url, given.app_id, given.host_keys, given.commit_email)
    if any(it is not None for it in secrets) or any(others):
        return given
    connected = Repository.objects.filter(is_for_fleet=True, url=given.url)
    source = connected.filter(branch=given.branch or "main").first()
    if source is None:
        return given
    own: dict[str, Any] = {name: it for name in NAME_FIELDS if (it := getattr(given, name))}
    return replace(with_access_of(source, given), **own)


def _secret(repository: Repository, name: str) -> str:
    stored = getattr(repository, f"encrypted_{name}")
    what = f"The repository's {SECRET_FIELDS[name]}"
    return "" if stored is None else decrypt(stored, what=what).decode()


def _if_readable(repository: Repository, name: str) -> str | None:
    try:
        return _secret(repository, name)
    except Refused:
        return None  # Those whose key is lost are alike, and are replaced together.


def _access(repository: Repository) -> list[object]:
    """An address may be spelt in several ways, so only its server counts."""
    plain = [getattr(repository, name) for name in ACCESS_FIELDS if name != "url"]
    return [recipients(repository), *plain, *(_if_readable(repository, it) for it in SECRET_FIELDS)]
