"""What a collection learns beyond the pooled counts. No row is in it."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.protocol.wire.records import ProtocolError, Record, expect
from eigenwatch.watches.drift.bins import codes
from eigenwatch.watches.drift.bins.histograms import STRETCHES, Histograms

_FEWEST_TO_NAME = 3
_MOST_SUSPECTS = 16
_UNBINNED_PER_FEATURE = 3


class Suspect(Record, tag="suspect"):
    """A node's own counts, and its greatest distance as a multiple of its own level."""

    name: str
    oddness: float
    counts: bytes


class UnbinnedValue(Record, tag="unbinned value"):
    """A frequent value of a category that has no bin for it, from a host that shares its rows."""

    feature: int
    code: float
    name: str
    rows: int


class Digest(Record, tag="drift digest"):
    nodes: int
    stretches: bytes
    """The counts of consecutive stretches of the windows' latest rows."""
    suspects: tuple[Suspect, ...] = ()
    unbinned: tuple[UnbinnedValue, ...] = ()

    def stretch_counts(self, histograms: Histograms) -> Matrix:
        return unpack_counts(self.stretches, STRETCHES * histograms.size).reshape(STRETCHES, -1)


def pack_counts(counts: Vector | Matrix) -> bytes:
    """In as few bytes each as hold the largest: first all the lowest, and then the next."""
    whole = counts.astype(np.min_scalar_type(int(counts.max())).newbyteorder("<"))
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # a search for repeats would find none
    return packer.compress(whole.reshape(-1, 1).view(np.uint8).T.tobytes()) + packer.flush()


def unpack_counts(packed: bytes, size: int) -> Vector:
    try:
        data = zlib.decompressobj().decompress(packed, 8 * size + 1)
        planes = np.frombuffer(data, np.uint8).reshape(max(len(data) // size, 1), size)
    except (zlib.error, ValueError) as error:
        raise ProtocolError("counts that do not fit the watch's bins") from error
    return np.asarray(256.0 ** np.arange(len(planes)) @ planes)


def unbinned_in(
    rows: Matrix, bins: NDArray[np.intp], histograms: Histograms
) -> tuple[UnbinnedValue, ...]:
    found = []
    for at, feature in enumerate(histograms.columns):
        if feature.others and not feature.gaps_only:
            others = rows[np.isin(bins[:, at] - histograms.parts[at].start, feature.others), at]
            commonest = Counter(others.tolist()).most_common(_UNBINNED_PER_FEATURE)
            found += [(at, code, count) for code, count in commonest if count >= _FEWEST_TO_NAME]
    names = {code: codes.spell(code) for _, code, _ in found if not codes.is_text(code)}
    names |= codes.recent_names({code for _, code, _ in found} - names.keys()) if found else {}
    return tuple(UnbinnedValue(at, c, names[c], count) for at, c, count in found if names.get(c))


def merge(digests: Sequence[Record], histograms: Histograms) -> Digest:
    parts = [expect(Digest, digest) for digest in digests]
    if len(parts) == 1:
        return parts[0]
    stretches = np.sum([part.stretch_counts(histograms) for part in parts], axis=0)
    suspects = sorted((s for part in parts for s in part.suspects), key=lambda s: -s.oddness)
    rows: Counter[tuple[int, float, str]] = Counter()
    for value in (value for part in parts for value in part.unbinned):
        rows[value.feature, value.code, value.name] += value.rows
    unbinned, named = [], Counter[int]()
    for (feature, code, name), count in rows.most_common():
        named[feature] += 1
        if named[feature] <= _UNBINNED_PER_FEATURE:
            unbinned.append(UnbinnedValue(feature, code, name, count))
    nodes = sum(part.nodes for part in parts)
    return Digest(nodes, pack_counts(stretches), tuple(suspects[:_MOST_SUSPECTS]), tuple(unbinned))
