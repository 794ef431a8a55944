"""What a restarted coordinator takes from its store."""

import numpy as np
import pytest
from support.fleets import Rig
from support.stores import resumed

from eigenwatch.coordinator.machine import Fleet
from eigenwatch.coordinator.store import database as store_module
from eigenwatch.coordinator.store.database import PAGE_EVENTS, Store
from eigenwatch.models.transforms import Transform
from eigenwatch.protocol.conditions import IncidentRules
from eigenwatch.protocol.events import Notice, from_json
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import COORDINATOR, Simulation
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("a", "b"), 90)  # too few rows for a host to judge by itself
ROWS = np.random.default_rng(0).normal(100, 1, size=(90, 2))


@pytest.fixture
def stopped():
    rig, store = Rig(WATCH, 1, timeout_s=1, rules=IncidentRules(pin_first_model=True)), Store(None)
    rig.feed_all(lambda _: ROWS)
    store.commit(list(map(from_json, rig.events)), [(WATCH, rig.monitor.answer)])
    rig.network.kill(COORDINATOR)
    yield rig, store
    store.close()


def test_a_quiet_watch_resumes_although_a_busy_one_fills_the_history(stopped):
    rig, store = stopped
    store.commit([rig.monitor.announcement.replace(watch="busy")] * PAGE_EVENTS)
    rig.feed("n0", ROWS * [1, 3])
    rig.start_coordinator(resumed(store, [WATCH]))
    rig.network.run_until(rig.network.now_s + 3)
    assert rig.of_kind("incident")[0]["text"] == "b moved sharply"


def test_a_pin_does_not_outlive_a_change_of_transforms(stopped):
    logged = WATCH.replace(transforms=(Transform("a", log1p=True),))
    fleet = Simulation(Fleet(Settings((logged,), 1, 10), incidents=IncidentRules(hold=0)))
    fleet.network.kill(COORDINATOR)
    fleet.start_coordinator(resumed(stopped[1], [logged]))
    fleet.start_node("n0")
    fleet.settle()
    fleet.push("n0", ROWS)
    fleet.network.run_until(3)
    assert {event["event"] for event in fleet.events} - {"member", "warning"} == {"model"}


def test_a_store_in_memory_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(store_module, "_BYTES_IN_MEMORY", 1_000_000)
    store = Store(None)
    for _ in range(30):
        store.commit([Notice("x" * 100_000)])
    assert [event.id for event in store.events(Notice)] == list(range(22, 31))
    store.close()
