"""A company's clusters: what kubectl prints for each, and what its repository holds."""

import random
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from benchmarks.objects import App, Factory, Object

NODES_PER_POOL = 8
TEAMS_PER_CLUSTER = 10
PEOPLE_PER_TEAM = 5
CLUSTERS_PER_REPOSITORY = 10
FULL_SIZE = 200  # Clusters.
CAPACITY_TEAM = "capacity"
WAVES = DEV, STAGING, PRODUCTION = ("dev", "staging", "production")
_WAVE_IN_TURN = (PRODUCTION, DEV, STAGING, PRODUCTION, PRODUCTION)
_REPLICAS = (1, 3, 2, 6, 3)


@dataclass(frozen=True)
class Size:
    """A company has as many teams as clusters, and two more that work in every cluster."""

    clusters: int
    events: int
    pools: int = 25  # In each cluster.
    workloads_per_pool: int = 10
    repairs: int = 0

    @classmethod
    def of(cls, clusters: int) -> "Size":
        return cls(clusters, events=5000 * clusters, repairs=500 * clusters)

    @property
    def repositories(self) -> list[range]:
        """The numbers of each one's clusters."""
        numbers, step = range(self.clusters), CLUSTERS_PER_REPOSITORY
        return [numbers[first : first + step] for first in numbers[::step]]

    @property
    def teams(self) -> list[str]:
        return [f"team-{number:03}" for number in range(self.clusters)]


def is_reserved(pool: int) -> bool:
    return pool % 5 == 0


class Described:
    def __init__(self, number: int, size: Size) -> None:
        self.name, self.size = f"cluster-{number:03}", size
        self.wave = _WAVE_IN_TURN[number % len(_WAVE_IN_TURN)]
        self.environment = "production" if self.wave == PRODUCTION else "non-production"
        self.teams = [size.teams[(number + it) % size.clusters] for it in range(TEAMS_PER_CLUSTER)]
        self._make = Factory(random.Random(number))
        self.pools = [self._pool(it) for it in range(size.pools)]
        self.apps = [
            self._make.app(
                name=f"service-{pool}-{it}",
                namespace=self.teams[(pool + it % 2) % TEAMS_PER_CLUSTER],
                pool=f"pool-{pool}",
                replicas=_REPLICAS[it % len(_REPLICAS)],
            )
            for pool in range(size.pools)
            for it in range(size.workloads_per_pool)
        ]

    def single_replicas(self, pool: int) -> list[str]:
        apps = (it for it in self.apps if it.pool == f"pool-{pool}" and it.replicas == 1)
        return [f"{it.namespace}/Deployment/{it.name}" for it in apps]

    def dump(self) -> bytes:
        make = self._make
        items = [*self.pools, *map(make.namespace, sorted(set(self.teams))), make.karpenter()]
        nodes = {f"pool-{it}": self._nodes(it) for it in range(self.size.pools)}
        items += [node for members in nodes.values() for node in members]
        for number, app in enumerate(self.apps):
            items += self._running(app, number, nodes[app.pool])
        return msgspec.json.encode({"apiVersion": "v1", "items": items, "kind": "List"})

    def write_files(self, folder: Path) -> None:
        (folder / "nodepools").mkdir(parents=True)
        for pool in self.pools:
            metadata = {key: pool["metadata"][key] for key in ("name", "labels")}
            text = yaml.dump(pool | {"metadata": metadata}, Dumper=yaml.CSafeDumper)
            (folder / "nodepools" / f"{metadata['name']}.yaml").write_text(text)
        (folder / "values.yaml").write_text("settings:\n  featureGates:\n    nodeRepair: true\n")

    def _pool(self, number: int) -> Object:
        pool = self._make.pool(f"pool-{number}", number)
        if is_reserved(number):
            pool["metadata"]["labels"]["team"] = CAPACITY_TEAM
        elif number % 2:
            pool["metadata"]["labels"]["team"] = self.teams[number % TEAMS_PER_CLUSTER]
        return pool

    def _nodes(self, pool: int) -> list[Object]:
        numbers = range(pool * NODES_PER_POOL, (pool + 1) * NODES_PER_POOL)
        nodes = [self._make.node(self._make.node_name(it), f"pool-{pool}") for it in numbers]
        if is_reserved(pool):
            for node in nodes:
                node["metadata"]["labels"] |= {
                    "karpenter.sh/capacity-type": "reserved",
                    "karpenter.k8s.aws/capacity-reservation-id": f"cr-{self.name[-3:]}{pool:014}",
                }
        if pool == 1:
            ready = next(it for it in nodes[0]["status"]["conditions"] if it["type"] == "Ready")
            ready["status"] = "Unknown"
        return nodes

    def _running(self, app: App, number: int, nodes: list[Object]) -> list[Object]:
        make = self._make
        hosts = (nodes[(number + it) % len(nodes)] for it in range(app.replicas))
        pods = [make.pod(app, node["metadata"]["name"]) for node in hosts]
        budgets = [make.disruption_budget(app)] if app.replicas > 2 else []
        return [make.deployment(app), make.replica_set(app), *pods, *budgets]
