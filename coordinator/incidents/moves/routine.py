"""Which sharp moves are routine: the same hour every day, usual bursts, and the dismissed."""

from collections import deque
from collections.abc import Iterable

from eigenwatch.coordinator.incidents.moves.pooled import Move
from eigenwatch.protocol.conditions.ranking import account_for, alike
from eigenwatch.protocol.events.incidents import Incident
from eigenwatch.watches.covariance.conditions.memory import MEMORY_SPANS
from eigenwatch.watches.host.messages import FROZEN, GAPS, SILENT

_DAY_S = 86_400
_DAYS_REMEMBERED = 8
_DAYS_TO_LEARN = 2
_SAME_HOUR_S = 1_800
_MARGIN = 1.5
_BURSTS_TO_LEARN = 3
_MOST_MOVES = 2_000


class Routine:
    def __init__(self) -> None:
        self._moves: deque[Move] = deque(maxlen=_MOST_MOVES)

    def note(self, move: Move) -> None:
        """A move goes on changing until it ends."""
        if not (self._moves and self._moves[-1] is move):
            self._moves.append(move)

    def is_daily(self, move: Move) -> bool:
        """Whether the same columns moved about as far, at this hour of two earlier days."""
        if move.began_s is None:
            return False
        days = set()
        for earlier in self._moves:
            ago_s = 0.0 if earlier.began_s is None else move.began_s - earlier.began_s
            day = round(ago_s / _DAY_S)
            if (
                1 <= day <= _DAYS_REMEMBERED
                and abs(ago_s - day * _DAY_S) <= _SAME_HOUR_S
                and move.severity <= _MARGIN * earlier.severity
                and alike(move.columns, earlier.columns)
            ):
                days.add(day)
        return len(days) >= _DAYS_TO_LEARN

    def is_usual_burst(self, move: Move, span: float) -> bool:
        """Whether one host made it, and hosts often go as far. One outage sets no precedent."""
        if not move.culprit:
            return False
        since = move.last - MEMORY_SPANS * span
        bursts = [m for m in self._moves if m is not move and m.last > since and m.culprit]
        as_far = sum(_MARGIN * burst.severity > move.severity for burst in bursts)
        return as_far >= _BURSTS_TO_LEARN


def was_dismissed(move: Move, dismissed: Iterable[Incident]) -> bool:
    """A host that has been taught to keep quiet still speaks if it does worse, so it is left to."""
    moves = (one for one in dismissed if one.condition not in (FROZEN, GAPS, SILENT))
    for incident in (one for one in moves if alike(one.columns, move.columns)):
        taught = {episode.node for episode in incident.episodes if episode.number >= 0}
        if account_for(taught, move.nodes):
            return True
        if incident.cause == "fleet" and move.severity <= _MARGIN * incident.severity:
            return True
    return False
