"""State that outlives a restart: its long arrays by name, and all else in one more."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
_REST = "rest"


class Checkpointed:
    kept: ClassVar[tuple[str, ...]] = ()
    """Its attributes: numbers, short arrays, dataclasses, more of this kind, or dicts of those."""

    def long_arrays(self) -> Arrays:
        """Views, which a checkpoint rewrites only where they have changed."""
        return {}

    def migrated(self, learned: Arrays) -> Arrays:
        """What an earlier release learned, in today's form."""
        return learned

    def recalled(self) -> None:
        """Rebuild whatever follows from what was kept."""


def learned_by(whole: Checkpointed) -> Arrays:
    parts = _parts(whole)
    rest = {path: {n.strip("_"): getattr(p, n) for n in _plain(p)} for path, p in parts.items()}
    packed = msgspec.msgpack.encode(rest, enc_hook=lambda array: array.tolist())
    long = {path + name: a for path, p in parts.items() for name, a in p.long_arrays().items()}
    return long | {_REST: np.frombuffer(packed, np.uint8)}


def recall(whole: Checkpointed, learned: Arrays) -> None:
    """Raises ValueError for what another kind of object learned, and may leave `whole` halfway."""
    try:
        learned = whole.migrated(learned)
        rest = msgspec.msgpack.decode(learned[_REST].tobytes())
        for path, part in reversed(_parts(whole).items()):
            for name in _plain(part):
                setattr(part, name, _like(getattr(part, name), rest[path][name.strip("_")]))
            for name, view in part.long_arrays().items():
                view[...] = learned[path + name]
            part.recalled()
    except (KeyError, msgspec.MsgspecError) as error:
        raise ValueError("not what this kind of object learns") from error


def _parts(part: Checkpointed, path: str = "") -> dict[str, Checkpointed]:
    """Each comes before those that it holds."""
    parts = {path: part}
    for name in part.kept:
        held = getattr(part, name)
        for key, inner in (held if isinstance(held, dict) else {name: held}).items():
            if isinstance(inner, Checkpointed):
                parts |= _parts(inner, f"{path}{key.strip('_')}.")
    return parts


def _plain(part: Checkpointed) -> list[str]:
    return [name for name in part.kept if not isinstance(getattr(part, name), Checkpointed | dict)]


def _like(example: Any, stored: Any) -> Any:
    if isinstance(example, np.ndarray):
        return np.array(stored, example.dtype).reshape(example.shape)
    return msgspec.convert(stored, type(example), dec_hook=lambda _, lists: np.array(lists))
