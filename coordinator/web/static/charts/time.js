// Charts along time. A `span` is {from, to, axis, zoom, outages}. Everything is placed in percent,
// so a chart fits its box without being measured.
"use strict";

const SERIES_COLOURS = [1, 2, 3, 4, 5, 6].map((number) => `var(--series-${number})`);
const GAP_STEPS = 4;
const LOG_TICKS = [[3.5, [1]], [1.6, [1, 3]], [0.8, [1, 2, 5]], [0, [1, 1.5, 2, 3, 5, 7]]];

function linearScale(low, high) {
  const ticks = multiples(roundStep((high - low) / 5), low, high);
  return { place: (value) => (100 * (high - value)) / (high - low), ticks };
}

function logScale(values) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const top = logs.length ? Math.max(...logs) : 0;
  const bottom = Math.min(top, ...logs);
  const margin = Math.max(0.2, 0.08 * (top - bottom));
  const [low, high] = [bottom - margin, top + margin];
  const [, factors] = LOG_TICKS.find(([decades]) => high - low > decades);
  const ticks = multiples(Math.ceil((high - low) / 6), low - 1, high)
    .flatMap((power) => factors.map((factor) => factor * 10 ** power))
    .filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
  const place = (value) => clamp((100 * (high - Math.log10(value))) / (high - low), 0, 100);
  return { place, ticks };
}

function across(span, at) {
  return clamp((100 * (at - span.from)) / (span.to - span.from), 0, 100).toFixed(2);
}

/** Of points that each hold until the next: those that are in force at some time in the span. */
function inForce(points, span) {
  const first = Math.max(0, points.findLastIndex((point) => point.at <= span.from));
  return points.slice(first).filter((point) => point.at <= span.to);
}

function stepPath(points, valueOf, span, scale) {
  let joined = false;
  const strokes = points.map((point, index) => {
    const value = valueOf(point);
    const wasJoined = joined;
    joined = value !== undefined;
    if (!joined) return "";
    const y = scale.place(value).toFixed(2);
    const until = across(span, points[index + 1]?.at ?? span.to);
    return `${wasJoined ? `V${y}` : `M${across(span, point.at)} ${y}`}H${until}`;
  });
  return strokes.join("");
}

/** `series` holds {name, valueOf}. The legend reads out the point under the pointer, or the last. */
function stepChart({ points, series, write, ...chart }) {
  const read = (at) => {
    const point = points.findLast((point) => point.at <= at);
    return series.map(({ valueOf }) => (point && valueOf(point) !== undefined ? write(valueOf(point)) : "–"));
  };
  const marks = series.map(({ valueOf }, index) => {
    const d = stepPath(points, valueOf, chart.span, chart.scale);
    return svg("path", { class: "series", d, stroke: SERIES_COLOURS[index] });
  });
  const keys = series.map(({ name }, index) => [name, SERIES_COLOURS[index]]);
  return timeChart({ ...chart, marks: marks.reverse(), keys, read });
}

/** One stem for each alert, against the tolerance. */
function stemChart({ alerts, tolerance, ...chart }) {
  const { span } = chart;
  const drawn = alerts.filter(({ at }) => at >= span.from && at <= span.to);
  const scale = logScale([tolerance / 3, 2 * tolerance, ...drawn.map((a) => a.divergence)]);
  const tops = drawn.map((a) => `M${across(span, a.at)} ${scale.place(a.divergence).toFixed(2)}`);
  const marks = [
    svg("path", { class: "stems", d: tops.map((top) => `${top}V100`).join("") }),
    svg("path", { class: "heads", d: tops.map((top) => `${top}h0`).join("") }),
  ];
  const read = (at) => {
    const away = (alert) => Math.abs(alert.at - at);
    return [figure(drawn.reduce((a, b) => (away(b) < away(a) ? b : a), drawn[0])?.divergence), figure(tolerance)];
  };
  const keys = [["rebuild", "var(--accent)"], ["tolerance", "var(--warn)"]];
  return timeChart({ ...chart, scale, marks, keys, read, limit: tolerance });
}

