"""The kinds of watch. To add one, write its package and name its `Kind` here."""

import functools
import pkgutil
from collections.abc import Iterator

from eigenwatch.protocol.events import Event
from eigenwatch.protocol.wire.records import LOADERS
from eigenwatch.system.phrases import counted
from eigenwatch.watches.base import Kind

REGISTERED = [
    "eigenwatch.watches.covariance.kind:Covariance",
    "eigenwatch.watches.drift.kind:Drift",
    "eigenwatch.watches.threshold.kind:Threshold",
]


def kinds() -> Iterator[Kind]:
    """Each is imported when it is reached, which teaches this process its records and events."""
    return map(_loaded, REGISTERED)


def listed_events() -> list[str]:
    """What `eigenwatch alerts` and the dashboard list, besides incidents."""
    own = (event.kind() for kind in kinds() for event in kind.listed)
    return list(dict.fromkeys((*own, "member", "warning", "notice", "mute")))


def gist(answer: Event | None) -> str:
    """A few words on the event that announced a watch's answer."""
    if answer is None:
        return "no answer yet"
    rows = getattr(answer, "rows", None)
    usual = "answered" if rows is None else f"a model of {counted(rows, 'row')}"
    return next(filter(None, (kind.gist(answer) for kind in kinds())), usual)


@functools.cache
def _loaded(path: str) -> Kind:
    kind: Kind = pkgutil.resolve_name(path)()
    return kind


LOADERS.append(kinds)
