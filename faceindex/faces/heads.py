"""Rewriting a network so that its narrow heads run as one. The outputs stay the same.

YuNet ends each grid in four heads of 1, 1, 4 and 10 channels, which fill a vector register badly. As one head
of 16, they make a close-up a third quicker. OpenVINO's module and types come from `engine.py`.
"""

from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

_SIDE = 3  # Of a head's filter.
_PLAIN = frozendict(strides=[1, 1], dilations=[1, 1])
_MIXING = frozendict(_PLAIN, pads_begin=[0, 0], pads_end=[0, 0])
_FILTERING = frozendict(_PLAIN, pads_begin=[1, 1], pads_end=[1, 1])


class _Head(NamedTuple):
    """Four nodes in a row. Each takes the one before it, and then a constant."""

    mix: Any  # Of the channels, pixel by pixel.
    mix_bias: Any
    filter: Any  # Of each channel by itself.
    filter_bias: Any

    @property
    def channels(self) -> int:
        return int(self.mix.get_input_shape(1)[0])


def join(model: Any, operations: ModuleType) -> None:
    """Join the heads that share an input. The model's constants must have been folded."""
    heads_by_input = defaultdict(list)
    for node in model.get_ordered_ops():
        if head := _head_from(node):
            heads_by_input[node.input_value(0)].append(head)
    for features, heads in heads_by_input.items():
        if len(heads) > 1:
            _as_one(features, heads, operations)
    model.validate_nodes_and_infer_types()


def _head_from(first: Any) -> _Head | None:
    """Return the head that starts at this node, if one does and nothing else reads its inner values."""
    if not _is_convolution(first, _MIXING):
        return None
    nodes = [first]
    while len(nodes) < len(_Head._fields):
        readers = [reader.get_node() for reader in nodes[-1].output(0).get_target_inputs()]
        if len(readers) != 1:
            return None
        nodes += readers
    if not all(map(_takes_constant, nodes)):
        return None

    head = _Head(*nodes)
    mix, mix_bias, filters, filter_bias = (list(node.get_input_shape(1)) for node in head)
    biases_add = head.mix_bias.get_type_name() == head.filter_bias.get_type_name() == "Add"
    biases_fit = mix_bias == filter_bias == [1, head.channels, 1, 1]
    mix_fits = mix[2:] == [1, 1] and len(mix) == 4
    # A filter of one channel comes as a plain convolution, whose weights have no axis of groups.
    filters_fit = filters in ([head.channels, 1, 1, _SIDE, _SIDE], [1, 1, _SIDE, _SIDE])
    is_head = biases_add and biases_fit and mix_fits and filters_fit
    return head if is_head and _is_convolution(head.filter, _FILTERING) else None


def _is_convolution(node: Any, attributes: frozendict[str, list[int]]) -> bool:
    if node.get_type_name() not in ("Convolution", "GroupConvolution"):
        return False
    return bool(attributes.items() <= node.get_attributes().items())


def _takes_constant(node: Any) -> bool:
    return bool(node.get_input_size() == 2 and node.input_value(1).get_node().get_type_name() == "Constant")


def _as_one(features: Any, heads: Sequence[_Head], operations: ModuleType) -> None:
    mixes, mix_biases, filters, filter_biases = (
        [node.input_value(1) for node in nodes] for nodes in zip(*heads, strict=True)
    )
    filters = [operations.reshape(each, [-1, 1, 1, _SIDE, _SIDE], special_zero=False) for each in filters]

    mixed = operations.convolution(features, operations.concat(mixes, axis=0), **_MIXING)
    mixed = operations.add(mixed, operations.concat(mix_biases, axis=1))
    filtered = operations.group_convolution(mixed, operations.concat(filters, axis=0), **_FILTERING)
    filtered = operations.add(filtered, operations.concat(filter_biases, axis=1))

    parts = operations.variadic_split(filtered, 1, [head.channels for head in heads])
    for head, part in zip(heads, parts.outputs(), strict=True):
        head.filter_bias.output(0).replace(part)
