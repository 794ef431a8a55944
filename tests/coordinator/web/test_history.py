"""The bounded history behind the dashboard, and the page at its limits. All data is generated."""

import asyncio
import contextlib
import json

import numpy as np
import pytest
from playwright.async_api import expect
from support.operator import fetch, incident
from support.processes import eventually

from eigenwatch.cli.output.report import ReplayReport
from eigenwatch.coordinator.web.api import Api
from eigenwatch.coordinator.web.dashboard import routes as dashboard
from eigenwatch.coordinator.web.dashboard.history import (
    INCIDENTS_KEPT,
    LISTED,
    OLDER_POINTS,
    RECENT_POINTS,
    DashboardHistory,
)
from eigenwatch.coordinator.web.server import HttpConfig, serve_http
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import NodeTally, Summary, from_json
from eigenwatch.protocol.monitor.watch import Collected
from eigenwatch.watches.covariance.watch import CovarianceWatch


def model_of(watch):
    rows = np.random.default_rng(0).normal(size=(watch.window, len(watch.columns)))
    (model,) = watch.judge(Collected(Moments.of(rows).pack(), None, {}), None, None).events
    return model.replace(watch=watch.name)


def alert(number, divergence=0.2):
    details = {
        part: incident(1, "")[part] for part in ("watch", "columns", "correlations", "nodes")
    }
    return {
        "event": "alert",
        "epoch": number,
        "divergence": divergence,
        "tolerance": 0.25,
        **details,
    }


def test_a_long_history_stays_bounded_and_keeps_its_span_its_peaks_and_what_is_open():
    history, model = DashboardHistory(), model_of(CovarianceWatch(("a", "b"), 10))
    history.add(from_json(incident(0, "opened")), 0)
    for at in range(1, 3_001):
        spike = alert(at, 50 if at == 777 else 0.2)
        for event in (
            model,
            *map(from_json, (spike, incident(at, "opened"), incident(at, "closed"))),
        ):
            history.add(event, at)
    watch = history.kept["watches"]["covariance"]
    times = [point["at"] for point in watch["models"]]
    assert len(times) == len(watch["alerts"]) == OLDER_POINTS + RECENT_POINTS
    assert (times[0], times[-RECENT_POINTS:]) == (1, list(range(3_001 - RECENT_POINTS, 3_001)))
    assert max(np.diff(times)) < 3 * 3_000 / OLDER_POINTS
    assert {"at": 777, "divergence": 50} in watch["alerts"]
    assert (watch["alert_count"], len(history.kept["alerts"])) == (3_000, LISTED)
    assert [i["incident"] for i in history.kept["incidents"]] == [
        0,
        *range(3_001 - INCIDENTS_KEPT, 3_001),
    ]


@contextlib.asynccontextmanager
async def served(post):
    board = dashboard.Dashboard(Api(post.journal))
    following = asyncio.create_task(board.follow())
    async with serve_http(HttpConfig("127.0.0.1:0"), board.routes()) as url:
        yield f"{url}/dashboard/data"
    following.cancel()


async def test_a_restart_goes_on_from_the_saved_history(post, monkeypatch):
    monkeypatch.setattr(dashboard, "_SAVE_INTERVAL_S", 0.01)
    post.announce(*map(alert, range(120)))
    async with served(post):
        await eventually(lambda: (post.store.note("dashboard") or {}).get("after") == 120)
    post.announce(alert(120))
    async with served(post) as url:
        await eventually(lambda: post.store.note("dashboard")["after"] == 121)
        data = json.loads(await fetch(url))
        assert data["history"]["watches"]["covariance"]["alert_count"] == 121
        assert "history" not in json.loads(await fetch(f"{url}?have={data['run']}-{data['after']}"))


async def test_the_page_stays_small_with_1000_nodes_and_512_columns(page, tmp_path):
    watch = CovarianceWatch(tuple(f"c{n}" for n in range(512)), 600)
    report = ReplayReport(tmp_path, ["generated"], 7_000, 1)
    (history := report._history).add(model_of(watch), 600)
    kept = history.kept["watches"][watch.name]
    kept["models"] = [{**kept["models"][0], "at": 600 + 10 * n} for n in range(600)]
    names = [f"host{n}" for n in range(1_000)]
    for number, name in enumerate(names):
        history.add(from_json(alert(number)), 600 + 6 * number)
        own = {"columns": [{"name": "c1", "share": 1}], "nodes": [{"name": name, "share": 1}]}
        history.add(from_json(incident(number, "opened", cause="node", **own)), 600 + 6 * number)
    nodes = [
        NodeTally(name, names[n // 16 - 1] if n >= 16 else None, 7_000, 0, 0, 0, {})
        for n, name in enumerate(names)
    ]
    report.record(Summary(*[1] * 13, nodes, steps=1))
    report.finish([watch], {})
    assert (tmp_path / "report.html").stat().st_size < 1_500_000

    await page.goto((tmp_path / "report.html").as_uri())
    await expect(page.locator("#headline")).to_have_text("1,000 incidents")
    await expect(page.locator(".tree circle")).to_have_count(1_001)
    await page.get_by_text("Means, spreads and correlations").click()
    await expect(page.locator(".model")).to_contain_text("12 of 512 columns")
    await expect(page.locator("#map .crowd")).to_contain_text("976 more")
    assert await page.locator("*").count() < 5_000
    await page.get_by_label("Find a host").press_sequentially("HOST777")
    await expect(page.locator("#map .name")).to_have_text(["host777"])


@pytest.mark.slow
async def test_a_report_leaves_no_incident_out_and_its_history_is_filtered(page, tmp_path):
    watch, count = CovarianceWatch(("a", "b"), 10), 1_200
    report = ReplayReport(tmp_path, ["generated"], 100 * count + 100, 1)
    for n in range(1, count + 1):
        own = {"severity": 50 if n == 7 else 2, "text": f"trouble {n}"}
        own |= {"cause": "fleet" if n % 2 else "drift"}
        own["columns"] = [{"name": "ab"[n % 3 > 0], "share": 1}]
        own["hosts"] = [{"name": f"web{n % 20}", "kind": "", "severity": 2, "columns": []}]
        for change, step in (("opened", 100 * n), ("closed", 100 * n + 60)):
            report.record(from_json(incident(n, change) | own | {"step": step}))
    report.record(Summary(*[1] * 13, [NodeTally("web", None, 4_100, 0, 0, 0, {})], steps=1))
    report.finish([watch], {})

    await page.goto((tmp_path / "report.html").as_uri())
    await expect(page.locator("#headline")).to_have_text("1,200 incidents")
    await expect(page.locator("#worst .line").first).to_have_text("trouble 7")
    await page.get_by_role("link", name="History").press("Enter")
    lines = page.locator("#history .line")
    await expect(lines.first).to_have_text("trouble 1200")
    await page.get_by_role("button", name="Worst").press("Enter")
    await expect(lines.first).to_have_text("trouble 7")

    await page.get_by_label("Host").press_sequentially("web1")  # and not web10 to web19
    await expect(page.locator("#found")).to_have_text("60 of 1,200")
    for keys in ("a", "fl", "10000", "20000"):  # the column, the cause and the rows
        await page.keyboard.press("Tab")
        await page.keyboard.type(keys)
    wanted = ["trouble 141"]
    await expect(lines).to_have_text(wanted)
    assert page.url.endswith("order=Worst&host=web1&column=a&cause=fleet&from=10000&to=20000")
    await page.reload()
    await expect(lines).to_have_text(wanted)
    await lines.click()
    await expect(page.locator("#alike .line").first).to_have_text("trouble 81")
