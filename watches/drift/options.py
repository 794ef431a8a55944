"""The options that describe a drift watch, and the reading of its reference."""

import os
from dataclasses import replace
from typing import Any

from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option, split_names, split_pair
from eigenwatch.tables import TableFormat, column_names, read_tables
from eigenwatch.tables.names import matching
from eigenwatch.watches.base import CURRENT, WHAT, KindOptions
from eigenwatch.watches.drift.bins.feature import TYPES
from eigenwatch.watches.drift.bins.histograms import Split
from eigenwatch.watches.drift.bins.reference import Reference
from eigenwatch.watches.drift.escrow import DriftEscrow
from eigenwatch.watches.drift.maths.levels import LEAST_EFFECT
from eigenwatch.watches.drift.survey import Survey
from eigenwatch.watches.drift.watch import DriftWatch, check_names


class DriftOptions(KindOptions):
    heading, advanced = "With --drift", True
    subjects = ("drift",)
    needing_subject = "id", "drift_types", "drift_by"

    drift: str | None = option(
        "A,B,C", "Watch these features of a model against --baseline.", heading=WHAT
    )
    drift_by: str | None = option("COLUMN", "Judge each of its values by itself too.")
    drift_types: str | None = option("A=TYPE,B=TYPE", f"{', '.join(TYPES)}. Default: inferred.")
    drift_level: float = option("BITS", "The least distance worth telling.", LEAST_EFFECT)
    id: str | None = option("COLUMN", "Names the rows of the reference.")

    def watches(self, table_format: TableFormat) -> list[Watch]:
        if self.baseline is None:
            raise InputError(f"say what to compare the features with: --baseline FILE or {CURRENT}")
        self.strategy_among(dict.fromkeys(("escrow", "lean"), DriftEscrow()), "escrow", "drift")
        table_format = replace(table_format, time=(), time_format=None)  # it need not be dated
        types = self._types(self._names(self.baseline, table_format))
        window, span_s = self.window_size(len(types) + bool(self.drift_by))
        shared: dict[str, Any] = {"least": self.drift_level, "span_s": span_s}
        if self.baseline == CURRENT:
            split = Split(self.drift_by) if self.drift_by else None
            return [Survey((*types,), (*types.values(),), window, split=split, **shared)]
        reference, ids = Reference(types, self.drift_by), [self.id] if self.id else []
        raw_fields = [name for name in (*types, self.drift_by) if name and name not in ids]
        for table in read_tables(self.baseline, (), table_format, None, ids, raw_fields=raw_fields):
            reference.add(table, table[self.id] if self.id else None)
        try:
            features, split = reference.fit()
        except InputError as error:
            raise InputError(f"{self.baseline}: {error}") from None
        source = os.path.basename(self.baseline)
        return [DriftWatch(features, window, source=source, split=split, **shared)]

    def _names(self, baseline: str, table_format: TableFormat) -> list[str]:
        """A name with * stands for the reference's columns that match it."""
        names, columns = split_names(self.drift), list[str]()
        if self.drift_by in names:
            raise InputError(f"{self.drift_by!r} cannot both be a feature and name the segments")
        if patterns := [name for name in names if "*" in name]:
            if baseline == CURRENT:
                raise InputError(f"{patterns[0]!r} can match the columns of a --baseline file only")
            columns = column_names(baseline, table_format)
            columns = [name for name in columns if name not in (self.id, self.drift_by)]
        try:
            found = matching(names, columns, split_names(self.exclude))
        except InputError as error:
            raise InputError(f"{baseline}: {error}") from None
        check_names(found)
        return found

    def _types(self, names: list[str]) -> dict[str, str]:
        types, form = dict.fromkeys(names, ""), f"FEATURE=TYPE ({', '.join(TYPES)})"
        for entry in split_names(self.drift_types):
            name, kind = split_pair("--drift-types", form, entry, lambda t: TYPES[TYPES.index(t)])
            if name not in types:
                raise InputError(f"--drift-types names {name!r}, which --drift does not")
            types[name] = kind
        return types
