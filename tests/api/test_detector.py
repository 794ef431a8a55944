"""`Detector`, on generated rows."""

import pickle
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eigenwatch import Detector, InputError


def stream(rows=900, freq="5min"):
    times = pd.date_range("2024-01-01", periods=rows, freq=freq)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), times, ["a", "b"])
    table.iloc[-100:-90, 1] += 15
    return table


TABLE = stream()
SCORES = Detector().update(TABLE)


def test_it_scores_once_it_has_learnt_and_the_fault_pages():
    assert np.isnan(SCORES[:200]).all() and SCORES[200:800].max() < 1 <= SCORES[801:810].min()
    assert np.nanmax(Detector(2).update(TABLE)[:700]) == pytest.approx(2 * SCORES[200:700].max())


@pytest.mark.parametrize(("rows", "freq"), [(900, "5min"), (6_000, "s")])
def test_neither_batches_nor_a_pickle_change_a_score(rows, freq):
    table, random = stream(rows, freq), np.random.default_rng(1)
    table = table.mask(random.random(table.shape) < 0.02)
    pauses = np.arange(rows - 1_500, rows, 37) if freq == "s" else np.array([], int)
    table.index += pd.to_timedelta(np.isin(range(rows), pauses).cumsum() * 30, "s")
    cuts = np.unique([0, *random.integers(rows, size=20), *pauses, rows])
    detector, parts = Detector(), []
    for start, end in pairwise(cuts):
        parts.append(detector.update(table[start:end]))
        detector = pickle.loads(pickle.dumps(detector))
    np.testing.assert_allclose(np.concatenate(parts), Detector().update(table), atol=1e-9)


def test_every_kind_of_row_gives_the_same_scores():
    flat = TABLE.assign(host="web").reset_index(names="at")
    for rows in (flat, flat.astype({"at": str}), pl.from_pandas(flat), flat.to_dict("records")):
        np.testing.assert_allclose(Detector(time="at").update(rows), SCORES)
    np.testing.assert_allclose(Detector().update(TABLE.to_numpy()), SCORES)
    detector = Detector().fit(flat[:795], time="at")
    singly = [detector.update(row)[0] for row in flat[795:810].to_dict("records")]
    assert singly == pytest.approx(SCORES[795:810])
    assert type(Detector(time="at").explain(pl.from_pandas(flat))) is pl.DataFrame
    np.testing.assert_allclose(
        Detector().update(TABLE.tz_localize("UTC").tz_convert("Asia/Tokyo")), SCORES
    )
    assert Detector().update(flat.b)[801] > 1
    assert Detector().explain(TABLE.b).iloc[801] > 1


def test_numbers_that_are_kept_as_objects_are_judged():
    decimals = TABLE.assign(b=TABLE.b.map(Decimal), host="web")
    for rows in (decimals, TABLE.astype(object), decimals.to_dict("records")):
        np.testing.assert_allclose(Detector().update(rows), SCORES)


def test_an_index_of_periods_or_of_durations_dates_the_rows():
    hourly = stream(freq="h")
    for rows in (hourly, hourly.b):
        for other in (rows.to_period(), rows.set_axis(rows.index - rows.index[0])):
            np.testing.assert_allclose(Detector().update(other), Detector().update(rows))


def test_predicting_explaining_and_the_band_learn_nothing():
    detector, later = Detector().fit(TABLE[:700]), TABLE[700:]
    assert (detector.predict(later) == np.where(SCORES[700:] >= 1, -1, 1)).all()
    explained, (low, high) = detector.explain(later), detector.band(later)
    assert explained.index.equals(later.index) and explained.iloc[101].idxmax() == "b"
    means = TABLE.rolling(2).mean()[700:]
    assert ((low < means) & (means < high))[:100].all(axis=None) and (means > high).b.iloc[101]
    assert (high - low)[:100].max(axis=None) < 12
    np.testing.assert_allclose(detector.update(later), SCORES[700:])


def test_it_serves_in_a_pipeline():
    pipeline = clone(
        make_pipeline(StandardScaler(), Detector()).set_params(detector__sensitivity=0.9)
    )
    found = pipeline.fit(TABLE[:700]).predict(TABLE[700:])
    assert is_outlier_detector(pipeline[-1]) and pipeline[-1].n_features_in_ == 2
    assert (found[:100] == 1).all() and (found[101:110] == -1).all()
    assert (Detector().fit_predict(TABLE) == np.where(SCORES >= 1, -1, 1)).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Detector().fit(TABLE[:60]).predict(TABLE), "too few rows to tell"),
        (lambda: Detector().fit(TABLE).update(TABLE[["a"]]), "no column named 'b'"),
        (lambda: Detector().fit(TABLE).update([1, 2]), "need times too"),
        (lambda: Detector().update(TABLE[::-1]), "newest first"),
        (lambda: Detector().update(np.zeros(900)), "reshape"),
        (lambda: Detector().update(TABLE.to_dict("list")), "a dict is one row"),
        (lambda: Detector().update(TABLE.astype(str)), "their types"),
        (lambda: Detector(time="at").update(TABLE), "no column named 'at'"),
        (lambda: Detector(time="t").update({"t": "01/02/2024", "a": 1}), "as datetimes"),
        (lambda: Detector(0).update(TABLE), "above 0"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
