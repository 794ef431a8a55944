"""The options that say what counts as an incident."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from typer import Option

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix
from eigenwatch.models.moments import Moments
from eigenwatch.models.transforms.columns import Transformer
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup
from eigenwatch.tables import TIME, TableFormat, read_tables
from eigenwatch.watches.covariance.maths.reference import blocks_of, pooled

_CURRENT = "current"
_ROWS_PER_COLUMN = 4


@dataclass(frozen=True, kw_only=True)
class IncidentOptions(OptionGroup):
    incident_level: Annotated[
        float | None,
        Option(metavar="X", help="The log variance ratio that opens an incident. Default: 0.32."),
    ] = None
    incident_span: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Within how many seconds (300), or in a replay, rows (1% of a window).",
        ),
    ] = None
    baseline: Annotated[
        str | None,
        Option(metavar=f"FILE|{_CURRENT}", help="Say when the fleet drifts from this reference."),
    ] = None
    baseline_hold: Annotated[
        float | None,
        Option(metavar="X", help="How long a drift or a recovery must last. Default: the span."),
    ] = None

    def rules(self, watches: Sequence[Watch], table_format: TableFormat) -> IncidentRules:
        measured = [watch for watch in watches if watch.comparison]
        if self.baseline is not None and not any(watch.takes_baseline for watch in watches):
            raise InputError("--baseline applies to the --columns of a covariance, or to --drift")
        references = {}
        if self.baseline is not None and self.baseline != _CURRENT:
            references = {w.name: _read_reference(self.baseline, w, table_format) for w in measured}
        levels = self.incident_level, self.incident_span, self.baseline_hold
        return IncidentRules(*levels, references, pin_first_model=self.baseline == _CURRENT)


def _read_reference(path: str, watch: Watch, table_format: TableFormat) -> list[Moments]:
    if not any(transform.rate for transform in watch.transforms):
        table_format = replace(table_format, time=(), time_format=None)  # only rates need times
    elif watch.span_s and not table_format.time:
        raise InputError(f"{path}: to take rates per second from it, name its --time column")
    transformer = Transformer(watch.transforms, watch.labels)

    def complete_rows() -> Iterator[Matrix]:
        for table in read_tables(path, watch.fields, table_format):
            rows = watch.rows(table)
            if watch.transforms and len(rows):
                rows, _ = transformer.apply(rows, table.get(TIME))
            yield rows[(np.abs(rows) <= LARGEST_VALUE).all(axis=1)]

    blocks = blocks_of(complete_rows(), len(watch.fields))
    count, least = round(pooled(blocks).count), _ROWS_PER_COLUMN * (len(watch.fields) + 1)
    if count < least:
        raise InputError(f"{path}: a baseline needs {least} complete rows or more, not {count}")
    return blocks
