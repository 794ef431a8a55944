"""Every size limit of the protocol."""

from collections import Counter
from collections.abc import Sequence

from eigenwatch.system.errors import InputError

MAX_COLUMNS = 512
MAX_WINDOW_VALUES = 1 << 30
MAX_WATCHES = 256
MAX_NODES = 16_384
MAX_FANOUT = 1_024
MAX_NAME_CHARACTERS = 128
MAX_WAIT_S = 1_000_000_000

MAX_FRAME_BYTES = 8 << 20
MAX_FRAME_MESSAGES = 256
MAX_FRAME_PARTS = 200_000
"""Its records and lists, each of which takes far more room in memory than on the wire."""
MAX_FRAME_DEPTH = 16
MAX_TEXT_CHARACTERS = 4_096

MAX_UNACKNOWLEDGED_FRAMES = 32
MAX_WAITING_MESSAGES = 4 * MAX_NODES

NODE_TIMEOUT_S = 20
"""By default."""
TICKS_PER_TIMEOUT = 4
"""Silence is counted in a process's own ticks, so one that was frozen blames nobody for it."""


def check_name(name: str, of: str) -> None:
    # Persian, Indic scripts and emoji are spelt with zero-width joiners.
    visible = name[:1] + name[1:].replace("\u200c", "").replace("\u200d", "")
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and visible.isprintable()):
        shown = name[:MAX_NAME_CHARACTERS]
        raise InputError(
            f"a {of} name needs 1 to {MAX_NAME_CHARACTERS} printable characters, not {shown!r}"
        )


def check_distinct_names(names: Sequence[str], of: str) -> None:
    for name, times in Counter(names).items():
        check_name(name, of)
        if times > 1:
            raise InputError(f"the {of} {name!r} is named twice")
