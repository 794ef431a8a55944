"""A kind of watch is one package and one registration, and a node loads only what it needs."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect
from support.operator import scrape

ANY_PORTS = "--bind=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--json"
REGISTER = """
from eigenwatch.watches import kinds
kinds.REGISTERED.append("support.negative_watch:Negative")
"""
LIST_MODULES = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps({"event": "modules", "names": list(sys.modules)})))
"""
EMBEDDED = """
import sys, eigenwatch
with eigenwatch.Node(coordinator=sys.argv[1], name="a") as node:
    node.push([{"cpu": float(n), "load": 1.0} for n in range(20)])
    node.flush()
"""


@pytest.fixture
def run_first(tmp_path, monkeypatch):
    """Has every new Python process run some code before anything else."""

    def install(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        paths = tmp_path, Path(__file__).parents[1], os.environ.get("PYTHONPATH")
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(path) for path in paths if path))

    return install


async def test_a_new_kind_goes_from_a_flag_to_a_webhook(run_first, daemons, inbox, page, tmp_path):
    run_first(REGISTER)
    (config := tmp_path / "c.toml").write_text('[[watch]]\nname = "other"\nnegative = "y"')
    watch = "--negative=x", "--window=3", f"--config={config}", f"--webhook={inbox.url}"
    coordinator = await daemons.start("coordinator", *watch, *ANY_PORTS)
    listening = await coordinator.event("listening")
    url = listening["http"]
    node = await daemons.start("node", f"--coordinator={listening['address']}", "--source=-")
    await node.write("x,y\n" + "1,1\n" * 3)
    for name in ("negative", "other"):
        await coordinator.event("negatives", watch=name, found=False)

    await node.write("-1,1\n")
    (opened,) = await inbox.holds(1)
    assert opened["status"] == "firing" and opened["text"].endswith(": x has gone below zero")
    metrics = await scrape(url)
    assert (metrics["negative", "negative"], metrics["negative", "other"]) == (1, 0)
    assert metrics["open_incidents", "negative", "negative"] == 1
    said = await daemons.run("alerts", f"--http={url}", "--kind=negatives", "--last=1")
    assert said.out.endswith("negative: a value is negative\n")
    assert "watch other: answered" in (await daemons.run("status", f"--http={url}")).out
    await page.goto(url)
    await expect(page.locator(".incident")).to_contain_text("x has gone below zero")
    await expect(page.locator("#watches article")).to_have_count(2)
    await page.get_by_role("link", name="History").click()
    await page.get_by_role("button", name="Log").click()
    await expect(page.locator("#history")).to_contain_text("negative: a value is negative")

    await node.write("1,1\n" * 3)
    assert (await inbox.holds(2))[1]["status"] == "resolved"


async def test_a_node_loads_nothing_that_it_does_not_need(run_first, daemons, tmp_path):
    coordinator = await daemons.start("coordinator", "--columns=cpu,load", "--window=9", *ANY_PORTS)
    address = (await coordinator.event("listening"))["address"]
    run_first(LIST_MODULES)
    (config := tmp_path / "c.toml").write_text('name = "b"\n[coordinator]\nwindow = 9')
    (shared := tmp_path / "shared.toml").write_text('name = "c"\nwindow = 9\nwebhook = "http://h"')

    async def modules_of(process):
        (listed,) = (await process.finish()).events("modules")
        return {".".join(name.split(".")[:3]) for name in listed["names"]}

    loaded = {"a": await modules_of(await daemons.python("-c", EMBEDDED, address))}
    for name, file in {"b": config, "c": shared}.items():
        joining = f"--coordinator={address}", f"--config={file}", "--source=host", "--json"
        node = await daemons.start("node", *joining)
        await coordinator.event("member", node=name, change="joined")
        node.process.terminate()
        loaded[name] = await modules_of(node)

    for name, modules in loaded.items():
        assert "eigenwatch.watches.covariance" in modules
        unwanted = {"aiohttp", *(f"eigenwatch.{m}" for m in ("coordinator", "replay", "maps"))}
        if name != "c":  # which reads every kind's options, to know that `window` is no slip
            unwanted |= {"eigenwatch.watches.drift", "eigenwatch.watches.threshold"}
        assert not modules & unwanted, name
