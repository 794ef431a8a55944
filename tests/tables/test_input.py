"""Good and bad input, as a user gives it on the command line."""

import bz2
import gzip
import json
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from support.fleets import write_tables
from support.truth import check_replay

from eigenwatch.tables import TableFormat, read_tables
from eigenwatch.tables.formats import lines

WATCH = ("--columns", "a,b,c", "--window", 50, "--step", 10, "--json")
ROWS = np.random.default_rng(0).normal(size=(200, 3)).round(4) * np.linspace(1, 3, 200)[:, None]


def as_csv(rows, header="a,b,c", delimiter=","):
    return "\n".join([header, *(delimiter.join(map(repr, row)) for row in rows.tolist())]) + "\n"


def as_json_lines(rows):
    return "".join(json.dumps({"c": c, "x": "y", "b": b, "a": a}) + "\n" for a, b, c in rows)


def as_parquet(rows):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(dict(zip("cba", rows.T[::-1], strict=True))), sink, 64)
    return sink.getvalue().to_pybytes()


FORMS = {
    "plain.csv.gz": gzip.compress(as_csv(ROWS).encode()),
    "plain.csv.bz2": bz2.compress(as_csv(ROWS).encode()),
    "plain.csv.xz": lzma.compress(as_csv(ROWS).encode()),
    "plain.csv.zst": pa.compress(as_csv(ROWS).encode(), "zstd", asbytes=True),
    "reordered.csv": as_csv(ROWS[:, [2, 0, 1]], "c,a,b").encode(),
    "excel.csv": as_csv(ROWS, "A; B ;C", ";")
    .replace(".", ",")
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "titled.tsv": ("Readings, 2020\n\n" + as_csv(ROWS, "a\tb\tc", "\t") + "\n\n").encode(),
    "notes.csv": as_csv(ROWS)
    .replace("\n", ',"two\nlines"\n')
    .replace('"two\nlines"', "n", 1)
    .encode(),
    "joined.csv": b"".join(as_csv(part).encode("utf-8-sig") for part in np.split(ROWS, 4)),
    "labelled.csv": as_csv(ROWS, "k,a,b,c").replace("\n", "\ntotal,", len(ROWS)).encode(),
    "records.jsonl": as_json_lines(ROWS).encode(),
    "records.jsonl.gz": gzip.compress(as_json_lines(ROWS).encode()),
    "table.parquet": as_parquet(ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 701)
    (tmp_path / name).write_bytes(FORMS[name])
    check_replay(cli("simulate", tmp_path / name, *WATCH), [ROWS], 50, 10, 0.25)
    tables = list(read_tables(str(tmp_path / name), ["b"], TableFormat()))
    assert np.array_equal(np.concatenate([table["b"] for table in tables]), ROWS[:, 1])


def test_a_file_is_streamed(tmp_path):
    (tmp_path / "long.csv").write_text("a\n" + "1.5\n" * 1_000_000 + "oops\n")
    first = next(read_tables(str(tmp_path / "long.csv"), ["a"], TableFormat()))
    assert 0 < len(first["a"]) < 500_000


def test_incomplete_rows_are_skipped_and_counted_by_node_and_column(cli, tmp_path):
    first, second = ROWS.copy(), ROWS[::-1].copy()
    first[[3, 70, 71], 0], first[71, 1], second[[0, 199], 2] = np.nan, np.inf, -np.inf
    paths = write_tables(tmp_path, [first, second])
    paths[0].write_text(paths[0].read_text().replace("nan", "NA", 1).replace("nan", "", 1))
    outcome = cli("simulate", *paths, *WATCH)
    check_replay(outcome, [first, second], 50, 10, 0.25)
    (summary,) = outcome.events("summary")
    assert summary["skipped_rows"] == 5
    assert [(n["name"], n["skipped_rows"], n["missing"]) for n in summary["nodes"]] == [
        ("host0", 3, {"a": 3, "b": 1}),
        ("host1", 2, {"c": 2}),
    ]


def test_a_column_that_turns_empty_raises_a_warning_until_it_returns(cli, tmp_path):
    gappy = ROWS.copy()
    gappy[100:160, 1] = np.nan
    outcome = cli("simulate", *write_tables(tmp_path, [ROWS, gappy]), *WATCH)
    (warning,) = (event for event in outcome.events("warning") if "node" in event)
    (notice,) = outcome.events("notice")
    assert (warning["step"], warning["node"], warning["columns"]) == (11, "host1", ["b"])
    assert (notice["step"], notice["node"]) == (17, "host1")


def test_a_fleet_that_starts_with_no_complete_row_warns_and_later_seeds(cli, tmp_path):
    late = ROWS.copy()
    late[:100, 2] = np.nan
    outcome = cli("simulate", *write_tables(tmp_path, [late]), *WATCH)
    host, fleet = outcome.events("warning")[:2]
    assert (host["step"], host["node"], fleet["step"]) == (5, "host0", 5)
    assert "never had c" in host["text"] and "no node has a complete row" in fleet["text"]
    assert (outcome.events("model")[0]["step"], outcome.events("model")[0]["rows"]) == (11, 10)


def awkward(kind, random):
    rows = random.normal(size=(400, 3))
    if kind == "constant":
        rows[:, 1] = 0.1
    elif kind == "all constant":
        rows[:] = [0.0, 0.1, 1e9]
    elif kind == "collinear":
        rows[:, 2] = rows[:, 0] - 2 * rows[:, 1]
    elif kind == "wildly scaled":
        rows *= [1e-30, 1, 1e45]
    elif kind == "near 1e9":
        rows += 1e9
    elif kind == "spike":
        rows[120, 0] = 1e12
    elif kind == "flat and back":
        rows[100:250, 2] = 0.3
    return rows


@pytest.mark.parametrize("strategy", ["escrow", "peer"])
@pytest.mark.parametrize(
    "kind",
    [
        "constant",
        "all constant",
        "collinear",
        "wildly scaled",
        "near 1e9",
        "spike",
        "flat and back",
    ],
)
def test_awkward_columns_keep_the_promise(cli, tmp_path, kind, strategy):
    random = np.random.default_rng(1)
    tables = [awkward(kind, random) for _ in range(3)]
    paths = write_tables(tmp_path, tables)
    outcome = cli("simulate", *paths, *WATCH, "--fanout", 2, "--strategy", strategy)
    check_replay(outcome, tables, 50, 10, 0.25)


@pytest.mark.parametrize("lengths", [(200, 20, 95), (7, 23)])
def test_inputs_may_end_early_even_before_the_window_fills(cli, tmp_path, lengths):
    tables = [ROWS[:length] for length in lengths]
    check_replay(cli("simulate", *write_tables(tmp_path, tables), *WATCH), tables, 50, 10, 0.25)


def test_one_file_splits_in_turn_or_by_value(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 701)
    sites = np.random.default_rng(0).choice(["north", "=1+1", "007"], len(ROWS))
    body = as_csv(ROWS).splitlines()[1:]
    path = tmp_path / "all.csv"
    path.write_text(
        "a,b,c,site\n" + "".join(f"{r},{s}\n" for r, s in zip(body, sites, strict=True))
    )
    in_turn = cli("simulate", path, *WATCH, "--nodes", 3)
    check_replay(in_turn, [ROWS[n::3] for n in range(3)], 50, 10, 0.25)
    by_value = cli("simulate", path, *WATCH, "--by", "site")
    check_replay(by_value, [ROWS[sites == site] for site in set(sites)], 50, 10, 0.25)
    assert {node["name"] for node in by_value.events("summary")[0]["nodes"]} == set(sites)


def test_a_row_that_looks_like_a_header_of_numbers_is_kept(tmp_path):
    (tmp_path / "frame.csv").write_text("0,1\n0,1\n")
    assert next(read_tables(str(tmp_path / "frame.csv"), ["1"], TableFormat()))["1"] == [1]


def test_nodes_are_told_apart_by_their_letters_and_not_their_bytes(cli, tmp_path):
    path = tmp_path / "all.csv"

    def split(sites, encoding, *options):
        body = "".join(f"{site},1,2,3\n" for site in sites)
        path.write_text(f"site,a,b,c\n{body}", encoding)
        return cli("simulate", path, *WATCH, "--by", "site", *options)

    def names(outcome):
        return [node["name"] for node in outcome.events("summary")[0]["nodes"]]

    assert names(split(["Z\u00fcrich", "Zu\u0308rich"], "utf-8")) == ["Zürich"]
    assert "--encoding" in split(["Måla", "Möla"], "cp1252").refusal()
    assert names(split(["Måla", "Möla"], "cp1252", "--encoding=cp1252")) == ["Måla", "Möla"]


def test_a_baseline_needs_no_times_and_may_be_saved_by_a_spreadsheet(cli, tmp_path):
    dated = np.column_stack([1e9 + np.arange(len(ROWS)), ROWS])
    (tmp_path / "live.csv").write_text(as_csv(dated, "t,a,b,c"))
    (tmp_path / "training.csv").write_bytes(FORMS["excel.csv"])
    options = "--time", "t", "--baseline", tmp_path / "training.csv"
    (baseline,) = cli("simulate", tmp_path / "live.csv", *WATCH, *options).events("baseline")
    assert baseline["mean"] == pytest.approx(ROWS.mean(axis=0))


@pytest.mark.parametrize("command", ["run", "simulate"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b,x\n1,2,3\n", "no column named 'c'; it has 'a', 'b', 'x'"),
        (b'{"a": 1, "b": 2}\n', "no column named 'c'"),
        (b"1,2,3\n4,5,6\n", "--no-header"),
        (b"a,b,c,c\n1,2,3,4\n", "2 columns are named 'c'"),
        (b"a,b,c\n1,2,3\n4,five,6\n", "row 2: in column 'b', 'five' is not a number"),
        (b'{"a": 1, "b": 2, "c": "x"}\n', "row 1: in column 'c', 'x' is not a number"),
        (b"a,b,c\n1,2,3\n4,5\n", "row 2: it has 2 cells"),
        (b'a,b,c\n1,2,"3\n4,5,6\n', "quotes do not pair up"),
        (b"a;b;c\n1,234;2;3\n", "--decimal"),
        (b'[\n  {"a": 1, "b": 2, "c": 3},\n  {"a": 1', "cut short"),
        ("a,b,ç\n1,2,3\n".encode("cp1252"), "--encoding cp1252"),
        (b"day,a,b,c\nMon,1,2,3\nTue,1,2,3\nTotal,2,4,6\n,,,\n", "last row holds totals"),
        (b"", "it is empty"),
        (b"a,b,c\n", "it has no rows"),
        ("a,b,c\n1,2,3\n".encode("utf-16"), "--encoding"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(cli, tmp_path, command, content, cause):
    (good,) = write_tables(tmp_path, [ROWS])
    (tmp_path / "bad.csv").write_bytes(content)
    refusal = cli(command, good, tmp_path / "bad.csv", *WATCH).refusal()
    assert cause in refusal
    assert "bad.csv" in refusal


def test_an_unreadable_file_is_refused_in_one_line(cli, tmp_path):
    (tmp_path / "cut.csv.gz").write_bytes(FORMS["plain.csv.gz"][:500])
    (tmp_path / "cut.parquet").write_bytes(FORMS["table.parquet"][:500])
    (tmp_path / "book.xlsx").write_bytes(b"PK\3\4\0\0")
    assert "as CSV" in cli("simulate", tmp_path / "book.xlsx", *WATCH).refusal()
    for name in ("cut.csv.gz", "cut.parquet", "absent.csv"):
        assert "cannot read" in cli("simulate", tmp_path / name, *WATCH).refusal()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--window", 3), "too small for 3 columns"),
        (("--window", 10**12), "window must hold"),
        (("--tolerance", 0), "tolerance must lie in (0, 1)"),
        (("--tolerance", 1), "tolerance must lie in (0, 1)"),
        (("--tolerance", "nan"), "tolerance must lie in (0, 1)"),
        (("--tolerance", "wide"), "tolerance"),
        (("--tolerance", 1e-9), "cannot be told from rounding"),
        (("--columns", "a,a"), "named twice"),
        (("--columns", ",".join(f"c{n}" for n in range(513))), "1 to 512 columns"),
        (("--step", 0), "step"),
        (("--fanout", 0), "fanout"),
        (("--nodes", 0), "nodes"),
        (("--nodes", 201), "too few for 201 nodes"),
        (("--strategy", "shout"), "strategy"),
        (("--check", "vibes"), "check must be"),
        (("--colour",), "--colour"),
    ],
)
def test_bad_options_are_refused_in_one_line(cli, tmp_path, options, cause):
    assert cause in cli("simulate", *write_tables(tmp_path, [ROWS]), *WATCH, *options).refusal()


def test_a_flag_beats_the_environment_which_beats_the_file(cli, tmp_path, monkeypatch):
    config = tmp_path / "watch.toml"
    config.write_text('columns = ["a", "b"]\nnode_timeout = 3\n[simulate]\nwindow = 50\nstep = 5\n')
    command = ("simulate", *write_tables(tmp_path, [ROWS]), "--config", config, "--json")

    def first_model(*flags):
        model = cli(*command, *flags).events("model")[0]
        return model["columns"], model["rows"]

    assert first_model() == (["a", "b"], 50)
    monkeypatch.setenv("EIGENWATCH_WINDOW", "60")
    assert first_model() == (["a", "b"], 60)
    assert first_model("--window", 70) == (["a", "b"], 70)
    config.write_text('columns = "1,2"\nno-header = true\n')
    (tmp_path / "bare.csv").write_text(as_csv(ROWS, header=""))
    assert cli("simulate", tmp_path / "bare.csv", *command[2:]).events("model")
    config.write_text("windw = 50\n")
    assert "no option 'windw'" in cli(*command).refusal()


def test_server_metrics_with_flat_columns_keep_the_promise(cli, real_data, tmp_path):
    files = sorted((real_data / "smd" / "test").iterdir())[:3]
    tables = [np.loadtxt(file, delimiter=",", max_rows=3_000) for file in files]
    header = ",".join(f"m{n}" for n in range(38))
    paths = write_tables(tmp_path, tables, header)
    outcome = cli("simulate", *paths, "--columns", header, "--window", 200, "--step", 20, "--json")
    check_replay(outcome, tables, 200, 20, 0.25)
