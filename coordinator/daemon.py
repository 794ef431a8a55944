"""The live coordinator process: a machine, its store, its link and its HTTP server."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from eigenwatch.coordinator.configuration import CoordinatorConfig, Reload
from eigenwatch.coordinator.fleet.counts import Counts
from eigenwatch.coordinator.machine import CoordinatorMachine, Service
from eigenwatch.coordinator.notify.dispatcher import Dispatcher
from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.store.database import Store, open_store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.retention import tidy
from eigenwatch.coordinator.web.api import IncidentRoutes
from eigenwatch.coordinator.web.dashboard.routes import Dashboard
from eigenwatch.coordinator.web.fleet_api import fleet_routes
from eigenwatch.coordinator.web.metrics import metrics_route
from eigenwatch.coordinator.web.server import serve_http
from eigenwatch.protocol.events import Event, OnEvent
from eigenwatch.protocol.events.processes import Listening, Log, Warned
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import read_allowed
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.system.errors import InputError
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)

_ALLOW_LIST_INTERVAL_S = 0.5
_TIDY_INTERVAL_S = 600

__all__ = ["CoordinatorConfig", "run_coordinator"]


async def run_coordinator(
    config: CoordinatorConfig,
    on_event: OnEvent,
    read_again: Callable[[], CoordinatorConfig] | None = None,
    services: Sequence[Callable[[Switchboard], Service]] = (),
) -> None:
    """Serve until cancelled. SIGHUP calls `read_again`, if there is one."""
    reload = Reload(config, read_again)
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(open_store(config.state))
        resumption = store.resumption(config.fleet.settings.watches)
        machine = CoordinatorMachine(config.fleet, secrets.randbits(62), resumption)
        machine.triage.clock.calendar = lambda node: time.time()
        machine.triage.clock.origin = time.time() - asyncio.get_running_loop().time()
        machine.services += [service(machine.board) for service in services]
        journal = Journal(machine, store)
        driver = stack.enter_context(Driver(on_event, config.security))
        stack.enter_context(driver.pulsing(machine.board.pulses))
        listening = Listening(driver.link.listen(config.bind))
        dispatcher = Dispatcher(journal, driver.wake)
        if config.http:
            counts = Counts(machine.membership, driver.wake)
            dashboard = Dashboard(journal, dispatcher.notifiers, counts, config.caption)
            routes = [
                *fleet_routes(journal, counts, driver.wake),
                *IncidentRoutes(journal, driver.wake).routes(),
                *dashboard.routes(),
                metrics_route(journal, dispatcher.notifiers, counts),
            ]
            url = await stack.enter_async_context(serve_http(config.http, routes))
            listening = listening.replace(http=url)
        if config.allow:
            driver.link.admits = machine.membership.admits
            machine.membership.allow(_allowed(config.allow))

        def take_up(new: CoordinatorConfig) -> None:
            if new is not config:
                machine.reconfigure(new.fleet)
            dispatcher.configure(new.receivers, _sender(listening, new.external_url))

        def announce(event: Event) -> None:
            machine.emit(event)
            driver.wake()

        take_up(config)
        on_event(listening)
        jobs = [reload.run(take_up, announce), dispatcher.run(), _tidy(store, reload)]
        jobs += [dashboard.follow()] if config.http else []
        jobs += [_follow_allow_list(config.allow, machine, driver)] if config.allow else []
        try:
            await first_to_finish(driver.run(journal), *jobs)
        finally:
            driver.carry_out(machine.stop())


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


def _allowed(folder: Path) -> dict[str, str]:
    try:
        return read_allowed(folder)
    except OSError as error:
        raise InputError(f"cannot read the allow-list {folder}: {error.strerror}") from error


async def _follow_allow_list(folder: Path, machine: CoordinatorMachine, driver: Driver) -> None:
    """Adding or revoking a host is adding or deleting its file."""
    names, refused = set[Path](), 0
    while True:
        await asyncio.sleep(_ALLOW_LIST_INTERVAL_S)
        if (present := set(folder.glob("*"))) != names:
            names = present
            try:
                machine.membership.allow(_allowed(folder))
            except InputError as error:
                machine.emit(Warned(f"{error}; the last list stays in force"))
            driver.wake()
        if driver.link.refused != refused:
            if not refused:
                machine.emit(Log("refused a key that is not allowed"))
            refused = machine.board.traffic["refused_keys"] = driver.link.refused
