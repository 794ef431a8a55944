"""The live coordinator process: a machine, its store, its link and its HTTP server."""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from eigenwatch.coordinator.configuration import CoordinatorConfig, Reload
from eigenwatch.coordinator.feeder import Feeder, Post
from eigenwatch.coordinator.fleet.conditions import FEEDER
from eigenwatch.coordinator.fleet.counts import Counts
from eigenwatch.coordinator.machine import CoordinatorMachine, Service
from eigenwatch.coordinator.notify.dispatcher import Dispatcher
from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.pair.machine import Pair
from eigenwatch.coordinator.store.database import Store, open_store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.resumption import stored_groups
from eigenwatch.coordinator.store.retention import tidy
from eigenwatch.coordinator.web.api import IncidentRoutes
from eigenwatch.coordinator.web.dashboard.routes import Dashboard
from eigenwatch.coordinator.web.fleet_api import fleet_routes
from eigenwatch.coordinator.web.metrics import metrics_route
from eigenwatch.coordinator.web.server import serve_http
from eigenwatch.coordinator.web.standby import standby_routes
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.processes import Listening, Log, Warned
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import Key, read_allowed
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.system.errors import InputError
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)

_ALLOW_LIST_INTERVAL_S = 0.5
_TIDY_INTERVAL_S = 600
_STANDBY_PATIENCE_S = 1.0

__all__ = ["CoordinatorConfig", "run_coordinator"]


async def run_coordinator(
    config: CoordinatorConfig,
    on_event: OnEvent,
    read_again: Callable[[], CoordinatorConfig] | None = None,
    services: Sequence[Callable[[Switchboard], Service]] = (),
) -> None:
    """Serve until cancelled. SIGHUP calls `read_again`, if there is one."""
    reload = Reload(config, read_again)
    with open_store(config.state) as store, Driver(on_event, config.security) as driver:
        daemon = _Daemon(reload, store, driver, on_event, services)
        with driver.pulsing(daemon.pulses):
            try:
                await first_to_finish(daemon.serve(), _tidy(store, reload))
            finally:
                driver.carry_out(daemon.turned.stop())


