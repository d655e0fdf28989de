from functools import cached_property

import msgspec
from django.db import models

from apps.common.encryption import decrypt
from apps.common.errors import Refused
from apps.jobs.models import Job
from apps.repositories.ssh import SshAccess, fingerprints
from apps.repositories.validation import location_of
from poolwarden.sources import discovery


class Repository(models.Model):
    class Forge(models.TextChoices):
        NONE = "none", "None: push a branch only"
        GITHUB = "github", "GitHub"
        GITLAB = "gitlab", "GitLab"
        GITEA = "gitea", "Gitea"

    url = models.CharField(max_length=500)
    # With the branch, it tells which clusters' settings are in one place.
    location = models.CharField(max_length=500, db_index=True, default="")
    branch = models.CharField(max_length=200, default="main")
    forge = models.CharField(max_length=12, choices=Forge, default=Forge.NONE)
    api_url = models.CharField(max_length=500, blank=True)
    encrypted_token = models.BinaryField(null=True)
    app_id = models.CharField(max_length=100, blank=True)
    encrypted_app_key = models.BinaryField(null=True)
    encrypted_ssh_key = models.BinaryField(null=True)
    host_keys = models.TextField(blank=True)
    encrypted_signing_key = models.BinaryField(null=True)
    public_signing_key = models.TextField(blank=True, default="", db_default="")
    commit_email = models.CharField(max_length=254, blank=True, default="", db_default="")
    # For each new pull request.
    reviewers = models.JSONField(default=list, db_default=[], blank=True)
    labels = models.JSONField(default=list, db_default=[], blank=True)
    connection_test = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")
    # It belongs to no cluster and has no paths. Clusters that are added from it copy the rest.
    is_for_fleet = models.BooleanField(default=False, db_default=False)
    pools_path = models.CharField(max_length=500, blank=True)
    chart_values = models.JSONField(default=list, blank=True)
    values_path = models.CharField(max_length=500, blank=True)
    workloads_path = models.CharField(max_length=500, blank=True)
    manifests_path = models.CharField(max_length=500, blank=True)

    def __str__(self) -> str:
        return self.url

    @property
    def key(self) -> str:
        return f"{location_of(self.url)}#{self.branch}"

    @property
    def name(self) -> str:
        return "/".join(location_of(self.url).split("/")[-2:])

    @property
    def clone_url(self) -> str:
        """GitLab answers an address without .git with a redirect, and those are not followed."""
        if self.forge != self.Forge.GITLAB:
            return self.url
        return self.url.rstrip("/").removesuffix(".git") + ".git"

    @property
    def has_token(self) -> bool:
        return self.encrypted_token is not None

    @property
    def has_app_key(self) -> bool:
        return self.encrypted_app_key is not None

    @property
    def has_ssh_key(self) -> bool:
        return self.encrypted_ssh_key is not None

    @property
    def has_signing_key(self) -> bool:
        return self.encrypted_signing_key is not None

    @property
    def host_fingerprints(self) -> list[str]:
        return fingerprints(self.host_keys)

    def token(self) -> str | None:
        if self.encrypted_token is None:
            return None
        return decrypt(self.encrypted_token, what="The repository's token").decode()

    def app_key(self) -> bytes | None:
        if self.encrypted_app_key is None:
            return None
        return decrypt(self.encrypted_app_key, what="The GitHub App's key")

    def signing_key(self) -> bytes | None:
        if self.encrypted_signing_key is None:
            return None
        return decrypt(self.encrypted_signing_key, what="The commit signing key")

    def ssh_access(self) -> SshAccess:
        if self.encrypted_ssh_key is None:
            raise Refused("An SSH address needs a deploy key.", "ssh_key")
        return SshAccess(decrypt(self.encrypted_ssh_key, what="The deploy key"), self.host_keys)


class Discovery(models.Model):
    """A search of a repository for the places that hold Karpenter's settings."""

    job = models.OneToOneField(Job, on_delete=models.PROTECT)
    repository = models.ForeignKey(
        Repository, null=True, on_delete=models.SET_NULL, related_name="discoveries"
    )
    commit = models.CharField(max_length=64, blank=True)
    stored_found = models.JSONField(default=dict)

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "discoveries"

    def __str__(self) -> str:
        return f"discovery {self.pk}"

    @cached_property
    def found(self) -> discovery.Discovery:
        return msgspec.convert(self.stored_found, discovery.Discovery)
