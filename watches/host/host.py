"""What all of a node's checks of itself share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

_EPISODE_BITS = 22
_PROCESS_BITS = 30
"""With the episode's, few enough for a number in JSON."""


@dataclass(slots=True)
class Host:
    name: str = ""
    shares_rows: bool = False
    calendar: Callable[[], float] | None = None
    """Seconds since 1970, to date rows that carry no time. A replay has none."""
    episodes: Iterator[int] = field(default_factory=count)


def episodes_of(incarnation: int) -> Iterator[int]:
    """Numbers that no earlier process of this name has used."""
    return count(incarnation % (1 << _PROCESS_BITS) << _EPISODE_BITS)
