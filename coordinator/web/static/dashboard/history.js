// Past incidents, the watches' own lists and the log, by host, column, cause and time.
"use strict";

const MEMBER_CHANGES = { returned: "is back", removed: "was removed", missing: "is missing" };
const LISTED_AT_FIRST = 50;

function historyView(page) {
  const outages = page.outages.map(([at, to]) =>
    ({ event: "warning", at, text: `No coordinator until ${page.axis.name(to)}, for ${page.axis.length(to - at)}` }));
  const log = [...page.history.log, ...outages].sort((a, b) => a.at - b.at);
  const own = drawnKinds(page).map(([{ list }]) => list).filter(Boolean)
    .map(([title, name, entry]) => [title, [page.history[name] ?? [], entry]]);
  const lists = { Incidents: [page.incidents], ...Object.fromEntries(own), Log: [log, logEntry] };
  const [choices, name] = page.choose("list", Object.keys(lists), "Incidents");
  const [all, entry] = lists[name];
  const ranges = page.chooseSpan("All");
  const found = filtered(all, !entry, page);
  const [more, expanded] = page.fold(`all-${name}`, false, `All ${whole(found.length)}`);
  const [orders, order] = page.choose("order", ["Latest", "Worst"], "Latest");
  const ordered = entry ? found.toReversed() : order === "Worst" ? found.toSorted((a, b) => b.severity - a.severity) : latestFirst(found);
  const listed = ordered.slice(0, expanded ? Infinity : LISTED_AT_FIRST);
  const forgot = entry ? all.length >= page.history.listed : page.history.forgot;
  return html("section.panel.stack", { id: "history", "data-key": "history" },
    html("div.row.wrap", {}, html("h2.grow", {}, "History"), choices),
    html("div.row.wrap.filters", {},
      searchBox("host", "Host"), searchBox("column", "Column"), !entry && causeMenu(page),
      endBox("from", "From", page), endBox("to", "To", page), page.live && !resetZoom() && ranges),
    html("div.row", {}, html("p.muted.grow", { id: "found", role: "status" }, `${whole(found.length)} of ${whole(all.length)}`), !entry && orders),
    entry ? html("div", {}, listed.map((event) => entry(event, page))) : incidentList(listed, "None.", page),
    found.length > LISTED_AT_FIRST && more,
    forgot && html("p.fine", {}, `This page keeps the latest ${whole(all.length)}. Earlier ones are in ${page.source}.`));
}

function filtered(events, haveCauses, page) {
  const names = (...lists) => lists.flatMap((list) => list ?? []).map((one) => one?.name ?? one).filter(Boolean);
  const hostsOf = (event) => names(event.hosts ?? event.nodes, event.node);
  const columnsOf = (event) => names(event.columns, event.ill_columns, event.hosts?.flatMap((host) => host.columns), event.column, event.feature);
  const tests = [["host", hostsOf], ["column", columnsOf]].filter(([name]) => chosen(name)).map(([name, namesOf]) => {
    const matches = finder(chosen(name), [...events.flatMap(namesOf), ...names(name === "host" ? page.data.nodes : [])]);
    return (event) => namesOf(event).some(matches);
  });
  const cause = haveCauses && chosen("cause");
  const { from, to } = page.span;
  const last = chosen("to") ? to : Infinity; // a host's clock may be ahead
  // What a replay says before its first step has no place on the charts.
  const inSpan = ({ at, opened = at, until = at }) => !until || (until >= from && opened <= last);
  return events.filter((event) => inSpan(event) && (!cause || event.cause === cause) && tests.every((test) => test(event)));
}

function causeMenu(page) {
  const causes = [...new Set(["", chosen("cause"), ...page.incidents.map(({ cause }) => cause)])].sort();
  return html("select", { "aria-label": "Cause", input: ({ target }) => choose({ cause: target.value }) },
    causes.map((value) => html("option", { "data-key": value, value, selected: value === chosen("cause") ? "" : null }, value || "Any cause")));
}

/** A row, or a time in the zone of the page's other times. */
function endBox(name, label, page) {
  const [at, byRow] = [chosenEnd(name), page.axis === ROW_AXIS];
  const behind = page.live ? 60 * new Date(1000 * (at ?? 0)).getTimezoneOffset() : 0;
  const value = at === undefined ? "" : byRow ? at : isoTime(at - behind).slice(0, 16).replace(" ", "T");
  const input = ({ target: { value } }) => choose({ [name]: value && (byRow ? value : seconds(page.live ? value : `${value}Z`)) });
  return html("label.row.muted", { "data-key": name }, byRow ? `${label} row` : label,
    html("input", { type: byRow ? "number" : "datetime-local", value, input }));
}

function foldedEntry(key, at, line, aside, detail, page) {
  const [button, open] = page.fold(key, false,
    html("span.when", {}, page.axis.name(at)), html("span.line.clip.grow", { title: line }, line), aside);
  return html("div.entry", { "data-key": `entry-${key}` }, button, open && detail());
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
