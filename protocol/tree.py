"""The messages that build the tree and keep it. All of them count as overhead."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from eigenwatch.models.transforms import Transform
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.watch import Readiness, Watch
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError, Record
from eigenwatch.system.errors import InputError

SENT = [kind + unit for kind in ("", "symptom_", "overhead_") for unit in ("messages", "bytes")]
COUNTED = *SENT, "dropped_messages", "bad_lines"
_MOST_TAGS = 32
_LABEL = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]{0,127}")
_OWN_LABELS = "alertname cause column group incident instance node priority segment severity watch"


def check_tag_name(name: str) -> None:
    if not _LABEL.fullmatch(name):
        raise InputError(f"a tag is named like a Prometheus label, as team is, not {name[:40]!r}")
    if name in _OWN_LABELS.split():
        raise InputError(f"a tag cannot be named {name!r}, since alerts have that label already")


class Tag(Record, tag="tag"):
    name: str
    value: str

    def __post_init__(self) -> None:
        check_tag_name(self.name)
        if not (0 < len(self.value) <= 1_024 and self.value.isprintable()):
            raise InputError(f"the tag {self.name} needs 1 to 1,024 printable characters")


class Profile(Record, tag="profile"):
    """What a node says of itself when it joins: its group, and the labels for its alerts."""

    group: str = ""
    tags: tuple[Tag, ...] = ()
    agentless: bool = False
    """Whether it runs beside the coordinator, on rows from a Prometheus server."""

    def __post_init__(self) -> None:
        if self.group:
            limits.check_name(self.group, "group")
        if len(self.tags) > _MOST_TAGS:
            raise InputError(f"a node has at most {_MOST_TAGS} tags")
        limits.check_distinct_names([tag.name for tag in self.tags], "tag")

    @property
    def labels(self) -> dict[str, str]:
        group = {"group": self.group} if self.group else {}
        return {tag.name: tag.value for tag in self.tags} | group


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


class HostNews(NodeNews):
    """For the reporters of one watch."""

    watch: str


class Join(Message, tag="join"):
    """Node to coordinator, repeated until answered. Every loss of a place is a new `attempt`."""

    name: str
    incarnation: int
    attempt: int
    address: str
    avoid: str | None = None
    """The parent that it last lost."""
    worker: bool = False
    """Whether it is named SERVICE/PID, and is one of that service's processes."""
    profile: Profile = Profile()

    def __post_init__(self) -> None:
        limits.check_name(self.name, "node")
        split_address(self.address)


class Leave(Message, tag="leave"):
    """Node to coordinator, once, beside a `Lost`: the tree may be leaving too."""

    name: str
    incarnation: int


class Settings(Record, tag="settings"):
    """What every node is told about the fleet."""

    watches: tuple[Watch, ...]
    timeout_s: float
    warmup_s: float
    paced: bool = False
    """Whether this is a replay."""
    metrics: tuple[str, ...] = ()
    """Columns for the nodes that scrape, each as NAME=EXPRESSION."""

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

    def covering(self, group: str) -> tuple[Watch, ...]:
        """The watches that a node of this group runs."""
        return tuple(watch for watch in self.watches if watch.covers(group))

    def name_of(self, number: int) -> str:
        """A watch is known by its name. Messages shorten that to its number in these settings."""
        if number >= len(self.watches):
            raise ProtocolError("a message about no watch")
        return self.watches[number].name


class Place(Message, tag="place"):
    """Coordinator to node: dial this parent on this channel. No parent means the coordinator."""

    attempt: int
    session: int
    channel_id: int
    parent: str | None
    address: str | None
    settings: Settings

    def __post_init__(self) -> None:
        _check_dial_address(self.address)


class Refusal(Message, tag="refusal"):
    reason: str


class Envelope(Message, tag="envelope"):
    """Down the rest of a `path` to one node, which gets `message` from its parent."""

    path: tuple[str, ...]
    message: Message

    @staticmethod
    def along(path: Sequence[str], message: Message) -> tuple[str, Message]:
        """The next node of a path, and what to tell it."""
        return path[0], Envelope(tuple(path[1:]), message) if path[1:] else message

    def __post_init__(self) -> None:
        if not self.path:
            raise ValueError("it is for nobody")


class Adopt(Message, tag="adopt"):
    """To a parent: expect this child, with this key. Channel id 0 means let it go."""

    name: str
    channel_id: int
    key: str | None = None


class Introduction(Adopt, tag="introduce"):
    """To one end of a side link: dial `address`, or without one, expect the other end."""

    address: str | None = None

    def __post_init__(self) -> None:
        _check_dial_address(self.address)


class Expecting(Upward, tag="expecting"):
    """Up to the coordinator: the holder of this channel id may dial now."""

    name: str
    channel_id: int


class Severed(Upward, tag="severed"):
    """Up to the coordinator: a side link has failed."""

    channel_id: int


class Evict(Message, tag="evict"):
    """Straight from the coordinator: give up this place, for its parent is no longer trusted."""

    channel_id: int


class Lost(NodeNews, tag="lost"):
    """Up to the coordinator: a child fell silent, or the node itself is leaving."""

    channel_id: int
    leaving: bool = False


class RollCall(Message, tag="roll"):
    """Down to every node: send your status."""

    number: int


class Count(Record, tag="count"):
    name: str
    value: int


class IntakeStatus(Record, tag="intake"):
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
    suggestions: tuple[Transform, ...] = ()
    """The transforms that its warm-up rows call for."""
    idle: bool = False
    """Whether every row has aged out of a window by time."""
    crowded: bool = False
    """Whether a window by time has had to let rows go early."""
    fault: str | None = None
    """Why the watch is blind at this host, as a predicate: "has had no rows for 2m"."""
    flowing: bool = False
    """Whether a complete row has come, or the input has ended well. Until then, as after a
    restart, the lack of a `fault` says nothing."""
    left_out: tuple[str, ...] = ()
    """The columns that this host has never had. That is no fault, but its window stays empty."""
    readiness: Readiness | None = None
    """Of the host's check, if the watch has one."""


class PartFailure(Record, tag="trouble"):
    """What is wrong with one part of a node."""

    part: str
    text: str


class Status(NodeNews, tag="status"):
    """Up to the coordinator: on taking a place, on a change of health, and at a roll call."""

    channel_id: int
    roll: int
    intakes: tuple[IntakeStatus, ...]
    """One for each watch that covers its group."""
    counts: tuple[int, ...]
    """In the order of `COUNTED`."""
    troubles: tuple[PartFailure, ...] = ()
    ended: bool = False
    """Whether its input has ended."""
    resuming: bool = False
    """Whether its windows are about to be filled from the past."""

    @property
    def tally(self) -> Counter[str]:
        return Counter(dict(zip(COUNTED, self.counts, strict=False)))

    @property
    def slot(self) -> Hashable:
        return self.tag, self.name
