"""Which tile comes next (after Quartulli, Lozano and Olaizola, "Beyond the Lambda architecture").

Nothing is ever sorted. Each level is a quadtree that knows the largest weight still waiting in
each block, and a heap opens only the blocks that could hold the next tile. So a pan costs a walk
from the roots down to the view, whatever the size of the scene.
"""

from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from heapq import heappop, heappush

import numpy as np

from eigenwatch.maps.scene.pyramid import Box, Bytes, Pyramid, Tile, largest_of_four, padded_to_even

Turns = tuple[tuple[tuple[int, int], ...], ...]
"""`turns[orientation][corner]` is that corner's place on the curve, and its own orientation."""
_CORNERS = ((0, 0, 0), (1, 1, 0), (2, 0, 1), (3, 1, 1))

_Block = tuple[float, int, int, int, int, int, int]
"""The least rank and curve index within it; then level, height, x, y and the curve's orientation.
A block of height h is 2**h tiles wide."""


@cache
def turns(dimensions: int) -> Turns:
    """The Hilbert curve in any dimension, as a table to walk one halving of space at a time.

    Bit i of a corner is its side along axis i. The whole curve has orientation 0.
    """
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


class Order(StrEnum):
    VIEW = "view"
    """Rings about the view, divided by weight, and the Hilbert curve within a ring."""
    HILBERT = "hilbert"
    """The paper's: distance along the curve from the middle of the view, divided by weight."""
    ROWS = "rows"


class _Quadtree:
    """`layers[h]` holds the largest waiting weight of each block of height h, in padded rows."""

    def __init__(self, weights: Bytes, height: int) -> None:
        self.layers: list[tuple[bytearray, int]] = []
        for _ in range(height + 1):
            even = padded_to_even(weights)
            self.layers.append((bytearray(even.tobytes()), even.shape[1]))
            weights = largest_of_four(even)

    def set(self, x: int, y: int, weight: int) -> None:
        for cells, stride in self.layers:
            if cells[y * stride + x] == weight:
                return
            cells[y * stride + x] = weight
            at = (y & ~1) * stride + (x & ~1)
            weight = max(cells[at], cells[at + 1], cells[at + stride], cells[at + stride + 1])
            x, y = x >> 1, y >> 1


class TileOrder:
    """The waiting tiles. `weights` has a byte for each tile, and 0 leaves that tile out.

    >>> order = TileOrder(Pyramid(64, 16, tile_size=16), np.ones(4, np.uint8), Order.VIEW)
    >>> order.look_at(0, Box(48, 0, 64, 16))
    >>> [order.take() for _ in range(5)]
    [3, 2, 1, 0, None]
    """

    def __init__(self, pyramid: Pyramid, weights: Bytes, order: Order) -> None:
        self.waiting = int(np.count_nonzero(weights))
        self.blocks_ranked = 0
        """A measure of the work done, which does not depend on the machine."""
        self._pyramid = pyramid
        self._weights = weights
        self._bits = pyramid.doublings
        self._dimensions = 3 if pyramid.levels > 1 else 2
        self._turns = turns(self._dimensions)
        self._trees = [
            _Quadtree(pyramid.plane(weights, level), self._bits - level)
            for level in range(pyramid.levels)
        ]
        ranks = {Order.VIEW: self._ring, Order.HILBERT: self._along_curve, Order.ROWS: self._row}
        self._rank = ranks[order]
        self._heap: list[_Block] = []
        x, y = pyramid.width // 2, pyramid.height // 2
        self.look_at(0, Box(x, y, x + 1, y + 1))

    def look_at(self, level: int, view: Box) -> None:
        """Re-order all that waits. The view is in full-resolution pixels."""
        pyramid = self._pyramid
        self._level = level = min(level, pyramid.levels - 1)
        left, right = (min(max(x, 0), pyramid.width - 1) for x in (view.left, view.right - 1))
        top, bottom = (min(max(y, 0), pyramid.height - 1) for y in (view.top, view.bottom - 1))
        sides = [pyramid.tile_size << n for n in range(pyramid.levels)]
        self._seen = [(left // s, top // s, right // s, bottom // s) for s in sides]
        middle = (left + right) // 2 // sides[level], (top + bottom) // 2 // sides[level]
        self._focus = self._index(Tile(level, *middle))
        self._heap = []
        for each, tree in enumerate(self._trees):
            if weight := tree.layers[-1][0][0]:
                self._push(each, self._bits - each, 0, 0, weight, 0, 0)

    def next_is_in_view(self) -> bool:
        if not self._surface():
            return False
        _, _, level, _, x, y, _ = self._heap[0]
        return not self._ring(level, 0, x, y, 1, 0)

    def take(self) -> int | None:
        """The number of the most urgent tile, which then no longer waits."""
        if not self._surface():
            return None
        _, _, level, _, x, y, _ = heappop(self._heap)
        self._trees[level].set(x, y, 0)
        self.waiting -= 1
        return self._pyramid.starts[level] + y * self._pyramid.grids[level][0] + x

    def put_back(self, number: int) -> None:
        """Undo a `take`."""
        level, x, y = tile = self._pyramid.tile(number)
        weight, index = int(self._weights[number]), self._index(tile)
        self._trees[level].set(x, y, weight)
        self.waiting += 1
        heappush(self._heap, (self._rank(level, 0, x, y, weight, index), index, level, 0, x, y, 0))

    def _surface(self) -> bool:
        """Open blocks until a waiting tile tops the heap, if there is one."""
        heap = self._heap
        while heap:
            _, index, level, height, x, y, orientation = heap[0]
            cells, stride = self._trees[level].layers[max(height - 1, 0)]
            if not height and cells[y * stride + x]:
                return True
            heappop(heap)
            if height:
                shift = self._dimensions * (height - 1 + level)
                for corner, right, down in _CORNERS:
                    inner_x, inner_y = 2 * x + right, 2 * y + down
                    if weight := cells[inner_y * stride + inner_x]:
                        place, turned = self._turns[orientation][corner]
                        first = index | place << shift
                        self._push(level, height - 1, inner_x, inner_y, weight, first, turned)
        return False

    def _push(
        self, level: int, height: int, x: int, y: int, weight: int, index: int, orientation: int
    ) -> None:
        if level and not height:
            # Every block so far was a cube that reaches above the level; now the level counts.
            index |= hilbert_index((0, 0, level), level, orientation)
        self.blocks_ranked += 1
        rank = self._rank(level, height, x, y, weight, index)
        heappush(self._heap, (rank, index, level, height, x, y, orientation))

    def _index(self, tile: Tile) -> int:
        point = (tile.x << tile.level, tile.y << tile.level, tile.level)
        return hilbert_index(point[: self._dimensions], self._bits)

    def _ring(self, level: int, height: int, x: int, y: int, weight: int, index: int) -> float:
        left, top, right, bottom = self._seen[level]
        x, y, reach = x << height, y << height, (1 << height) - 1
        away = max(left - x - reach, x - right, top - y - reach, y - bottom, 0)
        return (away + abs(level - self._level)) / weight

    def _along_curve(
        self, level: int, height: int, x: int, y: int, weight: int, index: int
    ) -> float:
        reach = (1 << self._dimensions * (height + level)) - 1 if height else 0
        return max(index - self._focus, self._focus - index - reach, 0) / weight

    def _row(self, level: int, height: int, x: int, y: int, weight: int, index: int) -> float:
        return self._pyramid.number(Tile(level, x << height, y << height))
