"""The options that say what counts as an incident."""

from collections.abc import Sequence
from dataclasses import dataclass

from eigenwatch.protocol.conditions.rules import IncidentRules
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option
from eigenwatch.tables import TableFormat
from eigenwatch.watches.base import CURRENT
from eigenwatch.watches.kinds import kinds


@dataclass(frozen=True, kw_only=True)
class IncidentOptions(OptionGroup):
    heading, advanced = "When a pooled model opens an incident", True
    incident_level: float | None = option(
        "X", "The log variance ratio that opens one. Default: 0.32."
    )
    incident_span: float | None = option(
        "X", "Within how many seconds (300), or in a replay, rows (1% of a window)."
    )
    baseline_hold: float | None = option(
        "X", "How long a drift or a recovery must last. Default: the span."
    )

    def rules(
        self, watches: Sequence[Watch], baseline: str | None, table_format: TableFormat
    ) -> IncidentRules:
        if baseline is not None and not any(watch.takes_baseline for watch in watches):
            raise InputError("--baseline applies to the --columns of a covariance, or to --drift")
        references = {}
        if baseline is not None and baseline != CURRENT:
            references = {
                watch.name: blocks
                for watch in watches
                for kind in kinds()
                if (blocks := kind.read_baseline(baseline, watch, table_format))
            }
        levels = self.incident_level, self.incident_span, self.baseline_hold
        return IncidentRules(*levels, references, pin_first_model=baseline == CURRENT)
