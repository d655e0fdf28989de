"""`poolwarden whatif`: follow one node fault to its outcome."""

import argparse

from msgspec.structs import asdict

from poolwarden.inventory.errors import InputError
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.reports import json_format, whatif_text
from poolwarden.reports.check import FORMAT
from poolwarden.rules import versions
from poolwarden.rules.cluster import ClusterView
from poolwarden.rules.forecast.faults import FAULTS
from poolwarden.rules.forecast.timings import timings_of
from poolwarden.rules.forecast.values import StatedFacts
from poolwarden.rules.protection import graceful_drain_obstacle
from poolwarden.rules.whatif import predict
from poolwarden.rules.wording import listing, quoted
from portal.cli import offline

_KEY = "NAMESPACE/KIND/NAME"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    offline.add_input_arguments(parser)
    parser.add_argument("--pool", required=True, help="the NodePool whose node fails")
    parser.add_argument(
        "--at",
        required=True,
        type=offline.iso_time,
        metavar="TIME",
        help="when the fault appears: ISO 8601, in UTC unless it says otherwise",
    )
    names = ", ".join(name for name in FAULTS if ":" not in name)
    parser.add_argument("--fault", required=True, help=f"{names}, or xid:N for an NVIDIA error")
    parser.add_argument(
        "--failed",
        type=offline.whole_number(1),
        default=1,
        metavar="N",
        help="how many nodes fail, on top of those already unhealthy (default 1)",
    )
    parser.add_argument(
        "--follow", metavar=_KEY, help="follow this workload's node, not the one that fares worst"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    facts = parser.add_argument_group("facts that a cluster cannot show")
    count, flag = offline.whole_number(0), offline.boolean
    for option, kind, metavar, text in (
        ("--reservation-size", count, "N", "slots in the pool's reservations (default: full)"),
        ("--reservation-exclusive", flag, "true|false", "whether only this cluster uses them"),
        ("--hourly-cost", offline.amount, "AMOUNT", "what one node costs an hour"),
        ("--relaunch-minutes", offline.amount, "M", "how long a replacement takes to be Ready"),
        ("--reboot-permission", flag, "true|false", "whether Karpenter may reboot instances"),
        ("--recent-reboots", count, "N", "repair's reboots of the node in the last 24 hours"),
    ):
        facts.add_argument(option, type=kind, metavar=metavar, help=text)
    facts.add_argument(
        "--startup-minutes",
        action="append",
        default=[],
        type=_startup,
        metavar=f"{_KEY}=M",
        help="how long a new pod of this workload takes to serve",
    )
    facts.add_argument(
        "--graceful-drain",
        action="append",
        default=[],
        metavar=_KEY,
        help="take it that the graceful-drain controller covers this workload",
    )


def run(options: argparse.Namespace) -> int:
    try:
        view = offline.read_cluster(options, for_forecasts=True)
        facts = _facts(options, view)
        prediction = predict(
            view,
            options.pool,
            at=options.at,
            fault=options.fault,
            failed=options.failed,
            facts=facts,
            follow=options.follow,
        )
    except (InputError, ValueError) as error:
        return offline.refuse(error)
    unread, timings = view.snapshot.unread, timings_of(view, view.pools[options.pool], facts)
    if options.format == "json":
        answer = {"format": FORMAT, "pool": options.pool, **asdict(prediction)}
        offline.show(json_format.render({**answer, "timings": timings, "unread": unread}))
    else:
        offline.show(whatif_text.render(prediction, timings, offline.new_page(), pool=options.pool))
    for entry in unread:
        offline.warn(f"{entry.file} was not read: {entry.reason}")
    if (
        prediction.outcome in ("off", "unknown")
        and not versions.live_gates(view.snapshot)[NODE_REPAIR]
    ):
        offline.warn("Add --set nodeRepair=true to see what repair would do.")
    return offline.FAILED if unread else offline.CLEAN


def _facts(options: argparse.Namespace, view: ClusterView) -> StatedFacts:
    startup = {view.keys.current(key): minutes for key, minutes in options.startup_minutes}
    drained = [view.keys.current(key) for key in options.graceful_drain]
    for key in (*startup, *drained):
        if key not in view.workloads:
            known = listing(view.workloads) or "none"
            raise ValueError(f"No pool runs a workload called {quoted(key)}. There are: {known}.")
    for key in drained:
        if obstacle := graceful_drain_obstacle(view.workloads[key]):
            raise ValueError(f"Graceful drain cannot cover {key}. {obstacle}")
    return StatedFacts(
        reservation_size=options.reservation_size,
        reservation_exclusive=options.reservation_exclusive,
        hourly_cost=options.hourly_cost,
        relaunch_minutes=options.relaunch_minutes,
        reboot_permission=options.reboot_permission,
        startup_minutes=startup,
        graceful_drain=frozenset(drained),
        recent_reboots=options.recent_reboots or 0,
    )


def _startup(text: str) -> tuple[str, float]:
    key, equals, minutes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {_KEY}=MINUTES, such as shop/Deployment/cart=3")
    return key, offline.amount(minutes)
