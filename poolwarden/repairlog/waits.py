"""What a node has waited for, and from when until when."""

from msgspec.structs import replace

from poolwarden.repairlog.model import Between, Cause, Repair, Span, Wait
from poolwarden.repairlog.reads import Read
from poolwarden.rules import repairs
from poolwarden.rules.repairs import RepairStatus


def with_waits(repair: Repair, status: RepairStatus, read: Read) -> Repair:
    current = {_cause(it, status): it for it in status.waits}
    if "toleration" in current:
        # Until the toleration is over, any other obstacle is only a forecast.
        current = {"toleration": current["toleration"]}
    waits = [
        it if it.span.end or it.cause in current else _ran_out(it, read) for it in repair.waits
    ]
    due = status.tolerated_until
    is_new = repair.opened_at == read.at
    if is_new and due and repair.began.latest < due <= read.at and status.outcome != "off":
        span = Span(repair.began, Between.exactly(due))
        message = "Karpenter gave this fault time to clear by itself."
        waits.append(Wait(cause="toleration", message=message, span=span, until=due))
    lasting = {it.cause for it in waits if it.span.end is None}
    for cause, wait in current.items():
        if cause in lasting:
            continue
        if is_new and cause in ("toleration", "off"):
            start = repair.began
        else:
            start = read.since(due if due and due <= read.at else repair.began.earliest)
        waits.append(Wait(cause=cause, message=wait.message, span=Span(start), until=wait.until))
    return replace(repair, waits=tuple(waits))


def without_waits(repair: Repair, ended: Between) -> Repair:
    waits = (it if it.span.end else _ended(it, ended) for it in repair.waits)
    return replace(repair, waits=tuple(waits))


def _cause(wait: repairs.Wait, status: RepairStatus) -> Cause:
    return "hold" if wait.cause == "budget" and status.outcome == "held" else wait.cause


def _ran_out(wait: Wait, read: Read) -> Wait:
    if wait.until and wait.until <= read.at:
        return _ended(wait, Between.exactly(wait.until))
    return _ended(wait, read.since(wait.span.start.latest))


def _ended(wait: Wait, end: Between) -> Wait:
    if wait.until:
        end = Between(min(end.earliest, wait.until), min(end.latest, wait.until))
    return replace(wait, span=Span(wait.span.start, end))
