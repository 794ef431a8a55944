"""A replay knows its rows in advance, and detectors judge a table far faster than single rows."""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.transforms.columns import Transformer
from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.watches.host.detector import News
from eigenwatch.watches.host.self_check import SelfCheck


class Foresight(SelfCheck):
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
        return self._untold[0][1].row - self._read - 1 if self._untold else math.inf

    def foresee(self, rows: Matrix, times_s: Vector | None) -> Matrix:
        """Returns the rows as the intake will have them: transformed, with NaN for each gap."""
        rows = self._transformer.apply(rows, times_s)[0]
        present = np.abs(rows) <= LARGEST_VALUE
        rows[~present] = np.nan
        super().see(rows, times_s, bool(present.all()))
        self._untold += sorted(self._found, key=lambda found: found[1].row)
        self._found = []
        return rows

    def see(self, rows: Matrix, times_s: Vector | None, complete: bool) -> None:
        self._read += len(rows)
        while self.silent_rows < 0:
            kind, news = self._untold.popleft()
            super()._tell(kind, [news])

    def _tell(self, kind: str, news: Iterable[News]) -> None:
        self._found += [(kind, one) for one in news]
