"""A fleet under random kills: does memory stay flat, and are sockets given back?

    nice -n 5 python benchmarks/upkeep/soak.py [--nodes 32] [--minutes 10] [--seed 0]

Real processes on loopback, with keys and state folders, fed generated rows whose mean wanders.
Every fourth node, and the coordinator, are never killed: a leak would gather in them. The exit
code is 1 if one of them grows, if a socket is left over, or if the promise fails at the end.
"""

import argparse
import asyncio
import contextlib
import io
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from eigenwatch.cli.app import run as run_command
from eigenwatch.http_client import HttpClient

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.processes import Daemons, eventually
from support.truth import gap

COLUMNS, WINDOW, TOLERANCE, FANOUT = "a,b,c,d", 200, 0.25, 3
ROWS_PER_S = 10
NODE_TIMEOUT_S = 10
MEAN_KILL_INTERVAL_S = 5
ALERTS_BEFOREHAND = 1_000
MOST_GROWTH_MB = 1.0
TOKEN = "only-for-this-soak"


class Fleet:
    def __init__(self, folder, names, seed):
        self.names = names
        self.daemons = Daemons()
        self.running = {}
        self._folder = folder
        self._random = np.random.default_rng(seed)
        self._mean = np.zeros(len(COLUMNS.split(",")))

    async def start(self):
        config = f"--config={self._folder}/coordinator.toml"
        _quietly("init", self._folder, f"--columns={COLUMNS}", f"--window={WINDOW}")
        for name in self.names:
            _quietly("add-host", name, f"--out={self._folder / name}.key", config)
        self.coordinator = await self.daemons.start(
            *("coordinator", config, "--json", "--token", TOKEN, "--fanout", FANOUT),
            *("--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"),
            *("--node-timeout", NODE_TIMEOUT_S, "--tolerance", TOLERANCE),
        )
        self._listening = await self.coordinator.event("listening")
        # The first to join sit highest, so some survivors are parents from the start.
        await self.start_node(self.names[0])
        await self._fill_history()
        for wave in (self.names[1:FANOUT], self.names[FANOUT:16], self.names[16:]):
            for name in wave:
                await self.start_node(name)
            for name in wave:
                await self.coordinator.event("member", node=name, change="joined")

    async def _fill_history(self):
        """Until the dashboard's history and SQLite's cache are full, they look like a leak."""
        announced = self.coordinator.out
        for number in range(ALERTS_BEFOREHAND):
            announced.clear()
            self._mean += (-1) ** number
            await self.feed(WINDOW)
            await self.coordinator.event("model")
        announced.clear()

    async def start_node(self, name):
        self.running[name] = node = await self.daemons.start(
            *("node", "--coordinator", self._listening["address"], "--source", "-"),
            *("--key", f"{self._folder / name}.key", "--state", self._folder / name),
        )
        await node.write(f"{COLUMNS}\n")

    async def feed(self, count):
        """Give each running node some rows, and return them all."""
        self._mean += self._random.normal(scale=0.05, size=len(self._mean))
        given = []
        for name, node in list(self.running.items()):
            given.append(self._random.normal(self._mean, size=(count, len(self._mean))))
            if self.running.get(name) is node:
                assert node.process.returncode is None, f"{name} ended by itself: {node.err[-3:]}"
                await node.write_rows(given[-1])
        return np.concatenate(given)

    async def calm(self):
        """Refill every window, wait for the promise, and return the status and the model's gap."""
        self._mean += 1  # so that no earlier model can pass
        rows = await self.feed(WINDOW)
        client = HttpClient(self._listening["http"], TOKEN)

        async def settled():
            status = await asyncio.to_thread(client.call, "GET", "/api/status")
            whole = status["state"] == "ok" and len(status["nodes"]) == len(self.names)
            if whole and gap(status["model"], rows) <= TOLERANCE:
                return status, gap(status["model"], rows)
            await asyncio.sleep(1)

        return await eventually(settled, "the promise to hold for every node")

    def processes(self):
        daemons = {"coordinator": self.coordinator, **self.running}
        return {name: psutil.Process(daemon.process.pid) for name, daemon in daemons.items()}


