"""A replay that looks ahead says what one that goes row by row does. Rows are generated."""

import numpy as np
import pytest
from support.fleets import write_tables
from support.truth import check_replay

from eigenwatch.node.machine import NodeMachine
from eigenwatch.replay.pacing.lookahead import LookaheadNode

WINDOW, ROWS = 400, 1_100


@pytest.fixture
def tables():
    """With a burst, scattered gaps, a column that goes missing, and a host that freezes."""
    random = np.random.default_rng(0)
    tables = random.normal(size=(3, ROWS, 3))
    tables[0, 600:630, 2] += 12
    tables[1, random.random(ROWS) < 0.03, 0] = np.nan
    tables[1, 800:860, 1] = np.nan
    tables[2, 900:980] = tables[2, 899]
    return np.dstack((tables, np.broadcast_to(1.7e9 + 60 * np.arange(ROWS), (3, ROWS))))


@pytest.fixture
def replay(cli, tmp_path, tables):
    files = write_tables(tmp_path, tables, "a,b,c,time")
    watch = "--columns", "a,b,c", "--window", WINDOW, "--strategy", "lean", "--time", "time"
    return lambda *more: cli("simulate", *files, *watch, "--step", 1, "--json", *more)


def story(outcome):
    kinds = "alert", "incident", "warning", "notice"
    return [(e["step"], e["time"], e.get("text")) for kind in kinds for e in outcome.events(kind)]


def test_looking_ahead_spares_most_turns_and_changes_nothing(replay, tables, monkeypatch):
    pushes, push = [], NodeMachine.push
    monkeypatch.setattr(NodeMachine, "push", lambda *a, **k: pushes.append(push(*a, **k)))
    ahead = replay("--fanout", 2)
    assert len(pushes) < 3 * (ROWS - WINDOW) / 2
    check_replay(ahead, tables[:, :, :3], WINDOW, 1, 0.25)
    monkeypatch.setattr(LookaheadNode, "silent_rows", lambda *_: 0)
    awake = replay("--fanout", 2)
    assert story(ahead) == story(awake)
    assert ahead.events("summary") == awake.events("summary")


@pytest.mark.slow
def test_findings_are_told_at_the_step_of_their_row(replay, monkeypatch):
    early = replay("--clip", "c=-9:9")
    monkeypatch.setattr(LookaheadNode, "_prepare", lambda *_: None)
    assert story(early) == story(replay("--clip", "c=-9:9"))
    assert {e["nodes"][0]["name"] for e in early.events("incident")} == {
        f"host{index}" for index in range(3)
    }
