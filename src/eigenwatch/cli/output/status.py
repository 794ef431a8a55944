"""A coordinator's status in words. It reads the JSON as it is, so it needs no event's class."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from eigenwatch.system.phrases import counted, first_of, listed
from eigenwatch.system.times import show_duration

Json = dict[str, Any]

_MEANINGS = {
    "ok": "the promise holds for every node",
    "checking": "a collection is under way",
    "warming": "not every node is counted yet",
    "degraded": "the promise covers only the nodes that are ok",
}


def status_lines(answer: Json) -> Iterator[str]:
    if answer["state"] == "standby":
        yield f"standby: the fleet is with the other coordinator, at {answer['peer']}"
        return
    yield f"{answer['state']}: {_MEANINGS[answer['state']]}"
    yield from (incident_line(state, "is open") for state in answer["incidents"])
    if answer["missing"]:
        yield f"missing: {', '.join(answer['missing'])}"
    if stopped := [f"{n['name']} (since {n['since'][:16]}Z)" for n in answer.get("stopped", ())]:
        yield f"stopped: {first_of(stopped, 10)}"
    if not answer["watches"]:
        yield "no watch is configured"
    for watch in answer["watches"]:
        yield f"watch {watch['name']}: {watch['text']}, epoch {watch['epoch']}"
    sent = answer["traffic"]
    yield (
        f"traffic: {counted(sent['messages'], 'message')} ({sent['bytes']:,} bytes), "
        f"{sent['symptom_messages']:,} more for findings, {sent['overhead_messages']:,} for "
        f"joining and liveness, {sent['dropped_messages']:,} dropped"
    )
    below: dict[str | None, list[Json]] = {}
    for node in reversed(answer["nodes"]):
        below.setdefault(node["parent"], []).append(node)
    unvisited = [("  ", node) for node in below.get(None, [])]
    yield "nodes:" if unvisited else "nodes: none yet"
    while unvisited:
        indent, node = unvisited.pop()
        unvisited += [(f"{indent}  ", child) for child in below.get(node["name"], [])]
        read = f"{counted(node['rows'], 'row'):>17}, {node['skipped_rows']:,} skipped"
        yield f"{indent + node['name']:30} {node['state']:8} {read}"
        yield from (f"{indent}  {text}" for text in node["troubles"])
        if node["scoring"] is False:
            yield f"{indent}  not scoring yet: {scoring(node)}"


def incident_line(state: Json, change: str) -> str:
    """With what has happened to it, and what it waits for."""
    facts = [f"severity {state['severity']:.2f}"] * bool(state["severity"])
    facts += ["high priority"] * (state.get("priority") == "high")
    if state.get("calm") and change not in ("opened", "updated"):
        left, time_s = counted(state.get("closes_in_rows", 0), "row"), state.get("closes_in")
        facts.append(f"calm, closes in {left if time_s is None else show_duration(time_s)}")
    elif absent := state.get("waiting_for"):
        facts.append(f"it cannot close without {listed(absent)}")
    elif state.get("note") not in (None, "", "acknowledged", "muted"):
        facts.append(state["note"])
    facts += (mark for mark in ("acknowledged", "muted") if state.get(mark) and change != "closed")
    within = f" ({', '.join(facts)})" * bool(facts)
    return f"Incident {state['incident']} {change}: {state['text']}{within}"


def mute_line(mute: Json) -> str:
    patterns = (f"{part}s {mute[part]}" for part in ("node", "column") if mute[part] != "*")
    what, until = " and ".join(patterns) or "everything", datetime.fromisoformat(mute["until"])
    if "time" in mute and until <= datetime.fromisoformat(mute["time"]):
        return f"No longer muted: {what}"
    return f"Muted until {until.astimezone():%Y-%m-%d %H:%M:%S}: {what}"


def scoring(node: Json) -> str:
    """Which of a host's rows its own detectors have not scored, and how long they have to go."""
    parts = []
    for stretch in node["unscored"][-3:]:
        times = f" ({period(stretch['start'], stretch['end'])})" if stretch["start"] else ""
        parts.append(f"rows {stretch['first_row']:,} to {stretch['last_row']:,}{times}")
    if node["scoring"] is False:
        parts.append(f"still learning, with {counted(node['rows_left'], 'row')} to go")
        if left_s := node["seconds_left"]:
            parts[-1] += f" (about {show_duration(max(left_s, 1), roughly=True)})"
    return "; ".join(parts)


def period(*ends: str | float) -> str:
    return " to ".join(
        at[:19].replace("T", " ") if isinstance(at, str) else f"row {at:,.0f}" for at in ends
    )
