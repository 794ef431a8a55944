"""The options that say what to watch: those of each kind of watch, and `[[watch]]` tables."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from eigenwatch.cli.options.drift import DriftOptions
from eigenwatch.cli.options.functions import FunctionOptions
from eigenwatch.cli.options.groups import updated, watch_tables
from eigenwatch.cli.options.presets import PresetOptions
from eigenwatch.cli.options.thresholds import ThresholdOptions
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat

_SUBJECTS = ("columns", "preset", "term", "ratio", "histogram", "function", "drift")
"""Each of these asks for a watch. A `[[watch]]` table inherits every other option."""


@dataclass(frozen=True, kw_only=True)
class WatchOptions(DriftOptions, ThresholdOptions, PresetOptions):
    watch: list[Any] | None = watch_tables()

    def watches(
        self, required: bool = True, table_format: TableFormat = TableFormat()
    ) -> tuple[Watch, ...]:
        """Those that the flags ask for, and then those of the `[[watch]]` tables."""
        self.functions().load()
        watches = (
            self._own_watches(table_format)
            if self._has_subject or (required and not self.watch)
            else []
        )
        for number, table in enumerate(self.watch or (), 1):
            try:
                watches += self._watches_of(table, table_format)
            except InputError as error:
                raise InputError(f"watch {table.get('name', number)!r}: {error}") from None
        for name, times in Counter(watch.name for watch in watches).items():
            if times > 1:
                raise InputError(f"{times} watches are named {name!r}: give each its own `name`")
        if self.threshold is not None and all(watch.kind != "threshold" for watch in watches):
            raise InputError("--threshold needs --term, --ratio, --histogram or --function")
        if (self.id or self.drift_types) and all(watch.kind != "drift" for watch in watches):
            raise InputError("--id and --drift-types need --drift")
        return tuple(watches)

    def functions(self) -> FunctionOptions:
        """What a node must load to run these watches."""
        named = None if self.function is None else [self.function]
        return FunctionOptions(function=named, watch=self.watch)

    @property
    def _has_subject(self) -> bool:
        return any(getattr(self, subject) is not None for subject in _SUBJECTS)

    def _watches_of(self, table: dict[str, Any], table_format: TableFormat) -> list[Watch]:
        if "watch" in table:
            raise InputError("there is no option 'watch'")
        blank: dict[str, Any] = dict.fromkeys(_SUBJECTS)
        options = updated(replace(self, **blank), {k: v for k, v in table.items() if k != "name"})
        watches = options._own_watches(table_format)
        if "name" not in table:
            return watches
        names = [f"{table['name']}/{w.name}" if watches[1:] else table["name"] for w in watches]
        return [w.replace(name=str(name)) for w, name in zip(watches, names, strict=True)]

    def _own_watches(self, table_format: TableFormat) -> list[Watch]:
        if not self._has_subject:
            raise InputError(
                "say what to watch: --columns A,B,C, --drift A,B,C, "
                "or --term, --ratio, --histogram or --function"
            )
        watches = []
        if (self.columns is not None or self.preset) and self.function is None:
            watches.append(self.with_preset().covariance_watch())
        elif self.transforms():
            raise InputError("--rate, --clip and --log1p apply to the --columns of a covariance")
        if self.names_a_function:
            watches += self.threshold_watches()
        if self.drift is not None:
            watches.append(self.drift_watch(table_format))
        return watches
