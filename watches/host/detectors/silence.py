"""A live host whose rows have stopped, for ten times as long as they ever have."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from eigenwatch.watches.host.detector import Detector, News, Turn
from eigenwatch.watches.host.messages import SILENT
from eigenwatch.watches.host.scoring.trouble import EpisodeState, Instant

_ARRIVALS_TO_LEARN = 20
_PATIENCE = 10
_DISMISSED_MARGIN = 2
_REMEMBERED = 16


@dataclass(slots=True)
class _Pauses:
    rows: int = 0
    arrivals: int = 0
    patience_s: float = 0.0
    trouble: EpisodeState | None = None
    told_s: dict[int, float] = field(default_factory=dict)
    """The lengths of the pauses that paged, by the row after which they came."""


class Silence(Detector):
    kind = SILENT
    kept = ("_pauses",)

    def __init__(self, width: int) -> None:
        self._pauses = _Pauses()
        self._arrived_s = math.inf

    def wait(self, turn: Turn) -> Iterator[News]:
        pauses, latest = self._pauses, turn.latest
        self._arrived_s = min(self._arrived_s, turn.now_s)  # a restart is no pause
        pause_s = turn.now_s - self._arrived_s
        if pauses.trouble:
            pauses.told_s[pauses.rows] = pause_s
        if latest.row != pauses.rows:
            if pauses.trouble:
                yield News(latest.row, replace(pauses.trouble, ended=latest))
                pauses.told_s = dict(list(pauses.told_s.items())[-_REMEMBERED:])
            elif pauses.rows:
                pauses.patience_s = max(pauses.patience_s, _PATIENCE * pause_s)
            pauses.rows, pauses.arrivals, pauses.trouble = latest.row, pauses.arrivals + 1, None
            self._arrived_s = turn.now_s
        elif (
            pauses.trouble is None
            and pauses.arrivals >= _ARRIVALS_TO_LEARN
            and pause_s > max(turn.least_silence_s, pauses.patience_s)
        ):
            pauses.trouble = EpisodeState(latest, Instant(latest.row, latest.time_s + pause_s))
            pauses.told_s[pauses.rows] = pause_s
            yield News(latest.row, pauses.trouble)

    def dismiss(self, found_row: int) -> None:
        pause_s = self._pauses.told_s.get(found_row, 0.0)
        self._pauses.patience_s = max(self._pauses.patience_s, _DISMISSED_MARGIN * pause_s)
