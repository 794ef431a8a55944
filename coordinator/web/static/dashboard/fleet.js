// The fleet's page: how it is now, what needs attention, the tree and the traffic.
"use strict";

const STATES = {
  ok: ["good", "Every node is covered, so what this page shows holds for the whole fleet."],
  checking: ["busy", "The fleet is being measured afresh."],
  warming: ["busy", "Not every node has filled its window."],
  degraded: ["warn", "What this page shows holds only for the nodes that are ok."],
};
const WORST_IN_A_REPORT = 5;
const NAMED_IN_A_LINE = 8;

function fleetView(page) {
  const ranges = page.chooseSpan("24 h");
  const part = (tag, id, ...content) => html(tag, { id, "data-key": id }, content);
  return [
    part("section.stack", "attention", page.live && incidentCards(page), page.live && troubles(page)),
    fleetMap(ranges, page),
    !page.live && [worstIncidents(page), troubles(page)],
    part("section.stack", "watches", watchPanels(page)),
    html("div.halves", {},
      part("section.panel.stack", "traffic", trafficPanel(page)),
      part("section.panel.stack", "nodes", html("h2", {}, "The tree"), treeChart(page.data.nodes))),
  ];
}

function worstIncidents(page) {
  const worst = page.incidents.toSorted((a, b) => b.severity - a.severity).slice(0, WORST_IN_A_REPORT);
  return worst.length && html("section.panel.stack", { id: "worst" },
    html("div.row", {}, html("h2.grow", {}, "The worst incidents"), html("a", { href: "#history" }, `All ${whole(page.incidents.length)}`)),
    incidentList(worst, "", page));
}

function total(items, field) {
  return items.reduce((sum, item) => sum + (item?.[field] ?? 0), 0);
}

/** The one thing to know: [tone, headline, explanation]. */
function headline(page) {
  if (page.trouble) {
    const [title, advice] = page.trouble;
    return ["bad", title, page.data ? `${advice} This page is from ${page.axis.name(page.end)}.` : advice];
  }
  if (!page.live) return replayHeadline(page);
  const { nodes } = page.data;
  const state = nodes.some(isTroubled) ? "degraded" : page.data.state;
  const [tone, meaning] = STATES[state];
  const open = page.openIncidents.length;
  if (open) return ["bad", counted(open, "open incident"), meaning];
  if (state === "degraded") return [tone, "Not every node is covered", meaning];
  if (!page.watches.length) return ["good", "No watch is configured", "This coordinator only hands out map tiles."];
  if (!nodes.length) return ["busy", "Waiting for nodes", "Start one with: eigenwatch node --source FILE"];
  if (state === "warming") return [tone, "Warming up", meaning];
  return [...(watchesHeadline(page) ?? ["good", "No open incidents"]), meaning];
}

function replayHeadline(page) {
  const { nodes } = page.data;
  const [count, open] = [page.incidents.length, page.openIncidents.length];
  const read = `${counted(total(nodes, "rows"), "row")} from ${counted(nodes.length, "node")}.`;
  const left = open ? ` ${whole(open)} still open at the end.` : "";
  if (!page.keptWatches.some(Boolean)) return ["warn", "Nothing was watched", `${read} The log says why.`];
  if (count) return ["warn", counted(count, "incident"), read + left];
  if (nodes.some(({ scoring }) => scoring === false)) return ["warn", "No incidents, but not every host was scored", read];
  return [...(watchesHeadline(page) ?? ["good", "No incidents"]), read];
}

function watchesHeadline(page) {
  return drawnKinds(page).map(([kind, watches]) => kind.headline?.(watches, page)).find(Boolean);
}

function headlinePanel(page) {
  const [tone, title, meaning] = headline(page);
  return html("div.panel.marked", { "data-tone": tone },
    html("h2", {}, page.live ? "Now" : "Replay"),
    html("div.figure.toned", { id: "headline" }, title),
    html("p.muted", {}, meaning));
}

function answersTile(page) {
  const [kind, watches] = drawnKinds(page).find(([{ tile }]) => tile) ?? [];
  const answered = page.watches.filter((watch) => watch.answered).length;
  return kind?.tile(watches.map(({ kept }) => kept))
    ?? ["Watches", `${whole(answered)} of ${whole(page.watches.length)}`, "have an answer"];
}

function tiles(page) {
  const { nodes } = page.data;
  const tile = (name, value, note) => html("div.panel", {},
    html("h2", {}, name), html("div.figure", {}, value), html("p.muted", {}, note));
  const covered = nodes.filter(({ state }) => (state ?? "ok") === "ok").length;
  const [rows, skipped] = [total(nodes, "rows"), total(nodes, "skipped_rows")];
  const [shipping, ...sent] = costs(page);
  return [
    tile("Coverage", `${whole(covered)} of ${whole(nodes.length)}`,
      `nodes, ${skipped ? `${percent(skipped / rows)} of` : "no"} rows skipped`),
    tile(...answersTile(page)),
    tile("Traffic", rows ? percent(total(sent, "size") / shipping.size) : "–",
      shipping.bytes === null ? "as many messages as rows" : "of the bytes in the rows"),
  ];
}

