"""Months of a churning fleet on a virtual clock, with a real store, dashboard and /metrics."""

import asyncio
import contextlib
import gc
import sys
from datetime import UTC, datetime, timedelta
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.retention import ROUTINE, tidy
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.coordinator.web.api import Api
from eigenwatch.coordinator.web.dashboard.routes import Dashboard
from eigenwatch.coordinator.web.metrics import Metrics
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import COORDINATOR, Simulation
from eigenwatch.watches.covariance.watch import CovarianceWatch
from support.stores import page_of

DAY_S, WINDOW, COLUMNS = 86_400, 100, 8
START = datetime(2025, 1, 1, tzinfo=UTC)


class Sizes(NamedTuple):
    day: int
    store_bytes: int
    routine_bytes: int
    """Of the events that are thinned."""
    machine_bytes: int
    dashboard_bytes: int
    metrics_bytes: int


class Year:
    """Every fifth day a fifth of the nodes give way to new names, half of them by crashing.

    Rows are generated. Their spread changes every fifth day, which rebuilds the model, and
    every thirtieth day by enough to open an incident.
    """

    def __init__(self, folder, nodes, keep_s):
        watch = CovarianceWatch(tuple(f"c{n}" for n in range(COLUMNS)), WINDOW, 0.5)
        # A timeout of a day, since every pulse is simulated.
        fleet = Fleet(Settings((watch,), DAY_S, 60), 2 * nodes + 16, 1, IncidentRules(1.5), DAY_S)
        self.fleet = Simulation(fleet, on_event=lambda event: None)
        self.store = Store(folder / "coordinator.sqlite")
        self.store.execute("PRAGMA synchronous = OFF")
        self.journal = Journal(self.fleet.coordinator, self.store, lambda: timestamp(self.now))
        self.fleet.network.wrap(COORDINATOR, self.journal)
        api = Api(self.journal)
        api.questions.call_roll = lambda: asyncio.sleep(0)
        self.dashboard, self._metrics = Dashboard(api), Metrics(api).get
        self._nodes, self._keep_s = nodes, keep_s
        self._random, self._started = np.random.default_rng(0), 0

    @property
    def now(self):
        return START + timedelta(seconds=self.fleet.network.now_s)

    async def live(self, days, every, with_dashboard=False):
        following = asyncio.create_task(
            self.dashboard.follow() if with_dashboard else asyncio.Event().wait()
        )
        sizes = []
        for day in range(1, days + 1):
            self._one_day(day)
            newest = page_of(self.store, limit=1, latest=True, light=True)[0]["id"]
            while with_dashboard and self.dashboard._after < newest and not following.done():
                await asyncio.sleep(0.001)
            for _ in tidy(self.store, self.now, self._keep_s, DAY_S):
                pass
            if day % every == 0:
                sizes.append(await self._sizes(day))
        following.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await following
        return sizes

    def _one_day(self, day):
        fleet, random = self.fleet, self._random
        for name in list(fleet.nodes)[: self._nodes // 5] if day % 5 == 2 else ():
            fleet.stop_node(name, cleanly=random.random() < 0.5)
        fresh = [f"node-{self._started + n:06}" for n in range(self._nodes - len(fleet.nodes))]
        self._started += len(fresh)
        for name in fresh:
            fleet.start_node(name)
        fleet.network.run_until(fleet.network.now_s + 1)
        spread = 4 if day // 5 % 6 == 0 else 1 + 0.3 * (day // 5 % 2)
        for name in fleet.nodes if day % 5 == 0 else fresh:
            fleet.push(name, random.normal(size=(WINDOW, COLUMNS)) * spread)
        fleet.network.run_until(day * DAY_S)

    async def _sizes(self, day):
        ((pages, page_bytes),) = self.store.execute(
            "SELECT * FROM pragma_page_count, pragma_page_size"
        )
        ((routine,),) = self.store.execute(
            "SELECT sum(length(body) + ifnull(length(matrix), 0)) FROM events "
            f"WHERE kind IN {ROUTINE} AND kind != 'evidence'"
        )
        seen = {id(self), id(self.journal)}
        machine, dashboard = (_reachable(o, seen) for o in (self.journal.machine, self.dashboard))
        return Sizes(
            day,
            pages * page_bytes,
            routine,
            machine,
            dashboard,
            len((await self._metrics(None)).body),
        )


def _reachable(root, seen):
    """The bytes of all the objects that it leads to, and that are not yet `seen`."""
    total, unvisited = 0, [root]
    while unvisited:
        one = unvisited.pop()
        if id(one) not in seen and not isinstance(one, type | ModuleType | FunctionType):
            seen.add(id(one))
            total += sys.getsizeof(one)
            unvisited += gc.get_referents(one)
    return total
