"""Workers pass the same gate as nodes."""

from support.processes import eventually

from eigenwatch.maps.queue.messages import Idle, Pull
from eigenwatch.protocol.tree import Join, Refusal


async def test_a_worker_pulls_only_while_its_key_is_allowed(fleet):
    key, other_key = fleet.add_host("w"), fleet.add_host("a")
    unknown = fleet.stranger("stranger")
    await fleet.start()
    worker = await fleet.daemon("worker", "w", "--json")
    await worker.event("ready")
    await worker.kill()

    puller = fleet.call(key)
    assert await puller.ask(Pull(1, 0, None)) == Idle(0)
    assert isinstance(await puller.ask(Join("a", 1, 1, "tcp://127.0.0.1:1")), Refusal)
    assert fleet.refusals() == 0

    stranger = await fleet.daemon("worker", "stranger", "--json")
    await eventually(fleet.refusals, "the stranger's refusal")
    await stranger.kill()
    assert not stranger.events("ready") and await fleet.refuses(unknown)

    fleet.revoke("w")
    await eventually(lambda: fleet.refuses(key), "the revocation")
    puller.send(Pull(1, 1, None))
    # The coordinator answers in order of arrival, so the pull has had its turn by the second.
    witness = fleet.call(other_key)
    assert [await witness.ask(Pull(2, serial, None)) for serial in (0, 1)] == [Idle(0), Idle(1)]
    assert not puller.has_mail()


async def test_one_key_cannot_speak_for_the_worker_of_another(fleet):
    keys = fleet.add_host("w"), fleet.add_host("other")
    await fleet.start()
    rightful, other = map(fleet.call, keys)
    assert await rightful.ask(Pull(1, 0, None)) == Idle(0)
    other.send(Pull(1, 99, None))
    assert await other.ask(Pull(2, 0, None)) == Idle(0)
    assert await rightful.ask(Pull(1, 1, None)) == Idle(1)
    assert fleet.status()["traffic"]["dropped_messages"] == 1
