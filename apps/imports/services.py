from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from django.conf import settings
from django.core.files import File

from apps.accounts.access import platform_change
from apps.accounts.actors import SYSTEM, Actor, job_actor
from apps.audit import services as audit
from apps.common.errors import Refused
from apps.exports.manual_tasks import settle_tasks
from apps.fleet.models import Cluster
from apps.fleet.selectors import (
    context_of,
    locked_for_change,
    refuse_archived,
    reservation_users,
    view_of,
)
from apps.fleet.services.snapshots import Stored, store_snapshot
from apps.imports import another_cluster, uploads
from apps.imports.effects import ImportEffects
from apps.imports.models import Import
from apps.jobs import services as jobs
from apps.jobs.models import Job
from apps.repairs.services import LastRead, follow_repairs
from apps.reviews.services.grown_outages import tell_of_grown_outages
from apps.reviews.services.neighbours import request_reassessment
from apps.reviews.services.reassessment import reassess
from apps.reviews.services.renames import follow_renames
from poolwarden.inventory.errors import InputError
from poolwarden.inventory.kinds import FETCHED
from poolwarden.inventory.model import Identity, Snapshot
from poolwarden.inventory.objects.coverage import unfetched_gaps, unlisted_gaps
from poolwarden.inventory.reader import read_stream
from poolwarden.rules.versions import live_gates
from poolwarden.rules.wording import count, printable

_WORKLOADS = ",".join(kind.resource for kind in reversed(FETCHED))
KUBECTL = (
    f"kubectl get crd,nodepools,nodeclaims,ec2nodeclasses,nodes,namespaces,{_WORKLOADS},"
    "pdb,hpa,pvc,validatingwebhookconfigurations -A -o json"
)
PUSHER = Actor("(push token)", "system", "job")


def job_key(cluster: Cluster) -> str:
    """A cluster's uploads, pushes and live reads take turns."""
    return f"import:{cluster.pk}"


def request_import(
    *, actor: Actor, cluster: Cluster, file: "File[Any]", replace: bool = False
) -> Import:
    with platform_change(actor, "import.refused", "import a cluster", cluster.name):
        upload = start_import(actor, cluster, name_of(file), file.size, replace=replace)
        uploads.store(upload, file)
        record_request(actor, upload)
    return upload


def name_of(file: "File[Any]") -> str:
    return printable(file.name or "upload")[:255]


def start_import(
    actor: Actor, cluster: Cluster, file_name: str, size: int, *, replace: bool
) -> Import:
    """Part of a write, which gives it its content and then calls `record_request`."""
    refuse_archived(cluster)
    return Import.objects.create(
        job=jobs.enqueue("import", key=job_key(cluster)),
        cluster=cluster,
        requested_by=actor.name,
        file_name=file_name,
        size=size,
        replace=replace,
    )


def record_request(actor: Actor, upload: Import) -> None:
    audit.record(
        "import.requested",
        f"Uploaded {upload.file_name} for {upload.cluster.name}.",
        actor=actor,
        about=audit.About(upload.cluster.name),
        after={"import": upload.pk, "bytes": upload.size, "replace": upload.replace},
    )


def run_import(job: Job) -> None:
    upload = Import.objects.select_related("cluster").get(job=job)
    jobs.report_step(job, "Reading the file")
    try:
        snapshot = read_stream(
            uploads.opened(upload), name=upload.file_name, owner_keys=settings.OWNER_KEYS
        )
    except InputError as error:
        raise Refused(str(error)) from None
    finish_import(job, upload, snapshot)


def finish_import(
    job: Job,
    upload: Import,
    snapshot: Snapshot,
    *,
    from_git: bool = False,
    read_at: datetime | None = None,
    before_storing: Callable[[Cluster], None] | None = None,
) -> None:
    """Stores what any kind of import has read, and holds the decisions against it.

    `before_storing` runs in the same transaction, with the cluster locked, and may refuse.
    """
    jobs.report_step(job, "Checking the decisions against it")
    with another_cluster.refusal_noted(upload), jobs.succeeding(job):
        cluster, actor = locked_for_change(upload.cluster), requester(upload)
        if from_git:
            # Git says what is wanted, and cannot say which cluster runs it.
            snapshot = msgspec.structs.replace(snapshot, identity=Identity())
        replaced = another_cluster.confirmed_differences(upload, cluster, snapshot)
        if before_storing:
            before_storing(cluster)
        shared, effects = reservation_users(cluster), ImportEffects(cluster)
        before = view_of(cluster)
        last_read = LastRead(before, cluster.workloads_read_at)
        stored = store_snapshot(
            actor=actor,
            cluster=cluster,
            snapshot=snapshot,
            read_at=read_at or job.created_at,
            from_git=from_git,
            replacing=bool(replaced),
        )
        result = _result(cluster, stored, replaced)
        upload.routine = upload.routine and not stored.reconfigured
        uploads.discard(upload)
        if not upload.routine:
            audit.record(
                "import.succeeded",
                f"Imported {cluster.name}: {count(result['pools'], 'pool')}"
                + ("." if stored.changed else ", with nothing changed."),
                actor=actor,
                about=audit.About(cluster.name),
                reason=" ".join([*replaced, *stored.snapshot.gaps]),
                after={
                    "import": upload.pk,
                    **result,
                    "gates": live_gates(stored.snapshot),
                    "repair": context_of(cluster).repair,
                    "from_git": cluster.read_from_git,
                },
            )
        follow_renames(cluster, before)
        reassess(cluster=cluster, actor=SYSTEM)
        tell_of_grown_outages(cluster, before)
        settle_tasks(cluster)
        if not from_git:
            follow_repairs(
                cluster=cluster,
                at=read_at or job.created_at,
                last_read=last_read,
                is_upload=read_at is None,
                replacing=bool(replaced),
            )
        upload.result = result | {
            "decisions": effects.on_decisions(),
            "pull_requests": effects.on_pull_requests(),
        }
        upload.save(update_fields=["result", "routine"])
        changes = shared.items() ^ reservation_users(cluster).items()
        reassessments = request_reassessment({name for _, names in changes for name in names})
    for each in reassessments:  # At once, and not behind whatever else is queued.
        jobs.run(each.pk)


def import_failed(job: Job) -> None:
    upload = Import.objects.select_related("cluster").get(job=job)
    uploads.discard(upload)
    audit.record(
        "import.failed",
        f"Could not import {upload.file_name}. What was known of {upload.cluster.name} is kept.",
        actor=requester(upload),
        about=audit.About(upload.cluster.name),
        reason=job.error,
        after={"import": upload.pk},
    )


def requester(upload: Import) -> Actor:
    machines = {SYSTEM.name: SYSTEM, PUSHER.name: PUSHER}
    return machines.get(upload.requested_by) or job_actor(upload.requested_by)


def _result(cluster: Cluster, stored: Stored, replaced: list[str]) -> dict[str, Any]:
    snapshot = stored.snapshot
    return {
        "changed": stored.changed,
        "karpenter": cluster.karpenter or None,
        "pools": len(snapshot.pools),
        "nodes": len(snapshot.nodes) or None,
        "workloads": cluster.workloads.count() if snapshot.workloads_known else None,
        "added_pools": stored.added_pools,
        "retired_pools": stored.retired_pools,
        "replaced": replaced,
        "unknown": list(snapshot.gaps),
        "not_listed": [
            it
            for it in (*unlisted_gaps(snapshot), *unfetched_gaps(snapshot))
            if snapshot.workloads_known and it not in snapshot.gaps
        ],
    }
