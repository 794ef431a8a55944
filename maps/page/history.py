"""An edit as the difference that it made, so that one tab can undo it amid another's edits."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from eigenwatch.maps.labels.classes import Example, Labels, MapClass
from eigenwatch.system.errors import InputError

_CONFLICT = "another tab has since changed that, so this step is passed over"


class Conflict(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Change:
    """Each part of the labels that differs, with its position. An absent part is not listed."""

    before: Mapping[Hashable, tuple[int, Any]]
    after: Mapping[Hashable, tuple[int, Any]]

    @classmethod
    def between(cls, before: Labels, after: Labels) -> Self:
        old, new = _parts(before), _parts(after)
        return cls(_differing(old, new), _differing(new, old))

    def reversed(self) -> Self:
        return type(self)(self.after, self.before)

    def applied_to(self, labels: Labels) -> Labels:
        parts = _parts(labels)
        for key in (*self.before, *self.after):
            if parts.get(key) != self.before.get(key, (0, None))[1]:
                raise Conflict(_CONFLICT)
        kept = [key for key in parts if key in self.after or key not in self.before]
        values = [self.after[key][1] if key in self.after else parts[key] for key in kept]
        # The order of examples decides their folds, so a part returns to where it was.
        for key, (position, value) in self.after.items():
            if key not in parts:
                values.insert(position, value)
        classes = tuple(value for value in values if isinstance(value, MapClass))
        examples = tuple(value for value in values if isinstance(value, Example))
        try:
            return Labels(classes, examples, values[0])
        except InputError as error:
            raise Conflict(_CONFLICT) from error


def _parts(labels: Labels) -> dict[Hashable, Any]:
    return {
        None: labels.smooth,
        **{each.code: each for each in labels.classes},
        **{each.id: each for each in labels.examples},
    }


def _differing(
    parts: Mapping[Hashable, Any], others: Mapping[Hashable, Any]
) -> dict[Hashable, tuple[int, Any]]:
    numbered = enumerate(parts.items())
    return {
        key: (position, value) for position, (key, value) in numbered if others.get(key) != value
    }
