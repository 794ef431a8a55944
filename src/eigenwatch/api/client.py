"""`Client` and `AsyncClient`: what a coordinator knows, over its HTTP routes."""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from eigenwatch.api.rows import Wanted, as_table
from eigenwatch.http_client import HttpClient
from eigenwatch.models.arrays import Matrix, Vector, stack_fields
from eigenwatch.models.transforms import Transform, Transformer
from eigenwatch.protocol.events import Json
from eigenwatch.system.errors import EigenwatchError, InputError

Duration = str | float | timedelta
_Given = ParamSpec("_Given")
_Answer = TypeVar("_Answer")

_POLL_S = 1
"""Short, because a thread that is waiting for an answer holds up an event loop's shutdown."""
_LOG = logging.getLogger("eigenwatch")


class Model:
    """What `sklearn.decomposition.PCA` would fit to the pooled windows, up to the axes' signs.

    It is built from a `model` event, and does not change afterwards.

    >>> model = Model({
    ...     "columns": ["a", "b"], "rows": 5, "mean": [1, 2],
    ...     "eigenvalues": [4, 0.8], "eigenvectors": [[0, 1], [1, 0]],
    ... })
    >>> model.explained_variance_
    array([5., 1.])
    >>> model.transform({"a": 1.5, "b": 5})
    array([[3. , 0.5]])
    """

    def __init__(self, event: Mapping[str, Any]) -> None:
        values = np.array(event["eigenvalues"], np.float64)
        self.n_samples_: int = event["rows"]
        self.feature_names_in_ = np.array(event["columns"], object)
        self.mean_: Vector = np.array(event["mean"], np.float64)
        self.components_: Matrix = np.array(event["eigenvectors"], np.float64)
        # An event divides by the rows, and scikit-learn by one fewer.
        self.explained_variance_: Vector = values * self.n_samples_ / max(self.n_samples_ - 1, 1)
        self.explained_variance_ratio_: Vector = values / (values.sum() or 1)
        self._transforms = [Transform(**fields) for fields in event.get("transforms", ())]

    def transform(self, rows: Any) -> Matrix:
        """Project what `Node.push` takes onto the components, after the watch's transforms."""
        columns = tuple(self.feature_names_in_)
        raw = stack_fields(as_table(rows, Wanted(columns)), columns)
        transformed, _ = Transformer(self._transforms, columns).apply(raw)
        return (transformed - self.mean_) @ self.components_.T

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.feature_names_in_)} from {self.n_samples_:,} rows>"


