"""A node never takes its service down, and a service that dies is missed. Rows are generated."""

import asyncio
import sys

import numpy as np
import pytest
from support.processes import eventually

import eigenwatch
from eigenwatch.api.rows import Habits, Wanted, as_table
from eigenwatch.node.machine import NodeMachine

_ENDINGS = {
    "with": ("with Node():\n 1 / 0", "missing"),
    "async": ("async def f():\n async with AsyncNode(): 1 / 0\nasyncio.run(f())", "missing"),
    "unclosed": ("def f():\n node = Node(); 1 / 0\nf()", "missing"),
    "finally": ("node = Node()\ntry: 1 / 0\nfinally: node.close()", "missing"),
    "failure": ("with Node(): sys.exit('no database')", "missing"),
    "success": ("with Node(): sys.exit()", "left"),
    "interrupt": ("with Node(): raise KeyboardInterrupt", "left"),
    "handled": ("node = Node()\ntry: 1 / 0\nexcept Exception: pass", "left"),
}
_PROGRAM = """
import asyncio, functools, sys, eigenwatch
Node = functools.partial(eigenwatch.Node, *sys.argv[1:])
AsyncNode = functools.partial(eigenwatch.AsyncNode, *sys.argv[1:])
"""


@pytest.mark.slow
async def test_only_a_program_that_ends_well_has_left_on_purpose(fleet):
    await fleet.start("a", 10)
    for name, (ending, change) in _ENDINGS.items():
        command = sys.executable, "-c", _PROGRAM + ending, fleet.address, name
        await (await asyncio.create_subprocess_exec(*command)).wait()
        told = await eventually(lambda n=name: fleet.coordinator.events("member", node=n)[1:])
        assert (name, told[0]["change"]) == (name, change)


async def test_push_raises_only_for_its_own_rows_and_the_node_recovers(fleet, caplog, monkeypatch):
    await fleet.start("a,b", 3)
    with eigenwatch.Node(fleet.address, "n"):
        twin = eigenwatch.Node(fleet.address, "n", wait=0)
        twin.push([1, 2, 3])
        with pytest.raises(eigenwatch.InputError, match="already named"):
            twin.flush()
        twin.push([[1, 5], [3, 6], [2, 5.5]])
    with twin:
        assert (await fleet.model(bool))["mean"] == [2, 5.5]
        assert twin.dropped == 1 and "got the shape (3,)" in caplog.text
        with pytest.raises(eigenwatch.InputError, match="got the shape"):
            twin.push([1, 2, 3])

        with monkeypatch.context() as broken:
            broken.setattr(NodeMachine, "push", lambda *_: 1 / 0)
            twin.push(np.ones((5, 2)))
        with pytest.raises(ZeroDivisionError):
            twin.flush()
        twin.flush()
        assert twin.dropped == 2


@pytest.mark.parametrize("strict", [True, False])
def test_a_column_that_a_program_never_had_is_refused_once_at_most(strict):
    wanted = Wanted(("a", "b", "added"), habits=Habits(strict=strict))
    if strict:
        with pytest.raises(eigenwatch.InputError, match="no column named 'added'"):
            as_table({"a": 1, "b": 2}, wanted)
    assert np.isnan(as_table({"a": 1, "b": 2}, wanted)["added"]).all()
    assert as_table({"a": 1, "b": 2, "added": 3}, wanted)["added"] == [3]
    with pytest.raises(eigenwatch.InputError, match="no column named 'b';"):
        as_table({"a": 1}, wanted)


async def test_a_service_that_stops_pushing_pages_until_it_pushes_again(fleet):
    await fleet.start("a", 10, "--node-timeout", 2, "--warmup", 0)
    with eigenwatch.Node(fleet.address, "n") as node:
        node.push(np.arange(10.0)[:, None])
        page = await fleet.coordinator.event("incident", change="opened", cause="stalled")
        assert page["text"] == "n has had no rows for 2s"
        node.push([4.0])
        await fleet.coordinator.event("incident", change="closed", incident=page["incident"])
