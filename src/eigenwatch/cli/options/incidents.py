"""The options that say what counts as an incident."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option
from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.names import as_label
from eigenwatch.watches.base import CURRENT
from eigenwatch.watches.kinds import kinds

_MOST_CALLS = 1_000_000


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
