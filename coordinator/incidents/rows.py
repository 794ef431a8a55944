"""The rows of the incident table, which are stored as they are."""

from typing import Literal

import msgspec

from eigenwatch.protocol.conditions import Condition, Key
from eigenwatch.protocol.incidents import Evidence, Incident

Labels = dict[str, str]


class Entry(msgspec.Struct, omit_defaults=True, dict=True):
    """One condition of an incident, and what people know of it."""

    incident: int
    source: tuple[str, str]
    """The watch and the name of the reporter that speaks for it."""
    condition: Condition
    state: Literal["holds", "unheard", "cleared"] = "holds"
    """It is unheard while it seems over, but only hosts that cannot be heard could confirm that."""
    ending: Condition | None = None
    """How it seemed to end."""
    told: float | None = None
    """Its severity when receivers were last told of it, or a person last acted on it."""
    acknowledged: bool = False
    muted: bool = False
    alerts: list[Labels] = []
    """Alertmanager knows an alert by its labels, so these are only ever added to."""

    def __post_init__(self) -> None:
        self.chart: Evidence | None = None
        """Its host sends this again after a restart, so it is not stored."""
        self.take(self.condition)

    def take(self, condition: Condition) -> None:
        self.chart = condition.evidence or self.chart
        self.condition = condition.replace(evidence=None) if condition.evidence else condition

    @property
    def name(self) -> str:
        return f"condition {self.condition.key}"


class Row(msgspec.Struct, omit_defaults=True, dict=True):
    """An incident that has a condition left. A dismissed one stays unseen until it has none."""

    state: Incident
    topic: str
    opened_at: float
    joined_at: float
    """When it last gained a condition."""
    sent: int = 0
    """How many times receivers have been told of it."""
    sent_at: float = 0.0
    recorded: tuple[int, float] | None = None
    """Its number of conditions and its severity at its last event."""
    witnesses: set[str] = set()
    """For its pooled conditions: the members whose rows have counted since it opened."""
    left: list[str] = []
    """Some witnesses that have left the fleet."""
    waited: bool = False
    """Whether a witness was absent, and may not be in the answer yet."""

    def __post_init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        """Stored apart, so that one host's news does not rewrite five thousand others."""

    @property
    def name(self) -> str:
        return f"incident {self.state.incident}"

    def lasting(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.state != "cleared"]
