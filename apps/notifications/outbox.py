"""Schedules the job that empties the outbox."""

from datetime import timedelta

from django.utils import timezone

from apps.jobs import services as jobs
from apps.jobs.models import Job

SORT_JOB = "sort-notices"
QUIET = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=2)


def sort_soon() -> None:
    """Waits for a quiet moment, so that a run of changes makes one digest. Needs a transaction."""
    now = timezone.now()
    # The lock keeps the job from starting before our rows are visible. Waiting for another
    # transaction's lock could deadlock with the history's, so then we take a job of our own.
    waiting = Job.objects.select_for_update(skip_locked=True).filter(
        kind=SORT_JOB, state=Job.State.QUEUED, check_at__isnull=False
    )
    if job := waiting.first():
        jobs.reschedule(job.pk, min(now + QUIET, job.created_at + LONGEST_WAIT))
    else:
        jobs.enqueue(SORT_JOB, key=SORT_JOB, delay=QUIET)
