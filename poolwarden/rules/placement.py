"""Which pools a workload's selectors pin it to, whether or not a pod is running."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from poolwarden.inventory.model import Part, Pool, Requirement, Toleration, Workload
from poolwarden.rules import capacity, selectors

# Nearly every node has these, so asking for one singles out no pool.
_COMMON_LABELS = frozenset(
    {
        selectors.CAPACITY_TYPE,
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/zone",
    }
)
# Labels under these domains reach a node even when its pool does not mention them.
_AUTOMATIC_DOMAINS = (
    "karpenter.sh",
    "karpenter.k8s.aws",
    "karpenter.azure.com",
    "kubernetes.io",
    "k8s.aws",
    "csi.aws.com",
)


class Placement:
    """An index of pools by label. Pools are given by position, since two may share a name."""

    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self._labels: list[dict[str, list[Requirement]]] = []
        self._by_label: defaultdict[str, set[int]] = defaultdict(set)
        self._by_value: defaultdict[tuple[str, str | None], set[int]] = defaultdict(set)
        self._reservable = {
            i
            for i, pool in enumerate(pools)
            if pool.reservations != () and capacity.may_launch_reserved(pool)
        }
        self._answers: dict[tuple[object, ...], dict[int, str]] = {}
        for position, pool in enumerate(pools):
            labels = defaultdict(list)
            for requirement in selectors.pool_term(pool):
                labels[requirement.key].append(requirement)
                self._by_label[requirement.key].add(position)
                # None files a pool that leaves the label's value open.
                for value in requirement.values if requirement.operator == "In" else (None,):
                    self._by_value[requirement.key, value].add(position)
            self._labels.append(dict(labels))

    def pins(self, workload: Workload | Part) -> dict[int, str]:
        """The position of each pool that it is pinned to, with the label that pins it."""
        pinned: dict[int, str] = {}
        parts = workload.parts if isinstance(workload, Workload) else ()
        for placed in parts or (workload,):
            if not (placed.node_selector or placed.node_affinity):
                continue
            question = (*placed.node_selector.items(), placed.node_affinity, placed.tolerations)
            if (answer := self._answers.get(question)) is None:
                answer = self._answers[question] = {}
                for term in selectors.workload_terms(placed):
                    answer |= self._pinned_by(term, placed.tolerations)
            pinned |= answer
        return pinned

    def _pinned_by(
        self, term: selectors.Term, tolerations: tuple[Toleration, ...]
    ) -> dict[int, str]:
        def suitable(positions: Iterable[int]) -> list[int]:
            return [i for i in sorted(positions) if self._suits(i, term, tolerations)]

        wanted = [requirement for requirement in term if selectors.needs_label(requirement)]
        reach = {r: self._declaring(r) for r in wanted if _singles_out(r)}
        # A pool must declare every custom label, so the rarest one bounds the search.
        custom = [r for r in reach if r.key == selectors.POOL_LABEL or not is_automatic(r.key)]
        searched = [min(custom, key=lambda r: len(reach[r]))] if custom else list(reach)
        pinned = {i: _words(r) for r in searched for i in suitable(reach[r])}
        if pinned or custom:
            return pinned
        if capacity.term_demands_reserved(term):
            return dict.fromkeys(suitable(self._reservable), "reserved capacity")
        # Only Karpenter's nodes carry its labels, so one suitable pool leaves no choice.
        own = next((r for r in wanted if r.key.startswith("karpenter.")), None)
        only = suitable(range(len(self._pools))) if own else []
        return {only[0]: _words(own)} if own and len(only) == 1 else {}

    def _declaring(self, requirement: Requirement) -> set[int]:
        if requirement.operator != "In":
            return self._by_label.get(requirement.key, set())
        keys = ((requirement.key, value) for value in (*requirement.values, None))
        return set().union(*(self._by_value.get(key, ()) for key in keys))

    def _suits(
        self, position: int, term: selectors.Term, tolerations: tuple[Toleration, ...]
    ) -> bool:
        labels = self._labels[position]
        return selectors.tolerates_all(tolerations, self._pools[position].taints) and all(
            can_meet(wanted, labels[wanted.key])
            if wanted.key in labels
            else is_automatic(wanted.key) or not selectors.needs_label(wanted)
            for wanted in term
        )


def _singles_out(requirement: Requirement) -> bool:
    any_pool = requirement.key == selectors.POOL_LABEL and requirement.operator == "Exists"
    return requirement.key not in _COMMON_LABELS and not any_pool


def is_automatic(key: str) -> bool:
    domain = key.partition("/")[0]
    return domain.endswith(_AUTOMATIC_DOMAINS) and not domain.startswith("node-r")


def can_meet(wanted: Requirement, offered: list[Requirement]) -> bool:
    """Whether one value satisfies them all. Named values and their neighbours are enough to try."""
    requirements = (wanted, *offered)
    named = [value for requirement in requirements for value in requirement.values]
    numbers = [number for number in map(selectors.integer, named) if number is not None]
    neighbours = (str(number + step) for number in numbers for step in (-1, 1))
    trials = (*named, *neighbours, "any other value", None)
    return any(all(selectors.admits(r, value) for r in requirements) for value in trials)


def _words(requirement: Requirement) -> str:
    if requirement.operator == "In":
        return f"{requirement.key}={' or '.join(requirement.values)}"
    return " ".join((requirement.key, requirement.operator, *requirement.values))
