"""The options that say what to watch: those of every kind of watch, and `[[watch]]` tables."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from eigenwatch.cli.options.common import WATCH_TABLES, FunctionOptions
from eigenwatch.cli.parsing import declared, filled, from_table, typed
from eigenwatch.protocol import limits
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import flag_of
from eigenwatch.tables import TableFormat
from eigenwatch.watches.base import KindOptions, any_of
from eigenwatch.watches.kinds import kinds

_GROUPS = tuple(kind.options for kind in kinds())
_SUBJECTS = [subject for group in _GROUPS for subject in group.subjects]
_EveryKind: Any = type("EveryKind", _GROUPS[::-1], {})  # a dataclass lists its last base first
_OPTIONS = list(declared(_EveryKind))


class WatchOptions(_EveryKind):  # type: ignore[misc]
    watch: list[dict[str, Any]] | None = WATCH_TABLES

    def watches(
        self, required: bool = True, table_format: TableFormat = TableFormat()
    ) -> tuple[Watch, ...]:
        return self.with_baselines(required, table_format)[0]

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
