"""When lending slack pays, and when the nodes had better report on change."""

import math

_NEWEST_ROUND = 0.25
"""Its weight in the running estimate of the margin that breaks even."""
_RETURN_FACTOR = 2
"""Going back to lending costs a broadcast of its own, so it waits for a wider margin."""
_HALF_LIFE_BROADCASTS = (16, 128)
"""The shortest and the longest. It doubles with each round that loses."""
_WIDEST_MARGIN = 1e150


class Switch:
    """Learns the margin, between value and threshold, at which lending pays for its broadcast.

    A round of lending costs a message to each node, and saves the reports that they hold back.
    A random walk takes time in the square of the distance, so one round's saving tells at what
    margin it would have broken even. Reporting on change teaches nothing, so the estimate fades
    with the messages spent on that, until lending gets another try.
    """

    def __init__(self) -> None:
        self._break_even = 0.0
        self._half_life = _HALF_LIFE_BROADCASTS[0]

    def pays(self, margin: float, must_broadcast: bool) -> bool:
        return margin > self._break_even * (1 if must_broadcast else _RETURN_FACTOR)

    def round_ended(self, margin: float, saved_reports: int, nodes: int) -> None:
        """`margin` is the one that the round began with."""
        shown = min(margin, _WIDEST_MARGIN) * math.sqrt(nodes / max(saved_reports, 1))
        known = self._break_even or shown
        self._break_even = known ** (1 - _NEWEST_ROUND) * shown**_NEWEST_ROUND
        shortest, longest = _HALF_LIFE_BROADCASTS
        self._half_life = min(2 * self._half_life, longest) if saved_reports < nodes else shortest

    def reported_on_change(self, nodes: int) -> None:
        self._break_even *= 0.5 ** (1 / (self._half_life * max(nodes, 1)))
