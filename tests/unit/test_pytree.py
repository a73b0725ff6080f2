import collections
import json
import types
from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch

from assay import pytree

A, B, C = (torch.full((2,), float(number)) for number in range(3))


class Pair(NamedTuple):
    left: object
    right: object


@dataclass
class Config:
    weight: object


def sent(value):
    tensors = []
    tree_spec = json.loads(json.dumps(pytree.flatten(value, tensors)))
    return pytree.unflatten(tree_spec, tensors), tensors


def nested(depth):
    return [nested(depth - 1)] if depth else A


@pytest.mark.parametrize(
    "value",
    [
        [A, (B, [None, True, 1, 2.5, "a", torch.bfloat16]), {"z": C, 1: {3}}, [], ()],
        Pair(A, [Pair(B, 1)]),
        Config(Pair(A, None)),
        [torch.rand(3, 2).sort(), pytree.Buffers([A])],
        nested(pytree.MAX_DEPTH),
    ],
)
def test_a_value_arrives_with_its_types(value):
    arrived, _ = sent(value)
    assert (type(arrived), repr(arrived)) == (type(value), repr(value))


def test_other_subclasses_arrive_as_their_bases():
    arrived, _ = sent([torch.Size([1]), collections.OrderedDict(a=1), types.MappingProxyType({"b": 2})])
    assert repr(arrived) == "[(1,), {'a': 1}, {'b': 2}]"


def test_a_namedtuple_whose_class_cannot_be_found_keeps_its_name_and_fields():
    local = collections.namedtuple("Pair", "first def", rename=True)
    arrived, _ = sent(local(1, 2))
    assert (repr(arrived), isinstance(arrived, Pair)) == ("Pair(first=1, _1=2)", False)


def test_tensors_keep_the_order_in_which_they_are_written():
    value = [{"z": A, "a": Config(B)}, pytree.Buffers([C])]
    assert [int(tensor[0]) for tensor in sent(value)[1]] == [0, 1, 2]
    assert pytree.buffer_positions(pytree.flatten(value, [])) == {2}


def test_results_are_named_by_position_and_key():
    results = pytree.named_results(Pair({"a": A, 2: [None, 1.5]}, B.max(0)))
    assert list(dict(results)) == ["output[0]['a']", "output[0][2][1]", "output[1][0]", "output[1][1]"]


def test_what_cannot_travel_is_named():
    endless = []
    endless.append(endless)
    for value, cause in [
        (nested(pytree.MAX_DEPTH + 1), "nested more than 16"),
        (endless, "nested more than 16"),
        ([{(1, 2): A}], "type dict"),
        ([collections.deque([A])], "type deque"),
    ]:
        with pytest.raises(pytree.Unsupported, match=cause):
            pytree.flatten(value, [])
