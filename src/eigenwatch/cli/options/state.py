"""`--state`: where a daemon keeps what it must not forget."""

import hashlib
import os
import re
from pathlib import Path

from eigenwatch.system.errors import InputError
from eigenwatch.system.state_folder import hold_folder

_WAY_OUT = "give --state DIR, or --state none to keep nothing"


def state_folder(given: str | None, role: str, name: str | None) -> Path | None:
    """Without a `name` that will be the same at its next start, a daemon has no default."""
    if given or name is None:
        return Path(given) if given and given != "none" else None
    home = os.environ.get("XDG_STATE_HOME", "")
    home = home if os.path.isabs(home) else os.path.expanduser("~/.local/state")
    if not os.path.isabs(home):
        raise InputError(f"there is no home folder to keep state in; {_WAY_OUT}")
    plain = re.sub(r"[^a-z0-9.@-]", "_", name)[:100]
    if plain != name:  # two names must not share a folder, even where case is ignored
        plain += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return Path(home, "eigenwatch", f"{role}-{plain}")


def check_default_state(folder: Path | None, role: str) -> None:
    """Nobody asked for this folder, so its error says how to do without it."""
    if folder:
        try:
            with hold_folder(folder, role):
                pass
        except InputError as error:
            raise InputError(f"{error}; {_WAY_OUT}") from None
