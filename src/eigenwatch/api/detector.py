"""The hosts' detector as an estimator, with scikit-learn's conventions and no need of it."""

import contextlib
import copy
import math
import re
from array import array
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eigenwatch.api.rows import Habits, Wanted, as_table
from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector, stack_fields
from eigenwatch.protocol.limits import MAX_COLUMNS
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat
from eigenwatch.watches.host.constants import WARM_UP
from eigenwatch.watches.host.row_scores import RowScores

_UNDATED_S = 300.0
"""Rows without times are taken to be this far apart."""
_NUMBERS = Real, Decimal


class Detector:
    """Scores each row against the rows before it, as a host does its own. A score of 1 pages.

    Rows are what `Node.push` takes, oldest first. A pandas index dates them, or the column `time`.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 2))
    >>> Detector().fit(rows).predict([[0, 0], [0, 30]]).tolist()
    [1, -1]
    """

    _wanted: Wanted
    _scores: RowScores
    _time: str | None

    def __init__(self, sensitivity: float = 1.0, time: str | None = None) -> None:
        self.sensitivity, self.time = sensitivity, time

    def update(self, rows: Any, time: str | None = None) -> Vector:
        """Score each row, and then learn it. NaN until it can score."""
        scores: Vector = np.fmax.reduce(self._see(rows, time)[:, 0], axis=1)
        return scores

    def fit(self, rows: Any, y: None = None, time: str | None = None) -> Self:
        """Learn afresh."""
        fresh = type(self)(**self.get_params()).partial_fit(rows, time=time)
        vars(self).pop("feature_names_in_", None)
        vars(self).update(vars(fresh))
        return self

    def partial_fit(self, rows: Any, y: None = None, time: str | None = None) -> Self:
        self._see(rows, time)
        return self

    def predict(self, rows: Any, time: str | None = None) -> NDArray[np.int64]:
        """-1 for an anomaly and 1 otherwise, if these rows came next. It learns nothing."""
        return np.where(self.decision_function(rows, time) <= 0, -1, 1)

    def fit_predict(self, rows: Any, y: None = None, time: str | None = None) -> NDArray[np.int64]:
        """Learn afresh, and judge each row by those before it. The first, unscored, count as 1."""
        scores = type(self)(**self.get_params()).update(rows, time)
        self.fit(rows, time=time)._require_scoring()
        return np.where(scores >= 1, -1, 1)

    def score_samples(self, rows: Any, time: str | None = None) -> Vector:
        """The scores, negated, since in scikit-learn lower is stranger. It learns nothing."""
        self._require_scoring()
        return -copy.deepcopy(self).update(rows, time)

    def decision_function(self, rows: Any, time: str | None = None) -> Vector:
        return 1 + self.score_samples(rows, time)

    def explain(self, rows: Any, time: str | None = None) -> Any:
        """Each column's score, in the kind of frame that was given. It learns nothing."""
        return self._framed(rows, time, 0)[0]

    def band(self, rows: Any, time: str | None = None) -> tuple[Any, Any]:
        """Likewise the lowest and the highest that was expected of the mean of two rows."""
        low, high = self._framed(rows, time, 1, 2)
        return low, high

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"sensitivity": self.sensitivity, "time": self.time}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise InputError(f"a Detector takes sensitivity and time, not {name!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        return f"Detector(sensitivity={self.sensitivity!r}, time={self.time!r})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("outlier_detector", TargetTags(False), input_tags=InputTags(allow_nan=True))

    def _require_scoring(self) -> None:
        if not (hasattr(self, "n_features_in_") and self._scores.scoring):
            raise InputError(f"too few rows to tell: first fit it to {WARM_UP} or more")

    def _framed(self, rows: Any, time: str | None, *which: int) -> list[Any]:
        twin = copy.deepcopy(self)
        figures = twin._see(rows, time, with_band=any(which))
        return [_like(rows, twin._wanted.numbers, figures[:, at]) for at in which]

    def _see(self, rows: Any, time: str | None, with_band: bool = False) -> Matrix:
        """If the rows are refused, nothing has changed."""
        if not (isinstance(self.sensitivity, Real) and 0 < float(self.sensitivity) < math.inf):
            raise InputError(f"the sensitivity must be above 0, not {self.sensitivity!r}")
        rows, begun = rows.to_frame() if _is_series(rows) else rows, hasattr(self, "n_features_in_")
        time = time or self.time or (self._time if begun else None)
        names = () if begun else _numeric_names(rows, time)
        wanted = self._wanted if begun else _wanted(names, rows)
        values = _values(rows, wanted)
        values = np.ascontiguousarray(np.where(abs(values) <= LARGEST_VALUE, values, np.nan))
        times_s = _times_s(rows, time)
        if not begun:
            self._wanted, self._time, self._dated = wanted, time, times_s is not None
            self._scores, self.n_features_in_ = RowScores(values.shape[1]), values.shape[1]
            if names:
                self.feature_names_in_ = np.array(names, object)
        if not len(values):
            return np.empty((0, 3, values.shape[1]))
        if times_s is None and self._dated:
            raise InputError("its first rows were dated, so these need times too")
        if times_s is None or not self._dated:
            times_s = (self._scores.rows + np.arange(len(values))) * _UNDATED_S
        return self._scores.see(values, times_s, self.sensitivity, with_band)


def _is_series(rows: Any) -> bool:
    """Whether it is one column through time. Any other pandas Series is one row."""
    if not (hasattr(rows, "iloc") and rows.ndim == 1):
        return False
    kind = rows.index.dtype.kind
    dated = kind in "Mm" or hasattr(rows.index, "to_timestamp")
    return bool(dated or (kind == "i" and isinstance(rows.name, str | None)))


def _records(rows: Any) -> list[Any] | None:
    """The rows, if they are dicts or their like."""
    if isinstance(rows, Mapping):
        return [rows]
    if getattr(rows, "ndim", 1) != 1:
        return None
    each = rows if isinstance(rows, list | tuple) and not hasattr(rows, "_asdict") else [rows]
    each = [row._asdict() if hasattr(row, "_asdict") else row for row in each]
    return (
        each if each and all(isinstance(r, Mapping) or hasattr(r, "iloc") for r in each) else None
    )


def _numeric_names(rows: Any, time: str | None) -> tuple[str, ...] | None:
    """None if the rows have no names."""
    if records := _records(rows):
        numeric = {
            k: True for r in records for k, v in r.items() if v is None or isinstance(v, _NUMBERS)
        }
    elif hasattr(rows, "iloc"):
        numeric = {name: _holds_numbers(column) for name, column in rows.items()}
    elif hasattr(rows, "__arrow_c_stream__"):
        import pyarrow as pa

        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
        numeric = {f.name: any(test(f.type) for test in kinds) for f in pa.table(rows).schema}
    elif isinstance(rows, np.ndarray) and rows.dtype.names:
        numeric = {name: rows.dtype[name].kind in "fiub" for name in rows.dtype.names}
    else:
        return None
    return tuple(str(name) for name, holds in numeric.items() if holds and name != time)


def _holds_numbers(column: Any) -> bool:
    """pandas keeps a database's decimals as objects, and often numbers with gaps too."""
    if column.dtype.kind != "O" or column.dtype.name == "category":
        return column.dtype.kind in "fiub"
    present = column.dropna()
    return len(present) > 0 and all(isinstance(cell, _NUMBERS) for cell in present)


def _wanted(names: tuple[str, ...] | None, rows: Any) -> Wanted:
    if names is None:
        shape = np.shape(np.array(rows, object) if isinstance(rows, list | tuple) else rows)
        names = tuple(f"x{at}" for at in range(shape[-1] if shape else 0))
    if not 1 <= len(names) <= MAX_COLUMNS:
        hint = "a 1-D array is one row, so give a series as values.reshape(-1, 1)"
        if isinstance(rows, Mapping):
            hint = "a dict is one row, so give columns as a frame"
        elif hasattr(rows, "columns"):
            hint = "check the frame's columns and their types"
        raise InputError(
            f"a Detector takes 1 to {MAX_COLUMNS} columns of numbers, not {len(names):,}; {hint}"
        )
    return Wanted(names, habits=Habits(names))


def _values(rows: Any, wanted: Wanted) -> Matrix:
    if type(rows) is dict:  # several times quicker than matching its names, if they are exact
        with contextlib.suppress(KeyError, TypeError, OverflowError):
            return np.frombuffer(array("d", map(rows.__getitem__, wanted.numbers)))[None]
    return stack_fields(as_table(rows, wanted), wanted.numbers)


def _times_s(rows: Any, time: str | None) -> Vector | None:
    index = rows.index if hasattr(rows, "iloc") and rows.ndim == 2 else None
    if time is not None:
        try:
            cells = [row[time] for row in each] if (each := _records(rows)) else rows[time]
        except Exception:  # each kind of frame has an error of its own
            raise InputError(f"no column named {time!r} dates the rows") from None
    elif index is not None and index.dtype.kind in "Mm":
        cells = index.to_numpy(f"{index.dtype.kind}8[us]").view("M8[us]")
    elif index is not None and hasattr(index, "to_timestamp"):
        cells = index.to_timestamp().to_numpy("M8[us]")
    elif hasattr(rows, "iloc") and isinstance(rows.name if rows.ndim == 1 else None, datetime):
        cells = [rows.name]
    else:
        return None
    times_s = _seconds(cells, time or "index")
    if np.isnan(times_s).any():
        raise InputError(f"row {np.isnan(times_s).argmax() + 1:,} has no time")
    if len(times_s) > 2 and 2 * (np.diff(times_s) < 0).sum() > len(times_s):
        raise InputError("the rows run newest first: sort them oldest first")
    return times_s


def _seconds(cells: Any, name: str) -> Vector:
    """As a file's times are read, but for the commonest kinds, which need no reading."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        seconds: Vector = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return seconds
    if isinstance(cells, list) and all(isinstance(c, datetime) and c == c for c in cells):
        return np.array([(c if c.tzinfo else c.replace(tzinfo=UTC)).timestamp() for c in cells])
    import pyarrow as pa

    from eigenwatch.tables.cells.arrays import single, unencoded
    from eigenwatch.tables.cells.times import Times
    from eigenwatch.tables.faults import Faults

    try:
        given = cells if isinstance(cells, pa.ChunkedArray | pa.Array) else pa.array(cells)
        times = Times(TableFormat(time=(name,)), faults := Faults())
        seconds = times.convert([unencoded(single(given))])
        faults.end_batch(len(seconds))
    except (InputError, pa.ArrowException) as error:
        cause = re.split("[:;] (pass )?--", str(error))[0]
        raise InputError(f"{cause}: give the times as datetimes") from None
    return seconds


def _like(rows: Any, names: tuple[str, ...], values: Matrix) -> Any:
    if _is_series(rows):
        return type(rows)(values[:, 0], rows.index, name=rows.name)
    if hasattr(rows, "iloc") and rows.ndim == 2:
        own = {str(name): name for name in rows.columns}
        return type(rows)(values, rows.index, [own.get(name, name) for name in names])
    if _records(rows):
        each = [dict(zip(names, row, strict=True)) for row in values.tolist()]
        return each if type(rows) in (list, tuple) else each[0]
    if hasattr(rows, "__arrow_c_stream__"):
        return getattr(type(rows), "from_pydict", type(rows))(
            dict(zip(names, values.T, strict=True))
        )
    return values
