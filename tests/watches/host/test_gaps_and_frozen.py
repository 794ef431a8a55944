"""Gaps, and a frozen source."""

import numpy as np
import pytest
from support.hosts import Checked, found_in, noise


def test_a_jump_in_a_columns_gaps_is_told_with_its_shares():
    rows = noise(2_000)
    rows[1_000:1_100:2, 2] = np.nan
    (finding,) = found_in(rows)
    (column,) = finding.columns
    assert (finding.kind, column.name, finding.began.row) == ("gaps", "c", 1_001)
    assert (column.expected, column.seen) == pytest.approx((0, 0.5), abs=0.1)
    assert finding.ended.row == 1_099 and not finding.settled


def test_gaps_at_a_steady_rate_are_no_news_and_a_new_rate_becomes_normal():
    rows, chances = noise(4_000), np.random.default_rng(1).random((2, 4_000))
    rows[chances[0] < 0.3, 0] = np.nan
    rows[2_000:][chances[1, 2_000:] < 0.5, 1] = np.nan
    assert [(f.kind, f.columns[0].name, f.settled) for f in found_in(rows)] == [("gaps", "b", True)]


@pytest.mark.parametrize("first", [0, 700])
def test_a_column_that_is_lost_is_a_finding_until_it_is_back(first):
    host, rows = Checked(), noise(6_000)
    rows[:first, 1] = rows[1_000:5_500, 1] = np.nan
    (finding,) = host.push(rows[:5_500])
    assert (finding.kind, finding.ended, finding.columns[0].severity) == ("gaps", None, 1)
    assert not host.push(rows[5_500:])
    assert [(f.ended.row, f.settled) for f in host.findings] == [(5_500, False)]


def test_a_column_that_comes_late_is_no_news_and_is_soon_judged():
    rows = noise(9_300) + 100
    rows[:9_000, 0] = np.nan
    rows[9_250:, 0] += 20
    assert [(f.began.row, f.columns[0].name) for f in found_in(rows)] == [(9_251, "a")]


def test_columns_that_are_lacking_or_full_of_gaps_stop_no_other_from_being_judged():
    rows = noise(900)
    rows[:, 0] = rows[::2, 1] = np.nan
    rows[500:510, 2] += 12
    rows[700:710, 1] += 12
    assert [(f.kind, f.columns[0].name) for f in found_in(rows)] == [("moved", "c"), ("moved", "b")]


def test_a_column_that_goes_missing_while_it_is_high_has_not_recovered():
    rows = noise(2_000)
    rows[500:, 0] = [20] * 10 + [np.nan] * 1_490
    assert {f.kind: f.ended for f in found_in(rows)} == {"moved": None, "gaps": None}


@pytest.mark.parametrize("lacking", [0, 1])
@pytest.mark.parametrize("batch", [1, 7, 100, 1_000])
def test_a_repeated_row_is_told_however_the_rows_are_cut(batch, lacking):
    rows = noise(400)
    rows[150:170], rows[250:350] = 0, 0.1
    rows[:, :lacking] = np.nan
    (finding,) = [f for f in Checked().push(rows, batch) if f.kind == "frozen"]
    assert (finding.began.row, finding.found.row, finding.ended.row) == (251, 290, 351)


def test_a_source_that_repeats_by_nature_is_not_frozen():
    slow = noise(200).repeat(np.random.default_rng(0).integers(20, 60, 200), axis=0)
    assert not [
        f for rows in (slow, np.ones((999, 3))) for f in found_in(rows) if f.kind == "frozen"
    ]


@pytest.mark.parametrize("kind", ["gaps", "frozen"])
def test_a_dismissed_outage_excuses_one_as_long_and_not_a_longer(kind):
    host, seeds = Checked(), iter(range(4))

    def outage(length):
        rows = noise(800, seed=next(seeds))
        rows[400 : 400 + length] = np.nan if kind == "gaps" else 0
        return [finding for finding in host.push(rows) if finding.kind == kind]

    (first,) = outage(50)
    host.check.dismiss(first.episode)
    assert not outage(55) and outage(200)
