"""The manual's own lines, on a state folder laid out as systemd does for a dynamic user."""

import contextlib
import os
import shutil
import sqlite3
import subprocess

import pytest
from manual.pages import blocks
from support.processes import eventually, free_addresses

import eigenwatch

OWNER = 61_234
BACK_UP, RESTORE = (text for _, text in blocks("docs/guides/upkeep.md"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs sqlite3"),
]


def run(lines, state):
    variables = {"STATE": str(state), "PATH": os.environ["PATH"]}
    return subprocess.run(["sh", "-c", lines], cwd=state.parent, env=variables).returncode


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
async def test_a_store_is_backed_up_twice_and_restored_for_its_owner(daemons, tmp_path):
    (private := tmp_path / "private").mkdir(mode=0o700)
    os.chown(private, OWNER, OWNER)
    (state := tmp_path / "state").symlink_to(private)

    async def start():
        # It may read anything, such as this Python, but write only what it owns.
        user = f"setpriv --reuid={OWNER} --regid={OWNER} --clear-groups".split()
        user += "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        where = "--bind=tcp://127.0.0.1:0", "--http=127.0.0.1:0", f"--state={state}", "--json"
        daemon = await daemons.start(
            "coordinator", "--columns=a", "--window=9", *where, prefix=user
        )
        return daemon, eigenwatch.AsyncClient((await daemon.event("listening"))["http"])

    assert run(BACK_UP, state) and run(RESTORE, state) and not list(private.iterdir()), (
        "there is no store yet"
    )
    coordinator, client = await start()
    for node in "ab":
        await client.mute("1h", node=node)
        assert run(BACK_UP, state) == 0
    await client.mute("1h", node="lost")
    await coordinator.kill()
    assert (tmp_path / "backup.sqlite").stat().st_mode & 0o077 == 0

    assert run(RESTORE, state) == 0
    coordinator, client = await start()
    await client.mute("1h", node="c")
    assert [mute["node"] for mute in (await client.status())["mutes"]] == ["a", "b", "c"]


async def test_a_pair_is_restored_from_a_backup_of_its_standby(daemons, tmp_path):
    binds = free_addresses(2)
    https = [address.removeprefix("tcp://") for address in free_addresses(2)]
    both = eigenwatch.AsyncClient(",".join(f"http://{http}" for http in https))
    states = tmp_path / "0", tmp_path / "1"

    async def start(at):
        where = f"--bind={binds[at]}", f"--peer={binds[1 - at]}", f"--http={https[at]}"
        watch = "--columns=a", "--window=9", "--node-timeout=2", f"--state={states[at]}"
        return await daemons.start("coordinator", *where, *watch)

    async def has_role(at, role):
        with contextlib.suppress(eigenwatch.EigenwatchError):
            return (await eigenwatch.AsyncClient(f"http://{https[at]}").status())["role"] == role

    def has_mute(at):
        with contextlib.closing(sqlite3.connect(states[at] / "coordinator.sqlite")) as store:
            return store.execute("SELECT 1 FROM events WHERE kind = 'mute'").fetchone()

    pair = [await start(0)]
    await daemons.start("node", f"--coordinator={','.join(binds)}", "--source=-")
    await eventually(lambda: has_role(0, "active"))
    await both.mute("1h", node="kept")
    pair.append(await start(1))
    await eventually(lambda: has_role(1, "standby"))
    await eventually(lambda: has_mute(1))
    assert run(BACK_UP, states[1]) == 0
    await both.mute("1h", node="lost")
    for coordinator in pair:
        await coordinator.kill()

    assert run(RESTORE, states[0]) == 0
    shutil.rmtree(states[1])
    await start(0)
    await eventually(lambda: has_role(0, "active"))
    await start(1)
    await eventually(lambda: has_role(1, "standby"))
    await eventually(lambda: has_mute(1))
    assert [mute["node"] for mute in (await both.status())["mutes"]] == ["kept"]
