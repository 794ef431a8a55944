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
from eigenwatch.watches.base import KindOptions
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
        watches = [watch for group in asked for watch in group.watches(table_format)]
        baselines = _baselines(watches, self.baseline)
        for number, table in enumerate(self.watch or (), 1):
            try:
                asked += (own := self._asked_by(table))
                made = [watch for kind in own for watch in kind.watches(table_format)]
                if "group" in table:
                    limits.check_name(group := str(table["group"]), "group")
                    made = [w.replace(name=f"{w.name}/{group}", group=group) for w in made]
                watches += (made := _named(made, str(table["name"])) if "name" in table else made)
                baselines |= _baselines(made, own[0].baseline)
                _refuse_idle_baseline(table.get("baseline"), made)
            except InputError as error:
                raise InputError(f"watch {table.get('name', number)!r}: {error}") from None
        for name, times in Counter(watch.name for watch in watches).items():
            if times > 1:
                raise InputError(f"{times} watches are named {name!r}: give each its own `name`")
        _refuse_strays([name for name, value in vars(self).items() if value is not None], asked)
        _refuse_idle_baseline(self.baseline, watches)
        return tuple(watches), baselines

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
            raise InputError(f"say what to watch, with {_any_of(_SUBJECTS)}")
        return asked

    def _asked_by(self, table: dict[str, Any]) -> list[KindOptions]:
        own = {key: value for key, value in table.items() if key not in ("name", "group")}
        given = typed(_OPTIONS, from_table(_OPTIONS, own))
        asked = replace(self, **dict.fromkeys(_SUBJECTS) | given)._asked(required=True)
        _refuse_strays(given, asked)
        return asked


def _named(watches: list[Watch], name: str) -> list[Watch]:
    return [w.replace(name=f"{name}/{w.name}" if watches[1:] else name) for w in watches]


def _baselines(watches: list[Watch], baseline: str | None) -> dict[str, str]:
    return {watch.name: baseline for watch in watches if baseline is not None}


def _refuse_idle_baseline(baseline: object, watches: list[Watch]) -> None:
    if baseline is not None and not any(watch.takes_baseline for watch in watches):
        raise InputError("--baseline applies to the --columns of a covariance, or to --drift")


def _refuse_strays(given: Collection[str], asked: list[KindOptions]) -> None:
    for group in _GROUPS:
        for name in group.needing_subject:
            if name in given and not any(isinstance(options, group) for options in asked):
                raise InputError(f"{flag_of(name)} needs a watch on {_any_of(group.subjects)}")


def _any_of(names: Collection[str]) -> str:
    *others, last = map(flag_of, names)
    return f"{', '.join(others)} or {last}" if others else last
