"""Events: all that the processes tell their users. They become JSON only at the edges."""

from eigenwatch.protocol.events import incidents, processes  # noqa: F401  (for from_json)
from eigenwatch.protocol.events.base import Event, Json, OnEvent, from_json, to_json

__all__ = ["Event", "Json", "OnEvent", "from_json", "to_json"]
