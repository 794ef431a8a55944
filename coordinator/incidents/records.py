"""The table's records by name: those that were stored, and those that have changed since."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from eigenwatch.protocol.events import Warned

T = TypeVar("T")
D = TypeVar("D")
encode = msgspec.msgpack.Encoder(enc_hook=lambda array: array.tolist()).encode


class Records:
    def __init__(self, stored: Mapping[str, bytes], emit: Callable[[Warned], None]) -> None:
        self._stored, self._emit = dict(stored), emit
        self._on_disk = set(stored)
        self._held: dict[str, Any] = {}
        self._changed: dict[str, object] = {}

    def get(self, name: str, kind: type[T], default: D) -> T | D:
        if name not in self._held:
            self._held[name] = next(self._read(name, kind), default)
        held: T | D = self._held[name]
        return held

    def all(self, prefix: str, kind: type[T]) -> Iterator[T]:
        for name in [name for name in self._stored if name.startswith(prefix)]:
            yield from self._read(name, kind)

    def put(self, name: str, value: object) -> None:
        """It is stored as it is at the end of the turn. None deletes it."""
        if name in self._held:
            self._held[name] = value
        if value is None and name not in self._on_disk:
            self._changed.pop(name, None)
        else:
            self._changed[name] = value

    def take_changes(self) -> dict[str, bytes | None]:
        changed, self._changed = self._changed, {}
        self._on_disk |= changed.keys()
        self._on_disk -= {name for name, value in changed.items() if value is None}
        return {name: None if value is None else encode(value) for name, value in changed.items()}

    def _read(self, name: str, kind: type[T]) -> Iterator[T]:
        with contextlib.suppress(KeyError):
            try:
                data = self._stored.pop(name)
                yield msgspec.msgpack.decode(data, type=kind, dec_hook=lambda _, x: np.array(x))
            except (ValueError, TypeError):
                self._changed[name] = None
                self._emit(Warned(f"the store's record of {name} is damaged, and is left out"))
