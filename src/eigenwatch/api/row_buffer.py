"""Single rows, which wait to enter the windows together."""

import operator
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from eigenwatch.api.cells import PLAIN, objects, raw_cell
from eigenwatch.api.rows import Wanted
from eigenwatch.models.table import Block, Table

_WAITING_VALUES, _FEWEST_WAITING = 1 << 16, 2_048
_WAITING_WITH_VECTORS = 256

Packer = Callable[[Any], Any]


class RowBuffer:
    """Any thread may append a packed row to `rows` without a lock.

    Packing checks a row and copies it. It raises KeyError, TypeError or struct.error for a row
    that must take the general way.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.rows: list[Any] = []
        self.capacity = max(_WAITING_VALUES // max(len(wanted.names), 1), _FEWEST_WAITING)
        self.packers: dict[type, Packer] = {}
        if wanted.raw and not wanted.texts:
            self.packers, self.capacity = {dict: _feature_packer(wanted)}, _WAITING_WITH_VECTORS
        elif wanted.numbers and not wanted.texts:
            self.packers = _number_packers(wanted.numbers)
            if wanted.columns != wanted.numbers:
                self.packers = {dict: self.packers[dict]}

    def take(self) -> Table:
        """Call it only if there are rows."""
        count = len(self.rows)
        rows, numbers = self.rows[:count], self.wanted.numbers
        del self.rows[:count]
        if not self.wanted.raw:
            return Block(numbers, np.frombuffer(b"".join(rows)).reshape(count, -1))
        *cells, packed = zip(*rows, strict=True)
        block = Block(numbers, np.frombuffer(b"".join(packed)).reshape(count, len(numbers)))
        return {**block, **dict(zip(self.wanted.raw, map(objects, cells), strict=True))}


def _number_packers(fields: tuple[str, ...]) -> dict[type, Packer]:
    pack, pick = struct.Struct(f"{len(fields)}d").pack, operator.itemgetter(*fields)
    shape, float64 = (len(fields),), np.dtype(np.float64)

    def pack_array(row: Any) -> bytes:
        if row.shape != shape or row.dtype.kind not in "fiub":
            raise TypeError
        packed: bytes = (row if row.dtype is float64 else row.astype(float64)).tobytes()
        return packed

    return {
        list: lambda row: pack(*row),
        tuple: lambda row: pack(*row),
        dict: (lambda row: pack(*pick(row))) if len(fields) > 1 else (lambda row: pack(pick(row))),
        np.ndarray: pack_array,
    }


def _feature_packer(wanted: Wanted) -> Packer:
    """A row becomes its features' cells, and then any other watch's numbers as bytes."""
    pack_numbers = _number_packers(wanted.numbers)[dict] if wanted.numbers else lambda row: b""

    @lru_cache(maxsize=64)
    def keys_among(keys: tuple[Any, ...]) -> list[Any]:
        found = wanted.positions(keys, records=True)
        return [keys[found[field]] if field in found else field for field in wanted.raw]

    def pack(row: dict[Any, Any]) -> list[Any]:
        cells = map(row.get, keys_among(tuple(row)))
        return [*[c if type(c) in PLAIN else raw_cell(c) for c in cells], pack_numbers(row)]

    return pack
