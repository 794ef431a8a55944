"""A report has no hosts to ask, so it holds the charts that they would give at the replay's end."""

import math
from collections.abc import Iterator, Mapping, Sequence

from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import Json, to_json
from eigenwatch.protocol.events.incidents import Evidence
from eigenwatch.watches.host.conditions import evidence_of
from eigenwatch.watches.host.messages import MAX_CHARTED_COLUMNS, ChartWanted
from eigenwatch.watches.host.scoring.rhythm import DAY_S
from eigenwatch.watches.host.self_check import SelfCheck

_MOST_COLUMNS = 600
"""Of all hosts together. Each takes up to 10 kB."""
_DATED = {"Last day": DAY_S, "Last two weeks": 14 * DAY_S}
_UNDATED = {"Last rows": 2 * DAY_S}
"""Without times, a host takes a window for a day."""


def host_charts(
    nodes: Mapping[str, NodeMachine], worst_first: Sequence[Json], dated: bool
) -> Iterator[Json]:
    """The hosts of the worst incidents come first, for as long as there is room."""
    ill = (host["name"] for incident in worst_first for host in incident.get("hosts", ()))
    room = _MOST_COLUMNS
    for name in (name for name in dict.fromkeys([*ill, *nodes]) if name in nodes):
        intakes = nodes[name].intakes.values()
        checks = [(i.watch, i.self_check) for i in intakes if isinstance(i.self_check, SelfCheck)]
        if (room := room - sum(len(watch.labels) for watch, _ in checks)) < 0:
            return
        ranges: dict[str, list[Json]] = {}
        for label, span_s in (_DATED if dated else _UNDATED).items():
            for watch, check in checks:
                for at in range(0, len(watch.labels), MAX_CHARTED_COLUMNS):
                    columns = watch.labels[at : at + MAX_CHARTED_COLUMNS]
                    trace = check.chart(ChartWanted(watch.name, 0, columns, span_s))
                    chart = compact(evidence_of(trace, watch.name, name, 0))
                    ranges.setdefault(label, []).append(chart)
        yield {"host": name, "ranges": ranges}


def compact(chart: Evidence) -> Json:
    """With only the digits that a chart can show."""
    plain = to_json(chart)
    for band in plain["series"]:
        seen = [value for value in band["seen"] if value is not None] or [0.0]
        size = max(seen) - min(seen) or abs(seen[0]) or 1.0
        digits = 3 - math.floor(math.log10(size))
        for line in ("seen", "low", "high"):
            band[line] = [value and round(value, digits) for value in band[line]]
    return plain
