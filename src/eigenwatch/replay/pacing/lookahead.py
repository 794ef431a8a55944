"""A replay knows its rows in advance, and detectors judge a table far faster than single rows."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.transforms import Transformer
from eigenwatch.protocol.monitor.watch import Host, Watch
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.self_check import SelfCheck


class EarlyCheck(SelfCheck):
    """It is shown rows before the node reads them, and tells each finding when its row is read."""

    def __init__(self, watch: Watch, host: Host) -> None:
        super().__init__(watch, host)
        self._transformer = Transformer(watch.transforms, watch.labels)
        self._read = 0
        self._found: list[tuple[str, News]] = []
        self._untold: deque[tuple[str, News]] = deque()

    @property
    def silent_rows(self) -> float:
        """How many more of the rows shown may be read before it has something to tell."""
        rows = [self._untold[0][1].row] if self._untold else []
        rows += [row for row, _ in islice(self._moves.expected, 1)]
        turns = (row for first, last in self._moves.unscored for row in (first.row - 1, last.row))
        rows += [row for row in turns if row > self._read]  # where scoring starts or stops
        return min(rows, default=math.inf) - self._read - 1

    @property
    def rows_read(self) -> int:
        return self._read

    def show(self, rows: Matrix, times_s: Vector | None) -> Matrix:
        """Returns the rows as the intake will have them: transformed, with NaN for each gap."""
        rows = self._transformer.cleaned(rows, times_s)
        super().see(rows, times_s, not np.isnan(rows).any())
        self._untold += sorted(self._found, key=lambda found: found[1].row)
        self._found = []
        return rows

    def see(self, rows: Matrix, times_s: Vector | None, complete: bool) -> None:
        self._read += len(rows)
        while self._untold and self._untold[0][1].row <= self._read:
            kind, news = self._untold.popleft()
            super()._tell(kind, [news])

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        self._found += [(kind, one) for one in news]
