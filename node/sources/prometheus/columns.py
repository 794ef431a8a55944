"""From a watch's columns to expressions, and the rules that a scrape and a replay share."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from eigenwatch.node.sources.prometheus.expressions import (
    Call,
    Expression,
    Matcher,
    Selector,
    parse_expression,
    selectors_of,
    terms_of,
    zero_if_unmatched,
)
from eigenwatch.system.errors import InputError

_DISKS = 'device=~"(sd|vd|xvd|hd|dasd)[a-z]+|nvme[0-9]+n[0-9]+|(mmcblk|disk|ada|da|nvd)[0-9]+"'
_CARDS = 'device=~"(e[nmt]|wl|ww|ib|igb|ix|vtnet)[^.@:]*"'


def _traffic(metric: str) -> str:
    """Beside an `eth` card, `enP…` is its virtual function, whose bytes it counts too."""
    functions = f'0 * max({metric}{{device=~"eth[0-9]+"}}) or {metric}{{device=~"enP[^.@:]*"}}'
    return f'{metric}{{{_CARDS},device!~"enP.*"}} + ({functions})'


NODE_EXPORTER = {
    "cpu": '100 * node_cpu_seconds_total{mode!~"idle|iowait"} / node_cpu_seconds_total',
    "load": "node_load1",
    "memory": "100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)",
    "disk_read": f"node_disk_read_bytes_total{{{_DISKS}}}",
    "disk_write": f"node_disk_written_bytes_total{{{_DISKS}}}",
    "net_in": _traffic("node_network_receive_bytes_total"),
    "net_out": _traffic("node_network_transmit_bytes_total"),
}
"""The columns of `--source host`, in its units and from physical devices only."""

LOOKBACK_S = 300
"""As far as Prometheus itself looks for a series' last sample."""
_COUNTED = ("_total", "_count", "_sum", "_bucket")
_VALUES_SHOWN = 8


def read_named(given: Iterable[str], flag: str, form: str) -> dict[str, str]:
    named = {}
    for text in given:
        name, _, expression = (part.strip() for part in text.partition("="))
        if not (name and expression) or {*name} & {*"{("}:
            raise InputError(f"{flag} takes {form}, not {text[:200]!r}")
        if name in named:
            raise InputError(f"{flag} defines {name!r} twice")
        named[name] = expression
    return named


def read_definitions(given: Iterable[str]) -> dict[str, Expression]:
    """The values of `--metric`."""
    named = read_named(given, "--metric", "NAME=SELECTOR")
    return {name: parse_expression(text) for name, text in named.items()}


def resolve(
    fields: Sequence[str], definitions: Mapping[str, Expression], metrics: Collection[str]
) -> dict[str, Expression]:
    """A short name of the user's comes first, then a metric of that name, then one of ours."""
    ours = {name: text for name, text in NODE_EXPORTER.items() if name not in metrics}
    return {f: definitions.get(f) or parse_expression(ours.get(f, f)) for f in fields}


def unmatched(
    expression: Expression, matches: Callable[[Selector], object]
) -> Iterator[tuple[Selector, bool]]:
    """Each selector that matches no series and is worth a word, and whether it seems mistyped.

    A value may be yet to appear, and an `or` foresees that. A label that no series has is likely
    mistyped, which an `or` would hide where the sum counts as 0.
    """
    parts = terms_of(expression, between=("+", "-", "*", "/"))
    needed = selectors_of(*(p for p in parts if not (isinstance(p, Call) and p.name == "or")))
    for one in selectors_of(*needed, *filter(zero_if_unmatched, terms_of(expression))):
        if not matches(one):
            labels = (
                Matcher(each.label, "!=", "") for each in one.matchers if not each.accepts({})
            )
            lacked = not all(matches(Selector(one.metric, (label,))) for label in labels)
            if (mistyped := lacked and bool(matches(Selector(one.metric)))) or one in needed:
                yield one, mistyped


def family_of(metric: str) -> str:
    return metric.rpartition("_")[0] if metric.endswith(_COUNTED) else metric


def created_of(metric: str) -> str:
    """The metric that says when each of a counter's series began."""
    return f"{family_of(metric)}_created"


def is_counter(selector: Selector, types: Collection[tuple[str, str]]) -> bool:
    """By the declared types, or without one, by the ending of the name.

    OpenMetrics declares `c_total` as the counter `c`, which may also be a gauge's name.
    """
    if selector.rate is not None:
        return selector.rate
    metric = selector.metric
    level = (metric, "gauge") in types or (family_of(metric), "gaugehistogram") in types
    return not level and ((metric, "counter") in types or metric.endswith(_COUNTED))


def no_such_metric(metric: str, known: Iterable[str]) -> str:
    names = sorted({*known, *NODE_EXPORTER} - {metric})
    near = difflib.get_close_matches(metric, names, 3) or [n for n in names if metric in n][:3]
    return f"there is no metric {metric}" + (f"; did you mean {' or '.join(near)}?" if near else "")


def no_such_series(selector: Selector, series: Sequence[Mapping[str, str]]) -> str:
    """Says what the metric's series have in place of what was asked."""
    text = f"{selector} matches no series, so its sum counts as 0"
    for matcher in selector.matchers:
        if series and not any(map(matcher.accepts, series)):
            values = sorted({labels[matcher.label] for labels in series if matcher.label in labels})
            if not values:
                labels = sorted({label for labels in series for label in labels} - {"__name__"})
                return f"{text}; its labels are {', '.join(labels[:_VALUES_SHOWN]) or 'none'}"
            near = difflib.get_close_matches(matcher.value, values, _VALUES_SHOWN, 0)
            return f"{text}; {matcher.label} is one of {', '.join(repr(v[:40]) for v in near)}"
    return text


def not_one_series(count: int) -> str:
    return f"it gives {count:,} series for one host; put sum(), max() or the like around it"
