"""Where Knative, KubeRay and Strimzi keep a part's minimum, and when an edit would not hold."""

from collections.abc import Iterator, Sequence

from poolwarden.inventory.kinds import MIN_SCALE_KEYS, kind_named
from poolwarden.sources.editing import recipes
from poolwarden.sources.edits import FieldEdit, Path, Put, Quoted
from poolwarden.sources.files import Manifest

KAFKA_NODE_POOL = "KafkaNodePool"

_ANNOTATIONS = ("spec", "template", "metadata", "annotations")


def knative_edits(service: Manifest, replicas: int) -> list[FieldEdit]:
    """Knative takes two spellings of each bound, and the first wins."""
    paths = [(*_ANNOTATIONS, key) for key in MIN_SCALE_KEYS]
    path = next((each for each in paths if service.get(*each) is not None), paths[0])
    if (recipes.count_at(service, path) or 0) >= replicas:
        return []
    for limit in ((*_ANNOTATIONS, key.replace("min", "max")) for key in MIN_SCALE_KEYS):
        if 0 < (recipes.count_at(service, limit) or 0) < replicas:
            reason = f"{limit[-1]} must first be raised to {replicas} or more."
            raise service.refusal(reason, *limit)
    if service.get(*(name := ("spec", "template", "metadata", "name"))):
        reason = "Its revision is named here, and Knative rejects a change that keeps the name."
        raise service.refusal(f"{reason} Give it a new name as well.", *name)
    for target in service.children("spec", "traffic"):
        if target.get("revisionName") and target.get("percent"):
            raise target.refusal(
                "Traffic is pinned to a revision, which keeps its old minimum. Move the traffic "
                "to the new revision as well."
            )
    return [Put((*service.prefix, *path), Quoted(replicas))]


def worker_group_fields(target: Manifest, part: str) -> Iterator[Path]:
    kind = kind_named(target.kind)
    rule = kind.part_named(part)
    section = (*kind.settings, *(rule.section or ()))
    for index, group in enumerate(target.children(*section)):
        if rule.named(group.word("groupName")) == part:
            # Ray's autoscaler owns `replicas`. Without it, nothing reads more than that.
            if target.get(*kind.settings, rule.autoscaled_by) is not True:
                yield (*section, index, "replicas")
            yield (*section, index, *rule.minimum)
            return
    raise target.refusal(f"This {target.kind} has no {part}.", *section)


def kafka_field(
    kafka: Manifest, node_pools: Sequence[Manifest], part: str, replicas: int
) -> tuple[Manifest, Path] | None:
    """None when its node pools have enough between them. Controllers are never raised."""
    if kind_named(kafka.kind).part_named(part).shape == "quorum":
        return _written(kafka, ("spec", "zookeeper", "replicas"))
    own = [
        each
        for each in node_pools
        if each.word("metadata", "labels", "strimzi.io/cluster") == kafka.name
        if each.get("spec", "roles") == ["broker"]
    ]
    has_pools = kafka.word("metadata", "annotations", "strimzi.io/node-pools") == "enabled"
    fields: list[tuple[Manifest, Path]]
    if own or has_pools or not kafka.get("spec", "zookeeper"):
        fields = [(each, recipes.REPLICAS) for each in own]
    else:
        fields = [_written(kafka, ("spec", "kafka", "replicas"))]
    if sum(recipes.count_at(*each) or 0 for each in fields) >= replicas:
        return None
    running = [each for each in fields if recipes.count_at(*each)]
    if len(running) != 1:
        raise kafka.refusal(
            "No KafkaNodePool with only the role `broker` is seen to run its brokers."
        )
    for listener in kafka.children("spec", "kafka", "listeners"):
        if listener.get("configuration", "brokers"):
            reason = "This listener configures each broker, so a new one needs an entry as well."
            raise listener.refusal(reason, "configuration", "brokers")
    return running[0]


def _written(kafka: Manifest, path: Path) -> tuple[Manifest, Path]:
    if kafka.get(*path) is None:
        raise kafka.refusal(f"This Kafka has no {'.'.join(map(str, path))} to raise.", "spec")
    return kafka, path
