"""log1p, rate and clip, and the suggestion of them. All rows are generated."""

import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fleets import write_tables
from support.truth import gap

from eigenwatch.models.transforms import Transform, Transformer


def simulate(cli, folder, tables, *options):
    files = write_tables(folder, tables)
    return cli("simulate", *files, "--columns", "a,b,c", "--step", 50, "--json", *options)


def normal_tables(nodes, rows):
    return list(np.random.default_rng(1).normal(size=(nodes, rows, 3)))


def test_a_rate_skips_resets_and_bridges_gaps():
    counter = np.array([[5], [7], [np.nan], [13], [1], [4], [4.0]])
    per_row, _ = Transformer([Transform("a", rate=True)], ["a"]).apply(counter)
    np.testing.assert_equal(per_row.ravel(), [np.nan, 2, np.nan, 3, np.nan, 3, 0])
    times_s = np.array([0, 4, 5, 6, 7, 7, 9.0])
    per_second, _ = Transformer([Transform("a", rate=True)], ["a"]).apply(counter, times_s)
    # Of rows that share a time, the first is taken to be at it.
    np.testing.assert_equal(per_second.ravel(), [np.nan, 0.5, np.nan, 3, np.nan, np.nan, 1.5])


@settings(max_examples=40)
@given(st.lists(st.floats(), min_size=1, max_size=20), st.lists(st.integers(0, 20), max_size=4))
def test_batches_make_no_difference_and_the_input_is_untouched(values, cuts):
    rows = np.column_stack((values, values))
    steps = [Transform("a", True, -5, 1e6, True), Transform("b", high=3)]
    whole, clipped = Transformer(steps, "ab").apply(rows)
    pieces = list(map(Transformer(steps, "ab").apply, np.split(rows, sorted(cuts))))
    np.testing.assert_equal(np.concatenate([piece for piece, _ in pieces]), whole)
    assert sum(count for _, count in pieces) == clipped
    np.testing.assert_equal(rows[:, 0], values)


def test_the_model_is_that_of_the_transformed_rows(cli, tmp_path):
    tables = normal_tables(2, 101)
    for table in tables:
        table[:, 0] = np.exp(table[:, 0]).cumsum()
    flags = "--rate", "a", "--log1p", "a,b", "--clip", "c=-1:", "--window", 200
    outcome = simulate(cli, tmp_path, tables, *flags)
    a, b, c = np.concatenate([np.column_stack((np.diff(t[:, 0]), t[1:, 1:])) for t in tables]).T
    rows = np.column_stack((np.log1p(a), np.sign(b) * np.log1p(abs(b)), np.maximum(c, -1)))
    assert gap(outcome.events("model")[0], rows) < 1e-9
    summary = outcome.events("summary")[0]
    assert summary["clipped_rows"] == sum((table[:, 2] < -1).sum() for table in tables) > 0
    assert summary["skipped_rows"] == 2


def test_one_wild_value_does_not_hide_a_later_shift(cli, tmp_path):
    tables = normal_tables(4, 1_900)
    tables[0][1_100, 0] = 1e6
    for table in tables:
        table[1_500:, 0] += 5

    def after_the_shift(outcome):
        return [alert for alert in outcome.events("alert") if alert["step"] * 50 > 1_500]

    assert not after_the_shift(simulate(cli, tmp_path, tables, "--window", 1_000))
    clipped = simulate(cli, tmp_path, tables, "--window", 1_000, "--clip", "a=-12:12")
    first = after_the_shift(clipped)[0]
    assert (first["step"], first["columns"][0]["name"]) == (31, "a")
    assert clipped.events("summary")[0]["clipped_rows"] == 1


def test_following_the_suggestions_calms_the_watch(cli, tmp_path):
    tables = normal_tables(3, 3_000)
    for table in tables:
        table[:, 0] = (table[:, 0] + 10).cumsum()
        table[:, 1] = 100 * np.exp(2 * table[:, 1])
    tables[1][77, 2] = -1e5
    raw = simulate(cli, tmp_path, tables, "--window", 1_000)
    texts = [notice["text"] for notice in raw.events("notice")]
    flags = [word for text in texts for word in shlex.split(text[text.index("--") :])]
    assert flags[:5] == ["--rate", "a", "--log1p", "b", "--clip"] and len(flags) == 6
    advised = simulate(cli, tmp_path, tables, "--window", 1_000, *flags)
    assert not advised.events("notice")
    assert len(advised.events("alert")) <= 1 < 10 < len(raw.events("alert"))


def test_ordinary_columns_get_no_suggestion(cli, tmp_path):
    random = np.random.default_rng(2)
    rain = np.zeros(600)
    rain[::40], rain[7] = 0.2, 30
    columns = random.normal(size=600).cumsum(), rain, np.full(600, 7)
    outcome = simulate(cli, tmp_path, [np.column_stack(columns)], "--window", 500)
    assert outcome.events("model") and not outcome.events("notice")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--log1p", "d"], "'d', which is not a watched column"),
        (["--clip", "a=3:1"], "LOW < HIGH"),
        (["--clip", "a=nan:1"], "finite"),
        (["--clip", "a"], "COLUMN=LOW:HIGH"),
        (["--clip", "a=:"], "COLUMN=LOW:HIGH"),
    ],
)
def test_a_bad_transform_is_refused(cli, tmp_path, flags, cause):
    assert cause in simulate(cli, tmp_path, normal_tables(1, 9), "--window", 5, *flags).refusal()
