"""Incidents on the page, in a real browser over a simulated fleet. All rows are generated."""

import re

import numpy as np
import pytest
from playwright.async_api import expect
from support.served_fleet import ServedFleet

from eigenwatch.protocol.conditions.condition import Condition
from eigenwatch.protocol.events.answers import ColumnShare
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("cpu", "<b>latency</b>"), 1_000)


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


async def test_a_card_shows_the_evidence_keeps_up_and_says_when_it_will_close(ward, page):
    card = page.locator(".incident")
    async with ward.served() as url:
        await page.goto(url)
        await expect(card).to_contain_text(re.compile(r"n1 .* <b>latency</b>"))
        await expect(card).to_contain_text("one node")
        await expect(card.locator(".evidence figcaption").first).to_have_text("<b>latency</b>on n1")
        await expect(card.locator(".evidence path.expected").first).to_be_visible()
        await page.get_by_role("button", name="Incidents", exact=True).press("Enter")
        await page.get_by_role("button", name="10 min").press("Enter")
        await expect(page.locator("#history .pill").first).to_have_text("open")

        seen = card.locator(".columns td").nth(3)
        await expect(seen).to_have_text(re.compile(r"→ 1[23]\d"))
        ward.run(40, slower=200)
        await expect(seen).to_have_text(re.compile(r"→ [23]\d\d"))

        while not ward.coordinator.triage.incidents.states()[0].calm:
            ward.run(10)
        await expect(card).to_contain_text(re.compile(r"Calm now\. It closes (after|in) \d"))


@pytest.mark.slow
async def test_a_person_acknowledges_mutes_and_dismisses_with_the_keyboard(ward, page):
    card, incidents = page.locator(".incident"), ward.coordinator.triage.incidents
    async with ward.served() as url:
        await page.goto(f"{url}/#incident-{incidents.states()[0].incident}")
        await card.get_by_role("button", name="Acknowledge").press("Enter")
        await expect(card.locator(".pill")).to_have_text(["acknowledged"])
        await card.get_by_role("button", name="Mute 1h").press("Enter")
        await expect(card.locator(".pill")).to_have_text(["acknowledged", "muted"])
        await expect(page.locator(".mutes")).to_contain_text("<b>latency</b> on n1")
        await page.get_by_role("button", name="Unmute").press("Enter")
        await expect(page.locator(".mutes")).to_have_count(0)
        await card.get_by_role("button", name="Dismiss").press("Enter")
        await expect(card).to_have_count(0)
        await expect(page.locator("#history .pill").first).to_have_text("dismissed")
    assert not incidents.states() and not incidents.mutes


def holding(*conditions):
    fleet = ServedFleet(CovarianceWatch(("a", "b", "c"), 10))
    fleet.coordinator.triage.incidents.hold(("covariance", "hosts"), conditions)
    fleet.turn()
    return fleet


async def test_the_mute_button_covers_every_ill_column_and_no_other(page):
    shares = [ColumnShare(name, 1 / 3) for name in "abc"]
    ill = Condition("moved", "moved", "covariance", "n1", cause="node", span=60, columns=shares)
    async with holding(ill.replace(column="a"), ill.replace(column="b")).served() as url:
        await page.goto(url)
        await page.get_by_role("button", name="Mute 1h").press("Enter")
        await expect(page.locator(".incident .pill")).to_have_text(["muted"])
        mutes = await page.locator(".mutes p").all_inner_texts()
        assert sorted(text[-7:] for text in mutes) == ["a on n1", "b on n1"]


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
