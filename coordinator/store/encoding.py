"""Events and answers as rows. A model's covariance is stored once, and the rest derived from it."""

import json
import zlib
from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, from_triangle, to_triangle
from eigenwatch.protocol.events import Event, Json, to_json
from eigenwatch.protocol.monitor.convergecast import EpochModel
from eigenwatch.protocol.wire.forms import from_stored, to_stored
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.maths.eigenstate import Eigenstate

_MATRICES = ("covariance", "eigenvectors")
_JSON_PER_STORED_BYTE = 11
_SIGN_SEED = 0.6180339887498949


def light_json(event: Event) -> Json:
    """A model without its two matrices, which are nearly all of it. Any other event is whole."""
    if not isinstance(event, ModelBuilt):
        return to_json(event)
    return _without_matrices(to_json(event.replace(**dict.fromkeys(_MATRICES))))


def encode_event(event: Event) -> tuple[str, int, bytes | None]:
    """Its body, the body's checksum, and for a model, the matrix with a checksum in front."""
    body = json.dumps(light_json(event), ensure_ascii=False).encode(errors="replace")
    matrix = None
    if isinstance(event, ModelBuilt):
        triangle = to_triangle(event.covariance).astype("<f8")
        matrix = triangle.tobytes() + _signs(event.eigenvectors).astype("i1").tobytes()
        matrix = _checksum(matrix) + matrix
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
        return _without_matrices(self.fields) if self.fields["event"] == "model" else self.fields

    def whole(self, lists: bool = True) -> Json:
        """For a model this is heavy algebra, which touches nothing else and so suits a thread."""
        if self.matrix is None:
            return self.fields
        width = len(self.fields["columns"])
        covariance = from_triangle(np.frombuffer(self.matrix[4:-width], "<f8"), width)
        vectors = Eigenstate.of(covariance).vectors
        vectors *= (_signs(vectors) * np.frombuffer(self.matrix[-width:], "i1"))[:, None]
        matrices = (matrix.tolist() if lists else matrix for matrix in (covariance, vectors))
        return self.fields | dict(zip(_MATRICES, matrices, strict=True))


def encode_model(model: EpochModel, announced: ModelBuilt) -> bytes:
    """A watch's model begins with the moments that it announced, but for a few last bits.

    So it is stored as its difference from them, bit by bit, which is exact and nearly all zeros.
    """
    head = to_stored(model.replace(vector=np.empty(0)))
    difference = _xor(model.vector, announced).astype("<f8").tobytes()
    return zlib.compress(bytes([len(head)]) + head + difference, 1)


def decode_model(stored: bytes, announced: ModelBuilt) -> EpochModel:
    data = zlib.decompress(stored)
    head, difference = data[1 : 1 + data[0]], np.frombuffer(data, "<f8", offset=1 + data[0])
    return from_stored(EpochModel, head).replace(vector=_xor(difference, announced))


def _xor(vector: Vector, announced: ModelBuilt) -> Vector:
    moments, mixed = announced.moments.pack().view(np.uint64), vector.astype(np.float64)
    mixed.view(np.uint64)[: len(moments)] ^= moments
    return mixed


def _signs(vectors: Matrix) -> Matrix:
    """Along a direction with no pattern, since a tie could fall otherwise on another processor."""
    direction = (np.arange(1, len(vectors) + 1) ** 2 * _SIGN_SEED) % 1
    return np.where(vectors @ direction < 0, -1.0, 1.0)


def _without_matrices(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in _MATRICES}


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
