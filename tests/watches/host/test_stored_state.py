"""What the detectors of the second release learned is carried over.

The checkpoint holds 700 generated rows' learning, with a trouble of each kind and a dismissal.
"""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from support.hosts import Checked, noise

import eigenwatch.watches.kinds  # noqa: F401
from eigenwatch.node.checkpoint.checkpointer import last_checkpoint
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.protocol.monitor.watch import Host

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


def test_stored_detectors_open_whole(checkpoint, host):
    assert [(f.kind, f.began.row, bool(f.ended)) for f in host.findings] == [
        ("moved", 301, True),
        ("gaps", 401, True),
        ("frozen", 480, True),
        ("gaps", 686, False),
        ("moved", 691, False),
    ]
    stored, learned = checkpoint.windows[0].learned, host.intake.learned()
    history = "moved.scorer.history."
    np.testing.assert_equal(learned[f"{history}table"], stored[f"{history}buckets"])
    old, new = (msgspec.msgpack.decode(one["rest"].tobytes()) for one in (stored, learned))
    for part, name in (
        ("gaps.", "usual"),
        ("gaps.", "excess"),
        ("frozen.", "runs"),
        ("", "progress"),
    ):
        assert new[part][name] == old[part][name]


def test_a_stored_dismissal_still_excuses_its_like_after_another_restart(host):
    host.restart()
    rows = noise(500, 2, seed=1)
    rows[200:220, 0] += 15
    rows[400:420, 0] += 40
    assert [finding.began.row for finding in host.push(rows)] == [1_101]


def test_stored_detectors_end_their_troubles_and_page_before_new_ones_could_start(host):
    rows = noise(190, 2, seed=1)
    rows[170:, 0] -= 20
    new = host.push(rows)
    assert [(finding.kind, finding.began.row) for finding in new] == [("moved", 871)]
    assert [finding for finding in host.findings if not finding.ended] == new