/** Shipping the rows, and then what was sent. Sizes are bytes, or for texts, messages. */
function costs(page) {
  const { traffic, nodes } = page.data;
  const rows = total(nodes, "rows");
  const line = (name, count, noun, bytes) =>
    ({ name, count: counted(count, noun), bytes, size: traffic.row_bytes ? bytes : count });
  return present([
    line("Shipping every row", rows, "row", traffic.row_bytes && rows * traffic.row_bytes),
    line("Watching", traffic.messages, "message", traffic.bytes),
    traffic.symptom_messages && line("Hosts' findings and charts", traffic.symptom_messages, "message", traffic.symptom_bytes),
    // A replay's overhead is mostly its own pacing, which a live fleet does not have.
    page.live && line("Joining and liveness", traffic.overhead_messages, "message", traffic.overhead_bytes),
  ]);
}

function troubles(page) {
  const named = (state, ended = false) =>
    page.data.nodes.filter((n) => n.state === state && (state !== "idle" || n.ended === ended)).map((n) => n.name);
  const stopped = (page.data.stopped ?? []).map(({ name, since }) => `${name} (${page.axis.name(seconds(since))})`);
  const line = (names, noun, what, advice, tone = "warn") =>
    names.length && html("article.panel.marked.trouble", { "data-tone": tone, "data-key": what },
      html("h3.title", {}, html("span.toned", {}, `${counted(names.length, noun)} ${what}\u2002`), namesInALine(names)),
      html("p.muted", {}, advice));
  return [
    line(named("missing"), "node", "missing", "If one is gone for good, run: eigenwatch forget NAME"),
    line(named("stalled"), "node", "stalled", "No complete row is arriving, so nothing there can be seen. Its incident says why."),
    line(named("idle"), "node", "idle", "No complete row came for a whole window, so none is in the model."),
    line(named("idle", true), "node", "finished", "Each has read its file to the end, which is no fault.", "busy"),
    notesCard(page, "remarks", "warn", "What the nodes report", null, ({ troubles }) => troubles?.join("; ")),
    scoringCard(page),
    line(stopped, "node", "stopped", "Each left cleanly and has not returned. To drop them: eigenwatch forget PATTERN", "busy"),
    line(page.data.failing ?? [], "receiver", "failing", "Notifications are kept and retried. The log says why."),
  ];
}

/** A line for each thing that `noteOf` says, with the nodes of which it says that. */
function notesCard(page, key, tone, title, meaning, noteOf) {
  const alike = grouped(page.data.nodes.filter(noteOf), noteOf);
  return alike.size && html(`article.panel.marked.${key}`, { "data-tone": tone },
    html("h3.title.toned", {}, title),
    meaning && html("p.muted", {}, meaning),
    [...alike].slice(0, NAMED_IN_A_LINE).map(([note, nodes]) => html("p", {}, `${namesInALine(nodes.map(({ name }) => name))}: ${note}`)),
    alike.size > NAMED_IN_A_LINE && html("p.fine", {}, `and ${whole(alike.size - NAMED_IN_A_LINE)} more`));
}

/** Live, the hosts that are still learning. A report also says which rows went unscored. */
function scoringNote({ scoring, rows_left, seconds_left, unscored = [] }, page) {
  const stretch = ({ first_row, last_row, start, end }) => start && page.axis !== ROW_AXIS
    ? `unscored from ${page.axis.name(seconds(start))} to ${page.axis.name(seconds(end))}`
    : `rows ${whole(first_row)} to ${whole(last_row)} unscored`;
  return (scoring === false || !page.live) && present([
    unscored.map(stretch),
    scoring === false && `${counted(rows_left, "row")} to go${seconds_left ? `, about ${duration(seconds_left)}` : ""}`,
  ]).join("; ");
}

function scoringCard(page) {
  const learning = page.data.nodes.filter(({ scoring }) => scoring === false).length;
  return notesCard(page, "scoring", learning && !page.live ? "warn" : "busy",
    learning ? `${counted(learning, "node")} not scoring yet` : "Rows that went unscored",
    "While a host's own detector learns what is usual, only the pooled model can notice a fault there.", (node) => scoringNote(node, page));
}

function namesInALine(names) {
  const rest = names.length - NAMED_IN_A_LINE;
  return names.slice(0, NAMED_IN_A_LINE).join(", ") + (rest > 0 ? ` and ${whole(rest)} more` : "");
}

function trafficPanel(page) {
  const { row_bytes, overhead_messages, deferred_steps } = page.data.traffic;
  const lines = costs(page);
  const largest = Math.max(1, ...lines.map(({ size }) => size));
  const notes = [
    row_bytes
      ? `Shipping is taken as ${whole(row_bytes)} bytes a row over one hop, with no framing.`
      : "The size of the texts and vectors is not known here, so the bars count a row as one message.",
    page.live
      ? "Counted since each process started."
      : `Joining, liveness and the replay's pacing took ${whole(overhead_messages)} more messages.`,
    deferred_steps ? "A live fleet would send more: replay with --step 1 to count that." : "",
  ];
  return [
    html("h2", {}, "Traffic"),
    lines.map(({ name, count, bytes, size }, index) => html("div", {},
      html("div.row", {},
        name, html("span.fine.clip.grow", {}, count), bytes !== null && html("b", {}, byteSize(bytes))),
      shareBar(size / largest, index ? "var(--accent)" : "var(--muted)"))),
    html("p.fine", {}, notes.join(" ")),
  ];
}
