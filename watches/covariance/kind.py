"""A covariance watch as people meet it: in words, charts and metrics, and its baseline's file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.models.moments import Moments
from eigenwatch.models.transforms import Transformer
from eigenwatch.protocol.events import Event, Json
from eigenwatch.protocol.incidents import cause_lines
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.phrases import counted
from eigenwatch.tables import TIME, TableFormat, read_tables
from eigenwatch.watches.base import Family, Kind, Plot, Told, largest
from eigenwatch.watches.covariance.comparison import correlation
from eigenwatch.watches.covariance.events import (
    Alert,
    BaselinePinned,
    Drifted,
    ModelBuilt,
    Recovered,
)
from eigenwatch.watches.covariance.noise import blocks_of, pooled
from eigenwatch.watches.covariance.options import CovarianceOptions
from eigenwatch.watches.covariance.watch import CovarianceWatch

_EIGENVALUES = 6
_LEADING_AXES = 3
_LOADINGS = 10
_COLUMNS = 12
_METRIC_EIGENVALUES = 8
_ROWS_PER_COLUMN = 4


class Covariance(Kind):
    options = CovarianceOptions
    listed = Alert, Drifted, Recovered
    routine = ModelBuilt, Alert
    panel = Path(__file__).parent / "static" / "panel.js"

    def words(self, event: Event) -> Iterator[str]:
        match event:
            case ModelBuilt(cause="membership"):
                yield f"Model rebuilt from {event.rows:,} rows because the nodes changed"
            case ModelBuilt(cause="seed"):
                size = f"{event.rows:,} rows of {counted(len(event.columns), 'column')}"
                yield f"First model: {size}, tolerance {event.tolerance:g}"
            case Alert():
                yield (
                    f"Model rebuilt (routine): the fleet had moved {event.divergence:.3g} from it, "
                    f"tolerance {event.tolerance:g}"
                )
                yield from cause_lines(event.columns, event.correlations, event.nodes)
            case BaselinePinned():
                yield (
                    f"Baseline of {event.watch} pinned from a {event.source} of {event.rows:,} "
                    f"rows: drifted above {event.level:.2f}, "
                    f"recovered below {event.clearing_level:.2f}"
                )
            case Drifted() | Recovered():
                what = "Drifted from" if isinstance(event, Drifted) else "Recovered to"
                yield f"{what} the baseline: severity {event.severity:.2f}, level {event.level:.2f}"

    def plot(self, event: Event) -> Plot | None:
        if isinstance(event, ModelBuilt):
            latest = {"columns": event.columns, "model": _model_table(event)}
            return Plot(latest, {"models": _model_point(event)}, question=["model", event.columns])
        if isinstance(event, Alert):
            point = {"divergence": event.divergence}
            return Plot({}, {"alerts": point}, {"alert_count": 1}, listed_in="alerts")
        return None

    def metrics(self, told: Told) -> Iterator[Family]:
        meaning = "Times the model was rebuilt. This is routine: do not page on it."
        yield "alerts_total", meaning, "watch", told.counts(Alert).items()
        eigenvalues, means, spreads = [], [], []
        for watch, model in told.answers(ModelBuilt).items():
            for rank, value in enumerate(model.eigenvalues[:_METRIC_EIGENVALUES], start=1):
                eigenvalues.append((watch, rank, value))
            own = model.columns, model.mean, np.sqrt(model.moments.variances)
            for column, mean, spread in zip(*own, strict=True):
                means.append((watch, column, mean))
                spreads.append((watch, column, spread))
        yield "eigenvalue", "The model's largest eigenvalues.", "watch component", eigenvalues
        yield "column_mean", "The model's mean.", "watch column", means
        yield "column_spread", "The model's standard deviation.", "watch column", spreads

    def read_baseline(self, path: str, watch: Watch, form: TableFormat) -> list[Moments] | None:
        if not isinstance(watch, CovarianceWatch):
            return None
        if not any(transform.rate for transform in watch.transforms):
            form = replace(form, time=(), time_format=None)  # only rates need times
        elif watch.span_s and not form.time:
            raise InputError(f"{path}: to take rates per second from it, name its --time column")
        transformer = Transformer(watch.transforms, watch.labels)

        def complete_rows() -> Iterator[Matrix]:
            for table in read_tables(path, watch.fields, form):
                if len(rows := watch.rows(table)):
                    rows = transformer.cleaned(rows, table.get(TIME))
                    yield rows[~np.isnan(rows).any(axis=1)]

        blocks = blocks_of(complete_rows(), len(watch.fields))
        count, least = round(pooled(blocks).count), _ROWS_PER_COLUMN * (len(watch.fields) + 1)
        if count < least:
            raise InputError(f"{path}: a baseline needs {least} complete rows or more, not {count}")
        return blocks


def _model_point(model: ModelBuilt) -> Json:
    """The leading axes, and the last, which is the normal of a plane."""
    values, vectors = model.eigenvalues.tolist(), model.eigenvectors
    total, last = sum(values), len(values) - 1
    axes = sorted({*range(min(_LEADING_AXES, last)), last})
    return {
        "values": [float(f"{value:.5g}") for value in values[:_EIGENVALUES]],
        "axes": [
            {
                "rank": axis + 1,
                "share": round(values[axis] / total, 4) if total else 0,
                "loadings": largest(vectors[axis].tolist(), _LOADINGS),
            }
            for axis in axes
        ],
    }


def _model_table(model: ModelBuilt) -> Json:
    """The columns that are most tied to others, in their own order."""
    correlations = correlation(model.covariance)
    tied = np.sort(np.argsort(-(correlations**2).sum(axis=0), kind="stable")[:_COLUMNS])
    return {
        "rows": model.rows,
        "tolerance": model.tolerance,
        "columns": [model.columns[at] for at in tied],
        "mean": model.mean[tied].tolist(),
        "spread": np.sqrt(model.moments.variances[tied]).tolist(),
        "correlation": correlations[np.ix_(tied, tied)].round(2).tolist(),
    }
