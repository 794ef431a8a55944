"""The sender's choice of a correction: which directions to send, and how finely.

Nothing here need be portable or even right, for the sender tests the copy that results.
"""

from typing import NamedTuple, Self

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, to_triangle
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.bits import Integers, bits_of
from eigenwatch.watches.covariance.lean.corrections.portable import BITS
from eigenwatch.watches.covariance.lean.slack import Whitening

# Errors that are left behind, as fractions of the slack.
_MEAN_ERROR = 0.12
_VECTOR_ERROR = 0.25
_MATRIX_ERROR = 0.22
_LEAST_EIGENVALUE = 0.45
_LEAST_BESIDE_A_MATRIX = 2.0
_MESSAGE_BITS = 8 * 100
"""What a message costs besides its correction: our header, ZeroMQ's, TCP's and IP's."""
_HEADING_BITS = 8
_LIFETIME_POWER = 1.5
"""A copy lasts in proportion to its headroom under a trend, and to the square under noise."""
_UNIFORM = 12**0.5
"""A step over the spread of the error that rounding to it makes."""
_WIDEST = 600
_STEPS = np.ldexp([[1.0, 1.5]], np.arange(-_WIDEST // 2, _WIDEST // 2)[:, None]).ravel()
_SUBSPACE = 24
_FILTER_DEGREE = 6


class Rounded(NamedTuple):
    """Rows of multiples, each of its own step. Steps go 1, 1.5, 2, 3, 4 and so on, both ways."""

    exponents: Integers
    multiples: Integers
    values: Matrix

    @classmethod
    def whole(cls, exponents: Integers, multiples: Integers) -> Self:
        return cls(exponents, multiples, multiples * _steps(exponents))

    @classmethod
    def of(cls, rows: Matrix, steps: Vector | float) -> Self:
        """What is too long for its step is left to the next correction to finish."""
        steps = np.maximum(steps, np.abs(rows).max(axis=1) * 2.0 ** (2 - BITS))
        exponents = np.rint(2 * np.log2(steps)).astype(int)
        multiples = np.rint(rows / (exact := _steps(exponents)))
        return cls(exponents, multiples.astype(int), multiples * exact)


def _steps(exponents: Integers) -> Matrix:
    return _STEPS.take(exponents[:, None] + _WIDEST, mode="clip")


class Step(NamedTuple):
    """A change of some moments, in the coordinates of a basis."""

    signs: list[int]
    vectors: Rounded
    """Their outer products join the scatter with those signs. A first of sign 0 moves the mean."""
    rest: Rounded | None
    """The triangle of a whole matrix that is added too."""


def rounded_step(
    start: Moments, truth: Moments, goal: Whitening, to_basis: Matrix, to_goal: Matrix
) -> Step:
    """`goal` is the slack that the truth would have, and `to_goal` is the basis whitened by it."""
    whiten, change = goal.matrix[1:, 1:], truth.scatter - start.scatter
    lengths: Vector = np.vecdot(to_goal.T, to_goal.T)
    noise = float(lengths.sum()) ** 0.5 / _UNIFORM
    values, vectors = _eigenpairs(whiten @ change @ whiten.T)
    sizes = np.abs(values)
    kept = sizes > _LEAST_EIGENVALUE
    left, roots = sizes.max(where=~kept, initial=_VECTOR_ERROR), np.sqrt(sizes[kept])
    rows, steps = (goal.inverse[1:, 1:] @ (vectors[:, kept] * roots)).T, _VECTOR_ERROR / roots
    values = values[kept]

    # An error in the mean also moves the second moments about the slack's centre.
    lever = goal.unit.count**-0.5 + _length(whiten @ (truth.mean - goal.unit.mean))
    shift = truth.count * (truth.mean - start.mean)
    if lever * _length(whiten @ shift) > 2 * _MEAN_ERROR:
        rows, steps = (
            np.concatenate(([shift], rows)),
            np.concatenate(([_MEAN_ERROR / lever], steps)),
        )
        values = np.concatenate(([0.0], values))
    signs, pairs = np.sign(values).astype(int), Rounded.of(rows @ to_basis.T, steps / noise)
    bits = bits_of(pairs.multiples) + _HEADING_BITS
    rate, width = _rate(bits.sum(), left), len(lengths)

    if _rate(width * (width + 1), _MATRIX_ERROR) < rate:  # a matrix takes two bits an entry or so
        large = (np.abs(values) > _LEAST_BESIDE_A_MATRIX) | (signs == 0)
        beside = Rounded(*(each[large] for each in pairs))
        sent = beside.values
        entries = to_triangle(to_basis @ change @ to_basis.T - (sent.T * signs[large]) @ sent)
        # The spectral norm of A E Aᵀ, for random E, is about 2 |A|₂ |A|_F times an entry's spread.
        rest = Rounded.of(entries[None], _MATRIX_ERROR / (2 * lengths.max() ** 0.5 * noise))
        total = bits[large].sum() + bits_of(rest.multiples)[0] + _HEADING_BITS
        if _rate(total, _MATRIX_ERROR) < rate:
            return Step(signs[large].tolist(), beside, rest)
    return Step(signs.tolist(), pairs, None)


def _eigenpairs(strain: Matrix) -> tuple[Vector, Matrix]:
    """In rising order. Of a wide matrix, only the few that are large, and those roughly.

    A Chebyshev polynomial of the matrix magnifies them, and leaves the rest small.
    """
    if len(strain) > 3 * _SUBSPACE and np.vdot(strain, strain) < len(strain):
        twice = strain * (2 / _LEAST_EIGENVALUE)
        before = twice[np.argpartition(-np.vecdot(twice, twice), _SUBSPACE)[:_SUBSPACE]]
        before, span = before, before @ twice / 2
        for _ in range(_FILTER_DEGREE - 1):
            before, span = span, span @ twice - before
        axes = np.linalg.qr(span.T)[0]
        values, vectors = np.linalg.eigh(axes.T @ strain @ axes)
        if np.count_nonzero(np.abs(values) > _LEAST_EIGENVALUE) <= 3 / 4 * _SUBSPACE:
            return values, axes @ vectors
    return np.linalg.eigh(strain)


def _length(vector: Vector) -> float:
    return float(vector.dot(vector) ** 0.5)


def _rate(bits: float, error: float) -> float:
    """Bits for each unit of time, given that less error puts the next message off."""
    return float((_MESSAGE_BITS + bits) / (1 - error) ** _LIFETIME_POWER)