/** What a host saw of one column, in the band that it expected. `ats` places the points. */
function evidenceChart({ name, seen, low, high }, ats, along, bands, pick) {
  const span = { ...along, from: ats[0], to: Math.max(ats.at(-1), ats[0] + 1) };
  const known = [...seen, ...low, ...high].filter(Number.isFinite);
  if (!known.length) return html("p.fine", {}, "No values in this period.");
  // A column that is never negative needs no room below zero, although its band may reach there.
  const floor = seen.some((value) => value < 0) ? -Infinity : 0;
  const [least, most] = [Math.max(floor, Math.min(...known)), Math.max(...known)];
  const margin = 0.06 * (most - least) || Math.abs(most) / 10 || 1;
  const scale = linearScale(least - margin, most + margin);
  const place = (line) => (index) => `${across(span, ats[index])} ${scale.place(Math.max(line[index], least)).toFixed(2)}`;
  const outlines = runsOf(high, ats).map((run) => `M${[...run.map(place(high)), ...run.map(place(low)).reverse()].join("L")}Z`);
  const strokes = runsOf(seen, ats).map((run) => `M${run.map(place(seen)).join("L")}h0`);
  const marks = [
    svg("path", { class: "expected", d: outlines.join("") }),
    svg("path", { class: "series", d: strokes.join(""), stroke: "var(--warn)" }),
  ];
  const read = (at) => {
    const index = Math.max(0, ats.findLastIndex((point) => point <= at));
    return [figure(seen[index]), `${figure(low[index] && Math.max(floor, low[index]))} to ${figure(high[index])}`];
  };
  const keys = [["seen", "var(--warn)"], ["expected", "var(--accent)"]];
  return timeChart({ label: name, span, bands, scale, marks, keys, read, pick });
}

/** The indexes of each stretch of a line without a gap, either in its values or in time. */
function runsOf(line, ats) {
  const steps = ats.slice(1).map((at, index) => at - ats[index]).sort((a, b) => a - b);
  const [longest, runs] = [GAP_STEPS * steps[Math.floor(0.9 * steps.length)], []];
  line.forEach((value, index) => {
    if (value === null) return;
    if (!index || line[index - 1] === null || ats[index] - ats[index - 1] > longest) runs.push([]);
    runs.at(-1).push(index);
  });
  return runs;
}

/** `keys` holds the name and colour of each of `read`'s readings. `limit` draws a dashed line. */
function timeChart({ label, span, bands, scale, marks, keys, read, limit, pick }) {
  const grid = scale.ticks.map((tick) => `M0 ${scale.place(tick)}H100`).join("");
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const [incidents, outages] = [bandsIn(span, bands), bandsIn(span, span.outages ?? [], "outage")];
  const digits = Math.max(3, digitsToTell(...scale.ticks.slice(-2)));
  const plot = html("div.plot", pointerHandlers(span, read, pick),
    incidents,
    outages,
    svg("svg", { ...box, "aria-label": label },
      svg("path", { class: "grid", d: grid }),
      marks,
      limit && svg("path", { class: "limit", d: `M0 ${scale.place(limit)}H100` })),
    scale.ticks.map((tick) => html("span.y", { style: `top: ${scale.place(tick)}%` }, figure(tick, digits))),
    axisLabels(span),
    cursor());
  const key = (name, colour, reading) => html("span.key", { style: `--colour: ${colour}`, title: name },
    html("span.clip", {}, reading ? `${name}:` : name), reading && html("b.reading", {}, reading));
  const readings = read(span.to);
  return html("div.chart", {}, plot, html("div.legend", {},
    keys.map(([name, colour], index) => key(name, colour, readings[index])),
    incidents.length && key("incident", "var(--bad)"),
    outages.length && key("no coordinator", "var(--muted)")));
}

function cursor() {
  return html("div.cursor", { hidden: "" }, html("span"));
}

function axisLabels(span) {
  const ticks = span.axis.ticks(span.from, span.to).filter(([at]) => across(span, at) < 96);
  return ticks.map(([at, text]) => html("span.x", { style: `left: ${across(span, at)}%` }, text));
}

function bandsIn(span, periods, kind = "event") {
  return periods.filter(([from, to]) => to >= span.from && from <= span.to).map((ends) => {
    const [left, right] = ends.map((end) => across(span, end));
    return html(`div.band.${kind}`, { style: `left: ${left}%; width: ${(right - left).toFixed(2)}%` });
  });
}

/** Periods that overlap become one, or forty at once would paint a chart out. */
function merged(periods) {
  const apart = [];
  for (const [from, to] of periods.toSorted((a, b) => a[0] - b[0])) {
    if (apart.length && from <= apart.at(-1)[1]) apart.at(-1)[1] = Math.max(apart.at(-1)[1], to);
    else apart.push([from, to]);
  }
  return apart;
}

/** When a verdict was on the side that pages. */
function verdictStrip(verdicts, below, span) {
  const periods = verdicts.map((v, index) => v.above !== below && [v.at, verdicts[index + 1]?.at ?? span.to]);
  return html("div.plot.strip", pointerHandlers(span),
    bandsIn(span, periods.filter(Boolean)), bandsIn(span, span.outages, "outage"), cursor());
}
