import numpy as np
import pytest

from eigenwatch.plane.epochs import compare
from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.watch import CovarianceWatch


@pytest.fixture
def stream(plane):
    """Three bins of 240: the second repeats the first, and the third is turned by 30°."""
    rows = [galaxies(np.random.default_rng(0), 240, turn) for turn in (0, 0, 30)]
    table = dict(zip(("log_r", "log_sigma", "log_i"), np.vstack(rows).T, strict=True))
    table["key"] = np.arange(720)
    fixed = {"ra": None, "dec": None, "redshift": None, "bin_by": "key", "bins": 3}
    return lambda *flags, **options: plane(table, "--stream", *flags, **fixed, **options)


def assert_follows_the_bins(outcome):
    (event,), (central,) = outcome.events("stream"), outcome.events("plane")
    first, _, turned = event["bins"]
    assert (first["alerts"], first["divergence"]) == (0, pytest.approx(0, abs=1e-9))
    assert turned["alerts"] > 0
    assert event["rows"] == 2 * 720
    for found, expected in zip(event["bins"], central["bins"], strict=True):
        assert found["central_variance"] == pytest.approx(expected["variance"])
        assert found["divergence"] <= 0.1
        assert found["normal_error_degrees"] < 3


def test_real_processes_follow_the_bins(stream):
    outcome = stream("--json", nodes=2)
    assert_follows_the_bins(outcome)
    assert not outcome.events("stream")[0]["simulated"]


@pytest.mark.parametrize("strategy", ["escrow", "peer"])
def test_simulated_nodes_follow_the_bins(stream, strategy):
    assert_follows_the_bins(stream("--json", "--simulate", nodes=6, strategy=strategy))


def test_the_leading_check_sleeps_through_a_turn_about_the_long_axis(stream):
    (event,) = stream("--json", "--simulate", check="leading", tolerance=1).events("stream")
    turned = event["bins"][2]
    assert (turned["alerts"], turned["normal_error_degrees"]) == (0, pytest.approx(30, abs=1))


def test_people_get_the_comparison(stream):
    assert "through 4 simulated nodes (escrow, covariance check" in stream("--simulate").out
    assert "and 1 collection." in stream("--simulate", check="leading", tolerance=1).out


def test_a_stale_model_is_measured_against_the_later_bin():
    rows = np.vstack((np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])))
    shares = np.array([[rows], [rows[:, [1, 0, 2]]]])
    shape = np.zeros(3), np.cov(rows.T, bias=True), np.zeros(3), np.ones(3), np.eye(3)
    model = ModelBuilt("seed", 6, list(COLUMNS), *shape, 0.25, None, step=10)
    same, swapped = compare(shares, [model], CovarianceWatch(COLUMNS, 6), standardize=False)
    assert (same.eigenvector_error, swapped.eigenvector_error) == pytest.approx((0, 2**0.5))
    assert swapped.divergence == pytest.approx(9 / 4 - 1, rel=0.002)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nodes": 100}, "feeds at most 60 nodes"),
        ({"nodes": 0}, "--nodes must be"),
        ({"tolerance": 2}, "tolerance"),
        ({"strategy": "gossip"}, "'gossip'"),
    ],
)
def test_a_cluster_that_cannot_run_is_refused_before_any_output(stream, options, cause):
    assert cause in stream(**options).refusal()
