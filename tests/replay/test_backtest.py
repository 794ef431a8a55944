"""`simulate --known`."""

import numpy as np
import pytest
from support.fleets import write_tables

START_S = 1_704_067_200  # 2024-01-01
OPTIONS = "--columns", "a,b", "--window", 300, "--step", 10, "--sensitivity", 0.3


@pytest.fixture
def replay(cli, tmp_path):
    """Two hosts at a row a minute, of which one bursts at row 600 and the other at row 900."""
    tables = np.random.default_rng(0).normal(size=(2, 1_100, 3))
    tables[..., 2] = START_S + 60 * np.arange(1_100)
    tables[0, 600:610, 0] += 50
    tables[1, 900:910, 1] += 50
    paths = write_tables(tmp_path, tables, "a,b,time")

    def run(known, *options):
        (tmp_path / "known.csv").write_text(known)
        return cli("simulate", *paths, *OPTIONS, "--known", tmp_path / "known.csv", *options)

    return run


def test_an_outage_is_caught_only_by_a_page_for_its_own_host(replay):
    known = "Outages,,\n\nstart,end,node\n600,610,host0\n,,\n900,910,host0\n400,410,\n"
    (score,) = replay(known, "--json").events("backtest")
    assert [outage.get("incident") for outage in score["outages"]] == [1, None, None]
    assert (score["false"], score["precision"], score["median_delay"]) == ([2], 0.5, 10)
    assert score["f1"] == pytest.approx(0.4)


def test_times_are_in_the_zone_of_the_data_and_the_score_is_in_words(replay):
    known = "Start,End\n2024-01-01 11:00,2024-01-01 11:10\n2024-01-01 16:00,2024-01-01 16:10\n"
    out = replay(known, "--time", "time", "--timezone", "Europe/Paris").out
    assert "Caught 2 of 2 known outages with 2 incidents" in out
    assert "delay    9m (median)" in out


@pytest.mark.parametrize(
    ("known", "cause"),
    [
        ("from,to\n1,2\n", "no column named 'start'"),
        ("start,end\n", "no rows"),
        ("start,end\n5,2\n", "outage 1"),
        ("start,end\n1,2\n5,\n", "outage 2"),
        ("start,end,node\n1,2,web9\n", "'web9'"),
        ("start,end\n2024-01-01,2024-01-02\n", "no --time"),
    ],
)
def test_a_bad_list_is_refused_before_the_replay(replay, known, cause):
    assert cause in replay(known).refusal()
