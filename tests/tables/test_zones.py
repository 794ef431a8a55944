"""Local times, through the hours that clocks repeat and skip."""

from datetime import UTC, datetime
from itertools import product
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet
import pytest

from eigenwatch.system.errors import InputError

CLOCKS_GO_BACK = {
    "Europe/Berlin": "2024-10-27T01:00Z",
    "America/New_York": "2024-11-03T06:00Z",
    "Australia/Lord_Howe": "2024-04-06T15:00Z",
}
NOON_S = datetime(2024, 7, 1, 12, tzinfo=UTC).timestamp()


def around_the_change(zone, step_s):
    change_s = int(datetime.fromisoformat(CLOCKS_GO_BACK[zone]).timestamp())
    return list(range(change_s - 3 * 3_600, change_s + 2 * 3_600, step_s))


def local(times_s, zone):
    return [datetime.fromtimestamp(t, ZoneInfo(zone)).replace(tzinfo=None) for t in times_s]


@pytest.mark.parametrize(
    ("zone", "step_s"),
    [*product(CLOCKS_GO_BACK, [600, 1_800]), ("Europe/Berlin", 3_600), ("America/New_York", 3_600)],
)
def test_the_order_of_rows_tells_which_pass_is_meant(read, any_blocks, zone, step_s):
    one = around_the_change(zone, step_s)
    for times_s in (one, one * 2, sorted(one * 3)):  # one host, hosts in turn, hosts interleaved
        text = "t,a\n" + "".join(f"{time},1\n" for time in local(times_s, zone))
        assert read(text, "a", time="t", timezone=zone)["time"] == times_s
    assert not read.warnings


@pytest.mark.parametrize(("step_s", "warnings"), [(60, 1), (1_800, 1), (3 * 3_600, 0)])
def test_rows_sorted_by_local_time_draw_a_warning(read, any_blocks, step_s, warnings):
    first_s = around_the_change("Europe/Berlin", 3_600)[2] - 3 * 3_600
    times = sorted(local(range(first_s, first_s + 7 * 3_600, step_s), "Europe/Berlin"))
    read(
        "t,a\n" + "".join(f"{time},1\n" for time in times), "a", time="t", timezone="Europe/Berlin"
    )
    assert ["sorted by local time" in text for text in read.warnings] == [True] * warnings


def test_a_row_that_is_a_little_late_stays_in_its_pass(read, tmp_path):
    times_s = around_the_change("Europe/Berlin", 60)
    for at in (150, 179, 210):
        times_s[at], times_s[at + 1] = times_s[at + 1], times_s[at]
    table = pa.table({"t": local(times_s, "Europe/Berlin"), "a": times_s})
    pyarrow.parquet.write_table(table, tmp_path / "naive")
    assert read(tmp_path / "naive", "a", time="t", timezone="Europe/Berlin")["time"] == times_s


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-07-01 14:00", {}),
        ("01.07.2024 14:00", {}),
        ("2024-07-01 14:00", {"timezone": "+02:00"}),
        ("2024-07-01 12:00 UTC", {}),
        ("2024-07-01T12:00:00Z", {}),
        ("2024-07-01T13:00:00.000+01:00", {}),
        ("20240701T1300+0100", {}),
        (NOON_S, {}),
        (45474 + 14 / 24, {"time_format": "spreadsheet"}),
    ],
)
def test_a_zone_applies_only_to_times_that_carry_none(read, cell, options):
    options = {"time": "t", "timezone": "Europe/Berlin"} | options
    assert read(f"t,a\n{cell},1\n", "a", **options)["time"] == pytest.approx([NOON_S], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timezone": "Europe/Berlin"}, "row 1: .* clocks skipped it: check --timezone"),
        ({"timezone": "Berlin"}, "takes a zone such as"),
        ({"timezone": "../x"}, "takes a zone such as"),
        ({"timezone": "UTC", "time": None}, "the column that --time names"),
        ({"time_format": "%d %d"}, "--time-format"),
    ],
)
def test_a_wrong_zone_or_pattern_is_refused(read, options, cause):
    with pytest.raises(InputError, match=cause):
        read("t,a\n2024-03-31 02:30,1\n", "a", **{"time": "t"} | options)


@pytest.mark.parametrize(("suffix", "warnings"), [("", 1), ("Z", 0)])
def test_a_repeated_hour_without_a_zone_draws_a_warning(read, suffix, warnings):
    times = local(around_the_change("Europe/Berlin", 600), "Europe/Berlin")
    read("t,a\n" + "".join(f"{time}{suffix},1\n" for time in times), "a", time="t")
    assert ["pass --timezone" in text for text in read.warnings] == [True] * warnings
