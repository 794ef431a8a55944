// The fleet at a glance: hosts against time, by group and worst first.
"use strict";

const NAMED_HOSTS = 24;
const CROWD_PX = 120;
/** In the order in which they are painted. */
const SHADES = {
  unscored: "not scoring",
  pooled: "in the pooled rows",
  unheard: "missing or stalled",
  low: "score 1 to 2",
  middle: "2 to 5",
  high: "over 5",
};

function shadeOf({ pooled, kind, severity }) {
  if (pooled) return "pooled";
  if (["missing", "stalled"].includes(kind)) return "unheard";
  return severity > 5 ? "high" : severity >= 2 ? "middle" : "low";
}

/** The members, and those that have stopped. */
function allHosts(page) {
  const members = new Set(page.data.nodes.map(({ name }) => name));
  const stopped = (page.data.stopped ?? []).filter(({ name }) => !members.has(name));
  return [...page.data.nodes, ...stopped.map((node) => ({ ...node, state: "stopped" }))];
}

/** A host's marks in the span, each as [shade, from, to], and how bad it is. */
function laneOf(node, page) {
  const { from, to } = page.span;
  const parts = (page.parts.get(node.name) ?? []).filter(({ opened, until }) => until >= from && opened <= to);
  const unscored = (node.unscored ?? []).map((s) => ["unscored", placeOf(s.start, s.first_row), placeOf(s.end, s.last_row)]);
  const marks = [
    ...unscored.filter((mark) => mark[1] !== undefined),
    node.scoring === false && ["unscored", unscored.at(-1)?.[1] ?? from, page.end],
    node.state === "stopped" && ["unheard", seconds(node.since), page.end],
    ...parts.map((part) => [shadeOf(part), part.opened, part.until]),
  ].filter((mark) => mark && mark[2] >= from && mark[1] <= to);
  const score = parts.reduce((worst, { pooled, severity }) => Math.max(worst, pooled ? 0 : severity), 0);
  const now = page.live && to >= page.end && (isTroubled(node) || parts.some(({ lasts }) => lasts));
  return { node, marks, score, rank: [Boolean(now), score, parts.length, node.scoring === false] };
}

function worseLane(a, b) {
  return a.rank.map((own, at) => b.rank[at] - own).find(Boolean) ?? 0;
}

