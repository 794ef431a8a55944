"""A coordinator that is changed while it runs."""

import asyncio
import signal

import pytest
from support.live import WINDOW, LiveFleet
from support.operator import Inbox
from support.processes import eventually

from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.protocol.events import MemberChanged

SHAPE = f'[[watch]]\nname = "shape"\ncolumns = "a,b,c"\nwindow = {WINDOW}\n'
SHORT = '[[watch]]\nname = "short"\ncolumns = ["a"]\nwindow = 50\ntolerance = 0.9\n'


class Configured(LiveFleet):
    def __init__(self, daemons, path, toml, *options):
        super().__init__(daemons)
        self.path, self.options = path, ("--config", path, "--json", *options)
        path.write_text(toml)

    async def reload(self, toml):
        """Returns what the coordinator says of it."""

        def said():
            events = self.coordinator.events("notice") + self.coordinator.events("warning")
            return [e["text"] for e in events if "configuration" in e["text"]]

        before = said()
        self.path.write_text(toml)
        self.coordinator.process.send_signal(signal.SIGHUP)
        await eventually(lambda: len(said()) > len(before), "a word on the configuration")
        return max(said(), key=lambda text: said().count(text) - before.count(text))

    async def rows_are(self, **wanted):
        async def reached():
            seen = await self.get("/api/status", light=1)
            rows = {w["name"]: w["answer"] and w["answer"]["rows"] for w in seen["watches"]}
            return seen["state"] == "ok" and list(rows.items()) == list(wanted.items()) and seen

        return await eventually(reached, f"the watches {wanted}")


async def test_sighup_changes_watches_and_receivers_and_refuses_a_bad_file(
    daemons, tmp_path, inbox
):
    fleet = Configured(daemons, tmp_path / "fleet.toml", "# maps alone\n", "--node-timeout", 1.5)
    await fleet.start_coordinator()
    node = await fleet.start_node("x")
    await fleet.coordinator.event("member", change="joined")
    assert "added shape" in await fleet.reload(SHAPE)
    await fleet.feed([1, 2, 3], ["x"])
    seen = await fleet.rows_are(shape=WINDOW)
    assert "covariance" not in seen["model"]

    for bad, cause in {
        "not toml [": "not valid TOML",
        "": "is empty",
        SHAPE + "tolerance = 7": "tolerance must lie",
        'webhook = "nowhere"\n' + SHORT: "webhook-1 needs a URL",
        'keep = "long"\n' + SHORT: "--keep takes a time",
    }.items():
        text = await fleet.reload(bad)
        assert "the old one runs on" in text and cause in text

    async with Inbox() as dropped:
        await fleet.reload(f'webhook = "{dropped.url}"\n{SHAPE}')
        settings = (
            f'webhook = "{inbox.url}"\nexternal-url = "https://watch.example/"\nstate = "s"\n'
        )
        assert "added short; 1 receiver" in await fleet.reload(settings + SHORT + SHAPE)
        await fleet.coordinator.event(
            "warning", text="the change of --state takes effect only at a restart"
        )

        async def short_has_a_model():
            await node.write_rows(fleet.windows["x"])
            await asyncio.sleep(0.1)
            return fleet.coordinator.events("model", watch="short")

        await eventually(short_has_a_model)
        await fleet.rows_are(short=50, shape=WINDOW)
        assert len(fleet.coordinator.events("model", watch="shape")) == 1
        assert len(fleet.coordinator.events("member")) == 1

        assert "removed short" in await fleet.reload(settings + SHAPE)
        await fleet.rows_are(shape=WINDOW)
        await node.kill()
        await eventually(lambda: [b for b in inbox.accepted if b.get("change") == "missing"])
        assert inbox.accepted[-1]["dashboard"] == "https://watch.example"
        assert not dropped.attempts


async def test_nodes_are_forgotten_by_pattern_and_by_time(daemons, tmp_path, cli):
    store = Store(tmp_path / "coordinator.sqlite")
    gone = {"web-1": "missing", "web-2": "left", "db[1]": "missing", "db1": "missing", "q": "left"}
    store.commit([MemberChanged(name, change, time=timestamp()) for name, change in gone.items()])
    store.close()
    fleet = Configured(
        daemons, tmp_path / "fleet.toml", SHAPE, "--state", tmp_path, "--node-timeout=1"
    )
    await fleet.start_coordinator()

    def run(*arguments):
        return cli(*arguments, "--http", fleet.url)

    assert "missing: db1, db[1], web-1\nstopped: " in run("status").out
    assert run("forget", "web-*").out == "web-1 is no longer missed\nweb-2 is no longer missed\n"
    assert run("forget", "db[1]").out == "db[1] is no longer missed\n"
    assert "no node named 'web-*'" in run("forget", "web-*").refusal()
    seen = await fleet.get("/api/status")
    assert (seen["missing"], [node["name"] for node in seen["stopped"]]) == (["db1"], ["q"])

    await fleet.reload(f'forget-after = "1s"\n{SHAPE}')
    await fleet.coordinator.event("member", node="db1", change="removed")

    async def none_stopped():
        return not (await fleet.get("/api/status"))["stopped"]

    await eventually(none_stopped)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--keep=30", "--keep takes a time"),
        ("--forget-after=0s", "--forget-after takes a time"),
        ("--external-url=watch.example", "--external-url needs a URL"),
        ("--window=50", "say what to watch"),
    ],
)
def test_a_dry_run_refuses_what_a_start_would(cli, option, cause):
    assert cause in cli("coordinator", "--dry-run", option).refusal()


def test_a_dry_run_starts_nothing(cli, tmp_path):
    outcome = cli(
        "coordinator", "--dry-run", "--columns=a", "--window=9", "--state", tmp_path / "s"
    )
    assert (outcome.code, list(tmp_path.iterdir())) == (0, [])
    assert "watches covariance" in outcome.err
