"""Who may listen where, and what a node tells its children to dial."""

import asyncio
import contextlib

import pytest
from support.processes import eventually

from eigenwatch.node.daemon import listen_for_children
from eigenwatch.protocol import limits
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.protocol.transport.link import Link

COORDINATOR = "coordinator", "--columns", "a,b", "--window", 9, "--json"
NODE = "node", "--source", "-"
LOCAL = "tcp://127.0.0.1:0"
EVERYWHERE = "tcp://0.0.0.0:0"


def link(key=None):
    return contextlib.closing(Link(lambda: None, Security(key)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*COORDINATOR, "--bind", EVERYWHERE], "needs --key"),
        ([*COORDINATOR, "--bind", "tcp://[::]:0"], "needs --key"),
        ([*COORDINATOR, "--bind", "tcp://*:0"], "needs --key"),
        ([*COORDINATOR, "--bind", EVERYWHERE, "--token", "t" * 16], "needs --key"),
        ([*COORDINATOR, "--bind", LOCAL, "--http", "0.0.0.0:0"], "needs --token"),
        ([*COORDINATOR, "--bind", LOCAL, "--http", "0.0.0.0:0", "--token", ""], "needs --token"),
        ([*COORDINATOR, "--bind", "tcp://a-name:0", "--insecure"], "not a host name"),
        ([*NODE, "--listen", EVERYWHERE], "needs --key"),
        ([*NODE, "--advertise", EVERYWHERE], "others can dial"),
    ],
)
def test_an_address_that_is_unsafe_or_useless_is_refused(cli, arguments, cause):
    assert cause in cli(*arguments).refusal()


def test_a_key_is_no_token_and_needs_its_allow_list(cli, fleet, tmp_path):
    fleet.add_host("a")
    own, allow = ("--key", fleet.key_file("coordinator")), ("--allow", tmp_path / "allowed")
    assert "needs --token" in cli(*COORDINATOR, *own, *allow, "--http", "0.0.0.0:0").refusal()
    assert "together" in cli(*COORDINATOR, *own).refusal()
    assert "not the coordinator's" in cli(*COORDINATOR, "--key", fleet.key_file("a"), *allow).err


async def test_keys_with_a_token_or_else_insecure_allow_any_address(fleet, daemons, tmp_path):
    everywhere = "--bind", EVERYWHERE, "--http", "0.0.0.0:0"
    permissions = ["--insecure"], ["--config", tmp_path / "coordinator.toml"]
    started = [await daemons.start(*COORDINATOR, *everywhere, *given) for given in permissions]
    for listening in await asyncio.gather(*(daemon.event("listening") for daemon in started)):
        assert listening["address"].startswith("tcp://0.0.0.0:")
        assert listening["http"].startswith("http://0.0.0.0:")


@pytest.mark.parametrize(
    ("listen", "advertise", "expected"),
    [
        (None, None, "tcp://127.0.0.1:{port}"),
        (EVERYWHERE, None, "tcp://127.0.0.1:{port}"),
        (LOCAL, "tcp://gateway.test:0", "tcp://gateway.test:{port}"),
        (LOCAL, "tcp://gateway.test:7401", "tcp://gateway.test:7401"),
    ],
)
async def test_what_a_node_advertises(listen, advertise, expected, monkeypatch):
    bound, events, bind = [], [], Link.listen
    monkeypatch.setattr(Link, "listen", lambda *given: bound.append(bind(*given)) or bound[0])
    with link(Key.generate("a")) as own:
        address = await listen_for_children(own, [LOCAL], listen, advertise, events.append)
    assert (address, events) == (expected.format(port=split_address(bound[0])[1]), [])


async def test_a_node_warns_when_the_coordinators_name_leads_to_loopback():
    events = []
    with link() as own:
        # The resolver reads 127.1 as 127.0.0.1, as it may read a host's own name.
        await listen_for_children(own, ["tcp://127.1:7400"], None, None, events.append)
    assert [(event.kind(), "--listen" in event.text) for event in events] == [("warning", True)]


async def test_the_largest_frame_passes_with_keys_on():
    own = Key.generate("coordinator")
    host, frame = Key.generate("a", own.public), bytes(limits.MAX_FRAME_BYTES)
    with link(own) as server, link(host) as client:
        server.admits = host.public.__eq__
        client.send(server.listen(LOCAL), frame)
        ((caller, data),) = await eventually(server.receive, "the frame")
    assert (caller.key, len(data)) == (host.public, len(frame))
