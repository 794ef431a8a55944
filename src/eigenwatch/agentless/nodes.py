"""The nodes of the child process: starting and stopping them as their hosts come and go."""

import asyncio
import contextlib
import resource
import time
from collections.abc import Callable, Mapping

from eigenwatch.agentless.node import FedNode
from eigenwatch.agentless.orders import Orders, Report
from eigenwatch.protocol import limits
from eigenwatch.protocol.events.processes import Warned
from eigenwatch.protocol.machine import keyed
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.transport.link import Link
from eigenwatch.protocol.tree import Profile, Tag
from eigenwatch.system.errors import InputError
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)
from eigenwatch.watches.host.relearning import Past

_FILES_PER_NODE, _SPARE_FILES = 6, 100
_SOCKETS_PER_NODE = 3
_REFUSED_FOR_S = 600


class Nodes(dict[str, FedNode]):
    def __init__(self, orders: Orders, report: Callable[[Report], None]) -> None:
        self._orders, self._report, self._security = orders, report, Security(orders.key)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._pasts = dict(orders.pasts)
        self._refused: dict[str, float] = {}
        self._most = (_allow_files() - _SPARE_FILES) // _FILES_PER_NODE
        self._hub = Link(self._answer_handshakes, self._security)
        self._hub.make_room(_SOCKETS_PER_NODE * self._most)
        if key := orders.key:
            self._hub.admits = {key.public, key.coordinator}.__contains__
            self._hub.listen("tcp://127.0.0.1:0")
        self._join(orders.hosts)

    def follow(self, labels_by_host: Mapping[str, Mapping[str, str]], gone: set[str]) -> None:
        """A host whose labels have changed starts again."""
        query, profiles, now_s = self._orders.query, {}, time.monotonic()
        self._refused = {host: at_s for host, at_s in self._refused.items() if at_s > now_s}
        for host in labels_by_host.keys() - self._refused.keys():
            labels = labels_by_host[host]
            try:
                limits.check_name(host, "node")
                tags = tuple(Tag(n, labels[n]) for n in query.copied_labels if n in labels)
                profiles[host] = Profile(labels.get(query.group_by or "", ""), tags, True)
            except InputError as error:
                self._refuse(host, error)
        for host in [h for h in self if profiles.get(h, own := self[h].machine.profile) != own]:
            self._stop(host)
        for host in gone:
            self._stop(host)
        if new := {host: profiles[host] for host in sorted(profiles.keys() - self.keys())}:
            self._join(new)
        elif gone:
            self._report(Report([*self]))

    async def placed(self) -> None:
        """Until each knows what is watched. One that has failed takes the process with it."""
        while True:
            for host in [host for host, task in self._tasks.items() if task.done()]:
                try:
                    self._tasks[host].result()
                except InputError as error:
                    self._refuse(host, error)
                self._stop(host)
                self._report(Report([*self]))
            if all(node.machine.settings for node in self.values()):
                return
            await asyncio.sleep(0.05)

    def close(self) -> None:
        """Without a word, since no host has gone."""
        for host, task in self._tasks.items():
            task.cancel()
            self[host].driver.link.close()
        self._hub.close()

    def _join(self, profiles: Mapping[str, Profile]) -> None:
        if (count := len(self) + len(profiles)) > self._most:
            files = count * _FILES_PER_NODE + _SPARE_FILES
            raise InputError(f"{count:,} hosts need {files:,} open files: raise `ulimit -Hn`")
        key = self._orders.key
        coordinator = keyed(self._orders.coordinator, key.coordinator if key else None)
        for host, profile in profiles.items():
            driver = Driver(lambda event: None, self._security, self._hub)
            past = self._pasts.pop(host, None) or Past()
            node = self[host] = FedNode(host, profile, coordinator, driver, past)
            self._tasks[host] = asyncio.create_task(driver.run(node))
        self._report(Report([*self]))

    def _stop(self, host: str) -> None:
        self._tasks.pop(host).cancel()
        node = self.pop(host)
        if (past := node.past).open or past.dismissed:
            self._pasts[host] = past
        with node.driver:
            node.driver.carry_out(node.machine.leave(on_purpose=False))

    def _refuse(self, host: str, error: InputError) -> None:
        self._refused[host] = time.monotonic() + _REFUSED_FOR_S
        self._report(
            Report(said=Warned(f"the server's host {host[:128]!r} is not watched: {error}"))
        )

    def _answer_handshakes(self) -> None:
        while self._hub.pending():
            self._hub.receive()


def _allow_files() -> int:
    """A shell's usual limit of 1,024 is far below what a process may give itself."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_PER_NODE * limits.MAX_NODES + _SPARE_FILES
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
