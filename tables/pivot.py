"""A long table, of one metric's value to a row, as a wide one with a column for each metric."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenwatch.models.arrays import Table
from eigenwatch.system.errors import InputError
from eigenwatch.tables.cells.arrays import distinct
from eigenwatch.tables.cells.numbers import Numbers
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.format import TIME, TableFormat
from eigenwatch.tables.formats.selection import BATCH_ROWS, check_size, held
from eigenwatch.tables.names import as_label, find_fields, require_fields
from eigenwatch.tables.source import Request, count_rows, select_rows

_METRIC, _VALUE = "\tmetric", "\tvalue"
_MOST_NAMES_REMEMBERED = 4_096
_MOST_VALUES_WAITING = 100_000


class LongRows:
    """Values make one row if they share a time, the keys, and every text field such as a host."""

    def __init__(self, table_format: TableFormat, numbers: Numbers, faults: Faults) -> None:
        assert table_format.pivot
        self._pivot = table_format.pivot
        self._keys = [key for key in self._pivot.keys if key not in table_format.time]
        self._numbers = numbers
        self._faults = faults
        self._metrics: list[str] = []
        self._codes: dict[str, int] = {}
        """A number for each metric that was ever asked for."""
        self._names: dict[str, None] = {}
        self._waiting: list[Table] = []
        self._given_up_s = -np.inf
        """The time of the last row that was given without all its metrics."""

    def table(self, columns: dict[str, pa.Array], times: Table, request: Request) -> Table:
        """The rows of one batch that hold a wanted metric, still long."""
        self._metrics = list(dict.fromkeys((*request.fields, *request.raw_fields)))
        cells, name_of_row = distinct(columns[self._pivot.name])
        names = {name: at for at, name in enumerate(cells.to_pylist()) if name}
        # Names from earlier batches take part, so that `T` never stands in for `t`.
        known = list(self._names | names)
        self._names = dict.fromkeys(known[:_MOST_NAMES_REMEMBERED])
        found = {m: known[at] for m, at in find_fields(self._metrics, known).items()}
        self._names |= dict.fromkeys(found.values())
        rows = {m: np.flatnonzero(name_of_row == names[n]) for m, n in found.items() if n in names}
        converted = self._numbers.convert(
            {metric: columns[self._pivot.value].take(at) for metric, at in rows.items()},
            lambda row, metric, why: self._faults.bad_cell(int(rows[metric][row]), metric, why),
        )
        codes, values = np.full(len(name_of_row), -1), np.full(len(name_of_row), np.nan)
        for metric, at in rows.items():
            codes[at], values[at] = self._code(metric), converted[metric]
        undated = np.isnan(times[TIME]) if times else False
        for row in np.flatnonzero((codes >= 0) & undated).tolist():
            self._faults.bad_row(row, "it has no time, so it belongs to no row")
            codes[row] = -1
        keys = {key: _labels(columns[key]) for key in (*request.text_fields, *self._keys)}
        return select_rows({**keys, **times, _METRIC: codes, _VALUE: values}, codes >= 0)

    def all_at_once(self, tables: Iterable[Table]) -> Iterator[Table]:
        """In any order, such as all of one metric and then all of the next."""
        long = gathered(tables)
        if long and not self._faults.live:
            try:
                require_fields(self._metrics, list(self._names))
            except InputError as error:
                raise InputError(f"pivoted by {self._pivot.name!r}, {error}") from None
        if long and len(long[_VALUE]):
            yield from in_pieces(self._widened(long))

    def as_they_come(self, tables: Iterable[Table]) -> Iterator[Table]:
        """A row is given once it has every metric, or else once a later one has begun."""
        for table in filter(count_rows, tables):
            long = gathered([*self._waiting, table])
            row_of, first = _wide_rows(long)
            metrics = np.bincount(np.unique([row_of, long[_METRIC]], axis=1)[0])
            times = long[TIME][first] if TIME in long else first
            partial = metrics < len(self._metrics)
            # From the last value to come, not the latest: one wild date would end all waiting.
            waits = partial & (times >= times[row_of[-1]])
            waits &= waits[row_of].sum() <= _MOST_VALUES_WAITING
            self._waiting = [select_rows(long, waits[row_of])] if waits.any() else []
            if TIME in long and (partial & ~waits).any():
                self._give_up(times[partial & ~waits])
            if not waits.all():
                yield self._widened(select_rows(long, ~waits[row_of]))

    def _give_up(self, times_s: NDArray[Any]) -> None:
        if times_s[0] <= self._given_up_s:
            self._faults.refuse(
                "values came after their rows had been skipped as incomplete: "
                "a live long table must be in order of time, not of metric"
            )
        self._given_up_s = times_s[-1]

    def _code(self, metric: str) -> int:
        return self._codes.setdefault(metric, len(self._codes))

    def _widened(self, long: Table) -> Table:
        row_of, first = _wide_rows(long)
        check_size(8 * len(first) * len(self._metrics))
        codes = [self._code(metric) for metric in self._metrics]
        given = np.flatnonzero(~np.isnan(long[_VALUE]))
        places, values = (long[_METRIC][given], row_of[given]), long[_VALUE][given]
        wide = np.full((len(self._codes), len(first)), np.nan)
        wide[places] = values
        for at in np.flatnonzero(wide[places] != values).tolist():
            if not np.isnan(kept := wide[place := (places[0][at], places[1][at])]):
                both = f"{[*self._codes][place[0]]!r} is both {values[at]:g} and {kept:g}"
                self._faults.refuse(
                    f"{both} in one row: name the column that tells them apart with --pivot-by, "
                    "or with --by if it names hosts"
                )
                wide[place] = np.nan
        keys = {key: long[key][first] for key in long if key not in (_METRIC, _VALUE)}
        return keys | {
            metric: wide[code] for metric, code in zip(self._metrics, codes, strict=True)
        }


def gathered(tables: Iterable[Table]) -> Table:
    kept = held(tables, lambda table: sum(values.nbytes for values in table.values()))
    fields = [field for field in kept[-1] if all(field in t for t in kept)] if kept else []
    return {field: np.concatenate([table[field] for table in kept]) for field in fields}


def in_pieces(table: Table) -> Iterator[Table]:
    for start in range(0, count_rows(table), BATCH_ROWS):
        yield select_rows(table, slice(start, start + BATCH_ROWS))


def _labels(column: pa.Array) -> NDArray[Any]:
    cells, cell_of_row = distinct(column)
    return np.array([*map(as_label, cells.to_pylist())], object).take(cell_of_row)


def _wide_rows(long: Table) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The wide row of each long one, and the first long row of each wide one, in time order."""
    identity = np.zeros(len(long[_VALUE]), np.int64)
    for key in long.keys() - {_METRIC, _VALUE}:
        codes = pa.array(long[key]).dictionary_encode(null_encoding="encode").indices.to_numpy()
        identity = np.unique(identity * len(codes) + codes, return_inverse=True)[1]
    _, first = np.unique(identity, return_index=True)
    order = np.lexsort((first, long[TIME][first])) if TIME in long else np.argsort(first)
    return np.argsort(order)[identity], first[order]
