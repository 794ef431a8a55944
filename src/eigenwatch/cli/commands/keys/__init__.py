"""`eigenwatch init`, `eigenwatch add-host` and `eigenwatch revoke`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eigenwatch.cli.commands.keys import allow_list
from eigenwatch.cli.commands.keys.fleet_folder import NewFleet
from eigenwatch.cli.options.common import DEFAULT_ADDRESS, DEFAULT_HTTP
from eigenwatch.cli.options.groups import updated
from eigenwatch.cli.options.presets import Preset
from eigenwatch.cli.options.watches import WatchOptions
from eigenwatch.protocol.transport.address import split_address
from eigenwatch.system.errors import InputError

_Allow = Annotated[
    Path | None, Option(metavar="DIR", help="The allow-list, unless --config names it.")
]


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Made if it is missing.")],
    columns: Annotated[
        str | None, Option(metavar="A,B,C", help="Watch the covariance of these columns.")
    ] = None,
    window: Annotated[
        str | None, Option(metavar="ROWS|TIME", help="Each node keeps its last ROWS complete rows.")
    ] = None,
    preset: Preset = None,
    bind: Annotated[str, Option(metavar="ADDRESS", help="Where nodes join.")] = (
        "tcp://0.0.0.0:7400"
    ),
    http: Annotated[str, Option(metavar="HOST:PORT", help="Where to serve HTTP.")] = DEFAULT_HTTP,
    allow: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the allow-list here, not in DIR/allowed.")
    ] = None,
) -> None:
    """Write a coordinator's configuration, key, token and empty allow-list."""
    from eigenwatch.coordinator.web.server import HttpConfig

    # What the coordinator would refuse is refused now, before anything is written.
    given = {"preset": preset, "columns": columns, "window": window}
    watch = {key: value for key, value in given.items() if value is not None}
    if watch:
        updated(WatchOptions(), watch).watches()
    if http != "off":
        HttpConfig(http, insecure=True)
    fleet = NewFleet(folder, allow or folder / "allowed", bind, http, watch)
    fleet.write()
    config = shlex.quote(str(fleet.config_file))
    print(f"Wrote {fleet.config_file} and {fleet.key_file}. Keep both secret.")
    if not watch:
        print("Say what to watch in the first, under [coordinator]. Until then it only makes maps.")
    print(f"Start the coordinator:  eigenwatch coordinator --config {config}")
    print(f"Make each host a key:   eigenwatch add-host NAME --config {config}")


def add_host(
    name: Annotated[str, Argument(metavar="NAME", help="The name that the key can use.")],
    allow: _Allow = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the key. Default: NAME.key.")
    ] = None,
    coordinator: Annotated[
        str, Option(metavar="ADDRESS", help="Shown in the command that starts the host.")
    ] = DEFAULT_ADDRESS,
) -> None:
    """Make a key for a node, a worker or a map client, and allow it."""
    split_address(coordinator)
    key_file = out or Path(re.sub(r"^[.-]|[^\w.-]", "_", name) + ".key")
    allow_list.add(_required(allow), name, key_file)
    joining = shlex.join(["--coordinator", coordinator, "--key", key_file.name])
    print(f"Allowed {name}. Move {key_file} to that host, keep it secret, and run one of:")
    print(f"  eigenwatch node {joining} --source host")
    print(f"  eigenwatch worker {joining}")


def revoke(
    name: Annotated[str, Argument(metavar="NAME", help="As it was given to add-host.")],
    allow: _Allow = None,
) -> None:
    """Withdraw a host's key. A running fleet shuts the host out."""
    allow_list.remove(_required(allow), name)
    print(f"Revoked {name}")


def _required(allow: Path | None) -> Path:
    if allow is None:
        raise InputError("say which fleet: --config DIR/coordinator.toml, or --allow DIR/allowed")
    return allow


COMMANDS = (init, add_host, revoke)
