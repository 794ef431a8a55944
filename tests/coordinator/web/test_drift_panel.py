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


async def test_an_incident_keeps_the_name_of_the_replica_that_stood_out(page):
    random, fleet = np.random.default_rng(0), ServedFleet(drift_cases.watch(300), 3)
    calm = 0, 0, 0
    async with fleet.served() as url:
        await page.goto(f"{url}/#incident-1")
        for state, heats in ((None, calm), ("open", (0, 0, 1)), ("closed", calm)):
            fleet.feed_all(lambda n, h=heats: drift_cases.rows(random, 300, h if n == 1 else calm))
            if state:
                await expect(page.locator(".incident .pill")).to_have_text(state)
                await expect(page.locator("#culprit")).to_contain_text("Likeliest cause: n1.")
                await expect(page.locator("#hosts a")).to_have_text(["n1"])
                await expect(page.locator(".feature")).to_have_count(3)
