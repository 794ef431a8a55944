"""What a part of `make bench` finds."""

from typing import NamedTuple


class Results(NamedTuple):
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]

    @classmethod
    def parse(cls, text: str) -> "Results":
        header, _, *rows = (tuple(line[2:-2].split(" | ")) for line in text.splitlines())
        return cls(header, rows)

    def __str__(self) -> str:
        lines = [f"| {' | '.join(cells)} |" for cells in (self.header, *self.rows)]
        return "\n".join([lines[0], "|---" * len(self.header) + "|", *lines[1:]])


def size(count: float) -> str:
    """Of bytes."""
    power = 1 + (count >= 999.5e3) + (count >= 999.5e6)
    return f"{count / 1e3**power:.3g} {' kMG'[power]}B"
