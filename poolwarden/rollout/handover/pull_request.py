"""A pull request's words: whom it affects and what changes, and then the rest, folded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from poolwarden.decisions.wording import describe_repair
from poolwarden.inventory.model import Pool
from poolwarden.record.decisions import Record, RecordedDecision, record_folder
from poolwarden.record.markdown import text
from poolwarden.rollout.fleet.waves import TakenAlong
from poolwarden.rollout.handover.documents import decision_lines, indented, numbered, outcome_entry
from poolwarden.rollout.handover.risk_order import ROUTINE, WHOLE_CLUSTER, risk_rank
from poolwarden.rollout.handover.rollback import ROLLBACK
from poolwarden.rollout.iam import REBOOT_ADVICE
from poolwarden.rollout.plan import Plan, PoolChange
from poolwarden.rollout.stages import CLOSE_GATES, REPAIR_BUDGETS, SCOPE_FREEZES
from poolwarden.rollout.steps import PROOFS, Status, StepOutcome
from poolwarden.rules.budget_values import are_hidden
from poolwarden.rules.wording import count, listing

# GitHub takes 65,536 characters. The rest is left for fixed text and for notices added later.
_ROOM_FOR_LISTS = 52_000
_ROOM_FOR_A_DECISION = 6_000
_MOST_NAMED = 8
_LONGEST_TITLE = 200  # GitLab and Gitea take 255, and a warning may be put in front.
_STAGE_IN_BRIEF = {
    CLOSE_GATES.number: "close gates",
    SCOPE_FREEZES.number: "prepare pools and workloads",
    REPAIR_BUDGETS.number: "set repair budgets",
}
_POOL_TABLE = "| Pool | Repair before | Repair after |\n|---|---|---|"


@dataclass(frozen=True, slots=True)
class Proposed:
    """All that one pull request is told from."""

    planned: Sequence[tuple[Plan, Record]]
    key: str = ""  # Of its repository.
    wave: str = ""
    affects: Sequence[str] = ()
    taken_along: TakenAlong = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    folded: Sequence[str] = ()  # Files that lose patches or keys of Poolwarden's.
    elsewhere: Sequence[str] = ()  # The export's other branches.


@dataclass(frozen=True, slots=True)
class _Section:
    heading: str
    entries: list[str]
    is_folded: bool = True
    preface: str = ""


def title(proposed: Proposed) -> str:
    own = [record.cluster for _, record in proposed.planned]
    where = f"the wave {proposed.wave}" if proposed.wave else own[0]
    if others := len(set(proposed.affects) - set(own)):
        where += f" and {count(others, 'other cluster')}"
    included = [it for plan, _ in proposed.planned for it in plan.included_in(proposed.key)]
    what = ", ".join(dict.fromkeys(map(_in_brief, sorted(included, key=lambda it: it.stage))))
    if proposed.folded and not what:
        what = "move patches into the shared definition"
    whole = f"Node repair in {where}: {what or 'record the signed decisions'}"
    return whole if len(whole) <= _LONGEST_TITLE else f"{whole[: _LONGEST_TITLE - 1]}…"


def _in_brief(outcome: StepOutcome) -> str:
    """A later stage's step names its gate, and which way it is turned."""
    return _STAGE_IN_BRIEF.get(outcome.stage) or outcome.summary[:1].lower() + outcome.summary[1:]


def description(proposed: Proposed) -> str:
    """Each list has the riskiest first, and one that is cut says how much it leaves out."""
    lists = _Lists(proposed)
    opening = "\n\n".join(_opening(proposed))
    sections = [
        _Section("What changes", lists.changes(), is_folded=False),
        _Section("Left out", _left_out(proposed.left_out), is_folded=False),
        _Section("To do by hand", lists.outcomes("manual"), is_folded=False),
        _Section("Waiting for a later export", lists.outcomes("waiting")),
        _Section("Each pool's repair budget", lists.pools(), preface=_POOL_TABLE),
        _Section("Notes", lists.notes()),
        _Section("Who signed what", lists.decisions()),
    ]
    fixed = [
        _Section("Proofs, checked for each pool that this changes", list(numbered(PROOFS))),
        _Section("Rollback, in this order", list(numbered(ROLLBACK))),
    ]
    fitted = _fitted([it for it in sections if it.entries], _ROOM_FOR_LISTS - len(opening))
    return "\n\n".join([opening, *map(_written, [*fitted, *fixed])]) + "\n"


