"""A covariance watch, as lean sees it."""

from typing import Protocol, cast

from eigenwatch.models.arrays import Vector
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.wire.records import ProtocolError, expect_size
from eigenwatch.watches.covariance.lean.slack import scaled, widened


class CovarianceSettings(Protocol):
    """The watches import the strategies, so `CovarianceWatch` cannot be named here."""

    check: str
    floor: float
    tolerance: float | None

    def floor_of(self, moments: Moments) -> Vector: ...


def settings_of(watch: Watch) -> CovarianceSettings:
    return cast(CovarianceSettings, watch)


class WatchedMoments:
    def __init__(self, watch: Watch) -> None:
        self.settings = settings_of(watch)
        self.statistic, self.columns = watch.statistic, len(watch.fields)
        self.window = watch.window
        self.floor = self.settings.floor

    def unpack(self, statistic: Vector) -> Moments:
        if expect_size(statistic, self.statistic.size)[0] < 0:
            raise ProtocolError("a statistic with a negative weight")
        return Moments.unpack(statistic, self.columns)

    def resolved(self, moments: Moments) -> Moments:
        """With the part of its floor that is no fraction of the variance, as a flat column's is."""
        rest = self.settings.floor_of(moments) - self.floor * moments.covariance.diagonal()
        return widened(moments, moments.count * rest.clip(min=0))

    def fraction_of(self, moments: Moments, fraction: float) -> Moments:
        """As a slack, with the whole floor."""
        slack = scaled(self.resolved(moments), fraction)
        return widened(slack, self.floor * slack.scatter.diagonal())
