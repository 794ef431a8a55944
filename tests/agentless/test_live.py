"""`coordinator --prometheus`, with real processes and a real server."""

import asyncio
import json
import re
import signal
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import psutil
import pytest
from support.agentless import INTERVAL_S, Estate, fetch, free_address, needs_prometheus
from support.processes import eventually

from eigenwatch.agentless import feeding
from eigenwatch.agentless.orders import Orders, Query
from eigenwatch.cli.options.prometheus import ServerOptions
from eigenwatch.protocol.events import Notice
from eigenwatch.protocol.transport.keys import Key

pytestmark = [needs_prometheus, pytest.mark.slow]
DASHBOARD = Path(__file__).parents[2] / "deploy" / "grafana-dashboard.json"


@pytest.fixture
async def estate(tmp_path, daemons):
    made = Estate(tmp_path, daemons)
    yield made
    await made.close()


def child_of(coordinator):
    return psutil.Process(coordinator.process.pid).children()


async def test_an_incident_outlives_a_crash_and_a_takeover_and_so_does_a_dismissal(
    estate, tmp_path
):
    await estate.open(lambda host, age_s: 60 * (host == "web0" and 30 < age_s < 40))
    estate.levels["web1"] += 60
    a, b = (f"tcp://{free_address()}" for _ in "ab")
    pair = [
        await estate.coordinator("--peer", peer, "--state", tmp_path / own[-5:], bind=own)
        for own, peer in ((a, b), (b, a))
    ]
    await eventually(lambda: estate.told, "a page")
    standby, active = sorted(pair, key=lambda coordinator: len(child_of(coordinator)))
    assert not child_of(standby)
    assert estate.told[0]["labels"] == {"group": "web", "team": "web-team"}
    estate.levels["db0"] += 60
    await eventually(lambda: len(estate.pages()) == 2, "a second page")
    await estate.rows_pass(active, 8)
    await active.call("POST", f"/api/incidents/{estate.told[-1]['incident']}/dismiss")
    expected = [("Incident", "web1", "firing"), ("Incident", "db0", "resolved")]
    await eventually(lambda: estate.pages() == expected, "the dismissal")

    child_of(active)[0].kill()
    await eventually(lambda: sum("Watching 5 hosts" in line for line in active.out) == 2)
    await estate.rows_pass(active, 8)
    assert estate.pages() == expected

    (child,) = child_of(active)
    await active.kill()
    await estate.rows_pass(standby, 8)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert estate.pages() == expected
    assert [body["status"] for body in estate.told].count("resolved") == 1


async def test_an_outage_pages_once_and_what_came_and_went_in_it_is_told(estate):
    await estate.open()
    coordinator = await estate.coordinator()
    await estate.rows_pass(coordinator, 1)
    estate.cut_off()
    estate.levels["web2"] += 60
    await eventually(lambda: estate.told, "a page")
    assert estate.told[0]["cause"] == "prometheus"
    assert (await coordinator.call("GET", "/api/status"))["state"] == "degraded"
    estate.levels["web2"] -= 60
    await estate.scrapes_pass(8)
    await estate.connect()
    await estate.rows_pass(coordinator, 8)
    assert [page[:-1] for page in estate.pages()] == [("Incident",), ("Incident", "web2")]
    assert estate.pages()[0][-1] == "resolved"


async def test_a_restart_while_the_server_is_down_misses_no_host(estate, tmp_path):
    await estate.open()
    coordinator = await estate.coordinator("--state", tmp_path / "state")
    await estate.rows_pass(coordinator, 1)
    await estate.stop_server()
    await coordinator.kill()
    coordinator = await estate.coordinator("--state", tmp_path / "state")
    await eventually(lambda: estate.told, "a page")
    await estate.start_server()
    await estate.rows_pass(coordinator, 8)
    assert estate.pages() == [("Incident", "resolved")]


