"""The watch on a user's function of the average of some columns."""

from eigenwatch.models.windows.sums import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.maths.function import Function
from eigenwatch.watches.threshold.maths.registry import registered
from eigenwatch.watches.threshold.watch import ThresholdWatch


class FunctionWatch(ThresholdWatch, tag="function"):
    """`function_name` is looked up among what this host has loaded, and never imported."""

    function_name: str
    columns: tuple[str, ...]
    window: int
    threshold: float
    name: str = "function"

    def __post_init__(self) -> None:
        limits.check_name(self.function_name, "function")
        if not 1 <= (count := len(self.columns)) <= limits.MAX_COLUMNS:
            raise InputError(f"a watch takes 1 to {limits.MAX_COLUMNS} columns, not {count}")
        super().__post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.columns

    @property
    def statistic(self) -> SumsStatistic:
        # A node that lacks the function stops as it joins, not in the middle of a collection.
        registered(self.function_name)
        return SumsStatistic(len(self.columns), len(self.columns))

    @property
    def function(self) -> Function:
        return registered(self.function_name)

    @property
    def subject(self) -> str:
        return f"{self.function_name}({', '.join(self.columns)})"
