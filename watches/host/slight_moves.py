"""A large fleet always has some host just past its limit, so slight moves are held back.

A move's weight grows with each row and each column in which it is ill. One that is severe, wide or
lasting soon weighs enough, and so do moves that hosts find in the same column at the same time.
"""

from collections import Counter

from eigenwatch.protocol.events.incidents import Episode
from eigenwatch.protocol.limits import MAX_NODES
from eigenwatch.watches.host.constants import HEAVIEST, LARGE_FLEET
from eigenwatch.watches.host.messages import Finding


def weight_to_page(hosts: int) -> int:
    """It grows as the root of the hosts."""
    return min(1 << ((hosts // LARGE_FLEET).bit_length() + 1) // 2, HEAVIEST)


class SlightMoves:
    """It needs no store: hosts say their open findings again to a coordinator that restarts."""

    def __init__(self) -> None:
        self._held: dict[Episode, Finding] = {}
        self._open: dict[Episode, tuple[float, Finding]] = {}
        """Held or not, with when each was first heard of."""

    def take(self, finding: Finding, now: float, needed: int) -> Finding | None:
        """Returns it unless it is too slight, with any chart that was held back."""
        episode = Episode(finding.name, finding.episode)
        first_heard, _ = self._open.pop(episode, (now, None))
        if held := self._held.pop(episode, None):
            finding = finding.replace(trace=finding.trace or held.trace)
        is_slight = (finding.weight or needed) < needed and not finding.settled
        if finding.weight and not finding.ended:
            self._open[episode] = first_heard, finding
            self._held |= {episode: finding} if is_slight else {}
        if len(self._open) > MAX_NODES:  # a host that has gone never ends its moves
            self._held.pop(oldest := next(iter(self._open)), None)
            del self._open[oldest]
        return None if is_slight else finding

    def release(self, since: float, needed: int) -> list[Finding]:
        """Those that weigh enough beside the others that have been found since then."""
        if not self._held:
            return []
        recent = {key: one for key, (heard, one) in self._open.items() if heard >= since}
        weights = Counter[str]()
        for finding in recent.values():
            weights.update({column.name: finding.weight or 0 for column in finding.columns})
        heavy = (
            k for k, one in recent.items() if any(weights[c.name] >= needed for c in one.columns)
        )
        return [self._held.pop(episode) for episode in heavy if episode in self._held]
