"""The sender's choice of a correction: which directions to send, and how finely.

Nothing here need be portable or even right, for the sender tests the copy that results.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, to_triangle, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.bits import bits_of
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
_MATRIX_BITS = 2.3
"""An entry of a matrix that is worth sending takes at least about so many."""
_LIFETIME_POWER = 1.5
"""A copy lasts in proportion to its headroom under a trend, and to the square under noise."""
_UNIFORM = 12**0.5
"""A step over the spread of the error that rounding to it makes."""
_SUBSPACE = 24
_FILTER_DEGREE = 6


class Rounded(NamedTuple):
    """Rows of multiples, each of its own step. Steps go 1, 1.5, 2, 3, 4 and so on, both ways."""

    exponents: list[int]
    multiples: Matrix

    @classmethod
    def of(cls, rows: Matrix, steps: list[float]) -> Self:
        """What is too long for its step is left to the next one to finish."""
        longest = np.maximum.reduce(np.abs(rows), axis=1).tolist()
        steps = [max(s, math.ldexp(most, 2 - BITS)) for s, most in zip(steps, longest, strict=True)]
        exponents = [round(2 * math.log2(step)) for step in steps]
        return cls(exponents, np.rint(rows / _steps(exponents)))

    @property
    def values(self) -> Matrix:
        return self.multiples * _steps(self.exponents)


def _steps(exponents: list[int]) -> Matrix:
    return np.array([math.ldexp(1.5 if e & 1 else 1.0, e >> 1) for e in exponents])[:, None]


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
    noise, width = math.sqrt(sum(squares := lengths.tolist())) / _UNIFORM, len(lengths)
    spectrum, vectors = _eigenpairs(whiten @ change @ whiten.T)
    kept = (sizes := np.abs(spectrum)) > _LEAST_EIGENVALUE
    left = max([_VECTOR_ERROR, *(size for size in sizes.tolist() if size <= _LEAST_EIGENVALUE)])
    rows = (vectors * np.sqrt(sizes)).T[kept] @ goal.inverse[1:, 1:].T
    values = spectrum[kept].tolist()
    steps = [_VECTOR_ERROR / (noise * abs(value) ** 0.5) for value in values]

    # An error in the mean also moves the second moments about the slack's centre.
    lever = goal.unit.count**-0.5 + _length(whiten.dot(truth.mean - goal.unit.mean))
    shift = truth.count * (truth.mean - start.mean)
    if lever * _length(whiten.dot(shift)) > 2 * _MEAN_ERROR:
        rows, values = np.concatenate((shift[None], rows)), [0.0, *values]
        steps.insert(0, _MEAN_ERROR / (lever * noise))
    signs, pairs = [(v > 0) - (v < 0) for v in values], Rounded.of(rows.dot(to_basis.T), steps)
    rate = _rate(bits := bits_of(pairs.multiples), left)

    large = [at for at, v in enumerate(values) if not 0 < abs(v) <= _LEAST_BESIDE_A_MATRIX]
    bits = [bits[at] for at in large]
    if _rate([*bits, _MATRIX_BITS * triangle_size(width)], _MATRIX_ERROR) < rate:
        beside = Rounded([pairs.exponents[at] for at in large], pairs.multiples.take(large, 0))
        sent, its_signs = beside.values, [signs[at] for at in large]
        entries = to_triangle(to_basis @ change @ to_basis.T - (sent.T * its_signs) @ sent)
        # The spectral norm of A E Aᵀ, for random E, is about 2 |A|₂ |A|_F times an entry's spread.
        rest = Rounded.of(entries[None], [_MATRIX_ERROR / (2 * max(squares) ** 0.5 * noise)])
        if _rate(bits + bits_of(rest.multiples), _MATRIX_ERROR) < rate:
            return Step(its_signs, beside, rest)
    return Step(signs, pairs, None)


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
    return math.sqrt(vector.dot(vector))


def _rate(bits: list[float], error: float) -> float:
    """Bits for each unit of time, given that less error puts the next message off."""
    return float((_MESSAGE_BITS + sum(bits)) / (1 - error) ** _LIFETIME_POWER)
