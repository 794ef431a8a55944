// A host's page: how it is, each of its columns against its band, and its incidents.
"use strict";

const HOST_RANGES = { Hour: 3600, Day: 86400, "Two weeks": 1209600 };
const HOST_INCIDENTS = 10;
const LONG_REFRESH_MS = 30000;

function hostView(name, page) {
  const node = allHosts(page).find((node) => node.name === name) ?? { name, state: "not in the fleet" };
  const numbers = new Set(page.parts.get(name)?.map(({ incident }) => incident));
  const incidents = latestFirst(page.incidents.filter(({ incident }) => numbers.has(incident)));
  return [
    hostHeading(node, incidents.filter(({ isOpen }) => isOpen), page),
    hostColumns(node, page),
    html("section.panel.stack", { id: "incidents", "data-key": "incidents" },
      html("div.row", {}, html("h2.grow", {}, "Its incidents"),
        incidents.length && html("a", { href: linkTo("history", { host: name }) }, `All ${whole(incidents.length)} in the history`)),
      incidentList(incidents.slice(0, HOST_INCIDENTS), "None.", page)),
  ];
}

function hostHeading(node, open, page) {
  const { name, group, tags = {}, rows, skipped_rows, parent, troubles, left_out } = node;
  const facts = present([
    group && `group ${group}`,
    Object.entries(tags).map((tag) => tag.join("=")),
    rows !== undefined && [`${counted(rows, "row")} read`, `${whole(skipped_rows)} skipped`, `under ${parent ?? "the coordinator"}`],
  ]);
  const warnings = troubles ?? (left_out?.length ? [`has never had ${left_out.join(", ")}, so it is left out of a pooled model`] : []);
  const [state, scoring] = [stateWords(node), scoringNote(node, page)];
  const tone = open.length ? "bad" : NODE_TONES[node.state];
  return html("section.panel.marked.stack", { id: "host", "data-key": "host", "data-tone": tone },
    html("div.row.wrap", {}, html("h3.heading", {}, name), state && html("span.pill", {}, state)),
    facts.length && html("p.muted", {}, facts.join(" · ")),
    open.map((one) => html("p", {}, html("a", { href: `#incident-${one.incident}` }, `Incident ${one.incident}`), ` is open: ${summaryOf(one)}`)),
    warnings.map((text) => html("p.toned", { "data-tone": "warn" }, `${name}: ${text}`)),
    scoring && html("p.muted", {}, `${node.scoring ? "Its detector" : "Not scoring yet"}: ${scoring}.`));
}

function hostColumns(node, page) {
  const held = page.data.charts?.find(({ host }) => host === node.name)?.ranges ?? {};
  const names = page.live ? Object.keys(HOST_RANGES) : Object.keys(held);
  const [ranges, range] = page.choose("range", names, page.live ? "Day" : names.at(-1), { from: "", to: "" });
  const watches = page.watches.filter(({ group, charted }) => charted.length && (!group || !page.live || group === node.group));
  const matches = finder(chosen("column"), watches.flatMap(({ charted }) => charted));
  // The columns of its latest incidents come first.
  const ill = [...new Set((page.parts.get(node.name) ?? []).toSorted((a, b) => b.until - a.until).flatMap(({ columns }) => columns))];
  const ordered = (columns) => [...new Set([...ill.filter((name) => columns.includes(name)), ...columns])].filter(matches);
  const away = page.live && whyAway(node.name, page);
  const figures = away ? html("p.toned.away", { "data-tone": "warn" }, `${away}. Its history is kept only there, so there is nothing to draw.`)
    : !watches.length ? html("p.muted", {}, "It keeps a history only of the columns of a covariance, and none is watched there.")
    : !page.live && !names.length ? html("p.muted", {}, "The report does not hold this host's columns. Its incidents have their own charts.")
    : watches.map((watch) => watchColumns(node.name, watch, ordered(watch.charted), range, held[range], page));
  return html("section.panel.stack", { id: "columns", "data-key": "columns" },
    html("div.row.wrap", {}, html("h2.grow", {}, "Columns"), searchBox("column", "Find a column"), resetZoom() || ranges),
    figures,
    !away && ill.length && html("p.fine", {}, "A band is what the host expects now, and may have widened to take in an old fault."));
}

function watchColumns(host, watch, columns, range, held, page) {
  const [more, all] = page.fold(`all-columns-${watch.name}`, false, `All ${counted(columns.length, "column")}`);
  const shown = columns.slice(0, all ? Infinity : COLUMNS_AT_ONCE);
  const [from, to] = [chosenEnd("from"), chosenEnd("to")];
  const period = to > from ? { span_s: to - from, end_s: to } : { span_s: HOST_RANGES[range] };
  const pages = [...grouped(shown.keys(), (at) => Math.floor(at / COLUMNS_AT_ONCE)).values()].map((ats) => ats.map((at) => shown[at]));
  const replies = page.live
    ? pages.map((names) => askHost(host, watch.name, names, period, range === "Hour" ? REFRESH_MS : LONG_REFRESH_MS))
    : [{ value: cropped(held.filter((chart) => chart.watch === watch.name), shown, from, to, page) }];
  const { failure } = replies.find(({ failure }) => failure) ?? {};
  const drawn = replies.filter(({ value }) => value?.rows.length).map(({ value }) => bandCharts(value, page, zoom));
  const none = !columns.length ? "No column has that in its name." : replies[0].value ? "It has too few rows in this period." : `Asking ${host}…`;
  return html("div.stack", { "data-key": `columns-${watch.name}` },
    page.watches.length > 1 && html("h3", {}, watch.name),
    failure && html("p.toned.away", { "data-tone": "warn" }, `${failure}.`),
    drawn.length ? html("div.charts.evidence.many", {}, drawn) : !failure && html("p.muted", {}, none),
    columns.length > COLUMNS_AT_ONCE && more);
}

/** A report's chart, cut to some columns and to the period that was zoomed to. */
function cropped(parts, names, from = -Infinity, to = Infinity, page) {
  const [chart, bands] = [parts[0], parts.flatMap(({ series }) => series)];
  if (!chart) return { rows: [] };
  const ats = page.axis === ROW_AXIS ? chart.rows : chart.times;
  const cut = (line) => line?.filter((_, at) => ats[at] !== null && ats[at] >= from && ats[at] <= to);
  const series = names.flatMap((name) => bands.filter((band) => band.name === name))
    .map(({ name, seen, low, high }) => ({ name, seen: cut(seen), low: cut(low), high: cut(high) }));
  return { ...chart, rows: cut(chart.rows), times: cut(chart.times), series };
}
