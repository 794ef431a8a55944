"""A copy of some moments, which corrections keep the same, bit for bit, at both ends of a link.

A correction is up to three rounded steps towards the truth, or else the whole truth as floats. A
step's numbers are integers in a basis in which the same few bits serve every direction: the
Cholesky factor of the copy's slack, which both ends renew when the sender finds it stale.
"""

import contextlib
import math
import struct

import numpy as np
from msgspec.structs import astuple

from eigenwatch.models.arrays import Matrix, from_triangle, lower_inverse, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.watches.covariance.lean.corrections.bits import BitReader, BitWriter
from eigenwatch.watches.covariance.lean.corrections.portable import cholesky, coarse
from eigenwatch.watches.covariance.lean.corrections.rounding import Rounded, Step, rounded_step
from eigenwatch.watches.covariance.lean.slack import SlackBand, SlackOf, Whitening

_MOST_STEPS = 3
_GOOD_ENOUGH = 0.85
"""Of the slack. A copy that is further off gets another step at once."""
_STALE_BITS = 3
"""What an old basis may add to each vector before it is renewed."""
_COLLAPSE = 1e4
_EXPONENT_SHIFT = 3
_COLUMN_SHIFT = 4


class Copy:
    _to_basis: Matrix | None
    band: SlackBand | None = None
    """The one that the sender last drew about the copy, if it is still that."""

    def __init__(self, moments: Moments) -> None:
        self.moments = moments
        self._forget_basis()

    def at(self, moments: Moments) -> "Copy":
        """Start again from these, which both ends know, and keep the basis."""
        self.moments = moments
        return self

    def correct(self, truth: Moments, slack_of: SlackOf) -> bytes:
        """The sender's end: bring the copy well within its slack, and say how."""
        writer, whole_bytes = BitWriter(), 8 * triangle_size(len(truth.mean) + 1)
        strictly = np.errstate(all="raise", under="ignore")
        with contextlib.suppress(ValueError, ArithmeticError), strictly:
            goal = Whitening(slack_of(truth))
            # Every entry would need the fine steps of a column that has collapsed, so it goes flat
            # first, and then wakes.
            kept = self.moments.scatter.diagonal() < _COLLAPSE * goal.unit.scatter.diagonal()
            target = truth
            if np.count_nonzero(kept) < len(kept):
                target = Moments(truth.count, truth.mean, truth.scatter * kept * kept[:, None])
            for each in (target, *[truth] * (_MOST_STEPS - 1)):
                self._write_step(writer, each, goal, slack_of)
                if len(correction := writer.packed()) >= whole_bytes:
                    break
                band = self.band = SlackBand(self.moments, slack_of(self.moments))
                if band.holds(band.drift(truth) / _GOOD_ENOUGH):
                    return correction
        return self.set(truth)

    def set(self, truth: Moments) -> bytes:
        """As `correct`, with no rounding."""
        self.band = None
        self._take_whole(whole := truth.pack().astype("<f8").tobytes())
        return whole

    def take(self, correction: bytes, slack_of: SlackOf) -> Moments:
        """The receiver's end. After a ProtocolError, no later correction means anything."""
        before, whole_bytes = self.moments, 8 * triangle_size(len(self.moments.mean) + 1)
        try:
            with np.errstate(all="ignore"):
                if len(correction) >= whole_bytes:
                    self._take_whole(correction)
                else:
                    reader = BitReader(correction)
                    for _ in range(_MOST_STEPS):
                        self._read_step(reader, slack_of)
                        if reader.ended:
                            break
                count, mean, scatter = astuple(self.moments)
                if count < 0 or not math.isfinite(count + mean.sum() + scatter.sum()):
                    raise ValueError("no moments result")
        except (ValueError, ArithmeticError) as error:
            self.moments = before
            raise ProtocolError(f"a correction that cannot be applied: {error}") from error
        return self.moments

    def _take_whole(self, whole: bytes) -> None:
        columns = len(self.moments.mean)
        packed = np.frombuffer(whole, "<f8").reshape(triangle_size(columns + 1))
        self.moments = Moments.unpack(packed, columns)
        self._forget_basis()  # the sender may have renewed it for steps that it did not send

    def _write_step(
        self, writer: BitWriter, truth: Moments, goal: Whitening, slack_of: SlackOf
    ) -> None:
        copy, flat = self.moments, truth.scatter.diagonal() == 0
        changed = (flat != (copy.scatter.diagonal() == 0)) | flat & (copy.mean != truth.mean)
        levels = {c: truth.mean.item(c) if flat[c] else None for c in changed.nonzero()[0].tolist()}
        writer.integer(added_rows := round(truth.count - copy.count))
        writer.natural(len(levels))
        for column, level in levels.items():
            writer.natural(column, _COLUMN_SHIFT)
            # Backwards, the bytes of zero and of other round values are a small number.
            number = int.from_bytes(struct.pack(">d", level or 0.0), "little")
            writer.natural(0 if level is None else (size := -(-number.bit_length() // 8)) + 1)
            if level is not None:
                writer.natural(number, 8 * size)
        self._outline(added_rows, levels)
        to_goal = goal.matrix[1:, 1:] @ self._basis
        if stale := bool(levels) or self._wastes_bits(to_goal):
            self._renew_basis(slack_of(copy))
            to_goal = goal.matrix[1:, 1:] @ self._basis
        writer.natural(stale)
        if not len(self._varying):
            return
        if self._to_basis is None:
            self._to_basis = np.zeros(self._basis.shape[::-1])
            self._to_basis[:, self._varying] = lower_inverse(self._basis[self._varying])
        step = rounded_step(self.moments, truth, goal, self._to_basis, to_goal)
        for count in (*map(step.signs.count, (0, -1, 1)), step.rest is not None):
            writer.natural(count)
        for part in (step.vectors, step.rest):
            if part and part.exponents:
                for exponent in part.exponents:
                    writer.integer(exponent, _EXPONENT_SHIFT)
                writer.rows(part.multiples)
        self._add(step)

    def _read_step(self, reader: BitReader, slack_of: SlackOf) -> None:
        copy, added_rows = self.moments, reader.integer()
        levels: dict[int, float | None] = {}
        for _ in range(reader.natural(most=len(copy.mean))):
            column = reader.natural(_COLUMN_SHIFT, most=len(copy.mean) - 1)
            levels[column] = None
            if size := reader.natural(most=9):
                number = reader.natural(8 * (size - 1))
                (levels[column],) = struct.unpack(">d", number.to_bytes(8, "little"))
        self._outline(added_rows, levels)
        if reader.natural():
            self._renew_basis(slack_of(copy))
        if width := len(self._varying):
            moves, falls, rises, whole = (reader.natural(most=n) for n in (1, width, width, 1))
            signs = [0] * moves + [-1] * falls + [1] * rises
            vectors = _read(reader, len(signs), width)
            rest = _read(reader, 1, triangle_size(width)) if whole else None
            self._add(Step(signs, vectors, rest))

    def _outline(self, added_rows: int, levels: dict[int, float | None]) -> None:
        """What a step states exactly: the count, and which columns go flat, at what level, or wake.

        A model treats a flat column apart from one that barely varies, so rounding must not blur
        the two. Flat columns also take no bits in the rest of a step.
        """
        mean, scatter = self.moments.mean.copy(), self.moments.scatter.copy()
        varies = scatter.diagonal() != 0
        for column, level in levels.items():
            varies[column] = level is None
            if level is not None:
                mean[column], scatter[column], scatter[:, column] = level, 0.0, 0.0
        self.moments = Moments(self.moments.count + added_rows, mean, scatter)
        self._varying = varies.nonzero()[0]

    def _forget_basis(self) -> None:
        self._basis = np.zeros((len(self.moments.mean), 0))
        """It has a column for each that varies, and rows of zeros for those that are flat."""
        self._to_basis = None

    def _wastes_bits(self, to_goal: Matrix) -> bool:
        """Steps must suit the mean square of its singular values, and cost by their product."""
        if (width := len(self._varying)) != to_goal.shape[1] or not width:
            return bool(width != to_goal.shape[1])
        volume = sum(map(math.log2, to_goal.take(self._varying, 0).diagonal().tolist()))
        return width / 2 * math.log2(np.vdot(to_goal, to_goal) / width) - volume > _STALE_BITS

    def _renew_basis(self, slack: Moments) -> None:
        varying = self._varying
        self._basis, self._to_basis = np.zeros((len(slack.mean), len(varying))), None
        self._basis[varying] = coarse(cholesky(slack.scatter[varying][:, varying]))

    def _add(self, step: Step) -> None:
        """To the arrays that `_outline` has just made. Every product is exact, since a sender's
        multiples are coarse already, but its zeros may have either sign until 0.0 is added."""
        mean, scatter, basis = self.moments.mean, self.moments.scatter, self._basis
        vectors, moves = basis @ step.vectors.values.T, step.signs.count(0)
        if moves:
            mean += vectors[:, 0] / self.moments.count + 0.0
        vectors = coarse(vectors[:, moves:])
        change = (vectors * step.signs[moves:]) @ vectors.T
        if step.rest:
            rest = from_triangle(step.rest.values[0], basis.shape[1])
            whole = coarse(basis @ rest) @ basis.T
            change += (whole + whole.T) / 2
        scatter += change + 0.0
        if np.count_nonzero(scatter.diagonal()) < basis.shape[1]:
            # A variance that rounding brought to zero makes a column flat, with no covariances.
            flat = scatter.diagonal() == 0
            scatter[flat] = scatter[:, flat] = 0.0
            self._forget_basis()


def _read(reader: BitReader, count: int, length: int) -> Rounded:
    exponents = [reader.integer(_EXPONENT_SHIFT) for _ in range(count)]
    return Rounded(exponents, reader.rows(count, length) if count else np.empty((0, length)))
