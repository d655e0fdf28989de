"""The sweep: cheap looks that decide whether a cluster needs its branches refreshed."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, Min, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from apps.audit.models import Event
from apps.common.errors import Refused
from apps.exports.branches import pull_requests
from apps.exports.drafts.draft import Draft
from apps.exports.drafts.group_workspace import targets_of_group
from apps.exports.drafts.lapses import lapses_for, lapses_of
from apps.exports.drafts.workspace import Target, targets_of
from apps.exports.groups import Group
from apps.exports.models import PullRequest, Watch
from apps.exports.selectors import open_pull_requests, repository_drift
from apps.exports.turns import FOLLOW
from apps.fleet.models import REPOSITORY_FIELDS, Cluster
from apps.fleet.selectors import has_soaked
from apps.jobs import services as jobs
from apps.jobs.kinds import TryLater
from apps.jobs.models import Job
from apps.repositories.clone import heads
from apps.reviews.models import Decision
from apps.reviews.selectors import in_force, today

logger = logging.getLogger(__name__)

# By the time since the last export: a new pull request is the likeliest to move.
PACE = ((timedelta(minutes=10), timedelta(seconds=10)), (timedelta(days=1), timedelta(minutes=1)))
SLOWEST = timedelta(minutes=5)
LONGEST_WAIT = timedelta(minutes=15)
SWEEP_SECONDS = 10


def reconcile() -> None:
    # These need no network, so they come first and wait for no timer.
    judged: dict[int, list[str]] = {}
    for watch, mark in _changed_since_judged():
        with _apart(watch):
            _notice_lapses(watch, mark, judged)
    due = _idle().filter(look_at__lte=timezone.now()).order_by("look_at")[:200]
    if not due:
        return  # Taking a slot would turn jobs away, and giving it back has to wake them.
    with jobs.repository_slot() as is_free:
        if is_free:
            _look_at(due)


def _look_at(due: Iterable[Watch]) -> None:
    deadline = time.monotonic() + SWEEP_SECONDS
    for watch in due:
        if time.monotonic() > deadline:
            break
        with _apart(watch):
            _look(watch)


def note_pushing(cluster: Cluster) -> None:
    now = timezone.now()
    Watch.objects.update_or_create(cluster=cluster, defaults={"pushed_at": now, "look_at": now})


def note_compared(draft: Draft) -> None:
    for member in draft.members:
        note_bases(member.cluster, member.workspace.bases)


def note_bases(cluster: Cluster, bases: Mapping[str, str]) -> None:
    now = timezone.now()
    Watch.objects.filter(cluster=cluster).update(
        bases=bases, compared_at=now, failures=0, problem="", look_at=now + PACE[0][1]
    )


def hold_off(cluster: Cluster, fault: Refused | TryLater) -> None:
    watch = Watch.objects.get(cluster=cluster)
    wait = min(timedelta(seconds=15 * 2 ** min(watch.failures, 10)), LONGEST_WAIT)
    if isinstance(fault, TryLater) and fault.after_seconds:
        wait = max(wait, timedelta(seconds=min(fault.after_seconds, 3600)))
    Watch.objects.filter(cluster=cluster).update(
        failures=watch.failures + 1, problem=str(fault), look_at=timezone.now() + wait
    )


def end_back_off(cluster: Cluster) -> None:
    watches = Watch.objects.filter(cluster=cluster)
    watches.update(failures=0, problem="", look_at=timezone.now(), compared_at=None)
    if watch := watches.filter(job__state=Job.State.FAILED).first():
        _start(watch)


def _idle() -> QuerySet[Watch]:
    ended = Q(job=None) | Q(job__state__in=(Job.State.SUCCEEDED, Job.State.FAILED))
    related = (f"cluster__{field}" for field in REPOSITORY_FIELDS.values())
    return Watch.objects.filter(ended, cluster__archived_at=None).select_related("job", *related)


@contextmanager
def _apart(watch: Watch) -> Iterator[None]:
    """One cluster's trouble must not stop the sweep for the rest."""
    try:
        yield
    except (Refused, TryLater) as fault:
        hold_off(watch.cluster, fault)
    except Exception:
        logger.exception("The sweep failed for %s", watch.cluster.name)


