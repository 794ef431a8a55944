"""One host's detectors, fed generated rows."""

from string import ascii_letters

import numpy as np

from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.watches.covariance.watch import CovarianceWatch

DAY = 1_440
START_S = 1_700_006_400


def noise(rows, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


class Checked:
    def __init__(self, width=3, period_s=60.0, host=None, **options):
        watch = CovarianceWatch(tuple(ascii_letters[:width]), DAY, **options)
        self.intake, self.period_s = Intake(watch, host or Host("h")), period_s
        self.now_s = START_S

    @property
    def check(self):
        return self.intake.self_check

    @property
    def findings(self):
        return list(self.check.outbox.findings.values())

    def push(self, rows, batch=None):
        """Returns the findings that are new."""
        known, batch = set(self.check.outbox.findings), batch or len(rows)
        times_s = self.now_s + self.period_s * np.arange(len(rows))
        self.now_s += self.period_s * len(rows)
        for start in range(0, len(rows), batch):
            self.intake.push(rows[start : start + batch], times_s[start : start + batch])
        return [finding for finding in self.findings if finding.episode not in known]

    def restart(self):
        learned = {name: array.copy() for name, array in self.intake.learned().items()}
        self.intake = Intake(self.intake.watch, Host("h", episodes=iter(range(1_000, 2_000))))
        assert self.intake.recall(learned)


def found_in(rows, **options):
    return Checked(rows.shape[1], **options).push(rows)