async def test_with_keys_hosts_come_and_go_and_every_query_of_the_dashboard_has_a_result(
    estate, tmp_path
):
    Key.generate("coordinator").write(key := tmp_path / "key")
    (allowed := tmp_path / "allowed").mkdir()
    (config := tmp_path / "fleet.toml").write_text("")
    await estate.open(also_scraped=[http := free_address()])
    keys = "--key", key, "--allow", allowed, "--fanout", 2, "--config", config
    coordinator = await estate.coordinator(*keys, http=http)
    await estate.rows_pass(coordinator, 1)
    estate.levels |= {"web1": 80, "cache0": 5}
    gone = estate.levels.pop("db1")
    expected = {("Incident", "web1", "firing"), ("NodeMissing", "db1", "firing")}
    await eventually(lambda: set(estate.pages()) == expected, "two pages")
    status = await coordinator.call("GET", "/api/status")
    assert [watch["group"] for watch in status["watches"]] == ["cache", "db", "web"]

    async def result(query):
        query = re.sub(r"\$(group|node)", ".*", query)
        url = f"http://{estate.address}/api/v1/query?{urlencode({'query': query})}"
        return json.loads(await fetch(url))["data"]["result"]

    dashboard = json.loads(DASHBOARD.read_text())
    for query in (target["expr"] for panel in dashboard["panels"] for target in panel["targets"]):
        await eventually(lambda query=query: result(query), query)
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert all(label in one["metric"] for one in await eventually(lambda s=series: result(s)))
    ill = await result("eigenwatch_node_score >= 1")
    assert [one["metric"]["node"] for one in ill] == ["web1"]
    await eventually(lambda: result("75 < eigenwatch_column_seen < 85"))
    assert await result("5 < eigenwatch_column_low < 20")
    assert await result("20 < eigenwatch_column_high < 35")

    estate.levels["db1"] = gone
    await eventually(lambda: ("NodeMissing", "db1", "resolved") in estate.pages(), "its return")
    (before,) = child_of(coordinator)
    config.write_text('metric = ["spare = queue"]')
    coordinator.process.send_signal(signal.SIGHUP)
    await eventually(lambda: child_of(coordinator) not in ([], [before]), "new nodes")


async def test_a_first_start_that_cannot_work_says_why_in_one_line(estate, daemons):
    await estate.open()
    for options, cause in (
        (("--prometheus", f"http://{free_address()}"), "Connection refused"),
        (("--columns", "queu"), "did you mean queue"),
        (("--by", "host"), "no label 'host'"),
    ):
        where = "--bind", "tcp://127.0.0.1:0", "--http", "off"
        outcome = await daemons.run("coordinator", *estate.options, *where, *options)
        assert (outcome.code, len(outcome.err.splitlines())) == (2, 1), outcome
        assert cause in outcome.err


async def test_a_large_fleet_begins_with_its_last_day_and_its_incident_stands_as_it_learns_more(
    estate, monkeypatch
):
    await estate.open()
    estate.levels["web1"] += 60
    plain = "--columns", "queue", "--window", 600, "--json", "--webhook", estate.options[-1]
    where = "--bind", (address := f"tcp://{free_address()}"), "--http", "127.0.0.1:0"
    coordinator = await estate.daemons.start("coordinator", *plain, *where, "--warmup", 60)
    coordinator.url = (await coordinator.event("listening"))["http"]
    for name, value in {"_ROWS_AT_FIRST": 0, "_DAY_S": 90, "_DEEPENED": 2}.items():
        monkeypatch.setattr(feeding, name, value)
    server = ServerOptions(prometheus=estate.options[1], interval=INTERVAL_S).server("instance")
    orders = Orders(Query(b"", None, (), ("queue",)), address, None, 20, True, {}, {})
    reports = []

    def notices():
        return [report.said.text for report in reports if isinstance(report.said, Notice)]

    running = asyncio.create_task(feeding.Feeding(orders, server, 180, reports.append).run())
    await eventually(lambda: running.done() or len(notices()) == 2)
    first, second = notices()
    assert re.fullmatch(
        r"Watching 5 hosts, from 1,... rows of history; the rest will follow", first
    )
    assert second == "Every host has now learnt from its whole history"
    await estate.rows_pass(coordinator, 4)
    assert estate.pages() == [("Incident", "web1", "firing")]
    nodes = json.loads(await fetch(f"{coordinator.url}/api/status"))["nodes"]
    running.cancel()
    await asyncio.wait([running])
    began_s = datetime.fromisoformat(nodes[0]["unscored"][0]["start"]).timestamp()
    assert began_s < time.time() - 175
