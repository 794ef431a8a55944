"""`node --time`."""

import pytest


async def test_a_live_rate_is_per_second_across_a_dropped_sample(daemons):
    where = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--json"
    watch = "--columns", "sent", "--rate", "sent", "--window", 20
    coordinator = await daemons.start("coordinator", *watch, *where)
    address = (await coordinator.event("listening"))["address"]
    node = await daemons.start("node", "--coordinator", address, "--source", "-", "--time", "t")
    times_s = [1_700_000_000 + 5 * sample for sample in range(22) if sample != 15]
    await node.write("t,sent\n" + "".join(f"{t},{300 * t}\n" for t in times_s))
    model = await coordinator.event("model")
    assert model["mean"] == pytest.approx([300]) and model["covariance"][0][0] < 1e-6
