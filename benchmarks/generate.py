"""Writes a synthetic cluster dump with objects as large as those of a real EKS cluster.

    python -m benchmarks.generate --nodes 1000 --pods 30000 dump.json

The name's ending, `.json` or `.yaml`, picks the format. The same arguments give the same bytes.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from benchmarks.objects import App, Factory, Object

NODES_PER_POOL = 10
PODS_PER_DEPLOYMENT = 10
DEPLOYMENTS_PER_NAMESPACE = 30


def _with_needs(app: App, source: random.Random) -> App:
    """Requests differ, and about half of the applications say more about where they run."""
    own = {"labelSelector": {"matchLabels": {"app.kubernetes.io/name": app.name}}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    apart = {required: [{**own, "topologyKey": "kubernetes.io/hostname"}]}
    amd64 = {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}
    on_amd64 = {required: {"nodeSelectorTerms": [{"matchExpressions": [amd64]}]}}
    spread = {
        **own,
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway",
    }
    placements: list[Object] = [
        {"affinity": {"podAntiAffinity": apart}},
        {"affinity": {"nodeAffinity": on_amd64}},
        {"tolerations": [{"effect": "NoSchedule", "key": "dedicated", "value": app.pool}]},
        {"topologySpreadConstraints": [spread]},
    ]
    return app._replace(
        cpu=f"{source.randrange(1, 20) * 50}m",
        memory=f"{source.randrange(1, 32) * 128}Mi",
        placement=source.choice(placements) if source.random() < 0.5 else {},
        claim=f"{app.name}-data" if app.replicas == 1 and source.random() < 0.5 else "",
    )


def cluster(*, nodes: int, pods: int, careless: bool = False) -> Iterator[dict[str, Any]]:
    """Objects in the order that `kubectl get` prints them. `careless` faults every workload."""
    make = Factory(random.Random(1))
    pools = [f"pool-{number}" for number in range(max(1, nodes // NODES_PER_POOL))]
    pool_of = {make.node_name(number): pools[number % len(pools)] for number in range(nodes)}
    nodes_of = {pool: [node for node in pool_of if pool_of[node] == pool] for pool in pools}
    # In each pair of Deployments one may have a single replica; the pair always has twenty pods.
    replicas = []
    for _ in range(pods // PODS_PER_DEPLOYMENT // 2):
        few = make.random.choice((1, 2, 3, PODS_PER_DEPLOYMENT))
        replicas += [few, 2 * PODS_PER_DEPLOYMENT - few]
    apps = [
        make.app(
            name=f"service-{number}",
            namespace=f"team-{number // DEPLOYMENTS_PER_NAMESPACE}",
            pool=pools[number % len(pools)],
            replicas=count,
        )
        for number, count in enumerate(replicas)
    ]
    apps = [_with_needs(app, make.random)._replace(is_careless=careless) for app in apps]
    yield from (make.pool(name, number) for number, name in enumerate(pools))
    yield from (make.node_claim(node, pool) for node, pool in pool_of.items())
    yield from (make.node(node, pool) for node, pool in pool_of.items())
    yield from map(make.namespace, sorted({app.namespace for app in apps}))
    for app in apps:
        for _ in range(app.replicas):
            yield make.pod(app, make.random.choice(nodes_of[app.pool]))
    yield make.karpenter()
    yield from map(make.deployment, apps)
    yield from map(make.replica_set, apps)
    yield from map(make.disruption_budget, apps if careless else apps[::3])
    yield from (make.claim(app) for app in apps if app.claim)
    yield from (make.volume(app) for app in apps if app.claim)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def write_dump(path: Path, *, nodes: int, pods: int, careless: bool = False) -> None:
    """Laid out as kubectl does: sorted keys, four spaces in JSON, `kind` after the items."""
    objects = cluster(nodes=nodes, pods=pods, careless=careless)
    with path.open("w") as out:
        if path.suffix == ".yaml":
            out.write("apiVersion: v1\nitems:\n")
            for item in objects:
                yaml.dump([item], out, Dumper=_Dumper)
            out.write('kind: List\nmetadata:\n  resourceVersion: ""\n')
            return
        out.write('{\n    "apiVersion": "v1",\n    "items": [')
        for number, item in enumerate(objects):
            text = msgspec.json.format(msgspec.json.encode(item, order="sorted"), indent=4).decode()
            out.write(f"{',' if number else ''}\n{text}".replace("\n", "\n        "))
        out.write('\n    ],\n    "kind": "List",\n')
        out.write('    "metadata": {\n        "resourceVersion": ""\n    }\n}\n')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a synthetic cluster dump.")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=30_000)
    parser.add_argument("--careless", action="store_true", help="give every workload findings")
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    write_dump(
        arguments.path, nodes=arguments.nodes, pods=arguments.pods, careless=arguments.careless
    )
