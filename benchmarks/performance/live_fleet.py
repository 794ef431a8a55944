"""Real nodes on real sockets, many to a process, under a pair of coordinators with keys on."""

import argparse
import asyncio
import contextlib
import json
import resource
import signal
import socket
import sys
import tempfile
import time
from asyncio.subprocess import PIPE
from collections import Counter
from pathlib import Path

import aiohttp
import numpy as np
import psutil
import uvloop
from aiohttp import web
from results import Results, size

from eigenwatch.node.daemon import NodeConfig, joined
from eigenwatch.protocol.transport.driver import first_to_finish
from eigenwatch.protocol.transport.keys import Key, Security

SIZES = (100, 1_000)
NODES_PER_PROCESS = 100
WINDOW, ROW_INTERVAL_S, IDLE_S, PATIENCE_S = 200, 5, 20, 120
CONFIG = f"""
[[watch]]
columns = "a,b,c"
window = {WINDOW}

[[watch]]
ratio = "failed,served"
threshold = 0.05
window = {WINDOW}
"""


async def host(key: Key, coordinators: str, failing: asyncio.Event) -> None:
    """A window of generated rows at once, and then one at a time. A fault fills the ratio's."""
    random = np.random.default_rng(list(key.name.encode()))
    config = NodeConfig(coordinators, key.name, security=Security(key))
    async with joined(config, lambda event: None) as node:

        def push(count: int, watches: slice = slice(None)) -> None:
            columns = dict(zip("abc", random.normal(size=(3, count)), strict=True))
            columns |= {"failed": np.full(count, 1.0 + 9 * failing.is_set())}
            columns |= {"served": np.full(count, 100.0)}
            node.machine.push(
                {
                    watch.name: np.column_stack([columns[name] for name in watch.fields])
                    for watch in node.machine.watches[watches]
                }
            )
            node.driver.wake()

        async def feed() -> None:
            push(WINDOW)
            while True:
                await asyncio.sleep(ROW_INTERVAL_S * random.uniform(0.5, 1.5))
                push(1)

        async def fail() -> None:
            await failing.wait()
            push(WINDOW, slice(1, None))
            await asyncio.Event().wait()

        await first_to_finish(node.driver.run(node.machine), feed(), fail())


async def hosts(coordinators: str, keys: list[Path]) -> None:
    """They all start at a line on standard input, and fail at SIGUSR1."""
    failing = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, failing.set)
    print(flush=True)
    sys.stdin.readline()
    await asyncio.gather(*(host(Key.read(path), coordinators, failing) for path in keys))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Coordinator:
    def __init__(self, process: asyncio.subprocess.Process, port: int) -> None:
        self.process, self.port = process, port
        self.seen: Counter[str] = Counter()
        self._reader = asyncio.create_task(self._read())

    async def _read(self) -> None:
        async for line in self.process.stdout:
            event = json.loads(line)
            self.seen[event.get("change") or event["event"]] += 1
            if event["event"] == "warning":
                print(event["text"], file=sys.stderr)

    async def status(self) -> dict:
        with contextlib.suppress(aiohttp.ClientError):
            url = f"http://127.0.0.1:{self.port}/api/status?light"
            async with aiohttp.request("GET", url) as response:
                return await response.json()
        return {}

    async def watches(self, nodes: int) -> bool:
        status = await self.status()
        return status.get("state") == "ok" and len(status["nodes"]) == nodes

    def cpu_s(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])


async def seconds_until(condition, what: str, interval_s: float = 0.05) -> float:
    began_s = time.monotonic()
    while not (await met if asyncio.iscoroutine(met := condition()) else met):
        if time.monotonic() - began_s > PATIENCE_S:
            raise TimeoutError(f"no {what} within {PATIENCE_S} s")
        await asyncio.sleep(interval_s)
    print(f"{what}: {time.monotonic() - began_s:.1f} s", file=sys.stderr)
    return time.monotonic() - began_s


