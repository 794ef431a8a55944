"""What a process does about its peers when it is busy, and when they are not there."""

import asyncio
import time

from support.live import LiveFleet
from support.processes import eventually

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.protocol.events import MemberChanged
from eigenwatch.protocol.machine import Effects
from eigenwatch.protocol.transport import link
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.tree import Settings


async def test_a_node_waits_for_a_coordinator_that_computes_but_not_for_one_that_hangs(daemons):
    events, fleet = [], LiveFleet(daemons)
    machine = CoordinatorMachine(Fleet(Settings((), 1, 1)), 1)
    driver = Driver(events.append)
    driver.link.patience_s = lambda: machine.fleet.settings.tick_s
    with driver, driver.pulsing(machine.board.pulses):
        fleet.address = driver.link.listen(fleet.address)
        running = asyncio.create_task(driver.run(machine))
        node = await fleet.start_node("x")
        await eventually(lambda: MemberChanged("x", "joined") in events)
        place = machine.membership.channel_of("x")

        until_s = time.monotonic() + 2
        while time.monotonic() < until_s:
            pass
        machine.membership.call_roll()
        driver.wake()
        await eventually(lambda: machine.membership.members["x"].status.roll)
        assert machine.membership.channel_of("x") == place

        time.sleep(2)
        await eventually(lambda: any("lost the coordinator" in line for line in node.err))
        running.cancel()


async def test_other_tasks_finish_between_two_long_turns():
    class Computing:
        deadline_s, turns = 0, 0

        def advance(self, now_s):
            self.turns += 1
            time.sleep(0.21)
            return Effects()

    with Driver(print) as driver:
        running = asyncio.create_task(driver.run(machine := Computing()))
        for _ in range(20):
            await asyncio.sleep(0)
        running.cancel()
    assert 1 <= machine.turns <= 3


async def test_redialling_backs_off_although_the_socket_is_replaced(monkeypatch):
    monkeypatch.setattr(link, "_FIRST_REDIAL_S", 0.01)
    calls = []

    def refuse(reader, writer):
        calls.append(time.monotonic())
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        address = f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with Driver(print) as driver:
            driver.link.send(address, b"")
            await asyncio.sleep(1)
            driver.link.hang_up(address)
            await asyncio.sleep(0.3)  # the old socket lingers
            calls.clear()
            driver.link.send(address, b"")
            await asyncio.sleep(0.5)
    assert 1 <= len(calls) <= 2
