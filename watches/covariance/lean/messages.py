"""What lean's guards say to each other. Corrections are deltas, and rest on the ordered channel."""

from eigenwatch.protocol.wire.codec import WatchMessage
from eigenwatch.protocol.wire.records import Record
from eigenwatch.watches.covariance.lean.corrections.copies import Update


class Shares(Record, tag="shares"):
    """The grant: what each link's slack is made of."""

    leaf: float
    """The fraction of a leaf's own copy."""
    relay: float
    """The fraction of the copy of a node with children."""
    common: float
    """The fraction of the reference."""
    count: float
    """The fraction of the slack's weight by which a copy's count may be off."""

    def __post_init__(self) -> None:
        if not (
            0 < self.common < 1 and all(0 <= x < 1 for x in (self.leaf, self.relay, self.count))
        ):
            raise ValueError("a share lies between 0 and 1")


class CopyCorrection(WatchMessage, tag="copy correction"):
    """Up: to the copy of a subtree."""

    version: int
    """Of the reference that the corrections were rounded under."""
    update: Update
    movers: tuple[str, ...] = ()
    """From a relay: the nodes whose change this is."""
    shares: bytes = b""
    """And their shares of it, in 255ths."""

    def __post_init__(self) -> None:
        if len(self.movers) != len(self.shares):
            raise ValueError("its lists do not match")


class ReferenceCorrection(WatchMessage, tag="reference correction"):
    """Down: to the reference."""

    update: Update
