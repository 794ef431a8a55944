"""`--keep`, and a coordinator that levels off."""

import math
from datetime import timedelta

import pytest
from support.operator import incident
from support.stores import page_of, resumed
from support.year import DAY_S, START, Year

from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.retention import ROUTINE, tidy
from eigenwatch.coordinator.store.schema import timestamp
from eigenwatch.protocol.events import MemberChanged, Notice, from_json
from eigenwatch.protocol.incidents import Evidence
from eigenwatch.watches.covariance.conditions import memory, moves
from eigenwatch.watches.host import conditions


@pytest.mark.slow
async def test_the_store_the_memory_and_the_metrics_level_off_under_churn(tmp_path, monkeypatch):
    # These would take years to fill.
    monkeypatch.setattr(memory, "_ARCHIVE_MODELS", (8, 8))
    monkeypatch.setattr(moves, "_MOST_MOVES", 4)
    monkeypatch.setattr(conditions, "_EPISODES_KEPT", 4)
    year = Year(tmp_path, nodes=5, keep_s=10 * DAY_S)
    _, early, _, late = await year.live(days=120, every=30)
    for size in ("routine_bytes", "machine_bytes", "metrics_bytes"):
        assert getattr(late, size) < 1.25 * getattr(early, size), size
    cutoff = timestamp(year.now - timedelta(days=10))
    old = [event for event in page_of(year.store, kinds=ROUTINE) if event["time"] < cutoff]
    old = [event for event in old if event.get("node") not in year.fleet.nodes]
    old = [event for event in old if event["event"] != "evidence"]
    assert [(e["event"], e["time"][5:7]) for e in old] == [("model", f"0{n}") for n in (1, 2, 3, 4)]
    assert resumed(year.store, year.fleet.fleet.settings.watches).answers
    year.store.close()


@pytest.mark.parametrize("keep_s", [DAY_S, math.inf])
def test_incidents_and_what_is_in_force_stay_and_nothing_goes_unasked(keep_s):
    store, long_ago = Store(None), timestamp(START)
    changes = ("gone", "joined"), ("gone", "removed"), ("lost", "joined"), ("lost", "missing")
    events = [MemberChanged(*change) for change in changes] + [Notice("routine")] * 250
    events += [Evidence(1, "w", "lost", row, [], []) for row in (1, 2)]
    events += [from_json(incident(1, change)) for change in ("opened", "closed")]
    store.commit([Notice("dated by a wrong clock", time="2099-01-01")] * 100)
    store.commit([event.replace(time=long_ago) for event in events])
    before = page_of(store, after=100)
    list(tidy(store, START + timedelta(days=900), keep_s, math.inf))
    assert page_of(store, after=100) == (
        before if keep_s == math.inf else [before[3], *before[-3:]]
    )
    store.close()
