"""The chart, installed on a real API server, and its pods' commands run as real processes."""

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from deploy.cluster import PROGRAMS, ApiServer, Kubelet, spawn
from deploy.containers import ROOT
from deploy.namespaces import Network
from support.processes import eventually

PAIR, MACHINES, TOKEN = ("ew-0", "ew-1"), ("m1", "m2"), "a token of enough characters"
CALM = "incident-level = 50\nsensitivity = 0.1\n"
"""The rows are this machine's own load, which the test itself moves."""
AS_JSON = [{"name": "EIGENWATCH_JSON", "value": "true"}]


class Release:
    def __init__(self, folder, network, stack):
        self.folder, self.pods, self.started = folder, {}, []
        self.api = ApiServer(folder, stack)
        # A pod's user could not enter pytest's folders.
        (pods := Path(stack.enter_context(tempfile.TemporaryDirectory()))).chmod(0o755)
        self.kubelet, self.network, self.stack = (
            Kubelet(self.api, network, pods, stack),
            network,
            stack,
        )

    async def install(self, **values):
        values |= {"image": "eigenwatch", "coordinator": {"env": AS_JSON}}
        (file := self.folder / "values.json").write_text(json.dumps(values))
        await self.api.helm("upgrade", "--install", "ew", ROOT / "deploy/helm", "--values", file)

    async def replace(self, name):
        if old := self.pods.get(name):
            old.process.terminate()
            assert (await old.finish()).code == 0
        kind = "statefulsets/ew" if name in PAIR else "daemonsets/ew-node"
        owner = await self.api.ask("GET", kind, group="apis/apps")
        self.pods[name] = await self.kubelet.run(owner, name)
        self.started += [self.pods[name]] * (name in PAIR)

    async def watches(self, *names):
        """Whether one stands by, and the other has just these nodes."""
        answers = [await self.kubelet.fetch(pod, 7480, "/api/status", TOKEN) for pod in PAIR]
        seen = [json.loads(answer) for answer in answers if answer]
        found = {s["state"]: sorted(node["name"] for node in s["nodes"]) for s in seen}
        return found == {"standby": [], "ok": list(names)}

    async def pages_while_replacing(self, pods, nodes):
        await eventually(lambda: self.watches(*nodes), "the fleet")
        before = self.incidents()  # the first to start may have missed the other
        for name in pods:
            await self.replace(name)
            await eventually(lambda: self.watches(*nodes), f"the fleet, after {name}")
        return [e["text"] for e in self.incidents() if e["change"] == "opened" and e not in before]

    def incidents(self):
        return [event for pod in self.started for event in pod.events("incident")]


@pytest.fixture
async def release(tmp_path, cli):
    if os.geteuid() or not all(map(shutil.which, PROGRAMS)):
        pytest.skip(f"needs root, and {', '.join(PROGRAMS)}")
    async with contextlib.AsyncExitStack() as stack:
        stack.callback((network := Network()).remove)
        try:
            network.build([*PAIR, *MACHINES])
        except PermissionError:
            pytest.skip("root may not make network namespaces here")
        made, fleet = Release(tmp_path, network, stack), tmp_path / "fleet"
        await made.api.start()
        assert cli("init", fleet, "--preset=node").code == 0
        assert (
            cli("add-host", "k8s/*", f"--allow={fleet}/allowed", f"--out={fleet}/node.key").code
            == 0
        )
        files = *fleet.glob("*.key"), *fleet.glob("allowed/*")
        keys = {file.name: file.read_text() for file in files} | {"token": TOKEN}
        await made.api.ask("POST", "secrets", metadata={"name": "eigenwatch"}, stringData=keys)
        yield made


@pytest.mark.slow
async def test_the_charts_pods_make_a_fleet_and_are_replaced_without_a_page(release):
    quick = [{"name": "EIGENWATCH_INTERVAL", "value": "0.2"}]
    config = 'columns = "cpu,memory"\nwindow = 5\nnode-timeout = 3\n'
    await release.install(config=config + CALM, nodes={"enabled": True, "env": quick})
    await asyncio.gather(*map(release.replace, (*PAIR, *MACHINES)))
    assert await release.pages_while_replacing(("m1", *PAIR), ("k8s/m1", "k8s/m2")) == []
    await release.pods["m2"].kill()
    await eventually(lambda: any(e["cause"] == "missing" for e in release.incidents()), "a page")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
async def test_the_chart_watches_a_prometheus_server_with_no_agents(release):
    server = f"{release.network.addresses['m1']}:9090"
    job = {
        "job_name": "self",
        "scrape_interval": "250ms",
        "static_configs": [{"targets": [server]}],
    }
    (settings := release.folder / "prometheus.yml").write_text(
        json.dumps({"scrape_configs": [job]})
    )
    places = f"--config.file={settings}", f"--storage.tsdb.path={release.folder}/series"
    await spawn(release.stack, *release.network.inside("m1"), "prometheus", *places)
    config = 'columns = "go_threads"\nwindow = 5\nnode-timeout = 4\ninterval = 0.5\nsince = "1m"\n'
    await release.install(config=config + CALM, prometheus={"url": f"http://{server}"})
    assert not (await release.api.ask("GET", "daemonsets", group="apis/apps"))["items"]
    query = "/api/v1/query?query=go_threads"

    async def is_scraped():
        return server in await release.kubelet.fetch("m1", 9090, query)

    await eventually(is_scraped, "the first scrape")
    await asyncio.gather(*map(release.replace, PAIR))
    assert await release.pages_while_replacing(PAIR, [server]) == []
