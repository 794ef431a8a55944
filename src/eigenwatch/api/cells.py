"""A program's values, as the cells that a drift watch reads."""

import enum
import json
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PLAIN = frozenset({float, str, int, bool, type(None)})
"""Cells of these types are kept as they are."""


def objects(cells: Iterable[Any]) -> NDArray[Any]:
    """One item for each cell, even if the cells are vectors."""
    return np.fromiter(cells, object)


def raw_cell(cell: Any) -> Any:
    """None, a number, text, or a vector of its own. It takes anything, so a request never fails.

    >>> raw_cell(np.array(["earn"])), raw_cell([[1, 2]]).tolist(), raw_cell(["earn", "acq"])
    ('earn', [1.0, 2.0], '["earn", "acq"]')
    """
    if type(cell) in PLAIN:
        return cell
    if isinstance(cell, np.floating):
        return float(cell)
    if isinstance(cell, np.generic):
        return raw_cell(cell.item())
    if isinstance(cell, list | tuple) or hasattr(cell, "__array__"):
        return _from_sequence(cell)
    if isinstance(cell, enum.Enum):
        return raw_cell(cell.value)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return None if str(cell) in ("<NA>", "NaT") else str(cell)


def _from_sequence(cell: Any) -> Any:
    if type(cell) is list and len(cell) > 1:
        try:  # several times faster than numpy's reading of a list
            return np.frombuffer(struct.pack(f"{len(cell)}d", *cell))
        except struct.error:
            pass
    try:
        # A model gives one request's answer as a batch of one. A tensor may track gradients.
        array = np.asarray(cell.tolist() if hasattr(cell, "detach") else cell).squeeze()
        if array.ndim == 0:
            return raw_cell(array.item())
        if array.dtype.kind in "fiubO":
            return array.astype(np.float32)
        return json.dumps(array.tolist(), default=str)
    except (TypeError, ValueError, OverflowError):
        return str(cell)
