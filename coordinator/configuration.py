"""What a live coordinator is told to do, and reading that again on SIGHUP."""

import asyncio
import math
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.coordinator.notify.webhooks import Receiver
from eigenwatch.coordinator.web.server import HttpConfig
from eigenwatch.protocol.events import Notice, OnEvent, Warned
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.phrases import counted

T = TypeVar("T")
_FIXED = {
    "bind": "--bind",
    "http": "--http or --token",
    "state": "--state",
    "security": "--key or --insecure",
    "allow": "--allow",
    "peer": "--peer",
}


class ActiveRole(NamedTuple):
    """An active coordinator, where it listens, and the key that admits agentless nodes."""

    machine: CoordinatorMachine
    wake: Callable[[], None]
    address: str
    key: Key | None


class Feeder(ABC):
    """What the daemon knows of the agentless nodes: something runs them while it is active."""

    @abstractmethod
    async def feed(self, role: ActiveRole, strict: bool) -> None:
        """Until cancelled. If `strict`, a source that has never worked raises InputError."""

    @abstractmethod
    async def is_reachable(self) -> bool:
        """Whether its source answers, so that a standby could take over."""


@dataclass(frozen=True, slots=True)
class CoordinatorConfig:
    fleet: Fleet
    bind: str
    http: HttpConfig | None = None
    state: Path | None = None
    security: Security = Security()
    allow: Path | None = None
    """The folder of allowed keys."""
    receivers: tuple[Receiver, ...] = ()
    caption: str = ""
    """A line for the top of the dashboard."""
    external_url: str | None = None
    keep_s: float = math.inf
    peer: str | None = None
    """Where the other coordinator of a pair listens."""
    feeder: Feeder | None = None

    def __post_init__(self) -> None:
        if self.peer is not None:
            split_address(self.peer)
        key = self.security.key
        if (key is None) != (self.allow is None):
            raise InputError("a coordinator takes --key and --allow together")
        if key and key.public != key.coordinator:
            raise InputError(f"--key is the key of the host {key.name!r}, not the coordinator's")


class Reload:
    def __init__(
        self, config: CoordinatorConfig, read_again: Callable[[], CoordinatorConfig] | None
    ) -> None:
        """From now on SIGHUP does not stop the process, unless there is nothing to read."""
        self.config = self.first = config
        self._read_again, self._asked, self._taken_up = read_again, asyncio.Event(), asyncio.Event()
        if read_again:
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._asked.set)

    async def follow(
        self, part: Callable[[CoordinatorConfig], T], job: Callable[[T], Coroutine[Any, Any, None]]
    ) -> None:
        """Run a job for one part of the configuration, and afresh whenever that part changes."""

        async def changes(since: T) -> None:
            while part(self.config) == since:
                self._taken_up.clear()
                await self._taken_up.wait()

        while True:
            await first_to_finish(job(part(self.config)), changes(part(self.config)))

    async def run(self, take_up: Callable[[CoordinatorConfig], None], announce: OnEvent) -> None:
        """`take_up` changes everything, or raises and changes nothing."""
        while await self._asked.wait() and self._read_again:
            self._asked.clear()
            try:
                new = await asyncio.to_thread(self._read_again)  # it may read a large baseline
            except Exception as error:  # it runs the user's own modules too
                announce(_refusal(error))
                continue
            try:
                take_up(new)
            except InputError as error:
                announce(_refusal(error))
                continue
            announce(Notice(f"read the configuration again: {_changes(self.config, new)}"))
            self.config = new
            self._taken_up.set()
            for name, flags in _FIXED.items():
                if getattr(new, name) != getattr(self.first, name):
                    announce(Warned(f"the change of {flags} takes effect only at a restart"))


def _refusal(error: Exception) -> Warned:
    cause = str(error) if isinstance(error, EigenwatchError) else repr(error)
    return Warned(f"the new configuration is refused, and the old one runs on: {cause}")


def _changes(old: CoordinatorConfig, new: CoordinatorConfig) -> str:
    was, now = ({w.name: encode_record(w) for w in c.fleet.settings.watches} for c in (old, new))
    watches = {
        "added": [name for name in now if name not in was],
        "changed": [name for name in now if was.get(name, now[name]) != now[name]],
        "removed": [name for name in was if name not in now],
    }
    said = [f"{verb} {', '.join(names)}" for verb, names in watches.items() if names]
    said = said or ["the same watches"]
    said += ["other metrics"] * (old.fleet.settings.metrics != new.fleet.settings.metrics)
    return "; ".join([*said, counted(len(new.receivers), "receiver")])
