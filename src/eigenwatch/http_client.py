"""Calls to a coordinator's HTTP routes."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from typing import Any

from eigenwatch.system.errors import EigenwatchError, InputError

_TIMEOUT_S = 10


class _UnavailableError(EigenwatchError):
    """The other coordinator of a pair may serve."""


@dataclass(frozen=True, slots=True)
class HttpClient:
    address: str
    """HOST:PORT or a URL, or those of a pair with a comma between."""
    token: str | None = field(default=None, repr=False)

    def call(self, method: str, route: str, **query: Any) -> Any:
        """Of a pair, the active one answers. A standby is asked only for its status, and last."""
        answer, failures = None, list[EigenwatchError]()
        for address in self.address.split(","):
            try:
                answer = self._call(address.strip(), method, route, query)
            except _UnavailableError as error:
                failures.append(error)
                continue
            if not (isinstance(answer, dict) and answer.get("role") == "standby"):
                return answer
        if answer is None:
            raise EigenwatchError("; ".join(map(str, failures)))
        return answer

    def _call(self, address: str, method: str, route: str, query: dict[str, Any]) -> Any:
        base = address if "://" in address else f"http://{address}"
        # A coordinator's own configuration may name every interface.
        base = base.replace("//0.0.0.0:", "//127.0.0.1:").rstrip("/")
        if not base.startswith(("http://", "https://")):
            raise InputError(f"{address!r} is not an HTTP address like 127.0.0.1:7480")
        try:
            url = f"{base}{route}?{urllib.parse.urlencode(query, doseq=True)}"
            request = urllib.request.Request(url, method=method)
            if self.token:
                request.add_unredirected_header("Authorization", f"Bearer {self.token}")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(request, timeout=_TIMEOUT_S + query.get("wait", 0)) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            said = error.read(300).decode(errors="replace").strip()
            cause = "it needs its --token" if error.code == 401 else said
            if error.code == http.HTTPStatus.MISDIRECTED_REQUEST:
                raise _UnavailableError(f"the coordinator at {base} refused: {said}") from error
            raise InputError(f"the coordinator refused: {cause}") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise _UnavailableError(f"no answer from a coordinator at {base}: {reason}") from error
