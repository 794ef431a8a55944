"""What the tile queue's machines tell their shells."""

from eigenwatch.protocol.events import Event
from eigenwatch.protocol.tiles.messages import Result


class WorkerReady(Event, tag="ready", frozen=True):
    text: str


class TilesDelivered(Event, tag="results", frozen=True):
    results: list[Result]
