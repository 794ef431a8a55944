"""What each revision of the wire has added, so that nobody is sent what it cannot read.

A reader refuses a whole frame for one unknown tag or surplus field.
"""

FIRST_REVISION = 1
REVISION = 2

FIRST_FIELDS = {
    "adopt": 4, "basis": 3, "bookmark": 3, "checkpoint": 3, "cluster": 4, "collect": 6,
    "constraints": 5, "correction": 3, "count": 2, "covariance": 9, "drift": 3, "escrow": 0,
    "evict": 1, "expecting": 2, "forecast": 2, "function": 7, "gain": 9, "gossip": 3,
    "histogram": 9, "histories": 2, "history": 3, "intake": 10, "introduce": 5, "join": 5,
    "kept watch": 4, "leave": 2, "loan": 2, "lost": 3, "mover": 2, "offer": 3, "opening": 2,
    "pace": 4, "paced": 8, "peer": 2, "peers": 1, "place": 6, "poll": 2, "pool": 7, "ratio": 7,
    "recentre": 3, "refusal": 1, "report": 3, "roll": 1, "settings": 4, "severed": 1, "slack": 4,
    "snapshot": 4, "stakes": 2, "status": 5, "symptom": 5, "taken": 3, "tally": 4, "terms": 5,
    "threshold escrow": 0, "tile-busy": 1, "tile-delivery": 4, "tile-follow": 4, "tile-idle": 1,
    "tile-lease": 5, "tile-model": 7, "tile-outlook": 6, "tile-pull": 3, "tile-quit": 1,
    "tile-recipe": 8, "tile-result": 4, "tile-return": 4, "tile-scene": 9, "tile-source": 3,
    "tile-submit": 6, "tile-unknown": 3, "tile-view": 5, "tile-withdraw": 1, "transform": 5,
    "violation": 2,
}  # fmt: skip
"""The records of the first revision, and how many fields each had. All else is of the second."""

_MARK = 1 << 62
_RANDOM_BITS = 54


def with_revision(incarnation: int, revision: int) -> int:
    """A join has no room for a new field, and the first revision's incarnations end at 62 bits."""
    if revision == FIRST_REVISION:
        return incarnation
    return _MARK | revision << _RANDOM_BITS | incarnation % (1 << _RANDOM_BITS)


def revision_in(incarnation: int) -> int:
    marked = (incarnation - _MARK) >> _RANDOM_BITS
    return max(marked, FIRST_REVISION)
