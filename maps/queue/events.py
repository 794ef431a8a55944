"""What the tile queue's machines tell their shells."""

from eigenwatch.maps.queue.messages import Result
from eigenwatch.protocol.events import Event


class WorkerReady(Event, tag="ready", frozen=True):
    text: str


class TilesDelivered(Event, tag="results", frozen=True):
    results: list[Result]