/** One path for each shade, however many lanes there are. A brief mark is widened to be seen. */
function lanesPicture(lanes, span) {
  const boxes = lanes.flatMap(({ marks }, lane) => marks.map(([shade, from, to]) => {
    const left = Math.min(across(span, from), 99.6);
    return [shade, `M${left} ${lane}H${Math.max(across(span, to), left + 0.4).toFixed(2)}v1H${left}z`];
  }));
  const byShade = grouped(boxes, ([shade]) => shade);
  return svg("svg", { viewBox: `0 0 100 ${lanes.length}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    Object.keys(SHADES).filter((shade) => byShade.has(shade)).map((shade) =>
      svg("path", { class: shade, d: byShade.get(shade).map(([, box]) => box).join("") })));
}

function stateWords({ state, ended, scoring, seconds_left, rows_left }) {
  if (state === "idle" && ended) return "finished";
  if (state && !["ok", "warming"].includes(state)) return state;
  if (scoring === false) return `scores in ${seconds_left ? duration(seconds_left) : counted(rows_left, "row")}`;
  return state === "warming" && state;
}

function namedLane(lane, page) {
  const { node, score } = lane;
  return html("a.lane", { "data-key": `lane-${node.name}`, href: linkTo("host", { name: node.name }) },
    html("span.name.clip", { title: node.name }, node.name),
    html("span.marks", {}, lanesPicture([lane], page.span)),
    html("span.status.toned", { "data-tone": isTroubled(node) ? NODE_TONES[node.state] : null },
      stateWords(node) || (score ? `score ${figure(score, 2)}` : "")));
}

/** The hosts for which there is no room. Each that has a mark is a thin line. */
function crowdLane(lanes, page) {
  const marked = lanes.filter(({ marks }) => marks.length);
  const drawn = marked.length ? marked : lanes;
  const under = ({ currentTarget, clientY }) => {
    const { top, height } = currentTarget.getBoundingClientRect();
    return drawn[clamp(Math.floor((drawn.length * (clientY - top)) / height), 0, drawn.length - 1)].node.name;
  };
  const style = `height: ${clamp(3 * marked.length, 16, CROWD_PX)}px`;
  const wordOf = ({ node, score }) =>
    (isTroubled(node) ? node.state : node.scoring === false ? "not scoring" : score ? "with a score" : stateWords(node));
  const words = [...grouped(lanes, wordOf)];
  const click = (event) => (location.hash = linkTo("host", { name: under(event) }));
  const pointermove = (event) => (event.currentTarget.title = under(event));
  return html("div.lane.crowd", {},
    html("span.muted", {}, `${whole(lanes.length)} more`),
    html("span.marks", { style, click, pointermove }, lanesPicture(drawn, page.span)),
    html("span.status", {}, words.filter(([word]) => word).map(([word, own]) => `${whole(own.length)} ${word}`).join(", ")));
}

function fleetMap(ranges, page) {
  const hosts = allHosts(page);
  const matches = finder(chosen("find"), hosts.flatMap(({ name, group }) => present([name, group])));
  const lanes = hosts.filter(({ name, group }) => matches(name) || (group && matches(group)))
    .map((node) => laneOf(node, page)).sort(worseLane);
  const [more, all] = page.fold("all-hosts", false, `All ${counted(lanes.length, "host")} by name`);
  const byGroup = grouped(lanes, ({ node }) => node.group ?? "");
  // No group pushes all the others out of sight.
  const leading = [...byGroup.values()].flatMap((own) => own.slice(0, NAMED_HOSTS / Math.min(byGroup.size, 3))).sort(worseLane);
  const named = new Set(all || lanes.length <= NAMED_HOSTS ? lanes : leading.slice(0, NAMED_HOSTS));
  const groups = [...byGroup].map(([group, own]) => {
    const crowd = own.filter((lane) => !named.has(lane));
    return html("div", { "data-key": `group-${group}` },
      (group || byGroup.size > 1) && html("h3.group", {}, group || "No group", html("span.fine", {}, `\u2002${counted(own.length, "host")}`)),
      own.filter((lane) => named.has(lane)).map((lane) => namedLane(lane, page)),
      crowd.length && crowdLane(crowd, page));
  });
  const letters = hosts.reduce((most, { name }) => Math.max(most, name.length), 11);
  const pooled = page.incidents.filter(({ node_count, cause }) => !node_count && cause !== "node");
  const bands = merged(pooled.map(({ opened, until }) => [opened, until]));
  const pick = (at) => openAt(pooled, at, (page.span.to - page.span.from) / 100);
  const strip = html("div.plot.strip", pointerHandlers(page.span, undefined, pick),
    bandsIn(page.span, bands), bandsIn(page.span, page.outages, "outage"), cursor());
  return html("section.panel.stack", { id: "map", "data-key": "map", style: `--letters: ${letters}ch` },
    html("div.row.wrap", {}, html("h2.grow", {}, "Hosts"), searchBox("find", "Find a host or group"), ranges),
    hosts.length ? html("div", {},
      html("div.lane", {}, html("span"), html("div.plot.ruler", {}, axisLabels(page.span))),
      html("div.lane.whole", {}, html("span.muted", {}, "Whole fleet"), strip),
      groups) : html("p.muted", {}, "None has joined yet."),
    hosts.length && !lanes.length && html("p.muted", {}, `No host's name holds “${chosen("find")}”.`),
    lanes.length > NAMED_HOSTS && more,
    html("div.legend", {}, Object.entries(SHADES).map(([shade, words]) =>
      html("span.key.swatch", { style: `--colour: var(--${shade})` }, words))));
}
