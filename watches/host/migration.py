"""What the detectors of the second release learned, which lay in other forms."""

from typing import Any

import msgspec
import numpy as np

from eigenwatch.models.checkpointed import Arrays, learned_by
from eigenwatch.watches.host.detector import Buckets, EpisodeState
from eigenwatch.watches.host.detectors.move import IllColumn, Move
from eigenwatch.watches.host.detectors.moves import Moves
from eigenwatch.watches.host.scoring.rhythm import LASTING

_BUCKETS = "moved.scorer.history.buckets"


def migrated(learned: Arrays, fresh: Arrays) -> Arrays:
    """`fresh` is what a new check has learned. It fills in whatever that release did not keep."""
    if _BUCKETS not in learned:
        return learned
    old, rest = (msgspec.msgpack.decode(one["rest"].tobytes()) for one in (learned, fresh))
    for path in ("", "bucketer.", "gaps.", "frozen.", "outbox."):
        rest[path] |= old[path]
    known_from = np.array(old["moved.scorer.history."]["known_from"])
    rest["gaps."]["count"] = np.where(known_from < np.inf, old["gaps."]["count"], 0).tolist()
    moves = {**learned_by(_moves(old, learned[_BUCKETS], known_from))}
    parts = msgspec.msgpack.decode(moves.pop("rest").tobytes())
    rest |= {f"moved.{path}": part for path, part in parts.items()}
    packed = np.frombuffer(msgspec.msgpack.encode(rest), np.uint8)
    return {**fresh, **{f"moved.{name}": array for name, array in moves.items()}, "rest": packed}


def _moves(old: dict[str, Any], ring: np.ndarray, known_from: np.ndarray) -> Moves:
    """Its two weeks of buckets are lived through again, and nothing that they show is told."""
    history, moves = old["moved.scorer.history."], Moves(len(known_from))
    ring = np.roll(ring, -history["count"], axis=0)
    numbers = np.arange(history["count"] - len(ring), history["count"])[:, None]
    means, scorer = np.where(numbers >= known_from, ring[:, :-2], np.nan), moves.scorer
    scorer.history.size = history["size"]
    list(moves.judge(Buckets(means, None, ring[:, -2], ring[:, -1], history["size"]), 1.0))
    moves.moves.open, moves.moves.past = [], {}
    opened = old["moved."]["open"]["moves"]
    for past in [*old["moved."]["precedents"]["moves"], *(move["precedent"] for move in opened)]:
        reach = np.abs([past["high"], past["low"]]).max(axis=(1, 2)) * past["columns"]
        moves.moves.past[past["found"][0]] = reach
        if past["dismissed"]:
            moves.dismiss(past["found"][0])
    for move in opened if scorer.scoring else ():
        trouble = msgspec.convert(move["trouble"], EpisodeState)
        ill = []
        for column, share, expected, seen, *_ in trouble.blamed:
            limits, usual = scorer.limits[:, :, column], scorer.rhythm.usual[:, LASTING, :, column]
            worst = trouble.severity * (share / trouble.blamed[0].share) ** 0.5
            ill.append(IllColumn(column, limits, usual, expected, seen, worst=worst, total=worst))
        reach, dismissed = moves.moves.past[trouble.found.row], move["precedent"]["dismissed"]
        moves.moves.open.append(Move(trouble, ill, reach, trouble.found, dismissed=dismissed))
    return moves
