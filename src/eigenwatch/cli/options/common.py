"""Options that belong to no one command. It imports little, so that any command may use it."""

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option, switch

if TYPE_CHECKING:
    from eigenwatch.protocol.transport.keys import Security

DEFAULT_ADDRESS = "tcp://127.0.0.1:7400"
DEFAULT_HTTP = "127.0.0.1:7480"
JSON = switch("Write JSON Lines to standard output.", flags="--json")
TOKEN = option("TEXT", "The secret that HTTP requests carry.")
WATCH_TABLES = option("TABLE", "The file's [[watch]] tables.", hidden=True)


class KeyOptions(OptionGroup):
    heading = "Security"
    key: Path | None = option("FILE", "This host's key, from `eigenwatch init` or `add-host`.")
    insecure: bool = switch("Listen beyond loopback with no key or token.")

    def security(self) -> "Security":
        """For `Driver`, which then dials the coordinator's plain address with these keys."""
        from eigenwatch.protocol.transport.keys import Key, Security

        return Security(Key.read(self.key) if self.key else None, self.insecure)


class DaemonOptions(OptionGroup):
    as_json: bool = JSON
    tethered: bool = switch("Stop when standard input closes.", hidden=True)


class FunctionOptions(OptionGroup):
    """A node's own copies of the functions that its coordinator watches."""

    function: list[str] | None = option(
        "MODULE:NAME", "Load a function that the coordinator watches. Repeats."
    )
    watch: list[dict[str, Any]] | None = WATCH_TABLES

    def paths(self) -> list[str]:
        """Those named by flags, and by the configuration's `[[watch]]` tables."""
        listed = [str(table["function"]) for table in self.watch or () if "function" in table]
        return [*(self.function or ()), *listed]

    def load(self) -> None:
        if self.paths():
            from eigenwatch.watches.threshold.plugins import load_functions

            load_functions(self.paths())


def state_folder(given: str | None, role: str, name: str | None) -> Path | None:
    """Without a `name` that will be the same at its next start, a daemon has no default."""
    if given or name is None:
        return Path(given) if given and given != "none" else None
    home = os.environ.get("XDG_STATE_HOME", "")
    home = home if os.path.isabs(home) else os.path.expanduser("~/.local/state")
    if not os.path.isabs(home):
        raise InputError(
            "there is no home folder to keep state in: give --state DIR, or --state none"
        )
    plain = re.sub(r"[^a-z0-9.@-]", "_", name)[:100]
    if plain != name:  # two names must not share a folder, even where case is ignored
        plain += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return Path(home, "eigenwatch", f"{role}-{plain}")
