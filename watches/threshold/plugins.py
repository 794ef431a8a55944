"""A user's function. It is loaded from this host's own options, and only its name travels."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.windows import SumsStatistic
from eigenwatch.protocol import limits
from eigenwatch.system.errors import InputError
from eigenwatch.system.plugins import load_object
from eigenwatch.watches.threshold.watch import Contains, Function, ThresholdWatch

T = TypeVar("T")
_LOADED: dict[str, Function] = {}


def register(name: str, function: Function) -> None:
    """Let watches in this process use `function` under `name`."""
    bound = function.lipschitz
    if bound is None and type(function).zone is Function.zone:
        raise InputError(f"the function {name!r} must set `lipschitz` or define `zone`")
    if bound is not None and not (isinstance(bound, int | float) and 0 < bound < math.inf):
        raise InputError(f"the function {name!r} needs a positive `lipschitz`, not {bound!r}")
    _LOADED[name] = _Checked(name, function)


def load_functions(paths: Iterable[str]) -> list[str]:
    """Load each `module:name` or `file.py:name`, and return the names that they travel under."""
    named: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        place, _, name = path.rpartition(":")
        if not place or not name.isidentifier():
            raise InputError(f"--function takes MODULE:NAME or FILE.py:NAME, not {path!r}")
        if named.setdefault(name, path) != path:
            raise InputError(f"{named[name]} and {path} would both travel as {name!r}")
        found = load_object(path)
        if isinstance(found, type) and issubclass(found, Function):
            found = _blamed(f"cannot load {path}", found)
        if not isinstance(found, Function):
            raise InputError(f"{place} has no eigenwatch.functions.Function named {name!r}")
        register(name, found)
    return list(named)


def _blamed(what: str, job: Callable[[], T]) -> T:
    """Turns a fault in the user's code into one line."""
    try:
        with np.errstate(all="ignore"):
            return job()
    except Exception as error:
        raise InputError(f"{what}: {type(error).__name__}: {error}") from error


class _Checked(Function):
    def __init__(self, name: str, own: Function) -> None:
        self._title, self._own = f"the function {name!r}", own

    def _run(self, method: str, job: Callable[[], T]) -> T:
        return _blamed(f"{self._title} failed in {method}", job)

    def value(self, average: Vector) -> float:
        if math.isnan(value := self._run("value", lambda: float(self._own.value(average.copy())))):
            raise InputError(f"{self._title} has no value at {average.tolist()}")
        return value

    def zone(self, centre: Vector, level: float, above: bool) -> Contains:
        inside = self._run("zone", lambda: self._own.zone(centre.copy(), level, above))
        return lambda point: self._run("zone", lambda: bool(inside(point.copy())))

    def radius(self, centre: Vector, level: float, above: bool, norm: float) -> float:
        given = centre.copy(), level, above, norm
        return max(0.0, self._run("radius", lambda: float(self._own.radius(*given))))


class FunctionWatch(ThresholdWatch, tag="function"):
    """`function_name` is looked up among what this host has loaded, and never imported."""

    function_name: str
    columns: tuple[str, ...]
    window: int
    threshold: float
    name: str = "function"

    def __post_init__(self) -> None:
        limits.check_name(self.function_name, "function")
        if not 1 <= (count := len(self.columns)) <= limits.MAX_COLUMNS:
            raise InputError(f"a watch takes 1 to {limits.MAX_COLUMNS} columns, not {count}")
        super().__post_init__()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.columns

    @property
    def statistic(self) -> SumsStatistic:
        _ = self.function  # a node that lacks it stops as it joins, and not in a collection
        return SumsStatistic(len(self.columns), len(self.columns))

    @property
    def function(self) -> Function:
        if (name := self.function_name) not in _LOADED:
            raise InputError(
                f"the coordinator watches the function {name!r}, which this host has not loaded: "
                f"pass --function MODULE:{name}"
            )
        return _LOADED[name]

    @property
    def subject(self) -> str:
        return f"{self.function_name}({', '.join(self.columns)})"
