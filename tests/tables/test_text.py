"""Delimited text with other lines among its rows, and units beside its values."""

import io

import pytest

from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat
from eigenwatch.tables.formats.lines import MAX_CELLS
from eigenwatch.tables.reader import TableReader
from eigenwatch.tables.source import Request

ANNOTATIONS = "#group,false,true,false\n#datatype,string,double,double\n#default,_result,,\n"
VMSTAT = "procs ---memory--- --cpu--\n r   a   b\n"
SAME_ROWS = {
    "annotations": f"{ANNOTATIONS},h,a,b\n,x,1,2\n\n{ANNOTATIONS},h,a,b\n,y,3,4\n",
    "other annotations": ",h,a,b\n,x,1,2\n#datatype,long,long,long\n#default,,,\n,h,a,b\n,y,3,4\n",
    "moved columns": "a,b\n1,2\n#group,true,true\nh,b,a\nx,4,3\n",
    "titles": "Load of a and b\nMarch 2024\na;b\n1;2\nLoad of a and b\nMarch 2024\na;b\n3;4\n",
    "commented header": "# a;b;c\n1;2;0\n# a;b;c\n3;4;0\n",
    "comments": 'a,b\n# on "a, b\n1,2\n  # more, later\n3,4\n#\n',
    "vmstat": f"{VMSTAT} 0   1   2\n{VMSTAT} 0   3   4\n",
    "markdown": "| a | b |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n",
    "numbered rows": "id,a,b\n#1,1,2\n#2,3,4\n",
    "trailing marks": "a,b,\n1,2\n3,4,,\n",
    "sar": "10:00 CPU a b\n10:01 all 1 2\n\n10:07 CPU a b\n10:08 all 3 4\n",
    "a header after it": "a,b\n1,2\n3,4\na,b\n",
}


@pytest.mark.parametrize("live", [None, pytest.fail], ids=["replay", "live"])
@pytest.mark.parametrize("form", SAME_ROWS)
def test_annotations_and_repeated_headers_are_passed_over(read, any_blocks, form, live):
    assert read(SAME_ROWS[form], on_bad_line=live) == {"a": [1, 3], "b": [2, 4]}
    assert read.warnings == []


@pytest.mark.parametrize(
    ("header", "row", "note"),
    [
        (
            "# host;interval;time;a;b",
            "x;600;10:00 UTC;{};2",
            "x;-1;10:05 UTC;LINUX-RESTART\t(2 CPU)",
        ),
        ("host;b;a", "x;2;{}", "x;-1;LINUX-RESTART"),
        ("time cpu a b", "10:00:01 all {} 2", "10:05:00     LINUX RESTART\t(2 CPU)"),
        ("time,a,b", "10:00,{},2", "--- logger restarted ---"),
        ("a,b", "{},2", "# 5,6"),
        ("time cpu a b", "10:00:01 all {} 2", "10:05:00 COM deploy v2"),
        ("10:00:00 CPU a", "10:00:01 all {}", "Average: all 2"),
    ],
)
def test_a_note_among_the_rows_is_skipped_and_counted(read, any_blocks, header, row, note):
    text = "\n".join([header, note, row.format(1), note, header, row.format(3), ""])
    assert read(text, "a") == {"a": [1, 3]}
    (warning,) = read.warnings
    assert f"skipped 2 lines that are not rows, such as {note!r}" in warning
    bad_lines = []
    assert read(text, "a", on_bad_line=bad_lines.append) == {"a": [1, 3]}
    assert len(bad_lines) == 2


@pytest.mark.parametrize(
    ("head", "skipped"),
    [("t,a,b\nUTC,m s-1,%\n,Avg,Smp\n", "4 lines"), ("Started,{}\nt,a,b\n", "1 line")],
)
def test_lines_beside_a_repeated_header_are_skipped_and_counted(read, any_blocks, head, skipped):
    text = f"{head.format(2024)}0,1,2\n{head.format(2025)}1,3,4\n"
    assert read(text) == {"a": [1, 3], "b": [2, 4]}
    assert f"skipped {skipped}" in read.warnings[0]


def test_a_live_node_takes_no_row_from_a_table_with_other_columns(read, any_blocks):
    ours, other, bad_lines = "# h;t;a;b\nx;1;2;3\n", "# h;t;c;d\n" + "x;1;5;6\n" * 20, []
    values = read(ours + other + ours, "a", on_bad_line=bad_lines.append)["a"]
    assert (values, len(bad_lines)) == ([2, *[None] * 21, 2], 21)


