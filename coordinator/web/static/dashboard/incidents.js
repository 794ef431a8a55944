// An incident in brief: as a card while it is open, and as a line in a list.
"use strict";

const CAUSES = { baseline: "off the baseline", drift: "off the reference", threshold: "past a threshold", store: "the coordinator" };
const ADVICE = {
  stalled: "Nothing that happens there can be seen until rows flow again. Check the node's source.",
  blind: "Nothing is being watched. Check that nodes are running, and that they have these columns.",
  store: "The fleet is still watched, but a restart now would lose what is not stored. End the other program's hold on the file.",
};
const CHARTED_CARDS = 1;
const CARDS = 3;
const CARD_COLUMNS = 3;

function worstFirst(incidents) {
  const pressing = ({ priority }) => priority === "high";
  return incidents.toSorted((a, b) => pressing(b) - pressing(a) || b.severity - a.severity);
}

function latestFirst(incidents) {
  return incidents.toSorted((a, b) => b.opened - a.opened || b.incident - a.incident);
}

/** Without the reason for naming a host first, which its page gives in full. */
function summaryOf({ text, callers, nodes }) {
  return callers ? text.split(`; ${nodes[0].name} first; `)[0] : text;
}

function scopeOf({ cause, hosts, nodes, node_count }, page) {
  if (node_count || cause === "node") return hosts.length > 1 ? counted(hosts.length, "node") : "one node";
  const few = hosts.length && hosts.length < page.data.nodes.length ? hosts : nodes.filter(({ share }) => share > 0.6);
  const mostly = few.length && `mostly ${namesInALine(few.map(({ name }) => name))}`;
  return cause === "fleet" ? mostly || "the whole fleet" : present([CAUSES[cause], mostly]).join(", ");
}

function incidentFacts(incident, page) {
  const { axis } = page;
  return present([
    page.watches.length > 1 && incident.watch,
    scopeOf(incident, page),
    incident.severity && `severity ${figure(incident.severity)}`,
    incident.alerts && counted(incident.alerts, "rebuild"),
    `began at ${axis.name(incident.opened)}`,
    `${incident.lasts ? "open for" : "lasted"} ${axis.length(incident.until - incident.opened)}`,
    incident.change === "closed" && incident.note,
  ]).flatMap((fact, index) => [index ? " · " : "", fact]);
}

function prospect({ calm, closes_in, closes_in_rows, waiting_for }) {
  if (waiting_for) return `It stays open while ${waiting_for.join(", ")} cannot be heard.`;
  if (closes_in_rows) return `Calm now. It closes after ${counted(closes_in_rows, "more calm row")}.`;
  if (closes_in) return `Calm now. It closes in ${duration(closes_in)} if that lasts.`;
  return calm && "Calm now.";
}

function incidentStanding(incident, page) {
  const next = page.live && incident.isOpen && (prospect(incident) || ADVICE[incident.cause]);
  return html("div", {}, html("p.muted.facts", {}, incidentFacts(incident, page)), next && html("p", {}, next));
}

function toneOf({ isOpen, calm, acknowledged, muted }) {
  return !isOpen ? null : calm || acknowledged || muted ? "warn" : "bad";
}

function marksOf(incident, withState) {
  const state = incident.isOpen ? "open" : incident.dismissed ? "dismissed" : "closed";
  const marks = [withState && state, ...["acknowledged", "muted"].filter((mark) => incident.isOpen && incident[mark])];
  return present(marks).map((mark) => html("span.pill", {}, mark));
}

function incidentCards(page) {
  const incidents = page.openIncidents;
  const [more, all] = page.fold("all-cards", false, `All ${counted(incidents.length, "open incident")}`);
  const cards = incidents.slice(0, all ? Infinity : CARDS).map((incident, rank) => incidentCard(incident, rank, page));
  return [cards, incidents.length > CARDS && more, mutesCard(page)];
}

function incidentCard(incident, rank, page) {
  const { incident: number, hosts, node_count } = incident;
  return html("article.panel.marked.stack.incident", { "data-tone": toneOf(incident), "data-key": `open-${number}` },
    html("div.row.wrap.brief", {}, html("div", {},
      html("div.row.wrap", {},
        html("h3.title", {}, html("a.toned", { href: `#incident-${number}` }, `Incident ${number}`), `\u2002${summaryOf(incident)}`),
        marksOf(incident)),
      incidentStanding(incident, page)),
    actions(incident, page)),
    rank < CHARTED_CARDS && (node_count ? incidentCharts(incident, hosts[0], CARD_COLUMNS, page) : changeDetail(incident)));
}

function incidentList(incidents, none, page) {
  const lines = incidents.map((incident) => html("a.entry.listed",
    { "data-key": `entry-${incident.incident}`, "data-tone": toneOf(incident), href: `#incident-${incident.incident}` },
    html("span.when", {}, page.axis.name(incident.opened)),
    html("span.line.grow", {}, summaryOf(incident)),
    html("span.muted", {}, present([
      incident.severity && `severity ${figure(incident.severity)}`, page.axis.length(incident.until - incident.opened),
    ]).join(" · ")),
    marksOf(incident, true)));
  return lines.length ? html("div", {}, lines) : html("p.muted", {}, none);
}
