"""One end of a link's copy of some moments, which corrections keep the same as the other end's."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.watches.covariance.lean.corrections.correction import Correction, basis_for
from eigenwatch.watches.covariance.lean.corrections.rounding import rounded_step
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes

SlackOf = Callable[[Moments], Moments]

_MOST_STEPS = 3
_GOOD_ENOUGH = 0.85
"""Of the slack. A copy that is further off gets another step at once."""


def corrections(
    copy: Moments, truth: Moments, slack_of: SlackOf
) -> tuple[tuple[bytes, ...], Moments] | None:
    """Steps that bring a copy well within its slack, and the new copy.

    None if the truth had better be sent whole: it is shorter, or rounding defeats the steps.
    """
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
                return tuple(steps), copy
    return None


def corrected(copy: Moments, steps: Sequence[bytes], slack_of: SlackOf) -> Moments:
    """The receiver's side of `corrections`. Raises ValueError for steps that no sender made."""
    if len(steps) > _MOST_STEPS:
        raise ValueError("too many steps")
    with np.errstate(all="ignore"):
        for packed in steps:
            correction = Correction.unpack(packed, copy)
            varying = correction.outline.varying(copy)
            copy = correction.apply(copy, basis_for(slack_of(copy), varying))
    if copy.count < 0 or not (np.isfinite(copy.mean).all() and np.isfinite(copy.scatter).all()):
        raise ValueError("no moments result")
    return copy
