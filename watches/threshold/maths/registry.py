"""The user's functions that this process has loaded. Only their names ever travel."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.system.errors import InputError
from eigenwatch.watches.threshold.maths.function import Contains, Function

_LOADED: dict[str, Function] = {}


def register(name: str, function: Function) -> None:
    """Let watches in this process use `function` under `name`."""
    bound = function.lipschitz
    if bound is None and type(function).zone is Function.zone:
        raise InputError(f"the function {name!r} must set `lipschitz` or define `zone`")
    if bound is not None and not (isinstance(bound, int | float) and 0 < bound < math.inf):
        raise InputError(f"the function {name!r} needs a positive `lipschitz`, not {bound!r}")
    _LOADED[name] = _Checked(name, function)


def registered(name: str) -> Function:
    if name not in _LOADED:
        raise InputError(
            f"the coordinator watches the function {name!r}, which this host has not loaded: "
            f"pass --function MODULE:{name}"
        )
    return _LOADED[name]


class _Checked(Function):
    """Turns a fault in the user's code into one line that names the function."""

    def __init__(self, name: str, function: Function) -> None:
        self._name = name
        self._function = function

    def value(self, average: Vector) -> float:
        with self._blamed("value"):
            value = float(self._function.value(average.copy()))
        if math.isnan(value):
            raise InputError(f"the function {self._name!r} has no value at {average.tolist()}")
        return value

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        with self._blamed("zone"):
            inside = self._function.zone(centre.copy(), level, above)

        def contains(point: Vector) -> bool:
            with self._blamed("zone"):
                return bool(inside(point.copy()))

        return contains

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        with self._blamed("radius"):
            radius = float(self._function.radius(centre.copy(), level, above, norm))
        return radius if radius > 0 else 0.0

    @contextmanager
    def _blamed(self, method: str) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"the function {self._name!r} failed in {method}: {cause}") from error
