"""Events and answers as rows. A heavy event's matrices are stored once, packed."""

import functools
import json
import zlib
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.events import Event, HeavyEvent, Json, classes_of, to_json
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.wire.forms import from_stored, to_stored

_JSON_PER_STORED_BYTE = 11


def light_json(event: Event) -> Json:
    """A heavy event without its matrices, which are nearly all of it. Any other event is whole."""
    if not isinstance(event, HeavyEvent):
        return to_json(event)
    return _without_matrices(to_json(event.replace(**dict.fromkeys(event.matrices))))


def encode_event(event: Event) -> tuple[str, int, bytes | None]:
    """Its body, the body's checksum, and for a model, the matrix with a checksum in front."""
    body = json.dumps(light_json(event), ensure_ascii=False).encode(errors="replace")
    matrix = None
    if isinstance(event, HeavyEvent):
        matrix = _checksum(packed := event.pack()) + packed
    return body.decode(), zlib.crc32(body), matrix


@dataclass(frozen=True, slots=True)
class StoredEvent:
    fields: Json
    matrix: bytes | None
    json_bytes: int
    """About how long it is once whole."""

    @classmethod
    def decode(
        cls, number: int, kind: str, body: bytes, checksum: int | None, matrix: bytes | None
    ) -> "StoredEvent":
        """Raises ValueError if it is damaged. Rows of version 1 have no checksum."""
        fields = json.loads(body)
        if (
            checksum not in (None, zlib.crc32(body))
            or not (isinstance(fields, dict) and fields.get("event") == kind)
            or (matrix is not None and matrix[:4] != _checksum(matrix[4:]))
        ):
            raise ValueError("damaged")
        size = len(body) + _JSON_PER_STORED_BYTE * len(matrix or b"")
        return cls({**fields, "id": number}, matrix, size)

    def light(self) -> Json:
        return _without_matrices(self.fields)

    def whole(self, lists: bool = True) -> Json:
        """For a model this is heavy algebra, which touches nothing else and so suits a thread."""
        if self.matrix is None or not (heavy := _heavy(self.fields["event"])):
            return self.fields
        matrices = (m.tolist() if lists else m for m in heavy.unpack(self.fields, self.matrix[4:]))
        return self.fields | dict(zip(heavy.matrices, matrices, strict=True))


def encode_model(model: EpochModel, announced: HeavyEvent) -> bytes:
    """A watch's model begins with the moments that it announced, but for a few last bits.

    So it is stored as its difference from them, bit by bit, which is exact and nearly all zeros.
    """
    head = to_stored(model.replace(vector=np.empty(0)))
    difference = _xor(model.vector, announced).astype("<f8").tobytes()
    return zlib.compress(bytes([len(head)]) + head + difference, 1)


def decode_model(stored: bytes, announced: HeavyEvent) -> EpochModel:
    data = zlib.decompress(stored)
    head, difference = data[1 : 1 + data[0]], np.frombuffer(data, "<f8", offset=1 + data[0])
    return from_stored(EpochModel, head).replace(vector=_xor(difference, announced))


def _xor(vector: Vector, announced: HeavyEvent) -> Vector:
    moments, mixed = announced.model_start().view(np.uint64), vector.astype(np.float64)
    mixed.view(np.uint64)[: len(moments)] ^= moments
    return mixed


@functools.cache
def _heavy(kind: str) -> type[HeavyEvent] | None:
    return next((known for known in classes_of(kind) if issubclass(known, HeavyEvent)), None)


def _without_matrices(fields: Json) -> Json:
    heavy = _heavy(fields["event"])
    return {k: v for k, v in fields.items() if k not in heavy.matrices} if heavy else fields


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
