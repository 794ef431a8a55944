"""What an operator has around a coordinator: receivers, Alertmanager, a browser."""

import asyncio
import contextlib
import json
import re
import time
from asyncio.subprocess import PIPE

import aiohttp
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.coordinator.notify.formats import Sender
from eigenwatch.coordinator.notify.notifier import Dispatcher, Timing
from eigenwatch.coordinator.notify.webhooks import receivers
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal, resumption_of
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import from_json
from eigenwatch.protocol.tree import Settings
from eigenwatch.watches.covariance.watch import CovarianceWatch
from support.processes import eventually
from support.stores import page_of

MARKUP = '</script><img src=x onerror=alert(1)>"\\{{.}}é'
"""A legal name that would be markup in a page, and would end a label value in metrics."""
HASTY = Timing(timeout_s=30, first_retry_s=0.01, longest_retry_s=0.05, repeat_s=0.05)


def incident(number, change, severity=1.5, **fields):
    return {
        "event": "incident",
        "watch": "covariance",
        "incident": number,
        "change": change,
        "cause": "fleet",
        "severity": severity,
        "alerts": 2,
        "text": "a moved",
        "columns": [{"name": "a", "share": 0.9, "mean": [0.0, 2.0], "spread": [1.0, 1.5]}],
        "correlations": [{"columns": ["a", "b"], "correlation": [0.9, -0.25]}],
        "nodes": [{"name": "host0", "share": 0.6}],
        **fields,
    }


async def fetch(url):
    async with aiohttp.ClientSession() as client, client.get(url) as answer:
        assert answer.status == 200
        return await answer.text()


async def scrape(url):
    """Each sample's value, by its name and then the values of its labels in their names' order."""
    families = text_string_to_metric_families(await fetch(f"{url}/metrics"))
    return {
        (s.name.removeprefix("eigenwatch_"), *(v for _, v in sorted(s.labels.items()))): s.value
        for family in families
        for s in family.samples
    }


class Inbox:
    """A webhook receiver. `answer` gives each request's status."""

    def __init__(self):
        self.attempts, self.accepted = [], []
        self.answer, self.headers = lambda body: 200, {}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self._take)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    async def _take(self, request):
        body = await request.json()
        self.attempts.append(request)
        if (status := self.answer(body)) is None:
            await asyncio.Event().wait()
        if status == 200:
            self.accepted.append(body)
        headers = {"Location": f"{self.url}/elsewhere", **self.headers}
        return web.Response(status=status, text=str(request.url), headers=headers)

    async def holds(self, count):
        await eventually(lambda: len(self.accepted) >= count, f"{count} notifications")
        return self.accepted


class Alertmanager:
    """The real one, with clustering off. It notifies `onward`."""

    def __init__(self, program, folder, onward, route=None):
        route = {"group_by": ["..."], "group_wait": "0s", **(route or {})}
        route |= {"receiver": "on", "group_interval": "1s"}
        config = {
            "route": route,
            "receivers": [{"name": "on", "webhook_configs": [{"url": onward}]}],
        }
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        files = [f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/data"]
        self._command = [program, *files, "--cluster.listen-address="]
        self.program, self._address = program, "127.0.0.1:0"

    async def start(self):
        listen = f"--web.listen-address={self._address}"
        self._process = await asyncio.create_subprocess_exec(*self._command, listen, stderr=PIPE)
        async for line in self._process.stderr:
            if found := re.search(r'Listening on" address=(\S+)', line.decode()):
                self._address, self.url = found[1], f"http://{found[1]}"
                return
        raise AssertionError("Alertmanager did not start")

    async def stop(self):
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()

    async def firing(self):
        return json.loads(await fetch(f"{self.url}/api/v2/alerts"))

    async def quiet(self):
        return not await self.firing()


class Post:
    """A journal on disk and its notifiers. The test says which conditions hold."""

    def __init__(self, folder, watch="covariance"):
        watches = (CovarianceWatch(("a", "b"), 10, name=watch),)
        self.store = Store(folder / "coordinator.sqlite")
        fleet = Fleet(Settings(watches, 1e6, 1e6))
        self.machine = CoordinatorMachine(fleet, 1, resumption_of(self.store, fleet))
        self.machine.triage.clock.calendar = lambda node: time.time()
        self.journal = Journal(self.machine, self.store)
        self.incidents, self.now_s = self.machine.triage.incidents, 0.0

    def turn(self, wait_s=0):
        self.now_s += wait_s
        self.journal.advance(self.now_s)

    def announce(self, *events):
        for event in events:
            self.machine.emit(from_json(event))
        self.turn()

    def say(self, kind, text="a moved", severity=1.5, **fields):
        """One condition holds, or with `over`, has ended. The others stay as they are."""
        source = "covariance", "hosts"
        condition = Condition(kind, text, "covariance", severity=severity, **fields)
        if node := condition.node:
            self.machine.membership.members.setdefault(node, Member(Presence.NEW, ticks_left=1e9))
        others = [c for c in self.incidents.standing(source) if c.key != condition.key]
        self.incidents.hold(source, [*others, condition])
        self.turn()

    def end(self, kind, **fields):
        self.say(kind, over=True, **fields)

    def said(self, kind):
        return [event["text"] for event in page_of(self.store, kinds=[kind]) if "receiver" in event]

    @contextlib.asynccontextmanager
    async def delivering(self, webhook=None, alertmanager=None, timing=HASTY, instance="here:1"):
        dispatcher = Dispatcher(self.journal, timing)
        self.journal.wake = self.turn
        given = receivers([webhook] * bool(webhook), [alertmanager] * bool(alertmanager))
        dispatcher.configure(given, Sender(instance, "http://127.0.0.1:1"))
        task = asyncio.create_task(dispatcher.run())
        try:
            yield dispatcher.notifiers[0]
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
