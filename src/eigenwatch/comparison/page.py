"""A report as HTML. It has no script, so a notebook shows it even if it is not trusted."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from eigenwatch.comparison.report import FeatureReport, Report
from eigenwatch.watches.drift.maths.explanation import percent

_MOST_CHARTS, _MOST_BINS = 24, 12
_STYLE = Path(__file__).parent / "static" / "report.css"
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="generator" content="Eigenwatch report">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


class _Html(str):
    """Markup. Any other text is escaped as it enters an element."""


def _element(kind: str, *children: str, style: str = "") -> _Html:
    tag, _, classes = kind.partition(".")
    attributes = f' class="{classes}"' * bool(classes) + f' style="{style}"' * bool(style)
    inner = "".join(child if isinstance(child, _Html) else escape(child) for child in children)
    return _Html(f"<{tag}{attributes}>{inner}</{tag}>")


def page(report: Report) -> str:
    return f"{_HEAD}{_element('title', report.headline)}\n{section(report)}</html>\n"


def section(report: Report) -> str:
    findings = report.findings()
    faults = [f"{name} {fault}" for name, each in report.broken.items() for fault in each]
    charts = [_chart(one, where) for where, one in findings if one.severity > 1]
    calm = [_chart(one, "") for one in report.features if one.bins and one.severity <= 1]
    parts = [_element("h2", report.headline), _element("p.muted", report.extent)]
    if faults:
        parts += _element("h3", "Broken"), _element("ul", *(_element("li", f) for f in faults))
    if charts:
        rest = f" The worst {_MOST_CHARTS} are drawn." * (len(charts) > _MOST_CHARTS)
        key = f"Each bin's share of the reference is in grey, above its share now.{rest}"
        parts += _element("h3", "Drifted"), _element("p.muted", key)
        parts.append(_element("div.charts", *charts[:_MOST_CHARTS]))
    parts += _element("h3", "Every column"), _element("div.wide", _element("table", *_rows(report)))
    parts += (_element("p.muted", f"{remark}.") for remark in report.remarks())
    if calm:
        summary = _element("summary", "Charts of the other features")
        parts.append(_element("details", summary, _element("div.charts", *calm)))
    # "mathjax_ignore" keeps a notebook from setting $5 to $9 as a formula.
    body = _element("div.eigenwatch mathjax_ignore tex2jax_ignore", *parts)
    return f"<style>{_STYLE.read_text('utf-8')}</style>{body}"


def _rows(report: Report) -> Iterator[_Html]:
    titles = "Column", "Type", "Status", "Distance", "Level", "Change", "Segments" * bool(report.by)
    yield _element("tr", *(_element("th", title) for title in titles))
    for row in report.to_dicts():
        status = row["status"]
        tone = "ok" if status == "ok" else "muted" if status in ("skipped", "untold") else "bad"
        figures = (
            "" if row[name] is None else f"{row[name]:.4f}" for name in ("distance", "level")
        )
        texts = "; ".join(filter(None, [*row["faults"], row["change"]]))
        yield _element(
            "tr",
            _element("td", row["feature"]),
            _element("td", row["type"]),
            _element(f"td.{tone}", status),
            *(_element("td", text) for text in (*figures, texts)),
            _element("td", ", ".join(map(report.label, row["segments"]))),
        )


def _chart(one: FeatureReport, where: str) -> _Html:
    """A number's bins are all drawn, in their own order. Else those that changed most."""
    bins = list(one.bins.items())
    if one.type != "number":
        bins.sort(key=lambda each: -((each[1][0] - each[1][1]) ** 2) / sum(each[1]))
        del bins[_MOST_BINS:]
    widest, lines = max(max(shares) for _, shares in bins), list[_Html]()
    for name, (before, after) in bins:
        kinds = ("div.before", before), ("div.after" + " moved" * (one.severity > 1), after)
        bars = (_element(kind, style=f"width:{share / widest:.1%}") for kind, share in kinds)
        shares = _element("span.muted", f"{percent(before)} → {percent(after)}")
        lines += _element("span.name", name), _element("div", *bars), shares
    caption = _element("b", one.feature + where), _element("div.muted", one.change)
    return _element("figure", _element("figcaption", *caption), _element("div.bins", *lines))
