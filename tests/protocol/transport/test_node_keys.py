"""An unknown key, a revoked key and a borrowed name, at the coordinator and at a parent node."""

import signal

from support.keyed_fleet import WINDOW, listening_address
from support.processes import eventually

from eigenwatch.protocol.tree import Evict, Join, Place, Refusal
from eigenwatch.protocol.wire.codec import FrameHeader, Signal


def join(name):
    return Join(name, 1, 1, "tcp://127.0.0.1:1")


async def test_the_coordinator_admits_only_allowed_keys_under_their_own_names(fleet):
    own = fleet.add_host("a")
    fleet.add_host("b")
    await fleet.start()
    assert not await fleet.call(fleet.stranger("c")).admitted()
    assert not await fleet.call(None).admitted()
    assert isinstance(await fleet.call(own).ask(join("b")), Refusal)
    assert isinstance(await fleet.call(own).ask(join("a")), Place)

    borrower = await fleet.daemon("node", "a", "--name", "b", "--source", "-")
    assert "its key belongs to 'a', not 'b'" in (await borrower.finish()).refusal()
    assert [node["name"] for node in fleet.status()["nodes"]] == ["a"]
    await eventually(fleet.refusals, "the refusal's count")


async def test_a_key_admits_the_workers_of_its_host_and_its_revocation_removes_them(fleet):
    own = fleet.add_host("a")
    fleet.key_file("a/7").parent.mkdir()
    fleet.add_host("a/7")
    await fleet.start()
    for name in ("a/7", "a/x", "b/1", "/1"):
        assert isinstance(await fleet.call(own).ask(join(name)), Refusal)
    assert isinstance(await fleet.call(own).ask(join("a/1")), Place)
    fleet.revoke("a")
    await eventually(lambda: not fleet.status()["nodes"], "the revocation")


async def test_a_shared_key_admits_any_name_under_its_prefix(fleet):
    fleet.key_file("a/*").parent.mkdir()
    shared = fleet.add_host("a/*")
    fleet.add_host("a/own")
    await fleet.start()
    for name in ("a", "a/own", "a/x/y", "b/x"):
        assert isinstance(await fleet.call(shared).ask(join(name)), Refusal)
    assert isinstance(await fleet.call(shared).ask(join("a/x")), Place)


async def test_a_parent_admits_only_its_children_and_each_under_its_own_name(fleet):
    keys = {name: fleet.add_host(name) for name in ("parent", "uncle", "a", "b")}
    await fleet.start(fanout=2)
    door = listening_address(await fleet.node("parent")), keys["parent"]
    places = {name: await fleet.call(keys[name]).ask(join(name)) for name in ("uncle", "a", "b")}
    assert [place.parent for place in places.values()] == [None, "parent", "parent"]
    hello = {
        name: FrameHeader(place.channel_id, signal=Signal.HELLO) for name, place in places.items()
    }

    assert not await fleet.call(fleet.stranger("c"), *door).admitted()
    assert not await fleet.call(None, *door).admitted()
    assert not await fleet.call(keys["uncle"], *door).admitted()

    # Answers keep their order, so one to the borrowed place would come first.
    b = fleet.call(keys["b"], *door)
    b.send(header=hello["a"])
    b.send(header=hello["b"])
    assert (await b.receive())[0].channel_id == places["b"].channel_id
    a = fleet.call(keys["a"], *door)
    a.send(header=hello["a"])
    assert (await a.receive())[0].channel_id == places["a"].channel_id

    # Nor may a child speak as the coordinator: this would detach the parent, and close the channel.
    a.send(*(Evict(places["uncle"].channel_id - back) for back in range(1, 5)))
    a.send(header=hello["a"])
    assert (await a.receive())[0].signal != Signal.CLOSED

    fleet.revoke("b")
    assert (await b.receive())[0].signal == Signal.CLOSED
    assert not await fleet.call(keys["b"], *door).admitted()
    assert await fleet.call(keys["a"], *door).admitted()


async def test_a_revoked_parent_is_cut_out_without_its_help(fleet):
    revoked, _ = fleet.add_host("parent"), fleet.add_host("child")
    await fleet.start(fanout=1)
    parent = await fleet.node("parent")
    await fleet.node("child")
    await fleet.coordinator.event("model", rows=2 * WINDOW)
    assert fleet.parents() == {"parent": None, "child": "parent"}
    connected = fleet.call(revoked)
    assert await connected.admitted()

    parent.process.send_signal(signal.SIGSTOP)
    fleet.revoke("parent")
    await fleet.coordinator.event("member", node="parent", change="removed")
    await eventually(lambda: fleet.status()["model"]["rows"] == WINDOW, "a model without it")
    assert fleet.parents() == {"child": None}

    # The connection that it made while it was allowed is worth nothing now.
    connected.send(join("parent"))
    await eventually(fleet.refusals, "the refusal's count")
    assert not connected.has_mail()
    assert not await fleet.call(revoked).admitted()

    # The name can come back under a new key, while the fleet runs; the old key cannot.
    fleet.key_file("parent").unlink()
    renewed = fleet.add_host("parent")
    await eventually(lambda: fleet.call(renewed).admitted(), "the new key")
    assert not await fleet.call(revoked).admitted()
