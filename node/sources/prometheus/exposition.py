"""One scrape's text, in the Prometheus or the OpenMetrics format.

prometheus_client's parsers refuse pages that Prometheus takes, rename counters, and parse every
series' labels at every scrape. Here labels stay text until a new series needs them.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator

from eigenwatch.node.sources.prometheus.columns import family_of
from eigenwatch.node.sources.prometheus.expressions import Labels

_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'
_NAME = rf"[a-zA-Z_:][\w:]*+|{_QUOTED}"
_PAIR = rf"(?:{_NAME})\s*+=\s*+{_QUOTED}"
_NAME_IN_BRACES = rf"(?=\{{(?:[ \t]*{_PAIR}[ \t]*,)*+[ \t]*({_QUOTED}))"
_LINE = re.compile(
    rf"^[ \t]*+(?:([a-zA-Z_:][\w:]*+)(?=[{{ \t])|{_NAME_IN_BRACES})(.*)", re.M | re.A
)
_TYPE = re.compile(rf"^[ \t]*+#[ \t]+TYPE[ \t]+({_NAME})[ \t]+(\w+)", re.M | re.A)
_SAMPLE = re.compile(
    rf'\s*+(?:\{{((?:[^"}}]++|{_QUOTED})*+)\}})?+\s*+(\S++)\s*+([^\s#]*+)\s*+(?:#.*)?'
)
_LABEL = re.compile(rf"\s*+(?:({_PAIR})|{_QUOTED})\s*+,?\s*+|(.+)", re.A)
_LEAST_MILLISECONDS = 1e11
"""March 1973. As seconds, it is over 3,000 years away."""


class Exposition:
    def __init__(self, text: str, content_type: str, asked_s: float) -> None:
        self.asked_s = asked_s
        """By the wall clock."""
        self.openmetrics = "openmetrics" in content_type
        self.marks_end = text[-100:].rstrip().endswith("# EOF")
        self.types = {(_unquoted(name), kind) for name, kind in _TYPE.findall(text)}
        self.metrics: dict[str, list[str]] = defaultdict(list)
        """What follows the name, in each line of each."""
        for line in _LINE.finditer(text):
            self.metrics[line[1] or _unquoted(line[2])].append(line[3])

    def declares(self, metric: str) -> bool:
        """A metric with labels is declared before it has any series."""
        family = family_of(metric)
        if metric.endswith("_total"):
            of_family = self.marks_end and (family, "counter") in self.types
        else:
            of_family = family != metric and self._is(family, "histogram", "summary")
        plain = self._is(metric, "counter", "gauge", "untyped", "unknown")
        return metric in self.metrics or of_family or plain

    def samples(self, metric: str) -> Iterator[tuple[str, float, float]]:
        """Each one's labels, value, and own time in seconds or NaN. Raises ValueError."""
        for line in self.metrics.get(metric, ()):
            if not (sample := _SAMPLE.fullmatch(line)):
                raise ValueError(f"a line of {metric} is malformed")
            labels, value, stamp = sample.groups("")
            yield labels, float(value), self._seconds(float(stamp)) if stamp else math.nan

    def series(self, metric: str) -> Iterator[dict[str, str]]:
        return (dict(read_labels(labels)) for labels, *_ in self.samples(metric))

    def _is(self, metric: str, *kinds: str) -> bool:
        return any((metric, kind) in self.types for kind in kinds)

    def _seconds(self, stamp: float) -> float:
        """A file of OpenMetrics is often served as plain text."""
        in_seconds = self.openmetrics or (self.marks_end and stamp < _LEAST_MILLISECONDS)
        return stamp if in_seconds else stamp / 1000


def read_labels(text: str) -> Labels:
    r"""Raises ValueError.

    >>> read_labels('"a.metric", z="\\"", "a.b"="c",empty="",')
    (('a.b', 'c'), ('z', '"'))
    """
    found = _LABEL.findall(text.strip())
    if found and found[-1][1]:
        raise ValueError(f"malformed labels: {text}")
    return tuple(sorted(_pair(pair) for pair, _ in found if pair and _pair(pair)[1]))


@functools.lru_cache(4_096)
def _pair(text: str) -> tuple[str, str]:
    """Cached, so that the series of a large page share their labels' memory."""
    name, value = re.findall(_NAME, text)
    return _unquoted(name), _unquoted(value)


def _unquoted(text: str) -> str:
    if not text.startswith('"'):
        return text
    return re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), text[1:-1])
