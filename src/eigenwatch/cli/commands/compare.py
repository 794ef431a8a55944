"""`eigenwatch compare`."""

import json
from pathlib import Path

from eigenwatch.cli.options.common import JSON
from eigenwatch.cli.options.tables import SpellingOptions
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import check_writable, replacing
from eigenwatch.system.options import argument, option, split_names

_FAILED = 3


def compare(
    table: SpellingOptions,
    reference: str = argument("REFERENCE", "The rows as they were."),
    current: str = argument("CURRENT", "The rows as they are."),
    by: str | None = option("COLUMN", "Judge each of its values by itself too."),
    columns: str | None = option("A,B,C", "Compare only these. * is any text."),
    exclude: str | None = option("A,B", "Leave these out. * is any text."),
    out: Path | None = option("FILE", "Write the report as one HTML page."),
    as_json: bool = JSON,
) -> int:
    """Say which features of a file have drifted from another's, or are broken.

        eigenwatch compare training.parquet today.csv --by country --out report.html

    It exits 0 if all is well, 3 if it is not, and 2 if there are too few rows to tell.
    """
    from eigenwatch.comparison import compare as comparison

    if out:
        check_writable(out)
        if out.resolve() in (Path(reference).resolve(), Path(current).resolve()):
            raise InputError(f"--out would overwrite {out}")
    chosen = split_names(columns), split_names(exclude), by
    report = comparison.compare(reference, current, *chosen, table_format=table.table_format())
    print("\n".join(map(json.dumps, report.to_dicts())) if as_json else report)
    if out:
        with replacing(out) as draft:
            draft.write_text(report.to_html(), "utf-8")
    if report.passed and not report.conclusive:
        raise InputError("too few rows to tell for some features: give more, or --exclude those")
    return 0 if report.passed else _FAILED
