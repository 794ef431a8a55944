"""A correction: a rounded step from a copy of some moments towards the truth.

Its numbers are integers in the coordinates of the copy's slack, where the same few bits serve
every direction. `apply` is portable, so both ends of a link hold the same copy bit for bit.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector, from_triangle, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections import portable
from eigenwatch.watches.covariance.lean.corrections.bits import BitReader, BitWriter, signed_bits

_WIDEST_EXPONENT = 1_600
_EXPONENT_SHIFT = 3
_FLOAT_BITS = 64


@dataclass(frozen=True, slots=True)
class Rounded:
    """Multiples of one step. The steps go 1, 1.5, 2, 3, 4, 6 and so on, both ways."""

    exponent: int
    multiples: Vector

    @classmethod
    def of(cls, values: Vector, step: float) -> Rounded:
        exponent = round(2 * math.log2(step))
        return cls(exponent, np.rint(values / _step(exponent)))

    @property
    def values(self) -> Vector:
        # Adding zero turns -0.0, which does not travel, into 0.0.
        return self.multiples * _step(self.exponent) + 0.0

    @property
    def bits(self) -> float:
        return signed_bits(self.multiples) + 8

    def write(self, writer: BitWriter) -> None:
        writer.integer(self.exponent, _EXPONENT_SHIFT)
        writer.signed(self.multiples)

    @classmethod
    def read(cls, reader: BitReader, count: int) -> Rounded:
        return cls(reader.integer(_EXPONENT_SHIFT), reader.signed(count))


def _step(exponent: int) -> float:
    if abs(exponent) > _WIDEST_EXPONENT:
        raise ValueError("a step out of range")
    return math.ldexp(1.5 if exponent & 1 else 1.0, exponent >> 1)


@dataclass(frozen=True, slots=True)
class Outline:
    """What a correction states exactly: the count, and which columns are flat, at what values.

    A model treats a flat column apart from one that barely varies, so rounding must not blur the
    two. Flat columns also take no bits in the rest of a correction.
    """

    added_rows: int
    woken: tuple[int, ...]
    """Columns that were flat, and vary now."""
    flattened: dict[int, float]

    @classmethod
    def between(cls, copy: Moments, truth: Moments) -> Outline:
        was, now = copy.scatter.diagonal() == 0, truth.scatter.diagonal() == 0
        flattened = np.flatnonzero(now & (~was | (copy.mean != truth.mean))).tolist()
        return cls(
            round(truth.count - copy.count),
            tuple(np.flatnonzero(was & ~now).tolist()),
            {column: float(truth.mean[column]) for column in flattened},
        )

    def varying(self, copy: Moments) -> NDArray[np.intp]:
        varies = copy.scatter.diagonal() != 0
        for column in (*self.woken, *self.flattened):
            varies[column] = column not in self.flattened
        return np.flatnonzero(varies)

    def apply(self, copy: Moments) -> Moments:
        mean, scatter = copy.mean.copy(), copy.scatter.copy()
        for column, value in self.flattened.items():
            mean[column], scatter[column], scatter[:, column] = value, 0.0, 0.0
        return Moments(copy.count + self.added_rows, mean, scatter)

    def write(self, writer: BitWriter) -> None:
        writer.integer(self.added_rows)
        for columns in (self.woken, self.flattened):
            writer.natural(len(columns))
            for column in columns:
                writer.natural(column, 4)
        for value in self.flattened.values():
            # Backwards, the bytes of zero and of other round values are a small number.
            reversed_bytes = int.from_bytes(struct.pack(">d", value), "little")
            writer.natural(size := -(-reversed_bytes.bit_length() // 8))
            writer.natural(reversed_bytes, 8 * size)

    @classmethod
    def read(cls, reader: BitReader, columns: int) -> Outline:
        added_rows = reader.integer()
        woken, flat = ([reader.natural(4) for _ in _up_to(reader, columns)] for _ in range(2))
        if max(woken + flat, default=0) >= columns:
            raise ValueError("no such column")
        numbers = [reader.natural(8 * reader.natural()) % (1 << _FLOAT_BITS) for _ in flat]
        values = [struct.unpack(">d", number.to_bytes(8, "little"))[0] for number in numbers]
        return cls(added_rows, tuple(woken), dict(zip(flat, values, strict=True)))


def _up_to(reader: BitReader, most: int) -> Iterable[int]:
    if (count := reader.natural()) > most:
        raise ValueError("more entries than columns")
    return range(count)


@dataclass(frozen=True, slots=True)
class Correction:
    outline: Outline
    mean: Rounded | None
    rises: tuple[Rounded, ...]
    """Vectors whose outer products are added to the scatter."""
    falls: tuple[Rounded, ...]
    rest: Rounded | None
    """The triangle of a whole matrix that is added too."""

    def apply(self, copy: Moments, basis: Matrix) -> Moments:
        """`basis` is what `basis_for` gives."""
        moved, varying = self.outline.apply(copy), self.outline.varying(copy)
        pairs = (*self.rises, *self.falls)
        parts = [part.values for part in (*pairs, self.mean) if part]
        vectors = portable.product(basis, np.array(parts).reshape(len(parts), len(basis)).T)
        if self.mean:
            moved.mean[varying] += vectors[:, -1] / moved.count
        vectors, signs = vectors[:, : len(pairs)], [1] * len(self.rises) + [-1] * len(self.falls)
        change = portable.product(vectors * signs, vectors.T)
        if self.rest:
            half = portable.product(basis, from_triangle(self.rest.values, len(basis)))
            whole = portable.product(half, basis.T)
            change += (whole + whole.T) / 2
        moved.scatter[varying[:, None], varying] += change
        # A variance that rounding brought to zero makes a flat column, which covaries with none.
        for column in varying[moved.scatter.diagonal()[varying] == 0]:
            moved.scatter[column] = moved.scatter[:, column] = 0.0
        return moved

    def parts(self) -> list[Rounded]:
        return [part for part in (self.mean, *self.rises, *self.falls, self.rest) if part]

    def pack(self) -> bytes:
        writer = BitWriter()
        self.outline.write(writer)
        for count in (bool(self.mean), len(self.rises), len(self.falls), bool(self.rest)):
            writer.natural(count)
        for part in self.parts():
            part.write(writer)
        return writer.packed()

    @classmethod
    def unpack(cls, packed: bytes, copy: Moments) -> Correction:
        """Raises ValueError for bytes that are no correction of this copy."""
        reader = BitReader(packed)
        outline = Outline.read(reader, len(copy.mean))
        size = len(outline.varying(copy))
        counts = [_up_to(reader, most) for most in (1, size, size, 1)]
        mean, rises, falls, rest = (
            tuple(Rounded.read(reader, length) for _ in count)
            for count, length in zip(counts, (size, size, size, triangle_size(size)), strict=True)
        )
        return cls(outline, mean[0] if mean else None, rises, falls, rest[0] if rest else None)


def basis_for(slack: Moments, varying: NDArray[np.intp]) -> Matrix:
    return portable.cholesky(slack.scatter[varying[:, None], varying])
