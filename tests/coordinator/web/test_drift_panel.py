"""A drift watch on the page and in /metrics. All rows are generated."""

import numpy as np
import pytest
from playwright.async_api import expect
from prometheus_client.parser import text_string_to_metric_families
from support import drift_cases
from support.served_fleet import ServedFleet


async def test_the_worst_feature_comes_first_and_its_distance_is_exported(page):
    random, fleet = np.random.default_rng(0), ServedFleet(drift_cases.watch(300))
    for heats in (0, (0, 0, 1)):
        fleet.feed_all(lambda _, heats=heats: drift_cases.rows(random, 300, heats))
    async with fleet.served() as url:
        await page.goto(url)
        worst = page.locator(".feature").first
        await expect(worst.locator("h3")).to_have_text("c")
        await expect(page.locator(".feature .pill")).to_have_text(["drifted"])
        await expect(worst.locator(".bin").first).to_contain_text("% → ")
        await expect(page.locator(".incident")).to_contain_text("off the reference")
        text = await (await page.request.get(f"{url}/metrics")).text()
    gauges = {
        family.name.removeprefix("eigenwatch_feature_"): [one.value for one in family.samples]
        for family in text_string_to_metric_families(text)
    }
    truth = drift_cases.distances(np.concatenate(list(fleet.tables.values())))
    assert gauges["drifted"] == [0, 0, 1]
    assert gauges["distance"][2] == pytest.approx(truth[2], rel=0.2)
    assert gauges["distance"][0] < gauges["level"][0]
