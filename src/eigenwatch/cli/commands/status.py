"""`eigenwatch status` and `eigenwatch forget`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument

from eigenwatch.cli.options.common import HttpOptions, Json
from eigenwatch.cli.output.wording import open_incident
from eigenwatch.system.phrases import counted

_MOST_NAMED = 10
_MEANINGS = {
    "ok": "the promise holds for every node",
    "checking": "a collection is under way",
    "warming": "not every node is counted yet",
    "degraded": "the promise covers only the nodes that are ok",
}


def status(server: HttpOptions, as_json: Json = False) -> None:
    """Show a running coordinator's state, open incidents, watches and tree."""
    answer = server.client().call("GET", "/api/status", **({} if as_json else {"light": 1}))
    print(json.dumps(answer) if as_json else "\n".join(_describe(answer)))


def forget(
    name: Annotated[
        str,
        Argument(metavar="NAME", help="A node that will not come back, or a pattern like 'web-*'."),
    ],
    server: HttpOptions,
) -> None:
    """Stop missing a node, so that the state is no longer degraded."""
    answer = server.client().call("DELETE", "/api/nodes", name=name)
    for forgotten in answer.get("names", [name]):
        print(f"{forgotten} is no longer missed")


def _describe(answer: dict[str, Any]) -> Iterator[str]:
    yield f"{answer['state']}: {_MEANINGS[answer['state']]}"
    yield from map(open_incident, answer["incidents"])
    if answer["missing"]:
        yield f"missing: {', '.join(answer['missing'])}"
    if stopped := answer.get("stopped"):
        named = [f"{node['name']} (since {node['since'][:16]}Z)" for node in stopped[:_MOST_NAMED]]
        more = f" and {len(stopped) - _MOST_NAMED} more" if stopped[_MOST_NAMED:] else ""
        yield f"stopped: {', '.join(named)}{more}"
    if not answer["watches"]:
        yield "no watch is configured"
    for watch in answer["watches"]:
        yield f"watch {watch['name']}: {_in_words(watch['answer'])}, epoch {watch['epoch']}"
    sent = answer["traffic"]
    yield (
        f"traffic: {counted(sent['messages'], 'message')} ({sent['bytes']:,} bytes), "
        f"{sent['overhead_messages']:,} for joining and liveness, "
        f"{sent['dropped_messages']:,} dropped"
    )
    below: dict[str | None, list[dict[str, Any]]] = {}
    for node in reversed(answer["nodes"]):
        below.setdefault(node["parent"], []).append(node)
    unvisited = [(1, node) for node in below.get(None, [])]
    yield "nodes:" if unvisited else "nodes: none yet"
    while unvisited:
        depth, node = unvisited.pop()
        unvisited += [(depth + 1, child) for child in below.get(node["name"], [])]
        # The first release gives no counts for a node that has not reported.
        read = f"{counted(node.get('rows', 0), 'row'):>17}, {node.get('skipped_rows', 0):,} skipped"
        yield f"{'  ' * depth + node['name']:30} {node['state']:8} {read}"
        yield from ("  " * (depth + 1) + text for text in node.get("troubles", ()))


def _in_words(answer: dict[str, Any] | None) -> str:
    if answer is None:
        return "no answer yet"
    if "above" in answer:
        return f"{'above' if answer['above'] else 'below'} its threshold"
    return f"a model of {counted(answer['rows'], 'row')}"


COMMANDS = (status, forget)
