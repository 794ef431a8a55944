"""Cutting, restarts and the limits of what is held."""

from itertools import count

import numpy as np
import pytest
from support.hosts import DAY, START_S, Checked, found_in, noise

from eigenwatch.models.transforms import Transform
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.watch import Host, Readiness, UnscoredRows
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.host.messages import Finding, Moment, Noted
from eigenwatch.watches.host.outbox import MOST_WAITING, Outbox


def eventful():
    rows = noise(2_600)
    rows[900:940, 0] += 8
    rows[1_500:1_600, 1] = np.nan
    rows[2_300:, 2] += 6
    return rows


def gist(findings):
    return [(f.kind, f.began, f.found, f.ended, round(f.severity, 3)) for f in findings]


@pytest.mark.parametrize("period_s", [1, 60])
def test_findings_do_not_depend_on_how_the_rows_are_cut(period_s):
    whole, cut = (Checked(period_s=period_s).push(eventful(), batch) for batch in (None, 13))
    assert len(whole) == 3 and set(gist(whole)) == set(gist(cut))


def test_a_column_that_first_appears_later_in_a_batch_changes_no_earlier_finding():
    rows = noise(900, 10)
    rows[:700, 9] = np.nan
    rows[690:694, :9] += 3.5
    whole, cut = (Checked(10).push(rows, batch) for batch in (None, 700))
    assert len(whole) == 1 and gist(whole) == gist(cut)


@pytest.mark.parametrize("at", [100, 920, 1_550, 2_290])
def test_a_restart_loses_no_trouble_and_repeats_none(at):
    host, rows = Checked(), eventful()
    host.push(rows[:at])
    host.restart()
    host.push(rows[at:])
    found = (host.findings, found_in(rows))
    assert len({frozenset((f.kind, f.began, bool(f.ended)) for f in each) for each in found}) == 1


@pytest.mark.parametrize("learned", [{}, {"rest": np.arange(9, dtype=np.uint8)}, None])
def test_what_other_detectors_learned_is_left_alone(learned):
    host, wider = Checked(), Checked(4)
    wider.push(noise(500, 4))
    assert not host.intake.recall(wider.intake.learned() if learned is None else learned)
    assert gist(host.push(eventful())) == gist(found_in(eventful()))


def test_four_weeks_of_forty_columns_take_under_four_megabytes():
    host = Checked(40, period_s=900)
    host.push(noise(3_000, 40))
    assert 2e6 < sum(array.nbytes for array in host.intake.learned().values()) < 4e6


def test_it_says_how_far_it_has_to_go_and_which_rows_went_unscored():
    host, rows = Checked(), noise(300)
    assert host.check.readiness() == Readiness(False, 200)
    host.push(rows[:50], batch=7)
    so_far = UnscoredRows(1, 50, START_S, START_S + 49 * 60)
    assert host.intake.status().readiness == Readiness(False, 150, 150 * 60, (so_far,))
    host.push(rows[50:])
    host.restart()
    unscored = UnscoredRows(1, 200, START_S, START_S + 199 * 60)
    assert host.check.readiness() == Readiness(True, unscored=(unscored,))


def test_a_host_with_no_values_does_not_claim_to_be_scoring():
    host = Checked()
    host.push(np.full((500, 3), np.nan))
    assert not host.check.scoring


@pytest.mark.parametrize("restarts", [False, True])
def test_learning_and_open_findings_carry_over_to_other_columns_by_name(restarts):
    host, rows = Checked(), noise(700) + np.array([0, 100, 200])
    rows[490:, 0] += 30
    rows[510:, 2] += 30
    (moved,) = host.push(rows[:500])
    before, after = host.intake, CovarianceWatch(("c", "new", "a"), DAY)
    if restarts:
        host.intake = Intake(after, Host("h", episodes=count(9)))
        assert host.intake.recall(before.learned(), under=before.watch)
    else:
        host.intake = before.serve(after, 0)
    host.push(rows[500:, ::-1] * [1, np.nan, 1])
    (finding,) = host.findings
    assert (finding.episode, finding.ended) == (moved.episode, None)
    expected = {column.name: column.expected for column in finding.columns}
    assert expected == pytest.approx({"a": 0, "c": 200}, abs=1)


