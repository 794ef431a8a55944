"""The manual's own lines, on a state folder laid out as systemd does for a dynamic user."""

import os
import re
import shutil
import subprocess

import pytest
from deploy.containers import ROOT

import eigenwatch

OWNER = 61_234


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() or not shutil.which("sqlite3"), reason="needs root and sqlite3")
async def test_a_store_is_backed_up_twice_and_restored_for_its_owner(daemons, tmp_path):
    section = (ROOT / "docs/faults.md").read_text().partition("## Backups")[2]
    back_up, restore = re.findall(r"(?:^    .*\n)+", section, re.M)
    (private := tmp_path / "private").mkdir(mode=0o700)
    os.chown(private, OWNER, OWNER)
    (state := tmp_path / "state").symlink_to(private)
    back_up = back_up.replace("STATE=/var/lib/eigenwatch-coordinator\n", "")

    def run(lines):
        variables = {"STATE": str(state), "PATH": os.environ["PATH"]}
        return subprocess.run(["sh", "-c", lines], cwd=tmp_path, env=variables).returncode

    async def start():
        # It may read anything, such as this Python, but write only what it owns.
        user = f"setpriv --reuid={OWNER} --regid={OWNER} --clear-groups".split()
        user += "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        where = "--bind=tcp://127.0.0.1:0", "--http=127.0.0.1:0", f"--state={state}", "--json"
        daemon = await daemons.start(
            "coordinator", "--columns=a", "--window=9", *where, prefix=user
        )
        return daemon, eigenwatch.AsyncClient((await daemon.event("listening"))["http"])

    assert run(back_up) and run(restore) and not list(private.iterdir()), "there is no store yet"
    coordinator, client = await start()
    for node in "ab":
        await client.mute("1h", node=node)
        assert run(back_up) == 0
    await client.mute("1h", node="lost")
    await coordinator.kill()
    assert (tmp_path / "backup.sqlite").stat().st_mode & 0o077 == 0

    assert run(restore) == 0
    coordinator, client = await start()
    await client.mute("1h", node="c")
    assert [mute["node"] for mute in (await client.status())["mutes"]] == ["a", "b", "c"]
