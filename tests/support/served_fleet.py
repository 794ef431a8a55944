"""A simulated fleet behind the real routes, so that a browser test starts no Eigenwatch process."""

import asyncio
import contextlib
import time

from aiohttp import web

from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.web.api import Api
from eigenwatch.coordinator.web.dashboard.routes import Dashboard
from eigenwatch.coordinator.web.metrics import Metrics
from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.replay.simulator import COORDINATOR
from support.fleets import Rig, with_watches


class ServedFleet(Rig):
    def __init__(self, watch, nodes=2, **options):
        super().__init__(watch, nodes, **options)
        self.journal = Journal(self.coordinator, Store(None))
        self.coordinator.triage.clock.calendar = lambda node: time.time()
        self.network.wrap(COORDINATOR, self.journal)
        self.address = "127.0.0.1:0"

    def turn(self):
        self.network.turn(COORDINATOR)
        self.settle()

    def watch_instead(self, watch):
        self.watch = watch
        self.reconfigure(with_watches(self.fleet, watch))
        self.settle()

    @contextlib.asynccontextmanager
    async def served(self, token=None):
        """On the same port each time."""
        self.journal.wake = self.turn
        dashboard = Dashboard(api := Api(self.journal))
        routes = [*dashboard.routes(), *api.routes(), web.get("/metrics", Metrics(api).get)]
        following = asyncio.create_task(dashboard.follow())
        try:
            async with serve_http(HttpConfig(self.address, token), routes) as url:
                self.address = url.removeprefix("http://")
                yield url
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)
