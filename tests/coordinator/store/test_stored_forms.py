"""Models and references outlive upgrades, new defaults and new fields."""

import hashlib
import shutil
from pathlib import Path

import msgspec
import pytest
from support.stores import resumed

from eigenwatch.coordinator.machine import CoordinatorMachine, Fleet
from eigenwatch.coordinator.store.database import Store
from eigenwatch.coordinator.store.journal import Journal
from eigenwatch.coordinator.store.schema import version_2_digest
from eigenwatch.protocol.tree import Settings
from eigenwatch.protocol.wire.forms import to_stored
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CovarianceWatch
from eigenwatch.watches.drift.survey import Survey
from eigenwatch.watches.threshold.ratio import RatioWatch

STORED = Path(__file__).parents[2] / "fixtures/v2/incidents/coordinator/coordinator.sqlite"
LOAD = CovarianceWatch(("a", "b", "c"), 300, strategy=Lean(), name="load")
ERRORS = RatioWatch("failed", "served", 300, 0.2, name="errors")
FEATURES = Survey(("x", "kind"), ("", ""), 300, name="features")
WATCHES = LOAD, ERRORS, FEATURES


@pytest.fixture
def store(tmp_path):
    store = Store(Path(shutil.copy(STORED, tmp_path)))
    yield store
    store.close()


def test_version_2_keeps_its_models_and_its_survey_under_another_strategy(store):
    resumption = resumed(store, WATCHES)
    assert resumption.answers.keys() == {"load", "errors", "features"}
    load = resumption.answers["load"]
    assert load.model.vector[1:4].tolist() == load.announcement.mean.tolist()
    (surveyed,) = resumption.successors.values()
    assert [(f.name, sum(f.counts)) for f in surveyed.features] == [("x", 1_500), ("kind", 1_500)]
    assert store.warnings == []


def test_a_resumed_survey_is_stored_again_by_field_name(store):
    machine = CoordinatorMachine(Fleet(Settings(WATCHES, 1, 1)), 1, resumed(store, WATCHES))
    Journal(machine, store).advance(0)
    assert list(store.note("successors")) == [to_stored(FEATURES).hex()]
    assert resumed(store, WATCHES).successors == machine.successors


def test_a_changed_question_starts_afresh(store):
    changed = (
        LOAD.replace(tolerance=0.3),
        ERRORS.replace(threshold=0.3),
        FEATURES.replace(types=("category", "")),
    )
    resumption = resumed(store, changed)
    assert (resumption.answers, resumption.successors) == ({}, {})


def test_a_field_or_strategy_that_is_added_or_dropped_loses_no_model(store):
    stored = msgspec.msgpack.decode(to_stored(LOAD)) | {"dropped": 1, "strategy": {"tag": "gone"}}
    del stored["sensitivity"]
    store.execute("UPDATE answers SET watch = ?", msgspec.msgpack.encode(stored))
    assert resumed(store, [LOAD]).answers.keys() == {"load"}
    assert resumed(store, [LOAD.replace(sensitivity=2.0)]).answers == {}


@pytest.mark.parametrize(
    ("settings", "written"),
    [
        ({}, []),
        ({"least": 0.01}, [0.01]),
        ({"span_s": 60.0}, [0.005, ["drift escrow"], "drift", 60.0]),
    ],
)
def test_a_survey_is_found_by_the_bytes_that_version_2_hashed(settings, written):
    hashed = msgspec.msgpack.encode(["survey", ["x"], [""], 300, *written])
    survey = Survey(("x",), ("",), 300, **settings)
    assert version_2_digest(survey) == hashlib.sha256(hashed).digest()
