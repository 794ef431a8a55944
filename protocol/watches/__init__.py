"""The kinds of watch. Importing this package teaches the codec all of them."""

from eigenwatch.protocol.watches.covariance import CovarianceWatch
from eigenwatch.protocol.watches.drift import DriftWatch, Survey
from eigenwatch.protocol.watches.function import FunctionWatch
from eigenwatch.protocol.watches.gain import GainWatch
from eigenwatch.protocol.watches.histogram import HistogramWatch
from eigenwatch.protocol.watches.ratio import RatioWatch

__all__ = [
    "CovarianceWatch",
    "DriftWatch",
    "FunctionWatch",
    "GainWatch",
    "HistogramWatch",
    "RatioWatch",
    "Survey",
]
