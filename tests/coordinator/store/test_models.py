"""A model is stored once, in binary, and read back with the same content."""

import numpy as np
import pytest
from support.fleets import Rig
from support.stores import page_of, resumed

from eigenwatch.coordinator.store.database import Store
from eigenwatch.protocol.events import from_json, to_json
from eigenwatch.watches.covariance.watch import CovarianceWatch

WIDTH = 48
WATCH = CovarianceWatch(tuple(f"c{n}" for n in range(WIDTH)), 200)


@pytest.fixture(scope="module")
def rig():
    """Its later models follow the signs of the earlier, and two of its columns are flat."""
    rig, random = Rig(WATCH, 2, timeout_s=1), np.random.default_rng(0)
    for _ in range(4):
        mixing = random.normal(size=(WIDTH, WIDTH)) * (np.arange(WIDTH) > 1)
        rig.feed_all(lambda _, mixing=mixing: random.normal(size=(200, WIDTH)) @ mixing + 1e6)
    return rig


@pytest.fixture
def store(rig, tmp_path):
    store = Store(tmp_path / "coordinator.sqlite")
    store.commit(list(map(from_json, rig.events)), [(WATCH, rig.monitor.answer)])
    yield store
    store.close()


def test_every_event_reads_back_exactly(rig, store):
    assert len(rig.of_kind("model")) >= 4
    assert page_of(store) == [event | {"id": n} for n, event in enumerate(rig.events, 1)]


def test_the_answer_resumes_bit_for_bit_without_a_second_copy(rig, store):
    answer = resumed(store, [WATCH]).answers[WATCH.name]
    assert answer.model.vector.tobytes() == rig.monitor.answer.model.vector.tobytes()
    assert to_json(answer.announcement) == to_json(rig.monitor.announcement)
    triangle_bytes = 8 * WIDTH * (WIDTH + 1) // 2
    assert store.execute("SELECT max(length(matrix)) FROM events")[0][0] < 1.01 * triangle_bytes
    assert store.execute("SELECT length(model) FROM answers")[0][0] < 0.2 * triangle_bytes


def test_the_light_form_lacks_only_the_matrices(store):
    for light, whole in zip(page_of(store, light=True), page_of(store), strict=True):
        lacking = {"covariance", "eigenvectors"} if whole["event"] == "model" else set()
        assert light == {name: whole[name] for name in whole.keys() - lacking}


@pytest.mark.parametrize(
    "damage",
    [
        "body = substr(body, 1, 40)",
        "body = CAST(x'fffe00' AS TEXT)",
        "body = replace(body, 'rows', 'rowz')",
        "body = '[]', checksum = NULL",
        "matrix = substr(matrix, 1, 100)",
    ],
)
def test_a_damaged_event_is_named_once_and_the_rest_are_read(store, damage):
    every, last = page_of(store), page_of(store, kinds=["model"])[-1]["id"]
    store.execute(f"UPDATE events SET {damage} WHERE id = ?", last)
    assert resumed(store, [WATCH]).answers == {}
    assert page_of(store) == [event for event in every if event["id"] != last]
    first, second = (warning.text for warning in store.warnings)
    assert f"event {last} (model) is damaged" in first
    assert "a new one will be seeded" in second
    assert len(store.execute("SELECT id FROM events")) == len(every)
