"""Followed files, the socket and the host."""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import zmq
from support.processes import eventually
from zmq.utils.monitor import recv_monitor_message

from eigenwatch import InputError
from eigenwatch.node.sources import SourceOptions, open_source
from eigenwatch.node.sources.host import COLUMNS
from eigenwatch.protocol.transport.keys import Key, Security
from eigenwatch.tables import TableFormat
from eigenwatch.tables.source import Request

SENDER = Path(__file__).parents[3] / "examples" / "sender.py"


class Opened:
    def __init__(
        self, name, options=SourceOptions(), security=Security(), fields=("a",), **request
    ):
        self.events, self.bad_lines = [], []
        self.source = open_source(str(name), TableFormat(), options, security, self.events.append)
        self.tables = self.source.tables(Request(fields, (), self.bad_lines.append, **request))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


async def test_a_followed_file_loses_and_repeats_nothing(tmp_path, next_rows):
    path, old = tmp_path / "log.csv", tmp_path / "log.csv.1"
    opened = Opened(path, SourceOptions(follow=True))
    first = asyncio.ensure_future(next_rows(opened.tables, 1))
    await eventually(lambda: opened.events, "it to wait for the file")
    append(path, "a,b\n1,0\n2")
    assert await first == [1]
    append(path, "2,0\n")
    assert await next_rows(opened.tables, 1) == [22]

    path.rename(old)
    path.touch()
    append(old, "3,0\n")  # the writer has not reopened yet
    assert await next_rows(opened.tables, 1) == [3]
    append(old, "4,0\n")
    append(path, "b,a\n0,5\n")
    assert await next_rows(opened.tables, 2) == [4, 5]

    path.write_text("0,6\n0,7\n0,8\n")  # truncated, with no header, and already longer than it was
    assert await next_rows(opened.tables, 3) == [6, 7, 8]
    assert opened.source.position.rows == 3
    path.write_bytes(bytes(20) + b"0,9\n")  # truncated under a writer that kept its offset
    assert await next_rows(opened.tables, 1) == [9]
    assert opened.bad_lines == []
    path.write_text("x,y\n0,10\n")
    with pytest.raises(InputError, match="no column named 'a'"):
        await next_rows(opened.tables, 1)


async def test_a_window_by_time_leaves_out_the_backlog(tmp_path, next_rows):
    path = tmp_path / "log.csv"
    append(path, "a,b\n1,0\nbad\n")
    opened = Opened(path, SourceOptions(follow=True), only_new=True)
    new = asyncio.ensure_future(next_rows(opened.tables, 1))
    await eventually(lambda: opened.bad_lines, "it to pass over the backlog")
    append(path, "2,0\n")
    assert await new == [2]


async def test_a_restarted_node_takes_up_a_rotated_file_where_it_left_off(fleet, tmp_path):
    await fleet.start(
        "a", 50, "--rate", "a", "--warmup", 0, "--tolerance", 0.01, "--strategy=escrow"
    )
    path = tmp_path / "log.csv"
    append(path, "a\n0\n1\n3\n")
    options = "--source", path, "--follow", "--state", tmp_path / "state", "--checkpoint-every", 0.1
    node = await fleet.node("n", *options)
    await fleet.model(lambda model: model["rows"] == 2)
    path.rename(tmp_path / "old")
    append(path, "a\n6\n10\n")
    await fleet.model(lambda model: model["rows"] == 4)
    node.process.send_signal(signal.SIGTERM)
    assert (await node.finish()).code == 0

    append(path, "15\n21\n")
    await fleet.node("n", *options)
    model = await fleet.model(lambda model: model["rows"] > 4)
    assert (model["rows"], model["mean"]) == (6, [3.5])  # the rises 1 to 6, once each


@pytest.fixture
def push():
    context, sockets = zmq.Context(), []

    def connect(address, key=None, server=None):
        sockets.append(socket := context.socket(zmq.PUSH))
        if key:
            socket.curve_secretkey, socket.curve_publickey = map(
                bytes.fromhex, (key.secret, key.public)
            )
            socket.curve_serverkey = bytes.fromhex(server.public)
        sockets.append(socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH))
        socket.connect(address)
        return socket

    yield connect
    context.destroy(linger=0)


