"""Acknowledging, muting, dismissing and fetching rows, through real processes."""

import asyncio
import csv
from datetime import timedelta

import numpy as np
import pytest
from support.live import LiveFleet
from support.on_call import OnCall
from support.operator import MARKUP, fetch, scrape
from support.processes import eventually

import eigenwatch
from eigenwatch.coordinator.web.api import Api
from eigenwatch.coordinator.web.server import HttpConfig, serve_http


@pytest.mark.slow
async def test_from_a_page_to_its_rows_its_acknowledgement_and_its_dismissal(
    daemons, alertmanager, tmp_path, cli
):
    link = "https://eigenwatch.example/prod"
    options = "--state", tmp_path / "state", "--alertmanager", alertmanager.url
    fleet = LiveFleet(daemons, *options, "--external-url", link, "--node-timeout", 600)
    await fleet.start_coordinator()
    node = await fleet.start_node("web1", "--share-rows")
    rows = np.random.default_rng(0).normal(10, 1, size=(1_220, 3))
    rows[1_200:, 1] += 30
    await node.write_rows(rows[:1_200])
    await fleet.coordinator.event("model")
    await node.write_rows(rows[1_200:])

    async def run(*arguments):
        return await asyncio.to_thread(cli, *arguments, "--http", fleet.url)

    await fleet.coordinator.event("evidence")
    (alert, *_) = await eventually(alertmanager.firing)
    wanted = {"node": "web1", "column": "b", "severity": "warning", "priority": "high"}
    assert alert["labels"].items() >= wanted.items()
    assert alert["generatorURL"] == f"{link}/#incident-1"
    assert (await scrape(fleet.url))["firing_incidents", "node", "", "high", "covariance"] == 1
    incident = eigenwatch.Client(fleet.url).incident(1)
    band = incident["evidence"]["series"][0]
    assert band["name"] == "b" and band["seen"][-1] > band["high"][-1]
    assert incident["columns"][0]["expected"] == pytest.approx(10, abs=1)

    shared = list(csv.DictReader((await run("rows", 1)).out.splitlines()))
    assert [float(row["b"]) for row in shared] == [rows[int(row["row"]) - 1, 1] for row in shared]
    assert int(shared[0]["row"]) < 1_200 < int(shared[-1]["row"])

    assert "acknowledged" in (await run("acknowledge", 1)).out
    assert "nodes db*" in (await run("mute", "--node", "db*", "--for", "2h")).out
    await fleet.coordinator.kill()
    await fleet.start_coordinator()
    status = await fleet.get("/api/status")
    assert (status["incidents"][0]["acknowledged"], status["mutes"][0]["node"]) == (True, "db*")
    assert "dismissed" in (await run("dismiss", 1)).out
    await eventually(alertmanager.quiet)
    assert "already closed" in (await run("acknowledge", 1)).refusal()
    assert "eigenwatch_mutes 1.0" in await fetch(f"{fleet.url}/metrics")


@pytest.fixture
async def served():
    fleet = OnCall()
    fleet.feed_all(lambda _: fleet.random.normal(size=(300, 3)))
    fleet.find("n0")
    fleet.journal.wake = lambda: fleet.wait(0)
    routes = Api(fleet.journal).routes()
    async with serve_http(HttpConfig("127.0.0.1:0"), routes) as fleet.url:
        yield fleet


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["acknowledge", 7], "no incident 7"),
        (["dismiss", 7], "no incident 7"),
        (["dismiss", "one"], "N"),
        (["rows", 1], "--share-rows"),
        (["rows", 1, "--node", "n1"], "'n1' kept no rows"),
        (["mute", "--node", "n0"], "--for 2h"),
        (["mute", "--for", "soon"], "such as 30m"),
        (["mute", "--for", "2"], "such as 30m"),
        (["mute", "--for", "400d"], "up to 366d"),
        (["mute", "--for", "1h", "--node", "a\nb"], "printable"),
        (["mute", "--for", "1h", "--node", ""], "empty"),
    ],
)
async def test_a_bad_request_is_refused_and_changes_nothing(served, cli, arguments, cause):
    before = len(served.events)
    assert cause in (await asyncio.to_thread(cli, *arguments, "--http", served.url)).refusal()
    assert len(served.events) == before


async def test_python_mutes_by_a_name_that_reads_as_a_pattern_and_lifts_the_mute(served):
    client = eigenwatch.AsyncClient(served.url)
    await client.mute(timedelta(hours=1), column=f"{MARKUP}[eth0]")
    served.wait(301)
    served.find("n1", f"{MARKUP}[eth0]")
    assert (await client.incident(2))["muted"]
    await client.mute(0, column=f"{MARKUP}[eth0]")
    assert await client.mutes() == []
    assert served.pages() == [(1, True), (2, True)]


async def test_a_closed_incident_can_be_dismissed_and_a_repeat_changes_nothing(served):
    served.find("n0", edition=1, ended=True)
    client = eigenwatch.AsyncClient(served.url)
    assert all([(await client.dismiss(1))["dismissed"] for _ in range(2)])
    assert sum("dismissed" in event for event in served.of_kind("incident")) == 1
    assert served.pages() == [(1, True), (1, False)]
