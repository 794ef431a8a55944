"""A scene cut into tiles, in its own pixel grid, at every zoom level."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenwatch.system.errors import InputError

MAX_TILES = 4_000_000
TILE_SIZES = range(16, 1025)

Bytes = NDArray[np.uint8]


class Tile(NamedTuple):
    level: int
    x: int
    y: int


class Box(NamedTuple):
    """A rectangle of pixels. `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def at(self, level: int) -> "Box":
        """In the pixels of a coarser level. Rounded up, so that no pixel is left out."""
        return Box(*(-(-edge >> level) for edge in self))

    def slices_in(self, outer: "Box") -> tuple[slice, slice]:
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def pieces(self, side: int) -> Iterator["Box"]:
        """Squares that cover the box, row by row."""
        for top in range(self.top, self.bottom, side):
            for left in range(self.left, self.right, side):
                yield Box(left, top, left + side, top + side).within(self)


@dataclass(frozen=True)
class Pyramid:
    """Level 0 is full resolution, and each level halves it. Tiles are numbered level by level.

    >>> pyramid = Pyramid.whole(1000, 600, tile_size=256)
    >>> pyramid.grids, pyramid.number(Tile(1, 1, 0)), pyramid.box(Tile(0, 3, 2))
    (((4, 3), (2, 2), (1, 1)), 13, Box(left=768, top=512, right=1000, bottom=600))
    """

    width: int
    height: int
    tile_size: int
    levels: int = 1

    def __post_init__(self) -> None:
        if self.tile_size not in TILE_SIZES:
            sizes = f"{TILE_SIZES[0]} to {TILE_SIZES[-1]}"
            raise InputError(f"the tile size must be {sizes} pixels, not {self.tile_size}")
        if min(self.width, self.height) < 1 or not 1 <= self.levels <= self.doublings + 1:
            raise InputError("a pyramid needs pixels, and no level above a single tile")
        if self.count > MAX_TILES:
            raise InputError(
                f"that makes {self.count:,} tiles, and the limit is {MAX_TILES:,}: "
                "raise --tile-size"
            )

    @classmethod
    def whole(cls, width: int, height: int, tile_size: int) -> "Pyramid":
        """With every level, up to the one that fits a single tile."""
        return cls(width, height, tile_size, cls(width, height, tile_size).doublings + 1)

    @property
    def doublings(self) -> int:
        """How often a tile must double to cover the scene."""
        return ((max(self.width, self.height) - 1) // self.tile_size).bit_length()

    @cached_property
    def grids(self) -> tuple[tuple[int, int], ...]:
        """The columns and rows of tiles at each level."""
        tiles = Box(0, 0, -(-self.width // self.tile_size), -(-self.height // self.tile_size))
        return tuple(tiles.at(level)[2:] for level in range(self.levels))

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The number of each level's first tile, and then the count."""
        return (0, *accumulate(columns * rows for columns, rows in self.grids))

    @property
    def count(self) -> int:
        return self.starts[-1]

    def holds(self, tile: Tile) -> bool:
        if not 0 <= tile.level < self.levels:
            return False
        columns, rows = self.grids[tile.level]
        return 0 <= tile.x < columns and 0 <= tile.y < rows

    def number(self, tile: Tile) -> int:
        return self.starts[tile.level] + tile.y * self.grids[tile.level][0] + tile.x

    def tile(self, number: int) -> Tile:
        level = bisect_right(self.starts, number) - 1
        y, x = divmod(number - self.starts[level], self.grids[level][0])
        return Tile(level, x, y)

    def extent(self, level: int = 0) -> Box:
        return Box(0, 0, self.width, self.height).at(level)

    def box(self, tile: Tile) -> Box:
        """In the pixels of the tile's own level."""
        left, top = tile.x * self.tile_size, tile.y * self.tile_size
        whole = Box(left, top, left + self.tile_size, top + self.tile_size)
        return whole.within(self.extent(tile.level))

    def plane(self, by_number: Bytes, level: int) -> Bytes:
        """One level's part of an array that has a value for every tile, as rows."""
        part = by_number[self.starts[level] : self.starts[level + 1]]
        return part.reshape(self.grids[level][::-1])


def padded_to_even(plane: Bytes) -> Bytes:
    return np.pad(plane, [(0, length % 2) for length in plane.shape])


def largest_of_four(plane: Bytes) -> Bytes:
    """The plane at half the size, keeping the largest value of each two by two."""
    even = padded_to_even(plane)
    rows = np.maximum(even[::2], even[1::2])
    return np.maximum(rows[:, ::2], rows[:, 1::2])