class Client:
    """Reads a coordinator's status, model and events, and acts on its incidents.

    For example:

        import eigenwatch

        client = eigenwatch.Client("127.0.0.1:7480")
        print(client.model().feature_names_in_)  # ['latency' 'size']
        for alert in client.alerts():
            print(alert["time"], alert["divergence"])
    """

    def __init__(self, http: str = "127.0.0.1:7480", *, token: str | None = None) -> None:
        self._http = HttpClient(http, token)

    def status(self) -> dict[str, Any]:
        """The answer of `GET /api/status`."""
        return dict(self._http.call("GET", "/api/status"))

    def model(self, watch: str | None = None, *, wait: float = 30.0) -> Model:
        """The current model of the named watch, or of the first. Waits if there is none yet."""
        return next(filter(None, self._models(watch, wait)))

    def events(self, *kinds: str, after: int = 0, follow: bool = False) -> Iterator[Json]:
        """The stored events of these kinds, or of all, whose `id` is above `after`.

        With `follow` it then waits for new ones, and outlasts a restart of the coordinator.
        """
        for page in self._pages(kinds, after, follow):
            yield from page

    def alerts(self, *, after: int = 0, follow: bool = False) -> Iterator[Json]:
        """Each time that the model no longer fitted, and was rebuilt. These page nobody."""
        return self.events("alert", after=after, follow=follow)

    def incidents(self, *, after: int = 0, follow: bool = False) -> Iterator[Json]:
        """What a person should be told. `change` is opened, updated or closed."""
        return self.events("incident", after=after, follow=follow)

    def incident(self, number: int) -> Json:
        """Its latest state, with `evidence`: its host's columns against the expected band."""
        return dict(self._http.call("GET", f"/api/incidents/{number:d}"))

    def rows(self, number: int, *, node: str | None = None) -> Json:
        """A host's `rows` around an incident, and their `columns`. Its node must share them."""
        return dict(self._http.call("GET", f"/api/incidents/{number:d}/rows", node=node or ""))

    def acknowledge(self, number: int) -> Json:
        """Say that someone is on an incident. Its updates stop, unless its priority rises."""
        return dict(self._http.call("POST", f"/api/incidents/{number:d}/acknowledge"))

    def dismiss(self, number: int) -> Json:
        """Close an incident as no trouble, and teach its hosts not to page for the like."""
        return dict(self._http.call("POST", f"/api/incidents/{number:d}/dismiss"))

    def mute(self, duration: Duration, *, node: str = "*", column: str = "*") -> Json:
        """Send nobody the incidents that these patterns match, for a time such as "2h".

        A number is in seconds, and 0 lifts the mute with these patterns.
        """
        if isinstance(duration, timedelta):
            duration = duration.total_seconds()
        query = {"for": duration if isinstance(duration, str) else f"{duration:.3f}s"}
        return dict(self._http.call("POST", "/api/mutes", node=node, column=column, **query))

    def mutes(self) -> list[Json]:
        """Those in force."""
        return list(self._http.call("GET", "/api/mutes"))

    def _models(self, watch: str | None, wait_s: float) -> Iterator[Model | None]:
        """None for each brief wait."""
        deadline_s = time.monotonic() + wait_s
        while True:
            status = self.status()
            modelled = [w for w in status["watches"] if w["kind"] == "covariance"]
            if not (found := next((w for w in modelled if watch in (None, w["name"])), None)):
                named = f" named {watch!r}" if watch else ""
                raise InputError(f"the coordinator has no watch of a covariance{named}")
            yield Model(found["answer"]) if found["answer"] else None
            if time.monotonic() >= deadline_s:
                raise EigenwatchError(f"there is no model yet: the fleet is {status['state']}")
            time.sleep(_POLL_S / 10)

    def _pages(self, kinds: tuple[str, ...], after: int, follow: bool) -> Iterator[list[Json]]:
        """An empty page for each brief wait."""
        wait_s, last, reached, lost = _POLL_S if follow else 0, None, False, False
        ask = functools.partial(self._http.call, "GET", "/api/events", kind=kinds, wait=wait_s)
        while True:
            try:
                if lost and last and ask(after=after - 1, limit=1) != [last]:
                    after, last = 0, None  # it kept no state, so its ids began again
                page, reached, lost = ask(after=after), True, False
            except EigenwatchError as error:
                # A wrong address or token is reported at once.
                if isinstance(error, InputError) or not (follow and reached):
                    raise
                if not lost:
                    _LOG.warning("%s; still trying", error)
                page, lost = [], True
                time.sleep(_POLL_S / 2)
            if page:
                after, last = page[-1]["id"], dict(page[-1])
            elif not follow:
                return
            yield page


def _threaded(
    method: Callable[Concatenate[Client, _Given], _Answer],
) -> Callable[Concatenate["AsyncClient", _Given], Coroutine[Any, Any, _Answer]]:
    @functools.wraps(method)
    async def call(self: "AsyncClient", /, *given: _Given.args, **named: _Given.kwargs) -> _Answer:
        return await asyncio.to_thread(method, self._client, *given, **named)

    return call


class AsyncClient:
    """`Client` for asyncio.

    For example:

        import asyncio
        import eigenwatch

        async def first_model():
            client = eigenwatch.AsyncClient("127.0.0.1:7480")
            async for event in client.events("model", follow=True):
                return event["cause"]

        print(asyncio.run(first_model()))  # seed
    """

    def __init__(self, http: str = "127.0.0.1:7480", *, token: str | None = None) -> None:
        self._client = Client(http, token=token)

    status = _threaded(Client.status)
    incident = _threaded(Client.incident)
    rows = _threaded(Client.rows)
    acknowledge = _threaded(Client.acknowledge)
    dismiss = _threaded(Client.dismiss)
    mute = _threaded(Client.mute)
    mutes = _threaded(Client.mutes)

    async def model(self, watch: str | None = None, *, wait: float = 30.0) -> Model:
        """As `Client.model`."""
        models = self._client._models(watch, wait)
        while not (model := await asyncio.to_thread(next, models)):
            pass
        return model

    async def events(
        self, *kinds: str, after: int = 0, follow: bool = False
    ) -> AsyncIterator[Json]:
        """As `Client.events`."""
        pages = self._client._pages(kinds, after, follow)
        while (page := await asyncio.to_thread(next, pages, None)) is not None:
            for event in page:
                yield event

    def alerts(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[Json]:
        """As `Client.alerts`."""
        return self.events("alert", after=after, follow=follow)

    def incidents(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[Json]:
        """As `Client.incidents`."""
        return self.events("incident", after=after, follow=follow)
