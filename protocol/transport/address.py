"""Network addresses as users write them."""

import ipaddress
from urllib.parse import urlsplit

from eigenwatch.system.errors import InputError


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `tcp://HOST:PORT`."""
    try:
        parts = urlsplit(address)
        if (
            parts.scheme == "tcp"
            and parts.hostname
            and parts.port is not None
            and address == f"tcp://{parts.netloc}"
        ):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(f"{address!r} is not an address like tcp://127.0.0.1:7400")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
