"""From a watch's columns to expressions, and the rules that a scrape and a replay share."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence

from eigenwatch.node.sources.prometheus.expressions import (
    Expression,
    Term,
    parse_expression,
    terms_of,
)
from eigenwatch.system.errors import InputError

_DISKS = 'device=~"(sd|vd|xvd|hd|dasd)[a-z]+|nvme[0-9]+n[0-9]+|(mmcblk|disk|ada|da|nvd)[0-9]+"'
_CARDS = 'device=~"(e[nmt]|wl|ww|ib|igb|ix|vtnet)[^.@:]*"'
NODE_EXPORTER = {
    "cpu": '100 * node_cpu_seconds_total{mode!~"idle|iowait"} / node_cpu_seconds_total',
    "load": "node_load1",
    "memory": "100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)",
    "disk_read": f"node_disk_read_bytes_total{{{_DISKS}}}",
    "disk_write": f"node_disk_written_bytes_total{{{_DISKS}}}",
    "net_in": f"node_network_receive_bytes_total{{{_CARDS}}}",
    "net_out": f"node_network_transmit_bytes_total{{{_CARDS}}}",
}
"""The columns of `--source host`, in its units and from physical devices only."""

_COUNTED = ("_total", "_count", "_sum", "_bucket")
_VALUES_SHOWN = 8


def read_definitions(given: Iterable[str]) -> dict[str, Expression]:
    """The values of `--metric`."""
    definitions = {}
    for text in given:
        name, equals, expression = (part.strip() for part in text.partition("="))
        if not (name and equals) or "{" in name:
            raise InputError(f"--metric takes NAME=SELECTOR, not {text[:200]!r}")
        if name in definitions:
            raise InputError(f"--metric defines {name!r} twice")
        definitions[name] = parse_expression(expression)
    return definitions


def resolve(
    fields: Sequence[str], definitions: Mapping[str, Expression], metrics: Collection[str]
) -> dict[str, Expression]:
    """A short name of the user's comes first, then a metric of that name, then one of ours."""
    ours = {name: text for name, text in NODE_EXPORTER.items() if name not in metrics}
    return {f: definitions.get(f) or parse_expression(ours.get(f, f)) for f in fields}


def all_terms(columns: Mapping[str, Expression]) -> list[Term]:
    return list(dict.fromkeys(term for each in columns.values() for term in terms_of(each)))


def family_of(metric: str) -> str:
    return metric.rpartition("_")[0] if metric.endswith(_COUNTED) else metric


def is_counter(term: Term, types: Mapping[str, str]) -> bool:
    """By the declared type, or without one, by the ending of the name."""
    declared = types.get(term.metric)
    if term.rate or declared == "counter":
        return True
    level = declared == "gauge" or types.get(family_of(term.metric)) == "gaugehistogram"
    return term.metric.endswith(_COUNTED) and not level


def no_such_metric(metric: str, known: Iterable[str]) -> str:
    names = sorted({*known, *NODE_EXPORTER} - {metric})
    near = difflib.get_close_matches(metric, names, 3) or [n for n in names if metric in n][:3]
    return f"there is no metric {metric}" + (f"; did you mean {' or '.join(near)}?" if near else "")


def no_such_series(term: Term, series: Sequence[Mapping[str, str]]) -> str:
    """Says what the metric's series have in place of what was asked."""
    text = f"{term.selector} matches no series"
    text += ", so it counts as 0" if term.zero_if_unmatched else ""
    for matcher in term.matchers:
        if series and not any(map(matcher.accepts, series)):
            values = sorted({labels[matcher.label] for labels in series if matcher.label in labels})
            if not values:
                labels = sorted({label for labels in series for label in labels} - {"__name__"})
                return f"{text}; its labels are {', '.join(labels[:_VALUES_SHOWN]) or 'none'}"
            near = difflib.get_close_matches(matcher.value, values, _VALUES_SHOWN, 0)
            return f"{text}; {matcher.label} is one of {', '.join(repr(v[:40]) for v in near)}"
    return text
