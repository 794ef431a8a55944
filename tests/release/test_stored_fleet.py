"""A fleet that an earlier release left on disk, started again with the same flags."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from support.processes import eventually

from eigenwatch.coordinator.notify.webhooks import receivers
from eigenwatch.http_client import HttpClient

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "fixtures/v2/incidents"
NODES = "web1", "web2", "web3", "stalled", "gone"


@pytest.mark.parametrize("version", ["v2", "v3"])
async def test_it_keeps_its_models_reference_windows_and_learning(daemons, tmp_path, version):
    state = shutil.copytree(STORED.parents[1] / version / "incidents", tmp_path / "state")
    lines = (state / "coordinator.toml").read_text().splitlines(keepends=True)
    (state / "unheard.toml").write_text("".join(line for line in lines if "webhook" not in line))
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--json"
    coordinator = await daemons.start(
        "coordinator", "--config", "unheard.toml", "--state", "coordinator", *where, cwd=state
    )
    listening = await coordinator.event("listening")
    http = HttpClient(listening["http"])
    rows = "--source", "-", "--time", "time", "--time-format", "s"
    joining = "node", "--coordinator", listening["address"], *rows
    nodes = [await daemons.start(*joining, "--name", n, "--state", n, cwd=state) for n in NODES]

    def rows_read(status):
        return {node["name"]: node.get("rows") for node in status["nodes"]}

    before = json.loads((state / "status.json").read_text())
    expected = rows_read(before) | {"gone": 1_000}
    await eventually(lambda: rows_read(http.call("GET", "/api/status")) == expected, "every node")
    await coordinator.event("model", rows=1_500)  # the first collection with `gone` back in it
    assert not coordinator.events("model", cause="seed")
    assert not coordinator.events("verdict") and not coordinator.events("reference")
    assert not [line for node in nodes for line in node.err if "afresh" in line]
    standing = {
        one["incident"]: one["cause"] for one in http.call("GET", "/api/status")["incidents"]
    }
    assert standing.items() >= {(one["incident"], one["cause"]) for one in before["incidents"][:-1]}
    pinned = http.call("POST", "/api/baseline")
    assert [event["event"] for event in pinned] == ["baseline", "notice"]


async def test_its_incidents_stand_and_its_webhook_hears_only_what_it_had_not(
    daemons, tmp_path, inbox
):
    state = shutil.copytree(STORED, tmp_path / "state")
    with contextlib.closing(sqlite3.connect(state / "coordinator/coordinator.sqlite")) as db, db:
        ours = f"webhook {receivers([inbox.url], [])[0].fingerprint}"
        db.execute("UPDATE notes SET name = ? WHERE name LIKE 'webhook %'", [ours])
        later = "body = json_set(body, '$.until', '2999-01-01T00:00:00.000+00:00'), checksum = NULL"
        db.execute(f"UPDATE events SET {later} WHERE kind = 'mute'")
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--webhook", inbox.url
    options = "--config", "coordinator.toml", "--state", "coordinator", "--node-timeout", 600
    coordinator = await daemons.start("coordinator", *options, *where, "--json", cwd=state)
    listening = await coordinator.event("listening")
    http = HttpClient(listening["http"])

    def standing(status):
        marks = "incident", "cause", "acknowledged", "muted"
        return [tuple(map(incident.get, marks)) for incident in status["incidents"]]

    before, after = json.loads((state / "status.json").read_text()), http.call("GET", "/api/status")
    assert standing(after) == [*standing(before), (8, "stalled", None, None)]
    assert [(mute["node"], mute["column"]) for mute in after["mutes"]] == [("web2", "c")]
    assert http.call("GET", "/api/incidents/1")["dismissed"]
    undelivered, grown = await inbox.holds(2)
    assert (grown["incident"], grown["columns"][0]["name"]) == (3, "a"), "it had named only b"
    assert (undelivered["incident"], undelivered["alertname"]) == (7, "EigenwatchNodeMissing")
    accepted = json.loads((state / "webhook.json").read_text())
    assert undelivered["instance"] == accepted[0]["instance"]

    joining = "node", "--coordinator", listening["address"], "--source", "-", "--time", "time"
    nodes = {}
    for name in NODES:
        own = "--time-format", "s", "--name", name, "--state", name
        nodes[name] = await daemons.start(*joining, *own, cwd=state)
    await coordinator.event("model", rows=1_500)
    await eventually(lambda: any(body["status"] == "resolved" for body in inbox.accepted))
    ended = [body["incident"] for body in inbox.accepted if body["status"] == "resolved"]
    assert ended == [7] and not coordinator.events("incident", change="opened")
    assert not coordinator.events("baseline"), "its pin was kept"
    await nodes["stalled"].write("time,a,b,c,failed,served,x,kind\n2e9,0,0,0,1,10,0,red\n")
    await coordinator.event("incident", incident=8, change="closed")
