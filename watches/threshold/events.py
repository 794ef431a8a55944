"""What a threshold watch announces."""

from typing import Literal

from eigenwatch.protocol.events.answers import WatchEvent


class Verdict(WatchEvent, tag="verdict", frozen=True):
    above: bool
    subject: str
    value: float | None
    threshold: float
    band: float
    rows: int
    cause: Literal["seed", "data", "membership"]
    term: str | None = None

    @property
    def text(self) -> str:
        return f"{self.subject} is {'' if self.above else 'not '}above {self.threshold:g}"
