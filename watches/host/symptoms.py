"""What a node finds when it checks itself against its own history."""

from collections.abc import Hashable

from eigenwatch.protocol.tree import Count, NodeNews
from eigenwatch.protocol.wire.records import record

MOVED, FROZEN, SILENT, WELL = KINDS = "moved", "frozen", "silent", "well"


@record("symptom")
class Symptom(NodeNews):
    """Up to the coordinator. Frozen and silent last until the node says that it is well."""

    counts_as = "symptom_"
    name: str
    watch: int
    kind: str
    severity: float = 0.0
    columns: tuple[Count, ...] = ()
    """The columns that moved most, with their shares in per cent."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"unknown symptom {self.kind[:40]!r}")

    @property
    def slot(self) -> Hashable:
        return self.tag, self.name, self.watch, self.kind == MOVED
