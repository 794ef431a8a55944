"""`--source tcp://HOST:PORT`: rows that other programs push to a ZeroMQ socket."""

import contextlib
import io
import itertools
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from eigenwatch.models.arrays import Table
from eigenwatch.protocol.transport.keys import Key, Security, read_allowed
from eigenwatch.protocol.transport.link import ZAP_DOMAIN, bind
from eigenwatch.system.errors import InputError
from eigenwatch.tables.format import TableFormat
from eigenwatch.tables.reader import TableReader
from eigenwatch.tables.source import Request, Source

MAX_MESSAGE_BYTES = 1 << 20
_QUEUED_MESSAGES = 64
"""For each sender. Beyond them its own socket fills, and then its sends wait."""
_DRAIN_MESSAGES = 4_096


class SocketSource(Source):
    """Each message stands alone, so senders may come, go and interleave."""

    def __init__(
        self, address: str, table_format: TableFormat, security: Security, allow: Path | None
    ) -> None:
        if allow and not (security.key and allow.is_dir()):
            raise InputError("--source-allow takes a folder of allowed keys, and needs --key")
        self._format = table_format
        self._socket: zmq.Socket[bytes] = zmq.Context().socket(zmq.PULL)
        # A context that is collected together with its open socket waits for it for ever.
        weakref.finalize(self, self._socket.close).atexit = False
        self._socket.linger = 0
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES
        self._socket.rcvhwm = _QUEUED_MESSAGES
        if security.key:
            self._admit_keys(security.key, allow)
        self.address = bind(self._socket, address, security)

    def tables(self, request: Request) -> Iterator[Table]:
        reader = TableReader(request, self._format, lambda: self.wanted)
        while True:
            for text in self._texts():
                try:
                    yield from reader.stream(io.BytesIO(text).read, same_layout=False)
                except InputError as error:
                    if request.on_bad_line is None:
                        raise
                    request.on_bad_line(f"a message: {error}")

    def _texts(self) -> Iterator[bytes]:
        """What has arrived. JSON needs no header, so a run of such messages is parsed at once."""
        arrived = [self._socket.recv()]
        size = len(arrived[0])
        with contextlib.suppress(zmq.Again):
            while len(arrived) < _DRAIN_MESSAGES and size < MAX_MESSAGE_BYTES:
                arrived.append(self._socket.recv(zmq.NOBLOCK))
                size += len(arrived[-1])
        for is_json, run in itertools.groupby(arrived, lambda message: message.startswith(b"{")):
            texts = list(run)
            yield from [b"\n".join(map(bytes.rstrip, texts)) + b"\n"] if is_json else texts

    def _admit_keys(self, key: Key, allow: Path | None) -> None:
        def admits(domain: str, caller: bytes) -> bool:
            """The node's own key, and those in the folder at the time of the handshake."""
            public = z85.decode(caller).hex()
            with contextlib.suppress(OSError):
                return public == key.public or bool(allow and public in read_allowed(allow))
            return False

        self._gate = ThreadAuthenticator(self._socket.context)
        self._gate.start()
        self._gate.configure_curve_callback(ZAP_DOMAIN, SimpleNamespace(callback=admits))
