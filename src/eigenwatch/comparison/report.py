"""What `compare` found: as values, in words, and as HTML.

The HTML has no script, so a notebook shows it even if it is not trusted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from eigenwatch.system.phrases import counted, listed
from eigenwatch.watches.drift.bins.codes import name_of
from eigenwatch.watches.drift.maths.explanation import percent

_FIELDS = "feature", "type", "status", "distance", "level", "change"

_MOST_CHARTS, _MOST_BINS = 24, 12
_STYLE = Path(__file__).parent / "static" / "report.css"
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="generator" content="Eigenwatch report">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


@dataclass(frozen=True, slots=True)
class FeatureReport:
    feature: str
    type: str = ""
    distance: float | None = None
    """The Jensen-Shannon divergence of its bins, in bits. None if it was not measured."""
    level: float | None = None
    """The distance above which it has drifted."""
    change: str = ""
    """What it has drifted towards, or why that could not be judged."""
    bins: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The share of each, in the reference and now."""
    faults: tuple[str, ...] = ()

    @property
    def severity(self) -> float:
        return self.distance / self.level if self.distance and self.level else 0.0

    @property
    def ill(self) -> bool:
        return bool(self.faults) or self.severity > 1

    @property
    def status(self) -> str:
        if self.ill:
            return "broken" if self.faults else "drifted"
        return "skipped" if self.distance is None else "untold" if self.change else "ok"


@dataclass(frozen=True, repr=False)
class Report:
    """`print` it, or let a notebook show it. `drifted` and `broken` take in its segments."""

    reference_rows: int
    rows: int
    features: list[FeatureReport]
    by: str | None = None
    segments: Mapping[Any, "Report"] = field(default_factory=dict)
    untold: Mapping[Any, str] = field(default_factory=dict)
    """The values of `by` that could not be judged by themselves, and why."""
    new: bool = False
    """Of a segment: whether the reference lacks it, so that it was held to all of that."""

    @property
    def drifted(self) -> list[str]:
        """The features' names, the worst first."""
        return list(dict.fromkeys(f.feature for _, f in self.findings() if f.severity > 1))

    @property
    def broken(self) -> dict[str, list[str]]:
        """What is wrong with each column that is simply broken."""
        found: dict[str, list[str]] = {}
        for where, one in self.findings():
            for fault in one.faults:
                found.setdefault(one.feature, []).append(fault + where)
        return found

    @property
    def skipped(self) -> dict[str, str]:
        """Why each of these columns was not judged for drift."""
        return {f.feature: f.change for f in self.features if f.change and f.severity <= 1}

    @property
    def passed(self) -> bool:
        return not self.findings()

    @property
    def conclusive(self) -> bool:
        """Whether it had rows enough for every feature that it did not skip."""
        return all(f.status != "untold" for f in self.features)

    def findings(self) -> list[tuple[str, FeatureReport]]:
        """Each that is drifted or broken, the worst first, with words for its segment.

        What holds of the whole and of most segments is said once.
        """
        found = [("", one) for one in self.features if one.ill]
        whole = {one.feature: one.status for _, one in found}
        for name, parts in self._ill_segments.items():
            widespread = len(parts) > len(self.segments) / 2
            own = (part for part in parts if not (widespread and part[1].status == whole.get(name)))
            found += ((f" for {self.label(key)}", one) for key, one in own)
        return sorted(found, key=lambda one: -(one[1].distance or 0) * (one[1].severity > 1))

    @property
    def _ill_segments(self) -> dict[str, list[tuple[Any, FeatureReport]]]:
        found: dict[str, list[tuple[Any, FeatureReport]]] = {}
        for key, part in self.segments.items():
            for one in (one for one in part.features if one.ill):
                found.setdefault(one.feature, []).append((key, one))
        return found

    def label(self, key: Any) -> str:
        return f"{self.by}={'missing' if key is None else name_of(str(key))}"

    def to_dicts(self) -> list[dict[str, Any]]:
        """One for each feature, the worst first. One that is well as a whole, but not in some
        `segments`, has the figures of the worst of those."""
        shown: dict[str, FeatureReport] = {}
        whole, ill = {one.feature: one for one in self.features}, self._ill_segments
        for _, one in self.findings():
            shown.setdefault(one.feature, whole[one.feature] if whole[one.feature].ill else one)
        for one in sorted(self.features, key=lambda one: one.status == "skipped"):
            shown.setdefault(one.feature, one)
        return [
            {field: getattr(one, field) for field in _FIELDS}
            | {"faults": [*one.faults], "segments": [key for key, _ in ill.get(name, ())]}
            for name, one in shown.items()
        ]

    def to_frame(self) -> Any:
        """`to_dicts`, as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.to_dicts())

    def to_html(self) -> str:
        """One page, with no script and no link."""
        return page(self)

    def _repr_html_(self) -> str:
        return section(self)

    @property
    def headline(self) -> str:
        judged = sum(f.distance is not None and f.status != "untold" for f in self.features)
        drifted = f"{len(self.drifted) or 'None'} of {counted(judged, 'feature')} drifted"
        broken = len(self.broken)
        faults = f", and {counted(broken, 'column')} {'is' if broken == 1 else 'are'} broken"
        return drifted + faults * bool(broken)

    @property
    def extent(self) -> str:
        segments = f", and in {counted(len(self.segments), 'segment')} by {self.by}"
        return f"{self.rows:,} rows against {self.reference_rows:,}" + segments * bool(self.by)

    def remarks(self) -> Iterator[str]:
        """What it did not judge."""
        for name, why in self.skipped.items():
            if name != self.by:
                yield f"{name} was not judged for drift: {why}"
        blind = [key for key, part in self.segments.items() if not part.conclusive]
        if few := [*self.untold, *blind]:
            yield f"Too few rows to tell for {listed([self.label(key) for key in few])}"
        if new := [self.label(key) for key, part in self.segments.items() if part.new]:
            yield f"The reference lacks {listed(new)}, so all of it was the measure there"

    def __repr__(self) -> str:
        lines = [f"{self.headline} ({self.extent})"]
        for where, one in self.findings():
            lines += (f"  broken   {one.feature} {fault}{where}" for fault in one.faults)
            if one.severity > 1:
                figures = f"distance {one.distance:.2g}, level {one.level:.2g}"
                lines.append(f"  drifted  {one.feature}{where}: {one.change} ({figures})")
        lines += (f"  {remark}" for remark in self.remarks())
        # A column's name must not move a terminal's cursor.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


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
