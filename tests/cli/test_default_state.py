"""Both daemons keep state unless they are told not to."""

import math
import socket
from pathlib import Path

import numpy as np
import pytest
from support.processes import eventually

from eigenwatch.cli.app import Invocation
from eigenwatch.cli.commands.coordinator import CoordinatorOptions
from eigenwatch.cli.commands.node import NodeOptions
from eigenwatch.system.files import hold_folder

WATCH = "--columns=a,b", "--window=20"


def coordinator_of(*flags):
    return Invocation("coordinator", [*flags]).read_again(CoordinatorOptions).live()


def node_of(*flags):
    return Invocation("node", ["--source=-", *flags]).read_again(NodeOptions).config()


async def test_both_daemons_resume_with_no_flag(daemons, state_home):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"

    async def start():
        where = f"--bind={address}", "--http=off", "--json"
        coordinator = await daemons.start("coordinator", *WATCH, *where)
        node = await daemons.start("node", f"--coordinator={address}", "--name=web", "--source=-")
        await node.write("a,b\n")
        return coordinator, node

    coordinator, node = await start()
    await node.write_rows(np.random.default_rng(0).normal(size=(20, 2)))
    first = await coordinator.event("model")
    for daemon in (node, coordinator):
        daemon.process.terminate()
        assert (await daemon.finish()).code == 0
    folders = {path.name for path in (state_home / "eigenwatch").iterdir()}
    assert folders == {f"coordinator-{port}", f"node-web@127.0.0.1-{port}"}

    coordinator, node = await start()
    assert (await coordinator.event("member", node="web"))["id"] > first["id"]
    await eventually(lambda: any("resumed 20 rows" in line for line in node.err))


def test_only_unasked_state_is_thinned_unasked(state_home):
    usual = coordinator_of()
    assert (usual.state, usual.keep_s) == (state_home / "eigenwatch/coordinator-7400", 7 * 86_400)
    assert coordinator_of("--keep=off").keep_s == coordinator_of("--state=here").keep_s == math.inf


def test_none_and_a_port_that_changes_keep_nothing():
    assert coordinator_of("--state=none").state is node_of("--state=none").state is None
    assert coordinator_of("--bind=tcp://127.0.0.1:0").state is None
    assert node_of("--state=./none/").state == Path("none")


def test_each_name_and_address_gets_a_folder_of_its_own_in_the_same_place(state_home):
    names = "web", "Web", "w/b", "w_b", "../..", "é" * 100, "é" * 99 + "è"
    addresses = "tcp://127.0.0.1:7400", "tcp://127.0.0.1:7401", "tcp://[::1]:7400"
    folders = [node_of(f"--name={n}", f"--coordinator={a}").state for n in names for a in addresses]
    assert len({folder.name.lower() for folder in folders}) == len(folders)
    for folder in folders:
        assert folder.parent == state_home / "eigenwatch"
        folder.mkdir(parents=True)


@pytest.mark.parametrize("value", ["", "relative"])
def test_without_a_usable_variable_it_is_under_the_home(monkeypatch, tmp_path, value):
    monkeypatch.setenv("XDG_STATE_HOME", value)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert coordinator_of().state == tmp_path / ".local/state/eigenwatch/coordinator-7400"


def test_a_folder_that_cannot_be_used_is_refused_with_the_way_out(cli, state_home):
    with hold_folder(coordinator_of().state, "coordinator"):
        assert "--state none" in cli("coordinator", *WATCH).refusal()
    node_of().state.write_text("not a folder")
    assert "--state none" in cli("node", "--source=-").refusal()


async def test_a_replay_and_a_dry_run_leave_nothing(daemons, cli, state_home, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    np.savetxt(file := tmp_path / "rows.csv", rows, delimiter=",", header="a,b", comments="")
    assert (await daemons.run("run", file, *WATCH)).code == cli("simulate", file, *WATCH).code == 0
    assert cli("coordinator", *WATCH, "--dry-run").code == 0
    assert not state_home.exists()
