"""Choosing where a node listens, and an address at which its children can reach it."""

import asyncio
import itertools
import socket
from collections.abc import Sequence

from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Log, Warned
from eigenwatch.protocol.transport.address import is_loopback, split_address
from eigenwatch.protocol.transport.link import Link
from eigenwatch.system.errors import InputError

_RETRY_S = 1.0
_EVERY_INTERFACE = ("0.0.0.0", "::")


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
