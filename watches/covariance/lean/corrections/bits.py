"""Integers of any size in few bits: Rice codes, whose long tails turn into Elias gamma codes.

>>> writer = BitWriter()
>>> writer.rows(np.array([[0, -1, 2, 10**12]]))
>>> BitReader(writer.packed()).rows(1, 4).astype(int).tolist()
[[0, -1, 2, 1000000000000]]
"""

from functools import lru_cache
from itertools import repeat

import numpy as np

from eigenwatch.models.arrays import Matrix

_UNARY = 6
_MOST_BITS = 64
_TAIL = 9
_ZEROS = {count: "0" * count + "1" for count in range(_TAIL + 1)}


def bits_of(rows: Matrix) -> list[float]:
    """About what `BitWriter.rows` would write for each, with its step."""
    logs = np.add.reduce(np.log2(np.abs(rows) + 0.5), axis=1).tolist()
    return [log + 2.5 * rows.shape[1] + 8 for log in logs]


@lru_cache(maxsize=1_024)
def _code(value: int, shift: int) -> str:
    """The quotient by 2**shift in unary or, if it is large, by its length; then the remainder."""
    quotient, low = value >> shift, bin(value & ~(-1 << shift) | 1 << shift)[3:]
    rest = bin(max(quotient - _UNARY, 0) + 1)[2:]
    return "0" * (min(quotient, _UNARY) + len(rest) - 1) + rest + low


class BitWriter:
    def __init__(self) -> None:
        self._codes: list[str] = []

    def natural(self, value: int, shift: int = 0) -> None:
        """Shortest for values below 2**shift."""
        self._codes.append(_code(value, shift))

    def integer(self, value: int, shift: int = 0) -> None:
        """0, -1, 1, -2 and so on are folded into 0, 1, 2, 3."""
        self.natural(2 * abs(value) - (value < 0), shift)

    def rows(self, rows: Matrix) -> None:
        """Each has its own shift. Quotients and remainders go apart, to be read all at once."""
        plus_one = np.abs(2 * rows + 0.5) + 0.5
        logs, folded = np.add.reduce(np.log2(plus_one), axis=1), plus_one.astype(int) - 1
        listed = [int(log / rows.shape[1]) for log in logs.tolist()]
        shifts = np.array(listed)[:, None]
        quotients = (folded >> shifts).ravel().tolist()
        tails = [quotient - _TAIL for quotient in quotients if quotient >= _TAIL]
        self._codes += map(_ZEROS.get, quotients, repeat(_ZEROS[_TAIL]))
        self._codes += [_code(number, 0) for number in (*tails, *listed)]
        if any(listed):
            places = np.arange(max(listed))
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

    def rows(self, count: int, length: int) -> Matrix:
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
        return (folded >> 1 ^ -(folded & 1)).astype(float)

    def _take(self, count: int) -> str:
        start, self._at = self._at, self._at + count
        if self._at > len(self._bits):
            raise ValueError("the bits end too soon")
        return self._bits[start : self._at]
