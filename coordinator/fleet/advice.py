"""Passes on the nodes' suggestions of transforms, each once for the fleet."""

from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.models.transforms.columns import Transform
from eigenwatch.models.transforms.suggestions import describe
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Notice


class Advisor:
    def __init__(self, membership: Membership, emit: OnEvent) -> None:
        self._membership = membership
        self._emit = emit
        self._reviewed = 0, 0
        self._said: set[tuple[str, str]] = set()

    def advise(self, collections: int) -> None:
        # A collection or a roll call already costs a visit to every node.
        if collections and (collections, self._membership.roll) != self._reviewed:
            self._reviewed = collections, self._membership.roll
            for watch in self._membership.settings.watches:
                for text in describe(self._news(watch.name)):
                    self._emit(Notice(text, watch.name))

    def _news(self, watch: str) -> list[Transform]:
        """For each column, what the first node to find fault with it suggests."""
        news: list[Transform] = []
        for _, member in sorted(self._membership.members.items()):
            for suggestion in member.intakes[watch].suggestions if watch in member.intakes else ():
                if (watch, suggestion.column) not in self._said:
                    self._said.add((watch, suggestion.column))
                    news.append(suggestion)
        return news
