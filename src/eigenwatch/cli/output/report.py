"""`--out DIR`: a replay's events, and a report that is the dashboard in one file."""

import base64
import contextlib
import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from eigenwatch.coordinator.web.assets import static_text
from eigenwatch.coordinator.web.dashboard.history import DashboardHistory, describe, row_bytes
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import (
    Event,
    Json,
    Listening,
    MemberChanged,
    ReplayProgress,
    Summary,
    to_json,
)
from eigenwatch.protocol.incidents import Evidence
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import replacing
from eigenwatch.system.phrases import first_of
from eigenwatch.system.times import seconds_of
from eigenwatch.watches.host.conditions import evidence_of
from eigenwatch.watches.host.messages import MAX_CHARTED_COLUMNS, ChartWanted
from eigenwatch.watches.host.scoring.rhythm import DAY_S
from eigenwatch.watches.host.self_check import SelfCheck

_EVENTS, _REPORT = "events.jsonl", "report.html"
_UNRECORDED = ReplayProgress, Listening, MemberChanged
_LISTED, _CHARTED_INCIDENTS = 1_000, 500
_MOST_COLUMNS = 600
"""Of all hosts together. Each takes up to 10 kB."""
_DATED = {"Last day": DAY_S, "Last two weeks": 14 * DAY_S}
_UNDATED = {"Last rows": 2 * DAY_S}
"""Without times, a host takes a window for a day."""
_MARK = '<meta name="generator" content="Eigenwatch report">'
_ASSET = re.compile(
    r'<link rel="stylesheet" href="static/(.+?)">|<script src="static/(.+?)"></script>'
)


class ReplayReport:
    """A replay that stops early leaves `events.jsonl.partial`, and any earlier report as it was."""

    def __init__(self, folder: Path, files: Sequence[str], rows: int, step_rows: int) -> None:
        """`rows` are those of the longest input. It replaces only an earlier replay's output."""
        self._folder, self._files, self._rows, self._step_rows = folder, files, rows, step_rows
        self._partial = folder / f"{_EVENTS}.partial"
        self._history = DashboardHistory(listed=_LISTED, live=False)
        self._evidence: dict[int, Evidence] = {}
        if os.path.exists(folder) and not folder.is_dir():
            raise InputError(f"--out needs a folder, and {folder} is not one")
        with self._writing(InputError):
            folder.mkdir(parents=True, exist_ok=True)
            report, sources = folder / _REPORT, {Path(file).resolve() for file in files}
            ours = report.is_file() and _MARK.encode() in report.read_bytes()[:1_000]
            for path in (folder / _EVENTS, report):
                if path.exists() and (path.resolve() in sources or not (ours and path.is_file())):
                    raise InputError(f"--out would overwrite {path}; choose another folder")
            self._partial.write_text("")

    @contextlib.contextmanager
    def _writing(self, kind: type[EigenwatchError] = EigenwatchError) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise kind(f"cannot write to {self._folder}: {error.strerror}") from error

    def record(self, event: Event) -> None:
        if isinstance(event, _UNRECORDED):
            return
        with self._writing(), self._partial.open("a", encoding="utf-8") as lines:
            print(json.dumps(to_json(event)), file=lines)
        at = seconds_of(event.time)
        self._history.add(
            event, min((event.step or 0) * self._step_rows, self._rows) if at is None else at
        )
        if isinstance(event, Summary):
            self._summary = event
        elif isinstance(event, Evidence):
            self._evidence[event.incident] = event

    def finish(self, watches: Sequence[Watch], nodes: Mapping[str, NodeMachine]) -> None:
        """`nodes` are as the replay left them, if they ran in this process."""
        summary, evidence, dated = to_json(self._summary), self._evidence, bool(self._summary.time)
        counts = "messages", "bytes", "deferred_steps"
        traffic = {name: n for name, n in summary.items() if name.endswith(counts)}
        worst = sorted(self._history.kept["incidents"], key=lambda incident: -incident["severity"])
        charted = [i["incident"] for i in worst if i["incident"] in evidence][:_CHARTED_INCIDENTS]
        data = {
            "caption": f"A replay of {first_of([Path(file).name for file in self._files], 2)}",
            "dated": dated,
            "end": seconds_of(self._summary.time) if dated else self._rows,
            "nodes": summary["nodes"],
            "watches": list(map(describe, watches)),
            "traffic": {**traffic, "row_bytes": row_bytes(watches)},
            "history": self._history.kept,
            "evidence": {number: _compact(evidence[number]) for number in charted},
            "charts": list(_host_charts(nodes, worst, dated)),
        }
        with replacing(self._folder / _REPORT) as draft:
            draft.write_text(_page(data), "utf-8")
        with self._writing():
            self._partial.replace(self._folder / _EVENTS)
        print(f"Wrote {self._folder / _REPORT} and {self._folder / _EVENTS}", file=sys.stderr)


def _host_charts(
    nodes: Mapping[str, NodeMachine], worst_first: Sequence[Json], dated: bool
) -> Iterator[Json]:
    """A report has no hosts to ask, so it holds their charts: the worst first, as room allows."""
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
                    chart = _compact(evidence_of(trace, watch.name, name, 0))
                    ranges.setdefault(label, []).append(chart)
        yield {"host": name, "ranges": ranges}


def _compact(chart: Evidence) -> Json:
    """With only the digits that a chart can show."""
    plain = to_json(chart)
    for band in plain["series"]:
        seen = [value for value in band["seen"] if value is not None] or [0.0]
        size = max(seen) - min(seen) or abs(seen[0]) or 1.0
        digits = 3 - math.floor(math.log10(size))
        for line in ("seen", "low", "high"):
            band[line] = [value and round(value, digits) for value in band[line]]
    return plain


def _page(data: Json) -> str:
    """The dashboard's page with its styles, its scripts and its data inside it."""
    hashes = []

    def inline(tag: re.Match[str]) -> str:
        style, script = tag.groups()
        text = static_text(style or script)
        if style:
            return f"<style>{text}</style>"
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        hashes.append(f"'sha256-{digest}'")
        return f"<script>{text}</script>"

    page = _ASSET.sub(inline, static_text("dashboard.html"))
    picture = base64.b64encode(static_text("mark.svg").encode()).decode()
    page = re.sub(r"(static/)?mark\.svg", f"data:image/svg+xml;base64,{picture}", page)
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src "
    policy += " ".join(hashes)
    # With no "<" in it, no name can end the element.
    payload = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    head = (
        f'{_MARK}\n<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<script type="application/json" id="replay">{payload}</script>\n<title>'
    )
    return page.replace("<title>", head, 1)
