// An incident's page: the likely culprit, every host in it, what was done, and earlier ones like it.
"use strict";

const HOSTS_AT_FIRST = 20;
const CHARTED_COLUMNS = 6;
const ALIKE = 5;
const STEPS = {
  opened: "Opened",
  updated: "Updated",
  closed: "Closed",
  acknowledged: "Somebody acknowledged it",
  "no longer acknowledged": "No longer acknowledged",
  muted: "Muted",
  "no longer muted": "No longer muted",
  dismissed: "Somebody dismissed it",
};

function incidentView(number, page) {
  let incident = page.incidents.find((known) => known.incident === number);
  if (!incident) {
    // The store keeps more than the page does.
    const { value, failure } = page.live ? asked(`api/incidents/${number}`, REFRESH_MS) : { failure: "it is not in this report" };
    if (!value) return html("p.panel", {}, failure ? `Incident ${number} cannot be shown: ${failure}.` : "Looking for it…");
    incident = placed(value, { at: seconds(value.time), evidence_id: value.evidence?.id });
  }
  const { opened, until, hosts } = incident;
  const margin = Math.max(until - opened, page.axis === ROW_AXIS ? 100 : 600);
  page.setSpan(opened - margin, Math.min(until + margin, page.end));
  const host = hosts.find(({ name }) => name === chosen("host")) ?? hosts[0];
  const watch = page.watches.find(({ name }) => name === incident.watch);
  const section = (id, title, ...content) => html("section.panel.stack", { id, "data-key": id }, html("h2", {}, title), content);
  const like = alike(incident, page);
  return [
    html("article.panel.marked.stack.incident", { "data-key": `page-${number}`, "data-tone": toneOf(incident) },
      html("div.row.wrap", {}, html("h2.toned", {}, `Incident ${number}`), marksOf(incident, true)),
      html("h3.heading", {}, summaryOf(incident)),
      incidentStanding(incident, page),
      host && html("p", { id: "culprit" }, culprit(incident)),
      page.live && actions(incident, page),
      incidentCharts(incident, host, CHARTED_COLUMNS, page),
      changeDetail({ ...incident, nodes: incident.node_count ? [] : incident.nodes })),
    incident.isOpen && incident.muted && mutesCard(page),
    hosts.length && section("hosts", `${counted(hosts.length, "host")} in it`, hostTable(incident, host, page)),
    !incident.node_count && watch && isDrawn(watch) && [resetZoom(), KINDS[watch.kind].panels([watch], page)],
    html("div.halves", {},
      section("steps", "What has happened", stepList(incident, page)),
      section("alike", like.length ? `${counted(like.length, "earlier incident")} like it` : "Earlier incidents like it",
        incidentList(like.slice(0, ALIKE), "None with this cause, in these columns or on this host.", page))),
  ];
}

function culprit({ hosts, callers, node_count }) {
  const [first, ...others] = hosts;
  const sooner = others.filter(({ opened }) => opened < first.opened).length;
  const order = others.every(({ opened }) => opened > first.opened) ? " It was also the first to fall ill."
    : sooner ? ` ${counted(sooner, "other")} fell ill before it.` : "";
  const why = !node_count ? "The largest part of the change in the pooled rows is its own."
    : !others.length ? "It is the only host in this incident."
    : callers ? `${namesInALine(callers)} ${callers.length > 1 ? "call it and are" : "calls it and is"} ill in the same column, while none that it calls is.${order}`
    : first.severity ? `It has strayed furthest from its own history.${order}` : `It is one of ${whole(hosts.length)} that are affected alike.`;
  return [html("b", {}, "Likeliest cause: ", hostLink(first.name), ". "), why];
}

function hostTable({ incident, hosts }, charted, page) {
  const [more, all] = page.fold(`all-hosts-${incident}`, false, `All ${counted(hosts.length, "host")}`);
  const chart = (name) => () => {
    choose({ host: name });
    document.querySelector(".incident").scrollIntoView({ block: "nearest" });
  };
  const rows = hosts.slice(0, all ? Infinity : HOSTS_AT_FIRST).map((host) => html("div.entry.part", { "data-key": host.name },
    hostLink(host.name),
    html("span.muted", {}, host.columns.join(", ") || host.kind),
    html("span", {}, !host.pooled && host.severity ? `score ${figure(host.severity, 2)}` : ""),
    html("span.muted", {}, `${page.axis.name(host.opened)}, ${host.lasts ? "still ill" : `for ${page.axis.length(host.until - host.opened)}`}`),
    page.live && hosts.length > 1 && host.columns.length
      && html("button.quiet", { "aria-pressed": host === charted, "aria-label": `Chart ${host.name}`, click: chart(host.name) }, "Chart")));
  return [html("div", {}, rows), hosts.length > HOSTS_AT_FIRST && more];
}

function stepList({ steps }, page) {
  const lines = steps.map(([at, what, words]) => html("div.entry.row", {},
    html("span.when", {}, page.axis.name(at)), html("p", {}, html("b", {}, STEPS[what] ?? what), words && `: ${words}`)));
  return lines.length ? html("div", {}, lines) : html("p.muted", {}, `Its events are in ${page.source}.`);
}

/** Those of its cause that led in the same column, or on the same host. Both count for more than either. */
function alike(incident, page) {
  const leaders = ({ columns, hosts, watch }) => [columns[0]?.name ?? (hosts.length ? null : watch), hosts[0]?.name];
  const own = leaders(incident);
  const likeness = (other) => leaders(other).filter((name, at) => name && name === own[at]).length;
  const earlier = page.incidents.filter((other) => other.cause === incident.cause && other.incident < incident.incident && likeness(other));
  return latestFirst(earlier).sort((a, b) => likeness(b) - likeness(a));
}
