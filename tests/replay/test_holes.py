"""A replay tells of a stretch without rows, as a live node would have. Rows are generated."""

import numpy as np
import pandas as pd
import pytest

from eigenwatch.replay.pacing.node import Holes

MINUTES = 60.0 * np.arange(1_000)


def noticed(times_s, tables=1):
    finder = Holes()
    return [h.noticed_s / 60 for part in np.array_split(times_s, tables) for h in finder.find(part)]


@pytest.mark.parametrize("tables", [1, 2, 7])
def test_a_hole_is_noticed_after_ten_usual_pauses(tables):
    assert noticed(np.delete(MINUTES, np.s_[441:560]), tables) == [450]
    assert noticed(np.delete(MINUTES, np.s_[441:448]), tables) == []


def test_a_lull_that_keeps_coming_is_told_three_times():
    assert len(noticed(MINUTES[np.arange(1_000) % 100 < 70])) == 3


@pytest.mark.parametrize("wrong_s", [-1e9, 1e9])
def test_a_wrong_date_is_no_hole(wrong_s):
    assert noticed(MINUTES + wrong_s * (np.arange(1_000) == 500)) == []


@pytest.mark.parametrize("command, window", [("simulate", 200), ("simulate", "4h"), ("run", 200)])
def test_the_incident_is_dated_within_the_hole(cli, tmp_path, command, window):
    times = pd.date_range("2024-03-01", periods=600, freq="min", tz="UTC")
    for seed, name in enumerate(("web", "db")):
        table = pd.DataFrame({"a": np.random.default_rng(seed).normal(size=600), "time": times})
        table.drop(range(401, 460) if name == "web" else []).to_csv(tmp_path / f"{name}.csv")
    options = "--columns=a", "--time=time", f"--window={window}", "--json"
    opened, closed = cli(command, *tmp_path.glob("*.csv"), *options).events("incident")
    assert (opened["cause"], opened["text"]) == ("stalled", "web has had no rows for 10m")
    assert times[410] <= pd.Timestamp(opened["time"]) < times[413]
    assert closed["change"] == "closed" and pd.Timestamp(closed["time"]) >= times[460]
