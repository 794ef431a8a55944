#!/usr/bin/env python3
"""Exits 0 if this container's node or worker holds a lasting connection that it dialled.

A daemon that cannot reach the fleet, or whose key is refused, has none. Asking the coordinator
instead would put its token in every replica. A coordinator's container gives a URL to ask.
"""

import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

_LASTING_S = 0.5


def dialled(daemon: psutil.Process) -> set[tuple[str, int]]:
    sockets = daemon.net_connections("tcp")
    listening = {s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN}
    connected = (s.laddr for s in sockets if s.status == psutil.CONN_ESTABLISHED)
    return {own for own in connected if own.port not in listening}


def main() -> None:
    try:
        if sys.argv[1:]:
            build_opener(ProxyHandler({})).open(sys.argv[1]).close()
            return
        daemon = psutil.Process(int(Path("private/daemon.pid").read_text()))
        before = dialled(daemon)
        time.sleep(_LASTING_S)  # a refused handshake is a connection too, for a moment
        if not before & dialled(daemon):
            sys.exit("not connected to the fleet")
    except (OSError, ValueError, psutil.Error) as error:
        sys.exit(f"not running: {error}")


if __name__ == "__main__":
    main()