async def test_a_socket_takes_json_and_csv_and_survives_nonsense(push, next_rows):
    opened = Opened("tcp://127.0.0.1:0")
    sender = push(opened.source.address)
    messages = (
        b'{"a":1}',
        b'{"a":2}\n{"A":0,"a":3}\n',
        b"b;a\n0;4,5",
        b"x,y\n1,2",
        b"\0\xff",
        b"{oops",
    )
    for message in (*messages, b"", b"a\n6"):
        sender.send(message)
    np.testing.assert_equal(await next_rows(opened.tables, 6), [1, 2, 3, 4.5, np.nan, 6])
    assert len(opened.bad_lines) == 3 and "no column named 'a'" in opened.bad_lines[0]


async def test_a_keyed_socket_admits_only_allowed_senders(push, next_rows, tmp_path):
    own, friend, stranger = (Key.generate(name) for name in ("own", "friend", "stranger"))
    (tmp_path / friend.public).write_text("friend")
    opened = Opened("tcp://127.0.0.1:0", SourceOptions(allow=tmp_path), Security(own))
    refused = push(opened.source.address, stranger, own)
    refused.send_json({"a": -1})
    handshakes = refused.get_monitor_socket()
    await eventually(lambda: handshakes.poll(0), "the refusal")
    assert recv_monitor_message(handshakes)["event"] == zmq.EVENT_HANDSHAKE_FAILED_AUTH
    for value, key in enumerate((own, friend)):
        push(opened.source.address, key, own).send_json({"a": value})
        assert await next_rows(opened.tables, 1) == [value]


async def test_the_sender_example_seeds_a_model(fleet):
    await fleet.start("latency,size", 500)
    node = await fleet.node("n", "--source", "tcp://127.0.0.1:0")
    address = (await node.event("source"))["address"]
    sender = await asyncio.create_subprocess_exec(sys.executable, SENDER, "--to", address)
    assert await sender.wait() == 0
    assert (await fleet.model(bool))["mean"] == pytest.approx([0.2, 1_000], rel=0.1)


async def test_several_nodes_watch_one_host(fleet):
    await fleet.start(",".join(COLUMNS), 10, "--expect", 2)
    for name in "ab":
        await fleet.node(name, "--source", "host", "--interval", 0.02)
    model = await fleet.model(lambda model: model["rows"] == 20)
    means = dict(zip(model["columns"], model["mean"], strict=True))
    assert 0 < means["memory"] < 100 and 0 <= means["cpu"] <= 100 and min(means.values()) >= 0


def test_the_host_source_sees_a_busy_processor():
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            pass

    spinner = threading.Thread(target=spin)
    spinner.start()
    try:
        tables = Opened("host", SourceOptions(interval_s=0.2), fields=("CPU",)).tables
        assert next(tables)["CPU"][0] > 50 / os.cpu_count()
    finally:
        stop.set()
        spinner.join()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["tcp://0.0.0.0:0"], "needs --key"),
        (["udp://127.0.0.1:1"], "is not an address"),
        (["tcp://127.0.0.1:0", "--source-allow", "."], "needs --key"),
        (["host", "--interval", "0"], "the interval must be"),
        (["host", "--follow"], "--follow takes a file"),
        (["absent.csv"], "there is no file absent.csv"),
        (["rows.csv.gz", "--follow"], "plain CSV or JSON Lines"),
        (["-", "--checkpoint-every", "0"], "checkpoints must be"),
    ],
)
def test_a_source_that_cannot_work_is_refused_before_joining(cli, options, cause):
    nowhere = "--coordinator", "tcp://127.0.0.1:0"
    assert cause in cli("node", *nowhere, "--source", *options).refusal()


def test_a_table_as_a_spreadsheet_saves_it_splits_like_a_clean_one(cli, tmp_path):
    clean = "t,host,a\n2024-01-13 08:00,web 1,1.5\n2024-01-13 09:00,web 1,1002.5\n"
    saved = (
        "\ufeffExport\r\n\r\n T ;Host;A\r\n13.01.2024 08:00;web\xa01;1,5\r\n;;\r\n"
        "13.01.2024 09:00;web 1 ;1.002,5\r\n;;\r\n"
    )
    models = []
    for text in (clean, saved):
        (tmp_path / "in.csv").write_bytes(text.encode())
        options = "--by", "host", "--time", "t", "--columns", "a", "--window", "1d", "--json"
        models.append(cli("simulate", tmp_path / "in.csv", *options).events("model"))
    assert models[0] == models[1] and models[0][0]["mean"] == [502]
