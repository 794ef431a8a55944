"""One scrape's text, in the Prometheus or the OpenMetrics format."""

import re
from collections.abc import Collection

from prometheus_client import parser
from prometheus_client.openmetrics import parser as openmetrics_parser

from eigenwatch.node.sources.prometheus.columns import family_of

Labels = tuple[tuple[str, str], ...]

_NAME = re.compile(r"^[ \t]*([a-zA-Z_:][\w:]*)(?=[{ \t])", re.M | re.A)
_TYPE = re.compile(r"^# TYPE (\S+) (\w+)", re.M)
_LINE_START = r"^[ \t]*(?:# (?:TYPE|HELP|UNIT) )?"


class Exposition:
    def __init__(self, text: str, content_type: str) -> None:
        self._text = text
        self.openmetrics = "openmetrics" in content_type or text.rstrip().endswith("# EOF")
        self.types: dict[str, str] = dict(_TYPE.findall(text))
        self.metrics = set(_NAME.findall(text))

    def declares(self, metric: str) -> bool:
        """A metric with labels is declared before it has any series."""
        if metric in self.metrics:
            return True
        family = family_of(metric)
        if self.types.get(family) in ("histogram", "summary"):
            return family != metric and not metric.endswith("_total")
        if self.openmetrics and self.types.get(family) == "counter":
            return metric == f"{family}_total"
        return metric in self.types

    def series(self, metrics: Collection[str]) -> dict[str, dict[Labels, float]]:
        """Raises ValueError. Only these metrics' families are parsed: they are few of many."""
        starts = "|".join(re.escape(family_of(metric)) for metric in metrics)
        wanted = re.findall(rf"{_LINE_START}(?:{starts}).*\n?|^# EOF", self._text, re.M)
        reader = openmetrics_parser if self.openmetrics else parser
        found: dict[str, dict[Labels, float]] = {metric: {} for metric in metrics}
        for family in reader.text_string_to_metric_families("".join(wanted)):
            for sample in family.samples:
                # The parser adds _total to a counter without it; a Prometheus server does not.
                name = sample.name if sample.name in self.metrics else family.name
                if name in found:
                    found[name][tuple(sorted(sample.labels.items()))] = float(sample.value)
        return found
