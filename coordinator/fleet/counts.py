"""Nodes tell their counts at a roll call, which is rare while nobody is looking."""

import asyncio
import math
import time
from collections.abc import Callable

from eigenwatch.coordinator.fleet.membership import Membership

_LEAST_INTERVAL_S = 2.0
_NODES_PER_S = 20
_PATIENCE_S = 0.25


class Counts:
    def __init__(self, membership: Membership, wake: Callable[[], None]) -> None:
        self._membership = membership
        self._wake = wake
        self._next_s = -math.inf

    async def freshen(self) -> None:
        """Call the roll, unless that was done lately, and give the answers a moment."""
        membership, began_s = self._membership, time.monotonic()
        if began_s < self._next_s:
            return
        self._next_s = began_s + max(_LEAST_INTERVAL_S, len(membership.members) / _NODES_PER_S)
        membership.call_roll()
        self._wake()
        while time.monotonic() < began_s + _PATIENCE_S:
            if all(status.roll >= membership.roll for status in membership.statuses()):
                break
            await asyncio.sleep(0.01)
