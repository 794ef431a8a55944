"""A real Prometheus server with a generated past, which goes on scraping a generated fleet."""

import asyncio
import json
import shutil
import socket
import time
import urllib.request

import numpy as np
import pytest
from aiohttp import web

from eigenwatch.http_client import HttpClient
from support.processes import eventually

INTERVAL_S = 0.25
needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def fetch(url):
    def read():
        try:
            with urllib.request.urlopen(url, timeout=10) as answer:
                return answer.read().decode()
        except OSError:
            return ""

    return await asyncio.to_thread(read)


class Estate:
    """Hosts such as web1, whose `queue` is noise about `levels`, and the alerts sent of them."""

    def __init__(self, folder, daemons):
        self.folder, self.daemons = folder, daemons
        self.levels = {"web0": 20, "web1": 20, "web2": 20, "db0": 500, "db1": 500}
        self.random = np.random.default_rng(0)
        self.address, self.told = free_address(), []
        self._server = self._runner = self._relay = None
        self._relayed, self._relay_port, self._scrapes = set(), 0, 0

    async def open(self, added=lambda host, age_s: 0, also_scraped=()):
        """`added` shapes the last 200 seconds."""
        app = web.Application()
        app.add_routes([web.get("/metrics", self._page), web.post("/hook", self._hook)])
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._own = f"127.0.0.1:{self._runner.addresses[0][1]}"
        job = {"honor_labels": True, "scrape_interval": f"{1000 * INTERVAL_S:.0f}ms"}
        jobs = [job | {"job_name": "fleet", "static_configs": [{"targets": [self._own]}]}]
        jobs += [{"job_name": "eigenwatch", "scrape_interval": "1s"} for _ in also_scraped[:1]]
        jobs[-1].setdefault("static_configs", [{"targets": list(also_scraped)}])
        (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": jobs}))
        now_s, lines = time.time(), []
        for host in self.levels:
            ages_s = np.arange(200, 0, -INTERVAL_S)
            lines += [f"{self._sample(host, added(host, a))} {now_s - a:.3f}" for a in ages_s]
        (self.folder / "past.txt").write_text("\n".join([*lines, "# EOF\n"]))
        command = [
            "promtool",
            "tsdb",
            "create-blocks-from",
            "--quiet",
            "openmetrics",
            "past.txt",
            "tsdb",
        ]
        assert await (await asyncio.create_subprocess_exec(*command, cwd=self.folder)).wait() == 0
        await self.start_server()
        await self.connect()

    async def start_server(self):
        flags = "--storage.tsdb.path=tsdb", f"--web.listen-address={self.address}"
        flags += ("--log.level=error",)
        self._server = await asyncio.create_subprocess_exec(
            "prometheus",
            *flags,
            "--config.file=prometheus.yml",
            cwd=self.folder,
        )

        async def scraping():
            return '"health":"up"' in await fetch(f"http://{self.address}/api/v1/targets")

        await eventually(scraping, "a scrape")

    async def stop_server(self):
        if self._server and self._server.returncode is None:
            self._server.kill()
            await self._server.wait()

    async def connect(self):
        """The coordinators reach the server by a relay, so that it can be cut off."""
        self._relay = await asyncio.start_server(self._carry, "127.0.0.1", self._relay_port)
        self._relay_port = self._relay.sockets[0].getsockname()[1]

    def cut_off(self):
        self._relay.close()
        for writer in self._relayed:
            writer.close()

    async def close(self):
        await self.daemons.kill_all()
        await self.stop_server()
        if self._relay:
            self.cut_off()
        if self._runner:
            await self._runner.cleanup()

    @property
    def options(self):
        return (
            *("--prometheus", f"http://127.0.0.1:{self._relay_port}", "--interval", INTERVAL_S),
            *("--columns", "queue", "--window", 600, "--since", "3m", "--node-timeout", 3),
            *("--group-by", "job", "--copy-labels", "team", "--json"),
            *("--webhook", f"http://{self._own}/hook"),
        )

    async def coordinator(self, *more, bind="tcp://127.0.0.1:0", http="127.0.0.1:0"):
        where = "--bind", bind, "--http", http
        daemon = await self.daemons.start("coordinator", *self.options, *where, *more)
        daemon.url = (await daemon.event("listening"))["http"]
        daemon.call = lambda *asked, **query: asyncio.to_thread(
            HttpClient(daemon.url).call, *asked, **query
        )
        return daemon

    async def rows_pass(self, coordinator, count=20):
        """Until every host that is there is scored, and has had so many more rows."""
        first = {}

        async def passed():
            nodes = json.loads(await fetch(f"{coordinator.url}/api/status") or "{}").get(
                "nodes", ()
            )
            rows = {n["name"]: n["rows"] for n in nodes if n["state"] == "ok" and n["scoring"]}
            first.update(rows | first)
            return all(host in rows and rows[host] >= first[host] + count for host in self.levels)

        await eventually(passed, "rows at every host")

    async def scrapes_pass(self, count):
        until = self._scrapes + count
        await eventually(lambda: self._scrapes >= until, "scrapes")

    def pages(self):
        """Each incident's cause, its first host, and whether it still fires."""
        latest = {body["incident"]: body for body in self.told}
        return [
            (
                one["alertname"].removeprefix("Eigenwatch"),
                *[n["name"] for n in one["nodes"][:1]],
                one["status"],
            )
            for one in latest.values()
        ]

    def _sample(self, host, added=0):
        job = host.rstrip("0123456789")
        value = self.levels[host] + added + self.random.uniform(-3, 3)
        return f'queue{{instance="{host}",job="{job}",team="{job}-team"}} {value}'

    async def _page(self, request):
        self._scrapes += 1
        return web.Response(text="".join(f"{self._sample(host)}\n" for host in self.levels))

    async def _hook(self, request):
        if (body := await request.json()).get("cause") != "standby":  # either may start slowly
            self.told.append(body)
        return web.Response()

    async def _carry(self, reader, writer):
        async def copy(source, sink):
            while data := await source.read(1 << 16):
                sink.write(data)
            sink.close()

        self._relayed.add(writer)
        try:
            back, onward = await asyncio.open_connection(*self.address.split(":"))
            await asyncio.gather(copy(reader, onward), copy(back, writer))
        except OSError:
            writer.close()
        self._relayed.remove(writer)
