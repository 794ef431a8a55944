"""Users' code, well and badly behaved. The environment variable MARKS names a scratch folder."""

import os
import sys
import threading
from pathlib import Path

import numpy as np

from eigenwatch.maps.queue.messages import LEASE_S


def _pass_gate():
    """A worker may make one tile for each byte written to the pipe `gate`."""
    if "worker" in sys.argv:
        with open(Path(os.environ["MARKS"], "gate"), "rb", buffering=0) as gate:
            Path(os.environ["MARKS"], f"waiting-{os.getpid()}").touch()
            gate.read(1)
            threading.Event().wait(LEASE_S)  # so slow that no lease holds two tiles
            Path(os.environ["MARKS"], f"waiting-{os.getpid()}").unlink()


class NearestMean:
    def fit(self, pixels, classes):
        self.means = np.array([pixels[classes == c].mean(axis=0) for c in np.unique(classes)])

    def predict(self, pixels):
        return ((pixels[:, None] - self.means) ** 2).sum(axis=2).argmin(axis=1) + 1


class Gated(NearestMean):
    def predict(self, pixels):
        _pass_gate()
        return super().predict(pixels)


class Unteachable:
    def fit(self, pixels, classes):
        raise RuntimeError("will not learn")


def bright(bands):
    return (bands[0] > 1500) + 1


def fractions(bands):
    return bands[0] / 2


def fails_in_the_corner(bands):
    if bands.shape[1:] == (4, 22):
        raise ZeroDivisionError("no corners")
    return bright(bands)


def hangs_in_the_corner(bands):
    if bands.shape[1:] == (4, 22):
        threading.Event().wait()
    return bright(bands)
