"""The live coordinator process: a machine, its store, its link and its HTTP server."""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from eigenwatch.coordinator.configuration import ActiveRole, CoordinatorConfig, Feeder, Reload
from eigenwatch.coordinator.fleet.conditions import FEEDER
from eigenwatch.coordinator.fleet.member import AllowList
from eigenwatch.coordinator.machine import CoordinatorMachine, Service
from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.notify.notifier import Dispatcher
from eigenwatch.coordinator.pair.machine import Pair
from eigenwatch.coordinator.store.database import Store, open_store
from eigenwatch.coordinator.store.journal import Journal, resumption_of
from eigenwatch.coordinator.store.retention import tidy
from eigenwatch.coordinator.web.api import Api
from eigenwatch.coordinator.web.dashboard.routes import Dashboard
from eigenwatch.coordinator.web.metrics import Metrics
from eigenwatch.coordinator.web.server import serve_http
from eigenwatch.coordinator.web.standby import standby_routes
from eigenwatch.protocol.events import Event, Listening, Log, OnEvent, Warned
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import Key, read_allowed
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.system.errors import InputError

_ALLOW_LIST_INTERVAL_S = 0.5
_TIDY_INTERVAL_S = 600
_STANDBY_PATIENCE_S = 1.0
_Services = Sequence[Callable[[Switchboard], Service]]


async def run_coordinator(
    config: CoordinatorConfig,
    on_event: OnEvent,
    read_again: Callable[[], CoordinatorConfig] | None = None,
    services: _Services = (),
) -> None:
    """Serve until cancelled. SIGHUP calls `read_again`, if there is one."""
    reload = Reload(config, read_again)
    with open_store(config.state) as store, Driver(on_event, config.security) as driver:
        await _Daemon(reload, store, driver, on_event, services).run()