@pytest.mark.parametrize("title", ["sep=,", "Linux 6.1 (x)\t03/01/24\t(2 CPU)", '"TOA5","1",""'])
def test_a_live_title_may_arrive_before_its_header(title):
    def tables(header):
        arriving = iter([f"{title}\n".encode(), header, b"1,2\n"])
        reader = TableReader(Request(["a"], on_bad_line=pytest.fail), TableFormat())
        return reader.stream(lambda _: next(arriving, b""))

    assert next(tables(b"a,b\n"))["a"] == [1]
    with pytest.raises(InputError, match="no column named 'a'"):
        next(tables(b"c,d\n"))


def test_a_live_node_skips_a_row_of_totals_unless_other_rows_have_that_label(read):
    bad_lines = []
    assert read("k,a\nx,1\ny,2\nTotal,3\n,\n", "a", on_bad_line=bad_lines.append) == {"a": [1, 2]}
    assert bad_lines == ["'Total,3', which is not a row"]
    assert read("k,a\n" + "x,1\ntotal,1\n" * 2, "a", on_bad_line=pytest.fail) == {"a": [1] * 4}


def test_a_replay_warns_of_notes(cli, tmp_path):
    (tmp_path / "sar.csv").write_text("h;a;b\n" + "x;1;2\nx;2;1\nx;LINUX-RESTART\n" * 3)
    for split in ((), ("--by", "h")):
        options = "--columns", "a,b", "--window", 6, "--json", *split
        outcome = cli("simulate", tmp_path / "sar.csv", *options)
        assert "sar.csv: skipped 3 lines" in outcome.events("warning")[0]["text"]
        assert outcome.events("model")[-1]["rows"] == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# host;time;a;b\nx;1;2;3\n# host;time;c;d\nx;1;5;6\n", "a table with other columns"),
        ("h,a,b\nx,1,2\nx;3;four\n", "row 2: it has 1 cell"),
        ("h,a,b\nx,1,2\nx,3\n", "row 2: it has 2 cells"),
    ],
)
def test_what_may_be_data_is_never_passed_over(read, any_blocks, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_document_may_hold_what_looks_like_other_lines(read):
    documents = ["# Title\n\ntext,label\n---", "#tag", "text", "NA"]
    text = "text,label\n" + "".join(f'"{each}",x\n' for each in documents) + "#tag,y\n"
    assert read(text, "", text=["text"]) == {"text": [*documents, "#tag"]}


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["12%", "NA", "-0.5 %", "0"], {}, [12, None, -0.5, 0]),
        (["21,5 °C", "-3,25°C", "1.000,0\u202f℃"], {}, [21.5, -3.25, 1000]),
        (["1.234 ms", "1e3ms"], {}, [1.234, 1000]),
        (["1.234 req/s"], {"decimal": ","}, [1234]),
        (["760 mm Hg", "[N/A]"], {}, [760, None]),
        (["1.5x", "2x"], {"unit": ["a=x"]}, [1.5, 2]),
        (["1,5x", "2x"], {"unit": ["a=x"]}, [1.5, 2]),
        (["512Mi", "2Gi"], {"unit": ["a=MiB"]}, [512, 2048]),
        (["$1,200.50", "-$3.00"], {}, [1200.5, -3]),
        (["1 200 µg/m³", "7 μg/m3"], {}, [1200, 7]),
        (
            ["950 ms", "1.5 s", "2min", "250 µs", "7"],
            {"unit": ["a=ms"]},
            [950, 1500, 12e4, 0.25, 7],
        ),
        (["512 MiB", "1.5 GiB", "8388608 bit"], {"unit": ["a=MiB"]}, [512, 1536, 1]),
    ],
)
def test_a_unit_beside_every_value_is_read(read, any_blocks, cells, options, values):
    text = "a;b\n" + "".join(f"{cell};1\n" for cell in cells)
    assert read(text, **options)["a"] == pytest.approx(values)


