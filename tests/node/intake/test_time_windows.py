"""Windows by time: the mathematics, checkpoints, replays and a live node. Rows are generated."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fleets import Rig
from support.on_call import OnCall
from support.truth import gap, rows_of

import eigenwatch
from eigenwatch.models.moments import Moments
from eigenwatch.models.transforms import Transform
from eigenwatch.models.windows import RowTimes
from eigenwatch.node.checkpoint.checkpointer import last_checkpoint
from eigenwatch.node.checkpoint.database import CheckpointWriter
from eigenwatch.node.checkpoint.format import Checkpoint, Now
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.covariance.window import MomentsWindow

START_S = datetime(2024, 1, 13, tzinfo=UTC).timestamp()
_BURSTS = st.tuples(
    st.sampled_from([0, 1, 40, 300, 700]),
    st.sampled_from([0, 1, 3, 11]),
    st.booleans(),
    st.booleans(),
)


@settings(max_examples=60)
@given(st.lists(_BURSTS, min_size=15, max_size=30), st.sampled_from([5, 1_000, 2_500]))
def test_a_window_holds_exactly_its_recent_rows(bursts, capacity):
    random, now_s = np.random.default_rng(0), 0.0
    times = RowTimes(window := MomentsWindow(capacity, 2), capacity, span_s=10)
    rows, times_s = np.empty((0, 2)), np.empty(0)
    for count, pause_s, spike, asked in bursts:
        now_s += pause_s
        new = 1e9 + random.normal(size=(count, 2))
        new[:spike, 0] = 1e12
        times.push(new)
        times.age(now_s)
        rows, times_s = np.vstack((rows, new)), np.append(times_s, np.full(count, now_s))
        if not asked:
            continue  # some work is put off until the statistic is wanted
        recent = rows[times_s > now_s - 10][-capacity:]
        np.testing.assert_equal(rows_of(window), recent)
        held, truth = Moments.unpack(window.value(), 2), Moments.of(recent)
        assert held.count == truth.count == len(window)
        np.testing.assert_allclose(held.scatter.diagonal(), truth.scatter.diagonal(), 1e-6)
        assert (abs(held.mean - truth.mean) <= 1e-5 * np.sqrt(truth.covariance.diagonal())).all()


def test_a_window_is_crowded_only_until_its_flood_has_aged_out():
    times = RowTimes(MomentsWindow(100, 1), 100, span_s=10)
    for now_s, count, crowded in ((0, 100, False), (5, 1, True), (9, 0, True), (10, 0, False)):
        times.push(np.ones((count, 1)))
        times.age(now_s)
        assert times.crowded == crowded


def test_rows_keep_ageing_in_a_checkpoint(tmp_path):
    clip = Transform("a", high=2.5)
    watch = CovarianceWatch(("a",), 100, span_s=60, transforms=(clip,))
    before = Intake(watch)
    for second, value in ((1_000, 1.0), (1_030, 2.0), (1_050, 3.0)):
        before.push(np.array([[value]]))
        before.age(second)
    writer = CheckpointWriter(tmp_path / "checkpoint.sqlite")
    for job in writer.jobs(lambda: Checkpoint.of("n", [before], None, Now(1_050, 5_000))):
        job()

    kept, after = last_checkpoint(tmp_path), Intake(watch)
    assert kept.restore([after], Now(machine_s=3, calendar_s=5_020))  # rebooted, 20 s later
    after.age(3)
    assert (rows_of(after.memory.window).tolist(), after.clipped) == ([[2.0], [2.5]], 1)
    for change in ({"span_s": 61}, {"span_s": None}, {"transforms": ()}):
        assert not kept.restore([Intake(watch.replace(**change))])


def test_a_flood_is_capped_and_reported():
    rig = Rig(CovarianceWatch(("a",), 50, span_s=60), nodes=1)
    rig.push("n0", np.arange(80.0)[:, None])
    rig.settle()
    assert rig.of_kind("model")[0]["mean"] == [54.5]
    assert "more than 50 rows came within 60s" in rig.of_kind("warning")[0]["text"]
    (page,) = rig.of_kind("incident")
    assert page["text"] == "n0 has had more than 50 rows within 60s, and keeps only the latest"
    rig.network.run_until(61)
    rig.push("n0", np.zeros((2, 1)))
    rig.settle()
    assert rig.of_kind("incident")[-1]["change"] == "closed"


def hosts(folder):
    """Two hosts at unlike rates. `early` falls idle, and a year passes before the last rows."""
    random = np.random.default_rng(3)
    seconds = {
        "early": np.arange(0, 900, 7),
        "steady": np.concatenate((np.arange(30, 2_400, 20), np.arange(40) * 20 + 31e6)),
    }
    tables = {name: random.normal(size=(len(at), 2)) for name, at in seconds.items()}
    tables["steady"][seconds["steady"] > 1_800, 0] += 8
    lines = [
        (at, f"{datetime.fromtimestamp(START_S + at, UTC):%Y-%m-%d %H:%M:%S},{name},{a},{b}\n")
        for name in tables
        for at, (a, b) in zip(seconds[name], tables[name].tolist(), strict=True)
    ]
    (folder / "hosts.csv").write_text("t,host,a,b\n" + "".join(line for _, line in sorted(lines)))
    options = folder / "hosts.csv", "--by", "host", "--columns", "a,b", "--time", "t", "--json"
    return options, np.concatenate([*seconds.values()]), np.concatenate([*tables.values()])


def second_of(event):
    return datetime.fromisoformat(event["time"]).timestamp() - START_S


@pytest.mark.parametrize("strategy", ["lean", "escrow"])
def test_a_replay_by_time_keeps_the_promise_and_ages_out_an_idle_host(cli, tmp_path, strategy):
    options, seconds, rows = hosts(tmp_path)
    outcome = cli("simulate", *options, "--window", "10m", "--strategy", strategy)
    models = {second_of(model): model for model in outcome.events("model")}
    assert 600 <= min(models) <= 603
    for now_s, model in models.items():
        held = rows[(seconds > now_s - 600) & (seconds <= now_s)]
        assert model["rows"] == len(held) or model["error"]
        assert gap(model, held) < 1e-6 + model["error"]
    # From here on the rows are 10 s or more from each other's entries and exits: a step each.
    for now_s in range(1_510, 2_400, 20):
        model = models[max(at for at in models if at <= now_s)]
        assert gap(model, rows[(seconds > now_s - 600) & (seconds <= now_s)]) <= 0.25
    idle = next(w for w in outcome.events("warning") if "aged out" in w["text"])
    assert idle["node"] == "early" and 896 + 600 <= second_of(idle) <= 896 + 603
    assert second_of(next(a for a in outcome.events("alert") if a["divergence"] > 1)) == 1_810
    stalls = [e for e in outcome.events("incident") if e["cause"] == "stalled"]
    assert [(e["change"], e["text"]) for e in stalls] == [
        (change, "steady has had no rows for 3m") for change in ("opened", "closed")
    ]  # the other's file has ended
    assert max(models) > 31e6  # ten million steps, nearly all passed over


@pytest.mark.parametrize("window", [("10m",), (40, "--step", 5)], ids=["time", "rows"])
async def test_processes_and_the_simulator_date_events_alike(cli, daemons, tmp_path, window):
    options = *hosts(tmp_path)[0], "--window", *window
    real, simulated = await daemons.run("run", *options), cli("simulate", *options)
    ours, theirs = (
        {e["step"]: (e["time"], e["rows"]) for e in o.events("model")} for o in (real, simulated)
    )
    # The order in which reports arrive can move a rebuild to another step.
    shared = ours.keys() & theirs.keys()
    assert min(ours) == min(theirs) and len(shared) >= 4
    assert [ours[step] for step in shared] == [theirs[step] for step in shared]
    assert real.events("summary")[0]["steps"] == simulated.events("summary")[0]["steps"]


def replay_times(cli, folder, cells, *options, window="1d"):
    lines = (f'"{cell}",{number % 3}\n' for number, cell in enumerate(cells))
    (folder / "in.csv").write_text("When,a\n" + "".join(lines))
    watch = "--columns", "a", "--window", window, "--time", "when"
    return cli("simulate", folder / "in.csv", *watch, "--json", *options)


@pytest.mark.parametrize(
    ("first", "last", "options"),
    [
        ("2024-01-12T14:30:00Z", "2024-01-13T15:30:00+01:00", []),
        ("2024/01/12 14:30", "2024/01/13 14:30", []),
        ("12.01.2024 14:30", "13.01.2024 14:30", []),
        ("12/01/2024 14:30:00", "13/01/2024 14:30:00", []),
        ("1/12/2024 2:30 PM", "1/13/2024 2:30 PM", []),
        ("1/12/24 14:30", "1/13/24 14:30", []),
        ("12-Jan-24 14:30", "13-Jan-24 14:30", []),
        ("2024-01-12 14:30:00.5 UTC", "2024-01-13 14:30:00 UTC", []),
        ("2024-01-12 14:30 UTC", "2024-01-13 14:30 UTC", ["--time-format", "%Y-%m-%d %H:%M %Z"]),
        ("Jan 12, 2024 14:30", "Jan 13, 2024 14:30", []),
        ("NA", "1705156200", []),
        ("1705069800000", "1705156200000", ["--time-format", "ms"]),
        ("45303.5", "45304.60416666667", ["--time-format", "spreadsheet"]),
        ("24 012 1430", "24 013 1430", ["--time-format", "%y %j %H%M"]),
    ],
)
def test_times_as_people_save_them(cli, tmp_path, first, last, options):
    outcome = replay_times(cli, tmp_path, [first, last], *options, window=2)
    assert outcome.events("model")[0]["time"] == "2024-01-13T14:30:00.000+00:00"


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["01/02/2024", "02/02/2024"], [], "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"),
        (["45304.6"], [], "--time-format 'spreadsheet'"),
        (["20240131"], [], "--time-format '%Y%m%d'"),
        (["1705069800000"], [], "--time-format ms"),
        (["2024-01-01", "soon"], [], "row 2: in column 'when', 'soon' is not a time"),
        (["2024-01-05", "2024-01-01"], [], "oldest first"),
        ([f"2024-01-{day}" for day in range(28, 10, -1)], ["--window", "5"], "newest first"),
        (["13/01/24"], [], "--time-format '%d/%m/%y' or --time-format '%y/%m/%d'"),
        (["", ""], [], "is empty"),
        (["2024-01-01"], ["--step", "5"], "--step counts rows"),
        (["2024-01-01"], ["--time", ""], "say which column dates the rows"),
        (["2024-01-01"], ["--window", "10 minutes"], "like 90s, 10m"),
    ],
)
def test_unusable_times_are_refused(cli, tmp_path, cells, options, cause):
    assert cause in replay_times(cli, tmp_path, cells, *options).refusal()


async def test_a_live_node_ages_out_and_returns(fleet):
    await fleet.start("a", "0.5s")
    with eigenwatch.Node(fleet.address, "n") as node:
        node.push(np.arange(10.0)[:, None])
        idle = await fleet.coordinator.event("warning", node="n")
        assert "aged out" in idle["text"]
        node.push([[100.0], [102.0]])
        assert (await fleet.model(lambda model: model["rows"] == 2))["mean"] == [101]
        assert "back in the model" in (await fleet.coordinator.event("notice", node="n"))["text"]


def test_a_starved_hosts_draining_window_pages_for_nothing_but_its_fault():
    fleet = OnCall(CovarianceWatch(("a",), 10_000, span_s=100), nodes=2, timeout_s=20)

    def run(seconds, names):
        for _ in range(seconds):
            for name in names:
                fleet.push(name, fleet.random.normal(50 * (name == "n1"), 1, (5, 1)))
            fleet.wait(1)

    run(250, ["n0", "n1"])
    fleet.nodes["n1"].supply.fault = "cannot scrape its exporter: HTTP 503"
    run(150, ["n0"])
    assert fleet.of_kind("model")[-1]["mean"] == pytest.approx([0], abs=0.3)
    fleet.nodes["n1"].supply.fault = ""
    run(250, ["n0", "n1"])
    assert fleet.of_kind("model")[-1]["mean"] == pytest.approx([25], abs=3)
    assert [event["cause"] for event in fleet.opened()] == ["stalled"] and not fleet.firing()
