"""The promise between hosts, with keys on, through packet loss and a partition."""

import os
import re
import shutil

import numpy as np
import pytest
from deploy.namespaces import Network
from support.processes import eventually
from support.truth import gap

NODES = "a", "b", "c", "d"
WINDOW, TOLERANCE, LOSS_PERCENT = 200, 0.25, 20


@pytest.fixture
def network():
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("needs root, iproute2 and nftables")
    made = Network()
    try:
        try:
            made.build(["root", *NODES])
        except PermissionError:
            pytest.skip("root may not make network namespaces here")
        yield made
    finally:
        made.remove()


class Fleet:
    """A daemon on each host, started as docs/guides/deploy.md says, and fed generated rows."""

    def __init__(self):
        self.nodes, self._windows = {}, {}
        self._random = np.random.default_rng(5)

    async def start(self, network, folder, cli, daemons):
        config = "--config", folder / "coordinator.toml"
        assert cli("init", folder, "--columns", "x,y,z", "--window", WINDOW).code == 0
        for name in NODES:
            assert cli("add-host", name, "--out", folder / name, *config).code == 0
        shape = "--fanout", 2, "--expect", len(NODES), "--node-timeout", 2, "--http", "off"
        self.coordinator = await daemons.start(
            "coordinator",
            *config,
            *shape,
            f"--tolerance={TOLERANCE}",
            "--json",
            prefix=network.inside("root"),
        )
        for name in NODES:
            joining = "--coordinator", f"tcp://{network.addresses['root']}:7400"
            self.nodes[name] = await daemons.start(
                "node", *joining, "--key", folder / name, "--source=-", prefix=network.inside(name)
            )
            await self.nodes[name].write("x,y,z\n")

    async def move(self, names, mean):
        for name in names:
            self._windows[name] = self._random.normal(mean, size=(WINDOW, 3))
            await self.nodes[name].write_rows(self._windows[name])

    async def promise_holds_for(self, names):
        rows = np.concatenate([self._windows[name] for name in names])

        def holds():
            latest = self.coordinator.events("model")[-1:]
            return any(m["rows"] == len(rows) and gap(m, rows) <= TOLERANCE for m in latest)

        await eventually(holds, f"a model that fits {names}")

    def missing(self):
        changes = {event["node"]: event["change"] for event in self.coordinator.events("member")}
        return {name for name, change in changes.items() if change == "missing"}

    def a_parent(self):
        places = (re.findall(r"placed under (.*)", "".join(n.err))[-1] for n in self.nodes.values())
        return next(parent for parent in places if parent in NODES)


@pytest.fixture
async def fleet(network, tmp_path, cli, daemons):
    started = Fleet()
    await started.start(network, tmp_path, cli, daemons)
    yield started
    for name, daemon in {"coordinator": started.coordinator, **started.nodes}.items():
        print(name, *(line[:200].rstrip() for line in daemon.out + daemon.err), sep="\n  ")


async def test_the_promise_holds_through_loss_and_a_partition(network, fleet):
    await fleet.move(NODES, mean=0)
    await fleet.promise_holds_for(NODES)
    parent = fleet.a_parent()
    others = [name for name in NODES if name != parent]

    network.lose_packets(LOSS_PERCENT)
    await fleet.move(NODES, mean=3)
    await fleet.promise_holds_for(NODES)
    assert fleet.coordinator.events("alert")

    network.cut_off(parent)
    await eventually(lambda: fleet.missing() == {parent}, "the cut-off node alone to be missed")
    await fleet.promise_holds_for(others)
    alerts = len(fleet.coordinator.events("alert"))
    await fleet.move(others, mean=6)
    await fleet.promise_holds_for(others)
    assert len(fleet.coordinator.events("alert")) > alerts

    await fleet.move([parent], mean=-6)
    network.reconnect(parent)
    await fleet.promise_holds_for(NODES)
    await eventually(lambda: not fleet.missing(), "every node to be back")

    arrived, lost = network.packets()
    expected = arrived * LOSS_PERCENT / 100
    assert lost > 0 and abs(lost - expected) < 5 * expected**0.5
