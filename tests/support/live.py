"""A live fleet of real processes that a test can kill, freeze and restart."""

import asyncio
import contextlib

import numpy as np

from eigenwatch.http_client import HttpClient
from eigenwatch.system.errors import EigenwatchError
from support.processes import eventually
from support.truth import gap

WINDOW = 300


class LiveFleet:
    def __init__(self, daemons, *options):
        self.daemons = daemons
        self.options = ("--columns", "a,b,c", "--window", WINDOW, "--json", *options)
        self.address = "tcp://127.0.0.1:0"
        self.random = np.random.default_rng(0)
        self.nodes, self.windows = {}, {}

    async def start_coordinator(self, **process_options):
        where = ("--bind", self.address, "--http", "127.0.0.1:0")
        self.coordinator = await self.daemons.start(
            "coordinator", *self.options, *where, **process_options
        )
        listening = await self.coordinator.event("listening")
        self.address, self.url = listening["address"], listening["http"]

    async def start_node(self, name, *options, source="-"):
        self.nodes[name] = await self.daemons.start(
            "node", "--coordinator", self.address, "--name", name, "--source", source, *options
        )
        if source == "-":
            await self.nodes[name].write("a,b,c\n")
        return self.nodes[name]

    async def feed(self, scales, names=None):
        for name in names or list(self.windows):
            self.windows[name] = self.random.normal(size=(WINDOW, 3)) * scales
            await self.nodes[name].write_rows(self.windows[name])

    async def get(self, route, **query):
        return await asyncio.to_thread(HttpClient(self.url).call, "GET", route, **query)

    async def settled(self, state):
        """Wait for this state, with just the fed nodes in a model that fits their rows."""

        async def reached():
            with contextlib.suppress(EigenwatchError):
                seen = await self.get("/api/status")
                rows, model = np.vstack(list(self.windows.values())), seen["model"]
                fits = model and model["rows"] == len(rows) and gap(model, rows) <= 0.25
                return seen["state"] == state and fits and seen

        return await eventually(reached, f"the state {state}")
