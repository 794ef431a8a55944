"""A replay that looks ahead says what one that goes row by row does. Rows are generated."""

import numpy as np
import pytest
from support.fleets import write_tables
from support.truth import check_replay, gap, pooled

from eigenwatch.node.machine import NodeMachine
from eigenwatch.replay.pacing.node import PacedNode

WINDOW, ROWS = 380, 1_100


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
    watch = "--columns", "a,b,c", "--time", "time", "--json"

    def replay(*more, command="simulate", window=WINDOW, step=("--step", 1)):
        return cli(command, *files, *watch, "--window", window, *step, *more)

    return replay


def story(outcome):
    kinds = "alert", "incident", "warning", "notice"
    return [(e["step"], e["time"], e.get("text")) for kind in kinds for e in outcome.events(kind)]


def test_looking_ahead_spares_most_turns_and_changes_nothing(replay, tables, monkeypatch):
    pushes, push = [], NodeMachine.push
    monkeypatch.setattr(NodeMachine, "push", lambda *a, **k: pushes.append(push(*a, **k)))
    ahead = replay("--fanout", 2)
    assert len(pushes) < 3 * (ROWS - WINDOW) / 2
    check_replay(ahead, tables[:, :, :3], WINDOW, 1, 0.25)
    monkeypatch.setattr(PacedNode, "_silent_rows", lambda *_, in_talk: 0)
    awake = replay("--fanout", 2)
    assert story(ahead) == story(awake)
    assert ahead.events("summary") == awake.events("summary")


@pytest.mark.slow
def test_findings_are_told_at_the_step_of_their_row(replay, monkeypatch):
    early = replay("--clip", "c=-9:9")
    monkeypatch.setattr(PacedNode, "_show", lambda *_: None)
    assert story(early) == story(replay("--clip", "c=-9:9"))
    assert {e["nodes"][0]["name"] for e in early.events("incident")} == {
        f"host{index}" for index in range(3)
    }


def pages(outcome):
    opened = (event for event in outcome.events("incident") if event["change"] == "opened")
    return [(event["step"], event.get("time"), event["text"]) for event in opened]


@pytest.mark.parametrize("window", [WINDOW, "6h"])
def test_by_default_nodes_seldom_talk_and_page_at_the_same_rows(replay, window):
    usual, finest = replay(window=window, step=()), replay(window=window)
    assert pages(usual) == pages(finest) and len(pages(usual)) >= 3
    summaries = [outcome.events("summary")[0] for outcome in (usual, finest)]
    assert summaries[0]["messages"] < summaries[1]["messages"]
    assert summaries[0]["deferred_steps"] > summaries[0]["steps"] / 3
    assert not summaries[1].get("deferred_steps")
    assert summaries[0]["steps"] == summaries[1]["steps"]
    assert "--step 1" in usual.events("notice")[-1]["text"]
    assert not any("--step 1" in notice["text"] for notice in finest.events("notice"))


def test_by_default_the_model_follows_the_rows_to_the_end(replay, tables):
    models = {model["step"]: model for model in replay(step=()).events("model")}
    for step in range(WINDOW, ROWS + 1):
        model = models[max(at for at in models if at <= step)]
        limit = 1e-4 + model["error"] if step in models else 0.25 + model["error"] * (step < ROWS)
        assert gap(model, pooled(tables[:, :, :3], WINDOW, step)) <= limit


def test_a_move_that_no_host_sees_pages_at_its_own_row(cli, tmp_path):
    tables = np.random.default_rng(0).normal(size=(12, 400, 2))
    tables[:, :, 1] = tables[:, :, 0] + 0.05 * tables[:, :, 1]
    tables[:, 150, 1] += 1.5  # while the hosts are still learning
    options = *write_tables(tmp_path, tables, "a,b"), "--columns=a,b", "--window=100", "--json"
    usual, finest = cli("simulate", *options), cli("simulate", *options, "--step=1")
    assert pages(usual) == pages(finest)
    assert (usual.events("incident")[0]["cause"], pages(usual)[0][0]) == ("fleet", 151)


@pytest.mark.slow
@pytest.mark.parametrize("window", [WINDOW, "6h"])
def test_run_passes_over_the_same_steps(replay, window):
    real, simulated = (replay(command=c, window=window, step=()) for c in ("run", "simulate"))
    assert pages(real) == pages(simulated)
    steps = [{model["step"] for model in each.events("model")} for each in (real, simulated)]
    assert steps[0] == steps[1]
