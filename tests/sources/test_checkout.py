import pytest

from poolwarden.sources.changes import SetNodeLimit
from poolwarden.sources.checkout import Layout
from poolwarden.sources.yaml import parts
from tests.sources.support import checkout_of, pool

WEB = pool("spec:\n  weight: 1\n")


def test_pools_are_those_under_the_path_with_their_sources():
    files = {"east/a.yaml": "# One.\n" + WEB, "east/b/c.yml": WEB, "eastern/a.yaml": WEB}
    pools = checkout_of(files, Layout("east", "", "")).pools
    assert [(each.name, each.source.file, each.source.line) for each in pools] == [
        ("web", "east/a.yaml", 2),
        ("web", "east/b/c.yml", 1),
    ]
    assert len(checkout_of(files, Layout("east/a.yaml", "", "")).pools) == 1
    assert checkout_of(files, Layout("", "", "")).pools == ()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pools.tf", 'manifest = { kind = "NodePool" }'),
        ("pools.yaml", WEB + "  oops: [\n"),
        ("pools.yaml", WEB + '  limits: {cpu: "\\0"}\n'),
        ("pools.yaml", "{{- range .Values.pools }}\n" + WEB + "{{- end }}\n"),
        ("pools.yaml", "kind: HelmRelease\nspec:\n  values:\n    nodePools: {web: {}}\n"),
        (
            "pools.yaml",
            "extraObjects:\n- {apiVersion: karpenter.sh/v1, kind: NodePool, spec: {}}\n",
        ),
        ("pools.yaml", "kind: HelmRelease\nspec: {values: {raw: [{kind: NodePool, spec: {}}]}}\n"),
    ],
)
def test_a_pool_in_a_form_that_is_not_read_is_reported(path, text):
    checkout = checkout_of({path: text, "web.yaml": WEB})
    assert [each.file for each in checkout.unread] == [path]
    assert [each.source.file for each in checkout.pools] == ["web.yaml"]


def test_files_that_only_speak_of_pools_are_not_reported():
    files = {
        "README.md": "Each NodePool has\n\n" + WEB,
        ".poolwarden/east/record.json": '{"kind": "NodePool"}',
        "app.yaml": "kind: Pod\nspec:\n  nodeSelector: {karpenter.sh/nodepool: web}\n",
        "broken.yaml": "a: [",
    }
    assert checkout_of(files).unread == ()


def test_a_checkout_is_not_changed_by_what_is_made_from_it():
    checkout = checkout_of({"web.yaml": WEB})
    changed = checkout.apply(SetNodeLimit("web", 3))
    assert (checkout.pools[0].limits, changed.pools[0].limits) == ({}, {"nodes": "3"})
    assert checkout.files == {"web.yaml": WEB.encode()}
    with pytest.raises(TypeError):
        checkout.files["web.yaml"] = b""


@pytest.mark.parametrize("in_one_file", [False, True])
def test_an_edit_reads_only_the_document_that_it_changed(monkeypatch, in_one_file):
    files = {f"{n}.yaml": "---\n" + pool("spec: {}\n", f"pool-{n}") for n in range(30)}
    checkout = checkout_of({"all.yaml": "".join(files.values())} if in_one_file else files)
    checkout = checkout.apply(SetNodeLimit("pool-7", 2))
    assert len(checkout.pools) == 30
    read = []
    for name in ("Part", "read_files"):
        real = getattr(parts, name)
        monkeypatch.setattr(parts, name, lambda x, real=real: read.append(str(x)) or real(x))
    assert len(checkout.apply(SetNodeLimit("pool-7", 3)).pools) == 30
    assert [text.count("kind: NodePool") for text in read] == [1, 1]


def test_the_pools_after_an_edit_in_the_same_file_move_down():
    text = pool("spec: {}\n") + "---\n" + pool("spec: {disruption: {budgets: [{}]}}\n", "zoo")
    changed = checkout_of({"all.yaml": text}).apply(SetNodeLimit("web", 3))
    zoo = changed.pools[1]
    assert (zoo.source.line, zoo.budgets[0].source.line) == (9, 13)


def test_a_pool_gets_the_reservations_of_a_node_class_in_another_file():
    reference = "{group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}"
    files = {
        "web.yaml": pool(f"spec: {{template: {{spec: {{nodeClassRef: {reference}}}}}}}"),
        "class.yaml": "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\n"
        "metadata: {name: gpu}\nspec: {capacityReservationSelectorTerms: [{id: cr-1}]}",
    }
    assert [each.id for each in checkout_of(files).pools[0].reservations] == ["cr-1"]
