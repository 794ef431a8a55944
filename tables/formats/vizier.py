"""VizieR's separated values: tables with a line of names, one of units and a rule of dashes."""

import itertools
import re
from collections.abc import Iterator

import pyarrow as pa

from eigenwatch.tables.faults import Faults
from eigenwatch.tables.formats.delimited import DelimitedReader
from eigenwatch.tables.formats.header import Layout, header_names
from eigenwatch.tables.formats.lines import lines_of
from eigenwatch.tables.formats.selection import Selection

SIGN = re.compile(r"^#(RESOURCE|Column)", re.MULTILINE)
_RULE = re.compile(r"-+(?:([\t|;,])-+)+\s*$")


def vizier_batches(
    text: str, selection: Selection, faults: Faults
) -> Iterator[pa.RecordBatch] | None:
    """None if no table in it has that form."""
    tables = list(_tables(text))
    if not tables:
        return None
    headers = [(name, header_names(head[0], mark)) for name, mark, head, _ in tables]
    chosen = selection.choose(headers)
    (_, names), (_, mark, head, rows) = headers[chosen], tables[chosen]
    units = dict(enumerate(header_names(head[1], mark))) if len(head) > 1 else {}
    layout = Layout.of(mark, names, selection)
    schema = pa.schema(
        pa.field(title, pa.string(), metadata={"unit": units.get(at, "")})
        for title, at in layout.columns
    )
    batches = DelimitedReader(layout, selection, faults).batches(iter([rows]))
    return (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in batches)


def _tables(text: str) -> Iterator[tuple[str, str, list[str], str]]:
    """Each one's name, delimiter, lines above the rule, and rows, which end at the next comment."""
    name = ""
    for is_comment, group in itertools.groupby(lines_of(text), lambda line: line.startswith("#")):
        lines = [line for line in group if line != "\n"]
        if is_comment:
            titles = (line[6:].strip() for line in reversed(lines) if line.startswith("#Name:"))
            name = next(titles, name)
            continue
        for at, line in enumerate(lines[1:3], 1):
            if rule := _RULE.match(line):
                yield name, rule[1], lines[:at], "".join(lines[at + 1 :])
                break