class _Daemon:
    def __init__(
        self, reload: Reload, store: Store, driver: Driver, on_event: OnEvent, services: _Services
    ) -> None:
        self._reload, self._store, self._driver = reload, store, driver
        self._on_event, self._services, config = on_event, services, reload.config
        key = config.security.key.public if config.security.key else None
        self._agentless_key = Key.generate("agentless", key) if key else None
        """It lasts as long as this process, and is never written down."""
        own_keys = {self._agentless_key and self._agentless_key.public, config.peer and key}
        self._allowed = self._read_allowed(config.allow) if config.allow else AllowList({})
        self._pair: Pair | None = None
        if config.peer:
            timeout_s, session = config.fleet.settings.timeout_s, secrets.randbits(62)
            self._pair = Pair(store, config.peer, key, timeout_s, session, self._start)
        self._turned: Pair | Journal = self._pair or self._start()
        driver.link.admits = lambda key: key in self._allowed.names_by_key or key in own_keys
        driver.link.patience_s = lambda: reload.config.fleet.settings.tick_s / 2
        self._http, self._announced = config.http, False
        self._listening = Listening(driver.link.listen(config.bind))

    @property
    def _journal(self) -> Journal | None:
        return self._turned.journal if isinstance(self._turned, Pair) else self._turned

    async def run(self) -> None:
        reload, driver = self._reload, self._driver
        jobs = [self._serve(), reload.run(self._take_up, self._announce)]
        jobs.append(reload.follow(lambda c: (c.keep_s, c.fleet.forget_after_s), self._tidy))
        jobs += [self._follow_allow_list(reload.first.allow)] if reload.first.allow else []
        with driver.pulsing(lambda: own.machine.board.pulses() if (own := self._journal) else []):
            try:
                await first_to_finish(*jobs)
            finally:
                driver.carry_out(self._turned.stop())

    def _start(self) -> Journal:
        fleet = self._reload.config.fleet
        machine = CoordinatorMachine(fleet, secrets.randbits(62), resumption_of(self._store, fleet))
        machine.triage.clock.calendar = lambda node: time.time()
        machine.triage.clock.origin = time.time() - asyncio.get_running_loop().time()
        machine.services += [service(machine.board) for service in self._services]
        machine.triage.fleet.awaited.add(FEEDER)
        if self._reload.first.allow:
            machine.membership.allow(self._allowed)
        journal = Journal(machine, self._store)
        journal.wake, journal.confirmed = self._driver.wake, self._confirmed
        self._dispatcher = Dispatcher(journal)
        return journal

    def _take_up(self, config: CoordinatorConfig) -> None:
        if journal := self._journal:
            journal.machine.reconfigure(config.fleet)
            self._configure_receivers(config)
        if self._pair:
            self._pair.timeout_s = config.fleet.settings.timeout_s

    def _configure_receivers(self, config: CoordinatorConfig) -> None:
        host, url = socket.gethostname(), self._listening.http
        for every_interface in ("//0.0.0.0:", "//[::]:"):
            url = url and url.replace(every_interface, f"//{host}:")
        instance = f"{host}:{urlsplit(self._listening.address).port}"
        self._dispatcher.configure(config.receivers, Sender(instance, config.external_url or url))

    def _role(self) -> tuple[Journal | None, bool]:
        return self._journal, bool(self._journal and not self._journal.machine.passive)

    async def _serve(self) -> None:
        while True:
            await self._serve_in_role(*self._role())

    async def _serve_in_role(self, journal: Journal | None, active: bool) -> None:
        """Until a coordinator of a pair takes over, or stands down."""
        reload, dashboard = self._reload, None
        routes: list[web.AbstractRouteDef] = [*standby_routes(reload.first.peer or "")]
        if journal and active and self._http:
            api = Api(journal, self._dispatcher.notifiers)
            dashboard = Dashboard(api, reload.config.caption)
            routes = [*api.routes(), *dashboard.routes(), web.get("/metrics", Metrics(api).get)]
        async with contextlib.AsyncExitStack() as stack:
            if self._http:
                url = await stack.enter_async_context(serve_http(self._http, routes))
                self._listening = self._listening.replace(http=url)
                self._http = replace(self._http, address=url.removeprefix("http://"))
            if journal:
                self._configure_receivers(reload.config)
            if not self._announced:
                self._announced = True
                self._on_event(self._listening)
            await first_to_finish(
                self._driver.run(self._turned, lambda: self._role() != (journal, active)),
                reload.follow(lambda config: config.feeder, self._feed if active else self._probe),
                *([self._dispatcher.run()] if journal else []),
                *([dashboard.follow()] if dashboard else []),
            )

    async def _feed(self, feeder: Feeder | None) -> None:
        if journal := self._journal:  # or it has just stood down
            machine, first = journal.machine, self._reload.first
            role = ActiveRole(machine, journal.wake, self._listening.address, self._agentless_key)
            if feeder:
                await feeder.feed(role, strict=self._reload.config is first and not first.peer)
            machine.membership.vouch_for(())
            machine.triage.fleet.say(FEEDER, None)
            journal.wake()
        await asyncio.Future()

    async def _probe(self, feeder: Feeder | None) -> None:
        while self._pair:
            self._pair.can_feed = feeder is not None and await feeder.is_reachable()
            await asyncio.sleep(self._pair.timeout_s / 2)

    async def _tidy(self, limits_s: tuple[float, float]) -> None:
        for _ in tidy(self._store, datetime.now(UTC), *limits_s):
            await asyncio.sleep(0)
        await asyncio.sleep(min(_TIDY_INTERVAL_S, *limits_s))

    def _announce(self, event: Event) -> None:
        (self._journal.machine.emit if self._journal else self._on_event)(event)
        self._driver.wake()

    async def _confirmed(self) -> None:
        """What the standby has, it will not page for again. A slow one must not delay a page."""
        pair, clock_s, newest = self._pair, asyncio.get_running_loop().time, self._store.newest
        until_s = clock_s() + _STANDBY_PATIENCE_S
        while pair and not pair.may_tell(clock_s(), newest if clock_s() < until_s else 0):
            await asyncio.sleep(0.005)

    async def _follow_allow_list(self, folder: Path) -> None:
        """Adding or revoking a host is adding or deleting its file."""
        names, refused, link = set[str](), 0, self._driver.link
        while True:
            await asyncio.sleep(_ALLOW_LIST_INTERVAL_S)
            journal, before, names = self._journal, names, set()
            with contextlib.suppress(OSError):
                names = set(os.listdir(folder))  # a glob takes ten times as long
            if names != before:
                try:
                    self._allowed = self._read_allowed(folder)
                except InputError as error:
                    self._announce(Warned(f"{error}; the last list stays in force"))
                if journal:
                    journal.machine.membership.allow(self._allowed)
                    journal.wake()
            if link.refused and not refused:
                self._announce(Log("refused a key that is not allowed"))
            if (refused := link.refused) and journal:
                journal.machine.board.traffic["refused_keys"] = refused

    def _read_allowed(self, folder: Path) -> AllowList:
        own = self._agentless_key
        try:
            return AllowList(read_allowed(folder), own.public if own else None)
        except OSError as error:
            raise InputError(f"cannot read the allow-list {folder}: {error.strerror}") from error
