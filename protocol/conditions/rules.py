"""What the user has said counts as an incident."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.limits import MAX_WAIT_S
from eigenwatch.system.errors import InputError

_LIVE_SPAN_S = 300.0
CALM_SPANS = 3
"""For how long a fault that has passed may still turn out to be spreading."""
LEAST_TOGETHER = 10.0
"""Seconds or rows. Hosts need different numbers of rows to find the same fault."""
URGENT = 2
"""Times what it takes to page, at which a move has a high priority."""


@dataclass(frozen=True, slots=True)
class IncidentRules:
    """Durations are in seconds, or in a replay with a window of rows, in rows."""

    level: float | None = None
    """The severity that opens one. Default: a tenth more than the tolerance allows."""
    span: float | None = None
    """The short time in which the model must move that far."""
    hold: float | None = None
    references: Mapping[str, Sequence[Moments]] = field(default_factory=dict)
    """Baselines from files, in consecutive blocks, by the name of their watch.

    One with no blocks asks for that watch's first model.
    """
    pin_first_model: bool = False
    default_spans: Mapping[str, float] = field(default_factory=dict)
    """A replay's, by the name of the watch."""
    callers: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Those that call each host."""

    def __post_init__(self) -> None:
        for name, value in (("--incident-level", self.level), ("--incident-span", self.span)):
            if value is not None and not 0 < value <= MAX_WAIT_S:
                raise InputError(f"{name} must be a positive number, not {value:g}")
        if self.hold is not None and not 0 <= self.hold <= MAX_WAIT_S:
            raise InputError(f"--baseline-hold must be 0 or more, not {self.hold:g}")

    def of(self, watch: str) -> "IncidentRules":
        return replace(self, pin_first_model=True) if self.references.get(watch) == () else self

    def level_at(self, tolerance: float) -> float:
        return self.level or -1.1 * math.log1p(-tolerance)

    def span_of(self, watch: str) -> float:
        return self.span or self.default_spans.get(watch, _LIVE_SPAN_S)

    def hold_of(self, watch: str) -> float:
        return self.span_of(watch) if self.hold is None else self.hold
