"""What a person is shown of an episode: when it began, who is to blame, and a chart."""

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.watches.host.scoring.forecast import HORIZONS, REACH, SUDDEN
from eigenwatch.watches.host.scoring.scorer import ScoredBuckets, Scorer
from eigenwatch.watches.host.scoring.trouble import MOST_BLAMED, Blame, Chart, EpisodeState, Instant

_LEAST_SHARE = 0.03
_CHARTED_COLUMNS = 3
_BUCKETS_BEFORE = 96
_LEAST_STEP = 4
"""A point is the mean of at least so many buckets, so that a chart holds no row."""
_MOST_POINTS = 60
_MOST_CHARTED = 1_440
_IN_BAND = 0.99
"""The share of ordinary points that the band holds."""


def instant(scorer: Scorer, bucket: int) -> Instant:
    at = bucket % scorer.history.capacity
    return Instant(int(scorer.history.rows[at]), float(scorer.history.times_s[at]))


def onset(scorer: Scorer, bucket: int, column: int, expected: float, seen: Vector) -> int:
    """The bucket since which the column has been nearer what is seen than what was expected."""
    history, shift = scorer.history, seen[column] - expected
    values = history.read(history.means, bucket - REACH, bucket + 1)[::-1, column]
    return bucket - int(np.cumsum((values - expected - shift / 2) * np.sign(shift)).argmax())


def blame(
    scorer: Scorer, scored: ScoredBuckets, at: int, odd: Matrix, expected: Vector
) -> tuple[Blame, ...]:
    """`odd` is each column's oddness in each horizon."""
    history, end = scorer.history, scored.start + at + 1
    last = history.read(history.means, end - HORIZONS[SUDDEN].recent, end)
    weights = odd.max(axis=0) ** 2
    shares = weights / weights.sum()
    blamed: list[Blame] = []
    for column in np.argsort(-shares, kind="stable")[:MOST_BLAMED].tolist():
        if blamed and shares[column] < _LEAST_SHARE:
            break
        seen = scored.expected.seen[horizon := odd[:, column].argmax(), at, column]
        if horizon == SUDDEN:  # its mean may straddle the change
            seen = last[np.abs(last[:, column] - expected[column]).argmax(), column]
        blamed.append(Blame(column, float(shares[column]), float(expected[column]), float(seen)))
    return tuple(blamed)


def chart(scorer: Scorer, trouble: EpisodeState, expected: Vector, bucket: int) -> Chart:
    """From the trouble's start on, the band stays where it was: it does not follow the fault."""
    history, columns = scorer.history, [b.column for b in trouble.blamed[:_CHARTED_COLUMNS]]
    rows = history.read(history.rows, history.first, bucket + 1)
    began = history.first + int(rows.searchsorted(trouble.began.row))
    start = max(began - _BUCKETS_BEFORE, history.first)
    end = min(bucket + 1, start + _MOST_CHARTED)
    step = max(_LEAST_STEP, -((start - end) // _MOST_POINTS))
    start += (end - start) % step
    ahead = scorer.forecast(start, end)
    since = np.arange(start, end)[:, None] >= began
    low, high = (edge[SUDDEN] for edge in ahead.band(np.where(since, expected, ahead.lately)))
    past = history.read(history.deviations, max(bucket - _MOST_CHARTED, history.first), bucket)
    past = past[: max(len(past) - (bucket - began), _BUCKETS_BEFORE), SUDDEN, columns]
    points = past[: len(past) // _LEAST_STEP * _LEAST_STEP].reshape(-1, _LEAST_STEP, len(columns))
    slack = np.quantile(
        np.abs(points[:, :: HORIZONS[SUDDEN].recent].mean(axis=1)), _IN_BAND, axis=0
    )
    lines = history.read(history.means, start, end), low, high
    seen, low, high = (line.T[columns].reshape(len(columns), -1, step).mean(2) for line in lines)
    rows, times_s = (history.read(ring, start, end) for ring in (history.rows, history.times_s))
    last = slice(step - 1, None, step)
    return Chart(
        rows[last].copy(),
        times_s[last].copy(),
        columns,
        seen,
        low - slack[:, None],
        high + slack[:, None],
    )
