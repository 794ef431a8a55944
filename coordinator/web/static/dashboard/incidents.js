// An incident's card: what happened, the evidence, and what a person can do about it.
"use strict";

const CAUSES = { baseline: "off the baseline", drift: "off the reference", threshold: "past a threshold", store: "the coordinator" };
const ADVICE = {
  stalled: "Nothing that happens there can be seen until rows flow again. Check the node's source.",
  blind: "Nothing is being watched. Check that nodes are running, and that they have these columns.",
  store: "The fleet is still watched, but a restart now would lose what is not stored. End the other program's hold on the file.",
};
const UNFOLDED_CARDS = 2;
const CARDS = 5;
const MUTE_LENGTHS = ["1h", "24h"];

function worstFirst(incidents) {
  const pressing = ({ priority }) => priority === "high";
  return incidents.toSorted((a, b) => pressing(b) - pressing(a) || b.severity - a.severity);
}

function scopeOf({ cause, nodes, node_count }) {
  if (node_count || cause === "node") return (node_count ?? nodes.length) > 1 ? counted(node_count ?? nodes.length, "node") : "one node";
  const mostly = nodes[0]?.share > 0.6 && `mostly ${nodes[0].name}`;
  return cause === "fleet" ? mostly || "the whole fleet" : present([CAUSES[cause], mostly]).join(", ");
}

function incidentFacts(incident, page) {
  const { axis } = page;
  return present([
    page.watches.length > 1 && incident.watch,
    scopeOf(incident),
    incident.severity && `severity ${figure(incident.severity)}`,
    incident.alerts && counted(incident.alerts, "rebuild"),
    `began at ${axis.name(incident.opened)}`,
    `${incident.change === "closed" ? "lasted" : "open for"} ${axis.length(incident.until - incident.opened)}`,
    incident.change === "closed" && incident.note,
  ]).flatMap((fact, index) => [index ? " · " : "", fact]);
}

function prospect({ calm, closes_in, closes_in_rows, waiting_for }) {
  if (waiting_for) return `It stays open while ${waiting_for.join(", ")} cannot be heard.`;
  if (closes_in_rows) return `Calm now. It closes after ${counted(closes_in_rows, "more calm row")}.`;
  if (closes_in) return `Calm now. It closes in ${duration(closes_in)} if that lasts.`;
  return calm && "Calm now.";
}

function incidentCards(page) {
  const incidents = page.openIncidents;
  const [more, all] = page.fold("all-cards", false, `All ${counted(incidents.length, "open incident")}`);
  const cards = incidents.slice(0, all ? Infinity : CARDS).map((incident, rank) => incidentCard(incident, rank, page));
  return [cards, incidents.length > CARDS && more, mutesCard(page)];
}

function incidentCard(incident, rank, page) {
  const heading = html("h3.title.clip.grow", { title: incident.text },
    html("span.toned", {}, `Incident ${incident.incident}\u2002`), incident.text);
  const marks = ["acknowledged", "muted"].filter((mark) => incident[mark]);
  const [button, open] = page.fold(`card-${incident.incident}`, rank < UNFOLDED_CARDS,
    heading, marks.map((mark) => html("span.pill", {}, mark)));
  const tone = incident.calm || marks.length ? "warn" : "bad";
  const identity = { "data-key": `open-${incident.incident}`, "data-incident": incident.incident };
  return html("article.panel.marked.stack.incident", { "data-tone": tone, ...identity },
    html("div", {}, button, html("p.muted", {}, incidentFacts(incident, page)), html("p", {}, prospect(incident) || ADVICE[incident.cause])),
    open && incidentDetail(incident, page));
}

function incidentDetail(incident, page) {
  const evidence = page.evidenceOf(incident);
  return [evidence && evidenceCharts(evidence, incident, page), changeDetail(incident), page.live && actions(incident, page)];
}

function evidenceCharts({ node, rows, times, series, began_row }, incident, page) {
  const [ats, axis] = times && page.axis !== ROW_AXIS ? [times, page.axis] : [rows, ROW_AXIS];
  const began = ats[Math.max(0, rows.findIndex((row) => row >= began_row))];
  const ended = axis === page.axis ? Math.max(began, incident.until) : began;
  return html("div.charts.evidence", {}, series.map((band) => html("figure", {},
    html("figcaption.row", {}, html("h3.clip", {}, band.name), html("span.fine.clip.grow", {}, `on ${node}`)),
    evidenceChart(band, ats, axis, [[began, ended]]))));
}

function actions(incident, page) {
  const { nodes, ill_columns = [], node_count = nodes.length } = incident;
  const path = `api/incidents/${incident.incident}`;
  const button = (label, title, ...targets) => html("button", { title, click: () => page.post(...targets) }, label);
  const literal = (name) => name.replace(/[[*?]/g, "[$&]");
  const one = node_count === 1 && incident.cause !== "fleet";
  const node = one ? literal(nodes[0].name) : "*";
  const columns = ill_columns.length ? ill_columns.map(literal) : ["*"];
  const mute = (length) => button(`Mute ${length}`, `Tell nobody of ${muteName({ node, column: columns.join(", ") })}`,
    ...columns.map((column) => `api/mutes?${new URLSearchParams({ node, column, for: length })}`));
  const isOpen = incident.change !== "closed";
  return html("div.row.wrap.actions", {},
    isOpen && !incident.acknowledged && button("Acknowledge", "Somebody is on it: send no more updates", `${path}/acknowledge`),
    isOpen && !incident.muted && (one || ill_columns.length) && MUTE_LENGTHS.map(mute),
    !incident.dismissed && button("Dismiss", "This was no trouble: do not page for the like again", `${path}/dismiss`),
    incident.shares_rows && html("a.button", { href: `${path}/rows`, target: "_blank" }, "Rows"));
}

function muteName({ node, column }) {
  return `${column === "*" ? "any column" : column} on ${node === "*" ? "any node" : node}`;
}

function mutesCard(page) {
  const lines = (page.data.mutes ?? []).map(({ node, column, until }) => html("div.row", {},
    html("p.grow", {}, `Muted until ${page.axis.name(seconds(until))}: ${muteName({ node, column })}`),
    html("button", { click: () => page.post(`api/mutes?${new URLSearchParams({ node, column, for: 0 })}`) }, "Unmute")));
  return lines.length && html("article.panel.marked.stack.mutes", { "data-tone": "busy" }, lines);
}
