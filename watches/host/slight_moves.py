"""A large fleet always has some host just past its limit, so slight moves are held back.

A move's weight grows with each row and each column in which it is ill. One that is severe, wide or
lasting soon weighs enough, and so do moves that hosts find in the same column at the same time.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

from eigenwatch.protocol.events.incidents import Episode
from eigenwatch.protocol.limits import MAX_NODES
from eigenwatch.watches.host.constants import HEAVIEST, LARGE_FLEET
from eigenwatch.watches.host.messages import Finding, Moment


def weight_to_page(hosts: int) -> int:
    """It grows as the root of the hosts."""
    return min(1 << ((hosts // LARGE_FLEET).bit_length() + 1) // 2, HEAVIEST)


class SlightMoves:
    """It needs no store: hosts say their open findings again to a coordinator that restarts."""

    def __init__(self) -> None:
        self._held: dict[Episode, Finding] = {}
        self._moves: dict[Episode, tuple[float, Finding]] = {}
        """Those that are open or recent, held or not, with when each was first heard of."""

    def take(self, finding: Finding, now: float, needed: int) -> Finding | None:
        """Returns it unless it is too slight, with any chart that was held back."""
        episode = Episode(finding.name, finding.episode)
        first_heard, _ = self._moves.pop(episode, (now, None))
        if held := self._held.pop(episode, None):
            finding = finding.replace(trace=finding.trace or held.trace)
        is_slight = (finding.weight or needed) < needed and not finding.settled
        if finding.weight:
            self._moves[episode] = first_heard, finding
            self._held |= {episode: finding} if is_slight else {}
        if len(self._moves) > MAX_NODES:  # a host that has gone never ends its moves
            self._forget([next(iter(self._moves))])
        return None if is_slight else finding

    def keep_only(self, node: str, still_open: Collection[int]) -> None:
        """A host that has lost track of a move would never end it, so it must not be released."""
        own = (key for key, one in self._held.items() if key.node == node and not one.ended)
        self._forget([key for key in own if key.number not in still_open])

    def release(self, since: float, needed: int) -> list[Finding]:
        """Those that weigh enough beside the others that have been heard of since then.

        A batch or an outage brings moves that are already over. Each counts while it lasted.
        """
        self._forget([k for k, (heard, one) in self._moves.items() if one.ended and heard < since])
        recent = {key: one for key, (heard, one) in self._moves.items() if heard >= since}
        if self._held.keys().isdisjoint(recent):
            return []
        edges = [(_place(one.began), False, key) for key, one in recent.items()]
        edges += [(_place(one.ended), True, key) for key, one in recent.items() if one.ended]
        weights, waiting, heavy = Counter[str](), defaultdict[str, set[Episode]](set), set()
        for _, ends, key in sorted(edges, key=lambda edge: edge[:2]):
            for name in (column.name for column in recent[key].columns):
                weights[name] += (recent[key].weight or 0) * (-1 if ends else 1)
                (waiting[name].discard if ends else waiting[name].add)(key)
                if not ends and weights[name] >= needed:
                    heavy |= waiting.pop(name)
        return [self._held.pop(key) for key in recent if key in heavy and key in self._held]

    def _forget(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            self._held.pop(episode, None)
            del self._moves[episode]


def _place(moment: Moment) -> float:
    return moment.row if moment.time_s is None else moment.time_s
