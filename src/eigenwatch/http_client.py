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


@dataclass(frozen=True, slots=True)
class HttpClient:
    address: str
    """HOST:PORT, or a URL."""
    token: str | None = field(default=None, repr=False)

    def call(self, method: str, route: str, **query: Any) -> Any:
        base = self.address if "://" in self.address else f"http://{self.address}"
        # A coordinator's own configuration may name every interface.
        base = base.replace("//0.0.0.0:", "//127.0.0.1:").rstrip("/")
        if not base.startswith(("http://", "https://")):
            raise InputError(f"{self.address!r} is not an HTTP address like 127.0.0.1:7480")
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
            raise InputError(f"the coordinator refused: {cause}") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise EigenwatchError(f"no answer from a coordinator at {base}: {reason}") from error
