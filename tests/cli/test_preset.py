"""`--preset node` on a generated idle host, with a live coordinator's clock."""

import numpy as np
import pytest

from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.coordinator.machine import Fleet
from eigenwatch.protocol.tree import Settings
from eigenwatch.replay.simulator import Simulation
from eigenwatch.system.errors import InputError

SECONDS = 320


def opened(load_at, **options):
    """Memory wanders by hundredths, and the disk and the card each wake now and then."""
    random = np.random.default_rng(1)
    memory = 20 + random.normal(0, 0.004, SECONDS).cumsum() + 2 * (np.arange(SECONDS) >= load_at)
    chatter = 4096 * (random.random((SECONDS, 4)) < [0.005, 0.2, 0.01, 0.01])
    watches = WatchOptions(preset="node", **options).watches()
    fleet = Simulation(Fleet(Settings(watches, 1e5, 60)))
    fleet.start_node("x")
    for second, row in enumerate(np.column_stack([random.poisson(2, SECONDS), memory, chatter])):
        fleet.network.run_until(second + 0.5)
        fleet.step = second
        fleet.push("x", row[None])
    fleet.settle()
    return [
        (e["step"], e["columns"][0]["name"]) for e in fleet.events if e.get("change") == "opened"
    ]


@pytest.mark.parametrize("load_at", [75, 260], ids=["by the pooled model", "by the host"])
def test_it_is_quiet_until_two_points_of_memory_are_taken(load_at):
    ((second, column),) = opened(load_at)
    assert column == "memory" and load_at <= second <= load_at + 15


def test_without_least_spreads_the_idle_host_pages():
    assert opened(SECONDS, least_spread="")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpu", "COLUMN=NUMBER"),
        ("cpus=1", "not among"),
        ("cpu=-1", "between"),
        ("cpu=nan", "0 and"),
    ],
)
def test_a_bad_least_spread_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        WatchOptions(preset="node", least_spread=text).watches()
