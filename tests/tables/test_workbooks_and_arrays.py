"""Workbooks, NumPy files, a spreadsheet's errors and astronomers' days."""

import io
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas
import pytest

from eigenwatch.models.transforms import Transform, Transformer
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, column_names

NOON = datetime(2024, 3, 1, 12)
NOON_S = NOON.replace(tzinfo=UTC).timestamp()


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(read, decimal):
    rows = [["March"], [], ["at", "A", "b"], [NOON, 1.234, 2], [NOON, "#DIV/0!", 1e-7]]
    found = read(workbook(notes=[["x", 1]], data=rows), time="at", decimal=decimal)
    assert found == {"a": [1.234, None], "b": [2, 1e-7], "time": [NOON_S] * 2}


def test_with_no_names_to_go_by_the_longest_sheet_is_read(tmp_path):
    (path := tmp_path / "book").write_bytes(workbook(cover=[["x"], ["y"]], data=[["a"], [1], [2]]))
    assert column_names(str(path), TableFormat()) == ["a"]


def test_a_workbook_that_leaves_a_doubt_is_refused(read):
    rows = [["a", "b"], [1, 2]]
    with pytest.raises(InputError, match=r"keep one of 1 \(east\), 2 \(west\)"):
        read(workbook(east=rows, west=rows))
    with pytest.raises(InputError, match="that cannot be read"):
        read(workbook(east=rows)[:-300])


def test_an_array_is_read_by_position_or_by_name(read):
    plain = np.asfortranarray(np.arange(6, dtype=">i2").reshape(3, 2))
    assert read(npy(plain), "2") == {"2": [1, 3, 5]}
    named = np.array([(0.5, "x", (1, 2))], [("a", ">f4"), ("s", "U1"), ("v", "f8", 2)])
    assert read(npy(named), "a", ["s"], ["v"]) == {"a": [0.5], "s": ["x"], "v": [[1, 2]]}
    for data in (npy(np.array([{}])), npy(plain)[:-1], npy(np.zeros((2, 2, 2))), npy(plain * 1j)):
        with pytest.raises(InputError):
            read(data, "1")


@pytest.mark.parametrize("error", ["#NV", "#¡VALOR!", "#¿NOMBRE?", "#ДЕЛ/0!", "#N/D", "#####"])
def test_a_spreadsheets_error_is_a_gap_in_any_column(read, error):
    assert read(f"a,b\n{error},1\n2,{error}\n3,4\n") == {"a": [None, 2, 3], "b": [1, None, 4]}
    assert not read.warnings


def test_julian_days_are_read_if_the_name_or_an_option_says_so(read):
    assert read("MJD_OBS,a\n60370.5,1\n", "a", time="MJD_OBS")["time"] == [NOON_S]
    assert read("bjd,a\n2460371.0,1\n", "a", time="bjd")["time"] == [NOON_S]
    assert read("t,a\n60370.5,1\n", "a", time="t", time_format="mjd")["time"] == [NOON_S]
    with pytest.raises(InputError, match="--time-format 'jd'"):
        read("t,a\n2460371.0,1\n", "a", time="t")


def test_midnight_may_be_written_without_a_clock(read):
    found = read("t,a\n01.03.2024,1\n01.03.2024 12:00:00,2\n", "a", time="t")
    assert found["time"] == [NOON_S - 12 * 3_600, NOON_S]


@pytest.mark.parametrize("batch", [1, 3, 12])
def test_times_without_seconds_give_the_true_rate(batch):
    times_s, rates = 15.0 * np.arange(12), Transformer([Transform("n", rate=True)], ["n"])
    parts = (
        rates.apply(2 * part[:, None], part // 60 * 60)[0] for part in times_s.reshape(-1, batch)
    )
    np.testing.assert_array_equal(np.concatenate(list(parts)).ravel(), [np.nan] * 4 + [2] * 8)


def test_a_replay_matches_patterns_among_the_columns_of_numbers(cli, tmp_path):
    rows = "".join(f"{n % 7},{n % 5},{n % 3},sda,{n % 2}\n" for n in range(40))
    (path := tmp_path / "a.csv").write_text(f"disk_a,disk_b,disk_c,disk_name,cpu\n{rows}")
    options = "--columns", "cpu,disk*", "--exclude", "*_b", "--window", 20, "--json"
    model = cli("simulate", path, *options).events("model")[0]
    assert model["columns"] == ["cpu", "disk_a", "disk_c"]


def test_a_replay_watches_a_column_with_a_decimal_comma_and_a_unit(cli, tmp_path):
    rows = "".join(f"2{n % 2},5 °C;{n % 3}\n" for n in range(20))
    (path := tmp_path / "a.csv").write_text(f"heat;fans\n{rows}")
    model = cli("simulate", path, "--window", 20, "--json").events("model")[0]
    assert (model["columns"], model["mean"][0]) == (["heat", "fans"], 21)


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
def test_the_index_of_a_saved_frame_is_no_column_to_watch(tmp_path, save):
    getattr(pandas.DataFrame({"a": [1, 2, 3]}, index=[0, 5, 6]), save)(tmp_path / "frame")
    assert column_names(str(tmp_path / "frame"), TableFormat()) == ["a"]
