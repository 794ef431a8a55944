"""Delivery from the store, to real sockets and a real Alertmanager."""

import asyncio
import hashlib
import json
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest
import yaml
from support.on_call import OnCall
from support.operator import HASTY, MARKUP, Alertmanager, Inbox, Post
from support.processes import eventually
from support.stores import page_of
from yarl import URL

from eigenwatch.coordinator.notify import notifier as notifier_module
from eigenwatch.coordinator.notify import webhooks
from eigenwatch.coordinator.notify.formats import Sender, plain_body
from eigenwatch.protocol.incidents import Mute
from eigenwatch.watches.threshold.ratio import RatioWatch

HOST = {"cause": "node", "span": 300.0, "column": "a"}


def test_each_kind_of_fault_has_the_name_and_the_body_that_receivers_know():
    fleet = OnCall(RatioWatch("errors", "requests", window=20, threshold=0.5), 2, timeout_s=4)
    for errors in (1, 0, np.nan, 0):
        fleet.feed("n1", np.tile([0, 1.0], (20, 1)))
        fleet.feed("n0", np.tile([9 * errors, 1.0], (20, 1)))
        fleet.wait(1)
    fleet.stop_node("n1", cleanly=False)
    fleet.wait(10)
    fleet.coordinator.membership.forget("n1", "removed")
    fleet.wait(0)
    bodies = [plain_body(event, Sender("here:1", None)) for event in fleet.told()]
    wanted = [
        ("Threshold", "firing", {"event": "verdict", "above": True, "watch": "ratio"}),
        ("Threshold", "resolved", {"event": "verdict", "above": False}),
        ("NodeStalled", "firing", {"event": "warning", "node": "n0", "columns": ["errors"]}),
        ("NodeStalled", "resolved", {"event": "notice", "text": "n0 has complete rows again"}),
        ("NodeMissing", "firing", {"event": "member", "node": "n1", "change": "missing"}),
        ("NodeMissing", "resolved", {"change": "removed", "text": "n1 is no longer in the fleet"}),
    ]
    for body, (name, status, fields) in zip(bodies, wanted, strict=True):
        assert (body["alertname"], body["status"]) == (f"Eigenwatch{name}", status)
        assert body.items() >= fields.items() and body["id"] and body["since"] <= body["time"]
    assert bodies[1]["text"] == "the ratio of errors to requests is not above 0.5"


async def test_only_news_is_sent(post, inbox):
    async with post.delivering(inbox.url):
        post.incidents.mutes.add(Mute("*", "c", "2999"))
        post.say("hidden", column="c")
        post.end("hidden", column="c")
        post.say("fleet", severity=1.0)
        post.say("fleet", severity=1.9)
        post.end("fleet")
        bodies = await inbox.holds(2)
    assert [(body["incident"], body["status"]) for body in bodies] == [
        (2, "firing"),
        (2, "resolved"),
    ]
    stored = page_of(post.store, kinds=["incident"])[-1]
    assert bodies[1].items() >= {**stored, "text": "Incident 2 closed: a moved"}.items()
    assert len({request.headers["Idempotency-Key"] for request in inbox.attempts}) == 2


async def test_a_value_from_a_request_mentions_nobody_in_a_chat(post, inbox, alertmanager):
    async with post.delivering(inbox.url, alertmanager.url):
        post.say("drift", "new: `<!channel>`, `<@U1>`, `<=50K`")
        (body,), (alert,) = await inbox.holds(1), await eventually(alertmanager.firing)
    assert alert["annotations"]["summary"] == "new: `‹!channel>`, `‹@U1>`, `<=50K`"
    assert body["text"] == f"Incident 1 opened: {alert['annotations']['summary']}"


@pytest.mark.parametrize("status", [500, 404, 429, 307])
async def test_an_outage_delays_news_and_keeps_its_order(post, inbox, status):
    inbox.answer = lambda body: status if len(inbox.attempts) <= 7 else 200
    async with post.delivering(f"{inbox.url}/hush") as notifier:
        post.say("kind1")
        post.say("kind2")
        post.end("kind1")
        await eventually(lambda: notifier.outcomes["delivered"] == 3)
    told = [(body["incident"], body["change"]) for body in inbox.accepted]
    assert told == [(1, "opened"), (2, "opened"), (1, "closed")]
    assert len({request.headers["Idempotency-Key"] for request in inbox.attempts[:8]}) == 1
    assert {request.path for request in inbox.attempts} == {"/hush"}
    assert post.said("warning") == [f"webhook-1 failed (HTTP {status}); it will be retried"]
    assert post.said("notice") == ["webhook-1 is reachable again"]


async def test_a_signed_url_is_sent_as_written_and_known_as_before(post, inbox):
    path = "/hook/a%2Fb%7e?sp=%2Ftriggers%2Frun&sig=x%2By%3d+z"
    async with post.delivering(inbox.url + path) as notifier:
        post.say("kind1")
        await inbox.holds(1)
    assert inbox.attempts[0].raw_path == path
    stored = hashlib.sha256(f"False {URL(inbox.url + path)}".encode()).hexdigest()
    assert notifier.receiver.fingerprint == stored
    (receiver,) = webhooks.receivers([], [f"{inbox.url}/a%2Fb/?sig=%2F"])
    assert receiver.url.raw_path_qs == "/a%2Fb/api/v2/alerts?sig=%2F"


