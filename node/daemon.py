"""The node process: a machine, where it listens, its source and its checkpoints."""

import asyncio
import contextlib
import dataclasses
import itertools
import math
import secrets
import signal
import socket
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eigenwatch.node.intake.feed import Feed
from eigenwatch.node.machine import NodeMachine
from eigenwatch.node.sources import SourceOptions, open_source
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Event, Log, OnEvent, Warned
from eigenwatch.protocol.machine import Machine, keyed
from eigenwatch.protocol.monitor.watch import Host, episodes_of
from eigenwatch.protocol.transport.address import coordinators_in, is_loopback, split_address
from eigenwatch.protocol.transport.driver import Driver, first_to_finish
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.transport.link import Link
from eigenwatch.protocol.tree import Profile
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import hold_folder
from eigenwatch.tables import TableFormat
from eigenwatch.tables.source import Position
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)

if TYPE_CHECKING:
    from eigenwatch.node.checkpoint.checkpointer import Checkpointer, Hold


_RETRY_S = 1.0
_EVERY_INTERFACE = ("0.0.0.0", "::")


@dataclasses.dataclass(frozen=True, slots=True)
class NodeConfig:
    coordinator: str
    name: str
    source: str = ""
    """Empty for a node that a program pushes rows to."""
    table_format: TableFormat = TableFormat()
    listen: str | None = None
    """Where its children connect. Default: a free port on the interface facing the coordinator."""
    advertise: str | None = None
    """The address that they dial, if it differs."""
    security: Security = Security()
    state: Path | None = None
    checkpoint_s: float = 10.0
    source_options: SourceOptions = SourceOptions()
    share_rows: bool = False
    """Whether the coordinator may fetch the rows around this host's troubles."""
    worker: bool = False
    """Whether it is one of a service's processes, which come and go."""
    profile: Profile = dataclasses.field(default_factory=Profile)

    def __post_init__(self) -> None:
        if not 0.01 <= self.checkpoint_s <= limits.MAX_WAIT_S:
            raise InputError(f"checkpoints must be 0.01 to {limits.MAX_WAIT_S:,} seconds apart")


@dataclasses.dataclass(slots=True)
class Joined:
    """A node that knows what is watched, with its last checkpoint restored."""

    machine: NodeMachine
    turned: Machine
    driver: Driver
    checkpointer: "Checkpointer | None"
    on_purpose: bool = True
    """Whether to be cancelled is to leave, or else to go missing."""

    async def keep(self, hold: "Hold" = contextlib.nullcontext()) -> None:
        """Write checkpoints, if there is a state folder, until cancelled."""
        if self.checkpointer:
            await self.checkpointer.run(self.machine, hold)
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def joined(
    config: NodeConfig,
    on_event: OnEvent,
    wrap: Callable[[NodeMachine], Machine] = lambda machine: machine,
) -> AsyncIterator[Joined]:
    """Join the fleet, and leave it cleanly when cancelled. `wrap` gives what the driver turns."""
    key = config.security.key
    with contextlib.ExitStack() as stack:
        checkpointer = None
        if config.state:
            from eigenwatch.node.checkpoint.checkpointer import Checkpointer  # and SQLite

            stack.enter_context(hold_folder(config.state, "node"))
            checkpointer = Checkpointer(
                config.state, config.name, config.checkpoint_s, lambda text: on_event(Log(text))
            )
        driver = stack.enter_context(Driver(on_event, config.security))
        dialled = coordinators_in(config.coordinator)
        address = await listen_for_children(
            driver.link, dialled, config.listen, config.advertise, on_event
        )
        coordinators = [keyed(one, key.coordinator if key else None) for one in dialled]
        incarnation = secrets.randbits(62)
        machine = NodeMachine(
            config.name, incarnation, address, coordinators, config.worker, config.profile
        )
        machine.host = Host(config.name, config.share_rows, time.time, episodes_of(incarnation))
        machine.resuming = checkpointer is not None
        driver.link.admits = machine.admits
        driver.link.patience_s = lambda: machine.settings.tick_s if machine.settings else math.inf
        turned = wrap(machine)
        await driver.run(turned, done=lambda: machine.settings is not None)
        stack.enter_context(driver.pulsing(machine.board.pulses))
        if checkpointer:
            checkpointer.resume(machine)
            machine.resuming = False
        node = Joined(machine, turned, driver, checkpointer)
        try:
            yield node
        except asyncio.CancelledError:
            driver.carry_out(machine.leave(node.on_purpose))
            raise


async def run_node(config: NodeConfig, on_event: OnEvent) -> None:
    """Serve until cancelled."""
    loop = asyncio.get_running_loop()

    def tell(event: Event) -> None:
        """From the source's thread."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(on_event, event)

    def log(text: str) -> None:
        tell(Log(text))

    loop.add_signal_handler(signal.SIGHUP, log, "SIGHUP: a node has nothing to read again")
    form = config.table_format
    source = open_source(config.source, form, config.source_options, config.security, tell)
    async with joined(config, on_event) as node:
        if node.checkpointer:
            source.position = node.checkpointer.position or Position()
        feed = Feed(source, node.machine, log)

        def on_poured() -> None:
            if node.checkpointer:
                node.checkpointer.position = source.position
            node.driver.wake()

        turning = node.driver.run(node.machine, feed.follow_watches)
        await first_to_finish(turning, feed.run(on_poured), node.keep())


async def listen_for_children(
    link: Link,
    coordinators: Sequence[str],
    listen: str | None,
    advertise: str | None,
    on_event: OnEvent,
) -> str:
    """Bind, and return the address to advertise. Port 0 in `advertise` means the bound one."""
    targets = list(map(split_address, coordinators))
    advertised = split_address(advertise) if advertise else None
    if advertised and advertised[0] in (*_EVERY_INTERFACE, "*"):
        raise InputError(f"--advertise needs an address that others can dial, not {advertise}")
    bound = link.listen(listen or _address(await _interface_facing(targets, on_event), 0))
    host, port = split_address(bound)
    if advertised:
        return _address(advertised[0], advertised[1] or port)
    if host in _EVERY_INTERFACE:
        host = await _interface_facing(targets, on_event)
    if is_loopback(host) and not is_loopback(targets[0][0]):
        # Debian, for one, resolves a host's own name to loopback.
        text = f"other hosts cannot reach this node at {host}: give --listen its network address"
        on_event(Warned(text))
    return _address(host, port)


def _address(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


async def _interface_facing(targets: Sequence[tuple[str, int]], on_event: OnEvent) -> str:
    """Connecting a datagram socket picks a route and sends nothing."""
    attempts = itertools.count()
    while True:
        target = targets[(attempt := next(attempts)) % len(targets)]
        family = socket.AF_INET6 if ":" in target[0] else socket.AF_INET
        try:
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                await asyncio.to_thread(probe.connect, target)
                return str(probe.getsockname()[0])
        except (OSError, UnicodeError) as error:
            if not attempt:
                on_event(Log(f"no route to {target[0]} yet: {error}"))
            await asyncio.sleep(_RETRY_S)
