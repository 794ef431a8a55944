"""Detectors relearn without a word if a kept attribute is renamed, so a stored state pins them.

The checkpoint holds 700 generated rows' learning, with a trouble of each kind and a dismissal.
"""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support.hosts import Checked, noise

from eigenwatch.node.checkpoint.checkpointer import last_checkpoint
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.host_check import Host

STORED = Path(__file__).parents[2] / "fixtures" / "v2" / "detectors.sqlite"


@pytest.fixture
def checkpoint(tmp_path):
    shutil.copy(STORED, tmp_path / "checkpoint.sqlite")
    return last_checkpoint(tmp_path)


@pytest.fixture
def host(checkpoint):
    host = Checked(2)
    host.intake = Intake(checkpoint.windows[0].kept.watch, Host("x", episodes=iter(range(9, 99))))
    host.now_s += 700 * host.period_s
    assert checkpoint.restore([host.intake], log=pytest.fail)
    return host


def unpacked(learned):
    rest = msgspec.msgpack.decode(learned["rest"].tobytes())
    del rest["moved.scorer."]["fit_at"]  # a restart fits at once, and sets the next time anew
    del rest["outbox."]  # its findings are compared by themselves
    rest.pop("silent.", None)
    return {**learned, "rest": rest, "flow": None}


def test_stored_detectors_open_whole(checkpoint, host):
    assert [(f.kind, f.began.row, bool(f.ended)) for f in host.findings] == [
        ("moved", 301, True),
        ("gaps", 401, True),
        ("frozen", 480, True),
        ("gaps", 686, False),
        ("moved", 691, False),
    ]
    stored = checkpoint.windows[0].learned
    np.testing.assert_equal(unpacked(host.intake.learned()), unpacked(stored))


def test_stored_detectors_end_their_troubles_and_page_before_new_ones_could_start(host):
    rows = noise(190, 2, seed=1)
    rows[170:, 0] -= 20
    new = host.push(rows)
    assert [(finding.kind, finding.began.row) for finding in new] == [("moved", 871)]
    assert [finding for finding in host.findings if not finding.ended] == new
