import asyncio
import threading
from concurrent.futures import Future

import pytest

import eigenwatch
from support.processes import eventually


class LiveFleet:
    """A coordinator process on free loopback ports."""

    def __init__(self, daemons):
        self._daemons = daemons
        self.address, self.http = "tcp://127.0.0.1:0", "127.0.0.1:0"

    async def start(self, columns, window, *options):
        watch = "--columns", columns, "--window", window, *options
        where = "--bind", self.address, "--http", self.http
        self.coordinator = await self._daemons.start("coordinator", *watch, *where, "--json")
        listening = await self.coordinator.event("listening")
        self.address, self.http = listening["address"], listening["http"].removeprefix("http://")
        self.client = eigenwatch.Client(self.http)

    async def node(self, name, *options):
        joining = "--coordinator", self.address, "--name", name
        return await self._daemons.start("node", *joining, "--json", *options)

    async def model(self, fits):
        """Wait for a model that satisfies a condition."""
        return (await eventually(lambda: [*filter(fits, self.coordinator.events("model"))]))[-1]


@pytest.fixture
def fleet(daemons):
    return LiveFleet(daemons)


@pytest.fixture
def next_rows():
    """Takes rows of the field `a` from a blocking source, without hanging on one that is stuck."""

    async def take(tables, count):
        future = Future()

        def read():
            try:
                values = []
                while len(values) < count:
                    values += next(tables)["a"].tolist()
                future.set_result(values)
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        return await asyncio.wait_for(asyncio.wrap_future(future), 60)

    return take
