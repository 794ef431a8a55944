"""What `coordinator --prometheus --preset node` costs, on a real server with a generated fleet.

    python benchmarks/performance/agentless.py FOLDER --hosts 1000 --days 1

It needs `prometheus` and `promtool`. The folder keeps the samples, which reach an hour ahead.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

AHEAD_S = 3_600


def write_fleet(path: Path, hosts: int, days: float) -> None:
    """A sample a minute of the eight series that the preset needs, with a daily cycle."""
    random, now_s = np.random.default_rng(0), int(time.time())
    times_s = np.arange(now_s - int(days * 86_400), now_s + AHEAD_S, 60)
    stamps = [f" {time_s}\n" for time_s in times_s]

    def load(usual: float) -> np.ndarray:
        cycle = 1 + 0.3 * np.sin(2 * np.pi * times_s / 86_400)
        return usual * cycle * random.lognormal(0, 0.1, len(times_s))

    with path.open("w") as file:
        for host in range(hosts):
            busy_s = load(15).cumsum()
            series = {
                'node_cpu_seconds_total{mode="user",': busy_s,
                'node_cpu_seconds_total{mode="idle",': 60 * np.arange(1, len(times_s) + 1) - busy_s,
                "node_memory_MemAvailable_bytes{": 16e9 - load(4e9),
                "node_memory_MemTotal_bytes{": np.full(len(times_s), 16e9),
                'node_disk_read_bytes_total{device="sda",': load(6e7).cumsum(),
                'node_disk_written_bytes_total{device="sda",': load(6e7).cumsum(),
                'node_network_receive_bytes_total{device="eth0",': load(6e7).cumsum(),
                'node_network_transmit_bytes_total{device="eth0",': load(6e7).cumsum(),
            }
            for name, values in series.items():
                head = f'{name}instance="host{host}",job="node"}}'
                lines = zip(values.round(2).tolist(), stamps, strict=True)
                file.writelines(f"{head} {value}{stamp}" for value, stamp in lines)
        file.write("# EOF\n")


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def read(url: str) -> str:
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            return answer.read().decode()
    except OSError:
        return ""


def write_blocks(hosts: int, days: float) -> None:
    """Into `tsdb`, in the working folder."""
    write_fleet(past := Path("past.txt"), hosts, days)
    command = "promtool tsdb create-blocks-from --quiet --max-block-duration=2000h openmetrics"
    subprocess.run([*command.split(), past, "tsdb"], check=True)
    past.unlink()


@contextlib.contextmanager
def prometheus() -> Iterator[tuple[subprocess.Popen, str]]:
    """A server of those blocks, and its URL."""
    Path("prometheus.yml").write_text("{}")
    address = free_address()
    flags = "--storage.tsdb.path=tsdb", "--storage.tsdb.retention.time=1y", "--log.level=error"
    with subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"]) as server:
        try:
            while not read(f"http://{address}/-/ready"):
                time.sleep(0.2)
            yield server, f"http://{address}"
        finally:
            server.terminate()


def processor_s(processes: dict[str, psutil.Process]) -> np.ndarray:
    return np.array([sum(process.cpu_times()[:2]) for process in processes.values()])


def measure(server: subprocess.Popen, url: str, minutes: int, more: list[str]) -> None:
    http, log = free_address(), Path("coordinator.log")
    command = [sys.executable, "-m", "eigenwatch", "coordinator", "--prometheus", url]
    command += ["--preset", "node", "--bind", "tcp://127.0.0.1:0", "--http", http, *more]
    with log.open("w") as file:
        coordinator = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        for phase, sign in (("until it watches", "Watching"), ("until all is learnt", "whole")):
            while sign not in log.read_text():
                assert coordinator.poll() is None, log.read_text()
                time.sleep(1)
            parent = psutil.Process(coordinator.pid)
            processes = {"coordinator": parent, "nodes": parent.children()[0]}
            processes["prometheus"] = psutil.Process(server.pid)
            print(
                phase,
                dict(zip(processes, processor_s(processes).round(1).tolist(), strict=True)),
                "s",
            )
            if "will follow" not in log.read_text():
                break
        time.sleep(30)
        before, began_s = processor_s(processes), time.monotonic()
        for minute in range(1, minutes + 1):
            read(f"http://{http}/metrics")
            time.sleep(max(began_s + 60 * minute - time.monotonic(), 0))
        cores = (processor_s(processes) - before) / (time.monotonic() - began_s)
        for (name, process), share in zip(processes.items(), cores, strict=True):
            memory_mb = process.memory_info().rss >> 20
            print(f"{name}: {share:.3f} cores, {memory_mb} MB, {process.num_fds()} open files")
        status = json.loads(read(f"http://{http}/api/status"))
        scored = sum(bool(node["scoring"]) for node in status["nodes"])
        print(f"the fleet is {status['state']}, with {scored} hosts scored")
    finally:
        coordinator.terminate()
        coordinator.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hosts", type=int, default=1_000)
    parser.add_argument("--days", type=float, default=1)
    parser.add_argument("--minutes", type=int, default=3, help="of running to measure")
    options, more = parser.parse_known_args()
    options.folder.mkdir(exist_ok=True)
    os.chdir(options.folder)
    if not Path("tsdb").exists():
        write_blocks(options.hosts, options.days)
    if options.minutes:
        with prometheus() as (server, url):
            measure(server, url, options.minutes, [f"--since={options.days}d", *more])


if __name__ == "__main__":
    main()
