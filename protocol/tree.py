"""The messages that build the tree and keep it. All of them count as overhead."""

from collections.abc import Hashable

from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.watch import ColumnTransform, Watch
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError, Record, record, unknown_to
from eigenwatch.protocol.wire.revisions import FIRST_REVISION, revision_in
from eigenwatch.system.errors import InputError


def _check_dial_address(address: str | None) -> None:
    if address is not None:
        plain, keyed, key = address.partition("#")
        split_address(plain)
        if keyed and len(bytes.fromhex(key)) != 32:
            raise ValueError("a malformed key")


class Upward(Message):
    """Every node relays it towards the coordinator."""


class NodeNews(Upward):
    """It is believed only from the branch of the tree that holds the node."""

    name: str


@record("join")
class Join(Message):
    """Node to coordinator, repeated until answered. Every loss of a place is a new `attempt`."""

    name: str
    incarnation: int
    attempt: int
    address: str
    avoid: str | None = None
    """The parent that it last lost."""

    def __post_init__(self) -> None:
        limits.check_name(self.name, "node")
        split_address(self.address)

    @property
    def revision(self) -> int:
        """The latest revision of the wire that the node can speak."""
        return revision_in(self.incarnation)


@record("leave")
class Leave(Message):
    """Node to coordinator, once, beside a `Lost`: the tree may be leaving too."""

    name: str
    incarnation: int


@record("settings")
class Settings(Record):
    """What every node is told about the fleet."""

    watches: tuple[Watch, ...]
    timeout_s: float
    warmup_s: float
    paced: bool = False
    """Whether this is a replay."""

    def __post_init__(self) -> None:
        if len(self.watches) > limits.MAX_WATCHES:
            raise InputError(f"a fleet runs at most {limits.MAX_WATCHES} watches")
        if len({watch.name for watch in self.watches}) < len(self.watches):
            raise InputError("two watches have the same name")
        if not 0.1 <= self.timeout_s <= limits.MAX_WAIT_S:
            raise InputError(f"the node timeout must be 0.1 to {limits.MAX_WAIT_S:,} seconds")
        if not 0 <= self.warmup_s <= limits.MAX_WAIT_S:
            raise InputError(f"the warm-up must be 0 to {limits.MAX_WAIT_S:,} seconds")

    @property
    def tick_s(self) -> float:
        return self.timeout_s / limits.TICKS_PER_TIMEOUT

    def name_of(self, number: int) -> str:
        """A watch is known by its name. Messages shorten that to its number in these settings."""
        if number >= len(self.watches):
            raise ProtocolError("a message about no watch")
        return self.watches[number].name

    def unknown_to(self, revision: int) -> list[str]:
        """What a node of this revision could not do."""
        idle = ["a fleet with no watch"] * (revision == FIRST_REVISION and not self.watches)
        return [*dict.fromkeys(unknown_to(revision, self)), *idle]


@record("place")
class Place(Message):
    """Coordinator to node: dial this parent on this channel. No parent means the coordinator."""

    attempt: int
    session: int
    channel_id: int
    parent: str | None
    address: str | None
    settings: Settings
    revision: int = FIRST_REVISION
    """The latest that every process from here to the coordinator can speak."""

    def __post_init__(self) -> None:
        _check_dial_address(self.address)


@record("refusal")
class Refusal(Message):
    reason: str


@record("adopt")
class Adopt(Message):
    """Down `path` to a parent: expect this child. Channel id 0 means let it go."""

    path: tuple[str, ...]
    name: str
    channel_id: int
    key: str | None = None
    revision: int = FIRST_REVISION


@record("envelope")
class Envelope(Message):
    """Down `path` to one node, which takes `message` as its parent's."""

    path: tuple[str, ...]
    message: Message


@record("introduce")
class Introduction(Message):
    """Down `path` to one end of a side link: dial `address`, or without one, expect `key`."""

    path: tuple[str, ...]
    name: str
    channel_id: int
    key: str | None
    address: str | None

    def __post_init__(self) -> None:
        _check_dial_address(self.address)


@record("expecting")
class Expecting(Upward):
    """Up to the coordinator: the holder of this channel id may dial now."""

    name: str
    channel_id: int


@record("severed")
class Severed(Upward):
    """Up to the coordinator: a side link has failed."""

    channel_id: int


@record("evict")
class Evict(Message):
    """Straight from the coordinator: give up this place, for its parent is no longer trusted."""

    channel_id: int


@record("lost")
class Lost(NodeNews):
    """Up to the coordinator: a child fell silent, or the node itself is leaving."""

    name: str
    channel_id: int
    leaving: bool = False


@record("roll")
class RollCall(Message):
    """Down to every node: send your status."""

    number: int


@record("count")
class Count(Record):
    name: str
    value: int


@record("intake")
class IntakeStatus(Record):
    """How one watch's rows are arriving at one node."""

    ready: bool
    rows: int
    skipped: int
    missing: tuple[Count, ...]
    stalled: int
    """How many rows in a row were skipped, once that is enough to worry about; else 0."""
    empty: tuple[str, ...]
    """The columns that have been empty all that time."""
    clipped: int = 0
    suggestions: tuple[ColumnTransform, ...] = ()
    """The transforms that its warm-up rows call for."""
    idle: bool = False
    """Whether every row has aged out of a window by time."""
    crowded: bool = False
    """Whether a window by time has had to let rows go early."""


@record("trouble")
class PartFailure(Record):
    """What is wrong with one part of a node."""

    part: str
    text: str


@record("status")
class Status(NodeNews):
    """Up to the coordinator: on taking a place, on a change of health, and at a roll call."""

    name: str
    channel_id: int
    roll: int
    intakes: tuple[IntakeStatus, ...]
    counts: tuple[Count, ...]
    troubles: tuple[PartFailure, ...] = ()

    @property
    def slot(self) -> Hashable:
        return self.tag, self.name