def _quietly(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        if run_command(list(map(str, arguments))):
            sys.exit(2)


async def kill_at_random(fleet, mortals, end_s, seed):
    """Some victims are back before they are missed, and some after. Returns how many there were."""
    random, returns = np.random.default_rng(seed), []

    async def bring_back(name, absence_s):
        await asyncio.sleep(absence_s)
        await fleet.start_node(name)

    while time.monotonic() < end_s:
        await asyncio.sleep(random.exponential(MEAN_KILL_INTERVAL_S))
        if alive := [name for name in mortals if name in fleet.running]:
            name = str(random.choice(alive))
            await fleet.running.pop(name).kill()
            absence_s = random.uniform(0, 2 * NODE_TIMEOUT_S)
            returns.append(asyncio.create_task(bring_back(name, absence_s)))
    await asyncio.gather(*returns)
    return len(returns)


async def sample_while(killing, fleet, survivors):
    """Feed the fleet each second, and note each survivor's resident memory in MB."""
    watched, samples = [fleet.processes()[name] for name in survivors], []
    while not killing.done():
        await fleet.feed(ROWS_PER_S)
        samples.append([process.memory_info().rss / 1e6 for process in watched])
        await asyncio.sleep(1)
    return np.array(samples)


async def spare_descriptors(fleet, status):
    """By process: TCP sockets that the tree does not explain, and descriptors of other kinds."""
    await asyncio.sleep(2 * NODE_TIMEOUT_S)  # for connections to the dead to be given up
    children = Counter(node["parent"] or "coordinator" for node in status["nodes"])
    tcp, other = {}, {}
    for name, process in fleet.processes().items():
        # A node listens and dials its parent; the coordinator listens twice.
        held = len(process.net_connections("tcp"))
        tcp[name] = held - 2 - children[name]
        # A checkpoint's file is open only for a moment.
        other[name] = min(process.num_fds() for _ in range(100)) - held
    return tcp, other


def report_memory(survivors, samples):
    """Print the median of each fifth of the run. The first is warm-up, and is not judged."""
    fifths = np.array([np.median(part, axis=0) for part in np.array_split(samples, 5)]).T
    print(f"{'resident MB':12} " + "".join(f"{n}/5".rjust(7) for n in range(1, 6)) + "   growth")
    for name, row in zip(survivors, fifths, strict=True):
        print(f"{name:12} " + "".join(f"{mb:7.1f}" for mb in row) + f"{row[-1] - row[1]:+9.2f}")
    return (fifths[:, -1] - fifths[:, 1]).max() <= MOST_GROWTH_MB


async def soak(fleet, minutes, seed):
    survivors = ["coordinator", *fleet.names[::4]]
    mortals = [name for name in fleet.names if name not in survivors]
    await fleet.start()
    _, other_before = await spare_descriptors(fleet, (await fleet.calm())[0])

    print(f"The fleet is up; killing for {minutes:g} minutes", file=sys.stderr)
    end_s = time.monotonic() + 60 * minutes
    killing = asyncio.create_task(kill_at_random(fleet, mortals, end_s, seed))
    samples = await sample_while(killing, fleet, survivors)
    status, final_gap = await fleet.calm()
    tcp, other = await spare_descriptors(fleet, status)

    models, alerts = (len(fleet.coordinator.events(kind)) for kind in ("model", "alert"))
    print(f"{len(fleet.names)} nodes, {minutes:g} minutes, {killing.result()} kills")
    print(f"{models} models, {alerts} alerts; the last model is {final_gap:.3f} from the truth")
    flat = report_memory(survivors, samples)
    sockets = {name: count for name, count in tcp.items() if count}
    gained = {name: n - other_before[name] for name, n in other.items() if n > other_before[name]}
    print(f"TCP sockets that the tree does not explain: {sockets or 'none'}")
    print(f"other descriptors gained: {gained or 'none'}")
    return flat and not sockets and not gained


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=32)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.nodes < 2 or not options.minutes >= 0.2:
        parser.error("a soak needs at least 2 nodes and 0.2 minutes")
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(Path(folder), [f"n{n:02}" for n in range(options.nodes)], options.seed)
        try:
            passed = await soak(fleet, options.minutes, options.seed)
        finally:
            await fleet.daemons.kill_all()
    print("passed" if passed else "FAILED")
    return not passed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
