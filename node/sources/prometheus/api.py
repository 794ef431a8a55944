"""A Prometheus server's HTTP API."""

import re
from typing import Any

import msgspec
import numpy as np

from eigenwatch.models.arrays import Matrix
from eigenwatch.node.sources.prometheus.endpoint import Endpoint, FetchError, Unwelcome
from eigenwatch.system.errors import InputError

_MAX_ANSWER_BYTES = 512 << 20
_OVER_A_LIMIT = re.compile("too many|timed out|exceed|too (long|large)", re.I)
"""Such a refusal has no code of its own."""

LabelSet = dict[str, str]


class TooLarge(FetchError):
    """The server might answer for a shorter time."""


class QueriedSeries(msgspec.Struct):
    """One series of a query's."""

    metric: LabelSet
    values: msgspec.Raw = msgspec.Raw(b"[]")

    def samples(self) -> Matrix:
        """A row of times and a row of values, made only when they are needed."""
        numbers = bytes(self.values).translate(None, b'[]"').replace(b",", b" ").split()
        return np.array(numbers, float).reshape(-1, 2).T


class _Results(msgspec.Struct):
    result: list[QueriedSeries]


class _Answer(msgspec.Struct):
    status: str
    data: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""


class ServerApi(Endpoint):
    def results(self, route: str, **query: object) -> list[QueriedSeries]:
        """The server gives up before we do, so that a slow query is told from a dead server."""
        found: _Results = self.ask(route, _Results, timeout=f"{0.9 * self.timeout_s:.3f}", **query)
        return found.result

    def ask(self, route: str, shape: Any, /, **query: object) -> Any:
        """Raises FetchError for what may pass, and InputError for what will not."""
        server, route = f"the Prometheus server at {self.name}", f"/api/v1/{route}"
        try:
            got, body = self.get("application/json", _MAX_ANSWER_BYTES, route, **query)
        except FetchError as error:
            kind = InputError if isinstance(error, Unwelcome) else FetchError
            raise kind(f"cannot read {server}: {error}") from error
        is_down = got.status >= 500 or got.status == 429
        try:
            answer = msgspec.json.decode(body, type=_Answer)
            if answer.status == "success":
                return msgspec.json.decode(answer.data, type=shape)
        except msgspec.DecodeError:
            if is_down:
                raise FetchError(f"cannot read {server}: HTTP {got.status}") from None
            lack = f"{route} gives no result (HTTP {got.status})"
            raise InputError(f"{self.name} is no Prometheus server: {lack}") from None
        refusal = f"{server} refused: {' '.join(answer.error.split())[:300]}"
        if _OVER_A_LIMIT.search(answer.error) and got.status != 429:
            raise TooLarge(refusal)
        raise FetchError(refusal) if is_down else InputError(refusal)