def write_keys(folder: Path, nodes: int) -> list[Path]:
    (folder / "allowed").mkdir()
    (own := Key.generate("coordinator")).write(folder / "coordinator.key")
    for key in (Key.generate(f"n{index}", own.public) for index in range(nodes)):
        key.write(folder / f"{key.name}.key")
        (folder / "allowed" / key.public).write_text(key.name)
    return sorted(folder.glob("n*.key"))


async def run(nodes: int, timeout_s: float) -> dict[str, str]:
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "fleet.toml").write_text(CONFIG)
        keys, pages = write_keys(folder, nodes), []

        async def start(*arguments: object) -> asyncio.subprocess.Process:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", *map(str, arguments), stdin=PIPE, stdout=PIPE, limit=1 << 26
            )
            stack.push_async_callback(process.wait)
            stack.callback(lambda: process.returncode is None and process.kill())
            return process

        async def paged(request: web.BaseRequest) -> web.Response:
            pages.append(await request.json())
            return web.Response()

        await (runner := web.ServerRunner(web.Server(paged))).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", hook := free_port()).start()

        addresses, pair = [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)], []
        for index, port in enumerate((free_port(), free_port())):
            options = {
                "config": folder / "fleet.toml",
                "bind": addresses[index],
                "peer": addresses[1 - index],
                "http": f"127.0.0.1:{port}",
                "state": folder / str(index),
                "key": folder / "coordinator.key",
                "allow": folder / "allowed",
                "webhook": f"http://127.0.0.1:{hook}",
                "expect": nodes,
                "node-timeout": timeout_s,
            }
            flags = (f"--{name}={value}" for name, value in options.items())
            pair.append(
                Coordinator(await start("-m", "eigenwatch", "coordinator", "--json", *flags), port)
            )
        stack.callback(lambda: print(*(dict(one.seen) for one in pair), file=sys.stderr))
        await seconds_until(lambda: any(one.seen["notice"] for one in pair), "active coordinator")
        active, standby = sorted(pair, key=lambda one: -one.seen["notice"])

        code = f"import sys; sys.path[:0] = {sys.path[:1]}; import live_fleet; live_fleet.serve()"
        groups = (keys[at : at + NODES_PER_PROCESS] for at in range(0, nodes, NODES_PER_PROCESS))
        processes = [await start("-c", code, ",".join(addresses), *group) for group in groups]
        for process in processes:
            await process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
        model_s = await seconds_until(lambda: active.seen["model"], "first model")
        await seconds_until(lambda: active.watches(nodes), "whole fleet", 1)

        before_s = active.cpu_s()
        await asyncio.sleep(IDLE_S)
        idle = (active.cpu_s() - before_s) / IDLE_S
        memory = psutil.Process(active.process.pid).memory_info().rss
        print(f"calm: {idle:.1%} of a core, {size(memory)}", file=sys.stderr)

        for process in processes:
            process.send_signal(signal.SIGUSR1)
        page_s = await seconds_until(lambda: any(p.get("above") for p in pages), "page")

        active.process.kill()
        takeover_s = await seconds_until(lambda: standby.watches(nodes), "takeover", 1)
        return {
            "Start to first model": f"{model_s:.1f} s",
            "Fault to webhook": f"{page_s:.1f} s",
            "SIGKILL to takeover": f"{takeover_s:.0f} s",
            "Wrongly missing": str(sum(one.seen["missing"] for one in pair)),
            "Coordinator's memory": size(memory),
            "Its processor, calm": f"{idle:.1%}",
        }


def serve() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(hosts(sys.argv[1], list(map(Path, sys.argv[2:]))))


def measure(sizes: tuple[int, ...] = SIZES, timeout_s: float = 20) -> Results:
    found = [asyncio.run(run(nodes, timeout_s)) for nodes in sizes]
    rows = [(name, *(one[name] for one in found)) for name in found[0]]
    return Results(("Nodes", *(f"{nodes:,}" for nodes in sizes)), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=SIZES)
    parser.add_argument("--node-timeout", type=float, default=20)
    given = parser.parse_args()
    print(measure(given.nodes, given.node_timeout))
