"""Delivery from the store, to real sockets and a real Alertmanager."""

from dataclasses import replace

import pytest
from support.operator import HASTY, MARKUP, Inbox, Post, incident
from support.processes import eventually

from eigenwatch.coordinator.fleet.membership import Member, Presence
from eigenwatch.coordinator.fleet.stalls import stall_events
from eigenwatch.protocol.events import to_json
from eigenwatch.protocol.tree import IntakeStatus
from eigenwatch.watches.covariance.events import Alert
from eigenwatch.watches.covariance.watch import CovarianceWatch

STUCK, MOVING = ({"covariance": IntakeStatus(True, 99, 50, (), stalled, ())} for stalled in (50, 0))
WATCHES = [CovarianceWatch(("a", "b"), 10)]
STALL, UNSTALL = (
    to_json(*stall_events("n", WATCHES, *change)) for change in ((MOVING, STUCK), (STUCK, MOVING))
)


def member(change, node="n"):
    return {"event": "member", "node": node, "change": change}


def verdict(above):
    facts = {"watch": "covariance", "subject": "a / b", "threshold": 0.5}
    return {
        "event": "verdict",
        "value": 1,
        "band": 0,
        "rows": 9,
        "cause": "data",
        "above": above,
        **facts,
    }


def crossing(change):
    """A verdict, and what becomes of its incident."""
    latest = verdict(above=change == "opened")
    return latest, incident(8, change, cause="threshold", verdict=latest, priority="high")


LOSS = (
    member("missing"),
    incident(9, "opened", cause="missing", watch="", nodes=[{"name": "n", "share": 1}]),
)


def gist(bodies):
    return [(body["alertname"].removeprefix("Eigenwatch"), body["status"]) for body in bodies]


async def test_only_what_needs_an_operator_is_sent(post, inbox):
    async with post.delivering(inbox.url):
        post.announce(
            member("joined"),
            verdict(above=False),
            to_json(Alert(0.3, 0.25, [], [], [], watch="covariance")),
            {"event": "warning", "text": "a collection did not finish"},
            incident(1, "opened", 1.0),
            incident(1, "updated", 2.1),
            incident(1, "closed", 2.1),
            *crossing("opened"),
            *crossing("closed"),
            STALL,
            UNSTALL,
            *LOSS,
            member("returned"),
        )
        bodies = await inbox.holds(9)
    concerns = ("Incident", "Threshold", "NodeStalled", "NodeMissing")
    pairs = [(name, status) for name in concerns for status in ("firing", "resolved")]
    assert gist(bodies) == [("Incident", "firing"), *pairs]
    assert [body["severity"] for body in bodies[:2]] == [1.0, 2.1]
    assert bodies[3]["text"] == "a / b is above 0.5"
    stored = post.store.page(kinds=["incident"])[2]
    assert bodies[2].items() >= {**stored, "text": "Incident 1 closed: a moved"}.items()


async def test_a_value_from_a_request_mentions_nobody_in_a_chat(post, inbox, alertmanager):
    async with post.delivering(inbox.url), post.delivering(alertmanager=alertmanager.url):
        post.announce(incident(1, "opened", text="new: `<!channel>`, `<@U1>`, `<=50K`"))
        (body,), (alert,) = await inbox.holds(1), await eventually(alertmanager.firing)
    assert alert["annotations"]["summary"] == "new: `‹!channel>`, `‹@U1>`, `<=50K`"
    assert body["text"] == f"Incident 1 opened: {alert['annotations']['summary']}"


async def test_removing_a_node_ends_its_concerns_but_not_its_incident(post, inbox):
    async with post.delivering(inbox.url):
        own = incident(1, "opened", cause="node", nodes=[{"name": "n", "share": 1}])
        post.announce(own, STALL, *LOSS, member("removed"), *crossing("opened"))
        bodies = await inbox.holds(6)
    ended = [("NodeStalled", "resolved"), ("NodeMissing", "resolved")]
    assert gist(bodies[3:]) == [*ended, ("Threshold", "firing")]
    assert len({request.headers["Idempotency-Key"] for request in inbox.attempts}) == 6


@pytest.mark.parametrize("status", [500, 404, 429, 307])
async def test_an_outage_delays_news_and_keeps_its_order(post, inbox, status):
    inbox.answer = lambda body: status if len(inbox.attempts) <= 7 else 200
    async with post.delivering(f"{inbox.url}/hush") as notifier:
        post.announce(incident(1, "opened"), incident(2, "opened"), incident(1, "closed"))
        await eventually(lambda: notifier.outcomes["delivered"] == 3)
    told = [(body["incident"], body["change"]) for body in inbox.accepted]
    assert told == [(1, "opened"), (2, "opened"), (1, "closed")]
    assert len({request.headers["Idempotency-Key"] for request in inbox.attempts[:8]}) == 1
    assert {request.path for request in inbox.attempts} == {"/hush"}
    assert post.said("warning") == [f"webhook-1 failed (HTTP {status}); it will be retried"]
    assert post.said("notice") == ["webhook-1 is reachable again"]


