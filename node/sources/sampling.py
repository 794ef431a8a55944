"""Sources that take their own samples, one row at each beat."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from eigenwatch.models.arrays import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.source import Request, Source

_INTERVALS_S = 0.02, 86_400.0
"""The kernel counts processor time in hundredths of a second."""


def check_interval(interval_s: float) -> None:
    shortest_s, longest_s = _INTERVALS_S
    if not shortest_s <= interval_s <= longest_s:
        raise InputError(f"the interval must be {shortest_s:g} to {longest_s:,.0f} seconds")


class SampledSource(Source):
    def __init__(self, interval_s: float) -> None:
        check_interval(interval_s)
        self.interval_s = interval_s
        self.metrics: Sequence[str] = ()
        """The coordinator's `--metric`."""

    @abstractmethod
    def check(self, field: str) -> None:
        """Raises InputError for a field that this source could never give."""

    @abstractmethod
    def sample(self, fields: Sequence[str], now_s: float) -> dict[str, float] | None:
        """The values that it has, or None if it could take no sample."""

    def tables(self, request: Request) -> Iterator[Table]:
        # The first rates start from this sample.
        self.sample(self._usable(request := self.wanted or request), now_s := time.monotonic())
        while True:
            # Counted from the last sample, so a host that was suspended does not catch up.
            time.sleep(max(now_s + self.interval_s - time.monotonic(), 0))
            request, self.trouble = self.wanted or request, ""
            row = self.sample(self._usable(request), now_s := time.monotonic())
            # A missed sample is no row, not even one of gaps; but a rate per row must span it.
            self.repeated, row = row is None, row or {}
            numbers = (*request.fields, *request.raw_fields)
            table = {field: np.array([row.get(field, math.nan)]) for field in numbers}
            yield table | {field: np.array([None]) for field in request.text_fields}

    def _usable(self, request: Request) -> list[str]:
        usable, self.metrics = [], request.metrics
        for field in (*request.fields, *request.raw_fields, *request.text_fields):
            try:
                if field in request.text_fields:
                    raise InputError(f"this source gives only numbers, but {field!r} must be text")
                self.check(field)
                usable.append(field)
            except InputError as error:
                if self.wanted is None:
                    raise
                self.trouble = str(error)
        return usable
