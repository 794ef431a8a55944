"""A coordinator and its nodes as processes, seen the ways an operator sees them."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.async_api import expect
from support.operator import MARKUP, fetch, incident, scrape
from support.processes import eventually

from eigenwatch.cli.output.printer import daemon_output
from eigenwatch.protocol.events import Listening, from_json

RULES = Path(__file__).parents[3] / "deploy" / "prometheus-rules.yml"
WINDOW = 300
COLUMN = "<b>cpu</b>"
WATCH = f"--columns={COLUMN},load", f"--window={WINDOW}", "--json"
ANY_PORTS = "--bind=tcp://127.0.0.1:0", "--http=127.0.0.1:0"


def rows(shift=0.0):
    return np.random.default_rng(0).normal([10 + shift, 20], size=(WINDOW, 2))


async def start_node(daemons, listening, name):
    options = f"--coordinator={listening['address']}", f"--name={name}", "--source=-"
    node = await daemons.start("node", *options)
    await node.write(f"{COLUMN},load\n")
    await node.write_rows(rows())
    return node


def same_ports(listening):
    return f"--bind={listening['address']}", f"--http={listening['http'].removeprefix('http://')}"


async def test_the_dashboard_and_the_metrics_follow_a_fleet(daemons, page):
    ratio = f"--ratio={COLUMN},load", "--threshold=0.7"
    coordinator = await daemons.start("coordinator", *WATCH, *ratio, *ANY_PORTS, "--expect=2")
    url = (listening := await coordinator.event("listening"))["http"]
    await page.goto(url)
    headline = page.locator("#headline")
    await expect(headline).to_have_text("Waiting for nodes")

    nodes = [await start_node(daemons, listening, name) for name in (MARKUP, "plain")]
    await expect(headline).to_have_text("No open incidents")
    await expect(page.locator(".verdicts .pill")).to_have_text("below")
    await expect(page.locator("#map .name")).to_have_text([MARKUP, "plain"])
    await expect(page.locator(".tree circle")).to_have_count(3)

    await nodes[0].write_rows(rows(shift=20))
    await expect(page.locator(".verdicts .pill")).to_have_text("above")
    await expect(page.locator("#attention .incident").first).to_contain_text(COLUMN)
    await expect(headline).to_contain_text("open incident")
    await page.locator("#map a").first.click()
    await expect(page.locator("#host h3")).to_have_text(MARKUP)
    await expect(page.locator("#columns figcaption")).to_have_text([COLUMN, "load"])
    await expect(page.locator("#columns path.expected").first).to_be_visible()
    await expect(page.locator("main img, main b b")).to_have_count(0)
    await page.get_by_role("link", name="History", exact=True).click()
    await page.get_by_role("button", name="Rebuilds").click()
    await page.locator("#history .entry button").last.click()
    await expect(page.locator("#history .columns td.clip").first).to_have_text(COLUMN)
    await expect(page.locator("#history .mover .clip").first).to_have_text(MARKUP)
    await expect(page.locator("main img, main b b")).to_have_count(0)
    assert all(address.startswith(url) for address in page.requested)

    metrics, model = await scrape(url), (await coordinator.event("model"))
    assert metrics["alerts_total", "covariance"] == len(coordinator.events("alert")) > 0
    assert metrics["column_mean", COLUMN, "covariance"] == model["mean"][0]
    assert metrics["eigenvalue", "1", "covariance"] == model["eigenvalues"][0]
    assert metrics["above_threshold", coordinator.events("verdict")[0]["watch"]] == 1
    assert metrics["open_incidents", "node", "covariance"] == 1
    assert metrics["incident_severity", "covariance"] > 1
    assert metrics["node_missing", MARKUP] == 0
    assert metrics["sent_bytes_total", "", "protocol"] > 0
    exported = set(re.findall(r"# TYPE (\w+)", await fetch(f"{url}/metrics")))
    assert set(re.findall(r"eigenwatch_\w+", RULES.read_text())) <= exported

    await coordinator.kill()
    await expect(headline).to_have_text("No answer from the coordinator")


async def test_a_lost_node_reaches_everyone_across_a_crash(daemons, inbox, alertmanager, tmp_path):
    secret_url = inbox.url.replace("//", "//user:hush-password@") + "/hush-path?key=hush-key"
    receivers = f"--webhook={secret_url}", f"--alertmanager={alertmanager.url}"
    options = "coordinator", *WATCH, *receivers, f"--state={tmp_path}/state", "--node-timeout=1"
    inbox.answer = lambda body: 503
    first = await daemons.start(*options, *ANY_PORTS)
    url = (listening := await first.event("listening"))["http"]
    follower = await daemons.start("alerts", "--follow", "--json", f"--http={url}")
    node = await start_node(daemons, listening, MARKUP)
    await first.event("model")
    await node.kill()
    await follower.event("warning", receiver="webhook-1")
    (alert,) = await eventually(alertmanager.firing)
    assert (alert["labels"]["node"], alert["generatorURL"]) == (MARKUP, f"{url}/#incident-1")
    metrics = await scrape(url)
    assert metrics["node_missing", MARKUP] == metrics["state", "degraded"] == 1
    assert metrics["receiver_failing", "webhook-1"] == 1

    logs = [await first.kill(), metrics]
    inbox.answer = lambda body: 200
    second = await daemons.start(*options, *same_ports(listening))
    (missing,) = await inbox.holds(1)
    assert (missing["node"], missing["status"]) == (MARKUP, "firing")
    assert len({request.headers["Idempotency-Key"] for request in inbox.attempts}) == 1
    assert inbox.attempts[-1].headers["Authorization"].startswith("Basic ")

    assert (await daemons.run("forget", MARKUP, f"--http={url}")).code == 0
    assert (await inbox.holds(2))[1]["status"] == "resolved"
    await eventually(alertmanager.quiet)
    await follower.event("member", change="removed")
    follower.process.send_signal(signal.SIGINT)
    followed = await follower.finish()
    assert [e["change"] for e in followed.events("member")] == ["missing", "removed"]

    logs += [await fetch(f"{url}/dashboard/data"), await second.kill(), followed]
    logs += [path.read_bytes() for path in (tmp_path / "state").iterdir()]
    assert "hush" not in repr(logs)


async def test_alerts_shows_the_latest(daemons, cli, post, tmp_path):
    joins = [{"event": "member", "node": f"n{n}", "change": "left"} for n in range(1_100)]
    warnings = [{"event": "warning", "text": f"number {n}"} for n in range(5)]
    post.announce(*warnings, {"event": "notice", "text": MARKUP}, *joins)
    coordinator = await daemons.start("coordinator", *WATCH, *ANY_PORTS, f"--state={tmp_path}")
    server = f"--http={(await coordinator.event('listening'))['http']}"

    lines = cli("alerts", server, "--last=2").out.splitlines()
    assert [line.split("  ")[1] for line in lines] == ["Warning: number 4", MARKUP]
    assert len(cli("alerts", server, "--json", "--kind=warning").events("warning")) == 5
    assert cli("alerts", server, "--last=0").out == ""
    assert "Nothing" in cli("alerts", server, "--kind=incident").err
    assert "'model'" in cli("alerts", server, "--kind=model").refusal()
    await coordinator.kill()
    assert cli("alerts", server).code == 1


async def test_an_open_incident_is_not_lost_among_later_events(daemons, cli, post, tmp_path):
    warnings = [{"event": "warning", "text": f"number {n}"} for n in range(30)]
    post.say("passing")
    post.end("passing")
    post.say("lasting")
    post.announce(*warnings)
    coordinator = await daemons.start("coordinator", *WATCH, *ANY_PORTS, f"--state={tmp_path}")
    server = f"--http={(await coordinator.event('listening'))['http']}"

    for command in ("alerts", "status"):
        lines = cli(command, server).out.splitlines()
        assert [line for line in lines if "Incident" in line] == [
            "Incident 2 is open: a moved (severity 1.50)"
        ]
    assert "Incident" not in cli("alerts", server, "--kind=warning").out
    assert len(cli("alerts", server, "--json").events("warning")) == 20


def test_a_coordinator_prints_its_dashboard_every_incident_and_few_alerts(capsys):
    alert = incident(0, "") | {"event": "alert", "divergence": 0.2, "tolerance": 0.25}
    show = daemon_output(False, iter(range(150)).__next__)
    show(Listening("tcp://127.0.0.1:1", "http://127.0.0.1:2"))
    for _ in range(150):
        show(from_json(alert))
        show(from_json(incident(1, "updated")))
        show(from_json(incident(1, "updated") | {"quiet": True}))
    out, err = capsys.readouterr()
    assert "the dashboard is at http://127.0.0.1:2/" in out
    assert (out.count("Model rebuilt (routine)"), out.count("Incident 1")) == (3, 150)
    assert err.count("eigenwatch alerts") == 1


async def test_the_demo_serves_its_dashboard_and_ends_by_itself(daemons, state_home):
    demo = await daemons.start("demo", "--json", "--seconds=2")
    url = (await demo.event("listening"))["http"]
    assert "generated" in json.loads(await fetch(f"{url}/dashboard/data"))["caption"]
    outcome = await demo.finish()
    assert f"Open the dashboard: {url}" in outcome.err
    assert len(outcome.events("member")) == 6
    first, *_, last = (model["eigenvectors"][-1] for model in outcome.events("model"))
    assert np.degrees(np.arccos(abs(np.dot(first, last)))) == pytest.approx(30, abs=8)
    assert outcome.events("alert")
    assert outcome.events("incident")
    assert not state_home.exists()


@pytest.mark.skipif(not shutil.which("promtool"), reason="install Prometheus's promtool")
def test_prometheus_accepts_the_rules():
    assert subprocess.run(["promtool", "check", "rules", RULES]).returncode == 0


async def test_a_node_that_has_aged_out_is_not_shown_as_covered(daemons):
    coordinator = await daemons.start("coordinator", *WATCH, "--window=1s", *ANY_PORTS)
    url = (listening := await coordinator.event("listening"))["http"]
    await start_node(daemons, listening, "quiet")

    async def idle():
        return (await scrape(url))["nodes", "idle"] == 1

    await eventually(idle)
    data = json.loads(await fetch(f"{url}/dashboard/data"))
    assert (data["nodes"][0]["state"], data["watches"][0]["window"]) == ("idle", "1s")
