"""A host goes on with the columns that it has, whatever its source. All rows are generated."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
import zmq
from support.fleets import Rig, with_watches

from eigenwatch.node.checkpoint.format import Checkpoint
from eigenwatch.node.intake.feed import Feed
from eigenwatch.node.sources import SourceOptions, open_source
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat
from eigenwatch.watches.covariance.watch import CovarianceWatch

BEFORE, AFTER = CovarianceWatch(("cpu",), 20), CovarianceWatch(("added", "cpu"), 20)


class Fed(Rig):
    """A simulated node that reads a real source."""

    def __init__(self, watch, name, kept=None, **options):
        super().__init__(watch, nodes=1)
        self.node, options = self.nodes["n0"], SourceOptions(interval_s=0.02, **options)
        if kept:
            kept.restore(self.node.intakes.values())
        self.source = open_source(str(name), TableFormat(), options, Security(), print)
        self.live = Feed(self.source, self.node, print)

    def read(self, rows):
        """Returns what the coordinator has then heard."""
        (intake,) = self.node.intakes.values()
        goal = intake.rows + rows
        while intake.rows < goal:
            self.live.follow_watches()
            self.live.pour(self.live.read())
        self.network.turn(self.addresses["n0"])
        self.settle()
        return self.coordinator.membership.members["n0"].intakes["covariance"]

    def reload(self, watch):
        self.reconfigure(with_watches(self.fleet, watch))
        self.settle()


@pytest.fixture(params=["file", "socket", "exporter", "host"])
def fed(request, tmp_path, exporter):
    """A node that watches `cpu`, and a way to give it twelve more rows of that alone."""
    exporter.text, rows, path = "cpu 1\n", "1\n" * 12, tmp_path / "rows.csv"
    if request.param == "file":
        with path.open("w", buffering=1) as file:
            file.write("cpu\n")
            yield Fed(BEFORE, path, follow=True), lambda: file.write(rows)
    elif request.param == "socket":
        fleet = Fed(BEFORE, "tcp://127.0.0.1:0")
        with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
            sender.connect(fleet.source.address)
            yield fleet, lambda: sender.send_string("cpu\n" + rows)
    else:
        yield Fed(BEFORE, exporter.url if request.param == "exporter" else "host"), lambda: None


def test_a_reload_that_adds_a_column_leaves_a_host_out_of_the_model_and_is_no_fault(fed):
    fleet, give = fed
    give(), fleet.read(12)
    check = fleet.node.intakes["covariance"].self_check
    fleet.reload(AFTER)
    give()
    status = fleet.read(12)
    assert (status.left_out, status.fault, status.flowing) == (("added",), None, True)
    assert fleet.node.intakes["covariance"].self_check is check


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_lacking_column_is_an_error_only_at_a_first_start(tmp_path, suffix):
    path, frame = tmp_path / f"rows{suffix}", pd.DataFrame({"cpu": np.arange(12.0)})
    frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
    with pytest.raises(InputError, match="no column named 'added'"):
        Fed(AFTER, path).read(12)
    first = Fed(BEFORE, path)
    first.read(12)
    kept = Checkpoint.of("n0", first.node.intakes.values(), None)
    status = Fed(AFTER, path, kept).read(12)
    assert (status.left_out, status.fault) == (("added",), None)


def test_a_rotated_file_that_has_lost_a_column_is_a_fault_and_stops_no_node(tmp_path):
    (path := tmp_path / "rows.csv").write_text("cpu,added\n" + "1,2\n" * 12)
    fleet = Fed(AFTER, path, follow=True)
    assert not fleet.read(12).fault
    path.write_text("other,cpu\n" + "5,3\n" * 12)
    assert fleet.read(12).fault == "gets no complete rows: added is empty"


def test_only_a_pipe_is_missed_when_it_ends(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    sources = (Fed(BEFORE, name).source for name in ("-", pipe, __file__, tmp_path))
    faults = [source.fault_at_end for source in sources]
    assert faults == ["has lost its standard input", f"has lost its pipe {pipe}", "", ""]


async def test_sighup_does_not_stop_a_node(fleet):
    await fleet.start("a", 2)
    node = await fleet.node("n", "--source", "-")
    await fleet.coordinator.event("member", node="n")
    node.process.send_signal(signal.SIGHUP)
    await node.write("a\n1\n3\n")
    assert (await fleet.model(bool))["mean"] == [2]
