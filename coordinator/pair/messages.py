"""What the two coordinators say to each other. Each repeats itself until it is answered."""

from collections.abc import Sequence

from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import Record

ASKING, STANDBY, ALONE, ACTIVE, LEAVING = "asking", "standby", "alone", "active", "leaving"
"""One that is alone is a standby that hears neither its peer nor any node, and pages for that."""
_PIECE_BYTES = 2 << 20


class Term(Record, tag="term"):
    """A stretch of the store's history that one coordinator wrote."""

    number: int
    session: int
    after: int
    """The id of the last event before it."""
    peer: str
    """As its writer was given it, which tells whose it is."""
    lower: bool
    """Whether its writer has the lower address."""


class Piece(Record, tag="piece"):
    number: int
    data: bytes
    last: bool


class Beat(Message, tag="beat"):
    """Its `session` changes with its role, so a beat that echoes ours is an answer to that role."""

    session: int
    number: int
    echo_session: int
    echo: int
    role: str
    peer: str
    terms: tuple[Term, ...]
    newest: int
    pieces_taken: int = 0
    piece: Piece | None = None


def common_history(ours: Sequence[Term], newest: int, beat: Beat) -> int:
    """The id up to which both stores hold the same events."""
    theirs = dict(_ends(beat.terms, beat.newest))
    shared = [min(end, theirs[term]) for term, end in _ends(ours, newest) if term in theirs]
    return shared[-1] if shared else 0


def _ends(terms: Sequence[Term], newest: int) -> list[tuple[Term, int]]:
    ends = [*(later.after for later in terms[1:]), newest]
    return [(term, min(end, newest)) for term, end in zip(terms, ends, strict=False)]


class Stream:
    """Parcels of any size in both directions, in order, and one piece at a time."""

    def __init__(self) -> None:
        self.pieces_taken = 0
        self._sent, self._unsent, self._arriving = 0, memoryview(b""), bytearray()

    @property
    def piece(self) -> Piece | None:
        data, more = self._unsent[:_PIECE_BYTES], self._unsent[_PIECE_BYTES:]
        return Piece(self._sent, bytes(data), not more) if data else None

    @property
    def busy(self) -> bool:
        return bool(self._unsent)

    def send(self, parcel: bytes) -> None:
        self._unsent = memoryview(parcel)

    def take(self, beat: Beat) -> tuple[bool, bytes | None]:
        """Whether the stream has moved on, and the parcel that this beat completes."""
        moved, piece = self.busy and beat.pieces_taken > self._sent, beat.piece
        if moved:
            self._sent, self._unsent = self._sent + 1, self._unsent[_PIECE_BYTES:]
        if piece is None or piece.number != self.pieces_taken:
            return moved, None
        self.pieces_taken += 1
        self._arriving += piece.data
        if not piece.last:
            return True, None
        parcel, self._arriving = bytes(self._arriving), bytearray()
        return True, parcel
