"""A host that is still learning says so, live and in a replay. All rows are generated."""

import asyncio
import re

import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect
from support.processes import eventually
from support.served_fleet import ServedFleet

from eigenwatch.coordinator.web.standby import standby_routes
from eigenwatch.watches.covariance.watch import CovarianceWatch

ROWS = np.random.default_rng(0).normal(size=(400, 2))


async def test_status_and_the_page_say_how_long_until_a_host_scores(cli, page):
    fleet = ServedFleet(CovarianceWatch(("a", "b"), 20), 1)
    fleet.feed_all(lambda _: ROWS[:30])
    async with fleet.served() as url:

        async def status_with(words):
            said = (await asyncio.to_thread(cli, "status", f"--http={url}")).out
            return words in said and said

        said = await eventually(lambda: status_with("30 rows,"))
        assert said.startswith("ok")
        left = int(re.search(r"not scoring yet: .* (\d+) rows to go", said)[1])
        await page.goto(url)
        await expect(page.locator(".scoring")).to_contain_text(re.compile(f"n0: .*{left} rows"))

        fleet.feed_all(lambda _: ROWS[30 : 29 + left])
        await eventually(lambda: status_with("with 1 row to go"))
        fleet.feed_all(lambda _: ROWS[29 + left : 30 + left])
        assert "scoring" not in await eventually(lambda: status_with(f"{30 + left} rows,"))
        await expect(page.locator(".scoring")).to_have_count(0)


async def test_a_replay_says_which_stretch_went_unscored(cli, page, tmp_path):
    for name, count in (("long", 400), ("short", 30)):
        rows = np.column_stack([1_700_000_000 + 60 * np.arange(count), ROWS[:count]])
        np.savetxt(tmp_path / f"{name}.csv", rows, "%.12g", ",", header="at,a,b", comments="")
    options = *sorted(tmp_path.glob("*.csv")), "--time=at", "--window=20", f"--out={tmp_path}/r"
    said = cli("simulate", *options).out
    assert re.search(r"unscored long: rows 1 to \d+ \(2023-11-14 22:13:20 to 2023[^)]*\)\n", said)
    assert re.search(r"short: rows 1 to 30 \(.* 22:42:20\); still learning, .*about 3h", said)

    await page.goto((tmp_path / "r" / "report.html").as_uri())
    card = page.locator(".scoring")
    await expect(card).to_contain_text("1 node not scoring yet")
    await expect(card).to_contain_text("short: unscored from 2023-11-14 22:13:20 to")
    await expect(card).to_contain_text("long: unscored from 2023-11-14 22:13:20 to")


async def test_status_says_that_a_standby_is_one(cli):
    (app := web.Application()).add_routes(standby_routes("tcp://other:7400"))
    async with TestServer(app) as server:
        said = await asyncio.to_thread(cli, "status", f"--http=127.0.0.1:{server.port}")
    assert said.out == "standby: the fleet is with the other coordinator, at tcp://other:7400\n"
