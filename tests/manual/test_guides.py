"""The README and the guides, typed into a shell as they are written.

Each page has a network of its own, with only loopback, so it can use the default ports.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from manual.pages import GUIDES, blocks, commands
from manual.readers_files import MAKERS
from support.processes import eventually

RUN_ELSEWHERE = {
    "docs/guides/deploy.md",  # it changes /etc: see tests/deploy/
    "docs/guides/standby.md",  # it takes two hosts: see tests/coordinator/test_pair.py
    "docs/guides/upkeep.md",  # tests/deploy/test_backups.py runs its blocks
}
NOT_RUN = "pip ", "make ", "docker ", "kubectl ", "helm ", "sleep "
"""These install, need a cluster, or take minutes."""
READY = {
    r"eigenwatch coordinator": "Listening for nodes",
    r"eigenwatch node": "placed under",
    r"eigenwatch demo": "First model",
    r"eigenwatch map .*--serve": "http://127.0.0.1:7481",
}
"""The commands that run until they are stopped, and what each prints once it works."""
ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]


class Shell:
    def __init__(self, daemon):
        self._daemon, self._turns = daemon, itertools.count()

    @property
    def output(self):
        return "".join(self._daemon.out)

    async def run(self, line, code=0):
        mark = f"turn {next(self._turns)} exits"
        await self._daemon.write(f'{{ {line}\n}} </dev/null 2>&1; echo "{mark} $?"\n')
        done = await eventually(lambda: re.search(rf"{mark} (\d+)", self.output), line)
        assert int(done[1]) == code, f"{line}\n{self.output}"

    async def shows(self, text, since=0):
        """Its numbers may differ."""
        pattern = re.sub(r"\d(?:,?\d)*", r"[\\d,]+", re.escape(text))
        await eventually(lambda: re.search(pattern, self.output[since:]), text)


@pytest.fixture
async def shell(daemons, tmp_path, monkeypatch):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("needs network namespaces")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    started = Shell(
        await daemons.python("-c", "import os; os.execlp('bash', 'bash')", prefix=ALONE)
    )
    await started.run("set -m; ip link set lo up")  # without -m, a job would ignore Ctrl-C
    yield started
    print(started.output)


async def type_commands(shell, block, shown):
    since = len(shell.output)
    in_front = False
    for line in commands(block):
        if line.startswith(NOT_RUN):
            continue
        ready = next((text for start, text in READY.items() if re.match(start, line)), None)
        in_front, before = ready and not line.endswith("&"), len(shell.output)
        finds_drift = line.startswith("eigenwatch compare")
        await shell.run(f"{line} &" if in_front else line, code=3 if finds_drift else 0)
        if ready:
            await shell.shows(ready, before)
        elif line.startswith("kill"):
            await shell.run("wait")
    for line in shown.splitlines():
        await shell.shows(line, since)
    if in_front:
        await shell.run("kill -INT $!; wait $!")


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in GUIDES if page not in RUN_ELSEWHERE])
async def test_a_page_works_as_written(page, shell):
    found = blocks(page)
    typed = "".join(text for kind, text in found if kind == "sh")
    needs_server = "localhost:9090" in typed
    if needs_server and not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    for key, make in MAKERS.items():
        if key in typed:
            make(np.random.default_rng(0))
    if needs_server:
        await shell.run("prometheus --config.file=/dev/null --storage.tsdb.path=data & disown")
        await shell.shows("Server is ready")

    program = ""
    for (kind, text), (next_kind, following) in itertools.pairwise([*found, ("", "")]):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif kind == "sh":
            await type_commands(shell, text, following if next_kind == "text" else "")
        elif kind == "python":
            program += text
        else:
            assert kind == "text", f"nothing checks this {kind} block"
    if program:  # a page's Python blocks build on each other, and a comment shows what is printed
        Path("page.py").write_text(program)
        await shell.run("python page.py")
        for printed in re.findall(r"^ *print\(.*\)  # (.*)", program, re.M):
            assert printed in shell.output.splitlines()
