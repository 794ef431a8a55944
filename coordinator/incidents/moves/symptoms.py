"""The symptoms of nodes of the first release, as findings."""

import math
from collections.abc import Iterator
from itertools import count

from eigenwatch.watches.host.messages import Deviation, Finding, Moment
from eigenwatch.watches.host.symptoms import FROZEN, MOVED, SILENT, Symptom

CONDITION_EPISODES = {FROZEN: -1, SILENT: -2}
"""A host numbers its own episodes from zero. Moves are numbered on downwards from these."""


def move_episodes() -> Iterator[int]:
    return count(min(CONDITION_EPISODES.values()) - 1, -1)


def is_old_move(episode: int) -> bool:
    return episode < min(CONDITION_EPISODES.values())


def as_finding(symptom: Symptom, watch: str, episode: int, date_s: float | None) -> Finding:
    """Such a node never says when a move is over, so it is over as it is told."""
    now = Moment(0, date_s)
    columns = tuple(Deviation(c.name, c.value / 100, math.nan, math.nan) for c in symptom.columns)
    ended = now if symptom.kind == MOVED else None
    what = symptom.kind, symptom.severity, now, now, ended, columns[:3]
    return Finding(symptom.name, watch, episode, 0, *what)
