"""Sources that take their own samples, one row at each beat."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from eigenwatch.models.table import Table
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
        self._interval_s = interval_s

    @abstractmethod
    def check(self, field: str) -> None:
        """Raises InputError for a field that this source could never give."""

    @abstractmethod
    def sample(self, fields: Sequence[str], now_s: float) -> tuple[dict[str, float], str]:
        """The values that it has, and why it lacks the others."""

    def tables(self, request: Request) -> Iterator[Table]:
        self.want(request)
        return self._rows(request)

    def _rows(self, request: Request) -> Iterator[Table]:
        fields, refusal = self._usable(request)
        if refusal:
            raise InputError(refusal)
        self.sample(fields, now_s := time.monotonic())  # the first rates start from this one
        while True:
            # Counted from the last sample, so a host that was suspended does not catch up.
            time.sleep(max(now_s + self._interval_s - time.monotonic(), 0))
            if self.wanted is not request:  # a watch that was added must not stop the others
                fields, refusal = self._usable(request := self.wanted or request)
            row, trouble = self.sample(fields, now_s := time.monotonic())
            self.trouble = trouble or refusal
            numbers = {field: np.array([row.get(field, math.nan)]) for field in _numeric(request)}
            yield numbers | {field: np.array([None]) for field in request.text_fields}

    def _usable(self, request: Request) -> tuple[list[str], str]:
        """The fields that it can give, and why it cannot give another."""
        usable, refusal = [], ""
        for field in request.text_fields:
            refusal = f"this source gives only numbers, but {field!r} must be text"
        for field in _numeric(request):
            try:
                self.check(field)
                usable.append(field)
            except InputError as error:
                refusal = str(error)
        return usable, refusal


def _numeric(request: Request) -> list[str]:
    """A field that may hold anything gets numbers."""
    return list(dict.fromkeys((*request.fields, *request.raw_fields)))
