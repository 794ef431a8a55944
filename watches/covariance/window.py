"""The moments of a sliding window, as a statistic."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, to_triangle, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.models.windows import Ring, Window

# Sums are rebuilt once their worst-case rounding reaches a billionth of a column's scatter.
_ROUNDING_BUDGET = 1e-9 / np.finfo(np.float64).eps
_CHUNK_VALUES = 1 << 16
_FEWEST_CHUNK_ROWS = 2_048
_FOLDED_ROWS = 64
_MOST_WAITING_ROWS = 128
_SAMPLED_ROWS = 31
_ONES = np.ones(_CHUNK_VALUES)
_FEWEST_BATCH_ROWS = 256
_BATCH_ROWS_PER_COLUMN = 8
"""So the sums that are kept add an eighth at most to the memory of the rows."""
_FEWEST_UNCENTRED_VALUES = 1 << 15
_NEAR_ZERO = 32
"""In standard deviations. Sums about zero then lose three digits at most."""


@dataclass(slots=True)
class _Batch:
    """The sums of some consecutive rows, kept so that taking them away needs no second product."""

    start: int
    end: int
    sum: Vector
    products: Matrix


class MomentsWindow(Window):
    """Adds and subtracts rows about a nearby origin, and rebuilds before rounding can show.

    Subtracting a spike, or the last varying row of a column that went flat, leaves more
    rounding than scatter. Both trigger a rebuild, so neither leaves a trace.

    Rows are numbered as they come. A large batch leaves the sums in one piece, as soon as its
    first row leaves the window; the rest of it is added back only if the sums are asked for.
    Single rows wait to be summed together, until then too. In a flood that replaces the whole
    window before anybody asks, the sums are given up, and rebuilt from the rows that are left.
    """

    def __init__(self, capacity: int, columns: int) -> None:
        super().__init__(capacity, columns)
        self.entered = 0
        """How many rows it has been given, so that a reader can tell which came and went."""
        self._chunk_rows = max(_CHUNK_VALUES // columns, _FEWEST_CHUNK_ROWS)
        self._origin = np.zeros(columns)
        self._sum = np.zeros(columns)
        self._products = np.zeros((columns, columns))
        self._rounding = np.zeros(columns)
        self._waiting: list[Matrix] = []
        self._waiting_rows = 0
        self._batches: deque[_Batch] = deque()
        self._oldest = self._summed_from = 0
        self._value: Vector | None = None
        self._asked_at, self._flooded, self._given_up = 0, False, False
        """`_flooded` says that there was a flood before the last asking, so another is likely."""

    def __len__(self) -> int:
        return min(len(self._ring) + self._waiting_rows, self._ring.capacity)

    def push(self, rows: Matrix) -> None:
        if not len(rows):
            return
        self.entered += len(rows)
        self._value = None
        if self._waiting_rows + len(rows) < _MOST_WAITING_ROWS:
            self._waiting.append(rows.copy())
            self._waiting_rows += len(rows)
        else:
            self.rows()
            self._admit(rows)

    def drop(self, count: int) -> None:
        self._value = None
        if 2 * count >= len(self.rows()) or self._given_up:
            self._ring.drop(count)
            self._rebuild()
        else:
            self._let_go(count)

    def moments(self) -> Moments:
        count = max(len(self.rows()), 1)
        if unasked := self.entered - self._asked_at:
            self._asked_at, self._flooded = self.entered, unasked > self._ring.capacity
        if self._given_up:
            self._rebuild(_typical(max(self._ring.pieces(), key=len)))
        if self._summed_from > self._oldest:
            self._add(*self._change(self._ring.pieces(self._summed_from - self._oldest)))
            self._summed_from = self._oldest
        scatter = self._products.diagonal() - self._sum * self._sum / count
        if not (self._rounding <= _ROUNDING_BUDGET * scatter).all():
            self._rebuild()
        shift = self._sum / count
        products = self._products - shift[:, None] * self._sum
        return Moments(float(len(self._ring)), self._origin + shift, products)

    def value(self) -> Vector:
        if self._value is None:
            self._value = self.moments().pack()
        return self._value

    def newest(self, count: int) -> list[Matrix]:
        if self._waiting and count == len(self._waiting[-1]):
            return self._waiting[-1:]
        return super().newest(count)

    def rows(self) -> Ring:
        if waiting := self._waiting:
            self._waiting, self._waiting_rows = [], 0
            self._admit(waiting[0] if len(waiting) == 1 else np.concatenate(waiting))
        return self._ring

    def _admit(self, rows: Matrix) -> None:
        rows, held = rows[-self._ring.capacity :], len(self._ring)
        flood = self._flooded or self.entered - self._asked_at > self._ring.capacity
        if self._given_up or (flood and len(rows) >= _FEWEST_BATCH_ROWS):
            self._ring.extend(rows)
            self._given_up = True
            return
        if 2 * len(rows) >= held:
            self._ring.extend(rows)
            self._rebuild(_typical(rows))
            return
        added, end = self._change([rows]), self._oldest + held
        self._add(*added)
        if len(rows) >= max(_BATCH_ROWS_PER_COLUMN * len(self._origin), _FEWEST_BATCH_ROWS):
            self._batches.append(_Batch(end, end + len(rows), *added))
        self._let_go(max(held + len(rows) - self._ring.capacity, 0))
        self._ring.extend(rows)

    def _add(self, total: Vector, products: Matrix) -> None:
        self._sum += total
        self._products += products
        self._rounding += np.abs(self._products.diagonal())

    def _subtract(self, total: Vector, products: Matrix) -> None:
        self._rounding += np.abs(self._products.diagonal())
        self._sum -= total
        self._products -= products

    def _let_go(self, count: int) -> None:
        kept_from = self._oldest + count
        while self._summed_from < kept_from:
            if self._batches and self._batches[0].start == self._summed_from:
                batch = self._batches.popleft()
                self._subtract(batch.sum, batch.products)
                self._summed_from = batch.end
            else:
                end = min(self._batches[0].start, kept_from) if self._batches else kept_from
                skip = self._summed_from - self._oldest
                self._subtract(*self._change(self._ring.pieces(end - self._summed_from, skip)))
                self._summed_from = end
        self._ring.drop(count)
        self._oldest = kept_from

    def _rebuild(self, origin: Vector | None = None) -> None:
        """Without an origin it finds the mean, which takes another pass."""
        self._batches.clear()
        self._oldest = self._summed_from = 0
        self._given_up = False
        self._origin[:] = self._rounding[:] = 0
        pieces = self._ring.pieces()
        if origin is not None:
            self._origin[:] = origin
        elif pieces:
            # The first pass finds the mean; from one of the rows, a flat column's is exact.
            self._origin[:] = pieces[0][0]
            self._origin += sum(map(_column_sums, self._offsets(pieces))) / len(self._ring)
        self._sum, self._products = self._sums(self._offsets(pieces))
        if origin is not None:
            self._rounding += self._products.diagonal()

    def _change(self, pieces: list[Matrix]) -> tuple[Vector, Matrix]:
        """The sums of rows that come or go. Centring their sums instead spares a pass over them."""
        count, origin = sum(map(len, pieces)), self._origin
        if len(pieces) == 1 and count < _MOST_WAITING_ROWS:
            return _column_sums(offsets := pieces[0] - origin), offsets.T.dot(offsets)
        if count * len(origin) < _FEWEST_UNCENTRED_VALUES or not self._is_near_zero():
            return self._sums(self._offsets(pieces))
        total, products = self._sums(
            np.asarray(rows[start : start + len(_ONES)], np.float64)
            for rows in pieces
            for start in range(0, len(rows), len(_ONES))
        )
        self._rounding += 2 * (products.diagonal() + count * origin * origin)
        cross = origin[:, None] * (total - count / 2 * origin)
        return total - count * origin, products - (cross + cross.T)

    def _is_near_zero(self) -> bool:
        squares = self._origin * self._origin * (len(self._ring) / _NEAR_ZERO**2)
        return bool((squares <= self._products.diagonal()).all())

    def _sums(self, chunks: Iterable[Matrix]) -> tuple[Vector, Matrix]:
        total, products = np.zeros(self._sum.shape), np.zeros(self._products.shape)
        for rows in chunks:
            total += _column_sums(rows)
            products += rows.T @ rows
        return total, products

    def _offsets(self, pieces: Iterable[Matrix]) -> Iterator[Matrix]:
        """In chunks that stay in the processor's cache. Each overwrites the last."""
        for rows in pieces:
            scratch = np.empty_like(rows[: self._chunk_rows], np.float64)
            for start in range(0, len(rows), self._chunk_rows):
                chunk = rows[start : start + self._chunk_rows]
                yield _minus(chunk, self._origin, scratch[: len(chunk)])


