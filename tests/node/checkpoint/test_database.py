"""A checkpoint writes what has changed, and holds one instant."""

import sqlite3
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.truth import rows_of

from eigenwatch.node.checkpoint import database
from eigenwatch.node.checkpoint.checkpointer import last_checkpoint
from eigenwatch.node.checkpoint.database import CheckpointWriter
from eigenwatch.node.checkpoint.format import Checkpoint, Now
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("a", "b"), 50)


class Folder:
    def __init__(self, path, *intakes):
        self.path, self.intakes = Path(path), intakes
        self.file = self.path / "checkpoint.sqlite"
        self.writer = CheckpointWriter(self.file)

    def jobs(self, now=Now()):
        return self.writer.jobs(lambda: Checkpoint.of("n", self.intakes, None, now))

    def write(self, now=Now()):
        """Returns the bytes that it took."""
        before = psutil.Process().io_counters().write_chars
        for job in self.jobs(now):
            job()
        return psutil.Process().io_counters().write_chars - before

    def restarted(self, now=Now()):
        after = Folder(self.path, *(Intake(intake.watch) for intake in self.intakes))
        restored = last_checkpoint(self.path).restore(after.intakes, now)
        for intake in after.intakes:
            after.writer.go_on_from(restored[intake.watch.name].rows, intake.memory.window.rows())
        return after


FATES = st.sampled_from(["finished", "cut short", "restarted", "deleted first"])


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 70), st.integers(0, 30), FATES), max_size=6), st.booleans()
)
def test_it_holds_the_instant_of_the_last_that_was_finished(monkeypatch, story, timed):
    monkeypatch.setattr(database, "_CHUNK_VALUES", 14)
    watch, counted, held = WATCH.replace(span_s=40 if timed else None), 0, None

    def push(count):
        nonlocal counted
        numbers, counted = np.arange(counted, counted + count, dtype=float), counted + count
        folder.intakes[0].push(np.column_stack((numbers, -numbers)), None, numbers)
        folder.intakes[0].age(counted)

    with tempfile.TemporaryDirectory() as path:
        folder = Folder(path, Intake(watch))
        for before, during, fate in [(0, 0, "finished"), *story]:
            push(before)
            if fate == "deleted first":
                folder.file.unlink()
            taken = []

            def take(taken=taken, folder=folder):
                taken[:] = rows_of(folder.intakes[0].memory.window), Now(counted, counted + 1e6)
                return Checkpoint.of("n", folder.intakes, None, taken[1])

            for job in folder.writer.jobs(take):
                if fate == "cut short" and getattr(job, "func", job).__name__ == "_finish":
                    folder.writer.abandon()
                    break
                job()
                push(during)
            else:
                held = taken[0]
            now = taken[1]
            after = folder.restarted(now)
            assert np.array_equal(rows_of(after.intakes[0].memory.window), held)
            assert not timed or np.array_equal(after.intakes[0].timed.times_s(0), held[:, 0])
            folder = after if fate == "restarted" else folder


def test_its_cost_follows_the_new_rows_even_after_a_restart_and_its_size_levels_off(tmp_path):
    random = np.random.default_rng(0)
    folder = Folder(tmp_path, Intake(CovarianceWatch(tuple("abcdefgh"), 50_000)))
    folder.intakes[0].push(random.normal(size=(50_000, 8)))
    whole = folder.write()
    assert whole > 50_000 * 8 * 8
    folder = folder.restarted()
    folder.intakes[0].push(random.normal(size=(40, 8)))
    assert folder.write() < whole / 15
    for _ in range(20):
        folder.intakes[0].push(random.normal(size=(10_000, 8)))
        folder.write()
    assert folder.file.stat().st_size < 1.7 * whole


def test_a_watch_keeps_its_window_when_another_is_added_or_removed(tmp_path):
    other, added = (WATCH.replace(window=n, name=str(n)) for n in (20, 30))
    folder, rows = Folder(tmp_path, Intake(other), Intake(WATCH)), np.arange(100.0).reshape(-1, 2)
    for intake in folder.intakes:
        intake.push(rows)
    folder.write()
    intakes = Intake(WATCH), Intake(added)
    assert last_checkpoint(tmp_path).restore(intakes).keys() == {WATCH.name}
    assert np.array_equal(rows_of(intakes[0].memory.window), rows)
    Folder(tmp_path, intakes[1]).write()
    with sqlite3.connect(folder.file) as db:
        assert db.execute("SELECT count(*) FROM chunks").fetchone() == (0,)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE chunks SET data = zeroblob(length(data))", "damaged"),
        ("DELETE FROM chunks", "damaged"),
        ("UPDATE blocks SET data = x'00' WHERE part = 'contents'", "damaged"),
        ("PRAGMA user_version = 99", "newer Eigenwatch"),
    ],
)
def test_a_damaged_or_newer_one_is_refused_and_left_alone(tmp_path, statement, cause):
    folder = Folder(tmp_path, Intake(WATCH))
    folder.intakes[0].push(np.ones((9, 2)))
    folder.write()
    with sqlite3.connect(folder.file) as db:
        db.execute(statement)
    stored = folder.file.read_bytes()
    with pytest.raises(InputError, match=cause):
        last_checkpoint(tmp_path)
    assert folder.file.read_bytes() == stored
