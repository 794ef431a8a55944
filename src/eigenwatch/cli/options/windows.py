"""The options that every kind of watch shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import timed_capacity
from eigenwatch.system.durations import parse_duration
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, split_names

if TYPE_CHECKING:
    _Length = str | int
else:
    _Length = str  # typer takes no unions


@dataclass(frozen=True, kw_only=True)
class WindowOptions(OptionGroup):
    columns: Annotated[
        str | None, Option(metavar="A,B,C", help="Watch the covariance of these columns.")
    ] = None
    window: Annotated[
        _Length | None,
        Option(
            metavar="ROWS|TIME",
            help="What each node keeps: its last 500 complete rows, say, or those of the last 10m.",
        ),
    ] = None
    strategy: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Who speaks, and when: escrow, lean, peer or cluster. "
            "Default: lean for a covariance, unless --check leading needs escrow.",
        ),
    ] = None

    @property
    def column_names(self) -> tuple[str, ...]:
        return split_names(self.columns or "")

    def window_size(self, width: int) -> tuple[int, float | None]:
        """The most rows of this width, and for a window by time, their greatest age."""
        if self.window is None:
            raise InputError("say how many rows each node keeps: --window ROWS, or a time like 10m")
        text = str(self.window)
        if (span_s := parse_duration(text)) is not None:
            return timed_capacity(width), span_s
        try:
            return int(text), None
        except ValueError:
            raise InputError(
                f"--window takes a number of rows, or a time like 90s, 10m, 6h or 7d, not {text!r}"
            ) from None

    def strategy_among(
        self, strategies: Mapping[str, Strategy], kind: str, default: str = "escrow"
    ) -> Strategy:
        name = default if self.strategy is None else self.strategy
        if name not in strategies:
            *others, last = strategies
            known = f"{', '.join(others)} or {last}"
            raise InputError(f"the strategy must be {known}, not {name!r}, for {kind}")
        return strategies[name]
