"""A node's own copies of the functions that its coordinator watches."""

from dataclasses import dataclass
from typing import Any

from eigenwatch.cli.options.groups import watch_tables
from eigenwatch.system.options import OptionGroup, option


@dataclass(frozen=True, kw_only=True)
class FunctionOptions(OptionGroup):
    function: list[str] | None = option(
        "MODULE:NAME", "Load a function that the coordinator watches. Repeats."
    )
    watch: list[Any] | None = watch_tables()

    def paths(self) -> list[str]:
        """Those named by flags, and by the configuration's `[[watch]]` tables."""
        listed = [str(table["function"]) for table in self.watch or () if "function" in table]
        return [*(self.function or ()), *listed]

    def load(self) -> None:
        if self.paths():
            from eigenwatch.watches.threshold.plugins import load_functions

            load_functions(self.paths())
