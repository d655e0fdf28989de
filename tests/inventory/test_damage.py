"""Whatever is wrong with a file, the answer is a snapshot that can be stored, or an InputError."""

import copy
import json

import msgspec
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from poolwarden.inventory.errors import InputError
from poolwarden.inventory.model import Snapshot
from tests.inventory.builders import SECRET, as_json, as_yaml, cluster, listed, read, thing
from tests.support.speed.examples import examples

ODD_VALUES = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "${X}",
    "\ud800",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"": []},
]


def varied_objects():
    release = {"chart": "karpenter", "helm": {"parameters": [{"name": "settings.a", "value": 1}]}}
    reservations = {"capacityReservations": [{"id": "cr-1", "endTime": "0001-01-01T00:00:00+09"}]}
    return [
        *cluster(),
        thing("argoproj.io/v1alpha1", "Application", "k", spec={"source": release}),
        thing("karpenter.k8s.aws/v1", "EC2NodeClass", "default", status=reservations),
        {"settings": {"featureGates": {"nodeRepair": True}}, "controller": {"env": [{"name": 1}]}},
    ]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


WHOLE = listed(varied_objects())


def assert_stored_or_refused(data):
    try:
        snapshot = read(data)
    except InputError as error:
        kept = str(error).encode()
        assert kept.startswith(b"f")
    else:
        kept = msgspec.json.encode(snapshot)
        assert msgspec.json.decode(kept, type=Snapshot) == snapshot
    return kept


@settings(max_examples=examples(400))
@given(st.sampled_from(list(places(WHOLE))[1:]), st.sampled_from(ODD_VALUES), st.booleans())
def test_any_field_may_have_any_type(path, odd, as_text):
    parent = damaged = copy.deepcopy(WHOLE)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = odd
    write = yaml.safe_dump if as_text else json.dumps
    assert SECRET.encode() not in assert_stored_or_refused(write(damaged))


@settings(max_examples=examples(300))
@given(
    st.sampled_from([as_json(cluster()), as_yaml(cluster())]),
    st.randoms(use_true_random=False),
    st.sampled_from([b"", *(bytes([byte]) for byte in b"\0\t\n\"'\\{}[],:-&*!|#%\xff")]),
)
def test_any_byte_may_be_wrong(data, random, byte):
    at = random.randrange(len(data))
    assert_stored_or_refused(data[:at] + byte + data[at + 1 :])
