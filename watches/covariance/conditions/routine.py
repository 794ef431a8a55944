"""Which sharp moves are routine: the same hour every day, usual bursts, and the dismissed."""

from collections.abc import Iterable

import msgspec

from eigenwatch.protocol.conditions import MUCH_WORSE, NAMED, account_for, alike
from eigenwatch.protocol.events import ColumnShare
from eigenwatch.protocol.incidents import Incident
from eigenwatch.watches.covariance.conditions.memory import MEMORY_SPANS
from eigenwatch.watches.covariance.conditions.pooled import PooledMove

_DAY_S = 86_400
_DAYS_REMEMBERED = 8
_DAYS_TO_LEARN = 2
_SAME_HOUR_S = 1_800
_MARGIN = 1.5
_BURSTS_TO_LEARN = 3
_MOST_MOVES = 2_000


class _PastMove(msgspec.Struct):
    first: float
    began_s: float | None
    severity: float
    columns: list[ColumnShare]
    of_one_host: bool
    is_relation: bool = False


class Routine(msgspec.Struct):
    moves: list[_PastMove] = []

    def note(self, move: PooledMove) -> None:
        """A move goes on changing until it ends."""
        columns = [ColumnShare(column.name, column.share) for column in move.columns[:NAMED]]
        kind = bool(move.culprit), move.is_relation
        latest = _PastMove(move.first, move.began_s, move.severity, columns, *kind)
        self.moves = [*self._before(move)[1 - _MOST_MOVES :], latest]

    def holds(self, move: PooledMove, span: float) -> bool:
        """Whether it is like those of this hour on two earlier days, or like usual bursts."""
        days, bursts = set(), 0
        for earlier in (m for m in self._before(move) if _MARGIN * m.severity >= move.severity):
            is_recent = move.last - earlier.first < MEMORY_SPANS * span
            bursts += is_recent and earlier.of_one_host and earlier.is_relation == move.is_relation
            ago_s = move.began_s - earlier.began_s if move.began_s and earlier.began_s else 0.0
            day = round(ago_s / _DAY_S)
            same_hour = 1 <= day <= _DAYS_REMEMBERED and abs(ago_s - day * _DAY_S) <= _SAME_HOUR_S
            if same_hour and alike(move.columns, earlier.columns):
                days.add(day)
        return len(days) >= _DAYS_TO_LEARN or bool(move.culprit and bursts >= _BURSTS_TO_LEARN)

    def _before(self, move: PooledMove) -> list[_PastMove]:
        return self.moves[:-1] if self.moves and self.moves[-1].first == move.first else self.moves


def was_dismissed(move: PooledMove, dismissed: Iterable[Incident]) -> bool:
    """A host that has been taught to keep quiet still speaks if it does worse, so it is left to."""
    moves = (i for i in dismissed if i.cause == "fleet" or (i.cause, i.condition) == ("node", None))
    return any(
        account_for({episode.node for episode in incident.episodes}, move.nodes)
        or (incident.cause == "fleet" and move.severity <= MUCH_WORSE * incident.severity)
        for incident in moves
        if alike(incident.columns, move.columns)
    )
