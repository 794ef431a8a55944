"""From an offending push to the stored alert, in 32 node processes, beside bare ZeroMQ."""

import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import zmq
from results import Results

import eigenwatch
from eigenwatch.http_client import HttpClient

NODES, WINDOW, TRIALS = 32, 200, 200
PAUSE_S = 0.05
"""Between trials, so that neither side is timed on the tail of the last one."""


@contextlib.contextmanager
def daemon(*arguments: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-P", "-m", "eigenwatch", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(coordinator: subprocess.Popen, kind: str) -> dict:
    return next(event for event in map(json.loads, coordinator.stdout) if event["event"] == kind)


def product(strategy: str) -> tuple[list[float], dict[str, str | None]]:
    """The pushing node joins last, and so lies at the bottom of the tree."""
    random = np.random.default_rng(0)
    with contextlib.ExitStack() as stack:
        state = stack.enter_context(tempfile.TemporaryDirectory())
        watch = ("--columns", "a,b,c", "--window", WINDOW, "--expect", NODES, "--state", state)
        where = ("--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--json")
        coordinator = stack.enter_context(
            daemon("coordinator", *watch, "--strategy", strategy, *where)
        )
        listening = wait_for(coordinator, "listening")
        for index in range(NODES - 1):
            options = ("--coordinator", listening["address"], "--name", index, "--source", "-")
            options += "--state", "none"
            stdin = stack.enter_context(daemon("node", *options)).stdin
            np.savetxt(
                stdin, random.normal(size=(WINDOW, 3)), "%.4f", ",", header="a,b,c", comments=""
            )
            stdin.close()
            wait_for(coordinator, "member")
        node = stack.enter_context(eigenwatch.Node(listening["address"], name="pusher"))
        node.push(random.normal(size=(WINDOW, 3)))
        wait_for(coordinator, "model")
        delays_s = []
        for trial in range(TRIALS):
            rows = random.normal(size=(WINDOW, 3)) * [1, 1, 1 if trial % 2 else 10]
            time.sleep(PAUSE_S)
            began_s = time.perf_counter()
            node.push(rows)
            wait_for(coordinator, "alert")  # announced only once it is stored
            delays_s.append(time.perf_counter() - began_s)
        assert os.listdir(state), "the alerts were stored on no disk"
        nodes = HttpClient(listening["http"]).call("GET", "/api/status")["nodes"]
    return delays_s, {node["name"]: node["parent"] for node in nodes}


def _wave(below: zmq.Socket, children: list[bytes], payload: bytes) -> None:
    for child in children:
        below.send_multipart([child, payload])
    for _ in children:
        below.recv_multipart()


def _listen(children: int, report) -> tuple[zmq.Socket, list[bytes]]:
    below = zmq.Context.instance().socket(zmq.ROUTER)
    below.linger = 0
    report(below.bind_to_random_port("tcp://127.0.0.1"))
    return below, [below.recv_multipart()[0] for _ in range(children)]


def _relay(pipe, children: int) -> None:
    below, routes = _listen(children, pipe.send)
    above = zmq.Context.instance().socket(zmq.DEALER)
    above.connect(f"tcp://127.0.0.1:{pipe.recv()}")
    above.send(b"")
    while True:
        _wave(below, routes, payload := above.recv())
        above.send(payload)


def bare(parents: dict[str, str | None]) -> list[float]:
    """One broadcast and gather of 100 bytes over the same tree, with blocking sockets."""
    spawn, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    children = list(parents.values()).count
    try:
        for name in parents:
            pipes[name], theirs = spawn.Pipe()
            processes.append(spawn.Process(target=_relay, args=(theirs, children(name))))
            processes[-1].start()

        def wire(root_port: int) -> None:
            ports = {None: root_port} | {name: pipe.recv() for name, pipe in pipes.items()}
            for name, pipe in pipes.items():
                pipe.send(ports[parents[name]])

        below, routes = _listen(children(None), wire)
        delays_s = []
        for _ in range(TRIALS):
            time.sleep(PAUSE_S)
            began_s = time.perf_counter()
            _wave(below, routes, bytes(100))
            delays_s.append(time.perf_counter() - began_s)
        return delays_s
    finally:
        for process in processes:
            process.kill()


def synced_writes() -> list[float]:
    """The least that storing anything costs on the disk that holds the store."""
    delays_s = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(TRIALS):
            time.sleep(PAUSE_S)
            began_s = time.perf_counter()
            file.write(bytes(100))
            os.fsync(file.fileno())
            delays_s.append(time.perf_counter() - began_s)
    return delays_s


def measure() -> Results:
    (lean_s, parents), (escrow_s, _) = product("lean"), product("escrow")
    delays_s = {"Bare ZeroMQ round": bare(parents), "One synced write": synced_writes()}
    delays_s |= {"`lean`": lean_s, "`escrow`": escrow_s}
    rows, unit_s = [], np.median(delays_s["Bare ZeroMQ round"])
    for name, each_s in delays_s.items():
        median, slowest = (f"{1e3 * s:.1f} ms" for s in np.percentile(each_s, [50, 99]))
        rows.append((name, f"{median} ({np.median(each_s) / unit_s:.1f}x)", slowest))
    return Results(("", "Median", "99th percentile"), rows)


if __name__ == "__main__":
    print(measure())
