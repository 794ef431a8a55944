"""What a person is shown of a move: when it began, and a chart."""

from itertools import compress

import numpy as np

from eigenwatch.watches.host.detector import Chart, Instant
from eigenwatch.watches.host.detectors.ill_column import IllColumn
from eigenwatch.watches.host.scoring.rhythm import SUDDEN, slots_of
from eigenwatch.watches.host.scoring.scorer import Scorer
from eigenwatch.watches.host.scoring.yardstick import band_of

_CHARTED_COLUMNS = 3
BUCKETS_BEFORE = 96
LEAST_STEP = 4
"""A point is the mean of at least so many buckets, so that a chart holds no row."""
QUIETER = 1.5
"""A point varies so much less than the mean of two buckets, for which limits are made."""
_MOST_POINTS = 60
_MOST_CHARTED = 1_440
"""With as many again that may be scored at once, they are sure to be in the history."""


def onset(scorer: Scorer, bucket: int, ill: IllColumn) -> int:
    """The bucket since which the column has been nearer what is seen than what was expected."""
    history = scorer.history
    start = max(bucket - BUCKETS_BEFORE, history.first)
    values = history.read(history.means, start, bucket + 1)[::-1, ill.column]
    nearer = ((values - ill.expected) / (ill.seen - ill.expected)).clip(0, 1) - 0.5
    return bucket - int(np.nancumsum(nearer).argmax())


def chart(scorer: Scorer, began: Instant, ill: list[IllColumn], bucket: int) -> Chart | None:
    """From the trouble's start on, the band stays where it was: it does not follow the fault."""
    history, ill, end = scorer.history, ill[:_CHARTED_COLUMNS], bucket + 1
    first, columns = max(end - _MOST_CHARTED, history.first), [one.column for one in ill]
    since = first + int(history.read(history.rows, first, bucket).searchsorted(began.row))
    start = max(since - BUCKETS_BEFORE, first)
    step = max(LEAST_STEP, -((start - end) // _MOST_POINTS))
    start += (end - start) % step
    rows, times_s = (history.read(ring, start, end) for ring in (history.rows, history.times_s))
    lately = scorer.signals(start, end).lately.T[columns]
    lately[:, max(since - start, 0) :] = [[one.expected] for one in ill]
    usual = np.stack([one.usual[:, slots_of(times_s)] for one in ill], axis=1)
    limits = np.stack([one.limits[:, SUDDEN, None] for one in ill], axis=1) / QUIETER
    seen = history.read(history.means, start, end).T[columns].reshape(len(ill), -1, step)
    known, last = (~np.isnan(seen)).sum(axis=2), slice(step - 1, None, step)
    points = np.nansum(seen, axis=2) / np.where(known > 1, known, np.nan)
    band = band_of(usual, lately, limits)[:, :, last]
    # The leading column's gaps are left out, and so is any other column that has more.
    if not (drawn := ~np.isnan(points[0])).any():
        return None
    whole = ~np.isnan(points[:, drawn]).any(axis=1)
    lines = (line[whole][:, drawn] for line in (points, *band))
    return Chart(rows[last][drawn], times_s[last][drawn], [*compress(columns, whole)], *lines)
