"""The child process: it asks the server for every host's rows, and gives each node its own."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import Future
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from eigenwatch.agentless.nodes import History, Nodes
from eigenwatch.agentless.orders import ChildReport, Orders
from eigenwatch.models.arrays import Table
from eigenwatch.node.sources.prometheus.history import HOSTS_NAMED, Server
from eigenwatch.protocol.events import Log, Notice, Warned
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.phrases import counted
from eigenwatch.system.times import show_duration
from eigenwatch.tables import TIME
from eigenwatch.tables.source import select_rows
from eigenwatch.watches.host.relearning import found_s

T = TypeVar("T")
_DAY_S = 86_400
_ROWS_AT_FIRST = 1_000_000
"""With more history than this, a fleet begins with the last day."""
_DEEPENED = 25
"""So many hosts at a time then learn the rest, each with a second check in memory."""
_SCRAPE_S = 10
"""A sample is stored only once its scrape has ended, which by default may take this long."""
_ROWS_TO_VANISH = 3
_STARVED_S = 900
"""Prometheus itself gives up on a series after five minutes."""
_RETRY_S, _PROGRESS_S = 5, 10
_CATCH_UP_STEPS, _CATCH_UP_PAUSE_S = 30, 0.1
"""The pooled watches are shown so many stages of each page that was missed."""


async def in_thread(ask: Callable[[], T]) -> T:
    """Not an executor: a slow server must not hold up the exit."""
    answer = Future[T]()

    def run() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(ask())
            except Exception as error:
                answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(answer)


class Feeding:
    """Rows fall on whole multiples of the interval, which are called steps."""

    def __init__(
        self,
        orders: Orders,
        server: Server,
        history_s: float,
        report: Callable[[ChildReport], None],
    ) -> None:
        self._orders, self._server, self._report = orders, server, report
        self._fields, self._interval_s = orders.query.fields, server.interval_s
        self._step = self._due() - 1
        """The last that the nodes have had."""
        self._history = math.floor(history_s / self._interval_s)
        """In steps."""
        self._nodes = Nodes(orders, report)
        self._absent_since: dict[str, int] = {}
        self._blank = False
        self._shallow: list[str] = []
        """The hosts that have learnt only from the last day."""
        self._said_s = time.monotonic()
        self._warn = cache(lambda text: report(ChildReport(said=Warned(text))))
        """Once for each text, from any thread."""

    async def run(self) -> None:
        with contextlib.closing(self._nodes):
            await first_to_finish(self._feed(), self._pulse())

    async def _pulse(self) -> None:
        while True:
            self._report(ChildReport())
            await asyncio.sleep(self._orders.timeout_s)

    async def _feed(self) -> None:
        await self._check()
        deepening = self._deepen()
        while True:
            step = self._due()
            fault = await self._find_hosts(step)
            await self._follow(step)
            await self._welcome()
            if step < self._step - _ROWS_TO_VANISH:
                fault = "the coordinator's clock has been set back behind the server's last row"
            self._report(ChildReport(fault=fault))
            while self._due() == step:
                await anext(deepening)

    def _wait_s(self, step: int) -> float:
        return step * self._interval_s + min(self._interval_s, _SCRAPE_S) - time.time()

    def _due(self) -> int:
        return math.floor(-self._wait_s(0) / self._interval_s)

    async def _check(self) -> None:
        span_s = time.time() - (self._history + 1) * self._interval_s, time.time()
        try:
            await in_thread(lambda: self._server.check(self._fields, *span_s, self._warn))
        except EigenwatchError as error:
            if self._orders.strict:
                raise InputError(str(error)) from error
            self._warn(str(error))
        self._server.complain = self._warn

    async def _ask(self, ask: Callable[[], T]) -> T:
        """Until the server answers. Its failure is one fault, whatever the number of hosts."""
        began_s = time.monotonic()
        while True:
            try:
                return await in_thread(ask)
            except EigenwatchError as error:
                self._absent_since.clear()  # a server that restarts must find its targets again
                if time.monotonic() - began_s >= self._orders.timeout_s:
                    self._report(ChildReport(fault=str(error)))
            await asyncio.sleep(min(self._interval_s, _RETRY_S))

    async def _find_hosts(self, step: int) -> str | None:
        """If no host at all has a series, that is the server's fault, which it returns."""
        query, at_s = self._orders.query, step * self._interval_s
        labels = [*query.copied_labels, *filter(None, [query.group_by])]
        found = await self._ask(lambda: self._server.hosts(self._fields, at_s, labels))
        since = {h: self._absent_since.get(h, step) for h in self._nodes.keys() - found.keys()}
        patience = max(_ROWS_TO_VANISH - 1, self._orders.timeout_s / self._interval_s)
        gone = {host for host, first in since.items() if step - first >= patience}
        self._absent_since = since
        if not found and gone == self._nodes.keys() and len(gone) != 1:
            self._blank = True
            return f"{self._server.api.name} has no present series of the watched columns"
        if self._blank:  # its targets come back one by one
            self._blank, self._absent_since, gone = False, {}, set()
        self._nodes.follow(found, gone)
        return "" if found or gone else None

    async def _pages(
        self, first: int, last: int, hosts: Collection[str]
    ) -> AsyncIterator[tuple[int, dict[str, Table]]]:
        """Each with its last step."""
        named = hosts if len(hosts) <= HOSTS_NAMED and len(hosts) < len(self._nodes) else None
        for times_s in self._server.pages(first, last, len(named or self._nodes)) if hosts else ():
            tables = await self._ask(partial(self._server.rows, self._fields, times_s, named))
            step = round(times_s[-1] / self._interval_s)
            yield step, {host: tables[host] for host in hosts if host in tables}

    async def _follow(self, step: int) -> None:
        """Give the nodes all that they have not had, which after an outage may be much."""
        nodes = {host: node for host, node in self._nodes.items() if not node.machine.resuming}
        self._step = max(self._step, step - self._history - 1)
        async for last, tables in self._pages(self._step + 1, step, nodes):
            stages = np.linspace(self._step, last, min(last - self._step, _CATCH_UP_STEPS) + 1)
            for after_s, until_s in pairwise((stages.round() + 0.5) * self._interval_s):
                for host, table in tables.items():
                    start, end = table[TIME].searchsorted((after_s, until_s))
                    if start < end:
                        nodes[host].pour(select_rows(table, slice(start, end)))
                await asyncio.sleep(_CATCH_UP_PAUSE_S)
            self._step = last
        self._step = max(self._step, step)
        starved_s = _STARVED_S + _ROWS_TO_VANISH * self._interval_s
        for node in nodes.values():
            node.polls_in_vain += 1  # not steps, of which the server's own outage may leave many
            if node.polls_in_vain * self._interval_s > starved_s:
                node.machine.supply.fault = f"has had no rows for {show_duration(starved_s)}"

    async def _welcome(self) -> None:
        """New nodes learn their hosts' past."""
        nodes, steps = self._nodes, self._history
        await nodes.placed()
        new = [host for host, node in nodes.items() if node.machine.resuming]
        if len(new) * steps > _ROWS_AT_FIRST:
            spans_s = (w.span_s or 0 for host in new for w in nodes[host].machine.watches)
            steps = min(steps, math.ceil(max((_DAY_S, *spans_s)) / self._interval_s))
        async for step in self._learn(new, steps):
            done = max(1 - (self._step - step) / max(steps, 1), 0)
            self._show(f"Learning the past of {counted(len(new), 'host')}: {done:.0%}")
        checked = (h for h in new if any(i.self_check for i in nodes[h].machine.intakes.values()))
        shallow = [*checked] if steps < self._history else []
        self._shallow += shallow
        if new:
            rows = sum(
                max((i.rows for i in nodes[h].machine.intakes.values()), default=0) for h in new
            )
            text = f"Watching {counted(len(new), 'host')}, from {counted(rows, 'row')} of history"
            self._report(ChildReport(said=Notice(text + "; the rest will follow" * bool(shallow))))

    async def _deepen(self) -> AsyncIterator[None]:
        """What to do between polls. It yields after each page, so that new rows need not wait."""
        while True:
            hosts, self._shallow = self._shallow[:_DEEPENED], self._shallow[_DEEPENED:]
            async for _ in self._learn([h for h in hosts if h in self._nodes], self._history):
                left = len(hosts) + len(self._shallow)
                self._show(f"Hosts that have yet to learn their older history: {left:,}", 6)
                yield
            if hosts and not self._shallow:
                self._report(
                    ChildReport(said=Notice("Every host has now learnt from its whole history"))
                )
            if not hosts:
                await asyncio.sleep(min(self._wait_s(self._due() + 1), _RETRY_S))
            yield

    async def _learn(self, hosts: list[str], steps: int) -> AsyncIterator[int]:
        """Yields the last step of each page.

        A host with an open incident learns from as long before that as the others do before now.
        """
        nodes, last = {host: self._nodes[host] for host in hosts}, self._step
        histories = {h: History(n.machine, self._interval_s, n.past) for h, n in nodes.items()}
        opened = {h: min(map(found_s, n.past.open)) for h, n in nodes.items() if n.past.open}
        oldest = min((last, *(math.floor(at_s / self._interval_s) for at_s in opened.values())))
        first = max(oldest, last - self._history) - steps
        for stretch in ((first, last - steps - 1, opened), (last - steps, last, hosts)):
            async for step in self._pour(histories, *stretch):
                yield step
        async for _ in self._pour(histories, last + 1, self._step, hosts):
            pass  # what has come meanwhile, and no more may come before the nodes take it
        for host, history in histories.items():
            nodes[host].take(history, asyncio.get_running_loop().time())

    async def _pour(
        self, histories: dict[str, History], first: int, last: int, hosts: Collection[str]
    ) -> AsyncIterator[int]:
        async for step, tables in self._pages(first, last, hosts):
            for host, table in tables.items():
                histories[host].pour(table)
                await asyncio.sleep(0)
            yield step

    def _show(self, progress: str, seldom: int = 1) -> None:
        if time.monotonic() - self._said_s >= seldom * _PROGRESS_S:
            self._said_s = time.monotonic()
            self._report(ChildReport(said=Log(progress)))