async def test_a_receiver_that_hangs_times_out(post, inbox):
    inbox.answer = lambda body: 200 if post.said("warning") else None
    async with post.delivering(inbox.url, timing=replace(HASTY, timeout_s=0.3)):
        post.announce(incident(1, "opened"))
        await inbox.holds(1)
    assert "no answer in time" in post.said("warning")[0]


async def test_one_refused_message_does_not_block_the_rest(post, inbox):
    inbox.answer = lambda body: 400 if body["incident"] == 1 else 200
    async with post.delivering(inbox.url) as notifier:
        post.announce(incident(1, "opened"), incident(2, "opened"))
        assert [body["incident"] for body in await inbox.holds(1)] == [2]
    assert notifier.outcomes["dropped"] == 1
    assert "skipped it" in post.said("warning")[-1]


async def test_a_new_receiver_hears_what_is_open_and_a_known_one_what_it_missed(post, inbox):
    post.announce(incident(1, "opened"), incident(2, "opened"), incident(1, "closed"))
    async with post.delivering(inbox.url) as notifier:
        await eventually(lambda: notifier.outcomes["delivered"])
    post.announce(incident(3, "opened"), incident(3, "closed"))
    async with post.delivering(inbox.url, instance="renamed:1"):
        bodies = await inbox.holds(3)
    assert [(b["incident"], b["status"], b["instance"]) for b in bodies] == [
        (2, "firing", "here:1"),
        (3, "firing", "here:1"),
        (3, "resolved", "here:1"),
    ]


async def test_the_concerns_of_a_dropped_watch_end(post, inbox, tmp_path):
    async with post.delivering(inbox.url) as notifier:
        post.announce(*crossing("opened"))
        await eventually(lambda: notifier.outcomes["delivered"])
    restarted = Post(tmp_path, watch="another")
    async with restarted.delivering(inbox.url):
        ended = (await inbox.holds(2))[1]
    restarted.store.close()
    assert (ended["status"], ended["text"]) == ("resolved", "covariance is no longer watched")


async def test_a_stall_that_ended_with_no_event_is_resolved(post, inbox):
    """A restarted coordinator does not know that the node was stalled, so it says nothing."""
    async with post.delivering(inbox.url):
        post.announce(STALL)
        await inbox.holds(1)
        post.journal.machine.membership.members["n"] = Member(Presence.PRESENT, intakes=MOVING)
        ended = (await inbox.holds(2))[1]
    assert (ended["status"], ended["text"]) == ("resolved", "n: complete rows again")


async def test_a_refused_connection_is_explained_without_the_url(post):
    async with Inbox() as gone:
        pass
    async with post.delivering(f"{gone.url}/hush"):
        post.announce(incident(1, "opened"))
        (warning,) = await eventually(lambda: post.said("warning"))
    assert warning == "webhook-1 failed (Connection refused); it will be retried"


async def test_alertmanager_fires_is_reminded_after_its_restart_and_resolves(post, alertmanager):
    async with post.delivering(alertmanager=alertmanager.url):
        nodes = [{"name": MARKUP, "share": 1}]
        post.announce(incident(7, "opened", cause="node", nodes=nodes, text=MARKUP))
        (alert,) = await eventually(alertmanager.firing)
        assert alert["labels"].items() >= {"incident": "7", "node": MARKUP}.items()
        assert alert["annotations"]["summary"] == MARKUP

        await alertmanager.stop()
        alertmanager.pager.accepted.clear()
        await alertmanager.start()
        assert (await alertmanager.pager.holds(1))[0]["status"] == "firing"

        post.announce(incident(7, "updated", 1.75))
        await eventually(lambda: _has_magnitude(alertmanager, "1.75"))
        post.announce(incident(7, "closed"))
        await eventually(alertmanager.quiet)
        await eventually(lambda: alertmanager.pager.accepted[-1]["status"] == "resolved")


async def _has_magnitude(alertmanager, magnitude):
    (alert,) = await alertmanager.firing()
    return alert["annotations"]["magnitude"] == magnitude


async def test_an_incident_that_passed_while_alertmanager_was_down_still_pages(post, alertmanager):
    await alertmanager.stop()
    async with post.delivering(alertmanager=f"{alertmanager.url}/api/v2/alerts") as notifier:
        await eventually(lambda: notifier.failing)
        post.announce(incident(1, "opened"))
        failures = notifier.outcomes["failed"]
        await eventually(lambda: notifier.outcomes["failed"] > failures + 1)
        post.announce(incident(1, "closed"))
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
