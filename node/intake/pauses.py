"""How long a source may be silent, judged by the pauses that it has made."""

from dataclasses import dataclass, field

_FLOOD_ROWS_PER_S = 5_000
"""Faster than this may be a backlog, which says nothing of the rows that will follow it."""
_HABIT, _HABIT_MARGIN = 3, 2
"""One outage sets no precedent, and nor do two. The third longest pause does."""
USUAL, USUAL_MARGIN = 10, 10
"""The tenth longest pause is an ordinary one, and a source may make one ten times as long."""
_MEMORY_S = 15 * 86_400.0
"""Enough for three weekends."""


@dataclass(slots=True)
class Pauses:
    longest: list[tuple[float, float]] = field(default_factory=list)
    """The length of each of the longest, and the `total_s` at its end. The longest comes first."""
    total_s: float = 0.0
    unhurried_s: float = 0.0

    def add(self, pause_s: float, rows: int) -> None:
        """This pause ended with so many rows."""
        self.total_s += pause_s
        self.unhurried_s += pause_s * (rows < pause_s * _FLOOD_ROWS_PER_S)
        recent = [pause for pause in self.longest if pause[1] > self.total_s - _MEMORY_S]
        self.longest = sorted([*recent, (pause_s, self.total_s)], reverse=True)[:USUAL]

    def patience_s(self, timeout_s: float, warmup_s: float) -> float:
        """At least the node timeout; and the warm-up, until the source has shown a pace."""
        # A burst and then a few long pauses show none: the ordinary pauses must add up.
        unusual_s = sum(pause_s for pause_s, _ in self.longest)
        shown = self.unhurried_s - unusual_s >= timeout_s or self.total_s - unusual_s >= warmup_s
        least_s = max(timeout_s, 0 if shown else warmup_s)
        if not self.longest:
            return least_s
        usual_s = self.longest[-1][0] if len(self.longest) == USUAL else 0
        return max(least_s, _HABIT_MARGIN * self.longest[:_HABIT][-1][0], USUAL_MARGIN * usual_s)
