"""Fills an empty portal: accounts, a Git repository, and a fleet in the middle of its rollout."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

from django.core.files.base import ContentFile
from django.db.models import F

from apps.accounts.actors import OPERATOR, Actor
from apps.accounts.services import save_user
from apps.dashboard.rollout.status import refresh_outdated
from apps.exports.services import request_export
from apps.fleet.models import Cluster
from apps.fleet.selectors import SOAK, cluster_named
from apps.fleet.services.clusters import create_cluster
from apps.imports.services import request_import
from apps.jobs.models import Job
from apps.repositories.services import RepositorySettings
from apps.reviews.services.across import Signing, propose_across
from apps.reviews.services.proposals import propose
from apps.reviews.services.signatures import sign
from portal.demo.clusters import (
    DEV,
    FLEET,
    PROD_AP,
    PROD_EU,
    PROD_US,
    REPOSITORY,
    STAGING,
    DemoCluster,
)
from portal.demo.dumps import dump_of, with_start_times
from portal.demo.repairs import replay_a_week

# Name, role, teams, and what waits for them.
ACCOUNTS: tuple[tuple[str, str, list[str], str], ...] = (
    ("service-owner", "member", ["storefront"], "signs for what runs on the GPU reservation"),
    ("reservation-owner", "member", ["capacity"], "signs for the search pool in three clusters"),
    ("platform", "platform", ["platform"], "signs for the cluster, then exports the wave"),
    ("auditor", "auditor", [], "reads the history"),
)

_ONE = {"unhealthy_budget": "1"}
_TERMINATE_FIRST = _ONE | {"when_full": "terminate-first"}
_WHY = {
    "web": "A broken node must not wait for the shop to close.",
    "builds": "A broken runner fails builds.",
    "search": "The licence rules out a sixth machine, and the index survives the loss of one.",
    "": "Broken nodes are replaced by hand today.",
}


def save_accounts(password: str) -> dict[str, Actor]:
    users = (
        save_user(actor=OPERATOR, username=name, role=role, teams=teams, password=password)
        for name, role, teams, _ in ACCOUNTS
    )
    return {user.username: Actor.of(user, "cli") for user in users}


def seed(folder: Path, actors: dict[str, Actor], wait_for: Callable[[Job], None]) -> None:
    url, platform = str(create_repository(REPOSITORY, folder / "gitops.git")), actors["platform"]
    imports, dumps = [], {it.name: with_start_times(dump_of(it)) for it in FLEET}
    for described in FLEET:
        cluster = _add(described, url, platform)
        file = ContentFile(json.dumps(dumps[cluster.name]).encode(), name=f"{cluster.name}.json")
        imports.append(request_import(actor=platform, cluster=cluster, file=file))
    for upload in imports:
        wait_for(upload.job)
    # As if it had been read every day since repair went on there.
    Cluster.objects.filter(name=DEV.name).update(repair_live_since=F("read_at") - SOAK)
    _decide_nearly_all(cluster_named(PROD_EU.name), actors)
    _decide_across(actors)
    replay_a_week(cluster_named(DEV.name), dumps[DEV.name])
    for name, dump in dumps.items():
        (folder / f"{name}.json").write_text(json.dumps(dump, indent=4))
    wait_for(request_export(actor=platform, wave=STAGING.environment).job)
    refresh_outdated()


def create_repository(files: Path, target: Path) -> Path:
    """A bare repository whose main branch holds these files."""
    shutil.rmtree(target, ignore_errors=True)
    environment = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Platform team", "-c", "user.email=platform@example.org"]
    inside = [*identity, f"--git-dir={target}", f"--work-tree={files}"]
    for arguments in (
        ["init", "--quiet", "--bare", "--initial-branch=main", str(target)],
        [*inside, "add", "."],
        [*inside, "commit", "--quiet", "--message=Describe the clusters"],
    ):
        subprocess.run(["git", *arguments], check=True, cwd=files, env=environment)
    return target


def _add(described: DemoCluster, url: str, actor: Actor) -> Cluster:
    name, folder = described.name, f"clusters/{described.name}"
    repository = RepositorySettings(
        url=url,
        pools_path=f"{folder}/pools",
        values_path=f"{folder}/values.yaml",
        workloads_path=f"{folder}/apps" if (REPOSITORY / folder / "apps").is_dir() else "",
    )
    return create_cluster(
        actor=actor, name=name, environment=described.environment, repository=repository
    )


def _decide_nearly_all(cluster: Cluster, actors: dict[str, Actor]) -> None:
    def decide(
        kind: str, subject: str, by: str, why: str, *, signed: bool = True, **terms: dict[str, Any]
    ) -> None:
        decision = propose(
            actor=actors[by],
            cluster=cluster,
            kind=kind,
            subject=subject,
            choices=terms["choices"],
            facts=terms.get("facts", {}),
            rationale=why,
        )
        if signed:
            sign(actor=actors[by], decision=decision, digest=decision.digest, verdict="approve")

    decide("pool", "web", "platform", _WHY["web"], choices=_ONE)
    decide("pool", "builds", "platform", _WHY["builds"], choices=_ONE)
    decide(
        "workload",
        "shop/Deployment/receipt-mailer",
        "service-owner",
        "It reads from a queue, so two copies are safe.",
        choices={"protection": "add-replica"},
    )
    decide(
        "workload",
        "vision/Deployment/photo-search",
        "service-owner",
        "The shop falls back to text search, and a second GPU machine costs more than it saves.",
        choices={"protection": "accept-outage"},
        facts={"startup_minutes": 8},
    )
    decide(
        "pool",
        "vision-gpu",
        "reservation-owner",
        "A failed GPU holds a paid slot until someone notices, which can take a weekend.",
        choices=_TERMINATE_FIRST,
        facts={"reservation_size": 3, "reservation_exclusive": True, "hourly_cost": 10.5},
    )
    decide("cluster", "", "platform", _WHY[""], signed=False, choices={"repair": "on"})


def _decide_across(actors: dict[str, Actor]) -> None:
    decided, owners = (DEV, STAGING, PROD_US), ["service-owner", "reservation-owner"]
    for kind, subject, clusters, choices, signers in (
        ("pool", "web", decided, _ONE, ["platform"]),
        ("pool", "builds", decided, _ONE, ["platform"]),
        ("pool", "search", (DEV, STAGING), _TERMINATE_FIRST, owners),
        ("pool", "search", (PROD_EU, PROD_US, PROD_AP), _TERMINATE_FIRST, ["service-owner"]),
        ("cluster", "", decided, {"repair": "on"}, ["platform"]),
    ):
        proposer, *others = (actors[name] for name in signers)
        proposed = propose_across(
            actor=proposer,
            kind=kind,
            subject=subject,
            clusters=[cluster_named(it.name) for it in clusters],
            choices=choices,
            facts={},
            facts_by_cluster={},
            rationale=_WHY[subject],
            signing=Signing(),
        )
        for actor, decision in product(others, proposed.decisions):
            sign(actor=actor, decision=decision, digest=decision.digest, verdict="approve")
