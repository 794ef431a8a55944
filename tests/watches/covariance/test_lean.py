"""Lean: no collections, stated errors, hard numbers and faults. Rows are generated."""

from dataclasses import replace

import numpy as np
import pytest
from support.fleets import Rig, write_tables
from support.truth import check_replay, gap

from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean, links
from eigenwatch.watches.covariance.lean.links import CopyCorrection
from eigenwatch.watches.covariance.lean.slack import Whitening, extremes
from eigenwatch.watches.covariance.watch import CovarianceWatch

TREES = pytest.mark.parametrize("fanout", [16, 2, 1])
WINDOW = 60


def fleet(nodes=5, fanout=16, window=WINDOW, timeout_s=1e9, **settings):
    watch = CovarianceWatch(("a", "b", "c"), window, strategy=Lean().in_steps(), **settings)
    return Rig(watch, nodes, fanout, timeout_s=timeout_s)


def replay(rig, tables, step=6):
    """Hold each new model to its error, and the fleet to the promise, after every step."""
    models = 0
    for upto in range(rig.watch.window, tables.shape[1] + 1, step):
        rig.feed_all(lambda i: tables[i, (upto - step) * bool(models) : upto])  # noqa: B023
        *earlier, model = rig.of_kind("model")
        assert rig.gap() <= (model["error"] + 1e-4 if len(earlier) >= models else 0.25)
        assert model["error"] < 0.25 and model["rows"] == rig.watch.window * len(tables)
        models = len(earlier) + 1
    assert not rig.summary()["dropped_messages"]


def normal(rows, nodes=5, seed=0):
    return np.random.default_rng(seed).normal(size=(nodes, rows, 3))


@TREES
def test_a_spike_of_1e12_among_values_near_1e9_leaves_no_trace(fanout):
    rig, tables = fleet(fanout=fanout), 1e9 + normal(240)
    tables[4, 70] += 1e12 * np.array([1, -0.3, 0.5])
    tables[0, 100, 1] = 1e12
    replay(rig, tables)
    assert np.abs(np.array(rig.of_kind("model")[-1]["covariance"])).max() < 2


@TREES
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_column_goes_flat_and_comes_alive_in_any_units(fanout, unit):
    rig, tables = fleet(fanout=fanout, resolution=1e-6 * unit), unit * normal(300)
    tables[:, 70:200, 1] = 0.7 * unit
    replay(rig, tables, step=12)
    variances = [model["covariance"][1][1] / unit**2 for model in rig.of_kind("model")]
    assert 0 in variances and variances[-1] > 0.5


def test_columns_that_are_copies_of_each_other_give_models_that_are_covariances():
    rig, tables = fleet(), np.random.default_rng(0).standard_t(2, size=(5, 300, 3))
    tables[:, :, 2] = tables[:, :, 0] - tables[:, :, 1]
    replay(rig, tables)
    for model in rig.of_kind("model"):
        values = np.linalg.eigvalsh(model["covariance"])
        assert values[0] > -1e-12 * values[-1]
    assert rig.monitor.collections == 1 < rig.monitor.rebuilds


