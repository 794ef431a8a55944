"""What the demo's telescopes see, and when. Time is counted in each telescope's rows."""

import numpy as np

from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies

TELESCOPES = 6
WINDOW = 6_000
TURN_DEGREES = 30
ROWS_PER_S = 1_500
CALM_ROWS = 4 * WINDOW
"""Before the plane first turns, the warm-up included."""
SHORTEST_ROWS = CALM_ROWS + 3 * WINDOW
"""Enough for the turn to pass right through the window."""
_PERIOD_ROWS = 15 * WINDOW

HEADER = (",".join(COLUMNS) + "\n").encode()
CAPTION = (
    f"Demo on generated data: {TELESCOPES} telescopes measure galaxies that lie near a plane, "
    f"which now and then turns {TURN_DEGREES}° about its long axis."
)


def angle(row: int) -> int:
    """It turns, and after each period turns back.

    >>> [angle(row) for row in (0, CALM_ROWS, CALM_ROWS + _PERIOD_ROWS)]
    [0, 30, 0]
    """
    turned = row >= CALM_ROWS and (row - CALM_ROWS) // _PERIOD_ROWS % 2 == 0
    return TURN_DEGREES if turned else 0


def lines(random: np.random.Generator, row: int, count: int) -> bytes:
    rows = galaxies(random, count, angle(row))
    return ("%.4f,%.4f,%.4f\n" * count % tuple(rows.flat)).encode()
