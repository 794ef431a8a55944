"""A real coordinator with real nodes and a long history, and one that reads a real Prometheus."""

import http.server
import json
import subprocess
import sys
import threading
import time
import urllib.request
from functools import partial
from pathlib import Path

import agentless

from eigenwatch import Client
from eigenwatch.coordinator.store.database import open_store
from eigenwatch.protocol.events import from_json
from waits import inputs
from waits.bench import eigenwatch, empty_tab, processor_s, python, row, shared, visit, wait_until

NODES, INCIDENTS, AGENTLESS_HOSTS = 100, 300, 10
WATCH = "--columns", ",".join(inputs.METRICS), "--window=200"
_NODES_PER_PROCESS = 100
_HOSTS = Path(__file__).absolute().with_name("hosts.py")


def write_history(folder, count):
    """A backtest's closed incidents and their evidence, repeated under new numbers."""
    inputs.fleet_metrics(2, 28 * inputs.DAY_ROWS).to_parquet("past.parquet")
    eigenwatch("simulate", "past.parquet", "--by=host", "--time=time", "--out=past")()
    events = list(map(json.loads, Path("past/events.jsonl").read_text().splitlines()))
    closed = [event["incident"] for event in events if event.get("change") == "closed"]
    stories = [[from_json(e) for e in events if e.get("incident") == n] for n in closed]
    with open_store(folder) as store:
        told = ((n + 1, event) for n in range(count) for event in stories[n % len(stories)])
        # Numbers that the coordinator will not reach.
        store.commit([event.replace(incident=10**6 + number) for number, event in told])


def _is_idle():
    before_s = processor_s()
    time.sleep(1)
    return processor_s() - before_s < 0.15


@shared
def started(bench):
    """The seconds until a coordinator with a long history listens, and its addresses."""
    write_history(Path("state"), INCIDENTS * bench.scale)
    options = *WATCH, "--state=state", "--node-timeout=300", f"--expect={NODES * bench.scale + 1}"
    began_s = bench.clock()
    listening = bench.coordinator(*options)
    return bench.clock() - began_s, listening


@shared
def fleet(bench):
    """The coordinator's URL, once it has taken all in. The node `dated` has two weeks of rows."""
    count, listening = NODES * bench.scale, started(bench)[1]
    inputs.metrics(14 * inputs.DAY_ROWS).to_csv("dated.csv", index=False)
    source = "--source=dated.csv", "--follow", "--time=time", "--name=dated", "--state=none"
    command = sys.executable, "-m", "eigenwatch", "node", "--coordinator", listening["address"]
    bench.start(*command, *source, stdout=subprocess.DEVNULL)
    for first in range(0, count, _NODES_PER_PROCESS):
        hosts = listening["address"], first, first + _NODES_PER_PROCESS
        bench.start(sys.executable, "-P", _HOSTS, *hosts)
    client = Client(listening["http"])
    wait_until(lambda: any(client.events("model")))
    wait_until(_is_idle)
    return listening["http"]


def get(url):
    with urllib.request.urlopen(url) as answer:
        return answer.read()


def served(bench, body):
    """A job that fetches these bytes from a server that has them ready."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(body)

    server = bench.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    bench.callback(server.shutdown)
    return partial(get, f"http://127.0.0.1:{server.server_port}")


def _route(title, size, path):
    @row(title, size, "static")
    def route(bench):
        job = partial(get, fleet(bench) + path)
        return bench.time(job), served(bench, job())


def _command(name, size, path):
    @row(f"`{name}`", size, "urllib")
    def command(bench):
        url = fleet(bench)
        script = f"import json, urllib.request as web; json.load(web.urlopen('{url}{path}'))"
        return bench.time(eigenwatch(name, "--http", url)), python(script)


def _page(title, size, address, selector):
    @row(title, size, "tab")
    def page(bench):
        return bench.time(visit(bench, f"{fleet(bench)}/#{address}", selector)), empty_tab(bench)


@row("`coordinator`, starting", f"{INCIDENTS} incidents", "imports")
def start(bench):
    libraries = "aiohttp.web, msgspec, numpy, sqlite3, uvloop, zmq.asyncio"
    return started(bench)[0], python(f"import {libraries}")


_route("`/api/status`", f"{NODES} nodes", "/api/status")
_route("`/metrics`", f"{NODES} nodes", "/metrics")
_route("`/api/incidents/N`", f"{INCIDENTS} incidents", f"/api/incidents/{10**6 + 1}")
_command("status", f"{NODES} nodes", "/api/status?light")
_command("alerts", f"{INCIDENTS} incidents", "/api/events?last=20")


@row("`Client.incidents()`", f"{INCIDENTS} incidents", "`json.loads`")
def incidents(bench):
    client = Client(fleet(bench))
    text = json.dumps(list(client.incidents()))
    return bench.time(lambda: list(client.incidents())), partial(json.loads, text)


_page("Dashboard", f"{NODES} nodes", "fleet", "#map")
_page("Host page", f"{NODES} nodes", "host?name=dated", "#columns figure")
_page("History page", f"{INCIDENTS} incidents", "history", "#found")


@row("`--prometheus --since 1d`", f"{AGENTLESS_HOSTS} hosts", "fetching")
def learn(bench):
    agentless.write_blocks(AGENTLESS_HOSTS * bench.scale, days=1)
    url = bench.enter_context(agentless.prometheus())[1]
    options = "--prometheus", url, "--preset=node", "--since=1d"

    def until_it_watches():
        client = Client(bench.coordinator(*options)["http"])
        wait_until(lambda: any(client.events("model")))

    return bench.once(until_it_watches), partial(
        get, f'{url}/api/v1/query?query={{job="node"}}[1d]'
    )