@pytest.mark.parametrize(
    ("usual", "odd", "options", "cause"),
    [
        ("950 ms", "1.2 s", {}, "row 41: .*'1.2 s' .* --unit a=ms"),
        ("5 mW", "5 MW", {}, "--unit a=mW"),
        ("950 ms", "12", {}, "--unit a=ms"),
        ("950", "1.2 K", {}, "row 41: .* plain numbers"),
        ("20 °C", "68 °F", {}, "another unit"),
        ("1 MB", "900 KB", {"unit": ["a=MB"]}, "cannot be converted to MB"),
        ("12ab", "12ab", {}, "row 1: .*'12ab' is not a number"),
    ],
)
def test_mixed_units_are_never_stripped(read, any_blocks, usual, odd, options, cause):
    with pytest.raises(InputError, match=cause):
        read("a,b\n" + f"{usual},1\n" * 40 + f"{odd},1\n" * 30, **options)


def test_a_point_groups_thousands_in_later_blocks_too(read, any_blocks):
    assert read("a;b\n" + "0,5;1\n" * 40 + "1.234;2\n")["a"] == [0.5] * 40 + [1234]


def test_features_share_a_decimal_mark_and_leave_out_units_and_totals(read, any_blocks):
    text = "k;a;b\n-;ms;kB\nx;0,5;1.200\n" + "x;1;2.000\n" * 20 + ";;\n"
    assert read(text, "", raw=["a", "b"]) == {"a": [0.5] + [1] * 20, "b": [1_200] + [2_000] * 20}
    assert "skipped 2 lines" in read.warnings[0]
    with pytest.raises(InputError, match="holds totals"):
        read(f"{text}Total;20,5;41.200\n", "", raw=["a", "b"])


def test_a_row_of_dashes_for_units_is_no_gap_in_the_features(read, any_blocks):
    text = "k,a,b\n,-,-\nx,1,2\nx,-,-\n+,-,+\n"
    assert read(text, "", raw=["k"]) == {"k": ["x", "x", "+"]}
    assert "skipped 1 line that is not a row: ',-,-'" in read.warnings[0]


def test_full_width_digits_are_numbers_but_a_power_is_not(read):
    assert read("a\n４１．５\n－２\n", "a") == {"a": [41.5, -2]}
    assert read("a\n４１．５\n10²\n", "", raw=["a"]) == {"a": [41.5, "10²"]}


def test_a_feature_with_units_is_a_category_until_its_unit_is_named(read):
    assert read("a\n2 s\n5 ms\n", "", raw=["a"]) == {"a": ["2 s", "5 ms"]}
    assert read("a\n2 s\n5 ms\n", "", raw=["a"], unit=["a=ms"]) == {"a": [2_000, 5]}


def test_the_files_of_one_replay_must_agree_on_a_unit(cli, tmp_path):
    (tmp_path / "x.csv").write_text("a\n" + "500 ms\n1500 ms\n" * 4)
    (tmp_path / "y.csv").write_text("a\n" + "0.5 s\n1.5 s\n" * 4)
    command = "simulate", tmp_path / "x.csv", "--columns", "a", "--window", 8, "--json"
    assert "--unit a=ms" in cli(*command, tmp_path / "y.csv").refusal()
    assert "--unit a=ms" in cli(*command, "--baseline", tmp_path / "y.csv").refusal()
    assert cli(*command, tmp_path / "y.csv", "--unit", "a=s").events("model")[0]["mean"] == [1]


@pytest.mark.parametrize("cell", ["1", '"1"'])
@pytest.mark.parametrize("above", ["", "a,b\n1,2\n"])
def test_a_line_has_a_limit_on_its_cells(read, above, cell):
    wide = "a,b," + ",".join([cell] * MAX_CELLS) + "\n"
    with pytest.raises(InputError, match="over 100,000 cells"):
        read(above + wide * 2)


def test_a_quoted_cell_is_one_cell_however_many_commas_it_has(read):
    assert read(f'a,b,c\n1,2,"{"x, " * MAX_CELLS}"\n#\n') == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    "parts", [(b"a,b\n1,2\n", b"3,4\n"), (b'{"a":1,"b":2}\n', b'{"a":3,"b":4}\n')]
)
def test_a_new_request_holds_from_the_next_table(parts):
    requests, arriving = [Request(["a"], on_bad_line=pytest.fail)], map(io.BytesIO, parts)
    reader = TableReader(requests[0], TableFormat(), lambda: requests[-1])

    def read(_):
        if (data := next(arriving).read()) == parts[1]:  # it changes while the reader waits
            requests.append(Request(["b", "absent"], ["note"], pytest.fail))
        return data

    tables = reader.stream(read)
    assert next(tables)["a"] == [1]
    table = next(tables)
    assert (table["b"], table["absent"] != table["absent"], table["note"]) == ([4], [True], [None])