def _typical(rows: Matrix) -> Vector:
    """Each column's median in a sample. A flat column's is exact."""
    sample = np.sort(rows[:: len(rows) // _SAMPLED_ROWS + 1], axis=0)
    median: Vector = sample[len(sample) // 2]
    return median


def _minus(rows: Matrix, origin: Vector, offsets: Matrix) -> Matrix:
    """numpy's loop over a short row is all overhead, so many rows are folded into one."""
    if len(rows) < 4 * _FOLDED_ROWS or not (rows.flags.c_contiguous and offsets.flags.c_contiguous):
        return np.subtract(rows, origin, out=offsets)
    whole = len(rows) - len(rows) % _FOLDED_ROWS
    repeated, shape = origin[None].repeat(_FOLDED_ROWS, 0).ravel(), (whole // _FOLDED_ROWS, -1)
    np.subtract(rows[:whole].reshape(shape), repeated, out=offsets[:whole].reshape(shape))
    np.subtract(rows[whole:], origin, out=offsets[whole:])
    return offsets


def _column_sums(rows: Matrix) -> Vector:
    """A product sums tall, narrow arrays several times faster than sum(axis=0)."""
    return _ONES[: len(rows)] @ rows


@dataclass(frozen=True, slots=True)
class MomentsStatistic:
    columns: int

    @property
    def size(self) -> int:
        return triangle_size(self.columns + 1)

    def merge(self, values: Sequence[Vector]) -> Vector:
        filled = [value for value in values if value[0]] or values[:1]
        if len(filled) == 1:
            return filled[0]
        counts = np.array([value[0] for value in filled])
        means = np.array([value[1 : self.columns + 1] for value in filled])
        # Measured from one of the means, a constant column is exactly zero.
        gaps = means - means[0]
        shift = counts @ gaps / counts.sum()
        gaps -= shift
        merged = sum(filled[1:], filled[0])
        merged[1 : self.columns + 1] = means[0] + shift
        merged[self.columns + 1 :] += to_triangle((gaps.T * counts) @ gaps)
        return merged

    def window(self, capacity: int) -> MomentsWindow:
        return MomentsWindow(capacity, self.columns)
