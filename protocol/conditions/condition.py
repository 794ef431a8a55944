"""A condition: something that is wrong now."""

import msgspec

from eigenwatch.protocol.events import Json
from eigenwatch.protocol.events.answers import ColumnShare, MovedCorrelation, NodeShare
from eigenwatch.protocol.events.incidents import Evidence

MUCH_WORSE = 2.0
"""At this many times its severity, what a person has dealt with is news again."""

MOVES, ROWS = "moves", "rows"
"""Topics that several kinds share: values that have moved, and rows that are lacking."""

Key = tuple[str, str, str, str, int] | tuple[str, str, str, str, int, str]


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    """A state and not an event, so it can be said again after any restart or lost message."""

    kind: str
    text: str
    """Of a host's condition, what follows the host's name: "is missing"."""
    watch: str = ""
    node: str = ""
    """Empty if it is of the pooled rows, which any host may have brought about."""
    column: str = ""
    episode: int = 0
    """The host's own number for it, which tells one occurrence from the next."""
    segment: str = ""
    """Of a pooled condition, the part of the rows that it is of, such as "country=DE"."""
    severity: float = 0.0
    """The worst so far, or of the pooled rows, at present."""
    strength: float = 0.0
    """Its mean severity since it began, if known, by which hosts are ranked."""
    urgent: bool = False
    cause: str = ""
    """Its incident's `cause`, if that is not its kind."""
    plural: str = ""
    """`text`, for several hosts."""

    topic: str = ""
    """Conditions of one topic may share an incident. By default, that is its kind."""
    span: float | None = None
    """Set if hosts that have it within this time of each other share an incident."""

    over: bool = False
    """Said once, if there is something to tell of how it ended. Leaving it out ends it too."""
    note: str | None = None
    """Why it is over, if that is no recovery."""
    until: float | None = None
    """When it is over, by the incidents' clock, unless it is said again."""

    began: str | None = None
    began_row: int | None = None
    ended: str | None = None
    ended_row: int | None = None
    calm_rows_left: int = 0
    columns: list[ColumnShare] = []
    correlations: list[MovedCorrelation] = []
    nodes: list[NodeShare] = []
    """Of a pooled condition, the hosts that stand out."""
    evidence: Evidence | None = None
    shares_rows: bool = False
    event: Json | None = None
    """What webhooks are sent in place of the incident's own event."""

    @property
    def key(self) -> Key:
        whole = self.kind, self.watch, self.node, self.column, self.episode
        return (*whole, self.segment) if self.segment else whole

    def replace(self, **changes: object) -> "Condition":
        return msgspec.structs.replace(self, **changes)
