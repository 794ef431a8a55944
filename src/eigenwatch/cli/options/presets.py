"""Ready-made watches. A preset fills only the options that the user left out."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from typer import Option

from eigenwatch.cli.options.covariance import CovarianceOptions
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import split_names

NODE_EXPORTER_URL = "http://localhost:9100/metrics"
_TRAFFIC = ("disk_read", "disk_write", "net_in", "net_out")
_NODE_COLUMNS = ",".join(("cpu", "memory", *_TRAFFIC))
_IDLE_BYTES_PER_S = 100_000
"""On a log scale, one packet on an idle card would be as large a step as any."""
_LEAST_SPREADS = {"cpu": 2, "memory": 0.25, "load": 0.1} | dict.fromkeys(_TRAFFIC, 0.5)


def _check(name: str | None) -> str | None:
    if name not in (None, "node"):
        raise InputError(f"the only preset is node, not {name!r}")
    return name


Preset = Annotated[
    str | None,
    Option(
        metavar="node",
        callback=_check,
        help="Watch processor, memory, disks and network, from node_exporter or --source host.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class PresetOptions(CovarianceOptions):
    preset: Preset = None

    def with_preset(self) -> Self:
        if self.preset is None:
            return self
        columns = self.columns or _NODE_COLUMNS
        known = [name for name in split_names(columns) if name in _LEAST_SPREADS]
        bursty = [name for name in known if name in _TRAFFIC]
        defaults: dict[str, Any] = {
            "columns": columns,
            "window": "1d",
            "clip": [f"{name}={_IDLE_BYTES_PER_S}:" for name in bursty],
            "log1p": ",".join(bursty),
            "least_spread": ",".join(f"{name}={_LEAST_SPREADS[name]}" for name in known),
        }
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
