"""`poolwarden check`: what Karpenter's repair will do to each pool."""

import argparse
from datetime import UTC, datetime

from poolwarden.inventory.errors import InputError
from poolwarden.reports import check, check_text, json_format, sarif
from portal.cli import offline
from portal.cli.collector import few_collections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    offline.add_input_arguments(parser)
    parser.add_argument(
        "--at",
        type=offline.iso_time,
        metavar="TIME",
        help="when to read the budgets: ISO 8601, in UTC unless it says otherwise (default now)",
    )
    parser.add_argument("--format", choices=("text", "json", "sarif"), default="text")
    parser.add_argument(
        "--all",
        action="store_true",
        help=f"list every warning and note in the text, not {check_text.MOST_PER_KIND} of a kind",
    )
    parser.epilog = "Exit status: 0 clean, 1 an error finding or an unread file, 2 unusable input."


@few_collections()
def run(options: argparse.Namespace) -> int:
    try:
        view = offline.read_cluster(options, for_forecasts=False)
    except InputError as error:
        return offline.refuse(error)
    report = check.build(view, at=options.at or datetime.now(UTC).replace(microsecond=0))
    if options.format == "text":
        offline.show(check_text.render(report, offline.new_page(), everything=options.all))
    else:
        offline.show(
            json_format.render(report if options.format == "json" else sarif.log_of(report))
        )
    return offline.CLEAN if report.passes else offline.FAILED
