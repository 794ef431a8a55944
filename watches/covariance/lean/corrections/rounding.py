"""The sender's choice of a correction: which directions to send, and how finely.

Nothing here need be portable or even right, for the sender tests the copy that results.
"""

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, to_triangle
from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.bits import LARGEST
from eigenwatch.watches.covariance.lean.corrections.correction import (
    Correction,
    Outline,
    Rounded,
    basis_for,
)
from eigenwatch.watches.covariance.lean.slack import Whitening

# Errors that are left behind, as fractions of the slack.
_MEAN_ERROR = 0.12
_VECTOR_ERROR = 0.25
_MATRIX_ERROR = 0.22
_LEAST_EIGENVALUE = 0.45
_LEAST_BESIDE_A_MATRIX = 2.0
_MESSAGE_BITS = 8 * 100
"""What a message costs besides its correction: our header, ZeroMQ's, TCP's and IP's."""
_LIFETIME_POWER = 1.5
"""A copy lasts in proportion to its headroom under a trend, and to the square under noise."""
_UNIFORM = 12**0.5
"""A step over the spread of the error that rounding to it makes."""


def rounded_step(
    copy: Moments, truth: Moments, slack: Moments, goal: Whitening
) -> tuple[Correction, Moments]:
    """A correction in the coordinates of the copy's `slack`, and the copy that it gives.

    `goal` is the slack that the truth would have. After a burst has left, it is far the narrower.
    Raises ValueError if the numbers are too large.
    """
    outline = Outline.between(copy, truth)
    start, varying = outline.apply(copy), outline.varying(copy)
    basis = basis_for(slack, varying)
    if not len(varying):
        return Correction(outline, None, (), (), None), start
    whiten = goal.matrix[:, varying]
    spread = np.sqrt(slack.scatter.diagonal()[varying])
    to_basis = np.linalg.inv(basis / spread[:, None]) / spread
    noise = float(np.linalg.norm(whiten @ basis)) / _UNIFORM

    # An error in the mean also moves the second moments about the slack's centre.
    lever = goal.unit.count**-0.5 + np.linalg.norm(goal.matrix @ (truth.mean - goal.unit.mean))
    shift, mean = truth.count * (truth.mean - start.mean)[varying], None
    if lever * np.linalg.norm(whiten @ shift) > 2 * _MEAN_ERROR:
        mean = Rounded.of(to_basis @ shift, _MEAN_ERROR / (lever * noise))

    change = truth.scatter - start.scatter
    values, vectors = np.linalg.eigh(goal.matrix @ change @ goal.matrix.T)
    vectors = to_basis @ goal.inverse[varying] @ (vectors * np.sqrt(np.abs(values)))
    pairs = [
        (value, Rounded.of(vector, _VECTOR_ERROR / (noise * abs(value) ** 0.5)))
        for value, vector in zip(values, vectors.T, strict=True)
        if abs(value) > _LEAST_EIGENVALUE
    ]
    left = max(np.abs(values[np.abs(values) <= _LEAST_EIGENVALUE]).max(initial=0), _VECTOR_ERROR)

    large = [pair for pair in pairs if abs(pair[0]) > _LEAST_BESIDE_A_MATRIX]
    matrix = _rest(to_basis @ change[varying[:, None], varying] @ to_basis.T, large, whiten @ basis)
    rest = None
    if _rate([matrix, *(p[1] for p in large)], _MATRIX_ERROR) < _rate([p[1] for p in pairs], left):
        pairs, rest = large, matrix
    rises, falls = (tuple(part for value, part in pairs if value * way > 0) for way in (1, -1))
    correction = Correction(outline, mean, rises, falls, rest)
    if not all(np.abs(part.multiples).max() < LARGEST for part in correction.parts()):
        raise ValueError("a step too long to round")
    return correction, correction.apply(copy, basis)


def _rest(change: Matrix, pairs: list[tuple[float, Rounded]], to_goal: Matrix) -> Rounded:
    """What the pairs leave of a change, entry by entry."""
    for value, part in pairs:
        change = change - np.sign(value) * np.outer(part.values, part.values)
    # The spectral norm of A E Aᵀ, for random E, is about 2 |A|₂ |A|_F times an entry's spread.
    lengths: Vector = np.vecdot(to_goal.T, to_goal.T)
    gain = 2 * float(np.sqrt(lengths.max() * lengths.sum()))
    return Rounded.of(to_triangle(change), _MATRIX_ERROR * _UNIFORM / gain)


def _rate(parts: list[Rounded], error: float) -> float:
    """Bits for each unit of time, given that less error puts the next message off."""
    return float(
        (_MESSAGE_BITS + sum(part.bits for part in parts)) / (1 - error) ** _LIFETIME_POWER
    )
