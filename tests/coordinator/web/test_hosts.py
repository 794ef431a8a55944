"""The fleet's map and a host's page, in a real browser. All rows are generated."""

import re
import time

import numpy as np
import pytest
from playwright.async_api import expect
from support.served_fleet import ServedFleet

from eigenwatch.protocol.tree import Profile
from eigenwatch.watches.covariance.watch import CovarianceWatch

LONG = "checkout-7f9c6d8b5-x2k4q." * 4 + "internal"
COLUMNS = "cpu", "http_request_duration_seconds_" * 3
MINUTES = 3_000
GROUPS = {"web1": "web", "web2": "web", LONG: "db", "db2": "db", "new": "db"}


@pytest.fixture
def fleet():
    """Over two days. The host with the long name is very slow, web2 a little, and `new` learns."""
    fleet = ServedFleet(CovarianceWatch(COLUMNS, 50), 0)
    for name, group in GROUPS.items():
        fleet.start_node(name, profile=Profile(group))
    fleet.settle()
    times_s = time.time() - 60.0 * np.arange(MINUTES)[::-1]
    for seed, name in enumerate(GROUPS):
        rows = np.random.default_rng(seed).normal(100, 1, (MINUTES, 2))
        rows[-30:, 1] += {LONG: 80, "web2": 8}.get(name, 0)
        first = MINUTES - 80 if name == "new" else 0
        fleet.nodes[name].push({"covariance": rows[first:]}, times_s[first:])
        fleet.network.turn(fleet.addresses[name])
    fleet.turn()
    return fleet


async def test_the_map_leads_to_a_host_whose_charts_are_never_stored(fleet, page):
    names, plot = page.locator("#map .name"), page.locator("#columns .plot").first
    async with fleet.served() as url:
        await page.goto(url)
        await expect(names).to_have_text([LONG, "new", "db2", "web2", "web1"])
        await expect(page.locator("#map .group")).to_contain_text(["db", "web"])
        worst, new, well = (page.locator("#map a").nth(at) for at in range(3))
        await expect(worst.locator("path.high")).to_be_visible()
        await expect(new.locator("path.unscored")).to_be_visible()
        await expect(new).to_contain_text("scores in 2 h")
        await expect(well.locator("path")).to_have_count(0)

        await page.get_by_label("Find a host").press_sequentially("web")
        await expect(names).to_have_text(["web2", "web1"])
        stored = fleet.journal.store.newest
        await page.locator("#map a").first.press("Enter")
        await expect(page.locator("#columns figcaption")).to_have_text(COLUMNS[::-1])
        await expect(page.locator("#columns .band.event")).to_have_count(1)
        await expect(page.locator("#columns > .fine")).to_contain_text("what the host expects now")
        for label, least_s, most_s in (("Hour", 3_000, 3_600), ("Two weeks", 170e3, 180e3)):
            async with page.expect_response("**/dashboard/chart*") as asked:
                await page.get_by_role("button", name=label).press("Enter")
            assert least_s < np.ptp((await (await asked.value).json())["times"]) <= most_s
        await expect(plot.locator("path.expected")).to_be_visible()
        assert page.url.endswith("#host?name=web2&range=Two+weeks")
        assert fleet.journal.store.newest == stored

        fleet.stop_node("web2", cleanly=True)
        fleet.turn()
        await expect(page.locator(".away")).to_contain_text("web2 has stopped")
        await page.get_by_role("link", name="Fleet").click()
        await expect(page.locator("#map a", has_text="web2")).to_contain_text("stopped")
        for query, status in (("host=x", 404), ("host=web1&span_s=nan", 400), ("key=", 404)):
            answer = await page.request.get(f"{url}/dashboard/chart?watch=covariance&{query}")
            assert answer.status == status


@pytest.mark.slow
async def test_every_view_fits_a_phone_with_long_names_and_follows_its_theme(fleet, page):
    await page.set_viewport_size({"width": 360, "height": 740})
    spilling = """[...document.querySelectorAll(".panel")]
        .filter((panel) => panel.scrollWidth > panel.clientWidth).map((panel) => panel.innerText)"""
    views = {"": ".evidence", "incident-1": ".evidence", f"host?name={LONG}": ".evidence"}
    async with fleet.served() as url:
        for view, drawn in (views | {"history": ".listed"}).items():
            await page.goto(f"{url}/#{view}")
            await expect(page.locator(drawn).first).to_be_visible()
            assert not await page.evaluate(spilling)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360
        for scheme, ground in (("dark", r"rgb\(\d\d, "), ("light", r"rgb\(2\d\d, ")):
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator("body")).to_have_css("background-color", re.compile(ground))
