"""Classes, and the examples that show them."""

import colorsys
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct, structs

from eigenwatch.maps.classifiers.change import CHANGED, UNCHANGED
from eigenwatch.maps.classifiers.gaussian import MAX_CLASSES
from eigenwatch.maps.classifiers.layers import SMOOTH_SIZES, check_threshold
from eigenwatch.protocol.limits import check_name
from eigenwatch.system.errors import InputError

MAX_CODE = 65_535
MAX_EXAMPLES = 100_000

_EXPECTED_COLOURS = {
    "water|lake|river|sea$|ocean": "#3987e5",
    "forest|wood|tree": "#1f8a4c",
    "urban|built|develop|town|village|city": "#e5484d",
    "crop|agri|farm|field": "#f2c230",
    "grass|herb|pasture|meadow": "#a3d65c",
    "bare|soil|sand|sediment|rock": "#c9a27a",
    "cloud|snow|ice$": "#f1f3f5",
}
_COLOURS = ("#f28e2b", "#22b8cf", "#b46fe0", "#f06fb0", "#8f9b2d", "#5b5fd6", "#9c5b3b", "#63e6be")


class MapClass(Struct, frozen=True, omit_defaults=True):
    code: int
    name: str
    colour: str
    formerly: tuple[str, ...] = ()
    """Its earlier names, which a file of validation points may still use."""

    def __post_init__(self) -> None:
        check_name(self.name, "class")
        if not 1 <= self.code <= MAX_CODE:
            raise InputError(f"a class code is a whole number from 1 to {MAX_CODE:,}")
        if not re.fullmatch("#[0-9a-fA-F]{6}", self.colour):
            raise InputError(f"a colour is written like #3987e5, not {self.colour!r}")


CHANGE_CLASSES = (
    MapClass(UNCHANGED, "unchanged", "#39424e", (str(UNCHANGED),)),
    MapClass(CHANGED, "changed", "#ff3d8b", (str(CHANGED),)),
)


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    id: str
    """It lasts through edits and restarts."""
    code: int
    shape: Any
    """A shapely geometry in the scene's pixels. Empty if it has no place in the scene's CRS."""
    on_ground: Any
    """The same as it is saved, so that saving again and again never moves it."""


@dataclass(frozen=True, slots=True)
class Labels:
    classes: tuple[MapClass, ...] = ()
    examples: tuple[Example, ...] = ()
    smooth: int = 1
    """Kept with the examples, so that the same file always makes the same map."""
    threshold: float = 1.0
    """For a change map, as a multiple of the automatic one."""
    flags: dict[str, float] = field(default_factory=dict)
    """The settings on the page's command line, which must not undo a later choice in the page."""

    def __post_init__(self) -> None:
        if type(self.smooth) is not int or self.smooth not in SMOOTH_SIZES:
            raise InputError(f"smoothing takes an odd number up to {SMOOTH_SIZES[-1]}")
        check_threshold(self.threshold)
        check_class_count(len(self.classes))
        codes = {each.code for each in self.classes}
        if not len(self.classes) == len(codes) == len({each.name for each in self.classes}):
            raise InputError("two classes cannot share a name or a code")
        if any(example.code not in codes for example in self.examples):
            raise InputError("an example belongs to a class that does not exist")


def class_name(typed: str) -> str:
    return unicodedata.normalize("NFC", " ".join(typed.split()))


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"the labels hold more than {MAX_CLASSES} classes")


def codes_of(names: set[str]) -> dict[str, int]:
    """Numbers that can be codes are kept. Anything else is numbered from 1, in order."""
    check_class_count(len(names))
    numbers = {name: int(name) for name in names if name.isdecimal() and len(name) < 19}
    if len({number for number in numbers.values() if 0 < number <= MAX_CODE}) == len(names):
        return numbers
    in_order = sorted(names, key=lambda name: (name not in numbers, numbers.get(name), name))
    return {name: code for code, name in enumerate(in_order, 1)}


def with_class(classes: tuple[MapClass, ...], name: str, code: int = 0) -> tuple[MapClass, ...]:
    """One more, by default under the lowest free code, in the colour that people expect if free."""
    check_class_count(len(classes) + 1)
    code = code or min(set(range(1, len(classes) + 2)) - {each.code for each in classes})
    expected = [c for words, c in _EXPECTED_COLOURS.items() if re.match(words, name.lower())]
    hue = len(classes) * 0.618 % 1  # golden steps keep any number of hues apart
    spare = "#" + bytes(int(255 * v) for v in colorsys.hsv_to_rgb(hue, 0.65, 0.9)).hex()
    taken = {each.colour for each in classes}
    free = (colour for colour in (*expected, *_COLOURS) if colour not in taken)
    return (*classes, MapClass(code, name, next(free, spare)))


def coloured(codes_and_names: Iterable[tuple[int, str]]) -> tuple[MapClass, ...]:
    classes: tuple[MapClass, ...] = ()
    for code, name in sorted(codes_and_names):
        classes = with_class(classes, name, code)
    return classes


def as_kinds_of_change(labels: Labels) -> Labels:
    """A change map's own two classes come first, and keep their codes."""
    own = {name: each for each in CHANGE_CLASSES for name in (each.name, *each.formerly)}
    classes = {each.code: each for each in CHANGE_CLASSES}
    taken, codes = {*classes, *(each.code for each in labels.classes)}, {}
    free = (code for code in range(1, MAX_CODE) if code not in taken)
    for each in labels.classes:
        if same := own.get(each.name.lower()):
            new = each if each.formerly == same.formerly else same  # as saved, it keeps its colour
        else:
            new = each if each.code > CHANGED else structs.replace(each, code=next(free))
        classes[new.code], codes[each.code] = new, new.code
    examples = tuple(replace(each, code=codes[each.code]) for each in labels.examples)
    return replace(labels, classes=tuple(classes.values()), examples=examples)
