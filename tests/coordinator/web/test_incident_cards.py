"""Incidents on the page, in a real browser over a simulated fleet. All rows are generated."""

import re

import aiohttp
import numpy as np
import pytest
from playwright.async_api import expect
from support.served_fleet import ServedFleet

from eigenwatch.coordinator.web.dashboard import routes
from eigenwatch.protocol.conditions import Condition, IncidentRules
from eigenwatch.protocol.events import ColumnShare
from eigenwatch.protocol.incidents import Band, Evidence
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("cpu", "<b>latency</b>"), 1_000)
RULES = IncidentRules(callers={"n0": ["n1", "n2"]})


class Ward(ServedFleet):
    """Three hosts, of which n1 can be made slow."""

    def __init__(self):
        super().__init__(WATCH, 3)
        self.random = np.random.default_rng(1)
        self.run(1_500, step=100)

    def run(self, rows, slower=0, step=10):
        for _ in range(rows // step):
            self.feed_all(lambda n: self.random.normal((40, 100 + slower * (n == 1)), 1, (step, 2)))


@pytest.fixture
def ward():
    ward = Ward()
    ward.run(20, slower=30)
    return ward


async def test_a_cards_chart_keeps_up_and_it_says_when_it_will_close(ward, page):
    card = page.locator(".incident")
    await page.clock.install()
    async with ward.served() as url:
        await page.goto(url)
        await expect(card).to_contain_text(re.compile(r"n1 .* <b>latency</b>"))
        await expect(card).to_contain_text("one node")
        await expect(card.locator(".evidence figcaption").first).to_have_text("<b>latency</b>")
        await expect(card.locator(".evidence path.expected").first).to_be_visible()

        seen, expected = (card.locator(".reading").nth(at) for at in range(2))
        await expect(seen).to_have_text(re.compile(r"^1[23]\d$"))
        ward.run(100, slower=15)  # no worse, so its host has nothing to tell
        await page.clock.fast_forward(5_000)
        await expect(seen).to_have_text(re.compile(r"^11\d$"))
        await expect(expected).to_have_text(re.compile(r"^9[\d.]+ to 10\d$"))

        while not ward.coordinator.triage.incidents.states()[0].calm:
            ward.run(10)
        await expect(card).to_contain_text(re.compile(r"Calm now\. It closes (after|in) \d"))


@pytest.mark.slow
async def test_a_person_acts_and_undoes_with_the_keyboard_alone(ward, page, monkeypatch):
    marks, incidents = page.locator(".incident .pill"), ward.coordinator.triage.incidents

    async def press(name):
        for _ in range(20):
            if await page.evaluate("document.activeElement.textContent") == name:
                return await page.keyboard.press("Enter")
            await page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {name}")

    async with ward.served() as url:
        await page.goto(url)
        await expect(page.locator(".incident")).to_be_visible()
        await press("Incident 1")
        for name, then in (
            ("Acknowledge", ["open", "acknowledged"]),
            ("Hand back", ["open"]),
            ("Mute 1h", ["open", "muted"]),
            ("Unmute", ["open"]),
        ):
            await press(name)
            await expect(marks).to_have_text(then)
        monkeypatch.setattr(routes, "GRACE_S", 0.01)
        await press("Dismiss")
        await expect(marks).to_have_text(["dismissed"])
        done = ["Opened", "Somebody acknowledged it", "No longer acknowledged", "Muted"]
        done += ["No longer muted", "Somebody dismissed it"]
        steps = page.locator("#steps b").filter(has_not_text="Updated")
        await expect(steps).to_have_text(done)
    assert not incidents.states() and not incidents.mutes.in_force


def holding(*conditions):
    fleet = ServedFleet(CovarianceWatch(("a", "b", "c"), 10))
    fleet.coordinator.triage.incidents.hold(("covariance", "hosts"), conditions)
    fleet.turn()
    return fleet


def ill(node, column, severity=1.5):
    shares = [ColumnShare(name, 1 / 3) for name in "abc"]
    condition = Condition("moved", "moved", "covariance", node, column, cause="node", span=60)
    return condition.replace(columns=shares, severity=severity)


async def test_the_mute_button_covers_every_ill_column_and_no_other(page):
    async with holding(ill("n1", "a"), ill("n1", "b"), ill("n0", "b")).served() as url:
        await page.goto(url)
        await page.get_by_role("button", name="Mute 1h").press("Enter")
        await expect(page.locator(".incident .pill")).to_have_text(["muted"])
        mutes = await page.locator(".mutes p").all_inner_texts()
        assert sorted(text[-7:] for text in mutes) == ["a on n1", "b on n0", "b on n1"]


async def test_a_double_click_dismisses_one_incident_and_that_can_be_undone(page):
    fleet = holding(Condition("first", "first"), Condition("second", "second"))
    async with fleet.served() as url:
        await page.goto(url)
        await page.get_by_role("button", name="Dismiss").first.dblclick(delay=200)
        await page.reload()
        pending = page.locator(".incident", has_text="will be dismissed in")
        await expect(pending).to_have_text([re.compile("^Incident 1")])
        await page.get_by_role("button", name="Undo").click()
        await expect(pending).to_have_count(0)
        assert not (await (await page.request.get(f"{url}/dashboard/data")).json())["dismissing"]
    assert len(fleet.coordinator.triage.incidents.states()) == 2


async def test_an_action_that_fails_says_so_beside_its_button(page):
    fleet = holding(*(Condition(f"kind {n}", "wrong") for n in range(12)))
    async with fleet.served() as url:
        await page.goto(url)
        await page.get_by_role("button", name="All 12 open incidents").click()
        await page.route("**/acknowledge", lambda route: route.abort("connectionrefused"))
        await (button := page.get_by_role("button", name="Acknowledge").last).click()
        await expect(refusal := page.get_by_role("alert").locator("p")).to_be_in_viewport()
        await expect(refusal).to_contain_text("Acknowledge was not done: the coordinator did not")
        assert abs((await refusal.bounding_box())["y"] - (await button.bounding_box())["y"]) < 100


async def test_an_incidents_page_names_every_host_and_why_one_is_first(page):
    fleet = ServedFleet(CovarianceWatch(("a", "b", "c"), 10), 30, rules=RULES)
    conditions = [ill(name, "a", 2 + at / 10) for at, name in enumerate(fleet.names)]
    fleet.coordinator.triage.incidents.hold(("covariance", "hosts"), conditions)
    fleet.turn()
    async with fleet.served() as url:
        await page.goto(f"{url}/#incident-1")
        await expect(page.locator("#culprit")).to_contain_text("cause: n0. n1, n2 call it")
        await page.get_by_role("button", name="All 30 hosts").press("Enter")
        assert sorted(await page.locator("#hosts a").all_inner_texts()) == sorted(fleet.names)
        await page.goto(f"{url}/#incident-99")
        await expect(page.locator("main")).to_contain_text("there is no incident 99")


@pytest.mark.slow
async def test_a_coordinator_without_its_state_shows_no_old_chart_under_a_new_incident(page):
    address = "127.0.0.1:0"
    for column in "ab":
        chart = Evidence(0, "covariance", "n1", 1, [1, 2], [Band(column, [1, 2], [0, 0], [3, 3])])
        fleet = holding(ill("n1", column).replace(evidence=chart))
        fleet.address = address
        async with fleet.served() as url:
            if column == "a":
                await page.goto(f"{url}/#incident-1")
            await expect(page.locator(".incident figcaption")).to_have_text([column])
        address = fleet.address


async def test_a_stalled_host_and_a_locked_store_say_what_to_do(page):
    fleet = holding(Condition("store", "another program has locked the store"))
    fleet.nodes["n0"].supply.fault = "has had no rows for 5m"
    fleet.network.turn(fleet.addresses["n0"])
    fleet.turn()
    fleet.journal.store.execute("DELETE FROM events")  # a locked store has not taken them
    async with fleet.served() as url:
        await page.goto(url)
        stalled = page.locator(".incident", has_text="n0 has had no rows for 5m")
        await expect(stalled).to_contain_text(re.compile("one node.*Check the node's source"))
        await expect(page.locator(".remarks")).to_contain_text("n0: has had no rows for 5m")
        locked = page.locator(".incident", has_text="locked the store")
        await expect(locked).to_contain_text(re.compile("the coordinator.*restart now would lose"))


async def test_a_node_whose_file_has_ended_is_no_fault(page):
    fleet = ServedFleet(CovarianceWatch(("a", "b"), 10))
    fleet.feed_all(lambda _: np.random.default_rng(0).normal(size=(10, 2)))
    fleet.nodes["n0"].end_input()
    fleet.network.turn(fleet.addresses["n0"])
    fleet.turn()
    async with fleet.served() as url:
        await page.goto(url)
        await expect(page.locator(".trouble")).to_contain_text("1 node finished")
        await expect(page.locator("#headline")).to_have_text("No open incidents")


async def test_a_mute_says_when_it_cannot_be_narrow_or_cannot_be_lifted():
    fleet = holding(ill("n1", "a"), Condition("other", "wrong"))
    async with fleet.served() as url, aiohttp.ClientSession(url) as session:
        for path, status, words in (
            ("incidents/2/mute?for=1h", 409, "only a mute of everything"),
            ("mutes?node=n*&for=1h", 200, "n*"),
            ("incidents/1/mute?for=0", 409, "a wider mute covers it"),
        ):
            answer = await session.post(f"/api/{path}")
            assert (answer.status, words in await answer.text()) == (status, True)
