"""Addresses that are sent as the user wrote them. A signed one breaks if `%2F` becomes `/`."""

import re
import string
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from yarl import URL

_KEPT = "".join(sorted({*string.punctuation} - {*'"<>\\^`{|}'}))


def as_written(text: str, path: Callable[[str], str] = str) -> URL:
    """Raises ValueError. `path` may change its path.

    >>> str(as_written("http://host/a%2Fb/é?sig=x%2Fy%3d", lambda path: f"{path}/c"))
    'http://host/a%2Fb/%C3%A9/c?sig=x%2Fy%3d'
    """
    url, parts = URL(text), urlsplit(text)
    if url.scheme not in ("http", "https") or not (url.host and url.port):
        raise ValueError("no HTTP address")
    raw = {"path": _escaped(path(parts.path)), "query": _escaped(parts.query)}
    return URL(urlsplit(str(url))._replace(**raw).geturl(), encoded=True)


def _escaped(part: str) -> str:
    return quote(re.sub("%(?![0-9a-fA-F]{2})", "%25", part), _KEPT)
