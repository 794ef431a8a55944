"""Alerts that the released coordinator fired, after the working tree has taken over its store."""

import os

import pytest
from support.processes import eventually

RELEASED = os.environ.get("RELEASED_EIGENWATCH")
AS_RELEASED = "sh", "-c", 'shift 4; exec "$0" "$@"', RELEASED  # in place of python -P -m eigenwatch
WATCH = "--ratio=errors,requests", "--threshold=0.1", "--window=5", "--node-timeout=4"


@pytest.mark.slow
@pytest.mark.skipif(not RELEASED, reason="set RELEASED_EIGENWATCH to the released command")
async def test_they_neither_fire_again_nor_are_left_open(daemons, inbox, alertmanager, tmp_path):
    receivers = f"--webhook={inbox.url}", f"--alertmanager={alertmanager.url}"
    command = "coordinator", *WATCH, *receivers, f"--state={tmp_path}/state", "--http=off", "--json"
    old = await daemons.start(*command, "--bind=tcp://127.0.0.1:0", prefix=AS_RELEASED)
    address = (await old.event("listening"))["address"]

    async def start(name):
        options = f"--coordinator={address}", f"--name={name}", "--source=-"
        node = await daemons.start("node", *options, prefix=AS_RELEASED)
        await node.write("errors,requests\n" + "5,10\n" * 5)
        return node

    def paged():
        alerts = (alert for body in alertmanager.pager.accepted for alert in body["alerts"])
        return {(alert["fingerprint"], alert["status"]) for alert in alerts}

    stays, goes = await start("stays"), await start("goes")
    await old.event("member", node="goes")
    await inbox.holds(1)
    await goes.kill()
    await inbox.holds(2)
    await alertmanager.pager.holds(2)
    old.process.terminate()
    await old.finish()

    new = await daemons.start(*command, f"--bind={address}")
    for cause in ("threshold", "missing"):
        await new.event("incident", cause=cause)
    for node in (stays, await start("goes")):
        await node.write("0,10\n" * 5)
    await eventually(lambda: sum(status == "resolved" for _, status in paged()) >= 2)
    assert await alertmanager.quiet() and len(paged()) == 4
    assert [body["status"] for body in await inbox.holds(4)] == ["firing"] * 2 + ["resolved"] * 2
