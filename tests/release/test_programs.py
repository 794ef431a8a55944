"""Programs that were written for the release, run unchanged against the working tree."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from support.processes import Daemon

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"


async def coordinator(daemons, *options, watch=("--columns", "latency,size", "--window", 500)):
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"
    daemon = await daemons.start("coordinator", *watch, *options, *where, "--json")
    listening = await daemon.event("listening")
    return daemon, listening["address"], listening["http"]


async def start(program, *arguments, env=()):
    command = sys.executable, RELEASED / program, *arguments
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    env = os.environ | dict(env)
    return Daemon(await asyncio.create_subprocess_exec(*command, env=env, **pipes))


async def python(program, *arguments):
    process = await start(program, *arguments)
    try:
        outcome = await process.finish()
    finally:
        await process.kill()
    assert outcome.code == 0, outcome.err
    return outcome.out


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("blocking.py", ()),
        ("awaited.py", ()),
        (
            "registered.py",
            ("--function", f"{RELEASED}/programs/registered.py:Gap", "--threshold", 20),
        ),
    ],
)
async def test_every_documented_member_works_as_released(daemons, program, options):
    _, address, http = await coordinator(daemons, *options)
    await python(f"programs/{program}", address, http)


@pytest.mark.parametrize(
    ("example", "said"),
    [("fleet.py", "latency moved most, on web-2"), ("service.py", "Mean request")],
)
async def test_a_released_example_runs(daemons, example, said):
    _, address, http = await coordinator(daemons)
    assert said in await python(f"examples/{example}", "--coordinator", address, "--http", http)


async def test_the_released_model_server_finds_its_drift(daemons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await python("examples/ticket_model.py")
    watch = "--drift", "embedding,predicted,words", "--window", 300
    daemon, address, _ = await coordinator(daemons, "--baseline", "reference.parquet", watch=watch)
    server = await start("examples/model_server.py", env={"EIGENWATCH_COORDINATOR": address})
    try:
        await daemon.event("drifted", feature="predicted")
    finally:
        server.process.stdin.close()
        outcome = await server.finish()
    assert outcome.code == 0, outcome.err


async def test_the_released_sender_reaches_a_socket(daemons):
    daemon, address, _ = await coordinator(daemons)
    node = await daemons.start(
        "node", "--coordinator", address, "--source", "tcp://127.0.0.1:0", "--json"
    )
    await python("examples/sender.py", "--to", (await node.event("source"))["address"])
    await daemon.event("model", rows=500)


@pytest.mark.parametrize("name", ["Imbalance", "Variance"])
def test_the_released_functions_give_verdicts(cli, tmp_path, name):
    values = [0] * 40 + [-10, 10] * 20
    (tmp_path / "rows.csv").write_text("x,square\n" + "".join(f"{x},{x * x}\n" for x in values))
    function = f"{RELEASED}/examples/threshold_functions.py:{name}"
    watch = "--columns", "x,square", "--window", 20, "--function", function, "--threshold", 20
    verdicts = cli("simulate", tmp_path / "rows.csv", *watch, "--json").events("verdict")
    assert (verdicts[0]["above"], verdicts[-1]["above"]) == (False, True)
