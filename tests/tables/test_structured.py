"""JSON in its several shapes, Parquet, Arrow, and long tables."""

import gzip
import io
import json

import numpy as np
import polars
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.replay.inputs import append_table, stored_tables
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat, column_names
from eigenwatch.tables.formats import columnar, lines
from eigenwatch.tables.reader import FileSource, TableReader
from eigenwatch.tables.source import Request

RECORDS = [{"f": {"a": n, "x": {"b": n / 2}}, "tags": {"h": f"0{n}"}} for n in range(12)]
NESTED = {"f.a": [*range(12)], "f.x.b": [n / 2 for n in range(12)]}
NESTED["tags.h"] = [f"0{n}" for n in range(12)]


def as_lines(values, **options):
    return "".join(json.dumps(value, **options) + "\n" for value in values)


SHAPES = {
    "lines": as_lines(RECORDS),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "compressed array": gzip.compress(json.dumps(RECORDS).encode("utf-8-sig")),
    "indented objects": as_lines(RECORDS, indent=1),
    "an array to a line": as_lines([RECORDS[:5], [], RECORDS[5:]]),
    "envelope": json.dumps({"links": [{"next": 1}], "data": RECORDS}, indent=1),
    "nested envelope": json.dumps({"took": 1, "hits": {"total": 12, "hits": RECORDS}}),
    "an envelope to a line": as_lines({"metrics": [record]} for record in RECORDS),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_nested_fields_in_every_shape_of_json(read, any_blocks, shape):
    assert read(SHAPES[shape], "f.a,f.x.b", text=["tags.h"]) == NESTED


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_nested_fields_in_binary_formats(read, tmp_path, write):
    write(pa.Table.from_pylist(RECORDS), path := tmp_path / "rows")
    assert read(path, "f.a,f.x.b", text=["tags.h"]) == NESTED
    assert sorted(column_names(str(path), TableFormat())) == [*NESTED]


def test_a_map_has_the_keys_that_are_asked_for(read, tmp_path):
    maps = pa.array([{"a": 1, "b.c": 2}, {"b.c": 3}, None], pa.map_(pa.string(), pa.float64()))
    pq.write_table(pa.table({"f": maps}), tmp_path / "maps")
    assert read(tmp_path / "maps", "f.a,f.b.c") == {"f.a": [1, None, None], "f.b.c": [2, 3, None]}


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet", "write_json"])
def test_what_polars_writes(read, tmp_path, write):
    getattr(polars.DataFrame(RECORDS), write)(tmp_path / "rows")
    assert read(tmp_path / "rows", "f.a,f.x.b", text=["tags.h"]) == NESTED


def test_a_linked_partition_is_read_once(read, tmp_path):
    for name in ("set", "elsewhere"):
        (tmp_path / name).mkdir()
    pq.write_table(pa.table({"a": [1]}), tmp_path / "elsewhere/p.parquet")
    (tmp_path / "set/b=2").symlink_to(tmp_path / "elsewhere")
    assert read(tmp_path / "set") == {"a": [1], "b": [2]}
    (tmp_path / "set/latest").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="elsewhere twice"):
        read(tmp_path / "set")


def test_a_name_that_holds_the_dot_wins(read, any_blocks, tmp_path):
    both = [{"f": {"a": 1}, "f.a": 2}] * 9
    assert read(as_lines([{"f": {"a": 1}}] * 9 + both), "f.a") == {"f.a": [1] * 9 + [2] * 9}
    pq.write_table(pa.Table.from_pylist(both), tmp_path / "both")
    assert read(tmp_path / "both", "f.a") == {"f.a": [2] * 9}


def test_an_array_may_be_longer_than_a_line(read, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 200)
    assert read(SHAPES["array"], "f.a")["f.a"] == NESTED["f.a"]


