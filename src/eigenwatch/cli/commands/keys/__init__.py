"""`eigenwatch init`, `eigenwatch add-host` and `eigenwatch revoke`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from eigenwatch.cli.commands.keys import allow_list
from eigenwatch.cli.commands.keys.fleet_folder import write_fleet
from eigenwatch.cli.options.common import DEFAULT_ADDRESS, DEFAULT_HTTP
from eigenwatch.cli.options.groups import updated
from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.protocol.transport.address import coordinators_in
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option

_ALLOW = option("DIR", "The allow-list, unless --config names it.")


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Made if it is missing.")],
    preset: str | None = option(
        "node", "Watch processor, memory, disks and network, from node_exporter or --source host."
    ),
    columns: str | None = option("A,B,C", "Watch how these columns vary, alone and together."),
    window: str | None = option("ROWS|TIME", "What each node keeps, such as 500 or 10m."),
    bind: str = option("ADDRESS", "Where nodes join.", "tcp://0.0.0.0:7400"),
    http: str = option("HOST:PORT", "Where to serve the dashboard.", DEFAULT_HTTP),
    allow: Path | None = option("DIR", "Keep the allow-list here, not in DIR/allowed."),
) -> None:
    """Write a new fleet's configuration, key and token.

        eigenwatch init fleet --preset node

    Its allow-list is empty until you run `eigenwatch add-host`.
    """
    from eigenwatch.coordinator.web.server import HttpConfig

    # What the coordinator would refuse is refused now, before anything is written.
    given = {"preset": preset, "columns": columns, "window": window}
    watch = {key: value for key, value in given.items() if value is not None}
    if watch:
        updated(WatchOptions(), watch).watches()
    if http != "off":
        HttpConfig(http, insecure=True)
    config_file = folder / "coordinator.toml"
    key_file = write_fleet(config_file, allow or folder / "allowed", bind, http, watch)
    config = shlex.quote(str(config_file))
    print(f"Wrote {config_file} and {key_file}. Keep both secret.")
    if not watch:
        print("Say what to watch in the first, under [coordinator]. Until then it only makes maps.")
    print(f"Start the coordinator:  eigenwatch coordinator --config {config}")
    print(f"Make each host a key:   eigenwatch add-host NAME --config {config}")


def add_host(
    name: Annotated[str, Argument(metavar="NAME", help="The name that the key can use.")],
    allow: Path | None = _ALLOW,
    out: Path | None = option("FILE", "Where to write the key. Default: NAME.key."),
    coordinator: str = option("ADDRESS", "For the command that it shows.", DEFAULT_ADDRESS),
) -> None:
    """Make a host's key, and let it join.

        eigenwatch add-host web-1 --config fleet/coordinator.toml

    The key serves a node, a worker or a map's client.
    """
    coordinators_in(coordinator)
    key_file = out or Path(re.sub(r"^[.-]|[^\w.-]", "_", name) + ".key")
    allow_list.add(_required(allow), name, key_file)
    joining = shlex.join(["--coordinator", coordinator, "--key", key_file.name])
    print(f"Allowed {name}. Move {key_file} to that host, keep it secret, and run one of:")
    print(f"  eigenwatch node {joining} --source host")
    print(f"  eigenwatch worker {joining}")


def revoke(
    name: Annotated[str, Argument(metavar="NAME", help="As it was given to add-host.")],
    allow: Path | None = _ALLOW,
) -> None:
    """Withdraw a host's key.

        eigenwatch revoke web-1 --config fleet/coordinator.toml

    A running fleet shuts the host out.
    """
    allow_list.remove(_required(allow), name)
    print(f"Revoked {name}")


def _required(allow: Path | None) -> Path:
    if allow is None:
        raise InputError("say which fleet: --config DIR/coordinator.toml, or --allow DIR/allowed")
    return allow
