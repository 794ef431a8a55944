import pytest
from support.chaos import Storm, failure

from eigenwatch.coordinator.machine import CoordinatorMachine


@pytest.mark.parametrize("first", range(0, 36, 12))
def test_the_fleet_recovers_from_seeded_faults_and_keeps_its_promise(first):
    assert [text for text in map(failure, range(first, first + 12)) if text] == []


@pytest.mark.parametrize(
    "seed", [472, 1339, 1355, 3511, 6047, 8776, 15663, 33469, 36444, 61886, 71598, 76880]
)
def test_seeds_that_once_found_a_fault(seed):
    assert failure(seed) is None


def test_a_storm_replays_exactly():
    assert Storm(11).run() == Storm(11).run() != Storm(12).run()


def test_storms_catch_a_coordinator_that_ignores_changes_of_membership(monkeypatch):
    note_changes = CoordinatorMachine._note_changes

    def only_the_first(machine):
        if not any(monitor.answer for monitor in machine.monitors.values()):
            note_changes(machine)

    monkeypatch.setattr(CoordinatorMachine, "_note_changes", only_the_first)
    assert any(map(failure, range(20)))
