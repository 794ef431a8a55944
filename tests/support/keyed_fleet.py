"""A coordinator with keys on loopback, and callers that speak to it without the product's link."""

import json

import numpy as np
import psutil
import zmq
from zmq.utils.monitor import parse_monitor_message

from eigenwatch.protocol.transport.keys import Key
from eigenwatch.protocol.wire.codec import FrameHeader, decode_frame, encode_frame
from eigenwatch.protocol.wire.forms import encode_record
from support.processes import eventually

WINDOW = 20
_REFUSED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class KeyedFleet:
    """Its node timeout is longer than any test, so nothing here is the work of a timeout."""

    def __init__(self, folder, cli, daemons):
        self._folder, self._cli, self._daemons = folder, cli, daemons
        self._config = "--config", folder / "coordinator.toml"
        self._context = zmq.Context()
        self._callers = []
        self._run("init", folder, "--columns", "a,b", "--window", WINDOW)
        self.key = Key.read(folder / "coordinator.key")

    def add_host(self, name):
        self._run("add-host", name, "--out", self.key_file(name), *self._config)
        return Key.read(self.key_file(name))

    def revoke(self, name):
        self._run("revoke", name, *self._config)

    def key_file(self, name):
        return self._folder / f"{name}.key"

    def stranger(self, name):
        """A key that knows the coordinator's, and was never allowed."""
        key = Key.generate(name, self.key.public)
        key.write(self.key_file(name))
        return key

    async def start(self, fanout=16):
        local = "--bind", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0", "--node-timeout", 3600
        self.coordinator = await self._daemons.start(
            "coordinator", *self._config, *local, "--fanout", fanout, "--json"
        )
        listening = await self.coordinator.event("listening")
        self.address, self.http = listening["address"], listening["http"]

    async def daemon(self, role, key_name, *options):
        joining = "--coordinator", self.address, "--key", self.key_file(key_name)
        return await self._daemons.start(role, *joining, *options)

    async def node(self, name):
        """A node process that has joined with a full window of generated rows."""
        node = await self.daemon("node", name, "--source", "-")
        await node.write("a,b\n")
        await node.write_rows(np.random.default_rng(0).normal(size=(WINDOW, 2)))
        await self.coordinator.event("member", node=name, change="joined")
        return node

    def status(self):
        return json.loads(self._run("status", *self._config, "--http", self.http, "--json"))

    def parents(self):
        return {node["name"]: node["parent"] for node in self.status()["nodes"] if node["alive"]}

    def refusals(self):
        return self.status()["traffic"]["refused_keys"]

    async def refuses(self, key):
        return not await self.call(key).admitted()

    def call(self, key, address=None, server=None):
        """Dial the coordinator, or else the node with this address and key."""
        self._callers.append(
            Caller(self._context, address or self.address, key, server or self.key)
        )
        return self._callers[-1]

    def close(self):
        self._context.destroy(linger=0)

    def _run(self, *arguments):
        outcome = self._cli(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome.out


class Caller:
    def __init__(self, context, address, key, server):
        self._socket = context.socket(zmq.DEALER)
        handshakes = zmq.EVENT_HANDSHAKE_SUCCEEDED | _REFUSED
        self._monitor = self._socket.get_monitor_socket(handshakes)
        if key:
            self._socket.curve_secretkey = bytes.fromhex(key.secret)
            self._socket.curve_publickey = bytes.fromhex(key.public)
            self._socket.curve_serverkey = bytes.fromhex(server.public)
        self._socket.connect(address)

    async def admitted(self):
        await eventually(lambda: self._monitor.poll(0), "the handshake")
        outcome = parse_monitor_message(self._monitor.recv_multipart())
        return outcome["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED

    def send(self, *messages, header=FrameHeader()):
        self._socket.send(encode_frame(header, list(map(encode_record, messages))), zmq.NOBLOCK)

    def has_mail(self):
        return self._socket.poll(0)

    async def receive(self):
        await eventually(self.has_mail, "an answer")
        return decode_frame(self._socket.recv())

    async def ask(self, message):
        self.send(message)
        _, (answer,) = await self.receive()
        return answer


def listening_address(daemon):
    sockets = psutil.Process(daemon.process.pid).net_connections("tcp")
    (port,) = (socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN)
    return f"tcp://127.0.0.1:{port}"
