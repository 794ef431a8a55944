"""The dashboard in real browsers, over a simulated fleet. All rows are generated."""

import re
import shutil

import numpy as np
import pytest
from playwright.async_api import expect
from support.firefox import firefox
from support.processes import eventually
from support.served_fleet import ServedFleet

from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.threshold.ratio import RatioWatch

COLUMNS = tuple(f"a_rather_long_name_{number}" for number in range(10))
WATCH = CovarianceWatch(COLUMNS, 400)
TOKEN = "0123+456/789abcd=="


def rows(node, shift=0.0):
    return (
        np.random.default_rng(node).normal(size=(400, len(COLUMNS)))
        + shift * np.eye(len(COLUMNS))[0]
    )


@pytest.fixture
def moved():
    fleet = ServedFleet(WATCH)
    fleet.feed_all(rows)
    fleet.feed_all(lambda node: rows(node, 8))
    return fleet


async def after_a_poll(page):
    for _ in range(2):  # the second is asked for once the first has been drawn
        await page.wait_for_event("requestfinished", lambda request: "/data" in request.url)


async def test_on_a_phone_a_tap_reads_and_polls_disturb_nothing(moved, page):
    await page.set_viewport_size({"width": 390, "height": 800})
    async with moved.served() as url:
        await page.goto(url)
        await expect(page.locator(".incident .title").first).to_contain_text(COLUMNS[0])
        assert await page.evaluate("document.documentElement.scrollWidth") == 390

        plot = page.locator(".watch .plot").first
        await plot.scroll_into_view_if_needed()
        box, devtools = await plot.bounding_box(), await page.context.new_cdp_session(page)
        for kind, fingers in (
            ("touchStart", [{"x": box["x"] + 5, "y": box["y"] + 40}]),
            ("touchEnd", []),
        ):
            await devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        await after_a_poll(page)
        await expect(plot.locator(".cursor span")).to_have_text(re.compile(r"\d\d:\d\d:\d\d"))
        await expect(plot.locator(".cursor")).to_be_visible()

        await page.get_by_text("Means, spreads and correlations").click()
        await page.locator(".model").evaluate("table => table.scrollLeft = 200")
        await page.locator("#traffic p.fine").dblclick(position={"x": 8, "y": 8})
        await after_a_poll(page)
        assert await page.locator(".model").evaluate("table => table.scrollLeft") == 200
        assert await page.evaluate("getSelection().toString()") == "Shipping"


async def test_a_page_that_gets_no_data_says_why_and_an_outage_leaves_a_trace(moved, page):
    headline = page.locator("#headline")
    await page.route("**/dashboard/data*", lambda route: route.abort("connectionrefused"))
    async with moved.served(TOKEN) as url:
        await page.goto(f"{url}/?token={TOKEN}")
        await expect(headline).to_have_text("No answer from the coordinator")
        await page.unroute("**/dashboard/data*")
        await expect(headline).to_contain_text("open incident")
        await expect(page.get_by_text("Rebuilds are routine")).to_be_visible()
        await page.get_by_label("Find a host").press_sequentially("nobody")
        await expect(page.locator("#map")).to_contain_text("No host's name holds “nobody”")
    await expect(headline).to_have_text("No answer from the coordinator")
    async with moved.served(TOKEN):
        await page.reload()
        await expect(page.locator(".watch .band.outage").first).to_be_attached()
        await page.get_by_role("link", name="History").click()
        await page.get_by_role("button", name="Log").click()
        await expect(page.locator("#history")).to_contain_text("No coordinator until")
        await page.context.clear_cookies()
        await expect(headline).to_have_text("This browser is not signed in")


async def test_a_verdict_lasts_only_as_long_as_its_watch_and_its_nodes(page):
    ratio = RatioWatch("a", "b", 20, 0.5, name="load")
    fleet, pill = ServedFleet(ratio), page.locator(".verdicts .pill")
    fleet.feed_all(lambda _: np.ones((20, 2)))
    async with fleet.served() as url:
        await page.goto(url)
        await expect(pill).to_have_text("above")
        await expect(page.locator(".verdicts .band.event")).to_have_count(1)
        fleet.watch_instead(ratio.replace(threshold=2))
        await expect(pill).to_have_text("below")
        await expect(page.locator(".verdicts .band.event")).to_have_count(0)

        for name in fleet.names:
            fleet.stop_node(name, cleanly=True)
            fleet.settle()
        await expect(pill).to_have_text("unknown")
        await expect(page.locator(".trouble")).to_contain_text("2 nodes stopped")
        fleet.start_node("n0")  # it has no rows yet
        fleet.settle()
        (warning,) = fleet.of_kind("warning")
        assert "load" in warning["text"]

        fleet.watch_instead(CovarianceWatch(("a", "b"), 20, name="load"))
        await expect(page.locator("#watches")).to_contain_text("No answer yet")
        fleet.push("n0", rows(0)[:20, :2])
        fleet.settle()
        await expect(page.locator("#watches .chart")).to_have_count(3)
        await expect(pill).to_have_count(0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="install firefox-esr")
async def test_firefox_on_a_phone(moved, tmp_path):
    async def holds(condition):
        async def asked():
            return await browser.evaluate(condition)

        await eventually(asked)

    async with (
        moved.served(TOKEN) as url,
        firefox(shutil.which("firefox-esr"), tmp_path) as browser,
    ):
        await browser.open(f"{url}/?token={TOKEN}", width=390)
        await holds("document.querySelector('#headline')?.textContent.includes('open incident')")
        await holds("document.querySelector('.incident .title')?.clientWidth > 250")
        await browser.press(".watch .plot", pointer="touch")
        await holds("!document.querySelector('.watch .cursor').hidden")
        await browser.press("#map input")
        await browser.type("nobody")
        await holds("document.querySelector('#map').textContent.includes('name holds “nobody”')")

        await browser.press("[data-key='model-covariance']")
        await browser.evaluate("document.querySelector('.model').scrollLeft = 200")
        await browser.press("#traffic .fine:last-child:not(span)", times=2)
        polled = await browser.evaluate("page.end")
        await holds(f"page.end > {polled}")
        assert await browser.evaluate("document.querySelector('.model').scrollLeft") == 200
        assert (await browser.evaluate("getSelection().toString()")).strip() == "Shipping"
