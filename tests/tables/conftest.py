import numpy as np
import pytest

from eigenwatch.cli.options.tables import TableOptions
from eigenwatch.tables import read_tables
from eigenwatch.tables.formats import lines


@pytest.fixture(params=[1 << 20, 64], ids=["whole", "in blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", request.param)


@pytest.fixture
def read(tmp_path):
    """A file's columns as lists, with None for NaN. Keywords are the command line's options."""

    def columns(source, fields="a,b", text=(), raw=(), on_bad_line=None, **options):
        if isinstance(source, str | bytes):
            content, source = source, tmp_path / "input"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        table_format, warn = TableOptions(**options).table_format(), columns.warnings.append
        names = fields.split(",") if fields else []
        tables = list(read_tables(str(source), names, table_format, on_bad_line, text, raw, warn))
        return {
            field.strip(): [plain(value) for table in tables for value in table[field]]
            for field in tables[0]
        }

    def plain(value):
        return (
            value.tolist() if isinstance(value, np.ndarray) else value if value == value else None
        )

    columns.warnings = []
    return columns
