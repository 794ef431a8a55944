"""The messages of the tile queue.

All travel as lone frames, which may be lost, repeated or late. So workers and owners keep saying
how they stand, which means the same however often it arrives. A job's edition rises with every new
model, and after any loss. Whatever names an older edition is discarded.
"""

import zlib

import numpy as np

from eigenwatch.maps.classifiers.change import ChangeModel
from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.classifiers.layers import SMOOTH_SIZES
from eigenwatch.maps.queue.order import Order
from eigenwatch.maps.scene.pyramid import Box, Bytes, Pyramid
from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.codec import Message
from eigenwatch.protocol.wire.records import ProtocolError, Record

TICK_S = 0.5
"""How often each side repeats itself."""
WORKER_TIMEOUT_S, JOB_TIMEOUT_S = 10, 60
MAX_UNRECEIVED_BYTES = 16 << 20
"""An owner that falls this far behind holds its own job back, and fills nobody's memory."""
LEASE_S = 0.01
"""Tiles quicker than this travel several to a lease, and none of them starts later than this."""
LEASE_BYTES = 1 << 20
MAX_LEASE_TILES = 128
MAX_JOBS = 64
MAX_WORKERS = 4_096
MAX_CAUSE_CHARACTERS = 400


class RasterBands(Record, tag="tile-source"):
    path: str
    bands: tuple[int, ...]
    alpha: int
    """The band whose 0 marks missing pixels, or 0 for none."""


class Scene(Record, tag="tile-scene"):
    """Bands from one or more rasters, on the grid of the raster `grid`. An earlier date's last."""

    grid: str
    width: int
    height: int
    sources: tuple[RasterBands, ...]
    stamp: str
    """Changes when any of the files does."""
    nodata: float | None = None
    mask: str | None = None
    mask_bits: int = 0
    """With 0, any value but 0 in the mask hides a pixel."""
    overviews: str | None = None
    """A folder of levels that were built for this scene."""
    before_mask: str | None = None
    before_mask_bits: int = 0
    draft: bool = False
    """Whether `overviews` are still being built, so that coarse levels must be read sparsely."""

    @property
    def masks(self) -> list[tuple[str, int]]:
        both = (self.mask, self.mask_bits), (self.before_mask, self.before_mask_bits)
        return [(path, bits) for path, bits in both if path is not None]


class MapModel(Record, tag="tile-model"):
    codes: tuple[int, ...]
    gaussian: Gaussian
    pixels: Vector
    """For a plug-in classifier, which each worker fits for itself: training pixels, by class."""
    counts: tuple[int, ...]


class TileRecipe(Record, tag="tile-recipe"):
    """All that a worker needs to make any tile of a job."""

    scene: Scene
    tile_size: int
    levels: int
    model: MapModel | None
    plugin: str | None = None
    """Only ever compared with the names that a worker was started with."""
    smooth: int = 1
    extras: bool = False
    timeout_s: float = 600.0
    change: ChangeModel | None = None
    """With this, `model` only names the kinds of change."""

    def __post_init__(self) -> None:
        self.pyramid()
        if self.smooth not in SMOOTH_SIZES:
            raise ValueError(f"cannot smooth over {self.smooth} pixels")

    def pyramid(self) -> Pyramid:
        return Pyramid(self.scene.width, self.scene.height, self.tile_size, self.levels)


class View(Record, tag="tile-view"):
    """What the analyst sees, in full-resolution pixels."""

    level: int
    left: int
    top: int
    right: int
    bottom: int

    @property
    def box(self) -> Box:
        return Box(self.left, self.top, self.right, self.bottom)


class Result(Record, tag="tile-result"):
    tile: int
    seconds: float
    layers: bytes
    failure: str | None = None


class Follow(Message, tag="tile-follow"):
    """From a job's owner: it is still there, looks here, and has all that was `sent` so far."""

    job: int
    edition: int
    received: int
    view: View | None


class Submit(Message, tag="tile-submit"):
    job: int
    edition: int
    recipe: TileRecipe
    order: str
    weights: bytes
    """A byte for each tile, deflated. 0 is a tile that is done already, or not wanted."""
    view: View | None

    def __post_init__(self) -> None:
        Order(self.order)

    def unpacked(self) -> Bytes:
        count = self.recipe.pyramid().count
        try:
            weights = zlib.decompressobj().decompress(self.weights, count + 1)
        except zlib.error as error:
            raise ProtocolError("damaged tile weights") from error
        if len(weights) != count:
            raise ProtocolError("tile weights that do not fit the scene")
        return np.frombuffer(weights, np.uint8)


class Withdraw(Message, tag="tile-withdraw"):
    job: int


class JobStatus(Message, tag="tile-status"):
    """To a job's owner: who is working on it."""

    job: int
    edition: int
    sent: int
    workers: int
    leased: tuple[int, ...]
    unfit: int
    """How many of the workers cannot do this job, for instance for `cause`."""
    cause: str | None


class Unknown(Message, tag="tile-unknown"):
    """To a job's owner: the queue does not hold this job."""

    job: int
    edition: int
    full: bool


class Delivery(Message, tag="tile-delivery"):
    """To a job's owner. `sent` is the size of the edition's earlier ones. A failure is final."""

    job: int
    edition: int
    sent: int
    results: tuple[Result, ...]

    @property
    def size(self) -> int:
        """Small ones count as larger, so that few are ever on their way."""
        return max(sum(len(result.layers) for result in self.results), MAX_UNRECEIVED_BYTES // 64)


class Return(Record, tag="tile-return"):
    """What came of a lease. Its tiles that have no result were not started."""

    job: int
    edition: int
    results: tuple[Result, ...]
    unfit: str | None = None
    """Why this worker can make no tile of this job."""


class Pull(Message, tag="tile-pull"):
    """From a worker: the end of its last lease, and a request for lease number `serial`."""

    worker: int
    serial: int
    last: Return | None


class Busy(Message, tag="tile-busy"):
    worker: int


class Quit(Message, tag="tile-quit"):
    worker: int


class Lease(Message, tag="tile-lease"):
    serial: int
    job: int
    edition: int
    tiles: tuple[int, ...]
    recipe: TileRecipe | None
    """Left out when the worker has just returned a lease of the same edition."""


class Idle(Message, tag="tile-idle"):
    """To a worker: its pull has arrived, and a lease will follow when there is one."""

    serial: int
