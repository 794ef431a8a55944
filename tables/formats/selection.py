"""What a format is to hand over and where its faults go, and the limits on what it holds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from eigenwatch.system.errors import InputError
from eigenwatch.tables.faults import Faults
from eigenwatch.tables.names import find_fields, require_fields

T = TypeVar("T")
MAX_HELD_BYTES = 2 << 30
MAX_HELD_COLUMNS = 5_000
MAX_DEPTH = 16
"""Of nested fields."""
BATCH_ROWS = 16_384
POOL = pa.system_memory_pool()
"""The default one keeps 13 MB for itself."""


@dataclass(slots=True)
class Selection:
    fields: Sequence[str]
    numeric: Sequence[str] = ()
    """Those that hold numbers, by which a row is told from a note."""
    raw: Sequence[str] = ()
    """Those that may hold anything, lists too."""
    optional: Sequence[str] = ()
    """Those that the source may lack."""
    verbatim: bool = False
    """Some field may be text, in which "NA" and "" are values like any other."""
    as_floats: bool = False
    """A format may itself convert numbers that are plainly spelled."""
    every_column: bool = False
    """All columns, under the source's names. `fields` only identify the header and the table."""
    table: str | None = None
    """The name or number of one of a file's tables."""
    table_flag: str | None = None
    faults: Faults = field(default_factory=Faults)
    refresh: Callable[[], None] = lambda: None
    """Lets the selection's owner change it, between two batches."""

    def pick(self, names: Sequence[str]) -> list[tuple[str, int]]:
        """The title that each wanted column gets, and its position among `names`."""
        if not self.every_column:
            require_fields([name for name in self.fields if name not in self.optional], names)
            # With none of its fields, a batch must still tell how many rows it has.
            return list(find_fields(self.fields, names).items()) or [("", 0)]
        if len(names) > MAX_HELD_COLUMNS:
            raise InputError(f"it has {len(names):,} columns, and the most is {MAX_HELD_COLUMNS:,}")
        return [(name, position) for position, name in enumerate(names)]

    def choose(self, tables: Sequence[tuple[str, Sequence[str]]]) -> int:
        """Which to read of a file's tables, each given as its name and its columns' names."""
        if not tables:
            raise InputError("it holds no table")
        titles = [title for title, _ in tables]
        listed = ", ".join(f"{n} ({title or 'unnamed'})" for n, title in enumerate(titles[:20], 1))
        if self.table is not None:
            for position, title in enumerate(titles):
                if self.table.casefold() in (str(position + 1), title.casefold()):
                    return position
            raise InputError(f"it has no table {self.table!r}; it has {listed}")
        found = [len(find_fields(self.fields, names)) for _, names in tables]
        if max(found) and found.count(max(found)) > 1:
            remedy = f"choose with {self.table_flag} from" if self.table_flag else "keep one of"
            raise InputError(f"several tables have these columns; {remedy} {listed}")
        return found.index(max(found))


def held(parts: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """All the parts of something that must be in memory whole."""
    kept, size = [], 0
    for part in parts:
        check_size(size := size + size_of(part))
        kept.append(part)
    return kept


def check_size(size: int) -> None:
    if size > MAX_HELD_BYTES:
        raise InputError(f"it is held in memory whole, and has over {MAX_HELD_BYTES >> 30} GiB")
