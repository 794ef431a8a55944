"""The files that the page saves: plain GeoJSON, with a member of our own."""

import codecs
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import InputError
from eigenwatch.system.files import replacing, stamp_of


class SavedKind(NamedTuple):
    what: str
    member: str
    format: int

    def is_kind_of(self, path: Path) -> bool:
        with contextlib.suppress(OSError), path.open("rb") as file:
            if file.read(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
                return bool(re.search(rb'"%b"\s*:\s*\{' % self.member.encode(), path.read_bytes()))
        return False

    def origin(self, path: Path) -> Json:
        """What the file was made for. The first release did not record that."""
        with self.reading(path) as (own, _):
            return dict(own.get("origin", {}))

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[tuple[Json, list[Json]]]:
        """Our own member and the features. What the block finds amiss in them is explained."""
        failure = f"cannot read the {self.what} in {path}"
        try:
            document = json.loads(path.read_bytes())
            if (own := document[self.member])["format"] != self.format:
                raise InputError(f"its format is {own['format']!r}, not {self.format}")
            for number, feature in enumerate(document["features"], 1):
                if feature["type"] != "Feature":  # GDAL would skip it, and a save would lose it
                    raise InputError(f"its feature {number} has the type {feature['type']!r}")
            yield own, document["features"]
        except KeyError as error:
            raise InputError(f"{failure}: it lacks {error}") from error
        except (TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{failure}: it is damaged") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{failure}: {error}") from error


SAVED_LABELS = SavedKind("labels", "eigenwatch", 1)
SAVED_CHECK = SavedKind("check", "eigenwatch_check", 1)


class SavedFile:
    """Never overwrites what another program has put there meanwhile.

    `origin` says what the file is made for. If its name is taken before it is first written,
    `choose_again` may give another.
    """

    def __init__(
        self,
        kind: SavedKind,
        path: Path,
        origin: Json,
        choose_again: Callable[[], Path] | None = None,
    ) -> None:
        self.path = path
        self._kind, self._origin = kind, origin
        self._stamp = stamp_of(str(path))
        self._choose_again = None if os.path.exists(path) else choose_again

    def write(self, own: Json, properties: Sequence[Json], shapes: Any) -> None:
        """A feature to a line, which suits version control."""
        if self._choose_again and os.path.exists(self.path):
            self.path = self._choose_again()
        if os.path.exists(self.path) and stamp_of(str(self.path)) != self._stamp:
            raise InputError(f"another program has changed {self.path}: restart to load it")
        own = {"format": self._kind.format, **own, "origin": self._origin}
        geometries = shapely.to_geojson(shapes) if properties else ()
        features = [
            f'{{"type": "Feature", "properties": {_json(each)}, "geometry": {geometry}}}'
            for each, geometry in zip(properties, geometries, strict=True)
        ]
        head = (
            f'{{"type": "FeatureCollection", "{self._kind.member}": {_json(own)}, "features": [\n'
        )
        text = head + ",\n".join(features) + "\n]}\n"
        with replacing(self.path) as draft:
            # A path's undecodable bytes become the escapes that JSON has for them.
            draft.write_text(text, "utf-8", "backslashreplace")
        self._stamp, self._choose_again = stamp_of(str(self.path)), None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