class _Daemon:
    def __init__(
        self,
        reload: Reload,
        store: Store,
        driver: Driver,
        on_event: OnEvent,
        services: Sequence[Callable[[Switchboard], Service]],
    ) -> None:
        self._reload, self._store, self._driver = reload, store, driver
        self._on_event, self._services = on_event, services
        self._first = config = reload.config
        self._key = config.security.key.public if config.security.key else None
        self._allowed = _allowed(config.allow) if config.allow else {}
        self._agentless_key = Key.generate("agentless", self._key) if self._key else None
        """It lasts as long as this process, and is never written down."""
        self._own_keys = {
            self._agentless_key and self._agentless_key.public,
            config.peer and self._key,
        }
        self._http, self._announced = config.http, False
        self._pair: Pair | None = None
        if config.peer:
            timeout_s, session = config.fleet.settings.timeout_s, secrets.randbits(62)
            self._pair = Pair(store, config.peer, self._key, timeout_s, session, self._start)
        self.turned: Pair | Journal = self._pair or self._start()
        driver.link.admits = lambda key: key in self._allowed or key in self._own_keys
        driver.link.patience_s = lambda: self._reload.config.fleet.settings.tick_s / 2
        self._listening = Listening(driver.link.listen(config.bind))

    @property
    def _journal(self) -> Journal | None:
        return self.turned.journal if isinstance(self.turned, Pair) else self.turned

    def pulses(self) -> list[tuple[Route, bytes]]:
        journal = self._journal
        return journal.machine.board.pulses() if journal else []

    async def serve(self) -> None:
        while True:
            await self._serve_in_role()

    def _start(self) -> Journal:
        fleet = self._reload.config.fleet
        running = fleet.for_groups(stored_groups(self._store))
        resumption = self._store.resumption(running.settings.watches)
        machine = CoordinatorMachine(fleet, secrets.randbits(62), resumption)
        machine.triage.clock.calendar = lambda node: time.time()
        machine.triage.clock.origin = time.time() - asyncio.get_running_loop().time()
        machine.services += [service(machine.board) for service in self._services]
        machine.triage.fleet.awaited.add(FEEDER)
        machine.membership.agentless_key = (
            self._agentless_key.public if self._agentless_key else None
        )
        if self._first.allow:
            machine.membership.allow(self._allowed)
        journal = Journal(machine, self._store)
        if self._first.peer:
            journal.confirmed = self._confirmed
        return journal

    async def _serve_in_role(self) -> None:
        """Until a coordinator of a pair takes over, or stands down."""
        config, journal, wake = self._reload.config, self._journal, self._driver.wake
        active = journal and not journal.machine.passive
        dispatcher = journal and Dispatcher(journal, wake)
        routes: list[web.AbstractRouteDef] = [*standby_routes(self._first.peer or "")]
        jobs: list[Callable[[], Coroutine[Any, Any, None]]] = [dispatcher.run] if dispatcher else []
        jobs.append(partial(self._feed, journal.machine) if journal and active else self._probe)
        if journal and dispatcher and active and self._http:
            counts = Counts(journal.machine.membership, wake)
            dashboard = Dashboard(journal, dispatcher.notifiers, counts, config.caption, wake)
            routes = [
                *fleet_routes(journal, counts, wake),
                *IncidentRoutes(journal, wake).routes(),
                *dashboard.routes(),
                metrics_route(journal, dispatcher.notifiers, counts),
            ]
            jobs.append(dashboard.follow)

        def take_up(new: CoordinatorConfig, changed: bool = True) -> None:
            if self._pair:
                self._pair.timeout_s = new.fleet.settings.timeout_s
            if journal and changed:
                journal.machine.reconfigure(new.fleet)
            if dispatcher:
                dispatcher.configure(new.receivers, _sender(self._listening, new.external_url))

        def is_over() -> bool:
            return self._journal is not journal or bool(
                journal and active == journal.machine.passive
            )

        async with contextlib.AsyncExitStack() as stack:
            if self._http:
                url = await stack.enter_async_context(serve_http(self._http, routes))
                self._listening = self._listening.replace(http=url)
                self._http = replace(self._http, address=url.removeprefix("http://"))
            take_up(config, changed=False)
            if not self._announced:
                self._announced = True
                self._on_event(self._listening)
            jobs += (
                [partial(self._follow_allow_list, self._first.allow)] if self._first.allow else []
            )
            turning = self._driver.run(self.turned, is_over)
            reloading = self._reload.run(take_up, self._announce)
            await first_to_finish(turning, reloading, *(job() for job in jobs))

    async def _feed(self, machine: CoordinatorMachine) -> None:
        """Run the agentless nodes, and start them again if a reload changes their rows."""
        post = Post(machine, self._driver.wake, self._listening.address, self._agentless_key)
        while True:
            config = self._reload.config
            if config.feeder:
                feeding = config.feeder.feed(post, strict=config is self._first and not config.peer)
                await first_to_finish(feeding, self._feeder_changed(config.feeder))
            else:
                machine.membership.vouch_for(())
                machine.triage.fleet.say(FEEDER, None)
                post.wake()
                await self._feeder_changed(None)

    async def _feeder_changed(self, feeder: Feeder | None) -> None:
        while self._reload.config.feeder == feeder:
            await self._reload.changed(self._reload.config)

    async def _probe(self) -> None:
        assert self._pair is not None
        while True:
            feeder = self._reload.config.feeder
            self._pair.can_feed = feeder is not None and await feeder.is_reachable()
            await asyncio.sleep(self._pair.timeout_s / 2)

    def _announce(self, event: Event) -> None:
        if journal := self._journal:
            journal.machine.emit(event)
            self._driver.wake()
        else:
            self._on_event(event)

    async def _confirmed(self) -> None:
        """What the standby has, it will not page for again. A slow one must not delay a page."""
        pair, clock_s, newest = self._pair, asyncio.get_running_loop().time, self._store.newest
        assert pair is not None
        until_s = clock_s() + _STANDBY_PATIENCE_S
        while not pair.may_tell(clock_s()) or (
            pair.confirmed is not None and pair.confirmed < newest and clock_s() < until_s
        ):
            await asyncio.sleep(0.005)

    async def _follow_allow_list(self, folder: Path) -> None:
        """Adding or revoking a host is adding or deleting its file."""
        names, refused, link, journal = set[str](), 0, self._driver.link, self._journal
        while True:
            await asyncio.sleep(_ALLOW_LIST_INTERVAL_S)
            if (present := _names_in(folder)) != names:
                names = present
                try:
                    self._allowed = _allowed(folder)
                except InputError as error:
                    self._announce(Warned(f"{error}; the last list stays in force"))
                if journal:
                    journal.machine.membership.allow(self._allowed)
                    self._driver.wake()
            if link.refused and not refused:
                self._announce(Log("refused a key that is not allowed"))
            if (refused := link.refused) and journal:
                journal.machine.board.traffic["refused_keys"] = refused


def _sender(listening: Listening, external_url: str | None) -> Sender:
    host, url = socket.gethostname(), listening.http
    for every_interface in ("//0.0.0.0:", "//[::]:"):
        url = url and url.replace(every_interface, f"//{host}:")
    return Sender(f"{host}:{urlsplit(listening.address).port}", external_url or url)


async def _tidy(store: Store, reload: Reload) -> None:
    while True:
        config = reload.config
        limits_s = config.keep_s, config.fleet.forget_after_s
        for _ in tidy(store, datetime.now(UTC), *limits_s):
            await asyncio.sleep(0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(_TIDY_INTERVAL_S, *limits_s)):
                await reload.changed(config)


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # a glob takes ten times as long
    except OSError:
        return set()


def _allowed(folder: Path) -> dict[str, str]:
    try:
        return read_allowed(folder)
    except OSError as error:
        raise InputError(f"cannot read the allow-list {folder}: {error.strerror}") from error