@pytest.mark.parametrize(
    ("asked", "wait_s"),
    [
        ("120", 120),
        ("9" * 400, 300),
        ("Sun, 06 Nov 1994 08:51:00 GMT", 120),
        ("Sunday, 06-Nov-94 08:51:00 GMT", 120),
        ("Sun Nov  6 09:51:00 1994", 300),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("soon", 0),
    ],
)
async def test_a_receiver_may_ask_for_a_pause(post, inbox, monkeypatch, asked, wait_s):
    async def pause(seconds):
        pauses_s.append(seconds)

    pauses_s = []
    hasty = SimpleNamespace(**vars(asyncio) | {"sleep": pause})
    monkeypatch.setattr(notifier_module, "asyncio", hasty)
    inbox.headers = {"Retry-After": asked, "Date": "Sun, 06 Nov 1994 08:49:00 GMT"}
    inbox.answer = lambda body: 200 if pauses_s else 429
    async with post.delivering(inbox.url):
        post.say("kind1")
        await inbox.holds(1)
    assert pauses_s == [pytest.approx(wait_s, abs=HASTY.first_retry_s)]


async def test_a_receiver_that_hangs_times_out(post, inbox):
    inbox.answer = lambda body: 200 if post.said("warning") else None
    async with post.delivering(inbox.url, timing=replace(HASTY, timeout_s=0.3)):
        post.say("kind1")
        await inbox.holds(1)
    assert "no answer in time" in post.said("warning")[0]


async def test_one_refused_message_does_not_block_the_rest(post, inbox):
    inbox.answer = lambda body: 400 if body["incident"] == 1 else 200
    async with post.delivering(inbox.url) as notifier:
        post.say("kind1")
        post.say("kind2")
        assert [body["incident"] for body in await inbox.holds(1)] == [2]
    assert notifier.outcomes["dropped"] == 1
    assert "skipped it" in post.said("warning")[-1]


async def test_the_others_are_told_of_a_receiver_that_keeps_failing(post, inbox, tmp_path):
    def told():
        return [(body["status"], body["text"]) for body in inbox.accepted]

    opened = "firing", "Incident 1 opened: alertmanager-1 keeps failing"
    async with Inbox() as broken:
        broken.answer = lambda body: 503
        async with post.delivering(inbox.url, broken.url, replace(HASTY, patience_s=0)):
            await eventually(lambda: told() == [opened])
        restarted, attempts = Post(tmp_path), len(broken.attempts)
        async with restarted.delivering(inbox.url, broken.url):
            await eventually(lambda: len(broken.attempts) > attempts + 2)
            assert [state.cause for state in restarted.incidents.states()] == ["receiver"]
            broken.answer = lambda body: 200
            await eventually(lambda: told()[-1][0] == "resolved")
    restarted.store.close()
    assert {body["incident"] for body in inbox.accepted} == {1}


async def test_a_brief_failure_of_a_receiver_pages_nobody(post, inbox):
    async with Inbox() as broken:
        broken.answer = lambda body: 503
        async with post.delivering(inbox.url, broken.url):
            await eventually(lambda: len(broken.attempts) > 3)
    assert post.incidents.states() == []


async def test_a_new_receiver_hears_what_is_open_and_a_known_one_what_it_missed(post, inbox):
    post.say("kind1")
    post.say("kind2")
    post.end("kind1")
    async with post.delivering(inbox.url) as notifier:
        await eventually(lambda: notifier.outcomes["delivered"])
    post.say("kind3")
    post.end("kind3")
    async with post.delivering(inbox.url, instance="renamed:1"):
        bodies = await inbox.holds(3)
    assert [(b["incident"], b["status"], b["instance"]) for b in bodies] == [
        (2, "firing", "here:1"),
        (3, "firing", "here:1"),
        (3, "resolved", "here:1"),
    ]


async def test_the_incidents_of_a_watch_that_a_restart_drops_are_resolved(post, inbox, tmp_path):
    async with post.delivering(inbox.url) as notifier:
        post.say("fleet")
        await eventually(lambda: notifier.outcomes["delivered"])
    restarted = Post(tmp_path, watch="another")
    async with restarted.delivering(inbox.url):
        restarted.turn()
        ended = (await inbox.holds(2))[1]
    restarted.store.close()
    assert (ended["status"], ended["note"]) == ("resolved", "covariance is no longer watched")


