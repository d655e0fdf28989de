"""`poolwarden fix`: stages 1 to 3 in a repository's files, with no sign-off."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from poolwarden.decisions.terms import BUDGET_PATTERN
from poolwarden.inventory.errors import InputError
from poolwarden.inventory.model import Snapshot
from poolwarden.karpenter import releases
from poolwarden.karpenter.gates import NODE_REPAIR
from poolwarden.reports.terminal import Page, Tone
from poolwarden.rollout.checkouts import Objection, RepositoryEdit
from poolwarden.rollout.fixing import ASSUMED_VERSION, FixRequest, fix
from poolwarden.rollout.handover.diffs import changed_files, unified_diff
from poolwarden.rollout.steps import Status, StepOutcome
from poolwarden.rules import versions
from poolwarden.rules.wording import count, listing, quoted
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.local.exclusions import Exclusions
from poolwarden.sources.local.reading import Reader
from poolwarden.sources.local.trees import Tree, open_tree
from poolwarden.sources.survey import GUESSED
from portal.cli import offline

_LABELS: dict[Status, tuple[str, Tone]] = {
    "included": ("change: ", "good"),
    "waiting": ("waits:  ", "warning"),
    "manual": ("manual: ", "error"),
}
_MARGIN = " " * 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="any folder or file of a repository, or -")
    parser.add_argument(
        "--unhealthy",
        type=_budget,
        metavar="N",
        help="how many nodes of each pool may be repaired at once, such as 1 or 10%%",
    )
    parser.add_argument(
        "--lift-holds", action="store_true", help="also replace a budget of zero for Unhealthy"
    )
    parser.add_argument("--write", action="store_true", help="change the files too")
    offline.add_exclude(parser)
    offline.add_overrides(parser, set_help="nodeRepair alone: the other gates need signatures")
    parser.epilog = "Exit status: 0 done, 1 a manual step or an unread file, 2 unusable input."


def run(options: argparse.Namespace) -> int:
    gates = dict(options.gates)
    try:
        if refused := sorted(gates.keys() - {NODE_REPAIR}):
            raise InputError(
                f"fix sets only {NODE_REPAIR}, not {listing(refused)}. A gate that can take a node "
                "down first needs its owners' signatures, which the portal collects."
            )
        if options.write and options.path == "-":
            raise InputError("--write needs a file or a folder, not standard input.")
        with offline.repository_work() as progress:
            tree = open_tree(options.path, options.values, Exclusions(options.exclude))
            reader = Reader(tree.exclusions, progress, is_strict=True)
            reader.add(tree)
            shown = offline.with_pools(reader.snapshot(), [options.path])
            if idle := tree.exclusions.idle:
                raise InputError(f"--exclude {quoted(idle[0])} matches nothing here.")
            known = options.karpenter or versions.live_version(shown)
            is_known = releases.parse(known) is not None
            snapshot = _at_version(shown, known if is_known else ASSUMED_VERSION)
            request = FixRequest(options.unhealthy, gates.get(NODE_REPAIR), options.lift_holds)
            fixed = fix(tree.checkout, snapshot, request, _objection_in(tree), progress)
        changed = changed_files(tree.files, fixed.files)
        if options.write:
            _write(tree, changed)
    except InputError as error:
        return offline.refuse(error)

    offline.show(unified_diff(tree.files, fixed.files))
    page = offline.new_page(sys.stderr)
    if not is_known:
        page.paragraph(f"Assuming Karpenter {ASSUMED_VERSION}. Give its version with --karpenter.")
    if warning := releases.newer_version_warning(known):
        page.paragraph(warning)
    for file, pin in fixed.legacy_pins.items():
        page.paragraph(
            f"{tree.shown(file)} pins Karpenter {pin}, not {known}. Before 1.15, {NODE_REPAIR} "
            "turns on repair that ignores budgets, and the NodePool CRD rejects the reason "
            "Unhealthy. Upgrade Karpenter and its CRDs before you apply a budget for it.",
            label="pinned: ",
            label_tone="warning",
        )
    for path in tree.checkout.survey.guessed_for:
        page.paragraph(f"{tree.shown(path)} {GUESSED}")
    _report(page, tree, snapshot, fixed.outcomes)
    for path in changed:
        if heirs := [tree.shown(it) for it in tree.heirs(path)]:
            verb = "inherits" if len(heirs) == 1 else "inherit"
            text = f"{listing(heirs)} {verb} the change to {tree.shown(path)}."
            page.paragraph(text, label="shared: ", label_tone="warning")
    files = count(len(changed), "file")
    closing = f"Changed {files}." if options.write else f"Pass --write to change {files}."
    page.heading(closing if changed else "No file to change.")
    sys.stderr.write(page.text())
    unfinished = snapshot.unread or any(it.status == "manual" for it in fixed.outcomes)
    return offline.FAILED if unfinished else offline.CLEAN


def _objection_in(tree: Tree) -> Objection:
    reason_for = cache(tree.objection)

    def objection(edit: RepositoryEdit, _earlier: object) -> Unsafe | None:
        found = (Unsafe(reason, file=path) for path in edit.files if (reason := reason_for(path)))
        return next(found, None)

    return objection


def _at_version(snapshot: Snapshot, version: str | None) -> Snapshot:
    # With no values in sight there is no gate to arm, and the step for nodeRepair is manual.
    unseen = {} if snapshot.controller else {NODE_REPAIR: False}
    return versions.with_controller(snapshot, version=version, gates=unseen)


def _report(page: Page, tree: Tree, snapshot: Snapshot, outcomes: tuple[StepOutcome, ...]) -> None:
    for outcome in outcomes:
        if outcome.status == "in-place":
            continue
        label, tone = _LABELS[outcome.status]
        page.paragraph(f"{outcome.subject}: {outcome.summary}.", label=label, label_tone=tone)
        for line in outcome.waits_for or outcome.notes:
            page.paragraph(line, label=_MARGIN)
        if step := outcome.manual:
            line = f":{step.line}" if step.line else ""
            place = f"{tree.shown(step.file)}{line}: " if step.file else ""
            page.paragraph(place + step.reason, label=_MARGIN)
            for line in step.snippet.splitlines():
                page.verbatim(f"{_MARGIN}  {line}")
    for pool in snapshot.pools:
        if pool.provider == "auto-mode":
            text = f"{pool.name}: EKS Auto Mode's repair cannot be configured."
            page.paragraph(text, label="skip:   ", label_tone="faint")
    for unread in snapshot.unread:
        page.paragraph(f"{unread.file}: {unread.reason}", label="unread: ", label_tone="error")


def _write(tree: Tree, changed: Mapping[str, bytes]) -> None:
    """Every new file is complete on disk before the first old one is replaced."""
    drafts: dict[Path, Path] = {}
    target, replaced = tree.root, []
    try:
        for name, content in changed.items():
            target = tree.root / name
            if target.read_bytes() != tree.files[name]:
                raise InputError("It changed while fix ran. Nothing was written.", file=str(target))
            handle, draft = tempfile.mkstemp(dir=target.parent, prefix=".poolwarden-")
            drafts[target] = Path(draft)
            with os.fdopen(handle, "wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(handle)
            with suppress(PermissionError):  # Only root may give a file away.
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        for target, written in drafts.items():
            written.replace(target)
            replaced.append(str(target))
    except OSError as error:
        done = f"Only {listing(replaced)} changed." if replaced else "Nothing was written."
        cause = f"It cannot be written: {error.strerror}. {done}"
        raise InputError(cause, file=str(target)) from None
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)


def _budget(text: str) -> str:
    if not BUDGET_PATTERN.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{quoted(text)} is neither a number of nodes nor a share from 0% to 100%"
        )
    return text
