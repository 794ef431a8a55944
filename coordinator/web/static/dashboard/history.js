// Past incidents, the watches' own lists and the log. `page` is the state of page.js.
"use strict";

const MEMBER_CHANGES = { returned: "is back", removed: "was removed", missing: "is missing" };
const LISTED_AT_FIRST = 12;

function historyPanel(page) {
  const { incidents } = page;
  const outages = page.outages.map(([at, to]) =>
    ({ event: "warning", at, text: `No coordinator until ${page.axis.name(to)}, for ${page.axis.length(to - at)}` }));
  const log = [...page.history.log, ...outages].sort((a, b) => a.at - b.at);
  const own = drawnKinds(page).map(([{ list }]) => list).filter(Boolean)
    .map(([title, name, entry]) => [title, [page.history[name] ?? [], entry]]);
  const lists = { Incidents: [incidents, incidentEntry], ...Object.fromEntries(own), Log: [log, logEntry] };
  // A live page already has the open incidents at its top.
  const past = incidents.some(({ change }) => change === "closed" || !page.live);
  const first = past ? "Incidents" : own.find(([, [events]]) => events.length)?.[0] ?? "Log";
  const [choices, name] = page.choose("list", Object.keys(lists), first);
  const [all, entry] = lists[name];
  const { from, to } = page.span;
  // What a replay says before its first step has no place on the charts.
  const inSpan = all.filter(({ at, opened, until }) => !at || ((until ?? at) >= from && (opened ?? at) <= to));
  const [more, expanded] = page.fold(`all-${name}`, false, `All ${whole(inSpan.length)}`);
  const [orders, order] = page.choose("order", ["Latest", "Worst"], "Latest");
  const ordered = name === "Incidents" && order === "Worst" ? worstFirst(inSpan) : inSpan.toReversed();
  const listed = ordered.slice(0, expanded ? Infinity : LISTED_AT_FIRST);
  return [
    html("div.row.wrap", {}, html("h2.grow", {}, "History"), name === "Incidents" && orders, choices),
    html("div", {}, listed.map((event) => entry(event, page))),
    !listed.length && html("p.muted", {}, "None in this period."),
    inSpan.length > LISTED_AT_FIRST && more,
    all.length >= page.history.listed &&
      html("p.fine", {}, `This page keeps the latest ${page.history.listed}. All are in ${page.source}.`),
  ];
}

function foldedEntry(key, at, line, aside, detail, page, incident) {
  const [button, open] = page.fold(key, false,
    html("span.when", {}, page.axis.name(at)), html("span.line.clip.grow", { title: line }, line), aside);
  return html("div.entry", { "data-key": `entry-${key}`, "data-incident": incident }, button, open && detail());
}

function incidentEntry(incident, page) {
  const open = incident.change !== "closed";
  const aside = [
    incident.severity && html("span.muted", {}, `severity ${figure(incident.severity)}`),
    html("span.pill", { "data-tone": open ? "bad" : null }, open ? "open" : incident.dismissed ? "dismissed" : "closed"),
  ];
  const detail = () => [html("p.fine", {}, incidentFacts(incident, page)), incidentDetail(incident, page)];
  const key = `incident-${incident.incident}`;
  return foldedEntry(key, incident.opened, incident.text, aside, detail, page, incident.incident);
}

function logEntry(event, page) {
  const worrying = ["warning", "drifted"].includes(event.event) || event.change === "missing";
  return html("div.entry.row", { "data-key": `log-${event.id ?? event.at}`, "data-tone": worrying ? "warn" : null },
    html("span.when", {}, page.axis.name(event.at)), html("p.toned", {}, logLine(event)));
}

function logLine(event) {
  if (event.event === "member") return `${event.node} ${MEMBER_CHANGES[event.change] ?? event.change}`;
  if (event.event === "mute") return `${muteName(event)} muted until ${CLOCK_AXIS.name(seconds(event.until))}`;
  const own = Object.values(KINDS).map(({ line }) => line?.(event)).find(Boolean);
  return own ?? event.text ?? event.line ?? `${event.feature ?? event.watch} ${event.event}`;
}