@pytest.mark.parametrize("line", ["null", " null", "7", '"x"', "[null]", '{"a":1} null'])
def test_a_line_that_is_no_object_costs_a_live_node_one_row(read, monkeypatch, line):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1)
    bad_lines = []
    text = f'{{"a":1}}\n{line}\n{{"a":2}}\n'
    assert read(text, "a", on_bad_line=bad_lines.append) == {"a": [1, None, 2]}
    assert len(bad_lines) == 1
    assert read('null\n{"a":2}\n', "a", on_bad_line=bad_lines.append) == {"a": [None, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "no rows"),
        ("[[1, 2], [3, 4]]", "row 1: '1' is not one JSON object"),
        ('[{"a": 1},\n{"a": oops}]', "line 2: Expecting value"),
        ('[{"a": 1},\n{"a": 2},\n', "cut short"),
        ('{"f": {"a": 1}}', "no column named 'a'; it has 'f', 'f.a'"),
        ('{"a": ' * 5_000, "row 1: .* is not one JSON object"),
        (json.dumps(dict.fromkeys(range(100_001), 1)), "over 100,000 cells"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "a")


@pytest.mark.parametrize(
    "stored",
    [
        lambda cells: cells.dictionary_encode(),
        lambda cells: cells.cast(pa.large_string()),
        lambda cells: cells.cast(pa.binary()),
        lambda cells: cells.cast(pa.large_string()).dictionary_encode(),
    ],
    ids=["dictionary", "large", "binary", "large dictionary"],
)
def test_text_is_text_however_it_is_stored(read, tmp_path, stored):
    table = pa.table({"a": stored(pa.array(["1.234", None, "2.000"])), "b": [1.234, 1, 2]})
    pq.write_table(table, tmp_path / "text")
    assert read(tmp_path / "text", decimal=",") == {"a": [1234, None, 2000], "b": [1.234, 1, 2]}


def test_a_decimal_comma_describes_only_the_json_numbers_in_quotes(read, any_blocks):
    text = as_lines([{"a": 1.234, "b": 1e-7}] * 4 + [{"a": "1.234", "b": "0,5"}])
    assert read(text, decimal=",") == {"a": [1.234] * 4 + [1234], "b": [1e-7] * 4 + [0.5]}


def test_a_folder_is_read_in_natural_order_or_else_by_time(read, tmp_path):
    files = {"h=007/day=10/p.parquet": [3], "h=007/day=2/000_0": [1, 4], "h=a%2Fb/p.pq": [2]}
    files |= {"_temporary/p.parquet": [9], "h=__HIVE_DEFAULT_PARTITION__/p.parquet": [5]}
    for name, values in files.items():
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"t": values, "a": values}), path)
    (tmp_path / "set/_SUCCESS").touch()
    (tmp_path / "set/README").write_text("Readings")
    rows = read(tmp_path / "set", "a", text=["h"])
    assert rows == {"a": [1, 4, 3, 5, 2], "h": ["007", "007", "007", None, "a/b"]}
    assert read(tmp_path / "set", "a", time="t")["a"] == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match=r"p\.parquet: no column named 'day'"):
        read(tmp_path / "set", "a,day")
    (tmp_path / "set/_delta_log").mkdir()
    (tmp_path / "set/_delta_log/0.json").touch()
    with pytest.raises(InputError, match="no Parquet files"):
        read(tmp_path / "set/_delta_log")
    with pytest.raises(InputError, match="deleted rows"):
        read(tmp_path / "set", "a")


def test_parquet_follows_a_new_request_without_losing_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_ROWS", 2)
    pq.write_table(pa.table({"a": [1, 2, 3, 4, 5], "b": [6, 7, 8, 9, 10]}), tmp_path / "rows", 3)
    source = FileSource(str(tmp_path / "rows"), TableFormat())
    tables = source.tables(Request(["a"], on_bad_line=pytest.fail))
    assert next(tables)["a"].tolist() == [1, 2]
    source.want(Request(["b"], on_bad_line=pytest.fail))
    assert [value for table in tables for value in table["b"]] == [8, 9, 10]


def test_raw_fields_come_as_the_source_has_them(read, any_blocks, tmp_path):
    columns = {
        "vector": [[0.5, 1], None, [2, 3, 4]] * 4,
        "label": ["spam", None, "7"] * 4,
        "number": [1.5, None, 2] * 4,
        "flag": [True, False, None] * 4,
        "id": [2**60 + 1, None, 2**60] * 4,
    }
    expected = columns | {"label": ["spam", None, 7] * 4, "flag": ["true", "false", None] * 4}
    expected["id"] = [each and str(each) for each in columns["id"]]
    pq.write_table(pa.table(columns), tmp_path / "rows")
    for source in (as_lines(pa.table(columns).to_pylist()), tmp_path / "rows"):
        assert read(source, "", raw=[*columns]) == expected
    file = FileSource(str(tmp_path / "rows"), TableFormat())
    (table,) = file.tables(Request([], raw_fields=[*columns]))
    append_table(tmp_path / "scratch", table)
    (stored,) = stored_tables(str(tmp_path / "scratch"))
    np.testing.assert_equal([list(stored[c]) for c in columns], [list(table[c]) for c in columns])


