"""The 8 × 32 register tile of int8 dot products, on AVX-512 VNNI.

`vpdpbusd` multiplies groups of four unsigned bytes by four signed ones. So both sides are handled as
int32 words of four bytes, and the packed side is shifted by 128, which callers take off again.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # Callers leave out the first argument, which type checkers cannot know.

ROWS, COLUMNS, LANES = 8, 32, 16
SHIFT = 128

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)
_HALVES = range(COLUMNS // LANES)
_FORCED = vars(config)["CPU_FEATURES"]  # By NUMBA_CPU_NAME or NUMBA_CPU_FEATURES.
_FEATURES = get_host_cpu_features() if _FORCED is None else _FORCED


def has_tile() -> bool:
    """Whether to use this tile. FACEINDEX_KERNEL=portable asks for what other CPUs run."""
    return "+avx512vnni" in _FEATURES and os.environ.get("FACEINDEX_KERNEL") != "portable"


def as_words(rows: np.ndarray, multiple: int = ROWS) -> np.ndarray:
    """int8 (n, k) as int32 words, with zeros up to whole words and a multiple of rows."""
    count, depth = rows.shape
    if count % multiple or depth % 4:
        padded = np.zeros((count + -count % multiple, depth + -depth % 4), np.int8)
        padded[:count, :depth] = rows
        rows = padded
    return np.ascontiguousarray(rows).view(np.int32)


def pack(rows: np.ndarray) -> np.ndarray:
    """int8 (n, k) as shifted panels (n / 32, k / 4, 32), each starting on a cache line."""
    words = as_words(rows, COLUMNS)
    words = words.reshape(len(words) // COLUMNS, COLUMNS, words.shape[1]).transpose(0, 2, 1)
    memory = np.empty(words.size + LANES, np.int32)
    start = -memory.ctypes.data % 64 // 4
    panels = memory[start : start + words.size].reshape(words.shape)
    panels[...] = words
    panels ^= np.int32(-0x7F7F7F80)  # The top bit of each byte.
    return panels


class _Emitter:
    """Writes LLVM IR over the int32 arrays among an intrinsic's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def address(self, array: Any, *index: Any, past: int = 0) -> Any:
        """The address of array[index], `past` words further on."""
        build, offset = self.builder, cgutils.intp_t(0)
        for position, extent in zip(index, cgutils.unpack_tuple(build, array.shape), strict=True):
            position = cgutils.intp_t(position) if isinstance(position, int) else position
            offset = build.add(build.mul(offset, extent), position)
        return build.gep(array.data, [self.plus(offset, past)])

    def plus(self, index: Any, constant: int) -> Any:
        return self.builder.add(index, cgutils.intp_t(constant))

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    def broadcast(self, address: Any) -> Any:
        single = self.builder.insert_element(_VECTOR(None), self.builder.load(address), _WORD(0))
        return self.builder.shuffle_vector(single, single, _VECTOR(None))

    def non_negative(self, vector: Any) -> Any:
        """A bit for each lane."""
        return self.builder.bitcast(self.builder.icmp_signed(">=", vector, _VECTOR(None)), ir.IntType(LANES))

    def tile(self, words: Any, row: Any, panels: Any, panel: Any, start: list[list[Any]]) -> list[list[Any]]:
        """`start` plus the products of eight rows with one panel, as [row][half] vectors."""
        build = self.builder
        multiply_add = cgutils.get_or_insert_function(
            build.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), "llvm.x86.avx512.vpdpbusd.512"
        )
        sums = [[cgutils.alloca_once_value(build, vector) for vector in pair] for pair in start]
        with cgutils.for_range(build, build.extract_value(words.shape, 1)) as step:
            columns = [self.load(self.address(panels, panel, step.index, half * LANES)) for half in _HALVES]
            for offset, pair in enumerate(sums):
                word = self.broadcast(self.address(words, self.plus(row, offset), step.index))
                for total, column in zip(pair, columns, strict=True):
                    build.store(build.call(multiply_add, [build.load(total), column, word]), total)
        return [[build.load(total) for total in pair] for pair in sums]


@_intrinsic
def accumulate(_: Any, words: Any, row: Any, panels: Any, panel: Any, offsets: Any, out: Any) -> Any:
    """Add the tile's products, and each row's offset, to its place in `out`."""

    def generate(*call: Any) -> None:
        emit = _Emitter(*call)
        build = emit.builder
        words, row, panels, panel, offsets, out = emit.arguments
        column = build.mul(panel, cgutils.intp_t(COLUMNS))
        start = [[emit.broadcast(emit.address(offsets, row, past=r))] * len(_HALVES) for r in range(ROWS)]
        for offset, pair in enumerate(emit.tile(words, row, panels, panel, start)):
            for half, vector in enumerate(pair):
                place = emit.address(out, emit.plus(row, offset), column, past=half * LANES)
                emit.store(build.add(emit.load(place), vector), place)

    return types.void(words, types.intp, panels, types.intp, offsets, out), generate


@_intrinsic
def screen(_: Any, words: Any, row: Any, panels: Any, panel: Any, bias: Any, floors: Any, out: Any) -> Any:
    """Whether any margin, product + column's bias − row's floor, is 0 or more.

    Only then does the tile leave the registers: out[:8] gets the margins, and the first eight words
    of out[8] a bit for each one that passed.
    """

    def generate(*call: Any) -> Any:
        emit = _Emitter(*call)
        build = emit.builder
        words, row, panels, panel, bias, floors, out = emit.arguments
        column = build.mul(panel, cgutils.intp_t(COLUMNS))
        biases = [emit.load(emit.address(bias, column, past=half * LANES)) for half in _HALVES]
        row_floors = [emit.broadcast(emit.address(floors, row, past=offset)) for offset in range(ROWS)]
        start = [[build.sub(vector, floor) for vector in biases] for floor in row_floors]
        margins = [vector for pair in emit.tile(words, row, panels, panel, start) for vector in pair]
        signs = margins[0]
        for vector in margins[1:]:
            signs = build.and_(signs, vector)
        passed = cgutils.is_not_null(build, emit.non_negative(signs))
        with build.if_then(passed):
            masks = build.bitcast(emit.address(out, ROWS, 0), ir.IntType(LANES).as_pointer())
            for place, vector in enumerate(margins):
                emit.store(vector, emit.address(out, 0, place * LANES))
                build.store(emit.non_negative(vector), build.gep(masks, [cgutils.intp_t(place)]))
        return passed

    return types.boolean(words, types.intp, panels, types.intp, bias, floors, out), generate


@_intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate
