"""Thrift's compact protocol, as far as a Parquet footer uses it. It needs no schema, and loses no field."""

from collections.abc import Mapping
from typing import Any

type Wanted = Mapping[int, Wanted]  # The fields whose structs, or lists of structs, are parsed too.

_STOP, _TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(10)
_STRUCT = 12
_WIDTHS = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}  # A truth value has a byte only in a list.
_NIBBLE = 15
_MORE = 0x80  # Says that a number goes on in the next byte.


class Struct(dict[int, Any]):
    """Each field's value by its number: a whole number, a `Struct`, a list of those, or else its bytes."""

    kinds: dict[int, int]


def parse(data: bytes, wanted: Wanted) -> Struct:
    struct, _ = _struct(data, 0, wanted)
    return struct


def serialise(struct: Struct) -> bytearray:
    out = bytearray()
    previous = 0
    for number, value in struct.items():
        kind = struct.kinds[number]
        if 0 < number - previous <= _NIBBLE:
            out.append((number - previous) << 4 | kind)
        else:
            out.append(kind)
            _write_varint(out, 2 * number)
        previous = number

        if isinstance(value, bytes):
            out += value
        elif isinstance(value, int):
            _write_varint(out, (value << 1) ^ (value >> 63))
        elif isinstance(value, Struct):
            out += serialise(value)
        else:
            out.append(min(len(value), _NIBBLE) << 4 | _STRUCT)
            if len(value) >= _NIBBLE:
                _write_varint(out, len(value))
            out += b"".join(map(serialise, value))
    out.append(_STOP)
    return out


def _write_varint(out: bytearray, value: int) -> None:
    while value >= _MORE:
        out.append(value % _MORE | _MORE)
        value >>= 7
    out.append(value)


# Each of these reads from a position, and returns the next.


def _struct(data: bytes, at: int, wanted: Wanted) -> tuple[Struct, int]:
    struct = Struct()
    struct.kinds = {}
    number = 0
    while header := data[at]:
        at += 1
        if header > _NIBBLE:
            number += header >> 4
        else:
            number, at = _integer(data, at)
        kind = struct.kinds[number] = header & _NIBBLE
        if _I16 <= kind <= _I64:
            struct[number], at = _integer(data, at)
        elif number in wanted:
            struct[number], at = (_struct if kind == _STRUCT else _structs)(data, at, wanted[number])
        else:
            end = at if kind <= _FALSE else _skip(data, at, kind)
            struct[number] = data[at:end]
            at = end
    return struct, at + 1


def _structs(data: bytes, at: int, wanted: Wanted) -> tuple[list[Struct], int]:
    size, at = _list_size(data, at)
    structs = []
    for _ in range(size):
        struct, at = _struct(data, at, wanted)
        structs.append(struct)
    return structs, at


def _skip(data: bytes, at: int, kind: int) -> int:
    if _I16 <= kind <= _I64:
        while data[at] >= _MORE:
            at += 1
        return at + 1
    if kind == _BINARY:
        size, at = _varint(data, at)
        return at + size
    if kind == _STRUCT:
        while header := data[at]:
            at = at + 1 if header > _NIBBLE else _skip(data, at + 1, _I16)
            if header & _NIBBLE > _FALSE:
                at = _skip(data, at, header & _NIBBLE)
        return at + 1
    if kind == _LIST:
        item_kind = data[at] & _NIBBLE
        size, at = _list_size(data, at)
        for _ in range(size):
            at = _skip(data, at, item_kind)
        return at
    return at + _WIDTHS[kind]


def _list_size(data: bytes, at: int) -> tuple[int, int]:
    size = data[at] >> 4
    return (size, at + 1) if size < _NIBBLE else _varint(data, at + 1)


def _integer(data: bytes, at: int) -> tuple[int, int]:
    zigzag, at = _varint(data, at)
    return (zigzag >> 1) ^ -(zigzag & 1), at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) >= _MORE:
        value |= (byte - _MORE) << shift
        shift += 7
        at += 1
    return value | byte << shift, at + 1
