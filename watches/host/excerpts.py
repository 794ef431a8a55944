"""The rows around each recent episode, for a host that was told to share them."""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.windows import Ring
from eigenwatch.watches.host.detector import Arrival, EpisodeState

MOST_EXCERPTS = 16
_MOST_ROWS = 400
_MOST_VALUES = 1 << 15


@dataclass(slots=True)
class Excerpt:
    skipped: int
    """How many rows came before its first."""
    rows: Matrix
    """Each ends with its time."""


class Excerpts:
    def __init__(self, width: int) -> None:
        self.by_episode: dict[int, Excerpt] = {}
        self._length = max(min(_MOST_ROWS, _MOST_VALUES // width), 2)
        self._recent = Ring(self._length, width + 1)

    def begin(self, episode: int, trouble: EpisodeState, read: int) -> None:
        """Call it before `see` is given the rows in which the trouble was found."""
        start = max(trouble.began.row - self._length // 4, trouble.found.row - self._length // 2)
        held = self._recent.ordered()
        start = max(start, read - len(held))
        self.by_episode[episode] = Excerpt(start, held[len(held) - max(read - start, 0) :])
        if len(self.by_episode) > MOST_EXCERPTS:
            del self.by_episode[next(iter(self.by_episode))]

    def see(self, arrival: Arrival) -> None:
        for excerpt in self.by_episode.values():
            if wanted := self._length - len(excerpt.rows):
                start = excerpt.skipped + len(excerpt.rows) - arrival.read
                more = _timed(arrival, slice(start, start + wanted))
                excerpt.rows = np.concatenate([excerpt.rows, more])
        self._recent.extend(_timed(arrival, slice(-self._length, None)))


def _timed(arrival: Arrival, part: slice) -> Matrix:
    return np.column_stack([arrival.rows[part], arrival.times_s[part]])
