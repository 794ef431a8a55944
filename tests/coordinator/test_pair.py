"""Two real coordinators. The seeded storms try far more of their faults."""

import contextlib
import signal
from dataclasses import replace

import pytest
from support.operator import fetch
from support.pair_storm import PairStorm
from support.processes import eventually, free_addresses
from support.stores import page_of
from support.storm import TIMEOUT_S

import eigenwatch
from eigenwatch.coordinator.pair import messages, parcels
from eigenwatch.coordinator.pair.machine import Pair
from eigenwatch.coordinator.pair.parcels import hand_over, take_over
from eigenwatch.coordinator.store.database import Store
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import Notice
from eigenwatch.protocol.machine import Caller
from eigenwatch.protocol.tree import Profile
from eigenwatch.protocol.wire.codec import FrameHeader, encode_frame
from eigenwatch.protocol.wire.forms import encode_record

WATCH = "--columns=a,b", "--window=5", "--node-timeout=2", "--json"
ROWS = "a,b\n" + "".join(f"{n},{n * n % 7}\n" for n in range(5))


@pytest.mark.parametrize(
    "fault", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)]
)
async def test_a_standby_takes_over_the_fleet_and_its_incidents(
    daemons, inbox, tmp_path, cli, fault
):
    binds, keys = free_addresses(2), tmp_path / "keys"
    (tmp_path / "rows.csv").write_text(ROWS)
    assert cli("init", keys, "--columns=a,b", "--window=5").code == 0
    for name in "xyz":
        added = cli("add-host", name, f"--allow={keys}/allowed", f"--out={keys}/{name}.key")
        assert added.code == 0

    async def start(at, http="127.0.0.1:0"):
        where = f"--bind={binds[at]}", f"--peer={binds[1 - at]}", f"--http={http}"
        keyed = f"--key={keys}/coordinator.key", f"--allow={keys}/allowed"
        kept = f"--state={tmp_path}/state{at}", f"--webhook={inbox.url}", "--expect=3"
        process = await daemons.start("coordinator", *WATCH, *where, *keyed, *kept)
        process.url = (await process.event("listening"))["http"]
        return process

    async def role(process):
        return (await eigenwatch.AsyncClient(process.url).status())["role"]

    async def has_role(process, wanted):
        try:
            return await role(process) == wanted
        except eigenwatch.EigenwatchError:  # it is changing its role
            return False

    first = await start(0)
    second = await start(1)
    joining = "node", f"--coordinator={','.join(binds)}", f"--source={tmp_path}/rows.csv"
    nodes = {n: await daemons.start(*joining, f"--key={keys}/{n}.key") for n in "xyz"}
    both = eigenwatch.AsyncClient(f"{first.url},{second.url}")

    async def covers(rows):
        with contextlib.suppress(eigenwatch.EigenwatchError):
            return ((await both.status())["model"] or {}).get("rows") == rows

    await eventually(lambda: covers(15))
    pair = [first, second] if await role(first) == "active" else [second, first]
    active, standby = pair
    assert await fetch(f"{standby.url}/healthz") and "standby" in await fetch(f"{standby.url}/")
    with pytest.raises(eigenwatch.EigenwatchError, match="it is a standby"):
        await eigenwatch.AsyncClient(standby.url).mute("1h")
    await eigenwatch.AsyncClient(f"{standby.url},{active.url}").mute("1h", node="y")
    await nodes["z"].kill()

    def pages(node):
        return [(b["incident"], b["status"]) for b in inbox.accepted if b.get("node") == node]

    def losses():
        return [body["status"] for body in inbox.accepted if body.get("cause") == "standby"]

    ((number, _),) = await eventually(lambda: pages("z"))
    await eventually(lambda: losses()[-1:] != ["firing"])
    active.process.send_signal(fault)
    await eventually(lambda: has_role(standby, "active"))
    await eventually(lambda: losses()[-1:] == ["firing"])
    status = await eigenwatch.AsyncClient(standby.url).status()
    assert [i["incident"] for i in status["incidents"] if i["cause"] == "missing"] == [number]
    assert [mute["node"] for mute in status["mutes"]] == ["y"]

    if fault == signal.SIGSTOP:
        active.process.send_signal(signal.SIGCONT)
    else:
        active = await start(int(active is second))
    await eventually(lambda: losses()[-1] == "resolved")
    assert (await role(active), await role(standby)) == ("standby", "active")
    assert set(pages("z")) == {(number, "firing")} and pages("x") == pages("y") == []


def test_a_history_of_many_parcels_and_pieces_is_copied_whole(monkeypatch):
    monkeypatch.setattr(messages, "_PIECE_BYTES", 3_000)
    monkeypatch.setattr(parcels, "_PARCEL_BYTES", 8_000)
    storm = PairStorm(0, "ratio-escrow")
    storm.rig.store.commit([Notice("x" * 500, time="2024-01-01")] * 100)
    storm.calm_down()
    storm.check()
    assert all(len(page_of(host.store)) > 100 for host in storm.rig.hosts)


def test_a_standby_that_hears_nobody_pages_for_that_and_stays_a_standby():
    storm = PairStorm(0, "ratio-escrow")
    storm.calm_down()
    (standby,) = (host for host in storm.rig.hosts if host is not storm.rig.host)
    storm.network.impairments = replace(storm.network.impairments, cut_off={standby.address})
    storm.wait(5)
    assert standby.pair.role == "alone"
    assert sum("no node has come here" in event.text for event in storm.rig.firing()) == 1
    storm.calm_down()
    storm.check()
    assert not [event for event in storm.rig.firing() if event.cause == "standby"]


