"""A restarted node knows a file by all the bytes that it had read."""

import hashlib

import pytest

from eigenwatch.node.sources.followed import FollowedFile
from eigenwatch.tables import TableFormat
from eigenwatch.tables.reader import FileSource
from eigenwatch.tables.source import Position, Request, count_rows

START = "a\n" + "0.0000\n" * 1_000


def follow(path, table_format):
    return FollowedFile(path, table_format, print)


def read(source, position, rows):
    """Read this many rows, and say how many of them were repeats."""
    source.position, repeated = position, 0
    tables = source.tables(Request(["a"], on_bad_line=print))
    while rows > 0:
        rows -= count_rows(next(tables))
        repeated += source.repeated
    return repeated


@pytest.mark.parametrize("source_of", [follow, FileSource])
@pytest.mark.parametrize(
    ("later", "repeated"),
    [
        ("1\n" * 500, 1_500),
        ("1\n" * 700, 1_500),
        ("", 0),
        ("2\n" * 700, 0),
        ("1\n" * 499 + "2\n", 0),
    ],
    ids=["untouched", "grown", "begins alike", "as long", "but for a byte"],
)
def test_only_the_very_same_rows_are_passed_over(tmp_path, source_of, later, repeated):
    (path := tmp_path / "rows.csv").write_text(START + "1\n" * 500)
    first, second = (source_of(str(path), TableFormat()) for _ in range(2))
    read(first, Position(), 1_500)
    path.write_text(START + later)
    rows = 1_000 + later.count("\n")
    assert read(second, first.position, rows) == repeated
    whole = path.read_bytes()
    assert second.position == Position(rows, len(whole), hashlib.sha256(whole).digest())


def test_a_version_1_bookmark_that_is_mistaken_costs_no_new_row(tmp_path):
    (path := tmp_path / "rows.csv").write_text(START)
    source = follow(str(path), TableFormat())
    source.position = Position(9_000, 4_096, hashlib.sha256(START[:4_096].encode()).digest())
    tables, rows = source.tables(Request(["a"], on_bad_line=print)), 0
    while rows < 1_000:
        rows += count_rows(next(tables))
    with path.open("a") as file:
        file.write("7\n")
    assert (next(tables)["a"].tolist(), source.repeated) == ([7], 0)
