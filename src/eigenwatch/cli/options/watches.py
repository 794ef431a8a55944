"""The options that say what to watch, by flags or `[[watch]]` tables, and what is an incident."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from eigenwatch.cli.options.common import WATCH_TABLES, FunctionOptions
from eigenwatch.cli.parsing import declared, filled, from_table, typed
from eigenwatch.models.moments import Moments
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, flag_of, option
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.names import as_label
from eigenwatch.watches.base import CURRENT, KindOptions, any_of
from eigenwatch.watches.kinds import kinds

_GROUPS = tuple(kind.options for kind in kinds())
_SUBJECTS = [subject for group in _GROUPS for subject in group.subjects]
_EveryKind: Any = type("EveryKind", _GROUPS[::-1], {})  # a dataclass lists its last base first
_OPTIONS = list(declared(_EveryKind))

_MOST_CALLS = 1_000_000


class WatchOptions(_EveryKind):  # type: ignore[misc]
    watch: list[dict[str, Any]] | None = WATCH_TABLES

    def watches(self) -> tuple[Watch, ...]:
        return self.with_baselines()[0]

    def with_baselines(
        self, required: bool = True, table_format: TableFormat = TableFormat()
    ) -> tuple[tuple[Watch, ...], dict[str, str]]:
        """The watches of the flags and then of the `[[watch]]` tables, and any baseline of each."""
        self.functions().load()
        asked = self._asked(required and not self.watch)
        watches = [watch for kind in asked for watch in kind.watches(table_format)]
        baselines = {watch.name: self.baseline for watch in watches}
        for number, table in enumerate(self.watch or (), 1):
            try:
                own = {key: value for key, value in table.items() if key not in ("name", "group")}
                given = typed(_OPTIONS, from_table(_OPTIONS, own))
                options = replace(self, **dict.fromkeys(_SUBJECTS) | given)
                asked += (own_kinds := options._asked(required=True))
                made = [watch for kind in own_kinds for watch in kind.watches(table_format)]
                _refuse_strays(given, own_kinds, made)
                if "group" in table:
                    limits.check_name(group := str(table["group"]), "group")
                    made = [w.replace(name=f"{w.name}/{group}", group=group) for w in made]
                if (name := table.get("name")) is not None:
                    made = [
                        w.replace(name=f"{name}/{w.name}" if made[1:] else str(name)) for w in made
                    ]
            except InputError as error:
                raise InputError(f"watch {table.get('name', number)!r}: {error}") from None
            watches += made
            baselines |= {watch.name: options.baseline for watch in made}
        for name, times in Counter(watch.name for watch in watches).items():
            if times > 1:
                raise InputError(f"{times} watches are named {name!r}: give each its own `name`")
        _refuse_strays([n for n, value in vars(self).items() if value is not None], asked, watches)
        return tuple(watches), {name: path for name, path in baselines.items() if path is not None}

    def is_empty(self) -> bool:
        return not self.watch and not self._asked(required=False)

    def functions(self) -> FunctionOptions:
        """What a node must load to run these watches."""
        named = None if self.function is None else [self.function]
        return FunctionOptions(function=named, watch=self.watch)

    def _asked(self, required: bool) -> list[KindOptions]:
        groups = [filled(group, vars(self)) for group in _GROUPS]
        if any(group.takes_columns for group in groups):
            groups = [g if g.takes_columns else replace(g, columns=None) for g in groups]
        asked = [g for g in groups if any(getattr(g, name) is not None for name in g.subjects)]
        if required and not asked:
            raise InputError(f"say what to watch, with {any_of(map(flag_of, _SUBJECTS))}")
        return asked


def _refuse_strays(given: Collection[str], asked: list[KindOptions], watches: list[Watch]) -> None:
    if "baseline" in given and not any(watch.takes_baseline for watch in watches):
        raise InputError("--baseline applies to the --columns of a covariance, or to --drift")
    for group in _GROUPS:
        for name in group.needing_subject:
            if name in given and not any(isinstance(options, group) for options in asked):
                subjects = any_of(map(flag_of, group.subjects))
                raise InputError(f"{flag_of(name)} needs a watch on {subjects}")


class IncidentOptions(OptionGroup):
    heading, advanced = "What opens an incident, and whom it names", True
    calls: str | None = option(
        "FILE", "A table of caller and callee, by which an incident names the likeliest cause."
    )
    incident_level: float | None = option(
        "X", "The pooled model's log variance ratio that opens one. Default: 0.32."
    )
    incident_span: float | None = option(
        "X", "Within how many seconds (300), or in a replay, rows (1% of a window)."
    )
    baseline_hold: float | None = option(
        "X", "How long a drift or a recovery must last. Default: the span."
    )

    def rules(
        self, watches: Sequence[Watch], baselines: Mapping[str, str], table_format: TableFormat
    ) -> IncidentRules:
        references: dict[str, Sequence[Moments]] = {}
        for watch in (watch for watch in watches if watch.name in baselines):
            if (path := baselines[watch.name]) == CURRENT:
                references[watch.name] = ()
                continue
            for kind in kinds():
                if blocks := kind.read_baseline(path, watch, table_format):
                    references[watch.name] = blocks
        levels = self.incident_level, self.incident_span, self.baseline_hold
        callers = _read_calls(self.calls) if self.calls else {}
        return IncidentRules(*levels, references, callers=callers)


def _read_calls(path: str) -> dict[str, set[str]]:
    callers, count = defaultdict[str, set[str]](set), 0
    for table in read_tables(path, (), TableFormat(), text_fields=("caller", "callee")):
        for cells in zip(table["caller"], table["callee"], strict=True):
            caller, callee = map(as_label, cells)
            if (count := count + 1) > _MOST_CALLS:
                raise InputError(f"{path}: it lists more than {_MOST_CALLS:,} calls")
            if bool(caller) != bool(callee):
                raise InputError(f"{path}: call {count} needs both a caller and a callee")
            if caller != callee:
                callers[callee].add(caller)
    return dict(callers)
