"""Integers of any size in few bits: Rice codes, whose long tails turn into Elias gamma codes.

>>> writer = BitWriter()
>>> writer.rows(np.array([[0, -1, 2, 10**12]]))
>>> BitReader(writer.packed()).rows(1, 4).tolist()
[[0, -1, 2, 1000000000000]]
"""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_UNARY = 6
_MOST_BITS = 64
_ZEROS = ["0" * count + "1" for count in range(10)]
_TAIL = len(_ZEROS) - 1


def bits_of(rows: Integers) -> NDArray[np.float64]:
    """About what `BitWriter.rows` would write for each."""
    bits: NDArray[np.float64] = np.log2(2 * np.abs(rows) + 1).sum(axis=1) + 1.5 * rows.shape[1]
    return bits


class BitWriter:
    def __init__(self) -> None:
        self._codes: list[str] = []

    def natural(self, value: int, shift: int = 0) -> None:
        """The quotient by 2**shift in unary or, if large, by its length; then the remainder."""
        quotient, low = value >> shift, bin(value & ~(-1 << shift) | 1 << shift)[3:]
        rest = bin(max(quotient - _UNARY, 0) + 1)[2:]
        self._codes.append("0" * (min(quotient, _UNARY) + len(rest) - 1) + rest + low)

    def integer(self, value: int, shift: int = 0) -> None:
        """0, -1, 1, -2 and so on are folded into 0, 1, 2, 3."""
        self.natural(2 * abs(value) - (value < 0), shift)

    def rows(self, rows: Integers) -> None:
        """Each has its own shift. Quotients and remainders go apart, to be read all at once."""
        folded = rows << 1 ^ rows >> 63
        shifts = (np.log2(folded + 1).sum(axis=1, keepdims=True) / rows.shape[1]).astype(int)
        quotients = (folded >> shifts).ravel()
        self._codes += map(_ZEROS.__getitem__, np.minimum(quotients, _TAIL).tolist())
        for number in (quotients[quotients >= _TAIL] - _TAIL).tolist():
            self.natural(number)
        for shift in (listed := shifts.ravel().tolist()):
            self.natural(shift)
        if len(places := np.arange(max(listed))):
            planes = (folded[:, None] >> places[:, None] & 1)[places < shifts]
            self._codes.append((planes + ord("0")).astype(np.uint8).tobytes().decode())

    def packed(self) -> bytes:
        bits = "".join(self._codes)
        size = -(-len(bits) // 8)
        return int(bits.ljust(8 * size, "0"), 2).to_bytes(size)


class BitReader:
    """It raises ValueError or OverflowError for bytes that no writer made."""

    def __init__(self, packed: bytes) -> None:
        self._bits = format(int.from_bytes(packed), f"0{8 * len(packed)}b")
        self._at = 0

    @property
    def ended(self) -> bool:
        return self._bits.find("1", self._at) < 0

    def natural(self, shift: int = 0, most: float = np.inf) -> int:
        one = self._bits.index("1", self._at, self._at + _MOST_BITS)
        zeros, self._at = one - self._at, one
        longer = max(zeros - _UNARY, 0)
        bits = self._take(1 + longer + shift)
        value = int(bits, 2) + (zeros - longer - 1 << shift)
        if value > most:
            raise ValueError("a number out of range")
        return value

    def integer(self, shift: int = 0) -> int:
        folded = self.natural(shift)
        return folded >> 1 ^ -(folded & 1)

    def rows(self, count: int, length: int) -> Integers:
        *zeros, self._bits = self._bits[self._at :].split("1", count * length)
        quotients, self._at = np.fromiter(map(len, zeros), np.int64, count * length), 0
        for at in (quotients >= _TAIL).nonzero()[0]:
            quotients[at] += self.natural()
        listed = [self.natural(most=_MOST_BITS) for _ in range(count)]
        folded = quotients.reshape(count, length)
        if len(places := np.arange(max(listed))):
            shifts, bits = np.array(listed)[:, None], self._take(sum(listed) * length).encode()
            planes = np.zeros((count, len(places), length), np.uint8)
            planes[places < shifts] = np.frombuffer(bits, np.uint8).reshape(-1, length) & 1
            folded = folded << shifts | (1 << places) @ planes
        return folded >> 1 ^ -(folded & 1)

    def _take(self, count: int) -> str:
        start, self._at = self._at, self._at + count
        if self._at > len(self._bits):
            raise ValueError("the bits end too soon")
        return self._bits[start : self._at]
