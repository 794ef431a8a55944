"""What the coordinator and its child say to each other, as lines of JSON on the child's pipes."""

import msgspec

from eigenwatch.protocol.events import Log, Notice, Warned
from eigenwatch.protocol.transport.keys import Key
from eigenwatch.protocol.tree import Profile
from eigenwatch.watches.host.relearning import Past


class Query(msgspec.Struct, frozen=True):
    """Which hosts to take from the server, and which of their columns."""

    options: bytes
    """The server's address and the like, which only the command line can read."""
    group_by: str | None
    copied_labels: tuple[str, ...]
    fields: tuple[str, ...]


class Orders(msgspec.Struct, frozen=True):
    query: Query
    coordinator: str
    key: Key | None
    timeout_s: float
    strict: bool
    """Whether to give up on a server that has never been read, and not page for it."""
    hosts: dict[str, Profile]
    """The members, which join at once, so that none is missed while the server is away."""
    pasts: dict[str, Past]


class ChildReport(msgspec.Struct, frozen=True, omit_defaults=True):
    """An empty one shows that the child is alive."""

    hosts: list[str] | None = None
    """All that have a node."""
    fault: str | None = None
    """Why no rows come. Empty once they do."""
    said: Log | Notice | Warned | None = None
