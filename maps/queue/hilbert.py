"""The Hilbert curve in any dimension, as a table to walk one halving of space at a time."""

from collections.abc import Sequence
from functools import cache

Turns = tuple[tuple[tuple[int, int], ...], ...]
"""`turns[orientation][corner]` is that corner's place on the curve, and its own orientation."""


@cache
def turns(dimensions: int) -> Turns:
    """Bit i of a corner is its side along axis i. The whole curve has orientation 0."""
    corners = range(1 << dimensions)
    place_of_gray = {_gray(place): place for place in corners}

    def rotated(bits: int, left: int) -> int:
        left %= dimensions
        return (bits << left | bits >> (dimensions - left)) & corners[-1]

    def turn(entry: int, axis: int, corner: int) -> tuple[int, int]:
        # The curve visits the corners in Gray code order, once mirrored to enter at corner 0
        # and rotated to leave along the last axis.
        place = place_of_gray[rotated(corner ^ entry, -axis - 1)]
        inner_entry = _gray((place - 1) & ~1) if place else 0
        inner_axis = _trailing_ones((place - 1) | 1) if place else 0
        entry ^= rotated(inner_entry, axis + 1)
        return place, entry * dimensions + (axis + inner_axis + 1) % dimensions

    return tuple(
        tuple(turn(entry, axis, corner) for corner in corners)
        for entry in corners
        for axis in range(dimensions)
    )


def hilbert_index(point: Sequence[int], bits: int, orientation: int = 0) -> int:
    """How far along the curve a point lies, in a cube of side `2 ** bits`.

    >>> [hilbert_index(point, bits=1) for point in [(0, 0), (0, 1), (1, 1), (1, 0)]]
    [0, 1, 2, 3]
    """
    table, index = turns(len(point)), 0
    for bit in reversed(range(bits)):
        corner = sum((value >> bit & 1) << axis for axis, value in enumerate(point))
        place, orientation = table[orientation][corner]
        index = index << len(point) | place
    return index


def _gray(number: int) -> int:
    return number ^ number >> 1


def _trailing_ones(number: int) -> int:
    return (number ^ (number + 1)).bit_length() - 1
