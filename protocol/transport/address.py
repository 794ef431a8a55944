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


def coordinators_in(listed: str) -> list[str]:
    """One address, or those of a pair with a comma between."""
    addresses = list(dict.fromkeys(address.strip() for address in listed.split(",")))
    if len(addresses) > 2:
        raise InputError(f"a fleet has one coordinator or two, not {len(addresses)}")
    for address in addresses:
        split_address(address)
    return addresses


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