@pytest.mark.parametrize("span_s", [None, 100])
@pytest.mark.parametrize("floor", [1e-9, 1e-3, 1])
@pytest.mark.parametrize("tolerance", [0.01, 0.25, 0.6, 0.99])
def test_a_tree_over_copied_columns_falls_quiet_at_any_setting(tolerance, floor, span_s):
    rig = fleet(4, fanout=1, tolerance=tolerance, floor=floor, span_s=span_s)
    for scale in (1, 3):
        for name, rows in zip(rig.names, normal(WINDOW // 3), strict=False):
            rig.push(name, scale * rows[:, [0, 0, 1]])
            rig.nodes[name].end_input()
        before = rig.monitor.collections
        rig.network.run_until(rig.network.now_s + 1)
    assert rig.of_kind("alert") and rig.monitor.collections == before
    assert rig.coordinator.timers_s == np.inf


@pytest.mark.parametrize(("nodes", "fanout"), [(4, 16), (6, 2), (14, 2)])
def test_the_root_allows_for_the_slack_of_every_link(monkeypatch, nodes, fanout):
    """The leaves hold nearly all the variance, and only the floor resolves a - b: worst cases."""
    guards, begin = [], links.Links.begin
    monkeypatch.setattr(links.Links, "begin", lambda g, epoch: guards.append(g) or begin(g, epoch))
    rig, tables = fleet(nodes, fanout, tolerance=0.1), normal(WINDOW, nodes)[:, :, [0, 0, 1]]
    rig.feed_all(lambda i: tables[i])
    relays = {getattr(guard, "_name", None) for guard in guards if guard._branches}
    rig.feed_all(lambda i: tables[i] * (0.01 if rig.names[i] in relays else 1))
    root, *below = sorted(guards, key=lambda guard: hasattr(guard, "_name"))
    assert len(below) == nodes
    allowed = Whitening(root._unknown(root._pooled())[0])
    taken = sum(allowed.of(guard._drawn().slack.about(allowed.unit.mean)) for guard in below)
    assert 0.85 < extremes(taken)[1] <= 1 + 1e-9


@TREES
def test_an_alert_names_the_column_and_the_nodes_without_a_collection(fanout):
    random, rig = np.random.default_rng(0), fleet(12, fanout, window=2_000)
    rig.feed_all(lambda _: random.normal(size=(2_000, 3)) * [1e3, 1, 1e-3])
    rig.feed_all(lambda i: random.normal(size=(2_000, 3)) * [1e3, 1, 3e-3 if i in (4, 9) else 1e-3])
    (alert,), (before, after) = rig.of_kind("alert"), rig.of_kind("model")
    assert (before["error"], rig.monitor.collections) == (0, 1)
    assert alert["divergence"] == pytest.approx(
        after["covariance"][2][2] / before["covariance"][2][2] - 1, rel=0.02
    )
    assert alert["columns"][0]["name"] == "c"
    assert {node["name"] for node in alert["nodes"][:2]} == {"n4", "n9"}
    assert 0.85 < sum(node["share"] for node in alert["nodes"][:2]) <= 1 + 1e-12


@TREES
def test_filling_windows_keep_the_promise_and_their_count_is_exact_once_full(fanout):
    random, rig = np.random.default_rng(0), fleet(fanout=fanout, window=200)
    sparse = np.where(np.arange(200)[:, None] % 4, np.nan, 1)
    rig.feed_all(lambda _: random.normal(size=(200, 3)) * sparse)
    assert rig.of_kind("model")[-1]["rows"] == 5 * 50
    for _ in range(50):
        rig.feed_all(lambda _: random.normal(size=(3, 3)) / 10)
        assert rig.gap() <= 0.25
    rig.feed("n0", 10 * random.normal(size=(20, 3)))
    rig.settle()
    assert rig.of_kind("model")[-1]["rows"] == 5 * 200


@pytest.mark.parametrize(("fanout", "tolerance"), [(16, 0.25), (2, 0.25), (16, 0.9), (1, 0.9)])
def test_windows_by_time_keep_the_promise_as_they_swell_drain_and_empty(fanout, tolerance):
    random = np.random.default_rng(0)
    rig = fleet(4, fanout, window=10_000, span_s=10, tolerance=tolerance)
    pushed = []
    for second, rate in enumerate([20] * 12 + [200] * 4 + [3] * 12 + [0] * 11 + [1] * 6):
        rig.network.run_until(second + 1)
        for name in rig.names:
            # Rows at the mean move the variance through the count alone.
            rows = random.normal(size=(random.poisson(rate), 3)) * (rate != 200)
            pushed.append(rows)
            rig.push(name, rows)
        rig.network.run_until(second + 1.5)
        rig.settle()
        recent = np.concatenate(pushed[-40:])
        if second > 10 and len(recent):
            assert gap(rig.of_kind("model")[-1], recent) <= tolerance, second
        assert second <= 10 or rig.monitor.empty == (not len(recent))


def test_rounded_blocks_measure_the_noise_that_exact_ones_do_for_far_fewer_bytes():
    def seed(strategy, tolerance):
        rig = Rig(CovarianceWatch(tuple("abcdefgh"), 500, tolerance, strategy=strategy), 5, 2)
        rig.feed_all(lambda i: np.random.default_rng(i).normal(size=(500, 8)))
        return rig.of_kind("model")[-1], rig.summary()["bytes"]

    (exact, exact_bytes), (rough, rough_bytes) = seed(Escrow(), 0.25), seed(Lean(), 0.25)
    assert rough["noise"] == pytest.approx(exact["noise"], rel=0.05)
    assert rough_bytes < exact_bytes / 2
    assert seed(Lean(), None)[0]["tolerance"] == seed(Escrow(), None)[0]["tolerance"]


def test_a_change_that_was_told_is_not_told_again_when_a_member_leaves():
    rig, tables = fleet(window=1_000), normal(2_000)
    rig.feed_all(lambda i: tables[i, :1_000])
    rig.feed_all(lambda i: tables[i, 1_000:] * [1, 3, 1])
    rig.stop_node("n4", cleanly=True)
    rig.settle()
    assert [model["cause"] for model in rig.of_kind("model")] == ["seed", "alert", "membership"]
    assert rig.of_kind("model")[-1]["error"] == 0 and rig.gap() < 1e-9


@pytest.mark.parametrize("cut_off", [True, False])
def test_a_change_is_told_once_whether_or_not_its_correction_was_lost(cut_off):
    rig, tables = fleet(3, window=1_000, timeout_s=1), normal(2_000)
    rig.feed_all(lambda i: tables[i, :1_000])
    calm = rig.network.impairments
    storm = replace(calm, cut_off=frozenset([rig.addresses["n2"]]))
    rig.network.impairments = storm if cut_off else calm
    rig.feed("n2", tables[2, 1_000:] * [1, 3, 1])
    for impairments in (rig.network.impairments, storm, calm):
        rig.network.impairments = impairments
        rig.network.run_until(rig.network.now_s + 5)
    (alert,) = rig.of_kind("alert")
    assert alert["nodes"][0]["name"] == "n2" and rig.gap() < 1e-9


@pytest.mark.parametrize("fanout", [16, 1])
@pytest.mark.parametrize(("version", "correction"), [(0, b"\0"), (0, bytes(999)), (99, b"")])
def test_a_correction_that_cannot_be_applied_brings_a_collection(fanout, version, correction):
    rig = fleet(3, fanout)
    rig.feed_all(lambda i: normal(WINDOW)[i])
    rig.nodes["n2"].board.tell(PARENT, CopyCorrection(0, rig.monitor.epoch, version, correction))
    rig.network.turn(rig.addresses["n2"])
    rig.settle()
    assert rig.monitor.collections == 2
    rig.feed_all(lambda i: 2 * normal(WINDOW)[i])
    assert rig.gap() <= 0.25 and rig.monitor.collections == 2


def test_a_correction_may_cross_a_new_reference_on_the_wire(monkeypatch):
    crossed, receive = [], links.Links.receive

    def note(guard, sender, message):
        crossed.append(message.version < guard._version)
        receive(guard, sender, message)

    monkeypatch.setattr(links.Links, "receive", note)
    random, rig = np.random.default_rng(0), Rig(fleet().watch.replace(strategy=Lean()), 5)
    for scale in 0.9 ** np.arange(30):
        for name in rig.names:
            rig.feed(name, scale * random.normal(size=(WINDOW, 3)))
            rig.network.run_until(rig.network.now_s + 0.001)
    rig.settle()
    assert any(crossed) and rig.gap() <= 0.25


def test_a_burst_is_an_incident_and_a_lasting_change_leaves_the_baseline(cli, tmp_path):
    tables = normal(1_500, nodes=3)
    tables[1, 600:620, 2] *= 30
    tables[:, 1_200:, 0] *= 3
    watch = "--columns", "a,b,c", "--window", 400, "--step", 10, "--strategy", "lean"
    files = write_tables(tmp_path, tables)
    outcome = cli("simulate", *files, *watch, "--baseline", "current", "--json")
    check_replay(outcome, tables, 400, 10, 0.25)
    first = outcome.events("incident")[0]
    assert (first["nodes"][0]["name"], first["columns"][0]["name"]) == ("host1", "c")
    drifted = [event["columns"][0]["name"] for event in outcome.events("drifted")]
    assert drifted == ["c", "a"] and len(outcome.events("recovered")) == 1


def test_lean_refuses_the_leading_check(cli, tmp_path):
    files = write_tables(tmp_path, normal(100, nodes=1))
    watch = "--columns", "a,b,c", "--window", 50, "--strategy", "lean", "--check", "leading"
    outcome = cli("simulate", *files, *watch)
    assert outcome.code == 2 and "--strategy lean needs --check covariance" in outcome.err
