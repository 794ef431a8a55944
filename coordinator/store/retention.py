"""`--keep`: thinning routine history. Incidents, verdicts and baselines are never touched."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.schema import field, timestamp
from eigenwatch.protocol.events import HeavyEvent
from eigenwatch.watches.kinds import kinds

_OF_WATCHES = {e.kind(): issubclass(e, HeavyEvent) for kind in kinds() for e in kind.routine}
"""Each with whether it is a model."""
_FIGURES = ", ".join(f"'{kind}'" for kind, heavy in _OF_WATCHES.items() if not heavy)
ROUTINE = (*_OF_WATCHES, "evidence", "member", "warning", "notice")
_BATCH_EVENTS = 100
_IN_FORCE = f"""
    SELECT event FROM answers
    UNION SELECT max(id) FROM events WHERE kind IN ({_FIGURES}) GROUP BY kind, {field("watch")}
    UNION SELECT max(id) FROM events WHERE kind = 'evidence' GROUP BY {field("incident")}
    UNION SELECT max(id) FROM events WHERE kind IN ('member', 'warning', 'notice')
        AND {field("node")} IN (SELECT name FROM members)
        GROUP BY kind = 'member', {field("node")}, {field("watch")}
"""
"""Each watch's present answer and figures, and the last word on each incident and member."""


def tidy(store: Store, now: datetime, keep_s: float, forget_after_s: float) -> Iterator[None]:
    """It yields after each short stretch of work."""
    if forget_after_s < math.inf:
        store.write("DELETE FROM stopped WHERE since < ?", _ago(now, forget_after_s))
        store.flush()
    if keep_s < math.inf:
        in_force = {number for (number,) in store.execute(_IN_FORCE)}
        for kind in ROUTINE:
            yield from _thin(store, kind, _ago(now, keep_s), _ago(now, -86_400), in_force)


def _thin(store: Store, kind: str, cutoff: str, future: str, in_force: set[int]) -> Iterator[None]:
    """Of old models, each watch keeps the first of every month."""
    query = f"""
        SELECT id, CAST({field("time")} AS TEXT), {field("watch")} FROM events
        WHERE kind = ? AND id > ? ORDER BY id LIMIT {_BATCH_EVENTS}
    """
    after, months = 0, set[tuple[str, str]]()
    while batch := store.execute(query, kind, after):
        after, dropped = batch[-1][0], []
        for number, time, watch in batch:
            if time is None or time >= cutoff:
                continue
            if _OF_WATCHES.get(kind) and (watch, time[:7]) not in months:
                months.add((watch, time[:7]))
            elif number not in in_force:
                dropped.append(number)
        if dropped:
            marks = ", ".join("?" * len(dropped))
            store.write(f"DELETE FROM events WHERE id IN ({marks})", *dropped)
            store.flush()
        # Events come in order of time, but for those that a wrong clock dated far ahead.
        if cutoff <= (batch[-1][1] or "") <= future:
            return
        yield


def _ago(now: datetime, seconds: float) -> str:
    return timestamp(now - timedelta(seconds=seconds))