async def test_a_lock_on_the_store_delays_no_page_is_told_if_it_lasts_and_loses_nothing(
    post, inbox, tmp_path
):
    async with post.delivering(inbox.url) as notifier:
        other = sqlite3.connect(tmp_path / "coordinator.sqlite", isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        post.say("fleet")
        await inbox.holds(1)
        post.turn()
        post.turn(wait_s=2e6)
        assert (await inbox.holds(2))[1]["cause"] == "store"
        assert page_of(post.store) == []
        other.close()
        for _ in range(2):
            post.turn()
        await eventually(lambda: notifier.outcomes["delivered"] == 3)
    assert [body["id"] for body in inbox.accepted] == [e.id for e in post.store.incidents(0)]
    restarted = Post(tmp_path)
    assert [state.cause for state in restarted.incidents.states()] == ["fleet"]
    assert restarted.store.warnings == []
    restarted.store.close()


async def test_the_shipped_route_makes_one_page_and_a_silence_hides_only_its_host(
    post, tmp_path, alertmanager
):
    await alertmanager.stop()
    shipped = yaml.safe_load((Path(__file__).parents[3] / "deploy/alertmanager.yml").read_text())
    route = {"group_by": shipped["route"]["routes"][0]["group_by"], "group_wait": "1s"}
    manager = Alertmanager(alertmanager.program, tmp_path, alertmanager.pager.url, route)
    await manager.start()
    try:
        now = datetime.now(UTC)
        silence = {
            "matchers": [{"name": "node", "value": "web0", "isRegex": False}],
            "startsAt": now.isoformat(),
            "endsAt": (now + timedelta(hours=1)).isoformat(),
            "createdBy": "test",
            "comment": "known",
        }
        async with aiohttp.ClientSession(raise_for_status=True) as client:
            await client.post(f"{manager.url}/api/v2/silences", json=silence)
        for index in range(4):
            post.say("moved", node=f"web{index}", **HOST)
        async with post.delivering(alertmanager=manager.url):
            (page,) = await alertmanager.pager.holds(1)
    finally:
        await manager.stop()
    assert {alert["labels"]["node"] for alert in page["alerts"]} == {"web1", "web2", "web3"}


async def test_a_host_that_is_well_resolves_alone_even_across_a_restart(post, inbox, tmp_path):
    async with post.delivering(alertmanager=inbox.url):
        for name in ("web0", "web1"):
            post.say("moved", node=name, **HOST)
        await eventually(lambda: "web1" in json.dumps(post.store.execute("SELECT * FROM notes")))
    post.end("moved", node="web1", **HOST)
    inbox.accepted.clear()
    async with post.delivering(alertmanager=inbox.url):
        alerts = (await inbox.holds(1))[0]
    assert {(a["labels"]["node"], "endsAt" in a) for a in alerts} == {
        ("web0", False),
        ("web1", True),
    }


async def test_a_refused_connection_is_explained_without_the_url(post):
    async with Inbox() as gone:
        pass
    async with post.delivering(f"{gone.url}/hush"):
        post.say("kind1")
        (warning,) = await eventually(lambda: post.said("warning"))
    assert warning == "webhook-1 failed (Connection refused); it will be retried"


async def test_alertmanager_fires_is_reminded_after_its_restart_and_resolves(post, alertmanager):
    async with post.delivering(alertmanager=alertmanager.url):
        post.say("moved", "moved", node=MARKUP)
        (alert,) = await eventually(alertmanager.firing)
        assert alert["labels"].items() >= {"incident": "1", "node": MARKUP}.items()
        assert alert["annotations"]["summary"] == f"{MARKUP} moved"

        await alertmanager.stop()
        alertmanager.pager.accepted.clear()
        await alertmanager.start()
        assert (await alertmanager.pager.holds(1))[0]["status"] == "firing"

        post.say("moved", "moved", 1.75, node=MARKUP)
        await eventually(lambda: _has_magnitude(alertmanager, "1.75"))
        post.end("moved", node=MARKUP)
        await eventually(alertmanager.quiet)
        await eventually(lambda: alertmanager.pager.accepted[-1]["status"] == "resolved")


async def _has_magnitude(alertmanager, magnitude):
    (alert,) = await alertmanager.firing()
    return alert["annotations"]["magnitude"] == magnitude


async def test_an_incident_that_passed_while_alertmanager_was_down_still_pages(post, alertmanager):
    await alertmanager.stop()
    async with post.delivering(alertmanager=f"{alertmanager.url}/api/v2/alerts") as notifier:
        await eventually(lambda: notifier.failing)
        post.say("kind1")
        failures = notifier.outcomes["failed"]
        await eventually(lambda: notifier.outcomes["failed"] > failures + 1)
        post.end("kind1")
        await alertmanager.start()
        (paged,) = await alertmanager.pager.holds(1)
    assert (paged["status"], paged["commonLabels"]["incident"]) == ("firing", "1")


@pytest.mark.parametrize(
    "urls",
    [["hush"], ["ftp://127.0.0.1/hush"], ["http://127.0.0.1:hush/"], ["http://127.0.0.1/hush"] * 2],
)
def test_a_bad_url_is_refused_without_being_shown(cli, urls):
    options = [f"--webhook={url}" for url in urls]
    refusal = cli("coordinator", "--columns=a", "--window=5", "--http=off", *options).refusal()
    assert "webhook-1" in refusal
    assert "hush" not in refusal