def test_findings_end_with_the_last_of_their_columns_and_a_new_transform_is_learnt_afresh():
    host, rows = Checked(), noise(900) + 100
    rows[480:, 0] += 30
    rows[480:, 1] = np.nan
    assert {finding.kind for finding in host.push(rows[:500])} == {"moved", "gaps"}
    logged = CovarianceWatch(("c",), DAY, transforms=(Transform("c", log1p=True),))
    host.intake = host.intake.serve(logged, 0)
    assert all(finding.ended for finding in host.findings) and not host.check.scoring
    assert not host.push(rows[500:, 2:]) and host.check.scoring


def test_rows_without_a_time_take_the_hosts_clock_or_else_have_none():
    rows = eventful()[:1_000]
    for calendar, expected_s in ((lambda: 1234.0), 1234.0), (None, None):
        host = Checked(host=Host("h", calendar=calendar))
        host.intake.push(rows)
        assert [finding.began for finding in host.findings] == [Moment(901, expected_s)]


@pytest.mark.parametrize("batch", [50, 5_000])
def test_rows_are_given_only_by_a_host_that_shares_them(batch):
    rows = eventful()
    private, sharing = Checked(), Checked(host=Host("h", shares_rows=True))
    (first, *_), _ = private.push(rows), sharing.push(rows, batch)
    refused, given = (host.check.rows_around(first.episode) for host in (private, sharing))
    assert "--share-rows" in refused.refusal and not refused.values
    assert given.first_row == 802 and given.values == rows[801:1_201].tobytes()
    assert sharing.check.rows_around(99).refusal


def test_the_outbox_keeps_what_is_not_noted_and_forgets_the_mildest_first():
    outbox, now = Outbox(), Moment(1)
    for episode in range(MOST_WAITING + 2):
        ended = now if episode else None
        outbox.put(Finding("h", "w", episode, 5, "moved", 1.0 + episode, now, now, ended))
    for episode, edition in (0, 5), (3, 4), (4, 5):
        outbox.take_note(Noted("w", episode, edition))
    *findings, troubles = outbox.news("h", "w")
    assert [finding.episode for finding in findings[:3]] == [0, 3, 5] and troubles.episodes == (0,)


def unruly(random):
    """Rows and times with every kind of trouble, at rates that change."""
    width, count = random.integers(1, 6), 6_000
    rows = random.standard_t(random.choice([2, 30]), (count, width)) * (random.random(width) < 0.8)
    for _ in range(12):
        start, length = random.integers(count), random.choice([1, 10, 300, 3_000])
        change = random.choice([np.nan, 5, -50, 1e9, 1e55])
        rows[start : start + length, random.random(width) < 0.5] += change
    rows[random.random(rows.shape) < random.choice([0, 0.4], width)] = np.nan
    steps_s = random.choice([0, 0.01, 1, 60, 300, 86_400], 3).repeat(count // 3)
    steps_s[random.integers(count, size=2)] = random.choice([-1e7, 1e7, 3_600], 2)
    return rows, START_S + steps_s.cumsum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_unruly_rows_give_the_same_finite_findings_in_any_batches(seed):
    rows, times_s = unruly(np.random.default_rng(seed))
    whole, cut = (Checked(rows.shape[1]) for _ in range(2))
    whole.intake.push(rows, times_s)
    for start in range(0, len(rows), 37):
        cut.intake.push(rows[start : start + 37], times_s[start : start + 37])
    cut.restart()
    for ours, theirs in zip(
        *(sorted(gist(h.findings), key=repr) for h in (whole, cut)), strict=True
    ):
        assert ours[:-1] == theirs[:-1] and ours[-1] == pytest.approx(theirs[-1])
    columns = [column for finding in cut.findings for column in finding.columns]
    assert np.isfinite([(c.share, c.expected, c.seen, c.mean_severity) for c in columns]).all()
