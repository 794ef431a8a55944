"""A fleet that release e0ea4db left on disk, started again with the same flags."""

import json
import shutil
from pathlib import Path

import pytest
from support.processes import eventually

from eigenwatch.http_client import HttpClient

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "fixtures/v2/incidents"
NODES = "web1", "web2", "web3", "stalled", "gone"


async def test_it_keeps_its_models_its_reference_its_windows_and_its_learning(daemons, tmp_path):
    state = shutil.copytree(STORED, tmp_path / "state")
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
