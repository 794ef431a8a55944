"""`--out DIR`: a replay's events, and a report that is the dashboard in one file."""

import base64
import contextlib
import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from eigenwatch.cli.output.report_charts import compact, host_charts
from eigenwatch.coordinator.web.assets import static_text
from eigenwatch.coordinator.web.dashboard.history import DashboardHistory, describe, row_bytes
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.events import Event, OnEvent, to_json
from eigenwatch.protocol.events.incidents import Evidence
from eigenwatch.protocol.events.processes import Listening, MemberChanged, ReplayProgress, Summary
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.files import replacing

_EVENTS, _REPORT = "events.jsonl", "report.html"
_UNRECORDED = ReplayProgress, Listening, MemberChanged
_NAMED_FILES = 2
_LISTED = 1_000
_CHARTED_INCIDENTS = 500
_MARK = '<meta name="generator" content="Eigenwatch report">'
_ASSET = re.compile(
    r'<link rel="stylesheet" href="static/(.+?)">|<script src="static/(.+?)"></script>'
)


@dataclass(frozen=True, slots=True)
class Replayed:
    """What was replayed."""

    files: Sequence[str]
    watches: Sequence[Watch]
    longest_rows: int
    step_rows: int
    nodes: Mapping[str, NodeMachine] = field(default_factory=dict)
    """As they are at the end, if they ran in this process."""

    def place(self, event: Event) -> float:
        """Along the charts: the data's own time if it has one, or else the row."""
        if event.time:
            return datetime.fromisoformat(event.time).timestamp()
        return min((event.step or 0) * self.step_rows, self.longest_rows)

    def page_data(
        self, history: DashboardHistory, evidence: dict[int, Evidence], summary: Summary
    ) -> dict[str, Any]:
        named = ", ".join(Path(file).name for file in self.files[:_NAMED_FILES])
        rest = len(self.files) - _NAMED_FILES
        traffic = {
            name: count
            for name, count in to_json(summary).items()
            if name.endswith(("messages", "bytes"))
        }
        worst = sorted(history.kept["incidents"], key=lambda incident: -incident["severity"])
        charted = [i["incident"] for i in worst if i["incident"] in evidence][:_CHARTED_INCIDENTS]
        return {
            "caption": f"A replay of {named}" + f" and {rest:,} more" * (rest > 0),
            "dated": bool(summary.time),
            "end": self.place(summary) if summary.time else self.longest_rows,
            "nodes": list(map(to_json, summary.nodes)),
            "watches": list(map(describe, self.watches)),
            "traffic": {**traffic, "row_bytes": row_bytes(self.watches)},
            "history": history.kept,
            "evidence": {number: compact(evidence[number]) for number in charted},
            "charts": list(host_charts(self.nodes, worst, bool(summary.time))),
        }


@contextlib.contextmanager
def reporting(folder: Path, replayed: Replayed, show: OnEvent) -> Iterator[OnEvent]:
    """A replay that stops early leaves `events.jsonl.partial`, and any earlier report as it was."""
    history, summaries = DashboardHistory(listed=_LISTED, live=False), list[Summary]()
    evidence: dict[int, Evidence] = {}
    events = folder / f"{_EVENTS}.partial"
    with _explained(folder, InputError):
        _make_room(folder, replayed.files)
        lines = events.open("w", encoding="utf-8")

    def record(event: Event) -> None:
        show(event)
        if not isinstance(event, _UNRECORDED):
            with _explained(folder):
                print(json.dumps(to_json(event)), file=lines, flush=True)
            history.add(event, replayed.place(event))
        if isinstance(event, Summary):
            summaries.append(event)
        elif isinstance(event, Evidence):
            evidence[event.incident] = event

    try:
        yield record
    finally:
        with contextlib.suppress(OSError):  # every line was flushed, or has already failed
            lines.close()
    with replacing(folder / _REPORT) as draft:
        draft.write_text(report_page(replayed.page_data(history, evidence, *summaries)), "utf-8")
    with _explained(folder):
        events.replace(folder / _EVENTS)
    print(f"Wrote {folder / _REPORT} and {folder / _EVENTS}", file=sys.stderr)


def _make_room(folder: Path, inputs: Sequence[str]) -> None:
    """An earlier replay's output may be replaced, and nothing else."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out needs a folder, and {folder} is not one")
    folder.mkdir(parents=True, exist_ok=True)
    report, sources = folder / _REPORT, {Path(file).resolve() for file in inputs}
    ours = report.is_file() and _MARK.encode() in report.read_bytes()[:1_000]
    for path in (folder / _EVENTS, report):
        if path.exists() and (path.resolve() in sources or not (ours and path.is_file())):
            raise InputError(f"--out would overwrite {path}; choose another folder")


@contextlib.contextmanager
def _explained(folder: Path, kind: type[EigenwatchError] = EigenwatchError) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write to {folder}: {error.strerror}") from error


def report_page(data: dict[str, Any]) -> str:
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
