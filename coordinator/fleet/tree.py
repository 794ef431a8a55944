"""The shape of the overlay: who hangs under whom, within the fanout."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

ROOT = ""
"""The coordinator. No node has this name."""


class Tree:
    """Fills the shallowest open place first, under nodes that are known to be connected.

    A node hangs only under its own `kind`, and the root has the whole fanout for each kind.
    """

    def __init__(self, fanout: int) -> None:
        self._fanout = fanout
        self.parents: dict[str, str] = {}
        self._children: dict[str, dict[str, None]] = {ROOT: {}}
        self._depths = {ROOT: 0}
        self._kinds: dict[str, Hashable] = {}
        self._hosts: set[str] = set()
        self._open = defaultdict[Hashable, dict[int, dict[str, None]]](dict)

    def vacancy(self, name: str, avoid: str | None = None, kind: Hashable = None) -> str | None:
        """A parent for `name`, or None if it must wait for one. `avoid` is the last resort."""
        if sum(self._kinds[child] == kind for child in self._children[ROOT]) < self._fanout:
            return ROOT
        levels = self._open[kind]
        open_hosts = (host for depth in sorted(levels) for host in levels[depth])
        fallback = None
        for host in open_hosts:
            if host != avoid:
                return host
            fallback = host
        return fallback

    def add(self, name: str, parent: str, kind: Hashable = None) -> None:
        self.parents[name], self._kinds[name] = parent, kind
        self._children[name] = {}
        self._children[parent][name] = None
        self._depths[name] = self._depths[parent] + 1
        self._review(parent)

    def confirm(self, name: str) -> None:
        """The node has reached its parent, and so can take children."""
        self._hosts.add(name)
        self._review(name)

    def remove(self, name: str) -> list[str]:
        """Take out a node and all below it, and return those below."""
        parent = self.parents[name]
        branch = list(self._branch(name))
        for node in branch:
            self._hosts.discard(node)
            self._review(node)
            del self.parents[node], self._children[node], self._depths[node], self._kinds[node]
        del self._children[parent][name]
        self._review(parent)
        return branch[1:]

    def children(self, name: str = ROOT) -> tuple[str, ...]:
        return tuple(self._children[name])

    def path(self, name: str) -> tuple[str, ...]:
        """The nodes from the top of the tree down to `name`."""
        upward = []
        while name != ROOT:
            upward.append(name)
            name = self.parents[name]
        return tuple(reversed(upward))

    def _branch(self, name: str) -> Iterator[str]:
        unvisited = [name]
        while unvisited:
            yield (node := unvisited.pop())
            unvisited.extend(self._children[node])

    def _review(self, name: str) -> None:
        if name == ROOT:
            return
        level = self._open[self._kinds[name]].setdefault(self._depths[name], {})
        if name in self._hosts and len(self._children[name]) < self._fanout:
            level.setdefault(name)
        else:
            level.pop(name, None)
