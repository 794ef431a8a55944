"""The released program, named by RELEASED_EIGENWATCH, is upgraded to the working tree."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE

import numpy as np
import pytest
from support.processes import Daemon, eventually
from support.truth import gap

from eigenwatch.http_client import HttpClient

OLD = [os.environ.get("RELEASED_EIGENWATCH")]
NEW = [sys.executable, "-P", "-m", "eigenwatch"]
WINDOW = 300
TOKEN = "a-token-that-is-long-enough"
CONFIG = "--config", "fleet/coordinator.toml"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not OLD[0], reason="set RELEASED_EIGENWATCH to the released command"),
]


class KeyedFleet:
    """A chain of keyed nodes, each under the one that joined before it."""

    def __init__(self):
        self.address = "tcp://127.0.0.1:0"
        self.random = np.random.default_rng(0)
        self.started, self.nodes, self.windows = [], {}, {}

    async def start(self, program, *arguments):
        process = await asyncio.create_subprocess_exec(
            *program, *map(str, arguments), stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        self.started.append(Daemon(process))
        return self.started[-1]

    async def make_keys(self, program, *command):
        outcome = await (await self.start(program, *command)).finish()
        assert outcome.code == 0, outcome.err

    async def start_coordinator(self, program, *options):
        where = "--bind", self.address, "--http", "127.0.0.1:0", "--token", TOKEN
        options = "--node-timeout", 4, *options
        self.coordinator = await self.start(
            program, "coordinator", *CONFIG, *where, "--fanout", 1, "--json", *options
        )
        listening = await self.coordinator.event("listening")
        self.address, self.http = listening["address"], HttpClient(listening["http"], TOKEN)

    async def start_node(self, program, name, joins=True):
        if not os.path.exists(f"{name}.key"):
            await self.make_keys(program, "add-host", name, *CONFIG)
        own = "--key", f"{name}.key", "--state", name, "--source", "-"
        self.nodes[name] = await self.start(program, "node", "--coordinator", self.address, *own)
        await self.nodes[name].write("a,b,c\n")
        if joins:
            await eventually(lambda: name in self.members(), f"{name} to join")

    async def stop(self, daemon):
        daemon.process.terminate()
        assert (await daemon.finish()).code == 0

    def get(self, route):
        return self.http.call("GET", f"/api/{route}")

    def members(self):
        return {node["name"]: node for node in self.get("status")["nodes"]}

    async def feed(self, scales, names=None):
        for name in names or self.nodes:
            self.windows[name] = self.random.normal(size=(WINDOW, 3)) * scales
            await self.nodes[name].write_rows(self.windows[name])
        await self.settled()

    async def settled(self):
        rows = np.vstack(list(self.windows.values()))

        def fits():
            status = self.get("status")
            model = status["state"] == "ok" and status["model"]
            return model and model["rows"] == len(rows) and gap(model, rows) <= 0.25

        await eventually(fits, "a model of every window")


async def says(daemon, text):
    await eventually(lambda: any(text in line for line in daemon.out + daemon.err), repr(text))


@pytest.fixture
async def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet = KeyedFleet()
    await fleet.make_keys(OLD, "init", "fleet", "--columns", "a,b,c", "--window", WINDOW)
    yield fleet
    for daemon in fleet.started:
        await daemon.kill()


async def test_an_upgrade_keeps_the_store_the_checkpoints_and_the_keys(fleet):
    await fleet.start_coordinator(OLD)
    for name in "xy":
        await fleet.start_node(OLD, name)
    await fleet.feed([1, 1, 1])
    await fleet.feed([1, 9, 1])
    await fleet.coordinator.event("incident")
    stored = fleet.get("events")

    await fleet.stop(fleet.coordinator)
    await fleet.start_coordinator(NEW)
    opened = fleet.get("events")[: len(stored)]
    assert all(old.items() <= new.items() for old, new in zip(stored, opened, strict=True))
    for name in "xy":
        await fleet.coordinator.event("member", node=name, change="missing")
        await fleet.coordinator.event("warning", node=name)
        await says(fleet.nodes[name], "wire version 2")
    assert fleet.get("status")["state"] == "degraded"

    for name in "xy":
        await fleet.stop(fleet.nodes[name])
        await fleet.start_node(NEW, name)
    await fleet.settled()  # only their checkpoints hold their windows
    await fleet.feed([9, 1, 1])
    assert not fleet.coordinator.events("model", cause="seed")
    for name in "xy":
        (warning,) = fleet.coordinator.events("warning", node=name)
        assert warning["text"].startswith(f"the host '{name}' runs an older release")


async def test_a_released_worker_is_named(fleet):
    await fleet.start_coordinator(NEW)
    await fleet.make_keys(OLD, "add-host", "w", *CONFIG)
    await fleet.start(OLD, "worker", "--coordinator", fleet.address, "--key", "w.key")
    assert "upgrade it" in (await fleet.coordinator.event("warning", node="w"))["text"]


async def test_a_node_that_is_upgraded_first_waits_for_its_coordinator(fleet):
    await fleet.start_coordinator(OLD)
    await fleet.start_node(NEW, "x", joins=False)
    await says(fleet.coordinator, "wire version 2")
    await says(fleet.nodes["x"], "runs the same release")
    await fleet.stop(fleet.coordinator)
    await fleet.start_coordinator(NEW)
    await fleet.feed([1, 1, 1])
