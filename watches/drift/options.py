"""The options that describe a drift watch, and the reading of its reference."""

import os
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option, split_names, split_pair
from eigenwatch.tables import TableFormat, column_names, read_tables
from eigenwatch.watches.base import CURRENT, WHAT, KindOptions
from eigenwatch.watches.drift.bins.feature import TYPES
from eigenwatch.watches.drift.bins.reference import Reference
from eigenwatch.watches.drift.escrow import DriftEscrow
from eigenwatch.watches.drift.features import check_names
from eigenwatch.watches.drift.maths.levels import LEAST_EFFECT
from eigenwatch.watches.drift.survey import Survey
from eigenwatch.watches.drift.watch import DriftWatch


@dataclass(frozen=True, kw_only=True)
class DriftOptions(KindOptions):
    heading, advanced = "With --drift", True
    subjects = ("drift",)
    needing_subject = "id", "drift_types"

    drift: str | None = option(
        "A,B,C", "Watch these features of a model against --baseline.", heading=WHAT
    )
    drift_types: str | None = option("A=TYPE,B=TYPE", f"{', '.join(TYPES)}. Default: inferred.")
    drift_level: float = option("BITS", "The least distance worth telling.", LEAST_EFFECT)
    id: str | None = option("COLUMN", "Names the rows of the reference.")

    def watches(self, table_format: TableFormat) -> list[Watch]:
        return [self._watch(table_format)]

    def _watch(self, table_format: TableFormat) -> Watch:
        if self.baseline is None:
            raise InputError(f"say what to compare the features with: --baseline FILE or {CURRENT}")
        strategies = dict.fromkeys(("escrow", "lean"), DriftEscrow())
        strategy = self.strategy_among(strategies, "escrow", "drift")
        table_format = replace(table_format, time=(), time_format=None)  # it need not be dated
        types = self._types(self._names(self.baseline, table_format))
        window, span_s = self.window_size(len(types))
        if self.baseline == CURRENT:
            kinds = tuple(kind or "" for kind in types.values())
            return Survey(
                tuple(types),
                kinds,
                window,
                least=self.drift_level,
                strategy=strategy,
                span_s=span_s,
            )

        reference, ids = Reference(types), [self.id] if self.id else []
        raw_fields = [name for name in types if name not in ids]
        for table in read_tables(self.baseline, (), table_format, None, ids, raw_fields=raw_fields):
            reference.add(table, table[self.id] if self.id else None)
        try:
            fitted, background = reference.fit(os.path.basename(self.baseline))
        except InputError as error:
            raise InputError(f"{self.baseline}: {error}") from None
        features = tuple(fitted)
        return DriftWatch(
            features,
            window,
            least=self.drift_level,
            strategy=strategy,
            span_s=span_s,
            background=background,
        )

    def _names(self, baseline: str, table_format: TableFormat) -> list[str]:
        """A name with * stands for the reference's columns that match it."""
        names = list(split_names(self.drift))
        if patterns := [name for name in names if "*" in name]:
            if baseline == CURRENT:
                raise InputError(f"{patterns[0]!r} can match the columns of a --baseline file only")
            columns = [name for name in column_names(baseline, table_format) if name != self.id]
            for pattern in patterns:
                matches = [column for column in columns if fnmatchcase(column, pattern)]
                if not matches:
                    raise InputError(f"{baseline}: no column matches {pattern!r}")
                at = names.index(pattern)
                names[at : at + 1] = [match for match in matches if match not in names]
        check_names(names)
        return names

    def _types(self, names: list[str]) -> dict[str, str | None]:
        types: dict[str, str | None] = dict.fromkeys(names)
        form = f"FEATURE=TYPE ({', '.join(TYPES)})"
        for entry in split_names(self.drift_types):
            name, kind = split_pair("--drift-types", form, entry, lambda t: TYPES[TYPES.index(t)])
            if name not in types:
                raise InputError(f"--drift-types names {name!r}, which --drift does not")
            types[name] = kind
        return types
