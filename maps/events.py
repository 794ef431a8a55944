"""What `eigenwatch map` and its workers tell their user."""

from msgspec import Struct

from eigenwatch.protocol.events import Event


class StageProgress(Event, tag="stage", frozen=True):
    stage: str
    done: int
    total: int


class Serving(Event, tag="serving", frozen=True):
    url: str
    labels: str


class WorkerReady(Event, tag="ready", frozen=True):
    text: str


class TileMade(Event, tag="tile", frozen=True):
    level: int
    x: int
    y: int
    seconds: float


class TileFailed(Event, tag="failed", frozen=True):
    level: int
    x: int
    y: int
    cause: str


class ClassAccuracy(Struct, frozen=True):
    code: int
    name: str
    labelled_pixels: int
    recall: float | None
    precision: float | None


class PolygonAccuracy(Event, tag="accuracy", frozen=True):
    """On polygons held out, which are easier than the scene around them."""

    overall: float | None
    classes: list[ClassAccuracy]
    confusion: list[list[int]]


class ClassArea(Struct, frozen=True):
    code: int
    name: str
    pixels: int
    hectares: float | None


class ClassEstimate(Struct, frozen=True, kw_only=True):
    """Each margin is half of a 95% interval."""

    code: int
    name: str
    points: int
    """How many truly are of this class."""
    mapped_hectares: float | None
    hectares: float | None
    margin: float | None
    share: float
    share_margin: float
    recall: float | None
    recall_margin: float | None
    precision: float | None
    precision_margin: float | None
    rough: list[str]
    """Which of `share` (and so the area), `recall` and `precision` rest on too few points."""


class Assessment(Event, tag="assessment", frozen=True):
    """From a random sample of the whole map."""

    points: int
    overall: float
    margin: float
    rough: bool
    more_points: int
    """How many more would halve the margins."""
    classes: list[ClassEstimate]
    confusion: list[list[float]]
    """Shares of the map's area, with a row for each true class."""
    skipped: int = 0
    """Points whose class the analyst could not tell."""
    warnings: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class MapWritten(Event, tag="map", frozen=True):
    path: str
    classes: list[ClassArea]
    failed: int
    tiles: int | None = None
    resumed: int | None = None
    seconds: float | None = None