def _opening(proposed: Proposed) -> Iterator[str]:
    own = [record.cluster for _, record in proposed.planned]
    if affects := proposed.affects:
        yield f"**Affects {count(len(affects), 'cluster')}:** {text(', '.join(affects))}."
    elif proposed.folded:
        yield "**Affects no cluster.** Settings move between files, and each renders as it did."
    else:
        yield f"**Affects no cluster.** Only the record of {_some(own)} changes."
    if others := [name for name in affects if name not in own]:
        yield f"A shared file also changes {_some(others)}, where the same change is approved."
    folder = record_folder("CLUSTER" if proposed.wave else own[0])
    yield (
        "Poolwarden wrote this from signed decisions, and it holds only what is safe now. The "
        f"files in {text(folder)}/ are their record. They are generated, and need no review."
    )
    for where in proposed.elsewhere[:_MOST_NAMED]:
        yield f"More of this export is in {text(where)}."


def _left_out(reasons: Mapping[str, str]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for name, reason in sorted(reasons.items()):
        alike.setdefault(reason, []).append(name)
    return [f"- **{text(', '.join(names))}**: {text(reason)}" for reason, names in alike.items()]


class _Lists:
    """What is the same in several clusters is said once, with their names."""

    def __init__(self, proposed: Proposed) -> None:
        self._proposed, self._planned = proposed, proposed.planned
        self._ranks = {
            (record.cluster, it.revision.kind, it.revision.subject): risk_rank(it.revision)
            for _, record in proposed.planned
            for it in record.decisions
        }

    def changes(self) -> list[str]:
        own = [
            (self._rank(record, it.kind, it.subject), record.cluster, it)
            for plan, record in self._planned
            for it in plan.included_in(self._proposed.key)
        ]
        by_step = {(it.stage, it.subject): (rank, it) for rank, _, it in own}
        others = [
            (rank, name, it)
            for step, (rank, it) in by_step.items()
            for name, steps in self._proposed.taken_along.items()
            if step in steps
        ]
        entries = self._merged((rank, name, _in_words(it)) for rank, name, it in own + others)
        if folded := self._proposed.folded:
            entries.append(
                f"- Poolwarden's own patches and keys are removed from {count(len(folded), 'file')}"
                ", since the shared definition has the same."
            )
        return entries

    def outcomes(self, status: Status) -> list[str]:
        return self._merged(
            (self._rank(record, it.kind, it.subject), record.cluster, outcome_entry(it))
            for plan, record in self._planned
            for it in plan.outcomes
            if it.status == status
        )

    def notes(self) -> list[str]:
        return self._merged(
            (0, record.cluster, note) for plan, record in self._planned for note in _notes(plan)
        )

    def pools(self) -> list[str]:
        rows = [
            (
                self._rank(record, "pool", it.name),
                _repair(it.before) == _repair(it.after),
                _pool_row(it, f"{record.cluster}/" if self._proposed.wave else ""),
            )
            for plan, record in self._planned
            if plan.before.keys["pools"] == self._proposed.key
            for it in plan.pools
        ]
        return [row for *_, row in sorted(rows, key=lambda it: it[:2])]

    def decisions(self) -> list[str]:
        every = [it for _, record in self._planned for it in record.decisions]
        every.sort(key=lambda it: risk_rank(it.revision))
        return [_decision_entry(it, names_cluster=bool(self._proposed.wave)) for it in every]

    def _rank(self, record: Record, kind: str, subject: str) -> int:
        # A gate can change with no decision on the cluster itself.
        usual = WHOLE_CLUSTER if kind == "cluster" else ROUTINE
        return self._ranks.get((record.cluster, kind, subject), usual)

    def _merged(self, entries: Iterable[tuple[int, str, str]]) -> list[str]:
        """Each is given as its rank, its cluster and its text."""
        clusters: dict[str, dict[str, None]] = {}
        for _, cluster, entry in sorted(entries, key=lambda it: it[0]):
            clusters.setdefault(entry, {})[cluster] = None
        if not self._proposed.wave:
            return list(clusters)
        return [self._naming(entry, sorted(names)) for entry, names in clusters.items()]

    def _naming(self, entry: str, names: list[str]) -> str:
        is_all = len(names) > 3 and names == sorted(self._proposed.affects)
        first, newline, rest = entry.partition("\n")
        where = f"all {len(names)} clusters" if is_all else _some(names)
        return f"{first} In {where}.{newline}{rest}"


def _some(names: Iterable[str]) -> str:
    return text(listing(names, most=_MOST_NAMED))


def _in_words(outcome: StepOutcome) -> str:
    subject = "" if outcome.kind == "cluster" else f"**{text(outcome.subject)}**: "
    return f"- {subject}{text(outcome.summary)} (stage {outcome.stage})."


def _notes(plan: Plan) -> Iterator[str]:
    if plan.version_warning:
        yield f"- {text(plan.version_warning)}"
    for it in plan.outcomes:
        if it.status == "included" or (it.status == "in-place" and it.kind != "cluster"):
            yield from (f"- {text(it.subject)}: {text(note)}" for note in it.notes)
    if plan.bundled:
        yield (
            "- New files, such as the alert rules, are in the export's bundle alone, since "
            "`manifests_path` is not set."
        )
    if plan.reboot_policy:
        yield f"- {REBOOT_ADVICE}\n\n{indented(plan.reboot_policy.decode(), 'json', 2)}\n"


def _pool_row(pool: PoolChange, prefix: str) -> str:
    before, after = _repair(pool.before), _repair(pool.after)
    after = "unchanged" if after == before else f"**{text(after)}**"
    return f"| {text(prefix + pool.name)} | {text(before)} | {after} |"


def _repair(pool: Pool | None) -> str:
    if pool is None or are_hidden(pool):
        return "not known from this repository"
    return describe_repair(pool.budgets)


def _decision_entry(decision: RecordedDecision, *, names_cluster: bool) -> str:
    """Cut short if need be, so that its length never makes it give way to a safer one."""
    heading, *lines = decision_lines(decision, "###")
    if names_cluster and decision.revision.subject:
        heading += f" in {text(decision.revision.cluster)}"
    entry = "\n".join([heading, *lines])
    if len(entry) > _ROOM_FOR_A_DECISION:
        whole_lines = entry[:_ROOM_FOR_A_DECISION].rpartition("\n")[0]
        entry = f"{whole_lines}\n- The rest is in record.md."
    return f"{entry}\n"


def _fitted(sections: list[_Section], room: int) -> Iterator[_Section]:
    """Short sections stay whole, and the long ones share what room is left."""
    kept = {}
    for done, section in enumerate(sorted(sections, key=lambda it: sum(map(len, it.entries)))):
        share, fitting = room // (len(sections) - done), []
        for entry in section.entries:
            if len(entry) < share:
                fitting.append(entry)
                share -= len(entry) + 1
                room -= len(entry) + 1
        if missing := len(section.entries) - len(fitting):
            fitting.append(
                f"\n{missing:,} more did not fit here. The export's bundle has them all."
            )
        kept[section.heading] = fitting
    return (_Section(it.heading, kept[it.heading], it.is_folded, it.preface) for it in sections)


def _written(section: _Section) -> str:
    body = "\n".join([section.preface, *section.entries]).strip("\n")
    if not section.is_folded:
        return f"## {section.heading}\n\n{body}"
    return f"<details>\n<summary>{section.heading}</summary>\n\n{body}\n\n</details>"
