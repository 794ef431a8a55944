"""Arrays: their types, symmetric matrices as their upper triangle, and rows by field name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]

LARGEST_VALUE = 1e60
"""With the smallest spread, this keeps whitened squares finite."""
_SMALL_SIDE = 48

Table = Mapping[str, NDArray[Any]]
"""Some rows of a source, by field name."""


def triangle_size(side: int) -> int:
    return side * (side + 1) // 2


@cache
def _positions(side: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    rows, columns = np.triu_indices(side)
    in_triangle = np.empty((side, side), np.intp)
    in_triangle[rows, columns] = in_triangle[columns, rows] = np.arange(len(rows))
    return rows * side + columns, in_triangle


def to_triangle(matrix: Matrix) -> Vector:
    """The upper triangle of a symmetric matrix, row by row."""
    return matrix.take(_positions(len(matrix))[0])


def from_triangle(triangle: Vector, side: int) -> Matrix:
    return triangle.take(_positions(side)[1])


def is_positive(matrix: Matrix) -> bool:
    """Whether it is positive definite. That costs a fifth of what its eigenvalues would."""
    try:
        return bool(np.linalg.cholesky(matrix)[-1, -1] > 0)  # LAPACK may let a NaN through
    except np.linalg.LinAlgError:
        return False


def lower_inverse(lower: Matrix) -> Matrix:
    """By halves, since numpy knows nothing of triangles, and scipy is too heavy for a node."""
    if len(lower) <= _SMALL_SIDE:
        # An upper triangle is not pivoted, so its columns may be of any scales.
        return np.asarray(np.linalg.inv(lower.T).T, np.float64)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    first = inverse[:half, :half] = lower_inverse(lower[:half, :half])
    second = inverse[half:, half:] = lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -second @ lower[half:, :half] @ first
    return inverse


def finite_or_none(line: Vector) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [value if math.isfinite(value) else None for value in line.tolist()]


class Block(Table):
    """A table whose fields already stand side by side."""

    def __init__(self, fields: tuple[str, ...], rows: Matrix) -> None:
        self.fields, self.rows = fields, rows
        self._positions = _positions_of(fields)

    def __getitem__(self, field: str) -> Vector:
        return self.rows[:, self._positions[field]]

    def __contains__(self, field: object) -> bool:
        return field in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)


@lru_cache(maxsize=16)
def _positions_of(fields: tuple[str, ...]) -> Mapping[str, int]:
    return {name: at for at, name in enumerate(fields)}


def has_fields(table: Table, fields: Sequence[str]) -> bool:
    return (isinstance(table, Block) and table.fields == fields) or all(f in table for f in fields)


def stack_fields(table: Table, fields: Sequence[str]) -> Matrix:
    """It may share the table's memory."""
    if isinstance(table, Block) and table.fields == fields:
        return table.rows
    # Each column is copied in one piece, which is several times faster than row by row.
    return np.array([table[field] for field in fields]).T
