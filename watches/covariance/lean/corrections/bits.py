"""Integers of any size in few bits: Rice codes, whose long tails turn into Elias gamma codes.

>>> writer = BitWriter()
>>> writer.signed(np.array([0, -1, 2, 10**12]))
>>> BitReader(writer.packed()).signed(4).astype(int).tolist()
[0, -1, 2, 1000000000000]
"""

from functools import lru_cache

import numpy as np

from eigenwatch.models.arrays import Vector

LARGEST = 2.0**51
"""With its sign folded in, an integer up to this is still exact as a float."""
_UNARY = 6
_MOST_BITS = 64


@lru_cache(maxsize=4_096)
def _code(value: int, shift: int) -> str:
    """The quotient by 2**shift in unary or, if it is large, by its length; then the remainder."""
    quotient, low = value >> shift, format(value & ~(-1 << shift) | 1 << shift, "b")[1:]
    if quotient < _UNARY:
        return "0" * quotient + "1" + low
    rest = format(quotient - _UNARY + 1, "b")
    return "0" * (_UNARY + len(rest) - 1) + rest + low


def signed_bits(values: Vector) -> float:
    """About what `BitWriter.signed` would write."""
    return float(np.log2(2 * np.abs(values) + 1).sum()) + 1.5 * len(values)


class BitWriter:
    def __init__(self) -> None:
        self._codes: list[str] = []

    def natural(self, value: int, shift: int = 0) -> None:
        """Shortest for values below 2**shift."""
        self._codes.append(_code(value, shift))

    def integer(self, value: int, shift: int = 0) -> None:
        """0, -1, 1, -2 and so on are folded into 0, 1, 2, 3."""
        self.natural(2 * abs(value) - (value < 0), shift)

    def signed(self, values: Vector) -> None:
        """The reader must know how many there are."""
        if len(values):
            folded = 2 * np.abs(values) - (values < 0)
            shift = int(np.log2(folded + 1).sum() / len(values))
            self.natural(shift, 1)
            self._codes += [_code(value, shift) for value in folded.astype(np.int64).tolist()]

    def packed(self) -> bytes:
        bits = "".join(self._codes)
        size = -(-len(bits) // 8)
        return int(bits.ljust(8 * size, "0") or "0", 2).to_bytes(size)


class BitReader:
    """It raises ValueError for bytes that no writer made."""

    def __init__(self, packed: bytes) -> None:
        self._bits = format(int.from_bytes(packed), f"0{8 * len(packed)}b")
        self._at = 0

    def natural(self, shift: int = 0) -> int:
        bits, start = self._bits, self._at
        one = bits.index("1", start, start + _MOST_BITS)
        quotient, end = one - start, one + 1
        if quotient >= _UNARY:
            end += quotient - _UNARY
            quotient = int(bits[one:end], 2) + _UNARY - 1
        self._at = end + shift
        if self._at > len(bits) or shift > _MOST_BITS:
            raise ValueError("the bits end too soon")
        return quotient << shift | int(bits[end : self._at], 2) if shift else quotient

    def integer(self, shift: int = 0) -> int:
        folded = self.natural(shift)
        return folded >> 1 ^ -(folded & 1)

    def signed(self, count: int) -> Vector:
        shift = self.natural(1) if count else 0
        folded = map(self.natural, [shift] * count)
        return np.array([value >> 1 ^ -(value & 1) for value in folded], np.float64)