LONG = [
    (t, h, k, 100 * t + 10 * h + n) for t in (1, 2, 3) for h in (1, 2) for n, k in enumerate("ab")
]
PIVOT = {"pivot": "k=v", "time": "t"}


def long_csv(rows):
    return "t,h,k,v\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_table_may_be_in_any_order(read, any_blocks, seed):
    rows = [*LONG[:-1], LONG[0], (1, 1, "state", "up")]
    shuffled = [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]
    wide = read(long_csv(shuffled), text=["h"], **PIVOT)
    assert wide["time"] == [1, 1, 2, 2, 3, 3]
    for time, host, a, b in zip(wide["time"], wide["h"], wide["a"], wide["b"], strict=True):
        assert a == 100 * time + 10 * int(host) and b == (None if a == 320 else a + 1)


def test_each_metric_of_a_long_table_has_its_own_unit(read):
    wide = read("t,k,v\nday 1,a,5 ms\nday\xa01,B,40%\n", pivot="k=v", pivot_by="t")
    assert (wide["a"], wide["b"]) == ([5], [40])


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (LONG, PIVOT, "'a' is both 110 and 120 in one row: .* --by"),
        (LONG[::2], PIVOT, "pivoted by 'k', no column named 'b'; it has 'a'"),
        ([*LONG[:2], (2, 1, "b", "x")], PIVOT, "row 3: in column 'b', 'x' is not a number"),
        ([*LONG[:2], ("", 1, "b", 5)], PIVOT, "row 3: it has no time"),
        (LONG, {"pivot": "k=v"}, "needs --time or --pivot-by"),
        (LONG, {"pivot": "k"}, "takes NAME=VALUE"),
    ],
)
def test_a_long_table_that_leaves_doubt_is_refused(read, rows, options, cause):
    with pytest.raises(InputError, match=cause):
        read(long_csv(rows), **options)


def live_rows(sent, on_bad_line=pytest.fail):
    """The rows that each message gives, with 0 for a missing value."""
    table_format = TableOptions(**PIVOT).table_format()
    reader = TableReader(Request(["a", "b"], on_bad_line=on_bad_line), table_format)

    def rows_after(time, metric):
        message = io.BytesIO(json.dumps({"t": time, "k": metric, "v": time}).encode())
        return [np.nan_to_num([*t["a"], *t["b"]]).tolist() for t in reader.stream(message.read)]

    return [rows_after(*each) for each in sent]


def test_live_metrics_make_a_row_once_it_is_whole_or_the_next_has_begun():
    sent = [(1, "a"), (1, "c"), (1, "b"), (2, "a"), (3, "b"), (3, "a")]
    assert live_rows(sent) == [[], [], [[1, 1]], [], [[2, 0]], [[3, 3]]]


def test_a_live_value_dated_far_ahead_breaks_no_later_row():
    sent = [(4e9, "a"), (1, "a"), (1, "b"), (2, "a"), (2, "b")]
    assert live_rows(sent) == [[], [], [[1, 1]], [], [[2, 2]]]


def test_a_live_long_table_in_order_of_metric_is_named_as_the_cause():
    bad_lines = []
    live_rows([(time, metric) for metric in "ab" for time in range(1, 6)], bad_lines.append)
    assert ["in order of time, not of metric" in line for line in bad_lines] == [True]


@pytest.mark.parametrize("command", ["simulate", pytest.param("run", marks=pytest.mark.slow)])
def test_a_long_table_replays_with_a_long_baseline(cli, tmp_path, command):
    rows = [
        (t, h, k, t % 3 + n * (t % 2)) for n, k in enumerate("ab") for h in "xy" for t in range(6)
    ]
    (path := tmp_path / "long.csv").write_text(long_csv(rows))
    options = "--pivot", "k=v", "--time", "t", "--pivot-by", "h", "--baseline", path, "--json"
    outcome = cli(command, path, "--columns", "a,b", "--window", 12, *options)
    assert outcome.events("model")[-1]["mean"] == pytest.approx([1, 1.5])
    assert outcome.events("baseline")[0]["mean"] == pytest.approx([1, 1.5])


@pytest.mark.parametrize("row", [0, 199])
def test_a_word_among_numbers_is_kept_wherever_it_stands(tmp_path, row):
    cells = ["word" if at == row else str(at) for at in range(200)]
    pq.write_table(pa.table({"a": cells}), path := tmp_path / "rows.parquet")
    (table,) = FileSource(str(path), TableFormat()).tables(Request((), raw_fields=["a"]))
    assert table["a"].tolist() == ["word" if at == row else at for at in range(200)]
