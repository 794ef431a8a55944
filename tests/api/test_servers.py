"""The example's workers under real uvicorn and gunicorn."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import pytest
from support.processes import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
SERVERS = {
    ("uvicorn", True): "workers:asgi --fd {}",
    ("uvicorn", False): "workers:asgi --fd {} --lifespan off",
    ("gunicorn", True): "workers:wsgi --bind fd://{} --config python:workers",
    ("gunicorn", False): "workers:wsgi --bind fd://{}",
}


@contextlib.asynccontextmanager
async def serving(server, hooked, coordinator, home):
    """Gives the master, and a function that makes a request and names the worker that served it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = SERVERS[server, hooked].format(listener.fileno()).split()
        master = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", server, "--workers", "2", "--log-level", "warning", *options),
            cwd=EXAMPLES,
            env=os.environ | {"EIGENWATCH_COORDINATOR": coordinator, "HOME": str(home)},
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )

        async def ask():
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            with contextlib.suppress(aiohttp.ClientError):  # its worker was being stopped
                async with aiohttp.request("GET", url) as answer:
                    return (await answer.text()).split()[0]

        try:
            yield master, ask
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(master.pid, signal.SIGKILL)
            await master.wait()


@pytest.mark.slow
@pytest.mark.parametrize(("server", "hooked"), SERVERS)
async def test_recycling_pages_nobody_and_stopping_pages_once_without_the_hook(
    fleet, tmp_path, server, hooked
):
    await fleet.start("size", 5_000, "--node-timeout", 2)  # a busy machine really moves latency
    told = fleet.coordinator.events

    async def have_joined(count):
        await asyncio.gather(*(ask() for _ in range(4)))
        return len(told("member", change="joined")) >= count

    async with serving(server, hooked, fleet.address, tmp_path) as (master, ask):
        await eventually(lambda: have_joined(2))
        first = told("member", change="joined")[0]["node"]
        os.kill(int(first.removeprefix("shop/")), signal.SIGTERM)
        await eventually(lambda: have_joined(3))
        await fleet.coordinator.event("member", node=first, change="left")
        assert not [event["text"] for event in told("incident")]
        master.terminate()
        await master.wait()

    def members():
        return [(node["name"], node["state"]) for node in fleet.client.status()["nodes"]]

    await eventually(lambda: members() == [("shop", "missing")] * (not hooked))
    pages = [event["text"] for event in fleet.client.incidents() if event["change"] == "opened"]
    assert pages == ["shop has no worker left; the promise covers the other nodes"] * (not hooked)
