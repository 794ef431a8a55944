"""`--source host`: this machine's own load, sampled through psutil."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from eigenwatch.node.sources.sampling import SampledSource
from eigenwatch.system.errors import InputError
from eigenwatch.tables.names import require_fields

_SYSFS = Path("/sys")


def _memory() -> float:
    """psutil's own percentage is rounded, which would make a quiet host's column flat."""
    memory = psutil.virtual_memory()
    return float(100 * (1 - memory.available / memory.total))


def _physical(folder: str, totals: dict[str, int]) -> dict[str, int]:
    """Partitions, LVM, RAID, bonds and bridges count the bytes of the devices under them again.

    On Linux only the latter have a `device` link. A container sees none, and counts what it has.
    A virtual function has one, but so has its master, which counts its bytes too.
    """
    return {
        name: total
        for name, total in totals.items()
        if ((entry := _SYSFS / folder / name.replace("/", "!")) / "device").exists()
        and not (entry / "master" / "device").exists()
    } or totals


def _disks(counter: str) -> dict[str, int]:
    disks = psutil.disk_io_counters(perdisk=True) or {}
    return _physical("block", {name: getattr(disk, counter) for name, disk in disks.items()})


def _network(counter: str) -> dict[str, int]:
    """Loopback is left out: it is not the network, and local nodes talk over it."""
    cards = psutil.net_io_counters(pernic=True)
    outward = cards.keys() - {"lo", "lo0"}
    return _physical("class/net", {name: getattr(cards[name], counter) for name in outward})


_GAUGES: dict[str, Callable[[], float]] = {
    "cpu": psutil.cpu_percent,
    "load": lambda: psutil.getloadavg()[0],
    "memory": _memory,
}
_COUNTERS: dict[str, Callable[[], dict[str, int]]] = {
    "disk_read": lambda: _disks("read_bytes"),
    "disk_write": lambda: _disks("write_bytes"),
    "net_in": lambda: _network("bytes_recv"),
    "net_out": lambda: _network("bytes_sent"),
}
COLUMNS = (*_GAUGES, *_COUNTERS)


class HostSource(SampledSource):
    def __init__(self, interval_s: float) -> None:
        super().__init__(interval_s)
        self._before: dict[str, tuple[float, Mapping[str, int]]] = {}

    def check(self, field: str) -> None:
        try:
            require_fields([field], COLUMNS)
        except InputError as error:
            raise InputError(f"--source host: {error}") from None

    def sample(self, fields: Sequence[str], now_s: float) -> dict[str, float]:
        columns = {field: COLUMNS[require_fields([field], COLUMNS)[field]] for field in fields}
        try:
            read = {
                column: _GAUGES[column]() if column in _GAUGES else self._rate(column, now_s)
                for column in set(columns.values())
            }
        except (OSError, NotImplementedError, psutil.Error) as error:
            raise InputError(
                f"--source host cannot read this machine's counters: {error}"
            ) from error
        return {field: read[column] for field, column in columns.items()}

    def _rate(self, column: str, now_s: float) -> float:
        """Device by device, so that plugging one in or out makes no leap."""
        totals = _COUNTERS[column]()
        before_s, before = self._before.get(column, (math.nan, {}))
        self._before[column] = now_s, totals
        rises = [totals[device] - before[device] for device in totals.keys() & before.keys()]
        return sum(rises) / (now_s - before_s) if min(rises, default=0) >= 0 else math.nan
