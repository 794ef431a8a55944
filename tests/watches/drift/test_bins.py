"""Types, bins and words, from a reference. All rows are generated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.drift_cases import fitted, objects

from eigenwatch.protocol.wire.forms import RecordReader, encode_record
from eigenwatch.system.errors import InputError
from eigenwatch.watches.drift.bins import reference as sampling
from eigenwatch.watches.drift.maths.explanation import describe

RANDOM = np.random.default_rng(0)
SKEWED = RANDOM.lognormal(size=2_000)
POINTS = RANDOM.normal(size=(600, 8)) + 6 * np.eye(8)[RANDOM.integers(3, size=600)]


def bins_of(watch, cells):
    column = cells if isinstance(cells, np.ndarray) else objects(cells)
    return [
        watch.features[0].bins[at] for (at,) in watch.histograms.bins_of(watch.rows({"x": column}))
    ]


def told(reference, present):
    watch = fitted({"x": reference})
    (feature,) = watch.features
    counts = np.array(feature.counts), watch.histograms.count(watch.rows({"x": present}))
    return describe(feature, *(side / side.sum() for side in counts))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([0.5, 2.0, None], "number"),
        (["1.5", "2"] * 10 + ["timeout"], "number"),
        (["earn", "acq", 7.0], "category"),
        (["true", "FALSE", None], "boolean"),
        (['["earn", "acq"]', '["earn"]'], "category"),
        (list(POINTS[:100]), "vector"),
        ([str(point.tolist()) for point in POINTS[:100]], "vector"),
        ([str(point) for point in POINTS[:100]], "vector"),
    ],
)
def test_the_type_comes_from_the_reference(cells, kind):
    assert fitted({"x": np.resize(objects(cells), 200)}).features[0].type == kind


def test_a_number_has_quantiles_tails_and_bins_for_what_is_no_number():
    watch = fitted({"x": SKEWED})
    shares = np.array(watch.features[0].counts) / len(SKEWED)
    assert shares[3:-5] == pytest.approx([0.1] * 8, abs=0.02)
    low, high, *rest = bins_of(watch, [0.0, np.inf, "slow", None, np.nan, "NA", POINTS[0]])
    assert low.startswith("below 0.0") and high.startswith("above ")
    assert rest == ["not a number", "missing", "missing", "not a number", "not a number"]


def test_a_discrete_number_is_binned_by_its_values_in_any_precision():
    watch = fitted({"x": np.resize(np.float32([0.1, 0.3, 1]), 300).astype(float)})
    assert bins_of(watch, [0.1, 0.3, True, "1.0", 0.2]) == ["0.1", "0.3", "1", "1", "0.1 to 0.3"]


def test_a_frequent_number_has_a_bin_of_its_own_and_whole_numbers_read_as_such():
    watch = fitted({"x": np.concatenate((np.zeros(700), np.arange(1.0, 301)))})
    assert bins_of(watch, [0, 1, 99, 100, 300]) == [
        "0",
        *["1 to 99"] * 2,
        "100 to 199",
        "200 to 300",
    ]


@given(
    st.lists(st.floats() | st.integers(-3, 3).map(float), min_size=1, max_size=60),
    st.integers(100, 1_500),
)
@pytest.mark.slow
def test_any_numbers_get_bins_that_hold_them_and_can_travel(values, rows):
    column = np.resize([1.0, *values], rows)
    watch = fitted({"x": column}, types={"x": "number"})
    counts = watch.features[0].counts
    assert counts[0] == counts[-3] == counts[-2] == 0 and counts[-1] == np.isnan(column).sum()
    assert (
        RecordReader(named=False).read(type(watch), encode_record(watch)).features == watch.features
    )


def test_a_category_keeps_its_common_values_however_they_are_spelt():
    common = ["a", "other", "200", "<b>x</b>\n\x1b[2J", "é" * 500]
    watch = fitted({"x": objects([*common * 100, *(f"id{n}" for n in range(300))])})
    assert bins_of(watch, [" a", "other", 200, "200.0", "id7", "new", ""]) == [
        "a",
        '"other"',
        "200",
        "200",
        "other, part 8",
        "other, part 2",
        "missing",
    ]
    assert bins_of(watch, common[3:]) == ["<b>x</b>\\n\\x1b[2J", "é" * 63 + "…"]


def test_a_boolean_takes_every_spelling():
    watch = fitted({"x": objects(["true", "false"] * 50)})
    assert bins_of(watch, [True, np.False_, 1, 0.0, "TRUE", "yes"]) == [
        "true",
        "false",
        "true",
        "false",
        "true",
        "other",
    ]


def test_a_faulty_vector_is_counted_by_its_cause():
    watch, point = fitted({"x": objects(POINTS)}), POINTS[0]
    cells = [point[:7], np.append(point[1:], np.nan), point * 1e300, "text", None, point + 50]
    assert bins_of(watch, cells) == [
        "wrong length",
        "not finite",
        "not finite",
        "wrong length",
        "missing",
        "far",
    ]
    assert bins_of(watch, np.array([np.nan])) == ["missing"]
    assert (
        bins_of(watch, [point.astype(np.float16), str(point.tolist())])
        == bins_of(watch, [point]) * 2
    )


def test_a_rare_topic_gets_a_cell_and_its_rows_are_the_examples():
    points = np.random.default_rng(1).normal(size=(2_000, 16))
    points[:40] += 3
    watch = fitted({"x": objects(points)})
    cell = watch.features[0].bins.index(bins_of(watch, [np.full(16, 3.0)])[0])
    assert all(row <= 40 for row in watch.features[0].background.typical(cell))


def test_the_examples_of_a_drift_lie_on_the_side_that_the_rows_moved_to():
    points = np.random.default_rng(0).random((2_000, 2))
    watch = fitted({"x": objects(points)})
    examples, moved = watch.features[0].background, points[points[:, 0] > 0.5]
    before = np.array(watch.features[0].counts) / len(points)
    after = watch.histograms.count(watch.rows({"x": objects(moved)})) / len(moved)
    for cell in range(len(examples.ids)):
        usual, new = examples.typical(cell), examples.like_the_change(cell, before, after)
        assert points[np.array(new) - 1, 0].min() > points[np.array(usual) - 1, 0].mean()


@pytest.mark.parametrize("nuisance", ["norms", "axes"])
def test_topics_are_told_apart_however_an_embeddings_norm_or_widest_axes_vary(nuisance):
    random = np.random.default_rng(0)
    topics = random.integers(12, size=2_000)
    points = random.normal(size=(2_000, 64)) + 6 * np.eye(64)[topics]
    if nuisance == "norms":
        points *= random.lognormal(size=(2_000, 1))
    else:
        points[:, -3:] = 200 + 15 * points[:, -3:]
    cells = pd.Series(bins_of(fitted({"x": objects(points[:1_000])}), list(points[1_000:])))
    assert pd.crosstab(cells, topics[1_000:]).max(axis=1).sum() > 850


def test_an_embedding_that_is_binned_by_direction_still_shows_a_change_of_norm():
    random = np.random.default_rng(0)
    points = random.normal(size=(500, 64)) * random.uniform(1, 2, size=(500, 1))
    cells = [points[0] / 9, 0 * points[0], points[0] * 9, np.full(64, np.inf)]
    found = bins_of(fitted({"x": objects(points)}), cells)
    assert found == ["small norm", "small norm", "large norm", "not finite"]


@pytest.mark.parametrize("length", [8, 64])
def test_vectors_that_repeat_stay_in_their_cells(length):
    points = 1e3 + np.resize(POINTS, (3, length))
    watch = fitted({"x": objects(np.resize(points, (300, length)))})
    assert sorted(bins_of(watch, list(points))) == ["cell 0", "cell 1", "cell 2"]


@pytest.mark.parametrize(
    ("column", "kind", "cause"),
    [
        (SKEWED[:50], None, "a reference of 50 rows is too short"),
        (np.full(100, np.nan), None, "'x' is empty in every row"),
        (objects(f"user{n}" for n in range(40_000)), None, "'x' has too many distinct values"),
        (objects(np.ones(n % 5 + 2) for n in range(100)), None, "vectors of unlike lengths"),
        (objects(np.ones((100, 4_097))), None, "has 4,097 values"),
        (objects(np.full((100, 3), np.nan)), None, "has 0 finite vectors"),
        (objects(["a"] * 100), "number", "holds no number"),
        (SKEWED, "vector", "holds no list of numbers"),
        (SKEWED, "boolean", "neither true nor false"),
    ],
)
def test_a_reference_that_cannot_serve_is_refused_with_its_cause(column, kind, cause):
    with pytest.raises(InputError, match=cause):
        fitted({"x": column}, types={"x": kind or ""})


def test_a_long_reference_is_sampled_evenly_and_all_its_values_are_known(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 4_000)
    reference = sampling.Reference({"x": ""})
    for value in ["a"] * 15 + ["b"] * 5:
        reference.add({"x": objects([value] * 999 + [f"once {value}"])})
    (feature,), _ = reference.fit()
    assert 2_000 <= sum(feature.counts) <= 4_000 and len(feature.background.known) == 4
    assert feature.counts[1] / sum(feature.counts) == pytest.approx(0.25, abs=0.03)


def test_the_change_that_tells_most_is_put_into_words():
    labels = objects(["usual"] * 95 + ["commodity"] * 5)
    assert told(labels, labels[[0] * 86 + [99] * 14]) == "`commodity` 5% → 14%"
    assert told(SKEWED, np.where(np.arange(2_000) % 25 < 3, np.nan, SKEWED)) == "missing 0% → 12%"
    shops = objects([*"abcd" * 23, *"e" * 8])
    assert told(shops, shops[:92]) == "`e` 8% → 0%"
    even = np.arange(500.0)
    assert (
        told(even, np.concatenate((even, even[400:], even[400:], even[400:450])))
        == "400 or more 20% → 47%"
    )
    assert told(np.full(100, 3.0), np.resize([3.0, 4], 10)) == "above 3 0% → 50%"


@pytest.mark.parametrize("by", [None, "shop"])
def test_few_rows_and_many_fall_into_the_same_bins(by):
    table = {"x": np.resize(SKEWED, 6_000), "shop": objects(["a", "b", None] * 2_000)}
    watch = fitted(table, by=by)
    rows, bins = watch.rows(table), watch.histograms.bins_of
    for size in (100, 1_000):
        assert (
            np.vstack([bins(part) for part in np.split(rows, 6_000 // size)]) == bins(rows)
        ).all()