def _changed_since_judged() -> Iterator[tuple[Watch, str]]:
    """Judging decodes a cluster's snapshot, which is too dear for every cluster at every sweep."""
    still_open = PullRequest.objects.filter(clusters=OuterRef("pk"), state=PullRequest.State.OPEN)
    events = Event.objects.filter(cluster=OuterRef("cluster__name")).order_by("-sequence")
    newest = Subquery(events.values("sequence")[:1])
    soaked, now = has_soaked(), timezone.now()
    for watch in _idle().filter(Exists(still_open)).annotate(newest_event=newest):
        # In case anything else matters, each also has its turn now and then.
        turn = (now.timestamp() + watch.pk) // SLOWEST.total_seconds()
        read = (watch.cluster.snapshot_digest, watch.cluster.read_from_git)
        mark = str((watch.newest_event, watch.job_id, *read, soaked, today(), turn))
        if mark != watch.judged_on:
            yield watch, mark


def _notice_lapses(watch: Watch, mark: str, judged: dict[int, list[str]]) -> None:
    """`judged` has the lapses of each pull request that this sweep has judged whole."""
    cluster, news = watch.cluster, {}
    pulls = open_pull_requests(cluster)
    for pull in pulls:
        # A wave's other clusters have watches of their own, so they are judged only on a change.
        if pull.wave and not (pull.seen_lapses or lapses_for(cluster, pull)):
            continue
        if pull.pk not in judged:
            judged[pull.pk] = lapses_of(pull)
        if judged[pull.pk] != pull.seen_lapses:
            news[pull.pk] = judged[pull.pk]
    if news or any(_is_stray(it, cluster) for it in pulls):
        with transaction.atomic():
            for pk, lapses in news.items():
                PullRequest.objects.filter(pk=pk).update(seen_lapses=lapses)
            _start(watch)
    # The events of a borrowed decision are another cluster's.
    elif not any(it.contents.for_cluster(cluster).borrowed for it in pulls):
        Watch.objects.filter(pk=watch.pk).update(judged_on=mark)


def _is_stray(pull: PullRequest, cluster: Cluster) -> bool:
    return _target_for(pull, cluster) is None and pull_requests.target_of(pull) is None


def _target_for(pull: PullRequest, cluster: Cluster) -> Target | None:
    target = targets_of_group(Group((cluster,), pull.wave)).get(pull.repository_key)
    return target if target and target.branch == pull.branch else None


def _look(watch: Watch) -> None:
    now = timezone.now()
    is_open = watch.cluster.pull_requests.filter(state=PullRequest.State.OPEN).exists()
    paces = (pace for age, pace in PACE if is_open and now - watch.pushed_at < age)
    due = Watch.objects.filter(pk=watch.pk, look_at=watch.look_at)
    if not due.update(look_at=now + next(paces, SLOWEST)):
        return  # Another sweep has it.
    job_failed = watch.failures and watch.job and watch.job.state == Job.State.FAILED
    if job_failed or ((is_open or _has_merged(watch.cluster)) and _has_moved(watch)):
        _start(watch)
    elif watch.failures:
        Watch.objects.filter(pk=watch.pk).update(failures=0, problem="")


def _has_merged(cluster: Cluster) -> bool:
    exported = in_force(cluster).exclude(delivery=Decision.Delivery.NOT_EXPORTED)
    return exported.exists() or bool(repository_drift(cluster))


def _has_moved(watch: Watch) -> bool:
    """Costs one listing of refs for each repository, and one API call for each pull request."""
    is_due = watch.compared_at is None or timezone.now() - watch.compared_at >= SLOWEST
    still_open = pull_requests.open_with([watch.cluster]).defer("stored_contents")
    pulls = {it.repository_key: it for it in still_open.annotate(first=Min("clusters"))}
    for target in targets_of(watch.cluster):
        pull, base = pulls.get(target.key), target.repository.branch
        if pull and pull.first != watch.pk and watch.compared_at:
            continue  # Of a wave's clusters, the first looks for all.
        if pull and (not pull.commit or pull_requests.owes_forge(pull, target)):
            return True
        at_forge = pull_requests.forge_pull_of(pull, target) if pull else None
        if at_forge and at_forge.state != "open":
            return True
        if pull and pull.warned_lapses and at_forge and not at_forge.is_draft:
            return True  # Someone has marked it ready, and it is not.
        found = heads(target.repository, [base, pull.branch] if pull else [base])
        if pull and found.get(pull.branch) != pull.head:
            return True
        # A busy base is compared only now and then, unless a merge can show nowhere else.
        is_bare = pull is not None and at_forge is None
        if found.get(base) != watch.bases.get(target.key) and (is_due or is_bare):
            return True
    return False


def _start(watch: Watch) -> None:
    with transaction.atomic():
        current = Watch.objects.select_for_update().get(pk=watch.pk)
        if current.job is None or current.job.ended:
            current.job = jobs.enqueue(FOLLOW, key=Group.alone(watch.cluster).job_key)
            current.save(update_fields=["job"])
