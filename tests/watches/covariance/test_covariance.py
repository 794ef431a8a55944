import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.truth import rows_of

from eigenwatch.models.moments import Eigenstate, Moments
from eigenwatch.watches.covariance.eigen_paper.leading import LeadingZone
from eigenwatch.watches.covariance.whitened import Floor, WhitenedZone
from eigenwatch.watches.covariance.window import MomentsStatistic, MomentsWindow

seeds = st.integers(0, 2**32)


def assert_exact(moments, rows):
    centred = rows - rows[0]
    spread = centred.std(axis=0)
    assert moments.count == len(rows)
    error = np.abs(moments.mean - rows[0] - centred.mean(axis=0))
    assert (error <= 1e-8 * spread + np.spacing(np.abs(rows[0]))).all()
    error = np.abs(moments.covariance - np.cov(centred.T, bias=True))
    assert (error <= 1e-6 * np.outer(spread, spread)).all()


@given(seeds, st.integers(2, 40), st.lists(st.integers(1, 60), min_size=1, max_size=20))
def test_a_window_holds_its_last_rows_however_they_are_cut(seed, capacity, cuts):
    rows = np.random.default_rng(seed).normal(size=(sum(cuts), 3)) * [1e-9, 1, 1e9] + [0, 1e9, 0]
    window = MomentsWindow(capacity, 3)
    for end, cut in zip(np.cumsum(cuts), cuts, strict=True):
        window.push(rows[end - cut : end])
        assert np.array_equal(rows_of(window), rows[:end][-capacity:])
        assert_exact(window.moments(), rows[:end][-capacity:])


@pytest.mark.parametrize("level", [0, 30, 1e4, 1e9])
@pytest.mark.parametrize("mishap", ["none", "spike", "flat", "calm", "leap"])
def test_large_batches_lose_nothing_near_zero_or_far_from_it(level, mishap):
    random = np.random.default_rng(0)
    rows, window = random.normal(size=(90_000, 12)) + level, MomentsWindow(20_000, 12)
    if mishap != "none":
        late = rows[30_000:, 0]
        late[:] = {
            "spike": np.append(1e12, late[1:]),
            "flat": level + 0.1,
            "calm": (late - level) * 1e-5 + level,
            "leap": late + 1e9,
        }[mishap]
    for end in range(3_000, 90_001, 3_000):
        window.push(rows[end - 3_000 : end])
        assert_exact(window.moments(), rows[:end][-20_000:])


@given(seeds, st.lists(st.tuples(st.sampled_from([1, 130, 300, 700]), st.integers(0, 6))))
def test_a_window_that_is_seldom_asked_loses_nothing_in_a_flood(seed, steps):
    random, window, held = np.random.default_rng(seed), MomentsWindow(1_000, 3), np.empty((0, 3))
    for count, then in steps:
        window.push(rows := random.normal(size=(count, 3)) * [0, 1, 1e9] + [0.1, 1e9, 0])
        held = np.vstack((held, rows))[-1_000:]
        if then == 0:
            assert_exact(window.moments(), held)
        elif then == 1:
            window.drop(gone := len(held) // 4)
            held = held[gone:]
    assert np.array_equal(rows_of(window), held)


@pytest.mark.parametrize("spike", [1e6, 1e12, -1e50])
def test_a_spike_that_has_left_the_window_leaves_no_trace(spike):
    rows = np.random.default_rng(0).normal(size=(400, 2))
    rows[150, 0] = spike
    window = MomentsWindow(100, 2)
    for end in range(1, 401):
        window.push(rows[end - 1 : end])
        assert_exact(window.moments(), rows[:end][-100:])


def test_a_column_that_goes_flat_is_exactly_flat_and_can_come_back():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    rows[100:200, 1] = 0.1
    window = MomentsWindow(50, 2)
    for end in range(1, 301):
        window.push(rows[end - 1 : end])
        assert (window.moments().covariance[1, 1] == 0) == (end == 1 or 150 <= end <= 200)
    assert_exact(window.moments(), rows[-50:])


@given(seeds, st.integers(0, 30))
def test_moments_pool_exactly_far_from_zero(seed, cut):
    rows = np.random.default_rng(seed).normal(size=(30, 3)) + 1e8
    rows[:, 2] = 1e8 + 0.1
    parts = [Moments.of(part) for part in np.split(rows, [cut // 2, cut])]
    merged = MomentsStatistic(3).merge([part.pack() for part in parts])
    for pooled in (parts[0] + parts[1] + parts[2], Moments.unpack(merged, 3)):
        assert pooled.mean - 1e8 == pytest.approx((rows - 1e8).mean(axis=0), abs=1e-7)
        assert pooled.covariance == pytest.approx(np.cov(rows.T - 1e8, bias=True), abs=1e-6)
        assert (pooled.count, pooled.scatter[2, 2]) == (30, 0)


def zones(rows):
    model = Moments.of(rows)
    axis = Eigenstate.of(model.covariance).vectors[0]
    return WhitenedZone(model, 0.25, Floor()), LeadingZone(model, axis, 0.25)


@given(seeds)
def test_parts_add_as_their_rows_pool(seed):
    rows = np.random.default_rng(seed).normal(size=(60, 3))
    for zone in zones(rows[:20]):
        first, second, both = (
            zone.embed(Moments.of(part).pack()) for part in (rows[20:35], rows[35:], rows[20:])
        )
        assert first + second == pytest.approx(both)
        assert zone.embed(Moments.of(rows[:20]).pack())[1:] == pytest.approx(0, abs=1e-9)


@given(seeds)
def test_the_shortcuts_in_contains_agree_with_the_spectral_norm(seed):
    random = np.random.default_rng(seed)
    zone, _ = zones(random.normal(size=(20, 3)))
    offset = random.normal(size=9) * (random.random(9) < 0.5) + 1e-9
    offset *= 0.25 / np.linalg.norm(zone.change(offset), 2)
    assert zone.contains(0.999 * offset)
    assert not zone.contains(1.001 * offset)


def test_divergence_has_no_units():
    random = np.random.default_rng(0)
    before, after = random.normal(size=(2, 200, 3))

    def divergence(scale, shift):
        zone, _ = zones(before * scale + shift)
        return zone.distance(zone.embed(Moments.of(after * scale + shift).pack())[1:] / 200)

    assert divergence([1e-12, 1, 1e15], [0, 1e9, 0]) == pytest.approx(divergence(1, 0), rel=1e-5)


def test_the_floor_is_a_thousandth_of_the_variance_or_the_resolution():
    model = Moments.of(np.array([[-2.0, 7.0], [2.0, 7.0]]))
    assert Floor(resolution=0.01).of(model) == pytest.approx([4e-3, 1e-4])


def test_a_part_fits_only_if_empty_or_of_positive_weight():
    zone, _ = zones(np.random.default_rng(0).normal(size=(20, 1)))
    parts = {(0, 0, 0): True, (0, 1e-9, 0): False, (-1, 0, 0): False, (1, 0, 0.2): True}
    assert {part: zone.fits(np.array(part, float)) for part in parts} == parts


def test_eigenvector_signs_follow_the_previous_model():
    previous = np.array([[0.0, -1.0], [1.0, 0.0]])
    state = Eigenstate.of(np.array([[1.0, 0.1], [0.1, 4.0]]), previous)
    assert state.values[0] > state.values[1]
    assert ((state.vectors * previous).sum(axis=1) > 0.99).all()
