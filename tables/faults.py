"""What becomes of the lines of a source that cannot be read as rows."""

from eigenwatch.system.errors import InputError
from eigenwatch.tables.format import OnBadLine


class Faults:
    """A bad row raises InputError, unless `on_bad_line` hears of it. A note is only counted."""

    def __init__(self, on_bad_line: OnBadLine | None = None) -> None:
        self.rows_before = 0
        self._on_bad_line = on_bad_line
        self._complaints: dict[int, str] = {}
        self._notes, self._first_note = 0, ""
        self.doubts: dict[str, str] = {}
        """By kind: what was read in the usual way, and may have been meant in another."""

    @property
    def live(self) -> bool:
        return self._on_bad_line is not None

    def bad_row(self, row: int, complaint: str) -> None:
        """`row` counts from the start of the batch in hand."""
        self._complaints.setdefault(row, complaint)

    def bad_cell(self, row: int, field: str, complaint: str) -> None:
        self.bad_row(row, f"in column {field!r}, {complaint}")

    def note(self, line: str) -> None:
        """A line among the rows that is not one, such as the mark of a reboot."""
        quoted = repr(line.strip()[:80])
        if self._on_bad_line:
            self._on_bad_line(f"{quoted}, which is not a row")
        else:
            self._notes, self._first_note = self._notes + 1, self._first_note or quoted

    def end_batch(self, rows: int) -> None:
        """Its faults are told now, so that they come in the order of its rows."""
        complaints, self._complaints = self._complaints, {}
        for row, complaint in sorted(complaints.items()):
            self.refuse(f"row {self.rows_before + row + 1:,}: {complaint}")
        self.rows_before += rows

    def refuse(self, complaint: str) -> None:
        if self._on_bad_line is None:
            raise InputError(complaint)
        self._on_bad_line(complaint)

    def warnings(self) -> list[str]:
        lines = (
            "line that is not a row:" if self._notes == 1 else "lines that are not rows, such as"
        )
        skipped = [f"skipped {self._notes:,} {lines} {self._first_note}"] if self._notes else []
        return [*skipped, *self.doubts.values()]
