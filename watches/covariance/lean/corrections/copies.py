"""One end of a link's copy of some moments, which corrections keep the same as the other end's."""

import contextlib
from collections.abc import Callable

import msgspec
import numpy as np

from eigenwatch.models.arrays import Vector, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.wire.records import ProtocolError, expect_size
from eigenwatch.watches.covariance.lean.corrections.correction import Correction, basis_for
from eigenwatch.watches.covariance.lean.corrections.rounding import rounded_step
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes

SlackOf = Callable[[Moments], Moments]

_MOST_STEPS = 3
_GOOD_ENOUGH = 0.85
"""Of the slack. A copy that is further off gets another step at once."""


class Update(msgspec.Struct, frozen=True):
    """Rounded steps, or else the whole truth: it is shorter, or rounding defeats the steps."""

    steps: tuple[bytes, ...] = ()
    whole: Vector | None = None

    @classmethod
    def exact(cls, truth: Moments) -> "tuple[Update, Moments]":
        return cls(whole=(packed := truth.pack())), Moments.unpack(packed, len(truth.mean))


def update_for(copy: Moments, truth: Moments, slack_of: SlackOf) -> tuple[Update, Moments]:
    """What brings a copy well within its slack, and the new copy."""
    steps: list[bytes] = []
    with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="raise", under="ignore"):
        goal, slack = Whitening(slack_of(truth)), slack_of(copy)
        while len(steps) < _MOST_STEPS:
            correction, copy = rounded_step(copy, truth, slack, goal)
            steps.append(correction.pack())
            if sum(map(len, steps)) > 4 * (len(truth.mean) + 2) ** 2:
                break
            slack = slack_of(copy)
            whitening = Whitening(slack)
            low, high = extremes(whitening.of(truth) - whitening.of(copy))
            if max(-low, high) <= _GOOD_ENOUGH:
                return Update(tuple(steps)), copy
    return Update.exact(truth)


def updated(copy: Moments, update: Update, slack_of: SlackOf) -> Moments:
    """The receiver's side of `update_for`."""
    if update.whole is not None:
        columns = len(copy.mean)
        copy = Moments.unpack(expect_size(update.whole, triangle_size(columns + 1)), columns)
    try:
        if len(update.steps) > _MOST_STEPS:
            raise ValueError("too many steps")
        with np.errstate(all="ignore"):
            for packed in update.steps:
                correction = Correction.unpack(packed, copy)
                varying = correction.outline.varying(copy)
                copy = correction.apply(copy, basis_for(slack_of(copy), varying))
        if copy.count < 0 or not (np.isfinite(copy.mean).all() and np.isfinite(copy.scatter).all()):
            raise ValueError("no moments result")
    except (ValueError, ArithmeticError) as error:
        raise ProtocolError(f"a correction that cannot be applied: {error}") from error
    return copy
