"""The ZeroMQ sockets of one process: a ROUTER that listens, and a DEALER for each address dialled.

Sends never block and may be lost; channels make up for that. ZMTP heartbeats stay off, because
libzmq can abort when they meet a full receive queue.
"""

import asyncio
import errno
import random
from collections.abc import Callable
from typing import Any

import zmq

from eigenwatch.protocol import limits
from eigenwatch.protocol.machine import Caller, Route
from eigenwatch.protocol.transport.address import is_loopback, split_address
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.system.errors import InputError

_DRAIN_FRAMES = 256
_LINGER_MS = 200
_FIRST_REDIAL_S = 0.2
_LONGEST_REDIAL_S = 5.0
_QUEUE_FRAMES = 4 * limits.MAX_UNACKNOWLEDGED_FRAMES
_CURVE_OVERHEAD_BYTES = 33
"""ZeroMQ applies its size limit before it decrypts."""
_EVENTS, _POLLIN, _RCVMORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.RCVMORE)
_NOBLOCK, _SNDMORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)
"""With pyzmq's enums, a call takes four times as long."""
ZAP_DOMAIN = "eigenwatch"

Socket = zmq.Socket[bytes]


class Link:
    """Belongs to the running event loop, and calls `wake` when frames may have arrived."""

    def __init__(
        self, wake: Callable[[], None], security: Security = Security(), hub: "Link | None" = None
    ) -> None:
        """Many links in one process share the threads of a `hub`, which answers for their keys."""
        self.admits: Callable[[str], bool] = lambda key: False
        """With a key, the allow-list: asked at each handshake, and again for each frame."""
        self.refused = 0
        self.patience_s: Callable[[], float] = lambda: _LONGEST_REDIAL_S
        """The longest pause between redials that will not get this process given up on."""
        self._security = security
        self._gate: Socket | None = None
        self._wake = wake
        self._loop = asyncio.get_running_loop()
        self._hub = hub
        self._context: zmq.Context[Socket] = hub._context if hub else zmq.Context()
        self._listener: Socket | None = None
        self._dialled: dict[str, Socket] = {}
        self._unanswered: dict[str | None, float] = {}
        """Since when. It outlasts a socket, so that dialling anew does not end the back-off."""

    def make_room(self, sockets: int) -> None:
        """Before the first socket is opened."""
        self._context.max_sockets = sockets

    def listen(self, address: str) -> str:
        """Bind, and return the address with the port that was given for port 0."""
        if self._security.key and not self._hub:
            self._gate = self._open(zmq.REP)
            self._gate.bind("inproc://zeromq.zap.01")
        self._listener = self._open(zmq.ROUTER)
        self._listener.router_mandatory, self._listener.backlog = True, limits.MAX_FANOUT
        return bind(self._listener, address, self._security)

    def send(self, route: Route, data: bytes) -> None:
        try:
            if isinstance(route, str):
                (self._dialled.get(route) or self._dial(route)).send(data, _NOBLOCK)
            elif self._listener is not None:
                self._listener.send(route, _NOBLOCK | _SNDMORE)
                self._listener.send(data, _NOBLOCK)
        except zmq.ZMQError as error:
            # A full, vanished or misnamed peer: its channel resends, or times out.
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH, zmq.EINVAL):
                raise

    def hang_up(self, address: str) -> None:
        if socket := self._dialled.pop(address, None):
            self._close(socket)
            kept = (*self._dialled, address)
            self._unanswered = {a: s for a, s in self._unanswered.items() if a in kept}

    def receive(self) -> list[tuple[Route, bytes]]:
        """What has arrived, up to a limit that leaves other tasks their turn."""
        arrived: list[tuple[Route, bytes]] = []
        while self._gate is not None and _readable(self._gate):
            self._answer_handshake(self._gate)
        for address, socket in ((None, self._listener), *self._dialled.items()):
            for _ in range(_DRAIN_FRAMES):
                if socket is None or not _readable(socket):
                    break
                self._unanswered.pop(address, None)
                if address is not None or not self._security.key:
                    arrived.append((address or socket.recv(), _single_frame(socket)))
                    continue
                # A ROUTER gives the caller's properties with its routing id too.
                routing_id = socket.recv(copy=False)
                caller, data = Caller(routing_id.bytes), _single_frame(socket)
                caller.key = str(routing_id.get("User-Id"))
                if self.admits(caller.key):
                    arrived.append((caller, data))
                else:
                    self.refused += 1
        return arrived

    def pending(self) -> bool:
        """Ask after sending: ZeroMQ signals on edges, and a send can swallow one."""
        return any(map(_readable, self._every_socket()))

    def close(self) -> None:
        for socket in self._every_socket():
            self._close(socket)
        if not self._hub:
            self._context.term()

    def _every_socket(self) -> list[Socket]:
        return [s for s in (self._listener, self._gate, *self._dialled.values()) if s is not None]

    def _dial(self, route: str) -> Socket:
        """An address without a key of its own is the coordinator's."""
        address, _, peer_key = route.partition("#")
        socket = self._dialled[route] = self._open(zmq.DEALER)
        socket.ipv6 = ":" in split_address(address)[0]
        if key := self._security.key:
            socket.curve_secretkey = bytes.fromhex(key.secret)
            socket.curve_publickey = bytes.fromhex(key.public)
            socket.curve_serverkey = bytes.fromhex(peer_key or key.coordinator)
        now_s, longest_s = self._loop.time(), min(self.patience_s(), _LONGEST_REDIAL_S)
        pause_s = max(now_s - self._unanswered.setdefault(route, now_s), _FIRST_REDIAL_S)
        # ZeroMQ doubles the pause up to its limit. The jitter keeps a fleet out of step.
        jitter = random.uniform(0.5, 1)
        socket.reconnect_ivl = max(int(1_000 * jitter * min(pause_s, longest_s)), 1)
        socket.reconnect_ivl_max = max(int(1_000 * jitter * longest_s), 1)
        socket.connect(address)
        return socket

    def _answer_handshake(self, gate: Socket) -> None:
        version, request, _, _, _, mechanism, *credentials = gate.recv_multipart()
        key = credentials[0].hex() if mechanism == b"CURVE" else ""
        admitted = self.admits(key)
        self.refused += not admitted
        verdict = (b"200", b"OK") if admitted else (b"400", b"unknown key")
        gate.send_multipart([version, request, *verdict, key.encode(), b""])

    def _open(self, kind: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger = _LINGER_MS
        socket.maxmsgsize = limits.MAX_FRAME_BYTES + _CURVE_OVERHEAD_BYTES
        socket.sndhwm = socket.rcvhwm = _QUEUE_FRAMES
        socket.tcp_keepalive = 1
        self._loop.add_reader(socket.fileno(), self._wake)
        return socket

    def _close(self, socket: Socket) -> None:
        self._loop.remove_reader(socket.fileno())
        socket.close()


def bind(socket: Socket, address: str, security: Security) -> str:
    """Returns the address as it is bound. With a key, a ZAP handler must vouch for each caller."""
    host, _ = split_address(address)
    if not (is_loopback(host) or security.key or security.insecure):
        raise InputError(
            f"listening on {address} needs --key (see `eigenwatch init`), or else --insecure"
        )
    socket.ipv6 = ":" in host
    if security.key:
        socket.curve_secretkey, socket.curve_server = bytes.fromhex(security.key.secret), True
        # Else CURVE lets in anyone who knows our public key.
        socket.zap_domain, socket.zap_enforce_domain = ZAP_DOMAIN.encode(), 1
    try:
        socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
    except zmq.ZMQError as error:
        cause = zmq.strerror(error.errno or 0)
        if error.errno == errno.ENODEV:
            cause = "give an IP address or an interface of this host, not a host name"
        raise InputError(f"cannot listen on {address}: {cause}") from error
    return str(socket.getsockopt_string(zmq.LAST_ENDPOINT))


def _readable(socket: Socket) -> bool:
    events: Any = socket.get(_EVENTS)
    return bool(events & _POLLIN)


def _single_frame(socket: Socket) -> bytes:
    """The size limit is per frame, so a multipart message is read as an empty, invalid one."""
    data = socket.recv()
    while socket.get(_RCVMORE):
        socket.recv()
        data = b""
    return data
