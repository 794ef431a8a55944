"""The pooled model pages only for what no host can judge by itself. Rows are generated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.fleets import calm, write_tables
from support.on_call import WATCH, OnCall

DAY = 288


def opened(cli, *arguments):
    events = cli("simulate", *arguments, "--json").events("incident")
    return [event for event in events if event["change"] == "opened"]


def test_a_fleet_that_rests_at_weekends_does_not_page_on_mondays(cli, tmp_path):
    times = pd.date_range("2024-01-01", periods=16 * DAY, freq="5min")
    work = 40 * ((times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17))
    for seed, noise in enumerate(calm(3, len(times))):
        table = pd.DataFrame({"time": times, "cpu": 30 + 2 * noise[:, 0] + work, "b": noise[:, 1]})
        table.to_csv(tmp_path / f"web{seed}.csv", index=False)
    incidents = opened(cli, *tmp_path.glob("*.csv"), "--time=time", f"--window={DAY}", "--step=4")
    assert [event["text"] for event in incidents if event["time"] > "2024-01-15"] == []


def test_a_lone_host_is_not_repeated_but_its_broken_relation_is_told(cli, tmp_path):
    tables = calm(1, 3_000)
    tables[0, 100::500, 2] += 30
    tables[0, :, 1] = tables[0, :, 0] + tables[0, :, 1] * np.repeat([0.02, 0.5], [2_400, 600])
    incidents = opened(cli, *write_tables(tmp_path, tables), "--window=300", "--step=3")
    (pooled,) = (event for event in incidents if event["cause"] == "fleet")
    assert 2_400 < 3 * pooled["step"] < 2_420
    assert {column["name"] for column in pooled["columns"][:2]} == {"a", "b"}


@pytest.mark.parametrize(("noise", "told"), [(0.6, 0), (2, 1)])
def test_among_several_hosts_the_relation_of_one_must_break_far(cli, tmp_path, noise, told):
    tables = calm(2, 1_000)
    tables[:, :, 1] = tables[:, :, 0] + 0.02 * tables[:, :, 1]
    tables[0, 900:, 1] += noise * (-1) ** np.arange(100)
    incidents = opened(cli, *write_tables(tmp_path, tables), "--window=300", "--step=3")
    assert [event["nodes"][0]["name"] for event in incidents] == ["host0"] * told


@pytest.mark.parametrize(("bursting", "pages"), [(3, 0), (8, 1)])
def test_bursts_that_a_few_hosts_know_as_ordinary_do_not_page(cli, tmp_path, bursting, pages):
    tables = calm(12, 1_000)
    tables[:, :, 0] *= np.abs(tables[:, :, 0]) / 2
    for host in range(bursting):
        tables[host, 30 + 15 * host + np.arange(3), 0] += 26
    tables[:bursting, 900:903, 0] += 24
    incidents = opened(cli, *write_tables(tmp_path, tables), "--window=300", "--step=3")
    assert sum(3 * event["step"] > 900 for event in incidents) == pages


def test_a_shift_too_small_for_any_host_pages_if_all_have_it(cli, tmp_path):
    tables = calm(6, 1_500)
    tables[:, 1_200:, 0] += 1.5
    options = "--window=300", "--step=5", "--incident-span=150"
    (incident,) = opened(cli, *write_tables(tmp_path, tables), *options)
    assert (incident["cause"], incident["columns"][0]["name"]) == ("fleet", "a")


@pytest.mark.parametrize("seed", range(3))
def test_windows_that_are_filling_page_for_a_jump_and_not_for_noise(seed):
    fleet, rows = OnCall(WATCH, nodes=0, timeout_s=20), calm(1, 90, seed)[0]
    fleet.reconfigure(replace(fleet.fleet, settings=fleet.fleet.settings.replace(warmup_s=300)))
    fleet.start_node("slow")
    rows[-2:, 0] += 15
    for number, row in enumerate(rows):
        assert number > 88 or not fleet.told()
        fleet.push("slow", row[None])
        fleet.wait(15)
    assert [incident.cause for incident in fleet.firing()] == ["fleet"]


def test_a_short_window_by_time_pages_for_a_jump_and_not_for_noise():
    fleet, rows = OnCall(WATCH.replace(span_s=50.0), nodes=1, timeout_s=20), calm(1, 180)[0]
    rows[-2:, 0] += 25
    for number, row in enumerate(rows):
        assert number > 178 or not fleet.told()
        fleet.push("n0", row[None])
        fleet.wait(1)
    assert [incident.cause for incident in fleet.firing()] == ["fleet"]


def test_a_fault_that_doubles_is_sent_at_once():
    fleet = OnCall()
    fleet.find("n0", severity=1.5)
    fleet.find("n0", edition=1, severity=2.5)
    sent = len(fleet.told())
    fleet.find("n0", edition=2, severity=3.5)
    assert len(fleet.told()) == sent
    fleet.find("n0", edition=3, severity=6)
    assert fleet.told()[-1].severity == 6