@pytest.mark.parametrize("role", ["active", "standby"])
def test_one_that_is_stopped_on_purpose_is_missed_only_if_it_stays_away(role):
    storm = PairStorm(0, "ratio-escrow")
    storm.calm_down()
    (host,) = (host for host in storm.rig.hosts if host.pair.role == role)

    def pages_after(timeouts):
        storm.network.run_until(storm.network.now_s + timeouts * TIMEOUT_S)
        return [event.change for event in storm.rig.told() if event.cause == "standby"]

    for away, pages in ((14, []), (16, ["opened"])):
        storm.network.carry_out(host.address, host.pair.stop())
        host.crash()
        assert pages_after(away) == pages
        host.start()
        assert pages_after(3) == pages + ["closed"] * len(pages)


def calm_pair():
    storm = PairStorm(0, "ratio-escrow")
    storm.calm_down()
    storm.check()
    (standby,) = (host for host in storm.rig.hosts if host is not storm.rig.host)
    return storm, storm.rig.host, standby


@pytest.mark.parametrize("restarts", [False, True])
def test_a_standby_that_was_out_of_touch_pages_again_for_what_has_come_back(restarts):
    storm, active, standby = calm_pair()
    network, supply = storm.network, storm.rig.nodes["n0"].supply
    supply.fault = "has lost its source"
    storm.wait(3)
    network.impairments = replace(network.impairments, cut_off={standby.address})
    storm.wait(5)
    supply.fault = ""
    storm.trickle()
    storm.wait(3)
    assert not [event for event in storm.rig.firing() if event.cause == "stalled"]
    active.crash()
    supply.fault = "has lost its source"
    if restarts:
        standby.crash()
        standby.start()
    network.impairments = replace(network.impairments, cut_off=set())
    storm.wait(6)
    assert [event for event in storm.rig.firing() if event.cause == "stalled"]


def test_a_page_that_the_standby_repeats_after_its_end_is_resolved_again():
    storm, active, standby = calm_pair()
    notify, active._notify = active._notify, lambda: None
    storm.rig.stop_node("n0", cleanly=False)
    storm.wait(3)  # the standby has the incident, and nobody has been told
    storm.network.impairments = replace(storm.network.impairments, cut_off={standby.address})
    active._notify = notify
    active.pair.journal.machine.membership.forget("n0", "removed")
    storm.wait(5)
    told = [event.change for event in storm.rig.told() if event.cause == "missing"]
    assert told == ["opened", "closed", "opened"]
    storm.calm_down()
    storm.check()


@pytest.mark.parametrize(("severity", "firing"), [(2.5, False), (4.0, True)])
def test_a_dismissal_on_one_side_of_a_split_covers_nothing_much_worse(severity, firing):
    storm, active, standby = calm_pair()
    fleet = storm.rig

    def say(host, severity):
        moved = Condition("moved", "moved", fleet.watch.name, "n0", severity=severity)
        host.pair.journal.machine.triage.incidents.hold((fleet.watch.name, "own"), [moved])
        storm.wait(0.5)

    fleet.network.impairments = replace(fleet.network.impairments, cut_off={standby.address})
    storm.wait(4)
    say(active, severity)
    say(standby, 1.5)
    triage = standby.pair.journal.machine.triage
    triage.dismiss(*(state for state in triage.incidents.states() if state.cause == "moved"))
    storm.calm_down()
    assert any(event.cause == "moved" for event in fleet.firing()) == firing


def test_an_incident_that_is_handed_over_twice_is_told_again_after_its_end():
    storm, active, standby = calm_pair()
    fleet, shared = storm.rig, standby.store.newest
    fleet.network.impairments = replace(fleet.network.impairments, cut_off={standby.address})
    storm.wait(4)
    moved = Condition("moved", "moved", fleet.watch.name, "n0", severity=2)
    standby.pair.journal.machine.triage.incidents.hold((fleet.watch.name, "own"), [moved])
    storm.wait(2)
    parcel = hand_over(standby.store, shared)

    def fires_after_a_handover():
        take_over(active.pair.journal.machine, active.store, shared, parcel)
        storm.wait(2)
        return any(event.cause == "moved" for event in fleet.firing())

    assert not fires_after_a_handover(), "its host is heard here, and is well"
    fleet.stop_node("n0", cleanly=False)
    storm.wait(3)
    assert fires_after_a_handover(), "it is open again, until its host is heard"


def test_a_member_that_only_one_side_of_a_split_had_keeps_its_group():
    storm, active, standby = calm_pair()
    storm.rig.severed = True
    storm.rig.coordinators = (standby.address,)
    storm.rig.start_node("late", profile=Profile(group="db"))
    storm.wait(5)
    storm.rig.stop_node("late", cleanly=False)
    for host in (active, active):  # each restart raises its term
        host.crash()
        host.start()
        storm.wait(2)
    storm.calm_down()
    assert (active.pair.role, standby.pair.role) == ("active", "standby")
    assert active.pair.journal.machine.membership.members["late"].profile.group == "db"


def test_a_host_with_a_key_cannot_speak_as_the_peer():
    caller = Caller(b"somebody")
    pair = Pair(Store(None), "tcp://peer:1", "the coordinator's", 1.0, 1, None)
    beat = messages.Beat(7, 1, 1, 1, "active", "tcp://self:1", (), 0)
    frame = encode_frame(FrameHeader(), [encode_record(beat)])
    for key, role in (("a host's", "asking"), ("the coordinator's", "standby")):
        caller.key = key
        pair.receive(caller, frame, 0.0)
        pair.advance(0.0)
        assert pair.role == role
