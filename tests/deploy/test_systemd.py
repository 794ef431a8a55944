"""The units' commands, run with the credentials and folders that systemd would give them."""

import re
import shutil
import string
import subprocess

import pytest
from deploy.containers import ROOT


class Unit:
    def __init__(self, role, etc, folder):
        text = (ROOT / f"deploy/systemd/eigenwatch-{role}.service").read_text()
        self._text = text.replace("\\\n", " ").replace("/etc/eigenwatch", str(etc))
        self.given = {
            "CREDENTIALS_DIRECTORY": folder / role,
            "RUNTIME_DIRECTORY": folder / role,
            "STATE_DIRECTORY": folder / f"eigenwatch-{role}",
        }
        (folder / role).mkdir()
        for name, source in re.findall(r"^LoadCredential=(.*):(.*)", self._text, re.M):
            shutil.copy(source, folder / role / name)

    def lines(self, setting):
        for line in re.findall(rf"^{setting}=\+?(.*)", self._text, re.M):
            yield [string.Template(word).substitute(self.given) for word in line.split()]

    def carry_out(self, setting, cli):
        """False at the first command that fails, as systemd stops there."""
        return all(
            cli(*words[1:]).code == 0
            if words[0].endswith("/eigenwatch")
            else subprocess.run(words).returncode == 0
            for words in self.lines(setting)
        )


def command_of(role, etc, folder):
    return next(Unit(role, etc, folder).lines("ExecStart"))[1:]


@pytest.mark.slow
async def test_the_units_start_a_fleet_from_the_manuals_files(tmp_path, cli, daemons):
    etc = tmp_path / "etc"
    local = "--bind", "tcp://127.0.0.1:0", "--http", "off"
    assert cli("init", etc, "--columns", "cpu,memory", "--window", 3, *local).code == 0
    config = "--config", etc / "coordinator.toml"
    assert cli("add-host", "web-1", "--out", etc / "host.key", *config).code == 0
    unit = Unit("coordinator", etc, tmp_path)
    assert unit.carry_out("ExecStartPre", cli)
    coordinator = await daemons.start(*next(unit.lines("ExecStart"))[1:], "--json")
    unit.given["MAINPID"] = coordinator.process.pid
    address = (await coordinator.event("listening"))["address"]

    example, *_ = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/guides/deploy.md").read_text(), re.S
    )
    example = example.replace("tcp://monitor:7400", address).replace("0.0.0.0:7401", "127.0.0.1:0")
    (etc / "host.toml").write_text(example)
    await daemons.start(*command_of("node", etc, tmp_path), "--interval", 0.05)
    worker = await daemons.start(*command_of("worker", etc, tmp_path), "--json")
    await coordinator.event("member", node="web-1", change="joined")
    await coordinator.event("model")
    await worker.event("ready")
    assert (tmp_path / "eigenwatch-coordinator/coordinator.sqlite").exists()
    assert (tmp_path / "eigenwatch-node/node.lock").exists()

    written = (etc / "coordinator.toml").read_text()
    (etc / "coordinator.toml").write_text(written.replace("cpu,memory", "cpu,cpu"))
    assert not unit.carry_out("ExecReload", cli)
    (etc / "coordinator.toml").write_text(written.replace("cpu,memory", "memory"))
    assert unit.carry_out("ExecReload", cli)
    await coordinator.event("model", columns=["memory"])
